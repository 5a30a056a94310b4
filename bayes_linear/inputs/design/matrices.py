"""Arrays, lists and series in place of a table with named columns.

Users pass X, y and weights in many forms. These functions bring each to one form, and check that
the shapes and any pandas indexes agree:

    as_frame([[1, 2], [3, 4]])                  # a frame with the columns x0 and x1
    as_numbers([1, 1, 2], "weights", 3, None)   # three floats
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.sparse import as_csr
from bayes_linear.inputs.formula.limits import check_columns, check_memory
from bayes_linear.inputs.tables.columns.cells import typed_kind, typed_numbers
from bayes_linear.inputs.tables.opening import is_records, is_row, open_table

# Turning rows into columns is several times faster in pieces that stay in the processor's cache.
_PIECE_CELLS = 32_768
_FEWEST_PIECE_ROWS = 64


def is_array(data: Any) -> bool:
    """Whether `data` is rows of values, as opposed to a table with named columns."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is None
    if (
        isinstance(data, str | bytes | Mapping)
        or hasattr(type(data), "columns")
        or is_records(data)
    ):
        return False
    return isinstance(data, Sequence) or hasattr(data, "__array__") or hasattr(data, "toarray")


def is_numeric(X: Any) -> bool:
    """Whether X is a matrix of plain numbers, whose cells need no reading."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "iuf"


def as_matrix(X: Any, width: int | None = None) -> np.ndarray:
    """X as (n, k), of any dtype, and not copied if it is an array. k must be any `width`."""
    if hasattr(X, "toarray"):
        check_memory(X.shape[0], 2 * X.shape[-1])
        X = X.toarray()
    matrix = _as_array(X, "X")
    if matrix.ndim == 1:
        matrix = matrix[:, None] if len(matrix) or not width else matrix.reshape(0, width)
    if matrix.ndim != 2:
        raise InputError(f"X must have a row for each case, but its shape is {matrix.shape}.")
    if width is None:
        check_columns(matrix.shape[1], "X, which is not sparse,")
    _require_width(matrix, width)
    return matrix


def with_sparse(selected: SelectedRows, X: Any, names: Sequence[str]) -> SelectedRows:
    """The rows with a copy of the sparse X, whose columns have these `names`."""
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise InputError(f"A sparse X must be a matrix of real numbers, not {X!r}.")
    _require_width(X, len(names))
    X = as_csr(X, dtype=float, copy=True)
    X.sum_duplicates()
    infinite = np.flatnonzero(np.isinf(X.data))
    if len(infinite):
        row = np.searchsorted(X.indptr, infinite[0], "right") - 1
        name = names[X.indices[infinite[0]]]
        raise InputError(f"{name} is infinite at {selected.where(row)}. Correct or remove it.")
    # Columns with missing values are written out, to be sifted like those of any table.
    gappy = np.unique(X.indices[np.isnan(X.data)])
    check_memory(X.shape[0], len(gappy))
    gaps = {names[j]: values for j, values in zip(gappy, X[:, gappy].toarray().T, strict=True)}
    return replace(selected, columns={**selected.columns, **gaps}, matrix=X)


def _require_width(matrix: Any, width: int | None) -> None:
    if width is not None and matrix.shape[1] != width:
        raise InputError(
            f"The model was built on {width} columns, but X has {matrix.shape[1]}. "
            "A single row is written [[a, b, ...]]."
        )


def as_frame(X: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """X as a frame. The columns of an array take `names`, or else x0, x1, ..."""
    row = isinstance(X, pd.Series) and names is not None and is_row(X, names)
    if isinstance(X, pd.Series) and not row and (names is None or len(names) == 1):
        if names:
            return X.to_frame(names[0])
        return X.to_frame("x0" if X.name is None else str(X.name))
    if is_array(X) and not row:
        matrix = as_matrix(X, None if names is None else len(names))
        columns = position_names(matrix.shape[1]) if names is None else list(names)
        return pd.DataFrame(matrix, columns=columns, copy=False)
    table = open_table(X, names or ())
    if not table.in_memory:
        raise InputError("With a file or a Dask frame, pass a formula first, such as 'y ~ .'.")
    return next(table.chunks(table.columns)).frame


def position_names(count: int) -> list[str]:
    return [f"x{j}" for j in range(count)]


def as_series(values: Any, what: str, n: int | None, index: pd.Index | None) -> pd.Series:
    """One value for each of `n` rows. `index` is the data's own, if it came from pandas."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        if index is not None and len(values) == len(index) and not values.index.equals(index):
            raise InputError(
                f"The index of {what} differs from that of the other data, so their rows may not "
                "correspond. Align them, or pass .to_numpy() to pair them by position."
            )
    elif isinstance(values, pd.api.extensions.ExtensionArray | pd.CategoricalIndex):
        values = pd.Series(values)
    else:
        array = _as_array(values, what)
        if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
            raise InputError(f"{what} must be one value for each row, not of shape {array.shape}.")
        name = getattr(values, "name", None)
        values = pd.Series(array.reshape(-1), name=name or None, copy=False)
    if n is not None and len(values) != n:
        raise InputError(f"{what} has {len(values):,} values, but the data has {n:,} rows.")
    return values


def as_numbers(values: Any, what: str, n: int | None, index: pd.Index | None) -> Array:
    series = as_series(values, what, n, index)
    if len(series) and typed_kind(series) is None:
        raise InputError(f"{what} must be numbers, or the name of a column of numbers.")
    return typed_numbers(series)


def own_index(*objects: Any) -> pd.Index | None:
    """The index of the first pandas object."""
    return next((o.index for o in objects if isinstance(o, pd.DataFrame | pd.Series)), None)


def with_ones(matrix: np.ndarray, *, intercept: bool) -> Array:
    """A float64 copy in Fortran order, with room in front for the intercept's column."""
    n, k = matrix.shape
    first = 1 if intercept else 0
    check_memory(n, first + k)
    X = np.empty((n, first + k), order="F")
    if matrix.flags.f_contiguous:
        size = max(n, 1)
    else:
        size = max(_FEWEST_PIECE_ROWS, _PIECE_CELLS // max(k, 1))
    with np.errstate(all="ignore"):
        for start in range(0, n, size):
            X[start : start + size, first:] = matrix[start : start + size]
    return X


def _as_array(values: Any, what: str) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        kind = float if values.dtype.kind in "biuf" else object
        return np.asarray(np.ma.filled(values.astype(kind), np.nan))
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} is not an array with rows of one length: {error}") from error
    if array.dtype.kind == "V":
        raise InputError(f"{what} holds records. Pass a plain array or a pandas.DataFrame.")
    return array
