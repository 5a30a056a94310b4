"""Which columns are numbers and which are labels, decided once for a whole table.

A chunk alone cannot say: its column of digits may have words further down. So each chunk is
surveyed, the surveys merge, and only then is the `Schema` made:

    schema = survey(first).merge(survey(second)).schema()
    frame = schema.clean(new_rows)

A fit keeps its schema, so new rows are read as the training rows were.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.inputs.tables.columns import cells, times, types
from bayes_linear.inputs.tables.columns.cells import NUMBERS, Kind, Notation
from bayes_linear.inputs.tables.columns.chunk import Chunk
from bayes_linear.inputs.tables.columns.header import in_formula, refuse_repeated
from bayes_linear.inputs.tables.columns.levels import levels as levels_in
from bayes_linear.inputs.tables.columns.matching import Matcher
from bayes_linear.inputs.tables.columns.numbers import read_numbers, read_times
from bayes_linear.inputs.tables.columns.summary import ColumnSummary, Level, summarise
from bayes_linear.inputs.tables.columns.times import TimeScale
from bayes_linear.inputs.tables.columns.value_labels import Code, Coded


def survey(
    chunk: Chunk, *, as_labels: Collection[str] = (), as_numbers: Collection[str] = ()
) -> Survey:
    """Summarise a chunk. `as_labels` are the columns that the formula uses as labels.

    `as_numbers` are those that it computes with. Where they have value labels, it gets their codes.
    """
    refuse_repeated(chunk.frame.columns)
    chunk = chunk.with_codes(as_numbers)
    columns = {name: summarise(chunk, name, asked=name in as_labels) for name in chunk.frame}
    for name, coded in chunk.coded.items():
        if name in as_numbers:
            coded.note_other_numbers()
        elif name not in as_labels and not coded.is_text:
            coded.note_unlabelled()
    return Survey(
        len(chunk.frame), columns, frozenset(as_labels), chunk.notation, chunk.origin, chunk.coded
    )


@dataclass(frozen=True)
class Survey:
    """What `n` rows hold, in memory that grows with their labels, and not with `n`."""

    n: int
    columns: Mapping[str, ColumnSummary]
    as_labels: frozenset[str]
    notation: Notation
    origin: str
    coded: Mapping[str, Coded] = field(default_factory=dict)  # only a table of one chunk has any

    def merge(self, other: Survey) -> Survey:
        """The survey of these rows followed by the other's."""
        columns = {
            name: summary.merge(other.columns[name]) for name, summary in self.columns.items()
        }
        return Survey(self.n + other.n, columns, self.as_labels, self.notation, self.origin)

    def schema(self, *, dotted: Collection[str] = (), response: str | None = None) -> Schema:
        """Decide each column's type. `dotted` are the columns that only `.` asked for.

        A `response` among `as_labels` is one of outcomes, where Yes is yes and 1.00 is 1.
        """
        levels, timed, numeric = {}, {}, {}
        declared = set()
        for name, summary in self.columns.items():
            asked = name in self.as_labels
            is_response = name == response
            if asked:
                holds_labels = types.holds_labels_if_asked(summary, response=is_response)
            else:
                holds_labels = types.holds_labels(name, summary, self.notation)
            if holds_labels:
                levels[name] = levels_in(
                    name,
                    summary,
                    self.notation,
                    asked=asked,
                    response=is_response,
                    dotted=name in dotted,
                )
                if (asked or summary.categories is not None) and not is_response:
                    declared.add(name)
            elif time := types.time_kind(name, summary, self.notation):
                timed[name] = time
            else:
                numeric[name] = self._numbers(name, summary)
                if numeric[name].are_labels and not is_response:
                    declared.add(name)
        if response in levels and response in self.coded:  # or Refused would top an ordinal scale
            self.coded[response].note_non_answers()
        return Schema(
            columns=tuple(self.columns),
            levels=levels,
            integers=frozenset(name for name, kind in numeric.items() if kind.are_whole),
            booleans=frozenset(name for name, kind in numeric.items() if kind.are_truths),
            marks={name: kind.mark for name, kind in numeric.items() if kind.mark},
            origin=self.origin,
            times=times.scales(timed),
            percents={k: kind.percent for k, kind in numeric.items() if kind.percent is not None},
            declared=frozenset(declared),
            na=self.notation.na,
            orders={k: s.categories for k, s in self.columns.items() if s.ordered and s.categories},
            codes={name: coded.levels for name, coded in self.coded.items() if name in levels},
        )

    def _numbers(self, name: str, summary: ColumnSummary) -> _Numbers:
        mark = types.decimal_mark(name, summary, self.notation)
        mark_matters = mark == "," or summary.count(Kind.COMMA_OR_GROUP) or self.notation.suspect
        count = summary.count(*NUMBERS)
        as_text = [cell for kind, cell in summary.first.items() if kind in NUMBERS]
        percent = None
        are_labels = False
        if types.is_percent(name, summary):
            percent = max(map(abs, summary.extent))
        elif as_text and name in self.as_labels:
            are_labels = bool(cells.matches(types.number_spellings(summary), cells.PLAIN).all())
        elif as_text and self.notation.typed:
            warn(
                f"Column {name!r} is text, such as {as_text[0]}, and was read as numbers. "
                f"If they are labels, write C({in_formula(name)}); if not, convert them."
            )
        return _Numbers(
            mark=mark if mark_matters else None,
            are_whole=count > 0 and count == summary.count(Kind.WHOLE),
            are_truths=count == 0 and summary.count(Kind.TRUTH) > 0,
            are_labels=are_labels,
            percent=percent,
        )


