"""Least squares and ridge regression by QR, polished against the raw rows."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.passes import reduce_rows
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import is_sparse
from bayes_linear.model.likelihood import reduced_rows
from bayes_linear.model.problem import Problem
from bayes_linear.model.summaries.qr import condition, merge, solve_gram, with_prior

_CHEAP = 200_000  # cells of the design matrix below which polishing is always worth its time
_DOUBTFUL = 1e4  # condition number above which it is worth its time at any size


def ridge(A: Array, b: Array, penalty: Array, location: Array) -> Array:
    """The θ that minimises ‖b − Aθ‖² + Σ penalty·(θ − location)²."""
    d, root = len(penalty), np.sqrt(penalty)
    R = merge(np.column_stack([A, b]), np.column_stack([np.diag(root), root * location]))
    return solve_triangular(R[:d, :d], R[:d, d])


def polish(problem: Problem, beta: Array, sigma: float) -> Array:
    """Remove the rounding that QR leaves in a ridge solution β, by iterative refinement.

    QR loses digits in proportion to the condition number, and to its square when the residuals
    are large. Each step here solves for the error from a gradient whose sums are exact.
    """
    rows, priors = problem.rows, problem.priors
    if rows is None or problem.triangle is None:
        return beta
    penalty = sigma**2 * priors.precision
    R = with_prior(reduced_rows(problem)[0], penalty)
    lengths = np.linalg.norm(R, axis=0)
    if rows.n * rows.d > _CHEAP and not rows.sparse and condition(R) < _DOUBTFUL:
        return beta

    def error(beta: Array) -> Array:
        gradient = reduce_rows(rows, partial(_gradient, beta=beta), np.add)
        gradient = problem.centring.triangle(gradient[None])[0]
        return solve_gram(
            R, gradient - penalty * (problem.centring.to_theta(beta) - priors.location)
        )

    step = error(beta)
    for _ in range(3):
        closer = beta + problem.centring.to_beta(step)
        following = error(closer)
        # Beyond what float64 can hold, refinement diverges, and QR's answer is the better one.
        if not np.linalg.norm(following * lengths) < np.linalg.norm(step * lengths) / 2:
            break
        beta, step = closer, following
    return beta


def _gradient(block: Block, beta: Array) -> Array:
    """Xᵀ·w·(y − offset − Xβ), carrying each number as an unevaluated sum of two floats."""
    if is_sparse(block.X):  # plain sums undo what the Gram matrix lost
        return (block.precision * (block.y - block.offset - block.X @ beta)) @ block.X
    high, low = _two_sum(block.y, -block.offset)
    for column, coefficient in zip(block.X.T, beta, strict=True):
        product, product_error = _two_product(column, -coefficient)
        high, sum_error = _two_sum(high, product)
        low += sum_error + product_error
    high, error = _two_product(high, block.precision)
    low = low * block.precision + error
    gradient = np.empty(len(beta))
    for j, column in enumerate(block.X.T):
        product, error = _two_product(column, high)
        gradient[j] = math.fsum([*product.tolist(), error.sum(), column @ low])
    return gradient


def _two_sum(a: Any, b: Any) -> tuple[Array, Array]:
    """a + b as rounded, and exactly what the rounding lost (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _two_product(a: Any, b: Any) -> tuple[Array, Array]:
    """a·b as rounded, and exactly what the rounding lost (Dekker)."""
    (a1, a2), (b1, b2), product = _halves(a), _halves(b), a * b
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


def _halves(x: Any) -> tuple[Any, Any]:
    """Two floats of 26 bits each that sum to x, so that their products are exact."""
    spread = (2.0**27 + 1) * x
    high = spread - (spread - x)
    return high, x - high
