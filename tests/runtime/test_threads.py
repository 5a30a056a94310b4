import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from bayes_linear.pymc_model.startup import GRAPHS
from bayes_linear.runtime import threads

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


def succeeds_in_a_fork(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 0


def test_a_limit_on_cores_is_heeded_whenever_it_is_set(monkeypatch):
    def where(_):
        threading.Event().wait(0.01)
        return threading.get_ident()

    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert len(set(threads.across_cores(where, range(8)))) == 1


@forks
@pytest.mark.parametrize("lock", [threads._lock, GRAPHS], ids=["blas", "graphs"])
def test_a_child_can_take_a_lock_that_another_thread_held_at_the_fork(lock):
    held = threading.Event()

    def hold():
        with lock:
            held.set()
            threading.Event().wait(0.3)

    (other := threading.Thread(target=hold)).start()
    held.wait()
    assert succeeds_in_a_fork(lock.acquire)
    other.join()


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    """Set by threads that then end, and so keep no hold on the setting."""
    with ThreadPoolExecutor(1) as pool:
        limit = pool.submit(threadpool_limits, 2, "blas").result()
    if blas_threads() != {2}:
        pytest.skip("this BLAS has no count of threads for the whole process")
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limit.restore_original_limits).result()


@pytest.mark.usefixtures("two_blas_threads")
def test_blas_is_held_from_the_first_thread_in_to_the_last_thread_out():
    with threads.serial_blas():
        pass
    with ThreadPoolExecutor(1) as pool, ExitStack() as other:
        pool.submit(other.enter_context, threads.serial_blas()).result()
        assert blas_threads() == {1}
        with threads.serial_blas():
            pool.submit(other.close).result()
            assert blas_threads() == {1}
        assert blas_threads() == {2}


@forks
@pytest.mark.usefixtures("two_blas_threads")
def test_a_child_gets_its_blas_back_from_a_thread_that_it_lacks():
    def in_child():
        assert blas_threads() == {2}
        assert list(threads.across_cores(abs, [-1, -2])) == [1, 2]

    with ThreadPoolExecutor(1) as pool, ExitStack() as other:
        pool.submit(other.enter_context, threads.serial_blas()).result()
        assert blas_threads() == {1} and succeeds_in_a_fork(in_child)
