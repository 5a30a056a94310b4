"""Our figures and labels, in the form that ArviZ draws on.

Left to itself ArviZ opens a figure in pyplot, stops at 40 panels, and reads names as formulas. So
it gets ready-made axes and parameters known only by number, and the names are written here.
"""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num, num2date
from matplotlib.figure import Figure
from matplotlib.ticker import (
    LogLocator,
    MaxNLocator,
    NullLocator,
    ScalarFormatter,
    StrMethodFormatter,
)

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.tables.columns.times import TimeScale
from bayes_linear.plots.figures import PALETTE, literal, new_figure, tidy

type Legend = dict[str, Artist]
type Given = Axes | None  # by the caller
type Frame = Figure | Axes  # what a legend and notes go on: our figure, or the caller's axes

ONE_TERM = "Choose one with terms=."


def label(text: object, width: int = 60, lines: int = 2) -> str:
    """`text` wrapped. One too long loses its middle, since levels differ only at the end."""
    plain = "".join(c if c.isprintable() else " " for c in str(text))
    if len(plain) > (room := width * lines):
        plain = f"{plain[: room // 2 - 1]}…{plain[-(room // 2) :]}"
    wrapped = textwrap.wrap(plain, width)
    if len(wrapped) > lines:
        wrapped = [plain[start : start + width] for start in range(0, len(plain), width)]
    return literal("\n".join(wrapped))


def colours(count: int) -> list[Any]:
    """The palette's, or for more lines than that a ramp."""
    if count <= len(PALETTE):
        return list(PALETTE[:count])
    return list(colormaps["viridis"](np.linspace(0, 0.9, count)))


def single(ax: Given, width: float = 5.8, height: float = 3.8) -> tuple[Frame, Axes]:
    """The caller's axes, in the caller's style, or else new ones."""
    frame, (own,) = panels(ax, 1, 1, width, height)
    return frame, own


def panels(
    ax: Given, count: int, columns: int, width: float, height: float, how: str = ""
) -> tuple[Frame, list[Axes]]:
    """So many axes, in a figure of this size. `how` says how to ask for a plot of only one."""
    if ax is None:
        figure, rows = new_figure(width, height), -(-count // columns)
        return figure, [tidy(figure.add_subplot(rows, columns, k + 1)) for k in range(count)]
    if count > 1:
        raise InputError(f"ax= is for a plot of one panel, and this has {count}. {how}".strip())
    return ax, [ax]


def grid(ax: Given, titles: Sequence[str], how: str = "") -> tuple[Frame, list[Axes]]:
    """A panel for each title."""
    count = len(titles)
    columns = count if count <= 3 else min(int(np.ceil(np.sqrt(count))), 4 if count <= 24 else 6)
    width, height = (5.8, 3.0) if count == 1 else (2.9, 2.0) if count <= 9 else (2.3, 1.6)
    frame, axes = panels(
        ax, count, columns, width * columns, height * -(-count // columns) + 0.6, how
    )
    for panel, title in zip(axes, titles, strict=True):
        # A fixed height spares Matplotlib a search for one, which is slow with many panels.
        small(panel).set_title(label(title, int(10.5 * width)), fontsize=10, y=1)
    return frame, axes


def small(ax: Axes) -> Axes:
    """Few ticks in small type, for one panel of many."""
    ax.tick_params(labelsize=8)
    for axis in (ax.xaxis, ax.yaxis):
        # A caller's axis that is logarithmic, or has labels of its own, keeps its ticks.
        if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
            formatter.set_powerlimits((-3, 4))
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 4, 5, 10]))
        axis.get_offset_text().set_fontsize(8)
    return ax


def without_heights(ax: Axes) -> None:
    """Drop the vertical axis of a density, whose numbers tell a reader nothing."""
    ax.set_yticks([])
    ax.set_ylim(bottom=0)
    ax.spines["left"].set_visible(False)


