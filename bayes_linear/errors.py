"""The one error and the one warning that the package raises on purpose."""

import contextlib
import importlib
import os
import warnings
from pathlib import Path
from types import ModuleType

# Our own frames, and those of the decorators that wrap our methods.
_OURS = (f"{Path(__file__).parent}{os.sep}", contextlib.__file__.removesuffix(".py"))


class InputError(ValueError):
    """Bad input. The message names the cause and says what to do."""


class FitWarning(UserWarning):
    """Doubtful input or doubtful draws."""


def warn(message: str) -> None:
    """Issue a `FitWarning` that points at the caller's line, not at ours."""
    warnings.warn(message, FitWarning, skip_file_prefixes=_OURS)


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or name the extra that provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {module}, which comes with the '{extra}' extra of bayes-linear. "
            f'From the project\'s folder: pip install ".[{extra}]"',
            name=module,
        ) from error
