"""The effects and the coefficients as one vector x, and the likelihood's expansion in it.

x has each term's centred effects, level by level and the terms with most levels first, and then
γ. The coefficients are θ₀ + L·γ, whitened by the fit without groups.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayes_linear.arrays import Array
from bayes_linear.design.rows import Block, GroupRows
from bayes_linear.problem.problem import Evaluation, Problem, Scales, remembered
from bayes_linear.problem.terms.group import GroupTerm
from bayes_linear.solvers.approximation import Approximation, approximate
from bayes_linear.threads import across_cores

_PIECE = 2**16  # rows, or more where there are so many effects that merging would dominate


@dataclass(frozen=True, eq=False)
class Products:
    """A symmetric matrix over x, in three blocks. `zz` is sparse."""

    zz: Any
    zx: Array
    xx: Array

    def __add__(self, other: Products) -> Products:
        return Products(self.zz + other.zz, self.zx + other.zx, self.xx + other.xx)

    def __matmul__(self, x: Array) -> Array:
        b, gamma = x[: len(self.zx)], x[len(self.zx) :]
        return np.concatenate([self.zz @ b + self.zx @ gamma, self.zx.T @ b + self.xx @ gamma])


@dataclass(frozen=True, eq=False)
class Columns:
    """Rows as the matrix [Z, U] that takes x to η less its value at x = 0, which is `origin`.

    With several outputs U has a leading axis, and Z belongs to the first.
    """

    rows: Block
    Z: Any
    U: Array
    origin: Array

    def __matmul__(self, x: Array) -> Array:
        eta = self.U @ x[self.Z.shape[1] :]
        eta[(0,) * (self.U.ndim - 2)] += self.Z @ x[: self.Z.shape[1]]
        return eta

    def pullback(self, score: Array) -> Array:
        first, flat = score[(0,) * (self.U.ndim - 2)], self._flat
        return np.concatenate(
            [self._transposed @ first, flat.T @ score.reshape(len(flat), *first.shape[1:])]
        )

    def products(self, weight: Array) -> Products:
        outputs, (n, d) = int(np.prod(self.U.shape[:-2])), self.U.shape[-2:]
        weight, U = weight.reshape(outputs, outputs, n), self.U.reshape(outputs, n, d)
        weighted, WU = self.Z.copy(), np.einsum("abn,bnd->and", weight, U)
        weighted.data *= np.repeat(weight[0, 0], np.diff(weighted.indptr))
        xx = self._flat.T @ WU.reshape(-1, d)
        return Products(self._transposed @ weighted, self._transposed @ WU[0], xx)

    @property
    def _flat(self) -> Array:
        return self.U.reshape(-1, self.U.shape[-1])

    @functools.cached_property
    def _transposed(self) -> Any:
        return self.Z.T.tocsr()


@dataclass(frozen=True, eq=False)
class System:
    """`fixed` is the problem without its groups or its rows, and `near` is its approximation."""

    fixed: Problem
    near: Approximation
    groups: tuple[GroupTerm, ...]

    @functools.cached_property
    def order(self) -> list[int]:
        return sorted(range(len(self.groups)), key=lambda k: -self.groups[k].shape[0])

    @functools.cached_property
    def spans(self) -> dict[int, slice]:
        """Each term's place in x, in the order of x."""
        ends = np.cumsum([0, *(np.prod(self.groups[k].shape) for k in self.order)]).tolist()
        return dict(
            zip(self.order, itertools.starmap(slice, itertools.pairwise(ends)), strict=True)
        )

    @property
    def m(self) -> int:
        """The number of effects."""
        return self.spans[self.order[-1]].stop

    @property
    def size(self) -> int:
        return self.m + self.fixed.d

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [self.groups[k].shape for k in self.order]

    def theta(self, x: Array) -> Array:
        """Of x, (size,) or (size, S), as (d,) or (S, d)."""
        return self.near.theta_at(x[self.m :].T)

    def gamma(self, theta: Array) -> Array:
        """Of θ, (d,) or (S, d), as (d,) or (d, S)."""
        return np.linalg.solve(self.near.L, (theta - self.near.theta).T)

    def levels(self, x: Any, k: int) -> Any:
        """A view of one term's part of x: (J, q) or (J, q, S)."""
        return x[self.spans[k]].reshape(*self.groups[k].shape, *x.shape[1:])

    def effects(self, x: Array) -> tuple[Array, ...]:
        """As they are reported."""
        pairs = enumerate(self.groups)
        return tuple(
            np.einsum("ab,jb...->ja...", t.uncentring, self.levels(x, k)) for k, t in pairs
        )

    def joined(self, theta: Array, effects: Sequence[Array]) -> Array:
        """The x of what `theta` and `effects` give."""
        each = (
            np.einsum("ab,jb...->ja...", self.groups[k].centring, effects[k]) for k in self.order
        )
        gamma = self.gamma(theta)
        return np.concatenate([*(b.reshape(-1, *gamma.shape[1:]) for b in each), gamma])

    def sparse_columns(self, rows: Block) -> Any:
        parts = []
        for k in self.order:
            term, (codes, Z) = self.groups[k], rows.groups[k]
            parts.append(term.matrix(GroupRows(codes, Z @ term.uncentring)))
        return sparse.hstack(parts, format="csr") if len(parts) > 1 else parts[0]

    def columns(self, rows: Block) -> Columns:
        centred = self.fixed.centred(rows)
        U = self.fixed.eta(centred, self.near.L.T, offset=False)
        return Columns(rows, self.sparse_columns(rows), U, self.fixed.eta(centred, self.near.theta))

    def at(self, columns: Columns, x: Array, scales: Scales) -> Evaluation:
        origin = columns.origin if x.ndim == 1 else columns.origin[..., None]
        return Evaluation(self.fixed, columns.rows, origin + columns @ x, scales)

    def beta_sd(self, factor: Any) -> Array:
        """From the factor of a precision over x, or over x with its effects standardised."""
        root = np.linalg.solve(factor.corner(self.fixed.d), self.near.L.T)
        return np.linalg.norm(self.fixed.centring.to_beta(root), axis=0)

    def prior(self, x: Array) -> tuple[float, Array, Array]:
        """The coefficients' log prior; and in γ its gradient, and a stand-in for its curvature."""
        priors, theta, L = self.fixed.priors, self.theta(x), self.near.L
        curvature = (L.T * priors.ridge_weight(theta)) @ L
        return priors.log_density(theta), -priors.gradient(theta) @ L, curvature


