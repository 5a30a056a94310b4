"""A response that is known only to lie between two ends, as an income in a bracket is.

The formula's response is the lower end, and `upper=` gives the other. An empty cell is an open end,
and equal ends are an exact value:

    low    high
    20     30       between 20 and 30
           20       at most 20
    50              above 50
    42     42       42

Under a transform, as in log(low) ~ x, the upper end goes through the same one.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.expressions import evaluate
from bayes_linear.inputs.formula.messages import cannot_compute
from bayes_linear.inputs.formula.spec import ModelSpec
from bayes_linear.inputs.formula.transforms import State


def read(
    spec: ModelSpec, selected: SelectedRows, state: Mapping[str, State]
) -> tuple[Array, Array]:
    """The lower and the upper end of each row. An open end is infinite."""
    assert spec.lower_end is not None
    response = spec.terms.response
    role = spec.support.ended_by
    as_upper = replace(selected, columns={spec.lower_end: selected.inputs[role]})
    low = _end(spec, selected, state, if_open=-np.inf)
    high = _end(spec, as_upper, state, if_open=np.inf)
    title = f"The upper end of {response.name}"
    selected.refuse(high < low, title, high, "It must not be below the lower end")
    rule = "One of its ends must be finite"
    selected.refuse(np.isinf(low) & np.isinf(high), response.name, low, rule)
    return low, high


def _end(
    spec: ModelSpec, selected: SelectedRows, state: Mapping[str, State], if_open: float
) -> Array:
    """The formula's response, of whatever stands in its column."""
    assert spec.lower_end is not None
    response = spec.terms.response
    try:
        with np.errstate(all="ignore"):
            values = evaluate(response.node, selected, state)
    except ValueError as error:
        raise cannot_compute(response.name, error) from None
    raw = selected[spec.lower_end]
    values = np.where(np.isnan(raw) | (raw == if_open), if_open, values)
    if np.isnan(values).any():
        row = int(np.isnan(values).argmax())
        raise InputError(
            f"{response.name} is undefined at {selected.where(row)}, where an end is "
            f"{raw[row]:g}. For an open end, leave the cell empty."
        )
    return values
