import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bayes_linear as bl
from bayes_linear.errors import FitWarning, InputError
from bayes_linear.inputs.tables.columns.chunk import Chunk
from tests.inputs.tables.cases import D, design, encoded, slope

LASTING = D.assign(x=pd.to_timedelta(D["x"], "D"))
DATED = D.assign(x=pd.Timestamp("2023-12-31") + LASTING["x"])
MONTHS = pd.date_range("2020-01-01", periods=24, freq="MS")


@pytest.mark.parametrize(
    ("frame", "note", "first"),
    [(LASTING, "x: a duration in days", 1), (DATED, "x: days since 2024-01-01", 0)],
    ids=["durations", "dates"],
)
def test_times_are_numbers(frame, note, first, table):
    data = table(frame)
    assert slope(data) == pytest.approx(0.6)
    assert design("y ~ x", data).schema.notes == (note,)
    assert encoded(design("y ~ x", frame), data) == [[first + i] for i in range(5)]


@pytest.mark.parametrize(
    "x",
    [
        MONTHS.as_unit("s"),
        MONTHS.as_unit("ns"),
        MONTHS.date,
        MONTHS.to_period("M"),
        pd.array(MONTHS.date, "date32[pyarrow]"),
        *map(MONTHS.strftime, ["%Y-%m", "%Y/%m/%d", "%d-%b-%Y", "%b %d, %Y", "%B %Y", "%d%b%Y"]),
        MONTHS.strftime(" %Y-%m-%dT%H:%M "),
    ],
)
def test_monthly_dates_in_any_form(x):
    frame = pd.DataFrame({"x": x, "y": np.arange(24)})
    assert encoded(design("y ~ x", frame), frame) == [[day] for day in (MONTHS - MONTHS[0]).days]


def test_periods_in_parquet(save):
    frame = pd.DataFrame({"x": MONTHS.to_period("M"), "y": np.arange(24)})
    assert slope(save(frame, "parquet")) == pytest.approx(slope(frame))


@pytest.mark.parametrize(
    ("x", "note", "numbers"),
    [
        (pd.to_timedelta([-60, 90], "min"), "a duration in hours", [-1, 1.5]),
        (pd.to_timedelta([-60, 90], "min").astype(str), "a duration in hours", [-1, 1.5]),
        (pd.to_timedelta([250, 500], "ms"), "a duration in seconds", [0.25, 0.5]),
        ([datetime.time(6), datetime.time(9, 30)], "a duration in hours", [6, 9.5]),
        (["2024-01-01 10:30", "2024-01-01 10:45"], "minutes since 2024-01-01 10:30", [0, 15]),
        (["2024-01-01 01:00+01:00", "2024-01-03T00:00Z"], "days since 2024-01-01 UTC", [0, 2]),
    ],
)
def test_the_unit_suits_the_values(x, note, numbers):
    frame = pd.DataFrame({"x": x, "y": [1, 2]})
    found = design("y ~ x", frame)
    assert found.schema.notes == (f"x: {note}",)
    assert encoded(found, frame) == [[number] for number in numbers]


def test_all_times_share_a_unit_and_an_origin():
    frame = DATED.assign(end=DATED["x"] + LASTING["x"], wait=pd.Timedelta(hours=12))
    found = design("y ~ I(end - x + wait)", frame)
    assert encoded(found, frame) == [[days + 0.5] for days in D["x"]]


def test_c_gives_levels(table):
    found = design("y ~ C(x)", table(DATED))
    assert found.names[1:] == tuple(f"C(x)[T.2024-01-0{day}]" for day in (2, 3, 4, 5))
    assert encoded(found, DATED[1:2]) == [[1, 0, 0, 0]]


def test_a_missing_time_is_missing(table):
    assert design("y ~ x", table(DATED.assign(x=DATED["x"].shift())), missing="drop").dropped == 1


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (["01/02/2024", "01/03/2024"], r"'01/02/2024' at row 0.*more than one way.*C\(x\)"),
        (["2024-01-01", "2024-01-02 10:00Z"], "mixes dates without a time zone"),
        (["2024-01-01", "3 days"], "with durations"),
        (["2024-01-01", "2024-02-30"], "mostly times, but holds '2024-02-30' at row 1"),
        (["2024-01-01", "2024-01-02", "45294"], "mostly times, but holds '45294' at row 2"),
        (["never"] * 3 + ["2024-01-01", "2024-01-02"], "marked 'never'"),
    ],
)
def test_unclear_times_are_refused(x, message):
    with pytest.raises(InputError, match=message):
        design("y ~ x", {"x": x, "y": range(len(x))})


def test_new_rows_of_another_kind_are_refused(save):
    for trained, new in [
        (DATED, LASTING),
        (LASTING, DATED),
        (D, DATED),
        (D, LASTING),
        (DATED, DATED.assign(x=DATED["x"].dt.tz_localize("UTC"))),
        (DATED, {"x": "01/02/2024"}),
        (DATED, save(D, "csv")),
        (DATED, save(D.astype(float), "parquet")),
    ]:
        with pytest.raises(InputError, match="'x' should hold"):
            encoded(design("y ~ x", trained), new)


def test_numbers_in_a_frame_are_in_the_unit():
    found = design("y ~ x", DATED)
    assert encoded(found, found.schema.clean(Chunk(DATED))) == encoded(found, DATED)
    for number in (2, 45294.0):
        with pytest.warns(FitWarning, match="was read as days since 2024-01-01"):
            assert encoded(found, {"x": [number]}) == [[number]]
    with pytest.raises(InputError, match=r"whole number .*2025.* is far from"):
        encoded(found, {"x": [2025]})


def test_further_rows_keep_the_origin():
    model = bl.linear("y ~ x", DATED[2:], prior=bl.Flat(), intercept=bl.Flat(), sigma=1)
    assert model.update(DATED[:2]).closed_form().coef["x"] == pytest.approx(0.6)


def test_a_time_beyond_pythons_range():
    data = pa.table({"x": pa.array([0, 86400 * 10**7], pa.timestamp("s")), "y": [1, 2]})
    assert encoded(design("y ~ x", data), data) == [[0], [10**7]]
