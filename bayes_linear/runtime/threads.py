"""Who gets the cores: our own threads, each running BLAS on one.

BLAS's count of threads belongs to the whole process, and several of the user's threads may be
fitting at once. So the first to enter `serial_blas` sets it to one, and the last to leave restores
it. A forked child has only the thread that forked, so it forgets the others.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

_MOST_THREADS = 8  # for passes over rows, which memory and not arithmetic holds back


def cores() -> int:
    """How many this process may use, given its affinity and its container's quota."""
    from joblib import cpu_count

    return cpu_count()


def across_cores[T, R](compute: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map`, on all cores and in order. An error or Ctrl-C drops the work not yet begun."""
    if len(items) < 2:
        yield from map(compute, items)
        return
    pool = ThreadPoolExecutor(min(cores(), _MOST_THREADS))
    try:
        with serial_blas():
            yield from pool.map(compute, items)
    finally:
        pool.shutdown(cancel_futures=True)


def lock_for_forks() -> threading.RLock:
    """A lock that a fork waits for. In the child, no thread would be left to release it."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock


_lock = lock_for_forks()
_users: list[int] = []  # a thread's identity, for each `serial_blas` that it is inside
_limit: Any = None  # threadpoolctl's record of the count to restore


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread until the last thread inside this block leaves it.

    Chains and blocks of rows already fill the cores. Rounding also depends on BLAS's thread
    count, so this is what makes draws the same whatever else the process is fitting.
    """
    user = threading.get_ident()
    _enter(user)
    try:
        yield
    finally:
        _leave(user)


def _enter(user: int) -> None:
    global _limit
    with _lock:
        if not _users:
            _limit = _controller().limit(limits=1, user_api="blas")
            _let_any_thread_set_blas()
        _users.append(user)


def _leave(user: int) -> None:
    with _lock:
        if user not in _users:  # as after a fork
            return
        _users.remove(user)
        if not _users:
            _limit.restore_original_limits()
            _let_any_thread_set_blas()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _let_any_thread_set_blas() -> None:
    """Once a thread has set a limit, threadpoolctl ignores the others until it leaves a `with`."""
    with _controller().limit(limits=None):
        pass


def _forget_other_threads() -> None:
    """They do not exist in a forked child, and would hold its BLAS to one thread for good."""
    others = [user for user in _users if user != threading.get_ident()]
    for user in others:
        _leave(user)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
