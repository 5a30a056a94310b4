"""Files from Stata, SPSS and SAS, with their value labels and missing codes."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import bayes_linear as bl
from bayes_linear.errors import FitWarning, InputError
from bayes_linear.inputs.design.prepare import prepare
from bayes_linear.inputs.tables.columns.schema import survey
from bayes_linear.inputs.tables.opening import open_table
from tests.inputs.tables.cases import D, design, encoded, slope

WRITERS = {
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "zsav": lambda *given, **options: pyreadstat.write_sav(*given, compress=True, **options),
    "por": pyreadstat.write_por,
    "xpt": pyreadstat.write_xport,
}
GRADES = {1: "Low", 2: "Middle", 3: "High"}
ENDS = {1: "Disagree", 5: "Agree"}


@pytest.fixture
def write(tmp_path):
    """A function that saves columns, with the value labels of x, in a new file."""

    def write(columns, labels=None, suffix="sav", **options):
        path = tmp_path / f"d{len(list(tmp_path.iterdir()))}.{suffix}"
        frame = pd.DataFrame(columns)
        if "y" not in frame:
            frame["y"] = np.arange(len(frame)) ** 1.5
        if labels:
            options["variable_value_labels"] = {"x": labels}
        WRITERS[suffix](frame, path, **options)
        return path

    return write


def read(data, **options):
    """The column x as a model gets it, with None for gaps."""
    chunk = next(open_table(data, ["x"]).chunks(["x"]))
    column = survey(chunk, **options).schema().clean(chunk)["x"]
    return [None if pd.isna(value) else value for value in column]


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format(suffix, write):
    assert slope(write(D, suffix=suffix)) == pytest.approx(0.6)
    with pytest.raises(InputError, match=rf"1 in 'x'.*row 2 of d1\.{suffix}"):
        slope(write({"x": ["a", "", "b"]}, suffix=suffix))


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_labels_are_in_the_order_of_their_codes(suffix, write):
    path = write({"x": [3, 1, 2, 1, 3]}, {9: "Unused", **GRADES}, suffix)
    assert read(path) == ["High", "Low", "Middle", "Low", "High"]
    assert design("y ~ x", path).levels["x"] == ("Low", "Middle", "High")
    assert bl.ordinal("x ~ y", path)._design.labels == ("Low", "Middle", "High")


def test_a_categorical_that_pandas_saved(tmp_path):
    x = pd.Categorical(["b", "c", None, "a"], ["c", "b", "a"])
    pd.DataFrame({"x": x}).to_stata(tmp_path / "d.DTA", write_index=False)
    assert read(tmp_path / "d.DTA") == ["b", "c", None, "a"]


def test_the_code_1_is_the_event(write):
    path = write({"x": [0, 1, 1, 0, 1]}, {0: "Well", 1: "Ill"})
    assert bl.logistic("x ~ y", path).event == "Ill"


@pytest.mark.parametrize(
    ("x", "labels"),
    [
        ([18, 40, 65, 97], {97: "97 or older", 99: "Refused"}),
        ([1, 2, 3, 4, 5], ENDS),
        ([1, 2, 3, 4, 5], {**ENDS, 3: "Neither"}),
        ([1, 2, 3, 4, 5], {**ENDS, 2: "2", 3: "3", 4: "4"}),
        ([-2, -1, 0, 1, 2], {-2: "Left", 2: "Right"}),
        ([0, 500, 900], {0: "No income"}),
    ],
)
def test_a_number_with_some_labels_stays_a_number(x, labels, write):
    assert read(write({"x": x}, labels)) == x


def test_categories_that_lack_a_label_get_a_note(write):
    path = write({"x": [1, 2, 3, 4]}, GRADES)
    with pytest.warns(FitWarning, match=r"none for 4, so it was read as numbers.*C\(x\)"):
        assert read(path) == [1, 2, 3, 4]
    assert design("y ~ C(x)", path).levels["x"] == (1, 2, 3, 4)
    assert read(bl.File(path, na=[4])) == ["Low", "Middle", "High", None]


def test_two_codes_with_one_label_stay_apart(write):
    path = write({"x": [1, 3, 4]}, {1: "Own", 3: "Other", 4: "Other"})
    assert read(path) == ["Own", "Other (3)", "Other (4)"]


def test_codes_that_are_text(write):
    path = write({"x": ["m", "f", "z", "r"]}, {"f": "Woman", "m": "Man", "r": "Refused"})
    assert read(bl.File(path, na=["r"])) == ["Man", "Woman", "z", None]


def test_the_missing_values_of_spss(write):
    ranges = {"x": [{"lo": 97, "hi": 99}, -1]}
    path = write({"x": [1, 98, 3, -1]}, {**GRADES, 98: "Refused"}, missing_ranges=ranges)
    assert read(path) == ["Low", None, "High", None]


def test_the_missing_values_of_stata(write):
    x = pd.Series([1, "a", 3, "z"], dtype=object)
    path = write({"x": x}, {**GRADES, "a": "Refused"}, "dta", missing_user_values={"x": ["a", "z"]})
    assert read(path) == ["Low", None, "High", None]


def test_the_missing_values_of_sas(write):
    path = write({"x": [1.5, np.nan], "y": [1, 2]}, suffix="xpt")
    content = path.read_bytes()
    assert content.count(b"." + bytes(7)) == 1
    path.write_bytes(content.replace(b"." + bytes(7), b"R" + bytes(7)))  # .R
    assert read(path) == [1.5, None]


@pytest.mark.parametrize(
    ("code", "label"),
    [(99, "Refused"), (41, "Don't know"), (99, "Verweigert"), (-1, "keine Angabe")],
)
def test_an_undeclared_code_for_no_answer(code, label, write):
    path = write({"x": [0, 30, 40, code]}, {code: label})
    with pytest.warns(FitWarning, match=rf"has {code} .*na=\[.{label}.\]"):
        assert read(path) == [0, 30, 40, code]
    for marker in (label, code):
        assert read(bl.File(path, na=[marker])) == [0, 30, 40, None]


@pytest.mark.parametrize("label", ["Refused", "Weiß nicht"])
def test_no_answer_does_not_silently_top_an_ordinal_response(label, write):
    path = write({"x": [1, 2, 3, 9, 1, 2, 3]}, {**GRADES, 9: label})
    with pytest.warns(FitWarning, match="na="):
        bl.ordinal("x ~ y", path)
    model = bl.ordinal("x ~ y", bl.File(path, na=[label]), missing="drop")
    assert model._design.labels == ("Low", "Middle", "High")


def test_codes_are_given_where_numbers_are_asked_for(write):
    assert read(write({"x": [3, 1]}, GRADES), as_numbers=["x"]) == [3, 1]
    with pytest.warns(FitWarning, match="1 where the label is '2010'"):
        read(write({"x": [1, 2]}, {1: "2010", 2: "2011"}), as_numbers=["x"])


def test_new_rows_are_read_as_the_training_rows_were(write):
    scale = design("y ~ x", write({"x": [1, 2, 3, 4, 5]}, ENDS))
    assert encoded(scale, write({"x": [5, 1]}, ENDS)) == [[5], [1]]
    with pytest.warns(FitWarning, match="na="):
        encoded(scale, write({"x": [9]}, {9: "Refused"}))

    grades = design("y ~ x", write({"x": [1, 2, 3]}, GRADES))
    assert encoded(grades, write({"x": [1, 2]}, {1: "High", 2: "Low"})) == [[0, 1], [0, 0]]
    with pytest.raises(InputError, match="the level '7' at row 2"):
        encoded(grades, write({"x": [1, 7]}, GRADES))


def test_the_model_keeps_labels_that_mean_missing(write):
    trained = design("y ~ x", bl.File(write(D), na=["Refused"]))
    with pytest.warns(FitWarning, match="predicted as NaN"):
        assert encoded(trained, write({"x": [2, 99]}, {99: "Refused"})) == [[2], [0]]


@pytest.mark.parametrize(
    ("suffix", "form", "number", "time"),
    [
        ("dta", "%td", 366, pd.Timestamp("1961-01-01")),
        ("dta", "%tdDD/NN/CCYY", -1, pd.Timestamp("1959-12-31")),
        ("dta", "%tc", 1500, pd.Timestamp("1960-01-01 00:00:01.5")),
        ("dta", "%tm", 720, 720),
        ("sav", "ADATE10", 141428 * 86400, pd.Timestamp("1970-01-01")),
        ("sav", "TIME8", 26 * 3600, pd.Timedelta(hours=26)),
        ("xpt", "YYMMDD10.", 366, pd.Timestamp("1961-01-01")),
        ("xpt", "DATETIME20.", 60, pd.Timestamp("1960-01-01 00:01")),
    ],
)
def test_times(suffix, form, number, time, write):
    path = write({"x": [number, np.nan]}, suffix=suffix, variable_format={"x": form})
    column = next(open_table(path).chunks(["x"])).frame["x"]
    assert column[0] == time and pd.isna(column[1])


def test_dates_in_a_model(write):
    path = write(D.assign(x=pd.date_range("2024-01-01", periods=5)))
    assert slope(path) == pytest.approx(0.6)
    assert design("y ~ x", path).schema.notes == ("x: days since 2024-01-01",)
    with pytest.raises(InputError, match=r"formatted as times.*1e\+30"):
        read(write({"x": [1e30]}, suffix="dta", variable_format={"x": "%td"}))


def test_a_float_of_32_bits_is_the_number_that_was_typed(tmp_path):
    frame = pd.DataFrame({"x": np.float32([0.1, np.nan, 123456792])})
    frame.to_stata(tmp_path / "d.dta", write_index=False)
    assert read(tmp_path / "d.dta") == [0.1, None, 123456792]


@pytest.mark.parametrize("catalogue", ["d0.sas7bcat", "formats.sas7bcat"])
def test_the_catalogue_of_sas(catalogue, write, monkeypatch):
    """pyreadstat writes neither kind of file, so a transport file and a stub stand in."""
    path = write({"x": [3, 1]}, suffix="xpt", variable_format={"x": "GRADE8."})
    path = path.rename(path.with_suffix(".sas7bdat"))
    monkeypatch.setattr(pyreadstat, "read_sas7bdat", pyreadstat.read_xport)
    with pytest.warns(FitWarning, match=r"format GRADE.*d0\.sas7bcat"):
        assert read(path) == [3, 1]

    path.with_name(catalogue).write_bytes(b"damaged")
    with pytest.raises(InputError, match=f"{catalogue} cannot be read"):
        read(path)
    about = SimpleNamespace(value_labels={"GRADE": GRADES})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda _: (None, about))
    assert read(path) == ["High", "Low"]


def test_only_the_needed_columns_are_read(write, monkeypatch):
    read_sav, held = pyreadstat.read_sav, []

    def watched(*given, **options):
        frame, about = read_sav(*given, **options)
        held.extend(frame.columns if len(frame) else [])
        return frame, about

    monkeypatch.setattr(pyreadstat, "read_sav", watched)
    prepare("y ~ x", write(D.assign(z=1).rename(columns={"x": "X"})))
    assert sorted(held) == ["X", "y"]


def test_an_old_file_in_another_code_page(tmp_path):
    label = "Łódź".encode("cp1250").decode("latin-1")
    pd.DataFrame({"x": [label]}).to_stata(tmp_path / "d.dta", write_index=False, version=114)
    assert read(bl.File(tmp_path / "d.dta", encoding="cp1250")) == ["Łódź"]
    with pytest.raises(InputError, match="encoding="):
        read(bl.File(tmp_path / "d.dta", encoding="utf-8"))


@pytest.mark.parametrize("suffix", WRITERS)
def test_damaged_files(suffix, write):
    path = write(pd.concat([D] * 200), suffix=suffix)
    whole = path.read_bytes()
    for content in (b"", b"x,y\n1,2\n", whole[:200], whole[: len(whole) * 3 // 4 + 1]):
        path.write_bytes(content)
        with pytest.raises(InputError, match=rf"d0\.{suffix} cannot be read as a file from"):
            slope(path)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("d.dta", {"skip": [2]}, "skip= .* does not apply to a .dta file"),
        ("d.por", {"encoding": "cp1252"}, "encoding= .* does not apply"),
        ("d.dta.gz", {}, "Unpack d.dta.gz"),
        ("d.sas7bcat", {}, "holds only labels"),
    ],
)
def test_what_cannot_be_asked(name, options, message, tmp_path):
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=message):
        slope(bl.File(tmp_path / name, **options))


def test_the_extra_is_named(write, monkeypatch):
    path = write(D)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ModuleNotFoundError, match="'readstat' extra"):
        slope(path)
