"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (PSIS).

The method is that of Vehtari, Gelman and Gabry (2017). Let Lᵢₛ be the likelihood of row i in draw s
of S. The posterior without row i is the full one divided by that likelihood, so the draws serve for
it under the importance ratios 1/Lᵢₛ. With wᵢₛ those ratios, smoothed and made to add up to 1,

    elpdᵢ = log Σₛ wᵢₛ·Lᵢₛ,
    pᵢ    = log Σₛ Lᵢₛ/S − elpdᵢ,

and the row's expected response without it is Σₛ wᵢₛ·μᵢₛ, where μᵢₛ is its mean in draw s.

A row of weight above 1 loses one copy, and a lighter row is left out whole. So for a row of weight
c the ratios are Lᵢₛ to the power −min(c, 1).

PSIS costs about a millisecond a row. So on a tall table:

1. Every row gets the same sums over a few quadrature nodes of its linear predictor η, in place of
   the draws. With many rows η is nearly normal, and one row hardly moves it.
2. PSIS redoes the most influential rows, which have the highest pᵢ, and for which that is least so.
3. PSIS redoes a random sample too, whose errors correct the total (`pointwise.py`).
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.convergence import standardised
from bayes_linear.inference.importance import log_sum_exp, pareto_smoothed
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.posterior.cubature import gauss_hermite
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import each_piece, generator, thinned, training_rows
from bayes_linear.posterior.validate.pointwise import (
    LeftOut,
    Outcomes,
    Subsample,
    warn_of_influence,
)
from bayes_linear.runtime import progress
from bayes_linear.runtime.threads import serial_blas

if TYPE_CHECKING:
    from arviz_stats import ELPDData

# These hold PSIS to a few seconds, and the manual states them.
MOST_ROWS = 4000  # up to which every row gets it
INFLUENTIAL_ROWS = 1000
SAMPLED_ROWS = 1500

_FEWEST_DRAWS = 100  # below which Vehtari and others (2024) trust no k above 0.5
_MOST_GOOD_K = 0.7  # their limit, however many the draws
_NARROW = 1  # a range of log ratios within which weights need no smoothing: they differ by under e

# Of the approximation. They are rules of thumb, whose error the random sample measures.
_HERMITE_NODES = 9
_DRAWS_FOR_SD = 100  # of η, where it has effects
_MIRRORED_DRAWS = 24  # which with their mirror images are the nodes, where η has several outputs


