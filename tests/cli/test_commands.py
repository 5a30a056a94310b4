import csv
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayes_linear as bl
from bayes_linear.check import modes
from bayes_linear.cli import fitting, main
from bayes_linear.cli.parser import parser
from bayes_linear.cli.results import Results
from bayes_linear.inputs.tables import opening

V1 = Path(__file__).parents[1] / "fixtures" / "v1"
FILE = str(V1 / "rows.csv")
ROWS = pd.read_csv(FILE)
EXACT = ("--sampler", "exact", "--seed", "1")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d.csv").write_text("x,y\n1,2\n2,4\n3,5\n4,4\n5,5\n")
    Path("gaps.csv").write_text("x,y\n1,2\n2,4\n3,5\n4,4\n5,5\n?,1\n")


@pytest.fixture
def run(capsys):
    return lambda *argv: (main(list(map(str, argv))), *capsys.readouterr())


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def built(*argv):
    return fitting._model(parser().parse_args(argv))


def test_tables(run):
    status, out, err = run("linear", "d.csv", "y ~ x", "--interval", "0.5", *EXACT)
    assert (status, err) == (0, "")
    parts = ("y ~ Normal", "50% intervals", "look sound", "closed form  diff", "comparisons passed")
    assert [part for part in parts if part not in out] == []


def test_json_and_files(run):
    flags = ("--prior", "normal:0,1", "--intercept", "flat", "--sigma", "1", "--missing", "drop")
    status, out, err = run(
        "linear", "gaps.csv", "y ~ x", *flags, *EXACT, "--json", "--save", "f.nc"
    )
    result = strict(out)
    assert (status, err, result["rows"], result["dropped"]) == (0, "", 5, 1)
    assert result["map"] == pytest.approx({"Intercept": 26 / 11, "x": 6 / 11})
    assert result["diagnostics"]["ok"] and result["check"]["ok"]
    assert result["summary"] == bl.load("f.nc").summary().to_dict("index")


def test_the_report_is_written(run):
    assert run("linear", FILE, "y ~ x + g", *EXACT, "--report", "fit.html")[0] == 0
    assert "g[T.south]" in Path("fit.html").read_text()


def test_doubtful_draws_exit_1_and_json_stays_strict(run):
    flags = ("--chains", "1", "--draws", "50", "--json")
    status, out, err = run("linear", "d.csv", "y ~ x", *EXACT, *flags)
    assert status == 1 and strict(out)["summary"]["x"]["r_hat"] is None
    assert err.startswith("warning: ") and err.count("\n") == 1 and "--chains 4" in err


def test_a_failed_check_exits_1(run, monkeypatch):
    monkeypatch.setattr(modes, "steepest_slope", lambda *_: print("noise") or 1.0)
    status, out, _ = run("linear", "d.csv", "y ~ x", *EXACT, "--json")
    assert status == 1 and not strict(out)["check"]["ok"]


def test_the_horseshoe_has_no_map():
    results = Results.of(bl.load(V1 / "horseshoe.nc"), 0.9)
    assert results.record()["map"] is None
    assert "has no mode" in results.text()


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--prior student:3,-1,2", {"prior": bl.StudentT(3, -1, 2)}),
        ("--prior horseshoe", {"prior": bl.Horseshoe()}),
        ("--prior horseshoe:1", {"prior": bl.Horseshoe(1)}),
        ("--prior I(z>=2)=laplace:0,2", {"prior": {"I(z >= 2)": bl.Laplace(0, 2)}}),
        (
            "--prior x=flat --prior Normal:0,3",
            {"prior": {"x": bl.Flat(), "I(z >= 2)": bl.Normal(0, 3), "u": bl.Normal(0, 3)}},
        ),
        ("--intercept none --sigma 2", {"intercept": False, "sigma": 2}),
        ("--intercept normal:1,2 --no-center", {"intercept": bl.Normal(1, 2), "center": False}),
        ("--sigma halfstudent:3,2", {"sigma": bl.HalfStudentT(3, 2)}),
        ("--noise laplace --sigma flat", {"noise": "laplace", "sigma": bl.Flat()}),
        ("--noise student", {"noise": "student"}),
        ("--noise student:4", {"noise": bl.StudentNoise(4)}),
        ("--weights w --offset z", {"weights": "w", "offset": "z"}),
    ],
)
def test_flags_give_the_model_that_arguments_do(flags, options):
    formula = "y ~ x + I(z >= 2) + u"
    flags = [flag.replace(">=", " >= ") for flag in flags.split()]
    assert repr(built("linear", FILE, formula, *flags)) == repr(bl.linear(formula, ROWS, **options))


