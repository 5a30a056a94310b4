"""The joint mode of the coefficients θ and the family's parameters, for no latent terms.

It maximises likelihood × prior, with no Jacobian, so under flat priors it is the maximum of the
likelihood. Given the parameters, θ comes from the classical solver that fits the model:

| Model                                  | Solver                                  |
|----------------------------------------|-----------------------------------------|
| Gaussian noise with normal priors      | Ridge regression                        |
| Laplace noise                          | Least absolute deviations               |
| Any other, with few enough columns     | Newton's method, by ridge or the lasso  |
| Sparse rows of very many columns       | Newton's method by conjugate gradients  |

`sigma.py` or `profile.py` finds the parameters around that. Where the density may have several
modes, the search runs from each that is known, and the highest wins.
"""

from dataclasses import replace

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.conjugate.regression import has_exact_posterior
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.lad import lad
from bayes_linear.inference.modes.mode import Mode
from bayes_linear.inference.modes.multistart import separate_modes_without_effects
from bayes_linear.inference.modes.newton import NewtonResult, newton
from bayes_linear.inference.modes.profile import Profile
from bayes_linear.inference.modes.ridge import polish, ridge
from bayes_linear.inference.modes.saddles import way_up
from bayes_linear.inference.modes.sigma import require_noise, settle_sigma
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.likelihood import reduced_rows
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.priors import Laplace
from bayes_linear.model.problem import Problem, Scales
from bayes_linear.model.properties import (
    has_kinked_likelihood,
    is_least_squares,
    is_log_concave,
    is_nonlinear,
    tilt_of,
)

_SPARE_SADDLES = 3  # that may be left behind, beyond one for each coefficient. A guard

# For least absolute deviations.
_MOST_REWEIGHTINGS = 200  # of priors that are not normal. A guard
_STILL = 1e-8  # posterior sds: a change, or a distance from a corner, that is the solver's error
_OPEN_END = 1e3  # posterior sds away, where a bound stands in for none


def joint_mode(problem: Problem) -> Mode:
    modes = [_beyond_saddles(problem, theta, scales) for theta, scales in _starts(problem)]
    if len(modes) == 1:
        return modes[0]

    def log_density(mode: Mode) -> float:
        theta = problem.centring.to_theta(mode.beta)
        return LogPosterior(problem).without_jacobian(theta, mode.scales)

    return max(modes, key=log_density)


def _starts(problem: Problem) -> list[tuple[Array, Scales]]:
    gaussian = approximate(problem)
    every_sigma_is_tried = additive_noise(problem.family) is not None and problem.family.convex
    modes = [] if every_sigma_is_tried else separate_modes_without_effects(problem)
    if not modes:
        return [(gaussian.theta, gaussian.scales)]
    names = problem.optimised_parameters
    return [(mode.theta, dict(zip(names, np.exp(mode.phi), strict=True))) for mode in modes]


def _beyond_saddles(problem: Problem, theta: Array, scales: Scales) -> Mode:
    """An ascent that starts in a trough, as symmetric data make it, would stay there."""
    mode = _level_point(problem, theta, scales)
    if is_log_concave(problem) or has_kinked_likelihood(problem) or problem.wide:
        return mode
    for _ in range(problem.d + _SPARE_SADDLES):
        theta = problem.centring.to_theta(mode.beta)
        step = way_up(problem, theta, mode.scales)
        if step is None:
            return mode
        mode = _level_point(problem, theta + step, mode.scales)
    return replace(mode, converged=False)


def _level_point(problem: Problem, start: Array, start_scales: Scales) -> Mode:
    """The one that an ascent from this start reaches."""
    solver = _ThetaSolver(problem, start)
    if additive_noise(problem.family) is not None and not problem.wide:
        scales = settle_sigma(problem, solver.solve, start_scales)
        scales_converged = True
    else:
        profile = Profile(problem, start, start_scales, rough=False)
        if problem.optimised_parameters or problem.wide:
            profile.maximise()
        scales = profile.scales
        scales_converged = profile.converged
    theta = profile.theta if problem.wide else solver.solve(scales)

    beta = problem.centring.to_beta(theta)
    if problem.family.mean_is_eta and has_several_outputs(problem.family):  # σ has a formula
        require_noise(problem, beta)
    if has_exact_posterior(problem):
        beta = polish(problem, beta, scales["sigma"])
    return Mode(beta, scales, solver.converged and scales_converged, _method(problem))


