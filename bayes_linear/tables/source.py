"""What every kind of table offers: named columns, read in chunks that know where they came from."""

from __future__ import annotations

import functools
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_linear.tables.columns.cells import Notation


def name_row(label: Any) -> str:
    return f"row {label}"


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive rows of a table, with their cells as they arrived."""

    frame: pd.DataFrame
    number: int = 0  # the place of the chunk in its table, the same on every pass
    locate: Callable[[Any], str] = name_row  # from an index label to words for a message
    notation: Notation = Notation()  # noqa: RUF009 (frozen)
    origin: str = ""  # shared by the chunks of one table

    def where(self, position: int) -> str:
        """The place of a row in words, such as "row 17" or "line 19 of sales.csv"."""
        return self.locate(self.frame.index[position])


class Table(ABC):
    """Rows in a fixed order that can be read any number of times."""

    def __init__(self, columns: Sequence[str], *, in_memory: bool) -> None:
        self.columns = tuple(columns)
        self.in_memory = in_memory  # if so, there is exactly one chunk
        self._origin = uuid.uuid4().hex

    @abstractmethod
    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        """One pass over `columns`, in order. There is at least one chunk."""

    def reduce[T](
        self, columns: Sequence[str], summarise: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T:
        """Summarise each chunk and merge the summaries, earlier rows on the left.

        `merge` is associative, so a cluster may apply it in a tree.
        """
        return functools.reduce(merge, map(summarise, self.chunks(columns)))


class MemoryTable(Table):
    """A table held as one chunk."""

    def __init__(self, chunk: Chunk) -> None:
        super().__init__(list(chunk.frame.columns), in_memory=True)
        self._chunk = chunk

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        whole = self._chunk
        yield Chunk(whole.frame[list(columns)], 0, whole.locate, whole.notation, self._origin)


def from_arrow(table: pa.Table | pa.RecordBatch, names: Sequence[str], start: int) -> pd.DataFrame:
    """Arrow columns under `names`, with rows numbered from `start`."""
    columns = dict(zip(names, map(arrow_column, table.columns), strict=True))
    return pd.DataFrame(columns, index=pd.RangeIndex(start, start + len(table)), copy=False)


def arrow_column(column: pa.Array | pa.ChunkedArray) -> Any:
    """An Arrow column as an array for pandas."""
    if pa.types.is_floating(column.type) and not column.null_count:
        return np.asarray(column)
    if pa.types.is_dictionary(column.type):
        return column.to_pandas().array
    if pa.types.is_string_view(column.type):  # which pandas can hold but not work with
        column = column.cast(pa.large_string())
    return pd.arrays.ArrowExtensionArray(column)  # integers stay integers beside nulls
