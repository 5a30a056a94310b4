"""The curve plot: the fitted response along one predictor, over the data.

One curve has two bands: an inner one for the mean, and an outer one for a new row, which should
hold its share of the points. Several curves have the band for the mean alone. Along a predictor of
labels, bars take the place of bands. `conditional.py` works out the numbers.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_linear.display import spelt
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.latent.choices import Groups
from bayes_linear.inputs.design.scenarios import levels_of
from bayes_linear.plots.drawing.canvas import Canvas, one_panel
from bayes_linear.plots.drawing.figures import BLUE, colours
from bayes_linear.plots.drawing.marks import draw_rows
from bayes_linear.plots.drawing.text import label, percent
from bayes_linear.plots.predictions.conditional import Conditional, group_choices
from bayes_linear.plots.selection.parameters import position_of
from bayes_linear.plots.selection.predictors import JITTERED, Placed, column_names, place_rows
from bayes_linear.plots.selection.response import (
    at_horizon,
    centre_name,
    level_panels,
    mean_name,
    outcomes,
)
from bayes_linear.plots.selection.rows import MOST_POINTS, sample_rows
from bayes_linear.posterior.effects.reference_grid import shown
from bayes_linear.posterior.effects.target_population import in_words
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.intervals import tails

_STEPS = 120  # along a curve, which then looks smooth
_MOST_CURVES = 8  # that can be told apart by colour
_TYPICAL_QUANTILES = [0.1, 0.5, 0.9]  # of a number in by=, which get a curve each
_LABEL_JITTER = 0.04  # how far a 0 is moved down, or a 1 up, so that the points do not pile up
_SIZE = (5.8, 4.2)


def curve(
    fitted: FittedModel,
    ax: Axes | None,
    *,
    variable: str | None = None,
    by: str | None = None,
    interval: float = 0.9,
    adjust: bool = True,
    scale: str = "model",
    groups: Groups | None = None,
    time: float | None = None,
) -> Figure:
    """The curve along `variable`, which is by default the first predictor.

    `by` is a column for each of whose values, or of three typical ones, there is a curve. `adjust`
    moves the points to where the other predictors are held. A survival model's curve is of the
    chance of surviving to a `time`.
    """
    tails(interval)
    variable = _choose_variable(fitted, variable, by)
    sample = sample_rows(fitted, MOST_POINTS, "The curve")
    fitted = at_horizon(fitted.on_scale(scale), sample.block, time)
    choices = group_choices(fitted, by, groups)
    conditional = Conditional(fitted, sample, variable, by, interval, choices, adjust)

    caption = f"Bands hold {percent(interval)} for the {centre_name(fitted)}."
    if by:
        canvas = _curve_for_each_value(conditional, ax, by)
    elif outcomes(fitted):
        canvas = _curve_for_each_level(conditional, ax)
    else:
        canvas = _one_curve(conditional, ax)
        caption = ""  # Its legend says that.
    if conditional.held:
        canvas.note("Other predictors are at their medians or commonest levels.")
    canvas.note(in_words(fitted, choices))
    canvas.note(sample.note)
    return canvas.finish(caption)


def _choose_variable(fitted: FittedModel, variable: str | None, by: str | None) -> str:
    """The predictor for the axis, once it and `by` are known to be two of the model's columns."""
    predictors = list(fitted.design.variables)
    if not predictors:
        raise InputError('This model has no predictor to draw a curve along. Use "predictive".')
    if not variable:
        variable = next((name for name in predictors if name != by), predictors[0])
    position_of(variable, predictors, "variable")
    if by is not None:
        others = [name for name in column_names(fitted.design) if name != variable]
        position_of(by, others, "other variable")
    return variable


def _one_curve(conditional: Conditional, ax: Axes | None) -> Canvas:
    fitted = conditional.fitted
    canvas = one_panel(ax, *_SIZE)
    ax = canvas.ax
    placed = _place(conditional, ax)
    with_points = not fitted.horizon  # A time is not on the scale of a chance of surviving.
    if with_points:
        y = conditional.points(np.arange(len(placed.x)))
        if fitted.design.labels is not None:
            jitter = np.random.default_rng(0).uniform(0, _LABEL_JITTER, len(y))
            y = np.where(y == 1, y + jitter, y - jitter)
        name = "data, adjusted" if conditional.adjusted_for else "data"
        canvas.legend[name] = draw_rows(ax, placed.x, y)

    steps = _steps(conditional, placed)
    share = percent(conditional.interval)
    # A new label is only 0 or 1, and a new study's spread depends on its own standard error.
    centre = centre_name(fitted)  # A quantile says nothing of a new row.
    if centre == "mean" and not fitted.probability and not fitted.design.spec.errors:
        outer = conditional.outcome_band(steps)
        band = _draw_band(ax, placed, steps, outer, alpha=0.15, gid="outcome")
        canvas.legend[f"{share} for a new row"] = band
    inner = conditional.mean_band(steps)
    band = _draw_band(ax, placed, steps, inner, alpha=0.4, gid="mean")
    canvas.legend[f"{share} for the {centre}"] = band
    if placed.levels:
        x = np.arange(len(steps))
        line: Artist = ax.hlines(inner["centre"], x - 0.35, x + 0.35, color=BLUE, gid="curve")
    else:
        (line,) = ax.plot(steps, inner["centre"], color=BLUE, gid="curve")
    canvas.legend[centre] = line
    _name_axes(conditional, ax, placed, with_points=with_points)
    return canvas


