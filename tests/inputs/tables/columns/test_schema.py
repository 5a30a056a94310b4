import functools
import json
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from bayes_linear.errors import FitWarning, InputError
from bayes_linear.inputs.tables.columns.cells import Notation
from bayes_linear.inputs.tables.columns.chunk import Chunk
from bayes_linear.inputs.tables.columns.schema import Schema, Survey, survey

NAN = np.nan


def pieces(values, size):
    frame = pd.DataFrame({"v": values})
    untyped = Notation(typed=False)  # as in a file, where numbers are text as a matter of course
    return [Chunk(frame.iloc[i : i + size], notation=untyped) for i in range(0, len(frame), size)]


def learn(values, size=10**6, *, dotted=(), as_labels=()):
    surveys = (survey(chunk, as_labels=as_labels) for chunk in pieces(values, size))
    return functools.reduce(Survey.merge, surveys).schema(dotted=dotted)


def clean(schema, values, size=10**6):
    return pd.concat([schema.clean(chunk) for chunk in pieces(values, size)])["v"]


@pytest.fixture(params=[1, 100], ids=["row by row", "whole"])
def size(request):
    return request.param


@pytest.mark.parametrize(
    ("values", "expected", "integer"),
    [
        (np.array([100, -100], np.int8), [100, -100], True),
        (np.array([0.5, NAN], np.float32), [0.5, NAN], False),
        (pd.array([None, 2], "UInt8"), [NAN, 2], True),
        (pd.array([1.5, None], "Float64"), [1.5, NAN], False),
        (pd.array([1, None], "int16[pyarrow]"), [1, NAN], True),
        (pd.array([Decimal("1.5"), None], pd.ArrowDtype(pa.decimal128(5, 2))), [1.5, NAN], False),
        (pd.arrays.SparseArray([0.0, 2.5]), [0, 2.5], False),
        ([Decimal("1.25"), None], [1.25, NAN], False),
        (pd.Series([1, pd.NA, 10**30], dtype=object), [1, NAN, 1e30], True),
        ([1.234, "2.5", None], [1.234, 2.5, NAN], False),
        (pd.array(["1", None, " 3"], "string"), [1, NAN, 3], True),
        (["?", "NA", "n/a", "#DIV/0!", "", "None", "2.5"], [NAN] * 6 + [2.5], False),
        (["1,234", "2,5"], [1.234, 2.5], False),
        (["1.234", "2.345"], [1.234, 2.345], False),
        ([None, None], [NAN, NAN], False),
    ],
)
def test_numbers(values, expected, integer, size):
    schema = learn(values, size)
    column = clean(schema, values, size)
    assert column.dtype == np.float64
    np.testing.assert_array_equal(column, expected)
    assert ("v" in schema.integers) == integer


@pytest.mark.parametrize(
    "values",
    [
        [True, None, False],
        pd.array([True, None, False], "boolean"),
        pd.array([True, None, False], "bool[pyarrow]"),
        ["TRUE", "NA", "false"],
    ],
)
def test_booleans(values, size):
    schema = learn(values, size)
    assert schema.booleans == {"v"}
    np.testing.assert_array_equal(clean(schema, values, size), [1, NAN, 0])


def test_float64_is_not_copied_and_the_frame_not_changed():
    frame = pd.DataFrame({"x": [1.0, 2.0], "g": [" a", "b"]}, index=["r", "r"])
    before = frame.copy()
    cleaned = survey(Chunk(frame)).schema().clean(Chunk(frame))
    assert np.shares_memory(cleaned["x"].to_numpy(), frame["x"].to_numpy())
    assert list(cleaned.index) == ["r", "r"]
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1j, 2j], "complex"),
        ([[1], [2]], "several values"),
        (["1", "2", "12 kg"], "'12 kg' at row 2"),
        (["cm", "2", "3"], "'cm' at row 0"),
        (["1 kg", "2 kg", "1 kg"], "'1 kg' at row 0"),
        (["2.5", "TRUE", "3"], "'TRUE' at row 1"),
        (["12", "1,234"], "'1,234' at row 1 could be 1.234 or 1234"),
        (["$1", "€2"], "currencies"),
    ],
)
def test_never_dummies_for_numbers(values, message, size):
    with pytest.raises(InputError, match=message):
        learn(values, size)


def test_mixed_decimal_marks_get_a_note(size):
    values = ["1.5", "2,5"]
    with pytest.warns(FitWarning, match="both '1.5' at row 0 and '2,5' at row 1"):
        schema = learn(values, size)
    assert list(clean(schema, values, size)) == [1.5, 2.5]


