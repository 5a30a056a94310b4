"""Fewer rows or fewer draws, for work that would otherwise grow with their product."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arguments import require_count
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.model.problem import Problem
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.runtime import progress
from bayes_linear.runtime.threads import across_cores

_AFFORDABLE = 2 * 10**8  # rows × draws that take a few seconds
_FEWEST_DRAWS = 400  # their mean is off by a twentieth of a posterior sd


def generator(seed: Any) -> np.random.Generator:
    """A stream apart from the one that a sampler, or the user's simulation, gets from `seed`."""
    return np.random.default_rng(None if seed is None else [require_count("seed", seed, 0), 1])


def training_rows(problem: Problem, purpose: str) -> Rows:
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
    """At most `size` rows of weight 1, in order, from the table with its weights written out.

    With `by_trial` its trials are written out too, one to a row.
    """
    rows = problem.require_rows(purpose)
    if not rows.n:
        return rows.load(purpose)
    length = problem.n if by_trial else problem.moments.weight
    total = max(round(length), 1)
    chosen = np.sort(rng.choice(total, min(size, total), replace=False))
    # Each row owns a stretch of the line as long as its weight, with its successes first.
    points, start, found = (chosen + 0.5) * (length / total), 0.0, []
    for block in rows.blocks():
        ends = start + np.cumsum(block.observations if by_trial else block.weights)
        here = points[slice(*np.searchsorted(points, [start, ends[-1]]))]
        places = np.searchsorted(ends, here, side="right")
        part, start = block[places], ends[-1]
        if by_trial and (role := part.support.counted_by):
            success = ends[places] - here > part.observations - part.weights * part.y
            part = replace(part, y=success.astype(float), known={role: np.ones(len(part))})
        found.append(part)
    joined = Block.join(found)
    return replace(joined, weights=np.ones(len(joined)))


def thinned(fitted: FittedModel, size: int) -> FittedModel:
    """At most `size` draws, evenly spaced through all chains."""
    total = len(fitted.beta)
    return at_draws(fitted, np.linspace(0, total - 1, size).astype(int)) if size < total else fitted


def at_draws(fitted: FittedModel, kept: Any) -> FittedModel:
    """The draws at these places, as one chain."""
    return replace(fitted, draws=fitted.draws.at(kept[None]))


def affordable(fitted: FittedModel, rows: int = 0) -> FittedModel:
    """As many draws as can meet every training row, or so many `rows`, in a few seconds.

    An average over a tall table is known so well that leaving rows out would swamp its posterior
    sd, while leaving draws out costs only a small part of it.
    """
    cells = max(rows or fitted.problem.moments.count, 1) * len(fitted.problem.family.outputs)
    return thinned(fitted, max(_AFFORDABLE // cells, _FEWEST_DRAWS))


def limits_of(block: Block, rng: np.random.Generator) -> Array:
    """(2, n): a simulated response is clipped to these, to be censored as the real one was."""
    return block.support.limits(rng, block.y, block.weights, **block.known)


def each_piece[T](rows: Rows, compute: Callable[[Block], T], size: int, label: str) -> Iterator[T]:
    """`compute` of every `size` rows, in order, on all cores and under a progress bar."""
    done = 0
    with progress.bar(label, rows.n) as report:
        for block in rows.blocks():
            pieces = list(block.split(size))
            for piece, result in zip(pieces, across_cores(compute, pieces), strict=True):
                report(done := done + len(piece))
                yield result
