"""A sheet of an Excel or OpenDocument workbook, read by calamine.

Unless the user names the sheet, it is the one with a row that holds most of the formula's names.
Its cells are turned into text, so the rules for a text file serve for it too.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bayes_linear.errors import InputError, in_quotes, require, warn
from bayes_linear.inputs.tables.columns.cells import as_text, fold, notation
from bayes_linear.inputs.tables.files import File, stated
from bayes_linear.inputs.tables.shape.grids import Batch, GridTable
from bayes_linear.inputs.tables.shape.header_layout import (
    SAMPLE,
    Record,
    extent,
    find_layout,
    mentions,
)

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class ExcelTable(GridTable):
    def __init__(self, path: Path, file: File, wanted: Sequence[str], chunk_rows: int) -> None:
        super().__init__(path, [path], chunk_rows)
        calamine = require("python_calamine", extra="excel", purpose="Reading a workbook")
        try:
            with calamine.CalamineWorkbook.from_path(path) as book:
                sheet = _choose_sheet(book, file.sheet, wanted, path.name)
                grid = _grid(book, sheet)
                others = [name for name in book.sheet_names if name != sheet]
        except calamine.CalamineError as error:
            raise InputError(f"{path.name} cannot be read as a workbook: {error}") from error
        skipped = set(file.skip or ())
        records = [record for record in _records(grid) if record[0] not in skipped]
        table = f"sheet {sheet!r} of {path.name}"
        advice = f" The other sheets are {in_quotes(others)}." if others else ""
        self._place = ("row ", f" of {table}")
        self._layout = find_layout(records[:SAMPLE], wanted, file.names, table, advice)
        self.columns = tuple(self._layout.fields)
        sample = (grid[line - 1] for line, _ in records[:SAMPLE])
        typed_in = (cell for row in sample for cell in row if isinstance(cell, str))
        self.notation = notation(typed_in, stated(file))
        # A sheet cannot be ragged: what stands beside the table shifts nothing within it.
        self._body = [record for record in records if record[0] >= self._layout.first]
        if beside := [line for line, row in self._body if extent(row) > self._layout.width]:
            warn(f"Cells with no header, as at {self._where(beside[0])}, were left out.")

    def _batches(self) -> Iterator[Batch]:
        yield self._batch((line, row[: self._layout.width]) for line, row in self._body)


def _grid(book: Any, sheet: str) -> list[list[Any]]:
    try:
        return book.get_sheet_by_name(sheet).to_python(skip_empty_area=False)
    except BaseException as error:
        # Beyond Rust's range as well as Python's, the error is of a class that cannot be imported.
        if not isinstance(error, OverflowError) and type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"Sheet {sheet!r} has a date or a duration that is out of range ({error}). "
            "Correct the cell, or give it the format of a plain number."
        ) from error


def _records(grid: list[list[Any]]) -> list[Record]:
    """The rows as text, less the empty columns to the left of everything."""
    columns = enumerate(zip(*grid, strict=True))
    margin = next((i for i, column in columns if any(cell != "" for cell in column)), 0)
    return [(line, list(map(as_text, row[margin:]))) for line, row in enumerate(grid, start=1)]


def _choose_sheet(book: Any, sheet: str | int | None, wanted: Sequence[str], file: str) -> str:
    names: list[str] = book.sheet_names
    how = 'bl.File(path, sheet="..."), or --sheet on the command line'
    if sheet is not None:
        by_position = {str(i): name for i, name in enumerate(names)}
        known = by_position | {fold(name): name for name in names}
        chosen = (by_position if isinstance(sheet, int) else known).get(fold(str(sheet)))
        if chosen is None:
            raise InputError(
                f"{file} has no sheet {sheet!r}. Choose from {in_quotes(names)} with {how}."
            )
        return chosen
    if len(names) == 1:
        return names[0]

    def most_in_a_row(name: str) -> int:
        rows = [row for _, row in _records(_grid(book, name)[:SAMPLE]) if extent(row)]
        return max((mentions(row, wanted) for row in rows), default=-1)

    names_held = {name: most_in_a_row(name) for name in names}
    best = [name for name in names if names_held[name] == max(names_held.values())]
    if len(best) > 1 and names_held[best[0]] >= len(wanted):
        raise InputError(
            f"The sheets {in_quotes(best)} of {file} could each be the data. Choose one with {how}."
        )
    return best[0]
