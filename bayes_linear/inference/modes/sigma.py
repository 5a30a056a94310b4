"""The noise's scale σ at the joint mode, where the response is its mean plus noise.

Let θ(σ) be the best coefficients at a given σ, and let F(σ) be the best σ for those coefficients.
Every mode is a fixed point of F. There can be several: a tight prior that is far from the data can
be believed, with a large σ, or overruled, with a small one.

Under convex noise a larger σ means more shrinkage and larger residuals, so F is increasing.
Iterating it from the two extremes then closes in on its least and its greatest fixed points, and
all the others lie between. Under heavy-tailed noise, the one that is nearest uphill is taken.
"""

from collections.abc import Callable

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.profile import Profile
from bayes_linear.model.evaluation import Evaluation, over_rows
from bayes_linear.model.families.noise import LocationScale
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem, Scales

# The two extremes, as multiples of a typical σ, and the iterations from each. They are rules of
# thumb. A few iterations do, since they need only narrow the range for the grid.
_LOWEST = 1e-3
_HIGHEST = 1e4
_BRACKETING_STEPS = 8
_MOST_STEPS = 500  # a guard, where iteration must find the fixed point by itself
_GRID_DENSITY = 10  # points for each unit of log σ, so that they are about 10% apart
_GRID_MARGIN = 1.001  # beyond each end, so that a fixed point on the end shows a change of sign

# Relative tolerances, each above the one that it rests on: of F, a root, a fixed point, and two
# ends.
_OF_F = 1e-15
_OF_ROOT = 1e-13
_STILL = 1e-12
_SAME = 1e-10

_COLLAPSED = 1e-9  # of the response's sd: a row's σ that is taken for 0


def settle_sigma(problem: Problem, solve: Callable[[Scales], Array], guess: Scales) -> Scales:
    """The scales of the joint mode. `solve` gives the best θ at any scales."""
    if "sigma" not in problem.optimised_parameters:
        return problem.scales()

    def theta_at(sigma: float) -> Array:
        return solve(problem.scales(sigma=sigma))

    def F(sigma: float) -> float:
        profile = Profile(problem, theta_at(sigma), approximate(problem).scales, rough=False)
        return profile.maximise_scales(_OF_F)["sigma"]

    def log_density(sigma: float) -> float:
        return LogPosterior(problem).without_jacobian(theta_at(sigma), problem.scales(sigma=sigma))

    if not problem.family.convex:
        return problem.scales(sigma=_iterate(F, guess["sigma"], _MOST_STEPS))
    if problem.priors.flat.all():  # then θ does not depend on σ
        return problem.scales(sigma=F(1.0))
    candidates = _stable_fixed_points(F, guess["sigma"])
    best = candidates[0] if len(candidates) == 1 else max(candidates, key=log_density)
    return problem.scales(sigma=best)


def _stable_fixed_points(F: Callable[[float], float], typical: float) -> list[float]:
    """Those at which an increasing F passes from above σ to below it. They are the maxima."""
    from scipy.optimize import brentq

    low = _iterate(F, _LOWEST * typical, _BRACKETING_STEPS)
    high = _iterate(F, _HIGHEST * typical, _BRACKETING_STEPS)
    if abs(high / low - 1) < _SAME:
        return [low]
    count = 2 + int(_GRID_DENSITY * abs(np.log(high / low)))
    grid = np.geomspace(low / _GRID_MARGIN, high * _GRID_MARGIN, count)
    rises = np.array([F(sigma) > sigma for sigma in grid])
    roots = [
        brentq(lambda sigma: F(sigma) - sigma, grid[k], grid[k + 1], xtol=_OF_ROOT * low)
        for k in np.flatnonzero(rises[:-1] & ~rises[1:])
    ]
    return roots or [_iterate(F, low, _MOST_STEPS), _iterate(F, high, _MOST_STEPS)]


def _iterate(F: Callable[[float], float], sigma: float, most_steps: int) -> float:
    for _ in range(most_steps):
        previous = sigma
        sigma = F(sigma)
        if abs(sigma / previous - 1) < _STILL:
            break
    return sigma


def require_noise(problem: Problem, beta: Array) -> None:
    """Where σ has a formula of its own, refuse a β at which it has closed in on some rows."""

    def least_sigma(at: Evaluation) -> float:
        assert isinstance(at.problem.family, LocationScale)
        sigma = at.problem.family.location_scale(at.eta)[1]
        return sigma.min()

    theta = problem.centring.to_theta(beta)
    least = over_rows(problem, least_sigma, min, theta, problem.scales())
    if least < _COLLAPSED * problem.moments.sd[-1]:
        raise InputError(
            "sigma collapses to 0 on some rows, which the terms fit exactly. Merge levels that "
            "have only a row or two, or give sigma= fewer terms or a tighter sigma_prior."
        )
