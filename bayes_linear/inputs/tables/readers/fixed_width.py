"""Text whose columns each keep to their own places on the line, split by pandas' `read_fwf`.

    city      rent  rooms
    New York  3200      2
    Boston    2700

With widths="infer", columns part at the places that are blank in every line. The cells stay text,
so the rules for any other text file serve for these too.
"""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.tables.columns.cells import notation
from bayes_linear.inputs.tables.files import File, stated
from bayes_linear.inputs.tables.readers.text import TextTable
from bayes_linear.inputs.tables.shape.grids import Batch
from bayes_linear.inputs.tables.shape.header_layout import SAMPLE, Record, find_layout, mentions

_GIVE_WIDTHS = (
    "the width of each column: bl.File(path, widths=[10, 6, ...]), or --widths 10,6,... on the "
    "command line."
)


class FixedWidthTable(TextTable):
    def __init__(self, path: Path, file: File, wanted: Sequence[str], chunk_rows: int) -> None:
        super().__init__(path, file, chunk_rows)
        with self._opened() as (text, _):
            lines = {
                number: line.expandtabs().rstrip()
                for number, line in enumerate(text, 1)
                if line.strip() and not line.startswith("# ") and number not in self._skipped
            }
        if not lines:
            raise InputError(f"{path.name} is empty.")
        widths = None if isinstance(file.widths, str) else file.widths
        records = self._split(lines, widths)
        self._note_encoding(r"\s{2,}|[\r\n]")

        if widths is None and file.names is None:
            self._refuse_cut_labels(records, wanted)
        advice = (
            " A title or a note that runs across columns joins them. Leave it out with "
            f"bl.File(path, skip=[...]), or --skip on the command line. Or give {_GIVE_WIDTHS}"
        )
        self._layout = find_layout(records[:SAMPLE], wanted, file.names, path.name, advice)
        self.columns = tuple(self._layout.fields)
        self._body = [record for record in records if record[0] >= self._layout.first]
        self.notation = notation((c for _, row in self._body[:SAMPLE] for c in row), stated(file))

    def _batches(self) -> Iterator[Batch]:
        yield self._batch(self._body)

    def _split(self, lines: dict[int, str], widths: Sequence[int] | None) -> list[Record]:
        longest = max(lines, key=lambda number: len(lines[number]))
        if widths and len(lines[longest]) > sum(widths):
            raise InputError(
                f"The widths add up to {sum(widths)}, but {self._where(longest)} has "
                f"{len(lines[longest])} characters. Give a width for every column, with the "
                "spaces that follow it."
            )
        grid = pd.read_fwf(
            io.StringIO("\n".join(lines.values())),
            widths=widths,
            infer_nrows=len(lines),
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
        )
        return list(zip(lines, grid.to_numpy().tolist(), strict=True))

    def _refuse_cut_labels(self, records: list[Record], wanted: Sequence[str]) -> None:
        """Labels such as Arm A and Arm B line up their spaces, and so pass for two columns."""
        top, header = max(
            records[:SAMPLE], key=lambda row: (mentions(row[1], wanted), sum(map(bool, row[1][1:])))
        )
        # The first column may be an index, which has no name.
        unnamed = [at for at, name in enumerate(header) if at and not name]
        for line, row in records:
            if line > top and any(row[at] for at in unnamed):
                raise InputError(
                    f"The row at {self._where(line)} splits into more cells than the header names: "
                    f"{in_quotes(row)}. Give {_GIVE_WIDTHS}"
                )
