"""The tables of `means()` and `effects()`, drawn.

Each answer is at its posterior median, with an interval between two quantiles of its draws. The
`keys` are the table's index, with a row for each answer, and they decide the layout:

- along an axis, if one key can go there and the others make few enough colours. Contrasts with one
  value of a number, such as a reference year, can go along that number;
- as stacked bars, for the probabilities of ordered levels;
- otherwise as a list, with a line for each answer.
"""

from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import IdentityTransform

from bayes_linear.arrays import Array
from bayes_linear.display import spelt
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.scenarios import values_of
from bayes_linear.model.families.survival.base import Survival
from bayes_linear.plots.drawing.axes import (
    LOGARITHMIC,
    date_ticks,
    letters_across,
    ratio_axis,
    set_limits,
    tick_levels,
    whole_ticks,
)
from bayes_linear.plots.drawing.canvas import Canvas, one_panel
from bayes_linear.plots.drawing.figures import GREY, INK, colours
from bayes_linear.plots.drawing.intervals import (
    MOST_LINES,
    annotate_lines,
    draw_intervals,
    labelled_lines,
)
from bayes_linear.plots.drawing.text import label, percent
from bayes_linear.plots.selection.predictors import follow_logarithm, settings
from bayes_linear.plots.selection.response import centre_name, mean_name
from bayes_linear.plots.selection.rows import MOST_POINTS, sample_rows
from bayes_linear.posterior.effects.answers import Answers
from bayes_linear.posterior.effects.effects import COMPARISONS, contrasted, require_rope
from bayes_linear.posterior.effects.estimands import Estimand
from bayes_linear.posterior.effects.reference_grid import held_and_varied, shown
from bayes_linear.posterior.effects.target_population import in_words
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.intervals import tails

# What can be told apart by eye.
_MOST_SERIES = 8
_MOST_MARKS = 12  # along an axis. A number with more values gets a line with a band
_MOST_LEVELS = 60  # likewise, of a number that the model takes as labels, such as C(year)
_MARKERS = "osD^vPX*"  # so that the series differ in more than colour
# A hazard ratio is drawn at so many times, until this share of the events has happened.
_TIMES, _LATEST = 60, 0.98
_JUST_AFTER = 1 + 1e-5  # a jump, and beyond the instant over which a hazard is taken


@dataclass(frozen=True, eq=False)
class _Table:
    """The answers to draw."""

    keys: pd.DataFrame  # (answer, key)
    estimates: Array  # (answer, 3): the median, and the ends of the interval
    quantity: str  # the name of what they measure
    null: float | None = None  # the value of no effect, if they are comparisons
    reference: Any = None  # the value along the axis that the others are compared with

    @property
    def ratios(self) -> bool:
        return self.null == 1


def means(
    fitted: FittedModel,
    ax: Axes | None,
    *,
    variables: Any = None,
    interval: float = 0.9,
    **question: Any,
) -> Figure:
    """The options are those of `means()`."""
    ends = tails(interval)
    asked = Estimand(**question)
    fitted, answers = asked.means(fitted, variables)
    keys = _keys(fitted, answers)
    if fitted.levels and fitted.support.ordered:
        canvas = _as_stacked_bars(ax, fitted, keys, answers.values, ends)
        return canvas.finish(_caption("means", interval, fitted, asked, answers))

    table = _Table(keys, np.quantile(answers.values, [0.5, *ends], axis=1).T, _quantity(fitted))
    # Labels go along the axis only if there is another key to colour by.
    key = _axis_key(keys, allow_labels=keys.shape[1] > 1)
    canvas = _as_list(ax, table) if key is None else _along_axis(ax, fitted.design, table, key)
    return canvas.finish(_caption("medians", interval, fitted, asked, answers))


