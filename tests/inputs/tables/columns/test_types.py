import numpy as np
import pandas as pd
import pytest

import bayes_linear as bl
from bayes_linear.cli.messages import in_flags
from bayes_linear.errors import FitWarning, InputError
from bayes_linear.inputs.design.new_rows import new_rows
from tests.inputs.tables.cases import D, design, encoded, slope

PERCENT = D.assign(x=["12%", "7.5%", "3 %", "-4%", "50%"])


def longer(*x):
    return pd.DataFrame({"x": [*map(str, D["x"]), *x], "y": [*D["y"], *[9] * len(x)]})


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "dask", "parquet"])
def test_text_in_a_typed_table_is_numbers_only_with_a_note(kind, save):
    data = save(D.astype({"x": "string"}), kind)
    with pytest.warns(FitWarning, match=r"'x' is text, such as '1'.*C\(x\)"):
        assert slope(data) == pytest.approx(0.6)
    assert design("y ~ C(x)", data).levels["x"] == (1, 2, 3, 4, 5)


def test_numbered_labels(table):
    labels = ["1. Industrial", "2. Information"]
    found = design("y ~ x", table(D.assign(x=np.resize(labels, 5))))
    assert list(found.levels["x"]) == labels


def test_measurements_among_markers_are_refused(table):
    with pytest.raises(InputError, match="5 different values among cells marked 'BDL', 'ND'"):
        slope(table(longer(*["ND", "BDL"] * 4)))


def test_doses_that_repeat_among_labels_are_labels():
    x = ["placebo"] * 7 + ["0.5", "1.0"] * 3
    assert design("y ~ x", {"x": x, "y": range(13)}).levels["x"] == ("0.5", "1.0", "placebo")


@pytest.mark.filterwarnings("ignore:Column 'x' is text")  # as Parquet records
def test_markers_are_named_in_the_error_and_can_be_given(file):
    path = file(longer("***", " --- ", "-200.0"))
    with pytest.raises(InputError, match=r"'\*\*\*'.*na=.*--na") as caught:
        slope(path)
    assert "missing values with --na. " in in_flags(str(caught.value), ["na"])
    marked = bl.File(path, na=["***", "---", -200])
    with pytest.raises(InputError, match="missing values: 3 in 'x'"):
        slope(marked)
    assert slope(marked, missing="drop") == pytest.approx(0.6)


@pytest.mark.parametrize(("marker", "dtype"), [(-200, "int64"), ("-999.9", "float32")])
def test_a_number_as_a_marker_holds_for_new_rows_too(marker, dtype, save):
    frame = longer(str(marker)).astype({"x": dtype})
    found = design("y ~ x", bl.File(save(frame, "streamed parquet"), na=[marker]), missing="drop")
    assert (found.dropped, found.schema.notes) == (1, (f"Read as missing: '{marker}'",))
    with pytest.warns(FitWarning, match="predicted as NaN"):
        assert next(new_rows(found, frame, {})).complete.tolist() == [True] * 5 + [False]


def test_a_marker_among_labels(file):
    path = file(D.assign(x=["099", "99", "?!", "b", "099"]))
    found = design("y ~ C(x)", bl.File(path, na=[99, "?!"]), missing="drop")
    assert (found.levels["x"], found.dropped) == (("099", "b"), 2)


def test_percentages(table):
    data = table(PERCENT)
    with pytest.warns(FitWarning, match="12% is 12"):
        found = design("y ~ x", data)
    assert found.schema.notes == ("x: in per cent",)
    assert encoded(found, data) == [[12], [7.5], [3], [-4], [50]]


def test_percentages_never_mix_with_plain_numbers(save):
    with pytest.raises(InputError, match="mixes percentages, such as '6%' at row 5"):
        slope(longer("6%"))
    with pytest.raises(InputError, match="should hold numbers, but has '12%'"):
        encoded(design("y ~ x", D), PERCENT)
    with pytest.warns(FitWarning, match="per cent"):
        found = design("y ~ x", PERCENT)
    for kind in ("csv", "parquet"):
        with pytest.raises(InputError, match="should hold percentages"):
            encoded(found, save(D, kind))
    assert encoded(found, {"x": 12.0}) == [[12]]
    with pytest.warns(FitWarning, match="not as 12%"):
        encoded(found, {"x": 0.12})


def test_bands_are_labels_and_bounds_alone_are_not():
    bands = {"y": [1.0, 2, 4, 3], "age": ["<25", "25-35", ">35", ">35"]}
    assert bl.linear("y ~ age", bands).terms == ("Intercept", "age[T.<25]", "age[T.>35]")
    with pytest.raises(bl.InputError, match="mostly numbers"):
        bl.linear("y ~ age", bands | {"age": ["<25", "30", ">35", ">35"]})


@pytest.mark.parametrize(
    "labels", [["<6m", ">6m"], ["0.0cwt", "0.2cwt", "0.6cwt"], ["10mg", "20mg", "placebo"]]
)
def test_a_few_bounds_or_doses_that_repeat_are_labels(labels, table):
    frame = pd.DataFrame({"x": labels * 2, "y": range(2 * len(labels))})
    assert design("y ~ x", table(frame)).levels["x"] == tuple(labels)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([f"{k} kg" for k in range(11)] * 5, "measurements with a unit.*'0 kg' at row 0"),
        (["12 kg", "13 kg", "15 kg"], "measurements with a unit"),
        (["<0.1", "0.5"] * 5, "mostly numbers"),
    ],
)
def test_measurements_are_not_labels(x, message):
    with pytest.raises(InputError, match=message):
        design("y ~ x", {"x": x, "y": range(len(x))})
