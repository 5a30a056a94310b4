"""Gaussian noise with group-level terms: sample the few scales, then draw all else given them.

The scales move by independence Metropolis, with the coefficients and the effects integrated out,
so there is no funnel. Crossed terms take turns, each given the others' effects
(Papaspiliopoulos, Stumpf-Fétizon and Zanella 2021). No step reads a row.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_linear import progress
from bayes_linear.arrays import Array
from bayes_linear.draws import Draws
from bayes_linear.problem.coordinates import Coordinates
from bayes_linear.problem.problem import Problem
from bayes_linear.samplers.grouped import Collector
from bayes_linear.samplers.proposals import Mixture
from bayes_linear.samplers.settings import Settings
from bayes_linear.threads import across_cores

if TYPE_CHECKING:
    from bayes_linear.solvers.groups.nested import Nest

DESCRIPTION = "a sampler of the scales, with the effects integrated out"
_MOST_SCALES = 16  # of one term. Beyond that few proposals are accepted, and NUTS does better
_CELLS = 2**19  # numbers worked on at once
_CHEAP = 4000  # numbers for each draw that take no time to speak of
_MOST_STEPS, _MOST_SWEEPS = 60, 12  # for each draw


def refusal(problem: Problem) -> str | None:
    if problem.groups and problem.reducible and problem.normal_priors:
        return None
    return "is for group-level terms with Gaussian noise, and Normal or Flat priors on coefficients"


def suits(problem: Problem) -> bool:
    few = max(term.size for term in problem.groups) <= _MOST_SCALES
    return few or not problem.require_rows("Sampling").in_memory


class _Mover:
    """Moves σ and the scales of one nest. φ is (chain, ·), and is shared with the other movers."""

    def __init__(self, coordinates: Coordinates, nest: Nest, rng: np.random.Generator) -> None:
        self.nest, self._rng, self._coordinates = nest, rng, coordinates
        spans = [slice(len(coordinates.parameters)), *(coordinates.spans[k] for k in nest.terms)]
        self.places = np.concatenate([np.arange(coordinates.size)[span] for span in spans])
        self.steps = 1  # proposals for each draw
        self.accepted: list[float] = []
        self.proposal: Mixture
        self._map: Any = across_cores if nest.cost > _CHEAP else map

    def log_density(self, own: Array) -> Array:
        """Of this mover's part of φ, (chain, proposal, ·)."""

        def of(part: Array) -> Array:
            with np.errstate(all="ignore"):
                psi = self._natural(part)
                total = self.nest.log_evidence(*self._scales(psi))
                total += self._coordinates.log_prior(psi, jacobian=True)
            return np.where(np.isfinite(total), total, -np.inf)

        return np.concatenate(list(self._map(of, self._pieces(own))), axis=1)

    def aim(self, phi: Array) -> None:
        """Move φ to the mode for the first chain, and propose from the curvature there."""
        from scipy.optimize import minimize

        unit, start = self._coordinates.spread[self.places], phi[0, self.places]
        if not (k := len(start)):
            return
        steps = 1e-3 * np.vstack([np.zeros(k), np.eye(k), -np.eye(k)])

        def density(points: Array) -> Array:
            return self.log_density(points[None])[0]

        def fall(z: Array) -> tuple[float, Array]:
            falls = -np.maximum(density(start + unit * (z + steps)), -1e200)
            return falls[0], (falls[1 : k + 1] - falls[k + 1 :]) / 2e-3

        far = np.where(self._coordinates.positive[self.places], 25, 6) / unit
        options = {"gtol": 0.02, "ftol": 1e-13}
        found = minimize(
            fall, 0 * start, jac=True, bounds=np.transpose([-far, far]), options=options
        )
        phi[:, self.places] = mode = start + unit * found.x
        self.proposal = Mixture.at_mode(density, mode, unit)

    def walk(self, phi: Array, count: int) -> Array:
        """The next `count` draws of this mover's part of φ, (chain, count, ·)."""
        own = phi[:, None, self.places]
        if not len(self.places):
            return own.repeat(count, axis=1)
        shape = len(phi), count * self.steps
        points = np.concatenate([own, self.proposal.draw(self._rng, shape)], axis=1)
        weights = self.log_density(points) - self.proposal.log_density(points)
        bars = weights[:, 1:] + self._rng.standard_exponential(shape)
        at = np.array(list(map(_metropolis, weights.tolist(), bars.tolist())))
        self.accepted.append((at == np.arange(1, shape[1] + 1)).mean())
        visited = np.take_along_axis(points, at[:, self.steps - 1 :: self.steps, None], axis=1)
        phi[:, self.places] = visited[:, -1]
        return visited

    def draw(self, own: Array, x: Array) -> None:
        """Write the coefficients and the nest's effects, given `own`, into x: (size, chain, ·)."""
        pieces = self._pieces(own), self._pieces(np.moveaxis(x, 0, -1))
        jobs = list(zip(*pieces, self._rng.spawn(len(pieces[0])), strict=True))

        def of(job: Any) -> None:
            self.nest.draw(*self._scales(self._natural(job[0])), job[2], np.moveaxis(job[1], -1, 0))

        list(self._map(of, jobs))

    def adapt(self, visited: Array, *, alone: bool) -> None:
        """Refit the proposal, and take enough steps that a draw seldom repeats the last."""
        if not len(self.places):
            return
        rate = float(np.clip(np.mean(self.accepted), 0.01, 0.99))
        needed = math.log(0.3) / math.log1p(-rate)
        spare = _CHEAP / self.nest.cost * (1 if alone else 2)
        self.steps = min(
            max(round(needed), int(min(spare, max(1.6 * needed + 1, spare / 8))), 1), _MOST_STEPS
        )
        self.proposal = self.proposal.refitted(visited.reshape(-1, len(self.places)))
        self.accepted.clear()

    def _natural(self, own: Array) -> Array:
        phi = np.zeros((*own.shape[:-1], self._coordinates.size))
        phi[..., self.places] = own
        return self._coordinates.natural(phi)

    def _scales(self, psi: Array) -> tuple[list[Array], Array]:
        each, sigma = self._coordinates.each(psi), self._coordinates.scales(psi)["sigma"]
        roots = [each[k][0].root(each[k][1]) for k in self.nest.terms]
        return roots, np.broadcast_to(sigma, psi.shape[:-1])

    def _pieces(self, values: Array) -> list[Array]:
        size = max(int(_CELLS / self.nest.cost / len(values)), 1)
        return [values[:, start : start + size] for start in range(0, values.shape[1], size)]


