"""Arithmetic on columns, as a small tree that is interpreted here and never run as Python.

    node = Operation("log", (Operation("Add", (Column("x"), Constant(1.0))),))      # log(x + 1)
    evaluate(node, {"x": np.array([0.0, 9.0])}, state={})                           # [0, 2.303]

A condition is worth 1 or 0, and is NaN where what it compares is undefined.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.errors import in_quotes
from bayes_linear.inputs.formula.transforms import State, Transform

type Values = Array | pd.Categorical


class Columns(Protocol):
    """Columns of one length by name, as a dict of them or some chosen rows have."""

    def __getitem__(self, name: str, /) -> Any:
        """The `Values` of a column."""


@dataclass(frozen=True)
class Column:
    name: str


@dataclass(frozen=True)
class Constant:
    value: float


@dataclass(frozen=True)
class Operation:
    """`name` is a key of `FUNCTIONS`, `ARITHMETIC`, `COMPARISONS` or `LOGIC`."""

    name: str
    arguments: tuple[Node, ...]


@dataclass(frozen=True)
class Match:
    """Whether a value is among `choices`, as in `g == "a"` or `g in ["a", "b"]`."""

    argument: Node
    choices: tuple[Any, ...]


@dataclass(frozen=True)
class Learned:
    """A transform whose state is filed under `text`, such as "center(x)"."""

    text: str
    transform: Transform
    argument: Node


type Node = Column | Constant | Operation | Match | Learned


def _exp10(x: Array) -> Array:
    return np.power(10.0, x)


def _where(condition: Array, yes: Array, no: Array) -> Array:
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, yes, no))


_UNARY = (
    "log log2 log10 log1p exp exp2 expm1 sqrt cbrt square abs absolute sign floor ceil round "
    "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh"
)

# Each with its number of arguments, because NumPy would take a spare one as the place to write.
FUNCTIONS: dict[str, tuple[Callable[..., Array], int]] = {
    **{name: (getattr(np, name), 1) for name in _UNARY.split()},
    "exp10": (_exp10, 1),
    "logit": (special.logit, 1),
    "power": (np.power, 2),
    "minimum": (np.minimum, 2),
    "maximum": (np.maximum, 2),
    "clip": (np.clip, 3),
    "where": (_where, 3),
}
# These three are keyed by the names of Python's syntax nodes.
ARITHMETIC: dict[str, np.ufunc] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mult": np.multiply,
    "Div": np.divide,
    "FloorDiv": np.floor_divide,
    "Mod": np.mod,
    "Pow": np.power,
    "USub": np.negative,
    "UAdd": np.positive,
}
COMPARISONS: dict[str, np.ufunc] = {
    "Lt": np.less,
    "LtE": np.less_equal,
    "Gt": np.greater,
    "GtE": np.greater_equal,
    "Eq": np.equal,
    "NotEq": np.not_equal,
}
LOGIC: dict[str, np.ufunc] = {
    "BitAnd": np.logical_and,
    "BitOr": np.logical_or,
    "Invert": np.logical_not,
}


def children(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Operation):
        return node.arguments
    return (node.argument,) if isinstance(node, Match | Learned) else ()


def walk(node: Node) -> Iterator[Node]:
    """`node` and all below it."""
    waiting = [node]
    while waiting:
        current = waiting.pop()
        yield current
        waiting.extend(reversed(children(current)))


def columns_in(node: Node) -> list[str]:
    """The names of the columns that `node` reads, with any repeats."""
    if isinstance(node, Column):
        return [node.name]
    return [part.name for part in walk(node) if isinstance(part, Column)]


def learners_in(node: Node) -> list[Learned]:
    """The transforms in `node` that need a state."""
    return [part for part in walk(node) if isinstance(part, Learned) and part.transform.state_size]


def is_condition(node: Node) -> bool:
    if isinstance(node, Operation):
        return node.name in COMPARISONS or node.name in LOGIC
    return isinstance(node, Match)


def evaluate(node: Node, columns: Columns, state: Mapping[str, State]) -> Any:
    """Numbers of shape (n,), (n, k) for a basis, or () for a constant. Truth is 1 or 0.

    Raises `ValueError` with a reason, to which the caller adds the term.
    """
    match node:
        case Constant(value):
            return np.float64(value)
        case Column(name):
            if isinstance(columns[name], pd.Categorical):
                raise ValueError(f"column {name!r} holds labels, and numbers are needed here")
            return columns[name]
        case Learned(text, transform, argument):
            return transform.apply(evaluate(argument, columns, state), state.get(text, ()))
        case Match(Column(name), choices) if isinstance(columns[name], pd.Categorical):
            return _match_labels(name, columns[name], choices)
        case Match(argument, choices):
            if any(isinstance(choice, str) for choice in choices):
                raise ValueError("it compares numbers with text. Leave the quotes out")
            x = evaluate(argument, columns, state)
            return np.where(np.isnan(x), np.nan, np.isin(x, np.array(choices, float)))
    return apply(node.name, [evaluate(argument, columns, state) for argument in node.arguments])


def apply(name: str, arguments: list[Any]) -> Any:
    """One operation, on the values of its arguments."""
    if name in FUNCTIONS:
        function, _ = FUNCTIONS[name]
        return function(*arguments)
    if name in ARITHMETIC:
        return ARITHMETIC[name](*arguments)
    if name in LOGIC and any(np.any((x != 0) & (x != 1) & ~np.isnan(x)) for x in arguments):
        raise ValueError("&, | and ~ join conditions, each in brackets, as in (x > 0) & (z < 1)")
    # An undefined value must not turn into a plain False.
    undefined = np.isnan(arguments[0]) | np.isnan(arguments[-1])
    return np.where(undefined, np.nan, (COMPARISONS | LOGIC)[name](*arguments))


def _match_labels(name: str, labels: pd.Categorical, choices: tuple[Any, ...]) -> Array:
    known = labels.categories.tolist()
    for choice in choices:
        if choice not in known:
            raise ValueError(f"{choice!r} is not a level of {name!r}, which has {in_quotes(known)}")
    return np.array([level in choices for level in known], float)[labels.codes]
