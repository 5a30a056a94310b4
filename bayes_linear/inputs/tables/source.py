"""What every kind of table offers: named columns, read a chunk at a time.

    rows = table.reduce(["x"], lambda chunk: len(chunk.frame), operator.add)

That counts the rows of a frame, of a file too large for memory, or of a Dask frame on its cluster.
"""

from __future__ import annotations

import functools
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

from bayes_linear.inputs.tables.columns.chunk import Chunk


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
