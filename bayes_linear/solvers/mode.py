"""The posterior mode by the classical route that fits the model, with nothing from PyMC."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.priors import Laplace, ScalePrior
from bayes_linear.problem.problem import HELD_NU, Problem, remembered
from bayes_linear.solvers.approximation import approximate, weighted_squares
from bayes_linear.solvers.lad import lad
from bayes_linear.solvers.newton import expand, newton
from bayes_linear.solvers.ridge import polish, ridge
from bayes_linear.solvers.soundness import require_mode


@dataclass(frozen=True, eq=False)
class Mode:
    beta: Array
    sigma: float | None
    converged: bool
    method: str


@remembered
def closed_form(problem: Problem) -> Mode:
    require_mode(problem)
    converged = True

    def solve(sigma: float | None) -> Array:
        nonlocal converged
        theta, converged = _at_sigma(problem, sigma)
        return theta

    sigma = settle_sigma(problem, solve)
    beta = problem.to_beta(solve(sigma))
    if problem.reducible and problem.priors.gaussian and sigma is not None:
        beta = polish(problem, beta, sigma)
    return Mode(beta, sigma, converged, _method(problem))


def _at_sigma(problem: Problem, sigma: float | None) -> tuple[Array, bool]:
    """The best θ for a given σ, and whether the solver finished."""
    priors = problem.priors
    if sigma is not None and problem.reducible and priors.gaussian:
        return ridge(*problem.reduced, sigma**2 * priors.precision, priors.location), True
    if sigma is not None and problem.noise.kinked:
        return _absolute(problem, sigma)
    expand_at = partial(expand, problem, sigma=sigma)
    starts = [approximate(problem).theta]
    if stubborn := [j for j, prior in enumerate(priors.independent) if not prior.convex]:
        # A heavy-tailed prior in conflict with the data has a mode near each of them.
        starts.append(starts[0].copy())
        starts[1][stubborn] = priors.location[stubborn]
    climbs = [newton(expand_at, priors, start) for start in starts]
    theta, _, converged = max(climbs, key=lambda c: c[1].value + priors.log_density(c[1].theta))
    return theta, converged


def _absolute(problem: Problem, sigma: float) -> tuple[Array, bool]:
    """Least absolute deviations. A prior's corner is one more row; its smooth part is a ridge."""
    purpose = "Least absolute deviations"
    block, priors = problem.require_rows(purpose).load(purpose), problem.priors
    held = priors.kink > 0
    X = np.vstack([block.X - problem.centre, np.diag(sigma * priors.kink)[held]])
    y = np.concatenate([block.y - block.offset, (sigma * priors.kink * priors.location)[held]])
    w = np.concatenate([block.weights, np.ones(held.sum())]) / sigma

    theta, sd = approximate(problem).theta, np.linalg.norm(approximate(problem).L, axis=1)
    for _ in range(200):
        before, precision = theta, priors.ridge_weight(theta)
        origin = theta - priors.gradient(theta) / np.where(precision > 0, precision, 1)
        theta = origin + lad(X, y - X @ origin, w, precision)
        exact = np.array_equal(precision, priors.precision)
        if converged := exact or bool(np.all(np.abs(theta - before) < 1e-8 * sd)):
            break
    on_corner = held & (np.abs(theta - priors.location) < 1e-8 * sd)
    return np.where(on_corner, priors.location, theta), converged


def settle_sigma(problem: Problem, solve: Callable[[float], Array]) -> float | None:
    """The σ of the joint mode, given a solver for θ at each σ."""
    if not isinstance(problem.sigma, ScalePrior):
        return problem.sigma
    if problem.priors.flat.all() and problem.noise.convex:
        return best_sigma(problem, solve(1.0))  # θ does not depend on σ

    def improve(sigma: float) -> float:
        return best_sigma(problem, solve(sigma))

    if not problem.noise.convex:
        return _climb(improve, approximate(problem).sigma, steps=500)

    # A larger σ means more shrinkage and larger residuals, so `improve` is increasing, and
    # climbing from the two extremes closes in on its least and greatest fixed points.
    from scipy.optimize import brentq

    typical = approximate(problem).sigma
    low, high = _climb(improve, 1e-3 * typical), _climb(improve, 1e4 * typical)
    if abs(high / low - 1) < 1e-10:
        return low
    grid = np.geomspace(low / 1.001, high * 1.001, 2 + int(10 * abs(np.log(high / low))))
    rising = np.array([improve(sigma) > sigma for sigma in grid])
    peaks = np.flatnonzero(rising[:-1] & ~rising[1:])
    roots = [brentq(lambda s: improve(s) - s, *grid[k : k + 2], xtol=1e-13 * low) for k in peaks]
    candidates = roots or [_climb(improve, low, steps=500), _climb(improve, high, steps=500)]
    return max(candidates, key=lambda sigma: problem.log_density(solve(sigma), sigma))


def _climb(improve: Callable[[float], float], sigma: float, steps: int = 8) -> float:
    for _ in range(steps):
        before, sigma = sigma, improve(sigma)
        if abs(sigma / before - 1) < 1e-12:
            break
    return sigma


def best_sigma(problem: Problem, theta: Array) -> float:
    """The σ at which the log density is stationary, for a given θ."""
    from scipy.optimize import brentq

    prior, typical = problem.sigma, approximate(problem).sigma
    assert isinstance(prior, ScalePrior)

    def slope(log_ratio: float) -> float:
        sigma = typical * np.exp(log_ratio)
        return weighted_squares(problem, theta, sigma) - problem.n - sigma * prior.gradient(sigma)

    low, high = -1.0, 1.0
    while slope(low) < 0:
        low *= 2
        if low < -32:
            raise InputError(
                "sigma collapses to 0 at the mode, because so many rows can be fitted exactly. "
                "Pass the noise scale as sigma=<number>."
            )
    while slope(high) > 0:
        high *= 2
    return float(typical * np.exp(brentq(slope, low, high, xtol=1e-15)))


def _method(problem: Problem) -> str:
    priors = problem.priors
    if not (problem.noise.convex and all(prior.convex for prior in priors.independent)):
        held = f", nu held at {HELD_NU:g}" if isinstance(problem.noise.shape, ScalePrior) else ""
        return f"iteratively reweighted ridge (local mode{held})"
    if problem.noise.kinked:
        return ("" if priors.flat.all() else "penalised ") + "least absolute deviations"
    if problem.logistic:
        return "Newton's iterated " + ("lasso" if priors.kink.any() else "ridge")
    if priors.gaussian:
        return "least squares" if priors.flat.all() else "ridge"
    lasso = all(isinstance(p, Laplace) or p.kink == 0 for p in priors.independent)
    return "lasso" if lasso and priors.kink.any() else "penalised least squares"
