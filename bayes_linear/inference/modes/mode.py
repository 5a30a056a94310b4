"""The posterior mode by the classical route that fits the model, with nothing from PyMC."""

from dataclasses import replace

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.found import Mode
from bayes_linear.inference.modes.lad import lad
from bayes_linear.inference.modes.newton import newton
from bayes_linear.inference.modes.peaks import peaks
from bayes_linear.inference.modes.posterior import has_exact_posterior
from bayes_linear.inference.modes.profile import Profile
from bayes_linear.inference.modes.ridge import polish, ridge
from bayes_linear.inference.modes.saddles import way_up
from bayes_linear.inference.modes.sigma import settle_sigma
from bayes_linear.inference.modes.soundness import require_mode, require_noise
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.likelihood import reduced_rows
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.priors import Laplace
from bayes_linear.model.problem import Problem, Scales, cached_per_problem
from bayes_linear.model.properties import has_kinked_likelihood, is_least_squares, is_log_concave


@cached_per_problem
def closed_form(problem: Problem) -> Mode:
    require_mode(problem)
    if problem.latent:
        from bayes_linear.inference.mixed import mode

        return mode.closed_form(problem)
    near = approximate(problem)
    starts = [(near.theta, near.scales)]
    if not (
        additive_noise(problem.family) and problem.family.convex
    ):  # or else every σ is looked at
        each = peaks(problem)
        starts = [
            (p.theta, dict(zip(problem.optimised_parameters, np.exp(p.phi), strict=True)))
            for p in each
        ] or starts
    modes = [_beyond_saddles(problem, *start) for start in starts]
    if len(modes) == 1:
        return modes[0]
    to_theta = problem.centring.to_theta
    return max(
        modes,
        key=lambda mode: LogPosterior(problem).without_jacobian(to_theta(mode.beta), mode.scales),
    )


def _beyond_saddles(problem: Problem, theta: Array, scales: Scales) -> Mode:
    """An ascent that starts in a trough, as symmetric data make it, would stay there."""
    mode = _local_mode(problem, theta, scales)
    if is_log_concave(problem) or has_kinked_likelihood(problem) or problem.wide:
        return mode
    for _ in range(problem.d + 3):
        theta = problem.centring.to_theta(mode.beta)
        if (step := way_up(problem, theta, mode.scales)) is None:
            return mode
        mode = _local_mode(problem, theta + step, mode.scales)
    return replace(mode, converged=False)


def _local_mode(problem: Problem, start: Array, near: Scales) -> Mode:
    converged, following = True, False

    def solve(scales: Scales) -> Array:
        nonlocal converged, start, following
        theta, converged = _at_scales(problem, start, scales, following=following)
        if not problem.family.convex:  # σ then moves by small steps, and one mode is followed
            start, following = theta, True
        return theta

    if additive_noise(problem.family) is not None and not problem.wide:
        theta, settled = solve(scales := settle_sigma(problem, solve, near)), True
    else:
        profile = Profile(problem, start, near, jacobian=False)
        if problem.optimised_parameters or problem.wide:
            profile.maximise()
        scales, settled = profile.scales, profile.converged
        theta = profile.theta if problem.wide else solve(scales)
    beta = problem.centring.to_beta(theta)
    if problem.family.mean_is_eta and has_several_outputs(problem.family):
        require_noise(problem, beta)
    if has_exact_posterior(problem):
        beta = polish(problem, beta, scales["sigma"])
    return Mode(beta, scales, converged and settled, _method(problem))


def _at_scales(
    problem: Problem, start: Array, scales: Scales, *, following: bool
) -> tuple[Array, bool]:
    """The best θ for given scales, and whether the solver finished."""
    priors = problem.priors
    if has_exact_posterior(problem):
        penalty = scales["sigma"] ** 2 * priors.precision
        return ridge(*reduced_rows(problem), penalty, priors.location), True
    if has_kinked_likelihood(problem):
        return _absolute(problem, scales["sigma"])
    starts = [start]
    if not following and (stubborn := [j for j, p in enumerate(priors.each) if not p.convex]):
        # A heavy-tailed prior in conflict with the data has a mode near each of them.
        starts.append(starts[0].copy())
        starts[1][stubborn] = priors.location[stubborn]
    each = [newton(problem, start, scales) for start in starts]
    theta, _, converged = max(each, key=lambda c: c[1].value + priors.log_density(c[1].theta))
    return theta, converged


def _absolute(problem: Problem, sigma: float) -> tuple[Array, bool]:
    """Least absolute deviations. A prior's corner is one more row; its smooth part is a ridge."""
    purpose = "Least absolute deviations"
    block = problem.centred(problem.require_rows(purpose).load(purpose).dense())
    priors = problem.priors
    held = priors.kink > 0
    X = np.vstack([block.X, np.diag(sigma * priors.kink)[held]])
    y = np.concatenate([block.y - block.offset, (sigma * priors.kink * priors.location)[held]])
    w = np.concatenate([block.weights, np.ones(held.sum())]) / sigma

    theta, sd = approximate(problem).theta, approximate(problem).sd
    if bounds := priors.bounds:
        # The distances to two ends have a constant sum between them, and a steep one outside.
        at, far = bounds.A @ theta, 1e3 * sd[bounds.places]
        ends = np.maximum(bounds.lower, at - far), np.minimum(bounds.upper, at + far)
        steep = w @ np.abs(X[:, bounds.places]) + np.abs(priors.gradient(theta))[bounds.places]
        X, y = np.vstack([X, bounds.A, bounds.A]), np.concatenate([y, *ends])
        w = np.concatenate([w, 2 * steep, 2 * steep])
    for _ in range(200):
        before, precision = theta, priors.ridge_weight(theta)
        origin = theta - priors.gradient(theta) / np.where(precision > 0, precision, 1)
        theta = origin + lad(X, y - X @ origin, w, precision)
        exact = np.array_equal(precision, priors.precision)
        if converged := exact or bool(np.all(np.abs(theta - before) < 1e-8 * sd)):
            break
    on_corner = held & (np.abs(theta - priors.location) < 1e-8 * sd)
    theta = np.where(on_corner, priors.location, theta)
    return bounds.clipped(theta) if bounds else theta, converged


def _method(problem: Problem) -> str:
    priors = problem.priors
    if problem.wide:
        return "Newton's method with conjugate gradients" + " (local mode)" * (
            not is_log_concave(problem)
        )
    if not is_log_concave(problem):
        held = "".join(
            f", {name} held at {value:g}" for name, value in problem.held_parameters.items()
        )
        return f"iteratively reweighted ridge (local mode{held})"
    if has_kinked_likelihood(problem):
        return ("" if priors.flat.all() else "penalised ") + "least absolute deviations"
    if not is_least_squares(problem):
        return "Newton's iterated " + ("lasso" if priors.kink.any() else "ridge")
    if (bounds := priors.bounds) is not None:
        positive = not bounds.lower.any() and np.isinf(bounds.upper).all()
        kind = "least squares" if priors.flat.all() else "penalised least squares"
        return f"{'non-negative' if positive else 'bounded'} {kind}"
    if priors.gaussian:
        return "least squares" if priors.flat.all() else "ridge"
    lasso = all(isinstance(p, Laplace) or p.kink == 0 for p in priors.each)
    return "lasso" if lasso and priors.kink.any() else "penalised least squares"