@pytest.mark.parametrize(
    ("labels", "typed"),
    [
        ((2, 4), "2"),
        ((2.0, 4.0), "2"),
        (("no", "yes"), "no"),
        ((False, True), "False"),
        ((-1, 1), "-1"),
    ],
)
def test_the_event_is_typed_as_text(labels, typed):
    ROWS.assign(y=np.array(labels)[(ROWS["outcome"] == "yes") * 1]).to_csv("b.csv", index=False)
    assert built("logistic", "b.csv", "y ~ x", "--event", typed).event == labels[0]


def test_file_flags():
    Path("bare.txt").write_text("1,000\t2\n2,000\t4\n3,000\t5\n4,000\t4\n5,000\t5\n", "cp1252")
    with pd.ExcelWriter("book.xlsx") as book:
        ROWS.to_excel(book, sheet_name="2023", index=False)
        pd.read_csv("d.csv").to_excel(book, sheet_name="2024", index=False)
    text = ("--names", "x, y", "--decimal", ",", "--separator", "tab", "--encoding", "cp1252")
    expected = repr(bl.linear("y ~ x", "d.csv"))
    assert repr(built("linear", "bare.txt", "y ~ x", *text)) == expected
    assert repr(built("linear", "book.xlsx", "y ~ x", "--sheet", "2024")) == expected


def test_fixed_width_text(run):
    rows = zip(["New York", "Boston"] * 3, [1, 2, 3, 4, 5], [2, 4, 5, 4, 5], strict=False)
    Path("t.txt").write_text("town      x  y\n" + "".join(f"{t:10}{x}  {y}\n" for t, x, y in rows))
    status, _, err = run("linear", "t.txt", "y ~ x")
    assert status == 2 and "pass --widths infer." in err
    expected = repr(bl.linear("y ~ x", "d.csv"))
    for widths in ("infer", "10,3,1"):
        assert repr(built("linear", "t.txt", "y ~ x", "--widths", widths)) == expected


def test_dates(run):
    Path("t.csv").write_text("x,y\n01/03/24,2\n02/03/24,4\n03/03/24,5\n")
    status, _, err = run("linear", "t.csv", "y ~ x")
    assert (status, 'as in --dates "%d/%m/%Y".' in err) == (2, True)
    assert "days since 2024-03-01" in repr(built("linear", "t.csv", "y ~ x", "--dates", "%d/%m/%y"))
    assert "%d/%m/%Y" in parser()._subparsers._group_actions[0].choices["predict"].format_help()


@pytest.mark.reference
def test_the_raw_wisconsin_file_fits_in_one_command(run, reference):
    file = reference / "wisconsin" / "breast-cancer-wisconsin.data"
    names = "id,clump,size,shape,adhesion,epithelial,nuclei,chromatin,nucleoli,mitoses,class"
    flags = ("--names", names, "--missing", "drop", "--event", "4", "--seed", "1", "--json")
    status, out, err = run("logistic", file, "class ~ . - id", *flags)
    result = strict(out)
    assert (status, err, result["rows"], result["event"]) == (0, "", 683, 4)
    tidy = bl.logistic("diagnosis ~ .", bl.datasets.load("breast_cancer"), missing="drop")
    assert_allclose(list(result["map"].values()), tidy.closed_form().coef, atol=1e-6)


