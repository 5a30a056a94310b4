"""A table read in chunks gives the same design and rows as the table in memory."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from bayes_linear.errors import FitWarning, InputError
from bayes_linear.inputs.design.new_rows import new_rows
from bayes_linear.inputs.design.prepare import more_rows, prepare
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.support import BINARY
from bayes_linear.inputs.tables import opening
from bayes_linear.inputs.tables.readers.parquet import ParquetTable

N = 300
FORMULA = (
    "y ~ g + C(k) + poly(scale(x), 4) + scale(I(center(z)**2)) + bs(z, knots=[0.5])"
    " + C(center(x) > 0) + poly(k, 2) + offset(z)"
)
OPTIONS = {"weights": "w", "missing": "drop"}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "y": rng.normal(size=N),
            "x": np.sort(rng.normal(1000, 3, N)),
            "z": rng.random(N),
            "g": rng.choice(["b", "c"], N),
            "k": np.arange(N) // 100,
            "w": rng.integers(0, 3, N),
        }
    )
    data.loc[N - 1, ["g", "k", "w"]] = "a", 7, 1
    data.loc[50:99, ["y", "g"]] = np.nan, "only dropped"  # the whole of one chunk
    return data


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(opening, "STREAM_ABOVE", 0)
    monkeypatch.setattr(opening, "CHUNK_ROWS", 50)
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def parquet(data, tmp_path):
    data.to_parquet(tmp_path / "data.parquet")
    return tmp_path / "data.parquet"


@pytest.fixture(params=["csv", "parquet", "dask"])
def source(request, data, parquet):
    if request.param == "csv":
        data.to_csv(parquet.with_suffix(".csv"), index=False)
        return parquet.with_suffix(".csv")
    return parquet if request.param == "parquet" else dd.from_pandas(data, npartitions=6)


def assert_same(found, expected):
    np.testing.assert_allclose(found.X, expected.X, atol=1e-10)
    for name in ("y", "weights", "offset", "index"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


def test_streamed_rows_equal_rows_in_memory(data, source):
    design, rows = prepare(FORMULA, source, **OPTIONS)
    held_design, held = prepare(FORMULA, data, **OPTIONS)
    expected = held.load("")
    assert not rows.in_memory
    assert (rows.n, rows.d, design.names) == (held.n, held.d, held_design.names)
    assert design.levels == {"g": ("a", "b", "c"), "k": (0, 1, 2, 7)}
    assert design.dropped == held_design.dropped > 0
    assert_same(rows.load(""), expected)
    blocks = rows.reduce(lambda block: [block], list.__add__)
    assert all(map(len, blocks))
    assert_same(Block.join(blocks), expected)
    for positions in ([0, 0, 31, 32, 33, 34, 100, rows.n - 1], []):
        wanted = np.array(positions, np.intp)
        assert_same(rows.take(wanted), expected[wanted])
    pd.testing.assert_frame_equal(pd.concat(rows.frames()), next(held.frames()))

    grown, again = more_rows(held_design, source)
    assert grown.dropped == 2 * design.dropped
    assert_same(again.load(""), expected)


def test_a_binary_response_whose_event_comes_last(data, source):
    design, rows = prepare("I(g == 'a') ~ x", source, support=BINARY)
    assert design.labels == (False, True)
    assert np.flatnonzero(rows.load("").y).tolist() == [N - 1]


def test_missing_values_are_counted_over_all_chunks(source):
    with pytest.raises(InputError, match="50 in 'y'"):
        prepare("y ~ x", source)


@pytest.mark.parametrize(
    ("right", "passes"),
    [("x", 1), ("poly(x, 3) + C(k)", 1), ("scale(x) + g", 2), ("poly(center(x), 2)", 2)],
)
def test_few_passes_over_only_the_columns_needed(parquet, monkeypatch, right, passes):
    read, chunks = [], ParquetTable.chunks
    monkeypatch.setattr(
        ParquetTable, "chunks", lambda self, columns: read.append(columns) or chunks(self, columns)
    )
    design, _ = prepare(f"z ~ {right}", parquet)
    assert [set(columns) for columns in read] == [{"z", *design.variables}] * passes


def test_all_that_would_go_to_a_worker_and_back_pickles(data, parquet, monkeypatch):
    def sent(value):
        return pickle.loads(pickle.dumps(value))

    def reduce(self, columns, summarise, merge):
        return here(self, columns, lambda chunk: sent(sent(summarise)(chunk)), sent(merge))

    here = ParquetTable.reduce
    monkeypatch.setattr(ParquetTable, "reduce", reduce)
    _, rows = prepare(FORMULA, parquet, **OPTIONS)
    expected = prepare(FORMULA, data, **OPTIONS)[1].load("")
    assert rows.reduce(len, int.__add__) == len(expected)
    assert_same(rows.take(np.array([3, 99])), expected[np.array([3, 99])])


def test_too_few_distinct_values_show_across_chunks(parquet):
    with pytest.raises(InputError, match="5 distinct values"):
        prepare("z ~ poly(k, 4)", parquet)


def test_an_empty_cell_shows_across_chunks(parquet):
    with pytest.warns(FitWarning, match="g = 'b' with C\\(k\\) = 7"):
        prepare("z ~ C(k, levels=[7, 0, 1, 2]) + g:C(k)", parquet)


def test_what_needs_all_rows_at_once_is_refused(parquet):
    with pytest.raises(InputError, match="knots="):
        prepare("z ~ bs(x, df=5)", parquet)
    with pytest.raises(InputError, match="names of columns"):
        prepare("z ~ x", parquet, weights=np.ones(N))


def test_a_new_level_in_further_rows_is_refused_at_once(data, parquet):
    design, _ = prepare("z ~ C(k)", data[:-1])
    with pytest.raises(InputError, match="level '7'"):
        more_rows(design, parquet)


def test_rows_that_change_between_passes_are_noticed(data):
    parts = [data[:40].copy(), data[100:140].copy()]
    frame = dd.from_map(lambda number: parts[number], [0, 1], meta=data[:0])
    _, rows = prepare("z ~ x", frame)
    parts[1] = parts[1][1:]
    with pytest.raises(InputError, match="changed"):
        rows.reduce(len, int.__add__)


def test_prediction_from_a_streamed_table(data, source):
    design, rows = prepare("z ~ scale(x) + g", data)
    found = np.concatenate([new.block.X for new in new_rows(design, source, {})])
    np.testing.assert_array_equal(found, rows.load("").X)