@dataclass(frozen=True)
class _Numbers:
    """What a schema records of a column of numbers."""

    mark: str | None  # the decimal mark, where it mattered
    are_whole: bool
    are_truths: bool
    are_labels: bool  # they are plainly written, and the formula uses them as labels
    percent: float | None  # the largest, if they are percentages


@dataclass(frozen=True)
class Schema:
    """The columns of the training table. Those without `levels` are numbers."""

    columns: tuple[str, ...]
    levels: Mapping[str, tuple[Level, ...]] = field(default_factory=dict)
    integers: frozenset[str] = frozenset()
    booleans: frozenset[str] = frozenset()
    marks: Mapping[str, str] = field(default_factory=dict)  # decimal marks, where they mattered
    origin: str | None = field(default=None, compare=False, repr=False)  # the table surveyed
    times: Mapping[str, TimeScale] = field(default_factory=dict)
    percents: Mapping[str, float] = field(default_factory=dict)  # the largest in each column
    declared: frozenset[str] = frozenset()  # labels by the user's word, so spelling counts
    na: tuple[str, ...] = ()  # markers of missing values, which hold for new rows too
    ids: frozenset[str] = frozenset()  # columns in which any value is a level, seen before or not
    # The levels of each ordered categorical, unused ones too.
    orders: Mapping[str, tuple[Level, ...]] = field(default_factory=dict, compare=False)
    # The code of each level, where the levels are a file's value labels.
    codes: Mapping[str, Mapping[str, Code]] = field(default_factory=dict, compare=False)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the numbers mean, where the table did not hold them as such."""
        return (
            *(f"{name}: {scale}" for name, scale in self.times.items()),
            *(f"{name}: read as {t.format}" for name, t in self.times.items() if t.format),
            *(f"{name}: in per cent" for name in self.percents),
            *([f"Read as missing: {in_quotes(self.na)}"] if self.na else []),
        )

    def clean(self, chunk: Chunk) -> pd.DataFrame:
        """The chunk's columns as float64 or as categoricals of the known levels; gaps are NaN.

        A frame that has been cleaned comes through unchanged.
        """
        columns = {name: self._column(chunk, name) for name in self.columns if name in chunk.frame}
        return pd.DataFrame(columns, index=chunk.frame.index, copy=False)

    def to_dict(self) -> dict[str, Any]:
        """As a saved fit holds it."""
        return {
            "columns": list(self.columns),
            "levels": {name: list(levels) for name, levels in self.levels.items()},
            "integers": sorted(self.integers),
            "booleans": sorted(self.booleans),
            "marks": dict(self.marks),
            "times": {name: scale.to_dict() for name, scale in self.times.items()},
            "percents": dict(self.percents),
            "declared": sorted(self.declared),
            "na": list(self.na),
            "ids": sorted(self.ids),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Schema:
        return cls(
            tuple(saved["columns"]),
            {name: tuple(levels) for name, levels in saved["levels"].items()},
            frozenset(saved["integers"]),
            frozenset(saved["booleans"]),
            dict(saved["marks"]),
            times={name: TimeScale.from_dict(x) for name, x in saved["times"].items()},
            percents={name: float(most) for name, most in saved["percents"].items()},
            declared=frozenset(saved["declared"]),
            na=tuple(map(str, saved["na"])),
            ids=frozenset(saved["ids"]),
        )

    def _column(self, chunk: Chunk, name: str) -> Any:
        # Numbers for times are cleaned ones, in which a marker such as 0 is a time like any other.
        cleaned = name in self.times and chunk.frame[name].dtype.kind == "f"
        if name in chunk.coded:
            column = self._codes_or_labels(chunk, name)
        else:
            column = chunk.column(name, () if cleaned else self.na)
        if name in self.levels:
            return self._matchers[name].labels(column, chunk)
        if name in self.times:
            return read_times(column, chunk, self.times[name])
        try:
            return read_numbers(
                column,
                chunk,
                lambda seen: self._mark(chunk, name, seen),
                boolean=name in self.booleans,
                labels=name in self.declared,
                percent=self.percents.get(name),
            )
        except InputError:
            if name not in self.ids:
                raise
            # Groups that were numbered may be joined by one with a name.
            return Matcher(name, (), declared=True, open=True).labels(column, chunk)

    def _codes_or_labels(self, chunk: Chunk, name: str) -> pd.Series:
        """A column that has value labels, as whichever the training rows held."""
        coded = chunk.coded[name].at(chunk.frame.index).without(self.na)
        if any(isinstance(level, str) for level in self.levels.get(name, ())):
            return coded.as_labels()
        coded.note_non_answers()
        return coded.codes

    def _mark(self, chunk: Chunk, name: str, seen: set[Kind]) -> str | None:
        """The decimal mark of a chunk's column, whose cells are of the kinds `seen`.

        New rows need not be written as the training rows were, so their own evidence comes first.
        """
        trained, notation = self.marks.get(name), chunk.notation
        if trained and chunk.origin == self.origin:
            return trained
        if trained and not notation.in_file and Kind.POINT_OR_GROUP not in seen:
            notation = Notation(shown=trained)
        elif trained == ",":
            notation = replace(notation, suspect=True)
        return cells.choose_mark(seen, notation)

    @cached_property
    def _matchers(self) -> dict[str, Matcher]:
        return {
            name: Matcher(name, levels, name in self.declared, name in self.ids)
            for name, levels in self.levels.items()
        }
