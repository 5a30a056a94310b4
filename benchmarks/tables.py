"""Synthetic tables that are as awkward as real ones: correlated, off centre, in mixed units."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit, ndtr

from bayes_linear.arrays import Array

_RESPONSES = {
    "linear": lambda rng, eta: eta + rng.standard_normal(len(eta)),
    "logistic": lambda rng, eta: 1.0 * (rng.random(len(eta)) < expit(eta)),
    "probit": lambda rng, eta: 1.0 * (rng.random(len(eta)) < ndtr(eta)),
    "poisson": lambda rng, eta: 1.0 * rng.poisson(np.exp(eta)),
    "overdispersed": lambda rng, eta: 1.0 * rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
    "student": lambda rng, eta: eta + rng.standard_t(4, len(eta)),
    "ordinal": lambda rng, eta: np.digitize(
        eta + rng.logistic(size=len(eta)), [-1.5, -0.5, 0.5, 1.5]
    ),
    "multinomial": lambda rng, eta: np.argmax(
        np.outer([0, -1, -0.5, 0.5, 1], eta) + rng.gumbel(size=(5, len(eta))), axis=0
    ),
}


def standard_columns(rng: np.random.Generator, n: int, d: int) -> Array:
    """AR(1) columns with correlation 0.9 and unit variance, as (d, n)."""
    Z = rng.standard_normal((d, n))
    for j in range(1, d):
        Z[j] *= np.sqrt(1 - 0.9**2)
        Z[j] += 0.9 * Z[j - 1]
    return Z


def table(family: str, n: int, d: int, seed: int = 0) -> pd.DataFrame:
    """Columns x0, x1, ... with means of about two sds and scales from 0.01 to 100, and y.

    The coefficients depend only on d, so tables of any seed can be stacked.
    """
    fixed, rng = np.random.default_rng(d), np.random.default_rng(seed)
    slopes, means = fixed.normal(0, 1 / np.sqrt(d), d), fixed.normal(2, 0.3, d)
    Z = standard_columns(rng, n, d)
    eta = slopes @ Z
    y = _RESPONSES[family](rng, eta)
    Z += means[:, None]
    Z *= np.geomspace(0.01, 100, d)[:, None]
    frame = pd.DataFrame(Z.T, columns=[f"x{j}" for j in range(d)], copy=False)
    return frame.assign(y=y)


def with_rare_category(frame: pd.DataFrame, times: int = 5) -> pd.DataFrame:
    """One more column, which is 1 in `times` rows that all lack the event: the hardest case."""
    rare = np.zeros(len(frame))
    rare[np.flatnonzero(frame["y"] == 0)[:times]] = 1
    return frame.assign(rare=rare)


def varying_slopes(n: int) -> pd.DataFrame:
    """Ten predictors, and a group for every 100 rows that has its own intercept and slope on x0."""
    frame, rng = table("linear", n, 10), np.random.default_rng(1)
    effects = rng.multivariate_normal([0, 0], [[1, 0.15], [0.15, 0.25]], n // 100)
    g, x0 = rng.integers(len(effects), size=n), frame["x0"] / frame["x0"].std()
    return frame.assign(x0=x0, g=g, y=frame["y"] + effects[g, 0] + effects[g, 1] * x0)


def many_levels(n: int, levels: int = 2000) -> pd.DataFrame:
    frame, rng = table("linear", n, 5), np.random.default_rng(1)
    g = rng.integers(levels, size=n)
    return frame.assign(g=pd.Categorical(g), y=frame["y"] + rng.normal(size=levels)[g])


def sparse() -> pd.DataFrame:
    """100 rows and 200 columns, of which five matter."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 200))
    y = X[:, :5] @ [3, -2, 2, 1.5, -1] + rng.standard_normal(100)
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(200)]).assign(y=y)


