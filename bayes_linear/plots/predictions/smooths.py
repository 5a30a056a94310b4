"""What each smooth and each series adds to the linear predictor, with a panel for each.

A line is a posterior mean, and its band lies between two quantiles of the draws at each point.

    s(x)             a curve, over ticks that show where the rows are
    s(x, z)          filled contours of the mean, under the rows
    pooled levels    how far each of the first few departs from the common curve
    a series         its effects in time, for each of the first few groups
"""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayes_linear.arguments import require_count
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.latent.curves import Curve, PooledEncoder
from bayes_linear.inputs.design.latent.series import SeriesEncoder
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.terms import Factor
from bayes_linear.plots.drawing.axes import name_axis, small
from bayes_linear.plots.drawing.canvas import MARGIN, several_panels
from bayes_linear.plots.drawing.figures import BLUE, GREY, INK, colours
from bayes_linear.plots.drawing.text import label, percent
from bayes_linear.plots.selection.rows import sample_rows
from bayes_linear.posterior.effects.smooths import Smooth, smooths
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.intervals import tails

# What a figure or a panel has room for.
_MOST_PANELS = 24
_MOST_LINES = 6  # series or pooled levels, each with its band
_MOST_ROWS = 1000  # as ticks or dots
_MOST_TIMES = 2000  # of one series
_FEW_TIMES = 30  # A series with fewer has a dot at each.

_CURVE_STEPS = 200
_SURFACE_STEPS = 40  # along each side


def smooths_and_series(
    fitted: FittedModel, ax: Axes | None, *, interval: float = 0.9, columns: int = 3
) -> Figure:
    """The panels are in at most so many `columns`."""
    ends = tails(interval)
    latent = fitted.problem.latent
    # A series has levels that are linked in time, and a smooth has no population of levels.
    places = [k for k, term in enumerate(latent) if term.linked or not term.grouped]
    if not places:
        raise InputError("This plot needs a term such as s(x) or ar1(t), and the model has none.")
    count = min(len(places), _MOST_PANELS)
    rows = math.ceil(count / require_count("columns", columns, 1))
    columns = math.ceil(count / rows)  # Four panels go two by two, not three and one.
    width, height = (5.4, 3.2) if columns == 1 else (3.4, 2.7)
    canvas = several_panels(ax, count, columns, width * columns, height * rows + MARGIN)

    smooth_at = {smooth.place: smooth for smooth in smooths(fitted)}
    seen = None
    if smooth_at and fitted.problem.rows:  # The curves themselves need no rows.
        seen = SelectedRows.of(sample_rows(fitted, _MOST_ROWS, "The plot of smooths").frame)
    for panel, k in zip(canvas.panels, places, strict=False):
        small(panel)
        title = latent[k].title
        if k in smooth_at:
            canvas.note(_draw_smooth(panel, smooth_at[k], seen, ends))
            degrees_of_freedom, _ = smooth_at[k].freedom
            title += f", {degrees_of_freedom:.1f} df"
        elif latent[k].linked:
            canvas.note(_draw_series(panel, fitted, k, ends))
        else:
            canvas.note(_draw_departures(panel, fitted, k, ends))
        panel.set_title(label(title, int(10 * width)), fontsize=10)
    if count < len(places):
        canvas.note(f"The first {count} of {len(places)} terms.")
    only_surfaces = not any(panel.lines for panel in canvas.panels)
    return canvas.finish("" if only_surfaces else f"Bands hold {percent(interval)}.")


def _draw_smooth(ax: Axes, smooth: Smooth, seen: SelectedRows | None, ends: list[float]) -> str:
    """A curve or a surface. Like the two functions after it, this returns a note for the reader."""
    fitted = smooth.fitted
    curve = smooth.encoder.curve
    ranges, observed = _extent(curve, seen)
    is_surface = len(ranges) == 2
    steps = _SURFACE_STEPS if is_surface else _CURVE_STEPS
    grid = np.meshgrid(*(np.linspace(low, high, steps) for low, high in ranges))
    draws = smooth.draws([x.ravel() for x in grid])  # (point, draw)
    for axis, argument, x in zip((ax.xaxis, ax.yaxis), curve.call.arguments, grid, strict=False):
        _name_argument(axis, fitted, argument, x)
    if curve.call.by and not curve.levels:  # A number in by= is multiplied by the curve.
        quantity = label(f"slope on {curve.call.by.name}", 30)
    else:
        quantity = _added_to(fitted, smooth.place)

    if is_surface:
        mean = draws.mean(axis=1).reshape(steps, steps)
        filled = ax.contourf(*grid, mean, 12, cmap="RdBu_r", norm=CenteredNorm(), gid="surface")
        colour_bar = ax.figure.colorbar(filled, ax=ax)
        colour_bar.set_label(quantity, fontsize=9)
        colour_bar.ax.tick_params(labelsize=8)
        if observed:
            ax.scatter(observed[0], observed[1], 2, INK, lw=0, alpha=0.4, gid="rows")
        return "A surface is the mean; far from the points it says little."

    _draw_zero(ax)
    _draw_mean_and_band(ax, grid[0], draws, ends, BLUE)
    ax.set_ylabel(quantity, fontsize=9)
    if observed:
        along_foot = ax.get_xaxis_transform()
        ax.vlines(observed[0], 0, 0.03, INK, lw=0.6, alpha=0.3, transform=along_foot, gid="rows")
    return "df is the effective degrees of freedom."


