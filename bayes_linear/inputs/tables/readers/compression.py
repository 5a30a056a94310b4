"""The bytes of a file that may be compressed, which its last suffix shows.

with unpacked(Path("sales.csv.gz")) as (stream, bytes_read):
    start = stream.read(1000)
"""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from bayes_linear.errors import InputError, in_quotes


def _only_member(raw: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(raw)
    names = [
        member.filename
        for member in archive.infolist()
        if not member.is_dir() and not Path(member.filename).name.startswith(".")  # macOS adds some
    ]
    if len(names) != 1:
        raise zipfile.BadZipFile(f"it must hold one file, and holds {in_quotes(names) or 'none'}")
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise zipfile.BadZipFile(error) from error


OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def inner_suffix(path: Path) -> str:
    """.csv for both data.csv and data.csv.gz."""
    return (Path(path.stem) if path.suffix.lower() in OPENERS else path).suffix.lower()


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[IO[bytes], Callable[[], int]]]:
    """The contents, and a function that says how many of the file's own bytes have been read."""
    try:
        with path.open("rb") as raw, OPENERS.get(path.suffix.lower(), nullcontext)(raw) as stream:
            yield stream, raw.tell
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path.name} cannot be unpacked: {error}. Unpack it, and pass the table itself."
        ) from error
