"""Gathering the draws of a problem with group-level terms, a few of each chain at a time."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.draws import Draws
from bayes_linear.memory import require_room_for_groups
from bayes_linear.problem.coordinates import Coordinates
from bayes_linear.problem.problem import Problem
from bayes_linear.samplers.settings import Settings

_COMPACT = 2**24  # draws of effects, beyond which they are kept in single precision


def require_room(problem: Problem, settings: Settings, *, collapsed: bool) -> None:
    """For the work and the draws together, before either begins."""
    shapes, count = [term.shape for term in problem.groups], settings.chains * settings.draws
    kept = _precision(problem, settings).itemsize * count
    if collapsed:
        require_room_for_groups(shapes, copies=6, draws=kept)
    else:  # NUTS holds its own points, as doubles, until all are mapped back
        require_room_for_groups(shapes, draws=kept + 8 * count)


def _precision(problem: Problem, settings: Settings) -> np.dtype[Any]:
    effects = sum(math.prod(term.shape) for term in problem.groups)
    compact = effects * settings.chains * settings.draws > _COMPACT
    return np.dtype(np.float32 if compact else np.float64)


class Collector:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        from bayes_linear.solvers.groups.system import system_of

        self._problem, self._settings, self._system = problem, settings, system_of(problem)
        shape, kind = (settings.chains, settings.draws), _precision(problem, settings)
        self._effects = tuple(np.empty((*term.shape, *shape), kind) for term in problem.groups)
        self._theta, self._done = np.empty((*shape, problem.d)), 0
        self._psi: list[Array] = []

    def add(self, psi: Array, x: Array) -> None:
        """ψ is (chain, draw, ·), and x is (size, chain, draw)."""
        system, here = self._system, slice(self._done, self._done + psi.shape[1])
        self._theta[:, here] = system.near.theta_at(np.moveaxis(x[system.m :], 0, -1))
        for kept, effects in zip(self._effects, system.effects(x), strict=True):
            kept[..., here] = effects
        self._psi.append(psi)
        self._done = here.stop

    def draws(self, stats: dict[str, Any], latent: dict[str, Array] | None = None) -> Draws:
        problem = self._problem
        scales = Coordinates(problem, problem.inferred).report(np.concatenate(self._psi, axis=1))
        found = self._settings.collect(problem, self._theta, scales, stats, latent)
        return replace(found, effects=self._effects, information=self._information(scales))

    def _information(self, scales: dict[str, Array]) -> tuple[Array, ...]:
        """What each level's own rows say of its effects, on average over the posterior."""
        from bayes_linear.solvers.groups.elimination import own_blocks
        from bayes_linear.solvers.groups.system import columns_of, squares_of

        problem, system = self._problem, self._system
        middle = problem.scales(**{name: np.median(scales[name]) for name in problem.inferred})
        if problem.reducible:
            zz = squares_of(problem).products.zz / middle["sigma"] ** 2
        else:
            columns, theta = columns_of(problem), self._theta.reshape(-1, problem.d)
            weight, picks = (
                np.zeros(len(columns.rows)),
                np.linspace(0, len(theta) - 1, 40).astype(int),
            )
            for k in picks:
                x = system.joined(
                    theta[k], [b.reshape(*b.shape[:2], -1)[..., k] for b in self._effects]
                )
                weight = weight + system.at(columns, x, middle).information() / len(picks)
            zz = columns.products(weight).zz
        spans = (system.spans[k] for k in range(len(problem.groups)))
        pairs = zip(spans, problem.groups, strict=True)
        return tuple(own_blocks(zz[span, span], term.shape[1]) for span, term in pairs)
