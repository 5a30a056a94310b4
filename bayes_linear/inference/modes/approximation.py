"""Where the posterior is and what shape it has: the Gaussian that the samplers whiten by.

Nothing here needs to be exact. A poor approximation costs a sampler time, never correctness.
"""

from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.bounded import normals_for_bounds
from bayes_linear.inference.modes.newton import Expansion, expand, newton
from bayes_linear.inference.modes.posterior import (
    Posterior,
    Spectrum,
    exact_posterior,
    has_exact_posterior,
)
from bayes_linear.inference.modes.profile import Profile
from bayes_linear.inference.modes.ridge import ridge
from bayes_linear.inputs.design.rows import MemoryRows
from bayes_linear.model.building.defaults import prior_location
from bayes_linear.model.centring import Centring
from bayes_linear.model.families.base import Family, ResponseSummary
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.likelihood import likelihood_of, reduced_rows
from bayes_linear.model.priors import Normal
from bayes_linear.model.problem import Problem, Scales, cached_per_problem, with_priors
from bayes_linear.model.properties import is_least_squares
from bayes_linear.model.summaries.moments import Response
from bayes_linear.model.summaries.qr import inverse, merge, solve_gram, with_prior

_PILOT_ROWS = 30_000
_HELD_SPREAD = 0.7  # of the logarithm of a parameter that has no mode to measure it at


@runtime_checkable
class HasStart(Protocol):
    """A family that knows a better start for Newton's method than the prior's centre."""

    def start(self, response: ResponseSummary) -> Any:
        """The intercept, or one for each output."""


@runtime_checkable
class HasParameterStarts(Protocol):
    """A family with a parameter whose usual size is not about 1."""

    @property
    def parameter_starts(self) -> dict[str, float]:
        """Where a search for each such parameter starts."""


@dataclass(frozen=True, eq=False)
class Approximation:
    """For normal z, θ is roughly `theta` + L·z, and a parameter its scale times exp(spread·z)."""

    theta: Array
    L: Any  # sparse and diagonal, if the problem is wide
    precision: Array  # of the normal priors that stand in for the real ones
    scales: Scales
    spreads: Scales  # of the inferred scales
    expansion: Expansion | None = None  # of the likelihood at `theta`, if Newton's method found it

    def theta_at(self, z: Array) -> Array:
        return self.theta + z @ self.L.T

    @property
    def sd(self) -> Array:
        return np.sqrt((self.L**2).sum(axis=1))

    def beta_sd(self, centring: Centring) -> Array:
        return replace(self, L=centring.matrix @ self.L).sd


@cached_per_problem
def approximate(problem: Problem) -> Approximation:
    if additive_noise(problem.family) is None or problem.wide:
        near = by_newton(problem, _pilot(problem), _typical(problem))
    else:
        near = _gaussian(problem)
        near = near if is_least_squares(problem) else reweighted(problem, near)
    return _confined(problem, near) if problem.priors.bounds else near


def _typical(problem: Problem) -> dict[str, float]:
    """Where a search for each inferred parameter starts."""
    start = {name: _parameter_start(problem.family, name) for name in problem.inferred_parameters}
    if (unit := problem.family.noise_parameter) in start:
        start[unit] = problem.moments.sd[-1] / 2 or 1.0
    return start


def _parameter_start(family: Family, name: str) -> float:
    return family.parameter_starts.get(name, 1.0) if isinstance(family, HasParameterStarts) else 1.0


def _intercept_start(family: Family, response: ResponseSummary) -> Any:
    if isinstance(family, HasStart):
        return family.start(response)
    return prior_location(family, response)


def _confined(problem: Problem, near: Approximation) -> Approximation:
    """The Gaussian that is most like what the bounds leave of the posterior."""
    priors, bounds = problem.priors, problem.priors.bounds
    assert bounds is not None
    here = near.expansion
    if here is None:  # so the bounds have had no say yet, in θ or in σ
        near = by_newton(problem, near.theta, near.scales)
        here, near = near.expansion, reshaped(problem, near)
    assert here is not None
    theta, across = near.theta, bounds.A @ near.L
    # A corner on a bound pulls as it does inside.
    inward = np.sign(bounds.lower + bounds.upper - 2 * bounds.A @ theta) @ bounds.A
    side = np.sign(np.where(theta == priors.location, inward, theta - priors.location))
    slope = (here.gradient - priors.gradient(theta) - priors.kink * side) @ near.L
    precision, centres = normals_for_bounds(
        bounds, bounds.A @ theta + across @ slope, across @ across.T
    )
    if not precision.any():
        return near
    root = merge(np.eye(problem.d), np.sqrt(precision)[:, None] * across)
    z = solve_gram(root, slope + (precision * (centres - bounds.A @ theta)) @ across)
    return replace(near, theta=bounds.clipped(near.theta_at(z)), L=near.L @ inverse(root))


def by_information(problem: Problem, theta: Array, sigma: float, spread: float) -> Approximation:
    """For additive noise: the Gaussian at a given point, shaped by Fisher's information."""
    family, precision = problem.family, problem.priors.whitening_precision(theta)
    noise = additive_noise(family)
    assert noise is not None
    shape = {name: problem.scales()[name] for name in noise.parameters}
    root = np.sqrt(noise.information(**shape)) / sigma
    L = inverse(with_prior(root * reduced_rows(problem)[0], precision))
    scales = problem.scales(
        **{name: _parameter_start(family, name) for name in problem.held_parameters}, sigma=sigma
    )
    spreads = {
        name: _HELD_SPREAD if name in problem.held_parameters else spread
        for name in problem.inferred_parameters
    }
    return Approximation(theta, L, precision, scales, spreads)


