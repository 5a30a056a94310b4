"""Gaussian effects whose size is learnt: a group, a smooth or a series."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.latent.encoder import Encoder
from bayes_linear.inputs.design.latent.rows import LatentRows
from bayes_linear.model.families.base import Family
from bayes_linear.model.priors import Exponential, ScalePrior
from bayes_linear.model.summaries.moments import Moments
from bayes_linear.model.terms.precision import Markov, Precision

# Standard normals, (q, S), that depend on the whole numbers given and on nothing else.
type Normals = Callable[..., Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class LatentTerm(ABC):
    """The q effects of each of J levels, which add Z·b to an `output` of η.

    Z is a block's `part`. A level's effects are N(0, diag(τ)·R·diag(τ)), where R has `blocks` of so
    many correlated columns. That prior is on the effects of the columns less their `centre`. Levels
    are independent, unless they have `sites`: then each follows the last by a `transition`.

    ψ is the τ that are inferred, then the partial correlations of `pairs`, then the transition's ρ
    if it has one, with its range stretched to (−1, 1). φ is the logarithm of each τ, and the
    inverse hyperbolic tangent of the rest. The methods take any leading axes.
    """

    name: str
    columns: tuple[str, ...]
    blocks: tuple[int, ...]
    centre: Array  # (q,); not 0 only for slopes in one block with the intercept
    sds: tuple[float | ScalePrior, ...]  # of the columns; any further ones share the last
    typical: Array  # for each of those, the size of a large τ
    rows: Array  # (J,), counted by their weights
    checksum: float  # of which rows have which level
    part: int
    output: int
    prefix: str  # of the output
    sites: Any
    least_rho: float = 0.0  # the transition's ρ is uniform from this to 1

    word: ClassVar[str] = "term"
    note: ClassVar[str] = ""  # for the report: what its rows of the summary mean
    # Whether its levels stand for a population, so that `groups=` acts on it.
    grouped: ClassVar[bool] = True
    # Whether every row has every effect. Those few join the coefficients in the factorisation, and
    # its mode is that of REML.
    dense: ClassVar[bool] = False
    persistent: ClassVar[bool] = False  # whether the transition has a ρ

    # What a kind of term says of itself.

    @abstractmethod
    def describe(self) -> str:
        """For the printed model."""

    @staticmethod
    def default_prior(typical: float) -> ScalePrior:
        return Exponential(1 / typical)

    def completed(
        self, rows: Any, psi: Array, effects: Array, normals: Normals
    ) -> tuple[Any, Array]:
        """Rows and effects, (J, q, S), that give η even where a row's level has no effects."""
        _, first, places = np.unique(rows.keys, return_index=True, return_inverse=True)
        new = rows.unseen(len(effects))[first]
        own = effects[np.where(new, 0, rows.codes[first])].astype(float)
        own[new] = self.new_effects(rows.map(lambda x: x[first[new]]), psi, effects, normals)
        return replace(rows, codes=places), own

    def new_effects(self, rows: Any, psi: Array, effects: Array, normals: Normals) -> Array:
        """(rows, q, S) at levels that have none, given S draws of ψ and of the others' effects."""
        root = self.uncentring @ self.root(psi)
        return np.array(
            [np.einsum("sab,bs->as", root, normals(abs(j))) for j in rows.codes.tolist()]
        )

    @staticmethod
    def transition(rho: Any, gap: Any, xp: Any) -> tuple[Any, Any]:
        """a and s in uⱼ = a·uⱼ₋₁ + s·e, after a `gap` in steps. Of arrays and tensors alike."""
        raise NotImplementedError

    def pymc_transition(self, rho: Any, xp: Any) -> tuple[Any, Any]:
        """The same for every level, in the textbook model."""
        a, s = self.transition(rho, np.nan_to_num(self.gaps, nan=1), xp)
        return xp.where(np.isnan(self.gaps), 0, a), xp.where(np.isnan(self.gaps), 1, s)

    @classmethod
    def spreads(cls, encoder: Encoder, moments: Moments) -> Array:
        """Of each column, by which the default prior of its τ is divided."""
        return np.array([encoder.spread])

    def vet(self, design: Design, family: Family) -> None:  # noqa: B027
        """Refuse what cannot be fitted, and warn of what misleads."""

    def sd_name(self, j: int) -> str:
        return f"{self.prefix}sd({self.name})"

    def correlation_names(self) -> list[str]:
        return [f"{self.prefix}cor({self.name})"] * self.persistent

    # What follows from that.

    @property
    def title(self) -> str:
        return self.prefix + self.name

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @cached_property
    def inferred(self) -> dict[int, ScalePrior]:
        return {j: sd for j, sd in enumerate(self.sds) if isinstance(sd, ScalePrior)}

    @cached_property
    def known(self) -> Array:
        """Each τ that is known, and 1 for the others."""
        return np.array([1.0 if isinstance(sd, ScalePrior) else sd for sd in self.sds])[self.sd_of]

    @cached_property
    def sd_of(self) -> Any:
        """For each column, the place of its τ among `sds`."""
        return np.minimum(np.arange(len(self.columns)), len(self.typical) - 1)

    @cached_property
    def spans(self) -> list[range]:
        return list(itertools.starmap(range, itertools.pairwise(np.cumsum([0, *self.blocks]))))

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        return [pair for span in self.spans for pair in itertools.combinations(span, 2)]

    @property
    def size(self) -> int:
        """The length of ψ."""
        return len(self.inferred) + len(self.pairs) + self.persistent

    def block_of(self, j: int) -> range:
        return next(span for span in self.spans if j in span)

    def lkj(self, span: range) -> float:
        """The shape of a block's prior on R. Where every τ is flat, R is too."""
        flat = all(j in self.inferred and not self.inferred[j].proper for j in span)
        return 1.0 if flat else 2.0

    @cached_property
    def exponents(self) -> tuple[Array, Array]:
        """Of 1 − c² for each c in ψ that is no τ: in the density of R or ρ, and in that of φ."""
        found = [
            (self.lkj(span) - 1, self.lkj(span) + (span.stop - 2 - a) / 2)
            for span in self.spans
            for a, _ in itertools.combinations(span, 2)
        ]
        of_matrix, of_phi = np.reshape(found + [(0, 1)] * self.persistent, (-1, 2)).T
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
        return [*map(self.sd_name, self.reported_sds), *self.correlation_names()]

    @property
    def linked(self) -> bool:
        return len(self.sites) > 0

    @cached_property
    def gaps(self) -> Array:
        """From the level before, in steps; NaN for a level that does not follow it."""
        if not self.linked:
            return np.full(len(self.rows), np.nan)
        change = np.diff(self.sites, prepend=np.nan)
        return np.where(change.real == 0, change.imag, np.nan)

    def rho(self, psi: Array) -> Array:
        if not self.persistent:
            return np.ones(psi.shape[:-1])
        return (1 + self.least_rho + (1 - self.least_rho) * psi[..., -1]) / 2

    def stretched(self, rho: Any) -> Any:
        """The inverse of `rho`: the last entry of ψ."""
        return (2 * rho - 1 - self.least_rho) / (1 - self.least_rho)

    def factors(self, psi: Array) -> tuple[Array, Array]:
        """Every τ, (..., q), and the Cholesky factor of R, (..., q, q)."""
        q, k = len(self.columns), len(self.inferred)
        L, left = np.zeros((*psi.shape[:-1], q, q)), np.ones((*psi.shape[:-1], q))
        for place, (a, b) in enumerate(self.pairs, k):
            L[..., b, a] = psi[..., place] * np.sqrt(left[..., b])
            left[..., b] *= 1 - psi[..., place] ** 2
        L[..., range(q), range(q)] = np.sqrt(left)
        tau = self.known + np.zeros(left.shape)
        tau[..., list(self.inferred)] = psi[..., :k]
        return tau[..., self.sd_of], L

    def root(self, psi: Array) -> Array:
        """Λ, lower triangular (..., q, q), for which the centred effects' covariance is ΛΛᵀ."""
        if self.inferred and len(self.columns) == 1:
            return psi[..., :1, None]
        tau, L = self.factors(psi)
        return tau[..., None] * L

    def precision(self, psi: Array) -> Precision:
        if not self.linked:
            return Precision(self.root(psi))
        gaps, steps = self._kinds_of_step
        a, s = self.transition(self.rho(psi)[..., None], gaps, np)
        first = np.broadcast_to(np.arange(len(gaps)) == 0, (*psi.shape[:-1], len(gaps)))
        return Markov(self.root(psi), np.where(first, 0, a), np.where(first, 1, s), steps)

    @cached_property
    def _kinds_of_step(self) -> tuple[Array, Any]:
        gaps, steps = np.unique(np.nan_to_num(self.gaps, nan=-1), return_inverse=True)
        return np.abs(gaps), steps

    def centred(self, rows: LatentRows) -> LatentRows:
        """With the columns whose effects have the prior."""
        return LatentRows(rows.codes, rows.Z @ self.uncentring) if self.centre.any() else rows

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
        """The sds and correlations at zero, then ρ. One with an effect that is 0 is NaN."""
        root = self.uncentring @ self.root(psi)
        sd = np.linalg.norm(root, axis=-1)
        with np.errstate(invalid="ignore"):
            root = root / sd[..., None]
        correlations = [
            np.vecdot(root[..., a, :], root[..., b, :])[..., None] for a, b in self.pairs
        ]
        rho = [np.where(sd > 0, self.rho(psi)[..., None], np.nan)] if self.persistent else []
        return np.concatenate([sd[..., self.reported_sds], *correlations, *rho], axis=-1)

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
        for a in range(q * bool(self.pairs)):
            left = np.maximum(np.diagonal(covariance, axis1=-2, axis2=-1), 1e-300) ** 0.5
            line = covariance[..., a] / left[..., a, None]
            partial += [line[..., b, None] / left[..., b, None] for c, b in self.pairs if c == a]
            covariance = covariance - line[..., None] * line[..., None, :]
        partial += [self.stretched(values[..., -1:])] * self.persistent
        inside = [np.clip(c, -1 + 1e-15, 1 - 1e-15) for c in partial]
        return np.concatenate([tau[..., list(self.inferred)], *inside], axis=-1)
