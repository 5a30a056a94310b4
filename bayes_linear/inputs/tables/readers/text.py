"""What delimited and fixed-width files share: their encoding, which chardet detects."""

from __future__ import annotations

import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

import chardet

from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.inputs.tables.files import File
from bayes_linear.inputs.tables.readers.compression import unpacked
from bayes_linear.inputs.tables.shape.grids import GridTable

_ENCODING_BYTES = 200_000  # from which the encoding is detected
# Code pages that are out of use would only take files away from those that are in use.
_detect = partial(chardet.detect, encoding_era=chardet.EncodingEra.MODERN_WEB)


class TextTable(GridTable):
    def __init__(self, path: Path, file: File, chunk_rows: int) -> None:
        super().__init__(path, [path], chunk_rows)
        self._place = ("line ", f" of {path.name}")
        self._skipped = frozenset(file.skip or ())
        with unpacked(path) as (stream, _):
            start = stream.read(_ENCODING_BYTES)
        self._encoding = _encoding(start, file.encoding, path)
        is_sure = file.encoding or self._encoding.lower().startswith("utf")
        self._guessed_from = b"" if is_sure else start

    def _note_encoding(self, between_cells: str) -> None:
        """A few letters cannot tell code pages apart, but the user can tell by one label."""
        if not self._guessed_from:
            return
        pieces = re.split(between_cells, self._guessed_from.decode(self._encoding, "ignore"))
        labels = Counter(cell.strip() for cell in reversed(pieces) if not cell.isascii())
        warn(
            f"{self.path.name} is not Unicode. It was read as {self._encoding}, which gives labels "
            f"such as {in_quotes(label for label, _ in labels.most_common(2))}. If those are not "
            "its letters, save it as UTF-8, or name its encoding: bl.File(path, encoding=...), or "
            "--encoding on the command line."
        )

    @contextmanager
    def _opened(self) -> Iterator[tuple[TextIO, Callable[[], int]]]:
        try:
            with (
                unpacked(self.path) as (stream, tell),
                io.TextIOWrapper(stream, self._encoding) as text,
            ):
                yield text, tell
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{self.path.name} cannot be read as {self._encoding} ({error}). Save it as UTF-8, "
                'or name its encoding: bl.File(path, encoding="cp1252"), or --encoding on the '
                "command line."
            ) from error


def _encoding(start: bytes, stated: str | None, path: Path) -> str:
    encoding = stated or _detect(start)["encoding"]
    if encoding is None:
        raise InputError(f"{path.name} is not text. Save it as CSV, Parquet or Excel.")
    return "utf-8" if encoding == "ascii" else encoding  # only the start was seen
