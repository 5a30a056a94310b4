"""Precision and recall along the threshold, as `metrics.precision_recall_curve` has them.

A row is flagged when its score is at or above the threshold. Precision is the share of the flagged
rows that are events, and recall is the share of the events that are flagged.
"""

from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike, NDArray

from bayes_linear.arrays import Array
from bayes_linear.metrics.labels import read_labels, read_scores
from bayes_linear.metrics.rates import tabulate, threshold_counts
from bayes_linear.plots.drawing.axes import set_limits
from bayes_linear.plots.drawing.canvas import one_panel
from bayes_linear.plots.drawing.figures import BLUE, GREY, INK, ORANGE
from bayes_linear.plots.drawing.text import literal, percent

_STEPS = 2000  # More cannot be seen, and their intervals are slow to compute.


def precision_recall(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    event: Hashable = None,
    threshold: float | None = None,
    interval: float = 0.9,
    ax: Axes | None = None,
) -> Figure:
    """Draw precision and recall against the threshold, with credible bands.

    Args:
        y: Each row's true label, which is one of two.
        scores: A number for each row that is higher for the event, such as its probability.
        event: The label that counts as positive. By default it is 1, True, or the later.
        threshold: A threshold to mark with a line.
        interval: The probability that each band holds.
        ax: Matplotlib axes to draw on. By default there is a new figure.

    Example:
        >>> cancer = bl.datasets.load("breast_cancer")
        >>> figure = bl.plots.precision_recall(cancer["diagnosis"], cancer["size_uniformity"])
    """
    _, event = read_labels(y, event)
    thresholds, true_positives, false_positives = threshold_counts(*read_scores(y, scores, event))
    steps = _visible_steps(thresholds)
    curve = tabulate(thresholds[steps], true_positives[steps], false_positives[steps], interval)

    canvas = one_panel(ax)
    ax = canvas.ax
    x = curve["threshold"]
    for name, colour in (("precision", BLUE), ("recall", ORANGE)):
        # A threshold between two scores acts as the higher of them does. The curve's thresholds
        # rise, so each value holds over the stretch before it: "pre".
        (canvas.legend[name],) = ax.step(x, curve[name], where="pre", color=colour, gid=name)
        lower, upper = curve[f"{name}_lower"], curve[f"{name}_upper"]
        ax.fill_between(x, lower, upper, step="pre", color=colour, alpha=0.18, lw=0, gid="band")
    canvas.legend[f"{percent(interval)} interval"] = Patch(color=GREY, alpha=0.3)
    if threshold is not None:
        line = ax.axvline(threshold, color=INK, ls="--", lw=1, gid="threshold")
        canvas.legend[f"at {threshold:.3g}"] = line
    ax.set(xlabel="threshold", ylabel=literal(f"rate for the event {event}"))
    set_limits(ax.yaxis, 0, 1.02)
    return canvas.finish()


def _visible_steps(thresholds: Array) -> NDArray[np.intp]:
    """Which of the falling thresholds to draw: some evenly by rank, and some along the axis."""
    by_rank = np.linspace(0, len(thresholds) - 1, _STEPS).round().astype(int)
    rising = -thresholds
    by_value = rising.searchsorted(np.linspace(rising[0], rising[-1], _STEPS))
    return np.union1d(by_rank, by_value)
