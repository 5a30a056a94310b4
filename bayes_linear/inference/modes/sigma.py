"""The σ of the joint mode where the noise is additive, among all the places that it could be."""

from collections.abc import Callable

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.profile import Profile
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem, Scales


def settle_sigma(problem: Problem, solve: Callable[[Scales], Array], near: Scales) -> Scales:
    """The scales of the joint mode, given a solver for θ at any scales, and a first guess."""
    if "sigma" not in problem.optimised_parameters:
        return problem.scales()
    found = _settle(problem, lambda sigma: solve(problem.scales(sigma=sigma)), near["sigma"])
    return problem.scales(sigma=found)


def _settle(problem: Problem, solve: Callable[[float], Array], typical: float) -> float:
    if problem.priors.flat.all() and problem.family.convex:
        return _best(problem, solve(1.0))  # θ does not depend on σ

    def improve(sigma: float) -> float:
        return _best(problem, solve(sigma))

    if not problem.family.convex:
        return _fixed_point(improve, typical, steps=500)

    # A larger σ means more shrinkage and larger residuals, so `improve` is increasing, and
    # iterating from the two extremes closes in on its least and greatest fixed points.
    from scipy.optimize import brentq

    low, high = _fixed_point(improve, 1e-3 * typical), _fixed_point(improve, 1e4 * typical)
    if abs(high / low - 1) < 1e-10:
        return low
    grid = np.geomspace(low / 1.001, high * 1.001, 2 + int(10 * abs(np.log(high / low))))
    rising = np.array([improve(sigma) > sigma for sigma in grid])
    peaks = np.flatnonzero(rising[:-1] & ~rising[1:])
    roots = [brentq(lambda s: improve(s) - s, *grid[k : k + 2], xtol=1e-13 * low) for k in peaks]
    candidates = roots or [
        _fixed_point(improve, low, steps=500),
        _fixed_point(improve, high, steps=500),
    ]
    return max(
        candidates,
        key=lambda s: LogPosterior(problem).without_jacobian(solve(s), problem.scales(sigma=s)),
    )


def _fixed_point(improve: Callable[[float], float], sigma: float, steps: int = 8) -> float:
    for _ in range(steps):
        before, sigma = sigma, improve(sigma)
        if abs(sigma / before - 1) < 1e-12:
            break
    return sigma


def _best(problem: Problem, theta: Array) -> float:
    """The σ at which the log density is stationary, for a given θ."""
    profile = Profile(problem, theta, approximate(problem).scales, jacobian=False)
    return profile.scales_alone(1e-15)["sigma"]
