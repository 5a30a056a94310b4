"""A mixed model as one regression, on a vector x of its m effects and its d coefficients.

x has first the terms with the most levels, then any dense terms such as smooths, and last γ. That
order keeps the Cholesky factor sparse. γ stands for the coefficients θ, as

    θ = θ₀ + T·γ,

where N(θ₀, TTᵀ) approximates their posterior in the model without latent terms. So γ has a size
near 1 whatever the columns' units, and cross-products lose few digits where columns are collinear.

Under Gaussian noise, with weights w, the rows matter only through a quadratic in x, `Squares`.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.cholesky import Cholesky
from bayes_linear.inference.mixed.jacobian import Jacobian
from bayes_linear.inference.mixed.layout import Layout, Products
from bayes_linear.inference.modes.approximation import Approximation, approximate
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.evaluation import Evaluation, evaluate
from bayes_linear.model.families.base import of_output
from bayes_linear.model.problem import Problem, Scales, cached_per_problem
from bayes_linear.model.properties import is_least_squares
from bayes_linear.runtime.threads import across_cores

# The rows of one piece of work. Adding up the pieces' cross-products costs in proportion to the
# effects, so a piece has several rows for each. Both are rules of thumb.
_ROWS_AT_ONCE = 2**16
_ROWS_PER_EFFECT = 4
# Nats of rounding error in the log likelihood, which is 2% in a ratio of densities. Draws that
# have more are doubted.
_MOST_ROUNDING = 0.02
_PURPOSE = "A model with groups, smooths or series"


class CoefficientPrior(NamedTuple):
    """The coefficients' log prior at a point, and its derivatives in γ."""

    log_density: float
    gradient: Array  # (d,)
    precision: Array  # (d, d): minus the Hessian, or where that can be negative a stand-in


@dataclass(frozen=True, eq=False)
class System(Layout):
    """The layout of x. It holds no rows, so it is cheap to send to a cluster."""

    problem: Problem
    fixed_fit: Approximation  # with no latent terms. Its `theta` is θ₀, and its `L` is T

    @property
    def size(self) -> int:
        """The length of x, m + d."""
        return self.m + self.problem.d

    def theta(self, x: Array) -> Array:
        """θ, (d,) or (S, d), from x, (size,) or (size, S)."""
        return self.fixed_fit.theta_at(x[self.m :].T)

    def gamma(self, theta: Array) -> Array:
        """γ, (d,) or (d, S), from θ, (d,) or (S, d)."""
        return np.linalg.solve(self.fixed_fit.L, (theta - self.fixed_fit.theta).T)

    def effects(self, x: Array) -> tuple[Array, ...]:
        """Each term's effects as they are reported, (J, q, ...), in the problem's order."""
        terms = enumerate(self.problem.latent)
        return tuple(_in_each_level(term.uncentring, self.levels(x, k)) for k, term in terms)

    def joined(self, theta: Array, effects: Sequence[Array]) -> Array:
        """The x that has this θ and these reported effects."""
        gamma = self.gamma(theta)
        centred = [_in_each_level(term.centring, effects[k]) for k, term in self.terms.items()]
        flattened = [b.reshape(-1, *gamma.shape[1:]) for b in centred]
        return np.concatenate([*flattened, gamma])

    def jacobian(self, rows: Block) -> Jacobian:
        """dη/dx, on rows whose columns are not yet centred."""
        fixed = self.problem.without_latent
        rows = self.problem.centred(rows)
        XT = fixed.eta(rows, self.fixed_fit.L.T, offset=False)
        Z = []
        U = []
        for output in range(len(fixed.family.outputs)):
            Z.append(self._sparse_columns(rows, output))
            of_gamma = of_output(fixed.family, XT, output)
            U.append(np.hstack([*self._dense_columns(rows, output), of_gamma]))
        return Jacobian(rows, Z, np.array(U))

    def at(self, jacobian: Jacobian, x: Array, scales: Scales) -> Evaluation:
        """The family on the Jacobian's rows, at the η that x gives."""
        return evaluate(self.problem, jacobian.rows, self.theta(x), scales, self.effects(x))

    def prior(self, x: Array) -> CoefficientPrior:
        priors = self.problem.priors
        theta = self.theta(x)
        T = self.fixed_fit.L
        gradient = -priors.gradient(theta) @ T
        precision = (T.T * priors.ridge_weight(theta)) @ T
        return CoefficientPrior(priors.log_density(theta), gradient, precision)

    def covariance_root(self, factor: Cholesky) -> Array:
        """A (d, d) matrix B for which BBᵀ is θ's covariance, with the effects integrated out."""
        return np.linalg.solve(factor.corner(self.problem.d), self.fixed_fit.L.T).T

    def beta_sd(self, factor: Cholesky) -> Array:
        """The sds of the reported coefficients, (d,), with the effects integrated out."""
        root = self.problem.centring.to_beta(self.covariance_root(factor).T)
        return np.linalg.norm(root, axis=0)

    def _sparse_columns(self, rows: Block, output: int) -> Any:
        """Z of the terms that are not dense, side by side. Those of other outputs are zero."""
        parts = []
        for term in self.terms.values():
            J, q = term.shape
            if term.dense:
                continue
            if term.output == output:
                parts.append(term.centred(rows.latent[term.part]).matrix(J))
            else:
                parts.append(sparse.csr_array((len(rows), J * q)))
        if not parts:
            return sparse.csr_array((len(rows), 0))
        return parts[0] if len(parts) == 1 else sparse.hstack(parts, format="csr")

    def _dense_columns(self, rows: Block, output: int) -> list[Array]:
        """Z of each dense term. Those of other outputs are zero."""
        parts = []
        for term in self.terms.values():
            if term.dense:
                Z = term.centred(rows.latent[term.part]).matrix(term.shape[0])
                parts.append(Z if term.output == output else np.zeros_like(Z))
        return parts


