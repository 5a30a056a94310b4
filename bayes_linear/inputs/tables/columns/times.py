"""Dates and durations as numbers, in a unit and from an origin that the training rows fix.

A time is first read as microseconds, since 1970 for a date. A `TimeScale` then gives it the model's
unit and origin. A column from 2024-01-01 to 2024-03-01 becomes 0 to 60, in days since 2024-01-01.

Dates that start with the year, or that name their month, can be read one by one. 01/02/2024 cannot:
it is an UNCLEAR_DATE until a format is named, or is the only one that fits the whole column.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.tables.columns.cells import Kind, Reading, matches, read

type Extent = tuple[float, float]  # the least and the greatest

KINDS = {"date": Kind.DATE, "zoned": Kind.ZONED, "duration": Kind.DURATION}  # by saved name
WORDS = {
    Kind.DATE: "dates without a time zone",
    Kind.ZONED: "times with a time zone",
    Kind.DURATION: "durations",
    Kind.UNCLEAR_DATE: "dates in another format",
}
ORDERS = ("%d/%m/%Y", "%m/%d/%Y")  # those that are tried. A year of two digits has no sure century
# In microseconds, which a float holds exactly for 285 years either side of 1970.
_UNITS = {"days": 864e8, "hours": 36e8, "minutes": 6e7, "seconds": 1e6}
_TICKS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}  # Arrow's units
_FURTHEST = 2**62  # that an origin may be from 1970, so that it fits 64 bits

_CLOCK = r"[ T]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_YEAR = r"(?:19|20)\d\d"
_MONTH = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|(?:octo|novem|decem)ber|oct|nov|dec)"
)
_ISO = rf"{_YEAR_FIRST}(?:{_CLOCK})?|{_YEAR}-\d\d"
_ZONED = rf"{_YEAR_FIRST}{_CLOCK} ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)"
_NAMED = rf"(?:(?:\d\d?[- ]?)?{_MONTH}[- ]?|{_MONTH} \d\d?,? ){_YEAR}(?:{_CLOCK})?"
_UNCLEAR = (
    rf"(?:\d\d?[-/.]\d\d?[-/.]{_YEAR}|\d\d?/\d\d?/\d\d|[0-3]\d\.[01]\d\.\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d)(?:,?[ T]\d\d?:.*)?"
)
_DAY_AND_CLOCK = r"(?s)^(?P<day>.*?)(?:,?[ T](?P<clock>\d\d?:.*))?$"
# As pandas and Python write them: "-1 days +23:00:00", "1 day, 2:00:00", "3 days", "12:30:00".
_DURATION = (
    r"^(?:(?P<days>-?\d+) days?,? ?\+?)?(?:(?P<h>\d+):(?P<m>[0-5]\d):(?P<s>[0-5]\d(?:\.\d+)?))?$"
)


@dataclass(frozen=True)
class TimeScale:
    """How a column of times became numbers. `low` and `high` bound those of the training rows.

    `format` is that of their dates, if they needed one. It holds for new rows too.
    """

    kind: Kind
    unit: str
    origin: int  # microseconds since 1970; 0 for durations
    low: float
    high: float
    format: str | None = None

    def numbers(self, microseconds: Array) -> Array:
        return (microseconds - self.origin) / _UNITS[self.unit]

    def value(self, number: float) -> Any:
        """The time that a number stands for."""
        microseconds = round(number * _UNITS[self.unit] + self.origin)
        if self.kind == Kind.DURATION:
            return pd.Timedelta(microseconds, "us")
        return pd.Timestamp(microseconds, unit="us", tz="UTC" if self.kind == Kind.ZONED else None)

    @property
    def dated(self) -> bool:
        return self.kind != Kind.DURATION

    def dates(self, numbers: Array) -> Any:
        return (numbers * _UNITS[self.unit] + self.origin).astype("datetime64[us]")

    def __str__(self) -> str:
        if self.kind == Kind.DURATION:
            return f"a duration in {self.unit}"
        origin = np.datetime_as_string(np.datetime64(self.origin, "us"), "auto").replace("T", " ")
        zone = " UTC" if self.kind == Kind.ZONED else ""
        return f"{self.unit} since {origin}{zone}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": next(name for name, kind in KINDS.items() if kind == self.kind),
            "unit": self.unit,
            "origin": self.origin,
            "low": self.low,
            "high": self.high,
        } | ({"format": self.format} if self.format else {})

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> TimeScale:
        if saved["unit"] not in _UNITS:
            raise ValueError(f"{saved['unit']!r} is not a unit of time")
        low, high = float(saved["low"]), float(saved["high"])
        form = saved.get("format")
        if form is not None:
            require_format(form)
        return cls(KINDS[saved["kind"]], saved["unit"], int(saved["origin"]), low, high, form)


def scales(columns: Mapping[str, tuple[Kind, Extent, str | None]]) -> dict[str, TimeScale]:
    """The scale of each column, from its kind, extent and format.

    All of a model's times share one unit and one origin, so that I(end - start) is a duration. The
    unit is the largest that some column spans, and the origin is the earliest date.
    """
    dated = [extent for kind, extent, _ in columns.values() if kind != Kind.DURATION]
    lasting = [extent for kind, extent, _ in columns.values() if kind == Kind.DURATION]
    reaches = [high - low for low, high in dated] + [max(-low, high) for low, high in lasting]
    reach = max(reaches, default=0) or np.inf
    unit = next((name for name, size in _UNITS.items() if size <= reach), "seconds")
    earliest = int(np.clip(min((low for low, _ in dated), default=0), -_FURTHEST, _FURTHEST))
    by_column = {}
    for name, (kind, extent, form) in columns.items():
        origin = 0 if kind == Kind.DURATION else earliest
        low, high = ((end - origin) / _UNITS[unit] for end in extent)
        by_column[name] = TimeScale(kind, unit, origin, low, high, form)
    return by_column


def typed(column: pd.Series) -> Reading | None:
    """Microseconds, if the column's own type is one of times."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind not in "mM" or isinstance(column.dtype, pd.SparseDtype):
        return None
    array = pa.array(column)
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    ticks = array.cast(pa.int64()).cast(pa.float64(), safe=False)
    values = ticks.to_numpy(zero_copy_only=False) * _TICKS[array.type.unit]
    if column.dtype.kind == "m":
        kind = Kind.DURATION
    elif array.type.tz:
        kind = Kind.ZONED
    else:
        kind = Kind.DATE
    return Reading(np.where(np.isnan(values), Kind.GAP, kind).astype(np.int8), values)


