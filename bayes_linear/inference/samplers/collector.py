"""Gathering a sampler's draws, a few of each chain at a time, and the memory that they need.

A draw is the scales ψ, as `ScaleCoordinates` has them, and a vector x. With latent terms x is that
of their `System`: the effects, and then the whitened coefficients. Without them it is θ.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference import convergence
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.problem import Problem
from bayes_linear.runtime.memory import require_memory, require_room_for_effects

_COMPACT = 2**24  # draws of effects, 134 MB, beyond which they are kept in single precision
_COPIES = 3  # of the coefficients' draws that are alive while θ is turned into β
# Floats that are held for each entry of a level's q × q block, by "collapsed" and by the others.
_COLLAPSED_COPIES, _OTHER_COPIES = 6, 17
_MOVED_AT_ONCE = 2**22  # numbers, when thinning. NumPy copies what it moves within an array

_FEWEST_JUDGED = 200  # draws of a chain, from which their ESS can be told
_MOST_JUDGED = 100  # coefficients and scales, of which each takes about a millisecond
# How much less ESS is asked of a tail, and of an effect, than of a parameter's bulk. They are rules
# of thumb that keep each clear of its limit in the diagnostics.
_TAIL_LENIENCE, _EFFECT_LENIENCE = 1.4, 7.0


def require_room(problem: Problem, settings: Settings, sampler: str) -> None:
    """An error, before either begins, if the work and the draws would not fit in memory."""
    count = settings.chains * settings.draws
    if count * problem.d > _COMPACT:
        what = f"Keeping {count:,} draws of {problem.d:,} coefficients"
        require_memory(_COPIES * 8 * count * problem.d, what, "Take fewer draws.")
    if not problem.latent:
        return
    bytes_of_an_effect = _dtype(problem, settings).itemsize * count
    if sampler == "nuts":  # which holds its own points until all are mapped back
        bytes_of_an_effect += 8 * count
    require_room_for_effects(
        [term.shape for term in problem.latent],
        copies=_COLLAPSED_COPIES if sampler == "collapsed" else _OTHER_COPIES,
        draws=bytes_of_an_effect,
    )


def _dtype(problem: Problem, settings: Settings) -> np.dtype[Any]:
    """Of the effects' draws."""
    effects = sum(math.prod(term.shape) for term in problem.latent)
    compact = effects * settings.chains * settings.draws > _COMPACT
    return np.dtype(np.float32 if compact else np.float64)


class Collector:
    """Each chain may come as so many `forks`, whose draws are laid end to end."""

    def __init__(self, problem: Problem, settings: Settings, forks: int = 1) -> None:
        self._problem = problem
        self._settings = settings
        self._coordinates = ScaleCoordinates(problem, problem.inferred_parameters)
        self.dtype = _dtype(problem, settings)
        self.done = 0  # draws of each fork
        shape = settings.chains * forks, settings.draws // forks
        self._theta = np.empty((*shape, problem.d))
        self._psi = np.empty((*shape, self._coordinates.size))
        self._effects = [np.empty((*term.shape, *shape), self.dtype) for term in problem.latent]

    def add(self, psi: Array, x: Array) -> None:
        """The next draws. ψ is (chain, draw, scales), and x is (size, chain, draw)."""
        new = slice(self.done, self.done + psi.shape[1])
        self.done = new.stop
        self._psi[:, new] = psi
        if not self._problem.latent:
            self._theta[:, new] = np.moveaxis(x, 0, -1)
            return
        from bayes_linear.inference.mixed.system import system_of

        system = system_of(self._problem)
        self._theta[:, new] = system.fixed_fit.theta_at(np.moveaxis(x[system.m :], 0, -1))
        for kept, effects in zip(self._effects, system.effects(x), strict=True):
            kept[..., new] = effects

    def restart(self) -> None:
        """Forget all the draws."""
        self.done = 0

    def thin(self) -> None:
        """Keep every other draw."""
        self.done //= 2
        by_parameter = [np.moveaxis(x, -1, 0) for x in (self._theta, self._psi)]
        for kept in (*by_parameter, *self._effects):
            for part in np.array_split(kept, kept.size // _MOVED_AT_ONCE + 1):
                part[..., : self.done] = part[..., 1::2]

    def ess_per_draw(self) -> float:
        """The least ESS of anything, over the number of draws; or 1 if they are too few to tell."""
        chains, length = self._settings.chains, self._settings.draws
        if length < _FEWEST_JUDGED:
            return 1.0
        parameters = np.moveaxis(np.concatenate([self._theta, self._psi], axis=-1), -1, 0)
        parameters = parameters.reshape(-1, chains, length)
        if len(parameters) > _MOST_JUDGED:
            parameters = parameters[np.argsort(convergence.drift(parameters))[-_MOST_JUDGED:]]
        with np.errstate(all="ignore"):
            _, bulk, tail, _ = convergence.figures(parameters).T
        sizes = [bulk, _TAIL_LENIENCE * tail]
        for effects in self._effects:
            _, bulk, _, _ = convergence.of_least_settled(effects.reshape(-1, chains, length)).T
            sizes.append(_EFFECT_LENIENCE * bulk)
        return float(np.concatenate(sizes).min() / (chains * length))

    def draws(self, stats: dict[str, Any], joint_scales: dict[str, Array] | None = None) -> Draws:
        problem, settings = self._problem, self._settings
        scales = self._coordinates.report(self._psi)
        draws = settings.collect(problem, self._theta, scales, stats, joint_scales)
        if not problem.latent:
            return draws
        from bayes_linear.inference.samplers.information import level_information

        median = np.median(self._psi, axis=(0, 1))
        return replace(
            draws,
            effects=tuple(b.reshape(*b.shape[:2], settings.chains, -1) for b in self._effects),
            information=level_information(problem, median, self._theta, self._effects),
        )
