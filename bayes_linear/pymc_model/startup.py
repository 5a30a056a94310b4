"""Importing this imports PyTensor, which will not start without a folder that it can write to.

Where its own is read-only, as a container's home often is, it gets one that lasts for this process.
"""

import atexit
import importlib
import os
import shlex
import shutil
import sys
import tempfile
from contextlib import suppress

from bayes_linear.errors import InputError
from bayes_linear.pymc_model.cache import base_folder


def _import_pytensor() -> None:
    folder, flags = base_folder(), os.getenv("PYTENSOR_FLAGS", "")
    with suppress(OSError):
        folder.mkdir(0o770, parents=True)
    try:
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            atexit.register(shutil.rmtree, spare := tempfile.mkdtemp(), ignore_errors=True)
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
