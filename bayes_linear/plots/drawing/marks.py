"""Marks that several plots draw: rows as points, a density, and the diagonal."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.lines import Line2D

from bayes_linear.arrays import Array
from bayes_linear.plots.drawing.figures import GREY, INK, ORANGE


def draw_rows(ax: Axes, x: Array, y: Array, colour: Any = INK) -> PathCollection:
    """Rows as points, which are smaller and fainter the more of them there are."""
    if len(x) <= 100:
        size, alpha = 16, 0.7
    elif len(x) <= 1000:
        size, alpha = 9, 0.4
    else:
        size, alpha = 6, 0.25
    # As pixels, since thousands of shapes would swell a vector image.
    return ax.scatter(x, y, size, color=colour, alpha=alpha, lw=0, rasterized=True, gid="rows")


def draw_outside(ax: Axes, x: Array, y: Array) -> PathCollection:
    """Pick out the points that lie outside their band."""
    return ax.scatter(x, y, 22, ORANGE, marker="D", zorder=4, clip_on=False, gid="outside")


def draw_density(ax: Axes, values: Array, colour: Any, shade: float = 0, **style: Any) -> Line2D:
    """ArviZ's kernel density estimate of all the values, over their range.

    `shade` is the opacity of the area under it.
    """
    from arviz_stats.base import array_stats  # which is slow to load, and few plots need

    x, density, _ = array_stats.kde(values.ravel())
    if shade:
        ax.fill_between(x, density, color=colour, alpha=shade, lw=0)
    return ax.plot(x, density, color=colour, **style)[0]


def draw_diagonal(ax: Axes, low: float, high: float) -> Line2D:
    """The line y = x."""
    return ax.plot([low, high], [low, high], color=GREY, ls="--", lw=1, gid="diagonal")[0]
