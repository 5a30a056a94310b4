"""Files, clusters and further rows give the model that one table in memory gives."""

import os
from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from scipy.special import expit

import bayes_linear as bl
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.streamed import StreamedRows
from bayes_linear.inputs.tables import opening
from bayes_linear.model import evaluation

N, CHUNK = 12_000, 3_000
RIGHT = "scale(x) + z + g"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z, g = rng.normal(50, 5, N), rng.normal(size=N), rng.choice(["b", "c"], N)
    g[-400:] = "a"  # the reference level, first seen in the last chunk
    eta = (x - 50) / 10 - z / 2 + (g == "c")
    event = np.where(rng.random(N) < expit(eta), "yes", "no")
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": eta + rng.normal(size=N), "event": event})


@pytest.fixture(autouse=True)
def every_file_is_large(monkeypatch):
    monkeypatch.setattr(opening, "STREAM_ABOVE", 0)
    monkeypatch.setattr(opening, "CHUNK_ROWS", CHUNK)


def write(frame, folder, kind="parquet"):
    path = folder / f"rows.{kind}"
    if kind == "folder":
        path.mkdir()
        for number, start in enumerate(range(0, len(frame), 2_500)):
            frame[start : start + 2_500].to_parquet(path / f"{number}.parquet", index=False)
    else:
        getattr(frame, f"to_{kind}")(path, index=False)
    return path


def build(family, source, right=RIGHT, **options):
    response = "y" if family == "linear" else "event"
    return getattr(bl, family)(f"{response} ~ {right}", source, **options)


def sample(model, **options):
    return model.sample(seed=1, sampler="auto" if model.event else "exact", **options)


@pytest.fixture(scope="module", params=["linear", "logistic"])
def family(request):
    return request.param


@pytest.fixture(scope="module")
def expected(family, data):
    return sample(build(family, data))


def assert_same_fit(found, expected):
    assert (found.model.rows, found.sampler) == (expected.model.rows, expected.sampler)
    assert found.model.terms == expected.model.terms
    for name, prior in expected.model.priors.items():
        assert found.model.priors[name].parameters == pytest.approx(prior.parameters)
    assert_allclose(found.model.closed_form().coef, expected.model.closed_form().coef, atol=1e-9)
    for name, draws in expected.idata["posterior"].data_vars.items():
        assert_allclose(found.idata["posterior"][name], draws, atol=1e-7)


@pytest.mark.parametrize("kind", ["csv", "parquet", "folder"])
def test_a_streamed_file_gives_the_fit_in_memory(family, data, expected, kind, tmp_path):
    model = build(family, write(data, tmp_path, kind))
    assert isinstance(model._problem.rows, StreamedRows)
    fit = sample(model)
    assert fit.sampler == {"linear": "exact", "logistic": "tall"}[family]
    assert_same_fit(fit, expected)


def test_a_streamed_fit_can_be_checked(family, data, tmp_path):
    check = sample(build(family, write(data, tmp_path))).check()
    assert check.ok, check
    assert check.complete, check


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_polars_and_arrow_give_the_same_fit(family, data, expected, convert):
    assert_same_fit(sample(build(family, convert(data))), expected)


def counting(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **named: calls.append(a) or original(*a, **named))
    return calls


def test_gaussian_noise_samples_without_reading_the_file_again(data, tmp_path, monkeypatch):
    passes = counting(monkeypatch, opening.FileTable, "chunks")
    model = build("linear", write(data, tmp_path), "x + z")
    assert len(passes) == 2  # what the columns hold, then the factor
    sample(model)
    assert len(passes) == 2


def test_a_logistic_model_takes_a_pass_a_newton_step_and_two_to_sample(data, tmp_path, monkeypatch):
    passes = counting(monkeypatch, opening.FileTable, "chunks")
    steps = counting(monkeypatch, evaluation, "reduce_rows")
    model = build("logistic", write(data, tmp_path), "x + z")
    assert len(steps) <= 5 + 1  # and one to rule out separation
    # The others find the columns' types, their labels and their moments.
    assert len(passes) == len(steps) + 3
    passes.clear()
    monkeypatch.setattr(StreamedRows, "load", None)
    assert sample(model).sampler == "tall"
    assert len(passes) == 2  # the bounds, then the rows that were drawn


def test_where_tall_is_unsound_the_rows_are_loaded_if_they_fit(data, tmp_path, monkeypatch):
    rare = data[:4_500].assign(event=np.arange(4_500) % 450 == 0)
    model = build("logistic", write(rare, tmp_path), "x + z")
    fit = sample(model)
    assert fit.sampler == "hmc"
    assert fit.diagnostics.ok
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100_000))
    with pytest.raises(bl.InputError, match=r"too few events.*4,500 rows in memory"):
        sample(model)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("50,twelve,b,1,no", r"'twelve'.*line 10,?001 of rows\.csv"),
        ("50,1,b,1,no,6", r"ine 10,?001 of rows\.csv"),
        ("50,inf,b,1,no", r"line 10,?001 of rows\.csv"),
    ],
)
def test_a_malformed_chunk_names_the_file_and_line(data, tmp_path, line, message):
    lines = data.to_csv(index=False).splitlines()
    lines[10_000] = line
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    with pytest.raises(bl.InputError, match=message):
        build("linear", tmp_path / "rows.csv")


