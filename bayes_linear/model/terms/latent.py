"""Gaussian effects whose size is learnt: what a group, a smooth and a series have in common.

Each of J levels has q effects b, and the term adds Z·b to one output of η. A level's effects are

    b ~ N(0, ΛΛᵀ),    Λ = diag(τ)·L,    R = LLᵀ,

with sds τ and a correlation matrix R that is block diagonal. Levels are independent, unless they
are the times of a series. Then u = Λ⁻¹b follows uⱼ = a·uⱼ₋₁ + s·e, where e is standard normal and
a and s depend on the gap and on a correlation ρ.

R has the LKJ prior, with density |R|^(shape − 1). It is written in partial correlations c, each
free in (−1, 1) (the C-vine of Lewandowski, Kurowicka and Joe 2009). For columns a < b of a block,

    L[b, a] = c[a, b]·√(Π over earlier a′ of (1 − c[a′, b]²)),    and |R| = Π (1 − c²).

The term's scales ψ are its inferred τ, then those c, then any ρ with its range stretched to
(−1, 1). φ is the same without bounds: log τ, and arctanh of the rest. For (1 + x | g), ψ is
(τ₀, τ₁, c), and Λ = [[τ₀, 0], [τ₁·c, τ₁·√(1 − c²)]]. ψ may have any leading axes.

This prior is on the effects of centred columns, so that τ₀ is the spread between levels at the
mean of x. What is reported is at x = 0, as lme4 has it: the effects T·b, and their sds and
correlations.
"""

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

# Standard normals, (q, S) for S draws, that depend on the whole numbers given and on nothing else.
type Normals = Callable[..., Array]

_LKJ_SHAPE = 2.0  # the least whole shape whose density is 0 at a correlation of ±1
_INSIDE = 1 - 1e-15  # the largest correlation that is kept, so that its arctanh is finite


