"""Design matrices that are mostly zeros, and the products that the solvers take of them.

They are SciPy's CSR arrays without repeated entries. Row i has the values
`data[indptr[i]:indptr[i + 1]]`, in the columns that the same stretch of `indices` names.

The solvers work with centred columns, X − 1cᵀ for a centre c. That matrix has no zeros, so it is
never formed. `Centred` keeps X and c apart, and corrects each product afterwards:

    (X − 1cᵀ)·b = X·b − cᵀb

Throughout, X is (n, d), and W is the diagonal matrix of n weights. SciPy's sparse module is
imported only when it is first needed, since most models never need it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linear.arrays import Array

# Rules of thumb for the time of a sparse product, in units of one entry of a dense one.
_CALL_COST = 10_000  # of SciPy's checks, whatever the size
_ENTRY_COST = 3  # of reading one stored entry
_USE_COST = 2  # of applying it to one vector
_MOST_SEPARATE = 4  # vectors that SciPy multiplies more quickly one by one than as a matrix


@dataclass(frozen=True, eq=False)
class NamedMatrix:
    """A sparse X whose columns have names of their own."""

    matrix: Any
    names: tuple[str, ...]


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def as_csr(*arguments: Any, **options: Any) -> Any:
    """`scipy.sparse.csr_array`."""
    from scipy.sparse import csr_array

    return csr_array(*arguments, **options)


def dense(X: Any) -> Array:
    """X as a NumPy array, whether or not it is one already."""
    return X.toarray(order="F") if is_sparse(X) else X


def for_pytensor(X: Any) -> Any:
    """X as PyTensor takes it. It knows SciPy's `csr_matrix`, and not `csr_array`."""
    from scipy.sparse import csr_matrix

    return csr_matrix(X) if is_sparse(X) else X


def stacked(parts: Sequence[Any]) -> Any:
    """The matrices one below another. The result is sparse if any of them is."""
    if not any(map(is_sparse, parts)):
        return np.concatenate(parts)
    from scipy.sparse import vstack

    return vstack(list(map(as_csr, parts)), format="csr")


def side_by_side(*parts: Any) -> Any:
    """The matrices from left to right, as one sparse matrix."""
    from scipy.sparse import hstack

    return hstack(list(map(as_csr, parts)), format="csr")


def times(X: Any, b: Any) -> Any:
    """X·b, for b of shape (d,) or (d, S).

    SciPy would copy all of a matrix b, though a few rows of a wide X need little of it. So both are
    first cut down to the columns in which X has an entry.
    """
    if not is_sparse(X) or b.ndim == 1:
        return X @ b
    used, renumbered = np.unique(X.indices, return_inverse=True)
    narrow = as_csr((X.data, renumbered, X.indptr), shape=(X.shape[0], len(used)))
    return narrow @ b[used]


def scaled_rows(X: Any, weights: Array) -> Any:
    """W·X, for a sparse X."""
    entry_weights = weights.repeat(np.diff(X.indptr))
    return as_csr((X.data * entry_weights, X.indices, X.indptr), X.shape)


def gram(X: Any, weights: Array, other: Any) -> Array:
    """Xᵀ·W·other for two sparse matrices, as a dense one."""
    return (X.T.tocsr() @ scaled_rows(other, weights)).toarray()


def shifted(X: Any, centre: Array) -> tuple[Any, Array]:
    """X with its mostly filled columns centred, and the centre that the others have yet to lose.

    Correcting a product afterwards loses digits if a column is far from 0 beside its own spread, as
    years are. A column that is at least half zeros never is. The others are centred outright, which
    at most doubles their entries.
    """
    n, d = X.shape
    is_filled = (np.bincount(X.indices, minlength=d) > n / 2) & (centre != 0)
    filled = np.flatnonzero(is_filled)
    if not len(filled):
        return X, centre
    row_starts = np.arange(n + 1) * len(filled)
    shift = as_csr((np.tile(centre[filled], n), np.tile(filled, n), row_starts), shape=(n, d))
    return X - shift, np.where(is_filled, 0.0, centre)


class Centred:
    """X − 1cᵀ for a sparse X. It can be multiplied on either side, and cut to some columns."""

    __array_ufunc__ = None  # so that NumPy leaves `array @ self` to `__rmatmul__`

    def __init__(self, X: Any, centre: Array) -> None:
        self._X = X
        self._centre = centre

    def __getitem__(self, key: tuple[slice, slice]) -> Centred:
        """`self[:, start:stop]`."""
        centre = self._centre[key[1]]
        return self if len(centre) == len(self._centre) else Centred(self._X[key], centre)

    def __matmul__(self, b: Array) -> Array:
        """X·b − cᵀb, for b of shape (d,) or (d, S)."""
        return times(self._X, b) - self._centre @ b

    def __rmatmul__(self, a: Array) -> Array:
        """a·X − (a·1)cᵀ, for a of shape (n,) or (S, n)."""
        return a @ self._X - np.multiply.outer(a.sum(axis=-1), self._centre)

    def cross(self, weights: Array, other: Centred) -> Array:
        """Its transpose times W times the other, which is Y − 1eᵀ. With w the weights, that is

        XᵀWY − (Xᵀw)eᵀ − c·wᵀ(Y − 1eᵀ).
        """
        raw = gram(self._X, weights, other._X)
        other_centred = raw - np.outer(weights @ self._X, other._centre)
        return other_centred - np.outer(self._centre, weights @ other)


def cross(A: Any, weights: Array, B: Any) -> Array:
    """AᵀWB, for two dense matrices or two that are `Centred`."""
    return A.cross(weights, B) if isinstance(A, Centred) else (A.T * weights) @ B


def gram_of(X: Any, weights: Array) -> Array:
    """XᵀWX, for weights that are not negative. It overwrites a dense X, with √W·X."""
    if isinstance(X, Centred):
        return X.cross(weights, X)
    root = np.multiply(X, np.sqrt(weights)[:, None], out=X)
    return root.T @ root


class Operator:
    """A fixed sparse matrix M, (m, k), that is applied many times to about `rows` vectors at once.

    It keeps only the span of columns that are not all zeros, and those dense where that is quicker.
    """

    def __init__(self, M: Any, rows: float = 1) -> None:
        self._span = slice(M.indices.min(), M.indices.max() + 1) if M.nnz else slice(0)
        self._M = M[:, self._span]
        sparse_cost = _CALL_COST + (_ENTRY_COST + _USE_COST * rows) * self._M.nnz
        self._dense = self._M.shape[0] * self._M.shape[1] < sparse_cost
        self._transposed = self._M.T.toarray("C") if self._dense else self._M.T.tocsr()

    def times(self, x: Array) -> Array:
        """x·Mᵀ, (rows, m), for x of shape (rows, k)."""
        used = x[:, self._span].astype(self._transposed.dtype, copy=False)
        return used @ self._transposed if self._dense else _apply_to_rows(self._M, used)

    def add_transposed(self, y: Array, out: Array) -> None:
        """Add y·M to `out`, which is (rows, k), for y of shape (rows, m)."""
        if self._dense:
            out[:, self._span] += y @ self._transposed.T
        else:
            out[:, self._span] += _apply_to_rows(self._transposed, y)


def _apply_to_rows(M: Any, x: Array) -> Array:
    """x·Mᵀ, for a sparse M."""
    if len(x) > _MOST_SEPARATE:
        return (M @ x.T).T
    return np.array([M @ row for row in x])
