"""A bounded summary of one column, from which its type and levels are decided.

For the cells 3, 2.5, n/a and 3 it counts two of the kind WHOLE, one POINT and one GAP. It also
counts each spelling, until there are too many, and keeps the first cell of each kind for messages.
The summaries of two chunks merge, so a file of any length is judged as a whole.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from bayes_linear.errors import in_quotes
from bayes_linear.inputs.tables.columns import cells, times
from bayes_linear.inputs.tables.columns.cells import Kind, Reading
from bayes_linear.inputs.tables.columns.chunk import Chunk

type Level = str | int | float | bool

MAX_ASKED = 2_000_000  # levels in a column that the formula uses as labels, such as one of groups
MAX_LEVELS = 5000  # in any other column, as a design has at most so many columns
_MOST_SPELLINGS = 2 * MAX_LEVELS  # that are counted in those, since a level may have several
_SPARE_ROWS = 1000  # beyond the limit on spellings, in a quick first look for too many


@dataclass(frozen=True)
class Cell:
    """One cell, kept for a message."""

    text: str
    place: str
    on_top: bool = False  # in the table's first row

    def __str__(self) -> str:
        return f"{in_quotes([self.text])} at {self.place}"


@dataclass(frozen=True)
class ColumnSummary:
    """Counts of the cells of a column, by kind and by spelling."""

    kinds: Counter[Kind] = field(default_factory=Counter)
    first: Mapping[Kind, Cell] = field(default_factory=dict)
    spellings: Counter[Level] | None = field(default_factory=Counter)  # None: too many
    categories: tuple[Level, ...] | None = None  # None: not categorical; empty: in no set order
    currencies: frozenset[str] = frozenset()
    percents: int = 0  # how many of the numbers have a % sign
    first_percent: Cell | None = None
    extent: times.Extent = (np.inf, -np.inf)  # of the times, or of the percentages
    room: int = _MOST_SPELLINGS  # how many spellings it may count
    ordered: bool = False  # whether the categories were declared to be
    # For each format that might fit, a summary of the dates that need one, as it reads them.
    formats: Mapping[str, ColumnSummary] = field(default_factory=dict)

    def merge(self, other: ColumnSummary) -> ColumnSummary:
        """The summary of these cells followed by the other's."""
        room = max(self.room, other.room)
        spellings = None
        if self.spellings is not None and other.spellings is not None:
            spellings = self.spellings.copy()
            spellings.update(other.spellings)
        orders = {self.categories, other.categories} - {None}
        later = {kind: cell for kind, cell in other.first.items() if kind not in self.first}
        both = {k: x.merge(other.formats[k]) for k, x in self.formats.items() if k in other.formats}
        return ColumnSummary(
            kinds=self.kinds + other.kinds,
            first={**self.first, **later},
            spellings=spellings if spellings is None or len(spellings) <= room else None,
            categories=() if len(orders) > 1 else next(iter(orders), None),
            currencies=self.currencies | other.currencies,
            percents=self.percents + other.percents,
            first_percent=self.first_percent or other.first_percent,
            extent=(min(self.extent[0], other.extent[0]), max(self.extent[1], other.extent[1])),
            room=room,
            ordered=self.ordered or other.ordered,
            formats={**self.formats, **other.formats, **both},
        )

    def count(self, *kinds: Kind) -> int:
        return sum(self.kinds[kind] for kind in kinds)