def _metropolis(weights: list[float], bars: list[float]) -> list[int]:
    """Which point the chain is at after each proposal. It starts at the first."""
    at, here, found = 0, weights[0], []
    for k, bar in enumerate(bars, 1):
        if bar > here:
            at, here = k, weights[k]
        found.append(at)
    return found


def sample(problem: Problem, settings: Settings) -> Draws:
    from bayes_linear.solvers.groups.nested import nests
    from bayes_linear.solvers.groups.system import squares_of, system_of

    system, rng = system_of(problem), np.random.default_rng(settings.seed)
    coordinates, chains = Coordinates(problem, problem.inferred), settings.chains
    movers = [_Mover(coordinates, nest, rng) for nest in nests(system, squares_of(problem))]
    phi = np.tile(coordinates.unbounded(coordinates.start(system.near.scales)), (chains, 1))
    x, alone = np.zeros((system.size, chains, 1)), len(movers) == 1

    def advance(count: int, sweeps: int = 1, *, effects: bool = True) -> tuple[Array, Array]:
        """φ, (chain, count, ·), and x, (size, chain, count)."""
        phis = np.empty((chains, count, coordinates.size))
        xs = np.empty((system.size, chains, count * effects))
        if alone:
            phis[..., movers[0].places] = own = movers[0].walk(phi, count)
            if effects:
                movers[0].draw(own, xs)
            return phis, xs
        for t in range(count):
            for mover in movers * sweeps:
                mover.nest.condition(x[..., 0])
                mover.draw(mover.walk(phi, 1), x)
            phis[:, t], xs[..., t : t + effects] = phi, x
        return phis, xs

    for mover in movers * (1 if alone else 4):
        mover.nest.condition(x[..., 0])
        mover.aim(phi)
        if not alone:
            mover.draw(phi[:, None, mover.places], x)
    tune = settings.tune
    if tune is None:
        tune = (
            int(np.clip(1e6 / movers[0].nest.cost, 120, 150 * len(movers[0].places) + 150))
            if alone
            else 150
        )
    batch, sweeps, done = int(np.clip(2**21 / system.size / chains, 8, 1000)), 1, 0
    collector = Collector(problem, settings)
    with progress.bar("Sampling", tune + settings.draws) as report:
        for count in filter(None, np.diff(np.linspace(0, tune, 4).round().astype(int))):
            visited = advance(count, effects=False)[0]
            for mover in movers:
                mover.adapt(visited[..., mover.places], alone=alone)
            report(done := done + count)
        if not alone and tune >= 10:
            sweeps = _sweeps(system.m, *advance(min(tune, 50)))
        for start in range(0, settings.draws, batch):
            phis, xs = advance(min(batch, settings.draws - start), sweeps)
            collector.add(coordinates.natural(phis), xs)
            report(done := done + phis.shape[1])
    return collector.draws({})


def _sweeps(m: int, phi: Array, x: Array) -> int:
    """How many to make for each draw, so that the slowest quantity is worth a third as many."""
    series = np.concatenate([np.moveaxis(phi, -1, 0), x[m:]])
    jumps = (np.diff(series) ** 2).mean(axis=(1, 2)) / series.var(axis=(1, 2)).clip(1e-300)
    lag = np.clip(1 - jumps.min() / 2, 0.01, 0.99)
    return min(math.ceil(math.log(0.55) / math.log(lag)), _MOST_SWEEPS)
