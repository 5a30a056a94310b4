"""Design matrices that are mostly zeros, held as SciPy's CSR arrays without repeated entries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linear.arrays import Array


@dataclass(frozen=True, eq=False)
class NamedMatrix:
    """A sparse X whose columns have names of their own."""

    matrix: Any
    names: tuple[str, ...]


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def as_csr(*arguments: Any, **options: Any) -> Any:
    from scipy.sparse import csr_array

    return csr_array(*arguments, **options)


def dense(X: Any) -> Array:
    return X.toarray(order="F") if is_sparse(X) else X


def for_pytensor(X: Any) -> Any:
    """It knows only SciPy's older class."""
    from scipy.sparse import csr_matrix

    return csr_matrix(X) if is_sparse(X) else X


def stacked(parts: Sequence[Any]) -> Any:
    """One below another."""
    if not any(map(is_sparse, parts)):
        return np.concatenate(parts)
    from scipy.sparse import vstack

    return vstack(list(map(as_csr, parts)), format="csr")


def side_by_side(*parts: Any) -> Any:
    from scipy.sparse import hstack

    return hstack(list(map(as_csr, parts)), format="csr")


def times(X: Any, b: Any) -> Any:
    """X @ b. SciPy would copy all of a matrix b, though a few rows of X need little of it."""
    if not is_sparse(X) or b.ndim == 1:
        return X @ b
    used, places = np.unique(X.indices, return_inverse=True)
    return as_csr((X.data, places, X.indptr), shape=(X.shape[0], len(used))) @ b[used]


def scaled_rows(X: Any, weights: Array) -> Any:
    """WX."""
    return as_csr((X.data * weights.repeat(np.diff(X.indptr)), X.indices, X.indptr), X.shape)


def gram(X: Any, weights: Array, other: Any) -> Array:
    """Xᵀ·W·other, which is dense."""
    return (X.T.tocsr() @ scaled_rows(other, weights)).toarray()


def shifted(X: Any, centre: Array) -> tuple[Any, Array]:
    """X less `centre` in the columns that are mostly filled, and what is left of `centre`.

    No other column is far from zero beside its own spread, so its sums lose no digits.
    """
    n, d = X.shape
    filled = (np.bincount(X.indices, minlength=d) > n / 2) & (centre != 0)
    if not len(places := np.flatnonzero(filled)):
        return X, centre
    entries = np.tile(centre[places], n), np.tile(places, n), np.arange(n + 1) * len(places)
    return X - as_csr(entries, shape=(n, d)), np.where(filled, 0.0, centre)


class Centred:
    """X − centre for a sparse X, as far as products and choices of columns go."""

    __array_ufunc__ = None  # so that NumPy leaves `array @ self` to us

    def __init__(self, X: Any, centre: Array) -> None:
        self._X, self._centre = X, centre

    def __getitem__(self, key: tuple[slice, slice]) -> "Centred":
        centre = self._centre[key[1]]
        return self if len(centre) == len(self._centre) else Centred(self._X[key], centre)

    def __matmul__(self, b: Array) -> Array:
        return times(self._X, b) - self._centre @ b

    def __rmatmul__(self, a: Array) -> Array:
        return a @ self._X - np.multiply.outer(a.sum(axis=-1), self._centre)

    def cross(self, weights: Array, other: "Centred") -> Array:
        """(X − centre)ᵀ·W·(the other's)."""
        sums = weights @ self._X
        found = gram(self._X, weights, other._X) - np.outer(sums, other._centre)
        return found - np.outer(self._centre, weights @ other)


def cross(A: Any, weights: Array, B: Any) -> Array:
    """AᵀWB, of centred columns."""
    return A.cross(weights, B) if isinstance(A, Centred) else (A.T * weights) @ B


def gram_of(X: Any, weights: Array) -> Array:
    """`cross` of X with itself, for weights that are not negative. It overwrites a dense X."""
    if isinstance(X, Centred):
        return X.cross(weights, X)
    root = np.multiply(X, np.sqrt(weights)[:, None], out=X)
    return root.T @ root


class Operator:
    """A fixed sparse matrix M that is applied many times, to so many `rows` of an array.

    It keeps only the span of columns that are not 0, and those dense where that is quicker.
    """

    def __init__(self, M: Any, rows: float = 1) -> None:
        self._span = slice(M.indices.min(), M.indices.max() + 1) if M.nnz else slice(0)
        M = M[:, self._span]
        self._dense = M.shape[0] * M.shape[1] < (3 + 2 * rows) * M.nnz + 10_000
        self._M, self._transposed = M, M.T.toarray("C") if self._dense else M.T.tocsr()

    def times(self, x: Array) -> Array:
        """x·Mᵀ."""
        own = x[:, self._span].astype(self._transposed.dtype, copy=False)
        return own @ self._transposed if self._dense else _by_rows(self._M, own)

    def add_transposed(self, y: Array, out: Array) -> None:
        """out += y·M."""
        out[:, self._span] += (
            y @ self._transposed.T if self._dense else _by_rows(self._transposed, y)
        )


def _by_rows(M: Any, x: Array) -> Array:
    """x·Mᵀ. SciPy's product with a matrix pays only from several columns."""
    return (M @ x.T).T if len(x) > 4 else np.array([M @ row for row in x])
