"""Times to an event, counted with no model.

At each time tⱼ, rⱼ rows are at risk, and dⱼ of them have had the event since the time before. Then

    the hazard                 hⱼ = dⱼ/rⱼ,
    survival                   Sⱼ = Π (1 − hᵢ) over i ≤ j       (Kaplan and Meier 1958),
    a cause's incidence        Σ Sᵢ₋₁·(that cause's hᵢ)         (Aalen and Johansen 1978).

An event whose interval spans several of the times is shared among them as the curve itself says,
and the curve is worked out again, until the two agree (Turnbull 1976).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.rows import Block

# Turnbull's iteration is slow at the very end, where it only sharpens the steps. It stops when no
# share of the events has moved by more than a plot could show.
_MOST_ROUNDS = 300
_STILL = 1e-4
_MOST_HAZARD = 0.99  # while events are shared, so that rows which enter later can still have theirs


@dataclass(frozen=True, eq=False)
class LifeTable:
    """At the m distinct times at which any row enters, ends or begins an interval."""

    times: Array  # (m,), rising
    events: Array  # (cause, m)
    leaving: Array  # (m,): the rows that are censored at each time, less those that enter

    @staticmethod
    def of(
        y: Array,
        weights: Array,
        event: Any,
        entry: Array | None = None,
        since: Array | None = None,
        causes: int = 1,
        rounds: int = _MOST_ROUNDS,
    ) -> LifeTable:
        """The arguments are those of `support.py`, for each row.

        With few `rounds` of Turnbull's iteration, the curve is smoother than at its end.
        """
        given = [x for x in (entry, since) if x is not None]
        times, places = np.unique(np.concatenate([y, *given]), return_inverse=True)
        at_end = places[: len(y)]
        m = len(times)

        def count(place: Any, rows: Any) -> Array:
            return np.bincount(place[rows], weights[rows], m)

        leaving = count(at_end, event == 0)
        if entry is not None:
            leaving = leaving - np.bincount(places[len(y) : 2 * len(y)], weights, m)
        at_start = at_end if since is None else places[-len(y) :]
        spans_several = at_end - at_start > 1
        placed = [count(at_end, (event == k + 1) & ~spans_several) for k in range(causes)]
        table = LifeTable(times, np.array(placed, float), leaving)
        if not spans_several.any():
            return table
        intervals = (x[spans_several] for x in (event - 1, at_start, at_end, weights))
        return _with_shared_events(table, rounds, *intervals)

    @staticmethod
    def of_rows(rows: Block, causes: int, rounds: int = _MOST_ROUNDS) -> LifeTable:
        entry, since = rows.known.get("entry"), rows.known.get("since")
        return LifeTable.of(rows.y, rows.weights, rows.known["event"], entry, since, causes, rounds)

    @property
    def at_risk(self) -> Array:
        """Just before each time."""
        return np.cumsum((self.events.sum(axis=0) + self.leaving)[::-1])[::-1]

    @property
    def hazards(self) -> Array:
        """(cause, m)."""
        return (self.events / np.maximum(self.at_risk, 1e-300)).clip(0, 1)

    @property
    def survival(self) -> Array:
        """The share that has had no event by each time."""
        return np.cumprod((1 - self.hazards.sum(axis=0)).clip(0))

    @property
    def incidence(self) -> Array:
        """The share that has had each cause's event by each time, (cause, m)."""
        return np.cumsum(np.append(1, self.survival[:-1]) * self.hazards, axis=1)

    def at(self, curve: Array, times: Any, before: float) -> Array:
        """A curve of this table at other times. It is `before` ahead of the table's first."""
        last_passed = np.searchsorted(self.times, times, "right") - 1
        return np.where(last_passed < 0, before, curve[..., last_passed])


def _with_shared_events(
    placed: LifeTable, rounds: int, cause: Array, start: Any, end: Any, weights: Array
) -> LifeTable:
    """The table with further events, each at one of its times after `start` and up to `end`."""
    causes, m = placed.events.shape
    # The causes' times are laid end to end, so that one cumulative sum serves them all.
    start, end = (cause.astype(np.intp) * m + place for place in (start, end))
    chance = np.tile(np.diff(placed.times, prepend=placed.times[0]), causes)  # even, to begin with
    table = placed
    for _ in range(rounds):
        so_far = chance.cumsum()
        pull = weights / np.maximum(so_far[end] - so_far[start], 1e-300)
        size = causes * m + 1
        pull_on_time = (
            np.bincount(start + 1, pull, size) - np.bincount(end + 1, pull, size)
        ).cumsum()
        shared = (chance * pull_on_time[:-1].clip(0)).reshape(causes, m)
        previous, table = table, replace(placed, events=placed.events + shared)
        if np.abs((table.events - previous.events).cumsum(axis=1)).max() < _STILL * weights.sum():
            break
        hazards = table.hazards
        staying = 1 - np.minimum(hazards.sum(axis=0), _MOST_HAZARD)
        surviving = np.append(1, staying.cumprod()[:-1])
        chance = (surviving * hazards).ravel()
    return table
