"""CSV, TSV and other delimited text.

The start of the file settles three things in turn: its encoding, by chardet; its separator and
quotes, by CleverCSV; and where its header is. Python's `csv` then splits the rows, which keeps the
line on which each starts for messages. Every cell stays text, for `columns/` to read.
"""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import clevercsv

from bayes_linear.errors import InputError
from bayes_linear.inputs.tables.columns import cells
from bayes_linear.inputs.tables.files import File, stated
from bayes_linear.inputs.tables.readers.compression import inner_suffix, unpacked
from bayes_linear.inputs.tables.readers.text import TextTable
from bayes_linear.inputs.tables.shape.alignment import Alignment
from bayes_linear.inputs.tables.shape.grids import Batch
from bayes_linear.inputs.tables.shape.header_layout import SAMPLE, Record, find_layout, mentions

_BATCH_CHARACTERS = 16_000_000  # so that long rows make short batches
_CELL_CHARACTERS = 2**24  # the parser's own limit is too low for a column of documents
_DIALECT_CHARACTERS = 20_000  # detection is slow, so it sees about this many
_FEWEST_DIALECT_LINES = 5  # however long they are
_ESCAPED = re.compile(r"""\\["'][^"',;\t|\n]""")  # as in "a \"b", which standard CSV cannot hold
_NO_SEPARATOR = "\x1f"  # for a file of one column
_IF_FIXED = (
    ' If its columns are of fixed width, pass bl.File(path, widths="infer"), or --widths infer on '
    "the command line."
)


class DelimitedTable(TextTable):
    _alignment = Alignment()

    def __init__(self, path: Path, file: File, wanted: Sequence[str], chunk_rows: int) -> None:
        super().__init__(path, file, chunk_rows)
        with self._opened() as (text, _):
            lines = list(itertools.islice(text, SAMPLE + len(self._skipped)))
            declared = re.match(r'"?sep=(.)"?\W*$', lines[0]) if lines else None  # Excel's hint
            if declared:
                lines[0] = "\n"
            kept = [line for number, line in enumerate(lines, 1) if number not in self._skipped]
            separator = file.separator or (declared and declared[1])
            self._dialect = _dialect(kept, path, separator, () if file.names else wanted)
            records = self._records(itertools.chain(lines, text))
            sample = list(itertools.islice(records, SAMPLE))

        delimiter = self._dialect["delimiter"]
        self._note_encoding(f'[\r\n"{re.escape(delimiter)}]')
        if delimiter in (" ", _NO_SEPARATOR) or any("  " in line for line in kept):
            self._splitting_advice = _IF_FIXED
        advice = (
            f" It was read as {self._encoding}, split at {delimiter!r}; if that "
            "is wrong, pass bl.File(path, encoding=..., separator=...), or --encoding or "
            f"--separator on the command line.{self._splitting_advice}"
        ).replace(repr(_NO_SEPARATOR), "nothing")
        quoted = bool(kept) and kept[-1].startswith('"')
        self._layout = find_layout(sample, wanted, file.names, path.name, advice, quoted=quoted)
        self.columns = tuple(self._layout.fields)
        self._first = max(self._layout.first, 2 if declared else 1)  # line of data
        body = [row for line, row in sample if line >= self._first]
        self.notation = cells.notation(itertools.chain(*body), stated(file), delimiter)
        if delimiter == " ":
            numbered = enumerate(lines, 1)
            table = [x for n, x in numbered if n >= self._first - 1 and n not in self._skipped]
            self._alignment = Alignment.of(table, self._layout.width)

    def exceeds(self, size: int) -> bool:
        with unpacked(self.path) as (stream, _):
            stream.seek(size)
            return bool(stream.read(1))

    def _batches(self) -> Iterator[Batch]:
        with self._opened() as (text, tell):
            records = itertools.dropwhile(lambda row: row[0] < self._first, self._records(text))
            for first in records:
                more = _next_records(records, self._rows_for(self._layout.width) - 1)
                batch = self._batch(itertools.chain([first], more))
                yield replace(batch, done=tell() / self.size)

    def _records(self, lines: Iterable[str]) -> Iterator[Record]:
        """Each row, with the line on which it starts."""
        taken: list[str] = []  # the lines of the row being read
        spaced = self._dialect["delimiter"] == " "

        def feed() -> Iterator[str]:
            for line in lines:
                taken.append(line)
                if spaced:
                    line = line.replace("\t", " ").strip(" \n") + "\n"
                if line.startswith("# ") and len(taken) == 1 and not self._quotes_close([line]):
                    line = "\n"  # a quote in a comment opens nothing
                yield line

        csv.field_size_limit(max(csv.field_size_limit(), _CELL_CHARACTERS))
        start = 1
        try:
            for row in csv.reader(feed(), **self._dialect):
                if len(taken) > 1 and not self._quotes_close(taken):
                    raise csv.Error("a quote is not closed")
                if start not in self._skipped:
                    if spaced:
                        self._refuse_shifted(start, taken[0], row)
                    yield start, row
                start += len(taken)
                taken.clear()
        except csv.Error as error:
            raise InputError(
                f"The row at {self._where(start)} cannot be read: {error}. Check its quotes."
            ) from error

    def _refuse_shifted(self, number: int, line: str, row: list[str]) -> None:
        """A row with too many cells or too few is left to the rule for ragged ones."""
        is_full = len(row) == len(self._alignment.spans)
        if is_full and number >= self._first and self._alignment.is_broken_by(line):
            raise InputError(
                f"The row at {self._where(number)} is blank where the others have a column, so "
                f"splitting it at spaces may put its cells in the wrong ones.{_IF_FIXED}"
            )

    def _quotes_close(self, lines: list[str]) -> bool:
        """Whether each quote that opens a cell also closes it."""
        try:
            list(csv.reader(lines, strict=True, **self._dialect))
        except csv.Error:
            return False
        return True