@dataclass(frozen=True, eq=False, kw_only=True)
class LatentTerm(ABC):
    name: str
    columns: tuple[str, ...]  # the names of a level's q effects
    blocks: tuple[int, ...]  # the sizes of R's blocks
    centre: Array  # (q,); not 0 only for slopes in one block with the intercept
    sds: tuple[float | ScalePrior, ...]  # each τ or its prior; any further columns share the last
    typical: Array  # for each of those, the size of a large τ
    rows: Array  # (J,): how many each level has, counted by their weights
    checksum: float  # of which rows have which level
    part: int  # the place of its Z among a block's `latent`
    output: int
    prefix: str  # of that output's names
    sites: Any  # (J,) for a series: the number of each level's series + 1j·its time; else empty
    least_rho: float = 0.0  # ρ is uniform from this to 1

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
        """The prior of a τ for which `typical` would be large."""
        return Exponential(1 / typical)

    @classmethod
    def spreads(cls, encoder: Encoder, moments: Moments) -> Array:
        """For each τ, the spread of its column, by which its default prior is divided."""
        return np.array([encoder.spread])

    def vet(self, design: Design, family: Family) -> None:  # noqa: B027
        """Refuse what cannot be fitted, and warn of what misleads."""

    def sd_name(self, j: int) -> str:
        return f"{self.prefix}sd({self.name})"

    def correlation_names(self) -> list[str]:
        return [f"{self.prefix}cor({self.name})"] if self.persistent else []

    @staticmethod
    def transition(rho: Any, gap: Any, xp: Any) -> tuple[Any, Any]:
        """For a series: a and s after a `gap` in steps. `xp` is NumPy, or PyTensor's tensors."""
        raise NotImplementedError

    def pymc_transition(self, rho: Any, xp: Any) -> tuple[Any, Any]:
        """a and s for every level, (J,), in the PyMC model."""
        starts = np.isnan(self.gaps)
        a, s = self.transition(rho, np.where(starts, 1, self.gaps), xp)
        return xp.where(starts, 0, a), xp.where(starts, 1, s)

    def completed(
        self, rows: Any, psi: Array, effects: Array, normals: Normals
    ) -> tuple[Any, Array]:
        """Rows and effects, (J, q, S), that give η even where a row's level has no effects.

        The levels of the result are those that the rows have, seen or new.
        """
        _, first_rows, codes = np.unique(rows.keys, return_index=True, return_inverse=True)
        is_new = rows.unseen(len(effects))[first_rows]
        new_rows = rows.map(lambda x: x[first_rows[is_new]])
        completed = effects[np.where(is_new, 0, rows.codes[first_rows])].astype(float)
        completed[is_new] = self.new_effects(new_rows, psi, effects, normals)
        return replace(rows, codes=codes), completed

    def new_effects(self, rows: Any, psi: Array, effects: Array, normals: Normals) -> Array:
        """(rows, q, S) at levels that have none, given S draws of ψ and of the others' effects."""
        root = self.uncentring @ self.root(psi)
        each = [np.einsum("sab,bs->as", root, normals(abs(code))) for code in rows.codes.tolist()]
        return np.array(each)

    # Its layout.

    @property
    def title(self) -> str:
        return self.prefix + self.name

    @property
    def shape(self) -> tuple[int, int]:
        """(J, q)."""
        return len(self.rows), len(self.columns)

    @property
    def size(self) -> int:
        """The length of ψ."""
        return len(self.inferred) + len(self.pairs) + int(self.persistent)

    @cached_property
    def inferred(self) -> dict[int, ScalePrior]:
        """The prior of each τ that is not known, by its place among `sds`."""
        return {j: sd for j, sd in enumerate(self.sds) if isinstance(sd, ScalePrior)}

    @cached_property
    def known(self) -> Array:
        """(q,): each column's τ if that is known, and otherwise 1."""
        return np.array([1.0 if isinstance(sd, ScalePrior) else sd for sd in self.sds])[self.sd_of]

    @cached_property
    def sd_of(self) -> Any:
        """(q,): the place of each column's τ among `sds`."""
        return np.minimum(np.arange(len(self.columns)), len(self.typical) - 1)

    @cached_property
    def spans(self) -> list[range]:
        """The columns of each block of R."""
        ends = np.cumsum([0, *self.blocks])
        return [range(start, stop) for start, stop in itertools.pairwise(ends)]

    def block_of(self, j: int) -> range:
        return next(span for span in self.spans if j in span)

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The columns a < b of each partial correlation, in the order of ψ."""
        return [pair for span in self.spans for pair in itertools.combinations(span, 2)]

    # Centring.

    @cached_property
    def uncentring(self) -> Array:
        """T, (q, q), for which the reported effects are T·b, and the centred columns Z·T."""
        T = np.eye(len(self.columns))
        if self.centre.any():
            T[self.columns.index("Intercept")] -= self.centre
        return T

    @property
    def centring(self) -> Array:
        """The inverse of T, which is 2I − T because (T − I)² = 0."""
        return 2 * np.eye(len(self.columns)) - self.uncentring

    @cached_property
    def moved(self) -> list[bool]:
        """Which columns' effects are not the same at zero as at the centre."""
        return (self.uncentring != np.eye(len(self.columns))).any(axis=1).tolist()

    def centred(self, rows: LatentRows) -> LatentRows:
        """The rows with the columns whose effects have the prior."""
        return LatentRows(rows.codes, rows.Z @ self.uncentring) if self.centre.any() else rows

    # Levels that follow each other.

    @property
    def linked(self) -> bool:
        """Whether its levels are the times of a series."""
        return len(self.sites) > 0

    @cached_property
    def gaps(self) -> Array:
        """(J,): the steps since the level before, or NaN for a level that does not follow it."""
        if not self.linked:
            return np.full(len(self.rows), np.nan)
        change = np.diff(self.sites, prepend=np.nan)
        same_series = change.real == 0
        return np.where(same_series, change.imag, np.nan)

    def rho(self, psi: Array) -> Array:
        """ρ, from the last entry of ψ. It is 1 for a term that has none."""
        if not self.persistent:
            return np.ones(psi.shape[:-1])
        return (1 + self.least_rho + (1 - self.least_rho) * psi[..., -1]) / 2

    def stretched(self, rho: Any) -> Any:
        """The inverse of `rho`."""
        return (2 * rho - 1 - self.least_rho) / (1 - self.least_rho)

    @cached_property
    def _kinds_of_step(self) -> tuple[Array, Any]:
        """The distinct gaps, after a 1 that stands for a series' start; and each level's kind."""
        gaps, kinds = np.unique(np.nan_to_num(self.gaps, nan=-1), return_inverse=True)
        return np.abs(gaps), kinds

    # The prior of the effects, given ψ.

    def factors(self, psi: Array) -> tuple[Array, Array]:
        """Each column's τ, (..., q), and L, (..., q, q)."""
        q = len(self.columns)
        sets = psi.shape[:-1]
        tau = np.tile(self.known, (*sets, 1))
        tau[..., list(self.inferred)] = psi[..., : len(self.inferred)]

        L = np.zeros((*sets, q, q))
        unexplained = np.ones((*sets, q))  # each column's variance, given the columns so far
        for place, (a, b) in enumerate(self.pairs, len(self.inferred)):
            c = psi[..., place]
            L[..., b, a] = c * np.sqrt(unexplained[..., b])
            unexplained[..., b] *= 1 - c**2
        L[..., range(q), range(q)] = np.sqrt(unexplained)
        return tau[..., self.sd_of], L

    def root(self, psi: Array) -> Array:
        """Λ, lower triangular, (..., q, q)."""
        if self.inferred and len(self.columns) == 1:  # the commonest case, at every sampler's step
            return psi[..., :1, None]
        tau, L = self.factors(psi)
        return tau[..., None] * L

    def precision(self, psi: Array) -> Precision:
        if not self.linked:
            return Precision(self.root(psi))
        gaps, kinds = self._kinds_of_step
        a, s = self.transition(self.rho(psi)[..., None], gaps, np)
        is_start = np.broadcast_to(np.arange(len(gaps)) == 0, (*psi.shape[:-1], len(gaps)))
        return Markov(self.root(psi), np.where(is_start, 0, a), np.where(is_start, 1, s), kinds)

    def standardised(self, psi: Array, effects: Array) -> Array:
        """The u of b = Λ·u, (..., J, q), from effects as they are reported. It is 0 where τ is."""
        tau, L = self.factors(psi)
        b = effects @ self.centring.T
        scaled = b / np.where(tau > 0, tau, np.inf)[..., None, :]
        return scaled @ np.linalg.pinv(L).mT

    # The prior of ψ.

    def lkj(self, span: range) -> float:
        """The shape of a block's prior on R. Where every τ is flat, R is too."""
        flat = all(j in self.inferred and not self.inferred[j].proper for j in span)
        return 1.0 if flat else _LKJ_SHAPE

    @cached_property
    def exponents(self) -> tuple[Array, Array]:
        """The power of 1 − c² for each correlation c in ψ: in the density of R, and in that of φ.

        The second has two Jacobians more. That from R to c is half the number of the block's
        columns after a, less one; that from c to φ is 1. It is also the shape of the symmetric
        beta distribution that (c + 1)/2 has. A uniform ρ has only the last Jacobian.
        """
        of_matrix, of_phi = [], []
        for span in self.spans:
            for a, _ in itertools.combinations(span, 2):
                of_matrix.append(self.lkj(span) - 1)
                of_phi.append(self.lkj(span) + (span.stop - 2 - a) / 2)
        if self.persistent:
            of_matrix.append(0.0)
            of_phi.append(1.0)
        return np.array(of_matrix), np.array(of_phi)

    def log_prior(self, psi: Array, *, jacobian: bool) -> Any:
        """Up to a constant: the density of τ, R and ρ, or with the `jacobian` that of φ."""
        tau = psi[..., : len(self.inferred)]
        c = psi[..., len(self.inferred) :]
        total = np.zeros(psi.shape[:-1])
        for place, prior in enumerate(self.inferred.values()):
            total = total + prior.log_density(tau[..., place])
        if jacobian:
            total = total + np.log(tau).sum(axis=-1)
        of_matrix, of_phi = self.exponents
        exponents = of_phi if jacobian else of_matrix
        used = exponents > 0  # or else a correlation of ±1 would give 0·∞
        return total + np.log1p(-(c[..., used] ** 2)) @ exponents[used]

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """ψ from its prior, (size, ·)."""
        tau = [prior.draw(rng, size) for prior in self.inferred.values()]
        c = [2 * rng.beta(shape, shape, size) - 1 for shape in self.exponents[1]]
        return np.reshape([*tau, *c], (self.size, size)).T

    # What is reported.

    @cached_property
    def reported_sds(self) -> list[int]:
        """The columns whose sd at zero is not known."""
        return [j for j, moved in enumerate(self.moved) if moved or j in self.inferred]

    @cached_property
    def names(self) -> list[str]:
        """The names of what `report` gives."""
        return [*map(self.sd_name, self.reported_sds), *self.correlation_names()]

    def report(self, psi: Array) -> Array:
        """The sds and correlations at zero, then ρ. A correlation of an effect that is 0 is NaN."""
        root = self.uncentring @ self.root(psi)
        sd = np.linalg.norm(root, axis=-1)
        with np.errstate(invalid="ignore"):
            L = root / sd[..., None]
        values = [sd[..., self.reported_sds]]
        values += [np.vecdot(L[..., a, :], L[..., b, :])[..., None] for a, b in self.pairs]
        if self.persistent:
            values.append(np.where(sd > 0, self.rho(psi)[..., None], np.nan))
        return np.concatenate(values, axis=-1)

    def from_report(self, values: Array) -> Array:
        """The ψ that `report` was given."""
        covariance = self.centring @ self._reported_covariance(values) @ self.centring.T
        tau = np.sqrt(np.abs(np.diagonal(covariance, axis1=-2, axis2=-1)))
        correlations = self._partial_correlations(covariance)
        if self.persistent:
            correlations.append(self.stretched(values[..., -1]))
        inside = [np.clip(c, -_INSIDE, _INSIDE)[..., None] for c in correlations]
        return np.concatenate([tau[..., list(self.inferred)], *inside], axis=-1)

    def _reported_covariance(self, values: Array) -> Array:
        sets = values.shape[:-1]
        sd = np.tile(self.known, (*sets, 1))
        sd[..., self.reported_sds] = values[..., : len(self.reported_sds)]
        R = np.tile(np.eye(len(self.columns)), (*sets, 1, 1))
        for place, (a, b) in enumerate(self.pairs, len(self.reported_sds)):
            R[..., a, b] = R[..., b, a] = values[..., place]
        return R * sd[..., None] * sd[..., None, :]

    def _partial_correlations(self, covariance: Array) -> list[Array]:
        """For each pair a < b, their correlation given the columns before a, by elimination."""
        correlations = []
        for a, with_a in itertools.groupby(self.pairs, key=lambda pair: pair[0]):
            sd = np.maximum(np.diagonal(covariance, axis1=-2, axis2=-1), 1e-300) ** 0.5
            loadings = covariance[..., a] / sd[..., a, None]
            correlations += [loadings[..., b] / sd[..., b] for _, b in with_a]
            covariance = covariance - loadings[..., None] * loadings[..., None, :]
        return correlations
