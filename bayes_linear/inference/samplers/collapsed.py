"""Gaussian noise with latent terms: sample the few scales, then draw all else given them.

The scales move by independence Metropolis, with the coefficients and the effects integrated out,
so there is no funnel. Crossed terms take turns, each given the others' effects
(Papaspiliopoulos, Stumpf-Fétizon and Zanella 2021). No step reads a row.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference import convergence
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.modes.peaks import peaks, shares
from bayes_linear.inference.modes.starts import between_priors_and_data
from bayes_linear.inference.samplers.collector import Collector
from bayes_linear.inference.samplers.proposals import Mixture, Proposal, walk
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import has_normal_priors, is_least_squares
from bayes_linear.runtime import progress
from bayes_linear.runtime.memory import require_room_for_effects
from bayes_linear.runtime.threads import across_cores

if TYPE_CHECKING:
    from bayes_linear.inference.mixed.evidence import Evidence
    from bayes_linear.inference.mixed.system import System

DESCRIPTION = "a sampler of the scales, with the effects integrated out"
_MOST_SCALES = 16  # that move together. Beyond that few are accepted, and "hmc" does better
_WELL = 0.65  # the rate of acceptance of a proposal that needs no more tuning
_CELLS = 2**18  # numbers worked on at once
_CHEAP = 4000  # numbers for each draw that take no time to speak of
_STEP = 0.1  # of a difference, in posterior sds
_RETRIES, _STUCK = 2, 25  # times; and equal draws in a row
_LEAST_WORTH = 0.15  # the ESS of a draw, in the bulk and the tails
_MOST_STEPS, _MOST_SWEEPS = 60, 12  # for each draw


def refusal(problem: Problem) -> str | None:
    if (
        problem.latent
        and is_least_squares(problem)
        and (has_normal_priors(problem) or _spans_peaks(problem))
    ):
        return None
    return "is for group-level terms, smooths and series, with Gaussian noise and normal priors"


def _spans_peaks(problem: Problem) -> bool:
    """Under other priors "hmc" mixes better, but would keep to one of several peaks."""
    from bayes_linear.inference.mixed.evidence import Evidence
    from bayes_linear.inference.mixed.system import squares_of, system_of

    require_room_for_effects([term.shape for term in problem.latent])
    if problem.joint or problem.priors.bounds or len(peaks(problem)) < 2:
        return False
    # It proposes the coefficients as if their priors were flat, so those must not conflict.
    agree = next(between_priors_and_data(problem.without_latent), None) is None
    return agree and len(Evidence.each(system_of(problem), squares_of(problem))) == 1


def suits(problem: Problem) -> bool:
    """A smooth's scale counts twice, since it makes each density dearer too."""
    shared = sum(term.size for term in problem.latent if term.dense)
    few = 2 * shared + max(term.size * (not term.dense) for term in problem.latent) <= _MOST_SCALES
    return few or not problem.require_rows("Sampling").in_memory


