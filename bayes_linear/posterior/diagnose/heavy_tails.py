"""Whether an answer has a posterior mean and an sd, or a tail too heavy for them.

Any draws have an average, even where the posterior has no mean. Under a logarithm, with η the
linear predictor and τ the sd of a group's effects, the population's mean is exp(η + τ²/2). The
posterior of τ falls off too slowly for that to have an expectation, however many levels there are.
With sixty levels it matters only at values of τ that no run would ever draw. With five, the
average of the draws is that of the largest, and changes with the seed.

So we ask how far from the median the one draw in a million lies, and call that the distance. A mean
or an sd is given only if such a draw would not sway it. The rule is this package's own.

The distance is never read from the largest draws, which are the seed's doing. It is extrapolated
from quantiles that are well known, in two ways, and the larger counts:

1. From the answer's own quantiles, as if its tail were lognormal.
2. From the quantiles of each scale that the answer grows with. `perturbations.py` then works the
   answer out with that scale as large as it is once in a million draws.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.model.priors import ScalePrior
from bayes_linear.model.terms.latent import LatentTerm
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.intervals import describe

_RARE = 1e-6  # so one run of 4,000 draws in 250 has a draw that is further out
_RARE_SCORE = -special.ndtri(_RARE)  # 4.75

# A draw that is x sds out moves the mean of 4,000 by x/4,000 sds, and adds x²/4,000 to their
# variance. These are the x that move the mean by a quarter of an sd, and that double the sd.
_SWAYS_MEAN = 1000
_SWAYS_SD = 110

_FEWEST_DRAWS = 400  # for their 99% quantile to have four draws beyond it
_SDS_IN_90_PERCENT = 3.29  # the width of a normal's central 90% interval
_ROUNDING = 1e-9  # of the median. A spread below this is rounding error
_GRID_POINTS = 200  # on which a scale's tail is interpolated


def may_be_heavy(fitted: FittedModel) -> bool:
    """A probability or a restricted mean is bounded. A linear mean has its coefficients' tails."""
    return not (fitted.linear or fitted.probability or fitted.horizon)


def summarise(values: Array, index: Any, interval: float, distance: Array | None) -> pd.DataFrame:
    """`mean`, `sd`, `lower`, `upper` and `median` of draws (quantity, S).

    A mean or an sd that is `swayed` is NaN. `distance` is None if the tails are known to be light.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        table = describe(values, index, interval).assign(median=np.median(values, axis=1))
    if distance is not None:
        table[["mean", "sd"]] = table[["mean", "sd"]].mask(swayed(values, distance).T)
    return table


def swayed(values: Array, distance: Array) -> NDArray[np.bool_]:
    """Whether a rare draw would sway the mean, and the sd, of draws (quantity, S): (2, quantity).

    `distance`, (quantity,), is how far out that draw is known to be from what `values` cannot show.
    """
    with np.errstate(all="ignore"):
        low, median, high = np.quantile(values, [0.05, 0.5, 0.95], axis=1)
        robust_sd = (high - low) / _SDS_IN_90_PERCENT + _ROUNDING * np.abs(median)
        if values.shape[1] >= _FEWEST_DRAWS:
            distance = np.maximum(distance, _lognormal_distance(values, median, robust_sd))
        limits = np.multiply.outer([_SWAYS_MEAN, _SWAYS_SD], robust_sd)
        return ~(distance <= limits)  # so a distance of NaN counts as too far


def _lognormal_distance(values: Array, median: Array, sd: Array) -> Array:
    """The rare draw's distance, if the logarithm of a distance is a line in its normal score.

    The line goes through the 90% and 99% quantiles. An sd is added to both, which keeps their ratio
    moderate where most draws are nearly equal.
    """
    at_90, at_99 = np.quantile(np.abs(values - median[:, None]), [0.9, 0.99], axis=1) + sd
    score_90, score_99 = special.ndtri([0.9, 0.99])
    steps_beyond = (_RARE_SCORE - score_99) / (score_99 - score_90)
    return np.where(sd > 0, at_99 * (at_99 / at_90) ** steps_beyond, 0)


def may_be_zero(values: Array) -> NDArray[np.bool_]:
    """Whether a rare one of roughly normal draws (..., S) is 0. A ratio to them has no mean."""
    return np.abs(values.mean(axis=-1)) <= _RARE_SCORE * values.std(axis=-1)


class FarScale(NamedTuple):
    """Some draws with one scale far out. `term` is its latent term's place, or None for σ."""

    term: int | None
    fitted: FittedModel


def with_far_scales(
    fitted: FittedModel, few: FittedModel, terms: Sequence[int]
) -> Iterator[FarScale]:
    """`few` of the draws, with one scale after another as large as it is once in a million.

    The scales are the noise's σ, and each τ of the latent `terms`.
    """
    problem = fitted.problem
    if "sigma" in problem.inferred_parameters:
        df = problem.n - problem.d - 1
        sigma = _far_quantile(fitted.scales["sigma"], df, problem.inferred_parameters["sigma"])
        yield FarScale(None, _with_scales(few, {"sigma": np.full(len(few.beta), sigma)}))
    for k in terms:
        term, psi = fitted.terms[k]  # the first columns of ψ are the τ that are inferred
        df = _independent_levels(term, psi) - 2  # one for their mean, and one for τ's flat prior
        for column, prior in enumerate(term.inferred.values()):
            far_psi = few.terms[k][1].copy()
            far_psi[:, column] = _far_quantile(psi[:, column], df, prior)
            reported = dict(zip(term.names, term.report(far_psi).T, strict=True))
            yield FarScale(k, _with_scales(few, reported))


def _with_scales(fitted: FittedModel, scales: dict[str, Array]) -> FittedModel:
    draws = fitted.draws
    changed = {name: x.reshape(draws.beta.shape[:2]) for name, x in scales.items()}
    return replace(fitted, draws=replace(draws, scales=draws.scales | changed))


def _independent_levels(term: LatentTerm, psi: Array) -> float:
    """How many independent levels would say as much about τ as the term's J do.

    For series with the autocorrelation ρ it is J·(1 − ρ²)/(1 + ρ²), by Bartlett's (1946) formula,
    but at least one for each series.
    """
    J = float(term.shape[0])
    if not term.linked:
        return J
    rho = np.median(term.rho(psi))
    series = np.isnan(term.gaps).sum()  # the first time of each has no gap before it
    return max(series, J * (1 - rho**2) / (1 + rho**2))


def _far_quantile(draws: Array, df: float, prior: ScalePrior) -> float:
    """The value that a scale τ exceeds once in a million draws.

    Under a flat prior τ² is a + b/χ², with `df` degrees of freedom. The draws' median and 95%
    quantile give a and b. Beyond that quantile the tail is thinned as the prior falls.
    """

    def inverse_chi_square(upper_tail: Any) -> Any:
        return 1 / special.chdtri(max(df, 1), 1 - upper_tail)

    median, high = np.quantile(draws, [0.5, 0.95]) ** 2
    b = (high - median) / (inverse_chi_square(0.05) - inverse_chi_square(0.5))
    a = median - b * inverse_chi_square(0.5)

    tail = np.geomspace(0.05, _RARE, _GRID_POINTS)
    tau = np.sqrt(a + b * inverse_chi_square(tail))
    log_thinning = np.minimum(prior.log_density(tau) - prior.log_density(tau[0]), 0)
    log_tail = np.log(tail) + log_thinning
    return float(np.interp(-np.log(_RARE), -log_tail, tau))
