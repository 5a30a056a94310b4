"""The values of one factor in some rows: as numbers, as labels, or as the codes of known levels.

These put `expressions.evaluate` to work, and give its faults the term's name and the row's place:

    Cannot compute log(g): column 'g' holds labels, and numbers are needed here.
    log(x) is infinite (-inf) at line 19 of sales.csv.

`state` is what the design's transforms have learnt.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.expressions import Column, Node, evaluate
from bayes_linear.inputs.formula.layout import Levels
from bayes_linear.inputs.formula.messages import cannot_compute, shortened
from bayes_linear.inputs.formula.terms import Factor
from bayes_linear.inputs.formula.transforms import State


def numbers(name: str, node: Node, selected: SelectedRows, state: Mapping[str, State]) -> Array:
    """The finite values of the term `name`: (n,), or (n, k) for a basis of k columns."""
    try:
        with np.errstate(all="ignore"):
            values = evaluate(node, selected, state)
    except ValueError as error:
        raise cannot_compute(name, error) from None
    if not values.ndim:
        values = np.full(len(selected), values)
    check_finite(name, values, selected)
    return values


def categories(
    name: str, node: Node, selected: SelectedRows, state: Mapping[str, State]
) -> pd.Categorical:
    """The values of a term that is used as labels. Each distinct number is then a label."""
    if isinstance(node, Column) and isinstance(selected.columns[node.name], pd.Categorical):
        return selected[node.name]
    codes, distinct = pd.factorize(numbers(name, node, selected, state) + 0.0)  # -0.0 becomes 0.0
    return pd.Categorical.from_codes(codes, distinct, validate=False)


def level_codes(
    factor: Factor, levels: Levels, selected: SelectedRows, state: Mapping[str, State]
) -> NDArray[np.intp]:
    """The position of each row's value among `levels`. Any other value is an error."""
    values = categories(factor.name, factor.node, selected, state)
    positions = {level: position for position, level in enumerate(levels)}
    of_categories = [positions.get(value, -1) for value in values.categories.tolist()]
    codes = np.array(of_categories, np.intp)[values.codes]
    if (codes < 0).any():
        row = int(codes.argmin())
        value = str(values[row]).removesuffix(".0")
        raise InputError(
            f"{factor.name} has the level {value!r} at {selected.where(row)}, which the model was "
            f"not built with. The known levels are {in_quotes(levels)}."
        )
    return codes


def check_finite(name: str, values: Array, selected: SelectedRows) -> None:
    """An error about the first row in which `values`, (n,) or (n, k), are not all finite."""
    finite = np.isfinite(values)
    if not finite.all():
        first = tuple(np.argwhere(~finite)[0])
        what = "undefined (NaN)" if np.isnan(values[first]) else f"infinite ({values[first]})"
        raise InputError(
            f"{shortened(name)} is {what} at {selected.where(first[0])}. "
            "Correct or remove such rows, or use a transform that suits their values."
        )
