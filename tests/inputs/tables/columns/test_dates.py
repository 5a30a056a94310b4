"""Dates that are not written year first: one format for the column, kept for new rows."""

import pandas as pd
import pytest

import bayes_linear as bl
from bayes_linear.errors import InputError
from tests.inputs.tables.cases import design, encoded

DAYS = [0, 1, 2, 4, 26]  # so only the last, in a chunk of its own, shows the order
DATES = pd.Timestamp("2024-03-01") + pd.to_timedelta(DAYS, "D")


def written(form, count=5):
    return pd.DataFrame({"x": DATES.strftime(form), "y": [2, 4, 5, 4, 9]})[:count]


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_one_order_fits_every_cell_and_holds_for_new_rows(form, table):
    found = design("y ~ x", table(written(form)))
    assert found.schema.notes == ("x: days since 2024-03-01", f"x: read as {form}")
    assert encoded(found, table(written(form, 2))) == [[0], [1]]
    assert encoded(found, {"x": ["2024-03-03"]}) == [[2]]


@pytest.mark.parametrize(
    "form", ["%d.%m.%Y", " %m-%d-%Y", "%d/%m/%Y 9:30", "%d.%m.%Y, 09:30:15", "%d/%m/%YT01:00+01:00"]
)
def test_other_separators_and_times_of_day(form):
    assert encoded(design("y ~ x", written(form)), written(form)) == [[day] for day in DAYS]


def test_the_time_of_day_counts_and_a_gap_is_missing():
    frame = {"x": ["27/3/2024 18:00", "1/3/2024", None], "y": [1, 2, 3]}
    assert encoded(design("y ~ x", frame, missing="drop"), {"x": frame["x"][:2]}) == [[26.75], [0]]


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y", "%d %b %y %I:%M %p"])
def test_a_format_that_is_named(form, file):
    path = file(written(form, 4))
    with pytest.raises(InputError, match=r"(more than one way|not clear).*dates=.*--dates"):
        design("y ~ x", path)
    found = design("y ~ x", bl.File(path, dates=form))
    assert encoded(found, written(form)) == [[day] for day in DAYS]


def test_new_rows_may_name_a_format_of_their_own(save):
    path = save(written("%m/%d/%Y"), "csv")
    for form in ("%d/%m/%Y", "%Y-%m-%d"):
        found = design("y ~ x", written(form))
        with pytest.raises(InputError, match=r"'x' should hold.*at line.*dates="):
            encoded(found, path)
        assert encoded(found, bl.File(path, dates="%m/%d/%Y")) == [[day] for day in DAYS]


def test_questions_and_updates_of_a_loaded_fit_keep_the_order(tmp_path):
    frame = written("%d/%m/%Y")
    bl.linear("y ~ x", frame, sigma=1).sample(seed=1, sampler="exact").save(tmp_path / "fit.nc")
    fit, second = bl.load(tmp_path / "fit.nc"), ("02/03/2024", "2024-03-02")
    assert pd.DataFrame.equals(*(fit.means(at={"x": x}, over=frame) for x in second))
    updated = (fit.model.update({"x": [x], "y": [9]}).closed_form().coef for x in second)
    assert pd.Series.equals(*updated)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (["01/03/2024", "02/03/2024"], r"more than one way.*pd\.to_datetime.*dates="),
        (["03/27/55", "03/28/55"], "century is not clear"),
        (["13/01/2024", "01/13/2024"], "'01/13/2024' at row 1 is not %d/%m/%Y and '13/01/2024'"),
        (["27/03/2024", "30/02/2024"], "'30/02/2024' at row 1 is not %d/%m/%Y"),
        (["2024-01-03", "27/03/2024"], "mixes dates without a time zone.*another format"),
        (["27/03/2024 10:00", "28/03/2024 10:00Z"], "with times with a time zone"),
    ],
)
def test_no_order_is_guessed(x, message):
    with pytest.raises(InputError, match=message):
        design("y ~ x", {"x": x, "y": [1, 2]})


def test_a_format_that_is_named_is_never_overruled(save):
    with pytest.raises(InputError, match=r"'27/03/2024' at line 6 .* is not %m/%d/%Y"):
        design("y ~ x", bl.File(save(written("%d/%m/%Y"), "streamed csv"), dates="%m/%d/%Y"))


@pytest.mark.parametrize("form", ["dd/mm/yyyy", "%d/%m", "%Y/%Q", "%Y/%d/%d", "%Y%m%d", True])
def test_what_is_no_format_of_dates(form):
    with pytest.raises(InputError, match="format"):
        bl.File("d.csv", dates=form)
