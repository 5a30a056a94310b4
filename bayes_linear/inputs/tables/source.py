"""What every kind of table offers: named columns, read in chunks that know where they came from."""

from __future__ import annotations

import functools
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayes_linear.inputs.tables.columns.cells import Notation
from bayes_linear.inputs.tables.columns.markers import without_markers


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

    def column(self, name: str, na: Sequence[str] = ()) -> pd.Series:
        """A column, with gaps for the table's markers of missing values and for those in `na`."""
        mark = self.notation.stated or self.notation.shown or "."
        return without_markers(self.frame[name], [*self.notation.na, *na], mark)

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
