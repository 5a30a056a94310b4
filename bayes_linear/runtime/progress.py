"""A progress bar that appears only once work has gone on for a while."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from bayes_linear.errors import InputError

PATIENCE = 1.0  # seconds of work before a bar that nobody asked for appears

_wanted: ContextVar[bool | None] = ContextVar("progress", default=None)


@contextmanager
def showing(wanted: bool | None) -> Iterator[None]:
    """Within the block, always show bars (True), never (False), or on long work (None)."""
    if wanted not in (None, True, False):
        raise InputError(f"progress must be True, False or None, not {wanted!r}.")
    token = _wanted.set(wanted)
    try:
        yield
    finally:
        _wanted.reset(token)


@contextmanager
def bar(label: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the amount done so far, out of `total`."""
    wanted = _wanted.get()
    if not (_is_watched() if wanted is None else wanted):
        yield lambda done: None
        return
    with warnings.catch_warnings(action="ignore"):  # without ipywidgets it says so, and uses text
        from tqdm.auto import tqdm

    shape = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left" if total else "{desc}: {elapsed}"
    delay = 0 if wanted else PATIENCE
    with tqdm(desc=label, total=total, delay=delay, leave=False, bar_format=shape) as shown:
        yield lambda done: shown.update(done - shown.n)


def _is_watched() -> bool:
    """Whether this is a terminal or a notebook."""
    ipython = sys.modules.get("IPython")  # which a script may have imported, and not be running in
    return sys.stderr.isatty() or (ipython is not None and ipython.get_ipython() is not None)


@contextmanager
def waiting(label: str) -> Iterator[None]:
    """A bar without a total, for one long call that cannot report on itself."""
    with bar(label, None) as report:
        timer = threading.Timer(2 * PATIENCE, report, [1])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
