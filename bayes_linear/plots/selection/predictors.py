"""A predictor along the horizontal axis, and the value at which another is held meanwhile."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_linear.arrays import Array
from bayes_linear.display import spelt
from bayes_linear.inputs.design.design import Design
from bayes_linear.plots.drawing.axes import name_axis
from bayes_linear.plots.drawing.text import label

JITTERED = " (points jittered)"  # ends the label of an axis along which points were moved

_JITTER = 0.25  # to either side of a level, where levels are 1 apart
_LETTERS_ACROSS = 45  # Levels with more letters than this among them are written upright.


class Placed(NamedTuple):
    """Where rows lie along an axis."""

    x: Array  # (row,). A row of level k is near k
    levels: list[Any]  # in the axis's order; none for a number


def column_names(design: Design) -> list[str]:
    """The columns that a prediction reads: the predictors, then those that name groups."""
    return [*design.variables, *design.spec.terms.ids]


def place_rows(ax: Axes, design: Design, name: str, column: pd.Series) -> Placed:
    """Label the horizontal axis for a column, and say where on it each row goes.

    A number with only two values is placed as labels are.
    """
    levels = list(design.levels.get(name, ()))
    if not levels and pd.api.types.is_numeric_dtype(column) and column.nunique() > 2:
        x = column.to_numpy(float)
        name_axis(ax.xaxis, name, design.schema.times.get(name), x)
        return Placed(x, [])

    levels = levels or sorted(column.unique())
    ticks = [label(text, width=20, lines=1) for text in spelt(levels, 10)]
    crowded = sum(map(len, ticks)) > _LETTERS_ACROSS
    ax.set_xlabel(label(name))
    ax.set_xticks(range(len(levels)), ticks, rotation=90 if crowded else 0)
    ax.tick_params(axis="x", labelsize=min(10, 300 / len(levels)))
    codes = pd.Index(levels, dtype=object).get_indexer(column.astype(object))
    jitter = np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(column))
    return Placed(codes + jitter, levels)


def typical_value(column: pd.Series, weights: Array | float = 1.0) -> Any:
    """The lower median of numbers, or the commonest of other values. Missing ones do not count.

    Either is a value that occurs in the column, since a number may stand for a category.
    """
    totals = pd.Series(weights, column.index).groupby(column, observed=True).sum()
    if totals.empty:
        return np.nan
    if pd.api.types.is_any_real_numeric_dtype(column):
        reaches_half = totals.cumsum() >= totals.sum() / 2
        return reaches_half.idxmax()
    return totals.idxmax()
