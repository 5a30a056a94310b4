"""Refusing work that cannot fit, before the memory is spent."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bayes_linear.errors import InputError

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, which is "" in version 2 of Linux's control groups: the files of a group's limit
# and its use, and the prefix of the figures in memory.stat that include the groups within it.
_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def free_memory() -> int:
    """The bytes left under the tightest limit: the machine's, a container's, or `ulimit`'s."""
    import psutil

    return max(min([psutil.virtual_memory().available, *_in_cgroups(), *_under_ulimit()]), 0)


def _in_cgroups() -> Iterator[int]:
    """Containers and batch schedulers limit a process's control group, or any group above it."""
    if not _MEMBERSHIP.exists():
        return
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _FILES:
            continue
        group = Path(path.lstrip("/"))
        for enclosing in (group, *group.parents):
            # A container may hide the group, and its limit may be "max".
            with suppress(OSError, ValueError):
                yield _left_in(_CGROUPS / controller / enclosing, *_FILES[controller])


def _left_in(folder: Path, limit: str, use: str, prefix: str) -> int:
    """Cached files count as used, but give way when the memory is needed."""
    left = int((folder / limit).read_text()) - int((folder / use).read_text())
    figures = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    cached = sum(int(figures.get(prefix + kind, 0)) for kind in ("active_file", "inactive_file"))
    return left + cached


def _under_ulimit() -> Iterator[int]:
    """`ulimit -v` limits the address space, and `ulimit -d` the part of it that holds data."""
    if sys.platform == "linux":
        import resource

        import psutil

        for kind, part in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            limit, _ = resource.getrlimit(kind)
            if limit != resource.RLIM_INFINITY:
                yield limit - getattr(psutil.Process().memory_info(), part)


def require_memory(needed: float, what: str, advice: str) -> None:
    """An error that begins with `what`, if `needed` bytes are more than is free."""
    free = free_memory()
    if needed > free:
        raise InputError(
            f"{what} needs about {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free. {advice}"
        )


def require_room_for_effects(
    shapes: Sequence[tuple[int, int]], *, copies: int = 17, draws: float = 0
) -> None:
    """Each latent term has J levels of q effects, and so J blocks of q × q cross-products.

    `copies` is how many floats are held at once for each of those, as measured; the default is that
    of the closed form and of HMC. `draws` is the bytes that the draws of one effect take.
    """
    effects = sum(J * q for J, q in shapes)
    needed = 8 * copies * sum(J * q**2 for J, q in shapes) + draws * effects
    what = f"A model of {effects:,} group effects"
    if draws:
        advice = "Take fewer draws, or let fewer columns vary by level."
        require_memory(needed, f"{what}, with their draws,", advice)
    else:
        require_memory(needed, what, "Let fewer columns vary by level.")
