"""What text files and worksheets share: rows of text, among which not every row is data.

Below the header, these are left out:

    # checked by hand          a comment
    ,,                         an empty row
    year,region,sales          the header again, where files were joined
    Total,,1520                a row of totals at the end, with a note
    Source: the census         a closing remark, with a note

A row that is too long or too short is an error, since its cells may be in the wrong columns.
"""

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

_FOOTER = 10  # rows at the end that may be totals or remarks
_LABEL_COLUMNS = 2  # the first so many may label a row as a total


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows of strings, as wide as the header. Nulls fill out a row that was too short."""

    table: pa.Table
    lines: NDArray[np.int64]  # the line on which each row starts
    done: float = 1  # the share of the file that is behind it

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
    _warned_of_totals = False
    _splitting_advice = ""  # another way to split the rows, if they come out ragged

    @abstractmethod
    def _batches(self) -> Iterator[Batch]: ...

    def _where(self, line: int) -> str:
        return str(line).join(self._place)

    def _batch(self, records: Iterable[Record]) -> Batch:
        """The records that are not empty or comments, filled out to the header's width."""
        width = self._layout.width
        lines = []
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
            f"{self.notation.heading_advice}{self._splitting_advice}"
        )

    def _pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        fields = [self._layout.fields[name] for name in columns]
        start = 0
        for batch in self._rows():
            if batch.table.columns[-1].null_count:
                at = pc.index(batch.table.columns[-1].is_null(), True).as_py()
                row = batch.row(at)
                raise self._ragged(batch.lines[at], row[: extent(row)])
            if not self._warned_of_totals:
                self._warn_of_totals(batch)
            frame = from_arrow(batch.table.select(fields), columns, start)
            yield Piece(frame, partial(_locate, self._place, batch.lines, start), batch.done)
            start += len(batch)

    def _warn_of_totals(self, batch: Batch) -> None:
        """A total among the rows cannot be told from a level of that name."""
        for column in batch.table.columns[:_LABEL_COLUMNS]:
            is_total = pc.match_substring_regex(
                column, rf"^\s*{totals.TOTAL}\W*$", ignore_case=True
            )
            at = pc.index(is_total, True).as_py()
            if at >= 0:
                self._warned_of_totals = True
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
            cut = len(batch) - len(list(doubtful))
            if batch and not batch.row(-1)[0].strip():  # a total may have no label
                cut = min(cut, len(batch) - 1)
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
        """Those of the last rows that are data after all."""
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
