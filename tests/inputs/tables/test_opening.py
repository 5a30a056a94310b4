import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from bayes_linear.errors import InputError
from bayes_linear.inputs.design.new_rows import new_rows
from bayes_linear.inputs.design.prepare import prepare
from bayes_linear.inputs.tables.columns.schema import survey
from bayes_linear.inputs.tables.opening import open_table
from tests.inputs.tables.cases import D, design, encoded, slope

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
        (pd.DataFrame(columns=["x", "x"]), ["x"], "'x' is repeated"),
        (pd.DataFrame(columns=[1, "1"]), ["1"], "'1' is repeated"),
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
        "import sys; from bayes_linear.inputs.tables.opening import open_table;"
        "open_table({'x': [1]});"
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


@pytest.mark.parametrize("kind", ["pandas", "arrow", "csv", "streamed csv", "parquet", "xlsx"])
def test_a_repeated_name_matters_only_if_it_is_used(kind, save, tmp_path):
    frame = D.assign(a=0, b=D["x"] ** 2).set_axis(["x", "y", "z", "z"], axis="columns")
    if kind in ("arrow", "parquet"):
        data = pa.table([column for _, column in frame.items()], names=list(frame.columns))
        if kind == "parquet":
            pq.write_table(data, data := tmp_path / "d.parquet")
    else:
        data = save(frame, kind)
    assert slope(data) == pytest.approx(0.6)
    for formula in ("y ~ z", "y ~ ."):
        with pytest.raises(InputError, match="'z' is repeated"):
            design(formula, data)


@pytest.mark.parametrize("by_formula", [True, False])
def test_one_row_or_a_list_of_records_can_be_predicted(by_formula):
    frame = D.assign(g=list("ababb"))
    found, _ = prepare(*(("y ~ x + g", frame) if by_formula else (frame[["x", "g"]], D["y"])))
    expected = encoded(found, frame)
    assert encoded(found, frame.iloc[1]) == encoded(found, {"g": "b", "x": 2}) == expected[1:2]
    assert encoded(found, frame.to_dict("records")) == expected
    assert list(next(new_rows(found, frame.iloc[3], {})).block.index) == [3]


def test_a_series_is_a_row_or_a_column_by_its_index():
    for found in (design("y ~ x", D), prepare(D[["x"]], D["y"])[0]):
        assert encoded(found, D.iloc[2]) == [[3]]
        assert encoded(found, D["x"]) == [[1], [2], [3], [4], [5]]
    with pytest.raises(InputError, match="read as one row"):
        encoded(design("y ~ x", D), D["y"])


@pytest.mark.parametrize("wrap", ["arrow", "with metadata", "pandas"])
@pytest.mark.parametrize(
    "g",
    [
        pa.DictionaryArray.from_arrays([0, 1, 2, 3, None], ["a", None, "b", "a"]),
        pc.run_end_encode(pa.array(["a", None, "b", "a", None])),
    ],
    ids=["dictionary", "run ends"],
)
def test_encoded_arrow_columns(g, wrap):
    data = pa.table({"g": g, "x": pc.run_end_encode(pa.array([1, 1, 2, 2, 3]))})
    if wrap == "pandas":
        data = data.to_pandas(types_mapper=pd.ArrowDtype)
    elif wrap == "with metadata":
        data = pa.Table.from_pandas(D[["y"]]).append_column("g", g).append_column("x", data["x"])
    frame = read(data)
    assert list(frame["g"].cat.codes) == [0, -1, 1, 0, -1]
    assert list(frame["x"]) == [1, 1, 2, 2, 3]


@pytest.mark.parametrize("days", [1e10, 1e15, -1e15])
def test_an_excel_duration_too_large_for_python(days, tmp_path):
    book = openpyxl.Workbook()
    for row in (["x", "y"], [1, 2], [days, 3]):
        book.active.append(row)
    book.active["A3"].number_format = "[h]:mm:ss"
    book.save(tmp_path / "d.xlsx")
    with pytest.raises(InputError, match="duration that is out of range"):
        read(tmp_path / "d.xlsx")


def test_polars_types_that_arrow_lacks():
    frame = pl.from_pandas(D).with_columns(
        pl.col("x").cast(pl.Int128),
        id=pl.Series([2**100 + k % 2 for k in range(5)], dtype=pl.Int128),
        several=pl.Series([[1]] * 5, dtype=pl.List(pl.Int128)),
    )
    assert slope(frame.lazy()) == pytest.approx(0.6)
    assert design("y ~ C(id)", frame).levels["id"] == (str(2**100), str(2**100 + 1))
