"""The triangle R of a QR decomposition, which stands in for any number of rows."""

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


def triangle(matrix: Array) -> Array:
    """The upper-triangular R with RᵀR = MᵀM and no negative diagonal: (min(n, d), d) for (n, d)."""
    k = min(matrix.shape)
    if k == 0:
        return np.zeros((0, matrix.shape[1]))
    return _signed(np.triu(lapack.dgeqrt(min(k, 16 if k < 200 else 64), matrix)[0][:k]))


def _signed(R: Array) -> Array:
    return R * np.where(np.diag(R) < 0, -1.0, 1.0)[:, None]


def merge(upper: Array, lower: Array) -> Array:
    """The triangle of two sets of rows together, from that of each."""
    d = upper.shape[1]
    if d > 100 and all(len(R) == d and not np.tril(R, -1).any() for R in (upper, lower)):
        return _signed(lapack.dtpqrt(d, 32, upper, lower)[0])  # which skips the zeros
    return triangle(np.vstack([upper, lower]))


def of_rows(block: Block) -> Array:
    """The triangle of √w·[X, y − offset]. A Gaussian likelihood depends on nothing else but Σw."""
    return _weighted(block, np.sqrt(block.precision))


def of_observations(block: Block) -> Array:
    """As `of_rows`, with every observation counted alike, as the moments count them."""
    return _weighted(block, np.sqrt(block.observations))


def _weighted(block: Block, root: Array) -> Array:
    if (d := block.X.shape[1]) > _MANY:
        advice = "Use fewer columns, or a term such as (1 | g) for a factor of many levels."
        require_memory(_COPIES * 8 * d**2, f"A model of {d:,} columns", advice)
    if sparse.is_sparse(block.X):
        return _of_sparse(sparse.side_by_side(block.X, (block.y - block.offset)[:, None]), root)
    matrix = np.empty((len(block), block.X.shape[1] + 1), order="F")
    np.multiply(block.X, root[:, None], out=matrix[:, :-1])
    matrix[:, -1] = root * (block.y - block.offset)
    return triangle(matrix)


def _of_sparse(M: Any, root: Array) -> Array:
    """By the Gram matrix where that loses few digits, and otherwise a few rows at a time."""
    (n, d), w = M.shape, root**2
    centre = w @ M / w.sum() * (M[:, [0]].toarray() == 1).all()
    centre[0] = 0
    moved, left = sparse.shifted(M, centre)
    if (R := _by_gram(moved, w)) is not None:
        R = triangle(R + np.outer(R[:, 0], centre - left))
        return np.pad(R, ((0, min(n, d) - len(R)), (0, 0)))
    pieces = (slice(start, start + 2 * d) for start in range(0, n, 2 * d))
    return reduce(merge, (triangle(M[some].toarray() * root[some, None]) for some in pieces))


def _by_gram(M: Any, w: Array) -> Array | None:
    """A root of MᵀWM, or None if columns depend on each other nearly and yet not exactly."""
    gram = sparse.gram(M, w, M)
    lengths = np.sqrt(np.diag(gram))
    lengths[lengths == 0] = 1
    gram /= lengths
    gram /= lengths[:, None]
    if not np.isfinite(gram).all():
        return None
    U, order, rank, _ = lapack.dpstrf(gram.T, tol=GRAM_CONDITION**-2, overwrite_a=True)
    U, order = np.triu(U[:rank]), order - 1
    if not 0 < rank <= M.shape[0]:
        return None
    if rank < len(order):
        null, probe = np.empty(len(order)), np.random.default_rng(0).normal(size=len(order) - rank)
        null[order] = np.append(-solve_triangular(U[:, :rank], U[:, rank:] @ probe), probe)
        if np.sqrt(w @ (M @ (null / lengths)) ** 2) > 1e-12 * np.linalg.norm(null):
            return None
    return U[:, np.argsort(order)] * lengths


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
