"""The frozen recipe that turns a table's columns into a model's numbers."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.design import matrices
from bayes_linear.design.formulas.expressions import learners_in
from bayes_linear.design.formulas.layout import (
    Layout,
    Levels,
    categories,
    check_finite,
    codes,
    lay_out,
)
from bayes_linear.design.formulas.layout import numbers as numbers_of
from bayes_linear.design.formulas.limits import check_memory
from bayes_linear.design.formulas.spec import ModelSpec
from bayes_linear.design.formulas.transforms import State
from bayes_linear.design.rows import Block
from bayes_linear.design.selection import SelectedRows
from bayes_linear.errors import InputError, warn
from bayes_linear.tables.columns.schema import Schema
from bayes_linear.tables.opening import open_table

BLOCK_ROWS = 65_536
BLOCK_CELLS = 2**22
PREDICTION_CELLS = 2**20  # fewer, as the training rows are in memory beside these


@dataclass(frozen=True, eq=False)
class NewRows:
    """`m` rows to predict. Those that are not `complete` have zeros in `X` (m, d) and `offset`."""

    X: Array
    offset: Array
    complete: NDArray[np.bool_]
    index: pd.Index
    frame: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Design:
    """What the user asked for, with all that the training rows fixed.

    `levels` is by raw column and `factor_levels` by factor, such as "C(x > 0)". `labels` is
    (other, event) for a binary response. `dropped` counts training rows with missing values.
    """

    spec: ModelSpec
    schema: Schema = field(repr=False)
    state: Mapping[str, State] = field(repr=False)
    factor_levels: Mapping[str, Levels] = field(repr=False)
    levels: Mapping[str, Levels]
    labels: tuple[Any, Any] | None
    dropped: int

    @functools.cached_property
    def layout(self) -> Layout:
        return lay_out(self.spec.terms, self.factor_levels)

    @property
    def formula(self) -> str:
        return self.spec.formula

    @property
    def response(self) -> str:
        return self.spec.terms.response.name

    @property
    def terms(self) -> tuple[str, ...]:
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
        """For each design column, whether it crosses categories and so may rightly be all zero."""
        return self.layout.crossed

    @property
    def block_rows(self) -> int:
        return min(BLOCK_ROWS, BLOCK_CELLS // len(self.terms))

    def encode(self, selected: SelectedRows, X: Array | None = None) -> Block:
        """Training rows as read-only numbers that share no memory with the caller's."""
        if X is None:
            check_memory(len(selected), len(self.terms) + 3)
            X = np.empty((len(selected), len(self.terms)), order="F")
        self.layout.fill(X, selected, self.state)
        arrays = X, self._response(selected), np.array(selected.weights), self._offset(selected)
        for array in arrays:
            array.flags.writeable = False
        return Block(*arrays, selected.index)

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

    def predictors(self, data: Any, offset: Any = None) -> Iterator[NewRows]:
        """The rows of `data` in blocks of bounded size. There is at least one block.

        `offset`, a number or one for each row, is for a model whose offset came as an array.
        """
        if self.spec.offset_array and offset is None:
            raise InputError(
                "The model was built with an array of offsets, so the new rows need offset=."
            )
        if offset is not None and not self.spec.offset_array:
            raise InputError(
                "offset= is only for models built with an array of offsets. "
                "This one reads any offset that it has from the columns of the new rows."
            )
        if offset is None:
            return self._predictors(data, 0.0)
        if np.isscalar(offset):
            return self._predictors(
                data, float(matrices.as_numbers([offset], "offset", 1, None)[0])
            )
        index = matrices.own_index(data)
        n = None if index is None else len(index)
        return self._predictors(data, matrices.as_numbers(offset, "offset", n, index))

    def named(self, data: Any) -> Any:
        """For a model built from (X, y), `data` with the names that X's columns had."""
        names = self.spec.dotted
        if self.spec.response is None:
            return data
        if matrices.is_array(data):
            return matrices.as_frame(data, names)
        if (
            isinstance(data, pd.DataFrame)
            and list(names) == matrices.position_names(data.shape[1])
            and not set(names) & set(data.columns)
        ):
            return data.set_axis(list(names), axis="columns")
        return data

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, from which `from_dict` rebuilds the design exactly."""
        return {
            **self.spec.to_dict(),
            "terms": list(self.terms),
            "schema": self.schema.to_dict(),
            "state": _as_lists(self.state),
            "factor_levels": _as_lists(self.factor_levels),
            "levels": _as_lists(self.levels),
            "labels": self.labels and list(self.labels),
            "dropped": self.dropped,
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Design:
        """The formula is read again, so it passes the same checks as one that was typed."""
        try:
            design = cls(
                ModelSpec.from_dict(saved),
                Schema.from_dict(saved["schema"]),
                {text: tuple(map(float, state)) for text, state in saved["state"].items()},
                {name: tuple(levels) for name, levels in saved["factor_levels"].items()},
                {name: tuple(levels) for name, levels in saved["levels"].items()},
                None if saved["labels"] is None else (saved["labels"][0], saved["labels"][1]),
                int(saved["dropped"]),
            )
            terms = design.spec.terms
            whole = (
                list(design.terms) == saved["terms"]
                and set(design.spec.columns) <= set(design.schema.columns)
                and all(
                    len(design.state[learner.text]) == learner.transform.state_size
                    for factor in (terms.response, *terms.factors, *terms.offsets)
                    for learner in learners_in(factor.node)
                )
            )
        except InputError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"The saved design is damaged ({error!r}). Fit again.") from error
        if not whole:
            raise InputError("The saved design does not agree with its formula. Fit again.")
        return design

    def _categories(self, name: str) -> list[Any]:
        return [level for level in self.schema.levels[name] if level in self.levels[name]]

    def _response(self, selected: SelectedRows) -> Array:
        name, node = self.response, self.spec.terms.response.node
        if self.labels is None:
            return np.array(numbers_of(name, node, selected, self.state))
        known = tuple(label for label in self.labels if label is not None)
        found = codes(name, categories(name, node, selected, self.state), known, selected)
        return (found == len(known) - 1).astype(np.float64)

    def _offset(self, selected: SelectedRows) -> Array:
        # Zeros that are never written to take no memory.
        total = (
            np.zeros(len(selected)) if selected.all_offset is None else np.array(selected.offset)
        )
        with np.errstate(all="ignore"):
            for factor in self.spec.terms.offsets:
                total += numbers_of(factor.name, factor.node, selected, self.state)
        check_finite("The offset", total, selected)
        return total

    def _pieces(self, data: Any) -> Iterator[tuple[pd.DataFrame, SelectedRows]]:
        """Cleaned rows, a block at a time. An empty table or chunk gives an empty block."""
        size = min(self.block_rows, PREDICTION_CELLS // len(self.terms))
        names = self.spec.dotted
        if self.spec.response is not None and matrices.is_numeric(data) and not self.levels:
            matrix = matrices.as_matrix(data, len(names))
            for start in range(0, max(len(matrix), 1), size):
                block = matrices.with_ones(matrix[start : start + size], intercept=False)
                index = pd.RangeIndex(start, start + len(block))
                selected = SelectedRows(
                    dict(zip(names, block.T, strict=True)), index, range(len(block))
                )
                yield pd.DataFrame(block, index, list(names), copy=False), selected
            return
        table = open_table(self.named(data), self.variables)
        schema = replace(self.schema, columns=self.variables)
        # Even a model of the intercept alone has to read one column, to count the rows.
        for chunk in table.chunks(self.variables or table.columns[:1]):
            for start in range(0, max(len(chunk.frame), 1), size):
                frame = schema.clean(replace(chunk, frame=chunk.frame.iloc[start : start + size]))
                yield frame, SelectedRows.of(frame, chunk.locate)

    def _predictors(self, data: Any, offset: Array | float) -> Iterator[NewRows]:
        done, warned = 0, False
        for frame, selected in self._pieces(data):
            m = len(selected)
            if not m:
                continue
            own = np.full(m, offset) if isinstance(offset, float) else offset[done : done + m]
            if len(own) < m:
                raise InputError(f"offset has {done + len(own):,} values, fewer than the rows.")
            selected, done = replace(selected, all_offset=own), done + m
            gaps = list(selected.gaps())
            if np.isnan(own).any():
                gaps.append(("offset", np.isnan(own)))
            if gaps and not warned:
                name, place = gaps[0][0], selected.where(int(gaps[0][1].argmax()))
                warn(
                    f"Rows with missing values, such as {name!r} at {place}, are predicted as NaN."
                )
                warned = True
            yield self._new_rows(frame, selected, [mask for _, mask in gaps])
        if not isinstance(offset, float):
            matrices.as_series(offset, "offset", done, None)
        if not done:
            yield self._new_rows(frame, selected, [])

    def _new_rows(
        self, frame: pd.DataFrame, selected: SelectedRows, gaps: list[NDArray[Any]]
    ) -> NewRows:
        complete = ~np.logical_or.reduce([np.zeros(len(selected), bool), *gaps])
        if gaps:
            selected = selected.take(np.flatnonzero(complete))
        X = np.empty((len(selected), len(self.terms)), order="F")
        self.layout.fill(X, selected, self.state)
        offset = self._offset(selected) if len(selected) else np.empty(0)
        if gaps:
            X, offset = _spread(X, complete), _spread(offset, complete)
        return NewRows(X, offset, complete, frame.index, frame)


def _spread(values: Array, rows: NDArray[np.bool_]) -> Array:
    spread = np.zeros((len(rows), *values.shape[1:]), order="F")
    spread[rows] = values
    return spread


def _as_lists(mapping: Mapping[str, tuple[Any, ...]]) -> dict[str, list[Any]]:
    return {key: list(values) for key, values in mapping.items()}