def _gaussian(problem: Problem) -> Approximation:
    """From the exact posterior under Gaussian noise, with normal stand-ins for other priors."""
    priors = problem.priors
    if has_exact_posterior(problem):
        posterior = exact_posterior(problem)
    else:
        # The stand-ins start out wide, so that a heavy-tailed prior gives way to the data.
        precision = priors.whitening_precision(priors.location)
        precision = np.where(priors.precision > 0, precision, precision * 1e-4)
        for _ in range(1 if np.array_equal(precision, priors.precision) else 6):
            posterior = Posterior(Spectrum.of(problem, precision), problem.scales()["sigma"])
            median = posterior.sigma_quantile(0.5)
            precision = priors.whitening_precision(posterior.spectrum.theta(0, median))
    low, sigma, high = posterior.sigma_quantile([0.16, 0.5, 0.84])
    theta = posterior.spectrum.theta(0, sigma)
    return by_information(problem, theta, float(sigma), float(np.log(high / low) / 2))


def reweighted(problem: Problem, start: Approximation) -> Approximation:
    """Reweight the rows a few times, so that outliers stop dragging the Gaussian."""
    if problem.n < 2 * problem.d:
        return start  # reweighting would fit these few rows exactly
    theta, sigma, priors = start.theta, start.scales["sigma"], problem.priors
    for _ in range(30):
        here = expand(problem, theta, scales := problem.scales(sigma=sigma))
        precision = priors.whitening_precision(theta)
        residual = np.linalg.lstsq(here.R.T, here.gradient)[0]
        step = ridge(here.R, residual, precision, priors.location - theta)
        theta, before = theta + step, sigma
        if "sigma" in problem.optimised_parameters:
            squares = max(
                likelihood_of(problem).parameter_score("sigma", theta, scales) + problem.n, 0
            )
            sigma *= np.sqrt(squares / (problem.n - problem.d))
            sigma = max(sigma, 1e-6 * start.scales["sigma"])
        if np.linalg.norm(here.R @ step) < 0.5 and abs(np.log(sigma / before)) < 0.02:
            break
    return by_information(problem, theta, float(sigma), 1.4 * start.spreads.get("sigma", 0.0))


def by_newton(problem: Problem, theta: Array, scales: Scales) -> Approximation:
    """For any family: the Gaussian near the mode that an ascent from this point reaches."""
    profile = Profile(problem, theta, scales, jacobian=True)
    # With few rows for so many columns, the scales stay where they start: at the mode they run off.
    stay = problem.wide and problem.n <= 2 * problem.d
    here, scales = profile.solve() if stay else profile.maximise(), dict(profile.scales)
    spreads = {
        k: 2 * problem.n**-0.5 if stay else profile.spread(k) for k in problem.optimised_parameters
    }
    spreads |= dict.fromkeys(problem.held_parameters, _HELD_SPREAD)
    precision = problem.priors.whitening_precision(here.theta)
    return Approximation(
        here.theta, here.covariance_root(precision), precision, scales, spreads, here
    )


def reshaped(problem: Problem, near: Approximation) -> Approximation:
    """With Fisher's information where there is additive noise, whose weights are no curvature."""
    if additive_noise(problem.family) is None:
        return near
    return by_information(problem, near.theta, near.scales["sigma"], near.spreads.get("sigma", 0))


def _pilot(problem: Problem) -> Array:
    """A start for Newton's method; on a tall table, the mode for a sample of its rows."""
    if problem.guess is not None:
        return problem.guess
    rows, start = problem.require_rows("Fitting"), np.zeros(problem.d)
    for predictor in (
        predictor for predictor in problem.coefficients.predictors if predictor.intercept
    ):
        intercepts = np.ravel(_intercept_start(problem.family, Response(problem.moments)))
        start[predictor.span.start] = intercepts[predictor.place % len(intercepts)]
    start[problem.coefficients.baseline] = problem.priors.location[problem.coefficients.baseline]
    unsuited = (
        rows.sparse
        or problem.optimised_parameters
        or problem.coefficients.baseline
        or problem.family.mean_is_eta
    )
    if rows.n < 4 * _PILOT_ROWS or unsuited:
        return start
    positions = np.sort(np.random.default_rng(0).choice(rows.n, _PILOT_ROWS, replace=False))
    sample = replace(problem, rows=MemoryRows(rows.take(positions), pd.DataFrame()))
    # Weak normal priors keep the pilot finite where the sample happens to be separated.
    spread = problem.centred(sample.require_rows("").load("")).X.std(axis=0)
    weak = (
        np.maximum(spread, problem.moments.sd[:-1] * (spread == 0))[problem.coefficients.columns]
        / 5
    )
    precision = np.maximum(problem.priors.precision, weak**2) + 1e-200
    sample = with_priors(sample, list(map(Normal, problem.priors.location, precision**-0.5)))
    return newton(sample, start, problem.scales(), 0.5)[0]
