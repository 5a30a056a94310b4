"""The ticks and limits of an axis: for a small panel, a density, ratios and dates."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis, YAxis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num, num2date
from matplotlib.ticker import (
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
    axis.set_major_locator(_ratio_ticks(high / low))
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
    locator = AutoDateLocator(minticks=3, maxticks=7)
    dates = np.array(locator.tick_values(num2date(first), num2date(last)))
    dates = dates[(first <= dates) & (dates <= last)]
    formatter = ConciseDateFormatter(locator)
    axis.set_ticks(np.interp(dates, [first, last], [low, high]), formatter.format_ticks(dates))
    left_out = formatter.get_offset()
    return f"to {left_out}" if left_out else ""
