"""Single modules of ArviZ and nutpie, loaded without the rest of their packages.

Importing either package brings in xarray and much else, which takes longer than most fits do. The
modules keep their own names, so a later import of the whole package finds and shares them.
"""

import gc
import importlib.util
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

_lock = threading.RLock()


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


@cache
@uncollected()
def array_stats() -> Any:
    """`arviz_stats.base.array_stats`, ArviZ's functions of plain arrays."""
    for name in ("stats_utils", "circular_utils", "core", "density", "diagnostics"):
        _alone(f"arviz_stats.base.{name}")
    return _alone("arviz_stats.base.array").array_stats


def nutpie_core() -> Any:
    """The sampler itself, which is written in Rust."""
    return _alone("nutpie._lib")


def _alone(name: str) -> Any:
    package, *folders, _ = name.split(".")
    with _lock:
        if name in sys.modules or package in sys.modules:
            return importlib.import_module(name)
        top = importlib.util.find_spec(package)
        spec = (
            top
            and top.origin
            and PathFinder.find_spec(name, [str(Path(top.origin).parent.joinpath(*folders))])
        )
        if not (spec and spec.loader):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return sys.modules.setdefault(name, module)
