"""The mean, sd and quantiles of each row's posterior predictive distribution.

In each of S draws a row has an expected response μ, and a variance of the response about it. The
prediction's mean is the average of μ over the draws. By the law of total variance,

    its variance = var(μ) + the average variance about μ.

A prediction of μ itself, without the noise, has only the first term.

No random numbers are drawn afresh. So a row's figures repeat exactly, and depend on no other row.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.families.noise import Noise, additive_noise
from bayes_linear.posterior.diagnose.heavy_tails import swayed
from bayes_linear.posterior.diagnose.perturbations import Perturbations
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict.population import population_mean

# Student noise has no variance where ν ≤ 2. Beyond this share of such draws a prediction has no sd.
# It is a judgement: one stray draw should not take the sd away.
_MOST_WITHOUT_VARIANCE = 0.05


def summariser(
    fitted: FittedModel,
    probabilities: list[float],
    with_noise: bool,
    perturbations: Perturbations | None = None,
) -> Callable[[Block], Array]:
    """A function from rows to their figures: (rows, figure), or (rows, level or time, figure).

    The figures are the mean, the sd and the quantiles at `probabilities`. With `perturbations`, a
    mean or an sd that the posterior lacks is NaN.
    """
    noise = _noise_if_linear(fitted)
    if noise is None:
        return partial(_summarise, fitted, probabilities, with_noise, perturbations)
    errors = np.zeros(len(fitted.beta))
    variance = 0.0
    if with_noise:
        errors, variance = _errors_and_variance(fitted, noise)
    return partial(_summarise_linear, fitted, probabilities, errors, variance)


def rows_at_once(fitted: FittedModel, probabilities: list[float]) -> int:
    """How many rows to give the summariser. It is more where that holds no rows × draws."""
    if _noise_if_linear(fitted) and not probabilities and fitted.beta_root is not None:
        return fitted.linear_piece
    return fitted.piece


# Any family.


@np.errstate(invalid="ignore", over="ignore")  # a curve may be infinite in rows that are new
def _summarise(
    fitted: FittedModel,
    probabilities: list[float],
    with_noise: bool,
    perturbations: Perturbations | None,
    rows: Block,
) -> Array:
    at = fitted.at(rows)
    mu = np.array(at.mean())  # a copy, which is sorted and centred in place
    *shape, S = mu.shape
    mu = mu.reshape(-1, S)
    mean = mu.mean(axis=1)
    lacking = _lacking_moments(fitted, perturbations, rows, mu) if perturbations else False

    quantiles: list[Array] = []
    if probabilities and with_noise:
        quantiles = list(at.quantiles(probabilities))
    elif probabilities:
        # A sort would hide the draws in which a curve is undefined.
        quantiles = list(np.where(np.isnan(mean), np.nan, _quantiles_by_sorting(mu, probabilities)))

    mu -= mean[:, None]
    variance = np.vecdot(mu, mu) / max(S - 1, 1)
    if with_noise:
        variance += at.variance().mean(axis=-1)
    variance[np.isinf(variance)] = np.nan
    moments = np.where(lacking, np.nan, [mean, np.sqrt(variance)])
    return np.reshape([*moments, *quantiles], (-1, *shape)).T


def _lacking_moments(
    fitted: FittedModel, perturbations: Perturbations, rows: Block, mu: Array
) -> NDArray[np.bool_]:
    """Whether the draws of μ, (rows, S), have no mean, and no sd: (2, rows).

    That can be so only in original units, or for a new level. A new level's mean is that of its
    population, so that is the answer which is perturbed.
    """
    problem = fitted.problem
    lacking = np.zeros((2, len(rows)), bool)
    suspects = np.arange(len(rows)) if fitted.inverse else np.flatnonzero(fitted.new_levels(rows))
    if not len(suspects):
        return lacking
    rows = rows[suspects]
    with np.errstate(over="ignore", invalid="ignore"):
        answer = partial(population_mean, terms=problem.grouped, rows=rows)
        no_posterior_draws = np.empty((len(rows), 0))
        distances = perturbations.distances(perturbations.append_to(no_posterior_draws, answer))
    for j, far in enumerate(perturbations.far_scales):
        if far.term is not None:  # a level that was seen has its own effects, whatever their sd is
            seen = rows.latent[problem.latent[far.term].part].units >= 0
            distances[seen, j] = 0
    lacking[:, suspects] = swayed(mu[suspects], distances.max(axis=1, initial=0))
    return lacking


# The linear model, y = η + σ·ε with μ = η. Only its quantiles need every draw of every row.


def _noise_if_linear(fitted: FittedModel) -> Noise | None:
    return additive_noise(fitted.problem.family) if fitted.linear else None


def _errors_and_variance(fitted: FittedModel, noise: Noise) -> tuple[Array, float]:
    """An error σ·ε for each draw, (S,), with ε at evenly spaced quantiles; and its variance."""
    shape = {name: fitted.scales[name] for name in noise.parameters}
    errors = fitted.scales["sigma"] * noise.spread_out(len(fitted.beta), **shape)
    variances = fitted.problem.family.variance(0.0, **fitted.scales)
    if np.isfinite(np.mean(variances)):
        return errors, np.mean(variances)
    if np.mean(np.isinf(variances)) > _MOST_WITHOUT_VARIANCE:
        return errors, np.nan
    return errors, errors.var()


def _summarise_linear(
    fitted: FittedModel, probabilities: list[float], errors: Array, variance: float, rows: Block
) -> Array:
    if fitted.beta_root is None or probabilities:
        eta = fitted.at(rows).eta
    if fitted.beta_root is None:
        mean = eta.mean(axis=1)
        sd_of_eta = eta.std(axis=1, ddof=1 if len(errors) > 1 else 0)
    else:
        mean = fitted.mean_eta(rows)
        sd_of_eta = fitted.sd_eta(rows)

    # A row's known standard error, if it has one, multiplies its noise.
    standard_errors = rows.known.get(rows.support.scaled_by, np.ones(1))
    figures = [mean, np.sqrt(sd_of_eta**2 + variance * standard_errors**2)]
    if probabilities:
        figures += _quantiles_by_sorting(eta + standard_errors[:, None] * errors, probabilities)
    return np.column_stack(figures)


def _quantiles_by_sorting(values: Array, probabilities: list[float]) -> list[Array]:
    """`np.quantile` along each row. It sorts `values` in place, which is several times faster."""
    values.sort(axis=1)
    last = values.shape[1] - 1
    quantiles = []
    for p in probabilities:
        below = int(p * last)
        above = min(below + 1, last)
        fraction = p * last - below
        quantiles.append((1 - fraction) * values[:, below] + fraction * values[:, above])
    return quantiles
