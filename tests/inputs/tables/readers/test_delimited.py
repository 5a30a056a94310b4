"""Text files that are compressed, loosely spaced, or have rows to leave out."""

import gzip
import zipfile

import pandas as pd
import pytest

import bayes_linear as bl
from bayes_linear.errors import InputError
from bayes_linear.inputs.tables import opening
from tests.inputs.tables.cases import D, design, slope

TEXT = D.to_csv(index=False)


@pytest.mark.parametrize("limit", [0, 10**6])
@pytest.mark.parametrize("name", ["d.csv.gz", "d.csv.bz2", "d.csv.xz", "d.csv.zip", "d.zip"])
def test_compressed(name, limit, tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "STREAM_ABOVE", limit)
    D.to_csv(tmp_path / name, index=False)
    assert slope(tmp_path / name) == pytest.approx(0.6)


def test_the_unpacked_size_decides_on_streaming(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "STREAM_ABOVE", 1000)
    pd.concat([D] * 100).to_csv(tmp_path / "d.csv.gz", index=False)
    assert (tmp_path / "d.csv.gz").stat().st_size < 1000
    assert not opening.open_table(tmp_path / "d.csv.gz").in_memory


def test_an_archive_holds_one_table(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "d.zip", "w") as archive:
        archive.writestr("__MACOSX/._d.csv", b"\0\5")
        archive.writestr("d.csv", TEXT)
    assert slope(path) == pytest.approx(0.6)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("e.csv", TEXT)
    with pytest.raises(InputError, match=r"holds 'd\.csv', 'e\.csv'"):
        slope(path)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_damaged_archives(suffix, tmp_path):
    for content in (TEXT.encode(), gzip.compress(TEXT.encode())[:-10]):
        (path := tmp_path / f"d.csv.{suffix}").write_bytes(content)
        with pytest.raises(InputError, match=r"cannot be unpacked|Cannot read"):
            slope(path)


@pytest.mark.parametrize("row", ['{} \t"New Elm" \t.7 {}\n', "{}\tElm\t.7\t{}\n"])
def test_spaces_and_tabs_both_set_cells_apart(row, tmp_path):
    (path := tmp_path / "d.txt").write_text("x town z y\n" + "".join(map(row.format, D.x, D.y)))
    assert slope(path) == pytest.approx(0.6)
    assert opening.open_table(path, ["y"]).columns == ("x", "town", "z", "y")


@pytest.mark.parametrize("kind", ["csv", "streamed csv", "xlsx"])
@pytest.mark.parametrize("count", [1, 2])
def test_questions_under_the_header(kind, count, save):
    questions = {"x": ["How old, in years?", '{"ImportId":"Q1"}'], "y": ["Rate us", "QID2"]}
    path = save(pd.concat([pd.DataFrame(questions)[:count], D]), kind)
    with pytest.raises(InputError, match=r"at (line|row) 2 .*skip=.*--skip") as caught:
        slope(path)
    assert "C(" not in str(caught.value)
    assert slope(bl.File(path, skip=[2, 3][:count])) == pytest.approx(0.6)


def test_a_skipped_row_may_span_lines_and_the_rest_keep_their_numbers(tmp_path):
    (path := tmp_path / "d.csv").write_text(TEXT.replace("\n", '\n"How\nold?",Why\n', 1) + "a,1\n")
    with pytest.raises(InputError, match="'a' at line 9"):
        slope(bl.File(path, skip=[2]))
    assert slope(bl.File(path, skip=[2, 9])) == pytest.approx(0.6)


@pytest.mark.parametrize(
    "options", [{"skip": 2}, {"skip": [0]}, {"skip": ["2"]}, {"na": "***"}, {"na": {"x": 1}}]
)
def test_options_that_could_mean_two_things_are_refused(options):
    with pytest.raises(InputError, match="must be a list"):
        bl.File("d.csv", **options)


def test_parquet_has_no_lines_to_skip(save):
    with pytest.raises(InputError, match="does not apply to Parquet"):
        design("y ~ x", bl.File(save(D, "parquet"), skip=[2]))


def cells_of(path):
    return next(opening.open_table(path, ["x", "g"]).chunks(["g"])).frame["g"].tolist()


def labelled(labels, encoding, path):
    frame = pd.DataFrame({"x": 1, "g": labels * 3})
    frame.to_csv(path / "d.csv", index=False, encoding=encoding)
    return path / "d.csv", labels * 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("word", ["a°C", "µg", "Århus", "niño", "5 €", "Größe", "a–b"])
def test_unicode_is_read_as_written(word, encoding, tmp_path):
    path, labels = labelled([word, "b"], encoding, tmp_path)
    assert cells_of(path) == labels


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1250", "Łódź Kraków Gdańsk"),
        ("cp1251", "Москва Казань"),
        ("cp1252", "Zürich Genève Köln"),
        ("cp1253", "Αθήνα Πάτρα"),
        ("cp1254", "İstanbul Diyarbakır Muğla"),
        ("cp1255", "זכר נקבה"),
        ("cp1256", "ذكر أنثى"),
        ("koi8-r", "мужской женский"),
        ("cp932", "東京 大阪 名古屋"),
        ("cp949", "서울 부산 대구"),
        ("big5", "台北 高雄 台中"),
        ("gb18030", "北京 上海 广州"),
        ("gb18030", "男 女"),
    ],
)
def test_other_encodings_are_detected_with_a_note(encoding, labels, tmp_path):
    path, labels = labelled(labels.split(), encoding, tmp_path)
    with pytest.warns(bl.FitWarning, match=f"not Unicode. It was read as .*'{labels[-1]}'"):
        assert cells_of(path) == labels


@pytest.mark.parametrize("word", ["a°C", "µg", "niño", "Größe"])
def test_the_note_shows_a_label_as_it_was_read_and_a_stated_encoding_has_none(word, tmp_path):
    path, labels = labelled([word, "b"], "cp1252", tmp_path)
    with pytest.warns(bl.FitWarning, match="encoding=") as notes:
        found = cells_of(path)
    assert repr(found[0]) in str(notes[0].message)
    assert cells_of(bl.File(path, encoding="cp1252")) == labels


@pytest.mark.parametrize(
    "labels",
    [
        ["a\\,b", "c\\d", "e"],
        ["C:\\a\\", "c,\\", 'a\\"b'],
        ["a/,b", "c/d", "e"],
        ["~a~", "b", "~c~"],
    ],
)
def test_what_pandas_wrote_is_read_as_written(labels, tmp_path):
    pd.DataFrame({"x": range(3), "g": labels}).to_csv(tmp_path / "d.csv", index=False)
    assert cells_of(tmp_path / "d.csv") == labels


def test_quotes_that_a_backslash_escapes(tmp_path):
    (tmp_path / "d.csv").write_text('x,g\n1,"a \\"b\\", c"\n2,d\n')
    assert cells_of(tmp_path / "d.csv") == ['a "b", c', "d"]
