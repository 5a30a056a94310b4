"""Keeping machine code on disk, no longer than it is right. Loading it needs no PyTensor."""

import configparser
import contextlib
import functools
import os
import pickle
import secrets
import shlex
import sys
from hashlib import sha256
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_LIBRARIES = ("llvmlite", "numba", "numpy", "nutpie", "pymc", "pytensor", "scipy")
# All that a graph is made by.
_SOURCES = ("model/families/*", "pymc_model/*", "model/priors/*", "model/terms/*")


def _sources() -> list[Path]:
    package = Path(__file__).parents[1]
    return [path for name in _SOURCES for path in sorted(package.glob(f"{name}.py"))]


def _stamps() -> list[tuple[int, int, int]] | None:
    """What an upgrade of the package or of a library changes, from files that need no reading."""
    try:
        specs = filter(None, map(find_spec, _LIBRARIES))
        libraries = [Path(spec.origin) for spec in specs if spec.origin]
        found = [path.stat() for path in (*_sources(), *libraries)]
        return [(status.st_ino, status.st_size, status.st_mtime_ns) for status in found]
    except (ImportError, OSError, ValueError):
        return None


# After an upgrade this process runs old modules beside any that it has imported since. No folder
# is that of such a mixture, so it neither loads nor saves.
_ON_IMPORT = _stamps() or []


@functools.cache
def folder() -> Path:
    """Entries are keyed on their graphs, and kept apart by all else that their code comes from."""
    machine = sys.version, _context().codegen().magic_tuple()
    sources = b"".join(path.read_bytes() for path in _sources())
    digest = sha256(repr([*map(_versions, _LIBRARIES), machine]).encode() + sources)
    return base_folder() / "bayes_linear" / digest.hexdigest()[:16]


def _versions(library: str) -> list[str]:
    """Two, if it was imported and then upgraded before this package was imported."""
    installed = version(library)
    return sorted({installed, getattr(sys.modules.get(library), "__version__", installed)})


def base_folder() -> Path:
    return Path(os.path.expanduser(_base()))


def _base() -> Path:
    """PyTensor's `base_compiledir`: from its flags, or else its files, or else its default."""
    flags = shlex.shlex(os.getenv("PYTENSOR_FLAGS", ""), posix=True)
    flags.whitespace, flags.whitespace_split = ",", True
    for name, _, value in reversed([flag.strip().partition("=") for flag in flags]):
        if name == "base_compiledir":
            return Path(value)
    files, default = "~/.pytensorrc", "~/.pytensor"
    if sys.platform == "win32":
        files += ";~/.pytensorrc.txt"
        default = os.path.expandvars("%LOCALAPPDATA%/PyTensor")
    known = {name: os.getenv(name, "") for name in ("LSCRATCH", "TEMP", "TMP", "TMPDIR")}
    known |= {
        "USER": os.getenv("USER", os.path.basename(os.path.expanduser("~"))),
        "PID": str(os.getpid()),
    }
    settings = configparser.ConfigParser()
    settings.read(map(os.path.expanduser, os.getenv("PYTENSORRC", files).split(os.pathsep)))
    try:
        return Path(settings.get("global", "base_compiledir", vars=known, fallback=default))
    except configparser.InterpolationError:
        return Path(settings.get("global", "base_compiledir", raw=True))


def load(key: str) -> Any:
    """Numba's result, or None if there is no entry or it is damaged."""
    from numba.core.compiler import CompileResult
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.runtime import rtsys

    if _stamps() != _ON_IMPORT:
        return None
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
    if _stamps() != _ON_IMPORT:
        return
    *parts, environments = compiled._reduce()
    content = dumps((*parts, tuple(map(_detached, environments))))
    temporary = folder() / f"{secrets.token_hex(8)}.part"
    with contextlib.suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        temporary.write_bytes(sha256(content).digest() + content)
        temporary.replace(_entry(key))
    with contextlib.suppress(OSError):
        temporary.unlink()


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
