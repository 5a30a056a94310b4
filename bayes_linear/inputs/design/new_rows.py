"""Rows to predict, under a frozen design."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.inputs.design import matrices
from bayes_linear.inputs.design.design import BLOCK_ROWS, Design
from bayes_linear.inputs.design.latent.choices import Choices, Groups
from bayes_linear.inputs.design.latent.grouping import Grouping, cells_of, label
from bayes_linear.inputs.design.latent.rows import LatentRows
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.sparse import as_csr, is_sparse
from bayes_linear.inputs.formula.spec import ModelSpec
from bayes_linear.inputs.tables.opening import open_table

PREDICTION_CELLS = 2**20  # fewer than in a training block, which is in memory beside these


@dataclass(frozen=True, eq=False)
class NewRows:
    """The `block` has no response, and zeros in the rows that are not `complete`."""

    block: Block
    complete: NDArray[np.bool_]


def new_rows(
    design: Design, data: Any, given: Mapping[str, Any], groups: Groups | Choices = "include"
) -> Iterator[NewRows]:
    """The rows of `data` in blocks of bounded size. There is at least one block.

    `given` has the roles that the prediction needs, if the model has them. The value is a number
    or one for each row where the model's came as an array, and otherwise None.
    """
    choices = Choices.of(design.latent, groups)
    spec, index = design.spec, matrices.own_index(data)
    fixed, arrays = {role: s for role, s in spec.inputs.items() if role in given}, {}
    for role, values in given.items():
        if values is None and role in spec.arrays:
            raise InputError(
                f"The model was given its {role} as an array, so the new rows need {role}=."
            )
        if values is not None and (role in spec.named or role not in spec.inputs):
            raise InputError(
                f"{role}= is only for models that were given their {role} as an array. "
                "This one reads all that it needs from the columns of the new rows."
            )
        if np.isscalar(values):
            fixed[role] = float(matrices.as_numbers([values], role, 1, None)[0])
        elif values is not None:
            n = None if index is None else len(index)
            arrays[role] = matrices.as_numbers(values, role, n, index)
    return _encoded(design, data, replace(spec, inputs=fixed), arrays, choices)


def id_columns(design: Design, present: Collection[str], groups: Choices) -> list[str]:
    """Those to read. Where every level is new, rows without an id are each a level."""
    needed, wanted = (groups.columns(design.latent, word) for word in ("include", "new"))
    return [name for name in design.spec.terms.ids if name in needed | wanted & set(present)]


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


def _pieces(design: Design, data: Any, columns: tuple[str, ...]) -> Iterator[SelectedRows]:
    """Cleaned rows, a block at a time. An empty table or chunk gives an empty block."""
    spec, size = design.spec, max(min(design.block_rows, PREDICTION_CELLS // design.width), 1)
    if spec.sparse and is_sparse(data):
        n = data.shape[0]
        whole = matrices.with_sparse(
            SelectedRows({}, pd.RangeIndex(n), range(n)), data, spec.dotted
        )
        yield from whole.split(BLOCK_ROWS) if n else [whole]
        return
    size = BLOCK_ROWS if design.sparse and not spec.sparse else size
    plain = not design.levels and set(columns) <= set(spec.dotted)
    if spec.response is not None and (matrices.is_numeric(data) or is_sparse(data)) and plain:
        matrix = as_csr(data) if is_sparse(data) else matrices.as_matrix(data, len(spec.dotted))
        for start in range(0, max(matrix.shape[0], 1), size):
            some = matrices.as_matrix(matrix[start : start + size], len(spec.dotted))
            block = matrices.with_ones(some, intercept=False)
            index = pd.RangeIndex(start, start + len(block))
            values = dict(zip(spec.dotted, block.T, strict=True))
            yield SelectedRows(values, index, range(len(block)))
        return
    table, schema = open_table(named(spec, data), columns), replace(design.schema, columns=columns)
    # Even a model of the intercept alone has to read one column, to count the rows.
    for chunk in table.chunks(columns or table.columns[:1]):
        for start in range(0, max(len(chunk.frame), 1), size):
            frame = schema.clean(replace(chunk, frame=chunk.frame.iloc[start : start + size]))
            yield SelectedRows.of(frame, chunk.locate)


def _encoded(
    design: Design, data: Any, spec: ModelSpec, arrays: Mapping[str, Array], groups: Choices
) -> Iterator[NewRows]:
    done, warned, optional = 0, False, "new" in groups and design.spec.terms.ids
    ids = id_columns(design, open_table(data, design.variables).columns if optional else (), groups)
    columns = tuple(dict.fromkeys([*design.variables, *ids, *spec.named.values()]))
    encoded = partial(encode, design, LatentReader(design, groups))
    for selected in _pieces(design, data, columns):
        own = {role: values[done : done + len(selected)] for role, values in arrays.items()}
        for role, values in own.items():
            if len(values) < len(selected):
                raise InputError(f"{role} has {done + len(values):,} values, fewer than the rows.")
        selected, done = selected.with_inputs(spec, own), done + len(selected)
        gaps = list(selected.gaps(selected.inputs.keys() - spec.named))
        if gaps and not warned:
            name, place = gaps[0][0], selected.where(int(gaps[0][1].argmax()))
            warn(f"Rows with missing values, such as {name!r} at {place}, are predicted as NaN.")
            warned = True
        if len(selected):
            yield encoded(selected, [mask for _, mask in gaps])
    for role, values in arrays.items():
        matrices.as_series(values, role, done, None)
    if not done:
        yield encoded(selected, [])


@dataclass
class LatentReader:
    """The latent terms of one block of new rows after another."""

    design: Design
    groups: Choices
    done: int = 0
    warned: bool = False

    def read(self, selected: SelectedRows) -> list[LatentRows]:
        found = [
            one.rows(selected, self._codes(one.grouping, word, selected))
            for one, word in zip(self.design.latent, self.groups, strict=True)
        ]
        self.done += len(selected)
        return found

    def _codes(self, grouping: Grouping, word: str, selected: SelectedRows) -> Any:
        if word == "exclude" or not len(selected):
            return None
        if not set(grouping.by) <= set(selected.columns):  # so each row is a level
            return -1 - self.done - np.arange(len(selected))
        codes = grouping.codes(selected, as_new=word == "new")
        if word == "include" and not self.warned and (codes < 0).any():
            self._warn(grouping, selected.take(np.flatnonzero(codes < 0)))
        return codes

    def _warn(self, grouping: Grouping, unseen: SelectedRows) -> None:
        self.warned = True
        warn(
            f"{grouping.name} has new levels, which the model was not built with: "
            f"{in_quotes(map(label, cells_of(grouping.by, unseen)[1]), 5)}. Their effects are "
            'taken from the population of levels. groups="new" treats every level so, silently.'
        )


def encode(
    design: Design, reader: LatentReader, selected: SelectedRows, gaps: list[NDArray[Any]]
) -> NewRows:
    m, index = len(selected), selected.index
    complete = ~np.logical_or.reduce([np.zeros(m, bool), *gaps])
    if gaps:
        selected = selected.take(np.flatnonzero(complete))

    def spread(values: Any) -> Any:
        if not gaps:
            return values
        if is_sparse(values):
            ends = values.indptr[np.append(0, complete.cumsum())]
            return as_csr((values.data, values.indices, ends), shape=(m, values.shape[1]))
        whole = np.zeros((m, *values.shape[1:]), values.dtype, order="F")
        whole[complete] = values
        return whole

    X = design.matrix(selected)
    offset = design.offset(selected) if len(selected) else np.empty(0)
    known = {role: spread(values) for role, values in design.known(selected).items()}
    latent = tuple(part.map(spread) for part in reader.read(selected))
    arrays = spread(X), np.zeros(m), np.ones(m), spread(offset)
    return NewRows(Block(*arrays, index, known, latent, design.spec.support), complete)
