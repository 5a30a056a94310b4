"""Who gets the cores: our own threads, each running BLAS on one."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_MOST_THREADS = 8  # for passes over rows, which memory and not arithmetic holds back

_lock = threading.Lock()
_users = 0
_limit: Any = None


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread until the last thread inside this block leaves it.

    Chains and blocks of rows already fill the cores. Rounding also depends on BLAS's thread
    count, so this is what makes draws the same whatever else the process is fitting.
    """
    global _users, _limit
    with _lock:
        if _users == 0:
            _limit = _controller().limit(limits=1, user_api="blas")
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.restore_original_limits()


@cache
def _keep_freed_memory() -> None:
    """glibc hands freed blocks back to the system until it has seen a larger one freed.

    Every temporary array of a piece would then be paged in anew, which can treble a pass's time.
    """
    np.empty(2**24, np.uint8)


def across_cores[T, R](compute: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map`, on all cores and in order. An error or Ctrl-C drops the work not yet begun."""
    if len(items) < 2:
        yield from map(compute, items)
        return
    _keep_freed_memory()
    pool = ThreadPoolExecutor(min(CORES, _MOST_THREADS))
    try:
        with serial_blas():
            yield from pool.map(compute, items)
    finally:
        pool.shutdown(cancel_futures=True)


def across_processes[R](compute: Callable[..., R], jobs: Sequence[tuple[Any, ...]]) -> list[R]:
    """For work in many short steps of NumPy's. joblib keeps its workers for a few minutes."""
    if min(len(jobs), CORES) < 2:
        return [_alone(compute, *job) for job in jobs]
    from joblib import Parallel, delayed

    run = Parallel(min(len(jobs), CORES), max_nbytes=None)
    return run(delayed(_alone)(compute, *job) for job in jobs)


def _alone[R](compute: Callable[..., R], *arguments: Any) -> R:
    _keep_freed_memory()
    with serial_blas():
        return compute(*arguments)
