"""The share that survives as time passes: the model's, over Kaplan and Meier's."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayes_linear.arrays import Array
from bayes_linear.display import spelt
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.scenarios import levels_of
from bayes_linear.model.families.survival import Survival, hazards
from bayes_linear.plots import canvas, choose
from bayes_linear.plots.figures import BLUE, GREY, INK, SKY
from bayes_linear.posterior.diagnose.diagnostics import tails
from bayes_linear.posterior.effects.averages import shown
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.horizons import Horizon
from bayes_linear.posterior.subsets import thinned
from bayes_linear.posterior.validate.criticism import CHECKED_ROWS, replicated

_MOST_ROWS, _AVERAGED, _DRAWS = 200_000, 1500, 500
_STEPS, _MOST_CURVES, _REPLICATES = 60, 8, 50


def curves(
    fitted: FittedModel, given: canvas.Given, *, by: str | None = None, interval: float = 0.9
) -> Figure:
    """A curve for each value of the column `by`, or for each third of a number's values.

    It is the average over that value's own rows, as the Kaplan-Meier curve is.
    """
    ends = tails(interval)
    if not isinstance(fitted.problem.family, Survival):
        raise InputError('The survival plot is for survival models. Use "predictive".')
    sample = choose.Sample.of(fitted, _MOST_ROWS, "The survival plot")
    parts = _parts(fitted, sample, by)
    (frame, ax), legend = canvas.single(given, 5.8, 4.2), dict[str, Any]()
    colours = canvas.colours(len(parts)) if by else [BLUE]
    for (name, places), colour in zip(parts.items(), colours, strict=True):
        rows = sample.block[places]
        _steps(ax, rows, rows.y, rows.known["event"], color=colour, lw=0.9, gid="kaplan_meier")
        times = _start(rows) + (rows.y.max() - _start(rows)) * np.linspace(0, 1, _STEPS) ** 1.5
        share = _average(fitted, rows[:: -(-len(rows) // _AVERAGED)], times)
        ax.fill_between(times, *np.quantile(share, ends, axis=1), color=colour, alpha=0.18, lw=0)
        (legend[name],) = ax.plot(times, share.mean(axis=1), color=colour, lw=2, gid="curve")
    legend["Kaplan-Meier"] = Line2D([], [], color=GREY if by else BLUE, lw=0.9)
    _label(ax, fitted, sample.block)
    bands = f"Bands hold {100 * interval:g}%. Each curve averages over its own rows."
    return canvas.finish(frame, legend, bands, sample.note)


def replicates(fitted: FittedModel, given: canvas.Given, purpose: str, name: str) -> Figure:
    """The real Kaplan-Meier curve among those of simulated times, which are censored likewise."""
    simulated, rows, (_, upper), note = replicated(fitted, CHECKED_ROWS, _REPLICATES, purpose)
    (frame, ax), legend = canvas.single(given), dict[str, Any]()
    for y in simulated:
        legend[name] = _steps(ax, rows, y, y < upper, color=SKY, alpha=0.4, lw=1)
    legend["observed"] = _steps(ax, rows, rows.y, rows.known["event"], color=INK, lw=2)
    _label(ax, fitted, rows)
    return canvas.finish(frame, legend, "Each line is a Kaplan-Meier curve.", note)


def _parts(fitted: FittedModel, sample: choose.Sample, by: str | None) -> dict[str, Any]:
    """The places of each curve's rows, by its name."""
    if by is None:
        return {"model": np.arange(len(sample.block))}
    choose.position(by, choose.columns(fitted), "variable")
    column, design = sample.frame()[by], fitted.design
    if column.nunique() <= _MOST_CURVES:
        found = column.groupby(column, observed=True).indices
        order = [x for x in levels_of(design, by) or () if x in found] or sorted(found)
        texts = spelt([shown(design, by, value) for value in order])
        return {f"{by} = {text}": found[value] for text, value in zip(texts, order, strict=True)}
    if levels_of(design, by):
        raise InputError(f"{by} has {column.nunique():,} levels, and {_MOST_CURVES} curves fit.")
    thirds = column.groupby(pd.qcut(column, 3, labels=False, duplicates="drop"))
    lows, highs = (
        spelt([shown(design, by, x) for x in ends], 4) for ends in (thirds.min(), thirds.max())
    )
    each = zip(lows, highs, thirds, strict=True)
    return {f"{by} {low} to {high}": x.index.to_numpy() for low, high, (_, x) in each}


def _average(fitted: FittedModel, rows: Block, times: Array) -> Array:
    """(time, S), among those who reached the first time."""
    few = replace(thinned(fitted, _DRAWS), horizon=Horizon(tuple(times), listed=True))
    total = np.asarray(sum(part.weights @ few.at(part).mean() for part in rows.split(few.piece)))
    return total / total[0]


def _start(rows: Block) -> float:
    return float(np.min(rows.known.get("entry", 0)))


def _steps(ax: Axes, rows: Block, y: Array, event: Any, **style: Any) -> Any:
    times, shares = hazards(y, event, rows.known.get("entry", 0 * y), rows.weights)
    left = np.cumprod([1, *(1 - shares), 1])
    return ax.step([_start(rows), *times, y.max()], left, where="post", **style)[0]


def _label(ax: Axes, fitted: FittedModel, rows: Block) -> None:
    ax.set(xlabel=canvas.label(fitted.design.response), ylabel="share surviving")
    ax.set_xlim(_start(rows), rows.y.max())
    low = ax.dataLim.ymin
    ax.set_ylim(0 if low < 0.5 else None, 1 + 0.02 * (1 - low))
