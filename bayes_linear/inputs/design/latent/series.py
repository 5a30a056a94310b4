"""Which series each row is in, and at what time, for a term such as ar1(t | g).

The term has an effect at each *site*: a pair of a series and a time that some training row has.
Times are counted in steps, where a step is the median gap between neighbours within a series.

A site is held as the complex number series + i·time. NumPy sorts complex numbers by their real part
and then their imaginary part, so `np.unique` and `np.searchsorted` put each series' times in order:

    g        a      a      a      b      b          the gaps are 10, 20 and 10,
    t       10     20     40     10     20          so a step is 10
    site   0+1i   0+2i   0+4i   1+1i   1+2i

The design's state has the step, then each site's series, then each site's time.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.latent.encoder import Encoder
from bayes_linear.inputs.design.latent.grouping import Grouping
from bayes_linear.inputs.design.latent.rows import SeriesRows, Sites
from bayes_linear.inputs.design.lessons import Distinct, Lesson
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.trained import TrainedSpec
from bayes_linear.inputs.design.values import numbers
from bayes_linear.inputs.formula.calls import SeriesCall
from bayes_linear.inputs.formula.expressions import columns_in
from bayes_linear.inputs.formula.transforms import State
from bayes_linear.inputs.tables.columns.times import TimeScale

# A negative ρ has a meaning only where the gaps are whole numbers of steps.
_NEARLY_WHOLE = 0.15  # steps. February is 0.1 short of a month of 31 days
_WHOLE_SHARE = 0.9  # of the gaps, so that a few late or early visits do not rule it out
_LABEL_DIGITS = 14  # of a time, which leaves out the rounding of time / step * step


@dataclass(frozen=True, eq=False, kw_only=True)
class SeriesEncoder(Encoder):
    """Its levels are its `sites`, and each row has the effect of its own site."""

    call: SeriesCall
    step: float  # in the units of the time
    scale: TimeScale | None  # if the times are dates or durations

    @cached_property
    def labels(self) -> list[Any]:
        """Each site's time, after the name of its series if there are several."""
        times, time_codes = np.unique(self.sites.imag, return_inverse=True)
        shown = [self._shown(time * self.step) for time in times.tolist()]
        if not self.grouping.by:
            return shown
        pairs = zip(self.sites.real.astype(int).tolist(), time_codes.tolist(), strict=True)
        return [f"{self.grouping.labels[series]}:{shown[time]}" for series, time in pairs]

    @property
    def steps(self) -> tuple[str, ...]:
        return tuple(columns_in(self.call.arguments[0].node))

    @property
    def may_alternate(self) -> bool:
        gaps = _gaps(self.sites)
        is_whole = np.abs(gaps - np.maximum(np.round(gaps), 1)) < _NEARLY_WHOLE
        return self.call.alternate and bool(is_whole.mean() >= _WHOLE_SHARE)

    def rows(self, selected: SelectedRows, codes: Any) -> SeriesRows:
        """A row whose site no training row had gets the code −1."""
        n = len(selected)
        if codes is None:
            return SeriesRows(np.zeros(n, np.int64), np.zeros((n, 1)), np.zeros(n, complex))
        sites = codes + 1j * (_times(self.call, self.state, selected) / self.step)
        # Leaving out the last site keeps the position of any later one within bounds.
        positions = np.searchsorted(self.sites[:-1], sites)
        is_known = self.sites[positions] == sites
        return SeriesRows(np.where(is_known, positions, -1), np.ones((n, 1)), sites)

    def slope(self, selected: SelectedRows, variable: str) -> Array:
        return np.zeros((len(selected), 1))

    def with_sites(self, sites: Sites) -> dict[str, State]:
        return {self.call.key: _state(self.step, np.union1d(self.sites, sites))}

    def _shown(self, time: float) -> Any:
        if self.scale:
            return self.scale.value(time).round("ms")
        time = float(f"{time:.{_LABEL_DIGITS}g}")
        return int(time) if time.is_integer() else time


def lessons(
    trained: TrainedSpec, groupings: Mapping[tuple[str, ...], Grouping]
) -> dict[str, Lesson]:
    """Each series learns its step and its sites, in one pass."""
    return {
        call.key: Lesson(
            partial(_raw_sites, call, groupings[call.within], trained.state), partial(_learn, call)
        )
        for call in trained.spec.terms.calls
        if isinstance(call, SeriesCall)
    }


def encoder(call: SeriesCall, trained: TrainedSpec, grouping: Grouping) -> SeriesEncoder:
    """The levels of `grouping` name the series."""
    state = trained.state[call.key]
    series, times = np.reshape(state[1:], (2, -1))
    return SeriesEncoder(
        kind=call.function,
        side=call.side,
        name=call.name,
        state=trained.state,
        grouping=grouping,
        sites=series + 1j * times,
        call=call,
        step=state[0],
        scale=trained.schema.times.get(call.arguments[0].column or ""),
    )


def _times(call: SeriesCall, state: Mapping[str, State], selected: SelectedRows) -> Array:
    return numbers(call.name, call.arguments[0].node, selected, state)


def _raw_sites(
    call: SeriesCall, grouping: Grouping, state: Mapping[str, State], selected: SelectedRows
) -> Distinct:
    """The rows' sites, with the times still in their own units."""
    return Distinct.of(grouping.codes(selected) + 1j * _times(call, state, selected))


def _gaps(sites: Sites) -> Array:
    """The gaps between neighbouring times within each series. The sites are sorted."""
    same_series = np.diff(sites.real) == 0
    return np.diff(sites.imag)[same_series]


def _learn(call: SeriesCall, raw_sites: Distinct) -> State:
    sites = raw_sites.values
    gaps = _gaps(sites)
    if not len(gaps):
        raise InputError(
            f"{call.name} has no series with two different times, so nothing shows how alike "
            "neighbouring times are. Remove it, or write a group, as in (1 | g)."
        )
    step = float(np.median(gaps))
    return _state(step, np.unique(sites.real + 1j * (sites.imag / step)))


def _state(step: float, sites: Sites) -> State:
    return (step, *sites.real.tolist(), *sites.imag.tolist())
