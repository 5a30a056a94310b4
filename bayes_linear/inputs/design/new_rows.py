"""Rows to predict, as a design that is already trained encodes them.

    for rows in new_rows(design, "next_year.csv", given={}):
        eta = rows.block.X @ beta + rows.block.offset
        eta[~rows.complete] = np.nan

They differ from training rows in three ways. They need no response. A row with a missing value
keeps its place, so that predictions line up with the user's table. And a level of a group that was
never seen is allowed, with a warning.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.inputs.design import matrices
from bayes_linear.inputs.design.design import BLOCK_ROWS, Design
from bayes_linear.inputs.design.gaps import with_typical_values
from bayes_linear.inputs.design.latent.choices import Choices, Groups
from bayes_linear.inputs.design.latent.grouping import Grouping, cells_of, label
from bayes_linear.inputs.design.latent.rows import LatentRows
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.sparse import as_csr, is_sparse
from bayes_linear.inputs.formula.spec import ModelSpec
from bayes_linear.inputs.tables.opening import open_table

PREDICTION_CELLS = 2**20  # fewer than in a training block, which is in memory beside these
_LEVELS_SHOWN = 5  # in the warning of new ones


@dataclass(frozen=True, eq=False)
class NewRows:
    """The `block` has no response, and zeros in the rows that are not `complete`.

    Under missing="impute" a row that lacks only predictors counts as complete, and has stand-ins in
    the block. Such rows are at the places `with_gaps`, and `raw` has them as they came.
    """

    block: Block
    complete: NDArray[np.bool_]
    with_gaps: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    raw: SelectedRows | None = None


def new_rows(
    design: Design, data: Any, given: Mapping[str, Any], groups: Groups | Choices = "include"
) -> Iterator[NewRows]:
    """The rows of `data` in blocks of bounded size. There is at least one block.

    `given` has the roles that the prediction needs, if the model has them. The value is a number
    or one for each row where the model's came as an array, and otherwise None.
    """
    choices = Choices.of(design.latent, groups)
    given = {**given, **dict.fromkeys(_entry_if_known(design, data))}
    spec, arrays = _inputs(design.spec, given, matrices.own_index(data))
    return _encoded(design, data, spec, arrays, choices)


def id_columns(design: Design, present: Collection[str], groups: Choices) -> list[str]:
    """The columns to read that only name groups.

    Where every level is new they may be absent, and each row is then a level of its own.
    """
    needed = groups.columns(design.latent, "include")
    optional = groups.columns(design.latent, "new").intersection(present)
    return [name for name in design.spec.terms.ids if name in needed or name in optional]


def named(spec: ModelSpec, data: Any) -> Any:
    """For a model built from (X, y), `data` with the names that X's columns had."""
    names = spec.dotted
    if spec.response is None:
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


def _entry_if_known(design: Design, data: Any) -> list[str]:
    """The role "entry", if the model has one and these rows say what theirs is."""
    source = design.spec.inputs.get("entry")
    if isinstance(source, str) and design.spec.response is None:
        return ["entry"] if source in open_table(data, design.variables).columns else []
    return ["entry"] if isinstance(source, float) else []


def _inputs(
    spec: ModelSpec, given: Mapping[str, Any], index: pd.Index | None
) -> tuple[ModelSpec, dict[str, Array]]:
    """The spec with just the inputs that are `given`, and those of them that are arrays."""
    sources = {role: source for role, source in spec.inputs.items() if role in given}
    arrays = {}
    for role, values in given.items():
        if values is None and role in spec.arrays:
            raise InputError(
                f"The model was given its {role} as an array, so the new rows need {role}=."
            )
        if values is None:
            continue
        if role in spec.named or role not in spec.inputs:
            raise InputError(
                f"{role}= is only for models that were given their {role} as an array. "
                "This one reads all that it needs from the columns of the new rows."
            )
        if np.isscalar(values):
            sources[role] = float(matrices.as_numbers([values], role, 1, None)[0])
        else:
            n = None if index is None else len(index)
            arrays[role] = matrices.as_numbers(values, role, n, index)
    return replace(spec, inputs=sources), arrays