@pytest.mark.slow
def test_demo(run):
    status, out, err = run("demo", "--json")
    studies = strict(out)
    assert (status, err) == (0, "")
    assert {key: study["rows"] for key, study in studies.items()} == {
        "linear": 442,
        "logistic": 683,
        "groups": 180,
        "mean": 5,
    }
    assert all(study["check"]["complete"] for study in studies.values())
    assert studies["mean"]["map"]["mu"] == pytest.approx(studies["mean"]["mu_hat"])
    status, out, _ = run("demo")
    assert (status, out.count("comparisons passed"), out.count("shrinkage formula")) == (0, 4, 1)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required: command"),
        ("linear absent.csv y~x", "no file 'absent.csv'"),
        ("linear d.csv y~xx", "Did you mean 'x'"),
        ("linear gaps.csv y~x", "--missing drop"),
        ("linear d.csv y~x --prior normal:5", "write normal:MU,SIGMA"),
        ("linear d.csv y~x --prior normal:0,-1", "greater than 0"),
        ("linear d.csv y~x --prior ridge", "laplace:MU,B"),
        ("linear d.csv y~x --prior xx=flat", "--prior names 'xx'"),
        ("linear d.csv y~x --prior flat --prior normal", "twice"),
        ("linear d.csv y~x --prior horseshoe --prior x=flat", "one prior for all"),
        ("linear d.csv y~x --sigma nan", "finite"),
        ("linear d.csv y~x --interval 90", "such as 0.9"),
        ("linear d.csv y~x --draws 0", "1 or more"),
        ("linear d.csv y~x --noise laplace --sampler exact", "--sampler exact needs"),
        ("linear d.csv y~x --sheet a", "error: --sheet does not apply"),
        ("logistic d.csv y~x", "two values"),
        ("logistic d.csv y~x --sigma 1", "unrecognized"),
        ("linear absent.csv y~x --save absent/fit.nc", "no folder"),
        ("linear d.csv y~x --report ./d.csv", "overwrite an input"),
        ("linear d.csv y~x --save a --report a", "overwrite the file of --save"),
        ("predict d.csv d.csv", "not a saved fit"),
        ("predict FIT d.csv", "no column"),
        ("predict FIT d.csv --output d.csv", "overwrite an input"),
        ("predict FIT d.csv --output p.xlsx", "writes CSV"),
        ("predict FIT d.csv --threshold 0.2", "for logistic fits"),
    ],
)
def test_bad_input_gets_one_line(run, command, message):
    status, out, err = run(*(V1 / "gaussian.nc" if w == "FIT" else w for w in command.split()))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert sorted(os.listdir()) == ["d.csv", "gaps.csv"]


def test_a_missing_extra_is_named(run, monkeypatch):
    ROWS.to_excel("book.xlsx")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    status, _, err = run("linear", "book.xlsx", "y ~ x")
    assert status == 2 and "'excel' extra" in err


def test_ctrl_c(run, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(bl.Model, "sample", interrupt)
    assert run("linear", "d.csv", "y ~ x") == (130, "", "Interrupted.\n")


def test_a_closed_pipe_is_silent():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "bayes_linear", "predict", V1 / "gaussian.nc", FILE]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_help_and_version(run):
    assert run("--version") == (0, f"bayes-linear {bl.__version__}\n", "")
    for command in ("demo", "linear", "logistic", "predict"):
        status, out, _ = run(command, "--help")
        assert status == 0 and out.startswith(f"usage: bayes-linear {command} ")


