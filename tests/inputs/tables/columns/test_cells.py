import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayes_linear.inputs.tables.columns import cells
from bayes_linear.inputs.tables.columns.cells import Kind

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=30)

written = st.builds(
    "{}{}{}{}".format,
    st.sampled_from(["", " ", "+", "-", "0"]),
    st.sampled_from([0, 7, 123, 4567]),
    st.sampled_from(["", ".", ".5", ".125", ".0625"]),
    st.sampled_from(["", "", "e3", "E-2"]),
)


def read(*texts):
    return cells.read(pa.array(texts, pa.large_string()))


@pytest.mark.parametrize("mark", ".,")
def test_numbers_with_one_reading(mark):
    expected = {
        " 12 ": 12,
        "+1E3": 1000,
        "−2.5": -2.5,
        "2,5": 2.5,
        "0,125": 0.125,
        "1234,567": 1234.567,
        "1,5E-3": 0.0015,
        "1,234.5": 1234.5,
        "1.234,5": 1234.5,
        "1,234,567": 1234567,
        "1.234.567": 1234567,
        "12,34,567": 1234567,
        "1\u202f234,567": 1234.567,
        "1'234.5": 1234.5,
        "-$12.50": -12.5,
        "12,5 €": 12.5,
        "１２": 12,
        '="007"': 7,
        "-Inf": -np.inf,
    }
    reading = read(*expected)
    assert dict(zip(expected, reading.numbers(mark), strict=True)) == expected


def test_numbers_with_two_readings():
    reading = read("1,234", "-1.005")
    assert list(reading.numbers(".")) == [1234, -1.005]
    assert list(reading.numbers(",")) == [1.234, -1005]


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        (Kind.GAP, ["", " ", "?", "NA", "n/a", "#DIV/0!", "NaN", "NULL"]),
        (Kind.WEAK_GAP, ["None", "-", "."]),
        (Kind.MEASURE, ["12 kg", "45%", "<0.1", "(3.5)", "1,23,4", "10²", "20°C"]),
        (Kind.TEXT, ["1st", "18-24", "0x1F", "1_000", "15.01.2020", "2020-01-15", "2B", "½"]),
    ],
)
def test_what_is_not_a_number(kind, texts):
    for text in texts:
        reading = read(text)
        assert reading.kinds[0] == kind, text
        assert np.isnan(reading.values[0])


@seeded
@given(st.lists(written | st.just("")))
def test_fast_path_equals_slow_path(texts):
    array = pa.array(texts, pa.large_string())
    fast, slow = cells._read_plain(array), cells._read_any(array)
    np.testing.assert_array_equal(fast.values, [float(text or "nan") for text in texts])
    np.testing.assert_array_equal(fast.values, slow.values)
    np.testing.assert_array_equal(fast.kinds, slow.kinds)


@seeded
@given(st.lists(st.floats() | st.integers(-9999, 9999).map(lambda n: n / 1000)))
def test_a_number_survives_being_text_under_either_mark(values):
    reading = read(*map(cells.as_text, values))
    for mark in ".,":
        np.testing.assert_array_equal(reading.numbers(mark), values)


@seeded
@given(st.lists(st.text("0123.,' -+e$%−\n", max_size=8) | st.text(max_size=4), max_size=20))
def test_any_text_is_a_number_or_is_not(texts):
    reading = read(*texts)
    valued = (reading.kinds <= Kind.COMMA_OR_GROUP) | (reading.kinds == Kind.TRUTH)
    np.testing.assert_array_equal(~np.isnan(reading.values), valued)
