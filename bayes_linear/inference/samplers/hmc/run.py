"""One run of Hamiltonian Monte Carlo: laying out the chains, tuning them, and keeping their draws.

With few rows the time would go to Python and not to arithmetic. So each chain forks while it is
tuned, its forks move together, and their draws are laid end to end: 4 chains of 1,000 draws may be
40 forks of 100. With many rows each pair of chains is a team with a process of its own, since
threads would spend their time handing over Python's lock.

Chains also fork where the rows have many dense columns, as smooths give them. A product with that
matrix takes as long to read it as to serve some ten chains, so it should serve more than two.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.samplers.collector import Collector
from bayes_linear.inference.samplers.hmc.density import Density
from bayes_linear.inference.samplers.hmc.likelihood import (
    RowLikelihood,
    SummedLikelihood,
    TriangleLikelihood,
)
from bayes_linear.inference.samplers.hmc.mass_matrix import gaussian_gradients
from bayes_linear.inference.samplers.hmc.moves import MOST_STEPS, Chains, Record, Tuning
from bayes_linear.inference.samplers.hmc.standardised import Standardised
from bayes_linear.inference.samplers.hmc.whitened import Whitened
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import is_sparse
from bayes_linear.model.likelihood import SumsRows
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_least_squares, is_nonlinear
from bayes_linear.runtime import progress
from bayes_linear.runtime.workers import workers

# The layout. Work is counted in values of η, and these are all rules of thumb.
_AMPLE_WORK = 2**18  # in one gradient, from which Python's share of the time is small
_AMPLE_FOR_A_DENSE_ENTRY = 2  # the same, from which reading the rows' matrices is a small share
_WORK_OF_A_COORDINATE = 5
_WORK_OF_A_SPARSE_ENTRY = 0.25
_WORK_OF_A_CURVE = 2  # for each of its parameters
_MOST_FORKS = 10  # of a chain. Every fork has to be tuned
_SHORTEST_FORK = 100  # draws. An ESS sees the autocorrelation only within a fork

# Tuning, in moves. With no latent terms the chains start from nearly the right Gaussian, and if
# they fork early a few moves visit many points.
_TUNE = 120
_SHORT_TUNE = 50
# The share of the tuning at which each window ends. The mass matrix is refitted after all but the
# last, which tunes only the steps. As in Stan, early windows are short since their fit is poor.
_WINDOW_ENDS = (0.08, 0.2, 0.5, 0.9, 1.0)
_EARLY_FORK = 2  # the window before which cheap chains fork. Others do so before the last
_FIRST_STEPS = 2.0
# The share of trajectories that end where the density is 0, beyond which that edge shapes it.
_MOST_OUTSIDE = 0.1
# Stan's and PyMC's target, and a more careful one for where steps cost little.
_TARGET, _CHEAP_TARGET = 0.8, 0.9

# A little more than a quarter turn makes successive draws disagree: for a Gaussian they correlate
# as the cosine of the turn. That makes a mean more precise, and a spread slightly less so.
_TURN_WITH_EFFECTS = 0.55 * math.pi
_TURN = 0.6 * math.pi

_RETRIES = 2  # after a divergence, each with steps half as long
_RARE = 1e-3  # a share of divergences so small that one more retry is likely to end them
_LEAST_ESS_PER_DRAW = 0.2  # twice what the diagnostics ask of 4 × 1,000 draws
_MOST_THINNING = 16
# A batch of moves is what a worker does between reports. It takes about a second.
_BATCH_WORK, _SHORTEST_BATCH = 2**26, 40

type Walk = Callable[[Chains, Density, Tuning], Iterator[Record]]


@dataclass(frozen=True)
class _Plan:
    """How the chains are laid out. It follows from sizes alone, so no draw depends on the cores."""

    forks: int  # of each chain
    teams: int
    work: int  # in one gradient of all the forks

    @staticmethod
    def of(problem: Problem, rows: Block | None, settings: Settings) -> "_Plan":
        coordinates = problem.d + sum(math.prod(term.shape) for term in problem.latent)
        work = _WORK_OF_A_COORDINATE * coordinates
        if rows is not None:
            outputs = len(problem.family.outputs)
            if _sums(problem, rows):  # whose baseline costs about as much again as each predictor
                outputs = 2 * len(problem.coefficients.predictors)
            if is_nonlinear(problem):
                outputs *= _WORK_OF_A_CURVE
            work += len(rows) * outputs
        if rows is not None and is_sparse(rows.X):
            work += int(_WORK_OF_A_SPARSE_ENTRY * rows.X.nnz)
        work *= settings.chains

        ample = max(_AMPLE_WORK, _AMPLE_FOR_A_DENSE_ENTRY * _dense_entries(problem, rows))
        most = min(ample // work, _MOST_FORKS, settings.draws // _SHORTEST_FORK)
        forks = max((k for k in range(1, most + 1) if settings.draws % k == 0), default=1)
        teams = math.ceil(settings.chains / 2) if work > _AMPLE_WORK else 1
        return _Plan(forks, teams, work * forks)

    @property
    def cheap(self) -> bool:
        """Whether a gradient of all the forks costs little more than one of the chains."""
        return 3 * self.work < _AMPLE_WORK


def _dense_entries(problem: Problem, rows: Block | None) -> int:
    """Of the matrices that each gradient multiplies by: the coefficients' and the smooths'."""
    if rows is None or is_sparse(rows.X):
        return 0
    return rows.X.size + len(rows) * sum(term.shape[0] for term in problem.latent if term.dense)


def density_of(problem: Problem, rows: Block | None, chains: float) -> Density:
    """Laid out for so many `chains` at once. Without `rows` it works from the QR triangle."""
    if rows is None:
        return Whitened(problem, TriangleLikelihood(problem))
    if problem.latent:
        return Standardised(problem, rows, chains)
    likelihood = SummedLikelihood if _sums(problem, rows) else RowLikelihood
    return Whitened(problem, likelihood(problem, rows, chains))


def _sums(problem: Problem, rows: Block) -> bool:
    """Whether the family adds up these rows itself."""
    return isinstance(problem.family, SumsRows) and not (problem.latent or is_sparse(rows.X))


def rows_to_read(problem: Problem) -> Block | None:
    """All the rows, with repeats merged into weights; or None if the triangle stands for them."""
    if is_least_squares(problem) and not problem.latent:
        return None
    return problem.require_rows("Sampling").load("Sampling this model").distinct()


class Run:
    def __init__(self, problem: Problem, settings: Settings, resources: ExitStack) -> None:
        """Its worker processes last until `resources` is closed."""
        rows = rows_to_read(problem)
        plan = _Plan.of(problem, rows, settings)
        self._settings = settings
        self._plan = plan
        # The workers start up while the density is being built.
        row_bytes = 0 if rows is None else 8 * (rows.X.size + len(rows))
        self._workers = resources.enter_context(workers(plan.teams, row_bytes))
        with progress.waiting("Finding the posterior's shape"):
            self.density = density_of(problem, rows, settings.chains * plan.forks / plan.teams)
        self._workers.assign(partial(_advance, self.density))
        self._collector = Collector(problem, settings, plan.forks)

        self._tune = settings.tune
        if self._tune is None:
            short = plan.cheap and plan.forks > 1 and not problem.latent
            self._tune = _SHORT_TUNE if short else _TUNE
        self.tuning = Tuning(
            self.density.first_mass_matrix(),
            turn=_TURN_WITH_EFFECTS if problem.latent else _TURN,
            steps=_FIRST_STEPS,
            target=settings.target_accept or (_CHEAP_TARGET if plan.cheap else _TARGET),
        )
        self._teams = self._first_teams()

    def _first_teams(self) -> list[Chains]:
        """Chains that start up to one sd from the centre in each coordinate."""
        density, chains, teams = self.density, self._settings.chains, self._plan.teams
        rng = np.random.default_rng(self._settings.seed)
        offsets = rng.uniform(-1, 1, (chains, density.size - density.separate))
        w = np.zeros((chains, density.size))
        w[:, density.separate :] = self.tuning.mass_matrix.velocity(offsets)
        starts = zip(np.array_split(w, teams), rng.spawn(teams), strict=True)
        return [Chains(density, start, team_rng) for start, team_rng in starts]

    @property
    def positions(self) -> Array:
        """The w of each chain, or of each of their forks."""
        return np.concatenate([team.state.w for team in self._teams])

    def tune(self) -> None:
        assert self._tune is not None
        ends = [round(self._tune * share) for share in _WINDOW_ENDS]
        last = len(ends) - 1
        fork_before = _EARLY_FORK if self._plan.cheap else last
        with progress.bar("Tuning", self._tune) as report:
            for k, (start, end) in enumerate(itertools.pairwise([0, *ends])):
                if k == fork_before and self._plan.forks > 1:
                    self._teams = [x.forked(self.density, self._plan.forks) for x in self._teams]
                if end > start:
                    self._tune_window(start, end, report, refit=k < last)

    def _tune_window(
        self, start: int, end: int, report: Callable[[float], None], *, refit: bool
    ) -> None:
        batches = []
        done = start
        for batch in self._batches(Chains.adapting, end - start):
            batches.append(batch)
            length = batch["steps"].shape[1]
            settled = batch["steps"][:, length // 2 :]
            self.tuning = replace(self.tuning, steps=settled.mean())
            done += length
            report(done)
        if refit:
            window = _joined(batches)
            positions, gradients = window["position"], window["gradient"]
            if window["outside"].mean() > _MOST_OUTSIDE:  # An edge narrows it, and has no gradient.
                gradients = gaussian_gradients(positions)
            mass_matrix = self.tuning.mass_matrix.refitted(positions, gradients)
            self.tuning = replace(self.tuning, mass_matrix=mass_matrix)

    def draw(self) -> Draws:
        """The draws, after any fresh starts and any thinning.

        A divergence starts the run again with shorter steps, unless the user chose the target. If
        the draws prove to be worth too little, every other one is dropped, and the run goes on at
        twice as many moves to a draw.
        """
        collector = self._collector
        retries = _RETRIES if self._settings.target_accept is None else -1
        statistics: list[Record] = []
        while True:
            is_whole = self._fill(statistics, stop_at_divergence=retries > 0)
            if not is_whole or (
                retries == 0 and 0 < _joined(statistics)["diverging"].mean() <= _RARE
            ):
                retries -= 1
                collector.restart()
                statistics = []
                self.tuning = replace(self.tuning, steps=2 * self.tuning.steps)
            elif self._pays_to_thin():
                collector.thin()
                statistics = [{name: x[:, 1::2] for name, x in _joined(statistics).items()}]
                self.tuning = replace(self.tuning, thinning=2 * self.tuning.thinning)
            else:
                return collector.draws(
                    as_of_nuts(_joined(statistics), self._settings.chains, self.tuning)
                )

    def _fill(self, statistics: list[Record], *, stop_at_divergence: bool) -> bool:
        """Add to the collector, and to the `statistics`. It says whether it reached the end."""
        collector = self._collector
        length = self._settings.draws // self._plan.forks
        walk = partial(Chains.draws, dtype=collector.dtype)
        with progress.bar("Sampling", length) as report:
            for batch in self._batches(walk, length - collector.done):
                if stop_at_divergence and batch["diverging"].any():
                    return False
                psi = self.density.coordinates.constrain(batch.pop("phi"))
                collector.add(psi, np.moveaxis(batch.pop("x"), -1, 0))
                statistics.append(batch)
                report(collector.done)
        return True

    def _pays_to_thin(self) -> bool:
        """Not where the chains mix so badly that no thinning within the limits would mend it.

        A draw may take as many gradients as two of the longest trajectories.
        """
        tuning = self.tuning
        most_thinning = min(_MOST_THINNING, 2 * MOST_STEPS / tuning.steps)
        room = most_thinning / tuning.thinning
        if room < 2:
            return False
        hopeless = _LEAST_ESS_PER_DRAW / (2 * room)
        return hopeless < self._collector.ess_per_draw() < _LEAST_ESS_PER_DRAW

    def _batches(self, walk: Walk, count: int) -> Iterator[Record]:
        """The next `count` records of all the teams, with the axes (chain, draw) first."""
        work = (self._plan.work + _AMPLE_WORK) * self.tuning.steps * self.tuning.thinning
        most = max(int(_BATCH_WORK / work), _SHORTEST_BATCH)
        for start in range(0, count, most):
            length = min(most, count - start)
            results = self._workers.map([(walk, x, self.tuning, length) for x in self._teams])
            self._teams = [team for team, _ in results]
            yield _joined([record for _, record in results], axis=0)


def as_of_nuts(statistics: Record, chains: int, tuning: Tuning) -> Record:
    """By chain, with the depth of a tree of as many steps, which ArviZ expects."""
    by_chain = {name: x.reshape(chains, -1) for name, x in statistics.items()}
    depth = np.ceil(np.log2(by_chain["n_steps"] + 1)).astype(int)
    cut_short = np.full(depth.shape, tuning.steps >= MOST_STEPS)
    return by_chain | {"tree_depth": depth, "reached_max_treedepth": cut_short}


def _advance(
    density: Density, walk: Walk, team: Chains, tuning: Tuning, count: int
) -> tuple[Chains, Record]:
    """A worker's job. It gives back the team, which has moved on, and its records."""
    records = list(itertools.islice(walk(team, density, tuning), count))
    return team, {name: np.stack([x[name] for x in records], axis=1) for name in records[0]}


def _joined(records: Sequence[Record], axis: int = 1) -> Record:
    return {name: np.concatenate([x[name] for x in records], axis=axis) for name in records[0]}