class _Mover:
    """Moves σ and the scales of one nest and the smooths. All movers share φ, (chain, ·).

    Where some prior is not normal, a point also has the normals that make its coefficients.
    """

    def __init__(
        self, coordinates: ScaleCoordinates, nest: Evidence, rng: np.random.Generator
    ) -> None:
        self.nest, self._rng, self._coordinates = nest, rng, coordinates
        spans = [slice(len(coordinates.parameters)), *(coordinates.spans[k] for k in nest.terms)]
        self.places = np.concatenate([np.arange(coordinates.size)[span] for span in spans])
        self.steps = 1  # proposals for each draw
        self.accepted: list[float] = []
        self.rate = 1.0  # of acceptance, when it last adapted
        self.proposal: Proposal
        self._normals = 0 if has_normal_priors(coordinates.problem) else coordinates.problem.d
        self._last: Array | None = None  # each chain's normals

    def log_density(self, own: Array) -> Array:
        """Of this mover's part of φ, (chain, proposal, ·)."""

        def of(part: Array) -> Array:
            with np.errstate(all="ignore"):
                psi = self._natural(part)
                total = self.nest.log_density(*self._scales(psi), self._z(part))
                total += self._coordinates.log_prior(psi, jacobian=True)
            return np.where(np.isfinite(total), total, -np.inf)

        return np.concatenate(list(across_cores(of, _pieces(own, self.nest.size))), axis=1)

    def aim(self, phi: Array) -> None:
        """Move φ to the mode for the first chain, and propose from the curvature there."""
        from bayes_linear.inference.mixed.search import by_strides

        if not len(unit := self._coordinates.least_sd[self.places]):
            return

        def density(points: Array) -> Array:
            return self.log_density(points[None])[0]

        positive = self._coordinates.positive[self.places]
        phi[:, self.places] = mode = by_strides(
            density, phi[0, self.places], unit, positive, 0.02, _STEP
        )
        self.proposal = Proposal(Mixture.at_mode(density, mode, unit))
        if len(found := peaks(self._coordinates.problem)) > 1:  # so that chains visit each
            means = np.array([peak.phi[self.places] for peak in found])
            variances = np.array([np.diag(peak.spread[self.places] ** 2) for peak in found])
            tempered = shares(found) * 0.8 + 0.2 / len(found)
            self.proposal = Proposal(Mixture.of(tempered, means, variances))

    def walk(self, phi: Array, count: int) -> Array:
        """The next `count` draws of this mover's part of φ, (chain, count, ·)."""
        own = phi[:, None, self.places]
        if not len(self.places):
            return own.repeat(count, axis=1)
        shape = len(phi), count * self.steps
        points = np.concatenate([own, self.proposal.draw(self._rng, shape)], axis=1)
        weights = -self.proposal.log_density(points)
        z = self._rng.standard_normal((*points.shape[:2], self._normals))
        z[:, 0] = z[:, 0] if self._last is None else self._last
        weights += self.log_density(points := np.concatenate([points, z], axis=-1))
        at = walk(weights, self._rng.standard_exponential(shape))
        self.accepted.append((at == np.arange(1, shape[1] + 1)).mean())
        visited = np.take_along_axis(points, at[:, self.steps - 1 :: self.steps, None], axis=1)
        phi[:, self.places], self._last = np.split(visited[:, -1], [len(self.places)], axis=1)
        return visited

    def draw(self, own: Array, x: Array) -> None:
        """Write the coefficients and the nest's effects, given `own`, into `_room`."""
        pieces = [
            _pieces(values, max(self.nest.size, len(x))) for values in (own, np.moveaxis(x, 0, -1))
        ]
        jobs = list(zip(*pieces, self._rng.spawn(len(pieces[0])), strict=True))

        def of(job: Any) -> None:
            part, out, rng = job
            self.nest.draw(
                *self._scales(self._natural(part)), rng, np.moveaxis(out, -1, 0), self._z(part)
            )

        list(across_cores(of, jobs))

    def adapt(self, visited: Array, *, alone: bool) -> None:
        """Refit the proposal, and take enough steps that a draw seldom repeats the last."""
        if not len(self.places):
            return
        rate = self.rate = float(np.clip(np.mean(self.accepted), 0.01, 0.99))
        # A chain that sticks now and then needs more than its average acceptance would say.
        worth = (repeats := _repeats(visited)).sum() / (repeats @ repeats)
        stays = max(((1 - worth) / (1 + worth)) ** (1 / self.steps), 1 - rate)
        spare = _CHEAP / self.nest.cost * (1 if alone else 2)
        needed = max(math.log(0.3, 1 - rate), min(math.log(0.3, stays), 10 * spare))
        self.steps = min(
            max(round(needed), int(min(spare, max(1.6 * needed + 1, spare / 8))), 1), _MOST_STEPS
        )
        widest = self._coordinates.least_sd[self.places].max()
        self.steps = max(self.steps, 1 + int(widest > 0.15))  # few levels give a long tail
        # With so many levels the posterior is Gaussian, and a fit to a few points would blur it.
        if rate < 0.75 or widest > 0.05:
            self.proposal = self.proposal.refitted(np.concatenate(visited)[:, : len(self.places)])
        self.accepted.clear()

    def _natural(self, own: Array) -> Array:
        phi = np.zeros((*own.shape[:-1], self._coordinates.size))
        phi[..., self.places] = own[..., : len(self.places)]
        return self._coordinates.constrain(phi)

    def _z(self, own: Array) -> Array | None:
        return own[..., len(self.places) :] if own.shape[-1] > len(self.places) else None

    def _scales(self, psi: Array) -> tuple[Any, Array]:
        each, sigma = self._coordinates.by_term(psi), self._coordinates.scales(psi)["sigma"]
        precisions = {k: each[k][0].precision(each[k][1]) for k in self.nest.terms}
        return precisions, np.broadcast_to(sigma, psi.shape[:-1])


def _pieces(values: Array, each: float) -> list[Array]:
    size = max(int(_CELLS / each / len(values)), 1)
    return [values[:, start : start + size] for start in range(0, values.shape[1], size)]


def sample(problem: Problem, settings: Settings) -> Draws:
    from bayes_linear.inference.mixed.evidence import Evidence
    from bayes_linear.inference.mixed.system import lost_in_rounding, squares_of, system_of

    system, rng = system_of(problem), np.random.default_rng(settings.seed)
    coordinates, chains = ScaleCoordinates(problem, problem.inferred_parameters), settings.chains
    movers = [_Mover(coordinates, nest, rng) for nest in Evidence.each(system, squares_of(problem))]
    usual = coordinates.unconstrain(coordinates.start(system.near.scales))
    phi = np.tile(next((peak.phi for peak in peaks(problem)), usual), (chains, 1))
    batch = int(np.clip(2**22 / system.size / chains, 16, 1000))
    counts = np.diff([*range(0, settings.draws, batch), settings.draws]).tolist()
    run = _nested if len(movers) == 1 else _crossed
    collector = Collector(problem, settings)
    with progress.bar("Sampling", len(counts)) as report:
        for done, (phis, x) in enumerate(run(movers, phi, system, settings.tune, counts), 1):
            collector.add(coordinates.constrain(phis), x)
            report(done)
    draws = collector.draws({})
    if not lost_in_rounding(problem, draws.scales):
        return draws
    doubt = (
        "The terms and effects fit the rows so closely that the noise is lost in rounding. If "
        'they fit every row exactly, pass sigma=<number>. Otherwise sample with sampler="hmc".'
    )
    return replace(draws, doubts=(*draws.doubts, doubt))


