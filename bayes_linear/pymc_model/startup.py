"""Starting PyTensor, and taking turns with it. Import this before PyMC.

PyTensor will not start without a folder that it can write to. Where its own is read-only, as a
container's home often is, it gets one that lasts for this process.
"""

import atexit
import importlib
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bayes_linear.errors import InputError
from bayes_linear.runtime.threads import lock_for_forks

# PyTensor keeps its settings in globals, so one thread at a time builds or compiles a graph.
GRAPHS = lock_for_forks()


@contextmanager
def building() -> Iterator[None]:
    """Hold PyTensor, in double precision whatever the user's configuration says.

    Fast math is off. With it, newly compiled code and the same code read back from disk round
    differently, so a seed would give one set of draws on a script's first run and another after.
    """
    import pytensor

    with GRAPHS, pytensor.config.change_flags(floatX="float64", numba__fastmath=False):
        yield


def _has_writable_folder(flags: str) -> bool:
    """Whether PyTensor can write to the folder that its `flags` name, or else to its default."""
    named = re.findall(r"base_compiledir=['\"]?([^,'\"]+)", flags)
    folder = Path(os.path.expanduser(named[-1] if named else "~/.pytensor"))
    with suppress(OSError):
        folder.mkdir(0o770, parents=True)
    return os.path.isdir(folder) and os.access(folder, os.W_OK)


def _import_pytensor() -> None:
    flags = os.getenv("PYTENSOR_FLAGS", "")
    try:
        if not _has_writable_folder(flags):
            spare = tempfile.mkdtemp()
            atexit.register(shutil.rmtree, spare, ignore_errors=True)
            os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={shlex.quote(spare)}"
        importlib.import_module("pytensor")
    except (OSError, ValueError) as error:
        raise InputError(
            f"PyTensor could not start: {error} It needs a folder that it can write to. Name one "
            "in the environment, as PYTENSOR_FLAGS=base_compiledir=/some/folder, and start again."
        ) from error
    finally:
        if os.getenv("PYTENSOR_FLAGS", "") != flags:
            os.environ["PYTENSOR_FLAGS"] = flags


if "pytensor" not in sys.modules:
    _import_pytensor()
