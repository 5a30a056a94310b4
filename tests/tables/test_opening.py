import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bayes_linear.errors import InputError
from bayes_linear.tables.columns.schema import survey
from bayes_linear.tables.opening import open_table

COLUMNS = {
    "y": [1.5, None, 3.0],
    "n": [1, None, 3],
    "g": ["b", "a", None],
    "t": [True, False, None],
}


def read(data, wanted=()):
    table = open_table(data, wanted)
    assert table.in_memory
    (chunk,) = table.chunks(table.columns)
    return survey(chunk).schema().clean(chunk)


@pytest.mark.parametrize("make", [dict, pa.table, pa.record_batch, pl.DataFrame, pl.LazyFrame])
def test_other_tables_equal_pandas(make):
    pd.testing.assert_frame_equal(read(make(COLUMNS)), read(pd.DataFrame(COLUMNS)))


def test_polars_enum_keeps_its_order_and_categorical_is_sorted():
    schema = {"e": pl.Enum(["lo", "hi"]), "c": pl.Categorical}
    frame = read(pl.DataFrame({"e": ["hi", "lo"], "c": ["lo", "hi"]}, schema))
    assert list(frame["e"].cat.categories) == ["lo", "hi"]
    assert list(frame["c"].cat.categories) == ["hi", "lo"]


def test_names_take_the_formulas_spelling_and_the_frame_is_untouched():
    frame = pd.DataFrame([[1, 2, 3, 4, 5]], columns=[" Price", "cafe\u0301", 0, "x", "X"])
    table = open_table(frame, ["price", "café", "x"])
    assert table.columns == ("price", "café", "0", "x", "X")
    assert frame.columns[0] == " Price"


def test_later_changes_to_the_frame_are_not_seen():
    frame = pd.DataFrame({"x": [1.0, 2.0]})
    table = open_table(frame)
    frame.loc[0, "x"] = 9
    assert list(next(table.chunks(["x"])).frame["x"]) == [1, 2]


@pytest.mark.parametrize(
    "index", [["a", "b", "b"], pd.MultiIndex.from_arrays([[1, 1, 2], list("aba")]), [5.5, 1, 0]]
)
def test_any_index(index):
    frame = pd.DataFrame(COLUMNS, index=index)
    pd.testing.assert_index_equal(read(frame).index, frame.index)
    assert next(open_table(frame).chunks(["y"])).where(1) == f"row {frame.index[1]}"


@pytest.mark.parametrize(
    ("data", "wanted", "message"),
    [
        (pd.DataFrame(columns=["x", "x"]), [], "'x' is repeated"),
        (pd.DataFrame(columns=[1, "1"]), [], "'1' is repeated"),
        (pd.DataFrame(columns=["Age", "AGE"]), ["age"], "any of the columns 'Age', 'AGE'"),
        (pd.DataFrame(columns=["height"]), ["hieght"], "Did you mean 'height'"),
        (pd.DataFrame({"a": [1]}).rename_axis("year"), ["year"], "reset_index"),
        ({"x": [1], "y": [1, 2]}, [], "one length"),
        (np.zeros((2, 2)), [], "not ndarray"),
        (None, [], "not NoneType"),
        (pd.DataFrame({"x": [1, 2, 3]}, index=["a", "b", "Total"]), [], "totals"),
        (pd.DataFrame({"x": [1, 2, 3], "g": ["a", "b", "Sum"]}), ["x"], "totals"),
    ],
)
def test_refusals(data, wanted, message):
    with pytest.raises(InputError, match=message):
        open_table(data, wanted)


def test_dask_and_polars_are_not_imported():
    code = (
        "import sys; from bayes_linear.tables.opening import open_table; open_table({'x': [1]});"
        "sys.exit(bool({'dask', 'polars'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("in_pandas", [False, True])
def test_arrow_string_views_are_text(in_pandas):
    table = pa.table({"g": pa.array(["b", None, "a"], pa.string_view())})
    data = table.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else table
    assert survey(next(open_table(data).chunks(["g"]))).schema().levels == {"g": ("a", "b")}


def test_broken_text_among_numbers_is_an_input_error():
    with pytest.raises(InputError, match="'x' holds broken text"):
        survey(next(open_table({"x": [1.5, "\ud800"]}).chunks(["x"])))