def finish(frame: Frame, legend: Legend | None = None, *notes: str) -> Figure:
    """Put the legend above the panels and the notes below them."""
    figure, legend = frame.get_figure(root=True), legend or {}
    assert figure is not None
    width = frame.bbox.width / figure.dpi
    on_axes: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "fontsize": 8}
    if isinstance(frame, Axes) and frame.get_title():
        on_axes = {"loc": "best", "fontsize": 8, "ncols": 1, "frameon": True}
    if legend:
        fits = int(13 * width // (max(map(len, legend)) + 6))
        columns = len(legend) if sum(len(name) + 6 for name in legend) < 14 * width else fits
        style: dict[str, Any] = {"loc": "outside upper center", "fontsize": 9}
        style |= {"ncols": max(columns, 1), "columnspacing": 1.2, "frameon": False}
        style |= {"handlelength": 1.4, "handletextpad": 0.5}
        style |= on_axes if isinstance(frame, Axes) else {}
        frame.legend(list(legend.values()), [literal(name) for name in legend], **style)
    if text := label(" ".join(filter(None, notes)), max(int(14 * width), 30), 12):
        style = {"color": "#555555", "gid": "note"}
        if isinstance(frame, Axes):
            style |= {"textcoords": "offset points", "ha": "center", "va": "top", "size": 7.5}
            frame.annotate(text, (0.5, 0), (0, -4), xycoords=frame.xaxis.label, **style)
        else:
            frame.supxlabel(text, fontsize=8.5, **style)
    return figure


def ratio_axis(axis: Axis) -> None:
    """A logarithmic one, once its marks are drawn, with ticks that read as plain numbers."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    low, high = axis.get_view_interval()
    if high < 3 * low:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    else:
        subs = (1, 1.5, 2, 3, 5, 7) if high < 10 * low else (1, 2, 5) if high < 200 * low else (1,)
        axis.set_major_locator(LogLocator(subs=subs, numticks=9))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(NullLocator())


def posterior(values: Array, stats: dict[str, Any] | None = None) -> xr.DataTree:
    """Draws of shape (term, chain, draw) as ArviZ data, with the sampler's records if given."""
    dims = ("term", "chain", "draw")
    coords = {dim: np.arange(size) for dim, size in zip(dims, values.shape, strict=True)}
    groups = {"posterior": xr.Dataset({"value": (dims, values)}, coords)}
    if stats:
        records = {name: (dims[1:], record) for name, record in stats.items()}
        groups["sample_stats"] = xr.Dataset(records, {dim: coords[dim] for dim in dims[1:]})
    return xr.DataTree.from_dict(groups)


def collection(data: xr.Dataset, axes: Axes | Sequence[Axes], **aesthetics: Any) -> PlotCollection:
    """Have ArviZ draw `data` on one set of axes, or on one for each term."""
    targets = np.array(axes, dtype=object)
    viz = xr.Dataset({"figure": np.array(targets.flat[0].figure, dtype=object)})
    viz["plot"] = xr.DataArray(targets, {"term": data["term"]} if targets.ndim else None)
    return PlotCollection(data, xr.DataTree(viz), backend="matplotlib", **aesthetics)


def name_axis(axis: Axis, name: str, scale: TimeScale | None, x: Array, **style: Any) -> None:
    """Label an axis of the numbers x. Where they stand for dates, its ticks are dates."""
    units = str(scale or "")
    if scale and scale.dated and (reach := np.ptp(x)):
        ends = date2num(scale.dates(np.array([x.min(), x.max()])))
        locator = AutoDateLocator(minticks=3, maxticks=7)
        ticks = np.array(locator.tick_values(*num2date(ends)))
        ticks = ticks[(ends[0] <= ticks) & (ticks <= ends[1])]
        formatter = ConciseDateFormatter(locator)
        labels = formatter.format_ticks(ticks)
        axis.set_ticks(x.min() + (ticks - ends[0]) * reach / np.ptp(ends), labels)
        units = formatter.get_offset() and f"to {formatter.get_offset()}"
    axis.set_label_text(label(name + f" ({units})" * bool(units), 45), **style)
