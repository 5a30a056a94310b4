"""The cells of a column as numbers of the kind that the training rows held."""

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


def read_numbers(
    column: pd.Series,
    chunk: Chunk,
    choose_mark: Callable[[set[Kind]], str | None],
    *,
    boolean: bool,
    labels: bool,
    percent: float | None,
) -> Array:
    """`labels` says that the numbers stand for labels; `percent` is the largest percentage seen."""
    name = str(column.name)
    held = "True or False" if boolean else "numbers" if percent is None else "percentages, as 12%"
    if cells.typed_kind(column) is not None:
        values = cells.typed_numbers(column)
        if percent is not None and chunk.notation.in_file:
            _refuse(~np.isnan(values), column, chunk, held)
        elif percent is not None and 0 < _largest(values) <= min(1, percent / 20):
            warn(f"Column {name!r} is in per cent, so 0.12 was read as 0.12%, and not as 12%.")
        return values
    texts = cells.texts(column)
    reading = cells.read(texts)
    if percent is not None:
        reading, signed = cells.without_percent(texts, reading)
        _refuse((reading.kinds <= Kind.COMMA_OR_GROUP) & ~signed, column, chunk, held)
    _refuse(reading.kinds > (Kind.TRUTH if boolean else Kind.WEAK_GAP), column, chunk, held)
    if labels:
        plain = cells.matches(pc.utf8_trim_whitespace(texts), cells.PLAIN)
        if (coded := (reading.kinds <= Kind.COMMA_OR_GROUP) & ~plain).any():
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
    """Times on their scale. Numbers in a frame are on it already, as those of a cleaned one are."""
    held = times.WORDS[scale.kind]
    form = chunk.notation.dates or scale.format
    if scale.kind == Kind.DURATION:
        held += ", as 1 days 02:30:00"
    else:
        held += f", written {f'as {form} or ' if form else ''}year first"
    if (typed := cells.typed_kind(column)) is not None:
        values = cells.typed_numbers(column)
        if chunk.notation.in_file or typed == Kind.TRUTH:
            _refuse(~np.isnan(values), column, chunk, held)
        # Years, serial numbers and Unix times are whole, or lie far from the training rows.
        span = scale.high - scale.low
        far = (values < scale.low - span) | (values > scale.high + span)
        if typed == Kind.WHOLE and far.any():
            raise InputError(
                f"Column {column.name!r} held {times.WORDS[scale.kind]} in the training rows, and "
                f"the whole number {_first(far, column, chunk)}, as {scale}, is far from all of "
                f"them. Give {times.WORDS[scale.kind]}, or a float if that is what it means."
            )
        if (doubtful := ~np.isnan(values) if typed == Kind.WHOLE else far).any():
            warn(
                f"Column {column.name!r} held {times.WORDS[scale.kind]} in the training rows, so "
                f"the number {_first(doubtful, column, chunk)} was read as {scale}."
            )
        return values
    if (reading := times.typed(column)) is None:
        texts = cells.texts(column)
        reading = times.among(texts, plain := cells.read(texts))
        if form:
            dated = times.in_format(texts, plain, form)
            fits = dated.kinds != Kind.UNCLEAR_DATE
            values = np.where(fits, dated.values, reading.values)
            reading = Reading(np.where(fits, dated.kinds, reading.kinds), values)
    stray = ~np.isin(reading.kinds, [scale.kind, Kind.GAP, Kind.WEAK_GAP])
    if stray.any() and reading.kinds[stray.argmax()] == Kind.UNCLEAR_DATE:
        raise InputError(
            f"Column {column.name!r} should hold {held}, but has {_first(stray, column, chunk)}. "
            f"Correct the cell, unless all are in another format. {chunk.notation.dates_advice}"
        )
    _refuse(stray, column, chunk, held)
    return scale.numbers(reading.values)


def _largest(values: Array) -> float:
    return float(np.fmax.reduce(np.abs(values), initial=0))


def _first(rows: NDArray[np.bool_], column: pd.Series, chunk: Chunk) -> Cell:
    row = int(rows.argmax())
    return Cell(cells.as_text(column.array[row]), chunk.where(row), row == chunk.number == 0)


def _refuse(stray: NDArray[np.bool_], column: pd.Series, chunk: Chunk, held: str) -> None:
    if stray.any():
        cell, notation = _first(stray, column, chunk), chunk.notation
        heading = f" {notation.heading_advice}" if cell.on_top and not stray.all() else ""
        raise InputError(
            f"Column {column.name!r} should hold {held}, but has {cell}. "
            f"Correct the cell or empty it. {notation.missing_advice}{heading}"
        )
