"""Where the table sits in a grid of text: its header, its columns and its rows.

The header need not be the first line. It is the row that holds most of the names that the formula
wants, so for `sales ~ year` it is line 3 here, and the unnamed index is left out:

    1   Sales by year
    2
    3   ,year,sales
    4   0,2023,410
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.inputs.tables.columns import cells
from bayes_linear.inputs.tables.columns.header import match_names

type Record = tuple[int, list[str]]  # a line's number from 1, and its cells

SAMPLE = 200  # lines within which the header must stand

_PASS_NAMES = "name the columns with bl.File(path, names=[...]), or --names on the command line"


@dataclass(frozen=True)
class HeaderLayout:
    header: list[str]  # as written; empty if the file has none
    fields: dict[str, int]  # the position in a row of each column
    width: int  # cells in a row
    first: int  # the first line after the header


def extent(row: Sequence[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip()), 0)


def is_comment(row: Sequence[str], width: int) -> bool:
    """A full row may start with # and still be data: #DIV/0!, #1, #ff0000."""
    if not row or not row[0].startswith("#"):
        return False
    if cells.fold(row[0]) in cells.GAPS:
        return False
    if len(row) != width or extent(row) == 1:
        return True
    return row[0].startswith("# ") and not _count_numbers(row)


def mentions(row: Sequence[str], wanted: Sequence[str]) -> int:
    """How many of the wanted names the row holds."""
    keys = {cells.fold(cell) for cell in [*row, *(cell.lstrip("#") for cell in row[:1])]}
    return sum(cells.fold(name) in keys for name in wanted)


def find_layout(
    sample: Sequence[Record],
    wanted: Sequence[str],
    names: Sequence[str] | None,
    table: str,
    advice: str = "",
    *,
    quoted: bool = False,
) -> HeaderLayout:
    """Find the header among the first records.

    `advice` ends the message if names are absent. `quoted` says that rows start with a quote.
    """
    records = [(line, row) for line, row in sample if extent(row)]
    if not records:
        raise InputError(f"{table} is empty.")
    if names is not None:
        return _named_layout(records, wanted, names, table, advice)
    at = _find_header(records, wanted)
    line, written = records[at]
    body = [row for _, row in records[at + 1 :] if not is_comment(row, extent(written))]
    header = [cells.tidy(cell) for cell in written[: extent(written)]]
    if _looks_like_data(header, body):
        advice = f" If the file has no header, {_PASS_NAMES}."
        if not mentions(header, wanted) or any(mentions(row, wanted) for row in body):
            raise InputError(
                f"{table} seems to have no header: line {line} holds {in_quotes(written, 6)}. "
                f"Add one, or {_PASS_NAMES}."
            )
    header[0] = _first_name(header[0], wanted)
    if quoted and _has_row_names(header, body):
        header.insert(0, "")
        if [row[0] for row in body] != [str(i + 1) for i in range(len(body))]:
            warn(f"Each row of {table} has a cell more than the header, taken as its row name.")

    named = [i for i, name in enumerate(header) if name]
    matched = match_names([header[i] for i in named], wanted, table, advice)
    unnamed = [i + 1 for i, name in enumerate(header) if not name and _holds_data(body, i)]
    if unnamed:
        warn(f"Column {in_quotes(unnamed)} of {table} has no name in the header, and was left out.")
    return HeaderLayout(written, dict(zip(matched, named, strict=True)), len(header), line + 1)


def _first_name(name: str, wanted: Sequence[str]) -> str:
    """The first column's name, without what the program that wrote the file added to it."""
    if _wants(name, wanted):
        return name
    if re.fullmatch(r"Unnamed: 0|\.\.\.1", name):
        return ""  # a saved index that has since been read and saved again
    if re.match("# (?!of )", name) or (name[:1] == "#" and _wants(name[1:], wanted)):
        return name[1:].strip()  # as numpy.savetxt writes it
    return name


def _holds_data(body: list[list[str]], at: int) -> bool:
    """Whether a column is neither empty nor, standing first, an index."""
    values = [row[at].strip() for row in body if at < len(row) and row[at].strip()]
    if at == 0 and (len(set(values)) == len(values) or all(map(str.isdigit, values))):
        return False
    return bool(values)


def _wants(name: str, wanted: Sequence[str]) -> bool:
    return cells.fold(name) in map(cells.fold, wanted)


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _find_header(records: Sequence[Record], wanted: Sequence[str]) -> int:
    """Which record is the first with most of the wanted names. A title or comment loses a tie."""
    counts = sorted(_filled(row) for _, row in records if not row[0].startswith("# "))
    usual = counts[len(counts) // 2] if counts else 0  # the median number of filled cells

    def by_shape(at: int) -> tuple[bool, bool]:
        _, row = records[at]
        # A header may lack one name, that of an index; but a lone cell is a title.
        is_full = _filled(row) >= max(usual - 1, min(usual, 2))
        return is_full, not is_comment(row, max(usual, 2))

    def by_names(at: int) -> tuple[int, bool, tuple[bool, bool]]:
        _, row = records[at]
        named = mentions(row, wanted)
        spans = bool(named) and extent(row) >= usual and not _count_numbers(row)
        return named, spans and not row[0].startswith("#"), by_shape(at)

    best_named = max(range(len(records)), key=by_names)
    first_full = max(range(len(records)), key=by_shape)
    # Labels such as y and n can pass for the names in a formula.
    below = [row for _, row in records[best_named + 1 :]]
    if first_full < best_named and _looks_like_data(records[best_named][1], below):
        return first_full
    return best_named


def _count_numbers(row: Sequence[str]) -> int:
    return int(cells.read(pa.array(row, pa.large_string())).is_number.sum())


def _looks_like_data(header: list[str], body: list[list[str]]) -> bool:
    """Whether a supposed header has about as many numbers as the row below it."""
    numbers = _count_numbers(header)
    return numbers > 0 and (not body or numbers >= _count_numbers(body[0]) - 1)


def _has_row_names(header: list[str], body: list[list[str]]) -> bool:
    """R's write.table starts each row with a quoted name, and gives that column no header."""
    longer = all(len(row) == len(header) + 1 for row in body)
    return longer and any(row[-1].strip() for row in body) and not _holds_data(body, 0)


def _named_layout(
    records: Sequence[Record], wanted: Sequence[str], names: Sequence[str], table: str, advice: str
) -> HeaderLayout:
    """The layout of a file whose columns the user named."""
    matched = match_names(names, wanted, f"the names given for {table}")
    rows = [row for _, row in records if not is_comment(row, len(names))] or [records[0][1]]
    if max(map(len, rows)) < len(names) or min(map(extent, rows)) > len(names):
        raise InputError(
            f"{len(names)} names were given for {table}, whose rows have {len(rows[0])} cells. "
            f"Give one name for each column.{advice}"
        )
    header = rows[0] if mentions(rows[0], names) == len(names) else []  # it has one after all
    if header and list(map(cells.fold, header[: len(names)])) != list(map(cells.fold, names)):
        raise InputError(f"{table} has a header, {in_quotes(header)}, so it needs no names.")
    return HeaderLayout(header, {name: i for i, name in enumerate(matched)}, len(names), 1)
