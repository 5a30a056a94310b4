"""The survival plot: the share that survives as time passes, by the model and by counting.

The count is Kaplan and Meier's, or one of its relatives in `life_table.py`. The model's curve is
the average of S(t | x) over the same people, where S(t | x) is the chance that a person with
predictors x survives to t. The two should agree. With competing causes, both are of each cause's
cumulative incidence instead.

Both begin at the first time of entry, which is 0 unless rows entered late. As in a journal, a mark
shows where someone was censored, and the numbers at risk stand under the axis.
"""

import math
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.display import spelt
from bayes_linear.errors import InputError
from bayes_linear.inputs.design import subjects
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.scenarios import levels_of
from bayes_linear.model.families.survival.base import Survival
from bayes_linear.model.families.survival.life_table import LifeTable
from bayes_linear.plots.drawing.axes import set_limits
from bayes_linear.plots.drawing.canvas import one_panel
from bayes_linear.plots.drawing.figures import GREY, SLATE, colours
from bayes_linear.plots.drawing.text import label, percent
from bayes_linear.plots.selection.parameters import position_of
from bayes_linear.plots.selection.predictors import column_names
from bayes_linear.plots.selection.rows import RowSample, sample_rows
from bayes_linear.posterior.effects.reference_grid import shown
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.horizons import Horizon
from bayes_linear.posterior.intervals import tails
from bayes_linear.posterior.subsets import thinned

# Counting is cheap, but the model's curve costs people × draws × times. These trade its Monte Carlo
# error against the wait.
_MOST_COUNTED_ROWS = 200_000
_MOST_AVERAGED = 1500
_DRAWS = 500
_TIMES = 60

_CROWDING = 1.5  # The times go as this power of an even grid, since a curve bends most early on.
_MOST_CURVES = 8  # that can be told apart by colour
_MOST_MARKS = 120  # along a curve. More would run together
_DASHES = ("-", "--", ":", "-.")  # for the causes, where colour is for the levels
_LINE = 11.5  # points between the lines of the numbers at risk

type _Subsets = dict[str, NDArray[np.intp]]  # the places of each curve's people, by its name


def survival(
    fitted: FittedModel, ax: Axes | None, *, by: str | None = None, interval: float = 0.9
) -> Figure:
    """A pair of curves for each value of the column `by`, or for each third of a number's rows.

    A person with several rows goes by the value in their first.
    """
    ends = tails(interval)
    family = fitted.problem.family
    if not isinstance(family, Survival):
        raise InputError('The survival plot is for survival models. Use "predictive".')
    sample = sample_rows(fitted, _MOST_COUNTED_ROWS, "The survival plot")
    subjects.require_one_row_each(fitted.design, sample.source, "the survival plot")
    groups = _paths_by_subset(fitted.design, sample, by)
    canvas = one_panel(ax, 5.8, 4.4 + len(groups) * _LINE / 72)
    ax = canvas.ax
    causes = family.causes or ("",)
    palette = colours(len(groups) if by else len(causes))
    for place, (name, rows) in enumerate(groups.items()):
        table = LifeTable.of_rows(rows, len(causes))
        times, draws = _average_curves(fitted, rows, family.causes)
        for k, (cause, dashes) in enumerate(zip(causes, cycle(_DASHES if by else "-"))):
            style = {"color": palette[place if by else k], "ls": dashes}
            counted = draw_count(ax, rows, table, k, lw=0.9, gid="kaplan_meier", **style)
            _mark_censoring(ax, rows, counted)
            lower, upper = np.quantile(draws[:, k], ends, axis=1)
            ax.fill_between(times, lower, upper, color=style["color"], alpha=0.18, lw=0, gid="band")
            (line,) = ax.plot(times, draws[:, k].mean(axis=1), lw=2, gid="curve", **style)
            canvas.legend[", ".join(filter(None, [cause, name])) or "model"] = line
    colour = GREY if by or family.causes else palette[0]
    canvas.legend[name_of_count(fitted)] = Line2D([], [], color=colour, lw=0.9)
    label_survival_axes(ax, fitted, sample.block)
    _write_numbers_at_risk(ax, groups, palette if by else [SLATE])
    canvas.note(sample.note)
    whom = "people" if fitted.design.spec.subject else "rows"
    return canvas.finish(
        f"Bands hold {percent(interval)}. Each curve averages over its own {whom}. "
        "Ticks mark censoring.",
        clear=_LINE * (len(groups) + 1),
    )


def name_of_count(fitted: FittedModel) -> str:
    family = fitted.problem.family
    assert isinstance(family, Survival)
    if family.causes:
        return "Aalen-Johansen"
    return "Turnbull" if fitted.design.spec.lower_end else "Kaplan-Meier"


def draw_count(ax: Axes, rows: Block, table: LifeTable, cause: int, **style: Any) -> Line2D:
    """The steps of the table's survival, or if it has several causes of this one's incidence."""
    has_causes = len(table.events) > 1
    curve = table.incidence[cause] if has_causes else table.survival
    steps = np.flatnonzero(table.events[cause])
    x = [_first_entry(rows), *table.times[steps], table.times[-1]]
    y = [0.0 if has_causes else 1.0, *curve[steps], curve[-1]]
    return ax.step(x, y, where="post", **style)[0]


