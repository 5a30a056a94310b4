"""What a fit keeps of its residuals, so that it can answer in original units without its rows.

The record is made in one pass, for a response such as log(y). It has `spread.py`'s findings, and
what `smearing.py` needs if the residuals do not look like the model's noise. If they do, the noise
itself gives the same answer more precisely.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inference.draws import Draws
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.families.noise import LocationScale
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict.spread import uneven_spread
from bayes_linear.posterior.subsets import thinned
from bayes_linear.runtime.threads import serial_blas

_WIDTH = 0.02  # of a bin of residuals, in units of σ: under 1% of normal ones fall in any bin
_ROWS, _NUMBERS = 20_000, 2**23  # in a sample of the rows, which shows spreads that differ by 5%
_DRAWS = 32  # at which the sample's residuals are taken

# The level of the test of the noise's shape. It is high because a false alarm costs little, while a
# skewness that is missed biases the answer.
_LEVEL = 0.1
_MOST_SHARPENING = 2  # what groups of two rows need. More would magnify the residuals' own chance


@dataclass(frozen=True, eq=False)
class _Summary:
    """Of some rows, with z = (y − μ̂)/σ̂ at the posterior mean of η.

    `bins` has the weight of the rows in each bin of z, and their weighted sum of z. `shift` and
    `log_stretch` are (S,): the weighted sums of (μ − μ̂)/σ̂ and of log(σ/σ̂), in each draw.
    """

    bins: pd.DataFrame
    shift: Array
    log_stretch: Array
    sample: tuple[Block, ...]

    def merge(self, other: "_Summary") -> "_Summary":
        return _Summary(
            self.bins.add(other.bins, fill_value=0),
            self.shift + other.shift,
            self.log_stretch + other.log_stretch,
            self.sample + other.sample,
        )


@serial_blas()
def with_residuals(fitted: FittedModel) -> Draws:
    """The draws, with the record if the model can use one and has its rows."""
    problem = fitted.problem
    if (inverse := fitted.smearable) is None or problem.rows is None or not problem.rows.n:
        return fitted.draws
    local = replace(fitted, problem=replace(problem, rows=None))  # to send to a cluster's workers
    share = min(_ROWS, _NUMBERS / problem.rows.d) / problem.rows.n
    found = problem.rows.reduce(partial(_summarise, local, share), _Summary.merge)

    sample, counts = Block.join(found.sample), found.bins["count"].to_numpy()
    mu, sigma = _location_scale(fitted, thinned(fitted, _DRAWS).at(sample).eta, _DRAWS)
    mu_hat, sigma_hat = _at_the_mean(fitted, sample)
    record = uneven_spread(problem, fitted.design, inverse, sample, mu, sigma)

    # Residuals are smaller than errors, by the variance of the fitted values that followed them.
    z, shrunk = found.bins["sum"].to_numpy() / counts, (mu - mu_hat[:, None]) / sigma_hat[:, None]
    mean = np.average(z, weights=counts)
    if variance := np.average((z - mean) ** 2, weights=counts):
        lost = _variances(shrunk, sample.weights).mean()
        z = mean + (z - mean) * np.sqrt(1 + lost / variance)
        if _differs_from_noise(fitted, z, counts):
            z = _unblurred(z, counts, leverage=lost / (lost + variance))
            shape, total = fitted.draws.beta.shape[:2], counts.sum()
            record |= {"value": z, "count": counts, "shift": found.shift.reshape(shape) / total}
            record["stretch"] = np.exp(found.log_stretch.reshape(shape) / total)
    return replace(fitted.draws, residuals=record)


def _unblurred(z: Array, counts: Array, leverage: float) -> Array:
    """Sorted residuals with the errors' shape, and the mean and variance that they have now.

    A residual is 1 − h of its own error, less a nearly normal average of others. So it has only
    (1 − h)^1.5 of the errors' skewness, which matters where groups have a few rows each. By Cornish
    and Fisher's expansion, each quantile's departure from a normal's is in that proportion too.
    """
    normal = special.ndtri((np.cumsum(counts) - counts / 2) / counts.sum())
    (variance, along), (_, unit) = np.cov(z, normal, aweights=counts, bias=True)
    mean, normal = np.average(z, weights=counts), normal - np.average(normal, weights=counts)
    departure = z - mean - normal * along / unit
    sharper = np.maximum.accumulate(
        z - mean + departure * (min((1 - leverage) ** -1.5, _MOST_SHARPENING) - 1)
    )
    sharper -= np.average(sharper, weights=counts)
    return mean + sharper * np.sqrt(variance / np.average(sharper**2, weights=counts))


def _summarise(fitted: FittedModel, share: float, block: Block) -> _Summary:
    w, (mu_hat, sigma_hat) = block.weights, _at_the_mean(fitted, block)
    z = (block.y - mu_hat) / sigma_hat
    bins = pd.DataFrame({"count": w, "sum": w * z}).groupby(np.round(z / _WIDTH)).sum()

    # μ and log σ are linear in the draws, so their averages are those of the average row.
    weights = np.array([w / sigma_hat, w])
    totals = weights.sum(axis=1, keepdims=True)
    mu, sigma = _location_scale(fitted, fitted.summed(weights / totals, block), len(fitted.beta))
    shift = totals[0] * mu[0] - weights[0] @ mu_hat
    log_stretch = totals[1] * np.log(sigma[1]) - w @ np.log(sigma_hat)

    chosen = np.flatnonzero(np.random.default_rng(0).random(len(block)) < share)
    return _Summary(bins, shift, log_stretch, (block[chosen if len(chosen) else slice(1)],))


def _location_scale(fitted: FittedModel, eta: Array, draws: int) -> tuple[Array, Array]:
    """μ and σ, both (rows, draws), from η at so many evenly spaced draws."""
    family = fitted.problem.family
    assert isinstance(family, LocationScale)
    mu, sigma, _ = family.location_scale(eta, **thinned(fitted, draws).scales)
    return mu, np.broadcast_to(sigma, mu.shape)


def _at_the_mean(fitted: FittedModel, rows: Block) -> tuple[Array, Array]:
    """μ̂ and σ̂, both (rows,)."""
    family = fitted.problem.family
    assert isinstance(family, LocationScale)
    mu, sigma, _ = family.location_scale(fitted.mean_eta(rows), **_typical_scales(fitted))
    return mu, np.broadcast_to(sigma, mu.shape)


def _typical_scales(fitted: FittedModel) -> dict[str, float]:
    return {name: float(np.median(x)) for name, x in fitted.scales.items()}


def _variances(values: Array, weights: Array) -> Array:
    """Of each column, over the rows."""
    centred = values - np.average(values, axis=0, weights=weights)
    return np.average(centred**2, axis=0, weights=weights)


def _differs_from_noise(fitted: FittedModel, z: Array, counts: Array) -> bool:
    """Jarque and Bera's test of skewness and kurtosis, on normal scores under the noise."""
    family = fitted.problem.family
    assert isinstance(family, LocationScale)
    scales = _typical_scales(fitted)
    noise = family.location_scale(np.zeros(len(fitted.problem.family.outputs)), **scales)[2]
    grid = np.linspace(-7, 7, 281)
    quantiles = noise.quantile(special.ndtr(grid), **{k: scales[k] for k in noise.parameters})
    scores = np.interp(z, quantiles, grid)
    scores -= np.average(scores, weights=counts)
    m2, m3, m4 = (np.average(scores**k, weights=counts) for k in (2, 3, 4))
    if not m2:  # all are beyond the noise's reach
        return True
    statistic = counts.sum() * (m3**2 / m2**3 / 6 + (m4 / m2**2 - 3) ** 2 / 24)
    return bool(statistic > special.chdtri(2, _LEVEL))
