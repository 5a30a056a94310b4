"""The jitter plot: the rows of two classes as points, in the plane of two columns."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayes_linear.errors import InputError, warn
from bayes_linear.metrics.labels import read_labels
from bayes_linear.plots.drawing.canvas import Canvas, one_panel
from bayes_linear.plots.drawing.figures import BLUE, ORANGE
from bayes_linear.plots.drawing.text import literal


def jitter(
    data: pd.DataFrame,
    x: Hashable,
    y: Hashable,
    label: Hashable = None,
    *,
    event: Hashable = None,
    amount: float = 0.3,
    seed: int | None = 0,
    ax: Axes | None = None,
) -> Figure:
    """A scatter plot of two columns, coloured by class, in which equal rows all show.

    Args:
        data: A pandas frame.
        x: The column along the horizontal axis.
        y: The column along the vertical axis.
        label: The column of the two classes. Without it all points have one colour.
        event: The class to draw as orange triangles. By default it is 1, True, or the later.
        amount: A column of whole numbers is moved at random by up to this much.
        seed: A whole number that decides those moves.
        ax: Matplotlib axes to draw on. By default there is a new figure.

    Example:
        >>> cancer = bl.datasets.load("breast_cancer")
        >>> figure = bl.plots.jitter(cancer, "clump_thickness", "size_uniformity", "diagnosis")
    """
    if not (isinstance(amount, Real) and 0 <= amount < np.inf):
        raise InputError(f"amount must be a number, 0 or more, not {amount!r}.")
    data = complete_rows(data, x, y, label)
    return draw_classes(ax, data, x, y, label, event, amount, seed).finish()


def complete_rows(data: pd.DataFrame, x: Hashable, y: Hashable, label: Hashable) -> pd.DataFrame:
    """The rows that can be drawn. It warns of any others."""
    if not isinstance(data, pd.DataFrame):
        raise InputError(f"data must be a pandas DataFrame, not {type(data).__name__}.")
    used = [x, y] if label is None else [x, y, label]
    require_columns(data, used)
    for name in (x, y):
        if not pd.api.types.is_numeric_dtype(data[name]) or np.isinf(data[name]).any():
            raise InputError(f"The column {name!r} must hold finite numbers to go on an axis.")
    complete = data.dropna(subset=used)
    if complete.empty:
        raise InputError(f"No row has values for all of {used}.")
    if len(complete) < len(data):
        warn(f"Rows with missing values are not drawn: {len(data) - len(complete)} of {len(data)}.")
    return complete


def require_columns(data: pd.DataFrame, names: list[Any]) -> None:
    for name in names:
        if not isinstance(name, Hashable):
            raise InputError(f"Pass the name of a column, not a {type(name).__name__}.")
        if list(data.columns).count(name) != 1:
            raise InputError(f"data needs one column named {name!r}. It has {list(data.columns)}.")


def draw_classes(
    ax: Axes | None,
    data: pd.DataFrame,
    x: Hashable,
    y: Hashable,
    label: Hashable,
    event: Hashable,
    amount: float = 0.3,
    seed: int | None = 0,
) -> Canvas:
    """A panel with the points of `jitter` in it, on which more may be drawn."""
    canvas = one_panel(ax, 5.8, 4.4)
    ax = canvas.ax
    rng = np.random.default_rng(seed)
    points = np.array(data[[x, y]], dtype=float)  # (row, 2)
    for k, (axis, name) in enumerate([(ax.xaxis, x), (ax.yaxis, y)]):
        axis.set_label_text(literal(name))
        if (points[:, k] == points[:, k].round()).all():
            points[:, k] += rng.uniform(-amount, amount, len(points))
            axis.set_major_locator(MaxNLocator(nbins="auto", steps=[1, 2, 5, 10], integer=True))

    style: dict[str, Any] = {"s": 14, "alpha": 0.55, "linewidths": 0, "gid": "rows"}
    if label is None:
        ax.scatter(*points.T, color=BLUE, **style)
        return canvas
    is_event, _ = read_labels(data[label], event, either=True)
    for rows, colour, marker in ((~is_event, BLUE, "o"), (is_event, ORANGE, "^")):
        if rows.any():
            name = str(data[label][rows].iloc[0])
            canvas.legend[name] = ax.scatter(*points[rows].T, color=colour, marker=marker, **style)
    return canvas
