"""A likelihood as a Gaussian plus remainders, and a way to weigh few of the remainders.

With θ = θ₀ + L·z, row i moves its η by δ = uᵢ·z, where uᵢ = Lᵀxᵢ. Its remainder rᵢ(z) is
what the second-order expansion at θ₀ misses of its loss. A few rows of high leverage ‖uᵢ‖
are kept exact. For the light rest, |rᵢ(z′) − rᵢ(z)| ≤ cᵢ·M(z, z′), so a Poisson number of rows
drawn in proportion to cᵢ gives an exact Metropolis test (Prado, Nemeth and Sherlock 2024).
"""

from __future__ import annotations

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

_NUDGE = 1e-4  # of η, for a difference that stands in for the third derivative
_GRID = np.linspace(0, 1, 13)
_TICKETS = 16  # for the average row
_POOL = 4_000_000  # the most rows drawn ahead at once


@runtime_checkable
class BoundsThirdDerivative(Protocol):
    """A family whose remainders can be bounded. Its `derivatives` must give exact weights."""

    def third_derivative(self, y: Array, eta: Array, reach: Any, **given: Any) -> Any:
        """A bound on |d³ℓ/dη³| within `reach` of η, that grows no faster than exp(reach)."""


@dataclass(frozen=True, eq=False)
class Remainders:
    """Some rows: `u` is (m, d), and `table` has a column of figures at θ₀ for each of them."""

    family: Family
    scales: Scales
    known: tuple[str, ...]
    u: Array
    table: Array  # (6 or more, m): y, η, w, the kernel, its score, its weight, and what is known

    @staticmethod
    def of(problem: Problem, block: Block) -> Remainders:
        near, family = approximate(problem), problem.family
        at = evaluate(problem, rows := problem.centred(block), near.theta, near.scales)
        figures = [
            rows.y,
            at.eta,
            rows.weights,
            at.log_likelihood_in_eta(),
            *at.call(family.derivatives),
        ]
        table = np.array([*figures, *rows.known.values()])
        u = problem.eta(rows, near.L.T, offset=False)
        return Remainders(family, near.scales, tuple(rows.known), u, table)

    def at(self, delta: Array, rows: Any = None) -> Array:
        """The remainder of each of `rows`, or of all, when its η moves by `delta`."""
        table = self.table if rows is None else self.table.take(rows, axis=1)
        y, eta, w, kernel, score, weight, *known = table
        moved = log_likelihood_in_eta(self.family)(y, eta + delta, **self._given(known))
        return w * (kernel - moved + delta * (score - weight * delta / 2))

    def total(self, z: Array) -> Array:
        """Σ rᵢ(z), for z of shape (chains, d)."""
        return self.at(z @ self.u.T).sum(axis=-1)

    def gradient(self, z: Array) -> Array:
        (y, eta, w, _, score, weight, *known), delta = self.table, z @ self.u.T
        moved = self.family.derivatives(y, eta + delta, **self._given(known))[0]
        return (w * (score - moved - weight * delta)) @ self.u

    def _given(self, known: list[Array]) -> dict[str, Any]:
        return {**self.scales, **dict(zip(self.known, known, strict=True))}


@dataclass(frozen=True, eq=False)
class Split:
    """The rows divided into heavy and light. `bound` is cᵢ for every row, and 0 for heavy ones."""

    heavy: Any  # positions
    bound: Array
    limit: float  # the greatest leverage of a light row
    radius: float  # of the ball of z within which `bound` needs no inflating
    skew: Array  # the light remainders' mean gradient over standard normal z

    @staticmethod
    def of(problem: Problem) -> Split:
        near, family = approximate(problem), problem.family
        # A row's leverage is the posterior sd of its η. Rare events raise it for every row.
        limit, radius = max(0.35, 2.5 * typical_leverage(problem)), np.sqrt(problem.d) + 1.5
        L = near.L

        def measure(at: Evaluation) -> tuple[list[Any], Array, list[float]]:
            u = at.problem.eta(at.rows, L.T, offset=False)
            squares = np.einsum("ij,ij->i", u, u)
            leverage = np.sqrt(squares)
            light = leverage <= limit
            size = at.rows.weights * squares * light
            assert isinstance(family, BoundsThirdDerivative)
            third = at.call(family.third_derivative, light * leverage * radius)
            bound = np.where(light, size * third * leverage / 6, -1.0)
            nudged = replace(at, eta=at.eta + _NUDGE)
            rise = nudged.call(family.derivatives)[1] - at.call(family.derivatives)[1]
            return [bound], (size * rise) @ u / (2 * _NUDGE), [(leverage * light).max(initial=0)]

        bounds, skew, greatest = over_rows(
            problem, measure, add, near.theta, near.scales, "Sampling", dense=True
        )
        bound = np.concatenate(bounds)
        heavy = np.flatnonzero(bound < 0)
        bound[heavy] = 0
        return Split(heavy, bound, float(max(greatest)), float(radius), skew)

    @cached_property
    def rows_per_test(self) -> float:
        """About how many light rows a test reads."""
        return float(self.bound.sum()) * 1.25 * (len(self.skew) + 2) ** 1.5

    def reach(self, z: Array, proposal: Array) -> Array:
        """M(z, z′) for each chain, which is symmetric in its arguments.

        It bounds |e·z|³ + |e·z′|³ over unit vectors e. That is greatest between the two directions,
        and its curvature limits how far it can rise between the points of a grid.
        """
        a, b = np.sqrt(np.vecdot(z, z)), np.sqrt(np.vecdot(proposal, proposal))
        angle = np.arccos(np.minimum(np.abs(np.vecdot(z, proposal)) / (a * b + 1e-300), 1))
        shares = np.cos(_GRID[:, None] * angle) ** 3
        top = (a**3 * shares + b**3 * shares[::-1]).max(axis=0)
        top += 3 / 8 * (a**3 + b**3) * (_GRID[1] * np.pi / 2) ** 2
        beyond = self.limit * np.maximum(np.maximum(a, b) - self.radius, 0)
        return top * np.exp(np.minimum(beyond, 200))


