"""The prior of a latent term's effects at given scales.

Each of J levels has q effects b = Λ·u, and over the levels u ~ N(0, K⁻¹). Λ carries the sds and
the correlations within a level. It may be singular, as it is where an sd is 0, and that is why the
solvers work in u (Bates, Mächler, Bolker and Walker 2015). K carries the dependence between levels.

Arrays have any leading axes, one for each set of scales, and the levels last: u is (..., q, J).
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
        """The prior of some levels, which must not depend on any that is left out."""
        return self

    def of_first_set(self) -> Precision:
        """From leading axes (S, sets) to (S, 1)."""
        return replace(self, root=self.root[:, :1])

    def innovations(self, u: Array) -> Array:
        """The independent standard normals e that make u, so that uᵀKu = eᵀe."""
        return u

    def bands(self) -> tuple[Any, Any]:
        """K's diagonal, and the entry to the left of it in each row: numbers, or (..., J)."""
        return 1.0, 0.0

    @property
    def log_det(self) -> Any:
        """½·log|K|."""
        return 0.0

    @property
    def variance_of_mean(self) -> Any:
        """J·τ²/(1ᵀK1), where τ is the sd of each level's first effect.

        That is J times the variance of the best estimate of a shift that all those effects share.
        """
        return self.root[..., 0, 0] ** 2

    def log_density(self, u: Array) -> Any:
        """½·log|K| − ½·uᵀKu, which lacks only the term in 2π."""
        e = self.innovations(u)
        return self.log_det - np.vecdot(e, e).sum(axis=-1) / 2

    def gradient(self, u: Array) -> Array:
        """The gradient of that, −K·u."""
        return -u

    def matrix(self, J: int) -> Any:
        """At one set of scales, the sparse precision of b level by level: K ⊗ (ΛΛᵀ)⁻¹."""
        from scipy import sparse

        diagonal, left = (np.broadcast_to(band, J) for band in self.bands())
        K = sparse.diags_array([left[1:], diagonal, left[1:]], offsets=[-1, 0, 1]).tocsr()
        K.eliminate_zeros()
        inverse = np.linalg.inv(self.root)
        return sparse.kron(K, inverse.T @ inverse, "csr")


@dataclass(frozen=True, eq=False)
class Markov(Precision):
    """Of levels that follow each other, with one effect each: uⱼ = aⱼ·uⱼ₋₁ + sⱼ·eⱼ.

    K is then tridiagonal, with Kⱼⱼ = 1/sⱼ² + (aⱼ₊₁/sⱼ₊₁)² and Kⱼ,ⱼ₋₁ = −aⱼ/sⱼ².

    Most series have few different gaps, so a and s are kept once for each kind of step. Kind 0
    starts a series, with a = 0. The first level is of that kind, so rolling the last level round
    to stand before it does no harm.
    """

    a: Array  # (..., kinds of step)
    s: Array
    steps: Any  # (J,): the kind of step that leads to each level

    def of_levels(self, levels: Any) -> Markov:
        return replace(self, steps=self.steps[levels])

    def of_first_set(self) -> Markov:
        return replace(self, root=self.root[:, :1], a=self.a[:, :1], s=self.s[:, :1])

    def innovations(self, u: Array) -> Array:
        previous = np.roll(u, 1, axis=-1)
        return (u - self._by_level(self.a) * previous) / self._by_level(self.s)

    def bands(self) -> tuple[Array, Array]:
        from_next = ((self.a / self.s) ** 2).take(np.roll(self.steps, -1), axis=-1)
        diagonal = (self.s**-2).take(self.steps, axis=-1) + from_next
        left = (-self.a / self.s**2).take(self.steps, axis=-1)
        return diagonal, left

    @property
    def log_det(self) -> Any:
        return -np.log(self.s) @ np.bincount(self.steps, minlength=self.s.shape[-1])

    @property
    def variance_of_mean(self) -> Any:
        share_of_steps = np.bincount(self.steps, minlength=self.s.shape[-1]) / len(self.steps)
        return self.root[..., 0, 0] ** 2 / (((1 - self.a) / self.s) ** 2 @ share_of_steps)

    def gradient(self, u: Array) -> Array:
        scaled = self.innovations(u) / self._by_level(self.s)
        return np.roll(self._by_level(self.a) * scaled, -1, axis=-1) - scaled

    def _by_level(self, values: Array) -> Array:
        """From (..., kinds of step) to (..., 1, J)."""
        return values[..., None, self.steps]
