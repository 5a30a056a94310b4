"""Text whose columns are of fixed width, with `widths=` and without."""

import gzip

import pandas as pd
import pytest

import bayes_linear as bl
from bayes_linear.errors import FitWarning, InputError
from bayes_linear.inputs.design.prepare import prepare
from bayes_linear.inputs.tables import opening
from tests.inputs.tables.cases import design, slope

TOWNS = """\
town         x   y
New York     1   2
Boston       2   4
Los Angeles  3   5
Boston       4   4
New York     5   5
"""
LEVELS = ("Boston", "Los Angeles", "New York")
NAMES_THE_OPTION = r'bl\.File\(path, widths="infer"\), or --widths infer'


@pytest.fixture
def write(tmp_path):
    def write(text, name="d.txt", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    return write


@pytest.mark.parametrize("widths", ["infer", [13, 4, 1]])
def test_labels_keep_their_spaces(widths, write):
    file = bl.File(write(TOWNS), widths=widths)
    assert slope(file) == pytest.approx(0.6)
    assert design("y ~ town", file).levels["town"] == LEVELS


def test_a_frame_as_pandas_prints_it(write):
    frame = pd.read_fwf(write(TOWNS))
    file = bl.File(write(frame.to_string()), widths="infer")
    assert design("y ~ .", file).spec.dotted == ("town", "x")
    assert design("y ~ town", file).levels["town"] == LEVELS


def test_columns_that_touch_in_a_packed_file_with_no_header(tmp_path):
    (path := tmp_path / "d.dat.gz").write_bytes(gzip.compress(b"012\n024\n035\n044\n055\n"))
    assert slope(bl.File(path, widths=[2, 1], names=["x", "y"])) == pytest.approx(0.6)


def test_a_blank_cell_is_missing_and_lines_keep_their_numbers(write):
    path = write(f"Rents in five towns\n\n# by hand\n{TOWNS}Boston           9\n")
    with pytest.raises(InputError, match=r"no column 'y'.*skip="):
        slope(bl.File(path, widths="infer"))
    with pytest.raises(InputError, match=r"1 in 'x'.*line 10 of d\.txt"):
        slope(bl.File(path, widths="infer", skip=[1]))


def test_a_wide_number_far_down_keeps_its_digits(write):
    path = write("    x  y\n" + "    1  2\n" * 300 + "12345  3\n")
    chunk = next(opening.open_table(bl.File(path, widths="infer")).chunks(["x"]))
    assert chunk.frame["x"].iloc[-1] == "12345"


def test_a_code_page(write):
    path = write(TOWNS.replace("Boston", "Zürich"), encoding="cp1252")
    with pytest.warns(FitWarning, match="not Unicode"):
        assert slope(bl.File(path, widths="infer")) == pytest.approx(0.6)


@pytest.mark.parametrize("last", [True, False])
def test_labels_whose_spaces_line_up_are_not_cut(last, write):
    rows = [("g    ", "y"), ("Arm A", 1), ("Arm B", 2), ("Arm A", 4)]
    path = write("".join(f"{y}  {g}\n" if last else f"{g}  {y}\n" for g, y in rows))
    with pytest.raises(InputError, match=r"line 2 .* more cells than the header.*widths=\["):
        prepare("y ~ g", bl.File(path, widths="infer"))
    file = bl.File(path, widths=[3, 5] if last else [7, 1])
    assert design("y ~ g", file).levels["g"] == ("Arm A", "Arm B")


def test_widths_must_cover_the_line(write):
    with pytest.raises(InputError, match=r"add up to 2, but line 2 of d\.txt has 3"):
        slope(bl.File(write("xy\n123\n"), widths=[1, 1]))


@pytest.mark.parametrize("widths", [True, "auto", [], [0, 2], [1.5], 3])
def test_bad_widths(widths):
    with pytest.raises(InputError, match="widths must be"):
        bl.File("d.txt", widths=widths)


@pytest.mark.parametrize("name", ["d.txt", "d.dat", "d.csv"])
@pytest.mark.parametrize(
    "text",
    [
        TOWNS,
        TOWNS.replace("Boston ", "San Luc"),
        TOWNS.replace("New York", "York, NY"),
        TOWNS.replace("town     ", "home town"),
        "x  y  town\n1  2  Boston\n2  4  Salem\n3  5  Los Angeles\n",
    ],
    ids=["some", "all", "commas", "header", "last"],
)
def test_without_the_option_the_error_names_it(text, name, write):
    with pytest.raises(InputError, match=NAMES_THE_OPTION):
        slope(write(text, name))


@pytest.mark.parametrize("before", [3, 300])
def test_a_blank_cell_does_not_make_up_for_a_space(before, write):
    text = "town     county  y\n" + "Salem    Essex   1\n" * before + "New Ash          2\n"
    with pytest.raises(InputError, match=rf"line {before + 2} .*{NAMES_THE_OPTION}"):
        prepare("y ~ town", write(text))


def test_a_loose_row_below_aligned_ones_needs_no_option(write):
    rows = "".join(f"Boston       {x}   {y}\n" for x, y in [(1, 2), (2, 4), (3, 5), (4, 4)])
    assert slope(write(f"town         x   y\n{rows}Salem 5 5\n")) == pytest.approx(0.6)
