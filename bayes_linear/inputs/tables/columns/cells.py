"""What a cell means: a number, a truth value, a gap or other text.

`read` gives each cell of text a `Kind` and a value, without looking at any other cell:

    cell        kind                value
    1,200.5     POINT               1200.5
    2,5         COMMA               2.5
    1,234       COMMA_OR_GROUP      1.234, or 1234 once the decimal mark is known to be a point
    n/a         GAP                 NaN
    12 kg       MEASURE             NaN

What the column as a whole holds is decided later, from the counts of those kinds.
"""

from __future__ import annotations

import datetime
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError

# Gaps in any column. The weaker ones are gaps among numbers, but fair labels.
GAPS = frozenset(
    {"", "?", "na", "n/a", "n.a.", "nan", "null", "<na>", "nat", "\\n", "#n/a", "#na", "#div/0!"}
    | {"#value!", "#ref!", "#name?", "#num!", "#null!"}
)
WEAK_GAPS = frozenset({"none", "missing", "-", "--", "–", "—", ".", ".."})
_WRITTEN_GAPS = frozenset({"", "?", "NA", "N/A", "NULL"})  # the ones that programs write

EXACT_INTEGERS = 2**53  # floats hold every whole number up to this, and not beyond
_TRIED_FIRST = 20  # cells, since a cast that fails still runs to the end of the column

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))
# Patterns for a number with a decimal point or comma, without and with groups of thousands.
_EXPONENT = r"(?:e[+-]?\d+)?"
_POINT = rf"(?:\d+\.?\d*|\.\d+){_EXPONENT}|inf|infinity"
_COMMA = rf"\d*,\d+{_EXPONENT}"
_POINT_GROUPED = r"[1-9]\d{0,2}(?:(?:[ '’]\d{3})+|(?:,\d{3})+|(?:,\d\d)+,\d{3})(?:\.\d*)?"
_COMMA_GROUPED = r"[1-9]\d{0,2}(?:(?:[ '’]\d{3})+|(?:\.\d{3})+)(?:,\d+)?"
_TWO_WAYS = r"[1-9]\d{0,2}[.,]\d{3}"  # 1.234 or 1,234
INT64 = r"0|-?[1-9]\d{0,17}"  # a whole number with no padding, which 64 bits are sure to hold
# Numbers as programs write them, unlike the ids 01, 1.10 and 1E1. The last form is `as_text`'s.
PLAIN_WHOLE = r"[+-]?(?:0|[1-9]\d{0,14})"
PLAIN = rf"{PLAIN_WHOLE}(?:[.,]0|[.,]\d*[1-9])?(?:[eE][+-]\d\d+)?|-?[1-9]\d{{0,2}}\.\d\d[1-9]0"
# Patterns that tell a measurement, such as 12 kg or <0.1, from a label that starts with a digit.
_CURRENCY = "[$€£¥₹]"
DATE = r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]\w{1,9}[-/. ]\d{2,4})([ tT]\d\d?:.*)?"
_ORDINAL = r"\d+(?:st|nd|rd|th)\b.*"
_FIGURE = r"[+-]?(?:\d[\d.,]*|[.,]\d+)"
_LETTER = "a-zà-я"  # Latin, Greek and Cyrillic: \pL takes milliseconds to compile
_UNIT = rf" ?[%‰*°]\S*| [{_LETTER}][{_LETTER}\d/^.]*|[{_LETTER}]{{2}}[{_LETTER}\d/^]*|[ghkm-]"
_NUMBERED = rf"\d+[.,] ?[{_LETTER}].*"  # 1. Industrial
_MEASURE = rf"(?:[<>≤≥~≈]=? ?|{_CURRENCY})?{_FIGURE}(?:{_UNIT})?|\({_CURRENCY}?{_FIGURE}\)"


