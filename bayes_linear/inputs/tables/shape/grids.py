"""What text files and worksheets share: rows of text, among which not every row is data."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.inputs.tables.arrow import from_arrow
from bayes_linear.inputs.tables.columns import cells
from bayes_linear.inputs.tables.files import FileTable, Piece
from bayes_linear.inputs.tables.shape import totals
from bayes_linear.inputs.tables.shape.header_layout import HeaderLayout, Record, extent, is_comment

_FOOTER = 10  # rows at most


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows of strings, as wide as the header. Nulls fill out a row that was too short."""

    table: pa.Table
    lines: NDArray[np.int64]
    done: float = 1

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | NDArray[np.bool_]) -> Batch:
        table = self.table[rows] if isinstance(rows, slice) else self.table.filter(rows)
        return Batch(table, self.lines[rows], self.done)

    def __add__(self, other: Batch) -> Batch:
        table = pa.concat_tables([self.table, other.table])
        return Batch(table, np.concatenate([self.lines, other.lines]), other.done)

    def row(self, at: int) -> list[str]:
        return [column[at].as_py() or "" for column in self.table.columns]

    def frame(self) -> pd.DataFrame:
        return from_arrow(self.table, self.table.column_names, 0)


class GridTable(FileTable):
    """Subclasses set `_layout` and `_place`, and supply the lines below the header."""

    _layout: HeaderLayout
    _place: tuple[str, str]  # the words around a line's number
    _footer_kept: Batch | None = None  # settled on the first pass, so that notes come once
    _doubted = False

    @abstractmethod
    def _batches(self) -> Iterator[Batch]: ...

    def _where(self, line: int) -> str:
        return str(line).join(self._place)

    def _batch(self, records: Iterable[Record]) -> Batch:
        width, lines = self._layout.width, []
        flat: list[str | None] = []
        for line, row in records:
            if len(row) != width or row[0].startswith("#"):
                if not extent(row) or is_comment(row, width):
                    continue
                if row[0].startswith("# "):
                    raise InputError(
                        f"The row at {self._where(line)} starts like a comment, but holds data. "
                        "Delete the row, or the '#'."
                    )
                if extent(row) > width:
                    raise self._ragged(line, row[: extent(row)])
            lines.append(line)
            flat += row if len(row) == width else [*row, *[None] * width][:width]
        whole = pa.array(flat, pa.large_string())
        columns = {str(j): whole.take(np.arange(j, len(whole), width)) for j in range(width)}
        return Batch(pa.table(columns), np.array(lines, np.int64))

    def _ragged(self, line: int, row: Sequence[str]) -> InputError:
        return InputError(
            f"The row at {self._where(line)} is ragged: it has {len(row)} cells "
            f"({in_quotes(row, 8)}), and the table has {self._layout.width} columns. Give every "
            "row one cell for each column, and put quotes around a cell that holds the separator. "
            f"{self.notation.heading_advice}"
        )

    def _pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        fields, start = [self._layout.fields[name] for name in columns], 0
        for batch in self._rows():
            if batch.table.columns[-1].null_count:
                at = pc.index(batch.table.columns[-1].is_null(), True).as_py()
                row = batch.row(at)
                raise self._ragged(batch.lines[at], row[: extent(row)])
            if not self._doubted:
                self._doubt_totals(batch)
            frame = from_arrow(batch.table.select(fields), columns, start)
            yield Piece(frame, partial(_locate, self._place, batch.lines, start), batch.done)
            start += len(batch)

    def _doubt_totals(self, batch: Batch) -> None:
        """A total among the rows cannot be told from a level of that name."""
        for column in batch.table.columns[:2]:
            found = pc.match_substring_regex(column, rf"^\s*{totals.TOTAL}\W*$", ignore_case=True)
            if (at := pc.index(found, True).as_py()) >= 0:
                self._doubted = True
                warn(
                    f"The row at {self._where(batch.lines[at])} is labelled {column[at].as_py()!r} "
                    "and was kept as data. Delete it, and any like it, if it adds up other rows."
                )
                return

    def _rows(self, *, footer: bool = True) -> Iterator[Batch]:
        """The rows of data. Those that may be a footer are held back until the end is known."""
        held = None
        for batch in map(self._without_filler, self._batches()):
            batch = held + batch if held else batch
            upwards = range(len(batch) - 1, -1, -1)[:_FOOTER]
            doubtful = itertools.takewhile(_may_be_footer, map(batch.row, upwards))
            unlabelled = bool(batch) and not batch.row(-1)[0].strip()  # as a total may be
            cut = len(batch) - max(len(list(doubtful)), unlabelled)
            held = batch[cut:]
            if cut:
                yield batch[:cut]
        if held and footer:
            if self._footer_kept is None:
                self._footer_kept = self._without_footer(held)
            if self._footer_kept:
                yield self._footer_kept

    def _without_filler(self, batch: Batch) -> Batch:
        """Drop empty rows, and the header where joined files repeat it."""
        for filler in ([""] * self._layout.width, self._layout.header):
            same = np.full(len(batch), bool(filler))
            for column, cell in zip(batch.table.columns, filler, strict=False):
                if same.any():
                    trimmed = pc.utf8_trim(column.fill_null(""), " \t\xa0\ufeff\x1a")
                    same &= pc.equal(trimmed, cell.strip()).to_numpy()
            if same.any():
                batch = batch[~same]
        return batch

    def _without_footer(self, held: Batch) -> Batch:
        keep = np.zeros(len(held), dtype=bool)
        for at, line in enumerate(held.lines):
            row, place = held.row(at), self._where(line)
            above = map(Batch.frame, itertools.chain(self._rows(footer=False), [held[keep]]))
            if _is_note(row):
                warn(f"The note at {place} was left out: {in_quotes(filter(None, row))}.")
            elif totals.is_summary(held[at : at + 1].frame(), above, place):
                warn(f"The row at {place} holds totals or means of the others, and was left out.")
            else:
                keep[at] = True
        return held[keep]


def _locate(place: tuple[str, str], lines: NDArray[np.int64], start: int, row: int) -> str:
    return str(lines[row - start]).join(place)


def _is_note(row: list[str]) -> bool:
    """A few words alone on their line, such as "Source: census" or "(32 rows)"."""
    filled = [cells.tidy(cell) for cell in row if cell.strip()]
    if len(row) < 2 or len(filled) != 1 or not any(map(str.isalpha, filled[0])):
        return False
    return filled[0].count(" ") > 1 or ": " in filled[0] or filled[0][0] in "(*©"


def _may_be_footer(row: list[str]) -> bool:
    return _is_note(row) or any(map(totals.is_label, row))