@remembered
def system_of(problem: Problem) -> System:
    fixed = replace(problem.pooled, rows=None)
    return System(fixed, approximate(problem.pooled), problem.groups)


@dataclass(frozen=True, eq=False)
class Squares:
    """With Gaussian noise, Σw(y − η)² = `total` − 2·`pull`·x + x·`products`·x."""

    products: Products
    pull: Array
    total: float

    def __add__(self, other: Squares) -> Squares:
        return Squares(
            self.products + other.products, self.pull + other.pull, self.total + other.total
        )

    def rounding(self, sigma: float) -> float:
        """About the error of a log likelihood, in nats. It tells where levels lie far apart."""
        return float(np.finfo(float).eps * self.total / sigma**2)


def lost_in_rounding(problem: Problem, draws: Mapping[str, Array]) -> bool:
    """Whether the squares are too coarse for the noise that these draws of the scales show."""
    if not problem.reducible:
        return False
    return squares_of(problem).rounding(np.median(problem.scales(**draws)["sigma"])) >= 0.02


@remembered
def squares_of(problem: Problem) -> Squares:
    """One pass over the rows, after which they no longer matter."""
    summarise = functools.partial(_block_squares, system_of(problem))
    return problem.require_rows("A model with group-level terms").reduce(summarise, Squares.__add__)


def _block_squares(system: System, block: Block) -> Squares:
    def of(rows: Block) -> Squares:
        columns, w = system.columns(rows), rows.precision
        residual = rows.y - columns.origin
        return Squares(columns.products(w), columns.pullback(w * residual), float(w @ residual**2))

    pieces = list(block.split(max(_PIECE, 4 * system.m)))
    return functools.reduce(Squares.__add__, across_cores(of, pieces))


@remembered
def columns_of(problem: Problem) -> Columns:
    purpose = "A model with group-level terms"
    return system_of(problem).columns(problem.require_rows(purpose).load(purpose))
