"""A progress bar that appears only once work has gone on for a while."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from bayes_linear.errors import InputError

PATIENCE = 1.0  # seconds of work before a bar that nobody asked for appears
_REDRAW = 0.1  # seconds between redraws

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
    in_notebook = _in_notebook()
    visible = (in_notebook or sys.stderr.isatty()) if wanted is None else wanted
    due = time.monotonic() + (0 if wanted else PATIENCE)
    display: Any = None

    def report(done: float) -> None:
        nonlocal due, display
        if not visible or time.monotonic() < due:
            return
        if display is None:
            display = _NotebookBar(label, total) if in_notebook else _TerminalBar(label, total)
        display.show(done)
        due = time.monotonic() + _REDRAW

    try:
        yield report
    finally:
        if display is not None:
            display.close()


@contextmanager
def waiting(label: str) -> Iterator[None]:
    """A bar without a total, for one long call that cannot report on itself."""
    with bar(label, None) as report:
        timer = threading.Timer(2 * PATIENCE, report, [0])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class _TerminalBar:
    def __init__(self, label: str, total: float | None) -> None:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        console = Console(stderr=True)
        self._progress = Progress(
            console=console,
            transient=console.is_terminal,
            auto_refresh=total is None,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._progress.add_task(escape(label), total=total)
        self._progress.start()

    def show(self, done: float) -> None:
        self._progress.update(self._task, completed=done, refresh=True)

    def close(self) -> None:
        self._progress.stop()


class _NotebookBar:
    """A plain HTML element, because rich needs ipywidgets to draw in a notebook."""

    def __init__(self, label: str, total: float | None) -> None:
        from IPython.display import display

        self._label, self._total = label, total
        self._handle = display({"text/plain": label}, raw=True, display_id=True)

    def show(self, done: float) -> None:
        from html import escape

        value = f' value="{done}" max="{self._total}"' if self._total else ""
        element = f"{escape(self._label)} <progress{value}></progress>"
        self._handle.update({"text/html": element, "text/plain": self._label}, raw=True)

    def close(self) -> None:
        self._handle.update({"text/plain": ""}, raw=True)
