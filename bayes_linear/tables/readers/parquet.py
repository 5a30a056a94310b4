"""A Parquet file, or a folder of them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from bayes_linear.errors import InputError
from bayes_linear.tables.columns.cells import Notation
from bayes_linear.tables.columns.header import match_names
from bayes_linear.tables.files import File, FileTable, Piece
from bayes_linear.tables.source import from_arrow

SUFFIXES = (".parquet", ".parq", ".pq")


class ParquetTable(FileTable):
    def __init__(self, path: Path, file: File, wanted: Sequence[str], chunk_rows: int) -> None:
        parts = _parts(path)
        super().__init__(path, parts, chunk_rows)
        self.notation = Notation(file.decimal, in_file=True)
        self._stored: dict[Path, dict[str, str]] = {}  # each part's own spelling of each column
        self._n = 0
        self._keys = {part: _partition_keys(part.relative_to(path)) for part in parts}
        for part in parts:
            try:
                metadata = pq.read_metadata(part)
            except (pa.ArrowException, OSError) as error:
                raise InputError(f"{part} cannot be read as Parquet: {error}") from error
            stored = [*_data_columns(metadata.schema.to_arrow_schema(), wanted), *self._keys[part]]
            self._n += metadata.num_rows
            names = match_names(stored, self.columns or wanted, part.name)
            self.columns = self.columns or tuple(names)
            self._stored[part] = dict(zip(names, stored, strict=True))

    def _pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        start = 0
        for part in self._parts:
            stored, keys = [self._stored[part][name] for name in columns], self._keys[part]
            locate = partial(_locate, str(part.relative_to(self.path.parent)), start)
            inside = [name for name in stored if name not in keys]
            for batch in _batches(part, inside, self._rows_for(len(columns))):
                for key, value in keys.items():
                    batch = batch.append_column(
                        key, pa.repeat(pa.scalar(value, pa.string()), len(batch))
                    )
                frame = from_arrow(batch.select(stored), columns, start)
                start += len(batch)
                yield Piece(frame, locate, start / self._n)


def _locate(name: str, start: int, row: int) -> str:
    return f"row {row - start + 1} of {name}"


def _parts(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    parts = [
        part
        for part in path.rglob("*")
        if part.suffix.lower() in SUFFIXES
        and part.is_file()
        and not any(name.startswith((".", "_")) for name in part.relative_to(path).parts)
    ]
    if not parts:
        raise InputError(f"The folder {path} holds no .parquet files. Name a file instead.")
    # Padding the digits puts part.2 before part.10.
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda m: m[0].zfill(20), str(part)))


def _partition_keys(part: Path) -> dict[str, str | None]:
    """The columns that a part has in its path, as in year=2020/. They stay text: 01 is not 1."""
    names = [unquote(folder.split("=")[0]) for folder in part.parts[:-1] if "=" in folder]
    hive = ds.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    keys = ds.get_partition_keys(hive.parse(part.as_posix()))
    return {name: keys[name] for name in names}


def _data_columns(schema: pa.Schema, wanted: Sequence[str]) -> list[str]:
    """The columns, less an index that pandas or Dask saved and the formula does not name."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name not in index or name in wanted]


def _batches(part: Path, columns: list[str], rows: int) -> Iterator[pa.RecordBatch]:
    done = 0
    try:
        # Buffered reads keep memory flat even when the file is one huge row group.
        with pq.ParquetFile(part, buffer_size=1 << 20, pre_buffer=False) as parquet:
            for batch in filter(len, parquet.iter_batches(rows, columns=columns)):
                yield batch
                done += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{part} is damaged at or after row {done + 1}: {error}") from error