def _nested(
    movers: list[_Mover], phi: Array, system: System, tune: int | None, counts: list[int]
) -> Iterator[tuple[Array, Array]]:
    """Batches of φ, (chain, count, ·), and x, (size, chain, count). φ does not depend on x."""
    (mover,) = movers
    mover.aim(phi)
    most = 150 * len(mover.places) + 150 if tune is None else tune
    tune = int(np.clip(1e7 / mover.nest.cost, 120, most)) if tune is None else tune
    for count in _windows(movers, tune):
        mover.adapt(mover.walk(phi, count), alone=True)
    # A costly density is tuned briefly, unless the posterior proves far from the proposal.
    for count in (most - tune) // 5 * np.ones(2, int):
        if count > 30 and mover.rate < _WELL:
            mover.adapt(mover.walk(phi, count), alone=True)
    visited = mover.walk(phi, sum(counts))
    # A run that stuck for long has found a tail that tuning missed, so it tunes.
    for _ in range(_RETRIES * (sum(counts) >= 100 and tune > 0)):
        if _stuck(visited[..., : len(mover.places)]):
            mover.adapt(visited, alone=True)
            visited = mover.walk(phi, sum(counts))
    for own, count in zip(
        np.split(visited, np.cumsum(counts[:-1], dtype=int), axis=1), counts, strict=True
    ):
        phis, x = np.empty((len(phi), count, phi.shape[1])), _room(system, len(phi), count)
        phis[..., mover.places] = own[..., : len(mover.places)]
        mover.draw(own, x)
        yield phis, x[:-1]


def _crossed(
    movers: list[_Mover], phi: Array, system: System, tune: int | None, counts: list[int]
) -> Iterator[tuple[Array, Array]]:
    """As `_nested`, with the movers taking turns."""
    x = _room(system, len(phi), 1)

    def advance(count: int, sweeps: int, kept: slice) -> tuple[Array, Array]:
        phis, xs = [], np.empty((count, *x[kept, :, 0].shape))
        for t in range(count):
            for mover in movers * sweeps:
                mover.nest.condition(x[..., 0])
                mover.draw(mover.walk(phi, 1), x)
            phis.append(phi.copy())
            xs[t] = x[kept, :, 0]
        return np.stack(phis, axis=1), np.moveaxis(xs, 0, -1)

    for mover in movers * 4:
        mover.nest.condition(x[..., 0])
        mover.aim(phi)
        mover.draw(phi[:, None, mover.places], x)
    tune, gamma = 150 if tune is None else tune, slice(system.m, -1)
    for count in _windows(movers, tune):
        visited = advance(count, 1, gamma)[0]
        for mover in movers:
            mover.adapt(visited[..., mover.places], alone=False)
    sweeps = _sweeps(*advance(min(tune, 80), 1, gamma)) if tune >= 10 else 1
    return (advance(count, sweeps, slice(-1)) for count in counts)


def _room(system: System, chains: int, count: int) -> Array:
    """For x and the response's weight, (size + 1, chain, count), with each draw's in one place."""
    return np.moveaxis(np.zeros((chains, count, system.size + 1)), -1, 0)


def _windows(movers: list[_Mover], tune: int) -> list[int]:
    count = 3 + max(len(mover.places) for mover in movers) // 5
    return [size for size in np.diff(np.linspace(0, tune, count + 1).round().astype(int)) if size]


def _repeats(visited: Array) -> Any:
    """How many draws each distinct φ has."""
    return np.unique(visited[..., :1], return_counts=True)[1]


def _stuck(visited: Array) -> bool:
    """Once for long, or so often that the draws are worth little."""
    longest = _repeats(visited).max(initial=0)
    if not _STUCK / 3 < longest <= _STUCK:
        return bool(longest > _STUCK)
    ess = convergence.figures(np.moveaxis(visited, -1, 0))[:, 1:3]
    return bool(ess.min() < _LEAST_WORTH * visited[..., 0].size)


def _sweeps(phi: Array, gamma: Array) -> int:
    """How many to make for each draw, so that the slowest quantity is worth a quarter as many."""
    series = np.concatenate([np.moveaxis(phi, -1, 0), gamma])
    jumps = (np.diff(series) ** 2).mean(axis=(1, 2)) / series.var(axis=(1, 2)).clip(1e-300)
    lag = np.clip(1 - jumps.min() / 2, 0.01, 0.99)
    return min(math.ceil(math.log(0.62) / math.log(lag)), _MOST_SWEEPS)
