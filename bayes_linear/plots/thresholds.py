"""Precision and recall along the threshold."""

from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike, NDArray

from bayes_linear.arrays import Array
from bayes_linear.metrics.labels import read_labels, read_scores
from bayes_linear.metrics.rates import tabulate, threshold_counts
from bayes_linear.plots.figures import BLUE, GREY, INK, ORANGE, figure_and_axes, literal
from bayes_linear.plots.points import Legend, add_legend


def precision_recall(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    event: Hashable = None,
    threshold: float | None = None,
    interval: float = 0.9,
    ax: Axes | None = None,
) -> Figure:
    """Precision and recall against the threshold, with credible bands; `threshold` is marked."""
    _, event = read_labels(y, event)
    thresholds, tp, fp = threshold_counts(*read_scores(y, scores, event))
    # More steps than this cannot be seen, and their intervals are slow to compute.
    steps = _visible(-thresholds, 2000)
    curve = tabulate(thresholds[steps], tp[steps], fp[steps], interval)
    figure, ax = figure_and_axes(ax, 6.8, 3.6)
    legend: Legend = []
    for name, colour in (("precision", BLUE), ("recall", ORANGE)):
        # A threshold between two scores acts as the higher of them does: hence "pre".
        (line,) = ax.step(curve["threshold"], curve[name], where="pre", color=colour)
        band = curve[f"{name}_lower"], curve[f"{name}_upper"]
        ax.fill_between(curve["threshold"], *band, step="pre", color=colour, alpha=0.18, lw=0)
        legend.append((line, name))
    legend.append((Patch(color=GREY, alpha=0.3), f"{100 * interval:g}% interval"))
    if threshold is not None:
        legend.append((ax.axvline(threshold, color=INK, ls="--", lw=1), f"at {threshold:.3g}"))
    ax.set(xlabel="threshold", ylim=(0, 1.02))
    ax.set_ylabel(literal(f"rate for the event {event}"))
    add_legend(ax, legend)
    return figure


def _visible(thresholds: Array, most: int) -> NDArray[np.intp]:
    """Positions of the rising steps to draw: spread evenly by rank, and also along the axis."""
    by_rank = np.linspace(0, len(thresholds) - 1, most).round().astype(int)
    by_value = thresholds.searchsorted(np.linspace(thresholds[0], thresholds[-1], most))
    return np.union1d(by_rank, by_value)
