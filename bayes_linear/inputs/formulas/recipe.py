"""What the user asked for, once `.` has been given its meaning."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from bayes_linear.errors import InputError
from bayes_linear.inputs.formulas.expressions import Column, columns_in
from bayes_linear.inputs.formulas.factors import Factor, column_factor
from bayes_linear.inputs.formulas.formula import Terms, checked, parse


@dataclass(frozen=True)
class Recipe:
    """A model built from (X, y) has a `response`, and its `formula` is only for show.

    `swept` are the columns that `.` stands for, or those of X. `weights` and `offset` name columns;
    `weights_array` and `offset_array` say that they came as arrays instead.
    """

    formula: str
    swept: tuple[str, ...] = ()
    response: str | None = None
    intercept: bool = True
    weights: str | None = None
    offset: str | None = None
    weights_array: bool = False
    offset_array: bool = False
    missing: str = "raise"

    def __post_init__(self) -> None:
        if not isinstance(self.missing, str) or self.missing not in ("raise", "drop"):
            raise InputError(f'missing must be "raise" or "drop", not {self.missing!r}.')

    @functools.cached_property
    def terms(self) -> Terms:
        if self.response is None:
            terms = parse(self.formula).expand(self.swept, intercept=self.intercept)
        else:
            names = [name for name in self.swept if name != self.offset]
            slopes = [(column_factor(name),) for name in names]
            terms = Terms(column_factor(self.response), (*[()] * self.intercept, *slopes))
        if self.offset is not None:
            offset = Factor(f"offset({self.offset})", Column(self.offset), is_offset=True)
            terms = replace(terms, offsets=(*terms.offsets, offset))
        return checked(terms)

    @functools.cached_property
    def columns(self) -> tuple[str, ...]:
        """All that training reads."""
        weights = [] if self.weights is None else [self.weights]
        response = columns_in(self.terms.response.node)
        return tuple(dict.fromkeys([*response, *self.terms.variables, *weights]))

    def to_dict(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self)} | {"swept": list(self.swept)}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Recipe:
        recipe = cls(**{f.name: saved[f.name] for f in fields(cls)})
        return replace(recipe, swept=tuple(recipe.swept))


def describe(response: str, predictors: tuple[str, ...], *, intercept: bool) -> str:
    """A formula to show for a model built from (X, y)."""

    def quoted(name: str) -> str:
        return name if name.isidentifier() else f"`{name}`"

    shown = list(map(quoted, predictors))
    if len(shown) > 12:
        shown = [*shown[:2], "...", shown[-1]]
    return f"{quoted(response)} ~ {' + '.join(['0'] * (not intercept) + shown) or '1'}"