def among(texts: pa.Array, reading: Reading) -> Reading:
    """The `reading` of `texts`, with the times among its other text as microseconds."""
    rows = np.flatnonzero(reading.is_other_text)
    if not len(rows):
        return reading
    encoded = texts.take(rows).dictionary_encode()
    words = pc.utf8_trim_whitespace(encoded.dictionary)
    kinds = np.where(matches(words, _UNCLEAR), Kind.UNCLEAR_DATE, Kind.TEXT)
    values = _durations(words)
    kinds[~np.isnan(values)] = Kind.DURATION
    for kind, pattern, form in (
        (Kind.DATE, _ISO, "ISO8601"),
        (Kind.ZONED, _ZONED, "ISO8601"),
        (Kind.DATE, _NAMED, "mixed"),
    ):
        chosen = matches(words, pattern)
        if chosen.any():
            values[chosen] = _parsed(pc.replace_substring(words.filter(chosen), "UTC", "Z"), form)
            kinds[chosen & ~np.isnan(values)] = kind
    codes = encoded.indices.to_numpy()
    timed = kinds[codes] != Kind.TEXT
    result = Reading(reading.kinds.copy(), reading.values.copy(), reading.currencies)
    result.kinds[rows[timed]] = kinds[codes[timed]]
    result.values[rows[timed]] = values[codes[timed]]
    return result


def in_format(texts: pa.Array, reading: Reading, form: str) -> Reading:
    """The cells as dates in the format `form`. Numbers, and all that do not fit, are unclear.

    A format of days alone lets a time follow, and takes -, / and . for one another.
    """
    rows = np.flatnonzero(reading.is_other_text)
    words = pc.utf8_trim_whitespace(texts.take(rows))
    words = pc.if_else(pa.array(matches(words, r".*\d.*")), words, "")  # pandas would read "now"
    if re.search("%[HIXc]", form):
        values = _parsed(words, form)
        kinds = np.full(len(rows), Kind.ZONED if re.search("%[zZ]", form) else Kind.DATE)
    else:
        day, clock = pc.extract_regex(words, _DAY_AND_CLOCK).flatten()
        days = _parsed(pc.replace_substring_regex(day, "[-.]", "/"), re.sub("[-.]", "/", form))
        # On the first day of 1970, a time's microseconds are those since midnight.
        clocks = pc.utf8_rtrim_whitespace(pc.utf8_replace_slice(clock, 0, 0, "1970-01-01 "))
        since = among(clocks, Reading(np.full(len(rows), Kind.TEXT, np.int8), days * np.nan))
        kinds, values = since.kinds, days + since.values
    result = Reading(np.full(len(texts), Kind.UNCLEAR_DATE, np.int8), np.full(len(texts), np.nan))
    result.kinds[rows] = np.where(np.isnan(values), Kind.UNCLEAR_DATE, kinds)
    result.values[rows] = values
    return result


def require_format(form: object) -> None:
    """An error unless `form` is a format of `strptime` that can be used for dates=."""
    rule = 'dates= (--dates) must be a format with a year, such as "%d/%m/%Y" or "%m/%d/%y"'
    if not isinstance(form, str) or not re.search("%[Yy]", form):
        raise InputError(f"{rule}, not {form!r}.")
    try:
        example = pa.array([pd.Timestamp(0, tz="UTC").strftime(form)], pa.large_string())
        _parsed(example, form)
    except (ValueError, re.error) as error:
        raise InputError(f"{rule}, and {form!r} is not one: {error}.") from error
    if not read(example).is_other_text[0]:
        raise InputError(
            f"Dates in the format {form!r} cannot be told from numbers. Read the file with pandas, "
            "convert that column with pd.to_datetime, and pass the frame."
        )


def is_time(value: object) -> bool:
    """Whether `value` is text that spells a date or a duration."""
    texts = pa.array([value if isinstance(value, str) else ""], pa.large_string())
    return bool(among(texts, read(texts)).kinds[0] >= Kind.DATE)


def _parsed(words: pa.Array, form: str) -> Array:
    """Each word as microseconds since 1970, or NaN if it is not in the format `form`."""
    encoded = words.dictionary_encode()
    written = encoded.dictionary.to_pandas()
    parsed = typed(pd.to_datetime(written, format=form, utc=True, errors="coerce"))
    assert parsed is not None
    return parsed.values[encoded.indices.to_numpy()]


def _durations(words: pa.Array) -> Array:
    """Each word as a duration in microseconds, or NaN if it is not one."""
    total = np.zeros(len(words))
    parts = pc.extract_regex(words, _DURATION).flatten()
    for part, size in zip(parts, _UNITS.values(), strict=True):
        count = pc.if_else(pc.equal(part, ""), "0", part).cast(pa.float64())
        total += count.to_numpy(zero_copy_only=False) * size
    return total
