"""Tables with groups, and the textbook algebra of a Gaussian model of them."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import linalg

import bayes_linear as bl

SLEEP = bl.datasets.load("sleepstudy")
SLOPES = "Reaction ~ Days + (1 + Days | Subject)"
SCHOOLS = pd.DataFrame(
    {
        "y": [28.0, 8, -3, 7, -1, 1, 18, 12],
        "se": [15.0, 10, 16, 11, 9, 11, 10, 18],
        "school": list("ABCDEFGH"),
    }
)


def table(n=240, seed=0):
    """`c` is nested in `a`, and `b` crosses both. The levels are of unequal sizes."""
    rng = np.random.default_rng(seed)
    a = (6 * rng.random(n) ** 1.5).astype(int)
    b = rng.integers(20, size=n)
    inner = rng.integers(5, size=n)
    x, z, c = rng.normal(3, 1, n), rng.normal(size=n), 5 * a + inner
    effects = rng.normal(0, 0.6, (4, 30))
    eta = 0.4 * (x - 3) + effects[0, a] + effects[1, a] * (x - 3) + effects[2, b] + effects[3, c]
    columns = {"x": x, "z": z, "a": a, "b": b, "c": c, "inner": inner, "w": rng.integers(1, 4, n)}
    outcomes = {"y": eta + rng.normal(size=n), "count": rng.poisson(np.exp(eta))}
    return pd.DataFrame(columns | outcomes | {"event": rng.logistic(size=n) < eta})


DATA = table()
RIGHTS = ["(1 + x + z | a)", "(1 + x | a) + (1 + z || c)", "(1 | b) + (1 + x | c) + (1 | a)"]


@cache
def sleep_fit():
    return bl.linear(SLOPES, SLEEP).sample(seed=1)


@cache
def schools_fit(sampler="auto"):
    model = bl.linear("y ~ 1 + (1 | school)", SCHOOLS, sigma="se")
    return model.sample(2000, seed=1, sampler=sampler)


def covariance_of(values, group, columns):
    """From the names of a summary."""
    sd = np.array([values[f"sd({column}|{group})"] for column in columns])
    R = np.eye(len(sd))
    for (i, one), (j, other) in ((p, q) for p in enumerate(columns) for q in enumerate(columns)):
        if (name := f"cor({one},{other}|{group})") in values:
            R[i, j] = R[j, i] = np.nan_to_num(values[name])
    return R * np.outer(sd, sd)


def dense(model, data, values):
    """[X, Z], and the prior covariance of its coefficients under the scales in `values`."""
    data, parts, priors = data.assign(Intercept=1.0), [], []
    for term in model._problem.latent:
        levels = pd.get_dummies(data[term.name], dtype=float).to_numpy()
        own = data[list(term.columns)].to_numpy()
        parts.append((levels[:, :, None] * own[:, None]).reshape(len(data), -1))
        priors.append(
            np.kron(np.eye(levels.shape[1]), covariance_of(values, term.name, term.columns))
        )
    return data[list(model.terms)].to_numpy(), np.hstack(parts), linalg.block_diag(*priors)