def test_thousands_are_read_with_a_note_when_other_cells_show_the_mark(size):
    values = ["1,234", "2.5"]
    with pytest.warns(FitWarning, match="'1,234' at row 0 was read as 1234"):
        schema = learn(values, size)
    assert list(clean(schema, values, size)) == [1234, 2.5]


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (["b", None, "a", ""], ("a", "b")),
        (pd.array(["b", "a", None], "string"), ("a", "b")),
        (pd.array(["b", "a", None], pd.ArrowDtype(pa.string())), ("a", "b")),
        (["None", "Mild", "NA", "?"], ("Mild", "None")),
        (["+", "-"], ("+", "-")),
        (["1st", "2nd"], ("1st", "2nd")),
        (["1", "a", "b"], ("1", "a", "b")),
        (pd.Categorical(["hi", "lo", None], ["lo", "mid", "hi"]), ("lo", "hi")),
        (pd.Categorical([10, 2, None]), (2, 10)),
        (pd.Categorical([True, False]), (False, True)),
        (pd.Categorical(["NA", "x"]), ("NA", "x")),
        (pd.cut([1, 15], [0, 5, 10, 20]), ("(0, 5]", "(10, 20]")),
        (["2010-11", "2011-12", "2012-13"], ("2010-11", "2011-12", "2012-13")),
        (["10-10-10", "5 to 10", "1.2.10"], ("1.2.10", "10-10-10", "5 to 10")),
        (["2. Information", "1. Industrial"], ("1. Industrial", "2. Information")),
        (["1. < HS Grad", "2. HS Grad", "3.Other"], ("1. < HS Grad", "2. HS Grad", "3.Other")),
    ],
)
def test_labels(values, levels, size):
    schema = learn(values, size)
    assert schema.levels["v"] == levels
    loaded = Schema.from_dict(json.loads(json.dumps(schema.to_dict())))
    assert loaded == schema
    column = clean(loaded, values, size)
    assert tuple(column.cat.categories) == levels
    assert sorted(column.dropna()) == sorted(levels)


def test_na_among_codes_is_a_label():
    with pytest.warns(FitWarning, match="read as a label"):
        schema = learn(["EU", "NA", "APAC"])
    assert list(clean(schema, ["NA"])) == ["NA"]


@pytest.mark.parametrize("step", [1, -1])
def test_spellings_merge_whatever_the_order(step, size):
    values = ["Yes", "yes ", "Yes", "caf\u00e9", "cafe\u0301", "NO", "no"][::step]
    with pytest.warns(FitWarning, match="'Yes' = 'yes '"):
        schema = learn(values, size)
    assert schema.levels["v"] == ("NO", "Yes", "café")
    assert list(clean(schema, [" YES", "No", "CAFÉ"])) == ["Yes", "NO", "café"]


def test_as_labels(size):
    assert learn(["1", "2", "3+"], size, as_labels=["v"]).levels["v"] == ("1", "2", "3+")
    assert learn(["1", "2", "None"], size, as_labels=["v"]).levels["v"] == ("1", "2", "None")
    assert not learn(["1", "2", "?"], size, as_labels=["v"]).levels


def test_new_rows_match_levels_that_look_like_numbers():
    schema = learn(["01", "2", "3+"], as_labels=["v"])
    for new in ([2, 1], [2.0, 1.0], ["2.0", "01"]):
        assert list(clean(schema, new)) == ["2", "01"]
    assert list(clean(learn(pd.Categorical([1, 2])), ["2"])) == [2]


def test_new_rows():
    labels, numbers = learn(["a", "b"]), learn([1.0, 2.0])
    with pytest.raises(InputError, match=r"'c' at row 1.*'a', 'b'"):
        clean(labels, ["a", "c"])
    assert list(clean(labels, pd.Categorical(["b"], ["z", "b"])).cat.codes) == [1]
    assert clean(labels, [NAN]).isna().all()
    assert clean(numbers, [None]).isna().all()
    assert list(clean(numbers, pd.Categorical(["2,5"]))) == [2.5]
    for cell in ("12 kg", "1,234", "true"):
        with pytest.raises(InputError, match=f"'{cell}' at row 0"):
            clean(numbers, [cell])


def test_too_many_levels(size):
    names = [f"id{i}" for i in range(10)]
    assert len(learn(names, size).levels["v"]) == 10
    with pytest.raises(InputError, match="'v', which has 10 different labels in 10 rows"):
        learn(names, size, dotted=["v"])


def test_many_dates_in_a_form_that_is_not_read_are_labels_only_on_request():
    days = pd.date_range("2020", periods=40).repeat(3).strftime("%d-%m-%y")
    with pytest.raises(InputError, match="40 different dates"):
        learn(days)
    assert len(learn(days, as_labels=["v"]).levels["v"]) == 40


def test_an_id_column_is_surveyed_in_bounded_memory():
    surveys = map(survey, pieces([f"id{i}" for i in range(30_000)], 4000))
    whole = functools.reduce(Survey.merge, surveys)
    assert whole.n == 30_000
    assert len(pickle.dumps(whole)) < 2000
    with pytest.raises(InputError, match="more than 5,000"):
        whole.schema()


def test_merge_is_associative():
    a, b, c = map(survey, pieces(["1", "x", "y"], 1))
    assert a.merge(b).merge(c) == a.merge(b.merge(c))
