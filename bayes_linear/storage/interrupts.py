"""Keeping Ctrl-C from being lost inside HDF5.

Python raises `KeyboardInterrupt` wherever the main thread happens to be. Under h5py that is often
a finaliser or a callback from C, which cannot pass an exception on.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Run Python's signal handlers, Ctrl-C's among them, after the block and not during it."""
    if threading.current_thread() is not threading.main_thread():  # handlers never run here
        yield
        return
    with ExitStack() as last, ExitStack() as restore:
        for number in signal.valid_signals():
            if callable(handler := signal.getsignal(number)):
                restore.callback(signal.signal, number, handler)
                signal.signal(number, lambda *args, run=handler: last.callback(run, *args))
        yield
