"""A bounded summary of one column, from which its type and levels are decided."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.tables.columns import cells
from bayes_linear.tables.columns.cells import Kind, Notation
from bayes_linear.tables.source import Chunk

type Level = str | int | float | bool

MAX_LEVELS = 5000
MAX_DATES = 31  # more dates than this are a time axis, not groups
_MAX_SPELLINGS = 2 * MAX_LEVELS


@dataclass(frozen=True)
class Cell:
    """One cell, kept for a message."""

    text: str
    place: str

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

    def merge(self, other: ColumnSummary) -> ColumnSummary:
        spellings = None
        if self.spellings is not None and other.spellings is not None:
            spellings = self.spellings + other.spellings
        orders = {self.categories, other.categories} - {None}
        return ColumnSummary(
            self.kinds + other.kinds,
            {**other.first, **self.first},
            spellings if spellings is None or len(spellings) <= _MAX_SPELLINGS else None,
            () if len(orders) > 1 else next(iter(orders), None),
            self.currencies | other.currencies,
        )

    def count(self, *kinds: Kind) -> int:
        return sum(self.kinds[kind] for kind in kinds)

    @property
    def numbers(self) -> int:
        return self.count(*(kind for kind in Kind if kind <= Kind.COMMA_OR_GROUP))


def summarise(chunk: Chunk, name: str) -> ColumnSummary:
    """Summarise a column of a chunk. A column of numbers is not scanned."""
    column = chunk.frame[name]
    if not len(column) or (pd.isna(column.array[0]) is True and column.isna().all()):
        return ColumnSummary()  # the dtype of an empty stretch says nothing about the column
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _summarise_categories(column)
    if (typed := cells.typed_kind(column)) is not None:
        return ColumnSummary(Counter({typed: len(column)}))
    texts = cells.texts(column)
    reading = cells.read(texts)
    kinds = Counter({Kind(k): int(n) for k, n in enumerate(np.bincount(reading.kinds)) if n})
    rows = {kind: int(np.argmax(reading.kinds == kind)) for kind in kinds}
    first = {kind: Cell(texts[row].as_py(), chunk.where(row)) for kind, row in rows.items()}
    return ColumnSummary(kinds, first, _spellings(texts), None, reading.currencies)


def _spellings(texts: pa.Array) -> Counter[Level] | None:
    if len(texts[: _MAX_SPELLINGS + 1000].unique()) > _MAX_SPELLINGS:
        return None
    counts = texts.value_counts()
    if len(counts) > _MAX_SPELLINGS:
        return None
    return Counter(dict(zip(*(part.to_pylist() for part in counts.flatten()), strict=True)))


def _summarise_categories(column: pd.Series) -> ColumnSummary:
    def levels(values: pd.Index) -> list[Level]:
        return [v if isinstance(v, int | float) else cells.as_text(v) for v in values.tolist()]

    counts = column.value_counts(sort=False)
    used = counts[counts > 0]
    kinds = Counter({Kind.TEXT: int(used.sum())})
    if len(used) > _MAX_SPELLINGS:
        return ColumnSummary(kinds, spellings=None, categories=())
    order = levels(counts.index) if len(counts) <= _MAX_SPELLINGS else []
    spellings = Counter(dict(zip(levels(used.index), used.tolist(), strict=True)))
    return ColumnSummary(kinds, spellings=spellings, categories=tuple(order))


def holds_labels(name: str, summary: ColumnSummary, *, asked: bool) -> bool:
    """Whether the column is labels. If it is numbers with stray text, that is an error."""
    if summary.categories is not None:
        return True
    numeric = summary.numbers + summary.count(Kind.MEASURE)
    if not numeric:
        truths = summary.count(Kind.TRUTH)
        return bool(summary.count(Kind.TEXT) or (summary.count(Kind.WEAK_GAP) and not truths))
    strays = [
        cell
        for kind, cell in summary.first.items()
        if kind in (Kind.MEASURE, Kind.TEXT, Kind.TRUTH)
    ]
    if asked:
        named_none = any(cells.fold(str(text)) == "none" for text in summary.spellings or ())
        return bool(strays) or named_none
    if numeric < summary.count(Kind.TEXT, Kind.TRUTH):
        return True
    if strays:
        raise InputError(
            f"Column {name!r} is mostly numbers, but holds {strays[0]}. Correct such cells to "
            f"plain numbers or empty them. If the column is labels, write C({_quoted(name)})."
        )
    return False


def _quoted(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"


def decimal_mark(name: str, summary: ColumnSummary, notation: Notation) -> str:
    """The decimal mark of a numeric column, or an error if its numbers can be read two ways."""
    if len(summary.currencies) > 1:
        raise InputError(
            f"Column {name!r} mixes the currencies {in_quotes(sorted(summary.currencies))}. "
            "Convert it to one."
        )
    first = summary.first
    mark = cells.choose_mark(set(first), notation)
    if mark is None:
        raise two_ways(name, first.get(Kind.COMMA_OR_GROUP) or first[Kind.POINT_OR_GROUP], notation)
    grouped = first.get(Kind.COMMA_OR_GROUP if mark == "." else Kind.POINT_OR_GROUP)
    if Kind.POINT in first and Kind.COMMA in first:
        warn(
            f"Column {name!r} has both {first[Kind.POINT]} and {first[Kind.COMMA]}. "
            "Points and commas were both read as decimal marks."
        )
    elif grouped and not notation.stated:
        warn(
            f"In column {name!r}, {grouped} was read as {re.sub('[.,]', '', grouped.text)}, since "
            f"other cells have {mark!r} as their decimal mark. To be sure: {notation.advice}"
        )
    return mark


def two_ways(name: str, cell: Cell, notation: Notation) -> InputError:
    small, large = (re.sub("[.,]", mark, cell.text.strip()) for mark in (".", ""))
    return InputError(f"In column {name!r}, {cell} could be {small} or {large}. {notation.advice}")


def levels(name: str, summary: ColumnSummary, *, asked: bool, dotted: bool) -> tuple[Level, ...]:
    """The levels of a label column, each in its commonest spelling."""
    spellings = summary.spellings
    groups = _group(name, spellings or Counter(), keep_gaps=summary.categories is not None)
    examples = [str(group[0]) for group in groups] or [cell.text for cell in summary.first.values()]
    dated = bool(examples) and all(re.fullmatch(cells.DATE, text.strip()) for text in examples)
    remedy = (
        f'Turn dates into numbers, as with (pd.to_datetime(data[{name!r}]) - pd.Timestamp("2000'
        '-01-01")).dt.days, or into a few groups, such as months.'
        if dated
        else "Group them into fewer."
    )
    leave_out = f" To leave the column out, write '. - {_quoted(name)}'." if dotted else ""
    if spellings is None or len(groups) > MAX_LEVELS:
        raise InputError(
            f"Column {name!r} has more than {MAX_LEVELS:,} different labels, and each would need "
            f"its own coefficient. {remedy}{leave_out}"
        )
    rows = sum(spellings[spelling] for group in groups for spelling in group)
    if dotted and len(groups) > max(2, 0.8 * rows):
        raise InputError(
            f"'.' takes in column {name!r}, which has {len(groups):,} different labels in "
            f"{rows:,} rows, so nearly every row would get its own coefficient. {remedy}{leave_out}"
        )
    if dated and len(groups) > MAX_DATES and not asked and summary.categories is None:
        raise InputError(
            f"Column {name!r} holds {len(groups):,} different dates. {remedy} "
            f"For one coefficient a date, write C({_quoted(name)}).{leave_out}"
        )
    if merged := [" = ".join(map(repr, group)) for group in groups if len(group) > 1]:
        warn(
            f"In column {name!r}, labels that differ only in case, padding or Unicode form count "
            f"as one: {'; '.join(merged[:5])}. Rename them if they are different things."
        )
    if summary.categories:
        place = {category: i for i, category in enumerate(summary.categories)}
        groups.sort(key=lambda group: min(place.get(spelling, len(place)) for spelling in group))
    chosen = [cells.tidy(g[0]) if isinstance(g[0], str) else g[0] for g in groups]
    return tuple(chosen if summary.categories else sorted(chosen, key=_numbers_first))


def _numbers_first(level: Level) -> tuple[bool, Level]:
    return isinstance(level, str), level


def _group(name: str, spellings: Counter[Level], *, keep_gaps: bool) -> list[list[Level]]:
    """The spellings of each label, commonest first."""
    groups: defaultdict[str, list[Level]] = defaultdict(list)
    for spelling in sorted(spellings, key=lambda s: (-spellings[s], str(s).strip(), str(s))):
        groups[cells.fold(cells.as_text(spelling))].append(spelling)
    gaps = {""} if keep_gaps else set(cells.GAPS)
    others = [str(group[0]).strip() for key, group in groups.items() if key not in gaps]
    among_codes = all(re.fullmatch("[A-Z]{2,5}", label) for label in others)
    if "na" in gaps and "na" in groups and among_codes and not {"YES", "NO"} & set(others):
        gaps.remove("na")  # North America or Namibia
        warn(
            f"In column {name!r}, 'NA' stands among codes such as {in_quotes(others[:2])}, so it "
            "was read as a label. If it means a missing value, empty those cells."
        )
    return [group for key, group in groups.items() if key not in gaps]
