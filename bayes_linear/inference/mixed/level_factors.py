"""A latent term's diagonal block of the Cholesky factor, at many sets of scales at once.

Each level's effects are b = Λ·u, and u ~ N(0, K⁻¹) over the levels. With H the information that a
level's rows have about b, the block is R, for which RᵀR = ΛᵀHΛ + K. Λ may be singular, as it is
where a τ is 0 (Bates, Mächler, Bolker and Walker 2015).

Arrays have any leading axes, one for each set of scales, and the J levels last. So effects are
(..., q, J), and w columns of them (..., q, w, J).
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg import lapack

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.sparse import as_csr, dense
from bayes_linear.model.terms.precision import Markov, Precision


def factorise(prior: Precision, H: Array, period: int = 0) -> LevelFactor | ChainFactor:
    """R, from H, (..., q, q, J). With a `period`, the levels are like chains of that length."""
    if not isinstance(prior, Markov):
        return LevelFactor(prior.root, H)
    if not period:
        return ChainFactor(prior, H)
    return RepeatedFactor(prior.of_levels(slice(period)), H[..., :period], H.shape[-1] // period)


def colour(prior: Precision, e: Array) -> Array:
    """Columns of u with the covariance K⁻¹, from standard normal ones, which it may overwrite."""
    if not isinstance(prior, Markov):
        return e
    return ChainFactor(prior, np.zeros((1, 1, len(prior.steps)))).backward(e)


def times(matrix: Array, values: Array) -> Array:
    """matrix @ values, which for a 1 × 1 matrix is several times quicker as a plain product."""
    return matrix * values if matrix.shape[-1] == 1 else matrix @ values


def times_columns(matrix: Array, values: Array) -> Array:
    """`times` for (..., q, w, J)."""
    q, w, J = values.shape[-3:]
    if q == 1:
        return matrix[..., None] * values
    found = matrix @ values.reshape(*values.shape[:-3], q, w * J)
    return found.reshape(*found.shape[:-1], w, J)


def block_diagonal(blocks: Array) -> Any:
    """The sparse matrix of (q, q, J)."""
    q, _, J = blocks.shape
    columns = np.repeat(np.arange(J * q).reshape(J, 1, q), q, axis=1).ravel()
    entries = blocks.transpose(2, 0, 1).ravel()
    return as_csr((entries, columns, np.arange(J * q + 1) * q), shape=(J * q, J * q))


class LevelFactor:
    """Each level's q × q Cholesky factor, all at once."""

    def __init__(self, root: Array, H: Array) -> None:
        R = times(root.mT[..., None, :, :], times_columns(root.mT, H))
        for a in range(q := root.shape[-1]):
            R[..., a, a, :] += 1
            for c in range(a):
                R[..., a, a:, :] -= R[..., c, a, None, :] * R[..., c, a:, :]
            np.reciprocal(np.sqrt(R[..., a, a, :]), out=R[..., a, a, :])
            R[..., a, a + 1 :, :] *= R[..., a, a, None, :]
        self._R = R[..., None, :]  # its upper triangle, with the diagonal inverted
        self._root, self._q = root, q

    @property
    def log_det(self) -> Any:
        return -sum(np.log(self._R[..., a, a, 0, :]).sum(axis=-1) for a in range(self._q))

    def forward(self, v: Array) -> Array:
        """R⁻ᵀ·v, for columns v, which it may overwrite."""
        for a in range(self._q):
            for c in range(a):
                v[..., a, :, :] -= self._R[..., c, a, :, :] * v[..., c, :, :]
            v[..., a, :, :] *= self._R[..., a, a, :, :]
        return v

    def backward(self, v: Array) -> Array:
        """R⁻¹·v, likewise."""
        for a in reversed(range(self._q)):
            for c in range(a + 1, self._q):
                v[..., a, :, :] -= self._R[..., a, c, :, :] * v[..., c, :, :]
            v[..., a, :, :] *= self._R[..., a, a, :, :]
        return v

    def whiten(self, C: Array) -> Array:
        """R⁻ᵀΛᵀ·C, for columns C."""
        return self.forward(times_columns(self._root.mT, C))

    def whiten_sparse(self, C: Any) -> Any:
        """The same at one set of scales, for a sparse C of J·q rows."""
        return block_diagonal(self.forward(self._by_level(self._root.T))) @ C

    def variances(self, targets: Array) -> Array:
        """(..., w, J): those of tᵀu in each level, for the columns t of `targets`, (..., q, w)."""
        return (self.forward(self._by_level(targets)) ** 2).sum(axis=-3)

    def probes(self) -> Array:
        """Columns y for which, level by level, (R⁻¹y)(R⁻¹y)ᵀ sums to the covariance of u."""
        return np.eye(self._q)[..., None]

    def _by_level(self, matrix: Array) -> Array:
        return matrix[..., None].repeat(self._R.shape[-1], axis=-1)


