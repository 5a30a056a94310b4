"""Cleaned columns, and the choice of the rows in them that a model uses.

A row is left out if its weight or its trials are 0, or if a column that the model reads has a gap
there. Nothing is copied for that. `SelectedRows` keeps the whole columns, with the positions of the
chosen rows:

    selected = SelectedRows.of(frame).take(np.array([0, 2]))
    selected["x"]           # the first and third values of x
    selected.where(1)       # "row 2", for a message about the second chosen row
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.formula.expressions import Values, columns_in
from bayes_linear.inputs.formula.spec import ModelSpec
from bayes_linear.inputs.tables.columns.chunk import name_row

_COLUMNS_SHOWN = 12  # in the error that counts missing values

type _Gaps = dict[str, NDArray[np.bool_]]  # by column, which rows have no value


@dataclass(frozen=True, eq=False)
class SelectedRows:
    """Some chosen rows of cleaned columns.

    The arrays in the fields cover every row, chosen or not. The methods give the chosen ones.
    """

    columns: Mapping[str, Values]
    labels: pd.Index  # the table's index
    rows: range | NDArray[np.intp]  # the positions of those that are chosen
    locate: Callable[[Any], str] = name_row  # from a row's label to its place in words
    inputs: Mapping[str, Array] = field(default_factory=dict)  # such as the weights, by role
    matrix: Any = None  # a sparse X, whose columns are in `columns` only if they have gaps
    counted_by: str = ""  # the role, such as "trials", that says how many observations a row is

    @staticmethod
    def of(frame: pd.DataFrame, locate: Callable[[Any], str] = name_row) -> SelectedRows:
        """Every row of a cleaned frame."""
        columns = {name: column.values for name, column in frame.items()}
        return SelectedRows(columns, frame.index, range(len(frame)), locate)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Any:
        return self._pick(self.columns[name])

    @property
    def index(self) -> pd.Index:
        return self._pick(self.labels)

    def input(self, role: str) -> Array:
        """The weights, say, of the chosen rows. A role that has none is all ones."""
        return self._pick(self.inputs[role]) if role in self.inputs else np.ones(len(self))

    @property
    def observations(self) -> Array:
        """How many observations each row stands for."""
        return self.input("weights") * self.input(self.counted_by)

    def matrix_rows(self) -> Any:
        return self._pick(self.matrix)

    def with_inputs(self, spec: ModelSpec, arrays: Mapping[str, Array]) -> SelectedRows:
        """These rows with all their inputs: the `arrays`, and the spec's numbers and columns."""
        inputs = dict(arrays)
        for role, source in spec.inputs.items():
            if isinstance(source, float):
                inputs.setdefault(role, np.broadcast_to(source, len(self.labels)))
            elif role in spec.named and spec.named[role] in self.columns:
                name = spec.named[role]
                column = self.columns[name]
                if isinstance(column, pd.Categorical):
                    raise InputError(f"The {role}, column {name!r}, must be numbers, not labels.")
                inputs[role] = column
        return replace(self, inputs=inputs, counted_by=spec.support.counted_by)

    def where(self, position: int) -> str:
        """The place of a chosen row in words, such as "line 19 of sales.csv"."""
        return self.locate(self.labels[self.rows[position]])

    def refuse(self, bad: NDArray[np.bool_], name: str, values: Array, rule: str) -> None:
        """An error about the first row that is `bad`, if any is."""
        if bad.any():
            row = int(bad.argmax())
            raise InputError(f"{name} at {self.where(row)} is {values[row]:.16g}. {rule}.")

    def take(self, positions: NDArray[np.intp]) -> SelectedRows:
        """The chosen rows at these positions among them."""
        if isinstance(self.rows, range):
            return replace(self, rows=self.rows.start + positions)
        return replace(self, rows=self.rows[positions])

    def split(self, size: int) -> Iterator[SelectedRows]:
        """Consecutive pieces of at most `size` rows. There are none if no row is chosen."""
        for start in range(0, len(self), size):
            yield replace(self, rows=self.rows[start : start + size])

    def gaps(self, arrays: Collection[str]) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        """Each column, and each role in `arrays`, that has missing values, with a mask of them."""
        if not len(self):
            return
        named = [*self.columns.items(), *((role, self.inputs[role]) for role in arrays)]
        for name, column in named:
            values = self._pick(column)
            if isinstance(values, pd.Categorical):
                if values.codes.min() < 0:
                    yield name, values.codes < 0
            elif np.isnan(values.min()):
                yield name, np.isnan(values)

    def _pick(self, values: Any) -> Any:
        rows = self.rows
        return values[slice(rows.start, rows.stop) if isinstance(rows, range) else rows]