def _in_each_level(centring: Array, b: Array) -> Array:
    """A term's q × q centring, or its inverse, applied to effects (J, q, ...)."""
    if len(centring) == 1:  # a lone column is never centred
        return b
    return np.einsum("ab,jb...->ja...", centring, b)


@cached_per_problem
def system_of(problem: Problem) -> System:
    terms = problem.latent
    order = sorted(range(len(terms)), key=lambda k: (terms[k].dense, -terms[k].shape[0]))
    bare = replace(problem, rows=None)
    return System({k: terms[k] for k in order}, bare, approximate(problem.without_latent))


@cached_per_problem
def jacobian_of(problem: Problem) -> Jacobian:
    """dη/dx on all the training rows, which it loads into memory."""
    rows = problem.require_rows(_PURPOSE).load(_PURPOSE)
    return system_of(problem).jacobian(rows)


@dataclass(frozen=True, eq=False)
class Squares:
    """Σ w(y − η)² = `total` − 2·`zy`·x + xᵀ·`products`·x."""

    products: Products
    zy: Array  # (size,)
    total: float

    def __add__(self, other: Squares) -> Squares:
        return Squares(self.products + other.products, self.zy + other.zy, self.total + other.total)

    def residual(self, x: Array) -> tuple[Any, Array]:
        """That sum, and minus half its gradient. x is (size,) or (size, S)."""
        zy = self.zy if x.ndim == 1 else self.zy[:, None]
        descent = zy - self.products @ x
        return self.total - np.vecdot(x.T, (zy + descent).T), descent

    def rounding(self, sigma: Any) -> Any:
        """About the rounding error of a log likelihood that is made from these sums, in nats.

        The sum is a small difference of large numbers where levels lie far apart beside the noise.
        """
        return np.finfo(float).eps * self.total / sigma**2


@cached_per_problem
def squares_of(problem: Problem) -> Squares:
    """From one pass over the rows, wherever they are. After that they are not needed."""
    summarise = functools.partial(_squares_of_block, system_of(problem))
    return problem.require_rows(_PURPOSE).reduce(summarise, Squares.__add__)


def _squares_of_block(system: System, block: Block) -> Squares:
    def of_piece(rows: Block) -> Squares:
        jacobian = system.jacobian(rows)
        w = rows.precision
        residual = rows.y - system.problem.without_latent.eta(jacobian.rows, system.fixed_fit.theta)
        zy = jacobian.pullback(w * residual)
        return Squares(jacobian.products(w), zy, float(w @ residual**2))

    pieces = list(block.split(max(_ROWS_AT_ONCE, _ROWS_PER_EFFECT * system.m)))
    return functools.reduce(Squares.__add__, across_cores(of_piece, pieces))


def lost_in_rounding(problem: Problem, draws: Mapping[str, Array]) -> bool:
    """Whether `Squares` is too coarse for the noise that these draws of the scales show."""
    if not is_least_squares(problem):
        return False
    sigma = np.median(problem.scales(**draws)["sigma"])
    return bool(squares_of(problem).rounding(sigma) >= _MOST_ROUNDING)


def information(problem: Problem, x: Array, scales: Scales, *, exact: bool = False) -> Products:
    """The rows' information about x, at x.

    The `exact` one is minus the Hessian, which Laplace's method takes. It may be indefinite.
    """
    if is_least_squares(problem):
        return squares_of(problem).products * scales["sigma"] ** -2
    jacobian = jacobian_of(problem)
    at = system_of(problem).at(jacobian, x, scales)
    return jacobian.products(at.curvature() if exact else at.information())
