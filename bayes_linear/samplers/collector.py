"""Gathering the draws of a problem with latent terms, a few of each chain at a time."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.draws import Draws
from bayes_linear.memory import require_room_for_effects
from bayes_linear.problem.coordinates import Coordinates
from bayes_linear.problem.problem import Problem
from bayes_linear.samplers.settings import Settings

_COMPACT = 2**24  # draws of effects, beyond which they are kept in single precision
_AVERAGED = 40  # draws


def require_room(problem: Problem, settings: Settings, *, collapsed: bool) -> None:
    """For the work and the draws together, before either begins."""
    shapes, count = [term.shape for term in problem.latent], settings.chains * settings.draws
    kept = _precision(problem, settings).itemsize * count
    if collapsed:
        require_room_for_effects(shapes, copies=6, draws=kept)
    else:  # NUTS holds its own points, as doubles, until all are mapped back
        require_room_for_effects(shapes, draws=kept + 8 * count)


def _precision(problem: Problem, settings: Settings) -> np.dtype[Any]:
    effects = sum(math.prod(term.shape) for term in problem.latent)
    compact = effects * settings.chains * settings.draws > _COMPACT
    return np.dtype(np.float32 if compact else np.float64)


class Collector:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        from bayes_linear.solvers.latent.system import system_of

        self._problem, self._settings, self._system = problem, settings, system_of(problem)
        shape, kind = (settings.chains, settings.draws), _precision(problem, settings)
        self._effects = tuple(np.empty((*term.shape, *shape), kind) for term in problem.latent)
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

    def draws(self, stats: dict[str, Any], joint_scales: dict[str, Array] | None = None) -> Draws:
        problem = self._problem
        coordinates, psi = Coordinates(problem, problem.inferred), np.concatenate(self._psi, axis=1)
        found = self._settings.collect(
            problem, self._theta, coordinates.report(psi), stats, joint_scales
        )
        information = self._information(coordinates, np.median(psi, axis=(0, 1)))
        return replace(found, effects=self._effects, information=information)

    def _information(self, coordinates: Coordinates, psi: Array) -> tuple[Array, ...]:
        """What each level's own rows say of its effects, on average over the posterior.

        For a smooth it is what all rows say along its principal axes, with all else integrated out.
        """
        from bayes_linear.solvers.latent.cholesky import solve
        from bayes_linear.solvers.latent.system import jacobian_of, squares_of

        problem, system, scales = self._problem, self._system, coordinates.scales(psi)
        if problem.reducible:
            A = squares_of(problem).products * scales["sigma"] ** -2
        else:
            jacobian, theta = jacobian_of(problem), self._theta.reshape(-1, problem.d)
            effects = [b.reshape(*b.shape[:2], -1) for b in self._effects]
            each = (
                problem.at(jacobian.rows, theta[k], scales, [b[..., k] for b in effects])
                for k in np.linspace(0, len(theta) - 1, _AVERAGED).astype(int)
            )
            A = jacobian.products(np.asarray(sum(at.information() for at in each)) / _AVERAGED)
        A = A.with_corner((system.near.L.T * system.near.precision) @ system.near.L)
        precisions, found = coordinates.precisions(psi), []
        for k, term in enumerate(problem.latent):
            found.append(A.own(system, k).T)
            if term.dense:
                span = system.spans[k]
                covariance = solve(
                    system, A, precisions, np.eye(system.size, term.shape[0], -span.start)
                )[span]
                sharpness = 1 / np.linalg.eigvalsh(covariance) - precisions[k].root.item() ** -2
                found[k] = sharpness.clip(0)[:, None, None]
        return tuple(found)
