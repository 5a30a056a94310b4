"""Which rows are at a limit of `censored=`, when the two were not rounded alike.

A floor of 0.3 is 0.30000001 in single precision, and one of log 2 may be typed as 0.6931. Taken
for exact values, such rows would flatten every slope.

They give themselves away by their *gaps*, which are their distances inside the limit. Close to it,
ordinary rows are spread evenly, so about nine have a gap between g and 10g for each one below g.
Rounded rows crowd below a tiny g, with next to none beyond it. So a *crowd* is looked for: a g at
which the rows up to g far outnumber those from g to 10g. Then:

- A crowd whose gaps are negligible is taken to be at the limit.
- One that is further off is an error, since the limit was probably given wrongly.
- So is a *pile* of equal values just inside a limit that no row reaches.

The thresholds below are rules of thumb, which trade a missed crowd against a false alarm.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.lessons import Lesson
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.values import numbers
from bayes_linear.inputs.formula.expressions import columns_in
from bayes_linear.inputs.formula.spec import ModelSpec
from bayes_linear.inputs.formula.transforms import State

KEY = "censored="  # of the state: how far inside the lower and the upper limit a row is at it
_INWARD = {"lower": 1.0, "upper": -1.0}  # the direction from each limit to the uncensored rows
_SINGLE = 1e-6  # relative error of single precision, with room for a transform of the response
_TYPED = 1e-2  # relative error of a limit that was typed with two or three digits
# These two are shares of the other rows' median gap.
_NEGLIGIBLE = 0.01  # moving a limit by so much moves no estimate by more than that share of σ
_NEAR = 0.1  # a crowd within this is too near to be chance, even if it is too far off to move
_STRAYS = 2  # ordinary rows that may lie just inside a limit that other rows reach
_FEWEST = 5  # rows in a pile that is an error
_NEIGHBOURS = 10  # distinct values that a pile is compared with
_PILE_LEVEL = 0.01  # of the test for a pile


@dataclass(frozen=True, eq=False)
class _Rows:
    """Parts of shape (rows, 4): the response, the two limits, and the response's first column."""

    parts: tuple[Array, ...]

    def merge(self, other: _Rows) -> _Rows:
        return _Rows(self.parts + other.parts)


def lessons(spec: ModelSpec, state: Mapping[str, State]) -> dict[str, Lesson]:
    """There is one if the model has a limit. It holds four numbers for every row."""
    if not _INWARD.keys() & spec.inputs.keys():
        return {}
    return {KEY: Lesson(partial(_summarise, spec, state), partial(_learn, spec))}


def _summarise(spec: ModelSpec, state: Mapping[str, State], selected: SelectedRows) -> _Rows:
    response = spec.terms.response
    y = numbers(response.name, response.node, selected, state)
    raw = selected[_column(spec)]
    limits = (
        selected.input(role) if role in spec.inputs else np.full(len(y), -inward * np.inf)
        for role, inward in _INWARD.items()
    )
    return _Rows((np.column_stack([y, *limits, raw if isinstance(raw, np.ndarray) else y]),))


def _column(spec: ModelSpec) -> str:
    return columns_in(spec.terms.response.node)[0]


def _learn(spec: ModelSpec, rows: _Rows) -> State:
    y, lower, upper, raw = np.concatenate(rows.parts).T
    if (lower >= upper).any():  # which has an error of its own
        return 0.0, 0.0
    roundings = []
    for role, limit in (("lower", lower), ("upper", upper)):
        limited = np.isfinite(limit)
        if isinstance(spec.inputs.get(role), float):
            _require_same_units(spec, role, y, limit[0], raw)
        roundings.append(_rounding(spec, role, y[limited], limit[limited]))
    return tuple(roundings)


def _require_same_units(spec: ModelSpec, role: str, y: Array, limit: float, raw: Array) -> None:
    """Refuse a limit at which the untransformed column ends, as 2 for log(y) with y ≥ 2."""
    at = np.isclose(raw, limit, rtol=_SINGLE, atol=0)
    ends_there = at.sum() > 1 and (_INWARD[role] * (raw[~at] - limit) > 0).all()
    if ends_there and np.ptp(y[at]) == 0 and not np.isclose(y[at][0], limit, rtol=_TYPED, atol=0):
        raise InputError(
            f"The {role} limit, {limit:g}, is where column {_column(spec)!r} ends, but censored= "
            f"is in the units of {spec.terms.response.name}. There the limit is {y[at][0]:.8g}."
        )


def _rounding(spec: ModelSpec, role: str, y: Array, limit: Array) -> float:
    """How far inside this limit a row still counts as at it."""
    all_gaps = _INWARD[role] * (y - limit)
    inside = np.flatnonzero(all_gaps > 0)
    if not len(inside):
        return 0.0
    inside = inside[np.argsort(all_gaps[inside])]
    gaps = all_gaps[inside]
    is_reached = len(inside) < len(y)
    size = np.abs(limit).max()

    # For each gap g: how many rows are up to g, and the median gap of those beyond it.
    up_to = np.searchsorted(gaps, gaps, "right")
    typical = gaps[np.minimum((up_to + len(gaps)) // 2, len(gaps) - 1)]
    # The rows up to g less those from g to 10g, where g is small enough to be rounding.
    next_decade = np.searchsorted(gaps, 10 * gaps, "right") - up_to
    is_near = gaps <= np.clip(_TYPED * size, _SINGLE * typical, _NEAR * typical)
    excess = np.where(is_near, up_to - next_decade, 0)
    crowd = excess.max()
    last = np.argmax(excess >= max(crowd - _STRAYS, 1))  # the crowd's last row, less any strays

    strays = _STRAYS if is_reached else 0
    if crowd > strays and gaps[last] <= _NEGLIGIBLE * typical[last]:
        return float(2 * gaps[last])  # with room for new rows, which were rounded a little further
    if crowd < _FEWEST:
        if is_reached or not _piled(gaps):
            return float(min(_SINGLE * size, _NEGLIGIBLE**2 * np.median(gaps)))
        last = up_to[0] - 1  # the pile's last row
    row, count = inside[last], up_to[last]
    at = "at" if np.ptp(y[inside[:count]]) == 0 else "such as"
    raise InputError(
        f"{count:,} rows of {spec.terms.response.name}, {at} {y[row]:.8g}, are piled up inside the "
        f"{role} limit, {limit[row]:.8g}, so they would not be censored. If they are, give their "
        "value in censored=, in the units of the formula's response. If no row is censored on "
        "that side, give None."
    )


def _piled(gaps: Array) -> bool:
    """Whether the least gap is the commonest of its neighbours, by a binomial test."""
    counts = np.unique(gaps, return_counts=True)[1][: 1 + _NEIGHBOURS]
    chance = special.bdtrc(counts[0] - 1, counts.sum(), 1 / len(counts))
    return bool(counts[0] >= _FEWEST and counts[0] == counts.max() and chance < _PILE_LEVEL)