@dataclass(frozen=True)
class DroppedRows:
    """The rows that have missing values: how many, how many by column, and where the first is."""

    rows: int = 0
    by_column: Counter[str] = field(default_factory=Counter)
    first: str = ""

    def merge(self, other: DroppedRows) -> DroppedRows:
        by_column = self.by_column + other.by_column
        return DroppedRows(self.rows + other.rows, by_column, self.first or other.first)

    def check(self, kept: int, missing: str) -> None:
        """Apply the user's rule for missing values, and insist that some row is left."""
        if self.rows and (missing == "raise" or not kept):
            counts = [
                f"{count:,} in {name!r}"
                for name, count in self.by_column.most_common(_COLUMNS_SHOWN)
            ]
            if len(self.by_column) > len(counts):
                counts.append("and more")
            if kept:
                rows = "1 row" if self.rows == 1 else f"{self.rows:,} rows"
                advice = f'Fill them in, or pass missing="drop" to leave out the {rows} affected.'
            else:
                advice = "No complete row is left. Fill them in, or leave those columns out."
            raise InputError(
                f"There are missing values: {', '.join(counts)}. "
                f"The first is at {self.first}. {advice}"
            )
        if not kept:
            raise InputError(
                "There are no rows to fit: the data is empty, or every row's weight or trials is 0."
            )


def sift(
    selected: SelectedRows, spec: ModelSpec, arrays: Mapping[str, Array] | None = None
) -> tuple[SelectedRows, DroppedRows]:
    """The usable rows with their inputs, and an account of those that have missing values.

    `arrays` are the inputs that came as arrays, by role.
    """
    selected = selected.with_inputs(spec, arrays or {})
    selected = _with_weight(selected)
    selected = _with_trials(selected, spec)
    return _complete(selected, _without_open_ends(dict(selected.gaps(arrays or ())), spec))


def _with_weight(selected: SelectedRows) -> SelectedRows:
    if "weights" not in selected.inputs:
        return selected
    weights = selected.input("weights")
    rule = "Weights count rows, so they must be finite and not negative"
    selected.refuse((weights < 0) | np.isinf(weights), "The weight", weights, rule)
    return selected if weights.all() else selected.take(np.flatnonzero(weights))


def _with_trials(selected: SelectedRows, spec: ModelSpec) -> SelectedRows:
    if not selected.counted_by:
        return selected
    empty = selected.input(selected.counted_by) == 0
    if not empty.any():
        return selected
    # A row that claims successes in no trials stays, to be refused.
    for name in selected.columns.keys() & columns_in(spec.terms.response.node):
        empty &= selected[name] == 0
    return selected.take(np.flatnonzero(~empty))


def _without_open_ends(gaps: _Gaps, spec: ModelSpec) -> _Gaps:
    """A response with two ends is missing only where both are."""
    if spec.lower_end is None:
        return gaps
    role = spec.support.ended_by
    lower, upper = spec.lower_end, spec.named.get(role, role)
    none = np.zeros(1, bool)
    both = gaps.get(lower, none) & gaps.get(upper, none)
    others = {name: mask for name, mask in gaps.items() if name not in (lower, upper)}
    return others | {lower: both} if both.any() else others


def _complete(selected: SelectedRows, gaps: _Gaps) -> tuple[SelectedRows, DroppedRows]:
    incomplete = np.zeros(len(selected), bool)
    by_column = Counter[str]()
    for name, mask in gaps.items():
        incomplete |= mask
        by_column[name] += int(mask.sum())
    if not by_column:
        return selected, DroppedRows()
    first = selected.where(int(incomplete.argmax()))
    dropped = DroppedRows(int(incomplete.sum()), by_column, first)
    return selected.take(np.flatnonzero(~incomplete)), dropped
