"""Which columns are numbers and which are labels, decided once for a whole table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.tables.columns import cells
from bayes_linear.tables.columns import summary as summaries
from bayes_linear.tables.columns.cells import Kind, Notation
from bayes_linear.tables.columns.summary import Cell, ColumnSummary, Level
from bayes_linear.tables.source import Chunk


def survey(chunk: Chunk, *, as_labels: Collection[str] = ()) -> Survey:
    """Summarise a chunk. In the columns `as_labels`, numbers mixed with text are labels."""
    columns = {name: summaries.summarise(chunk, name) for name in chunk.frame.columns}
    return Survey(len(chunk.frame), columns, frozenset(as_labels), chunk.notation, chunk.origin)


@dataclass(frozen=True)
class Survey:
    """What `n` rows hold, in memory that does not grow with `n`."""

    n: int
    columns: Mapping[str, ColumnSummary]
    as_labels: frozenset[str]
    notation: Notation
    origin: str

    def merge(self, other: Survey) -> Survey:
        """The survey of these rows followed by the other's."""
        columns = {
            name: summary.merge(other.columns[name]) for name, summary in self.columns.items()
        }
        return Survey(self.n + other.n, columns, self.as_labels, self.notation, self.origin)

    def schema(self, *, dotted: Collection[str] = ()) -> Schema:
        """Decide each column's type. `dotted` are the columns that only `.` asked for."""
        levels, marks, integers, booleans = {}, {}, set(), set()
        for name, summary in self.columns.items():
            asked = name in self.as_labels
            if summaries.holds_labels(name, summary, asked=asked):
                levels[name] = summaries.levels(name, summary, asked=asked, dotted=name in dotted)
                continue
            mark = summaries.decimal_mark(name, summary, self.notation)
            if mark == "," or summary.count(Kind.COMMA_OR_GROUP) or self.notation.suspect:
                marks[name] = mark
            if summary.numbers and summary.numbers == summary.count(Kind.WHOLE):
                integers.add(name)
            if summary.count(Kind.TRUTH) and not summary.numbers:
                booleans.add(name)
        return Schema(
            tuple(self.columns),
            levels,
            frozenset(integers),
            frozenset(booleans),
            marks,
            self.origin,
        )


@dataclass(frozen=True)
class Schema:
    """The columns of the training table. Those without `levels` are numbers."""

    columns: tuple[str, ...]
    levels: Mapping[str, tuple[Level, ...]] = field(default_factory=dict)
    integers: frozenset[str] = frozenset()
    booleans: frozenset[str] = frozenset()
    marks: Mapping[str, str] = field(default_factory=dict)  # decimal marks, where they mattered
    origin: str | None = field(default=None, compare=False, repr=False)  # the table surveyed

    def clean(self, chunk: Chunk) -> pd.DataFrame:
        """The chunk's columns as float64 or as categoricals of the known levels; gaps are NaN."""
        columns = {
            name: self._labels(chunk, name) if name in self.levels else self._numbers(chunk, name)
            for name in self.columns
            if name in chunk.frame.columns
        }
        return pd.DataFrame(columns, index=chunk.frame.index, copy=False)

    def to_dict(self) -> dict[str, Any]:
        return {
            "columns": list(self.columns),
            "levels": {name: list(levels) for name, levels in self.levels.items()},
            "integers": sorted(self.integers),
            "booleans": sorted(self.booleans),
            "marks": dict(self.marks),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Schema:
        return cls(
            tuple(saved["columns"]),
            {name: tuple(levels) for name, levels in saved["levels"].items()},
            frozenset(saved["integers"]),
            frozenset(saved["booleans"]),
            dict(saved["marks"]),
        )

    def _numbers(self, chunk: Chunk, name: str) -> Array:
        column = chunk.frame[name]
        if cells.typed_kind(column) is not None:
            return cells.typed_numbers(column)
        texts = cells.texts(column)
        reading = cells.read(texts)

        def first(rows: Any) -> Cell:
            row = int(np.argmax(rows))
            return Cell(texts[row].as_py(), chunk.where(row))

        stray = reading.kinds > (Kind.TRUTH if name in self.booleans else Kind.WEAK_GAP)
        if stray.any():
            held = "True or False" if name in self.booleans else "numbers"
            raise InputError(
                f"Column {name!r} should hold {held}, but has {first(stray)}. "
                "Correct the cell or empty it."
            )
        seen = set(map(Kind, np.flatnonzero(np.bincount(reading.kinds)).tolist()))
        mark = self._mark(chunk, name, seen)
        if mark is None:
            doubtful = np.isin(reading.kinds, [Kind.POINT_OR_GROUP, Kind.COMMA_OR_GROUP])
            raise summaries.two_ways(name, first(doubtful), chunk.notation)
        return reading.numbers(mark)

    def _mark(self, chunk: Chunk, name: str, seen: set[Kind]) -> str | None:
        """New rows need not be written as the training rows were, so they speak first."""
        trained, notation = self.marks.get(name), chunk.notation
        if trained and chunk.origin == self.origin:
            return trained
        if trained and not notation.in_file and Kind.POINT_OR_GROUP not in seen:
            notation = Notation(shown=trained)
        elif trained == ",":
            notation = replace(notation, suspect=True)
        return cells.choose_mark(seen, notation)

    @cached_property
    def _codes(self) -> dict[str, dict[str, int]]:
        return {
            name: {cells.fold(cells.as_text(level)): code for code, level in enumerate(levels)}
            for name, levels in self.levels.items()
        }

    def _labels(self, chunk: Chunk, name: str) -> pd.Categorical:
        encoded = cells.texts(chunk.frame[name]).dictionary_encode()
        spellings, rows = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        known = dict.fromkeys(cells.GAPS, -1) | self._codes[name]
        codes = [known.get(cells.fold(spelling)) for spelling in spellings]
        if None in codes:
            by_value = _match_values(encoded.dictionary, self.levels[name])
            codes = [by_value[i] if code is None else code for i, code in enumerate(codes)]
        if None in codes:
            unseen = codes.index(None)
            cell = Cell(spellings[unseen], chunk.where(int(np.argmax(rows == unseen))))
            raise InputError(
                f"Column {name!r} has the level {cell}, which the model was not built with. "
                f"The known levels are {in_quotes(self.levels[name])}."
            )
        return pd.Categorical.from_codes(
            np.array(codes, dtype=np.int16)[rows], list(self.levels[name]), validate=False
        )


def _match_values(spellings: pa.Array, levels: tuple[Level, ...]) -> list[int | None]:
    """For each spelling, the one level that is the same number: a reader turns "01" into 1.0."""

    def values(texts: pa.Array) -> list[float]:
        numbers = cells.read(texts).values
        return np.where(np.abs(numbers) < 2**53, numbers, np.nan).tolist()  # beyond, IDs collide

    known = values(pa.array([cells.as_text(level) for level in levels], pa.large_string()))
    counts = Counter(known)
    codes = {value: code for code, value in enumerate(known) if counts[value] == 1}
    return [codes.get(value) for value in values(spellings)]
