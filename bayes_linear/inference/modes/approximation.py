"""Where the posterior is and what shape it has: the Gaussian that the samplers whiten by.

For standard normal z, the d coefficients are about θ = `theta` + L·z. Each of the family's inferred
parameters is about its `scale` times exp(`spread`·z). There are three routes:

- Gaussian noise has the exact posterior, with normal priors standing in for any others.
- Other additive noise starts from that, and reweights the rows. Its shape is Fisher's information,
  since the curvature of a heavy tail can be negative, and that of a corner does not exist.
- Any other family has Laplace's approximation, at the mode that Newton's method finds. For a
  nonlinear curve that is the heaviest of those that it finds from draws of the priors.

Any bounds on the coefficients then move the Gaussian and narrow it.

Nothing here needs to be exact. A poor approximation costs a sampler time, never correctness. So the
numbers below are rules of thumb, which trade the time spent here against the sampler's.
"""

from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.inference.conjugate.regression import (
    ExactPosterior,
    Spectrum,
    exact_posterior,
    has_exact_posterior,
)
from bayes_linear.inference.modes.bounded import normals_for_bounds
from bayes_linear.inference.modes.edges import away_from_edge
from bayes_linear.inference.modes.lad import lad
from bayes_linear.inference.modes.newton import Expansion, expand, fisher_information, newton
from bayes_linear.inference.modes.prior_starts import starts_from_priors
from bayes_linear.inference.modes.profile import Profile
from bayes_linear.inference.modes.ridge import ridge
from bayes_linear.inputs.design.rows import MemoryRows
from bayes_linear.model.building.defaults import prior_location
from bayes_linear.model.centring import Centring
from bayes_linear.model.families.base import Family, ResponseSummary
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.likelihood import likelihood_of, reduced_rows
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.priors import Normal
from bayes_linear.model.problem import Problem, Scales, cached_per_problem, with_priors
from bayes_linear.model.properties import (
    has_kinked_likelihood,
    is_least_squares,
    is_nonlinear,
    tilt_of,
)
from bayes_linear.model.summaries.moments import Response
from bayes_linear.model.summaries.qr import inverse, merge, solve_gram, with_prior

_HELD_SPREAD = 0.7  # of the logarithm of a parameter that has no mode to measure it at
_ONE_SD = 0.16, 0.5, 0.84  # the quantiles of a normal at its mean, and one sd to each side
_NEAR_ENOUGH = 0.5  # posterior sds from the mode

# Stand-ins for priors that are not normal start with this share of their precision, so that a
# heavy tail can give way to the data. They are then refitted so many times.
_WIDE_START = 1e-4
_STAND_IN_ROUNDS = 6

# For the reweighting of rows under heavy-tailed noise.
_MOST_REWEIGHTINGS = 30
_SIGMA_STILL = 0.02  # a change in log σ at which it stops
_LEAST_SIGMA = 1e-6  # of the Gaussian fit's, in case many rows are fitted exactly
_ROBUST_SPREAD = 1.4  # log σ's sd over that under Gaussian noise. Under Laplace noise it is √2

# A tall table starts from the mode of a sample of its rows. Without that, a whole fit of a million
# rows and 30 columns took 1.3 times as long for a logistic model, and 1.7 times for a Poisson one.
_PILOT_ROWS = 30_000
_TALL = 4 * _PILOT_ROWS
_PILOT_PRIOR_SD = 5  # of the change in η that one sd of a column makes, at most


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
    theta: Array  # (d,)
    L: Any  # (d, d). It is sparse and diagonal if the problem is wide
    precision: Array  # (d,): of the normal priors that stand in for the real ones
    scales: Scales  # all the family's parameters
    spreads: Scales  # the sds of the logarithms of those that are inferred
    expansion: Expansion | None = None  # of the likelihood at `theta`, if Newton's method found it

    def theta_at(self, z: Array) -> Array:
        """θ for z, (..., d)."""
        return self.theta + z @ self.L.T

    @property
    def sd(self) -> Array:
        """Of θ."""
        return np.sqrt((self.L**2).sum(axis=1))

    def beta_sd(self, centring: Centring) -> Array:
        """Of the coefficients that are reported."""
        return replace(self, L=centring.matrix @ self.L).sd


