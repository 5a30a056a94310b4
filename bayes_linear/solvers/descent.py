"""Gradient descent to the same modes, using only products with X and Xᵀ."""

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.design.passes import reduce_rows
from bayes_linear.design.rows import Block
from bayes_linear.errors import InputError
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.mode import Mode, settle_sigma
from bayes_linear.solvers.soundness import require_mode

_MAX_STEPS = 100_000


def gradient_descent(problem: Problem) -> Mode:
    require_mode(problem)
    if not (problem.priors.gaussian and (problem.reducible or problem.logistic)):
        raise InputError(
            'method="gradient" serves least squares, ridge and the logistic loss: Gaussian noise '
            'or a logistic model, with normal or flat priors. Use method="auto" for this model.'
        )
    theta, converged = problem.priors.location, False

    def solve(sigma: float | None) -> Array:
        nonlocal theta, converged
        theta, converged = _descend(problem, sigma, theta)
        return theta

    sigma = settle_sigma(problem, solve)
    return Mode(problem.to_beta(solve(sigma)), sigma, converged, "gradient descent")


def _descend(problem: Problem, sigma: float | None, theta: Array) -> tuple[Array, bool]:
    """Nesterov's method with restarts, on columns scaled to equal curvature."""
    rows, moments = problem.require_rows("Gradient descent"), problem.moments
    noise, centre, priors = problem.noise, problem.centre, problem.priors
    bound = 1 / 4 if sigma is None else sigma**-2  # on the loss's second derivative in η
    squares = moments.squares[:-1] + moments.n * (moments.mean[:-1] - centre) ** 2
    diagonal = bound * squares + priors.precision

    def gradient(theta: Array) -> Array:
        def score(block: Block) -> Array:
            X = block.X - centre
            return (
                block.weights * noise.newton(block.y, X @ theta + block.offset, sigma, None)[0] @ X
            )

        return priors.gradient(theta) - reduce_rows(rows, score, np.add)

    def curvature(v: Array) -> Array:
        def product(block: Block) -> Array:
            X = block.X - centre
            return block.weights * (X @ v) @ X

        return bound * reduce_rows(rows, product, np.add) + priors.precision * v

    # The step is one over the largest curvature, which power iteration finds from below.
    v = np.random.default_rng(0).standard_normal(problem.d) / np.sqrt(diagonal)
    for _ in range(30):
        v = curvature(v / np.sqrt(v**2 @ diagonal)) / diagonal
    step = 1 / (1.2 * np.sqrt(v**2 @ diagonal) * diagonal)

    ahead, run = theta, 0
    for _ in range(_MAX_STEPS):
        slope = gradient(ahead)
        floor = 1e-10 + 1e-15 * np.sqrt(ahead**2 @ diagonal)
        if np.sqrt(slope**2 @ (1 / diagonal)) < floor:
            return ahead, True
        before, theta = theta, ahead - step * slope
        run = 0 if slope @ (theta - before) > 0 else run + 1  # momentum is dropped once uphill
        ahead = theta + run / (run + 3) * (theta - before)
    return theta, False
