"""Telling a row of totals or means from a row of data.

A label alone does not settle it, since "All" or "Average" may be a level like any other. So the row
is checked against the rows above it. One with such a label must hold their sums or means in at
least half of its numbers. One with no label must hold their exact sums, in two columns or more.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.errors import InputError
from bayes_linear.inputs.tables.columns import cells
from bayes_linear.inputs.tables.columns.cells import Kind, Notation

TOTAL = r"(?:grand |sub-? ?)?totals?"
_OTHER = "sum|all|overall|mean|average|avg|summe|gesamt|totale|totaal|somme|suma|итого|合計|合计"
_LABEL = re.compile(rf"(?:{TOTAL}|{_OTHER})\b.{{0,30}}|.{{1,30}} total")
_ROUNDING = 0.005  # relative: totals are often shown to fewer digits than they have
_EXACT = 1e-9  # relative: the rounding of the sums alone


def is_label(cell: Any) -> bool:
    """Whether a cell could head a row of totals."""
    return isinstance(cell, str) and _LABEL.fullmatch(cells.fold(cell)) is not None


def is_summary(row: pd.DataFrame, above: Iterable[pd.DataFrame], place: str) -> bool:
    """Whether one row holds the sums or the means of the rows above it.

    A row that is called "Total" and does not add up is an error.
    """
    labels = {name: cell for name, cell in row.iloc[0].items() if is_label(cell)}
    sums, counts = np.zeros((2, row.shape[1]))  # of the numbers in each column
    n = 0
    for frame in above:
        if labels and all(frame[name].isin([label]).any() for name, label in labels.items()):
            return False  # an ordinary level
        values = _numbers(frame)
        sums += np.nansum(values, axis=0)
        counts += np.isfinite(values).sum(axis=0)
        n += len(frame)
    if labels:
        return n > 1 and _adds_up(row, labels.values(), sums, counts, place)
    if n <= 2:
        return False
    values = _numbers(row)[0]
    given = np.isfinite(values) & (sums != 0)
    return given.sum() > 1 and np.allclose(values[given], sums[given], rtol=_EXACT, atol=0)


def _adds_up(
    row: pd.DataFrame, labels: Iterable[str], sums: np.ndarray, counts: np.ndarray, place: str
) -> bool:
    """Whether a row with these labels holds the sums or means, under either decimal mark."""
    agree = np.zeros(row.shape[1], dtype=bool)
    for mark in ".,":
        values = _numbers(row, mark)[0]
        for expected in (sums, sums / np.maximum(counts, 1)):
            agree |= np.isclose(values, expected, rtol=_ROUNDING, atol=0)
    compared = np.isfinite(values) & (counts > 0)
    if agree.any() and 2 * agree.sum() >= compared.sum():
        return True
    for label in labels:
        if re.fullmatch(f"{TOTAL}:?", cells.fold(label)):
            if not compared.any():
                return True
            raise InputError(
                f"The {label!r} at {place} looks like a row of totals, but the rows above do not "
                "add up to it. Delete the row, or give it another label if it is data."
            )
    return False


def refuse_total_row(frame: pd.DataFrame) -> None:
    """An error if a frame ends in totals.

    Its rows are not ours to drop, since weights and predictions line up with them.
    """
    if len(frame) < 3:
        return
    texts = [name for name, dtype in frame.dtypes.items() if dtype.kind in "OU"]
    if not any(map(is_label, [frame.index[-1], *(frame[name].iloc[-1] for name in texts)])):
        return
    whole = frame.set_axis(range(frame.shape[1]), axis="columns")
    whole = whole.assign(label=frame.index.to_flat_index().map(str))
    place = f"row {frame.index[-1]}"
    if is_summary(whole.iloc[-1:], [whole.iloc[:-1]], place):
        raise InputError(
            f"The last row ({place}) holds totals or means, not data. Pass data[:-1] instead."
        )


def _numbers(frame: pd.DataFrame, mark: str | None = None) -> np.ndarray:
    """The frame as floats, (rows, columns), with NaN wherever there is no finite number."""
    values = np.full(frame.shape, np.nan)
    for j, (_, column) in enumerate(frame.items()):
        if column.dtype.kind in "iuf":
            values[:, j] = cells.typed_numbers(column)
        elif pd.api.types.infer_dtype(column) == "string":
            reading = cells.read(cells.texts(column))
            seen = set(map(Kind, np.unique(reading.kinds)))
            values[:, j] = reading.numbers(mark or cells.choose_mark(seen, Notation()) or ".")
    return np.where(np.isfinite(values), values, np.nan)
