"""Cross-validation by refitting, for when importance sampling cannot be trusted."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_linear.arguments import require_count
from bayes_linear.arrays import Array
from bayes_linear.errors import FitWarning, InputError, warn
from bayes_linear.inference.modes.soundness import vetted
from bayes_linear.inference.samplers import exact
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.building.rows import with_rows
from bayes_linear.posterior.diagnose.diagnostics import diagnose
from bayes_linear.posterior.diagnose.missed import with_missed_modes
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.sampling import run
from bayes_linear.posterior.subsets import affordable, generator, training_rows
from bayes_linear.posterior.validate import loo_groups
from bayes_linear.posterior.validate.loo import (
    LeftOut,
    Outcomes,
    about_rows,
    log_sum,
    shared_figures,
)
from bayes_linear.posterior.validate.validation import log_predictive
from bayes_linear.runtime import progress
from bayes_linear.runtime.threads import across_cores, serial_blas

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData


def kfold(fitted: FittedModel, k: int, seed: int, by: str | None, joint: bool) -> "ELPDData":
    from bayes_linear.posterior.validate.elpd import KFold

    if not isinstance(joint, bool | np.bool_) or (joint and by is None):
        raise InputError('joint is True or False, and True needs a group, as in by="g".')
    levels = None if by is None else loo_groups.Levels.of(fitted, by)
    found, dim = by_folds(fitted, k, seed, levels, joint=joint), "level" if joint else "row"
    figures, by_row = shared_figures(found, len(fitted.beta), dim)
    about = loo_groups.about(by, joint=joint) if by else about_rows(fitted)
    result = KFold(**figures, n_folds=k, p_kfold_i=by_row(found.p, name="p_kfold_i"))
    return result.described(about, weighted=found.outcomes.weighted)


@serial_blas()
def by_folds(
    fitted: FittedModel,
    k: int,
    seed: int,
    by: loo_groups.Levels | None = None,
    *,
    joint: bool = False,
) -> LeftOut:
    """Each fold is predicted by the model of the others, with the same priors and design."""
    rows, rng = training_rows(fitted.problem, "kfold()"), generator(require_count("seed", seed, 0))
    block = rows.load("kfold()")
    codes = by.codes if by else np.empty(0, int)
    outcomes = by.outcomes if joint and by else Outcomes.of(rows)
    elpd = np.zeros(count := len(outcomes.y))
    shares, doubts = _shares(fitted, block, require_count("k", k, 2), rng, by), list[str]()
    with progress.bar("Refitting", k) as report:
        for number, held in enumerate(shares, 1):
            left = block.weights - held
            try:
                refit = _refit(fitted, replace(block, weights=left)[np.flatnonzero(left > 0)], rng)
            except InputError as error:
                raise InputError(
                    f"Without fold {number} the model cannot be fitted. {error}"
                ) from error
            doubts += diagnose(refit.draws, refit.problem.names).problems[:1]
            out = np.flatnonzero(held)
            if joint:
                levels = np.unique(codes[out])
                elpd[levels] = _of_levels(refit, block, codes, levels)
            else:
                elpd[out] += held[out] / block.weights[out] * _densities(refit, block[out])
            report(number)
    if doubts:
        warn(f"The draws of {len(doubts)} of the {k} refits should not be trusted. {doubts[0]}")
    unknown, none = np.full(count, np.nan), (np.empty(0, np.intp), np.empty((2, 0)))
    p = (
        _of_levels(fitted, block, codes, range(count)) if joint else _densities(fitted, block)
    ) - elpd
    return LeftOut(outcomes, elpd, p, unknown[None], unknown, unknown, np.nan, *none)


def _shares(
    fitted: FittedModel,
    block: Block,
    k: int,
    rng: np.random.Generator,
    by: loo_groups.Levels | None,
) -> Array:
    """(k, n): how much of each row's weight each fold holds.

    The copies of a row whose weight is whole are dealt like other rows, and labels evenly.
    """
    if by is not None:
        codes = by.codes
        order, copies = rng.permutation(codes.max() + 1), np.ones(codes.max() + 1)
    else:
        codes, order = np.arange(len(block)), rng.permutation(len(block))
        copies = np.ones(len(block)) if (block.weights % 1).any() else block.weights
        if fitted.design.labels is not None:
            order = order[np.argsort(pd.factorize(block.y)[0][order], kind="stable")]
    if k > copies.sum():
        what = "rows" if by is None else f"levels of {by.grouping.name}"
        raise InputError(f"k is {k}, and there are only {copies.sum():,.0f} {what} to leave out.")
    if copies.max() > 1:  # dealt in turn, a row's copies would be spread more evenly than chance
        return rng.multinomial(copies.astype(np.int64), np.full(k, 1 / k)).T.astype(float)
    return (np.arange(k)[:, None] == np.argsort(order)[codes] % k) * block.weights


def _refit(fitted: FittedModel, block: Block, rng: np.random.Generator) -> FittedModel:
    problem = with_rows(fitted.problem, block)
    if problem.priors.flat.any():
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            vetted(problem, fitted.design.crossed)
    chains, length = fitted.draws.beta.shape[:2]
    settings = Settings(length, chains, int(rng.integers(2**32)))
    draws = run(problem, "auto" if exact.refusal(problem) else "exact", settings)[1]
    return replace(fitted, problem=problem, draws=with_missed_modes(fitted.design, problem, draws))


def _of_levels(fitted: FittedModel, block: Block, codes: Any, levels: Any) -> Array:
    each = loo_groups.each_level(few := loo_groups.for_integrals(fitted), block, codes, levels)
    return np.array(list(map(log_sum, each))) - np.log(len(few.beta))


def _densities(fitted: FittedModel, block: Block) -> Array:
    few = affordable(fitted)
    pieces = list(block.split(few.piece)) or [block]
    return np.concatenate(list(across_cores(lambda piece: log_predictive(few, piece), pieces)))
