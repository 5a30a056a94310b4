"""Fits that run at once do not disturb each other, and Ctrl-C ends one."""

import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from operator import methodcaller

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import bayes_linear as bl

KINDS = [("linear", "nuts"), ("linear", "exact"), ("logistic", "hmc"), ("logistic", "tall")]
JOBS = [(*kind, seed) for kind in KINDS for seed in range(3)]


def model_of(family, sampler, seed):
    """Seeds 0 and 1 give tables of one shape, and 2 gives another."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(5_000 if sampler == "tall" else 200, 3 + seed // 2))
    y = X @ rng.normal(0, 0.5, X.shape[1]) + rng.logistic(size=len(X))
    return bl.linear(X, y) if family == "linear" else bl.logistic(X, y > 0)


def sampling(job):
    return methodcaller("sample", 500, sampler=job[1], seed=7)


def fit_of(job):
    return sampling(job)(model_of(*job))


@pytest.fixture(scope="module")
def alone():
    return [fit_of(job) for job in JOBS]


def assert_same_draws(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert one.idata["posterior"].equals(other.idata["posterior"])


def at_once(work, jobs):
    start = threading.Barrier(len(jobs))

    def run(job):
        start.wait()
        return work(job)

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(run, jobs))


def test_threads_give_the_draws_of_a_fit_alone(alone):
    assert len({fit.idata["posterior"]["beta"].values[0, 0, 0] for fit in alone}) == len(JOBS)
    assert_same_draws(at_once(fit_of, JOBS), alone)


def test_threads_may_share_one_model(alone):
    model = model_of(*JOBS[0])
    assert_same_draws(at_once(sampling(JOBS[0]), [model] * 4), alone[:1] * 4)


@pytest.mark.slow
def test_processes_give_the_draws_of_a_fit_alone(alone):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        futures = [pool.submit(sampling(job), model_of(*job)) for job in JOBS]
        assert_same_draws([future.result() for future in futures], alone)


def test_find_map_in_threads():
    models = [model_of("linear", "nuts", seed) for seed in range(2)]
    for model, found in zip(models, at_once(bl.Model.find_map, models), strict=True):
        assert_array_equal(found.coef, model.find_map().coef)


def test_a_model_and_a_fit_pickle():
    data = bl.datasets.load("diabetes")
    model = bl.linear("target ~ C(sex) * scale(bmi) + bs(age, df=4) + np.log(bp)", data)
    fit = model.sample(sampler="exact", seed=1)
    model_copy, fit_copy = pickle.loads(pickle.dumps((model, fit)))
    assert_same_draws([model_copy.sample(sampler="exact", seed=1), fit_copy], [fit, fit])
    pd.testing.assert_frame_equal(fit_copy.predict(data[:5]), fit.predict(data[:5]))


# Half an hour of tuning. The child says when the chains are under way.
LONG_FIT = """
import signal
from contextlib import contextmanager

import numpy as np
import bayes_linear as bl
from bayes_linear.runtime import progress

@contextmanager
def bar(label, total):
    yield lambda done: print("sampling", flush=True) if done and label == "Sampling" else None

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell job ignores it
progress.bar = bar
rng = np.random.default_rng(0)
model = bl.logistic(rng.normal(size=(100_000, 10)), rng.random(100_000) < 0.5)
model.sample(sampler="nuts", tune=200_000)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.usefixtures("alone")
def test_ctrl_c_ends_a_long_fit():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", LONG_FIT], **pipes) as child:
        try:
            assert child.stdout.readline() == "sampling\n"
            child.send_signal(signal.SIGINT)
            _, errors = child.communicate(timeout=60)
        finally:
            child.kill()
    assert errors.splitlines()[-1] == "KeyboardInterrupt"
    assert child.returncode == -signal.SIGINT
