"""The effects and the coefficients as one vector x, and the likelihood's expansion in it.

The terms with most levels come first, the dense ones last, and then γ. The coefficients are
θ₀ + L·γ, whitened by the fit without latent terms.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.cholesky import Cholesky
from bayes_linear.inference.mixed.stack import Products, Stack
from bayes_linear.inference.modes.approximation import Approximation, approximate
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import scaled_rows
from bayes_linear.model.evaluation import Evaluation, evaluate
from bayes_linear.model.families.base import of_output
from bayes_linear.model.problem import Problem, Scales, cached_per_problem
from bayes_linear.model.properties import is_least_squares
from bayes_linear.runtime.threads import across_cores

_PIECE = 2**16  # rows, or more where there are so many effects that merging would dominate
_CACHED = 2**17  # numbers
_PURPOSE = "A model with groups, smooths or series"


@dataclass(frozen=True, eq=False)
class Jacobian:
    """Of some centred `rows`' η in x. For each output it is [Z, U], with Z sparse and U dense."""

    rows: Block
    Z: list[Any]
    U: Array  # (output, n, ·)

    def pullback(self, score: Array) -> Array:
        """From a derivative in η to that in x."""
        each = score if len(self.Z) > 1 else score[None]
        of_levels = sum(Zt @ own for Zt, own in zip(self._transposed, each, strict=True))
        return np.concatenate([of_levels, self._flat.T @ each.reshape(-1, *each.shape[2:])])

    def times(self, x: Array) -> Array:
        """The change in η, with its outputs first."""
        split = self.Z[0].shape[1]
        return self.U @ x[split:] + [Z @ x[:split] for Z in self.Z]

    def covariance(self, columns: Array) -> Array:
        """Of each row's η, (output, output, n), if that of x is columns·columnsᵀ."""
        # With many columns this is most of a fit's time, which single precision halves.
        kind = np.float32 if columns.shape[1] > 100 else float
        size = _CACHED // columns.shape[1] + 1
        b, rest = np.split(columns.astype(kind, copy=False), [self.Z[0].shape[1]])
        each = [Z.astype(kind, copy=False) for Z in self.Z]
        found = np.empty((len(self.Z), *self.U.shape[:2]))
        for some in (slice(k, k + size) for k in range(0, len(self.rows), size)):
            change = self.U[:, some].astype(kind, copy=False) @ rest
            for own, Z in zip(change, each, strict=True):
                own += Z[some] @ b
            found[..., some] = np.einsum("anc,bnc->abn", change, change)
        return found

    def products(self, weight: Array) -> Products:
        """[Z, U]ᵀ·W·[Z, U]."""
        outputs, n, _ = self.U.shape
        weight = weight.reshape(outputs, outputs, n)
        WU = (
            np.einsum("abn,bnd->and", weight, self.U)
            if outputs > 1
            else weight[0, ..., None] * self.U
        )
        zz, zx = sparse.csr_array((self.Z[0].shape[1],) * 2), 0
        for Zt, weights, own in zip(self._transposed, weight, WU, strict=True):
            zx += Zt @ own
            for Z, w in zip(self.Z, weights, strict=True):
                if Zt.nnz and Z.nnz:
                    own = Zt @ scaled_rows(Z, w)
                    zz = zz + own if zz.nnz else own
        return Products(zz, np.asarray(zx), self._flat.T @ WU.reshape(self._flat.shape))

    @property
    def _flat(self) -> Array:
        return self.U.reshape(-1, self.U.shape[-1])

    @functools.cached_property
    def _transposed(self) -> list[Any]:
        return [Z.T.tocsr() for Z in self.Z]


