"""Which rows a plot shows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.design.subjects import Subjects
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import training_rows

MOST_POINTS = 4000  # More would only blacken a scatter plot, and slow it.

# A wide design gives fewer rows, so that they take at most 256 MB, but never too few to plot.
_MOST_CELLS = 2**25
_FEWEST_ROWS = 100


@dataclass(frozen=True, eq=False)
class RowSample:
    """All the training rows, or a random choice of them that is the same at every call."""

    source: Rows
    positions: NDArray[np.intp]  # in the source, rising
    block: Block  # those rows, as numbers

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The same rows as the user's own columns, numbered from 0. It takes one pass."""
        pieces = []
        start = 0
        for frame in self.source.frames():
            first, last = np.searchsorted(self.positions, [start, start + len(frame)])
            pieces.append(frame.iloc[self.positions[first:last] - start])
            start += len(frame)
        return pd.concat(pieces, ignore_index=True)

    @property
    def note(self) -> str:
        return sample_note(len(self.block), self.source.n)


def sample_rows(fitted: FittedModel, most: int, purpose: str) -> RowSample:
    """At most so many rows. `purpose` names the plot, in the error if the fit has no rows."""
    rows = training_rows(fitted.problem, purpose)
    affordable = max(_MOST_CELLS // rows.d, _FEWEST_ROWS)
    count = min(most, affordable, rows.n)
    positions = np.sort(np.random.default_rng(0).choice(rows.n, count, replace=False))
    if fitted.design.spec.subject and count < rows.n:  # A person's rows stay together.
        people = Subjects.in_training(fitted.design, rows)
        is_chosen = np.random.default_rng(0).random(len(people.labels)) < count / rows.n
        positions = np.flatnonzero(is_chosen[people.codes])
    return RowSample(rows, positions, rows.take(positions))


def sample_note(shown: int, total: int) -> str:
    """What to tell the reader, if rows were left out."""
    return f"A random {shown:,} of {total:,} rows." if shown < total else ""


def over_note(over: Any) -> str:
    """Which rows a plot with the option `over=` is of."""
    return "On the training rows; over= takes others." if over is None else "On the rows given."
