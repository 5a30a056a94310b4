"""From whatever the user hands over to a `Table`."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from bayes_linear.errors import InputError
from bayes_linear.inputs.header import match_names
from bayes_linear.inputs.source import Chunk, MemoryTable, Table, from_arrow

__all__ = ["Chunk", "Table", "open_table"]

STREAM_ABOVE = 50_000_000  # bytes of file
CHUNK_ROWS = 100_000


def open_table(data: Any, wanted: Sequence[str] = ()) -> Table:
    """Open a frame, a file or a Dask frame that must hold the columns `wanted`.

    Columns that differ from a wanted name only in case, padding or Unicode form take its spelling.
    """
    return MemoryTable(Chunk(_as_pandas(data, wanted)))


def _is_a(data: Any, module: str, name: str) -> bool:
    """`isinstance`, for a library that is worth importing only if the user has done so."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _as_pandas(data: Any, wanted: Sequence[str]) -> pd.DataFrame:
    if _is_a(data, "polars", "LazyFrame"):
        data = data.collect()
    if _is_a(data, "polars", "DataFrame"):
        frame = _as_pandas(data.to_arrow(), wanted)
        for name, dtype in zip(frame.columns, data.dtypes, strict=True):
            if dtype == sys.modules["polars"].Categorical:  # unlike an Enum, it has no set order
                frame[name] = frame[name].cat.set_categories(sorted(frame[name].cat.categories))
        return frame
    if isinstance(data, pa.Table | pa.RecordBatch):
        if data.schema.pandas_metadata is None:
            return from_arrow(data, match_names(data.schema.names, wanted), 0)
        data = data.to_pandas()  # which brings back the index
    if isinstance(data, Mapping):
        try:
            data = pd.DataFrame(dict(data))
        except (TypeError, ValueError) as error:
            raise InputError(f"The dict does not hold columns of one length: {error}") from error
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            "The data must be a pandas, Polars, Arrow or Dask table, a dict of columns or the "
            f"path of a file, not {type(data).__name__}."
        )
    indexed = set(wanted).intersection(data.index.names).difference(data.columns)
    advice = " To use the index as a column, pass data.reset_index()." if indexed else ""
    return data.set_axis(match_names(data.columns, wanted, advice=advice), axis="columns")
