"""Effects that vary by level: each level's are N(0, diag(τ)·R·diag(τ))."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.design.rows import GroupRows
from bayes_linear.priors import ScalePrior


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """The q effects of each of J levels, in `blocks` of so many correlated columns.

    The priors are on the effects of the columns less their `centre`. Their covariance is given by
    ψ: the τ that are inferred, then the partial correlations of `pairs`. In that order, φ is log τ
    and their inverse hyperbolic tangents. The methods take any leading axes.
    """

    name: str
    columns: tuple[str, ...]
    blocks: tuple[int, ...]
    centre: Array  # (q,); not 0 only for slopes in one block with the intercept
    sds: tuple[float | ScalePrior, ...]
    typical: Array  # (q,): the size of a large τ
    rows: Array  # (J,), counted by their weights
    checksum: float  # of which rows have which level

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @cached_property
    def inferred(self) -> dict[int, ScalePrior]:
        return {j: sd for j, sd in enumerate(self.sds) if isinstance(sd, ScalePrior)}

    @cached_property
    def known(self) -> Array:
        """Each τ that is known, and 1 for the others."""
        return np.array([1.0 if isinstance(sd, ScalePrior) else sd for sd in self.sds])

    @cached_property
    def spans(self) -> list[range]:
        return list(itertools.starmap(range, itertools.pairwise(np.cumsum([0, *self.blocks]))))

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        return [pair for span in self.spans for pair in itertools.combinations(span, 2)]

    @property
    def size(self) -> int:
        """The length of ψ."""
        return len(self.inferred) + len(self.pairs)

    def block_of(self, j: int) -> range:
        return next(span for span in self.spans if j in span)

    def lkj(self, span: range) -> float:
        """The shape of a block's prior on R. Where every τ is flat, R is too."""
        flat = all(j in self.inferred and not self.inferred[j].proper for j in span)
        return 1.0 if flat else 2.0

    @cached_property
    def exponents(self) -> tuple[Array, Array]:
        """Of 1 − c² for each partial correlation c: in the density of R, and in that of φ."""
        found = [
            (self.lkj(span) - 1, self.lkj(span) + (span.stop - 2 - a) / 2)
            for span in self.spans
            for a, _ in itertools.combinations(span, 2)
        ]
        of_matrix, of_phi = np.reshape(found, (-1, 2)).T
        return of_matrix, of_phi

    @cached_property
    def uncentring(self) -> Array:
        """T, for which the reported effects are T·b, and the centred columns Z·T."""
        T = np.eye(len(self.columns))
        if self.centre.any():
            T[self.columns.index("Intercept")] -= self.centre
        return T

    @property
    def centring(self) -> Array:
        """The inverse of T."""
        return 2 * np.eye(len(self.columns)) - self.uncentring

    @cached_property
    def moved(self) -> list[bool]:
        """Which columns' effects are not the same at zero as at the centre."""
        return (self.uncentring != np.eye(len(self.columns))).any(axis=1).tolist()

    @cached_property
    def reported_sds(self) -> list[int]:
        """The columns whose sd at zero is not known."""
        return [j for j, moved in enumerate(self.moved) if moved or j in self.inferred]

    @cached_property
    def names(self) -> list[str]:
        """Of what `report` gives."""
        column = self.columns
        correlations = [f"cor({column[a]},{column[b]}|{self.name})" for a, b in self.pairs]
        return [*map(self.sd_name, self.reported_sds), *correlations]

    def sd_name(self, j: int) -> str:
        return f"sd({self.columns[j]}|{self.name})"

    def factors(self, psi: Array) -> tuple[Array, Array]:
        """Every τ, (..., q), and the Cholesky factor of R, (..., q, q)."""
        q, k = len(self.columns), len(self.inferred)
        L, left = np.zeros((*psi.shape[:-1], q, q)), np.ones((*psi.shape[:-1], q))
        for place, (a, b) in enumerate(self.pairs, k):
            L[..., b, a] = psi[..., place] * np.sqrt(left[..., b])
            left[..., b] *= 1 - psi[..., place] ** 2
        L[..., range(q), range(q)] = np.sqrt(left)
        tau = np.broadcast_to(self.known, left.shape).copy()
        tau[..., list(self.inferred)] = psi[..., :k]
        return tau, L

    def root(self, psi: Array) -> Array:
        """Λ, lower triangular (..., q, q), for which the centred effects' covariance is ΛΛᵀ."""
        tau, L = self.factors(psi)
        return tau[..., None] * L

    def standardised(self, psi: Array, effects: Array) -> Array:
        """The u of b = Λ·u, (..., J, q), from effects as they are reported. It is 0 where τ is."""
        tau, L = self.factors(psi)
        scaled = effects @ self.centring.T / np.where(tau > 0, tau, np.inf)[..., None, :]
        return scaled @ np.linalg.pinv(L).mT

    def log_prior(self, psi: Array, *, jacobian: bool) -> Any:
        """Up to a constant: the density of τ and R, or with the `jacobian` that of φ."""
        total, k = np.zeros(psi.shape[:-1]), len(self.inferred)
        for place, prior in enumerate(self.inferred.values()):
            total = total + prior.log_density(psi[..., place])
        if jacobian:
            total = total + np.log(psi[..., :k]).sum(axis=-1)
        used = (exponents := self.exponents[jacobian]) > 0
        return total + np.log1p(-(psi[..., k:][..., used] ** 2)) @ exponents[used]

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """ψ from its prior, (size, ·)."""
        sds = [prior.draw(rng, size) for prior in self.inferred.values()]
        partial = [2 * rng.beta(shape, shape, size) - 1 for shape in self.exponents[1]]
        return np.reshape([*sds, *partial], (self.size, size)).T

    def report(self, psi: Array) -> Array:
        """The sds and correlations at zero. A correlation with an effect that is 0 is NaN."""
        root = self.uncentring @ self.root(psi)
        sd = np.linalg.norm(root, axis=-1)
        with np.errstate(invalid="ignore"):
            root = root / sd[..., None]
        correlations = [
            np.vecdot(root[..., a, :], root[..., b, :])[..., None] for a, b in self.pairs
        ]
        return np.concatenate([sd[..., self.reported_sds], *correlations], axis=-1)

    def from_report(self, values: Array) -> Array:
        """The ψ that `report` was given."""
        q, k, lead = len(self.columns), len(self.reported_sds), values.shape[:-1]
        sd = np.tile(self.known, (*lead, 1))
        sd[..., self.reported_sds] = values[..., :k]
        R = np.tile(np.eye(q), (*lead, 1, 1))
        for place, (a, b) in enumerate(self.pairs, k):
            R[..., a, b] = R[..., b, a] = values[..., place]
        covariance = self.centring @ (R * sd[..., None] * sd[..., None, :]) @ self.centring.T
        tau = np.sqrt(np.abs(np.diagonal(covariance, axis1=-2, axis2=-1)))
        partial = []
        for a in range(q):
            left = np.maximum(np.diagonal(covariance, axis1=-2, axis2=-1), 1e-300) ** 0.5
            line = covariance[..., a] / left[..., a, None]
            partial += [line[..., b, None] / left[..., b, None] for c, b in self.pairs if c == a]
            covariance = covariance - line[..., None] * line[..., None, :]
        inside = [np.clip(c, -1 + 1e-15, 1 - 1e-15) for c in partial]
        return np.concatenate([tau[..., list(self.inferred)], *inside], axis=-1)

    def eta(self, rows: GroupRows, effects: Any) -> Any:
        """(n,) for effects (J, q), and (n, S) for (J, q, S); of arrays and tensors alike."""
        Z = rows.Z if effects.ndim == 2 else rows.Z[..., None]
        total = Z[:, 0] * effects[rows.codes, 0]
        for j in range(1, len(self.columns)):
            total += Z[:, j] * effects[rows.codes, j]
        return total

    def matrix(self, rows: GroupRows) -> Any:
        """The sparse (n, J·q) matrix that does what `eta` does."""
        from scipy import sparse

        (J, q), n = self.shape, len(rows.codes)
        places = (rows.codes[:, None] * q + np.arange(q)).ravel()
        return sparse.csr_array((rows.Z.ravel(), places, np.arange(n + 1) * q), shape=(n, J * q))
