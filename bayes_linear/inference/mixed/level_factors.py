"""One latent term's block on the diagonal of the Cholesky factor, at many sets of scales at once.

The term has J levels of q effects. Each level's effects are b = Λ·u, and u ~ N(0, K⁻¹) over the
levels. With H the information that each level's rows have about b, the block is the upper
triangular R for which

    RᵀR = ΛᵀHΛ + K.

Λ is never inverted, so an sd may be 0 (Bates, Mächler, Bolker and Walker 2015). There are three
forms, which have the same methods:

- `LevelFactor`, for independent levels. K is the identity, and R has a q × q block for each level.
- `ChainFactor`, for a series. q is 1 and K is tridiagonal, so R is bidiagonal.
- `RepeatedFactor`, for many short series that are all alike, and so share one R.

Arrays may have leading axes for the sets of scales, and have the levels last. So H is
(..., q, q, J), effects are (..., q, J), and w columns of effects are (..., q, w, J).
"""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.sparse import as_csr, dense
from bayes_linear.model.terms.precision import Markov, Precision

_LARGEST_SD = 1e100  # whose square is still far from overflow
_ROUNDING = 1e-9  # of the largest H: a negative H that is smaller than this is taken for 0


def factorise(prior: Precision, H: Array, period: int = 0) -> LevelFactor | ChainFactor:
    """R. A `period` says that the levels are series of that length, which are all alike."""
    if not isinstance(prior, Markov):
        return LevelFactor(prior.root, H)
    if not period:
        return ChainFactor(prior, H)
    first_series = prior.of_levels(slice(period))
    return RepeatedFactor(first_series, H[..., :period], H.shape[-1] // period)


def colour(prior: Precision, e: Array) -> Array:
    """Columns of u with the covariance K⁻¹, from standard normal ones, which it may overwrite."""
    if not isinstance(prior, Markov):
        return e
    no_information = np.zeros((1, 1, len(prior.steps)))
    return ChainFactor(prior, no_information).backward(e)


def times(matrix: Array, values: Array) -> Array:
    """matrix @ values, which for a 1 × 1 matrix is several times quicker as a plain product."""
    return matrix * values if matrix.shape[-1] == 1 else matrix @ values


def times_columns(matrix: Array, columns: Array) -> Array:
    """A (..., q, q) matrix times each level of each column, (..., q, w, J)."""
    *sets, q, w, J = columns.shape
    if q == 1:
        return matrix[..., None] * columns
    product = matrix @ columns.reshape(*sets, q, w * J)
    return product.reshape(*product.shape[:-1], w, J)


def block_diagonal(blocks: Array) -> Any:
    """The sparse (J·q, J·q) matrix that has these blocks, (q, q, J), on its diagonal."""
    q, _, J = blocks.shape
    entries = blocks.transpose(2, 0, 1).ravel()
    columns = np.repeat(np.arange(J * q).reshape(J, 1, q), q, axis=1).ravel()
    row_starts = np.arange(J * q + 1) * q
    return as_csr((entries, columns, row_starts), shape=(J * q, J * q))


class LevelFactor:
    """Each level's q × q factor of ΛᵀHΛ + I. `root` is Λ.

    q is small and J is large. So the textbook's loops over the entries are written out, and each
    step serves every level.
    """

    def __init__(self, root: Array, H: Array) -> None:
        q = root.shape[-1]
        R = times(root.mT[..., None, :, :], times_columns(root.mT, H))  # ΛᵀHΛ, to begin with
        for i in range(q):
            R[..., i, i, :] += 1
            for above in range(i):
                R[..., i, i:, :] -= R[..., above, i, None, :] * R[..., above, i:, :]
            np.reciprocal(np.sqrt(R[..., i, i, :]), out=R[..., i, i, :])
            R[..., i, i + 1 :, :] *= R[..., i, i, None, :]
        # (..., q, q, 1, J). Above the diagonal is R, on it 1/R, and below it nothing of use.
        self._R = R[..., None, :]
        self._root = root
        self._q = q

    def of_first_set(self) -> Self:
        """From leading axes (S, sets) to (S, 1)."""
        first = copy.copy(self)
        first._R, first._root = self._R[:, :1], self._root[:, :1]
        return first

    @property
    def log_det(self) -> Any:
        """log|R|, for each set of scales."""
        return -sum(np.log(self._R[..., i, i, 0, :]).sum(axis=-1) for i in range(self._q))

    def forward(self, v: Array) -> Array:
        """R⁻ᵀ·v, for columns v, which it may overwrite."""
        for i in range(self._q):
            for earlier in range(i):
                v[..., i, :, :] -= self._R[..., earlier, i, :, :] * v[..., earlier, :, :]
            v[..., i, :, :] *= self._R[..., i, i, :, :]
        return v

    def backward(self, v: Array) -> Array:
        """R⁻¹·v, for columns v, which it may overwrite."""
        for i in reversed(range(self._q)):
            for later in range(i + 1, self._q):
                v[..., i, :, :] -= self._R[..., i, later, :, :] * v[..., later, :, :]
            v[..., i, :, :] *= self._R[..., i, i, :, :]
        return v

    def whiten(self, C: Array) -> Array:
        """R⁻ᵀΛᵀ·C, for columns C."""
        return self.forward(times_columns(self._root.mT, C))

    def whiten_sparse(self, C: Any) -> Any:
        """R⁻ᵀΛᵀ·C at one set of scales, for a sparse C of J·q rows."""
        return block_diagonal(self.forward(self._for_each_level(self._root.T))) @ C

    def variances(self, targets: Array) -> Array:
        """The variance of tᵀu in each level, (..., w, J), for the columns t of (..., q, w)."""
        return (self.forward(self._for_each_level(targets)) ** 2).sum(axis=-3)

    def probes(self) -> Array:
        """q columns y for which, within each level, Σ (R⁻¹y)(R⁻¹y)ᵀ is the covariance of u."""
        return np.eye(self._q)[..., None]

    def _for_each_level(self, matrix: Array) -> Array:
        return matrix[..., None].repeat(self._R.shape[-1], axis=-1)


class ChainFactor:
    """The factor of τ²H + K, where τ is the series' sd. The methods are those of `LevelFactor`.

    LAPACK gives the tridiagonal matrix as E·D·Eᵀ, with D diagonal, and E bidiagonal with ones on
    its diagonal. So R = √D·Eᵀ. All the sets of scales go to it as one long matrix, which is right
    because the first time of each follows no other. But a failure in one set would spoil them all.
    """

    def __init__(self, prior: Markov, H: Array) -> None:
        self._tau = np.minimum(prior.root[..., None], _LARGEST_SD)
        truly_negative = -_ROUNDING * np.abs(H).max() > H
        information = np.where(truly_negative, H, np.maximum(H, 0))[..., 0, 0, :]
        K_diagonal, K_below = prior.bands()
        diagonal = self._tau[..., 0, 0] ** 2 * information + K_diagonal
        below = np.broadcast_to(K_below, diagonal.shape).ravel()
        if below.size > 1:  # the first row has no such entry, but SciPy refuses an empty array
            below = below[1:]
        D, E_below, _ = lapack.dpttrf(diagonal.ravel(), below, True)
        self._inverse_root_D = 1 / np.sqrt(D.reshape(diagonal.shape))[..., None, None, :]
        self._E = np.zeros((2, len(D)), order="F")  # as a band, whose diagonal LAPACK does not read
        self._E[1, : len(E_below)] = E_below

    def of_first_set(self) -> Self:
        first = copy.copy(self)
        first._tau, first._inverse_root_D = self._tau[:, :1], self._inverse_root_D[:, :1]
        S, sets = self._inverse_root_D.shape[:2]
        first._E = self._E.T.reshape(S, sets, -1, 2)[:, 0].reshape(-1, 2).T
        return first

    @property
    def log_det(self) -> Any:
        return -np.log(self._inverse_root_D).sum(axis=(-3, -2, -1))

    def forward(self, v: Array) -> Array:
        return _solve_bidiagonal(self._E, v, transposed=False) * self._inverse_root_D

    def backward(self, v: Array) -> Array:
        return _solve_bidiagonal(self._E, v * self._inverse_root_D, transposed=True)

    def whiten(self, C: Array) -> Array:
        return self.forward(self._tau * C)

    def whiten_sparse(self, C: Any) -> Array:
        """The result is dense, because substitution carries each entry along the whole series."""
        return self.whiten(dense(C).T[None])[0].T

    def variances(self, targets: Array) -> Array:
        """By Vⱼ = 1/Dⱼ + Eⱼ₊₁,ⱼ²·Vⱼ₊₁ (Takahashi, Fagan and Chen 1973), a bidiagonal system."""
        V = _solve_bidiagonal(-(self._E**2), self._inverse_root_D**2, transposed=True)
        return targets.mT**2 * V[..., 0, :, :]

    def probes(self) -> Array:
        """The one column R·s, where s has the sd of each u. Then R⁻¹y is s itself."""
        s = np.sqrt(self.variances(np.ones((1, 1))))
        return (s + self._E[1] * np.roll(s, -1)) / self._inverse_root_D


def _solve_bidiagonal(band: Array, v: Array, *, transposed: bool) -> Array:
    """E⁻¹·v or E⁻ᵀ·v, for columns v. The band of E has all the sets of scales end to end."""
    if not v.size:  # SciPy's wrapper writes out of bounds if there is no column
        return v
    J = v.shape[-1]
    sets = band.shape[1] // J
    columns = v.reshape(sets, -1, J).swapaxes(0, 1).reshape(-1, sets * J)
    solved, _ = lapack.dtbtrs(band, columns.T, "L", "T" if transposed else "N", "U")
    return solved.T.reshape(-1, sets, J).swapaxes(0, 1).reshape(v.shape)


class RepeatedFactor(ChainFactor):
    """For `count` series of T times, which are all like the one given, as in a balanced panel.

    The dense inverse of their one R serves them all in a product of matrices. They share their
    `variances` too, which are given for one series.
    """

    def __init__(self, prior: Markov, H: Array, count: int) -> None:
        super().__init__(prior, H)
        identity = np.ones_like(self._inverse_root_D) * np.eye(H.shape[-1])
        self._inverse = super().forward(identity)  # R⁻¹, (..., 1, T, T)
        self._count = count

    def of_first_set(self) -> Self:
        first = super().of_first_set()
        first._inverse = self._inverse[:, :1]
        return first

    @property
    def log_det(self) -> Any:
        return self._count * super().log_det

    def forward(self, v: Array) -> Array:
        return _each_series_times(v, self._inverse)

    def backward(self, v: Array) -> Array:
        return _each_series_times(v, self._inverse.mT)

    def whiten(self, C: Array) -> Array:
        return _each_series_times(C, self._tau * self._inverse)

    def probes(self) -> Array:
        return np.tile(super().probes(), self._count)


def _each_series_times(v: Array, matrix: Array) -> Array:
    """Each series of each column of v, as a row of T numbers, times a T × T matrix."""
    *sets, w, J = v.shape
    T = matrix.shape[-1]
    product = v.reshape(*sets, w * J // T, T) @ matrix
    return product.reshape(*product.shape[:-2], w, J)
