"""A logistic likelihood as a Gaussian plus remainders, and a way to weigh few of the remainders.

With θ = anchor + L·z, row i moves its logit by δ = uᵢ·z, where uᵢ = Lᵀxᵢ. Its remainder rᵢ(z) is
what the second-order expansion at the anchor misses of its loss. A few rows of high leverage ‖uᵢ‖
are kept exact. For the light rest, |rᵢ(z′) − rᵢ(z)| ≤ cᵢ·M(z, z′), so a Poisson number of rows
drawn in proportion to cᵢ gives an exact Metropolis test (Prado, Nemeth and Sherlock 2024).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from bayes_linear.arrays import Array
from bayes_linear.design.passes import add, reduce_rows
from bayes_linear.design.rows import Block
from bayes_linear.noise import softplus
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.approximation import approximate

_THIRD = 1 / (6 * np.sqrt(3))  # the largest third derivative of the logistic loss
_POOL = 4_000_000  # the most rows drawn ahead at once


@dataclass(frozen=True, eq=False)
class Remainders:
    """Some rows: `u` is (m, d), and `eta`, `p`, `loss` and `w` are (m,), at the anchor.

    Signs are folded so that every logit is at most 0, which leaves the remainders unchanged and
    keeps small probabilities precise.
    """

    u: Array
    eta: Array
    p: Array
    loss: Array
    w: Array

    @staticmethod
    def of(problem: Problem, block: Block) -> Remainders:
        at = approximate(problem)
        X = block.X - problem.centre
        eta = X @ at.theta + block.offset
        X *= np.where(eta > 0, -1.0, 1.0)[:, None]
        eta = -np.abs(eta)
        return Remainders(X @ at.L, eta, expit(eta), softplus(eta), block.weights)

    def at(self, delta: Array, rows: Any = slice(None)) -> Array:
        """The remainder of each of `rows` when its logit moves by `delta`."""
        p = self.p[rows]
        expansion = self.loss[rows] + p * delta * (1 + (1 - p) * delta / 2)
        return self.w[rows] * (softplus(self.eta[rows] + delta) - expansion)

    def total(self, z: Array) -> Array:
        """Σ rᵢ(z), for z of shape (chains, d)."""
        return self.at(z @ self.u.T).sum(axis=-1)

    def gradient(self, z: Array) -> Array:
        delta = z @ self.u.T
        p = 1 / (1 + np.exp(np.minimum(-self.eta - delta, 700)))
        return (self.w * (p - self.p * (1 + (1 - self.p) * delta))) @ self.u


@dataclass(frozen=True, eq=False)
class Split:
    """The rows divided into heavy and light. `bound` is cᵢ for every row, and 0 for heavy ones."""

    heavy: Any  # positions
    bound: Array
    limit: float  # of the leverage of a light row
    radius: float  # of the ball of z within which `bound` needs no inflating
    skew: Array  # the light remainders' mean gradient over standard normal z

    @staticmethod
    def of(problem: Problem) -> Split:
        at, centre = approximate(problem), problem.centre
        theta, L = at.theta, at.L
        # A row's leverage is the posterior sd of its logit. Rare events raise it for every row.
        limit, radius = max(0.35, 2.5 * typical_leverage(problem)), np.sqrt(problem.d) + 1.5

        def measure(block: Block) -> tuple[list[Any], Array]:
            X = block.X - centre
            eta, u = X @ theta + block.offset, L.T @ X.T
            squares = np.einsum("ji,ji->i", u, u)
            leverage, odds = np.sqrt(squares), np.exp(-np.abs(eta))
            light, variance = leverage <= limit, odds / (1 + odds) ** 2
            # The third derivative is at most the variance p(1 − p), which is at most e^−|η|.
            third = np.minimum(np.exp(np.minimum(leverage * radius - np.abs(eta), 0)), _THIRD)
            size = block.weights * squares * light
            bound = np.where(light, size * third * leverage / 6, -1.0)
            skew = u @ (size * variance * np.sign(eta) * (odds - 1) / (1 + odds)) / 2
            return [bound], skew

        bounds, skew = reduce_rows(problem.require_rows("Sampling"), measure, add)
        bound = np.concatenate(bounds)
        heavy = np.flatnonzero(bound < 0)
        bound[heavy] = 0
        return Split(heavy, bound, limit, float(radius), skew)

    def reach(self, z: Array, proposal: Array) -> Array:
        """M(z, z′) for each chain, which is symmetric in its arguments.

        For a unit vector e, |e·z|³ + |e·z′|³ is at most the longer of the two lengths times the
        larger eigenvalue of their Gram matrix.
        """
        a, b = np.vecdot(z, z), np.vecdot(proposal, proposal)
        eigenvalue = (a + b) / 2 + np.hypot((a - b) / 2, np.vecdot(z, proposal))
        length = np.sqrt(np.maximum(a, b))
        beyond = self.limit * np.maximum(length - self.radius, 0)
        return length * eigenvalue * np.exp(np.minimum(beyond, 200))


def typical_leverage(problem: Problem) -> float:
    """√(d / Σw·p(1 − p)), which is about the leverage of an ordinary row."""
    rate = problem.moments.mean[-1]
    expansion = approximate(problem).expansion
    assert expansion is not None
    information = expansion.R[0, 0] ** 2 if problem.has_intercept else problem.n * rate * (1 - rate)
    return float(np.sqrt(problem.d / max(information, 1e-300)))


class Subsampler:
    """The light rows' part of the acceptance ratio.

    Rows are drawn ahead, independently of the chains, and each draw is used once. That is the
    same as drawing them on demand, and lets one pass over a file serve a whole run.
    """

    def __init__(self, problem: Problem, split: Split, rng: np.random.Generator, tests: int):
        self._problem, self._split, self._rng = problem, split, rng
        self._cumulative = np.cumsum(split.bound)
        self._total = float(self._cumulative[-1])
        self.rows_per_test = self._total * 1.6 * (problem.d + 2) ** 1.5
        self._ahead = int(min(1.3 * tests * self.rows_per_test + 1000, _POOL))
        self._queue = np.zeros(0, np.intp)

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
            chain, pairs = np.arange(len(z)).repeat(counts), np.array([z, proposal])
            u, delta, start = self._rows.u.take(rows, axis=0), np.empty((2, len(rows))), 0
            for k, stop in enumerate(counts.cumsum().tolist()):
                delta[:, start:stop], start = pairs[:, k] @ u[start:stop].T, stop
            before, after = self._rows.at(delta, rows)
            change = (after - before) / (self._bound[rows] * reach[chain])
            counted = self._rng.random(len(rows)) < 1 + change
            # The cap only removes rounding error, in rows whose bound is itself that small.
            each = np.copysign(np.log1p(-np.minimum(np.abs(change), 0.999)), change)
            ratio = -np.bincount(chain, each * counted, len(z))
        for k in far.nonzero()[0].tolist():
            ratio[k], counts[k] = self._every_row(z[k], proposal[k]), len(self._cumulative)
        return ratio, counts

    def _next(self, count: int) -> Any:
        if len(self._queue) < count:
            uniform = self._rng.random(max(self._ahead, count)) * self._total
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