def _next_records(records: Iterator[Record], most: int) -> Iterator[Record]:
    """The next records: fewer than `most` if they are long."""
    characters = 0
    for record in itertools.islice(records, most):
        yield record
        characters += len("".join(record[1]))
        if characters > _BATCH_CHARACTERS:
            return


def _dialect(
    lines: list[str], path: Path, separator: str | None, wanted: Sequence[str]
) -> dict[str, Any]:
    """Arguments for `csv.reader`."""
    rows = [line for line in lines if line.strip() and not line.startswith("# ")]
    enough = max(
        _FEWEST_DIALECT_LINES, len(rows) * _DIALECT_CHARACTERS // max(1, sum(map(len, rows)))
    )
    sample = "".join(rows[:enough]) or "x"
    usual = ",;\t|" if inner_suffix(path) in (".csv", ".tsv") else ",;\t| "
    try:
        detected = clevercsv.Detector().detect(sample, separator or usual)
    except clevercsv.Error as error:
        raise InputError(f"{path.name} is damaged, or is not delimited text: {error}.") from error
    if detected is None:
        raise InputError(
            f"Cannot tell what separates the cells of {path.name}. Name it: "
            f'bl.File(path, separator=";"), or --separator on the command line.{_IF_FIXED}'
        )
    delimiter = separator or detected.delimiter or _NO_SEPARATOR
    if not separator and delimiter == "\t" and " " in usual:
        by_tabs, by_spaces = (
            max((mentions(row.replace('"', "").split(gap), wanted) for row in rows), default=0)
            for gap in ("\t", None)
        )
        if by_spaces and not by_tabs:  # the header has spaces where the rows have tabs
            delimiter = " "
    return {
        "delimiter": delimiter,
        "quotechar": "'" if detected.quotechar == "'" else '"',
        "escapechar": "\\" if detected.escapechar and _ESCAPED.search(sample) else None,
        "skipinitialspace": True,
    }
