"""The survival plot: the share that survives as time passes, by the model and by counting.

The count is Kaplan and Meier's (1958): the product, over the times of events so far, of
1 − events / rows at risk. The model's curve is the average of S(t | x) over the same rows, where
S(t | x) is the chance that a row with predictors x survives to t. The two should agree.

Both begin at 1 at the first time of entry, which is 0 unless rows entered late.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.display import spelt
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.scenarios import levels_of
from bayes_linear.model.families.survival import hazards
from bayes_linear.plots.drawing.axes import set_limits
from bayes_linear.plots.drawing.canvas import one_panel
from bayes_linear.plots.drawing.figures import BLUE, GREY, colours
from bayes_linear.plots.drawing.text import label, percent
from bayes_linear.plots.selection.parameters import position_of
from bayes_linear.plots.selection.predictors import column_names
from bayes_linear.plots.selection.response import is_survival
from bayes_linear.plots.selection.rows import RowSample, sample_rows
from bayes_linear.posterior.effects.reference_grid import shown
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.horizons import Horizon
from bayes_linear.posterior.intervals import tails
from bayes_linear.posterior.subsets import thinned

# Counting is cheap, but the model's curve costs rows × draws × times. These trade its Monte Carlo
# error against the wait.
_MOST_COUNTED_ROWS = 200_000
_MOST_AVERAGED_ROWS = 1500
_DRAWS = 500
_TIMES = 60

_CROWDING = 1.5  # The times go as this power of an even grid, since a curve bends most early on.
_MOST_CURVES = 8  # that can be told apart by colour

type _Subsets = dict[str, NDArray[np.intp]]  # the places of each curve's rows, by its name


def survival(
    fitted: FittedModel, ax: Axes | None, *, by: str | None = None, interval: float = 0.9
) -> Figure:
    """A pair of curves for each value of the column `by`, or for each third of a number's rows."""
    ends = tails(interval)
    if not is_survival(fitted):
        raise InputError('The survival plot is for survival models. Use "predictive".')
    sample = sample_rows(fitted, _MOST_COUNTED_ROWS, "The survival plot")
    subsets = _subsets(fitted.design, sample, by)
    canvas = one_panel(ax, 5.8, 4.2)
    ax = canvas.ax
    for (name, places), colour in zip(subsets.items(), colours(len(subsets)), strict=True):
        rows = sample.block[places]
        event = rows.known["event"]
        draw_kaplan_meier(ax, rows, rows.y, event, color=colour, lw=0.9, gid="kaplan_meier")
        start = _first_entry(rows)
        times = start + (rows.y.max() - start) * np.linspace(0, 1, _TIMES) ** _CROWDING
        draws = _average_survival(fitted, rows, times)
        lower, upper = np.quantile(draws, ends, axis=1)
        ax.fill_between(times, lower, upper, color=colour, alpha=0.18, lw=0, gid="band")
        (line,) = ax.plot(times, draws.mean(axis=1), color=colour, lw=2, gid="curve")
        canvas.legend[name] = line
    canvas.legend["Kaplan-Meier"] = Line2D([], [], color=GREY if by else BLUE, lw=0.9)
    label_survival_axes(ax, fitted, sample.block)
    canvas.note(sample.note)
    return canvas.finish(f"Bands hold {percent(interval)}. Each curve averages over its own rows.")


def draw_kaplan_meier(ax: Axes, rows: Block, times: Array, event: Any, **style: Any) -> Line2D:
    """The curve of these times and events, with the rows' own weights and times of entry."""
    entry = rows.known.get("entry", np.zeros(len(rows)))
    event_times, hazard = hazards(times, event, entry, rows.weights)
    surviving = np.cumprod([1, *(1 - hazard)])
    x = [_first_entry(rows), *event_times, times.max()]
    y = [*surviving, surviving[-1]]
    return ax.step(x, y, where="post", **style)[0]


def label_survival_axes(ax: Axes, fitted: FittedModel, rows: Block) -> None:
    """Name the axes and fit them to the curves, which are drawn first."""
    ax.set(xlabel=label(fitted.design.response), ylabel="share surviving")
    set_limits(ax.xaxis, _first_entry(rows), rows.y.max())
    lowest = ax.dataLim.ymin
    # Where most survive, an axis from 0 would press the curves against its top.
    set_limits(ax.yaxis, 0 if lowest < 0.5 else None, 1 + 0.02 * (1 - lowest))


def _first_entry(rows: Block) -> float:
    return float(np.min(rows.known.get("entry", 0)))


def _average_survival(fitted: FittedModel, rows: Block, times: Array) -> Array:
    """(time, draw): the share that survives to each time, of those who reach the first."""
    rows = rows[:: math.ceil(len(rows) / _MOST_AVERAGED_ROWS)]
    at_times = replace(thinned(fitted, _DRAWS), horizon=Horizon(tuple(times), listed=True))
    pieces = rows.split(at_times.piece)
    survivors = np.asarray(sum(piece.weights @ at_times.at(piece).mean() for piece in pieces))
    return survivors / survivors[0]


def _subsets(design: Design, sample: RowSample, by: str | None) -> _Subsets:
    if by is None:
        return {"model": np.arange(len(sample.block))}
    position_of(by, column_names(design), "variable")
    column = sample.frame[by]
    if column.nunique() <= _MOST_CURVES:
        return _by_value(design, by, column)
    if levels_of(design, by):
        raise InputError(f"{by} has {column.nunique():,} levels, and {_MOST_CURVES} curves fit.")
    return _by_third(design, by, column)


def _by_value(design: Design, by: str, column: pd.Series) -> _Subsets:
    places = column.groupby(column, observed=True).indices
    values = [level for level in levels_of(design, by) or () if level in places] or sorted(places)
    texts = spelt([shown(design, by, value) for value in values])
    return {f"{by} = {text}": places[value] for text, value in zip(texts, values, strict=True)}


def _by_third(design: Design, by: str, column: pd.Series) -> _Subsets:
    thirds = column.groupby(pd.qcut(column, 3, labels=False, duplicates="drop"))
    lows = spelt([shown(design, by, value) for value in thirds.min()], 4)
    highs = spelt([shown(design, by, value) for value in thirds.max()], 4)
    return {
        f"{by} {low} to {high}": third.index.to_numpy()
        for low, high, (_, third) in zip(lows, highs, thirds, strict=True)
    }
