"""A Parquet file, or a folder of them.

Only the columns that the model reads are decoded, a batch at a time. In a folder, a part's path may
hold further columns: every row of `year=2020/part-0.parquet` has the year 2020.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bayes_linear.errors import InputError, warn
from bayes_linear.inputs.tables.arrow import from_arrow
from bayes_linear.inputs.tables.columns.header import as_written, in_formula, match_names
from bayes_linear.inputs.tables.files import File, FileTable, Piece, stated
from bayes_linear.inputs.tables.readers.parquet_folders import key_type, partition_keys, parts_of

_BUFFER_BYTES = 2**20


@dataclass(frozen=True)
class _Part:
    """One file of the table."""

    path: Path
    rows: int
    stored: dict[str, str]  # its own spelling of each column
    keys: dict[str, str | None]  # the columns that only its path holds
    recorded: dict[str, dict[str, Any]]  # what pandas wrote down about each column


class ParquetTable(FileTable):
    def __init__(self, path: Path, file: File, wanted: Sequence[str], chunk_rows: int) -> None:
        super().__init__(path, parts_of(path) if path.is_dir() else [path], chunk_rows)
        self.notation = stated(file)
        first = self._described(self._parts[0], wanted)
        self.columns = tuple(first.stored)
        self._files = [first, *(self._described(part, wanted) for part in self._parts[1:])]
        self._key_types = {
            key: key_type(
                [part.keys.get(key) for part in self._files],
                first.recorded.get(key, {}).get("pandas_type"),
            )
            for key in {key for part in self._files for key in part.keys}
        }

    def _described(self, path: Path, wanted: Sequence[str]) -> _Part:
        try:
            metadata = pq.read_metadata(path)
            schema = metadata.schema.to_arrow_schema()
            about = schema.pandas_metadata or {}
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read as Parquet: {error}") from error
        keys = partition_keys(path.relative_to(self.path))
        keys = {key: value for key, value in keys.items() if key not in schema.names}
        index = [name for name in about.get("index_columns", []) if name not in wanted]
        stored = [*(name for name in schema.names if name not in index), *keys]
        needed = [name for name in self.columns if name == as_written(name)] or wanted
        names = match_names(stored, needed, path.name)
        recorded = {column.get("field_name"): column for column in about.get("columns", [])}
        if not self.columns:
            _note_lost_orders(self.path, schema, recorded)
        return _Part(path, metadata.num_rows, dict(zip(names, stored, strict=True)), keys, recorded)

    def _pieces(self, columns: Sequence[str]) -> Iterator[Piece]:
        n = sum(part.rows for part in self._files)
        start = 0
        for part in self._files:
            stored = [part.stored.get(name, as_written(name)) for name in columns]
            locate = partial(_locate, str(part.path.relative_to(self.path.parent)), start)
            inside = [name for name in dict.fromkeys(stored) if name not in part.keys]
            for batch in _batches(part.path, inside, self._rows_for(len(columns))):
                for key, value in part.keys.items():
                    cell = pa.scalar(value, pa.string()).cast(self._key_types[key])
                    batch = batch.append_column(key, pa.repeat(cell, len(batch)))
                # By position, since a name may be repeated.
                places = {name: batch.schema.get_all_field_indices(name) for name in stored}
                frame = from_arrow(batch.select([places[s].pop(0) for s in stored]), columns, start)
                for name, stored_name in zip(columns, stored, strict=True):
                    if part.recorded.get(stored_name, {}).get("pandas_type") == "categorical":
                        frame[name] = frame[name].astype("category")
                start += len(batch)
                yield Piece(frame, locate, start / n)


def _note_lost_orders(path: Path, schema: pa.Schema, recorded: dict[str, dict[str, Any]]) -> None:
    """pandas keeps the order of a categorical only if it is text and stands in the file."""
    kept = {field.name for field in schema if pa.types.is_dictionary(field.type)}
    for name, about in recorded.items():
        if (about.get("metadata") or {}).get("ordered") and name not in kept:
            warn(
                f"Column {name!r} of {path.name} was an ordered categorical, but the order was not "
                f"saved, so its levels are sorted. To set it, write C({in_formula(name)}, "
                "levels=[...])."
            )


def _locate(name: str, start: int, row: int) -> str:
    return f"row {row - start + 1} of {name}"


def _batches(part: Path, columns: list[str], rows: int) -> Iterator[pa.RecordBatch]:
    done = 0
    try:
        # Buffered reads keep memory flat even when the file is one huge row group.
        with pq.ParquetFile(part, buffer_size=_BUFFER_BYTES, pre_buffer=False) as parquet:
            for batch in filter(len, parquet.iter_batches(rows, columns=columns)):
                yield batch
                done += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{part} is damaged at or after row {done + 1}: {error}") from error
