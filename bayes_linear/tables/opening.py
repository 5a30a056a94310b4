"""From whatever the user hands over to a `Table`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import narwhals as nw
import pandas as pd
import pyarrow as pa

from bayes_linear.errors import InputError
from bayes_linear.tables.columns.header import match_names
from bayes_linear.tables.files import File, FileTable, reading
from bayes_linear.tables.shape.totals import refuse_total_row
from bayes_linear.tables.source import Chunk, MemoryTable, Table, arrow_column, from_arrow

__all__ = ["Chunk", "File", "Table", "open_table"]

STREAM_ABOVE = 50_000_000  # bytes of file
CHUNK_ROWS = 100_000

_FOREIGN = re.compile(r"\.(gz|bz2|xz|zst|zip|jsonl?|xml|html?|pdf|pkl|npy|feather|dta|sav|rds)")


def open_table(data: Any, wanted: Sequence[str] = ()) -> Table:
    """Open a frame, a file or a Dask frame that must hold the columns `wanted`.

    Columns that differ from a wanted name only in case, padding or Unicode form take its spelling.
    """
    if isinstance(data, str | os.PathLike | File):
        return _open_file(data if isinstance(data, File) else File(data), wanted)
    if nw.dependencies.is_dask_dataframe(data):
        from bayes_linear.tables.readers.cluster import DaskTable

        return DaskTable(data, wanted)
    frame = _as_pandas(data, wanted)
    refuse_total_row(frame)
    return MemoryTable(Chunk(frame))


def _open_file(file: File, wanted: Sequence[str]) -> Table:
    from bayes_linear.tables.readers import delimited, excel, parquet

    # Absolute, so that a later pass survives a change of working directory.
    path = Path(os.path.abspath(os.path.expanduser(file.path)))
    suffix = path.suffix.lower()
    if not os.fspath(file.path) or not os.path.exists(path):
        raise InputError(f"There is no file {os.fspath(file.path)!r}.")
    if _FOREIGN.fullmatch(suffix) or not (path.is_file() or path.is_dir()):
        raise InputError(
            f"{path.name} is not a CSV, TSV, Parquet or Excel file. Save it as one of those, "
            "uncompressed, or read it with pandas and pass the frame."
        )
    with reading(path):
        table: FileTable
        if path.is_dir() or suffix in parquet.SUFFIXES:
            _refuse_options(file, "Parquet", "sheet", "names", "separator", "encoding")
            table = parquet.ParquetTable(path, file, wanted, CHUNK_ROWS)
        elif suffix in excel.SUFFIXES:
            _refuse_options(file, "a workbook", "separator", "encoding")
            return excel.ExcelTable(path, file, wanted, CHUNK_ROWS).load()
        else:
            _refuse_options(file, "a text file", "sheet")
            table = delimited.DelimitedTable(path, file, wanted, CHUNK_ROWS)
    return table if table.size > STREAM_ABOVE else table.load()


def _refuse_options(file: File, kind: str, *options: str) -> None:
    for option in options:
        if getattr(file, option) is not None:
            raise InputError(f"{option}= (--{option}) does not apply to {kind}. Leave it out.")


def _as_pandas(data: Any, wanted: Sequence[str]) -> pd.DataFrame:
    if nw.dependencies.is_polars_dataframe(data) or nw.dependencies.is_polars_lazyframe(data):
        table = nw.from_native(data).lazy().collect()
        frame = _as_pandas(table.to_arrow(), wanted)
        for name, dtype in zip(frame.columns, table.schema.dtypes(), strict=True):
            if dtype == nw.Categorical:  # unlike an Enum, it has no set order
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
    frame = data.set_axis(match_names(data.columns, wanted, advice=advice), axis="columns")
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype) and pa.types.is_string_view(dtype.pyarrow_dtype):
            frame[name] = arrow_column(pa.array(frame[name].array))
    return frame
