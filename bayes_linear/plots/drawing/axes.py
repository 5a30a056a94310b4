"""The ticks and limits of an axis: for a small panel, a density, logarithms and dates."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis, YAxis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num, num2date
from matplotlib.ticker import (
    FixedLocator,
    Locator,
    LogLocator,
    MaxNLocator,
    NullLocator,
    ScalarFormatter,
    StrMethodFormatter,
)

from bayes_linear.arrays import Array
from bayes_linear.inputs.tables.columns.times import TimeScale
from bayes_linear.plots.drawing.text import label

LOGARITHMIC = " (logarithmic axis)"  # ends the name of one

# Ticks are chosen before there is a renderer to measure their labels, so the letters are counted.
_LETTERS_PER_INCH = 12
_LETTERS_PER_DATE = 6  # with the space beside it
_LEAST_WRAPPED = 11  # letters on a line. With less room, the names of levels are written upright


def small(ax: Axes) -> None:
    """Give the axes few ticks in small type, as suits one panel of many."""
    ax.tick_params(labelsize=8)
    for axis in (ax.xaxis, ax.yaxis):
        formatter = axis.get_major_formatter()
        # A caller's axis that is logarithmic, or has labels of its own, keeps its ticks.
        if isinstance(formatter, ScalarFormatter):
            formatter.set_powerlimits((-3, 4))
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 4, 5, 10]))
        axis.get_offset_text().set_fontsize(8)


def set_limits(axis: XAxis | YAxis, start: float | None, end: float | None) -> None:
    """Set the ends that are not None. A logarithmic axis keeps its own in place of 0 or less."""
    ends = [start, end]
    if axis.get_scale() == "log":
        ends = [value if value is not None and value > 0 else None for value in ends]
    axis.axes.set(**{f"{axis.axis_name}lim": ends})


def without_heights(ax: Axes) -> None:
    """Drop the vertical axis of a density, whose numbers tell a reader nothing."""
    ax.set_yticks([])
    set_limits(ax.yaxis, 0, None)
    ax.spines["left"].set_visible(False)


def ratio_axis(axis: XAxis | YAxis) -> None:
    """Make the axis logarithmic, with ticks that read as plain numbers. Draw the marks first."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    low, high = axis.get_view_interval()
    _tick_plainly(axis, _ratio_ticks(high / low))


def logarithmic_x(ax: Axes, x: Array, start: float) -> str:
    """Make the horizontal axis logarithmic from `start`. Returns the end of its name.

    If some of the values x are lower, as a dose of 0 is, a short linear stretch leads up to it.
    """
    locator = _ratio_ticks(x.max() / start)
    if x.min() >= start:
        ax.set_xscale("log")
        _tick_plainly(ax.xaxis, locator)
        return LOGARITHMIC
    # That stretch takes about a seventh of the axis, and at least as much as a doubling does.
    decades = max(np.log10(x.max() / start) / 6, np.log10(2))
    ax.set_xscale("symlog", linthresh=start, linscale=decades)
    ticks = [tick for tick in locator.tick_values(start, x.max()) if tick >= start * (1 - 1e-9)]
    _tick_plainly(ax.xaxis, FixedLocator([0, *ticks]))
    return f" (logarithmic axis above {start:.3g})"


def _tick_plainly(axis: Axis, locator: Locator) -> None:
    axis.set_major_locator(locator)
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(NullLocator())


def _ratio_ticks(span: float) -> Locator:
    """About five round ticks, for an axis whose upper end is `span` times its lower."""
    if span < 3:
        return MaxNLocator(5, steps=[1, 2, 2.5, 5, 10])
    if span < 10:
        return LogLocator(subs=(1, 1.5, 2, 3, 5, 7), numticks=9)
    if span < 200:
        return LogLocator(subs=(1, 2, 5), numticks=9)
    return LogLocator(subs=(1,), numticks=9)


def whole_ticks(axis: Axis, values: Any) -> None:
    """Tick only whole numbers, and write them in full, if the values are whole, as years are."""
    formatter = axis.get_major_formatter()
    if isinstance(formatter, ScalarFormatter) and not np.any(np.asarray(values) % 1):
        formatter.set_useOffset(False)
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))


def date_ticks(axis: Axis) -> None:
    """Give an axis of Matplotlib's dates a few round ticks, with short labels."""
    axis.axis_date()
    locator = _date_locator(axis)
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))


def _date_locator(axis: Axis) -> AutoDateLocator:
    """With n ticks at least, Matplotlib needs up to 2n + 1 to find round ones for every range."""
    fewest = 3 if letters_across(axis.axes) >= 7 * _LETTERS_PER_DATE else 2
    return AutoDateLocator(minticks=fewest, maxticks=2 * fewest + 1)


def letters_across(ax: Axes) -> float:
    """About how many letters of tick labels fit along the horizontal axis."""
    return _LETTERS_PER_INCH * ax.bbox.width / ax.figure.dpi


def tick_levels(ax: Axes, names: list[str]) -> None:
    """Name the places 0, 1, ... of the horizontal axis: side by side if they fit, else upright."""
    room = int(letters_across(ax) / len(names))
    if room >= min(max(map(len, names)) + 1, _LEAST_WRAPPED):
        ax.set_xticks(range(len(names)), [label(name, room) for name in names])
        return
    upright = [label(name, width=20, lines=1) for name in names]
    ax.set_xticks(range(len(names)), upright, rotation=90, fontsize=min(10, 300 / len(names)))


def name_axis(
    axis: Axis, name: str, scale: TimeScale | None, x: Array, fontsize: float | None = None
) -> None:
    """Label an axis of the numbers x. With a `scale` they stand for dates or lengths of time."""
    if scale and scale.dated and np.ptp(x):
        units = _tick_dates(axis, scale, x.min(), x.max())
    else:
        units = str(scale or "")
    text = axis.set_label_text(label(f"{name} ({units})" if units else name, 45))
    if fontsize:
        text.set_fontsize(fontsize)


def _tick_dates(axis: Axis, scale: TimeScale, low: float, high: float) -> str:
    """Tick round dates from `low` to `high`. Returns what the ticks leave out, such as the year."""
    first, last = date2num(scale.dates(np.array([low, high])))
    locator = _date_locator(axis)
    dates = np.array(locator.tick_values(num2date(first), num2date(last)))
    dates = dates[(first <= dates) & (dates <= last)]
    formatter = ConciseDateFormatter(locator)
    axis.set_ticks(np.interp(dates, [first, last], [low, high]), formatter.format_ticks(dates))
    left_out = formatter.get_offset()
    return f"to {left_out}" if left_out else ""
