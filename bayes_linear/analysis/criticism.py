"""Whether the fitted model could have made the data, and how much of it the model explains."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from bayes_linear.analysis.diagnostics import describe, tails
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.analysis.simulation import simulated
from bayes_linear.analysis.subsets import (
    affordable,
    each_piece,
    generator,
    subsample,
    thinned,
    training_rows,
)
from bayes_linear.arguments import require_count
from bayes_linear.arrays import Array
from bayes_linear.design.rows import Block
from bayes_linear.errors import InputError
from bayes_linear.noise import AdditiveNoise

if TYPE_CHECKING:
    from xarray import DataTree

CHECKED_ROWS = 4000
CHECKED_DRAWS = 1000
RARE = 0.01  # a tail probability within this of 0 or 1 counts against the model

_TAILS = 'Try noise="student", or look for wrong values.'
_SHAPE = "Try a transform of the response."
_BEND = "Try a transform, a spline or an interaction."
_LEVEL = "Check the priors, and that there is an intercept."
_ADVICE = {
    "mean": _LEVEL,
    "sd": "Check sigma and the priors.",
    "minimum": "Look for a bound on the response, or for outliers.",
    "maximum": "Look for a bound on the response, or for outliers.",
    "residual skewness": _SHAPE,
    "residual kurtosis": _TAILS,
    "residual spread trend": _SHAPE,
    "residual curvature": _BEND,
    "event rate": _LEVEL,
}


def replicates(fitted: FittedModel, rows: int = 2000, draws: int = 200, seed: int = 0) -> DataTree:
    """`posterior_predictive` and `observed_data`, for at most `rows` rows and `draws` draws."""
    rng = generator(seed)
    block = subsample(fitted.problem, require_count("rows", rows), rng, "A predictive check")
    few = thinned(fitted, require_count("draws", draws))
    return simulated(few, block, rng, "posterior_predictive")


def predictive_check(fitted: FittedModel) -> pd.DataFrame:
    """A row for each statistic: `observed`, `lower`, `upper`, `tail_probability` and `verdict`.

    `lower` and `upper` hold 90% of the replicates, and `tail_probability` is the share of them
    above the data. A statistic that involves the prediction is computed draw by draw, for the data
    as for the replicates, so the data gain nothing from having been fitted.
    """
    training_rows(fitted.problem, "predictive_check()")
    rng, few = generator(0), thinned(fitted, CHECKED_DRAWS)
    block = subsample(fitted.problem, CHECKED_ROWS, rng, "predictive_check()")
    eta = few.eta(block.X, block.offset)
    statistics = _rates if fitted.problem.logistic else _shapes
    with np.errstate(divide="ignore", invalid="ignore"):
        observed = statistics(block.y[:, None], eta)
        replicated = statistics(fitted.problem.noise.draw(rng, eta, few.sigma, few.nu), eta)
    table = {}
    for name, values in replicated.items():
        seen = observed[name]
        if not (np.isfinite(values).all() and np.isfinite(seen).all()):
            continue
        tied = np.isclose(values, seen, rtol=1e-12, atol=0)
        tail = np.where(tied, 0.5, values > seen).mean()
        verdict = "The model reproduces this."
        if not RARE <= tail <= 1 - RARE:
            side = "Higher" if tail < RARE else "Lower"
            verdict = f"{side} than the model expects."
            if (name, side) != ("residual kurtosis", "Lower"):
                verdict += f" {_ADVICE.get(name, _BEND)}"
        table[name] = (seen.mean(), *np.quantile(values, [0.05, 0.95]), tail, verdict)
    columns = ["observed", "lower", "upper", "tail_probability", "verdict"]
    return pd.DataFrame.from_dict(table, orient="index", columns=columns).rename_axis("statistic")


def _shapes(y: Array, eta: Array) -> dict[str, Array]:
    """Statistics of a linear model, over rows: y is (rows, S) or (rows, 1)."""
    found = {"mean": y.mean(0), "sd": y.std(0), "minimum": y.min(0), "maximum": y.max(0)}
    if len(y) < 5:
        return found
    e = _standard(y - eta)
    squares = e * e
    found["residual skewness"] = (squares * e).mean(0)
    found["residual kurtosis"] = (squares * squares).mean(0)
    if np.ptp(eta, axis=0).all():
        z = _standard(eta)
        found["residual spread trend"] = (_standard(np.abs(e)) * z).mean(0)
        bend = z * z - 1 - z * (z * z * z).mean(0)  # the part of z² that no line explains
        if bend.std(0).min() > 1e-6:
            found["residual curvature"] = (e * _standard(bend)).mean(0)
    return found


def _rates(y: Array, eta: Array) -> dict[str, Array]:
    """Statistics of a logistic model. Rows with equal predictions stay in the same fifth."""
    found = {"event rate": y.mean(0)}
    if np.ptp(eta, axis=0).all():
        edges = np.quantile(eta, np.linspace(0, 1, 6), axis=0, method="nearest")
        for name, k in (("lowest", 0), ("middle", 2), ("highest", 4)):
            inside = (edges[k] <= eta) & (eta <= edges[k + 1])
            found[f"event rate, {name} fifth"] = (y * inside).sum(0) / inside.sum(0)
    return found


def _standard(values: Array) -> Array:
    return (values - values.mean(0)) / values.std(0)


def calibration(fitted: FittedModel, bins: int = 10, interval: float = 0.9) -> pd.DataFrame:
    """`rows`, `predicted`, `observed`, `lower` and `upper`, for bins of about equal weight.

    The interval is Jeffreys's, for the event's true rate in the bin. Rows with equal predictions
    share a bin, so there may be fewer than `bins`.
    """
    if not fitted.problem.logistic:
        raise InputError("calibration() is for logistic models. Use predictive_check() instead.")
    low, high = tails(interval)
    bins = require_count("bins", bins)
    rows, few = training_rows(fitted.problem, "calibration()"), affordable(fitted)

    def predict(block: Block) -> Array:
        return np.array([few.mean(block.X, block.offset).mean(axis=1), block.y, block.weights])

    p, y, w = np.hstack(list(each_piece(rows, predict, few.piece, "Calibration")))
    level = np.log(np.maximum(p, 1e-300)).round(10)  # rounding error must not part equal rows
    order = np.argsort(level)
    below = np.cumsum(w[order])
    edges = level[order[np.searchsorted(below, np.arange(1, bins) * below[-1] / bins)]]
    place = np.unique(np.searchsorted(edges, level), return_inverse=True)[1]
    n, expected, events, others = (np.bincount(place, w * x) for x in (1, p, y, 1 - y))
    lower, upper = (special.betaincinv(events + 0.5, others + 0.5, q) for q in (low, high))
    table = {
        "rows": n,
        "predicted": expected / n,
        "observed": events / n,
        "lower": np.where(events > 0, lower, 0.0),
        "upper": np.where(others > 0, upper, 1.0),
    }
    return pd.DataFrame(table, pd.RangeIndex(1, len(n) + 1, name="bin"))


def r2(fitted: FittedModel, interval: float = 0.9) -> pd.Series:
    """`mean`, `sd`, `lower` and `upper` of var(μ) / (var(μ) + the noise's variance).

    This is the R² of Gelman, Goodrich, Gabry and Vehtari (2019). Student noise may have no
    variance, so the variance of each draw's residuals stands in for it.
    """
    tails(interval)
    rows, few = training_rows(fitted.problem, "r2()"), affordable(fitted)
    noise, n = fitted.problem.noise, fitted.problem.n
    if n <= 1:
        raise InputError("r2() needs more than one row, or weights that add up to more than 1.")
    first = next(rows.blocks())[:1]
    origin = few.mean(first.X, first.offset)  # sums about it keep their digits

    def sums(block: Block) -> Array:
        mu, w = few.mean(block.X, block.offset), block.weights
        if fitted.problem.logistic:
            rest = [w @ (mu * (1 - mu))]
        elif noise.shape is not None:
            rest = [w @ (residual := block.y[:, None] - mu), w @ residual**2]
        else:
            rest = []
        mu -= origin
        return np.array([w @ mu, w @ mu**2, *rest])

    def variance(total: Array, squares: Array) -> Array:
        return np.maximum(squares - total**2 / n, 0) / (n - 1)

    totals = np.asarray(sum(each_piece(rows, sums, few.piece, "R²")))
    explained = variance(*totals[:2])
    if not isinstance(noise, AdditiveNoise):
        left = totals[2] / n
    elif noise.shape is not None:
        left = variance(*totals[2:])
    else:
        left = few.sigma**2 * noise.variance(few.nu)
    return describe((explained / (explained + left))[None], ["r2"], interval).iloc[0]
