"""Posterior predictive checks: whether the fitted model could have made the data.

The method is that of Gelman, Meng and Stern (1996). Each draw θ simulates a replicate y′ of the
responses y. A statistic T may depend on the draw too, as one of residuals does. Its tail
probability is the share of draws in which

    T(y′, θ) > T(y, θ).

The data and the replicate are judged at the same θ, so the data gain nothing from having been
fitted. A share near 0 or 1 counts against the model, and gets advice. The statistics are in
`statistics.py`, `autocorrelation.py` and `follow_up.py`. Those of `proportionality.py` have a known
distribution, and need no replicates.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.display import Panel, WholeFrame
from bayes_linear.errors import InputError, warn
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import Family
from bayes_linear.model.families.survival.base import Survival
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import (
    generator,
    limits_of,
    sample_of_people,
    subsample,
    thinned,
    training_rows,
)
from bayes_linear.posterior.validate.autocorrelation import autocorrelations
from bayes_linear.posterior.validate.follow_up import FollowUp
from bayes_linear.posterior.validate.proportionality import trends
from bayes_linear.posterior.validate.statistics import (
    ADVICE,
    ADVICE_ONLY_IF_HIGHER,
    DEFAULT_ADVICE,
    PROPORTIONAL_ODDS,
    STATISTICS,
    UNEVEN_SPREAD,
    HasIntervals,
    Replicator,
    Statistics,
    slope_gaps,
    spread_trends,
)

# These bound the time and the memory, and the manual states them.
CHECKED_ROWS = 4000
CHECKED_DRAWS = 1000
RARE = 0.01  # a tail probability within this of 0 or 1 counts against the model

REPRODUCED = "The model reproduces this."
_FEWEST_ROWS = 5  # for a plot of their distribution
_LEVELS_AT_ALL_DRAWS = 5  # a draw takes memory for every level, so more levels get fewer draws
_FEWEST_DRAWS = 100  # that can show a tail probability of `RARE`
_TIED = 1e-12  # the relative difference within which two statistics count as equal

# Sampling warns unasked only if the data are beyond every replicate by this factor. A rule of
# thumb, which keeps false alarms far rarer than `RARE`.
_WARNING_MARGIN = 1.2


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


class _Verdicts(WholeFrame):
    """It prints its advice in full, below the numbers."""

    def __repr__(self) -> str:
        if "verdict" not in self:
            return super().__repr__()
        advice = self["verdict"][self["verdict"] != REPRODUCED]
        lines = [f"{str(name).capitalize()}: {text}" for name, text in advice.items()]
        below = Panel("", tuple(lines or ["The model reproduces all of these."])).text().strip()
        return f"{WholeFrame(self.drop(columns='verdict'))!r}\n\n{below}"


def predictive_check(fitted: FittedModel) -> pd.DataFrame:
    """A row for each statistic: `observed`, `lower`, `upper`, `tail_probability` and `verdict`.

    `lower` and `upper` hold 90% of the replicates' statistics.
    """
    rows = training_rows(fitted.problem, "predictive_check()")
    rng = generator(0)
    few = _thinned_for_levels(fitted.checked, CHECKED_DRAWS)
    block = sample_of_people(fitted, CHECKED_ROWS, rng, "predictive_check()")
    at = Replicator.of(few, block, rng)
    with np.errstate(divide="ignore", invalid="ignore"):
        observed, simulated = _statistics(at, rng)
        survey = fitted.design.spec.survey  # whose clusters allow for rows that are alike
        of_dependence = {} if survey and survey.clusters else autocorrelations(few, rows, rng)
    observed = {name: x.observed for name, x in of_dependence.items()} | observed
    simulated = {name: x.simulated for name, x in of_dependence.items()} | simulated

    table: dict[str, tuple[Any, ...]] = {}
    caveat = ""  # the later statistics take the rows as independent, so may fail for that alone
    for name in simulated:
        if not (np.isfinite(simulated[name]).all() and np.isfinite(observed[name]).all()):
            continue
        tail = _tail_probability(observed[name], simulated[name])
        higher = tail < RARE
        failure = f"{'Higher' if higher else 'Lower'} than the model expects.{caveat}"
        if RARE <= tail <= 1 - RARE:
            verdict = REPRODUCED
        elif name in of_dependence:
            verdict = f"{failure} {of_dependence[name].advice}"
            caveat = caveat or f" Allow for the {name} first."
        else:
            verdict = f"{failure} {_advice(name, higher, at)}".strip()
        lower, upper = np.quantile(simulated[name], [0.05, 0.95])
        table[name] = (observed[name].mean(), lower, upper, tail, verdict)
    if isinstance(fitted.problem.family, Survival):
        for name, test in trends(fitted, generator(0)).items():
            failure = f"Higher than the model expects.{caveat} {test.advice}"
            verdict = failure if test.p_value < RARE else REPRODUCED
            table[name] = (test.statistic, *test.usual_range, test.p_value, verdict)
    columns = ["observed", "lower", "upper", "tail_probability", "verdict"]
    frame = pd.DataFrame.from_dict(table, orient="index", columns=columns)
    return _Verdicts(frame.rename_axis("statistic"))


def _statistics(at: Replicator, rng: np.random.Generator) -> tuple[Statistics, Statistics]:
    """Of the data, and of a replicate for each draw."""
    family = at.problem.family
    if isinstance(family, Survival):
        return FollowUp.real(at, rng).statistics(), FollowUp.replicated(at, rng).statistics()
    replicates = at.draw(rng)
    real = at.completed(rng)
    observed: Statistics = {}
    simulated: Statistics = {}
    for key in _checks(family):
        observed |= STATISTICS[key](real, at)
        simulated |= STATISTICS[key](replicates, at)
    return observed, simulated


def _checks(family: Family) -> tuple[str, ...]:
    if isinstance(family, NamesChecks):
        return family.checks
    if family.support.probability:
        return ("rates",)
    return ("counts",) if family.support.discrete else ("shape",)


def _thinned_for_levels(fitted: FittedModel, draws: int) -> FittedModel:
    """Each level takes an array of rows × draws, and so does each output of η."""
    levels = max(len(fitted.levels), len(fitted.problem.family.outputs))
    if levels > _LEVELS_AT_ALL_DRAWS:
        draws = max(draws * _LEVELS_AT_ALL_DRAWS // levels, _FEWEST_DRAWS)
    return thinned(fitted, draws)


def _tail_probability(observed: Array, simulated: Array) -> float:
    """A tie counts as a half, since statistics of counts often tie."""
    tied = np.isclose(simulated, observed, rtol=_TIED, atol=0)
    return float(np.where(tied, 0.5, simulated > observed).mean())


def _advice(name: str, higher: bool, at: Replicator) -> str:
    """What to try where the data's statistic is `higher` than the replicates', or else lower."""
    family = at.problem.family
    key = re.split(", (?:at|by) ", name)[0]  # "survival, at 30" has the advice of "survival"
    of_family = family.advice if isinstance(family, GivesAdvice) else {}
    advice = of_family.get(key if higher else f"{key}, lower")
    if advice is None:
        applies = higher or name not in ADVICE_ONLY_IF_HIGHER
        advice = ADVICE.get(key, DEFAULT_ADVICE) if applies else ""

    if name == PROPORTIONAL_ODDS and higher:
        return f"{advice} It is clearest for {_clearest_slope(slope_gaps, at)}."
    if name == UNEVEN_SPREAD:
        return f"It is clearest for {_clearest_slope(spread_trends, at)}. {advice}"
    return advice


def _clearest_slope(by_slope: Callable[[Array, Evaluation], Array], at: Evaluation) -> str:
    """The name of the slope for which a statistic of the data, (slope, S), is furthest from 0."""
    j = np.abs(by_slope(at.rows.y[:, None], at).mean(axis=1)).argmax()
    return at.problem.names[at.problem.coefficients.slopes[j]]


def warn_of_misfit(fitted: FittedModel) -> None:
    """Warn if ordered levels have slopes of their own, far beyond what any replicate has."""
    has_several_cutpoints = fitted.support.ordered and len(fitted.levels) > 2
    if not (has_several_cutpoints and fitted.problem.coefficients.slopes):
        return
    if len(fitted.beta) < _FEWEST_DRAWS:
        return
    rng = generator(0)
    block = subsample(fitted.problem, CHECKED_ROWS, rng, "Sampling")
    at = thinned(fitted, _FEWEST_DRAWS).at(block)
    observed = slope_gaps(block.y[:, None], at).max(axis=0)
    simulated = slope_gaps(at.draw(rng), at).max(axis=0)
    if np.median(observed) > _WARNING_MARGIN * simulated.max():
        warn(
            "The data contradict proportional odds, the assumption that a predictor has one slope "
            f"at every cutpoint. It is clearest for {_clearest_slope(slope_gaps, at)}. "
            f"{ADVICE[PROPORTIONAL_ODDS]}"
        )


class Replicated(NamedTuple):
    """Replicates of some training rows, for a plot."""

    simulated: Array  # (draws, rows)
    rows: Block
    note: str  # if rows were left out


def replicated(
    fitted: FittedModel, rows: int, draws: int, purpose: str, *, by_trial: bool = False
) -> Replicated:
    """At most so many `draws` of at most so many `rows`, or with `by_trial` of single trials."""
    problem = fitted.problem
    training_rows(problem, purpose)
    rng = generator(0)
    block = subsample(problem, rows, rng, purpose, by_trial=by_trial)
    if len(block) < _FEWEST_ROWS:
        raise InputError(f'{purpose} needs at least {_FEWEST_ROWS} rows. Use "residuals".')
    total = round(problem.n if by_trial else problem.moments.weight)
    units = "trials" if by_trial and block.known else "rows"
    note = f"A random {len(block):,} of {total:,} {units}." if len(block) < total else ""

    few = thinned(fitted, draws)
    pieces = block.split(few.piece if fitted.levels else len(block))  # levels take more memory
    simulated = np.hstack([few.at(piece).draw(rng).T for piece in pieces])
    simulated = simulated.clip(*limits_of(block, rng))
    if isinstance(problem.family, HasIntervals):
        block = replace(block, y=Replicator.of(thinned(few, 1), block, rng).completed(rng)[:, 0])
    return Replicated(simulated, block, note)
