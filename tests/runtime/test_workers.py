"""A worker process does its share of the jobs, and lives no longer than its run or its parent."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import bayes_linear as bl
from bayes_linear.runtime import workers

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="forks and sends signals")


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 2)


def test_results_and_errors_come_back_and_the_worker_ends():
    def compute(x):
        print("which must not be taken for an answer", flush=True)
        return 12 // x, os.getpid()

    with workers.workers(5) as pool:
        pool.assign(compute)
        quotients, (here, there, again) = zip(*pool.map([(1,), (2,), (3,)]), strict=True)
        with pytest.raises(ZeroDivisionError):
            pool.map([(1,), (0,)])
    assert quotients == (12, 6, 4)
    assert here == again == os.getpid() != there
    assert not psutil.pid_exists(there)


@pytest.mark.slow
def test_a_worker_that_dies_is_an_error():
    with pytest.raises(bl.InputError, match="ended early"), workers.workers(2) as pool:
        pool.assign(lambda dies: dies and os._exit(1))
        pool.map([(False,), (True,)])


def test_no_worker_starts_without_the_memory_for_it(monkeypatch):
    monkeypatch.setattr(workers, "free_memory", lambda: 10**9)
    with workers.workers(2, size=5e8) as pool:
        pool.assign(os.getpid)
        assert pool.map([(), ()]) == 2 * [os.getpid()]


BUSY = """
import os, signal, sys, time
from bayes_linear.runtime import workers

def work(speaks):
    if speaks:
        print(os.getpid(), file=sys.stderr, flush=True)
    time.sleep(3600)

signal.signal(signal.SIGINT, signal.default_int_handler)
workers.cores = lambda: 2
with workers.workers(2) as pool:
    pool.assign(work)
    pool.map([(False,), (True,)])
"""


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow_for("SIGINT")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_busy_worker_ends_with_its_parent(name):
    with subprocess.Popen([sys.executable, "-c", BUSY], stderr=subprocess.PIPE) as parent:
        worker = int(parent.stderr.readline())
        assert is_running(worker)
        parent.send_signal(getattr(signal, name))
        parent.stderr.read()  # which returns once the worker has closed the pipe too
    while is_running(worker):
        time.sleep(0.05)
    assert parent.returncode == -getattr(signal, name)


# It has no guard on `__name__`, and its prior can be imported from nowhere.
EVERYWHERE = """
import multiprocessing, warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np, psutil
import bayes_linear as bl
from bayes_linear.runtime import workers

@dataclass(frozen=True)
class Own(bl.Prior):
    def rho(self, beta, xp):
        return beta**2 / 2

def fit():
    rng, before = np.random.default_rng(0), psutil.Process().children()
    rows = {"y": rng.integers(2, size=70_000), "x": rng.random(70_000), "g": np.arange(70_000) % 50}
    fit = bl.logistic("y ~ x + (1 | g)", rows, prior=Own()).sample(10, tune=5, seed=1)
    assert beside or psutil.Process().children() == before
    return fit.summary()["mean"].sum()

warnings.simplefilter("ignore", bl.FitWarning)
workers.cores, beside, fork = lambda: 2, False, multiprocessing.get_context("fork")
print(fit())
with ProcessPoolExecutor(1, fork) as pool:
    print(pool.submit(fit).result())
with fork.Pool(1) as pool:  # whose processes are daemonic
    print(pool.apply(fit))

from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

beside = True
with ThreadPoolExecutor(1) as pool:
    running = pool.submit(fit)
    while not running.done():
        cross_val_score(LinearRegression(), np.eye(20), np.arange(20), n_jobs=2)
    print(running.result())
"""


@pytest.mark.slow
def test_a_long_fit_returns_in_a_script_a_fork_a_pool_and_a_thread_beside_joblib(tmp_path):
    (script := tmp_path / "script.py").write_text(EVERYWHERE)
    sums = subprocess.check_output([sys.executable, script], text=True).split()
    assert sums == 4 * sums[:1] != []
