"""Where the table sits in a grid of text: its header, its columns and its rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from bayes_linear.errors import InputError, warn
from bayes_linear.inputs import cells
from bayes_linear.inputs.cells import Kind
from bayes_linear.inputs.header import listing, match_names

type Record = tuple[int, list[str]]  # a line's number from 1, and its cells

SAMPLE = 200  # lines within which the header must stand

_PASS_NAMES = "name the columns with bl.File(path, names=[...]), or --names on the command line"


@dataclass(frozen=True)
class Outline:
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
    return row[0].startswith("# ") or (extent(row) < width and cells.fold(row[0]) not in cells.GAPS)


def mentions(row: Sequence[str], wanted: Sequence[str]) -> int:
    """How many of the wanted names the row holds."""
    keys = {cells.fold(cell) for cell in [*row, *(cell.lstrip("#") for cell in row[:1])]}
    return sum(cells.fold(name) in keys for name in wanted)


def find_outline(
    sample: Sequence[Record],
    wanted: Sequence[str],
    names: Sequence[str] | None,
    table: str,
    advice: str = "",
) -> Outline:
    """Find the header among the first records. `advice` ends the message if names are absent."""
    records = [(line, row) for line, row in sample if extent(row)]
    if not records:
        raise InputError(f"{table} is empty.")
    if names is not None:
        return _named_outline(records, wanted, names, table)
    at = _find_header(records, wanted)
    line, written = records[at]
    body = [row for _, row in records[at + 1 :] if not is_comment(row, extent(written))]
    header = [cells.tidy(cell) for cell in written[: extent(written)]]
    if re.match(r"#\s", header[0]) or (header[0][:1] == "#" and _wants(header[0][1:], wanted)):
        header[0] = header[0][1:].strip()  # as numpy.savetxt writes it
    if _has_row_names(header, body):
        header.insert(0, "")
    if re.fullmatch(r"Unnamed: 0|\.\.\.1", header[0]) and header[0] not in wanted:
        header[0] = ""  # a saved index that has since been read and saved again

    named = [i for i, name in enumerate(header) if name]
    if _looks_like_data(header, body):
        advice = f" If the file has no header, {_PASS_NAMES}."
        if not mentions(header, wanted):
            raise InputError(
                f"{table} seems to have no header: line {line} holds {listing(written, 6)}. "
                f"Add one, or {_PASS_NAMES}."
            )
    matched = match_names([header[i] for i in named], wanted, table, advice)
    used = [i for i in range(len(header)) if any(row[i:][:1] not in ([], [""]) for row in body)]
    if unnamed := [i + 1 for i in used[1:] if not header[i]]:
        warn(f"Column {listing(unnamed)} of {table} has no name in the header, and was left out.")
    return Outline(written, dict(zip(matched, named, strict=True)), len(header), line + 1)


def _wants(name: str, wanted: Sequence[str]) -> bool:
    return cells.fold(name) in map(cells.fold, wanted)


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _find_header(records: Sequence[Record], wanted: Sequence[str]) -> int:
    """The first row with most of the wanted names; a title or a comment loses a tie."""
    counts = sorted(_filled(row) for _, row in records if not row[0].startswith("# "))
    usual = counts[len(counts) // 2] if counts else 0

    def merit(at: int) -> tuple[int, bool, bool]:
        row = records[at][1]
        # A header may lack one name, that of an index; but a lone cell is a title.
        full = _filled(row) >= max(usual - 1, min(usual, 2))
        return mentions(row, wanted), full, not is_comment(row, usual)

    return max(range(len(records)), key=merit)


def _kinds(row: Sequence[str]) -> list[Kind]:
    return [Kind(kind) for kind in cells.read(pa.array(row, pa.large_string())).kinds]


def _looks_like_data(header: list[str], body: list[list[str]]) -> bool:
    numbers = sum(kind <= Kind.COMMA_OR_GROUP for kind in _kinds(header))
    below = sum(kind <= Kind.COMMA_OR_GROUP for kind in _kinds(body[0])) if body else len(header)
    return numbers > 0 and numbers >= below - 1


def _has_row_names(header: list[str], body: list[list[str]]) -> bool:
    """R's write.table starts each row with a name, and gives that column no header."""
    if len(body) < 2 or any(len(row) != len(header) + 1 for row in body):
        return False
    firsts = [row[0] for row in body]
    counted = firsts == [str(i + 1) for i in range(len(body))]
    worded = len(set(firsts)) == len(firsts) and set(_kinds(firsts)) == {Kind.TEXT}
    return (counted or worded) and all(row[-1].strip() for row in body)


def _named_outline(
    records: Sequence[Record], wanted: Sequence[str], names: Sequence[str], table: str
) -> Outline:
    matched = match_names(names, wanted, f"the names given for {table}")
    rows = [row for _, row in records if not is_comment(row, len(names))] or [records[0][1]]
    if max(map(len, rows)) < len(names) or min(map(extent, rows)) > len(names):
        raise InputError(
            f"{len(names)} names were given for {table}, whose rows have {len(rows[0])} cells. "
            "Give one name for each column."
        )
    header = rows[0] if mentions(rows[0], names) == len(names) else []  # it has one after all
    if header and list(map(cells.fold, header[: len(names)])) != list(map(cells.fold, names)):
        raise InputError(f"{table} has a header, {listing(header)}, so it needs no names.")
    return Outline(header, {name: i for i, name in enumerate(matched)}, len(names), 1)