def typical_leverage(problem: Problem) -> float:
    """√(d / the rows' total weight), which is about the leverage of an ordinary row."""
    expansion = approximate(problem).expansion
    assert expansion is not None
    squares = (expansion.R**2).sum(axis=0) / np.maximum(problem.moments.rms[:-1], 1e-150) ** 2
    information = squares[0] if problem.coefficients.has_intercept else squares.max()
    return float(np.sqrt(problem.d / max(information, 1e-300)))


class Subsampler:
    """The light rows' part of the acceptance ratio.

    Rows are drawn ahead, independently of the chains, and each draw is used once. That is the
    same as drawing them on demand, and lets one pass over a file serve a whole run.
    """

    def __init__(self, problem: Problem, split: Split, rng: np.random.Generator, tests: int):
        self._problem, self._split, self._rng = problem, split, rng
        rows, expected = problem.require_rows("Sampling"), tests * split.rows_per_test
        self._ahead = int(min(1.4 * expected + 1000, _POOL))
        self._queue, self._tickets = np.zeros(0, np.intp), None
        self._cumulative = np.cumsum(split.bound)
        self._total = float(self._cumulative[-1])
        if 0 < rows.n < min(expected, _POOL / _TICKETS) and self._total:
            # Most rows will be read, so each gets tickets. A bound rounded up is still a bound.
            unit = self._total / (_TICKETS * rows.n)
            counts = np.ceil(split.bound / unit).astype(np.intp)
            self._tickets = np.arange(rows.n, dtype=np.int32).repeat(counts)
            self._bound, self._total = unit * counts, unit * len(self._tickets)
            self._rows = Remainders.of(problem, rows.load("Sampling"))

    def log_ratio(self, z: Array, proposal: Array) -> tuple[Array, Any]:
        """For each chain, the log ratio to add to the Metropolis test, and the rows it took.

        Row i is counted Poisson(φ) times, with φ = cᵢM + min(0, Δᵢ) and Δᵢ = rᵢ(z′) − rᵢ(z). The
        reverse move has φ − Δᵢ, and the two Poisson laws' exponents cancel exp(−ΣΔᵢ) exactly.
        """
        reach = self._split.reach(z, proposal)
        # Far out the bound exceeds the cost of reading every row. That rule is symmetric too.
        far = self._total * reach > min(len(self._cumulative), _POOL)
        counts = self._rng.poisson(np.where(far, 0, self._total * reach))
        ratio = np.zeros(len(z))
        if counts.any():
            rows = self._next(int(counts.sum()))
            chain, pairs = np.arange(len(z)).repeat(counts), np.stack([z, proposal], axis=2)
            u, delta, start = self._rows.u.take(rows, axis=0), np.empty((len(rows), 2)), 0
            for k, stop in enumerate(counts.cumsum().tolist()):
                np.dot(u[start:stop], pairs[k], out=delta[start:stop])
                start = stop
            before, after = self._rows.at(delta.T.copy(), rows)
            change = (after - before) / (self._bound[rows] * reach[chain])
            counted = self._rng.random(len(rows)) < 1 + change
            # The cap only removes rounding error, in rows whose bound is itself that small.
            each = np.copysign(np.log1p(-np.minimum(np.abs(change), 0.999)), change)
            ratio = -np.bincount(chain, each * counted, len(z))
        for k in far.nonzero()[0].tolist():
            ratio[k], counts[k] = self._every_row(z[k], proposal[k]), len(self._cumulative)
        return ratio, counts

    def _next(self, count: int) -> Any:
        if self._tickets is not None:
            return self._tickets.take(self._rng.integers(len(self._tickets), size=count)).astype(
                np.intp
            )
        if len(self._queue) < count:
            uniform = self._rng.random(max(self._ahead, count)) * self._total
            self._ahead = max(
                min(2 * self._ahead, 2**17), self._ahead
            )  # in case a long tail calls for far more
            uniform.sort()  # searching in order is many times faster; the queue is shuffled after
            drawn = np.searchsorted(self._cumulative, uniform, side="right")
            new = np.diff(drawn, prepend=-1) > 0
            self._queue = self._rng.permutation(np.cumsum(new) - 1)
            block = self._problem.require_rows("Sampling").take(drawn[new])
            self._rows = Remainders.of(self._problem, block)
            self._bound = self._split.bound[drawn[new]]
        rows, self._queue = self._queue[:count], self._queue[count:]
        return rows

    def _every_row(self, z: Array, proposal: Array) -> float:
        ratio, start = 0.0, 0
        for block in self._problem.require_rows("Sampling").blocks():
            for piece in block.split(2**14):
                rows = Remainders.of(self._problem, piece)
                before, after = rows.at(np.stack([z, proposal]) @ rows.u.T)
                ratio += (before - after) @ (self._split.bound[start : start + len(piece)] > 0)
                start += len(piece)
        return ratio
