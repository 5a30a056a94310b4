"""A table with curves and series in it, and the textbook algebra of a Gaussian model of them."""

from functools import cache

import numpy as np
import pandas as pd

import bayes_linear as bl
from benchmarks.calibration import series_covariance, spline_covariance

FEW_KNOTS = "ignore:.*more knots may change"


def table(n=150, seed=0):
    """Six series `g` at uneven times `t`, some repeated, in no order. `h` crosses them."""
    rng = np.random.default_rng(seed)
    g, t = rng.integers(6, size=n), rng.integers(30, size=n) + 0.5 * (rng.random(n) < 0.1)
    x, z, h = rng.uniform(0, 6, n), rng.normal(size=n), rng.integers(8, size=n)
    b = rng.multivariate_normal(np.zeros(n), 0.5 * series_covariance(t, g, 0.8))
    eta = np.sin(x) + 0.3 * z + b + rng.normal(0, 0.4, 8)[h]
    outcomes = {"y": eta + rng.normal(0, 0.5, n), "count": rng.poisson(np.exp(eta))}
    sex = np.where(rng.random(n) < 0.5, "f", "m")
    return pd.DataFrame({"x": x, "z": z, "t": t, "g": g, "h": h, "sex": sex} | outcomes)


ROWS = table()


@cache
def fit_of(right):
    return bl.linear(f"y ~ {right}", ROWS).sample(seed=1)


def covariance(rows, values):
    """Of all that the latent terms add to η, from the names of a summary."""
    total = np.zeros((len(rows), len(rows)))
    for name in (name[3:-1] for name in values if name.startswith("sd(")):
        if name.startswith("s("):
            unit = spline_covariance(rows[name[2:-1]].to_numpy(), 10)
        elif name.startswith("ar1("):
            series = rows["g"].to_numpy() * ("|" in name)
            unit = series_covariance(rows["t"].to_numpy(), series, values[f"cor({name})"])
        else:
            unit = np.equal.outer(*[rows[name.partition("|")[2]].to_numpy()] * 2)
        total += values[f"sd({name})"] ** 2 * unit
    return total