def summarise(chunk: Chunk, name: str, *, asked: bool) -> ColumnSummary:
    """Summarise a column of a chunk. `asked` says that the formula uses it as labels."""
    column = chunk.column(name)
    room = MAX_ASKED if asked else _MOST_SPELLINGS
    if not len(column) or (pd.isna(column.array[0]) is True and column.isna().all()):
        return ColumnSummary()  # the dtype of an empty stretch says nothing about the column
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _summarise_categories(column, room)
    typed = cells.typed_kind(column)
    if typed is not None:
        # Only whole numbers that are labels are scanned, as they may be too long for floats.
        ids = column.value_counts(sort=False).to_dict() if asked and typed == Kind.WHOLE else {}
        return ColumnSummary(Counter({typed: len(column)}), spellings=Counter(ids), room=room)

    def cell(row: int) -> Cell:
        text = cells.as_text(column.array[row])
        return Cell(text, chunk.where(row), on_top=row == chunk.number == 0)

    spellings: Counter[Level] | None = None
    formats: dict[str, ColumnSummary] = {}
    percent = np.zeros(len(column), bool)
    reading = None if asked else times.typed(column)
    if reading is None:
        texts = cells.texts(column)
        reading = cells.read(texts)
        spellings = _spellings(texts, room)
        if not asked:
            reading, formats = _dated(texts, reading, chunk.notation.dates, cell)
            reading, percent = cells.without_percent(texts, reading)
    return replace(
        _counted(reading, cell, percent | (reading.kinds >= Kind.DATE)),
        spellings=spellings,
        currencies=reading.currencies,
        percents=int(percent.sum()),
        first_percent=cell(int(percent.argmax())) if percent.any() else None,
        room=room,
        formats=formats,
    )


def _counted(
    reading: Reading, cell: Callable[[int], Cell], measured: NDArray[np.bool_] | slice
) -> ColumnSummary:
    """The cells' kinds, and the extent of those that are `measured`."""
    kinds = Counter({Kind(k): int(n) for k, n in enumerate(np.bincount(reading.kinds)) if n})
    rows = sorted((int(np.argmax(reading.kinds == kind)), kind) for kind in kinds)
    values = reading.values[measured]
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    first = {kind: cell(row) for row, kind in rows}
    return ColumnSummary(kinds, first, extent=(float(low), float(high)))


def _dated(
    texts: pa.Array, plain: Reading, stated: str | None, cell: Callable[[int], Cell]
) -> tuple[Reading, dict[str, ColumnSummary]]:
    """The reading with its times. Only the whole column can say which format its dates have."""
    reading = times.among(texts, plain)
    if not stated and Kind.UNCLEAR_DATE not in reading.kinds:
        return reading, {}
    tried = {f: times.in_format(texts, plain, f) for f in ([stated] if stated else times.ORDERS)}
    if stated:
        reading.kinds[tried[stated].kinds != Kind.UNCLEAR_DATE] = Kind.UNCLEAR_DATE
    rows = np.flatnonzero(reading.kinds == Kind.UNCLEAR_DATE)
    return reading, {
        form: _counted(
            Reading(x.kinds[rows], x.values[rows]), lambda k: cell(int(rows[k])), slice(None)
        )
        for form, x in tried.items()
    }


def _spellings(texts: pa.Array, room: int) -> Counter[Level] | None:
    """How often each text occurs, or None if there are more than `room` different ones."""
    if len(texts[: room + _SPARE_ROWS].unique()) > room:
        return None
    counts = texts.value_counts()
    if len(counts) > room:
        return None
    return Counter(dict(zip(*(part.to_pylist() for part in counts.flatten()), strict=True)))


def _summarise_categories(column: pd.Series, room: int) -> ColumnSummary:
    def levels(values: pd.Index) -> list[Level]:
        return [v if isinstance(v, int | float) else cells.as_text(v) for v in values.tolist()]

    counts = column.value_counts(sort=False)
    used = counts[counts > 0]
    kinds = Counter({Kind.TEXT: int(used.sum())})
    if len(used) > room:
        return ColumnSummary(kinds, spellings=None, categories=())
    order = levels(counts.index) if len(counts) <= room else []
    spellings = Counter(dict(zip(levels(used.index), used.tolist(), strict=True)))
    ordered = bool(column.cat.ordered)
    return ColumnSummary(kinds, {}, spellings, tuple(order), room=room, ordered=ordered)
