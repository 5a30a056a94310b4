"""Training rows that stay in their files or on their cluster, and are encoded on every pass."""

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
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.design.selection import SelectedRows, sift
from bayes_linear.inputs.tables.opening import Chunk, Table

_CELLS = 2**24  # in one block, so that a chunk with many dummy columns is encoded in pieces


@dataclass(frozen=True, eq=False)
class _Encoder:
    """What a worker needs. `counts` has the rows that each chunk gave when the model was built."""

    design: Design
    counts: Mapping[int, int]

    def selected(self, chunk: Chunk) -> SelectedRows:
        frame = self.design.schema.clean(chunk)
        selected, _ = sift(SelectedRows.of(frame, chunk.locate), self.design.spec)
        if len(selected) != self.counts.get(chunk.number):
            raise _changed()
        return selected

    def blocks(self, chunk: Chunk) -> Iterator[Block]:
        size = _CELLS // (1 if self.design.sparse else self.design.width)
        return map(self.design.encode, self.selected(chunk).split(size))

    def summarise[T](
        self, summarise: Callable[[Block], T], merge: Callable[[T, T], T], chunk: Chunk
    ) -> tuple[int, list[T]]:
        """The number of rows, and their summary if there are any."""
        parts = ((len(block), [summarise(block)]) for block in self.blocks(chunk))
        nothing: tuple[int, list[T]] = (0, [])
        return functools.reduce(functools.partial(_merge_summaries, merge), parts, nothing)

    def fetch(self, wanted: Mapping[int, NDArray[np.intp]], chunk: Chunk) -> list[Block]:
        if chunk.number not in wanted:
            return []
        return [self.design.encode(self.selected(chunk).take(wanted[chunk.number]))]


class StreamedRows(Rows):
    def __init__(self, table: Table, design: Design, counts: Mapping[int, int]) -> None:
        self.n, self.d, self.sparse = sum(counts.values()), len(design.names), design.sparse
        self._table, self._columns = table, design.spec.columns
        self._encoder = _Encoder(design, dict(sorted(counts.items())))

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
            if len(selected := self._encoder.selected(chunk)):
                yield self._encoder.design.frame(selected)

    def reduce[T](self, summarise: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        rows, found = self._table.reduce(
            self._columns,
            functools.partial(self._encoder.summarise, summarise, merge),
            functools.partial(_merge_summaries, merge),
        )
        if rows != self.n:
            raise _changed()
        return found[0]

    def encoded_by(self, design: Design) -> Rows:
        return StreamedRows(self._table, design, self._encoder.counts)

    def take(self, positions: NDArray[np.intp]) -> Block:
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
        found = self._table.reduce(self._columns, fetch, list.__add__)
        if len(found) != len(wanted):
            raise _changed()
        return Block.join(found)


def _merge_summaries[T](
    merge: Callable[[T, T], T], left: tuple[int, list[T]], right: tuple[int, list[T]]
) -> tuple[int, list[T]]:
    found = left[1] + right[1]
    return left[0] + right[0], [merge(*found)] if len(found) == 2 else found


def _changed() -> InputError:
    return InputError("The data has changed since the model was built. Build the model again.")
