"""A predictor along the horizontal axis, and the value at which another is held meanwhile."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_linear.arrays import Array
from bayes_linear.display import spelt
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.formula.expressions import Column, Constant, Node, Operation, children
from bayes_linear.plots.drawing.axes import logarithmic_x, name_axis, tick_levels, whole_ticks
from bayes_linear.plots.drawing.text import label
from bayes_linear.posterior.effects.reference_grid import shown

JITTERED = " (points jittered)"  # ends the label of an axis along which points were moved

_JITTER = 0.25  # to either side of a level, where levels are 1 apart


class Placed(NamedTuple):
    """Where rows lie along an axis."""

    x: Array  # (row,). A row of level k is near k
    levels: list[Any]  # in the axis's order; none for a number
    log_from: float | None = None  # the value from which the axis is logarithmic, if it is


def column_names(design: Design) -> list[str]:
    """The columns that a prediction reads: the predictors, then those that name groups."""
    return [*design.variables, *design.spec.terms.ids]


def settings(design: Design, values: Mapping[str, Any]) -> list[str]:
    """Some columns' values as the user knows them, such as "day = 2024-03-01"."""
    return [f"{name} = {spelt([shown(design, name, x)], 10)[0]}" for name, x in values.items()]


def place_rows(ax: Axes, design: Design, name: str, column: pd.Series) -> Placed:
    """Label the horizontal axis for a column, and say where on it each row goes.

    A number with only two values is placed as labels are.
    """
    levels = list(design.levels.get(name, ()))
    if not levels and pd.api.types.is_numeric_dtype(column) and column.nunique() > 2:
        x = column.to_numpy(float)
        whole_ticks(ax.xaxis, x)
        name_axis(ax.xaxis, name, design.schema.times.get(name), x)
        return Placed(x, [], follow_logarithm(ax, design, name, x))

    levels = levels or sorted(column.unique())
    ax.set_xlabel(label(name))
    tick_levels(ax, spelt([shown(design, name, level) for level in levels], 10))
    codes = pd.Index(levels, dtype=object).get_indexer(column.astype(object))
    jitter = np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(column))
    return Placed(codes + jitter, levels)


def follow_logarithm(ax: Axes, design: Design, name: str, x: Array) -> float | None:
    """Make the named horizontal axis logarithmic, if the model reads only the column's logarithm.

    Returns the value from which it is so. That is the least x above 0, or for log(x + c) at least
    c, below which that logarithm is nearly a line.
    """
    terms = design.spec.terms
    factors = [*terms.factors, *filter(None, [terms.curve])]
    shifts = [shift for factor in factors for shift in _shifts(factor.node, name)]
    if not shifts or np.isnan(shifts).any() or name in design.schema.times or x.min() < 0:
        return None
    start = float(max(*shifts, x[x > 0].min()))
    if start >= x.max():
        return None
    ax.set_xlabel(ax.get_xlabel() + logarithmic_x(ax, x, start))
    return start


def _shifts(node: Node, name: str) -> list[float]:
    """For each use of the column x: c if it is in log(x + c), and NaN if it is in no such form.

    A factor or a divisor within the logarithm, as in log(dose / ed50), only moves the axis along.
    """
    x = Column(name)
    match node:
        case Column():
            return [np.nan] if node == x else []
        case Operation("log1p", (argument,)) if argument == x:
            return [1.0]
        case Operation("log" | "log2" | "log10", (argument,)):
            match argument:
                case Column() if argument == x:
                    return [0.0]
                case Operation("Mult" | "Div", (a, b)) if x in (a, b):
                    return [0.0, *_shifts(b if a == x else a, name)]
                case Operation("Add", (a, Constant(c)) | (Constant(c), a)) if a == x:
                    return [c]
    return [shift for child in children(node) for shift in _shifts(child, name)]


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
