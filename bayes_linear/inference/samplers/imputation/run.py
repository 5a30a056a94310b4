"""One run of data augmentation.

HMC's coordinates come from the posterior on one completed table, and serve all the others, whose
posteriors are near it. The stand-ins that the design was built with would be a poor such table, as
they know nothing of the response. So a first short chain finds a better one, the *reference*.

A sweep of the gaps costs more than a move, and moves little where few values are missing. So at
first a table serves several draws. If they prove to be worth too little, the run starts again with
more sweeps to a draw.
"""

import copy
import itertools
import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.draws import Draws, Imputed
from bayes_linear.inference.samplers.collector import Collector
from bayes_linear.inference.samplers.hmc.density import Density
from bayes_linear.inference.samplers.hmc.moves import Chains, Record, Tuning
from bayes_linear.inference.samplers.hmc.run import Run, as_of_nuts
from bayes_linear.inference.samplers.imputation.table import (
    Table,
    Values,
    completed,
    for_predictions,
)
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.inputs.design import gaps
from bayes_linear.inputs.design.design import Design
from bayes_linear.model.building.rows import with_rows
from bayes_linear.model.problem import Problem, narrowed
from bayes_linear.runtime import progress
from bayes_linear.runtime.workers import workers

KEPT_TABLES = 100  # The manual states this
_TABLES_FOR_PREDICTIONS = 5

# A chain forgets its start in about 1/(1 − λ) sweeps, where λ is the share of information that is
# missing. It is given so many times that, with the largest share of missing cells for λ.
_WARM_UP = 15
_DRAWS_FOR_A_TABLE = 4  # at first. With a fifth missing, 4,000 draws are then worth about 1,000
_MOST_SWEEPS = 8  # to a draw
# For each draw, below which the run starts again, and at which it then aims. With fewer than the
# first, 4 × 1,000 sound draws would often show an R-hat above 1.01 by chance.
_LEAST_ESS, _AIMED_ESS = 0.22, 0.3
_RETRIES = 2  # after a divergence, each with steps half as long
_BATCH = 100  # draws, between two reports of progress


@dataclass(frozen=True)
class _Pace:
    tuning: Tuning
    sweeps: float  # to a draw: a whole number, or one over one


class _Chain:
    """Its table and its place in HMC's coordinates. It is sent to and from a worker process."""

    def __init__(self, table: Table, density: Density, w: Array, rng: np.random.Generator) -> None:
        self.table = table
        self._rng = rng
        self._moving = Chains(density.reading(table.block), w[None], rng)

    def walk(self, density: Density, pace: _Pace, count: int) -> list[Record]:
        """So many draws. `density` gives the coordinates, and reads any table."""
        records: list[Record] = []
        draws_for_a_table = max(round(1 / pace.sweeps), 1)
        while len(records) < count:
            for _ in range(math.ceil(pace.sweeps)):
                self._sweep(density)
                on_table = density.reading(self.table.block)
                self._moving.restate(on_table)
                moves = self._moving.draws(on_table, pace.tuning, float)
                new = list(itertools.islice(moves, draws_for_a_table))
            records += new
        return records[:count]

    def _sweep(self, density: Density) -> None:
        state, coordinates = self._moving.state, density.coordinates
        theta, effects = density.unpacked(state.x[0])
        scales = coordinates.scales(coordinates.constrain(state.phi[0]))
        self.table.sweep(self._rng, coordinates.problem.centring.to_beta(theta), scales, effects)


def on_table(design: Design, problem: Problem, imputed: Values) -> Problem:
    """The problem, with the same priors, on the rows as these values complete them."""
    rows = completed(design, problem.require_rows("Imputing"), imputed)
    return replace(with_rows(problem, rows.load("Imputing")), rows=rows, guess=None)