@cached_per_problem
def approximate(problem: Problem) -> Approximation:
    if is_nonlinear(problem):
        gaussian = gaussians_from_priors(problem)[0]
    elif additive_noise(problem.family) is None or problem.wide:
        gaussian = by_newton(problem, _theta_start(problem), _parameter_starts(problem))
    elif is_least_squares(problem):
        gaussian = _by_least_squares(problem)
    else:
        gaussian = _reweighted(problem, _by_least_squares(problem))
    return _confined(problem, gaussian) if problem.priors.bounds else gaussian


@cached_per_problem
def gaussians_from_priors(problem: Problem) -> list[Approximation]:
    """One near each mode of a nonlinear curve, the heaviest first."""
    starts = starts_from_priors(problem)
    gaussians = [with_fisher_shape(problem, by_newton(problem, *start)) for start in starts]
    return sorted(gaussians, key=lambda gaussian: -log_mass(problem, gaussian))


def log_mass(problem: Problem, gaussian: Approximation) -> float:
    """Laplace's estimate of the posterior's mass about a mode, but for a constant.

    It is the density of θ and the parameters' logarithms there, times the Gaussian's volume.
    """
    names = problem.optimised_parameters
    log_density = LogPosterior(problem).without_jacobian(gaussian.theta, gaussian.scales)
    of_parameters = sum(np.log(gaussian.scales[name] * gaussian.spreads[name]) for name in names)
    return float(log_density + np.linalg.slogdet(gaussian.L)[1] + of_parameters)


def by_newton(problem: Problem, theta: Array, scales: Scales) -> Approximation:
    """For any family: the Gaussian near the mode that an ascent from this point reaches."""
    profile = Profile(problem, theta, scales, rough=True)
    names = problem.optimised_parameters
    if problem.wide and problem.n <= 2 * problem.d:
        # With few rows for so many columns the parameters would run off, so they stay as they are.
        expansion = profile.maximise_theta()
        scales = dict(profile.scales)
        spreads = dict.fromkeys(names, 2 * problem.n ** (-0.5))
    else:
        expansion = profile.maximise()
        scales = dict(profile.scales)
        spreads = {name: profile.spread(name) for name in names}
    spreads |= dict.fromkeys(problem.held_parameters, _HELD_SPREAD)
    precision = problem.priors.whitening_precision(expansion.theta)
    L = expansion.covariance_root(precision)
    for _ in range(problem.d if is_nonlinear(problem) else 0):  # so many edges can meet at a point
        inside = away_from_edge(problem, expansion.theta, L, scales)
        if inside is None:
            break
        expansion = expand(problem, inside, scales)
        L = expansion.covariance_root(precision)
    return Approximation(expansion.theta, L, precision, scales, spreads, expansion)


def by_information(problem: Problem, theta: Array, sigma: float, spread: float) -> Approximation:
    """For additive noise: the Gaussian at θ and σ, with the shape of Fisher's information.

    That is XᵀWX times a constant of the noise, so it needs no pass. `spread` is the sd of log σ.
    """
    noise = additive_noise(problem.family)
    assert noise is not None
    noise_shape = {name: problem.scales()[name] for name in noise.parameters}
    root_information = np.sqrt(noise.information(**noise_shape)) / sigma
    precision = problem.priors.whitening_precision(theta)
    L = inverse(with_prior(root_information * reduced_rows(problem)[0], precision))

    held = {name: _parameter_start(problem.family, name) for name in problem.held_parameters}
    spreads = {
        name: _HELD_SPREAD if name in held else spread for name in problem.inferred_parameters
    }
    return Approximation(theta, L, precision, problem.scales(**held, sigma=sigma), spreads)


