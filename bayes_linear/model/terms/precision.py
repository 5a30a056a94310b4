"""A latent term's prior at given scales, and its diagonal block of the Cholesky factor.

Each level's effects are b = Λ·u, and u ~ N(0, K⁻¹) over the levels. With H the information that a
level's rows have about b, the block is R, for which RᵀR = ΛᵀHΛ + K. Λ may be singular, as it is
where a τ is 0 (Bates, Mächler, Bolker and Walker 2015).

Arrays have any leading axes, one for each set of scales, and the J levels last. So effects are
(..., q, J), and w columns of them (..., q, w, J).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array


@dataclass(frozen=True, eq=False)
class Precision:
    """Of independent levels, for which K = I."""

    root: Array  # Λ, lower triangular, (..., q, q)

    def of_levels(self, levels: Any) -> Precision:
        """They must not depend on any level that is left out."""
        return self

    def innovations(self, u: Array) -> Array:
        """The standard normal e that make u."""
        return u

    def bands(self) -> tuple[Any, Any]:
        """K's diagonal, and what is left of it in each row."""
        return 1.0, 0.0

    @property
    def log_det(self) -> Any:
        """½·log|K|."""
        return 0.0

    def log_density(self, u: Array) -> Any:
        return self.log_det - np.vecdot(e := self.innovations(u), e).sum(axis=-1) / 2

    def gradient(self, u: Array) -> Array:
        """Of that: −K·u."""
        return -u

    def matrix(self, J: int) -> Any:
        """Q, the sparse precision of b, level by level."""
        from scipy import sparse

        diagonal, left = (np.broadcast_to(band, J) for band in self.bands())
        K = sparse.diags_array([left[1:], diagonal, left[1:]], offsets=[-1, 0, 1]).tocsr()
        K.eliminate_zeros()
        inverse = np.linalg.inv(self.root)
        return sparse.kron(K, inverse.T @ inverse, "csr")


@dataclass(frozen=True, eq=False)
class Markov(Precision):
    """uⱼ = aⱼ·uⱼ₋₁ + sⱼ·eⱼ, with one effect to a level, so K is tridiagonal.

    `a` and `s` are (..., kinds of step), and `steps` has the kind of each level's. Kind 0 starts
    a chain, with a = 0.
    """

    a: Array
    s: Array
    steps: Any

    def of_levels(self, levels: Any) -> Markov:
        return replace(self, steps=self.steps[levels])

    def innovations(self, u: Array) -> Array:
        a, s = (x[..., None, self.steps] for x in (self.a, self.s))
        return (u - a * np.roll(u, 1, axis=-1)) / s

    def bands(self) -> tuple[Array, Array]:
        following = ((self.a / self.s) ** 2).take(np.roll(self.steps, -1), axis=-1)
        diagonal = (self.s**-2).take(self.steps, axis=-1) + following
        return diagonal, (-self.a / self.s**2).take(self.steps, axis=-1)

    @property
    def log_det(self) -> Any:
        return -np.log(self.s) @ np.bincount(self.steps, minlength=self.s.shape[-1])

    def gradient(self, u: Array) -> Array:
        scaled = self.innovations(u) / self.s[..., None, self.steps]
        return np.roll(self.a[..., None, self.steps] * scaled, -1, axis=-1) - scaled