@dataclass(frozen=True, eq=False)
class System(Stack):
    """`problem` has no rows, and `near` is its approximation without the latent terms."""

    problem: Problem
    near: Approximation

    @property
    def size(self) -> int:
        return self.m + self.problem.d

    def theta(self, x: Array) -> Array:
        """Of x, (size,) or (size, S), as (d,) or (S, d)."""
        return self.near.theta_at(x[self.m :].T)

    def gamma(self, theta: Array) -> Array:
        """Of θ, (d,) or (S, d), as (d,) or (d, S)."""
        return np.linalg.solve(self.near.L, (theta - self.near.theta).T)

    def effects(self, x: Array) -> tuple[Array, ...]:
        """As they are reported."""
        pairs = enumerate(self.problem.latent)
        return tuple(_by_column(term.uncentring, self.levels(x, k)) for k, term in pairs)

    def joined(self, theta: Array, effects: Sequence[Array]) -> Array:
        """The x of what `theta` and `effects` give."""
        each = (_by_column(t.centring, effects[k]) for k, t in self.terms.items())
        gamma = self.gamma(theta)
        return np.concatenate([*(b.reshape(-1, *gamma.shape[1:]) for b in each), gamma])

    def columns(self, rows: Block, output: int, *, dense: bool) -> list[Any]:
        """Z of each of the dense terms, or of the others, in one output."""
        found = []
        for term in (term for term in self.terms.values() if term.dense == dense):
            Z = term.centred(rows.latent[term.part]).matrix(term.shape[0])
            found.append(
                Z if term.output == output else 0 * Z if dense else sparse.csr_array(Z.shape)
            )
        return found

    def jacobian(self, rows: Block) -> Jacobian:
        fixed, rows, Z, U = self.problem.without_latent, self.problem.centred(rows), [], []
        of_gamma = fixed.eta(rows, self.near.L.T, offset=False)
        for output in range(len(fixed.family.outputs)):
            parts = self.columns(rows, output, dense=False) or [sparse.csr_array((len(rows), 0))]
            Z.append(sparse.hstack(parts, format="csr") if len(parts) > 1 else parts[0])
            U.append(
                [*self.columns(rows, output, dense=True), of_output(fixed.family, of_gamma, output)]
            )
        return Jacobian(rows, Z, np.array([np.hstack(parts) for parts in U]))

    def at(self, jacobian: Jacobian, x: Array, scales: Scales) -> Evaluation:
        return evaluate(self.problem, jacobian.rows, self.theta(x), scales, self.effects(x))

    def covariance_root(self, factor: Cholesky) -> Array:
        """L, for which LLᵀ is θ's covariance with the effects integrated out."""
        return np.linalg.solve(factor.corner(self.problem.d), self.near.L.T).T

    def beta_sd(self, factor: Cholesky) -> Array:
        return np.linalg.norm(self.problem.centring.to_beta(self.covariance_root(factor).T), axis=0)

    def prior(self, x: Array) -> tuple[float, Array, Array]:
        """The coefficients' log prior; and in γ its gradient, and a stand-in for its curvature."""
        priors, theta, L = self.problem.priors, self.theta(x), self.near.L
        curvature = (L.T * priors.ridge_weight(theta)) @ L
        return priors.log_density(theta), -priors.gradient(theta) @ L, curvature


def _by_column(T: Array, b: Array) -> Array:
    return np.einsum("ab,jb...->ja...", T, b) if len(T) > 1 else b


@cached_per_problem
def system_of(problem: Problem) -> System:
    order = sorted(enumerate(problem.latent), key=lambda pair: (pair[1].dense, -pair[1].shape[0]))
    return System(dict(order), replace(problem, rows=None), approximate(problem.without_latent))


@dataclass(frozen=True, eq=False)
class Squares:
    """With Gaussian noise, Σw(y − η)² = `total` − 2·`zy`·x + x·`products`·x."""

    products: Products
    zy: Array
    total: float

    def __add__(self, other: Squares) -> Squares:
        return Squares(self.products + other.products, self.zy + other.zy, self.total + other.total)

    def residual(self, x: Array) -> tuple[Any, Array]:
        """That sum, and minus half its gradient."""
        zy = self.zy.reshape(-1, *[1] * (x.ndim - 1))
        left = zy - self.products @ x
        return self.total - np.vecdot(x.T, (zy + left).T), left

    def rounding(self, sigma: Any) -> Any:
        """About the error of a log likelihood, in nats. It tells where levels lie far apart."""
        return np.finfo(float).eps * self.total / sigma**2


def lost_in_rounding(problem: Problem, draws: Mapping[str, Array]) -> bool:
    """Whether the squares are too coarse for the noise that these draws of the scales show."""
    if not is_least_squares(problem):
        return False
    return bool(squares_of(problem).rounding(np.median(problem.scales(**draws)["sigma"])) >= 0.02)


@cached_per_problem
def squares_of(problem: Problem) -> Squares:
    """One pass over the rows, after which they no longer matter."""
    summarise = functools.partial(_block_squares, system_of(problem))
    return problem.require_rows(_PURPOSE).reduce(summarise, Squares.__add__)


def _block_squares(system: System, block: Block) -> Squares:
    def of(rows: Block) -> Squares:
        jacobian, w = system.jacobian(rows), rows.precision
        residual = rows.y - system.problem.without_latent.eta(jacobian.rows, system.near.theta)
        return Squares(
            jacobian.products(w), jacobian.pullback(w * residual), float(w @ residual**2)
        )

    pieces = list(block.split(max(_PIECE, 4 * system.m)))
    return functools.reduce(Squares.__add__, across_cores(of, pieces))


@cached_per_problem
def jacobian_of(problem: Problem) -> Jacobian:
    return system_of(problem).jacobian(problem.require_rows(_PURPOSE).load(_PURPOSE))


def information(problem: Problem, x: Array, scales: Scales, *, exact: bool = False) -> Products:
    """About x. The `exact` one, which Laplace's method takes, may be indefinite."""
    if is_least_squares(problem):
        return squares_of(problem).products * scales["sigma"] ** -2
    at = system_of(problem).at(jacobian := jacobian_of(problem), x, scales)
    return jacobian.products(at.curvature() if exact else at.information())
