"""What each smooth and each series adds to the linear predictor."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from bayes_linear.arguments import require_count
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.latent.curves import PooledEncoder
from bayes_linear.inputs.design.latent.series import SeriesEncoder
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.factors import Factor
from bayes_linear.plots import canvas, choose
from bayes_linear.plots.figures import BLUE, GREY, INK
from bayes_linear.posterior.diagnose.diagnostics import tails
from bayes_linear.posterior.effects.smooths import Smooth, smooths
from bayes_linear.posterior.fitted import FittedModel

_MOST_PANELS, _MOST_SERIES, _MOST_ROWS, _MOST_TIMES = 24, 6, 1000, 2000
_STEPS = {1: 200, 2: 40}  # on each axis, by the number of axes


def terms(
    fitted: FittedModel, given: canvas.Given, *, interval: float = 0.9, columns: int = 3
) -> Figure:
    """A panel for each: a curve or a series with its band, or a surface's mean."""
    ends, latent = tails(interval), fitted.problem.latent
    curves = {smooth.place: smooth for smooth in smooths(fitted)}
    if not (every := [k for k, term in enumerate(latent) if term.linked or not term.grouped]):
        raise InputError("This plot needs a term such as s(x) or ar1(t), and the model has none.")
    shown, most = every[:_MOST_PANELS], require_count("columns", columns, 1)
    rows = -(-len(shown) // most)
    columns = -(-len(shown) // rows)
    width, height = (5.4, 3.2) if columns == 1 else (3.4, 2.7)
    frame, axes = canvas.panels(given, len(shown), columns, width * columns, height * rows + 0.6)
    notes = []
    sample = choose.Sample.of(fitted, _MOST_ROWS, "") if curves and fitted.problem.rows else None
    seen = SelectedRows.of(sample.frame()) if sample else None
    for ax, k in zip(map(canvas.small, axes), shown, strict=True):
        title = latent[k].title
        if k in curves:
            notes.append(_smooth(ax, curves[k], seen, ends))
            title += f", {curves[k].freedom[0]:.1f} df"
        elif not latent[k].linked:
            notes.append(_departures(ax, fitted, k, ends))
        else:
            notes.append(_series(ax, fitted, k, ends))
        ax.set_title(canvas.label(title, int(10 * width)), fontsize=10)
    cut = f"The first {len(shown)} of {len(every)} terms." * (shown != every)
    bands = f"Bands hold {100 * interval:g}%." * any(ax.lines for ax in axes)
    return canvas.finish(frame, None, bands, *dict.fromkeys(notes), cut)


def _smooth(ax: Axes, smooth: Smooth, seen: SelectedRows | None, ends: list[float]) -> str:
    fitted, curve = smooth.fitted, smooth.encoder.curve
    values, count = curve.read(seen)[2] if seen else None, len(curve.margins)
    limits = [margin.knots[[0, -1]] for margin in curve.margins]
    if values and len(values[0]) and curve.levels and not curve.margins[0].periodic:
        limits[0] = np.array([values[0].min(), values[0].max()])
    grid = np.meshgrid(*(np.linspace(low, high, _STEPS[count]) for low, high in limits))
    drawn, added = smooth.draws([x.ravel() for x in grid]), _added(fitted, smooth.place)
    if curve.call.by and not curve.levels:
        added = f"slope on {curve.call.by.name}"
    for axis, factor, x in zip((ax.xaxis, ax.yaxis), curve.call.arguments, grid, strict=False):
        _axis(axis, fitted, factor, x)
    marks = [
        low + (x - low) % (high - low) if margin.periodic else x
        for x, margin, (low, high) in zip(values or (), curve.margins, limits, strict=False)
    ]
    if count == 2:
        mean = drawn.mean(axis=1).reshape(grid[0].shape)
        filled = ax.contourf(*grid, mean, 12, cmap="RdBu_r", norm=CenteredNorm(), gid="surface")
        bar = ax.figure.colorbar(filled, ax=ax)
        bar.set_label(canvas.label(added, 30), fontsize=9)
        bar.ax.tick_params(labelsize=8)
        if marks:
            ax.scatter(marks[0], marks[1], 2, INK, lw=0, alpha=0.4)
        return "A surface is the mean; far from the points it says little."
    _band(ax, grid[0], drawn, ends, BLUE)
    ax.set_ylabel(canvas.label(added, 30), fontsize=9)
    for x in marks:
        ax.vlines(x, 0, 0.03, INK, lw=0.6, alpha=0.3, transform=ax.get_xaxis_transform())
    return "df is the effective degrees of freedom."


def _series(ax: Axes, fitted: FittedModel, k: int, ends: list[float]) -> str:
    encoder = fitted.design.latent[fitted.problem.latent[k].part]
    assert isinstance(encoder, SeriesEncoder)
    times, count = encoder.sites.imag * encoder.step, len(encoder.grouping.levels)
    _axis(ax.xaxis, fitted, encoder.call.arguments[0], times[encoder.sites.real < _MOST_SERIES])
    colours = canvas.colours(min(count, _MOST_SERIES))
    for series, colour in enumerate(colours):
        own = np.flatnonzero(encoder.sites.real == series)
        own = own[:: -(-len(own) // _MOST_TIMES) or 1]
        line = _band(ax, times[own], fitted.effects[k][own, 0], ends, colour)
        line.set_marker("." * (len(own) < 30))
    if count > 1:
        _legend(ax, encoder.grouping.labels[: len(colours)])
    ax.set_ylabel(canvas.label(_added(fitted, k), 30), fontsize=9)
    return f"The first {_MOST_SERIES} of {count:,} series." * (count > _MOST_SERIES)


def _departures(ax: Axes, fitted: FittedModel, k: int, ends: list[float]) -> str:
    """Of a few pooled levels from their common curve; for a surface, along its first column."""
    encoder = fitted.design.latent[fitted.problem.latent[k].part]
    assert isinstance(encoder, PooledEncoder)
    first, *others = encoder.curve.margins
    x, labels = (
        np.linspace(first.knots[0], first.knots[-1], _STEPS[1]),
        encoder.labels[:_MOST_SERIES],
    )
    Z = encoder.at([x, *(np.full(len(x), np.median(other.knots)) for other in others)])
    _axis(ax.xaxis, fitted, encoder.curve.call.arguments[0], x)
    for effects, colour in zip(fitted.effects[k], canvas.colours(len(labels)), strict=False):
        _band(ax, x, Z @ effects, ends, colour)
    _legend(ax, labels)
    ax.set_ylabel("added to the common curve", fontsize=9)
    count = len(encoder.labels)
    return f"The first {len(labels)} of {count:,} levels." * (count > len(labels))


def _legend(ax: Axes, labels: list[Any]) -> None:
    short = [canvas.label(label, 16, 1) for label in labels]
    ax.legend(ax.lines[-len(labels) :], short, fontsize=7, ncols=3, frameon=False)


def _band(ax: Axes, x: Any, drawn: Array, ends: list[float], colour: Any) -> Any:
    if not ax.lines:
        ax.axhline(0, color=GREY, lw=0.8, zorder=1)
    ax.fill_between(x, *np.quantile(drawn, ends, axis=1), color=colour, alpha=0.2, lw=0, gid="band")
    return ax.plot(x, drawn.mean(axis=1), color=colour, gid="curve")[0]


def _added(fitted: FittedModel, k: int) -> str:
    family = fitted.problem.family
    side = family.outputs[fitted.problem.latent[k].output].side
    return f"added to {side or family.units or fitted.design.response}"


def _axis(axis: Any, fitted: FittedModel, factor: Factor, x: Array) -> None:
    scale = fitted.design.schema.times.get(factor.column or "")
    canvas.name_axis(axis, factor.name, scale, x, fontsize=9)
