"""The derivative of the design with respect to one raw column, by the chain rule.

No one step size would serve differences of whole terms: log(x) near 0 needs a tiny one, which
center(x) in the same model would lose to rounding.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.expressions import (
    Column,
    Learned,
    Node,
    Operation,
    children,
    columns_in,
    evaluate,
    is_condition,
)
from bayes_linear.inputs.formula.layout import Layout, Part
from bayes_linear.inputs.formula.transforms import Scale, Spline, State, Transform

_STEPS = ("sign", "floor", "ceil", "round", "FloorDiv")

# The partial derivative in each argument. At a corner it is the average of the two sides.
_PARTIALS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "log": lambda x: (1 / x,),
    "log2": lambda x: (1 / (x * np.log(2)),),
    "log10": lambda x: (1 / (x * np.log(10)),),
    "log1p": lambda x: (1 / (1 + x),),
    "logit": lambda x: (1 / (x * (1 - x)),),
    "exp2": lambda x: (np.exp2(x) * np.log(2),),
    "exp10": lambda x: (10.0**x * np.log(10),),
    "sqrt": lambda x: (0.5 / np.sqrt(x),),
    "cbrt": lambda x: (1 / (3 * np.cbrt(x) ** 2),),
    "square": lambda x: (2 * x,),
    "sin": lambda x: (np.cos(x),),
    "cos": lambda x: (-np.sin(x),),
    "tan": lambda x: (np.cos(x) ** -2,),
    "arcsin": lambda x: ((1 - x**2) ** -0.5,),
    "arccos": lambda x: (-((1 - x**2) ** -0.5),),
    "arctan": lambda x: (1 / (1 + x**2),),
    "sinh": lambda x: (np.cosh(x),),
    "cosh": lambda x: (np.sinh(x),),
    "tanh": lambda x: (np.cosh(x) ** -2,),
    "arcsinh": lambda x: ((x**2 + 1) ** -0.5,),
    "arccosh": lambda x: ((x**2 - 1) ** -0.5,),
    "arctanh": lambda x: (1 / (1 - x**2),),
    "minimum": lambda a, b: (_above(b, a), _above(a, b)),
    "maximum": lambda a, b: (_above(a, b), _above(b, a)),
    "clip": lambda x, a, b: (
        _above(x, a) * _above(b, x),
        _above(a, x) * _above(b, a),
        _above(np.maximum(x, a), b),
    ),
    "where": lambda condition, a, b: (0, condition != 0, condition == 0),
    "Add": lambda a, b: (1, 1),
    "Sub": lambda a, b: (1, -1),
    "Mult": lambda a, b: (b, a),
    "Div": lambda a, b: (1 / b, -a / b**2),
    "Mod": lambda a, b: (1, -(a // b)),
    "USub": lambda x: (-1,),
    "UAdd": lambda x: (1,),
    **dict.fromkeys(("exp", "expm1"), lambda x: (np.exp(x),)),
    **dict.fromkeys(("abs", "absolute"), lambda x: (np.sign(x),)),
    **dict.fromkeys(("power", "Pow"), lambda a, b: (b * a ** (b - 1), a**b * np.log(a))),
}


def layout_slope(
    layout: Layout, state: Mapping[str, State], selected: SelectedRows, variable: str
) -> Array:
    n, blocks = len(selected), []

    def columns(part: Part, values: Any) -> Array:
        return np.column_stack([part.column(values, j) for j in range(len(part.names))])

    def moved(part: Part) -> Array:
        return columns(part, slope(part.factor.node, variable, selected, state))

    with np.errstate(all="ignore"):
        for parts in layout.products:
            block = np.zeros((n, np.prod([len(part.names) for part in parts], dtype=int)))
            for part in parts:
                if part.levels is None and moves(part.factor.node, variable):
                    factors = (
                        moved(p) if p is part else columns(p, p.read(selected, state))
                        for p in parts
                    )
                    block += reduce(_crossed, factors)
            blocks.append(block)
    return np.hstack(blocks)


def slope(node: Node, variable: str, selected: SelectedRows, state: Mapping[str, State]) -> Any:
    """The derivative of `evaluate(node, ...)`, in its shape; a plain 0 if it never `moves`."""
    if not moves(node, variable):
        return 0.0
    if isinstance(node, Column):
        return np.ones(len(selected))
    inner = [slope(child, variable, selected, state) for child in children(node)]
    values = [evaluate(child, selected, state) for child in children(node)]
    if isinstance(node, Learned):
        return (_learned(node.transform, values[0], state.get(node.text, ())).T * inner[0]).T
    assert isinstance(node, Operation)
    # A branch that is not taken, or an argument that stays put, may be undefined without harm.
    pairs = zip(_PARTIALS[node.name](*values), inner, strict=True)
    return sum(np.where((outer == 0) | (step == 0), 0.0, outer * step) for outer, step in pairs)


def moves(node: Node, variable: str) -> bool:
    """Whether `node` depends on the variable other than by steps."""
    if isinstance(node, Column):
        return node.name == variable
    return not _is_step(node) and any(moves(child, variable) for child in children(node))


def jumps(node: Node, variable: str) -> bool:
    """Whether `node` may jump as the variable changes."""
    if _is_step(node) or (isinstance(node, Operation) and node.name == "Mod"):
        return variable in columns_in(node)
    return any(jumps(child, variable) for child in children(node))


def _is_step(node: Node) -> bool:
    if isinstance(node, Learned):
        return isinstance(node.transform, Spline) and node.transform.degree == 0
    return is_condition(node) or (isinstance(node, Operation) and node.name in _STEPS)


def _learned(transform: Transform, x: Array, state: State) -> Array:
    if isinstance(transform, Scale):
        return np.full_like(x, 1 / state[1])
    if not isinstance(transform, Spline):
        # Complex-step differentiation, which is exact for a polynomial.
        tiny = 1e-20 * (np.abs(x).max() or 1.0)
        nudged: Any = x + 1j * tiny
        return transform.apply(nudged, state).imag / tiny
    return transform.slopes(x, state)


def _crossed(a: Array, b: Array) -> Array:
    """Every column of `a` times every column of `b`, with `a`'s varying fastest."""
    return (b[:, :, None] * a[:, None, :]).reshape(len(a), -1)


def _above(a: Any, b: Any) -> Any:
    return np.heaviside(a - b, 0.5)
