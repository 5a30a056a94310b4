"""The two moves of Hamiltonian Monte Carlo within Gibbs, on a `Standardised` posterior.

That is nearly N(0, I), for which the leapfrog step here is exact: with kicks of tan(ε/2) about a
drift of sin ε, it turns position and momentum through the angle ε. So a quarter turn is an
independent draw, and takes one step or a few. What error there is adds up over the effects, so the
separate levels move apart from the rest, each with a Metropolis test of its own.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.samplers.hmc.metric import Metric
from bayes_linear.inference.samplers.hmc.standardised import Standardised, State

_TURN = 0.55 * math.pi  # a little more than a quarter turn makes successive draws disagree
_DIVERGENT = 1000.0  # nats of error in the energy
MOST_STEPS = 128

type Record = dict[str, Any]  # of arrays whose first axis is the chain


@dataclass(frozen=True)
class Tuning:
    metric: Metric
    steps: float  # to a turn, on average
    target: float  # the rate of acceptance that is aimed at
    thinning: int = 1  # moves to a draw


class Chains:
    """Some chains that move in step."""

    def __init__(self, density: Standardised, w: Array, rng: np.random.Generator) -> None:
        self._rng, self._levels_next = rng, False
        self._stats: Record = {}
        with np.errstate(all="ignore"):
            self.state = density.at(w)

    def forked(self, density: Standardised, forks: int) -> "Chains":
        return Chains(density, self.state.w.repeat(forks, axis=0), self._rng)

    def draws(self, density: Standardised, tuning: Tuning, kind: Any) -> Iterator[Record]:
        """With the statistics of the last trajectory, by ArviZ's names."""
        while True:
            for _ in range(tuning.thinning):
                self._move(density, tuning)
            yield self._stats | {"x": self.state.x.astype(kind), "phi": self.state.phi}

    def adapting(self, density: Standardised, tuning: Tuning) -> Iterator[Record]:
        """The number of steps follows the rate of acceptance, by Robbins and Monro's method."""
        own = slice(density.separate, None)
        for t in itertools.count(1):
            self._move(density, tuning)
            miss = tuning.target - self._stats["acceptance_rate"].mean()
            growth = min(math.exp(miss / math.sqrt(4 * t * (1 - tuning.target))), 2)
            tuning = replace(tuning, steps=min(max(tuning.steps * growth, 1), MOST_STEPS))
            yield {
                "position": tuning.metric.project(self.state.w[:, own]),
                "gradient": tuning.metric.project(self.state.gradient[:, own]),
                "steps": np.full(len(self.state.w), tuning.steps),
            }

    @np.errstate(all="ignore")
    def _move(self, density: Standardised, tuning: Tuning) -> None:
        """The separate levels, if there are any, and the rest take turns."""
        if self._levels_next:
            self.state = self._move_levels(density)
        else:
            self.state = self._move_the_rest(density, tuning)
        self._levels_next = bool(density.separate) and not self._levels_next

    def _move_levels(self, density: Standardised) -> State:
        """One step for each. At a quarter turn that is Newton's step and a normal draw."""
        old, rng = self.state, self._rng
        # A level that is far out in a long tail comes back only by a short step.
        angle, own = _TURN * rng.choice([1, 1, 1, 0.7, 0.45]), slice(density.separate)
        start = rng.standard_normal((len(old.w), density.separate))
        p = start + math.tan(angle / 2) * old.gradient[:, own]
        by_level, gradient = density.of_levels(old, z := old.w[:, own] + math.sin(angle) * p)
        p += math.tan(angle / 2) * gradient
        kinetic = np.einsum("sjq->sj", (p * p - start * start).reshape(*by_level.shape, -1)) / 2
        taken = _accepted(kinetic - by_level + old.by_level, rng)

        w, by_level = old.w.copy(), np.where(taken, by_level, old.by_level)
        w[:, own] = np.where(taken.repeat(z.size // taken.size, axis=1), z, w[:, own])
        log_density = old.log_density + (by_level - old.by_level).sum(axis=1)
        return density.at(w, value=False)._replace(log_density=log_density, by_level=by_level)

    def _move_the_rest(self, density: Standardised, tuning: Tuning) -> State:
        old, rng, metric = self.state, self._rng, tuning.metric
        own = slice(density.separate, None)
        # Now and then the steps are short, so that no narrow part of the posterior is closed.
        steps = int(tuning.steps * (1 if rng.random() < 0.95 else 3) + rng.random())
        angle = _TURN * rng.uniform(0.85, 1.15) / steps
        p = rng.standard_normal(old.w[:, own].shape)
        energy, new = np.vecdot(p, p) / 2 - old.log_density, old
        kick = math.tan(angle / 2) * metric.transposed(old.gradient[:, own])
        for left in reversed(range(steps)):
            p += kick
            # A chain that has run off keeps its wild momentum, and must not spoil the others.
            step, w = math.sin(angle) * metric.times(p), new.w.copy()
            w[:, own] += np.where(np.abs(step) < 1e100, step, 0)
            new = density.at(w, value=not left)
            kick = math.tan(angle / 2) * metric.transposed(new.gradient[:, own])
            p += kick
        error = np.vecdot(p, p) / 2 - new.log_density - energy
        error = np.where(np.isfinite(error), error, np.inf)
        self._stats = {
            "diverging": error > _DIVERGENT,
            "energy": energy,
            "n_steps": np.full(len(p), steps),
            "step_size": np.full(len(p), angle),
            "acceptance_rate": np.exp(-np.maximum(error, 0)),
        }
        if (refused := ~_accepted(error, rng)).any():
            for ours, theirs in zip(new, old, strict=True):
                ours[refused] = theirs[refused]
        return new


def _accepted(error: Array, rng: np.random.Generator) -> Any:
    """Metropolis's test, of a rise in the energy. NaN fails it."""
    return error < rng.standard_exponential(error.shape)
