"""The derivative of an expression with respect to one raw column, by the chain rule.

For log(x * z), the derivative in x is 1/(x·z) times z. Each operation's partial derivatives are in
a table, and are multiplied by those of its arguments.

Finite differences would not do, since no one step suits all terms: log(x) near 0 needs a tiny one,
which center(x) in the same model would lose to rounding.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.formula.expressions import (
    Column,
    Columns,
    Learned,
    Node,
    Operation,
    apply,
    children,
    columns_in,
    evaluate,
    is_condition,
)
from bayes_linear.inputs.formula.transforms import Scale, Spline, State, Transform

_STEPS = ("sign", "floor", "ceil", "round", "FloorDiv")  # flat, but for their jumps
_COMPLEX_STEP = 1e-20  # relative to x. No difference is taken, so it can be far below rounding

# A function for the partial derivative in each argument, of the value y and all the arguments. At a
# corner it is the average of the two sides.
PARTIALS: dict[str, tuple[Callable[..., Any], ...]] = {
    "exp": (lambda y, x: y,),
    "expm1": (lambda y, x: np.exp(x),),
    "exp2": (lambda y, x: y * np.log(2),),
    "exp10": (lambda y, x: y * np.log(10),),
    "log": (lambda y, x: 1 / x,),
    "log2": (lambda y, x: 1 / (x * np.log(2)),),
    "log10": (lambda y, x: 1 / (x * np.log(10)),),
    "log1p": (lambda y, x: 1 / (1 + x),),
    "logit": (lambda y, x: 1 / (x * (1 - x)),),
    "sqrt": (lambda y, x: 0.5 / y,),
    "cbrt": (lambda y, x: 1 / (3 * y**2),),
    "square": (lambda y, x: 2 * x,),
    "sin": (lambda y, x: np.cos(x),),
    "cos": (lambda y, x: -np.sin(x),),
    "tan": (lambda y, x: np.cos(x) ** -2,),
    "arcsin": (lambda y, x: (1 - x**2) ** -0.5,),
    "arccos": (lambda y, x: -((1 - x**2) ** -0.5),),
    "arctan": (lambda y, x: 1 / (1 + x**2),),
    "sinh": (lambda y, x: np.cosh(x),),
    "cosh": (lambda y, x: np.sinh(x),),
    "tanh": (lambda y, x: np.cosh(x) ** -2,),
    "arcsinh": (lambda y, x: (x**2 + 1) ** -0.5,),
    "arccosh": (lambda y, x: (x**2 - 1) ** -0.5,),
    "arctanh": (lambda y, x: 1 / (1 - x**2),),
    "minimum": (lambda y, a, b: _above(b, a), lambda y, a, b: _above(a, b)),
    "maximum": (lambda y, a, b: _above(a, b), lambda y, a, b: _above(b, a)),
    "clip": (
        lambda y, x, a, b: _above(x, a) * _above(b, x),
        lambda y, x, a, b: _above(a, x) * _above(b, a),
        lambda y, x, a, b: _above(np.maximum(x, a), b),
    ),
    "where": (
        lambda y, condition, a, b: 0,
        lambda y, condition, a, b: condition != 0,
        lambda y, condition, a, b: condition == 0,
    ),
    "Add": (lambda y, a, b: 1, lambda y, a, b: 1),
    "Sub": (lambda y, a, b: 1, lambda y, a, b: -1),
    "Mult": (lambda y, a, b: b, lambda y, a, b: a),
    "Div": (lambda y, a, b: 1 / b, lambda y, a, b: -y / b),
    "Mod": (lambda y, a, b: 1, lambda y, a, b: -(a // b)),
    "USub": (lambda y, x: -1,),
    "UAdd": (lambda y, x: 1,),
    **dict.fromkeys(("abs", "absolute"), (lambda y, x: np.sign(x),)),
    **dict.fromkeys(
        ("power", "Pow"), (lambda y, a, b: b * a ** (b - 1), lambda y, a, b: y * np.log(a))
    ),
}


def slope(node: Node, variable: str, columns: Columns, state: Mapping[str, State]) -> Any:
    """The derivative of `evaluate(node, ...)`, in its shape; a plain 0 if it never `moves`."""
    if not moves(node, variable):
        return 0.0
    if isinstance(node, Column):
        return np.ones(len(columns[variable]))
    inner_slopes = [slope(child, variable, columns, state) for child in children(node)]
    arguments = [evaluate(child, columns, state) for child in children(node)]
    if isinstance(node, Learned):
        outer = _transform_slope(node.transform, arguments[0], state.get(node.text, ()))
        return (outer.T * inner_slopes[0]).T
    assert isinstance(node, Operation)
    value = apply(node.name, arguments)
    partials = [partial(value, *arguments) for partial in PARTIALS[node.name]]
    # A branch that is not taken, or an argument that stays put, may be undefined without harm.
    pairs = zip(partials, inner_slopes, strict=True)
    return sum(np.where((outer == 0) | (inner == 0), 0.0, outer * inner) for outer, inner in pairs)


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


def _transform_slope(transform: Transform, x: Array, state: State) -> Array:
    """The derivative in x of `transform.apply`, in its shape."""
    if isinstance(transform, Scale):
        return np.full_like(x, 1 / state[1])
    if isinstance(transform, Spline):
        return transform.slopes(x, state)
    # Complex-step differentiation: for a polynomial, p(x + ih) is p(x) + ih·p′(x) to rounding.
    h = _COMPLEX_STEP * (np.abs(x).max() or 1.0)
    stepped: Any = x + 1j * h
    return transform.apply(stepped, state).imag / h


def _above(a: Any, b: Any) -> Any:
    """1 where a > b, 0 where a < b, and ½ where they are equal."""
    return np.heaviside(a - b, 0.5)
