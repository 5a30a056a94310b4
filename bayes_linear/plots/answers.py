"""The tables of `means` and `effects`, drawn. What varies in a table decides its layout."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bayes_linear.arrays import Array
from bayes_linear.display import spelt
from bayes_linear.errors import InputError
from bayes_linear.plots import canvas, choose, intervals
from bayes_linear.plots.figures import GREY, INK
from bayes_linear.posterior.diagnose.diagnostics import tails
from bayes_linear.posterior.effects.averages import Answers
from bayes_linear.posterior.effects.effects import COMPARISONS, require_rope
from bayes_linear.posterior.effects.questions import Question
from bayes_linear.posterior.effects.whom import in_words
from bayes_linear.posterior.fitted import FittedModel

_MOST_SERIES, _MOST_MARKS = 8, 12  # beyond so many values of a number, a line has a band
_MARKERS = "osD^vPX*"


def means(
    fitted: FittedModel,
    given: canvas.Given,
    *,
    variables: Any = None,
    interval: float = 0.9,
    **question: Any,
) -> Figure:
    ends, asked = tails(interval), Question(**question)
    fitted, found = asked.means(fitted, variables)
    stacked = bool(fitted.levels and fitted.support.ordered)  # whose medians would not add up to 1
    keys = _keys(fitted, found)
    note = _note(fitted, asked, found, interval, "means" if stacked else "medians")
    if stacked:
        return canvas.finish(*_stacked(given, fitted, keys, found.values, ends), note)
    figures, name = np.quantile(found.values, [0.5, *ends], axis=1).T, _meaning(fitted)
    drawn = _across(given, keys, figures, name) if keys.shape[1] > 1 or _numbers(keys) else None
    frame, _, legend = drawn or _down(given, keys, figures, name)
    return canvas.finish(frame, legend, note)


def effects(
    fitted: FittedModel,
    given: canvas.Given,
    *,
    variable: str | None = None,
    interval: float = 0.9,
    values: Any = None,
    comparison: str = "difference",
    pairs: str = "first",
    rope: Any = None,
    **question: Any,
) -> Figure:
    ends, asked = tails(interval), Question(**question)
    require_rope(rope)
    variable = next(iter(fitted.design.variables), "") if variable is None else variable
    fitted, found = asked.effects(fitted, variable, values, comparison, pairs)
    keys, figures = _keys(fitted, found), np.quantile(found.values, [0.5, *ends], axis=1).T
    null, what = COMPARISONS[comparison], _meaning(fitted)
    name = f"{comparison.replace('_', ' ')} {'of' if null else 'in'} {what}"
    if variable not in found.named:
        name = f"slope of {what} on {variable}"
    if _numbers(keys) and (drawn := _across(given, keys, figures, name, null)):
        frame, ax, legend = drawn
        span: Any = ax.axhspan
    else:
        frame, ax, legend = _down(given, keys, figures, name, null)
        span = ax.axvspan
    if rope is not None:
        legend["too small to matter"] = span(*rope, color=GREY, alpha=0.15, lw=0, gid="rope")
    return canvas.finish(frame, legend, _note(fitted, asked, found, interval))


def _keys(fitted: FittedModel, found: Answers) -> pd.DataFrame:
    """The table's index as columns, with the response's levels under its own name."""
    keys = found.index(fitted.axis).to_frame(index=False)
    if fitted.levels:
        keys.columns = pd.Index([*keys.columns[:-1], fitted.design.response])
        keys.isetitem(-1, keys.iloc[:, -1].astype(str))
    return keys.drop(columns="rows") if keys.columns[0] == "rows" and keys.shape[1] > 1 else keys


def _meaning(fitted: FittedModel) -> str:
    return "mean " * (not (fitted.probability or fitted.horizon)) + choose.meaning(fitted)


def _note(
    fitted: FittedModel, asked: Question, found: Answers, interval: float, centre: str = "medians"
) -> str:
    rows = "the data" if asked.over is None else "the rows given"
    rows += f", weighted by {asked.weights}" * bool(asked.weights)
    whom = in_words(fitted, found.groups)
    return f"Posterior {centre} with {100 * interval:g}% intervals, averaged over {rows}. {whom}"


def _numbers(keys: pd.DataFrame) -> list[str]:
    """The columns that could be an axis of their own."""
    return [x for x in keys if keys[x].dtype.kind in "iufM" and keys[x].nunique() > 2]


def _names(keys: pd.DataFrame) -> list[str]:
    """Of each line, in the manner of `table()`."""
    cells = [
        [x if name in ("effect", "rows") else f"{name} = {x}" for x in spelt(list(keys[name]))]
        for name in keys
    ]
    return [", ".join(line) for line in zip(*cells, strict=True)] or [""] * len(keys)


def _require_room(lines: int) -> None:
    if lines > intervals.MOST_LINES:
        raise InputError(
            f"{intervals.MOST_LINES} answers fit in a plot, not {lines:,}. Ask for fewer."
        )


def _down(
    given: canvas.Given, keys: pd.DataFrame, figures: Array, name: str, null: float | None = None
) -> tuple[canvas.Frame, Axes, canvas.Legend]:
    """A line for each answer."""
    _require_room(len(keys))
    frame, ax = intervals.frame_for(given, _names(keys))
    intervals.draw(ax, figures)
    intervals.complete(ax, figures, name, null, ratios=bool(null))
    return frame, ax, {}


def _across(
    given: canvas.Given, keys: pd.DataFrame, figures: Array, name: str, null: float | None = None
) -> tuple[canvas.Frame, Axes, canvas.Legend] | None:
    """The column with most values, a number if there is one, along the axis; the rest in colour."""
    numbers = _numbers(keys)
    column = max(reversed(numbers or list(keys)), key=lambda x: keys[x].nunique())
    series, names = pd.factorize(pd.Index(_names(keys.drop(columns=column))))
    places, values = pd.factorize(keys[column], sort=bool(numbers))
    many = len(values) > _MOST_MARKS
    if len(names) > _MOST_SERIES or (many and not numbers):
        return None
    frame, ax = canvas.single(given)
    x = ax.convert_xunits(values) if ax.xaxis.update_units(values) and numbers else values
    x = np.asarray(x, float) if numbers else np.arange(len(values))
    legend: canvas.Legend = {}
    for k, (colour, marker) in enumerate(zip(canvas.colours(len(names)), cycle(_MARKERS))):
        own = np.flatnonzero(series == k)[np.argsort(places[series == k])]
        at, (middle, low, high) = x[places[own]], figures[own].T
        if many:
            ax.fill_between(at, low, high, color=colour, alpha=0.18, lw=0, gid="intervals")
        else:
            at = at + min(np.diff(x).min() / len(names) / 2, np.ptp(x) / 40) * (
                k - (len(names) - 1) / 2
            )
            ax.vlines(at, low, high, colour, lw=1.6, gid="intervals")
        style = {"lw": 1.5} if many else {"lw": 1.0 * bool(numbers), "marker": marker, "ms": 5.5}
        legend[names[k]] = ax.plot(at, middle, color=colour, gid="estimates", **style)[0]
    if not many:
        ticks = [canvas.label(text, max(54 // len(values), 8)) for text in spelt(list(values))]
        ax.set_xticks(x, ticks)
        ax.margins(x=0.05 if numbers else 0.5 / len(values))
    if null is not None:
        ax.axhline(null, color=GREY, lw=0.8, zorder=1)
    if ratios := bool(null) and figures.min() > 0:
        canvas.ratio_axis(ax.yaxis)
    ax.set_xlabel(canvas.label(column))
    ax.set_ylabel(canvas.label(name + " (logarithmic axis)" * bool(ratios), 36))
    return frame, ax, legend if any(names) else {}


def _stacked(
    given: canvas.Given, fitted: FittedModel, keys: pd.DataFrame, values: Array, ends: list[float]
) -> tuple[canvas.Frame, canvas.Legend]:
    """A bar for each answer, cut into the levels' probabilities. Each cut has its interval."""
    count = len(fitted.levels)
    _require_room(len(keys) // count)
    frame, ax = intervals.frame_for(given, _names(keys.iloc[::count, :-1]))
    draws = values.reshape(-1, count, values.shape[1])
    shares, cuts, at = draws.mean(axis=2), draws.cumsum(axis=1), np.arange(len(draws))
    legend: canvas.Legend = {}
    for k, colour in enumerate(colormaps["Blues"](np.linspace(0.15, 0.85, count))):
        left = shares[:, :k].sum(axis=1)
        bars = ax.barh(at, shares[:, k], 0.8, left, color=colour, edgecolor="white", gid="share")
        legend[f"{fitted.design.response} = {fitted.levels[k]}"] = bars[0]
        if k < count - 1:  # staggered, since neighbours overlap
            low, high = np.quantile(cuts[:, k], ends, axis=1)
            ax.hlines(
                at + 0.15 * (k % 3 - 1) * (count > 3), low, high, INK, lw=1.1, gid="intervals"
            )
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(
        xlim=(0, 1), xlabel=canvas.label(f"probability of each level of {fitted.design.response}")
    )
    ax.grid(visible=False, axis="y")
    return frame, legend