def effects(
    fitted: FittedModel,
    ax: Axes | None,
    *,
    variable: str | None = None,
    interval: float = 0.9,
    values: Any = None,
    comparison: str = "difference",
    pairs: str = "first",
    rope: Any = None,
    **question: Any,
) -> Figure:
    """The options are those of `effects()`. By default the variable is the first predictor."""
    ends = tails(interval)
    asked = Estimand(**question)
    require_rope(rope)
    if variable is None:
        variable = next(iter(fitted.design.variables), "")
    fitted, answers = asked.effects(fitted, variable, values, comparison, pairs)

    if comparison == "hazard_ratio":
        quantity = "hazard ratio" if variable in answers.named else "hazard ratio for one more unit"
    elif variable not in answers.named:  # No values of it were compared.
        quantity = f"slope of {_quantity(fitted)} on {variable}"
    elif comparison == "difference":
        quantity = f"difference in {_quantity(fitted)}"
    else:
        quantity = f"{comparison.replace('_', ' ')} of {_quantity(fitted)}"
    estimates = np.quantile(answers.values, [0.5, *ends], axis=1).T
    table = _Table(_keys(fitted, answers), estimates, quantity, COMPARISONS[comparison])

    key = _axis_key(table.keys, allow_labels=False)
    if key is None and pairs == "first" and variable not in table.keys:
        by_value = _by_value_compared(fitted, table, variable, values)
        if by_value and _axis_key(by_value.keys, allow_labels=False) == variable:
            table, key = by_value, variable
    canvas = _as_list(ax, table) if key is None else _along_axis(ax, fitted.design, table, key)
    if rope is not None:
        shade: Any = canvas.ax.axvspan if key is None else canvas.ax.axhspan
        band = shade(*rope, color=GREY, alpha=0.15, lw=0, gid="rope")
        canvas.legend["too small to matter"] = band
    return canvas.finish(_caption("medians", interval, fitted, asked, answers))


def hazard_ratio(
    fitted: FittedModel,
    ax: Axes | None,
    *,
    variable: str | None = None,
    interval: float = 0.9,
    values: Any = None,
    **question: Any,
) -> Figure:
    """`effects` as hazard ratios along time. By default the variable is the first that may vary."""
    family = fitted.problem.family
    if not isinstance(family, Survival):
        raise InputError('The plot of hazard ratios is for survival models. Use "effects".')
    if question.get("time") is None:
        rows = sample_rows(fitted, MOST_POINTS, "Without time=, the plot of hazard ratios").block
        events, jumps = rows.y[rows.known["event"] > 0], np.array(family.jumps)
        end = max(np.quantile(events, _LATEST), np.median(events[events >= jumps.max(initial=0)]))
        first = events.min() if events.min() < end else (family.start_of_risk + end) / 2
        times = [*np.linspace(first, end, _TIMES), *jumps, *jumps * _JUST_AFTER]
        question["time"] = np.unique(times).tolist()
    design = fitted.design
    if variable is None:
        variable = next((x for x in (*design.spec.side_columns, *design.variables)), None)
    options = {"variable": variable, "interval": interval, "values": values}
    return effects(fitted, ax, comparison="hazard_ratio", **options, **question)


def _keys(fitted: FittedModel, answers: Answers) -> pd.DataFrame:
    """The table's index as columns. Any levels of the response are the last, under its name."""
    keys = answers.index(fitted.axis).to_frame(index=False)
    if fitted.levels:
        keys.columns = pd.Index([*keys.columns[:-1], fitted.design.response])
        keys.isetitem(-1, keys.iloc[:, -1].astype(str))  # Levels are labels, even if numbers.
    if keys.columns[0] == "rows" and keys.shape[1] > 1:  # That key says only "all".
        return keys.drop(columns="rows")
    return keys


def _by_value_compared(
    fitted: FittedModel, table: _Table, variable: str, given: Any
) -> _Table | None:
    """Contrasts with the variable's first value, keyed by the other value in place of their names.

    The first value gets answers too, which are of no effect, and certain. A slope gives None.
    """
    design = fitted.design
    if given is not None:
        values = values_of(design, variable, list(given))
    elif not (values := list(contrasted(fitted, variable) or ())):
        return None
    values = [shown(design, variable, value) for value in values]
    each = len(table.keys) // (len(values) - 1)  # The contrasts change slowest.
    keys = pd.concat([table.keys[:each], table.keys], ignore_index=True).iloc[:, 1:]
    keys.insert(0, variable, pd.Index(values).repeat(each))
    estimates = np.vstack([np.full((each, 3), table.null), table.estimates])
    return replace(table, keys=keys, estimates=estimates, reference=values[0])


