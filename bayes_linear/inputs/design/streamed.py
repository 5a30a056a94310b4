"""Rows that stay in their files or on their cluster, and are encoded anew on every pass.

Memory then holds one chunk at a time, however long the table is. The number of usable rows in each
chunk was counted when the model was built. That says which chunk has a given row, and shows if the
data has changed since.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.errors import InputError
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.encoding import encode, raw_columns
from bayes_linear.inputs.design.reading import usable_rows
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.tables.columns.chunk import Chunk
from bayes_linear.inputs.tables.source import Table

_CELLS = 2**24  # in one block, so that a chunk with many dummy columns is encoded in pieces


@dataclass(frozen=True, eq=False)
class _Partial[T]:
    """The number of rows in some chunks, and a list of their one summary, if they have any."""

    rows: int
    summary: list[T]


@dataclass(frozen=True, eq=False)
class _ChunkEncoder:
    """All that a worker needs to turn a chunk into blocks."""

    design: Design
    counts: Mapping[int, int]  # the usable rows of each chunk, by its number and in order
    held_out: bool

    def selected(self, chunk: Chunk) -> SelectedRows:
        selected, _ = usable_rows(chunk, self.design.schema, self.design.spec)
        if len(selected) != self.counts.get(chunk.number):
            raise _changed()
        return selected

    def blocks(self, chunk: Chunk) -> Iterator[Block]:
        size = _CELLS if self.design.sparse else _CELLS // self.design.width
        return map(self._encode, self.selected(chunk).split(size))

    def summarise[T](
        self, summarise: Callable[[Block], T], merge: Callable[[T, T], T], chunk: Chunk
    ) -> _Partial[T]:
        total: _Partial[T] = _Partial(0, [])
        for block in self.blocks(chunk):
            total = _merge(merge, total, _Partial(len(block), [summarise(block)]))
            del block  # or it would be held while the next is encoded
        return total

    def fetch(self, wanted: Mapping[int, NDArray[np.intp]], chunk: Chunk) -> list[Block]:
        """The chunk's rows at the positions that are `wanted` of it, if any are."""
        if chunk.number not in wanted:
            return []
        return [self._encode(self.selected(chunk).take(wanted[chunk.number]))]

    def _encode(self, selected: SelectedRows) -> Block:
        return encode(self.design, selected, held_out=self.held_out)


class StreamedRows(Rows):
    """`counts` has the usable rows of each chunk. `held_out` is as for `encode`."""

    def __init__(
        self, table: Table, design: Design, counts: Mapping[int, int], *, held_out: bool = False
    ) -> None:
        self.n = sum(counts.values())
        self.d = len(design.names)
        self.sparse = design.sparse
        self._table = table
        self._columns = design.spec.columns
        self._encoder = _ChunkEncoder(design, dict(sorted(counts.items())), held_out)

    def blocks(self) -> Iterator[Block]:
        rows = 0
        for chunk in self._table.chunks(self._columns):
            for block in self._encoder.blocks(chunk):
                rows += len(block)
                yield block
        if rows != self.n:
            raise _changed()

    def frames(self) -> Iterator[pd.DataFrame]:
        for chunk in self._table.chunks(self._columns):
            selected = self._encoder.selected(chunk)
            if len(selected):
                yield raw_columns(self._encoder.design, selected)

    def reduce[T](self, summarise: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        total = self._table.reduce(
            self._columns,
            functools.partial(self._encoder.summarise, summarise, merge),
            functools.partial(_merge, merge),
        )
        if total.rows != self.n:
            raise _changed()
        return total.summary[0]

    def encoded_by(self, design: Design) -> Rows:
        return StreamedRows(
            self._table, design, self._encoder.counts, held_out=self._encoder.held_out
        )

    def take(self, positions: NDArray[np.intp]) -> Block:
        """Only the rows that are asked for are encoded."""
        counts = self._encoder.counts
        starts = [0, *itertools.accumulate(counts.values())]
        pieces = np.split(positions, np.searchsorted(positions, starts[1:]))
        wanted = {
            number: piece - start
            for number, start, piece in zip(counts, starts, pieces, strict=False)
            if len(piece)
        }
        if not wanted:
            return next(self.blocks())[:0]
        fetch = functools.partial(self._encoder.fetch, wanted)
        blocks = self._table.reduce(self._columns, fetch, list.__add__)
        if len(blocks) != len(wanted):
            raise _changed()
        return Block.join(blocks)


def _merge[T](merge: Callable[[T, T], T], left: _Partial[T], right: _Partial[T]) -> _Partial[T]:
    summaries = left.summary + right.summary
    if len(summaries) == 2:
        summaries = [merge(*summaries)]
    return _Partial(left.rows + right.rows, summaries)


def _changed() -> InputError:
    return InputError("The data has changed since the model was built. Build the model again.")
