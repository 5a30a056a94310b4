import numpy as np
import pandas as pd
import polars as pl
import pytest

from bayes_linear.errors import FitWarning, InputError
from bayes_linear.inputs.tables import opening
from tests.inputs.tables.cases import D, design, slope


@pytest.fixture(params=[False, True], ids=["whole", "streamed"], autouse=True)
def streamed(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(opening, "STREAM_ABOVE", 0)
        monkeypatch.setattr(opening, "CHUNK_ROWS", 2)


def test_every_part_is_read_whatever_its_name(tmp_path):
    D[:2].to_parquet(tmp_path / "a.parquet")
    D[2:4].to_parquet(tmp_path / "b.parquet.gzip", compression="gzip")
    D[4:].to_parquet(tmp_path / "000000_0")
    (tmp_path / "_SUCCESS").touch()
    assert slope(tmp_path) == pytest.approx(0.6)
    assert design("y ~ C(x)", tmp_path / "b.parquet.gzip").levels["x"] == (3, 4)


def test_a_file_that_is_passed_over_is_named(tmp_path):
    D.to_parquet(tmp_path / "a.parquet")
    D[:2].to_parquet(tmp_path / "_old.parquet")
    D.to_csv(tmp_path / "b.csv")
    with pytest.warns(FitWarning, match=r"passed over: '_old\.parquet', 'b\.csv'"):
        assert slope(tmp_path) == pytest.approx(0.6)
    (tmp_path / "c.parquet.gzip").write_text("cut short")
    with pytest.warns(FitWarning), pytest.raises(InputError, match="cannot be read as Parquet"):
        slope(tmp_path)


@pytest.mark.parametrize("options", [{}, {"row_group_size": 2}, {"partition_by": "g"}])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["m", "z", "a"])])
def test_polars_frame_and_its_files_agree(dtype, options, tmp_path):
    frame = pl.from_pandas(D).with_columns(g=pl.Series(list("zamza"), dtype=dtype))
    frame.write_parquet(path := tmp_path / "d.parquet", **options)
    expected = ("m", "z", "a") if dtype == pl.Enum else ("a", "m", "z")
    for data in (frame, path):
        assert design("y ~ g", data).levels["g"] == expected
    assert slope(path) == pytest.approx(0.6)


@pytest.mark.parametrize("keys", [None, ["g"]])
@pytest.mark.parametrize(
    ("formula", "g"),
    [
        ("y ~ g", pd.Categorical([10, 2, 1, 10, 2])),
        ("y ~ g", pd.Categorical([10.5, 2.5, 1.5, 10.5, 2.5])),
        ("y ~ g", pd.Categorical([True, False, True, True, False])),
        ("y ~ g", [10, 2, 1, 10, 2]),
        ("y ~ g", ["a b", "c/d", "a b", None, "e=f"]),
        ("y ~ C(g)", ["01", "1", "1.10", "1.1", "1"]),
    ],
)
def test_pandas_frame_and_its_files_agree(formula, g, keys, tmp_path):
    frame = D.assign(g=g)
    frame.to_parquet(path := tmp_path / "d.parquet", partition_cols=keys)
    found, expected = (design(formula, data, missing="drop") for data in (path, frame))
    assert (found.names, found.dropped) == (expected.names, expected.dropped)


def test_an_order_that_was_not_saved_gets_a_note(tmp_path):
    g = pd.Categorical(np.resize(["lo", "hi"], 5), ["lo", "hi"], ordered=True)
    D.assign(g=g).to_parquet(tmp_path, partition_cols=["g"])
    with pytest.warns(FitWarning, match=r"order was not saved.*C\(g, levels="):
        assert design("y ~ g", tmp_path).levels["g"] == ("hi", "lo")


@pytest.mark.parametrize("named", ["", "table", "table/data"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/00001-5f2c.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("snapshot/snapshot-1", "Paimon"),
    ],
)
def test_a_table_with_a_log_of_its_own_is_refused(log, kind, named, tmp_path):
    part, log = tmp_path / "table/data/a.parquet", tmp_path / "table" / log
    for path in (part, log):
        path.parent.mkdir(parents=True)
    D.to_parquet(part)
    log.write_text("{}")
    with pytest.raises(InputError, match=f"table is an? {kind} table"):
        slope(tmp_path / named)
    assert slope(part) == pytest.approx(0.6)