def _mark_censoring(ax: Axes, rows: Block, counted: Line2D) -> None:
    times = np.unique(rows.y[(rows.known["event"] == 0) & np.isinf(rows.known["stop"])])
    if len(times) > _MOST_MARKS:
        _, firsts = np.unique(times // (np.ptp(times) / _MOST_MARKS), return_index=True)
        times = times[firsts]
    x, y = np.transpose(counted.get_xydata())
    heights = y[np.searchsorted(x, times, "right") - 1]
    ax.scatter(times, heights, 26, counted.get_color(), marker="|", lw=0.9, gid="censored")


def _write_numbers_at_risk(ax: Axes, groups: dict[str, Block], palette: Any) -> None:
    """A line for each group, under the ticks, of those who had entered and had not yet left."""
    start, end = ax.get_xlim()
    if ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 3, 5, 6, 10]))
    ticks = [t for t in ax.get_xticks() if start <= t <= end]

    def write(text: str, x: float, line: int, left: float = 0, **style: Any) -> None:
        below_name: Any = ("data", ax.xaxis.label)
        place = {"xycoords": below_name, "textcoords": "offset points", "annotation_clip": False}
        ax.annotate(text, (x, 0), (-left, -1 - _LINE * line), va="top", size=8, **place, **style)

    write("Number at risk", start, 0, 12, color=SLATE, weight="bold")
    for line, ((name, rows), colour) in enumerate(zip(groups.items(), palette, strict=True), 1):
        value = name.rpartition(" = ")[2]
        short = value if any(map(str.isalpha, value)) else name  # a number would pass for a count
        write(label(short, 16, lines=1), start, line, 22, ha="right", color=colour)
        entry = subjects.entries(rows)
        for t in ticks:
            has_entered = (entry < t) | ((entry == t) & rows.known["is_first"])
            count = rows.weights @ (has_entered & (t <= rows.y))
            write(f"{count:,.0f}", t, line, ha="center", color=colour, gid="at_risk")


def label_survival_axes(ax: Axes, fitted: FittedModel, rows: Block) -> None:
    """Name the axes and fit them to the curves, which are drawn first."""
    spec = fitted.design.spec
    ax.set_xlabel("time" if spec.lower_end else label(fitted.design.response))
    set_limits(ax.xaxis, _first_entry(rows), rows.y.max())
    if len(spec.support.conditions) > 1:
        ax.set_ylabel("cumulative incidence")
        set_limits(ax.yaxis, 0, None)
        return
    ax.set_ylabel("share surviving")
    lowest = ax.dataLim.ymin
    # Where most survive, an axis from 0 would press the curves against its top.
    set_limits(ax.yaxis, 0 if lowest < 0.5 else None, 1 + 0.02 * (1 - lowest))


def _first_entry(rows: Block) -> float:
    return float(subjects.entries(rows).min())


def _average_curves(
    fitted: FittedModel, rows: Block, causes: tuple[str, ...]
) -> tuple[Array, Array]:
    """Some times; and the average at each, (time, cause, draw), of those who reach the first.

    The times are even in part, and in part follow the events, so that a step in the curve shows.
    """
    start = _first_entry(rows)
    grid = np.linspace(0, 1, _TIMES // 2)
    events = np.append(rows.y[rows.known["event"] > 0], start)
    times = np.union1d(start + (rows.y.max() - start) * grid**_CROWDING, np.quantile(events, grid))

    person = subjects.person_of_row(rows)
    rows = rows[np.flatnonzero(person % math.ceil((person[-1] + 1) / _MOST_AVERAGED) == 0)]
    rows = replace(rows, known={**rows.known, "start": np.maximum(rows.known["start"], start)})
    weights = rows.weights * rows.known["is_first"]
    horizon = Horizon(tuple(times), listed=True, causes=causes)
    at_times = replace(thinned(fitted, _DRAWS), horizon=horizon)
    pieces = subjects.pieces(rows, at_times.piece)
    total = np.asarray(sum(weights[piece] @ at_times.at(rows[piece]).mean() for piece in pieces))
    return times, total.reshape(len(times), max(len(causes), 1), -1) / weights.sum()


def _paths_by_subset(design: Design, sample: RowSample, by: str | None) -> dict[str, Block]:
    """Each curve's rows, as people's paths. Without a subject, each row is a person."""
    name = design.spec.subject
    people = subjects.Subjects.of(sample.frame[name] if name else range(len(sample.block)))
    order = people.in_turn(sample.block)
    paths = subjects.as_paths(sample.block[order], people.codes[order])
    if by is None:
        return {"": paths}
    position_of(by, column_names(design), "variable")
    firsts = order[subjects.first_rows(paths)]
    subsets = _subsets(design, by, sample.frame[by].iloc[firsts].reset_index(drop=True))
    person = subjects.person_of_row(paths)
    return {key: paths[np.flatnonzero(np.isin(person, own))] for key, own in subsets.items()}


def _subsets(design: Design, by: str, column: pd.Series) -> _Subsets:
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
