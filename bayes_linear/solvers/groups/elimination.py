"""The Cholesky factor of a matrix over x, a term at a time for as long as its levels stay apart.

That is every term where the groups are nested. Of crossed ones, all but the largest are left to
one dense factor, with the coefficients.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.solvers.groups.system import Products

DENSE = 150  # effects, up to which dense matrices are quicker
MOST_DENSE, QUICK = 6000, 1500  # effects in the dense part


class TooCrossed(InputError):
    """The dense part of the factor would be too large."""


class Factor:
    """F, for which F·Fᵀ is the matrix. `shapes` has each term's levels and columns."""

    def __init__(
        self, matrix: Products, shapes: Sequence[tuple[int, int]], most: int = MOST_DENSE
    ) -> None:
        zz, zx, xx = matrix.zz, matrix.zx, matrix.xx
        self._steps: list[tuple[Any, Any, Array]] = []
        self.log_det_effects = 0.0  # of F's block for the effects
        for J, q in shapes:
            size = J * q
            if len(zx) <= DENSE or (blocks := own_blocks(zz[:size, :size], q, only=True)) is None:
                break
            if len(zx) - size > most and not _nested(zz[:size, size:], q, shapes):
                break
            roots = np.sqrt(blocks) if q == 1 else np.linalg.cholesky(blocks)
            self.log_det_effects += np.log(np.diagonal(roots, axis1=1, axis2=2)).sum()
            inverse = block_diagonal(1 / roots if q == 1 else np.linalg.inv(roots))
            B, Bx = inverse @ zz[:size, size:], inverse @ zx[:size]
            zz, zx, xx = zz[size:, size:] - B.T @ B, zx[size:] - B.T @ Bx, xx - Bx.T @ Bx
            self._steps.append((inverse, B, Bx))
        if len(zx) > most:
            raise TooCrossed(
                f"The groups are crossed, and beside the largest they have over {most:,} effects, "
                "which is too many to factorise. Use sample(), which has no such limit."
            )
        zz = zz.toarray() if sparse.issparse(zz) else zz
        self._dense = np.linalg.cholesky(np.block([[zz, zx], [zx.T, xx]]))
        logs = np.log(np.diag(self._dense))
        self.log_det_effects += logs[: len(zx)].sum()
        self.log_det = self.log_det_effects + logs[len(zx) :].sum()

    def forward(self, v: Array) -> Array:
        """F⁻¹·v, for v of shape (size,) or (size, S)."""
        done = []
        for inverse, B, Bx in self._steps:
            done.append(inverse @ v[: len(Bx)])
            v = v[len(Bx) :] - np.concatenate([B.T @ done[-1], Bx.T @ done[-1]])
        last = linalg.solve_triangular(self._dense, v, lower=True, check_finite=False)
        return np.concatenate([*done, last])

    def backward(self, v: Array) -> Array:
        """F⁻ᵀ·v."""
        start = len(v) - len(self._dense)
        x = linalg.solve_triangular(self._dense.T, v[start:], check_finite=False)
        for inverse, B, Bx in reversed(self._steps):
            start, own = start - len(Bx), v[start - len(Bx) : start]
            x = np.concatenate([inverse.T @ (own - B @ x[: B.shape[1]] - Bx @ x[B.shape[1] :]), x])
        return x

    def solve(self, v: Array) -> Array:
        return self.backward(self.forward(v))

    def corner(self, d: int) -> Array:
        """The factor of the last d variables' precision, with all the others integrated out."""
        return self._dense[-d:, -d:]


def _nested(across: Any, q: int, shapes: Sequence[tuple[int, int]]) -> bool:
    """Whether no level meets more than one level of each later term, so that nothing fills in."""
    return bool(np.diff(across.indptr).max(initial=0) <= sum(width for _, width in shapes) - q)


def own_blocks(matrix: Any, q: int, *, only: bool = False) -> Any:
    """The q × q blocks on a sparse matrix's diagonal; None if they must be its `only` entries."""
    entries = matrix.tocoo()
    inside = entries.row // q == entries.col // q
    if only and not inside.all():
        return None
    blocks = np.zeros((matrix.shape[0], q))
    blocks[entries.row[inside], entries.col[inside] % q] = entries.data[inside]
    return blocks.reshape(-1, q, q)


def block_diagonal(blocks: Array) -> Any:
    J, q, _ = blocks.shape
    columns = np.repeat(np.arange(J * q).reshape(J, 1, q), q, axis=1).ravel()
    return sparse.csr_array((blocks.ravel(), columns, np.arange(J * q + 1) * q), shape=(J * q,) * 2)


def by_level(each: Sequence[Array], shapes: Sequence[tuple[int, int]]) -> Any:
    """The block-diagonal matrix that has each term's (q, q) once for every level."""
    pairs = list(zip(each, shapes, strict=True))
    if sum(J * q for J, q in shapes) <= DENSE:
        return linalg.block_diag(*(np.kron(np.eye(J), block) for block, (J, _) in pairs))
    parts = [block_diagonal(np.broadcast_to(block, (J, q, q))) for block, (J, q) in pairs]
    return sparse.block_diag(parts, format="csr") if len(parts) > 1 else parts[0]


def solve(matrix: Products, shapes: Sequence[tuple[int, int]], v: Array) -> Array:
    """By the factor where that is quick, and otherwise roughly, by conjugate gradients."""
    from scipy.sparse.linalg import LinearOperator, cg

    try:
        return Factor(matrix, shapes, most=QUICK).solve(v)
    except TooCrossed:
        whole = LinearOperator((len(v),) * 2, matrix.__matmul__, dtype=float)
        scaling = sparse.diags_array(1 / np.append(matrix.zz.diagonal(), np.diag(matrix.xx)))
        sides = v.reshape(len(v), -1).T
        found = [cg(whole, side, M=scaling, rtol=1e-7, maxiter=2000)[0] for side in sides]
        return np.transpose(found).reshape(v.shape)
