"""Whether the fitted model could have made the data, and how much of it the model explains."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from bayes_linear.analysis.diagnostics import describe, tails
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.analysis.statistics import ADVICE, BEND, ONLY_IF_HIGHER, STATISTICS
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

CHECKED_ROWS = 4000
CHECKED_DRAWS = 1000
_FEWEST_ROWS = 5
RARE = 0.01  # a tail probability within this of 0 or 1 counts against the model


def replicated(
    fitted: FittedModel, rows: int, draws: int, purpose: str, *, by_trial: bool = False
) -> tuple[Array, Array, str]:
    """Simulated responses (draws, rows), the observed ones, and a note if rows were left out."""
    training_rows(problem := fitted.problem, purpose)
    rng, total = generator(0), round(problem.n if by_trial else problem.moments.weight)
    block = subsample(problem, rows, rng, purpose, by_trial=by_trial)
    if (count := len(block)) < _FEWEST_ROWS:
        raise InputError(f'{purpose} needs at least {_FEWEST_ROWS} rows. Use "residuals".')
    what = "trials" if by_trial and block.known else "rows"
    note = f"A random {count:,} of {total:,} {what}." if count < total else ""
    return thinned(fitted, draws).at(block).draw(rng).T, block.y, note


def predictive_check(fitted: FittedModel) -> pd.DataFrame:
    """A row for each statistic: `observed`, `lower`, `upper`, `tail_probability` and `verdict`.

    `lower` and `upper` hold 90% of the replicates, and `tail_probability` is the share of them
    above the data. A statistic that involves the prediction is computed draw by draw, for the data
    as for the replicates, so the data gain nothing from having been fitted.
    """
    training_rows(fitted.problem, "predictive_check()")
    rng, few = generator(0), thinned(fitted, CHECKED_DRAWS)
    block = subsample(fitted.problem, CHECKED_ROWS, rng, "predictive_check()")
    at, statistics = few.at(block), STATISTICS[fitted.kind]
    with np.errstate(divide="ignore", invalid="ignore"):
        observed, simulated = statistics(block.y[:, None], at), statistics(at.draw(rng), at)
    advice = ADVICE | dict(fitted.problem.family.advice)
    table = {}
    for name, values in simulated.items():
        seen = observed[name]
        if not (np.isfinite(values).all() and np.isfinite(seen).all()):
            continue
        tied = np.isclose(values, seen, rtol=1e-12, atol=0)
        tail = np.where(tied, 0.5, values > seen).mean()
        verdict = "The model reproduces this."
        if not RARE <= tail <= 1 - RARE:
            side = "Higher" if tail < RARE else "Lower"
            verdict = f"{side} than the model expects."
            if side == "Higher" or name not in ONLY_IF_HIGHER:
                verdict += f" {(advice if side == 'Higher' else ADVICE).get(name, BEND)}"
        table[name] = (seen.mean(), *np.quantile(values, [0.05, 0.95]), tail, verdict)
    columns = ["observed", "lower", "upper", "tail_probability", "verdict"]
    return pd.DataFrame.from_dict(table, orient="index", columns=columns).rename_axis("statistic")


def calibration(fitted: FittedModel, bins: int = 10, interval: float = 0.9) -> pd.DataFrame:
    """`rows`, `predicted`, `observed`, `lower` and `upper`, for bins of about equal weight.

    The interval is Jeffreys's, for the event's true rate in the bin. Rows with equal predictions
    share a bin, so there may be fewer than `bins`.
    """
    if fitted.kind != "proportion":
        raise InputError("calibration() is for logistic models. Use predictive_check() instead.")
    low, high = tails(interval)
    bins = require_count("bins", bins)
    rows, few = training_rows(fitted.problem, "calibration()"), affordable(fitted)

    def predict(block: Block) -> Array:
        return np.array([few.at(block).mean().mean(axis=1), block.observed, block.observations])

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
    noise, n = fitted.problem.family.noise, fitted.problem.n
    by_residuals = noise is not None and bool(noise.parameters)
    if n <= 1:
        raise InputError("r2() needs more than one row, or weights that add up to more than 1.")
    origin = few.at(next(rows.blocks())[:1]).mean()  # sums about it keep their digits

    def sums(block: Block) -> Array:
        at, w = few.at(block), block.observations
        mu = at.mean()
        if by_residuals:
            rest = [w @ (residual := block.y[:, None] - mu), w @ residual**2]
        else:
            each = at.variance()
            rest = [w @ each if np.ndim(each) == 2 else np.full(mu.shape[1], w.sum() * each)]
        mu -= origin
        return np.array([w @ mu, w @ mu**2, *rest])

    def variance(total: Array, squares: Array) -> Array:
        return np.maximum(squares - total**2 / n, 0) / (n - 1)

    totals = np.asarray(sum(each_piece(rows, sums, few.piece, "R²")))
    explained = variance(*totals[:2])
    left = variance(*totals[2:]) if by_residuals else totals[2] / n
    return describe((explained / (explained + left))[None], ["r2"], interval).iloc[0]
