"""What turns a table's columns into a model's numbers."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.inputs.design import censoring
from bayes_linear.inputs.design.latent import series, smooths
from bayes_linear.inputs.design.latent.curves import CurveEncoder
from bayes_linear.inputs.design.latent.encoder import Encoder, Lesson
from bayes_linear.inputs.design.latent.grouping import Grouping, Key, in_order
from bayes_linear.inputs.design.latent.groups import group_encoders
from bayes_linear.inputs.design.latent.rows import LatentRows
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.sparse import as_csr, is_sparse, side_by_side
from bayes_linear.inputs.formula.calls import Call, SeriesCall, SmoothCall
from bayes_linear.inputs.formula.layout import (
    Layout,
    Levels,
    categories,
    check_finite,
    codes,
    lay_out,
    of_matrix,
)
from bayes_linear.inputs.formula.layout import numbers as numbers_of
from bayes_linear.inputs.formula.limits import check_memory
from bayes_linear.inputs.formula.spec import ModelSpec, quoted
from bayes_linear.inputs.formula.transforms import State
from bayes_linear.inputs.tables.columns.schema import Schema

BLOCK_ROWS = 65_536
BLOCK_CELLS = 2**22
_CALLS: dict[type[Call], Any] = {SmoothCall: smooths, SeriesCall: series}


@dataclass(frozen=True, eq=False)
class Design:
    """What the user asked for, with all that the training rows fixed.

    `levels` is by raw column and `factor_levels` by factor, such as "C(x > 0)". `labels` is
    (other, event) for a binary response, and the levels of a categorical one.
    `dropped` counts training rows with missing values. The rows that a `held_out` design encodes
    are to be predicted, so a smooth may bend where they lie beyond its knots.
    """

    spec: ModelSpec
    schema: Schema = field(repr=False)
    state: Mapping[str, State] = field(repr=False)
    factor_levels: Mapping[str, Levels] = field(repr=False)
    levels: Mapping[str, Levels]
    labels: tuple[Any, ...] | None
    dropped: int
    group_levels: tuple[tuple[Key, ...], ...] = field(default=(), repr=False)
    held_out: bool = False

    @functools.cached_property
    def groupings(self) -> dict[tuple[str, ...], Grouping]:
        """By their columns. The one that has none is that of a lone series."""
        pairs = zip(self.spec.terms.groupings, self.group_levels, strict=True)
        return {(): Grouping(), **{by: Grouping(by, levels) for by, levels in pairs}}

    @functools.cached_property
    def latent(self) -> tuple[Encoder, ...]:
        """Formula by formula: the groups, then the smooths and series as they were written."""
        terms, sides = self.spec.terms, ["", *self.spec.sides]
        found = list(group_encoders(terms, self.factor_levels, self.groupings, self.state))
        found += [one for call in terms.calls for one in _CALLS[type(call)].encoders(call, self)]
        return tuple(sorted(found, key=lambda encoder: sides.index(encoder.side)))

    def lessons(self) -> dict[str, Lesson]:
        """What its smooths and series can learn next, by the key of the state."""
        each = (_CALLS[type(call)].lessons(call, self) for call in self.spec.terms.calls)
        return {key: one for found in each for key, one in found.items() if key not in self.state}

    def with_levels(self, found: Mapping[tuple[str, ...], frozenset[Key]]) -> Design:
        """With any further levels of the groupings, after those that it has."""
        pairs = zip(self.spec.terms.groupings, self.group_levels, strict=True)
        levels = tuple(
            old + in_order(by, found.get(by, frozenset()).difference(old), self.schema)
            for by, old in pairs
        )
        return self if levels == self.group_levels else replace(self, group_levels=levels)

    @functools.cached_property
    def formulas(self) -> dict[str, tuple[Layout, slice]]:
        """The columns of the model's own formula, under "", then those of each side formula."""
        terms, found, start = self.spec.terms, {}, 0
        if self.spec.sparse:
            return {"": (of_matrix(terms), slice(0, len(terms.predictors)))}
        for name, predictors in (("", terms.predictors), *terms.sides):
            own = terms
            if terms.sides or terms.calls:
                own = replace(
                    terms, predictors=smooths.predictors(name, predictors, self), sides=()
                )
            layout = lay_out(own, self.factor_levels, self.spec.reserved)
            found[name] = layout, slice(start, start := start + len(layout.names))
        return found

    @functools.cached_property
    def layout(self) -> Layout:
        (_, (layout, _)), *sides = self.formulas.items()
        for name, (other, _) in sides:
            layout = layout.beside(other, f"{name}: ")
        return layout

    @property
    def event(self) -> Any:
        """The label that is modelled as 1, if the response has two."""
        return None if self.labels is None or self.spec.support.categorical else self.labels[1]

    @property
    def formula(self) -> str:
        return self.spec.formula

    @property
    def response(self) -> str:
        return self.spec.terms.response.name

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the design columns."""
        return self.layout.names

    @property
    def has_intercept(self) -> bool:
        return not self.spec.terms.predictors[0]

    @property
    def variables(self) -> tuple[str, ...]:
        """The raw columns that predictors and offsets read."""
        return self.spec.terms.variables

    @property
    def crossed(self) -> tuple[bool, ...]:
        """For each design column, whether it may rightly be all zero, as an empty cell is."""
        return self.layout.crossed

    @functools.cached_property
    def width(self) -> int:
        """How many numbers make a row of X and of every smooth's Z."""
        each = (one.basis.shape[1] for one in self.latent if isinstance(one, CurveEncoder))
        return len(self.names) + sum(each)

    @property
    def block_rows(self) -> int:
        return min(BLOCK_ROWS, max(BLOCK_CELLS // self.width, 1))

    @functools.cached_property
    def sparse(self) -> bool:
        """Whether the design matrix is."""
        return self.spec.sparse or (not self.latent and self.layout.mostly_zeros)

    def matrix(self, selected: SelectedRows, X: Array | None = None) -> Any:
        """Of rows with no missing values. A dense one is written into `X`, if that is given."""
        if selected.matrix is not None:
            ones = np.ones((len(selected), int(self.has_intercept)))
            return side_by_side(ones, selected.matrix_rows())
        if self.sparse and not self.spec.sparse:
            return self.layout.sparse(selected, self.state)
        if X is None:
            check_memory(len(selected), len(self.names) + 3)
            X = np.empty((len(selected), len(self.names)), order="F")
        self.layout.fill(X, selected, self.state)
        return as_csr(X) if self.sparse else X

    def encode(self, selected: SelectedRows, X: Array | None = None) -> Block:
        """Training rows as read-only numbers that share no memory with the caller's."""
        X = self.matrix(selected, X)
        y, known = self._response(selected), self.known(selected, condition=True)
        for bad, rule in self.spec.support.faults(y, **known):
            selected.refuse(bad, self.response, y, f"{rule}. Correct or remove such rows")
        y = self.spec.support.read(y, self.state.get(censoring.KEY), **known)
        arrays = X, y, np.array(selected.input("weights")), self.offset(selected)
        for array in (*arrays, *known.values()):
            if not is_sparse(array):
                array.flags.writeable = False
        latent = self.latent_rows(selected)
        return Block(*arrays, selected.index, known, latent, self.spec.support)

    def latent_rows(self, selected: SelectedRows) -> tuple[LatentRows, ...]:
        if self.held_out:
            return tuple(one.rows(selected, one.grouping.codes(selected)) for one in self.latent)
        return tuple(encoder.training_rows(selected) for encoder in self.latent)

    def known(self, selected: SelectedRows, *, condition: bool = False) -> dict[str, Array]:
        """The inputs that go to the family. Only rows with a response have the `condition`."""
        support, names = self.spec.support, dict(self.spec.named)
        roles = (role for role in (*support.known, *support.censored_by) if role in selected.inputs)
        known = {role: np.array(selected.input(role)) for role in roles}
        if condition and (factor := self.spec.condition):
            names[support.condition] = factor.name
            known[support.condition] = np.array(numbers_of(factor.name, factor.node, selected, {}))
        for role, title, bad, rule in support.known_faults(known):
            column = f", column {names[role]!r}," if role in names else ""
            rule = rule.replace("{column}", quoted(names.get(role, role)))
            selected.refuse(bad, title + column, known[role], rule)
        return known

    def offset(self, selected: SelectedRows) -> Array:
        total = np.zeros(len(selected))  # which takes no memory unless it is written to
        with np.errstate(all="ignore"):
            if "offset" in selected.inputs and "offset" not in self.spec.named:
                total += selected.input("offset")
            if "exposure" in selected.inputs:
                exposure, name = selected.input("exposure"), f"The exposure{self._in('exposure')}"
                rule = "It must be finite and above 0; remove rows that had no exposure"
                selected.refuse(~(exposure > 0) | np.isinf(exposure), name, exposure, rule)
                total += 0 if "exposure" in self.spec.named else np.log(exposure)
            for factor in self.spec.terms.offsets:
                total += numbers_of(factor.name, factor.node, selected, self.state)
        check_finite("The offset", total, selected)
        return total

    def frame(self, selected: SelectedRows, X: Array | None = None) -> pd.DataFrame:
        """The raw columns of training rows: views of `X` where they are in it, else copies."""
        columns = {}
        for name in selected.columns:
            if X is not None and name in self.layout.plain:
                columns[name] = X[:, self.layout.plain[name]]
            elif name in self.levels and name in self.schema.levels:
                columns[name] = selected[name].set_categories(self._categories(name))
            else:
                columns[name] = selected[name].copy()
        return pd.DataFrame(columns, index=selected.index, copy=False)

    def _in(self, role: str) -> str:
        return f", column {self.spec.named[role]!r}," if role in self.spec.named else ""

    def _categories(self, name: str) -> list[Any]:
        return [level for level in self.schema.levels[name] if level in self.levels[name]]

    def _response(self, selected: SelectedRows) -> Array:
        name, node = self.response, self.spec.terms.response.node
        if self.labels is None:
            return np.array(numbers_of(name, node, selected, self.state))
        known = tuple(label for label in self.labels if label is not None)
        found = codes(name, categories(name, node, selected, self.state), known, selected)
        return (found + len(self.labels) - len(known)).astype(float)  # a lone label is the event