class Kind(IntEnum):
    """What a cell of text looks like. The kinds up to `COMMA_OR_GROUP` are numbers."""

    WHOLE = 0  # 12, 1 200
    POINT = 1  # 2.5, 1,200.5, 1,200,000
    COMMA = 2  # 2,5  1.200,5
    POINT_OR_GROUP = 3  # 1.234
    COMMA_OR_GROUP = 4  # 1,234
    GAP = 5
    WEAK_GAP = 6
    TRUTH = 7
    MEASURE = 8  # 12 kg, 45%, <0.1: meant as a number, but not safely read as one
    TEXT = 9
    # `times` finds these among the last two.
    DATE = 10
    ZONED = 11
    DURATION = 12
    UNCLEAR_DATE = 13  # 01/02/2024, until it is read in a format


NUMBERS = tuple(kind for kind in Kind if kind <= Kind.COMMA_OR_GROUP)
TIMES = tuple(kind for kind in Kind if kind >= Kind.DATE)


@dataclass(frozen=True)
class Notation:
    """What is known of how a table writes its cells, apart from the column at hand."""

    stated: str | None = None  # the decimal mark, by the user
    shown: str | None = None  # by the first rows of the file
    suspect: bool = False  # the file may well use decimal commas, so 1.234 may be 1234
    in_file: bool = False
    typed: bool = True  # the table records types, so text in it was stored as text on purpose
    na: tuple[str, ...] = ()  # the user's markers of missing values
    dates: str | None = None  # the user's format of dates

    @property
    def dates_advice(self) -> str:
        named = 'bl.File(path, dates="%d/%m/%Y")'
        if not self.in_file:
            return (
                'Convert them with their format, as in pd.to_datetime(column, format="%d/%m/%Y"); '
                f"for a file, that is {named}."
            )
        return f"Name their format, as in {named}, or --dates on the command line."

    @property
    def missing_advice(self) -> str:
        if not self.in_file:
            return "Replace a marker of missing values by NaN."
        return (
            "Name a marker of missing values with bl.File(path, na=[...]), "
            "or --na on the command line."
        )

    @property
    def heading_advice(self) -> str:
        if self.typed:
            return "Drop a row that is not data, such as one of questions or units."
        return (
            "Leave out a row that is not data, such as one of questions or units, by its number: "
            "bl.File(path, skip=[...]), or --skip on the command line."
        )

    @property
    def advice(self) -> str:
        if not self.in_file:
            return "Convert the column to numbers first."
        return (
            'Name the decimal mark: bl.File(path, decimal=".") or decimal=",", '
            "or --decimal on the command line."
        )


@dataclass(frozen=True, eq=False)
class Reading:
    """Cells of text read as numbers. Both arrays have one entry for each cell."""

    kinds: NDArray[np.int8]
    values: Array  # with the mark in 1.234 and 1,234 taken as decimal; NaN for other text
    currencies: frozenset[str] = frozenset()

    @property
    def is_number(self) -> NDArray[np.bool_]:
        return self.kinds <= Kind.COMMA_OR_GROUP

    @property
    def is_other_text(self) -> NDArray[np.bool_]:
        """Whether each cell is no number, gap or truth value, and so may yet be a time."""
        return self.kinds >= Kind.MEASURE

    def numbers(self, mark: str) -> Array:
        """The values, given that the decimal mark is `mark`."""
        grouped = self.kinds == (Kind.COMMA_OR_GROUP if mark == "." else Kind.POINT_OR_GROUP)
        values = self.values.copy()
        values[grouped] = np.round(values[grouped] * 1000)
        return values


