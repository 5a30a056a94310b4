"""Keeping machine code on disk, no longer than it is right. Loading it needs no PyTensor."""

import contextlib
import functools
import os
import pickle
import re
import secrets
import sys
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

_LIBRARIES = ("llvmlite", "numba", "numpy", "nutpie", "pymc", "pytensor", "scipy")
# All that a graph is made by.
_SOURCES = ("families/*", "graphs/*", "priors/*", "problem/terms/*", "solvers/posterior")


@functools.cache
def folder() -> Path:
    """Entries are keyed on their graphs, and kept apart by all else that their code comes from."""
    package = Path(__file__).parents[1]
    sources = [
        path.read_bytes() for name in _SOURCES for path in sorted(package.glob(f"{name}.py"))
    ]
    machine = sys.version, _context().codegen().magic_tuple()
    digest = sha256(repr([*map(version, _LIBRARIES), machine]).encode() + b"".join(sources))
    moved = re.findall(r"base_compiledir=([^,]+)", os.environ.get("PYTENSOR_FLAGS", ""))
    base = os.path.expanduser(moved[-1].strip("'\" ") if moved else "~/.pytensor")
    return Path(base, "bayes_linear", digest.hexdigest()[:16])


def load(key: str) -> Any:
    """Numba's result, or None if there is no entry or it is damaged."""
    from numba.core.compiler import CompileResult
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.runtime import rtsys

    try:
        content = _entry(key).read_bytes()
    except OSError:
        return None
    if sha256(content[32:]).digest() != content[:32]:
        return None
    with global_compiler_lock:
        rtsys.initialize(_context())
        return CompileResult._rebuild(_context(), *pickle.loads(content[32:]))


def save(key: str, compiled: Any) -> None:
    """If it cannot be kept, as on a full disk, the next process compiles again."""
    from numba.core.serialize import dumps

    if compiled.library.has_dynamic_globals:  # addresses, which hold in this process alone
        return
    *parts, environments = compiled._reduce()
    content = dumps((*parts, tuple(map(_detached, environments))))
    temporary = folder() / f"{secrets.token_hex(8)}.part"
    with contextlib.suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        temporary.write_bytes(sha256(content).digest() + content)
        temporary.replace(_entry(key))


def _detached(environment: Any) -> Any:
    """Loading a function's environment imports its module, which plain machine code never reads."""
    if environment.consts:
        return environment
    empty = type(environment)({"__name__": "builtins"})
    empty.env_name = environment.env_name
    return empty


def _entry(key: str) -> Path:
    return folder() / sha256(key.encode()).hexdigest()[:32]


def _context() -> Any:
    from numba.core.registry import cpu_target

    return cpu_target.target_context