@pytest.mark.parametrize("file", ["new.csv", "new.parquet", "new.xlsx", "streamed.csv"])
def test_predictions_stand_beside_their_rows(run, file, monkeypatch):
    if file == "streamed.csv":
        monkeypatch.setattr(opening, "STREAM_ABOVE", 0)
        monkeypatch.setattr(opening, "CHUNK_ROWS", 7)
    writer = {"csv": ROWS.to_csv, "parquet": ROWS.to_parquet, "xlsx": ROWS.to_excel}
    writer[file.split(".")[1]](file, index=False)
    flags = ("--interval", "0.5", "--kind", "mean", "--output", "p.csv")
    assert run("predict", V1 / "gaussian.nc", file, *flags) == (0, "", "")
    expected = ROWS.join(bl.load(V1 / "gaussian.nc").predict(ROWS, 0.5, "mean"))
    assert_frame_equal(pd.read_csv("p.csv"), expected, rtol=1e-12)


def test_classes_gaps_and_clashing_names(run):
    Path("new.csv").write_text("007,-3,north,a\n008,,north,b\n\n009,3,south,c\n")
    argv = ("predict", V1 / "logistic.nc", "new.csv", "--names", "id,x,g,class")
    status, out, err = run(*argv)
    written = pd.read_csv(io.StringIO(out), dtype=str, keep_default_na=False)
    assert (status, err.count("warning: ")) == (0, 1)
    assert written[["id", "class_input", "class"]].to_numpy().tolist() == [
        ["007", "a", "no"],
        ["008", "b", ""],
        ["009", "c", "yes"],
    ]
    assert run(*argv, "--threshold", "0")[1].endswith(",no\n")


def test_text_never_becomes_a_formula(run):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1"]
    plain = ["-2.5", "+1e-3", "-1,5", "a=b", "a\n=1"]
    pd.DataFrame({"=note": [*texts, *plain, "b\r=1"], "x": -1.5}).to_parquet("new.parquet")
    assert run("predict", V1 / "normal_mean.nc", "new.parquet", "--output", "p.csv")[0] == 0
    with open("p.csv", newline="") as file:
        notes, x, *_ = zip(*csv.reader(file), strict=True)
    assert list(notes) == ["'=note", *(f"'{text}" for text in texts), *plain, "b\n=1"]
    assert set(x[1:]) == {"-1.5"}


def test_markers_skipped_lines_and_the_unit_of_dates(tmp_path, capsys):
    days = [f"2024-01-0{day},{y}" for day, y in enumerate([2, 4, 5, 4, 5, "***", -200], 1)]
    (path := tmp_path / "rows.csv").write_text("\n".join(["day,y", "When?,How many?", *days]))
    flags = ["--na=***", "--na=-200", "--skip=2", "--missing=drop", "--sampler=exact", "--seed=1"]
    assert main(["linear", str(path), "y ~ day", "--prior=flat", *flags]) == 0
    printed = capsys.readouterr().out
    assert "5 rows; 2 with missing" in printed and "day: days since 2024-01-01" in printed
    assert re.search(r"^day +0.6000 +0.6000", printed, re.MULTILINE)


@pytest.mark.slow_for("flags[13]")
@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--cluster", "g"], {"cluster": "g"}),
        (["--quantile", "0.8"], {"quantile": 0.8}),
        (
            ["--survey", "weights=w,clusters=g,population=90"],
            {"survey": bl.Survey(weights="w", clusters="g", population=90)},
        ),
        (["--missing", "impute"], {"missing": "impute"}),
    ],
)
def test_the_flags_of_a_sample_are_its_arguments(run, flags, options):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.lognormal(size=(150, 3)).round(3), columns=["x", "y", "w"])
    rows["g"] = rows.index % 30
    rows.loc[: 4 if "missing" in options else -1, "x"] = np.nan
    rows.to_csv("sample.csv", index=False)
    _, out, _ = run("linear", "sample.csv", "y ~ x", *flags, "--json", "--seed=1", "--sampler=hmc")
    expected = bl.linear("y ~ x", rows, **options).sample(seed=1, sampler="hmc").summary()
    assert json.loads(out)["summary"]["x"]["sd"] == pytest.approx(expected["sd"]["x"])
