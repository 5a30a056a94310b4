"""Least squares and ridge regression by QR, polished against the raw rows.

QR loses digits in proportion to the condition number, and to its square when the residuals are
large. Iterative refinement wins them back (Björck 1996, §2.9). Each step solves

    RᵀR·(error) = XᵀW(y − Xβ) − penalty·(θ − location),

where R is QR's own triangle, and W has the rows' weights. β are the reported coefficients, and θ
those of the centred columns, which the priors are on. The right side is a small difference of large
numbers, so it is summed in twice the precision of a float (Ogita, Rump and Oishi 2005).
"""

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

# The exact sums are slow. They are always made for a design of so few cells, and for a larger one
# only beyond this condition number, at which QR may have lost half its digits.
_FEW_CELLS = 200_000
_DOUBTFUL_CONDITION = 1e4
_MOST_REFINEMENTS = 3  # each gains about as many digits as QR kept, so few are of any use


def ridge(A: Array, b: Array, penalty: Array, location: Array) -> Array:
    """The θ that minimises ‖b − Aθ‖² + Σ penalty·(θ − location)²."""
    d = len(penalty)
    root = np.sqrt(penalty)
    penalty_as_rows = np.column_stack([np.diag(root), root * location])
    R = merge(np.column_stack([A, b]), penalty_as_rows)
    return solve_triangular(R[:d, :d], R[:d, d])


def polish(problem: Problem, beta: Array, sigma: float) -> Array:
    """Remove the rounding that QR leaves in a ridge solution β, where the noise has the sd σ."""
    rows = problem.rows
    if rows is None or problem.triangle is None:
        return beta
    priors = problem.priors
    centring = problem.centring
    penalty = sigma**2 * priors.precision
    R = with_prior(reduced_rows(problem)[0], penalty)
    # The triangle of sparse rows may come from their Gram matrix, so they are always polished.
    if rows.n * rows.d > _FEW_CELLS and not rows.sparse and condition(R) < _DOUBTFUL_CONDITION:
        return beta

    def error_in_theta(beta: Array) -> Array:
        in_beta = reduce_rows(rows, partial(_gradient, beta=beta), np.add)
        in_theta = centring.triangle(in_beta[None])[0]
        return solve_gram(R, in_theta - penalty * (centring.to_theta(beta) - priors.location))

    column_lengths = np.linalg.norm(R, axis=0)

    def size(error: Array) -> Any:
        return np.linalg.norm(error * column_lengths)

    error = error_in_theta(beta)
    for _ in range(_MOST_REFINEMENTS):
        refined = beta + centring.to_beta(error)
        refined_error = error_in_theta(refined)
        # Beyond what a float can hold, refinement diverges, and QR's answer is the better one.
        if not size(refined_error) < size(error) / 2:
            break
        beta = refined
        error = refined_error
    return beta


def _gradient(block: Block, beta: Array) -> Array:
    """XᵀW(y − offset − Xβ). Each row's number is carried as two floats, `high` + `low`."""
    w = block.precision
    if is_sparse(block.X):  # plain sums are enough to undo what the Gram matrix lost
        return (w * (block.y - block.offset - block.X @ beta)) @ block.X

    high, low = _two_sum(block.y, -block.offset)
    for column, coefficient in zip(block.X.T, beta, strict=True):
        product, product_error = _two_product(column, -coefficient)
        high, sum_error = _two_sum(high, product)
        low += sum_error + product_error
    high, weighting_error = _two_product(high, w)
    low = low * w + weighting_error

    gradient = np.empty(len(beta))
    for j, column in enumerate(block.X.T):
        product, product_error = _two_product(column, high)
        gradient[j] = math.fsum([*product.tolist(), product_error.sum(), column @ low])
    return gradient


def _two_sum(a: Any, b: Any) -> tuple[Array, Array]:
    """a + b as rounded, and exactly what the rounding lost (Knuth)."""
    total = a + b
    b_as_added = total - a
    a_as_added = total - b_as_added
    return total, (a - a_as_added) + (b - b_as_added)


def _two_product(a: Any, b: Any) -> tuple[Array, Array]:
    """a·b as rounded, and exactly what the rounding lost (Dekker)."""
    product = a * b
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(x: Any) -> tuple[Any, Any]:
    """Two floats of 26 bits each that sum to x, so that their products are exact (Veltkamp)."""
    spread = (2.0**27 + 1) * x
    high = spread - (spread - x)
    return high, x - high
