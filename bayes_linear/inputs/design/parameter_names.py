"""Errors for a name that is not what its formula takes it for: a column, or a curve's parameter."""

import contextlib
import json
import warnings
from collections.abc import Collection, Iterator
from typing import Any

from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.formula.expressions import Node, Operation, columns_in, walk
from bayes_linear.inputs.formula.factors import read_arithmetic
from bayes_linear.inputs.formula.nonlinear import sides_of
from bayes_linear.inputs.tables.columns.cells import fold
from bayes_linear.inputs.tables.opening import open_table

_SUMS = ("Add", "Sub", "USub", "UAdd")


def refuse_shared(parameters: tuple[str, ...], columns: Collection[str]) -> None:
    if shared := [name for name in parameters if name in columns]:
        raise InputError(
            f"{shared[0]!r} is both a parameter and a column of the data. Rename one of them."
        )


@contextlib.contextmanager
def advice_on_parameters(text: str, data: Any, parameters: tuple[str, ...]) -> Iterator[None]:
    """Add to an error in reading a formula, if names that the table lacks may be parameters."""
    try:
        yield
    except InputError as error:
        advice = ""
        # The table is opened again, and would repeat its notes.
        with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore"):
            advice = _advice(text, data, parameters)
        if not advice:
            raise
        raise InputError(f"{error} {advice}") from None


def _advice(text: str, data: Any, parameters: tuple[str, ...]) -> str:
    left, right = sides_of(text)
    right = right.replace("^", "**")  # as nls has a power
    curve = read_arithmetic(right)
    columns = set(map(fold, open_table(data).columns))
    names = dict.fromkeys(columns_in(curve))
    unknown = [name for name in names if fold(name) not in columns and name not in parameters]
    if not unknown:
        return ""
    are = "is a parameter" if len(unknown) == 1 else "are parameters"
    if parameters:
        return f"If {in_quotes(unknown)} {are}, say so in parameters= and prior=."
    if not _looks_like_curve(curve, unknown):
        return ""
    formula = json.dumps(f"{left} ~ {right}", ensure_ascii=False)
    formulas = ", ".join(f'"{name}": "~ 1"' for name in unknown)
    priors = ", ".join(f'"{name}": bl.Normal(mean, sd)' for name in unknown)
    return (
        f"If {in_quotes(unknown)} {are} of a curve, write bl.nonlinear({formula}, data, "
        f"parameters={{{formulas}}}, prior={{{priors}}})."
    )


def _looks_like_curve(curve: Node, unknown: list[str]) -> bool:
    """Whether the `unknown` names are worked together with columns, as one misspelt term is not.

    So x / (k + x) and a + b * x do, and x * typo, log(typo) and (1 | typo) do not.
    """
    operations = [x for x in walk(curve) if isinstance(x, Operation) and x.name not in _SUMS]
    if any(x.name == "BitOr" for x in operations):
        return False
    with_unknown = [x for x in operations if not set(columns_in(x)).isdisjoint(unknown)]
    meets_column = any(not set(columns_in(x)) <= set(unknown) for x in with_unknown)
    return meets_column and (len(unknown) > 1 or any(x.name != "Mult" for x in with_unknown))
