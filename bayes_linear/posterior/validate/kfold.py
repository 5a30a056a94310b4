"""K-fold cross-validation by refitting, for when importance sampling cannot be trusted.

The rows are dealt into k folds. Each fold is predicted by a fit to the others, which has the same
priors and design, and as many draws. A row's elpd is the logarithm of its likelihood averaged over
that fit's draws (Vehtari, Gelman and Gabry 2017).

The copies of a row with a whole weight may fall in several folds. Its elpd is then their average.
"""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_linear.arguments import require_count
from bayes_linear.arrays import Array
from bayes_linear.errors import FitWarning, InputError, warn
from bayes_linear.inference.importance import log_sum_exp
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.inference.soundness.requirements import vetted
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.building.rows import with_rows
from bayes_linear.posterior.diagnose.diagnostics import diagnose
from bayes_linear.posterior.diagnose.missed_modes import with_missed_modes
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.sampling import quickest, run
from bayes_linear.posterior.subsets import affordable, generator, training_rows
from bayes_linear.posterior.validate.loo import note_on_rows
from bayes_linear.posterior.validate.loo_groups import (
    Levels,
    each_level,
    for_integrals,
    note_on_levels,
)
from bayes_linear.posterior.validate.pointwise import LeftOut, Outcomes
from bayes_linear.posterior.validate.scores import log_predictive
from bayes_linear.runtime import progress
from bayes_linear.runtime.threads import across_cores, serial_blas

if TYPE_CHECKING:
    from arviz_stats import ELPDData


def kfold(fitted: FittedModel, k: int, seed: int, by: str | None, joint: bool) -> "ELPDData":
    """ArviZ's result, with a pointwise figure for each row, or with `joint` for each level."""
    from bayes_linear.posterior.validate.elpd import kfold_result

    if not isinstance(joint, bool | np.bool_) or (joint and by is None):
        raise InputError('joint is True or False, and True needs a group, as in by="g".')
    if by is None and fitted.design.spec.subject:
        by, joint = fitted.design.spec.subject, True
    levels = None if by is None else Levels.of(fitted, by)
    left_out = by_folds(fitted, k, seed, levels, joint=joint)
    note = note_on_levels(by, joint=joint) if by else note_on_rows(fitted)
    return kfold_result(left_out, len(fitted.beta), "level" if joint else "row", note, folds=k)


@serial_blas()
def by_folds(
    fitted: FittedModel, k: int, seed: int, levels: Levels | None = None, *, joint: bool = False
) -> LeftOut:
    """Each of the `levels` stays in one fold. With `joint`, its rows are predicted together."""
    fitted.require_likelihood("kfold()")
    rows = training_rows(fitted.problem, "kfold()")
    rng = generator(require_count("seed", seed, 0))
    block = rows.load("kfold()")
    k = require_count("k", k, 2)
    folds = _deal_levels(block, levels, k, rng) if levels else _deal_rows(fitted, block, k, rng)
    whole_levels = levels if joint else None
    outcomes = whole_levels.outcomes if whole_levels else Outcomes.of(rows)

    elpd = np.zeros(len(outcomes.y))
    doubts = []
    with progress.bar("Refitting", k) as report:
        for number, held_out in enumerate(folds, 1):
            refit = _refit(fitted, block, held_out, number, rng)
            problems = diagnose(refit.draws, refit.problem.names).problems
            if problems:
                doubts.append(problems[0])
            places = np.flatnonzero(held_out)
            if whole_levels:
                new = np.unique(whole_levels.codes[places])
                elpd[new] = _of_levels(refit, block, whole_levels, new)
            else:
                share_of_row = held_out[places] / block.weights[places]
                elpd[places] += share_of_row * _of_rows(refit, block[places])
            report(number)
    if doubts:
        warn(f"The draws of {len(doubts)} of the {k} refits should not be trusted. {doubts[0]}")

    if whole_levels:
        in_sample = _of_levels(fitted, block, whole_levels, range(len(elpd)))
    else:
        in_sample = _of_rows(fitted, block)
    unknown = np.full(len(elpd), np.nan)
    p = in_sample - elpd
    return LeftOut(outcomes, elpd, p, pareto_k=unknown, largest_weight=unknown, good_k=np.nan)


# A deal is (k, rows): how much of each row's weight each fold holds.


def _deal_rows(fitted: FittedModel, block: Block, k: int, rng: np.random.Generator) -> Array:
    """In a random order, and label by label, so that each fold has its share of every label."""
    order = rng.permutation(len(block))
    has_copies = not (block.weights % 1).any() and block.weights.max() > 1
    _require_enough(k, block.weights.sum() if has_copies else len(block), "rows")
    if has_copies:  # dealt in turn, a row's copies would be spread more evenly than by chance
        return rng.multinomial(block.weights.astype(np.int64), np.full(k, 1 / k)).T.astype(float)
    if fitted.design.labels is not None:
        label_codes, _ = pd.factorize(block.y)
        order = order[np.argsort(label_codes[order], kind="stable")]
    return _in_turn(block, turn_of_row=np.argsort(order), k=k)


def _deal_levels(block: Block, levels: Levels, k: int, rng: np.random.Generator) -> Array:
    order = rng.permutation(levels.codes.max() + 1)
    _require_enough(k, len(order), f"levels of {levels.name}")
    return _in_turn(block, turn_of_row=np.argsort(order)[levels.codes], k=k)


def _in_turn(block: Block, turn_of_row: Any, k: int) -> Array:
    return np.where(np.arange(k)[:, None] == turn_of_row % k, block.weights, 0)


def _require_enough(k: int, count: float, units: str) -> None:
    if k > count:
        raise InputError(f"k is {k}, and there are only {count:,.0f} {units} to leave out.")


def _refit(
    fitted: FittedModel, block: Block, held_out: Array, number: int, rng: np.random.Generator
) -> FittedModel:
    """The fit without fold `number`, which holds so much of each row's weight."""
    weights = block.weights - held_out
    rest = replace(block, weights=weights)[np.flatnonzero(weights > 0)]
    chains, length = fitted.draws.beta.shape[:2]
    settings = Settings(length, chains, int(rng.integers(2**32)))
    try:
        problem = with_rows(fitted.problem, rest)
        if problem.priors.flat.any():  # then fewer rows may leave no posterior
            with warnings.catch_warnings(action="ignore", category=FitWarning):
                vetted(problem, fitted.design.crossed)
        _, draws = run(problem, quickest(problem), settings)
    except InputError as error:
        raise InputError(f"Without fold {number} the model cannot be fitted. {error}") from error
    return replace(fitted, problem=problem, draws=with_missed_modes(fitted.design, problem, draws))


def _of_rows(fitted: FittedModel, block: Block) -> Array:
    """The log predictive density of each row."""
    few = affordable(fitted)
    pieces = list(block.split(few.piece)) or [block]  # a fold may be empty
    return np.concatenate(list(across_cores(lambda piece: log_predictive(few, piece), pieces)))


def _of_levels(fitted: FittedModel, block: Block, levels: Levels, chosen: Iterable[int]) -> Array:
    """The log predictive density of each level's rows together, with its effects integrated out."""
    few = for_integrals(fitted)
    by_level = each_level(few, levels.one_copy(block), levels.codes, chosen)
    log_sums = [log_sum_exp(by_draw) for by_draw in by_level]
    return np.array(log_sums) - np.log(len(few.beta))
