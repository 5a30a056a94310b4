"""Learning from rows that may be too many to hold, in as few passes as can be.

All that a design learns is in its *state*, which has a tuple of numbers under each key: the mean
for "center(x)", the knots for "~s(x) knots 0". A `Lesson` says how to get one entry. Each piece of
the rows gives a summary, the summaries merge, and the whole gives the numbers.

One pass serves every lesson that is ready. Others must wait for its results, so s(center(x)) takes
three passes: for the mean, for the knots, and for the basis.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.transforms import State

# A summary is any value whose `merge` method gives the summary of its rows and the next one's.
# Summarisers are sent to a cluster's workers, so they must pickle.
type Summariser = Callable[[SelectedRows], Any]
type Summarisers = Mapping[Any, Summariser]
type Summaries = Mapping[Any, Any]  # under the keys of their summarisers
type Pass = Callable[[Summarisers], Summaries]  # reads all the rows once


class Lesson(NamedTuple):
    summarise: Summariser
    conclude: Callable[[Any], State]  # from the summary of all the rows


def learn(
    lessons_given: Callable[[Mapping[str, State]], Mapping[str, Lesson]],
    state: Mapping[str, State],
    run_pass: Pass,
) -> dict[str, State]:
    """The state, once there is nothing left to learn.

    `lessons_given(state)` has the lessons that a state makes possible, by the key of their result.
    """
    state = dict(state)
    while True:
        possible = lessons_given(state)
        lessons = {key: lesson for key, lesson in possible.items() if key not in state}
        if not lessons:
            return state
        state = state | conclusions(lessons, run_pass(summarisers_of(lessons)))


def summarisers_of(lessons: Mapping[str, Lesson]) -> dict[Any, Summariser]:
    return {key: lesson.summarise for key, lesson in lessons.items()}


def conclusions(lessons: Mapping[str, Lesson], summaries: Summaries) -> dict[str, State]:
    return {key: lesson.conclude(summaries[key]) for key, lesson in lessons.items()}


def pass_over(pieces: Callable[[], Iterable[SelectedRows]]) -> Pass:
    """The pass that reads, in this process, the rows that each call of `pieces` gives."""

    def run_pass(summarisers: Summarisers) -> Summaries:
        return functools.reduce(merge, (summarise(summarisers, piece) for piece in pieces()))

    return run_pass


def summarise(summarisers: Summarisers, selected: SelectedRows) -> Summaries:
    """The summaries of one piece. A piece with no rows has none."""
    if not len(selected):
        return {}
    return {key: summariser(selected) for key, summariser in summarisers.items()}


def merge(earlier: Summaries, later: Summaries) -> Summaries:
    merged = dict(earlier)
    for key, summary in later.items():
        merged[key] = merged[key].merge(summary) if key in merged else summary
    return merged


@dataclass(frozen=True, eq=False)
class Distinct:
    """A summary of the distinct values in an array.

    Those of each piece are kept apart until they are asked for, since a sort at every merge would
    take time quadratic in the number of pieces.
    """

    pieces: tuple[Any, ...]

    @staticmethod
    def of(values: Any) -> Distinct:
        return Distinct((np.unique(values),))

    def merge(self, other: Distinct) -> Distinct:
        return Distinct(self.pieces + other.pieces)

    @property
    def values(self) -> Any:
        """They are sorted."""
        return np.unique(np.concatenate(self.pieces)) if len(self.pieces) > 1 else self.pieces[0]
