"""The training rows as numbers, wherever they live: in memory, in files or on a cluster."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.latent.rows import LatentRows
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.sparse import dense, is_sparse, stacked
from bayes_linear.inputs.support import REAL, Support
from bayes_linear.runtime.memory import require_memory

if TYPE_CHECKING:
    from bayes_linear.inputs.design.design import Design


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows, all finite float64.

    `X` is (n, d), dense or sparse, with any intercept's column of ones first. `y` is 0 or 1 for
    two labels. `weights` are positive, and ones by default; `offset` is zeros by default.
    `known` has the columns that come with a response of this `support`.
    """

    X: Any
    y: Array
    weights: Array
    offset: Array
    index: pd.Index
    known: Mapping[str, Array] = field(default_factory=dict)
    latent: tuple[LatentRows, ...] = ()
    support: Support = REAL

    @property
    def observations(self) -> Array:
        """How many observations each row stands for."""
        return self._times(self.weights, self.support.counted_by, 1)

    @property
    def precision(self) -> Array:
        """The rows' weights in a sum of squares."""
        return self._times(self.observations, self.support.scaled_by, -2)

    @property
    def observed(self) -> Array:
        """The response on the scale of the family's mean."""
        return (
            self.y / self.known[role] if (role := self.support.counted_by) in self.known else self.y
        )

    def _times(self, values: Array, role: str, power: int) -> Array:
        return values * self.known[role] ** power if role in self.known else values

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> Block:
        arrays = self.X[rows], self.y[rows], self.weights[rows], self.offset[rows]
        known = {role: x[rows] for role, x in self.known.items()}
        latent = tuple(part.map(lambda x: x[rows]) for part in self.latent)
        return Block(*arrays, self.index[rows], known, latent, self.support)

    def regrouped(self, groups: Sequence[str]) -> Block:
        """`groups` has a word for each latent term."""
        pairs = zip(self.latent, groups, strict=True)
        return replace(self, latent=tuple(part.regrouped(word) for part, word in pairs))

    def dense(self) -> Block:
        return replace(self, X=dense(self.X)) if is_sparse(self.X) else self

    def distinct(self) -> Block:
        """With repeats merged into weights, if the table is small enough to sort quickly."""
        if is_sparse(self.X) or self.X.size > 1_000_000:
            return self
        known = [*self.known.values(), *(x for part in self.latent for x in (part.codes, part.Z))]
        table = np.ascontiguousarray(np.column_stack([self.X, self.y, self.offset, *known]))
        as_bytes = table.view(np.dtype((np.void, table.strides[0]))).ravel()
        _, first, group = np.unique(as_bytes, return_index=True, return_inverse=True)
        return replace(self[first], weights=np.bincount(group, self.weights))

    def split(self, size: int) -> Iterator[Block]:
        """Consecutive views of at most `size` rows."""
        return (self[start : start + size] for start in range(0, len(self), size))

    @staticmethod
    def join(blocks: Sequence[Block]) -> Block:
        if len(blocks) == 1:
            return blocks[0]
        return Block(
            stacked([block.X for block in blocks]),
            np.concatenate([block.y for block in blocks]),
            np.concatenate([block.weights for block in blocks]),
            np.concatenate([block.offset for block in blocks]),
            blocks[0].index.append([block.index for block in blocks[1:]]),
            {k: np.concatenate([block.known[k] for block in blocks]) for k in blocks[0].known},
            tuple(
                parts[0].join(parts)
                for parts in zip(*(block.latent for block in blocks), strict=True)
            ),
            blocks[0].support,
        )


class Rows(ABC):
    """`n` rows of `d` design columns, in a fixed order, that can be read any number of times."""

    n: int
    d: int
    in_memory: bool = False
    sparse: bool = False

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """One pass over the rows, in order. No block is empty unless all are."""

    @abstractmethod
    def frames(self) -> Iterator[pd.DataFrame]:
        """The same rows as the user's own columns, cleaned but not transformed."""

    @abstractmethod
    def encoded_by(self, design: Design) -> Rows:
        """The same rows, for a design whose smooths or series have been learnt again."""

    def reduce[T](self, summarise: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Summarise each block and merge the summaries, earlier rows on the left.

        `merge` is associative, so a cluster may apply it in a tree.
        """
        return functools.reduce(merge, map(summarise, self.blocks()))

    def take(self, positions: NDArray[np.intp]) -> Block:
        """The rows at `positions`, which are sorted and count from 0, in one pass."""
        found, start = [], 0
        for block in self.blocks():
            first, last = np.searchsorted(positions, [start, start + len(block)])
            found.append(block[positions[first:last] - start])
            start += len(block)
        return Block.join(found)

    def load(self, purpose: str) -> Block:
        """All rows at once, if there is room."""
        self.require_room(purpose)
        return Block.join(list(self.blocks()))

    def require_room(self, purpose: str) -> None:
        """An error if `purpose`, which loads the rows, needs more memory than is free."""
        if not self.in_memory:
            # The blocks, their join and the caller's working copy are alive together.
            what = f"{purpose} needs all {self.n:,} rows in memory. That"
            width = self.d // 10 if self.sparse else self.d
            require_memory(3 * 8 * self.n * (width + 4), what, "Use fewer rows or columns.")


class MemoryRows(Rows):
    """Rows held as one block."""

    in_memory = True

    def __init__(self, block: Block, frame: pd.DataFrame) -> None:
        self.n, self.d = block.X.shape
        self._block, self._frame, self.sparse = block, frame, is_sparse(block.X)

    def blocks(self) -> Iterator[Block]:
        yield self._block

    def frames(self) -> Iterator[pd.DataFrame]:
        yield self._frame

    def load(self, purpose: str) -> Block:
        return self._block

    def encoded_by(self, design: Design) -> Rows:
        latent = design.latent_rows(SelectedRows.of(self._frame))
        return MemoryRows(replace(self._block, latent=latent), self._frame)


class MatrixRows(MemoryRows):
    """Rows of a sparse X, whose columns `names` are written out only `size` rows at a time."""

    def __init__(self, block: Block, frame: pd.DataFrame, names: Sequence[str], size: int) -> None:
        super().__init__(block, frame)
        self._names, self._size = names, size

    def frames(self) -> Iterator[pd.DataFrame]:
        for start in range(0, self.n, self._size):
            some = self._block[start : start + self._size]
            own = pd.DataFrame(dense(some.X[:, -len(self._names) :]), some.index, list(self._names))
            response = self._frame.iloc[start : start + self._size, :1]
            yield pd.concat([response.set_axis(own.index), own], axis="columns")


class JoinedRows(Rows):
    """One set of rows after another."""

    def __init__(self, *parts: Rows) -> None:
        flat = (part._parts if isinstance(part, JoinedRows) else (part,) for part in parts)
        self._parts: tuple[Rows, ...] = tuple(part for group in flat for part in group)
        self.n, self.d = sum(part.n for part in parts), parts[0].d
        self.in_memory, self.sparse = all(part.in_memory for part in parts), parts[0].sparse

    def blocks(self) -> Iterator[Block]:
        for part in self._parts:
            yield from part.blocks() if part.n else ()

    def frames(self) -> Iterator[pd.DataFrame]:
        for part in self._parts:
            yield from part.frames()

    def reduce[T](self, summarise: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        summaries = (part.reduce(summarise, merge) for part in self._parts if part.n)
        return functools.reduce(merge, summaries)

    def encoded_by(self, design: Design) -> Rows:
        return JoinedRows(*(part.encoded_by(design) for part in self._parts if part.n))
