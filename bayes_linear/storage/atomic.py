"""Writing a file so that its readers see the old content or the new, and never a part."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bayes_linear.errors import InputError


def writable(path: str | os.PathLike[str]) -> Path:
    """The file that `path` names, links followed, or an error if it cannot be written."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The place to write to must be a path, not {type(path).__name__}.")
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if os.path.isdir(target):
        reason = "it is a folder. Name a file in it"
    elif os.path.exists(target) and not os.path.isfile(target):
        reason = "it is not an ordinary file. Choose another name"
    elif not os.path.isdir(target.parent):
        reason = f"there is no folder {target.parent}. Make it first"
    elif not os.access(target.parent, os.W_OK | os.X_OK):
        reason = "its folder is read-only. Choose another"
    elif os.path.exists(target) and not os.access(target, os.W_OK):
        reason = "it is read-only. Choose another name"
    else:
        return target
    raise InputError(f"Cannot write {os.fspath(path)}: {reason}.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty file beside `path`, which takes its place if the block succeeds."""
    target = writable(path)
    # Not `mkstemp`, whose files only their owner can read.
    temporary = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.part")
    try:
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