def test_a_damaged_part_of_a_folder_is_named(data, tmp_path):
    part = write(data, tmp_path, "folder") / "3.parquet"
    part.write_bytes(part.read_bytes()[:1000])
    with pytest.raises(bl.InputError, match=r"3\.parquet"):
        build("linear", part.parent)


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


@pytest.mark.slow
def test_a_cluster_gives_the_fit_in_memory_and_keeps_its_rows(
    client, family, data, expected, monkeypatch
):
    arrived = []

    def unpickle(block, state):
        arrived.append(len(state["y"]))
        vars(block).update(state)

    # Rows could come here as whole partitions or as blocks. Only this process is patched.
    monkeypatch.setattr("bayes_linear.inputs.tables.readers.cluster.DaskTable.chunks", None)
    monkeypatch.setattr(Block, "__setstate__", unpickle, raising=False)
    fit = sample(build(family, dd.from_pandas(data, npartitions=3)))
    assert 0 < sum(arrived) < N * 0.6 if family == "logistic" else not arrived
    assert_same_fit(fit, expected)


@pytest.mark.slow
def test_a_worker_killed_midway_changes_nothing(client, data, tmp_path):
    reads, died, here = tmp_path / "reads", tmp_path / "died", os.getpid()

    def partition(start):
        if start == CHUNK and os.getpid() != here:
            with reads.open("a") as log:
                log.write("x")
            if reads.read_text() == "xxxx":  # the first Newton step
                died.touch()
                os._exit(1)
        return data[start : start + CHUNK]

    model = build("logistic", dd.from_map(partition, range(0, N, CHUNK), meta=data[:0]))
    assert died.exists()
    assert_same_fit(sample(model), sample(build("logistic", data)))
    client.wait_for_workers(2)


def frozen_model(family, old, model, data):
    """The model of all `data` under the priors and centre of `old`, and their intercepts' gap."""
    priors, centre = dict(model.priors), old[["x", "z"]].mean()
    scale = {"sigma": priors.pop("sigma")} if family == "linear" else {}
    centred = data.assign(**(data[["x", "z"]] - centre))
    return build(family, centred, "x + z", prior=priors, center=False, **scale), centre


@pytest.mark.parametrize("streamed", [False, True])
def test_update_equals_all_rows_under_the_frozen_priors(family, data, streamed, tmp_path):
    data = data[:300].sort_values("x")  # few rows, and unlike each other, so that priors matter
    old, middle, new = data[:30], data[30:200], data[200:]
    model = build(family, old, "x + z")
    updated = model.update(write(middle, tmp_path) if streamed else middle).update(new)
    assert (model.rows, updated.rows, updated.priors) == (30, 300, model.priors)
    whole, centre = frozen_model(family, old, model, data)
    found, wanted = updated.closed_form(), whole.closed_form()
    assert found.log_density == pytest.approx(wanted.log_density, abs=1e-8)
    wanted.coef["Intercept"] -= centre @ wanted.coef[["x", "z"]]
    assert_allclose(found.coef, wanted.coef, atol=1e-8)


def test_update_keeps_the_state_of_transforms_and_refuses_a_new_level(data):
    flat = {"prior": bl.Flat(), "intercept": bl.Flat()}
    model = build("linear", data[:50], **flat)
    slope = model.update(data[50:500]).closed_form().coef["scale(x)"]
    plain = build("linear", data[:500], "x + z + g", **flat).closed_form().coef["x"]
    assert slope == pytest.approx(plain * data["x"][:50].std())
    with pytest.raises(bl.InputError, match="level 'a'"):
        model.update(data[-10:])


@pytest.fixture
def forgetful(data, tmp_path):
    """A model of `data[:5000]`, whose first 4,000 rows were in a file that is gone."""
    path = write(data[:4_000], tmp_path)
    model = build("linear", path)
    path.unlink()
    return model.update(data[4_000:5_000])


def test_a_gaussian_update_does_not_read_the_old_rows(forgetful, data):
    held = build("linear", data[:4_000]).update(data[4_000:5_000])
    assert_same_fit(sample(forgetful), sample(held))


def test_a_method_that_needs_discarded_rows_asks_for_them(forgetful, data):
    fit = sample(forgetful, draws=250)
    for method in (forgetful.to_pymc, fit.loo):
        with pytest.raises(bl.InputError, match="`data`"):
            method()
    assert forgetful.to_pymc(data=data[:5_000]).observed_RVs
    assert fit.loo(data=data[:5_000]).n_data_points == 5_000


def test_the_wrong_rows_are_refused(forgetful, data):
    rows = data[:5_000]
    for wrong, message in [
        (rows[:4_000], "5,000 rows"),
        (rows.assign(z=rows["z"] + 0.01), "differs in z"),
        (rows.assign(y=rows["y"].to_numpy()[::-1]), "not what the model was fitted to"),
    ]:
        with pytest.raises(bl.InputError, match=message):
            forgetful.to_pymc(data=wrong)
