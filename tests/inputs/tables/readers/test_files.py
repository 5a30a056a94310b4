"""Files as people save them, each read whole and streamed two rows at a time."""

import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bayes_linear.errors import FitWarning, InputError
from bayes_linear.inputs.tables import opening
from bayes_linear.inputs.tables.columns.schema import Survey, survey
from bayes_linear.inputs.tables.files import File
from bayes_linear.inputs.tables.opening import open_table
from bayes_linear.inputs.tables.readers import delimited
from bayes_linear.runtime import progress

CLEAN = "g,x,y\na,1.5,2\nb,2.5,4\na,3.5,5\nb,4.5,4\ncafé,5.5,5\n"
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
BODY = "".join(ROWS)
FRAME = pd.read_csv(io.StringIO(CLEAN))
EXPECTED = FRAME.astype({"g": "category", "y": float})


@pytest.fixture(params=[False, True], ids=["whole", "streamed"], autouse=True)
def streamed(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(opening, "STREAM_ABOVE", 0)
        monkeypatch.setattr(opening, "CHUNK_ROWS", 2)
    return request.param


@pytest.fixture
def write(tmp_path):
    def write(text, name="d.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "d.xlsx")
        return tmp_path / "d.xlsx"

    return workbook


def learn(table):
    return table.reduce(table.columns, survey, Survey.merge).schema()


def read(data, wanted=("y", "x"), schema=None):
    table = open_table(data, wanted)
    schema = schema or learn(table)
    return pd.concat(map(schema.clean, table.chunks(table.columns)))


def assert_clean(data, wanted=("y", "x")):
    """The file means the clean table, in training and at prediction."""
    pd.testing.assert_frame_equal(read(data, wanted), EXPECTED)
    pd.testing.assert_frame_equal(read(data, wanted, learn(open_table(FRAME))), EXPECTED)


def numbered(header):
    return header + "".join(f"{i},{row}" for i, row in enumerate(ROWS, start=1))


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "quotes after spaces": FRAME.to_csv(index=False, quoting=1).replace(",", ", "),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + BODY.replace("\n", ",\n"),
    "title": "Survey of 2020, final\n\n" + CLEAN,
    "padded title that names a column": "y,,\n,,\n" + CLEAN,
    "comments": '# x,y,"z\n#made today\n' + HEADER + ROWS[0] + "# a,b,c\n" + "".join(ROWS[1:]),
    "commented header": "# " + CLEAN,
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "header case and padding": "g, X ,Y\n" + BODY,
    "repeated header": HEADER + ROWS[0] + HEADER + "".join(ROWS[1:]),
    "pandas index": numbered(",g,x,y\n"),
    "pandas index saved twice": numbered("Unnamed: 0,g,x,y\n"),
    "R write.csv": numbered('"","g","x","y"\n'),
    "R write.table": '"g","x","y"\n' + "".join(f'"{i + 1}",{row}' for i, row in enumerate(ROWS)),
    "settings above the header": "Outcome,y,\n" + CLEAN,
}


@pytest.mark.parametrize("form", SAME)
def test_same_as_the_clean_file(form, write):
    assert_clean(write(SAME[form]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encodings(encoding, write):
    assert_clean(write(CLEAN, encoding=encoding))


def test_a_file_that_is_not_unicode_gets_a_note(write):
    with pytest.warns(FitWarning, match="not Unicode.*'café'"):
        assert_clean(write(CLEAN, encoding="cp1252"))


def test_aligned_columns(write):
    assert_clean(write(FRAME.to_string(index=False), "d.txt"))


def test_title_is_passed_over_with_no_names_to_go_by(write):
    assert_clean(write("Survey\n" + CLEAN), wanted=())


def test_labels_are_not_taken_for_a_header(write):
    with pytest.raises(InputError, match="no column 'y'"):
        read(write("vote,age\nn,31\ny,42\nn,53\n"), ["y"])
    with pytest.raises(InputError, match="no header"):
        read(write("y,31\nn,42\ny,53\n"), ["y"])


def test_a_hash_can_start_a_name_or_a_label(write):
    frame = read(write("# of rooms,y,z\n#a,1,\n#b,2,3\n"), ["y"])
    assert list(frame["# of rooms"]) == ["#a", "#b"]


def test_a_column_with_no_name_gets_a_note(write):
    with pytest.warns(FitWarning, match="Column 2 of d.csv has no name"):
        assert list(read(write("x,,y\n1,2,3\n"))) == ["x", "y"]


def test_one_column(write):
    assert list(read(write("my y\n1\n2\n"), ["my y"])["my y"]) == [1, 2]


def test_gaps(write):
    frame = read(write("x,y\n#DIV/0!,\n?,1\nNA,2\nn/a,3\n,4\n7,5\n"))
    np.testing.assert_array_equal(frame["x"], [np.nan] * 5 + [7])


def test_labels(write):
    text = 'g,y\nYes,1\nyes ,2\nYes,3\nNone,4\n#1,5\n"a,\n""b""",6\n5" pipe,7\n'
    with pytest.warns(FitWarning, match="count as one"):
        frame = read(write(text), ["y"])
    assert list(frame["g"]) == ["Yes", "Yes", "Yes", "None", "#1", 'a, "b"', '5" pipe']


@pytest.mark.parametrize(
    ("footer", "note"),
    [
        ("Total,17.5,20\n", "line 7 of d.csv holds totals"),
        ("\nSum:,,20\nAverage,3.5,4\n", "holds totals"),
        (",17.5,20\n", "holds totals"),
        ("\nSource: a survey\n", "note at line 8"),
        ("Source: a survey,,\n", "note at line 7"),
    ],
)
def test_footers_are_left_out_with_a_note(footer, note, write):
    with pytest.warns(FitWarning, match=note):
        assert_clean(write(CLEAN + footer))


def test_total_whose_label_is_in_an_unused_or_numeric_column(write):
    for first in ("abc", "123"):
        path = write("id,y\n{},1\n{},2\n{},4\nTotal,7\n".format(*first))
        with pytest.warns(FitWarning, match="totals"):
            ys = [y for chunk in open_table(path, ["y"]).chunks(["y"]) for y in chunk.frame["y"]]
        assert ys == ["1", "2", "4"]


def test_a_level_that_only_sounds_like_a_total(write):
    assert len(read(write(CLEAN + "Average,9,9\n"))) == 6
    assert len(read(write(CLEAN + ",9,9\n"))) == 6
    with pytest.warns(FitWarning, match="line 7 of d.csv is labelled 'Total' and was kept"):
        assert len(read(write(CLEAN + "Total,1,1\na,1,1\nTotal,19.5,22\n"))) == 8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        (HEADER, "header but no rows"),
        (BODY, "no header.*names=.*--names"),
        ("x,y,x\n1,2,3\n", "'x' is repeated"),
        ("x,y\n1,2\n3,a\0b\n" + "4,5\n" * 99, "damaged|not text"),
        ("vote,x\nn,1\ny,2\n", "no column 'y'"),
        (CLEAN + "# a,1,2\n", "line 7 of d.csv starts like a comment"),
        ("xx,y\n1,2\n", "Did you mean 'xx'"),
        (CLEAN + "a,1,2,3\n", "line 7 of d.csv is ragged"),
        (CLEAN + "a,1\n" + BODY, "line 7 of d.csv is ragged"),
        (CLEAN + "a", "line 7 of d.csv is ragged"),
        ("x,y\n1,5,2\n2,5,4\n3,5,5\n", "line 2 of d.csv is ragged"),
        (CLEAN + '"a,1,2\n' + BODY, "line 7 of d.csv cannot be read"),
        (CLEAN + "Total,99,99\n", "'Total' at line 7"),
        (HEADER + ",cm,kg\n" + BODY, "'cm' at line 2 of d.csv"),
        ("Title\n\n" + CLEAN + '\n"a\nb",1,2\na,12 kg,3\n', "'12 kg' at line 12 of d.csv"),
        ('x,y\n1,2\n3,4\n"1,234",5\n', "'1,234' at line 4.*decimal=.*--decimal"),
        ("x;y\n1.234;2\n3;4\n", "could be 1.234 or 1234"),
    ],
)
def test_errors_name_the_cause(text, message, write):
    with pytest.raises(InputError, match=message):
        read(write(text))


def test_decimal_mark(write):
    path = write("x;y\n1.234;1,234\n")
    assert list(read(File(path, decimal=".")).iloc[0]) == [1.234, 1234]
    assert list(read(File(path, decimal=",")).iloc[0]) == [1234, 1.234]
    assert list(read(write("x;y\n2,5;1,234\n")).iloc[0]) == [2.5, 1.234]


def test_a_late_cell_settles_the_mark_for_its_own_file_only(write, monkeypatch):
    monkeypatch.setattr(delimited, "SAMPLE", 2)
    table = open_table(write("x;y\n1,234;1\n2,345;1\n3;1\n4,5;1\n"))
    schema = learn(table)
    assert schema.clean(next(table.chunks(["x"])))["x"][0] == 1.234
    assert read(write("x,y\n1.234,2.5\n", "new.csv"), schema=schema)["x"][0] == 1.234
    with pytest.raises(InputError, match="could be"):
        read(write("x,y\n1.234,2\n", "new.csv"), schema=schema)


def test_names(write):
    assert_clean(File(write(BODY), names=["g", "x", "y"]))
    assert_clean(File(write(CLEAN), names=["g", "x", "y"]))
    with pytest.raises(InputError, match="2 names were given"):
        read(File(write(BODY), names=["x", "y"]))


def test_separator_and_encoding_can_be_named(write):
    path = write(CLEAN.replace(",", "~"), encoding="mac_roman")
    assert_clean(File(path, separator="~", encoding="mac_roman"))
    with pytest.raises(InputError, match="cannot be read as utf-8"):
        read(File(path, encoding="utf-8"))


def test_a_long_cell_and_an_accent_far_below_the_start(write, monkeypatch):
    monkeypatch.setattr(opening, "CHUNK_ROWS", 10_000)
    path = write(HEADER + "a,1.5,2\n" * 30_000 + f"{'b' * 200_000},1,2\ncafé,1,2\n")
    *_, last = open_table(path).chunks(["g"])
    assert last.frame["g"].iloc[-1] == "café"


@pytest.mark.reference
def test_wisconsin(reference, monkeypatch):
    monkeypatch.setattr(opening, "CHUNK_ROWS", 300)
    path = reference / "wisconsin" / "breast-cancer-wisconsin.data"
    frame = read(File(path, names=["id", *"abcdefghx", "y"]))
    np.testing.assert_array_equal(frame, pd.read_csv(path, header=None, na_values="?"))
    with pytest.raises(InputError, match="no header"):
        read(path)


def test_chunks_and_progress(write, streamed, capsys):
    with progress.showing(True):
        table = open_table(write(CLEAN))
        chunks = list(table.chunks(["y", "g"]))
    assert "Reading d.csv" in capsys.readouterr().err
    assert table.in_memory != streamed
    assert [chunk.number for chunk in chunks] == ([0, 1, 2] if streamed else [0])
    assert list(chunks[-1].frame.columns) == ["y", "g"]
    assert chunks[-1].where(-1) == "line 6 of d.csv"


@pytest.mark.parametrize("change", [lambda p: p.unlink(), lambda p: p.write_text(CLEAN + BODY)])
def test_a_file_that_changes_between_passes(change, write, streamed):
    path = write(CLEAN)
    table = open_table(path)
    change(path)
    if streamed:
        with pytest.raises(InputError, match="changed or gone"):
            learn(table)
    else:
        assert learn(table).levels["g"] == ("a", "b", "café")


def test_what_is_not_a_table(write, tmp_path):
    (tmp_path / "bare").mkdir()
    for data, message in [
        (tmp_path / "absent.csv", "no file"),
        (tmp_path / "bare", "no .parquet files"),
        (write("{}", "d.json"), "not a CSV"),
        (write(CLEAN, "d.parquet"), "as Parquet"),
        (write(CLEAN, "d.xlsx"), "as a workbook"),
        (write("\0\1\2\3" * 50), "not text"),
        (File(write(CLEAN, "e.csv"), sheet="a"), "does not apply"),
    ]:
        with pytest.raises(InputError, match=message):
            open_table(data)
    for options in ({"decimal": ";"}, {"names": "x,y"}, {"separator": ";;"}):
        with pytest.raises(InputError):
            File("d.csv", **options)


def test_parquet(tmp_path):
    FRAME.set_axis(list("vwxyz")).to_parquet(tmp_path / "d.parquet", row_group_size=3)
    assert_clean(tmp_path / "d.parquet")
    ordered = FRAME.astype({"g": pd.CategoricalDtype(["café", "unused", "b", "a"])})
    ordered.to_parquet(tmp_path / "d.parquet", row_group_size=3)
    assert learn(open_table(tmp_path / "d.parquet")).levels["g"] == ("café", "b", "a")


def test_parquet_folder(tmp_path):
    (tmp_path / "_SUCCESS").touch()
    FRAME[:0].to_parquet(tmp_path / "part.1.parquet")
    FRAME[:3].astype({"g": "category"}).to_parquet(tmp_path / "part.2.parquet")
    FRAME[3:].astype({"g": "category"}).iloc[:, ::-1].to_parquet(tmp_path / "part.10.parquet")
    assert_clean(tmp_path)
    FRAME.assign(x=["1", "2", "3", "oops", "5"]).to_parquet(tmp_path / "part.11.parquet")
    with pytest.raises(InputError, match=r"'oops' at row 4 of .*part\.11\.parquet"):
        read(tmp_path)
    FRAME[["x", "y"]].to_parquet(tmp_path / "part.11.parquet")
    with pytest.raises(InputError, match=r"no column 'g' in part\.11"):
        read(tmp_path)


def test_partitioned_parquet(tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["g"])
    found = read(tmp_path).sort_values("x", ignore_index=True)
    pd.testing.assert_frame_equal(found, EXPECTED, check_like=True)


def test_damaged_parquet(tmp_path):
    path = tmp_path / "d.parquet"
    FRAME.to_parquet(path)
    path.write_bytes(b"PAR1" + b"\xff" * 40 + path.read_bytes()[44:])
    with pytest.raises(InputError, match=r"d\.parquet is damaged at or after row 1"):
        read(path)


CELLS = [list(FRAME.columns), *FRAME.to_numpy().tolist()]


def test_excel(workbook):
    shifted = [[], [None, "A title"], [], *([None, *row] for row in CELLS)]
    assert_clean(workbook(notes=[["Read me"]], data=shifted))
    with pytest.warns(FitWarning, match="row 7 of sheet 'data' of d.xlsx holds totals"):
        assert_clean(workbook(data=[*CELLS, ["Total", 17.5, 20]]))
    with pytest.warns(FitWarning, match="no header"):
        assert_clean(workbook(data=[*CELLS[:-1], [*CELLS[-1], None, "check"]]))


def test_excel_cells(workbook):
    day, later = datetime.datetime(2020, 1, 2), datetime.datetime(2020, 1, 3, 12)
    path = workbook(data=[["x", "y", "day"], [1.234, "#DIV/0!", day], [0.1, "2,5", later]])
    frame = read(File(path, decimal=","))
    np.testing.assert_array_equal(frame[["x", "y"]], [[1.234, np.nan], [0.1, 2.5]])
    assert list(frame["day"]) == [0, 1.5]


def test_excel_sheets(workbook):
    path = workbook(old=CELLS[:3], new=CELLS)
    for sheet in ("new", "New", 1, "1"):
        assert_clean(File(path, sheet=sheet))
    for data in (path, File(path, sheet="other")):
        with pytest.raises(InputError, match=r"'old', 'new'.*sheet=.*--sheet"):
            read(data)
