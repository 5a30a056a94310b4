"""What the user asked for, once `.` has been given its meaning."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from bayes_linear.design.formulas.expressions import Column, columns_in
from bayes_linear.design.formulas.factors import Factor, column_factor
from bayes_linear.design.formulas.formula import Terms, checked, parse
from bayes_linear.errors import InputError

_SAME = "formula response intercept weights offset weights_array offset_array missing"
_SAVED = {"swept": "dotted"} | {key: key for key in _SAME.split()}  # key in a file: field


@dataclass(frozen=True)
class ModelSpec:
    """A model built from (X, y) has a `response`, and its `formula` is only for show.

    `dotted` are the columns that `.` stands for, or X's. `weights` and `offset` name columns;
    `weights_array` and `offset_array` say that they came as arrays instead.
    """

    formula: str
    dotted: tuple[str, ...] = ()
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
            terms = parse(self.formula).expand(self.dotted, intercept=self.intercept)
        else:
            names = [name for name in self.dotted if name != self.offset]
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
        return {key: getattr(self, name) for key, name in _SAVED.items()}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> ModelSpec:
        spec = cls(**{name: saved[key] for key, name in _SAVED.items()})
        return replace(spec, dotted=tuple(spec.dotted))


def describe(response: str, predictors: tuple[str, ...], *, intercept: bool) -> str:
    """A formula to show for a model built from (X, y)."""

    def quoted(name: str) -> str:
        return name if name.isidentifier() else f"`{name}`"

    shown = list(map(quoted, predictors))
    if len(shown) > 12:
        shown = [*shown[:2], "...", shown[-1]]
    return f"{quoted(response)} ~ {' + '.join(['0'] * (not intercept) + shown) or '1'}"
