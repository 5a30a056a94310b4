"""Worker processes that one run starts, uses and ends.

Python's own pools run the user's script again or fork its threads, and a daemonic process may not
start one. joblib's is shared by the whole process, outlives its work, and hangs after a fork. So a
worker is a plain new interpreter, which reads pickled jobs from one pipe and answers on another.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

import cloudpickle  # which can send a family or a prior that is defined in a script or notebook

from bayes_linear.errors import InputError
from bayes_linear.runtime.memory import free_memory
from bayes_linear.runtime.threads import cores, serial_blas

# Ctrl-C is for the parent to act on. What a worker prints must stay out of its answers.
_PROGRAM = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
answers, parent = os.fdopen(os.dup(1), "wb"), os.getppid()
os.dup2(2, 1)
sys.path[:] = sys.argv[1:]
from bayes_linear.runtime.workers import serve
serve(sys.stdin.buffer, answers, parent)
"""
_BROKEN = BrokenPipeError, EOFError, pickle.UnpicklingError  # the other end of a pipe has gone
_INTERPRETER = 2e8  # about the bytes that Python takes with this package imported
_WATCH = 0.2  # seconds between a worker's looks for its parent

type Job = tuple[Any, ...]


class Workers:
    """This process and some others, which take equal shares of a list of jobs."""

    def __init__(self, others: Sequence[Any]) -> None:
        self._others = others

    def assign(self, compute: Callable[..., Any]) -> None:
        """Say what `map` computes. It is sent only once, so it may hold large arrays."""
        self._compute = compute
        for other in self._others:
            with _hearing_from(other):
                _send(compute, other.stdin)

    def map(self, jobs: Sequence[Job]) -> list[Any]:
        """`compute(*job)` for each job, in order. Of n processes, the kth takes every nth job."""
        count = 1 + len(self._others)
        for k, other in enumerate(self._others, 1):
            with _hearing_from(other):
                _send(jobs[k::count], other.stdin)
        results: list[Any] = [None] * len(jobs)
        results[::count] = _compute_all(self._compute, jobs[::count])
        for k, other in enumerate(self._others, 1):
            with _hearing_from(other):
                answer = pickle.load(other.stdout)
            if isinstance(answer, Exception):
                raise answer
            results[k::count] = answer
        return results


@contextmanager
def workers(most: int, size: float = 0) -> Iterator[Workers]:
    """At `most` so many processes, this one among them, for the length of a `with` block.

    There are no more than there are cores, or than have room for `size` bytes of data each. They
    start up while the caller goes on.
    """
    count = min(most, cores(), int(free_memory() / (_INTERPRETER + size)))
    command = [sys.executable, "-P", "-c", _PROGRAM, *map(str, sys.path)]
    with ExitStack() as stack:
        others = []
        for _ in range(count - 1):
            worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            stack.callback(_end, worker)
            others.append(worker)
        yield Workers(others)


def _end(worker: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), worker:  # leaving closes the pipes, which may be broken, and waits
        worker.kill()


@contextmanager
def _hearing_from(worker: subprocess.Popen[bytes]) -> Iterator[None]:
    try:
        yield
    except _BROKEN as error:
        raise InputError(
            f"A worker process ({worker.pid}) ended early, as when memory runs out. Free some, or "
            "set LOKY_MAX_CPU_COUNT=1 in the environment to work in one process."
        ) from error


def serve(jobs: IO[bytes], answers: IO[bytes], parent: int) -> None:
    """A worker's whole life: it is told what to compute, and then answers each share of jobs."""
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    with suppress(*_BROKEN):
        compute = pickle.load(jobs)
        while True:
            share = pickle.load(jobs)
            try:
                answer: Any = _compute_all(compute, share)
            except Exception as error:
                answer = error
            _send(answer, answers)


def _end_with(parent: int) -> None:
    """A parent that is killed cannot end its workers, and one that is busy would not notice."""
    while os.getppid() == parent:
        time.sleep(_WATCH)
    os._exit(1)


def _compute_all(compute: Callable[..., Any], jobs: Sequence[Job]) -> list[Any]:
    with serial_blas():
        return [compute(*job) for job in jobs]


def _send(message: Any, pipe: IO[bytes]) -> None:
    cloudpickle.dump(message, pipe)
    pipe.flush()
