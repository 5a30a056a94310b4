"""The data's rows as points."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_linear.arrays import Array
from bayes_linear.display import spelt
from bayes_linear.plots import canvas
from bayes_linear.plots.canvas import label
from bayes_linear.plots.figures import INK
from bayes_linear.posterior.fitted import FittedModel

JITTERED = " (points jittered)"


def place(ax: Axes, fitted: FittedModel, name: str, column: pd.Series) -> tuple[Array, list[Any]]:
    """Label the horizontal axis for a column. Gives each row's place on it, and any levels."""
    ax.set_xlabel(label(name))
    levels = list(fitted.design.levels.get(name, ()))
    if not levels and pd.api.types.is_numeric_dtype(column) and column.nunique() > 2:
        x = column.to_numpy(float)
        canvas.name_axis(ax.xaxis, name, fitted.design.schema.times.get(name), x)
        return x, []
    levels = levels or sorted(column.unique())
    names = [label(text, 20, 1) for text in spelt(levels, 10)]
    ax.set_xticks(range(len(levels)), names, rotation=90 * (sum(map(len, names)) > 45))
    ax.tick_params(axis="x", labelsize=min(10, 300 / len(levels)))
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(column))
    return pd.Index(levels, dtype=object).get_indexer(column.astype(object)) + jitter, levels


def scatter(ax: Axes, x: Array, y: Array, colour: Any = INK) -> Any:
    """Rows as points, the fainter the more of them there are."""
    size, alpha = (16, 0.7) if len(x) <= 100 else (9, 0.4) if len(x) <= 1000 else (6, 0.25)
    return ax.scatter(x, y, size, color=colour, alpha=alpha, lw=0, rasterized=True, gid="rows")
