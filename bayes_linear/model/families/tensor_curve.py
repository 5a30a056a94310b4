"""A curve's arithmetic as a PyTensor graph, for the PyMC form of a nonlinear model.

PyTensor takes the derivatives, so they are a second opinion on those of `inputs/formula/tape.py`.

Where a dose of 0 takes an operation through 0 or ∞, its gradient would be 0·∞, which is NaN. So
in such rows the operation's arguments are cut off from the gradient. Their values stay as they are.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from bayes_linear.inputs.formula.expressions import Constant, Node, Operation

# PyTensor's names, where they are not NumPy's.
_NAMES = {
    "Add": "add",
    "Sub": "sub",
    "Mult": "mul",
    "Div": "true_div",
    "FloorDiv": "floor_div",
    "Mod": "mod",
    "Pow": "power",
    "USub": "neg",
    "Lt": "lt",
    "LtE": "le",
    "Gt": "gt",
    "GtE": "ge",
    "Eq": "eq",
    "NotEq": "neq",
    "absolute": "abs",
    "round": "round_half_to_even",
}
# These pass a gradient on as it is, or not at all, so they make no NaN of their own.
_PLAIN = ("Add", "Sub", "USub", "UAdd", "minimum", "maximum", "clip", "where")
_STEEP_AT_ZERO = ("Pow", "power", "sqrt", "cbrt")
# PyMC rewrites `disconnected_grad` away before it differentiates, but rounding has no gradient
# either. Rounding to a multiple of 1/this changes no digit of a number from 1e-104 to 1e187.
_SHIFT = np.float64(2.0**400)


def as_tensor(node: Node, inputs: Mapping[Node, Any]) -> Any:
    """`inputs` has a tensor for each parameter and covariate."""
    import pytensor.tensor as pt

    if node in inputs:
        return inputs[node]
    if isinstance(node, Constant):
        return pt.constant(node.value, dtype="float64")
    assert isinstance(node, Operation)
    operation = _operation(node.name)
    arguments = [as_tensor(argument, inputs) for argument in node.arguments]
    if node.name in _PLAIN:
        return operation(*arguments)

    cut_off = [pt.floor(x * _SHIFT) / _SHIFT for x in arguments]
    value = pt.cast(operation(*cut_off), "float64")
    singular = reduce(pt.or_, map(pt.isinf, [*cut_off, value]), pt.isnan(value))
    if node.name in _STEEP_AT_ZERO:
        singular |= pt.eq(cut_off[0], 0)
    guarded = [
        x if isinstance(argument, Constant) else pt.where(singular, still, x)
        for argument, x, still in zip(node.arguments, arguments, cut_off, strict=True)
    ]
    return pt.cast(operation(*guarded), "float64")


def _operation(name: str) -> Callable[..., Any]:
    import pytensor.tensor as pt

    written_out: dict[str, Callable[..., Any]] = {
        "UAdd": lambda x: x,
        "BitAnd": pt.minimum,  # of conditions, which are 1 or 0
        "BitOr": pt.maximum,
        "Invert": lambda x: 1 - x,
        "cbrt": lambda x: pt.sign(x) * pt.abs(x) ** np.float64(1 / 3),
        "exp10": lambda x: np.float64(10) ** x,
        "logit": lambda x: pt.log(x) - pt.log1p(-x),
        "where": lambda condition, yes, no: pt.where(pt.neq(condition, 0), yes, no),
    }
    return written_out.get(name) or getattr(pt, _NAMES.get(name, name))
