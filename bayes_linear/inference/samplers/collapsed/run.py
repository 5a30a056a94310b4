"""One run of the collapsed sampler: tuning its blocks, and keeping their draws.

φ is the scales without their bounds. x has the effects, the whitened coefficients, and one spare
entry. The proposals adapt only while tuning, so the draws that are kept are of a fixed chain. The
constants are rules of thumb.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference import convergence
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.mixed.collapsed_likelihood import CollapsedLikelihood
from bayes_linear.inference.mixed.system import System, lost_in_rounding, squares_of, system_of
from bayes_linear.inference.multimodality import separate_modes
from bayes_linear.inference.samplers.collapsed.block import ScaleBlock, visit_counts
from bayes_linear.inference.samplers.collector import Collector
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.problem import Problem
from bayes_linear.runtime import progress

# A batch of draws of x has about so many numbers, 34 MB, within these limits on its length.
_BATCH_NUMBERS, _SHORTEST_BATCH, _LONGEST_BATCH = 2**22, 16, 1000

# Tuning takes so many draws for each scale and one more. A costly density gets as few as the
# least, unless its proposals are then accepted less often than is good.
_TUNE_PER_SCALE = 150
_TUNE_WORK, _LEAST_TUNE = 1e7, 120
_GOOD_ACCEPTANCE = 0.65
_SHORTEST_WINDOW = 30  # of further tuning, that is worth a refit

# A run is stuck if it repeats a draw so often; or a third as often, with so small an ESS a draw.
_STUCK = 25
_LEAST_ESS_PER_DRAW = 0.15
_FEWEST_JUDGED = 100  # draws
_RETRIES = 2

# Crossed terms.
_FIRST_SWEEPS = 4  # that move each block to its mode, given the others
_CROSSED_TUNE = 150
_PILOT, _SHORTEST_PILOT = 80, 10  # draws from which the autocorrelation is measured
_MOST_AUTOCORRELATION = 0.62  # of successive draws, which leaves an ESS of about a quarter
_MOST_SWEEPS = 12  # for each draw

_LOST_IN_ROUNDING = (
    "The terms and effects fit the rows so closely that the noise is lost in rounding. If "
    'they fit every row exactly, pass sigma=<number>. Otherwise sample with sampler="hmc".'
)

# Of φ, (chain, draw, scales), and x without its spare entry, (size, chain, draw).
type Batches = Iterator[tuple[Array, Array]]


def run(problem: Problem, settings: Settings) -> Draws:
    system = system_of(problem)
    coordinates = ScaleCoordinates(problem, problem.inferred_parameters)
    rng = np.random.default_rng(settings.seed)
    nests = CollapsedLikelihood.of_each_nest(system, squares_of(problem))
    blocks = [ScaleBlock(coordinates, nest, rng) for nest in nests]

    modes = separate_modes(problem)
    start = (
        modes[0].phi
        if modes
        else coordinates.unconstrain(coordinates.start(system.fixed_fit.scales))
    )
    phi = np.tile(start, (settings.chains, 1))
    length = _BATCH_NUMBERS / system.size / settings.chains
    length = int(np.clip(length, _SHORTEST_BATCH, _LONGEST_BATCH))
    counts = [min(length, settings.draws - done) for done in range(0, settings.draws, length)]

    collector = Collector(problem, settings)
    with progress.bar("Sampling", settings.draws) as report:
        if len(blocks) == 1:
            batches = _nested(blocks[0], phi, system, settings.tune, counts)
        else:
            batches = _crossed(blocks, phi, system, settings.tune, counts)
        for batch_phi, batch_x in batches:
            collector.add(coordinates.constrain(batch_phi), batch_x)
            report(collector.done)
    draws = collector.draws({})
    if lost_in_rounding(problem, draws.scales):
        return replace(draws, doubts=(*draws.doubts, _LOST_IN_ROUNDING))
    return draws


def _nested(
    block: ScaleBlock, phi: Array, system: System, tune: int | None, counts: list[int]
) -> Batches:
    """With one block the chain of φ does not depend on x, so it runs to its end first."""
    k, draws = len(block.places), sum(counts)
    block.start_at_mode(phi)
    _tune_alone(block, phi, tune)
    points = block.advance(phi, draws)
    # A run that stuck has found a tail that tuning missed, so it serves as more tuning.
    retries = _RETRIES if draws >= _FEWEST_JUDGED and tune != 0 else 0
    for _ in range(retries):
        if not _is_stuck(points[..., :k]):
            break
        block.adapt(points, alone=True)
        points = block.advance(phi, draws)

    for batch in np.split(points, np.cumsum(counts[:-1], dtype=int), axis=1):
        chains, count, _ = batch.shape
        batch_phi = np.empty((chains, count, phi.shape[1]))
        batch_phi[..., block.places] = batch[..., :k]
        x = _empty_x(system, chains, count)
        block.draw_effects(batch, x)
        yield batch_phi, x[:-1]


def _tune_alone(block: ScaleBlock, phi: Array, tune: int | None) -> None:
    forgone = 0
    if tune is None:
        full = _TUNE_PER_SCALE * (len(block.places) + 1)
        tune = int(np.clip(_TUNE_WORK / block.nest.cost, _LEAST_TUNE, full))
        forgone = full - tune
    for count in _windows([block], tune):
        block.adapt(block.advance(phi, count), alone=True)
    further = forgone // 5  # in each of two more windows
    for _ in range(2):
        if further > _SHORTEST_WINDOW and block.acceptance < _GOOD_ACCEPTANCE:
            block.adapt(block.advance(phi, further), alone=True)


def _is_stuck(scales: Array) -> bool:
    longest = visit_counts(scales).max(initial=0)
    if longest > _STUCK:
        return True
    if longest <= _STUCK / 3:
        return False
    _, bulk, tail, _ = convergence.figures(np.moveaxis(scales, -1, 0)).T
    return bool(np.minimum(bulk, tail).min() < _LEAST_ESS_PER_DRAW * scales[..., 0].size)


def _crossed(
    blocks: list[ScaleBlock], phi: Array, system: System, tune: int | None, counts: list[int]
) -> Batches:
    """A sweep moves each block in turn, and draws its effects, given the others' effects."""
    chains = len(phi)
    x = _empty_x(system, chains, 1)
    coefficients, everything = slice(system.m, -1), slice(-1)

    def advance(count: int, sweeps: int, kept: slice) -> tuple[Array, Array]:
        """So many draws of φ, and of the part of x that is `kept`."""
        batch_phi = np.empty((chains, count, phi.shape[1]))
        batch_x = np.empty((count, len(x[kept]), chains))
        for t in range(count):
            for block in blocks * sweeps:
                block.nest.condition(x[..., 0])
                block.draw_effects(block.advance(phi, 1), x)
            batch_phi[:, t] = phi
            batch_x[t] = x[kept, :, 0]
        return batch_phi, np.moveaxis(batch_x, 0, -1)

    for block in blocks * _FIRST_SWEEPS:
        block.nest.condition(x[..., 0])
        block.start_at_mode(phi)
        block.draw_effects(phi[:, None, block.places], x)
    tune = _CROSSED_TUNE if tune is None else tune
    for count in _windows(blocks, tune):
        visited, _ = advance(count, 1, coefficients)
        for block in blocks:
            block.adapt(visited[..., block.places], alone=False)
    sweeps = 1
    if tune >= _SHORTEST_PILOT:
        sweeps = _sweeps_per_draw(*advance(min(tune, _PILOT), 1, coefficients))
    for count in counts:
        yield advance(count, sweeps, everything)


