"""The gradient of the row-wise log density at a mode, from the raw rows and not their factor."""

from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.design.passes import add, reduce_rows
from bayes_linear.design.rows import Block
from bayes_linear.priors import ScalePrior
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.approximation import Approximation

_ON_CORNER = 1e-7  # of σ: a residual this small is taken for zero


def steepest_slope(problem: Problem, at: Approximation) -> float:
    """The largest element of the gradient at `at`, in nats for each posterior sd.

    Where the density has corners, this is of the shortest subgradient.
    """
    noise, centre, nu, priors = problem.noise, problem.centre, problem.held_nu, problem.priors
    theta, sigma = at.theta, at.sigma

    def sums(block: Block) -> tuple[Array, float, list[Array]]:
        X = block.X - centre
        eta = X @ theta + block.offset
        score = block.weights * noise.newton(block.y, eta, sigma, nu)[0]
        corner = noise.kinked & (np.abs(block.y - eta) < _ON_CORNER * sigma)
        free_pulls = X[corner] * block.weights[corner, None] / sigma
        return np.where(corner, 0, score) @ X, score @ (block.y - eta), [free_pulls]

    gradient, squares, pulls = reduce_rows(problem.require_rows("This comparison"), sums, add)
    away = theta - priors.location
    cornered = (priors.kink > 0) & (np.abs(away) * priors.kink < 1e-9)
    gradient -= priors.gradient(theta) + priors.kink * np.sign(away) * ~cornered
    free = np.vstack([*pulls, np.diag(priors.kink)[cornered]]) @ at.L
    slopes = list(_shortest(gradient @ at.L, free))
    if isinstance(problem.sigma, ScalePrior):
        slopes.append(at.spread * (squares - problem.n - sigma * problem.sigma.gradient(sigma)))
    return float(np.abs(slopes).max())


def _shortest(gradient: Array, free: Array) -> Any:
    """The shortest gradient + a·free, over a with every element between −1 and 1."""
    if not len(free):
        return gradient
    from scipy.optimize import lsq_linear

    distinct, repeats = np.unique(free, axis=0, return_counts=True)
    return lsq_linear(distinct.T * repeats, -gradient, (-1, 1), method="bvls", tol=1e-14).fun