def _draw_series(ax: Axes, fitted: FittedModel, k: int, ends: list[float]) -> str:
    """The effects of latent term k against time."""
    encoder = fitted.design.latent[fitted.problem.latent[k].part]
    assert isinstance(encoder, SeriesEncoder)
    # Each effect's site is a complex number: which series it is in, and its time in steps.
    series_of = encoder.sites.real
    times = encoder.sites.imag * encoder.step
    count = len(encoder.grouping.levels)
    _name_argument(ax.xaxis, fitted, encoder.call.arguments[0], times[series_of < _MOST_LINES])
    _draw_zero(ax)
    lines = []
    for series, colour in enumerate(colours(min(count, _MOST_LINES))):
        sites = np.flatnonzero(series_of == series)
        sites = sites[:: max(math.ceil(len(sites) / _MOST_TIMES), 1)]
        line = _draw_mean_and_band(ax, times[sites], fitted.effects[k][sites, 0], ends, colour)
        if len(sites) < _FEW_TIMES:
            line.set_marker(".")
        lines.append(line)
    if count > 1:
        _name_lines(ax, lines, encoder.grouping.labels)
    ax.set_ylabel(_added_to(fitted, k), fontsize=9)
    return f"The first {_MOST_LINES} of {count:,} series." if count > _MOST_LINES else ""


def _draw_departures(ax: Axes, fitted: FittedModel, k: int, ends: list[float]) -> str:
    """The pooled levels of latent term k. A surface is cut at the middle of its second argument."""
    encoder = fitted.design.latent[fitted.problem.latent[k].part]
    assert isinstance(encoder, PooledEncoder)
    first, *others = encoder.curve.margins
    x = np.linspace(first.knots[0], first.knots[-1], _CURVE_STEPS)
    held = [np.full(len(x), np.median(margin.knots)) for margin in others]
    basis = encoder.at([x, *held])  # (point, effect)
    count = len(encoder.labels)
    _name_argument(ax.xaxis, fitted, encoder.curve.call.arguments[0], x)
    _draw_zero(ax)
    lines = [
        _draw_mean_and_band(ax, x, basis @ fitted.effects[k][level], ends, colour)
        for level, colour in enumerate(colours(min(count, _MOST_LINES)))
    ]
    _name_lines(ax, lines, encoder.labels)
    ax.set_ylabel("added to the common curve", fontsize=9)
    return f"The first {_MOST_LINES} of {count:,} levels." if count > _MOST_LINES else ""


def _extent(curve: Curve, seen: SelectedRows | None) -> tuple[list[Any], list[Array]]:
    """For each argument, the two ends to draw it between, and its values in any rows seen.

    The ends are the outer knots. A periodic argument's values are folded into that one period.
    """
    ranges = [(margin.knots[0], margin.knots[-1]) for margin in curve.margins]
    if not seen:
        return ranges, []
    observed = list(curve.read(seen).xs)
    for axis, margin in enumerate(curve.margins):
        x = observed[axis]
        if margin.periodic:
            low, high = ranges[axis]
            observed[axis] = low + (x - low) % (high - low)
        elif axis == 0 and curve.levels and len(x):  # One level's curve goes as far as its rows.
            ranges[axis] = x.min(), x.max()
    return ranges, observed


def _draw_zero(ax: Axes) -> None:
    ax.axhline(0, color=GREY, lw=0.8, zorder=1)


def _draw_mean_and_band(ax: Axes, x: Array, draws: Array, ends: list[float], colour: Any) -> Line2D:
    """`draws` is (x, draw)."""
    lower, upper = np.quantile(draws, ends, axis=1)
    ax.fill_between(x, lower, upper, color=colour, alpha=0.2, lw=0, gid="band")
    return ax.plot(x, draws.mean(axis=1), color=colour, gid="curve")[0]


def _name_lines(ax: Axes, lines: list[Line2D], names: list[Any]) -> None:
    """A legend within the panel, since each panel has its own levels."""
    short = [label(name, width=16, lines=1) for name in names[: len(lines)]]
    ax.legend(lines, short, fontsize=7, ncols=3, frameon=False)


def _added_to(fitted: FittedModel, k: int) -> str:
    family = fitted.problem.family
    side = family.outputs[fitted.problem.latent[k].output].side
    return label(f"added to {side or family.units or fitted.design.response}", 30)


def _name_argument(axis: Axis, fitted: FittedModel, argument: Factor, x: Array) -> None:
    scale = fitted.design.schema.times.get(argument.column or "")
    name_axis(axis, argument.name, scale, x, fontsize=9)
