"""What the user asked for, once `.` has been given its meaning."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from bayes_linear.errors import InputError
from bayes_linear.inputs.formula.expressions import Column, Operation, columns_in, learners_in
from bayes_linear.inputs.formula.factors import (
    Factor,
    column_factor,
    read_factor,
    with_double_equals,
)
from bayes_linear.inputs.formula.formula import Terms, checked, parse, side_terms
from bayes_linear.inputs.support import REAL, Support

RESERVED = ("sigma", "nu")
OFFSETS = ("offset", "exposure")  # the roles that are part of η, and so of every prediction
_CONDITION = re.compile(r"[=<>~&|`]|\sin\s*[\[(]")  # a column with such a name needs backticks

# What came with the rows: a column's name, one number for all, or None for an array.
type Source = str | float | None


@dataclass(frozen=True)
class ModelSpec:
    """A model built from (X, y) has a `response`, and its `formula` is only for show.

    `dotted` are the columns that `.` stands for, or X's. `inputs` is by role, such as "weights".
    A coefficient that would take one of the `reserved` names, which parameters have, is quoted.
    `sides` has the formulas of further outputs, such as "~ x" for "log_sigma". `sparse` says that
    X was a sparse matrix.
    """

    formula: str
    dotted: tuple[str, ...] = ()
    response: str | None = None
    intercept: bool = True
    inputs: Mapping[str, Source] = field(default_factory=dict)
    support: Support = REAL
    reserved: tuple[str, ...] = RESERVED
    missing: str = "raise"
    sides: Mapping[str, str] = field(default_factory=dict)
    sparse: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.missing, str) or self.missing not in ("raise", "drop"):
            raise InputError(f'missing must be "raise" or "drop", not {self.missing!r}.')

    @property
    def named(self) -> dict[str, str]:
        """The column of each input that has one, but for the `condition`."""
        written = ((role, x) for role, x in self.inputs.items() if isinstance(x, str))
        return {role: name for role, name in written if role != self.support.condition}

    @functools.cached_property
    def condition(self) -> Factor | None:
        """The input that is a column or a condition on some, such as "status == 2"."""
        text = self.inputs.get(role := self.support.condition)
        if not isinstance(text, str):
            return None
        if not _CONDITION.search(text):
            return column_factor(text)
        if (mended := with_double_equals(text)) != text:
            raise InputError(f'A condition compares with ==. Write {role}="{mended}".')
        node = read_factor(f"I({text})").node
        if learners_in(node) or not columns_in(node):
            raise InputError(f'{role}= takes a column, or a condition such as "status == 2".')
        return Factor(text, node)

    @property
    def input_columns(self) -> list[str]:
        return [*self.named.values(), *(columns_in(self.condition.node) if self.condition else ())]

    @property
    def errors(self) -> str | None:
        """The column that scales each row's noise, if one does."""
        return self.named.get(self.support.scaled_by)

    @property
    def arrays(self) -> list[str]:
        """The roles whose inputs came as arrays."""
        return [role for role, source in self.inputs.items() if source is None]

    @functools.cached_property
    def terms(self) -> Terms:
        if self.response is None:
            terms = parse(self.formula).expand(self.dotted, intercept=self.intercept)
        else:
            named = set(self.named.values())
            slopes = [(column_factor(name),) for name in self.dotted if name not in named]
            terms = Terms(column_factor(self.response), (*[()] * self.intercept, *slopes))
        if self.sparse:  # whose columns have our own names, and no limit
            return terms
        if (name := self.named.get("offset")) is not None:
            offset = Factor(f"offset({name})", Column(name), is_offset=True)
            terms = replace(terms, offsets=(*terms.offsets, offset))
        if (name := self.named.get("exposure")) is not None:
            offset = Factor(f"log({name})", Operation("log", (Column(name),)), is_offset=True)
            terms = replace(terms, offsets=(*terms.offsets, offset))
        for name, text in self.sides.items():
            terms = terms.beside(name, side_terms(text))
        return checked(terms)

    @property
    def beside_x(self) -> bool:
        """Whether any of X's columns may be read by name."""
        return bool(self.input_columns or self.sides)

    @property
    def side_columns(self) -> list[str]:
        each = map(side_terms, self.sides.values())
        return [name for terms in each for name in (*terms.variables, *terms.ids)]

    @functools.cached_property
    def columns(self) -> tuple[str, ...]:
        """All that training reads."""
        response = columns_in(self.terms.response.node)
        read = [*response, *self.terms.variables, *self.terms.ids, *self.input_columns]
        return tuple(dict.fromkeys(read))


def quoted(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"


def describe(response: str, predictors: tuple[str, ...], *, intercept: bool) -> str:
    """A formula to show for a model built from (X, y)."""
    if len(predictors) > 12:
        shown = [*map(quoted, predictors[:2]), "...", quoted(predictors[-1])]
    else:
        shown = list(map(quoted, predictors))
    return f"{quoted(response)} ~ {' + '.join(['0'] * (not intercept) + shown) or '1'}"
