"""Fewer rows or fewer draws, for work that would otherwise grow with their product."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arguments import require_count
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.draws import Draws
from bayes_linear.inputs.design import weighting
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.design.subjects import Subjects, as_paths
from bayes_linear.model.problem import Problem
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.runtime import progress
from bayes_linear.runtime.threads import across_cores

_AFFORDABLE = 2 * 10**8  # rows × draws that take a few seconds
_FEWEST_DRAWS = 400  # their mean is off by 1/√400, a twentieth of a posterior sd


def generator(seed: Any) -> np.random.Generator:
    """A stream apart from the one that a sampler, or the user's simulation, gets from `seed`."""
    if seed is None:
        return np.random.default_rng()
    return np.random.default_rng([require_count("seed", seed, 0), 1])


# Rows.


def training_rows(problem: Problem, purpose: str) -> Rows:
    """The problem's rows. If it has none, the error says that `purpose` needs them."""
    rows = problem.require_rows(purpose)
    if not rows.n:
        raise InputError(f"{purpose} needs data, and this model has no rows. Add some by update().")
    return rows


def row_labels(index: pd.Index) -> Any:
    """The user's index as a coordinate that xarray takes, whatever its kind."""
    return index.to_flat_index().to_numpy()


def subsample(
    problem: Problem, size: int, rng: np.random.Generator, purpose: str, *, by_trial: bool = False
) -> Block:
    """A simple random sample of at most `size` rows of weight 1, in the table's order.

    It is drawn as if each row were written out as often as its weight says, and with `by_trial` as
    if each trial had a row too. To that end the rows are laid along a line, each as long as its
    weight. Weights of 2 and 1 cover (0, 2) and (2, 3), and the sample is of the points 0.5, 1.5
    and 2.5.
    """
    rows = problem.require_rows(purpose)
    if not rows.n:
        return rows.load(purpose)
    length = problem.n if by_trial else problem.moments.weight
    points = _points(length, size, rng, _spacing(rows, length))

    parts = []
    start = 0.0
    for block in rows.blocks():
        ends = start + np.cumsum(block.observations if by_trial else block.weights)
        first, last = np.searchsorted(points, [start, ends[-1]])
        places = np.searchsorted(ends, points[first:last], side="right")
        part = block[places]
        if by_trial and part.support.counted_by:
            part = _single_trials(part, distance_to_end=ends[places] - points[first:last])
        parts.append(part)
        start = ends[-1]
    sample = Block.join(parts)
    return replace(sample, weights=np.ones(len(sample)))


def _spacing(rows: Rows, length: float) -> float:
    """Between the points. A weight that is no count gives no copies, so no row may hold two."""
    if (length == rows.n and not rows.in_memory) or weighting.are_whole(rows):
        return 1.0
    return rows.reduce(lambda block: block.weights.max(), max)


def _points(length: float, size: int, rng: np.random.Generator, spacing: float) -> Array:
    population = max(round(length / spacing), 1)
    chosen = np.sort(rng.choice(population, min(size, population), replace=False))
    return (chosen + 0.5) * (length / population)


def sample_of_people(
    fitted: FittedModel, size: int, rng: np.random.Generator, purpose: str
) -> Block:
    """As `subsample`; but in a model with a subject it is of whole people, as paths."""
    if not fitted.design.spec.subject:
        return subsample(fitted.problem, size, rng, purpose)
    rows = fitted.problem.require_rows(purpose)
    block = rows.load(purpose)
    people = Subjects.in_training(fitted.design, rows)
    order = people.in_turn(block)
    counts = np.bincount(people.codes)
    firsts = counts.cumsum() - counts
    ends = block.weights[order[firsts]].cumsum()
    chosen = np.searchsorted(
        ends, _points(ends[-1], size, rng, _spacing(rows, ends[-1])), side="right"
    )
    places = np.concatenate([order[firsts[k] : firsts[k] + counts[k]] for k in chosen])
    sample = replace(block[places], weights=np.ones(len(places)))
    return as_paths(sample, np.repeat(np.arange(len(chosen)), counts[chosen]))


def _single_trials(rows: Block, distance_to_end: Array) -> Block:
    """The trial at a point in each row's stretch of the line, where the failures come last."""
    failures = rows.observations - rows.weights * rows.y
    success = distance_to_end > failures
    known = {**rows.known, rows.support.counted_by: np.ones(len(rows))}
    return replace(rows, y=success.astype(float), known=known)


def limits_of(block: Block, rng: np.random.Generator) -> Array:
    """The limits, (2, rows), that censor a simulated response as the real one was censored."""
    return block.support.limits(rng, block.y, block.weights, **block.known)


def each_piece[T](rows: Rows, compute: Callable[[Block], T], size: int, label: str) -> Iterator[T]:
    """`compute` of every `size` rows, in order, on all cores and under a progress bar."""
    done = 0
    with progress.bar(label, rows.n) as report:
        for block in rows.blocks():
            pieces = list(block.split(size))
            for piece, result in zip(pieces, across_cores(compute, pieces), strict=True):
                done += len(piece)
                report(done)
                yield result


# Draws.


def at_draws(fitted: FittedModel, kept: Any) -> FittedModel:
    """The draws at these places, as one chain."""
    return replace(fitted, draws=fitted.draws.at(kept[None]))


def at_mean(fitted: FittedModel) -> FittedModel:
    """With one draw, which is the mean of them all."""
    draws = fitted.draws
    mean = Draws(
        fitted.mean_beta[None, None],
        {name: x.mean(keepdims=True) for name, x in draws.scales.items()},
        effects=tuple(b[..., None, None] for b in fitted.mean_effects),
        residuals={
            k: x.mean(keepdims=True) if x.ndim > 1 else x for k, x in draws.residuals.items()
        },
    )
    return replace(fitted, draws=mean)


def thinned(fitted: FittedModel, size: int) -> FittedModel:
    """At most `size` draws, evenly spaced through all chains."""
    total = len(fitted.beta)
    if size >= total:
        return fitted
    return at_draws(fitted, np.linspace(0, total - 1, size).astype(int))


def affordable(fitted: FittedModel, rows: int = 0) -> FittedModel:
    """As many draws as can meet every training row, or so many `rows`, in a few seconds.

    An average over a tall table is known so well that leaving rows out would swamp its posterior
    sd, while leaving draws out costs only a small part of it.
    """
    rows = max(rows or fitted.problem.moments.count, 1)
    cells_for_a_draw = rows * len(fitted.problem.family.outputs)
    return thinned(fitted, max(_AFFORDABLE // cells_for_a_draw, _FEWEST_DRAWS))