class ChainFactor:
    """As `LevelFactor`, for a tridiagonal matrix L·D·Lᵀ, so that R = √D·Lᵀ.

    To LAPACK all the sets of scales are one long matrix, since each begins with a chain's start.
    """

    def __init__(self, prior: Markov, H: Array) -> None:
        self._tau = np.minimum(prior.root[..., None], 1e100)  # an overflow would spoil every set
        diagonal, left = prior.bands()
        # A curvature can be negative. One that is so only by rounding would spoil every set too.
        own = np.where(-1e-9 * np.abs(H).max() > H, H, np.maximum(H, 0))[..., 0, 0, :]
        diagonal = self._tau[..., 0, 0] ** 2 * own + diagonal
        left = np.broadcast_to(left, diagonal.shape).ravel()
        D, below, _ = lapack.dpttrf(diagonal.ravel(), left[1:] if left.size > 1 else left, True)
        self._inverse_root = 1 / np.sqrt(D.reshape(diagonal.shape))[..., None, None, :]
        self._band = np.zeros((2, len(D)), order="F")  # whose first row LAPACK takes for ones
        self._band[1, : len(below)] = below

    @property
    def log_det(self) -> Any:
        return -np.log(self._inverse_root).sum(axis=(-3, -2, -1))

    def forward(self, v: Array) -> Array:
        return self._substitute(self._band, v, "N") * self._inverse_root

    def backward(self, v: Array) -> Array:
        return self._substitute(self._band, v * self._inverse_root, "T")

    def whiten(self, C: Array) -> Array:
        return self.forward(self._tau * C)

    def whiten_sparse(self, C: Any) -> Array:
        return self.whiten(dense(C).T[None])[0].T

    def variances(self, targets: Array) -> Array:
        """Vⱼ = 1/Dⱼ + Lⱼ₊₁,ⱼ²·Vⱼ₊₁ (Takahashi, Fagan and Chen 1973)."""
        return (
            targets.mT**2
            * self._substitute(-(self._band**2), self._inverse_root**2, "T")[..., 0, :, :]
        )

    def probes(self) -> Array:
        """R times the sds."""
        sd = np.sqrt(self.variances(np.ones((1, 1))))
        return (sd + self._band[1] * np.roll(sd, -1)) / self._inverse_root

    @staticmethod
    def _substitute(band: Array, v: Array, transposed: str) -> Array:
        if not v.size:  # SciPy's wrapper writes out of bounds if there is no column
            return v
        J, size = v.shape[-1], band.shape[1]
        columns = v.reshape(size // J, -1, J).swapaxes(0, 1).reshape(-1, size)
        solved = lapack.dtbtrs(band, columns.T, "L", transposed, "U")[0]
        return solved.T.reshape(-1, size // J, J).swapaxes(0, 1).reshape(v.shape)


class RepeatedFactor(ChainFactor):
    """Of many short chains that are all like the one given, as a balanced panel's series are.

    They share one R, whose inverse serves them all in a product of matrices. They share their
    `variances` too, which are given for one.
    """

    def __init__(self, prior: Markov, H: Array, count: int) -> None:
        super().__init__(prior, H)
        unit = np.ones_like(self._inverse_root) * np.eye(H.shape[-1])
        self._inverse, self._count = super().forward(unit), count  # R⁻¹, (..., 1, T, T)

    @property
    def log_det(self) -> Any:
        return self._count * super().log_det

    def forward(self, v: Array) -> Array:
        return self._each(v, self._inverse)

    def backward(self, v: Array) -> Array:
        return self._each(v, self._inverse.mT)

    def whiten(self, C: Array) -> Array:
        return self._each(C, self._tau * self._inverse)

    def probes(self) -> Array:
        return np.tile(super().probes(), self._count)

    @staticmethod
    def _each(v: Array, matrix: Array) -> Array:
        *sets, columns, J = v.shape
        T = matrix.shape[-1]
        found = v.reshape(*sets, columns * J // T, T) @ matrix
        return found.reshape(*found.shape[:-2], columns, J)