def with_fisher_shape(problem: Problem, gaussian: Approximation) -> Approximation:
    """Correct the shape from `by_newton` for noise whose weights are no curvature."""
    if is_nonlinear(problem) and has_kinked_likelihood(problem):
        information = fisher_information(problem, gaussian.theta, gaussian.scales)
        R = np.linalg.cholesky(information + np.diag(gaussian.precision), upper=True)
        return replace(gaussian, L=inverse(R))
    if additive_noise(problem.family) is None:
        return gaussian
    spread = gaussian.spreads.get("sigma", 0)
    return by_information(problem, gaussian.theta, gaussian.scales["sigma"], spread)


def noise_start(problem: Problem) -> float:
    """Where a search for the noise's scale starts: half the response's sd."""
    return problem.moments.sd[-1] / 2 or 1.0


def _by_least_squares(problem: Problem) -> Approximation:
    """From the exact posterior under Gaussian noise, at the median of σ."""
    exact = has_exact_posterior(problem)
    posterior = exact_posterior(problem) if exact else _with_stand_in_priors(problem)
    low, sigma, high = posterior.sigma_quantile(_ONE_SD)
    theta = posterior.spectrum.theta(0, sigma)
    return by_information(problem, theta, float(sigma), float(np.log(high / low) / 2))


def _with_stand_in_priors(problem: Problem) -> ExactPosterior:
    """The exact posterior if the noise were Gaussian, and the priors normal with the same pull."""
    priors = problem.priors
    precision = priors.whitening_precision(priors.location)
    precision = np.where(priors.precision > 0, precision, _WIDE_START * precision)
    all_normal = np.array_equal(precision, priors.precision)
    for _ in range(1 if all_normal else _STAND_IN_ROUNDS):
        posterior = ExactPosterior(Spectrum.of(problem, precision), problem.scales()["sigma"])
        theta = posterior.spectrum.theta(0, posterior.sigma_quantile(0.5))
        precision = priors.whitening_precision(theta)
    return posterior


def _reweighted(problem: Problem, start: Approximation) -> Approximation:
    """Reweight the rows a few times, so that outliers stop dragging the Gaussian."""
    if problem.n < 2 * problem.d:
        return start  # reweighting would fit these few rows exactly
    priors = problem.priors
    theta = start.theta
    sigma = start.scales["sigma"]
    if tilt := tilt_of(problem):  # Reweighting would crawl from the mean to a quantile, and stall.
        rows = problem.centred(problem.require_rows("Fitting").load("A quantile").dense())
        residuals = rows.y - problem.eta(rows, priors.location)
        w = rows.weights / sigma
        theta = priors.location + lad(rows.X, residuals, w, start.precision, tilt * w @ rows.X)
    for _ in range(_MOST_REWEIGHTINGS):
        scales = problem.scales(sigma=sigma)
        expansion = expand(problem, theta, scales)
        response = np.linalg.lstsq(expansion.R.T, expansion.gradient)[0]  # of the triangle's rows
        precision = priors.whitening_precision(theta)
        step = ridge(expansion.R, response, precision, priors.location - theta)
        theta = theta + step

        previous_sigma = sigma
        if "sigma" in problem.optimised_parameters:
            # The score in log σ is the weighted sum of squares over σ², less n.
            squares = likelihood_of(problem).parameter_score("sigma", theta, scales) + problem.n
            sigma *= np.sqrt(max(squares, 0) / (problem.n - problem.d))
            sigma = max(sigma, _LEAST_SIGMA * start.scales["sigma"])
        theta_still = np.linalg.norm(expansion.R @ step) < _NEAR_ENOUGH
        if theta_still and abs(np.log(sigma / previous_sigma)) < _SIGMA_STILL:
            break
    spread = _ROBUST_SPREAD * start.spreads.get("sigma", 0.0)
    return by_information(problem, theta, float(sigma), spread)


