"""Gathering the draws of a problem with latent terms, a few of each chain at a time."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference import convergence
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.evaluation import evaluate
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_least_squares
from bayes_linear.runtime.memory import require_memory, require_room_for_effects

_COMPACT = 2**24  # draws of effects, beyond which they are kept in single precision
_COPIES = 3  # of the coefficients' draws, at once
_AVERAGED, _JUDGED = 40, 200  # draws; and those of a chain from which their ESS can be told


def require_room(problem: Problem, settings: Settings, sampler: str) -> None:
    """For the work and the draws together, before either begins."""
    shapes, count = [term.shape for term in problem.latent], settings.chains * settings.draws
    if count * problem.d > _COMPACT:
        what = f"Keeping {count:,} draws of {problem.d:,} coefficients"
        require_memory(_COPIES * 8 * count * problem.d, what, "Take fewer draws.")
    kept = _precision(problem, settings).itemsize * count
    if sampler == "nuts":  # which holds its points until all are mapped back
        kept += 8 * count
    require_room_for_effects(shapes, copies=6 if sampler == "collapsed" else 17, draws=kept)


def _precision(problem: Problem, settings: Settings) -> np.dtype[Any]:
    effects = sum(math.prod(term.shape) for term in problem.latent)
    compact = effects * settings.chains * settings.draws > _COMPACT
    return np.dtype(np.float32 if compact else np.float64)


class Collector:
    """Each chain may come as so many `forks`, whose draws are laid end to end."""

    def __init__(self, problem: Problem, settings: Settings, forks: int = 1) -> None:
        from bayes_linear.inference.mixed.system import system_of

        self._problem, self._settings, self._system = problem, settings, system_of(problem)
        self._coordinates = ScaleCoordinates(problem, problem.inferred_parameters)
        self.kind = _precision(problem, settings)
        shape = settings.chains * forks, settings.draws // forks
        self._effects = tuple(np.empty((*term.shape, *shape), self.kind) for term in problem.latent)
        self._theta, self._psi = (
            np.empty((*shape, k)) for k in (problem.d, self._coordinates.size)
        )
        self.done = 0

    def add(self, psi: Array, x: Array) -> None:
        """ψ is (chain, draw, ·), and x is (size, chain, draw)."""
        system, here = self._system, slice(self.done, self.done + psi.shape[1])
        self._theta[:, here] = system.near.theta_at(np.moveaxis(x[system.m :], 0, -1))
        for kept, effects in zip(self._effects, system.effects(x), strict=True):
            kept[..., here] = effects
        self._psi[:, here], self.done = psi, here.stop

    def worth(self) -> float:
        """The least bulk ESS of a draw. Tails and effects need less, so theirs count more."""
        chains, length = self._settings.chains, self._settings.draws
        if length < _JUDGED:
            return 1.0
        head = np.moveaxis(np.concatenate([self._theta, self._psi], axis=-1), -1, 0)
        with np.errstate(all="ignore"):
            least = [
                (convergence.figures(head.reshape(-1, chains, length))[:, 1:3] * [1, 1.4]).min()
            ]
        for effects in self._effects:
            least += list(
                7 * convergence.of_least_settled(effects.reshape(-1, chains, length))[:, 1]
            )
        return float(min(least) / (chains * length))

    def thin(self) -> None:
        """Keep every other draw."""
        self.done //= 2
        for kept in (self._theta.T.swapaxes(1, 2), self._psi.T.swapaxes(1, 2), *self._effects):
            for part in np.array_split(kept, kept.size // 2**22 + 1):  # or NumPy would copy it all
                part[..., : self.done] = part[..., 1::2]

    def draws(self, stats: dict[str, Any], joint_scales: dict[str, Array] | None = None) -> Draws:
        problem, coordinates, settings = self._problem, self._coordinates, self._settings
        found = settings.collect(
            problem, self._theta, coordinates.report(self._psi), stats, joint_scales
        )
        effects = tuple(b.reshape(*b.shape[:2], settings.chains, -1) for b in self._effects)
        information = self._information(coordinates, np.median(self._psi, axis=(0, 1)))
        return replace(found, effects=effects, information=information)

    def _information(self, coordinates: ScaleCoordinates, psi: Array) -> tuple[Array, ...]:
        """What each level's own rows say of its effects, on average over the posterior.

        For a smooth it is what all rows say along its principal axes, with all else integrated out.
        """
        from bayes_linear.inference.mixed.cholesky import solve
        from bayes_linear.inference.mixed.system import jacobian_of, squares_of

        problem, system, scales = self._problem, self._system, coordinates.scales(psi)
        if is_least_squares(problem):
            A = squares_of(problem).products * scales["sigma"] ** -2
        else:
            jacobian, theta = jacobian_of(problem), self._theta.reshape(-1, problem.d)
            effects = [b.reshape(*b.shape[:2], -1) for b in self._effects]
            each = (
                evaluate(problem, jacobian.rows, theta[k], scales, [b[..., k] for b in effects])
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