def _pieces(design: Design, data: Any, columns: tuple[str, ...]) -> Iterator[SelectedRows]:
    """Cleaned rows, a block at a time. An empty table or chunk gives an empty block."""
    spec = design.spec
    if spec.sparse and is_sparse(data):
        return _of_sparse_matrix(data, spec.dotted)
    if design.sparse and not spec.sparse:  # its zeros are never written out
        size = BLOCK_ROWS
    else:
        size = max(min(design.block_rows, PREDICTION_CELLS // design.width), 1)
    reads_only_x = spec.response is not None and set(columns) <= set(spec.dotted)
    if reads_only_x and not design.levels and (matrices.is_numeric(data) or is_sparse(data)):
        return _of_numbers(data, spec.dotted, size)
    return _of_table(design, data, columns, size)


def _of_sparse_matrix(X: Any, names: tuple[str, ...]) -> Iterator[SelectedRows]:
    n = X.shape[0]
    whole = matrices.with_sparse(SelectedRows({}, pd.RangeIndex(n), range(n)), X, names)
    return whole.split(BLOCK_ROWS) if n else iter([whole])


def _of_numbers(X: Any, names: tuple[str, ...], size: int) -> Iterator[SelectedRows]:
    """The pieces of a matrix of plain numbers, whose cells need no reading."""
    matrix = as_csr(X) if is_sparse(X) else matrices.as_matrix(X, len(names))
    for start in range(0, max(matrix.shape[0], 1), size):
        piece = matrices.as_matrix(matrix[start : start + size], len(names))
        piece = matrices.with_ones(piece, intercept=False)
        index = pd.RangeIndex(start, start + len(piece))
        yield SelectedRows(dict(zip(names, piece.T, strict=True)), index, range(len(piece)))


def _of_table(
    design: Design, data: Any, columns: tuple[str, ...], size: int
) -> Iterator[SelectedRows]:
    table = open_table(named(design.spec, data), columns)
    schema = replace(design.schema, columns=columns)
    # Even a model of the intercept alone has to read one column, to count the rows.
    for chunk in table.chunks(columns or table.columns[:1]):
        for start in range(0, max(len(chunk.frame), 1), size):
            frame = schema.clean(replace(chunk, frame=chunk.frame.iloc[start : start + size]))
            yield SelectedRows.of(frame, chunk.locate)


def _encoded(
    design: Design, data: Any, spec: ModelSpec, arrays: Mapping[str, Array], groups: Choices
) -> Iterator[NewRows]:
    may_lack_ids = "new" in groups and design.spec.terms.ids
    present = open_table(data, design.variables).columns if may_lack_ids else ()
    ids = id_columns(design, present, groups)
    columns = tuple(dict.fromkeys([*design.variables, *ids, *spec.named.values()]))

    reader = LatentReader(design, groups)
    done = 0
    warned = False
    for selected in _pieces(design, data, columns):
        selected = selected.with_inputs(spec, _stretch(arrays, done, len(selected)))
        done += len(selected)
        raw = selected
        selected = with_typical_values(design, selected)
        gaps = list(selected.gaps(selected.inputs.keys() - spec.named))
        if gaps and not warned:
            name, mask = gaps[0]
            place = selected.where(int(mask.argmax()))
            warn(f"Rows with missing values, such as {name!r} at {place}, are predicted as NaN.")
            warned = True
        if len(selected):
            rows = encode(design, reader, selected, [mask for _, mask in gaps])
            if design.spec.missing == "impute":
                has_gap = np.any([np.zeros(len(raw)), *(mask for _, mask in raw.gaps(()))], axis=0)
                places = np.flatnonzero(has_gap & rows.complete)
                rows = replace(rows, with_gaps=places, raw=raw.take(places))
            yield rows
    for role, values in arrays.items():
        matrices.as_series(values, role, done, None)  # which refuses more values than rows
    if not done:
        yield encode(design, reader, selected, [])


def _stretch(arrays: Mapping[str, Array], start: int, count: int) -> dict[str, Array]:
    """The values of each array for the `count` rows from `start`."""
    for role, values in arrays.items():
        if len(values) < start + count:
            raise InputError(f"{role} has {len(values):,} values, fewer than the rows.")
    return {role: values[start : start + count] for role, values in arrays.items()}


@dataclass
class LatentReader:
    """The latent terms of one block of new rows after another."""

    design: Design
    groups: Choices
    done: int = 0  # rows read so far
    warned: bool = False  # of new levels, which is done once

    def read(self, selected: SelectedRows) -> list[LatentRows]:
        parts = [
            encoder.rows(selected, self._codes(encoder.grouping, word, selected))
            for encoder, word in zip(self.design.latent, self.groups, strict=True)
        ]
        self.done += len(selected)
        return parts

    def _codes(self, grouping: Grouping, word: str, selected: SelectedRows) -> Any:
        if word == "exclude" or not len(selected):
            return None
        if not set(grouping.by) <= set(selected.columns):  # so each row is a new level
            return -1 - self.done - np.arange(len(selected))
        codes = grouping.codes(selected, as_new=word == "new")
        if word == "include" and not self.warned and (codes < 0).any():
            self._warn(grouping, selected.take(np.flatnonzero(codes < 0)))
        return codes

    def _warn(self, grouping: Grouping, unseen: SelectedRows) -> None:
        self.warned = True
        _, levels = cells_of(grouping.by, unseen)
        warn(
            f"{grouping.name} has new levels, which the model was not built with: "
            f"{in_quotes(map(label, levels), _LEVELS_SHOWN)}. Their effects are "
            'taken from the population of levels. groups="new" treats every level so, silently.'
        )


def encode(
    design: Design, reader: LatentReader, selected: SelectedRows, gaps: list[NDArray[Any]]
) -> NewRows:
    """One block. `gaps` has a mask of the rows for each column that has missing values."""
    n, index = len(selected), selected.index
    complete = ~np.logical_or.reduce([np.zeros(n, bool), *gaps])
    if gaps:
        selected = selected.take(np.flatnonzero(complete))

    def in_all_rows(values: Any) -> Any:
        return _with_zeros(values, complete) if gaps else values

    X = in_all_rows(design.matrix(selected))
    offset = in_all_rows(design.offset(selected) if len(selected) else np.empty(0))
    known = {role: in_all_rows(values) for role, values in design.known(selected).items()}
    latent = tuple(part.map(in_all_rows) for part in reader.read(selected))
    block = Block(X, np.zeros(n), np.ones(n), offset, index, known, latent, design.spec.support)
    return NewRows(block, complete)


def _with_zeros(values: Any, complete: NDArray[np.bool_]) -> Any:
    """The `values` of the complete rows, with a row of zeros for each of the others."""
    shape = (len(complete), *values.shape[1:])
    if is_sparse(values):
        row_starts = values.indptr[np.append(0, complete.cumsum())]
        return as_csr((values.data, values.indices, row_starts), shape=shape)
    whole = np.zeros(shape, values.dtype, order="F")
    whole[complete] = values
    return whole
