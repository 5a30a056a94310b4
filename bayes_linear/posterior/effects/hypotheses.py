"""Statements about the parameters, read as a formula's arithmetic is and never run."""

import difflib
import re
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.errors import InputError, listing
from bayes_linear.inputs.formula.expressions import (
    ARITHMETIC,
    Learned,
    Match,
    Node,
    Operation,
    columns_in,
    evaluate,
    is_condition,
    walk,
)
from bayes_linear.inputs.formula.factors import read_factor, shortened
from bayes_linear.posterior.diagnose.diagnostics import tails
from bayes_linear.posterior.diagnose.far_tail import may_be_zero, summarise
from bayes_linear.posterior.fitted import FittedModel

_ORDERS = ("Lt", "LtE", "Gt", "GtE")


def hypothesis(fitted: FittedModel, text: Any, interval: float) -> pd.Series:
    """The figures of the left side less the right, and the statement's `probability`."""
    tails(interval)
    if not isinstance(text, str):
        raise InputError(f'A hypothesis is text, such as "a + b > 5", not {text!r}.')
    names, values = fitted.draws.parameters(fitted.problem.names)
    node, draws = _read(text, names), {f"#{j}": x.ravel() for j, x in enumerate(values)}

    def of(node: Node) -> Any:
        try:
            with np.errstate(all="ignore"):
                found = np.broadcast_to(evaluate(node, draws, {}), len(fitted.beta))
        except ValueError as error:
            raise InputError(f"Cannot compute {shortened(text)}: {error}.") from None
        if not np.isfinite(found).all():
            raise InputError(f"{shortened(text)} is undefined or infinite for some draws.")
        return found

    if isinstance(node, Operation) and node.name in _ORDERS:
        quantity = of(Operation("Sub", node.arguments))
    else:
        quantity = of(node) * (np.nan if is_condition(node) else 1)
    divisions = (x for x in walk(node) if isinstance(x, Operation) and x.name == "Div")
    divisors = (x.arguments[1] for x in divisions if _is_signed(x.arguments[1], fitted.problem.d))
    distance = np.array([np.inf if any(may_be_zero(of(x)) for x in divisors) else 0])
    found = summarise(quantity[None], [text], interval, distance).iloc[0]
    found["probability"] = of(node).mean() if is_condition(node) else np.nan
    return found


def _is_signed(node: Node, d: int) -> bool:
    """Whether it is arithmetic on some of the d coefficients, which unlike scales have no sign."""
    if isinstance(node, Operation):
        return node.name in ARITHMETIC and any(_is_signed(x, d) for x in node.arguments)
    return any(int(name[1:]) < d for name in columns_in(node))


def _read(text: str, names: list[str]) -> Node:
    """With "#j" for the jth parameter, whose name may be written as the summary has it."""
    places = {name.strip("`"): j for j, name in enumerate(names)}
    places |= {name: j for j, name in enumerate(names)}
    known = "|".join(
        map(re.escape, sorted((k for k in places if k in text), key=len, reverse=True))
    )

    def mark(found: re.Match[str]) -> str:
        name = next((x for x in (found[0], found[0].strip("`")) if x in places), None)
        return found[0] if name is None else f"`#{places[name]}`"

    marked = re.sub(rf"`[^`]*`|(?<![\w.])(?:{known or '(?!)'})(?![\w.(\[])", mark, text)
    try:
        factor = read_factor(f"I({marked})")
    except InputError as error:
        reason = re.sub(
            r"`#(\d+)`", lambda j: names[int(j[1])], str(error).partition("formula: ")[2]
        )
        raise InputError(
            f"Cannot read the hypothesis {shortened(text)!r}: {reason} It should look like "
            f'"a + b > 5", with names from the summary: {listing(names)}.'
        ) from None
    for name in set(columns_in(factor.node)) - {f"#{j}" for j in places.values()}:
        near = difflib.get_close_matches(name, names, cutoff=0.4) or names
        raise InputError(f"The model has no parameter {name!r}. Did you mean {listing(near)}?")
    for part in walk(factor.node):
        if isinstance(part, Match) or (
            isinstance(part, Operation) and part.name in ("Eq", "NotEq")
        ):
            raise InputError(
                "An exact equality has probability 0. Ask whether the difference is too small to "
                'matter, as in "abs(a - b) < 0.1".'
            )
        if isinstance(part, Learned):
            raise InputError(
                "A hypothesis takes arithmetic and functions such as exp, and no more."
            )
    if not columns_in(factor.node):
        raise InputError(f"{shortened(text)!r} names no parameter. They are {listing(names)}.")
    return factor.node
