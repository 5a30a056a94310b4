"""Cleaned columns, and the choice of the rows in them that a model uses."""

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
from bayes_linear.inputs.tables.source import name_row


@dataclass(frozen=True, eq=False)
class SelectedRows:
    """The chosen `rows` of some cleaned columns. A column is not copied until it is asked for.

    `labels`, `inputs`, which are by role, and `matrix` cover every row, chosen or not. The last is
    a sparse X, whose columns are among `columns` only if they have missing values.
    """

    columns: Mapping[str, Values]
    labels: pd.Index
    rows: range | NDArray[np.intp]
    locate: Callable[[Any], str] = name_row
    inputs: Mapping[str, Array] = field(default_factory=dict)
    matrix: Any = None
    counted_by: str = ""  # as `Support` has it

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
        """How many each row stands for."""
        return self.input("weights") * self.input(self.counted_by)

    def matrix_rows(self) -> Any:
        return self._pick(self.matrix)

    def with_inputs(self, spec: ModelSpec, arrays: Mapping[str, Array]) -> SelectedRows:
        """These rows with the `arrays`, and with the inputs that the spec has in hand."""
        inputs = dict(arrays)
        for role, source in spec.inputs.items():
            if isinstance(source, float):
                inputs.setdefault(role, np.broadcast_to(source, len(self.labels)))
            elif role in spec.named and (name := spec.named[role]) in self.columns:
                if isinstance(column := self.columns[name], pd.Categorical):
                    raise InputError(f"The {role}, column {name!r}, must be numbers, not labels.")
                inputs[role] = column
        return replace(self, inputs=inputs, counted_by=spec.support.counted_by)

    def where(self, position: int) -> str:
        return self.locate(self.labels[self.rows[position]])

    def refuse(self, bad: NDArray[np.bool_], name: str, values: Array, rule: str) -> None:
        """An error about the first row that is `bad`, if any is."""
        if bad.any():
            row = int(bad.argmax())
            raise InputError(f"{name} at {self.where(row)} is {values[row]:.16g}. {rule}.")

    def take(self, positions: NDArray[np.intp]) -> SelectedRows:
        if isinstance(self.rows, range):
            return replace(self, rows=self.rows.start + positions)
        return replace(self, rows=self.rows[positions])

    def split(self, size: int) -> Iterator[SelectedRows]:
        for start in range(0, len(self), size):
            yield replace(self, rows=self.rows[start : start + size])

    def gaps(self, arrays: Collection[str]) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        """Each column, and each role in `arrays`, that has missing values, with a mask of them."""
        named = [*self.columns.items(), *((role, self.inputs[role]) for role in arrays)]
        for name, column in named if len(self) else ():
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
            counts = [f"{count:,} in {name!r}" for name, count in self.by_column.most_common(12)]
            if len(self.by_column) > len(counts):
                counts.append("and more")
            advice = (
                f'Fill them in, or pass missing="drop" to leave out the {self.rows:,} '
                f"row{'s' * (self.rows > 1)} affected."
                if kept
                else "No complete row is left. Fill them in, or leave those columns out."
            )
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
    """Attach the inputs, and leave out rows that count for nothing or have missing values."""
    selected = selected.with_inputs(spec, arrays or {})
    if "weights" in selected.inputs:
        given = selected.input("weights")
        rule = "Weights count rows, so they must be finite and not negative"
        selected.refuse((given < 0) | np.isinf(given), "The weight", given, rule)
        if not given.all():
            selected = selected.take(np.flatnonzero(given))
    if selected.counted_by and (none := selected.input(selected.counted_by) == 0).any():
        # A row that claims successes in no trials stays, to be refused.
        for name in selected.columns.keys() & columns_in(spec.terms.response.node):
            none &= selected[name] == 0
        selected = selected.take(np.flatnonzero(~none))

    incomplete, by_column = np.zeros(len(selected), bool), Counter[str]()
    for name, mask in selected.gaps(arrays or ()):
        incomplete |= mask
        by_column[name] += int(mask.sum())
    if not by_column:
        return selected, DroppedRows()
    dropped = DroppedRows(
        int(incomplete.sum()), by_column, selected.where(int(incomplete.argmax()))
    )
    return selected.take(np.flatnonzero(~incomplete)), dropped
