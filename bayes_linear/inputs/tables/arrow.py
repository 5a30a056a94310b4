"""Arrow's columns as pandas holds them.

Arrow's own `to_pandas` turns whole numbers beside a null into floats, so long ids would lose their
last digits, and it refuses some dictionaries that Polars and Parquet writers make. So each column
is converted here, and most stay in Arrow's memory.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_linear.errors import InputError


def from_arrow(table: pa.Table | pa.RecordBatch, names: Sequence[str], start: int) -> pd.DataFrame:
    """Arrow columns under `names`, with rows numbered from `start`."""
    columns = {}
    for name, field, column in zip(names, table.schema, table.columns, strict=True):
        # The order of a Polars Categorical, unlike that of an Enum, is an accident. In a
        # Parquet file only Polars's metadata on the field tells the two apart.
        polars = any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ())
        columns[name] = arrow_column(name, column, sort=polars)
    return pd.DataFrame(columns, index=pd.RangeIndex(start, start + len(table)), copy=False)


def is_encoded(kind: pa.DataType) -> bool:
    """Whether pandas can hold a column of this type, but not work with it."""
    checks = pa.types.is_dictionary, pa.types.is_run_end_encoded, pa.types.is_string_view
    return any(check(kind) for check in checks)


def arrow_column(name: str, column: pa.Array | pa.ChunkedArray, *, sort: bool = False) -> Any:
    """An array for pandas. A dictionary is a categorical, in its own order unless `sort`."""
    try:
        if pa.types.is_run_end_encoded(column.type):
            column = pc.run_end_decode(column)
        if pa.types.is_dictionary(column.type):
            return _categorical(column, sort=sort)
        if pa.types.is_floating(column.type) and not column.null_count:
            return np.asarray(column)
        if getattr(column.type, "extension_name", "") == "pandas.period":
            return column.to_pandas().array
        return pd.arrays.ArrowExtensionArray(_usable(column))  # integers stay so beside nulls
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise InputError(
            f"Column {name!r}, of type {column.type}, cannot be read: {error}. "
            "Cast it to numbers or text."
        ) from error


def _usable(column: pa.Array | pa.ChunkedArray) -> Any:
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def _categorical(column: pa.Array | pa.ChunkedArray, *, sort: bool) -> pd.Categorical:
    """Unlike pandas' categories, a dictionary may hold a null, NaN or one value twice."""
    parts = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    if not parts:
        parts = [pa.array([], column.type)]
    dictionaries = [_usable(part.dictionary) for part in parts]
    values = pa.concat_arrays(dictionaries).unique()
    values = values.filter(pc.invert(values.is_null(nan_is_null=True)))
    if sort:
        values = values.sort()
    codes = [
        pc.index_in(dictionary, values).take(part.indices).fill_null(-1)
        for dictionary, part in zip(dictionaries, parts, strict=True)
    ]
    return pd.Categorical.from_codes(
        pa.concat_arrays(codes).to_numpy(), values.to_pandas(), ordered=column.type.ordered
    )
