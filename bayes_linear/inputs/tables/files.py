"""What all files share: the user's description of one, and passes over it.

A reader extends `FileTable`, and gives the rows as pieces. This module numbers them as chunks,
shows progress, and checks before and after each pass that the file has not changed. A small file is
read once, by `load`, and is then a table in memory whose errors still name the file's lines.
"""

from __future__ import annotations

import bisect
import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_linear.errors import InputError
from bayes_linear.inputs.tables.columns.cells import Notation, as_text
from bayes_linear.inputs.tables.columns.chunk import Chunk
from bayes_linear.inputs.tables.columns.times import require_format
from bayes_linear.inputs.tables.source import MemoryTable, Table
from bayes_linear.runtime import progress

_WIDE = 25  # columns, beyond which chunks get fewer rows


@dataclass(frozen=True)
class File:
    """A path, with how to read it. Pass it in place of a table.

    Most files need only their path. Use this for what cannot be told from the file itself.

    Args:
        path: Delimited or fixed-width text, Parquet, a workbook, or a Stata, SPSS or SAS file.
        sheet: A workbook's sheet, by its name or its position from 0.
        decimal: The decimal mark, `"."` or `","`. It settles numbers such as 1,234.
        names: The columns' names, for a file with no header.
        separator: The character between cells, if the wrong one is detected.
        encoding: Such as `"cp1250"`, if the wrong one is detected.
        na: More markers of missing values, such as `["***", -200]`. For Stata, SPSS and SAS they
            may be the labels of values, such as `"Refused"`.
        skip: A list of the lines, or a sheet's rows, to leave out. They count from 1.
        dates: The format of dates that are text, such as `"%d/%m/%Y"`.
        widths: For fixed-width text, `"infer"` or the number of characters in each column.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("plots.csv").write_text("1,5;20\\n2,5;31\\n4,0;***\\n3,5;45\\n5,0;58\\n")
        >>> plots = bl.File("plots.csv", names=["area", "crop"], decimal=",", na=["***"])
        >>> bl.linear("crop ~ area", plots, missing="drop").rows
        4
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    sheet: str | int | None = None
    decimal: str | None = None
    names: Sequence[str] | None = None
    separator: str | None = None
    encoding: str | None = None
    na: Sequence[str | float] | None = None
    skip: Sequence[int] | None = None
    dates: str | None = None
    widths: str | Sequence[int] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise InputError(f"bl.File takes a path, not {type(self.path).__name__}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f'The decimal mark must be "." or ",", not {self.decimal!r}.')
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"The separator must be one character, not {self.separator!r}.")
        if isinstance(self.names, str):
            raise InputError('names must be a list of column names, such as ["y", "x"].')
        if self.names is not None:
            object.__setattr__(self, "names", tuple(map(str, self.names)))
        if self.na is not None:
            markers = _listed(self.na, str | Real, 'na must be a list, such as ["***", -200].')
            object.__setattr__(self, "na", markers)
        if self.skip is not None:
            rule = "skip must be a list of line numbers, counted from 1, such as [2, 3]."
            lines = _listed(self.skip, Integral, rule)
            if min(lines, default=1) < 1:
                raise InputError(rule)
            object.__setattr__(self, "skip", lines)
        if self.dates is not None:
            require_format(self.dates)
        if self.widths is not None and not (
            isinstance(self.widths, str) and self.widths == "infer"
        ):
            rule = 'widths must be "infer", or the characters in each column, such as [10, 6].'
            widths = _listed(self.widths, Integral, rule)
            if min(widths, default=0) < 1:
                raise InputError(rule)
            object.__setattr__(self, "widths", widths)


def _listed(values: Any, kind: Any, rule: str) -> tuple[Any, ...]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(rule)
    items = tuple(values)
    if not all(isinstance(item, kind) and not isinstance(item, bool) for item in items):
        raise InputError(rule)
    return items


def stated(file: File) -> Notation:
    """What the user has said of how the file writes its cells."""
    na = tuple(as_text(marker).strip() for marker in file.na or ())
    return Notation(file.decimal, in_file=True, na=na, dates=file.dates)


@dataclass(frozen=True, eq=False)
class Piece:
    """Rows fresh from a file, indexed by their place in the whole table."""

    frame: pd.DataFrame
    locate: Callable[[int], str]
    done: float  # the share of the pass that is now behind


class FileTable(Table):
    """A table that is read anew on each pass."""

    notation = Notation(in_file=True)

    def __init__(self, path: Path, parts: Sequence[Path], chunk_rows: int) -> None:
        super().__init__((), in_memory=False)
        self.path, self._parts, self._chunk_rows = path, parts, chunk_rows
        self._stamps = [_stamp(part) for part in parts]
        self.size = sum(size for size, _ in self._stamps)

    @abstractmethod
    def _pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        """The rows in order. No piece is empty."""

    def exceeds(self, size: int) -> bool:
        """Whether the table takes more than `size` bytes."""
        return self.size > size

    def _rows_for(self, width: int) -> int:
        """How many rows make a chunk of so many columns."""
        return max(1, self._chunk_rows * _WIDE // max(width, _WIDE))

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        number = -1
        self._check_unchanged()
        with progress.bar(f"Reading {self.path.name}", 1) as report, reading(self.path):
            for number, piece in enumerate(self._pieces(columns)):
                yield Chunk(piece.frame, number, piece.locate, self.notation, self._origin)
                report(piece.done)
        self._check_unchanged()
        if number < 0:
            raise InputError(f"{self.path.name} has a header but no rows.")

    def load(self) -> Table:
        """The same table, read once and kept."""
        chunks = list(self.chunks(self.columns))
        starts = [chunk.frame.index[0] for chunk in chunks]
        locate = partial(_locate, starts, [chunk.locate for chunk in chunks])
        frame = _stack([chunk.frame for chunk in chunks])
        return MemoryTable(Chunk(frame, 0, locate, self.notation))

    def _check_unchanged(self) -> None:
        for part, stamp in zip(self._parts, self._stamps, strict=True):
            if not part.exists() or _stamp(part) != stamp:
                raise InputError(
                    f"{part} has changed or gone since it was first read. A large file is read "
                    "more than once, so leave it in place, or build the model again."
                )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the system's refusal to read `path` into an `InputError`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _locate(starts: list[int], locators: list[Callable[[int], str]], row: int) -> str:
    return locators[bisect.bisect_right(starts, row) - 1](row)


def _stack(frames: list[pd.DataFrame]) -> pd.DataFrame:
    whole = pd.concat(frames, ignore_index=True)
    for name, dtype in frames[0].dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):  # concat forgets categories that differ
            whole[name] = whole[name].astype("category")
    return whole
