import contextlib
import operator
import os
import signal
import threading
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.delayed import Delayed
from distributed import Client, KilledWorker, LocalCluster

from bayes_linear.errors import InputError
from bayes_linear.inputs.tables.columns.schema import Survey, survey
from bayes_linear.inputs.tables.opening import open_table
from bayes_linear.runtime import progress

FRAME = pd.DataFrame({"X": np.arange(40.0), "g": ["b"] * 39 + ["a"]})


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    return request.getfixturevalue("client") if request.param == "cluster" else None


def table(frame=FRAME):
    parts = dd.from_pandas(frame, npartitions=10)
    return open_table(parts[parts["X"] >= 8], ["x"])  # the first two partitions are empty


def test_equals_pandas(scheduler):
    spread = table()
    schema = spread.reduce(["x", "g"], survey, Survey.merge).schema()
    assert schema.levels == {"g": ("a", "b")}
    found = pd.concat(map(schema.clean, spread.chunks(["x", "g"])))
    expected = FRAME[8:].rename(columns={"X": "x"}).astype({"g": "category"})
    pd.testing.assert_frame_equal(found, expected)


def test_order_place_and_progress(scheduler, monkeypatch):
    labels = []
    monkeypatch.setattr(
        progress, "waiting", lambda text: contextlib.nullcontext(labels.append(text))
    )
    seen = table().reduce(["x"], lambda chunk: [(chunk.number, os.getpid())], operator.add)
    assert [number for number, _ in seen] == list(range(10))
    assert (os.getpid() in {pid for _, pid in seen}) == (scheduler is None)
    assert labels == ["Reading partitions"]


def test_input_errors_come_back_as_such(scheduler):
    schema = survey(next(open_table({"g": ["b"]}).chunks(["g"]))).schema()
    with pytest.raises(InputError, match="'a' at row 39 of partition 9"):
        table().reduce(["g"], lambda chunk: len(schema.clean(chunk)), operator.add)


@pytest.fixture
def interruptible():
    """A shell's background job starts with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_interrupt_cancels_the_work(client, tmp_path, interruptible):
    def slow(chunk):
        (tmp_path / str(chunk.number)).touch()
        while not (tmp_path / "go").exists():
            time.sleep(0.01)
        return 0

    def interrupt():
        while not any(tmp_path.iterdir()):
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        table().reduce(["x"], slow, operator.add)
    try:
        for _ in range(500):
            if not (
                left := client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
            ):
                break
            time.sleep(0.01)
        assert not left
    finally:
        (tmp_path / "go").touch()


def test_workers_that_keep_dying_are_an_input_error(monkeypatch):
    def killed(*_, **__):
        raise KilledWorker("summarise", None, 3)

    monkeypatch.setattr(Delayed, "compute", killed)
    with pytest.raises(InputError, match="Workers died"):
        table().reduce(["x"], survey, Survey.merge)


def test_a_worker_that_dies_midway(client, tmp_path):
    def fragile(chunk):
        if chunk.number == 6 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return list(chunk.frame["x"])

    assert table().reduce(["x"], fragile, operator.add) == list(range(8, 40))
    assert (tmp_path / "died").exists()
    client.wait_for_workers(2)
