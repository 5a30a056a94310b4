"""The files of Stata, SPSS and SAS, read by pyreadstat.

Opening one reads only its description. The columns that a model needs are read when it asks, whole.
pyreadstat makes a gap of each value that the file declares missing. What the other values mean is
left to `columns/value_labels.py` if they have labels, and to their display format for times.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_linear.errors import InputError, require, warn
from bayes_linear.inputs.tables.columns.cells import EXACT_INTEGERS
from bayes_linear.inputs.tables.columns.chunk import Chunk
from bayes_linear.inputs.tables.columns.header import match_names
from bayes_linear.inputs.tables.columns.value_labels import Coded
from bayes_linear.inputs.tables.files import File, reading, stated
from bayes_linear.inputs.tables.source import Table

# By suffix: the program, and pyreadstat's function.
FORMATS = {
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
_XPORT_RECORD = 80  # bytes. A transport file does not count its rows, but is whole records
_FURTHEST = 2**59  # microseconds, or 18,000 years, from an origin


@dataclass(frozen=True)
class _Clock:
    """Numbers shown in one of these `formats` count a `unit` from an `origin`, or are durations."""

    formats: str
    unit: str
    origin: str | None = None


# pyreadstat's own conversion misses most of Stata's formats, and makes 2 hours of 26.
_CLOCKS = {
    "Stata": (_Clock(r"%-?t?d.*", "D", "1960-01-01"), _Clock(r"%-?t[cC].*", "ms", "1960-01-01")),
    "SPSS": (
        _Clock(r"[AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR", "s", "1582-10-14"),
        _Clock(r"[DM]?TIME", "s"),
    ),
    "SAS": (
        _Clock(
            r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM\w*|([BE]|IS)8601D[TNZ]",
            "s",
            "1960-01-01",
        ),
        _Clock(
            r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|JULIAN|YEAR"
            r"|(WEEK|WORD)DAT[EX]|NLDATE\w*|([BE]|IS)8601DA",
            "D",
            "1960-01-01",
        ),
        _Clock(r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|([BE]|IS)8601TM", "s"),
    ),
}
# SAS's own formats for plain numbers. Any other is taken to name a set of labels.
_SAS_NUMBERS = r"|BESTD?X?|[DEFZ]|(COMMA|DOLLAR|EURO|NUM)X?|PERCENTN?|PVALUE|NEGPAREN|NL\w+"


class StatisticalTable(Table):
    def __init__(self, path: Path, file: File, wanted: Sequence[str]) -> None:
        self._path, self._notation = path, stated(file)
        self._options = {"encoding": file.encoding} if file.encoding else {}
        self._program, self._function = FORMATS[path.suffix.lower()]
        _, about = self._read(self._function, path, metadataonly=True)
        if not about.column_names:
            raise self._unreadable(path, "it has no columns")
        if self._function == "read_xport" and path.stat().st_size % _XPORT_RECORD:
            raise self._unreadable(path, "it has been cut short")
        super().__init__(match_names(about.column_names, wanted, path.name), in_memory=True)
        self._stored = dict(zip(self.columns, about.column_names, strict=True))

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        stored = {name: self._stored[name] for name in columns}
        raw, about = self._read(
            self._function,
            self._path,
            usecols=list(stored.values()),
            disable_datetime_conversion=True,
        )
        if not len(raw):
            raise InputError(f"{self._path.name} has columns but no rows.")
        catalogue = self._catalogue() if self._program == "SAS" else {}

        frame, coded = {}, {}
        for name, key in stored.items():
            column = _values(raw[key].rename(name), about.readstat_variable_types[key])
            form = self._format_name(about.original_variable_types[key] or "")
            labels = about.variable_value_labels.get(key) or catalogue.get(form, {})
            codes = Coded.of(column, labels).without(self._notation.na)
            clock = next((c for c in _CLOCKS[self._program] if re.fullmatch(c.formats, form)), None)
            if clock and not codes.is_text:
                codes.note_non_answers()
                frame[name] = _times(codes.codes, clock)
            elif codes.labels:
                frame[name], coded[name] = codes.as_read(), codes
            else:
                frame[name] = codes.codes
                if self._program == "SAS" and not labels and not codes.is_text:
                    self._note_lost_labels(name, form)
        locate = partial(_locate, self._path.name)
        yield Chunk(pd.DataFrame(frame), 0, locate, self._notation, self._origin, coded)

    def _read(self, function: str, path: Path, **options: Any) -> tuple[pd.DataFrame, Any]:
        """The rows, and pyreadstat's description of them."""
        purpose = f"Reading a file from {self._program}"
        library = require("pyreadstat", extra="readstat", purpose=purpose)
        try:
            with reading(path), path.open("rb") as stream:
                return getattr(library, function)(stream, **self._options, **options)
        except (library.ReadstatError, library.PyreadstatError, UnicodeError) as error:
            raise self._unreadable(path, str(error)) from error

    def _unreadable(self, path: Path, reason: str) -> InputError:
        advice = "It may be damaged, or of another kind than its name says."
        if re.search("encoding|decode|character set", reason):
            advice = (
                'Name the encoding of its text: bl.File(path, encoding="cp1252"), or --encoding on '
                "the command line."
            )
        return InputError(
            f"{path.name} cannot be read as a file from {self._program}: {reason}. {advice}"
        )

    def _format_name(self, display_format: str) -> str:
        """DATE for DATE9. Stata's formats have no width at their end."""
        if self._program == "Stata":
            return display_format
        return display_format.rstrip("0123456789.").upper()

    def _catalogue(self) -> dict[str, dict[Any, str]]:
        """The labels of each format. SAS keeps them apart from the data, by default in formats."""
        beside = {path.name.lower(): path for path in self._path.parent.iterdir()}
        for stem in (self._path.stem.lower(), "formats"):
            if path := beside.get(f"{stem}.sas7bcat"):
                _, about = self._read("read_sas7bcat", path)
                return {self._format_name(name): x for name, x in about.value_labels.items()}
        return {}

    def _note_lost_labels(self, name: str, form: str) -> None:
        if not re.fullmatch(_SAS_NUMBERS, form):
            warn(
                f"Column {name!r} has the SAS format {form}, whose labels were not found, so it "
                f"was read as its codes. Put their catalogue beside {self._path.name}, as "
                f"{self._path.stem}.sas7bcat or formats.sas7bcat."
            )


