"""Single modules of ArviZ and nutpie, loaded without the rest of their packages.

Importing either package brings in xarray and much else, which takes longer than most fits do.
"""

import builtins
import gc
import importlib.util
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import SimpleNamespace
from typing import Any

# ArviZ's array functions import these, and its convergence figures call none of them.
_SLOW = ("scipy.interpolate", "scipy.optimize", "scipy.signal", "scipy.stats")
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


def array_stats() -> Any:
    """ArviZ's functions of plain arrays, from copies of its modules that nothing else sees."""
    with _lock:
        return _copy("arviz_stats.base.array").array_stats


def nutpie_core() -> Any:
    """The sampler itself, which is written in Rust. A later import of nutpie shares it."""
    with _lock:
        if (name := "nutpie._lib") not in sys.modules and "nutpie" not in sys.modules:
            sys.modules[name] = _alone(name)
        return importlib.import_module(name)


@cache
def _copy(name: str) -> Any:
    return _alone(name, __builtins__=vars(builtins) | {"__import__": _import})


def _import(
    name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0
) -> Any:
    if names and name.startswith("arviz_stats.base."):
        return _copy(name)
    if names and all(f"{name}.{each}".startswith(_SLOW) for each in names):
        return SimpleNamespace(**{each: _Later(name, each) for each in names})
    return __import__(name, scope, local, names, level)


class _Later:
    """A name in a module, which is imported when the name is first used."""

    def __init__(self, module: str, name: str) -> None:
        self._find = lambda: getattr(importlib.import_module(module), name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._find(), name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._find()(*arguments, **options)


def _alone(name: str, **given: Any) -> Any:
    package, *folders, _ = name.split(".")
    top = importlib.util.find_spec(package)
    places = [str(Path(top.origin).parent.joinpath(*folders))] if top and top.origin else []
    if not ((spec := PathFinder.find_spec(name, places)) and spec.loader):
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    module = importlib.util.module_from_spec(spec)
    vars(module).update(given)
    spec.loader.exec_module(module)
    return module
