"""HMC's mass matrix, which is learnt while tuning from positions and their gradients.

The inverse mass matrix is Σ = R·Rᵀ. With a standard normal momentum p, the position moves along
R·p, and the momentum along Rᵀ·gradient.

Let X be the covariance of the positions that the chains visited, and G that of the gradients there.
Σ is chosen so that both are the same once they are rescaled by it: Σ·G·Σ = X. That minimises the
Fisher divergence from a standard normal, as in nutpie (Seyboldt and others). For a Gaussian of
covariance C the gradient is −C⁻¹·w, so G = C⁻¹·X·C⁻¹ and Σ = C, however little the chains moved.

Arrays have a row for each of S chains.
"""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.sparse import Operator


class MassMatrix(Protocol):
    def velocity(self, momentum: Array) -> Array:
        """R·p."""

    def force(self, gradient: Array) -> Array:
        """Rᵀ·gradient."""

    def project(self, vectors: Array) -> Array:
        """What `refitted` needs of some positions or gradients: k numbers of each, (S, k)."""

    def refitted(self, positions: Array, gradients: Array) -> Self:
        """From projected ones, (..., k)."""


@dataclass(frozen=True, eq=False)
class SubspaceMassMatrix:
    """The identity, but for k directions: R = I + Bᵀ·(`root` − I)·B.

    The rows of B are those directions, and are orthonormal. `root` is (k, k).
    """

    B: Operator
    root: Array

    @staticmethod
    def of(directions: Any, sds: Any) -> "SubspaceMassMatrix":
        """From a sparse B, and the sd along each of its rows."""
        return SubspaceMassMatrix(Operator(directions), np.diag(sds))

    def velocity(self, momentum: Array) -> Array:
        return self._times(momentum, self.root.T)

    def force(self, gradient: Array) -> Array:
        return self._times(gradient, self.root)

    def project(self, vectors: Array) -> Array:
        return self.B.times(vectors)

    def refitted(self, positions: Array, gradients: Array) -> Self:
        k = len(self.root)
        X = _covariance(np.linalg.solve(self.root, positions.reshape(-1, k).T))
        G = _covariance(self.root.T @ gradients.reshape(-1, k).T)
        # With G = L·Lᵀ, the solution of Σ·G·Σ = X is L⁻ᵀ·(Lᵀ·X·L)^½·L⁻¹.
        L = np.linalg.cholesky(G)
        values, vectors = np.linalg.eigh(L.T @ X @ L)
        change = np.linalg.solve(L.T, vectors * values**0.25)
        return replace(self, root=self.root @ change)

    def _times(self, vectors: Array, matrix: Array) -> Array:
        projected = self.B.times(vectors)
        product = vectors.copy()
        self.B.add_transposed(projected @ matrix - projected, product)
        return product


def _covariance(points: Array) -> Array:
    """Of points, (k, count), in the units of the last mass matrix.

    It is given k/2 points' worth of the identity. Added to both X and G, that leaves the mass
    matrix as it was in any direction of which the points say little.
    """
    k, count = points.shape
    return np.cov(points, bias=True) + np.eye(k) * k / (2 * count)


def gaussian_gradients(positions: Array) -> Array:
    """Those of a Gaussian fitted to the positions, (..., k). With them, Σ is its covariance."""
    points = positions.reshape(-1, positions.shape[-1])
    deviations = points - points.mean(axis=0)
    return -len(points) * np.linalg.pinv(deviations).T.reshape(positions.shape)


@dataclass(frozen=True, eq=False)
class DiagonalMassMatrix:
    """R = diag(`sds`), for so many coordinates that a dense matrix would cost more than it gave."""

    sds: Array

    def velocity(self, momentum: Array) -> Array:
        return momentum * self.sds

    def force(self, gradient: Array) -> Array:
        return gradient * self.sds

    def project(self, vectors: Array) -> Array:
        return vectors

    def refitted(self, positions: Array, gradients: Array) -> Self:
        X = _variances(positions / self.sds)
        G = _variances(gradients * self.sds)
        return replace(self, sds=self.sds * (X / G) ** 0.25)


def _variances(points: Array) -> Array:
    """As `_covariance`, for each coordinate by itself. The points are (..., k)."""
    points = points.reshape(-1, points.shape[-1])
    return points.var(axis=0) + 1 / (2 * len(points))
