import dask
import dask.dataframe as dd
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bayes_linear.inputs.tables import opening

FRAMES = ["pandas", "polars", "arrow", "dask"]
FILES = ["csv", "streamed csv", "parquet", "streamed parquet", "xlsx"]


@pytest.fixture
def save(tmp_path, monkeypatch):
    """A function that turns a frame into the named kind of table."""

    def save(frame, kind):
        if kind.startswith("streamed"):
            monkeypatch.setattr(opening, "STREAM_ABOVE", 0)
            monkeypatch.setattr(opening, "CHUNK_ROWS", 2)
        path = tmp_path / f"d{len(list(tmp_path.iterdir()))}.{kind.split()[-1]}"
        match kind.split()[-1]:
            case "pandas":
                return frame
            case "polars":
                return pl.from_pandas(frame)
            case "arrow":
                return pa.Table.from_pandas(frame).replace_schema_metadata()
            case "dask":
                return dd.from_pandas(frame, chunksize=2)
            case "csv":
                frame.to_csv(path, index=False)
            case "parquet":
                frame.to_parquet(path)
            case "xlsx":
                book = openpyxl.Workbook()
                for row in [frame.columns, *frame.itertuples(index=False)]:
                    book.active.append([None if pd.isna(cell) else cell for cell in row])
                book.save(path)
        return path

    with dask.config.set(scheduler="synchronous"):
        yield save


@pytest.fixture(params=FRAMES + FILES)
def table(request, save):
    """A function that turns a frame into each kind of table in turn."""
    return lambda frame: save(frame, request.param)


@pytest.fixture(params=FILES)
def file(request, save):
    return lambda frame: save(frame, request.param)