def _draw_band(ax: Axes, placed: Placed, steps: Any, band: pd.DataFrame, **style: Any) -> Artist:
    style |= {"color": BLUE, "lw": 0}
    if not placed.levels:
        return ax.fill_between(steps, band["lower"], band["upper"], **style)
    ax.use_sticky_edges = False  # or the axis would end at the foot of a bar
    heights = band["upper"] - band["lower"]
    return ax.bar(np.arange(len(steps)), heights, 0.7, band["lower"], **style)[0]


def _curve_for_each_level(conditional: Conditional, ax: Axes | None) -> Canvas:
    """The probability of each level of the response, in one panel."""
    levels = outcomes(conditional.fitted)
    canvas = one_panel(ax, *_SIZE)
    placed = _place(conditional, canvas.ax)
    steps = _steps(conditional, placed)
    bands = conditional.mean_band(steps)  # The levels take turns in its rows.
    for k, level in enumerate(levels):
        band = bands.iloc[k :: len(levels)]
        canvas.legend[str(level)] = _draw_series(canvas.ax, placed, steps, band, k, len(levels))
    _name_axes(conditional, canvas.ax, placed, with_points=False)
    return canvas


def _curve_for_each_value(conditional: Conditional, ax: Axes | None, by: str) -> Canvas:
    """A colour for each value of `by`. A response with levels has a panel for each level."""
    fitted = conditional.fitted
    canvas = level_panels(fitted, ax) if outcomes(fitted) else one_panel(ax, *_SIZE)
    for panel in canvas.panels:
        placed = _place(conditional, panel)
    steps = _steps(conditional, placed)

    column = conditional.sample.frame[by]
    levels = list(levels_of(fitted.design, by) or ())
    values = levels or sorted(column.unique())
    with_points = not (fitted.probability or fitted.horizon)
    if len(levels) > _MOST_CURVES:
        values = levels[:_MOST_CURVES]
        canvas.note(f"The first {_MOST_CURVES} of {len(levels):,} levels of {by}.")
    elif len(values) > _MOST_CURVES:
        values = list(np.unique(np.quantile(column, _TYPICAL_QUANTILES, method="nearest")))
        with_points = False  # Few rows have just those values.

    count = len(values)
    texts = spelt([shown(fitted.design, by, value) for value in values])
    for k, (value, text) in enumerate(zip(values, texts, strict=True)):
        bands = conditional.mean_band(steps, value)
        for level, panel in enumerate(canvas.panels):
            band = bands.iloc[level :: len(outcomes(fitted))] if outcomes(fitted) else bands
            canvas.legend[f"{by} = {text}"] = _draw_series(panel, placed, steps, band, k, count)
        rows = np.flatnonzero(column == value)
        if with_points and len(rows):
            x = placed.x[rows]
            if placed.levels:  # The points go with their own mark, in a narrower cloud.
                jitter = x - x.round()
                x = x.round() + _dodge(k, count) + jitter / count
            draw_rows(canvas.ax, x, conditional.points(rows, value), colours(count)[k])
    if not outcomes(fitted):
        _name_axes(conditional, canvas.ax, placed, with_points=with_points)
    return canvas


def _draw_series(
    ax: Axes, placed: Placed, steps: Any, band: pd.DataFrame, k: int, count: int
) -> Artist:
    """Curve k of `count` with its band; or along labels, a mark with an interval at each."""
    colour = colours(count)[k]
    lower, upper = band["lower"], band["upper"]
    if not placed.levels:
        ax.fill_between(steps, lower, upper, color=colour, alpha=0.18, lw=0, gid="mean")
        return ax.plot(steps, band["centre"], color=colour, gid="curve")[0]
    x = np.arange(len(steps)) + _dodge(k, count)
    ax.vlines(x, lower, upper, color=colour, lw=2.5, zorder=3, gid="mean")
    style: dict[str, Any] = {"color": colour, "mec": "white", "ms": 7, "zorder": 4}
    return ax.plot(x, band["centre"], "o", gid="curve", **style)[0]


def _dodge(k: int, count: int) -> float:
    """How far series k stands from its tick, so that `count` of them share a width of 0.6."""
    return 0.6 * ((k + 0.5) / count - 0.5)


def _place(conditional: Conditional, ax: Axes) -> Placed:
    name = conditional.variable
    return place_rows(ax, conditional.fitted.design, name, conditional.sample.frame[name])


def _steps(conditional: Conditional, placed: Placed) -> Any:
    """The values of the variable at which to predict."""
    if placed.levels:
        return placed.levels
    x = placed.x
    if any(conditional.variable in factor for factor in conditional.fitted.design.factor_levels):
        # A value between those seen could make a level that was not seen, as in C(x % 7).
        return np.unique(np.quantile(np.unique(x), np.linspace(0, 1, _STEPS), method="nearest"))
    if start := placed.log_from:
        leading_up = np.linspace(x.min(), start, _STEPS // 6)
        return np.union1d(leading_up, np.geomspace(start, x.max(), _STEPS))
    if conditional.fitted.design.spec.terms.curve:  # Doses may span several powers of ten.
        among_values = np.quantile(np.unique(x), np.linspace(0, 1, _STEPS))
        return np.union1d(among_values, np.linspace(x.min(), x.max(), _STEPS // 2))
    return np.linspace(x.min(), x.max(), _STEPS)


def _name_axes(conditional: Conditional, ax: Axes, placed: Placed, *, with_points: bool) -> None:
    """Name the response. Each axis says so if the points are not where the data have them."""
    name = mean_name(conditional.fitted)
    if with_points:
        if conditional.adjusted_for:
            name += f" (points adjusted for {conditional.adjusted_for})"
        if conditional.fitted.design.labels is not None:
            name += JITTERED
        if placed.levels:
            ax.set_xlabel(ax.get_xlabel() + JITTERED)
    ax.set_ylabel(label(name, 40))
