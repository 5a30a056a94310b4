"""The posterior probability of a statement about the parameters, such as "a + b > 5".

The statement is read as a formula's arithmetic is, and never run as Python. A parameter's name,
such as `sd(Intercept|g)`, need not be one that a formula could have. So each is first replaced by a
marker, `#j` for parameter j, which the parser takes for a column. That column is its draws.
"""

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
from bayes_linear.inputs.formula.factors import read_factor
from bayes_linear.inputs.formula.messages import shortened
from bayes_linear.posterior.diagnose.heavy_tails import may_be_zero, summarise
from bayes_linear.posterior.effects.coefficients import labels
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.intervals import tails

_INEQUALITIES = ("Lt", "LtE", "Gt", "GtE")
_EQUALITIES = ("Eq", "NotEq")
_LEAST_LIKENESS = 0.4  # of a name to suggest. Below difflib's default, as names have long suffixes


def hypothesis(fitted: FittedModel, text: Any, interval: float) -> pd.Series:
    """The figures of the left side less the right, and the statement's `probability`.

    Plain arithmetic has no probability, and several conditions joined have nothing else.
    """
    tails(interval)
    if not isinstance(text, str):
        raise InputError(f'A hypothesis is text, such as "a + b > 5", not {text!r}.')
    names, values = fitted.draws.parameters(fitted.problem.names)
    statement = _parse(text, names, labels(fitted))
    columns = {f"#{j}": x.ravel() for j, x in enumerate(values)}

    def draws_of(node: Node) -> Any:
        try:
            with np.errstate(all="ignore"):
                draws = np.broadcast_to(evaluate(node, columns, {}), len(fitted.beta))
        except ValueError as error:
            raise InputError(f"Cannot compute {shortened(text)}: {error}.") from None
        if not np.isfinite(draws).all():
            raise InputError(f"{shortened(text)} is undefined or infinite for some draws.")
        return draws

    if isinstance(statement, Operation) and statement.name in _INEQUALITIES:
        quantity = draws_of(Operation("Sub", statement.arguments))
    elif is_condition(statement):
        quantity = np.full(len(fitted.beta), np.nan)
    else:
        quantity = draws_of(statement)

    # A ratio whose denominator may be 0 has no mean, however tame its draws look.
    divisors = _signed_divisors(statement, fitted.problem.d)
    unbounded = any(may_be_zero(draws_of(divisor)) for divisor in divisors)
    distance = np.array([np.inf if unbounded else 0])
    figures = summarise(quantity[None], [text], interval, distance).iloc[0]
    figures["probability"] = draws_of(statement).mean() if is_condition(statement) else np.nan
    return figures


def _signed_divisors(statement: Node, d: int) -> list[Node]:
    divisions = (x for x in walk(statement) if isinstance(x, Operation) and x.name == "Div")
    return [x.arguments[1] for x in divisions if _is_signed(x.arguments[1], d)]


def _is_signed(node: Node, d: int) -> bool:
    """Whether it is arithmetic on some of the first d parameters.

    Those are the coefficients, which unlike the scales can take either sign.
    """
    if isinstance(node, Operation):
        return node.name in ARITHMETIC and any(_is_signed(x, d) for x in node.arguments)
    return any(int(marker.removeprefix("#")) < d for marker in columns_in(node))


def _parse(text: str, names: list[str], label_of: dict[str, str]) -> Node:
    try:
        statement = read_factor(f"I({_with_markers(text, names, label_of)})").node
    except InputError as error:
        _, _, reason = str(error).partition("formula: ")
        reason = re.sub(r"`#(\d+)`", lambda marker: names[int(marker[1])], reason)
        raise InputError(
            f"Cannot read the hypothesis {shortened(text)!r}: {reason} It should look like "
            f'"a + b > 5", with names from the summary: {listing(names)}.'
        ) from None

    markers = {f"#{j}" for j in range(len(names))}
    for name in columns_in(statement):
        if name not in markers:
            alike = difflib.get_close_matches(name, names, cutoff=_LEAST_LIKENESS) or names
            raise InputError(f"The model has no parameter {name!r}. Did you mean {listing(alike)}?")
    for node in walk(statement):
        if isinstance(node, Match) or (isinstance(node, Operation) and node.name in _EQUALITIES):
            raise InputError(
                "An exact equality has probability 0. Ask whether the difference is too small to "
                'matter, as in "abs(a - b) < 0.1".'
            )
        if isinstance(node, Learned):
            raise InputError(
                "A hypothesis takes arithmetic and functions such as exp, and no more."
            )
    if not columns_in(statement):
        raise InputError(f"{shortened(text)!r} names no parameter. They are {listing(names)}.")
    return statement


def _with_markers(text: str, names: list[str], label_of: dict[str, str]) -> str:
    """A parameter is written as the summary or the table has it, with or without backticks."""
    places = {label_of[name]: j for j, name in enumerate(names) if name in label_of}
    places |= {name.strip("`"): j for j, name in enumerate(names)}
    places |= {name: j for j, name in enumerate(names)}

    def marker(match: re.Match[str]) -> str:
        for name in (match[0], match[0].strip("`")):
            if name in places:
                return f"`#{places[name]}`"
        return match[0]

    pattern = r"`[^`]*`"
    longest_first = sorted((name for name in places if name in text), key=len, reverse=True)
    if longest_first:
        # A bare name is no part of a longer word, and is neither called nor indexed.
        any_name = "|".join(map(re.escape, longest_first))
        pattern += rf"|(?<![\w.])(?:{any_name})(?![\w.(\[])"
    return re.sub(pattern, marker, text)
