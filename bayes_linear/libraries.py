"""Quicker starts: nutpie's sampler without the rest of its package, and no needless collection."""

import gc
import importlib.util
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from typing import Any

_lock = threading.Lock()


@contextmanager
def uncollected() -> Iterator[None]:
    """Importing and compiling make millions of lasting objects, which every collection walks."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def nutpie_core() -> Any:
    """The sampler itself, which is written in Rust. A later import of nutpie shares it."""
    with _lock:
        package = importlib.util.find_spec("nutpie")
        if (name := "nutpie._lib") not in sys.modules and "nutpie" not in sys.modules and package:
            spec: Any = PathFinder.find_spec(name, package.submodule_search_locations)
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
        return importlib.import_module(name)
