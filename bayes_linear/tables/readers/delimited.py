"""CSV, TSV and other delimited text."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from clevercsv.encoding import get_encoding

from bayes_linear.errors import InputError
from bayes_linear.tables.columns import cells
from bayes_linear.tables.files import File
from bayes_linear.tables.readers.grids import Batch, GridTable
from bayes_linear.tables.readers.header_layout import SAMPLE, find_layout

_BATCH_CHARACTERS = 16_000_000
_DIALECT_CHARACTERS = 20_000  # detection is slow, so it sees about this many
_NO_SEPARATOR = "\x1f"  # for a file of one column


class DelimitedTable(GridTable):
    def __init__(self, path: Path, file: File, wanted: Sequence[str], chunk_rows: int) -> None:
        super().__init__(path, [path], chunk_rows)
        self._place = ("line ", f" of {path.name}")
        encoding = file.encoding or get_encoding(path)
        if encoding is None:
            raise InputError(f"{path.name} is not text. Save it as CSV, Parquet or Excel.")
        self._encoding = "utf-8" if encoding == "ascii" else encoding  # only the start was seen
        with self._opened() as text:
            lines = list(itertools.islice(text, SAMPLE))
            declared = re.match(r'"?sep=(.)"?\W*$', lines[0]) if lines else None  # Excel's hint
            if declared:
                lines[0] = "\n"
            self._dialect = _dialect(lines, path, file.separator or (declared and declared[1]))
            sample = list(self._records(lines, text, 0))

        advice = (
            f" It was read as {self._encoding}, split at {self._dialect['delimiter']!r}; if that "
            "is wrong, pass bl.File(path, encoding=..., separator=...), or --encoding or "
            "--separator on the command line."
        ).replace(repr(_NO_SEPARATOR), "nothing")
        records = [(line, row) for line, _, row in sample]
        quoted = bool(lines) and lines[-1].startswith('"')
        self._layout = find_layout(records, wanted, file.names, path.name, advice, quoted=quoted)
        self.columns = tuple(self._layout.fields)
        above = [last for line, last, _ in sample if line < self._layout.first]
        self._skip = max(above, default=int(bool(declared)))
        body = [row for line, row in records if line > self._skip]
        self.notation = cells.notation(
            itertools.chain(*body), file.decimal, self._dialect["delimiter"]
        )

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding=self._encoding) as text:
                yield text
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{self.path.name} cannot be read as {self._encoding} ({error}). Save it as UTF-8, "
                'or name its encoding: bl.File(path, encoding="cp1252"), or --encoding on the '
                "command line."
            ) from error

    def _batches(self) -> Iterator[Batch]:
        rows = self._rows_for(self._layout.width)
        with self._opened() as text:
            before = len(list(itertools.islice(text, self._skip)))
            while block := text.readlines(_BATCH_CHARACTERS):
                waiting = iter(block)
                done = text.buffer.tell() / self.size
                while lines := list(itertools.islice(waiting, rows)):
                    if (table := self._parse_regular(lines)) is not None:
                        yield Batch(table, before + 1 + np.arange(len(lines)), done)
                        before += len(lines)
                    else:
                        found = list(self._records(lines, itertools.chain(waiting, text), before))
                        yield self._batch(((line, row) for line, _, row in found), done)
                        before = found[-1][1]

    def _parse_regular(self, lines: list[str]) -> pa.Table | None:
        """The fast path: Arrow's parser, if each line is one full row and none is a comment."""
        dialect, schema, text = self._dialect, self._schema(), "".join(lines)
        quote = dialect["quotechar"]
        if dialect["delimiter"] == " " or not dialect["delimiter"].isascii():
            return None
        if quote in text and (f" {quote}" in text or not self._is_sound(lines[-1:])):
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(text.encode()),
                pyarrow.csv.ReadOptions(column_names=schema.names),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect["delimiter"],
                    quote_char=quote,
                    escape_char=dialect["escapechar"] or False,
                    newlines_in_values=quote in text,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(column_types=schema),
            )
        except pa.ArrowInvalid:
            return None
        commented = pc.any(pc.starts_with(table.column(0), "#")).as_py()
        return table if len(table) == len(lines) and not commented else None

    def _records(
        self, lines: list[str], rest: Iterable[str], before: int
    ) -> Iterator[tuple[int, int, list[str]]]:
        """Each record's first line, last line and cells. An open quote may run on into `rest`."""
        taken: list[str] = []

        def feed() -> Iterator[str]:
            for line in itertools.chain(lines, rest):
                taken.append(line)
                if self._dialect["delimiter"] == " ":
                    line = line.strip(" \n") + "\n"
                if len(taken) == 1 and line.startswith("# ") and not self._is_sound([line]):
                    line = "\n"  # a quote in a comment opens nothing
                yield line

        reader, last = csv.reader(feed(), **self._dialect), before
        try:
            for row in reader:
                if len(taken) > 1 and not self._is_sound(taken):
                    raise csv.Error("a quote is not closed")
                yield last + 1, last + len(taken), row
                last += len(taken)
                taken.clear()
                if last >= before + len(lines):
                    return
        except csv.Error as error:
            raise InputError(
                f"The row at {self._where(last + 1)} cannot be read: {error}. Check its quotes."
            ) from error

    def _is_sound(self, lines: list[str]) -> bool:
        """Whether each quote that opens a cell also closes it."""
        try:
            list(csv.reader(lines, strict=True, **self._dialect))
        except csv.Error:
            return False
        return True


def _dialect(lines: list[str], path: Path, separator: str | None) -> dict[str, Any]:
    """Arguments for `csv.reader`."""
    rows = [line for line in lines if line.strip() and not line.startswith("# ")]
    enough = max(5, len(rows) * _DIALECT_CHARACTERS // max(1, sum(map(len, rows))))
    usual = ",;\t|" if path.suffix.lower() in (".csv", ".tsv") else ",;\t| "
    try:
        found = clevercsv.Detector().detect("".join(rows[:enough]) or "x", separator or usual)
    except clevercsv.Error as error:
        raise InputError(f"{path.name} is damaged, or is not delimited text: {error}.") from error
    if found is None:
        raise InputError(
            f"Cannot tell what separates the cells of {path.name}. Name it: "
            'bl.File(path, separator=";"), or --separator on the command line.'
        )
    return {
        "delimiter": separator or found.delimiter or _NO_SEPARATOR,
        "quotechar": found.quotechar or '"',
        "escapechar": found.escapechar or None,
        "skipinitialspace": True,
    }