def _values(column: pd.Series, stored_as: str) -> pd.Series:
    """Text with gaps for empty strings, or numbers as a CSV of the same table would give them."""
    if stored_as.startswith("string"):
        text = column.astype("str")
        return text.mask(text.str.strip() == "")
    numbers = column.astype(np.float64)
    whole = (numbers == numbers.round()) & (numbers.abs() <= EXACT_INTEGERS)
    if (whole | numbers.isna()).all():
        return numbers.astype("Int64")
    if stored_as == "float":  # in 32 bits 0.1 is 0.100000001, for which dose == 0.1 would be false
        written = pa.array(numbers.to_numpy(np.float32)).cast(pa.string())
        return numbers.where(whole, written.cast(pa.float64()).to_numpy())
    return numbers


def _times(counts: pd.Series, clock: _Clock) -> pd.Series:
    microseconds = counts.astype(np.float64) * (pd.Timedelta(1, clock.unit).value // 1000)
    if microseconds.abs().max() > _FURTHEST:
        raise InputError(
            f"Column {counts.name!r} is formatted as times, but holds a number as large as "
            f"{counts.abs().max():g}. Correct it, or give the column the format of a plain number."
        )
    elapsed = pd.to_timedelta(microseconds.round().astype("Int64"), unit="us")
    return elapsed if clock.origin is None else pd.Timestamp(clock.origin) + elapsed


def _locate(name: str, row: int) -> str:
    return f"row {row + 1} of {name}"