def sample(design: Design, problem: Problem, settings: Settings) -> Draws:
    """The draws, with some of their tables, and those that `check()` tests on the first table."""
    problem = narrowed(problem, "Imputing")
    rng = np.random.default_rng(settings.seed)
    share = max(column.missing for column in gaps.incomplete(design)) / problem.moments.count
    warm_up = round(_WARM_UP / (1 - share))
    table = Table(design, problem)
    with ExitStack() as resources, progress.waiting("Finding a first completed table"):
        rough = Run(on_table(design, problem, table.imputed), settings, resources)
        rough.tune()
        first = _Chain(table, rough.density, rough.positions[0], rng)
        first.walk(rough.density, _Pace(rough.tuning, 1), warm_up)

    tables = [table.imputed]
    reference = on_table(design, problem, table.imputed)
    with ExitStack() as resources:
        run = Run(reference, settings, resources)
        run.tune()
        checked = run.draw()
    chains = [
        _Chain(copy.deepcopy(table), run.density, w, own_rng)
        for w, own_rng in zip(run.positions, rng.spawn(settings.chains), strict=False)
    ]
    sweeps = 1 / _DRAWS_FOR_A_TABLE if share < 0.5 else 1
    draws = _augmented(reference, run, chains, settings, warm_up, sweeps, tables)
    values = {name: np.array([x[name] for x in tables[:KEPT_TABLES]]) for name in tables[0]}
    some = tables[:: math.ceil(len(tables) / _TABLES_FOR_PREDICTIONS)]
    regressions = for_predictions(design, problem.require_rows("Imputing"), some)
    return replace(draws, imputed=Imputed(values, regressions), checked=checked)


def _augmented(
    problem: Problem,
    run: Run,
    chains: list[_Chain],
    settings: Settings,
    warm_up: int,
    sweeps: float,
    tables: list[Values],
) -> Draws:
    """The draws. Their kept tables are added to `tables`, from each chain in turn."""
    pace = _Pace(run.tuning, sweeps)
    retries = _RETRIES if settings.target_accept is None else 0
    spacing = max(settings.draws // math.ceil(KEPT_TABLES / settings.chains), 1)
    with workers(len(chains), chains[0].table.block.X.nbytes) as pool:
        pool.assign(partial(_advance, run.density))

        def advance(pace: _Pace, count: int) -> list[Any]:
            results = pool.map([(chain, pace, count, spacing) for chain in chains])
            chains[:] = [chain for chain, _, _ in results]
            return results

        advance(replace(pace, sweeps=1), warm_up)
        while True:
            collector, statistics = Collector(problem, settings), []
            del tables[1:]
            with progress.bar("Imputing and sampling", settings.draws) as report:
                while collector.done < settings.draws:
                    count = min(max(_BATCH, spacing), settings.draws - collector.done)
                    _, records, kept = zip(*advance(pace, count), strict=True)
                    batch = {name: np.stack([x[name] for x in records]) for name in records[0]}
                    psi = run.density.coordinates.constrain(batch.pop("phi"))
                    collector.add(psi, np.moveaxis(batch.pop("x"), -1, 0))
                    statistics.append(batch)
                    tables += itertools.chain.from_iterable(zip(*kept, strict=True))
                    report(collector.done)
            joined = {name: np.hstack([x[name] for x in statistics]) for name in statistics[0]}
            ess = collector.ess_per_draw()
            if retries and joined["diverging"].any():
                retries -= 1
                pace = replace(pace, tuning=replace(pace.tuning, steps=2 * pace.tuning.steps))
            elif ess < _LEAST_ESS and pace.sweeps < _MOST_SWEEPS:
                factor = 2 ** math.ceil(math.log2(_AIMED_ESS / ess))
                pace = replace(pace, sweeps=min(pace.sweeps * factor, _MOST_SWEEPS))
            else:
                return collector.draws(as_of_nuts(joined, settings.chains, pace.tuning))


def _advance(
    density: Density, chain: _Chain, pace: _Pace, count: int, spacing: int
) -> tuple[_Chain, Record, list[Values]]:
    """A worker's job: the chain, which has moved on; its records; a table at every `spacing`."""
    records, tables = [], []
    for start in range(0, count, spacing):
        records += chain.walk(density, pace, min(spacing, count - start))
        tables.append(chain.table.imputed)
    return chain, {name: np.concatenate([x[name] for x in records]) for name in records[0]}, tables
