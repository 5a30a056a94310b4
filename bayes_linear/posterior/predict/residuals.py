"""What a fit keeps of its residuals, so that it can answer in original units without its rows.

The model is t = μ + σ·ε for a response t such as log(y). With μ̂ and σ̂ at the middle of the
posterior, a row's standardised residual is z = (t − μ̂)/σ̂. The record has these parts:

    tilt, evidence    any change in spread that the model lacks (`heteroscedasticity.py`)
    value, count      a fine histogram of z
    shift, stretch    for each draw, the rows' average of (μ − μ̂)/σ̂, and geometric mean of σ/σ̂

The last four are what `smearing.py` needs. They are kept only if z does not look like the model's
noise. If it does, the noise itself gives the same answer more precisely.

One pass over the rows gives the histogram and the averages, and a sample of rows for the rest.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inference.draws import Draws
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.noise import LocationScale
from bayes_linear.posterior.diagnose.heteroscedasticity import uneven_spread
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import thinned
from bayes_linear.runtime.threads import serial_blas

_BIN_WIDTH = 0.02  # in units of σ: under 1% of normal residuals fall in any bin

_SAMPLE_ROWS = 20_000  # enough to show spreads that differ by 5%
_SAMPLE_CELLS = 2**23  # rows × columns, which bounds the sample at 64 MB
_SAMPLE_DRAWS = 32  # at which its residuals are taken. They are averaged, so a few serve

# The level of the test of the noise's shape. It is high because a false alarm costs little, while a
# skewness that is missed biases the answer.
_TEST_LEVEL = 0.1
_NORMAL_SCORES = np.linspace(-7, 7, 281)  # at which the noise's quantiles are interpolated

# On the factor that restores the errors' shape. It is about what groups of two rows need, and more
# would magnify the residuals' own chance.
_MOST_MAGNIFICATION = 2


@dataclass(frozen=True, eq=False)
class _Sums:
    """Of some rows, counted by their weights.

    `bins` has the `count` and the `sum` of z in each bin. `shift` and `log_stretch` are (S,): the
    sums of (μ − μ̂)/σ̂ and of log(σ/σ̂) in each of S draws. `sample` has a share of the rows.
    """

    bins: pd.DataFrame
    shift: Array
    log_stretch: Array
    sample: tuple[Block, ...]

    def merge(self, other: "_Sums") -> "_Sums":
        return _Sums(
            self.bins.add(other.bins, fill_value=0),
            self.shift + other.shift,
            self.log_stretch + other.log_stretch,
            self.sample + other.sample,
        )


@serial_blas()
def with_residuals(fitted: FittedModel) -> Draws:
    """The draws, with the record if the model can use one and has its rows."""
    problem = fitted.problem
    inverse = fitted.inverse_to_smear
    if inverse is None or problem.rows is None or not problem.rows.n:
        return fitted.draws
    without_rows = replace(fitted, problem=replace(problem, rows=None))  # to send to a cluster
    share = min(_SAMPLE_ROWS, _SAMPLE_CELLS / problem.rows.d) / problem.rows.n
    sums = problem.rows.reduce(partial(_sums_of_block, without_rows, share), _Sums.merge)

    sample = Block.join(sums.sample)
    few = thinned(fitted, _SAMPLE_DRAWS)
    mu, sigma = _location_and_scale(few.at(sample))
    record = uneven_spread(problem, fitted.design, inverse, sample, mu, sigma)
    record |= _smearing_record(fitted, sums, _variance_lost(fitted, sample, mu))
    return replace(fitted.draws, residuals=record)


def _sums_of_block(fitted: FittedModel, share: float, block: Block) -> _Sums:
    w = block.weights
    mu_hat, sigma_hat = _at_centre(fitted, block)
    z = (block.y - mu_hat) / sigma_hat
    bins = pd.DataFrame({"count": w, "sum": w * z}).groupby(np.round(z / _BIN_WIDTH)).sum()

    w_for_shift = w / sigma_hat
    mu, log_sigma = _averages(fitted, block, w_for_shift / w_for_shift.sum(), w / w.sum())
    shift = w_for_shift.sum() * mu - w_for_shift @ mu_hat
    log_stretch = w.sum() * log_sigma - w @ np.log(sigma_hat)

    chosen = np.flatnonzero(np.random.default_rng(0).random(len(block)) < share)
    sample = block[chosen] if len(chosen) else block[:1]
    return _Sums(bins, shift, log_stretch, (sample,))


def _averages(fitted: FittedModel, block: Block, for_mu: Array, for_sigma: Array) -> Array:
    """Of μ and of log σ over the rows, (2, S), each by its own weights, which add up to 1."""
    if fitted.problem.family.mean_is_eta:  # both are linear in η, so η can be averaged first
        eta = fitted.summed_eta(np.array([for_mu, for_sigma]), block)
        mu, sigma = _location_and_scale(Evaluation(fitted.problem, block, eta, fitted.scales))
        return np.array([mu[0], np.log(sigma[1])])
    totals = np.zeros((2, len(fitted.beta)))
    for start in range(0, len(block), fitted.piece):
        rows = slice(start, start + fitted.piece)
        mu, sigma = _location_and_scale(fitted.at(block[rows]))
        totals += for_mu[rows] @ mu, for_sigma[rows] @ np.log(sigma)
    return totals


def _variance_lost(fitted: FittedModel, sample: Block, mu: Array) -> float:
    """By how much the residuals' variance is below the errors', in units of σ̂².

    The fitted values follow the errors a little. What they take is the variance over the rows of
    (μ − μ̂)/σ̂, averaged over the draws of μ, (rows, draws).
    """
    mu_hat, sigma_hat = _at_centre(fitted, sample)
    deviations = (mu - mu_hat[:, None]) / sigma_hat[:, None]
    deviations -= np.average(deviations, axis=0, weights=sample.weights)
    return np.average(deviations**2, axis=0, weights=sample.weights).mean()


def _smearing_record(fitted: FittedModel, sums: _Sums, variance_lost: float) -> dict[str, Array]:
    """The last four parts of the record, or nothing if the model's noise will do."""
    counts = sums.bins["count"].to_numpy()
    z = sums.bins["sum"].to_numpy() / counts
    mean = np.average(z, weights=counts)
    variance = np.average((z - mean) ** 2, weights=counts)
    if not variance:
        return {}
    z = mean + (z - mean) * np.sqrt(1 + variance_lost / variance)
    if not _differs_from_noise(fitted, z, counts):
        return {}
    chains_and_draws = fitted.draws.beta.shape[:2]
    return {
        "value": _with_errors_shape(z, counts, h=variance_lost / (variance_lost + variance)),
        "count": counts,
        "shift": sums.shift.reshape(chains_and_draws) / counts.sum(),
        "stretch": np.exp(sums.log_stretch.reshape(chains_and_draws) / counts.sum()),
    }