def _confined(problem: Problem, gaussian: Approximation) -> Approximation:
    """The Gaussian most like what the bounds, lower ≤ A·θ ≤ upper, leave of the posterior."""
    priors = problem.priors
    bounds = priors.bounds
    assert bounds is not None
    expansion = gaussian.expansion
    if expansion is None:  # so the bounds have had no say yet, in θ or in σ
        at_mode = by_newton(problem, gaussian.theta, gaussian.scales)
        expansion = at_mode.expansion
        gaussian = with_fisher_shape(problem, at_mode)
    assert expansion is not None
    theta = gaussian.theta

    # A mode on a bound is not level. Its slope in z is where the mean would be without the bounds.
    # A corner that is on a bound pulls as it does inside.
    inward = np.sign(bounds.lower + bounds.upper - 2 * bounds.A @ theta) @ bounds.A
    side = np.sign(np.where(theta == priors.location, inward, theta - priors.location))
    slope = (expansion.gradient - priors.gradient(theta) - priors.kink * side) @ gaussian.L
    AL = bounds.A @ gaussian.L
    precision, centres = normals_for_bounds(bounds, bounds.A @ theta + AL @ slope, AL @ AL.T)
    if not precision.any():
        return gaussian

    # Update z ~ N(slope, I) by those normal priors on A·θ.
    R = merge(np.eye(problem.d), np.sqrt(precision)[:, None] * AL)
    z = solve_gram(R, slope + (precision * (centres - bounds.A @ theta)) @ AL)
    return replace(gaussian, theta=bounds.clipped(gaussian.theta_at(z)), L=gaussian.L @ inverse(R))


def _parameter_starts(problem: Problem) -> dict[str, float]:
    """Where a search for each inferred parameter starts."""
    family = problem.family
    return {
        name: noise_start(problem)
        if name == family.noise_parameter
        else _parameter_start(family, name)
        for name in problem.inferred_parameters
    }


def _parameter_start(family: Family, name: str) -> float:
    return family.parameter_starts.get(name, 1.0) if isinstance(family, HasParameterStarts) else 1.0


def _theta_start(problem: Problem) -> Array:
    """Where Newton's method starts: with the intercepts alone, or on a tall table from a sample."""
    if problem.guess is not None:
        return problem.guess
    rows = problem.require_rows("Fitting")
    family = problem.family
    response = Response(problem.moments)
    start = np.zeros(problem.d)
    for predictor in problem.coefficients.predictors:
        if predictor.intercept:
            intercepts = np.ravel(_intercept_start(family, response))  # one, or one for each output
            start[predictor.span.start] = intercepts[predictor.place % len(intercepts)]
    baseline = problem.coefficients.baseline
    start[baseline] = problem.priors.location[baseline]

    # A sample misses the rare columns of sparse rows. Its weak priors assume that η has no units,
    # and that there is nothing to find but the columns' coefficients.
    unsuited = rows.sparse or family.mean_is_eta or problem.optimised_parameters or baseline
    if rows.n < _TALL or unsuited:
        return start
    return _pilot_mode(problem, start)


def _intercept_start(family: Family, response: ResponseSummary) -> Any:
    if isinstance(family, HasStart):
        return family.start(response)
    return prior_location(family, response)


def _pilot_mode(problem: Problem, start: Array) -> Array:
    """Roughly the mode for a sample of the rows."""
    rows = problem.require_rows("Fitting")
    positions = np.sort(np.random.default_rng(0).choice(rows.n, _PILOT_ROWS, replace=False))
    sample = rows.take(positions)
    # Weak normal priors keep the mode finite where the sample happens to be separated.
    column_sd = problem.centred(sample).X.std(axis=0)
    column_sd = np.where(column_sd == 0, problem.moments.sd[:-1], column_sd)
    weak = (column_sd[problem.coefficients.columns] / _PILOT_PRIOR_SD) ** 2
    precision = np.maximum(problem.priors.precision, weak) + 1e-200  # so that every sd is finite
    priors = list(map(Normal, problem.priors.location, precision**-0.5))
    pilot = with_priors(replace(problem, rows=MemoryRows(sample, pd.DataFrame())), priors)
    return newton(pilot, start, problem.scales(), _NEAR_ENOUGH).theta
