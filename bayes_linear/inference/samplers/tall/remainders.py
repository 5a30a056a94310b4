"""A log likelihood as a quadratic, which reads no row, less a remainder for each row.

Whiten the d coefficients by the Gaussian at the mode: θ = θ₀ + L·z. Then row i moves its η by
δ = uᵢ·z, where uᵢ = Lᵀxᵢ. Its leverage, ‖uᵢ‖, is the posterior sd of its η. With the weight wᵢ, its
remainder is what the second-order expansion at θ₀ misses of its loss, −ℓ:

    rᵢ(z) = wᵢ·[ℓ(η) + ℓ′(η)·δ + ½·ℓ″(η)·δ² − ℓ(η + δ)].

By Taylor's theorem |rᵢ(z)| ≤ wᵢ·max|ℓ‴|·|δ|³/6. So, as the test of `subsampling.py` needs,

    |rᵢ(z′) − rᵢ(z)| ≤ cᵢ·M(z, z′),    cᵢ = wᵢ·max|ℓ‴|·‖uᵢ‖³/6,

where M is the same for all rows. Leverage falls as √(d/n), so Σcᵢ falls as 1/√n: the taller the
table, the fewer rows a test reads. A few heavy rows, of high leverage, are always read instead.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inputs.design.passes import add
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.evaluation import Evaluation, evaluate, log_likelihood_in_eta, over_rows
from bayes_linear.model.families.base import Family
from bayes_linear.model.problem import Problem, Scales

# A row is heavy from this leverage, at which its cubic term starts to matter. Rare events raise
# every row's, so it must also be so many times the typical one. Both are rules of thumb.
_HEAVY_LEVERAGE, _HEAVY_TIMES = 0.35, 2.5
_RADIUS_MARGIN = 1.5  # ‖z‖ is about √d, with an sd of 0.7, so this is two sds beyond it
_ETA_STEP = 1e-4  # for a difference that stands in for the third derivative
_ANGLES = np.linspace(0, 1, 13)  # shares of the angle between z and z′ at which M is looked for
_MEAN_M = 1.25  # times (d + 2)^1.5, which is roughly M's mean for independent normal z and z′


@runtime_checkable
class BoundsThirdDerivative(Protocol):
    """A family whose remainders can be bounded. Its `derivatives` must give exact weights."""

    def third_derivative(self, y: Array, eta: Array, reach: Any, **given: Any) -> Any:
        """A bound on |d³ℓ/dη³| within `reach` of η, that grows no faster than exp(reach)."""


@dataclass(frozen=True, eq=False)
class Remainders:
    """Of some m rows."""

    family: Family
    log_likelihood: Callable[..., Any]  # ℓ, without any terms that have no η in them
    scales: Scales
    known: tuple[str, ...]  # the names of what else is known of a row, such as its trials
    u: Array  # (m, d)
    # (6 + known, m): y, η, w, ℓ, ℓ′, −ℓ″ and what is known, at θ₀. One `take` picks rows of all.
    table: Array

    @staticmethod
    def of(problem: Problem, block: Block) -> Remainders:
        gaussian, family = approximate(problem), problem.family
        rows = problem.centred(block)
        at_mode = evaluate(problem, rows, gaussian.theta, gaussian.scales)
        expansion = [at_mode.log_likelihood_in_eta(), *at_mode.call(family.derivatives)]
        return Remainders(
            family,
            log_likelihood_in_eta(family),
            gaussian.scales,
            tuple(rows.known),
            u=problem.eta(rows, gaussian.L.T, offset=False),
            table=np.array([rows.y, at_mode.eta, rows.weights, *expansion, *rows.known.values()]),
        )

    def at(self, delta: Array, rows: Any = None) -> Array:
        """The remainder of each of `rows`, or of all, when its η moves by δ, (..., rows)."""
        table = self.table if rows is None else self.table.take(rows, axis=1)
        y, eta, w, value, score, curvature, *known = table
        moved = self.log_likelihood(y, eta + delta, **self._given(known))
        return w * (value - moved + delta * (score - curvature * delta / 2))

    def total(self, z: Array) -> Array:
        """Σ rᵢ(z), for z of shape (chains, d)."""
        return self.at(z @ self.u.T).sum(axis=-1)

    def gradient(self, z: Array) -> Array:
        """Of that total, (chains, d)."""
        y, eta, w, _, score, curvature, *known = self.table
        delta = z @ self.u.T
        moved_score = self.family.score(y, eta + delta, **self._given(known))
        return (w * (score - moved_score - curvature * delta)) @ self.u

    def _given(self, known: list[Array]) -> dict[str, Any]:
        return {**self.scales, **dict(zip(self.known, known, strict=True))}


@dataclass(frozen=True, eq=False)
class Split:
    """The rows divided into heavy and light."""

    heavy: Any  # their positions
    c: Array  # cᵢ of every row, and 0 for a heavy one
    most_leverage: float  # of a light row
    radius: float  # of the ball of z over which cᵢ's max|ℓ‴| was taken
    skew: Array  # the light remainders' mean gradient over standard normal z, (d,)

    @staticmethod
    def of(problem: Problem) -> Split:
        """In one pass over the rows."""
        gaussian, family = approximate(problem), problem.family
        assert isinstance(family, BoundsThirdDerivative)
        limit = max(_HEAVY_LEVERAGE, _HEAVY_TIMES * typical_leverage(problem))
        radius = float(np.sqrt(problem.d) + _RADIUS_MARGIN)
        L = gaussian.L

        def measure(piece: Evaluation) -> tuple[list[Any], list[Array], list[float], Array]:
            u = piece.problem.eta(piece.rows, L.T, offset=False)
            leverage = np.sqrt(np.einsum("ij,ij->i", u, u))
            heavy = leverage > limit
            leverage[heavy] = 0
            third = piece.call(family.third_derivative, leverage * radius)
            c = np.where(heavy, 0, piece.rows.weights * third * leverage**3 / 6)

            # A remainder is about −w·ℓ‴·δ³/6, whose gradient has the mean −w·ℓ‴·‖u‖²·u/2.
            _, curvature = piece.call(family.derivatives)
            _, further = replace(piece, eta=piece.eta + _ETA_STEP).call(family.derivatives)
            minus_third = (further - curvature) / _ETA_STEP
            skew = (piece.rows.weights * minus_third * leverage**2 / 2) @ u
            return [heavy], [c], [leverage.max(initial=0)], skew

        heavy, c, most, skew = over_rows(
            problem, measure, add, gaussian.theta, gaussian.scales, "Sampling", dense=True
        )
        positions = np.flatnonzero(np.concatenate(heavy))
        return Split(positions, np.concatenate(c), float(max(most)), radius, skew)

    @cached_property
    def rows_per_test(self) -> float:
        """About how many light rows a test reads."""
        d = len(self.skew)
        return float(self.c.sum()) * _MEAN_M * (d + 2) ** 1.5

    def M(self, z: Array, proposal: Array) -> Array:
        """M(z, z′) for each chain, which is symmetric in its arguments.

        It bounds |e·z|³ + |e·z′|³ over unit vectors e. That is greatest for an e between the two
        directions, at an angle t from one: a³·cos³(t) + b³·cos³(angle − t), for the lengths a and
        b. Its second derivative in t is at most 3·(a³ + b³), which limits how far it can rise
        between the points of a grid. Beyond the radius, |ℓ‴| may grow as exp(the further reach).
        """
        a = np.sqrt(np.vecdot(z, z))
        b = np.sqrt(np.vecdot(proposal, proposal))
        cosine = np.abs(np.vecdot(z, proposal)) / (a * b + 1e-300)
        angle = np.arccos(np.minimum(cosine, 1))
        cubes = np.cos(_ANGLES[:, None] * angle) ** 3
        on_grid = (a**3 * cubes + b**3 * cubes[::-1]).max(axis=0)
        widest_gap = _ANGLES[1] * np.pi / 2
        between = 3 * (a**3 + b**3) * widest_gap**2 / 8
        further = self.most_leverage * np.maximum(np.maximum(a, b) - self.radius, 0)
        return (on_grid + between) * np.exp(np.minimum(further, 200))  # which does not overflow


def typical_leverage(problem: Problem) -> float:
    """√(d / Σ −wᵢ·ℓ″ᵢ), which is the leverage of a row if all are alike.

    That sum is the intercept's curvature. Without one, a column's over its mean square stands in.
    """
    expansion = approximate(problem).expansion
    assert expansion is not None
    mean_squares = np.maximum(problem.moments.rms[:-1], 1e-150) ** 2
    by_column = (expansion.R**2).sum(axis=0) / mean_squares
    information = by_column[0] if problem.coefficients.has_intercept else by_column.max()
    return float(np.sqrt(problem.d / max(information, 1e-300)))
