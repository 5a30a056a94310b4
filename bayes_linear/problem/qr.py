"""The triangle R of a QR decomposition, which stands in for any number of rows."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from bayes_linear.arrays import Array
from bayes_linear.design.rows import Block


def triangle(matrix: Array) -> Array:
    """The upper-triangular R with RᵀR = MᵀM and no negative diagonal: (min(n, d), d) for (n, d)."""
    k = min(matrix.shape)
    if k == 0:
        return np.zeros((0, matrix.shape[1]))
    R = np.triu(lapack.dgeqrt(min(k, 16), matrix)[0][:k])
    return R * np.where(np.diag(R) < 0, -1.0, 1.0)[:, None]


def merge(upper: Array, lower: Array) -> Array:
    """The triangle of two sets of rows together, from that of each."""
    return triangle(np.vstack([upper, lower]))


def of_rows(block: Block) -> Array:
    """The triangle of √w·[X, y − offset]. A Gaussian likelihood depends on nothing else but Σw."""
    return _weighted(block, np.sqrt(block.precision))


def of_observations(block: Block) -> Array:
    """As `of_rows`, with every observation counted alike, as the moments count them."""
    return _weighted(block, np.sqrt(block.observations))


def _weighted(block: Block, root: Array) -> Array:
    matrix = np.empty((len(block), block.X.shape[1] + 1), order="F")
    np.multiply(block.X, root[:, None], out=matrix[:, :-1])
    matrix[:, -1] = root * (block.y - block.offset)
    return triangle(matrix)


def with_prior(R: Array, precision: Array) -> Array:
    """The (d, d) triangle of RᵀR + diag(precision)."""
    return merge(R, np.diag(np.sqrt(precision)))


def inverse(R: Array) -> Array:
    return solve_triangular(R, np.eye(len(R)))


def solve_gram(R: Array, vector: Array) -> Array:
    """(RᵀR)⁻¹·vector."""
    return solve_triangular(R, solve_triangular(R, vector, trans="T"))


def equilibrated(R: Array) -> tuple[Array, Array]:
    """R with columns of length one, so that units do not matter, and the lengths they had."""
    lengths = np.linalg.norm(R, axis=0)
    lengths[lengths == 0] = 1
    return R / lengths, lengths


def condition(R: Array) -> float:
    """An estimate of the condition number of a square triangle, after equilibration."""
    return 1 / max(float(lapack.dtrcon(equilibrated(R)[0])[0]), 1e-300)
