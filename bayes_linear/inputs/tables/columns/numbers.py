"""The cells of a column as numbers of the kind that the training rows held.

The schema has settled what the column is, so a cell that does not fit is an error, never a reason
to decide again. If the training rows had 12% and 7%, then a new cell 0.12 is refused.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, warn
from bayes_linear.inputs.tables.columns import cells, times
from bayes_linear.inputs.tables.columns.cells import Kind, Reading
from bayes_linear.inputs.tables.columns.chunk import Chunk
from bayes_linear.inputs.tables.columns.summary import Cell
from bayes_linear.inputs.tables.columns.types import two_ways

# Numbers up to 1 in a column of percentages are suspected of being fractions if the training rows'
# largest was at least this many times theirs. It is a rule of thumb.
_FRACTION_RATIO = 20


def read_numbers(
    column: pd.Series,
    chunk: Chunk,
    choose_mark: Callable[[set[Kind]], str | None],
    *,
    boolean: bool,
    labels: bool,
    percent: float | None,
) -> Array:
    """The column as floats, with NaN for gaps.

    `choose_mark` gives the decimal mark from the kinds of cell. `labels` says that the numbers
    stand for labels. `percent` is the training rows' largest percentage, if they held those.
    """
    name = str(column.name)
    held = "numbers" if percent is None else "percentages, as 12%"
    if boolean:
        held = "True or False"
    if cells.typed_kind(column) is not None:
        values = cells.typed_numbers(column)
        if percent is not None and chunk.notation.in_file:
            _refuse(~np.isnan(values), column, chunk, held)
        elif percent is not None and 0 < _largest(values) <= min(1, percent / _FRACTION_RATIO):
            warn(f"Column {name!r} is in per cent, so 0.12 was read as 0.12%, and not as 12%.")
        return values
    texts = cells.texts(column)
    reading = cells.read(texts)
    if percent is not None:
        reading, signed = cells.without_percent(texts, reading)
        _refuse(reading.is_number & ~signed, column, chunk, held)
    _refuse(reading.kinds > (Kind.TRUTH if boolean else Kind.WEAK_GAP), column, chunk, held)
    if labels:
        plain = cells.matches(pc.utf8_trim_whitespace(texts), cells.PLAIN)
        coded = reading.is_number & ~plain
        if coded.any():
            raise InputError(
                f"Column {name!r} has the level {_first(coded, column, chunk)}, which the model "
                "was not built with. Its levels are plain numbers, with no zeros to pad them."
            )
    mark = choose_mark(set(map(Kind, np.flatnonzero(np.bincount(reading.kinds)).tolist())))
    if mark is None:
        doubtful = np.isin(reading.kinds, [Kind.POINT_OR_GROUP, Kind.COMMA_OR_GROUP])
        raise two_ways(name, _first(doubtful, column, chunk), chunk.notation)
    return reading.numbers(mark)


def read_times(column: pd.Series, chunk: Chunk, scale: times.TimeScale) -> Array:
    """The column's times as numbers on their scale."""
    form = chunk.notation.dates or scale.format
    held = times.WORDS[scale.kind]
    if scale.kind == Kind.DURATION:
        held += ", as 1 days 02:30:00"
    else:
        held += f", written as {form} or year first" if form else ", written year first"
    if cells.typed_kind(column) is not None:
        return _numbers_for_times(column, chunk, scale, held)
    reading = times.typed(column) or _written_times(column, form)
    stray = ~np.isin(reading.kinds, [scale.kind, Kind.GAP, Kind.WEAK_GAP])
    if stray.any() and reading.kinds[stray.argmax()] == Kind.UNCLEAR_DATE:
        raise InputError(
            f"Column {column.name!r} should hold {held}, but has {_first(stray, column, chunk)}. "
            f"Correct the cell, unless all are in another format. {chunk.notation.dates_advice}"
        )
    _refuse(stray, column, chunk, held)
    return scale.numbers(reading.values)


def _numbers_for_times(column: pd.Series, chunk: Chunk, scale: times.TimeScale, held: str) -> Array:
    """Numbers in a frame are taken to be on the scale already, as those of a cleaned one are."""
    kind = cells.typed_kind(column)
    values = cells.typed_numbers(column)
    if chunk.notation.in_file or kind == Kind.TRUTH:
        _refuse(~np.isnan(values), column, chunk, held)
    # Years, serial numbers and Unix times are whole, or lie far from the training rows.
    span = scale.high - scale.low
    far = (values < scale.low - span) | (values > scale.high + span)
    if kind == Kind.WHOLE and far.any():
        raise InputError(
            f"Column {column.name!r} held {times.WORDS[scale.kind]} in the training rows, and "
            f"the whole number {_first(far, column, chunk)}, as {scale}, is far from all of "
            f"them. Give {times.WORDS[scale.kind]}, or a float if that is what it means."
        )
    doubtful = ~np.isnan(values) if kind == Kind.WHOLE else far
    if doubtful.any():
        warn(
            f"Column {column.name!r} held {times.WORDS[scale.kind]} in the training rows, so "
            f"the number {_first(doubtful, column, chunk)} was read as {scale}."
        )
    return values


def _written_times(column: pd.Series, form: str | None) -> Reading:
    """Each cell in the format `form` if it fits, and otherwise in any that needs no naming."""
    texts = cells.texts(column)
    plain = cells.read(texts)
    reading = times.among(texts, plain)
    if not form:
        return reading
    dated = times.in_format(texts, plain, form)
    fits = dated.kinds != Kind.UNCLEAR_DATE
    kinds = np.where(fits, dated.kinds, reading.kinds)
    return Reading(kinds, np.where(fits, dated.values, reading.values))


def _largest(values: Array) -> float:
    return float(np.fmax.reduce(np.abs(values), initial=0))


def _first(rows: NDArray[np.bool_], column: pd.Series, chunk: Chunk) -> Cell:
    row = int(rows.argmax())
    return Cell(cells.as_text(column.array[row]), chunk.where(row), row == chunk.number == 0)


def _refuse(stray: NDArray[np.bool_], column: pd.Series, chunk: Chunk, held: str) -> None:
    """An error about the first `stray` cell, if any. `held` says what the column should hold."""
    if stray.any():
        cell, notation = _first(stray, column, chunk), chunk.notation
        heading = f" {notation.heading_advice}" if cell.on_top and not stray.all() else ""
        raise InputError(
            f"Column {column.name!r} should hold {held}, but has {cell}. "
            f"Correct the cell or empty it. {notation.missing_advice}{heading}"
        )
