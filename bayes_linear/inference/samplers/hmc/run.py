"""Tuning the chains, and keeping their draws.

With few rows the time would go to Python, so each chain forks while it is tuned, and its forks
move together; their draws are laid end to end. With many rows each pair of chains has a process,
since threads would spend their time handing over Python's lock.
"""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_linear.inference.draws import Draws
from bayes_linear.inference.samplers.collector import Collector
from bayes_linear.inference.samplers.hmc.metric import Metric
from bayes_linear.inference.samplers.hmc.moves import MOST_STEPS, Chains, Record, Tuning
from bayes_linear.inference.samplers.hmc.standardised import Standardised
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.model.problem import Problem
from bayes_linear.runtime import progress
from bayes_linear.runtime.workers import workers

_TUNE, _WINDOWS = 120, (0, 0.08, 0.2, 0.5, 0.9, 1)  # by their ends; the last tunes only the step
_AMPLE = 2**18  # numbers at work, from which the time goes to arithmetic and not to Python
_MOST_FORKS, _SHORTEST = 10, 100  # of a chain; and draws of a fork
_LEAST_WORTH, _MOST_THINNING = 0.2, 16  # of a draw, as `Collector.worth` has it
_RETRIES = 2  # with shorter steps, after a divergence

type Walk = Callable[[Chains, Standardised, Tuning], Iterator[Record]]


class Run:
    def __init__(self, problem: Problem, settings: Settings, owned: ExitStack) -> None:
        """Its worker processes last until `owned` is closed."""
        rows = problem.require_rows("Sampling").load("Sampling this model").distinct()
        size = problem.d + sum(np.prod(term.shape) for term in problem.latent)
        work = settings.chains * (len(rows) * len(problem.family.outputs) + 5 * int(size))
        most = min(_AMPLE // work, _MOST_FORKS, settings.draws // _SHORTEST)
        self._forks = max(k for k in range(1, max(most, 1) + 1) if settings.draws % k == 0)
        self._settings, self._work = settings, work * self._forks
        self._cheap = 3 * self._work < _AMPLE
        teams = -(-settings.chains // 2) if work > _AMPLE else 1
        self._workers = owned.enter_context(workers(teams, 8 * len(rows) * (problem.d + 1)))

        with progress.waiting("Finding the posterior's shape"):
            density = Standardised(problem, rows, settings.chains * self._forks / teams)
        self._density, self._collector = density, Collector(problem, settings, self._forks)
        target = settings.target_accept or (0.9 if self._cheap else 0.8)
        self._tuning = Tuning(metric := Metric.of(density), 2.0, target)
        rng, w = np.random.default_rng(settings.seed), np.zeros((settings.chains, density.size))
        w[:, density.separate :] += metric.times(rng.uniform(-1, 1, w[:, density.separate :].shape))
        starts = zip(np.array_split(w, teams), rng.spawn(teams), strict=True)
        self._teams = [Chains(density, *start) for start in starts]
        self._workers.assign(partial(_advance, density))

    def tune(self) -> None:
        tune = _TUNE if self._settings.tune is None else self._settings.tune
        counts, done = np.diff(np.round(tune * np.array(_WINDOWS)).astype(int)).tolist(), 0
        with progress.bar("Tuning", tune) as report:
            for k, count in enumerate(counts):
                if k == (2 if self._cheap else len(counts) - 1) and self._forks > 1:
                    self._teams = [team.forked(self._density, self._forks) for team in self._teams]
                window = []
                for batch in self._batches(Chains.adapting, count):
                    window.append(batch)
                    length = batch["steps"].shape[1]
                    late = batch["steps"][:, length // 2 :]
                    self._tuning = replace(self._tuning, steps=late.mean())
                    report(done := done + length)
                if window and k < len(counts) - 1:
                    found = _joined(window)
                    metric = self._tuning.metric.refitted(found["position"], found["gradient"])
                    self._tuning = replace(self._tuning, metric=metric)

    def draw(self) -> Draws:
        """A divergence starts the run again with shorter steps. Where its draws prove to be worth
        too little, every other one is dropped and it goes on."""
        collector = self._collector
        length = self._settings.draws // self._forks
        stats = list[Record]()
        walk = partial(Chains.draws, kind=collector.kind)
        retries = _RETRIES * (self._settings.target_accept is None)
        while collector.done < length:
            with progress.bar("Sampling", length) as report:
                for batch in self._batches(walk, length - collector.done):
                    if retries and batch["diverging"].any():
                        self._tuning = replace(self._tuning, steps=2 * self._tuning.steps)
                        retries, collector.done, stats = retries - 1, 0, []
                        break
                    psi = self._density.coordinates.constrain(batch.pop("phi"))
                    collector.add(psi, np.moveaxis(batch.pop("x"), -1, 0))
                    stats.append(batch)
                    report(collector.done)
            if stats and self._pays_to_thin():
                collector.thin()
                stats = [{name: x[:, 1::2] for name, x in _joined(stats).items()}]
                self._tuning = replace(self._tuning, thinning=2 * self._tuning.thinning)
        return collector.draws(self._as_of_nuts(_joined(stats)))

    def _pays_to_thin(self) -> bool:
        """Not where the chains mix so badly that no thinning within the limits would mend it."""
        tuning = self._tuning
        most = min(_MOST_THINNING, 2 * MOST_STEPS / tuning.steps) / tuning.thinning
        return most >= 2 and _LEAST_WORTH / (2 * most) < self._collector.worth() < _LEAST_WORTH

    def _as_of_nuts(self, stats: Record) -> Record:
        """By chain, with the depth of a tree of as many steps."""
        stats = {name: x.reshape(self._settings.chains, -1) for name, x in stats.items()}
        depth = np.ceil(np.log2(stats["n_steps"] + 1)).astype(int)
        at_most = np.full(depth.shape, self._tuning.steps >= MOST_STEPS)
        return stats | {"tree_depth": depth, "reached_max_treedepth": at_most}

    def _batches(self, walk: Walk, count: int) -> Iterator[Record]:
        """Each has the axes (chain, draw) first."""
        work = (self._work + _AMPLE) * self._tuning.steps * self._tuning.thinning
        most = max(int(2**26 / work), 40)
        for length in np.diff([*range(0, count, most), count]).tolist():
            jobs = [(walk, team, self._tuning, length) for team in self._teams]
            self._teams, parts = map(list, zip(*self._workers.map(jobs), strict=True))
            yield _joined(parts, axis=0)


def _advance(
    density: Standardised, walk: Walk, team: Chains, tuning: Tuning, count: int
) -> tuple[Chains, Record]:
    records = list(itertools.islice(walk(team, density, tuning), count))
    return team, {name: np.stack([one[name] for one in records], axis=1) for name in records[0]}


def _joined(records: list[Any], axis: int = 1) -> Record:
    return {name: np.concatenate([one[name] for one in records], axis=axis) for name in records[0]}
