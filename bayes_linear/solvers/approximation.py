"""Where the posterior is and what shape it has: the Gaussian that the samplers whiten by.

Nothing here needs to be exact. A poor anchor costs a sampler time, never correctness.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import logit

from bayes_linear.arrays import Array
from bayes_linear.design.passes import add, reduce_rows
from bayes_linear.design.rows import Block, MemoryRows
from bayes_linear.noise import AdditiveNoise
from bayes_linear.priors import Normal, ScalePrior, TermPriors
from bayes_linear.problem.problem import Problem, remembered
from bayes_linear.problem.qr import inverse, with_prior
from bayes_linear.solvers.newton import Expansion, expand, newton
from bayes_linear.solvers.posterior import (
    Posterior,
    Spectrum,
    exact_posterior,
    has_exact_posterior,
)
from bayes_linear.solvers.ridge import ridge

_PILOT_ROWS = 30_000


@dataclass(frozen=True, eq=False)
class Approximation:
    """θ is roughly `theta` + L·z, and log σ roughly log `sigma` + `spread`·z, for normal z."""

    theta: Array
    L: Array
    precision: Array  # of the normal priors that stand in for the real ones
    sigma: float = 1.0
    spread: float = 0.0
    expansion: Expansion | None = None  # of a logistic likelihood, exactly at `theta`


@remembered
def approximate(problem: Problem) -> Approximation:
    if problem.logistic:
        return _logistic(problem)
    gaussian = _gaussian(problem)
    return gaussian if problem.reducible else _robust(problem, gaussian)


def linear_approximation(
    problem: Problem, theta: Array, sigma: float, spread: float
) -> Approximation:
    """The anchor at a given point, shaped by Fisher's information."""
    assert isinstance(problem.noise, AdditiveNoise)
    precision = problem.priors.whitening_precision(theta)
    root = np.sqrt(problem.noise.information(problem.held_nu)) / sigma
    L = inverse(with_prior(root * problem.reduced[0], precision))
    return Approximation(theta, L, precision, sigma, spread)


def _gaussian(problem: Problem) -> Approximation:
    """From the exact posterior under Gaussian noise, with normal stand-ins for other priors."""
    assert problem.sigma is not None
    priors = problem.priors
    if has_exact_posterior(problem):
        posterior = exact_posterior(problem)
    else:
        # The stand-ins start out wide, so that a heavy-tailed prior gives way to the data.
        precision = priors.whitening_precision(priors.location)
        precision = np.where(priors.precision > 0, precision, precision * 1e-4)
        for _ in range(1 if np.array_equal(precision, priors.precision) else 6):
            posterior = Posterior(Spectrum.of(problem, precision), problem.sigma)
            median = posterior.sigma_quantile(0.5)
            precision = priors.whitening_precision(posterior.spectrum.theta(0, median))
    low, sigma, high = posterior.sigma_quantile([0.16, 0.5, 0.84])
    theta = posterior.spectrum.theta(0, sigma)
    return linear_approximation(problem, theta, float(sigma), float(np.log(high / low) / 2))


def _robust(problem: Problem, start: Approximation) -> Approximation:
    """Reweight the rows a few times, so that outliers stop dragging the Gaussian anchor."""
    if problem.n < 2 * problem.d:
        return start  # reweighting would fit these few rows exactly
    theta, sigma, priors = start.theta, start.sigma, problem.priors
    for _ in range(30):
        here = expand(problem, theta, sigma)
        precision = priors.whitening_precision(theta)
        pull = np.linalg.lstsq(here.R.T, here.gradient)[0]
        step = ridge(here.R, pull, precision, priors.location - theta)
        theta, before = theta + step, sigma
        if isinstance(problem.sigma, ScalePrior):
            sigma *= np.sqrt(weighted_squares(problem, theta, sigma) / (problem.n - problem.d))
            sigma = max(sigma, 1e-6 * start.sigma)
        if np.linalg.norm(here.R @ step) < 0.5 and abs(np.log(sigma / before)) < 0.02:
            break
    return linear_approximation(problem, theta, float(sigma), 1.4 * start.spread)


def weighted_squares(problem: Problem, theta: Array, sigma: float) -> float:
    """Σ w·weight(e)·e² for e = (y − η)/σ. The log likelihood's slope in log σ is this minus n."""
    if problem.reducible:
        A, b = problem.reduced
        return float(np.sum((b - A @ theta) ** 2)) / sigma**2
    noise, centre, nu = problem.noise, problem.centre, problem.held_nu

    def squares(block: Block) -> tuple[float]:
        eta = (block.X - centre) @ theta + block.offset
        return (block.weights @ (noise.newton(block.y, eta, sigma, nu)[0] * (block.y - eta)),)

    return float(reduce_rows(problem.require_rows("Fitting"), squares, add)[0])


def _logistic(problem: Problem) -> Approximation:
    _, here, _ = newton(partial(expand, problem), problem.priors, _pilot(problem), tolerance=0.5)
    precision = problem.priors.whitening_precision(here.theta)
    return Approximation(
        here.theta, inverse(with_prior(here.R, precision)), precision, expansion=here
    )


def _pilot(problem: Problem) -> Array:
    """A start for Newton's method; on a tall table, the mode for a sample of its rows."""
    rows, moments = problem.require_rows("Fitting"), problem.moments
    start = np.zeros(problem.d)
    if problem.has_intercept:
        start[0] = logit((moments.mean[-1] * moments.n + 0.5) / (moments.n + 1))
    if rows.n < 4 * _PILOT_ROWS:
        return start
    positions = np.sort(np.random.default_rng(0).choice(rows.n, _PILOT_ROWS, replace=False))
    sample = replace(problem, rows=MemoryRows(rows.take(positions), pd.DataFrame()))
    # Weak normal priors keep the pilot finite where the sample happens to be separated.
    precision = np.maximum(problem.priors.precision, (moments.sd[:-1] / 5) ** 2) + 1e-200
    priors = TermPriors(tuple(map(Normal, problem.priors.location, precision**-0.5)))
    return newton(partial(expand, sample), priors, start, tolerance=0.5)[0]
