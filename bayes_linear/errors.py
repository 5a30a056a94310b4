"""The one error and the one warning that the package raises on purpose, and their wording."""

import contextlib
import importlib
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

# Our own frames, and those of the decorators that wrap our methods.
_OURS = (f"{Path(__file__).parent}{os.sep}", contextlib.__file__.removesuffix(".py"))


class InputError(ValueError):
    """Bad input. The message names the cause and says what to do. It is a `ValueError`.

    Example:
        >>> try:
        ...     bl.Normal(0, -1)
        ... except bl.InputError as error:
        ...     print(error)
        Normal's sigma must be greater than 0, not -1.
    """


class FitWarning(UserWarning):
    """Doubtful input or doubtful draws. It is a `UserWarning`.

    Example:
        >>> import warnings
        >>> warnings.simplefilter("error", bl.FitWarning)  # stop at any doubt
    """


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


def listing(names: Iterable[str], most: int = 10) -> str:
    """The first few names, for a message."""
    shown = list(names)
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def in_quotes(values: Iterable[object], most: int = 12) -> str:
    """The first few values, in quotes and cut short, for a message."""
    return listing((repr(x if len(str(x)) <= 60 else f"{str(x)[:57]}...") for x in values), most)
