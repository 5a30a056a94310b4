"""Cleaned columns, and the choice of the rows in them that a model uses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.design.formulas.expressions import Values
from bayes_linear.errors import InputError
from bayes_linear.tables.source import name_row


@dataclass(frozen=True, eq=False)
class SelectedRows:
    """The chosen `rows` of some cleaned columns. A column is not copied until it is asked for.

    `labels`, `all_weights` and `all_offset` cover every row, chosen or not.
    """

    columns: Mapping[str, Values]
    labels: pd.Index
    rows: range | NDArray[np.intp]
    locate: Callable[[Any], str] = name_row
    all_weights: Array | None = None
    all_offset: Array | None = None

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

    @property
    def weights(self) -> Array:
        return np.ones(len(self)) if self.all_weights is None else self._pick(self.all_weights)

    @property
    def offset(self) -> Array:
        return np.zeros(len(self)) if self.all_offset is None else self._pick(self.all_offset)

    def where(self, position: int) -> str:
        return self.locate(self.labels[self.rows[position]])

    def take(self, positions: NDArray[np.intp]) -> SelectedRows:
        if isinstance(self.rows, range):
            return replace(self, rows=self.rows.start + positions)
        return replace(self, rows=self.rows[positions])

    def split(self, size: int) -> Iterator[SelectedRows]:
        for start in range(0, len(self), size):
            yield replace(self, rows=self.rows[start : start + size])

    def gaps(self) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        """Each column that has missing values, with a mask of them."""
        for name in self.columns if len(self) else ():
            values = self[name]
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
            raise InputError("There are no rows to fit: the data is empty, or every weight is 0.")


def sift(selected: SelectedRows, weights: str | None) -> tuple[SelectedRows, DroppedRows]:
    """Leave out rows of zero weight and rows with missing values. `weights` names a column."""
    if weights is not None:
        column = selected.columns[weights]
        if isinstance(column, pd.Categorical):
            raise InputError(f"The weights, column {weights!r}, must be numbers, not labels.")
        selected = replace(selected, all_weights=column)
    if selected.all_weights is not None:
        given = selected.weights
        if (bad := (given < 0) | np.isinf(given)).any():
            row = int(bad.argmax())
            raise InputError(
                f"The weight at {selected.where(row)} is {given[row]:g}. "
                "Weights count rows, so they must be finite and not negative."
            )
        if not given.all():
            selected = selected.take(np.flatnonzero(given))

    incomplete, by_column = np.zeros(len(selected), bool), Counter[str]()
    for name, mask in selected.gaps():
        incomplete |= mask
        by_column[name] = int(mask.sum())
    for name, extra in (("weights", selected.all_weights), ("offset", selected.all_offset)):
        from_array = extra is not None and (name == "offset" or weights is None)
        if from_array and (mask := np.isnan(getattr(selected, name))).any():
            incomplete |= mask
            by_column[name] += int(mask.sum())
    if not by_column:
        return selected, DroppedRows()
    dropped = DroppedRows(
        int(incomplete.sum()), by_column, selected.where(int(incomplete.argmax()))
    )
    return selected.take(np.flatnonzero(~incomplete)), dropped