def _names(keys: pd.DataFrame) -> list[str]:
    """A name for each row of the keys, such as "arm = a, month = 4"."""
    if keys.shape[1] == 0:
        return [""] * len(keys)
    columns = []
    for key in keys:
        prefix = "" if key in ("effect", "rows") else f"{key} = "
        columns.append([prefix + text for text in spelt(list(keys[key]))])
    return [", ".join(parts) for parts in zip(*columns, strict=True)]


def _quantity(fitted: FittedModel) -> str:
    name = mean_name(fitted)
    is_named = fitted.probability or fitted.horizon or centre_name(fitted) != "mean"
    return name if is_named else f"mean {name}"


def _caption(
    centres: str, interval: float, fitted: FittedModel, asked: Estimand, answers: Answers
) -> str:
    rows = "the data" if asked.over is None else "the rows given"
    if asked.weights:
        rows += f", weighted by {asked.weights}"
    held, _ = held_and_varied(fitted.design, asked.at)  # Any list of values is among the keys.
    if held:
        rows += f", at {' and '.join(settings(fitted.design, held))}"
    if fitted.horizon and fitted.horizon.kind == "log hazard" and np.isscalar(asked.time):
        rows += f", at time {fitted.horizon.times[0]:g}"
    whom = in_words(fitted, answers.groups)
    return f"Posterior {centres} with {percent(interval)} intervals, averaged over {rows}. {whom}"


def _is_number(key: pd.Series) -> bool:
    """Whether the key is a number or a date, with enough values to show a trend."""
    return key.dtype.kind in "iufM" and key.nunique() > 2


def _axis_key(keys: pd.DataFrame, *, allow_labels: bool) -> str | None:
    """The key to go along the axis, or None if the answers are better listed.

    It is the number with the most values, or failing any number the label with the most.
    """
    numbers = [key for key in keys if _is_number(keys[key])]
    if not numbers and not allow_labels:
        return None
    key = max(reversed(numbers or list(keys)), key=lambda name: keys[name].nunique())
    too_many_labels = not numbers and keys[key].nunique() > _MOST_MARKS
    too_many_series = len(set(_names(keys.drop(columns=key)))) > _MOST_SERIES
    return None if too_many_labels or too_many_series else key


def _lines_for(ax: Axes | None, keys: pd.DataFrame) -> Canvas:
    if len(keys) > MOST_LINES:
        raise InputError(f"{MOST_LINES} answers fit in a plot, not {len(keys):,}. Ask for fewer.")
    return labelled_lines(ax, _names(keys))


def _as_list(ax: Axes | None, table: _Table) -> Canvas:
    """A line for each answer."""
    canvas = _lines_for(ax, table.keys)
    draw_intervals(canvas.ax, table.estimates)
    annotate_lines(canvas.ax, table.estimates, table.quantity, table.null, ratios=table.ratios)
    return canvas