def write_parquet(path: Path, n: int, d: int, group: int = 250_000) -> None:
    """A linear table of n rows, written a row group at a time."""
    parts = (pa.table(table("linear", group, d, seed)) for seed in range(n // group))
    first = next(parts)
    with pq.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
        for part in itertools.chain([first], parts):
            writer.write_table(part)


def smooths(n: int, family: str = "linear") -> pd.DataFrame:
    """A wave, a bend and a line, each of about the noise's size."""
    rng = np.random.default_rng(0)
    x0, x1, x2 = rng.random((3, n))
    y = _RESPONSES[family](rng, np.sin(2 * np.pi * x0) + np.exp(2 * x1) / 3 + x2 - 1.5)
    return pd.DataFrame({"y": y, "x0": x0, "x1": x1, "x2": x2})


def series(count: int, length: int) -> pd.DataFrame:
    """Their sd is 1, their correlation 0.7, and the noise's sd 0.7."""
    rng = np.random.default_rng(0)
    x, b = rng.normal(size=(2, count, length))
    for t in range(1, length):
        b[:, t] = 0.7 * b[:, t - 1] + np.sqrt(0.51) * b[:, t]
    g, t = np.indices(b.shape)
    columns = {"y": 1 + 0.5 * x + b + rng.normal(0, 0.7, b.shape), "x": x, "t": t, "g": g}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def count_series(count: int, length: int, rho: float) -> pd.DataFrame:
    """Poisson counts of about 20. The series have an sd of 0.3, about means with an sd of 0.7."""
    rng = np.random.default_rng(0)
    x, means = rng.normal(size=(count, length)), rng.normal(3, 0.7, (count, 1))
    b = rng.normal(0, 0.3, (count, length))
    for t in range(1, length):
        b[:, t] = rho * b[:, t - 1] + np.sqrt(1 - rho**2) * b[:, t]
    g, t = np.indices(b.shape)
    columns = {"y": rng.poisson(np.exp(means + 0.2 * x + b)), "x": x, "t": t, "g": g}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def clustered(family: str, n: int, levels: int, slope_sd: float = 0.0) -> pd.DataFrame:
    """Five predictors, and levels of log-normal sizes with an intercept and a slope on x0 each."""
    rng = np.random.default_rng(0)
    X, sizes = rng.standard_normal((5, n)), rng.lognormal(0, 0.7, levels)
    g = rng.permutation(
        np.append(range(levels), rng.choice(levels, n - levels, p=sizes / sum(sizes)))
    )
    effects = rng.normal(0, [1.5 if family == "logistic" else 0.7, slope_sd], (levels, 2))
    eta = [0.5, -0.4, 0.3, -0.2, 0.1] @ X - 0.3 + effects[g, 0] + effects[g, 1] * X[0]
    columns = {f"x{j}": x for j, x in enumerate(X)}
    return pd.DataFrame({"y": _RESPONSES[family](rng, eta), "g": g, **columns})


def outcomes(kind: str, n: int) -> pd.DataFrame:
    """Ten predictors of times, costs, shares, counts with excess zeros, or any of `table`'s."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 10)) + 0.5 * rng.normal(size=(n, 1))
    eta, more = X @ rng.normal(0, 0.15, 10), {}
    if kind in ("survival", "weibull"):
        # The first has a baseline that rises and falls: a log-logistic's.
        H = rng.exponential(size=n) * np.exp(-eta)
        times = 100 * (np.expm1(H.clip(max=50)) ** 0.5 if kind == "survival" else H**0.7)
        ends = rng.uniform(20, 500, n)
        y, more = np.minimum(times, ends), {"died": 1 * (times < ends)}
    elif kind == "gamma":
        y = rng.gamma(2, np.exp(5 + eta) / 2)
    elif kind in _RESPONSES:
        y = _RESPONSES[kind](rng, eta)
    elif kind == "beta":
        y = rng.beta(12 * expit(eta - 0.5), 12 * expit(0.5 - eta))
    else:
        counts = rng.poisson(rng.gamma(2, np.exp(1 + eta) / 2))
        y = counts * (rng.random(n) > expit(0.5 * X[:, 0] - 0.3 * X[:, 1] - 1))
    return pd.DataFrame(X).add_prefix("x").assign(y=y, **more)
