"""The training rows as numbers, wherever they live: in memory, in files or on a cluster.

A `Block` is some rows, as arrays. `Rows` are all of them, and hand out one block after another, so
that code which sums over the rows need not know how many there are:

    total = rows.reduce(lambda block: block.y.sum(), operator.add)      # in one pass
    y = rows.load("This plot").y                                        # all at once, if they fit
"""

from __future__ import annotations

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.latent.rows import LatentRows
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.sparse import dense, is_sparse, stacked
from bayes_linear.inputs.support import REAL, Support
from bayes_linear.runtime.memory import require_memory

_MOST_COMPARED = 1_000_000  # numbers in X. Above this, finding repeated rows is not worth the time
# For a rough count of the memory that loading takes:
_COPIES = 3  # the blocks, their join and the caller's working copy are alive together
_BESIDE_X = 4  # numbers in each row: the response, weight, offset and index
_COLUMNS_PER_NONZERO = 10  # at least, in a formula's design that is held sparse


@dataclass(frozen=True, eq=False)
class Block:
    """Some n rows. Their numbers are all finite float64."""

    X: Any  # (n, d), dense or sparse, with any intercept's column of ones first
    y: Array  # (n,); for labels, each one's position, so 0 or 1 for two
    weights: Array  # (n,), positive; ones by default
    offset: Array  # (n,); zeros by default
    index: pd.Index  # the rows' labels in the user's table
    known: Mapping[str, Array] = field(default_factory=dict)  # such as the trials, by role
    latent: tuple[LatentRows, ...] = ()  # one for each of the design's latent terms
    support: Support = REAL

    @property
    def observations(self) -> Array:
        """How many observations each row stands for: its weight, times any trials."""
        trials = self.known.get(self.support.counted_by)
        return self.weights if trials is None else self.weights * trials

    @property
    def precision(self) -> Array:
        """The rows' weights in a sum of squares: their observations, over any known variance."""
        standard_errors = self.known.get(self.support.scaled_by)
        if standard_errors is None:
            return self.observations
        return self.observations * standard_errors**-2

    @property
    def observed(self) -> Array:
        """The response on the scale of the family's mean, so a proportion of any trials."""
        trials = self.known.get(self.support.counted_by)
        return self.y if trials is None else self.y / trials

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> Block:
        return Block(
            self.X[rows],
            self.y[rows],
            self.weights[rows],
            self.offset[rows],
            self.index[rows],
            {role: values[rows] for role, values in self.known.items()},
            tuple(part.map(lambda values: values[rows]) for part in self.latent),
            self.support,
        )

    def regrouped(self, groups: Sequence[str]) -> Block:
        """The rows under `groups`, which has "include", "new" or "exclude" for each latent term."""
        pairs = zip(self.latent, groups, strict=True)
        return replace(self, latent=tuple(part.regrouped(word) for part, word in pairs))

    def dense(self) -> Block:
        return replace(self, X=dense(self.X)) if is_sparse(self.X) else self

    def distinct(self) -> Block:
        """The rows with repeats merged into weights, if they are few enough to compare quickly."""
        if is_sparse(self.X) or self.X.size > _MOST_COMPARED:
            return self
        columns = [self.X, self.y, self.offset, *self.known.values()]
        for part in self.latent:
            columns += [part.codes, part.Z]
        table = np.ascontiguousarray(np.column_stack(columns))
        # Each row is looked up as one string of bytes, which is quicker than column after column.
        as_bytes = table.view(np.dtype((np.void, table.strides[0]))).ravel()
        repeat_of, kinds = pd.factorize(as_bytes.astype(object))
        if len(kinds) == len(self):
            return self
        _, first = np.unique(repeat_of, return_index=True)
        return replace(self[first], weights=np.bincount(repeat_of, self.weights))

    def split(self, size: int) -> Iterator[Block]:
        """Consecutive views of at most `size` rows."""
        return (self[start : start + size] for start in range(0, len(self), size))

    @staticmethod
    def join(blocks: Sequence[Block]) -> Block:
        """The blocks one below another."""
        first, *others = blocks
        if not others:
            return first
        parts_by_term = zip(*(block.latent for block in blocks), strict=True)
        return Block(
            stacked([block.X for block in blocks]),
            np.concatenate([block.y for block in blocks]),
            np.concatenate([block.weights for block in blocks]),
            np.concatenate([block.offset for block in blocks]),
            first.index.append([block.index for block in others]),
            {role: np.concatenate([block.known[role] for block in blocks]) for role in first.known},
            tuple(parts[0].join(parts) for parts in parts_by_term),
            first.support,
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
        taken = []
        start = 0
        for block in self.blocks():
            first, last = np.searchsorted(positions, [start, start + len(block)])
            taken.append(block[positions[first:last] - start])
            start += len(block)
        return Block.join(taken)

    def load(self, purpose: str) -> Block:
        """All rows at once, if there is room. `purpose` starts the error if there is not."""
        self.require_room(purpose)
        return Block.join(list(self.blocks()))

    def require_room(self, purpose: str) -> None:
        """An error if `purpose`, which loads the rows, needs more memory than is free."""
        if not self.in_memory:
            what = f"{purpose} needs all {self.n:,} rows in memory. That"
            width = self.d // _COLUMNS_PER_NONZERO if self.sparse else self.d
            needed = _COPIES * 8 * self.n * (width + _BESIDE_X)
            require_memory(needed, what, "Use fewer rows or columns.")


class MemoryRows(Rows):
    """Rows held as one block."""

    in_memory = True

    def __init__(self, block: Block, frame: pd.DataFrame) -> None:
        self.n, self.d = block.X.shape
        self.sparse = is_sparse(block.X)
        self._block = block
        self._frame = frame

    def blocks(self) -> Iterator[Block]:
        yield self._block

    def frames(self) -> Iterator[pd.DataFrame]:
        yield self._frame

    def load(self, purpose: str) -> Block:
        return self._block

    def with_block(self, block: Block) -> MemoryRows:
        """The same rows, with other numbers."""
        rows = copy.copy(self)
        rows._block = block
        return rows

    def encoded_by(self, design: Design) -> Rows:
        latent = design.latent_rows(SelectedRows.of(self._frame))
        return MemoryRows(replace(self._block, latent=latent), self._frame)


class MatrixRows(MemoryRows):
    """Rows of a sparse X, whose columns `names` are written out only `size` rows at a time."""

    def __init__(self, block: Block, frame: pd.DataFrame, names: Sequence[str], size: int) -> None:
        super().__init__(block, frame)
        self._names = list(names)
        self._size = size

    def frames(self) -> Iterator[pd.DataFrame]:
        for start in range(0, self.n, self._size):
            rows = slice(start, start + self._size)
            block = self._block[rows]
            without_intercept = dense(block.X[:, -len(self._names) :])
            predictors = pd.DataFrame(without_intercept, block.index, self._names)
            response = self._frame.iloc[rows, :1].set_axis(block.index)
            yield pd.concat([response, predictors], axis="columns")


class JoinedRows(Rows):
    """One set of rows after another."""

    def __init__(self, *parts: Rows) -> None:
        self._parts: list[Rows] = []  # flat, however many updates have been made
        for part in parts:
            self._parts += part._parts if isinstance(part, JoinedRows) else [part]
        self.n = sum(part.n for part in parts)
        self.d = parts[0].d
        self.sparse = parts[0].sparse
        self.in_memory = all(part.in_memory for part in parts)

    def blocks(self) -> Iterator[Block]:
        for part in self._parts:
            if part.n:
                yield from part.blocks()

    def frames(self) -> Iterator[pd.DataFrame]:
        for part in self._parts:
            yield from part.frames()

    def reduce[T](self, summarise: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        summaries = (part.reduce(summarise, merge) for part in self._parts if part.n)
        return functools.reduce(merge, summaries)

    def encoded_by(self, design: Design) -> Rows:
        return JoinedRows(*(part.encoded_by(design) for part in self._parts if part.n))