class Estimates(NamedTuple):
    """For n rows, each (n,) as in `LeftOut`. `mean` is (level, n), or (0, n) if not wanted."""

    elpd: Array
    p: Array
    pareto_k: Array
    largest_weight: Array
    mean: Array

    @staticmethod
    def join(parts: Iterable[Estimates]) -> Estimates:
        return Estimates(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def loo(fitted: FittedModel) -> ELPDData:
    """ArviZ's pointwise result. With weights, `elpd_i` is for one copy of each row."""
    from bayes_linear.posterior.validate.elpd import loo_result

    left_out = leave_out(fitted, "loo()")
    warn_of_influence(left_out)
    return loo_result(left_out, len(fitted.beta), "row", note_on_rows(fitted))


def note_on_rows(fitted: FittedModel) -> str:
    """A caution for a model with a series. Any other needs none."""
    series = [fitted.design.latent[term.part] for term in fitted.problem.latent if term.linked]
    if not series:
        return ""
    note = (
        "A row that is left out is filled in from the times on both sides of it, so this tells "
        "little about forecasts. For those, fit the earlier rows and score() the later ones"
    )
    groups = [encoder.grouping.name for encoder in series if encoder.grouping.by]
    return f"{note}; loo(by={groups[0]!r}) leaves out a whole series." if groups else f"{note}."


def loo_predict(fitted: FittedModel) -> pd.DataFrame:
    """`mean`, `observed` and `pareto_k` for every training row, on the training index."""
    left_out = leave_out(fitted, "loo_predict()", means=True)
    warn_of_influence(left_out)
    assert left_out.mean is not None
    observed: Any = left_out.outcomes.observed
    pareto_k = left_out.pareto_k
    if fitted.levels:  # a line for each level, which says whether the row had it
        observed = np.equal.outer(observed, range(len(fitted.levels))).ravel()
        pareto_k = pareto_k.repeat(len(fitted.levels))
    elif fitted.design.labels is not None:
        observed = np.array(fitted.design.labels, dtype=object)[observed.astype(int)]
    columns = {"mean": left_out.mean.T.ravel(), "observed": observed, "pareto_k": pareto_k}
    return pd.DataFrame(columns, fitted.axis.within(left_out.outcomes.index)).infer_objects()


@serial_blas()
def leave_out(fitted: FittedModel, purpose: str, *, means: bool = False) -> LeftOut:
    """The figures of every training row, and with `means` its expected response without it."""
    fitted.require_likelihood(purpose)
    rows = training_rows(fitted.problem, purpose)
    good_k = limit_of_k(fitted, purpose)
    if rows.n <= MOST_ROWS:
        estimates = _by_psis(fitted, rows.load(purpose), means)
        subsample = Subsample()
    else:
        estimates, subsample = _by_subsampling(fitted, rows, means)
    elpd, p, pareto_k, largest_weight, mean = estimates
    outcomes = Outcomes.of(rows)
    return LeftOut(
        outcomes, elpd, p, pareto_k, largest_weight, good_k, mean if means else None, subsample
    )


def limit_of_k(fitted: FittedModel, purpose: str) -> float:
    """The highest Pareto k at which S draws are enough (Vehtari and others 2024)."""
    S = len(fitted.beta)
    if S < _FEWEST_DRAWS:
        raise InputError(
            f"{purpose} needs at least {_FEWEST_DRAWS} draws, and the fit has {S}. "
            "Sample with draws=1000."
        )
    return min(1 - 1 / float(np.log10(S)), _MOST_GOOD_K)


def relative_efficiency(fitted: FittedModel) -> float:
    """The parameters' mean effective sample size over S, which sets how long a tail is fitted."""
    from arviz_stats.base import array_stats

    _, values = fitted.draws.parameters(fitted.problem.names)
    _, chains, length = values.shape
    if chains == 1 or length < 4:  # ArviZ estimates none
        return 1.0
    ess = array_stats.ess(standardised(values)[0], method="mean")
    return float(ess.mean() / (chains * length))


# PSIS.


def _by_psis(fitted: FittedModel, block: Block, means: bool) -> Estimates:
    efficiency = relative_efficiency(fitted)
    parts = []
    done = 0
    with progress.bar("Leaving rows out", len(block)) as report:
        for piece in block.split(fitted.piece):
            at = fitted.at(piece)
            log_L = at.log_likelihood()
            mu = at.mean() if means else None
            parts.append(psis_estimates(log_L, _log_ratios(piece, log_L), mu, efficiency))
            done += len(piece)
            report(done)
    return Estimates.join(parts)


def _log_ratios(block: Block, log_L: Array) -> Array:
    return -np.minimum(block.weights, 1)[:, None] * log_L


def psis_estimates(
    log_L: Array, log_ratios: Array, mu: Array | None, efficiency: float
) -> Estimates:
    """From log likelihoods and log ratios, (n, S). μ may have an axis of levels first."""
    n, S = log_L.shape
    log_w = np.empty((n, S))
    pareto_k = np.empty(n)
    for i in range(n):
        log_w[i], pareto_k[i] = _smoothed(log_ratios[i], efficiency)
    elpd, p, mean = _weighted_sums(log_L, mu, np.full(S, -np.log(S)), log_w)
    return Estimates(elpd, p, pareto_k, S * np.exp(log_w.max(axis=1)), mean)


def _smoothed(log_ratios: Array, efficiency: float) -> tuple[Array, float]:
    """One row's log weights and Pareto k.

    No tail can be fitted to ratios that are tied, as when no parameter bears on the row. They are
    then used as they are. That is safe if they are all alike, and otherwise k is infinite.
    """
    try:
        log_w, k = pareto_smoothed(log_ratios, efficiency)
        if np.isfinite(k) and not np.isnan(log_w).any():
            return log_w, k
    except ValueError:
        pass
    k = 0.0 if np.ptp(log_ratios) < _NARROW else np.inf
    return log_ratios - log_sum_exp(log_ratios), k


def _weighted_sums(
    log_L: Array, mu: Array | None, log_mass: Array, log_w: Array
) -> tuple[Array, Array, Array]:
    """elpd, p and the mean, as sums over draws or nodes.

    Those have the weights exp(`log_mass`) in the full posterior, and exp(`log_w`) without the row.
    """
    elpd = log_sum_exp(log_L + log_w)
    p = log_sum_exp(log_L + log_mass) - elpd
    if mu is None:
        return elpd, p, np.empty((0, len(elpd)))
    return elpd, p, np.atleast_2d((np.exp(log_w) * mu).sum(axis=-1))


# A tall table.


def _by_subsampling(fitted: FittedModel, rows: Rows, means: bool) -> tuple[Estimates, Subsample]:
    several_outputs = has_several_outputs(fitted.problem.family)
    few = thinned(fitted, _MIRRORED_DRAWS if several_outputs else _DRAWS_FOR_SD)
    approximate = partial(_by_quadrature, fitted, few, means)
    pieces = each_piece(rows, approximate, fitted.linear_piece, "Finding influential rows")
    estimates = Estimates.join(pieces)

    influential = np.argpartition(estimates.p, -INFLUENTIAL_ROWS)[-INFLUENTIAL_ROWS:]
    # The sample depends on the number of rows alone, so that fits to be compared share it.
    sample = np.sort(generator(0).choice(rows.n, SAMPLED_ROWS, replace=False))
    approximate_elpd = estimates.elpd[sample]
    approximate_p = estimates.p[sample]

    redone = np.union1d(influential, sample)
    by_psis = _by_psis(fitted, rows.take(redone), means)
    for of_all_rows, of_redone in zip(estimates, by_psis, strict=True):
        of_all_rows[..., redone] = of_redone

    is_influential = np.isin(sample, influential)
    elpd_errors = np.where(is_influential, 0.0, estimates.elpd[sample] - approximate_elpd)
    p_errors = np.where(is_influential, 0.0, estimates.p[sample] - approximate_p)
    return estimates, Subsample(sample, elpd_errors, p_errors)


def _by_quadrature(fitted: FittedModel, few: FittedModel, means: bool, block: Block) -> Estimates:
    """With the family's parameters, such as σ, at their medians. `few` has some of the draws."""
    eta, log_mass = _nodes_of_eta(fitted, few, block)
    at = Evaluation(fitted.problem, block, eta, fitted.median_scales)
    log_L = at.log_likelihood()
    log_w = log_mass + _log_ratios(block, log_L)
    log_w -= log_sum_exp(log_w)[:, None]
    elpd, p, mean = _weighted_sums(log_L, at.mean() if means else None, log_mass, log_w)
    unknown = np.full(len(block), np.nan)
    return Estimates(elpd, p, pareto_k=unknown, largest_weight=unknown, mean=mean)


def _nodes_of_eta(fitted: FittedModel, few: FittedModel, block: Block) -> tuple[Array, Array]:
    """Nodes for each row's posterior of η, (..., rows, nodes), and their log weights."""
    centre = fitted.mean_eta(block)[..., None]
    if has_several_outputs(fitted.problem.family):  # which are correlated, as the draws show
        deviations = few.at(block).eta - centre
        eta = centre + np.concatenate([deviations, -deviations], axis=-1)
        return eta, np.full(eta.shape[-1], -np.log(eta.shape[-1]))
    sd = few.at(block).eta.std(axis=1) if fitted.beta_root is None else fitted.sd_eta(block)
    z, weights = gauss_hermite((_HERMITE_NODES,))
    return centre + sd[:, None] * z[:, 0], np.log(weights)