def tidy(text: str) -> str:
    """Text without padding or invisible marks, in one Unicode form."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def fold(text: str) -> str:
    """A key shared by texts that differ only in case, padding or Unicode form."""
    return tidy(unicodedata.normalize("NFKC", text).casefold())


def as_text(value: Any) -> str:
    """Any cell as text from which `read` recovers the same number. A gap is empty."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, Decimal) and value.is_nan():
        return ""
    if isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value():
        return f"{value.to_integral_value():f}"  # a long id keeps its digits
    if isinstance(value, float | np.floating | Decimal):
        text = repr(float(value)).removesuffix(".0")
        # A fourth decimal keeps a true 1.234 from ever being taken for 1234.
        return text + "0" if text[-4:-3] == "." and re.fullmatch(f"-?{_TWO_WAYS}", text) else text
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def typed_kind(column: pd.Series) -> Kind | None:
    """`WHOLE`, `POINT` or `TRUTH` for a column of real numbers or booleans, else None."""
    dtype = column.dtype
    held = ""  # what the cells are, where the dtype's kind does not say
    if isinstance(dtype, pd.CategoricalDtype):
        return None
    if pd.api.types.is_object_dtype(dtype):
        held = pd.api.types.infer_dtype(column, skipna=True)
    elif isinstance(dtype, pd.ArrowDtype) and pa.types.is_decimal(dtype.pyarrow_dtype):
        held = "decimal"
    if dtype.kind == "c" or held == "complex":
        raise InputError(
            f"Column {column.name!r} holds complex numbers. Use their real part or their modulus."
        )
    if dtype.kind == "b" or held == "boolean":
        return Kind.TRUTH
    if dtype.kind in "iu" or held == "integer":
        return Kind.WHOLE
    if dtype.kind == "f" or held in ("floating", "mixed-integer-float", "decimal"):
        return Kind.POINT
    return None


def typed_numbers(column: pd.Series) -> Array:
    """A column that has a `typed_kind` as float64, with no copy if it is that already."""
    if column.dtype == np.float64:
        return column.to_numpy()
    if column.dtype.kind == "O":  # by way of text: an int may be too big for float()
        return np.array([_object_number(value) for value in column], dtype=np.float64)
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def _object_number(value: Any) -> float:
    return float(value) if isinstance(value, bool | np.bool_) else float(as_text(value) or "nan")


def texts(column: pd.Series) -> pa.Array:
    """Any column as Arrow strings without nulls."""
    try:
        return _texts(column)
    except (UnicodeError, pa.ArrowException) as error:
        raise InputError(f"Column {column.name!r} holds broken text: {error}") from error


def _texts(column: pd.Series) -> pa.Array:
    if pd.api.types.is_string_dtype(column) and column.dtype.kind != "S":
        strings = pa.array(column, from_pandas=True).cast(pa.large_string())
        if isinstance(strings, pa.ChunkedArray):
            strings = strings.combine_chunks()
        return strings.fill_null("")
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        codes, values = pd.factorize(column, use_na_sentinel=False)
        return pa.array([as_text(value) for value in values], pa.large_string()).take(codes)
    if any(isinstance(value, list | dict | set | np.ndarray) for value in column):
        raise InputError(
            f"Column {column.name!r} holds several values in a cell. Give each its own column."
        )
    return pa.array([as_text(value) for value in column], pa.large_string())


def read(cells: pa.Array) -> Reading:
    """Say of each string what it looks like, and which number it is."""
    return _read_plain(cells) or _read_any(cells)


def without_percent(texts: pa.Array, reading: Reading) -> tuple[Reading, NDArray[np.bool_]]:
    """The `reading` of `texts` with 12% as 12, and the cells that were read so."""
    percent = reading.kinds == Kind.MEASURE
    if percent.any():
        bare = read(pc.replace_substring_regex(texts, r"[\s\x{a0}\x{202f}]*%\s*$", ""))
        percent &= bare.is_number
        kinds = np.where(percent, bare.kinds, reading.kinds)
        reading = Reading(kinds, np.where(percent, bare.values, reading.values), bare.currencies)
    return reading, percent


def notation(sample: Iterable[str], stated: Notation, separator: str = "") -> Notation:
    """The `stated` notation, with what a `sample` of a file's cells shows of the decimal mark."""
    kinds = read(pa.array((c for c in sample if c not in stated.na), pa.large_string())).kinds
    point, comma = Kind.POINT in kinds, Kind.COMMA in kinds
    shown = None
    if point != comma:
        shown = "." if point else ","
    suspect = comma or separator == ";"
    if separator == ",":  # here a quoted "1,2" may as well be a list
        suspect = False
        if shown == ",":
            shown = None
    return replace(stated, shown=shown, suspect=suspect, typed=False)


def choose_mark(seen: set[Kind], notation: Notation) -> str | None:
    """The decimal mark of a column with cells of these kinds, or None if it takes a guess."""
    point, comma = Kind.POINT in seen, Kind.COMMA in seen
    if notation.stated:
        return notation.stated
    if point != comma:
        return "." if point else ","
    if notation.shown and not point:
        return notation.shown
    if Kind.COMMA_OR_GROUP in seen or (Kind.POINT_OR_GROUP in seen and notation.suspect):
        return None
    return "."


def matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Whether the whole of each cell fits the pattern, which is in RE2's syntax."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def _among(cells: pa.Array, words: frozenset[str]) -> pa.Array:
    return pc.is_in(cells, pa.array(words, cells.type))


def _read_plain(cells: pa.Array) -> Reading | None:
    """The fast path, for numbers as programs write them; or None if any cell is something else."""
    bare = pc.ascii_trim_whitespace(cells)
    bare = pc.if_else(_among(bare, _WRITTEN_GAPS), None, bare)
    try:
        bare[:_TRIED_FIRST].cast(pa.float64())
        values = bare.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    point = pc.find_substring(bare, ".").fill_null(-1).to_numpy()
    kinds = np.where(point >= 0, np.int8(Kind.POINT), np.int8(Kind.WHOLE))
    three_decimals = (point >= 0) & (pc.binary_length(bare).fill_null(0).to_numpy() - point == 4)
    doubtful = np.flatnonzero(three_decimals)
    kinds[doubtful[matches(bare.take(doubtful), f"[+-]?{_TWO_WAYS}")]] = Kind.POINT_OR_GROUP
    kinds[np.isnan(values)] = Kind.GAP
    return Reading(kinds, values)


def _read_any(cells: pa.Array) -> Reading:
    """Each distinct cell is normalised and then matched, so repeated labels cost little."""
    encoded = cells.dictionary_encode()
    words = pc.utf8_lower(pc.utf8_normalize(encoded.dictionary, "NFKC"))
    words = pc.replace_substring_regex(words, f"[{''.join(map(chr, _INVISIBLE))}]", "")
    words = pc.replace_substring_regex(pc.utf8_trim_whitespace(words), r"^[−–]([\d.,])", r"-\1")
    bare = pc.replace_substring_regex(words, rf"^([+-]?){_CURRENCY} ?| ?{_CURRENCY}$", r"\1")
    bare = pc.replace_substring_regex(bare, r"^'|^=\"|\"$", "")  # a spreadsheet's "keep as text"

    # NFKC turns 10² into 102, so a raised or fractional digit rules a number out.
    plain_digits = ~matches(encoded.dictionary, r".*\p{No}.*")
    point = matches(bare, f"[+-]?(?:{_POINT}|{_POINT_GROUPED})") & plain_digits
    comma = matches(bare, f"[+-]?(?:{_COMMA}|{_COMMA_GROUPED})") & plain_digits
    true, false = matches(words, "true"), matches(words, "false")
    looks = {  # a cell has the first kind that fits it
        Kind.GAP: np.asarray(_among(words, GAPS)),
        Kind.WEAK_GAP: np.asarray(_among(words, WEAK_GAPS)),
        Kind.TRUTH: true | false,
        Kind.WHOLE: point & matches(bare, "[^.,]*"),
        Kind.POINT_OR_GROUP: point & comma & matches(bare, "[^,]*"),
        Kind.COMMA_OR_GROUP: point & comma,
        Kind.POINT: point,
        Kind.COMMA: comma,
        Kind.MEASURE: matches(words, _MEASURE) & ~matches(words, f"{_ORDINAL}|{_NUMBERED}|{DATE}"),
    }
    kinds = np.select(list(looks.values()), list(looks), Kind.TEXT).astype(np.int8)

    values = np.where(true, 1.0, np.where(false, 0.0, np.nan))
    by_comma = (kinds == Kind.COMMA) | (kinds == Kind.COMMA_OR_GROUP)
    for rows, groups in ((point & ~by_comma, "[, '’]"), (by_comma, "[. '’]")):
        digits = pc.replace_substring_regex(bare.filter(rows), groups, "")
        values[rows] = pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy()
    signs = pc.extract_regex(words.filter(point | comma), f"(?P<sign>{_CURRENCY})").drop_null()
    codes = encoded.indices.to_numpy()
    return Reading(kinds[codes], values[codes], frozenset(signs.field(0).unique().to_pylist()))
