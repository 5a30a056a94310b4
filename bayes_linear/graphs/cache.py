"""Keeping compiled code, in this process and on disk, no longer than it is right."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pytensor
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.link.numba import cache as numba_cache

_LIBRARIES = ("llvmlite", "numba", "numpy", "nutpie", "pymc", "pytensor", "scipy")


def fingerprint(output: Any) -> Hashable:
    """Equal for two graphs just when they do the same to the same named inputs."""
    places: dict[Any, Hashable] = {}
    steps = []

    def place(variable: Any) -> Hashable:
        if isinstance(variable, Constant):
            return variable.signature()
        return places.get(variable, (variable.name, variable.type.ndim))

    for node in toposort([output]):
        steps.append((node.op, *map(place, node.inputs)))
        places |= {variable: (len(steps), k) for k, variable in enumerate(node.outputs)}
    return tuple(steps)


@functools.cache
def folder() -> Path:
    """Entries are keyed on their graphs, and kept apart by all else that their code comes from."""
    here = Path(__file__).parent
    sources = [(here / name).read_bytes() for name in ("kernels.py", "native.py", "sweep.py")]
    digest = sha256(repr([*map(version, _LIBRARIES), *sources]).encode()).hexdigest()
    return Path(pytensor.config.base_compiledir, "bayes_linear", digest[:16])


def on_disk[T](build: Callable[[], T]) -> T:
    """Run `build` with its Numba code cached in our folder, which is emptied if it is damaged."""
    with _redirected():
        try:
            return build()
        except Exception:  # a damaged entry is a broken pickle, which can raise anything
            for entry in folder().iterdir():
                entry.unlink(missing_ok=True)
        return build()


@contextlib.contextmanager
def _redirected() -> Iterator[None]:
    folder().mkdir(parents=True, exist_ok=True)
    shared, numba_cache.NUMBA_CACHE_PATH = numba_cache.NUMBA_CACHE_PATH, folder()
    try:
        yield
    finally:
        numba_cache.NUMBA_CACHE_PATH = shared
