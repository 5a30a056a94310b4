"""From whatever the user hands over to a `Table`.

a path or a `File`      a reader by its suffix; streamed if it is large, and else read once
a Dask frame            summarised where its partitions live
anything else           one chunk of pandas: Polars, Arrow, a dict, records, or a Series
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import narwhals as nw
import pandas as pd
import pyarrow as pa

from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.tables.arrow import arrow_column, from_arrow, is_encoded
from bayes_linear.inputs.tables.columns.cells import fold
from bayes_linear.inputs.tables.columns.chunk import Chunk
from bayes_linear.inputs.tables.columns.header import match_names
from bayes_linear.inputs.tables.files import File, FileTable, reading
from bayes_linear.inputs.tables.readers.compression import OPENERS, inner_suffix
from bayes_linear.inputs.tables.shape.totals import refuse_total_row
from bayes_linear.inputs.tables.source import MemoryTable, Table

STREAM_ABOVE = 50_000_000  # bytes of file
CHUNK_ROWS = 100_000

# Suffixes of formats that are not read. Any other file is tried as delimited text.
_FOREIGN = re.compile(r"\.(tar|tgz|7z|zst|jsonl?|xml|html?|pdf|pkl|npy|feather|rds)")
# The options that say how text or a sheet is cut into rows and columns.
_OF_GRIDS = ("sheet", "names", "separator", "skip", "widths")


def open_table(data: Any, wanted: Sequence[str] = ()) -> Table:
    """Open a frame, a file or a Dask frame that must hold the columns `wanted`.

    Columns that differ from a wanted name only in case, padding or Unicode form take its spelling.
    """
    if isinstance(data, str | os.PathLike | File):
        return _open_file(data if isinstance(data, File) else File(data), wanted)
    if nw.dependencies.is_dask_dataframe(data):
        from bayes_linear.inputs.tables.readers.cluster import DaskTable

        return DaskTable(data, wanted)
    frame = _as_pandas(data, wanted)
    refuse_total_row(frame)
    return MemoryTable(Chunk(frame))


def is_records(data: Any) -> bool:
    """Whether `data` is a list of rows, each a dict."""
    listed = isinstance(data, list | tuple) and bool(data)
    return listed and all(isinstance(row, Mapping) for row in data)


def is_row(data: pd.Series, names: Sequence[str]) -> bool:
    """Whether a Series is one row with the columns `names`, rather than a column."""
    if pd.api.types.is_numeric_dtype(data.index):  # such as the labels of a column's rows
        return len(names) > 1 and list(map(str, data.index)) == list(names)
    return set(map(fold, names)) <= {fold(str(label)) for label in data.index}


def _open_file(file: File, wanted: Sequence[str]) -> Table:
    from bayes_linear.inputs.tables.readers import (
        delimited,
        excel,
        fixed_width,
        parquet,
        parquet_folders,
        statistical,
    )

    # Absolute, so that a later pass survives a change of working directory.
    path = Path(os.path.abspath(os.path.expanduser(file.path)))
    if not os.fspath(file.path) or not os.path.exists(path):
        raise InputError(f"There is no file {os.fspath(file.path)!r}.")
    is_parquet = path.is_dir() or parquet_folders.is_named_so(path)
    foreign = not is_parquet and _FOREIGN.fullmatch(inner_suffix(path))
    if foreign or not (path.is_file() or path.is_dir()):
        raise InputError(
            f"{path.name} is not a CSV, TSV, Parquet, Excel, Stata, SPSS or SAS file. Save it as "
            "one of those, or read it with pandas and pass the frame."
        )
    suffix = path.suffix.lower()
    if path.is_file() and suffix in OPENERS and inner_suffix(path) in statistical.FORMATS:
        raise InputError(f"Only text is read while it is packed. Unpack {path.name} first.")
    if suffix == ".sas7bcat":
        raise InputError(f"{path.name} holds only labels. Pass the .sas7bdat file beside it.")
    with reading(path):
        table: FileTable
        if is_parquet:
            _refuse_options(file, "Parquet", *_OF_GRIDS, "encoding")
            table = parquet.ParquetTable(path, file, wanted, CHUNK_ROWS)
        elif suffix in statistical.FORMATS:
            fixed_encoding = ["encoding"] if suffix == ".por" else []
            _refuse_options(file, f"a {suffix} file", *_OF_GRIDS, *fixed_encoding)
            return statistical.StatisticalTable(path, file, wanted)
        elif suffix in excel.SUFFIXES:
            _refuse_options(file, "a workbook", "separator", "encoding", "widths")
            return excel.ExcelTable(path, file, wanted, CHUNK_ROWS).load()
        elif file.widths is not None:
            _refuse_options(file, "fixed-width text", "sheet", "separator")
            return fixed_width.FixedWidthTable(path, file, wanted, CHUNK_ROWS).load()
        else:
            _refuse_options(file, "a text file", "sheet")
            table = delimited.DelimitedTable(path, file, wanted, CHUNK_ROWS)
        return table if table.exceeds(STREAM_ABOVE) else table.load()


def _refuse_options(file: File, kind: str, *options: str) -> None:
    for option in options:
        if getattr(file, option) is not None:
            raise InputError(f"{option}= (--{option}) does not apply to {kind}. Leave it out.")


def _as_pandas(data: Any, wanted: Sequence[str]) -> pd.DataFrame:
    if nw.dependencies.is_polars_dataframe(data) or nw.dependencies.is_polars_lazyframe(data):
        data = _from_polars(nw.from_native(data).lazy().collect())
    if isinstance(data, pa.Table | pa.RecordBatch):
        data = _from_arrow(data, wanted)
    elif isinstance(data, pd.Series) and is_row(data, wanted):
        data = pd.DataFrame([data.tolist()], [0 if data.name is None else data.name], data.index)
    elif isinstance(data, pd.Series) and len(wanted) == 1 and data.name == wanted[0]:
        data = data.to_frame()
    elif is_records(data):
        data = pd.DataFrame(list(map(dict, data)))
    elif isinstance(data, Mapping):
        one_row = bool(data) and not any(map(pd.api.types.is_list_like, data.values()))
        try:
            data = pd.DataFrame([dict(data)] if one_row else dict(data))
        except (TypeError, ValueError) as error:
            raise InputError(f"The dict does not hold columns of one length: {error}") from error
    elif isinstance(data, pd.Series):
        raise InputError(
            f"A Series is read as one row, so its index must have the names {in_quotes(wanted)}. "
            "If it is a column, pass data.to_frame()."
        )
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            "The data must be a pandas, Polars, Arrow or Dask table, a dict of columns, a list "
            f"of records or the path of a file, not {type(data).__name__}."
        )
    indexed = set(wanted).intersection(data.index.names).difference(data.columns)
    advice = " To use the index as a column, pass data.reset_index()." if indexed else ""
    frame = data.set_axis(match_names(data.columns, wanted, advice=advice), axis="columns")
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype) and is_encoded(dtype.pyarrow_dtype):
            unordered = not getattr(dtype.pyarrow_dtype, "ordered", False)
            frame[name] = arrow_column(name, pa.array(frame[name].array), sort=unordered)
    return frame


def _from_polars(data: nw.DataFrame[Any]) -> pd.DataFrame:
    """A column that Arrow has no type for, such as Int128, comes as Python's objects."""
    odd = [name for name in data.columns if not _suits_arrow(data[name])]
    plain = data.with_columns(nw.lit(0).alias(name) for name in odd).to_arrow()
    frame = from_arrow(plain, data.columns, 0)
    for name in odd:
        frame[name] = pd.Series(data[name].to_list(), dtype=object)
    return frame


def _suits_arrow(column: nw.Series[Any]) -> bool:
    try:
        return column.dtype != nw.Object and column.head(0).to_arrow() is not None
    except pa.ArrowException:
        return False


def _from_arrow(data: pa.Table | pa.RecordBatch, wanted: Sequence[str]) -> pd.DataFrame:
    if data.schema.pandas_metadata is not None:
        with contextlib.suppress(pa.ArrowException, ValueError):  # it was changed since
            return data.to_pandas()  # which brings back the index
    return from_arrow(data, match_names(data.schema.names, wanted), 0)
