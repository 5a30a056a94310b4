"""Times that were recorded coarsely, and so stand for intervals.

If times are in whole years, an event "at 3" happened in (2, 3]. To take it as exact would put every
event at the end of its year, and survival to 1 would come out far too high. So where ties show that
the times are coarse, each event gets the two ends that `upper=` would have given it.

- On a grid, an event at t lies in (t − step, t]. One at 0 lies in the first step.
- A *pile* of events at one time, such as a yearly visit makes, may have come at any time since the
  event before it.

Days in a study of years are a grid too, but their ties are too few to matter, and they stay exact.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.lessons import Lesson
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.transforms import State

# Of the state: the step, which is 0 without a grid; and then each pile's time and its lower end.
KEY = "coarse times"
_EXACT: State = (0.0,)

# Ties matter if two events have this chance of sharing a time, as with 20 equally likely times. It
# is a rule of thumb, and like the next it needs so many events, lest a few ties by chance decide.
_COMMON_TIES = 0.05
_FEWEST_EVENTS = 10
# The grid is that of the times that hold this share of the events, so a few dates known exactly do
# not hide it. Their gaps are whole steps to within this much, as months of 28 to 31 days are.
_MOST = 0.9
_SLACK = 0.15

type _Mask = NDArray[np.bool_]
type _TimesAndEvents = Callable[[SelectedRows], tuple[Array, _Mask]]


@dataclass(frozen=True, eq=False)
class _Events:
    """Parts of shape (2, events): the time of each, and its row's weight."""

    parts: tuple[Array, ...]

    def merge(self, other: _Events) -> _Events:
        return _Events(self.parts + other.parts)


def lesson(times_and_events: _TimesAndEvents) -> Lesson:
    """`times_and_events` gives some rows' times, and which of them end in an event."""
    return Lesson(partial(_summarise, times_and_events), _learn)


def are_coarse(state: State | None) -> bool:
    return state is not None and state != _EXACT


def ends(state: State, times: Array, events: _Mask, entry: Array | float) -> tuple[Array, Array]:
    """The lower and the upper end of each row's event. A censored row's upper end is infinite.

    A time that cannot be right is left as the lower end, for the error that it will get.
    """
    step = state[0]
    pile_times, pile_lows = np.reshape(state[1:], (-1, 2)).T
    high = np.where(times == 0, step, times)
    low = high - step
    is_piled = np.isin(high, pile_times)
    low[is_piled] = pile_lows[np.searchsorted(pile_times, high[is_piled])]
    low = np.where(events & (high > entry), np.maximum(low, entry), times)
    return low, np.where(events, high, np.inf)


def as_recorded(state: State | None, times: Array) -> Array:
    """Simulated times, rounded up to any grid as the real ones were."""
    step = state[0] if state else 0.0
    return np.ceil(times / step) * step if step else times


def notes(state: State | None, name: str) -> list[str]:
    """A line for the printed model, if the times are coarse."""
    if state is None or not are_coarse(state):
        return []
    if step := state[0]:
        return [f"{name} is recorded in steps of {step:g}, so each event lies in an interval"]
    return [f"many events share a {name}, so each of those lies in the interval before it"]


def _summarise(times_and_events: _TimesAndEvents, selected: SelectedRows) -> _Events:
    times, events = times_and_events(selected)
    return _Events((np.array([times[events], selected.input("weights")[events]]),))


def _learn(summary: _Events) -> State:
    all_times, weights = np.hstack(summary.parts)
    times, places, rows = np.unique(all_times, return_inverse=True, return_counts=True)
    if len(times) < 2 or times[0] < 0:
        return _EXACT
    events = np.bincount(places, weights)
    step = _step(times, events)
    # Off a grid, a weight is more likely a row's importance than so many events at one time.
    counts = events if step else rows.astype(float)
    piles = _piles(counts)
    total = counts.sum()
    ties_are_common = counts @ (counts - 1) >= _COMMON_TIES * total * (total - 1)
    grid_matters = times[0] == 0 or (total >= _FEWEST_EVENTS and ties_are_common)
    if not (piles.any() or (step and grid_matters)):
        return _EXACT

    before = np.append(max(times[0] - step, 0) if step else 0.0, times[:-1])
    beyond_a_step = piles & (times - before > (1 + _SLACK) * step)
    return step, *np.column_stack([times, before])[beyond_a_step].ravel().tolist()


def _step(times: Array, events: Array) -> float:
    """Of the grid on which most events lie, or 0 if there is none."""
    commonest_first = np.argsort(-events, kind="stable")
    count = 1 + np.searchsorted(events[commonest_first].cumsum(), _MOST * events.sum())
    gaps = np.diff(np.sort(times[commonest_first[: max(count, 2)]]))
    step = float(np.median(gaps[gaps <= (1 + 2 * _SLACK) * gaps.min()]))
    steps = gaps / step
    if (np.abs(steps - steps.round()) <= _SLACK).all():
        return float(f"{step:.12g}")  # without the rounding error of a difference
    return 1.0 if (times == times.round()).all() else 0.0


def _piles(counts: Array) -> _Mask:
    """Which times have so many events that their place within a step would move the curve.

    To take m tied events as exact moves the count of events so far by about m/2. That matters once
    it is half of that count's standard error, which is about its square root.
    """
    return counts >= np.maximum(_FEWEST_EVENTS, np.sqrt(counts.cumsum()))