def _sweeps_per_draw(phi: Array, coefficients: Array) -> int:
    """From a pilot run's slowest scale or coefficient, taken for an autoregression.

    With the autocorrelation ρ, its mean squared jump is 2·(1 − ρ) times its variance.
    """
    series = np.concatenate([np.moveaxis(phi, -1, 0), coefficients])
    jumps = (np.diff(series) ** 2).mean(axis=(1, 2)) / series.var(axis=(1, 2)).clip(1e-300)
    rho = np.clip(1 - jumps.min() / 2, 0.01, 0.99)
    return min(math.ceil(math.log(_MOST_AUTOCORRELATION, rho)), _MOST_SWEEPS)


def _empty_x(system: System, chains: int, count: int) -> Array:
    """(size + 1, chain, draw), with each draw's numbers adjacent in memory."""
    return np.moveaxis(np.zeros((chains, count, system.size + 1)), -1, 0)


def _windows(blocks: list[ScaleBlock], tune: int) -> list[int]:
    """The lengths of equal windows, after each of which the proposals are refitted.

    There are three, and one more for every five scales of the largest block.
    """
    count = 3 + max(len(block.places) for block in blocks) // 5
    ends = np.linspace(0, tune, count + 1).round().astype(int)
    return [length for length in np.diff(ends).tolist() if length]
