"""Estimates one above another, each with its interval, and with the numbers printed beside it.

`estimates` is always (line, 3): the estimate, then the lower and the upper end of its interval. A
reference level has NaN for the ends. Line k is at height k, and the first line is at the top.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection

from bayes_linear.arrays import Array
from bayes_linear.display import rounded
from bayes_linear.plots.drawing.axes import LOGARITHMIC, ratio_axis, set_limits
from bayes_linear.plots.drawing.canvas import Canvas, one_panel
from bayes_linear.plots.drawing.figures import BLUE, GREY, INK, SLATE
from bayes_linear.plots.drawing.text import label

MOST_LINES = 150  # which make a figure about a metre tall
_LINE_HEIGHT = 0.25  # inches
_LETTER_WIDTH = 0.065  # inches, in a line's label
_DIGIT_WIDTH = 5.8  # points, in the printed numbers


def labelled_lines(ax: Axes | None, labels: Sequence[str]) -> Canvas:
    """One panel with a line for each label, in a figure that is large enough for them."""
    names = [label(name, width=44, lines=1) for name in labels]
    width = 4.6 + _LETTER_WIDTH * max(map(len, names))
    height = 1.3 + _LINE_HEIGHT * len(names)
    canvas = one_panel(ax, width, height)
    ax = canvas.ax
    ax.set_yticks(range(len(names)), names, fontsize=9)
    set_limits(ax.yaxis, len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    if not canvas.borrowed:
        ax.locator_params(axis="x", nbins=5)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y", color="#EEEEEE")
    ax.set_axisbelow(True)
    return canvas


def draw_intervals(
    ax: Axes, estimates: Array, heights: Any = None, colour: Any = BLUE, **style: Any
) -> PathCollection:
    """A mark on a bar for each estimate, by default on its own line. `style` is for the marks."""
    if heights is None:
        heights = np.arange(len(estimates))
    centre, lower, upper = estimates.T
    ax.hlines(heights, lower, upper, colour, lw=1.4, gid="intervals")
    style = {"s": 26, "color": colour, "zorder": 3, "gid": "estimates"} | style
    return ax.scatter(centre, heights, **style)


def annotate_lines(
    ax: Axes, estimates: Array, name: str, null: float | None, *, ratios: bool
) -> None:
    """Name the axis, mark the `null` value of no effect, and print each line's numbers.

    Ratios get a logarithmic axis, if all are positive.
    """
    if null is not None:
        ax.axvline(null, color=GREY, lw=0.8, zorder=1, gid="null")
    if ratios and np.nanmin(estimates) > 0:
        ratio_axis(ax.xaxis)
        name += LOGARITHMIC
    ax.set_xlabel(label(name, 45))

    # Two columns to the right of the axes: the estimates flush right, then the intervals.
    texts = _printed(estimates, ratios=ratios)
    edge = 8 + _DIGIT_WIDTH * max(len(estimate) for estimate, _ in texts)
    style: dict[str, Any] = {
        "xycoords": ax.get_yaxis_transform(),
        "textcoords": "offset points",
        "va": "center",
        "size": 9,
    }
    for k, (estimate, interval) in enumerate(texts):
        ax.annotate(estimate, (1, k), (edge, 0), ha="right", color=INK, gid="printed", **style)
        ax.annotate(interval, (1, k), (edge + 6, 0), color=SLATE, gid="printed ends", **style)


def _printed(estimates: Array, *, ratios: bool) -> list[tuple[str, str]]:
    """Each line's estimate and interval as text, with a true minus sign."""
    lines = ([x.replace("-", "−") for x in line] for line in rounded(estimates, ratios=ratios))
    return [(centre, f"({lower} to {upper})" if lower else "") for centre, lower, upper in lines]
