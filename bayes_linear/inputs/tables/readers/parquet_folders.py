"""The files in a folder of Parquet, and the columns that their paths hold.

sales/year=2020/part-2.parquet       read, with a column year
sales/year=2020/part-10.parquet      read after it
sales/_SUCCESS                       passed over
sales/_delta_log/                    an error: only its log says which rows count
"""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.inputs.tables.columns import cells

_NAME = re.compile(r"\.(parquet|parq|pq)(\.(gz|gzip|snappy|zstd?|br|brotli|lz4))?$", re.IGNORECASE)
# Tables whose own log says which of their files count, by what they keep in their top folder.
_LOGGED = {
    "a Delta Lake": "_delta_log",
    "an Iceberg": "metadata/[v0-9]*.metadata.json*",
    "a Hudi": ".hoodie",
    "a Paimon": "snapshot/snapshot-[0-9]*",
}


def is_named_so(path: Path) -> bool:
    """Whether the name is that of a Parquet file, as in a.parquet and b.parquet.gzip."""
    return _NAME.search(path.name) is not None


def parts_of(folder: Path) -> list[Path]:
    """Every Parquet file below `folder`, whatever its name, but those that writers hide."""
    parts, passed = [], []
    everything = ds.dataset(folder, schema=pa.schema([]), ignore_prefixes=[])
    for part in map(Path, everything.files):
        inner = part.relative_to(folder)
        hidden = any(name.startswith((".", "_")) for name in inner.parts)
        if not hidden and (is_named_so(part) or _is_parquet(part)):
            parts.append(part)
        elif not hidden or is_named_so(part):  # _SUCCESS and checksums need no mention
            passed.append(inner.as_posix())
    if not parts:
        raise InputError(f"The folder {folder} holds no .parquet files. Name a file instead.")
    _refuse_logged(parts)
    if passed:
        warn(
            f"In the folder {folder.name}, files that are not Parquet, or whose path has a name "
            f"that starts with _ or a dot, were passed over: {in_quotes(sorted(passed))}."
        )
    # Padding each number to more digits than it can have puts part.2 before part.10.
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda m: m[0].zfill(20), str(part)))


def partition_keys(part: Path) -> dict[str, str | None]:
    """The columns that a part has in its path, as in year=2020/. They stay text: 01 is not 1."""
    names = [unquote(folder.split("=")[0]) for folder in part.parts[:-1] if "=" in folder]
    hive = ds.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    try:
        keys = ds.get_partition_keys(hive.parse(part.as_posix()))
    except pa.ArrowException as error:
        raise InputError(f"The folders of {part} cannot be read as key=value: {error}") from error
    return {name: keys.get(name) for name in names}


def key_type(values: Sequence[str | None], recorded: str | None) -> pa.DataType:
    """Numbers where that loses nothing, unless pandas has `recorded` the column as text."""
    texts = pa.array(values, pa.string()).drop_null()
    if recorded in ("unicode", "object", "string"):
        return pa.string()
    if cells.matches(texts, cells.INT64).all():
        return pa.int64()
    if cells.matches(texts, "true|false").all():
        return pa.bool_()
    plain = cells.matches(texts, cells.PLAIN) & ~cells.matches(texts, ".*,.*")
    if plain.all() and len(texts.unique()) == len(texts.cast(pa.float64()).unique()):
        return pa.float64()
    return pa.string()


def _refuse_logged(parts: Sequence[Path]) -> None:
    """The top of such a table may be above the folder that was named, or below it."""
    for folder in sorted({folder for part in parts for folder in part.parents}):
        for kind, sign in _LOGGED.items():
            if any(folder.glob(sign)):
                raise InputError(
                    f"{folder} is {kind} table, whose Parquet files may hold rows that were since "
                    "removed or changed. Read it with that format's own library and pass the "
                    "frame, or export it as plain Parquet."
                )


def _is_parquet(part: Path) -> bool:
    try:
        pq.read_metadata(part)
    except pa.ArrowInvalid:
        return False
    return True