class _ThetaSolver:
    """The best θ at one set of the family's parameters after another."""

    def __init__(self, problem: Problem, start: Array) -> None:
        self.converged = True  # in the last solve
        self._problem = problem
        self._starts = [start]
        priors = problem.priors
        heavy_tailed = np.array([not prior.convex for prior in priors.each], bool)
        if heavy_tailed.any():  # in conflict with the data, such a prior has a mode near each
            self._starts.append(np.where(heavy_tailed, priors.location, start))

    def solve(self, scales: Scales) -> Array:
        problem = self._problem
        priors = problem.priors
        if has_exact_posterior(problem):
            penalty = scales["sigma"] ** 2 * priors.precision
            return ridge(*reduced_rows(problem), penalty, priors.location)
        if has_kinked_likelihood(problem):
            theta, self.converged = _least_absolute_deviations(problem, scales["sigma"])
            return theta

        def log_density(result: NewtonResult) -> float:
            return result.expansion.value + priors.log_density(result.expansion.theta)

        best = max((newton(problem, start, scales) for start in self._starts), key=log_density)
        self.converged = best.converged
        if not problem.family.convex:  # σ then moves by small steps, and this mode is followed
            self._starts = [best.theta]
        return best.theta


def _least_absolute_deviations(problem: Problem, sigma: float) -> tuple[Array, bool]:
    """θ, and whether it converged. The priors' smooth parts are a ridge, which is reweighted."""
    priors = problem.priors
    gaussian = approximate(problem)
    X, y, w, pull = _absolute_rows(problem, sigma)
    theta = gaussian.theta
    for _ in range(_MOST_REWEIGHTINGS):
        previous = theta
        precision = priors.ridge_weight(theta)
        # Normal priors of that precision about this centre have the priors' slope at θ.
        centre = theta - priors.gradient(theta) / np.where(precision > 0, precision, 1)
        theta = centre + lad(X, y - X @ centre, w, precision, pull)
        ridge_is_exact = np.array_equal(precision, priors.precision)
        converged = ridge_is_exact or bool(np.all(np.abs(theta - previous) < _STILL * gaussian.sd))
        if converged:
            break
    on_corner = (priors.kink > 0) & (np.abs(theta - priors.location) < _STILL * gaussian.sd)
    theta = np.where(on_corner, priors.location, theta)
    if priors.bounds:
        theta = priors.bounds.clipped(theta)
    return theta, converged


def _absolute_rows(problem: Problem, sigma: float) -> tuple[Array, Array, Array, Array]:
    """The X, y, w and pull of `lad` for the likelihood and the priors' corners and bounds."""
    purpose = "Least absolute deviations"
    rows = problem.centred(problem.require_rows(purpose).load(purpose).dense())
    priors = problem.priors
    # A corner, kink·|θ − location|, is one more row.
    has_corner = priors.kink > 0
    X = np.vstack([rows.X, np.diag(sigma * priors.kink)[has_corner]])
    y = np.concatenate([rows.y - rows.offset, (sigma * priors.kink * priors.location)[has_corner]])
    w = np.concatenate([rows.weights, np.ones(has_corner.sum())]) / sigma
    pull = tilt_of(problem) * rows.weights @ rows.X / sigma
    bounds = priors.bounds
    if not bounds:
        return X, y, w, pull

    # A bound is two more rows. The distances to its two ends have a constant sum between them, and
    # a rising one outside. That is weighted to be steeper than all else together can pull.
    gaussian = approximate(problem)
    middle = bounds.A @ gaussian.theta
    reach = _OPEN_END * gaussian.sd[bounds.places]
    lower = np.maximum(bounds.lower, middle - reach)
    upper = np.minimum(bounds.upper, middle + reach)
    most = (w @ np.abs(X) + np.abs(pull) + np.abs(priors.gradient(gaussian.theta)))[bounds.places]
    X = np.vstack([X, bounds.A, bounds.A])
    return X, np.concatenate([y, lower, upper]), np.concatenate([w, 2 * most, 2 * most]), pull


def _method(problem: Problem) -> str:
    """The name by which a user knows what was done."""
    priors = problem.priors
    flat = priors.flat.all()
    if problem.wide:
        method = "Newton's method with conjugate gradients"
        return method if is_log_concave(problem) else f"{method} (local mode)"
    if not is_log_concave(problem):
        held = [f"{name} held at {value:g}" for name, value in problem.held_parameters.items()]
        method = "Gauss-Newton" if is_nonlinear(problem) else "iteratively reweighted ridge"
        return f"{method} ({', '.join(['local mode', *held])})"
    if has_kinked_likelihood(problem):
        method = "quantile regression" if tilt_of(problem) else "least absolute deviations"
        return method if flat else f"penalised {method}"
    if not is_least_squares(problem):
        return "Newton's iterated lasso" if priors.kink.any() else "Newton's iterated ridge"
    if priors.bounds is not None:
        non_negative = not priors.bounds.lower.any() and np.isinf(priors.bounds.upper).all()
        method = "least squares" if flat else "penalised least squares"
        return f"non-negative {method}" if non_negative else f"bounded {method}"
    if priors.gaussian:
        return "least squares" if flat else "ridge"
    corners_are_laplace = all(isinstance(p, Laplace) or p.kink == 0 for p in priors.each)
    return "lasso" if corners_are_laplace and priors.kink.any() else "penalised least squares"
