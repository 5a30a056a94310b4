"""Plots of a response with several levels, and of how well labels are told apart."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayes_linear.arrays import Array
from bayes_linear.metrics.ranking import area, weighted_roc
from bayes_linear.plots import canvas, choose
from bayes_linear.plots.figures import BLUE, GREY, INK, SKY
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.validate import validation
from bayes_linear.posterior.validate.criticism import CHECKED_ROWS, replicated

MOST_PANELS = 12
_FEWEST_ROWS, _MOST_STEPS = 5, 2000


def panels(fitted: FittedModel, given: canvas.Given) -> tuple[canvas.Frame, list[Axes], str]:
    """One for each level, as far as there is room."""
    shown = fitted.levels[:MOST_PANELS]
    frame, axes = canvas.grid(given, [f"{fitted.design.response} = {level}" for level in shown])
    some = len(shown) < len(fitted.levels)
    return frame, axes, f"The first {len(shown)} of {len(fitted.levels)} levels." * some


def predictive(fitted: FittedModel, given: canvas.Given) -> Figure:
    simulated, rows, _, note = replicated(fitted, CHECKED_ROWS, 1000, "The predictive plot")
    observed = rows.y
    frame, axes, some = panels(fitted, given)
    for k, ax in enumerate(axes):
        legend = events(ax, simulated == k, observed == k, 5)
        ax.set_xlabel("")
    axis = "The share of each level in equal groups of rows, from the least to the most likely."
    return canvas.finish(frame, legend, axis, some, note)


def events(ax: Axes, simulated: Any, observed: Any, most: int = 10) -> canvas.Legend:
    """The share of events in groups of rows. An intercept always gets the overall share right."""
    # Data sets that helped to rank the rows would favour that ranking, so they are not shown.
    ranking, shown = np.array_split(simulated, 2)
    count = min(most, len(observed) // _FEWEST_ROWS)
    groups = np.array_split(np.argsort(ranking.mean(axis=0), kind="stable"), count)
    low, high = np.quantile([shown[:, rows].mean(axis=1) for rows in groups], [0.05, 0.95], axis=1)
    at = np.arange(1, count + 1)
    ax.set(xticks=at, xlabel="equal groups of rows, from least to most likely")
    return {
        "observed": ax.scatter(at, [observed[rows].mean() for rows in groups], 22, INK, zorder=3),
        "90% of simulated data sets": ax.vlines(at, low, high, color=SKY, alpha=0.7, lw=12),
    }


def calibration(fitted: FittedModel, given: canvas.Given, where: str) -> Figure:
    table, (frame, axes, some) = validation.calibration(fitted, 8), panels(fitted, given)
    for level, ax in zip(fitted.levels, axes, strict=False):
        own = table.loc[level]
        top = max(own["upper"].max(), own["predicted"].max())
        legend: canvas.Legend = {
            "observed": ax.scatter(own["predicted"], own["observed"], 16, INK, zorder=3),
            "90% interval": ax.vlines(own["predicted"], own["lower"], own["upper"], BLUE, lw=1.2),
            "if calibrated": ax.plot([0, top], [0, top], color=GREY, ls="--", lw=1)[0],
        }
    axis = "How often each level occurred, against its predicted probability."
    return canvas.finish(frame, legend, axis, where, some)


def roc(fitted: FittedModel, given: canvas.Given, *, over: Any = None) -> Figure:
    """True against false positives as the threshold falls; for several levels, each against all."""
    found = validation.Probabilities.of(validation.on_other_rows(fitted, over), "The ROC plot")
    (frame, ax), legend = canvas.single(given, 5.4, 5.0), dict[str, Any]()
    names = fitted.levels[:MOST_PANELS] or [choose.response(fitted)]
    for name, each, colour in zip(names, found.each(), canvas.colours(len(names)), strict=False):
        curve = weighted_roc(*each)
        steps = curve.iloc[np.unique(np.linspace(0, len(curve) - 1, _MOST_STEPS).astype(int))]
        rates: list[Array] = [
            steps[f"{kind}_positive_rate"].to_numpy() for kind in ("false", "true")
        ]
        (legend[f"{name}: AUC {area(curve):.3f}"],) = ax.plot(*rates, color=colour, gid="roc")
    ax.plot([0, 1], [0, 1], color=GREY, ls="--", lw=1)
    legend["chance"] = Line2D([], [], color=GREY, ls="--", lw=1)
    ax.set(xlabel="false positive rate", ylabel="true positive rate", aspect="equal")
    return canvas.finish(frame, legend, rows_note(over))


def rows_note(over: Any) -> str:
    return "On the training rows; over= takes others." if over is None else "On the rows given."
