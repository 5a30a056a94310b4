"""Whether the fitted model could have made the data, and how much of it the model explains."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, warn
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import Family
from bayes_linear.model.families.survival import Survival
from bayes_linear.posterior.diagnose.diagnostics import describe, tails
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import (
    affordable,
    each_piece,
    generator,
    limits_of,
    subsample,
    thinned,
    training_rows,
)
from bayes_linear.posterior.validate.follow_up import FollowUp
from bayes_linear.posterior.validate.neighbours import likeness
from bayes_linear.posterior.validate.statistics import (
    ADVICE,
    BEND,
    ONLY_IF_HIGHER,
    PARALLEL,
    STATISTICS,
    UNEVEN,
    Checked,
    slope_gaps,
    spread_trends,
)

CHECKED_ROWS = 4000
CHECKED_DRAWS = 1000
_FEWEST_ROWS = 5
_SCREENED_DRAWS = 100
RARE = 0.01  # a tail probability within this of 0 or 1 counts against the model


class Replicated(NamedTuple):
    simulated: Array  # (draws, rows)
    rows: Block
    limits: Array  # at which they were censored
    note: str  # if rows were left out


def replicated(
    fitted: FittedModel, rows: int, draws: int, purpose: str, *, by_trial: bool = False
) -> Replicated:
    training_rows(problem := fitted.problem, purpose)
    rng, total = generator(0), round(problem.n if by_trial else problem.moments.weight)
    block = subsample(problem, rows, rng, purpose, by_trial=by_trial)
    if (count := len(block)) < _FEWEST_ROWS:
        raise InputError(f'{purpose} needs at least {_FEWEST_ROWS} rows. Use "residuals".')
    what = "trials" if by_trial and block.known else "rows"
    note = f"A random {count:,} of {total:,} {what}." if count < total else ""
    few = thinned(fitted, draws)
    pieces = block.split(few.piece if fitted.levels else count)
    drawn = np.hstack([few.at(piece).draw(rng).T for piece in pieces])
    return Replicated(drawn.clip(*(limits := limits_of(block, rng))), block, limits, note)


@runtime_checkable
class NamesChecks(Protocol):
    """A family whose support does not say which statistics suit its predictive check."""

    @property
    def checks(self) -> tuple[str, ...]:
        """Keys of `STATISTICS`."""


@runtime_checkable
class GivesAdvice(Protocol):
    """A family that knows what to try when a predictive check fails."""

    @property
    def advice(self) -> Mapping[str, str]:
        """By the statistic that is higher than expected; or that is lower, with ", lower"."""


def _checks(family: Family) -> tuple[str, ...]:
    if isinstance(family, NamesChecks):
        return family.checks
    if family.support.probability:
        return ("rates",)
    return ("counts",) if family.support.discrete else ("shape",)


def predictive_check(fitted: FittedModel) -> pd.DataFrame:
    """A row for each statistic: `observed`, `lower`, `upper`, `tail_probability` and `verdict`.

    `lower` and `upper` hold 90% of the replicates, and `tail_probability` is the share of them
    above the data. A statistic that involves the prediction is computed draw by draw, for the data
    as for the replicates, so the data gain nothing from having been fitted.
    """
    rows = training_rows(fitted.problem, "predictive_check()")
    rng, few = generator(0), _few(fitted, CHECKED_DRAWS)
    block = subsample(fitted.problem, CHECKED_ROWS, rng, "predictive_check()")
    at = Checked(**vars(few.at(block)), limits=limits_of(block, rng)[..., None])
    observed, simulated = dict[str, Array](), dict[str, Array]()
    with np.errstate(divide="ignore", invalid="ignore"):
        drawn = at.draw(rng)
        for name, each in (alike := likeness(few, rows, rng)).items():
            observed[name], simulated[name] = each.observed, each.simulated
        for statistics in map(STATISTICS.__getitem__, _checks(fitted.problem.family)):
            observed |= statistics(block.y[:, None], at)
            simulated |= statistics(drawn, at)
    table, first = {}, ""
    for name, values in simulated.items():
        seen = observed[name]
        if not (np.isfinite(values).all() and np.isfinite(seen).all()):
            continue
        tied = np.isclose(values, seen, rtol=1e-12, atol=0)
        tail = float(np.where(tied, 0.5, values > seen).mean())
        side = f"{'Higher' if tail < RARE else 'Lower'} than the model expects."
        if RARE <= tail <= 1 - RARE:
            verdict = "The model reproduces this."
        elif name in alike:
            # The other statistics take the rows as independent, so they may fail for this alone.
            verdict = f"{side}{first} {alike[name].advice}"
            first = first or f" Allow for the {name} first."
        else:
            verdict = f"{side}{first} {_advice(name, tail < RARE, at)}".strip()
        table[name] = (seen.mean(), *np.quantile(values, [0.05, 0.95]), tail, verdict)
    columns = ["observed", "lower", "upper", "tail_probability", "verdict"]
    return pd.DataFrame.from_dict(table, orient="index", columns=columns).rename_axis("statistic")


def _advice(name: str, higher: bool, at: Checked) -> str:
    family, key = at.problem.family, re.split(", (?:at|by) ", name)[0]
    of_family = family.advice if isinstance(family, GivesAdvice) else {}
    advice = of_family.get(key if higher else f"{key}, lower")
    if isinstance(family, Survival) and name == family.assumption:
        real = FollowUp(at, at.rows.y[:, None], at.rows.known["event"][:, None])
        advice = real.clearest_trend() * higher
    elif advice is None and (higher or name not in ONLY_IF_HIGHER):
        advice = ADVICE.get(key, BEND)
    if higher and name == PARALLEL:
        advice = f"{advice} It is clearest for {_clearest(slope_gaps, at)}."
    if name == UNEVEN:
        advice = f"It is clearest for {_clearest(spread_trends, at)}. {advice}"
    return advice or ""


def warn_of_misfit(fitted: FittedModel) -> None:
    """If ordered levels have slopes of their own, far beyond what any simulated data set has."""
    if (
        not fitted.support.ordered
        or len(fitted.levels) < 3
        or not fitted.problem.coefficients.slopes
    ):
        return
    rng, few = generator(0), _few(fitted, _SCREENED_DRAWS)
    at = few.at(subsample(fitted.problem, CHECKED_ROWS, rng, "Sampling"))
    observed, simulated = (
        slope_gaps(y, at).max(axis=0) for y in (at.rows.y[:, None], at.draw(rng))
    )
    if len(observed) == _SCREENED_DRAWS and np.median(observed) > 1.2 * simulated.max():
        warn(
            "The data contradict proportional odds, the assumption that a predictor has one slope "
            f"at every cutpoint. It is clearest for {_clearest(slope_gaps, at)}. "
            f"{ADVICE[PARALLEL]}"
        )


def _clearest(by_slope: Callable[[Array, Evaluation], Array], at: Evaluation) -> str:
    """The name of the slope for which a statistic of the data is furthest from 0."""
    worst = np.abs(by_slope(at.rows.y[:, None], at).mean(axis=1)).argmax()
    return at.problem.names[at.problem.coefficients.slopes[worst]]


def _few(fitted: FittedModel, most: int) -> FittedModel:
    """Each draw takes memory for every level."""
    return thinned(fitted, min(most, max(5 * most // max(len(fitted.levels), 1), _SCREENED_DRAWS)))


def r2(fitted: FittedModel, interval: float = 0.9) -> pd.Series:
    """`mean`, `sd`, `lower` and `upper` of var(μ) / (var(μ) + the noise's variance).

    This is the R² of Gelman, Goodrich, Gabry and Vehtari (2019). Student noise may have no
    variance, so the variance of each draw's residuals stands in for it.
    """
    tails(interval)
    if fitted.levels or isinstance(fitted.problem.family, Survival):
        what = "Levels" if fitted.levels else "Censored times"
        raise InputError(f"{what} have no variance for r2() to explain. Use score() or loo().")
    rows, few = training_rows(fitted.problem, "r2()"), affordable(fitted)
    family, n = fitted.problem.family, fitted.problem.n
    by_residuals = family.mean_is_eta and bool(family.parameters.keys() - {family.noise_parameter})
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
