"""The moves of Hamiltonian Monte Carlo (Duane and others 1987; Neal 2011), for many chains at once.

A move draws a momentum p ~ N(0, I), follows a trajectory, and accepts its end by Metropolis's test
of the energy, ‖p‖²/2 − log p(w). A step of the trajectory is a leapfrog whose sizes are adjusted:

    p ← p + tan(ε/2)·∇log p(w),    w ← w + sin(ε)·p,    p ← p + tan(ε/2)·∇log p(w).

Like any leapfrog it is reversible and keeps volume. For a standard normal, whose gradient is −w, it
is also exact: it turns (w, p) through the angle ε. With ε = π/2, for example, the kick makes the
momentum p − w, and the drift takes w to p: an independent draw from a single gradient. The
posterior is only nearly normal, so tuning finds how many steps such a quarter turn needs.

The error in the energy adds up over the coordinates. Thousands of levels that are independent given
the rest would need many steps together, and one each if each has its own test. So such `separate`
levels and the rest take turns, as in a Gibbs sampler.

A nonlinear curve may be undefined for some w, where the density is 0. A trajectory that ends there
is refused, which is all that a correct chain needs. It has not diverged, and shorter steps would
not help it, so tuning does not count it.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.samplers.hmc.density import Density, State
from bayes_linear.inference.samplers.hmc.mass_matrix import MassMatrix
from bayes_linear.inference.samplers.hmc.standardised import EffectsState, Standardised

MOST_STEPS = 128  # of a trajectory, as tuning may choose them
_DIVERGENT = 1000.0  # nats of error in the energy, as in Stan and PyMC
_JITTER = 0.15  # of a trajectory's length, so that it cannot resonate with any direction
# So large a share of the trajectories take steps so many times shorter. No narrow part of the
# posterior is then closed to a chain, and that costs a tenth more gradients.
_CAREFUL_SHARE, _CAREFUL_STEPS = 0.05, 3
# The shares of a turn from which a separate level's step is drawn. A level that is far out in a
# long tail comes back only by a short one.
_LEVEL_TURNS = (1, 1, 1, 0.7, 0.45)
_MOST_HALVINGS = 30  # of a start, after which it is as good as at the centre
_RUNAWAY = 1e100  # a step that no sound trajectory takes, and whose square is still finite

type Record = dict[str, Any]  # of arrays whose first axis is the chain


@dataclass(frozen=True)
class Tuning:
    mass_matrix: MassMatrix
    turn: float  # the angle of a trajectory
    steps: float  # to a trajectory, on average
    target: float  # the rate of acceptance that is aimed at
    thinning: int = 1  # moves to a draw


class Chains:
    """Some chains that move in step, from the rows of w.

    They are sent to and from worker processes, so they do not hold their density.
    """

    def __init__(self, density: Density, w: Array, rng: np.random.Generator) -> None:
        self._rng = rng
        self._levels_move_next = False
        self._statistics: Record = {}  # of the last trajectory, by ArviZ's names
        self._outside = np.zeros(len(w), bool)  # whether that ended where the density is 0
        with np.errstate(all="ignore"):
            self.state = density.at(w)
            # A chain could never leave a start that has no density, so it comes nearer the centre.
            for _ in range(_MOST_HALVINGS):
                if not (impossible := np.isneginf(self.state.log_density)).any():
                    break
                self.state = density.at(np.where(impossible[:, None], 0.5, 1) * self.state.w)

    @np.errstate(all="ignore")
    def restate(self, density: Density) -> None:
        """Stay in the same place, under a density whose rows have changed."""
        self.state = density.at(self.state.w)

    def forked(self, density: Density, forks: int) -> "Chains":
        """With so many copies of each chain, which then go their own ways."""
        return Chains(density, self.state.w.repeat(forks, axis=0), self._rng)

    def draws(self, density: Density, tuning: Tuning, dtype: Any) -> Iterator[Record]:
        """For each draw its x, in that type of float, its φ, and the statistics."""
        while True:
            for _ in range(tuning.thinning):
                self._move(density, tuning)
            yield self._statistics | {"x": self.state.x.astype(dtype), "phi": self.state.phi}

    def adapting(self, density: Density, tuning: Tuning) -> Iterator[Record]:
        """For each move what a mass matrix is refitted to, and the steps that now seem best."""
        joint = slice(density.separate, None)
        for moves in itertools.count(1):
            self._move(density, tuning)
            if not self._outside.all():
                acceptance = self._statistics["acceptance_rate"][~self._outside].mean()
                tuning = replace(tuning, steps=_adapted_steps(tuning, acceptance, moves))
            yield {
                "position": tuning.mass_matrix.project(self.state.w[:, joint]),
                "gradient": tuning.mass_matrix.project(self.state.gradient[:, joint]),
                "steps": np.full(len(self.state.w), tuning.steps),
                "outside": self._outside,
            }

    @np.errstate(all="ignore")
    def _move(self, density: Density, tuning: Tuning) -> None:
        if self._levels_move_next:
            assert isinstance(density, Standardised) and isinstance(self.state, EffectsState)
            self.state = _move_levels(density, self.state, tuning.turn, self._rng)
            self._levels_move_next = False
        else:
            self.state, self._statistics = _move_jointly(density, self.state, tuning, self._rng)
            self._outside = self._statistics.pop("outside")
            self._levels_move_next = density.separate > 0


def _adapted_steps(tuning: Tuning, acceptance: float, moves: int) -> float:
    """An update of log(steps) by Robbins and Monro's (1951) method, whose gain falls as 1/√moves.

    A rate of acceptance has a variance of about 1 − target, so the miss is measured in its sds.
    One move can at most double the steps.
    """
    miss = tuning.target - acceptance
    growth = min(math.exp(miss / math.sqrt(4 * moves * (1 - tuning.target))), 2)
    return min(max(tuning.steps * growth, 1), MOST_STEPS)


def _move_jointly(
    density: Density, start: State, tuning: Tuning, rng: np.random.Generator
) -> tuple[State, Record]:
    """One trajectory of all but the separate levels, and its statistics."""
    careful = rng.random() >= 1 - _CAREFUL_SHARE
    mean_steps = tuning.steps * (_CAREFUL_STEPS if careful else 1)
    steps = int(mean_steps + rng.random())
    angle = tuning.turn * rng.uniform(1 - _JITTER, 1 + _JITTER) / steps

    chains = len(start.w)
    momentum = rng.standard_normal((chains, density.size - density.separate))
    energy = np.vecdot(momentum, momentum) / 2 - start.log_density
    end = _leapfrog(density, tuning.mass_matrix, start, momentum, angle, steps)
    kinetic = np.vecdot(momentum, momentum) / 2
    outside = np.isneginf(end.log_density) & (kinetic - start.log_density - energy < _DIVERGENT)
    error = kinetic - end.log_density - energy
    error = np.where(np.isfinite(error), error, np.inf)

    refused = ~_accepted(error, rng)
    if refused.any():
        end.restore(start, refused)
    return end, {
        "diverging": (error > _DIVERGENT) & ~outside,
        "outside": outside,
        "energy": energy,
        "n_steps": np.full(chains, steps),
        "step_size": np.full(chains, angle),
        "acceptance_rate": np.exp(-np.maximum(error, 0)),
    }


def _leapfrog(
    density: Density, mass: MassMatrix, state: State, momentum: Array, angle: float, steps: int
) -> State:
    """The end of so many steps, each through this `angle`. The momentum is changed in place."""
    joint = slice(density.separate, None)
    kick = math.tan(angle / 2) * mass.force(state.gradient[:, joint])
    for step in range(1, steps + 1):
        momentum += kick
        drift = math.sin(angle) * mass.velocity(momentum)
        # A chain that has run off stays put, since one NaN can spoil a factorisation that all the
        # chains share. It keeps its wild momentum, so it is refused at the end.
        w = state.w.copy()
        w[:, joint] += np.where(np.abs(drift) < _RUNAWAY, drift, 0)
        state = density.at(w, value=step == steps)
        kick = math.tan(angle / 2) * mass.force(state.gradient[:, joint])
        momentum += kick
    return state


def _move_levels(
    density: Standardised, start: EffectsState, turn: float, rng: np.random.Generator
) -> EffectsState:
    """One step of each separate level, with its own test. Each of J levels has q effects."""
    angle = turn * rng.choice(_LEVEL_TURNS)
    separate = slice(density.separate)
    chains, J = start.level_log_densities.shape

    first_momentum = rng.standard_normal((chains, density.separate))
    momentum = first_momentum + math.tan(angle / 2) * start.gradient[:, separate]
    z = start.w[:, separate] + math.sin(angle) * momentum
    proposed, gradient = density.of_levels(start, z)
    momentum += math.tan(angle / 2) * gradient

    squares = momentum * momentum - first_momentum * first_momentum
    by_term = [squares[:, span].reshape(chains, J, -1) for span in density.separate_spans]
    kinetic_rise = sum(np.einsum("sjq->sj", of_term) for of_term in by_term) / 2
    accepted = _accepted(kinetic_rise - proposed + start.level_log_densities, rng)

    w = start.w.copy()
    moves = np.hstack([accepted.repeat(of_term.shape[2], axis=1) for of_term in by_term])
    w[:, separate] = np.where(moves, z, w[:, separate])
    level_log_densities = np.where(accepted, proposed, start.level_log_densities)
    rise = (level_log_densities - start.level_log_densities).sum(axis=1)
    return replace(
        density.at(w, value=False),
        log_density=start.log_density + rise,
        level_log_densities=level_log_densities,
    )


def _accepted(error: Array, rng: np.random.Generator) -> Any:
    """Metropolis's test of a rise in the energy, which passes with probability e^(−error).

    NaN fails it.
    """
    return error < rng.standard_exponential(error.shape)
