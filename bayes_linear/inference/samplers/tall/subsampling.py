"""An exact Metropolis test that reads a random few rows (Prado, Nemeth and Sherlock 2024).

A move from z to z′ changes light row i's remainder by Δᵢ = rᵢ(z′) − rᵢ(z), and `remainders.py`
gives the bound |Δᵢ| ≤ cᵢ·M. The full test would have the factor exp(−ΣΔᵢ). In its place row i is
counted sᵢ ~ Poisson(φᵢ) times, and the factor is

    Π (φ′ᵢ/φᵢ)^sᵢ,    φᵢ = cᵢ·M + min(0, Δᵢ),    φ′ᵢ = cᵢ·M + min(0, −Δᵢ) = φᵢ − Δᵢ.

φ′ is the reverse move's rate. The two Poisson laws' exponents differ by exactly ΣΔᵢ, so detailed
balance holds. The counts come by thinning: Poisson(M·Σcᵢ) rows are drawn in proportion to cᵢ, and
each is kept with probability φᵢ/(cᵢ·M). No other row is read.
"""

from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.samplers.tall.remainders import Remainders, Split
from bayes_linear.model.problem import Problem

# Rows are drawn ahead: this many times what a run is expected to need, and so many more.
_MARGIN, _SPARE = 1.4, 1000
_MOST_AHEAD = 4_000_000  # which bounds the memory
_REFILL = 2**17  # rows, up to which each further refill doubles, in case a long tail needs many
_PIECE = 2**14  # rows at once, when all are read
_LARGEST_CHANGE = 0.999  # of Δᵢ/(cᵢ·M). More is only rounding, in a row whose bound is that small


class Subsampler:
    """The light rows' part of the acceptance ratio, for a run of about so many `tests`.

    Rows are drawn ahead, independently of the chains, and each draw is used once. That is the
    same as drawing them on demand, and lets one pass over a file serve a whole run.
    """

    def __init__(self, problem: Problem, split: Split, rng: np.random.Generator, tests: int):
        self._problem = problem
        self._split = split
        self._rng = rng
        self._cumulative = np.cumsum(split.c)
        self._ahead = int(min(_MARGIN * tests * split.rows_per_test + _SPARE, _MOST_AHEAD))
        self._queue = np.zeros(0, np.intp)  # places among the rows that are held
        self._held: Remainders
        self._held_c: Array

    def log_ratio(self, z: Array, proposal: Array) -> tuple[Array, Any]:
        """For each pair of points, (S, d): the factor's logarithm, and the rows that it took."""
        n = len(self._cumulative)
        M = self._split.M(z, proposal)
        expected = self._cumulative[-1] * M
        # Far out it is cheaper to read every row. That rule is symmetric in z and z′ too.
        far = expected > min(n, _MOST_AHEAD)
        counts = self._rng.poisson(np.where(far, 0, expected))
        log_ratio = self._of_few_rows(z, proposal, M, counts) if counts.any() else np.zeros(len(z))
        for k in np.flatnonzero(far):
            log_ratio[k] = self._of_every_row(z[k], proposal[k])
            counts[k] = n
        return log_ratio, counts

    def _of_few_rows(self, z: Array, proposal: Array, M: Array, counts: Any) -> Array:
        """The first `counts[0]` rows are for the first pair of points, and so on."""
        rows = self._next_rows(int(counts.sum()))
        pair = np.arange(len(z)).repeat(counts)
        u = self._held.u.take(rows, axis=0)
        ends = np.stack([z, proposal], axis=2)
        delta = np.empty((len(rows), 2))
        start = 0
        for k, stop in enumerate(counts.cumsum().tolist()):
            np.dot(u[start:stop], ends[k], out=delta[start:stop])
            start = stop
        before, after = self._held.at(delta.T.copy(), rows)

        change = (after - before) / (self._held_c[rows] * M[pair])  # Δ/(c·M), from −1 to 1
        kept = self._rng.random(len(rows)) < 1 + change
        # φ′/φ is 1 − |change| if the remainder rises, and the reciprocal of that if it falls.
        log_factors = np.sign(change) * np.log1p(-np.minimum(np.abs(change), _LARGEST_CHANGE))
        return np.bincount(pair[kept], log_factors[kept], len(z)).astype(float)

    def _next_rows(self, count: int) -> Any:
        if len(self._queue) < count:
            self._draw_ahead(max(self._ahead, count))
            if self._ahead < _REFILL:
                self._ahead = min(2 * self._ahead, _REFILL)
        rows, self._queue = self._queue[:count], self._queue[count:]
        return rows

    def _draw_ahead(self, count: int) -> None:
        """Draw rows in proportion to c, and fetch each distinct one."""
        uniform = self._rng.random(count) * self._cumulative[-1]
        uniform.sort()  # searching in order is many times faster; the queue is shuffled after
        positions = np.searchsorted(self._cumulative, uniform, side="right")
        is_new = np.diff(positions, prepend=-1) > 0
        self._queue = self._rng.permutation(np.cumsum(is_new) - 1)
        distinct = positions[is_new]
        block = self._problem.require_rows("Sampling").take(distinct)
        self._held = Remainders.of(self._problem, block)
        self._held_c = self._split.c[distinct]

    def _of_every_row(self, z: Array, proposal: Array) -> float:
        """−ΣΔᵢ over the light rows."""
        total, start = 0.0, 0
        for block in self._problem.require_rows("Sampling").blocks():
            for piece in block.split(_PIECE):
                remainders = Remainders.of(self._problem, piece)
                before, after = remainders.at(np.stack([z, proposal]) @ remainders.u.T)
                light = self._split.c[start : start + len(piece)] > 0
                total += (before - after)[light].sum()
                start += len(piece)
        return total