def _along_axis(ax: Axes | None, design: Design, table: _Table, key: str) -> Canvas:
    """One key along the horizontal axis, and a series for each combination of the other keys."""
    canvas = one_panel(ax)
    ax = canvas.ax
    numeric = _is_number(table.keys[key])
    codes, values = pd.factorize(table.keys[key], sort=numeric)
    ax.set_xlabel(label(key))
    if numeric:
        ticks = np.asarray(date2num(values) if values.dtype.kind == "M" else values, float)
        is_logarithmic = follow_logarithm(ax, design, key, ticks) is not None
    else:
        ticks, is_logarithmic = np.arange(len(values), dtype=float), False
    as_bands = len(values) > (_MOST_LEVELS if key in design.levels else _MOST_MARKS)

    # Marks are spaced by how far apart they look, whatever the axis's scale.
    scale = ax.xaxis.get_transform() if is_logarithmic else IdentityTransform()
    places = scale.transform(ticks)

    series, names = pd.factorize(pd.Index(_names(table.keys.drop(columns=key))))
    gap = _gap_between_series(places, len(names))
    for k, (name, colour, marker) in enumerate(zip(names, colours(len(names)), cycle(_MARKERS))):
        members = np.flatnonzero(series == k)
        members = members[np.argsort(codes[members])]
        x = ticks[codes[members]]
        median, lower, upper = table.estimates[members].T
        style: dict[str, Any]
        if as_bands:
            ax.fill_between(x, lower, upper, color=colour, alpha=0.18, lw=0, gid="intervals")
            style = {"lw": 1.5}
        else:
            aside = gap * (k - (len(names) - 1) / 2)
            x = scale.inverted().transform(places[codes[members]] + aside)
            ax.vlines(x, lower, upper, colour, lw=1.6, gid="intervals")
            style = {"lw": 1.0 if numeric else 0.0, "marker": marker, "ms": 5.5}
        (line,) = ax.plot(x, median, color=colour, gid="estimates", **style)
        if name:
            canvas.legend[name] = line

    if table.reference is not None:
        x = ticks[values == table.reference]
        ring = ax.scatter(
            x, table.estimates[0, 0], 46, "white", edgecolors=INK, zorder=4, gid="reference"
        )
        canvas.legend[f"{key} = {spelt([table.reference])[0]} (reference)"] = ring
    if numeric:
        _tick_numbers(ax, values, ticks, places)
    else:
        tick_levels(ax, spelt(list(values)))
        ax.margins(x=0.5 / len(values))
    _label_vertical_axis(ax, table)
    return canvas


def _tick_numbers(ax: Axes, values: pd.Index, ticks: Array, places: Array) -> None:
    """A tick at each value if their labels have room, and otherwise at round numbers or dates."""
    if values.dtype.kind == "M":
        date_ticks(ax.xaxis)
    else:
        whole_ticks(ax.xaxis, ticks)
    texts = spelt(list(values))
    room = letters_across(ax) * np.diff(places).min() / np.ptp(places)
    if len(values) <= _MOST_MARKS and max(map(len, texts)) < room:
        ax.set_xticks(ticks, texts)


def _gap_between_series(ticks: Array, count: int) -> float:
    """Marks at one tick stand side by side. Together they take at most half the way to the next."""
    if len(ticks) == 1:
        return 1 / count
    return min(np.diff(ticks).min() / 2 / count, np.ptp(ticks) / 40)


def _label_vertical_axis(ax: Axes, table: _Table) -> None:
    name = table.quantity
    if table.null is not None:
        ax.axhline(table.null, color=GREY, lw=0.8, zorder=1, gid="null")
    if table.ratios and table.estimates.min() > 0:
        ratio_axis(ax.yaxis)
        name += LOGARITHMIC
    ax.set_ylabel(label(name, 36))


def _as_stacked_bars(
    ax: Axes | None, fitted: FittedModel, keys: pd.DataFrame, values: Array, ends: list[float]
) -> Canvas:
    """A bar for each answer, cut into the probabilities of the levels.

    They are posterior means, since medians would not add up to 1. Each cut is at a cumulative
    probability, and has that probability's interval. `values` is (bar × level, draw).
    """
    response = fitted.design.response
    count = len(fitted.levels)
    canvas = _lines_for(ax, keys.iloc[::count, :-1])
    ax = canvas.ax
    draws = values.reshape(-1, count, values.shape[1])  # (bar, level, draw)
    shares = draws.mean(axis=2)
    heights = np.arange(len(draws))
    for k, colour in enumerate(colormaps["Blues"](np.linspace(0.15, 0.85, count))):
        left = shares[:, :k].sum(axis=1)
        bars = ax.barh(heights, shares[:, k], 0.8, left, color=colour, ec="white", gid="share")
        canvas.legend[f"{response} = {fitted.levels[k]}"] = bars[0]
    for k in range(count - 1):
        lower, upper = np.quantile(draws[:, : k + 1].sum(axis=1), ends, axis=1)
        # With many levels the intervals of neighbouring cuts overlap, so they take three heights.
        stagger = 0.15 * (k % 3 - 1) if count > 3 else 0.0
        ax.hlines(heights + stagger, lower, upper, INK, lw=1.1, gid="intervals")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    set_limits(ax.xaxis, 0, 1)
    ax.set_xlabel(label(f"probability of each level of {response}"))
    ax.grid(visible=False, axis="y")
    return canvas
