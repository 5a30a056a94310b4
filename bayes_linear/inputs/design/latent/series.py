"""Which series each row is in, and at what time.

Times are in steps, the median gap between neighbours within a series. The state is that step, then
each site's series, then each site's time.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.latent.encoder import Distinct, Encoder, Lesson
from bayes_linear.inputs.design.latent.grouping import Grouping
from bayes_linear.inputs.design.latent.rows import SeriesRows
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.calls import SeriesCall
from bayes_linear.inputs.formula.expressions import columns_in
from bayes_linear.inputs.formula.layout import numbers
from bayes_linear.inputs.formula.transforms import State
from bayes_linear.inputs.tables.columns.times import TimeScale

if TYPE_CHECKING:
    from bayes_linear.inputs.design.design import Design

_NEARLY_WHOLE = 0.15  # steps. February is 0.1 short of a month of 31 days
_MOST_GAPS = 0.9  # so that a few late or early visits do not forbid a series to alternate


@dataclass(frozen=True, eq=False, kw_only=True)
class SeriesEncoder(Encoder):
    call: SeriesCall
    step: float
    scale: TimeScale | None  # if the times are dates or durations

    @cached_property
    def labels(self) -> list[Any]:
        times, places = np.unique(self.sites.imag, return_inverse=True)
        shown = [self._shown(time * self.step) for time in times.tolist()]
        if not self.grouping.by:
            return shown
        pairs = zip(self.sites.real.astype(int).tolist(), places.tolist(), strict=True)
        return [f"{self.grouping.labels[series]}:{shown[time]}" for series, time in pairs]

    @property
    def steps(self) -> tuple[str, ...]:
        return tuple(columns_in(self.call.arguments[0].node))

    @property
    def may_alternate(self) -> bool:
        gaps = _gaps(self.sites)
        whole = np.abs(gaps - np.maximum(np.round(gaps), 1)) < _NEARLY_WHOLE
        return self.call.alternate and bool(whole.mean() >= _MOST_GAPS)

    def rows(self, selected: SelectedRows, codes: Any) -> SeriesRows:
        n = len(selected)
        if codes is None:
            return SeriesRows(np.zeros(n, np.int64), np.zeros((n, 1)), np.zeros(n, complex))
        sites = codes + 1j * (_times(self.call, self.state, selected) / self.step)
        places = np.searchsorted(self.sites[:-1], sites)
        return SeriesRows(np.where(self.sites[places] == sites, places, -1), np.ones((n, 1)), sites)

    def slope(self, selected: SelectedRows, variable: str) -> Array:
        return np.zeros((len(selected), 1))

    def with_sites(self, sites: Any) -> dict[str, State]:
        return {self.call.key: _state(self.step, np.union1d(self.sites, sites))}

    def _shown(self, time: float) -> Any:
        if self.scale:
            return self.scale.value(time).round("ms")
        return int(time) if (time := float(f"{time:.14g}")).is_integer() else time


def lessons(call: SeriesCall, design: Design) -> dict[str, Lesson]:
    summarise = partial(_sites, call, design.groupings[call.within], design.state)
    return {call.key: Lesson(summarise, partial(_learn, call))}


def encoders(call: SeriesCall, design: Design) -> Iterator[Encoder]:
    state = design.state[call.key]
    series, times = np.reshape(state[1:], (2, -1))
    yield SeriesEncoder(
        kind=call.function,
        side=call.side,
        name=call.name,
        state=design.state,
        grouping=design.groupings[call.within],
        sites=series + 1j * times,
        call=call,
        step=state[0],
        scale=design.schema.times.get(call.arguments[0].column or ""),
    )


def _times(call: SeriesCall, state: Mapping[str, State], selected: SelectedRows) -> Array:
    return numbers(call.name, call.arguments[0].node, selected, state)


def _sites(
    call: SeriesCall, grouping: Grouping, state: Mapping[str, State], selected: SelectedRows
) -> Distinct:
    return Distinct.of(grouping.codes(selected) + 1j * _times(call, state, selected))


def _gaps(sites: Any) -> Array:
    """Between neighbouring times of one series."""
    return np.diff(sites.imag)[np.diff(sites.real) == 0]


def _learn(call: SeriesCall, seen: Distinct) -> State:
    sites = seen.values
    if not len(gaps := _gaps(sites)):
        raise InputError(
            f"{call.name} has no series with two different times, so nothing shows how alike "
            "neighbouring times are. Remove it, or write a group, as in (1 | g)."
        )
    step = float(np.median(gaps))
    return _state(step, np.unique(sites.real + 1j * (sites.imag / step)))


def _state(step: float, sites: Any) -> State:
    return (step, *sites.real.tolist(), *sites.imag.tolist())