def _differs_from_noise(fitted: FittedModel, z: Array, counts: Array) -> bool:
    """Jarque and Bera's (1980) test, n·(skewness²/6 + excess kurtosis²/24) against χ² on 2 df.

    The residuals are first made normal scores by way of the noise, so that it serves any noise.
    """
    family = fitted.problem.family
    assert isinstance(family, LocationScale)
    scales = fitted.median_scales
    any_row = dict.fromkeys(family.support.covariates, np.float64(0))
    _, _, noise = family.location_scale(np.zeros(len(family.outputs)), **scales, **any_row)
    shape = {name: scales[name] for name in noise.parameters}
    scores = np.interp(z, noise.quantile(special.ndtr(_NORMAL_SCORES), **shape), _NORMAL_SCORES)
    scores -= np.average(scores, weights=counts)
    m2, m3, m4 = (np.average(scores**k, weights=counts) for k in (2, 3, 4))
    if not m2:  # all are beyond the noise's reach
        return True
    skewness = m3 / m2**1.5
    excess_kurtosis = m4 / m2**2 - 3
    statistic = counts.sum() * (skewness**2 / 6 + excess_kurtosis**2 / 24)
    return bool(statistic > special.chdtri(2, _TEST_LEVEL))


def _with_errors_shape(z: Array, counts: Array, h: float) -> Array:
    """The sorted residuals z, made as skewed as the errors. Their mean and variance stay.

    With h the average leverage, a residual is 1 − h of its own error, less a nearly normal average
    of others. So it has only (1 − h)^1.5 of the errors' skewness, which matters where groups have a
    few rows each. By Cornish and Fisher's expansion, each quantile's departure from the line of a
    normal quantile plot is in that proportion too.
    """

    def average(values: Array) -> Any:
        return np.average(values, weights=counts)

    mean = average(z)
    centred = z - mean
    scores = special.ndtri((np.cumsum(counts) - counts / 2) / counts.sum())
    scores -= average(scores)
    line = scores * average(scores * centred) / average(scores**2)

    magnification = min((1 - h) ** -1.5, _MOST_MAGNIFICATION)
    reshaped = np.maximum.accumulate(line + magnification * (centred - line))  # kept in order
    reshaped -= average(reshaped)
    return mean + reshaped * np.sqrt(average(centred**2) / average(reshaped**2))


def _at_centre(fitted: FittedModel, rows: Block) -> tuple[Array, Array]:
    """μ̂ and σ̂, both (rows,): at the mean of η and the medians of the family's parameters."""
    return _location_and_scale(
        Evaluation(fitted.problem, rows, fitted.mean_eta(rows), fitted.median_scales)
    )


def _location_and_scale(at: Evaluation) -> tuple[Array, Array]:
    """μ and σ, both in the shape of one output of η."""
    family = at.problem.family
    assert isinstance(family, LocationScale)
    mu, sigma, _ = family.location_scale(at.eta, **at.scales, **at.covariates)
    return mu, np.broadcast_to(sigma, mu.shape)
