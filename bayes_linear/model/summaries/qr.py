"""The triangle R of a QR decomposition, which stands in for any number of rows.

If M = QR with orthonormal Q, then ‖Mx‖ = ‖Rx‖ for every x. So for M = √w·[X, y − offset], R gives
the weighted sum of squares at any coefficients, and has only as many rows as M has columns. The
triangle of two sets of rows is that of their triangles, stacked, so one pass is enough (the
tall-skinny QR of Demmel, Grigori, Hoemmen and Langou 2012).

The Gram matrix MᵀM = RᵀR holds as much, but squares the condition number and so loses twice the
digits. It is formed only for sparse rows, and only where that loss is small.
"""

from functools import reduce
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular

from bayes_linear.arrays import Array
from bayes_linear.inputs.design import sparse
from bayes_linear.inputs.design.rows import Block
from bayes_linear.runtime.memory import require_memory

GRAM_CONDITION = 1e4  # of its triangle: a Gram matrix then keeps at least eight digits
_COPIES = 15  # d × d matrices that a fit holds at its peak, as measured at d = 1,500
_MANY = 500  # columns, below which those take under 30 MB
_EXACT = 1e-12  # what rounding may leave of a combination of unit columns that is truly 0

# These rules of thumb change only the speed.
_SMALL_PANEL = 16  # columns that LAPACK works on at a time
_LARGE_PANEL = 64
_LARGE = 200  # columns, from which it takes the larger panel
_MERGE_PANEL = 32
_SKIP_ZEROS = 100  # columns, beyond which a merge gains by skipping the triangles' zeros


def triangle(matrix: Array) -> Array:
    """The upper-triangular R with RᵀR = MᵀM and no negative diagonal: (min(n, d), d) for (n, d)."""
    k = min(matrix.shape)
    if k == 0:
        return np.zeros((0, matrix.shape[1]))
    panel = min(k, _SMALL_PANEL if k < _LARGE else _LARGE_PANEL)
    factored = lapack.dgeqrt(panel, matrix)[0]
    return _with_positive_diagonal(np.triu(factored[:k]))


def _with_positive_diagonal(R: Array) -> Array:
    return R * np.where(np.diag(R) < 0, -1.0, 1.0)[:, None]


def merge(upper: Array, lower: Array) -> Array:
    """The triangle of two sets of rows together, from the triangle or the rows of each."""
    d = upper.shape[1]
    if d > _SKIP_ZEROS and _is_square_triangle(upper) and _is_square_triangle(lower):
        return _with_positive_diagonal(lapack.dtpqrt(d, _MERGE_PANEL, upper, lower)[0])
    return triangle(np.vstack([upper, lower]))


def _is_square_triangle(R: Array) -> bool:
    return R.shape[0] == R.shape[1] and not np.tril(R, -1).any()


# The triangle of a block of rows.


def of_rows(block: Block) -> Array:
    """The triangle of √w·[X, y − offset], where w is a row's weight over any squared error."""
    return _weighted(block, np.sqrt(block.precision))


def of_observations(block: Block) -> Array:
    """As `of_rows`, with every observation counted alike, as the moments count them."""
    return _weighted(block, np.sqrt(block.observations))


def _weighted(block: Block, root_w: Array) -> Array:
    d = block.X.shape[1]
    if d > _MANY:
        advice = "Use fewer columns, or a term such as (1 | g) for a factor of many levels."
        require_memory(_COPIES * 8 * d**2, f"A model of {d:,} columns", advice)
    response = block.y - block.offset
    if sparse.is_sparse(block.X):
        return _of_sparse(sparse.side_by_side(block.X, response[:, None]), root_w)
    matrix = np.empty((len(block), d + 1), order="F")  # as LAPACK wants it
    np.multiply(block.X, root_w[:, None], out=matrix[:, :-1])
    matrix[:, -1] = root_w * response
    return triangle(matrix)


def _of_sparse(M: Any, root_w: Array) -> Array:
    """By the Gram matrix where that loses few digits, and otherwise a few rows at a time."""
    n, d = M.shape
    w = root_w**2
    # Beside an intercept, the columns that are mostly filled are centred, which conditions them.
    centre = np.zeros(d)
    if (M[:, [0]].toarray() == 1).all():
        centre[1:] = (w @ M / w.sum())[1:]
    centred, not_taken = sparse.shifted(M, centre)
    root = _gram_root(centred, w)
    if root is not None:
        R = triangle(root + np.outer(root[:, 0], centre - not_taken))  # with the means put back
        return np.pad(R, ((0, min(n, d) - len(R)), (0, 0)))
    pieces = (slice(start, start + 2 * d) for start in range(0, n, 2 * d))
    return reduce(merge, (triangle(M[some].toarray() * root_w[some, None]) for some in pieces))


def _gram_root(M: Any, w: Array) -> Array | None:
    """A matrix U with UᵀU = MᵀWM, by Cholesky's method with pivoting.

    It is None if some columns depend on each other nearly and yet not exactly. The Gram matrix has
    then lost what tells them apart.
    """
    gram = sparse.gram(M, w, M)
    lengths = np.sqrt(np.diag(gram))
    lengths[lengths == 0] = 1
    gram /= lengths
    gram /= lengths[:, None]
    if not np.isfinite(gram).all():
        return None
    U, pivots, rank, _ = lapack.dpstrf(gram.T, tol=GRAM_CONDITION**-2, overwrite_a=True)
    U = np.triu(U[:rank])
    order = pivots - 1  # LAPACK counts from 1
    if not 0 < rank <= M.shape[0]:
        return None
    if rank < len(order):
        # A random vector that U takes to 0. If the dependence is exact, then so does M.
        free = np.random.default_rng(0).normal(size=len(order) - rank)
        null = np.empty(len(order))
        null[order] = np.append(-solve_triangular(U[:, :rank], U[:, rank:] @ free), free)
        if np.sqrt(w @ (M @ (null / lengths)) ** 2) > _EXACT * np.linalg.norm(null):
            return None
    return U[:, np.argsort(order)] * lengths


# What is done with a triangle.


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
    reciprocal = float(lapack.dtrcon(equilibrated(R)[0])[0])
    return 1 / max(reciprocal, 1e-300)
