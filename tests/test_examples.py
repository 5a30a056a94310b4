"""Each script in examples/ runs as a user would run it, and says nothing on standard error."""

import ast
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_linear as bl

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name, folder):
    command = [sys.executable, "-X", "utf8", EXAMPLES / f"{name}.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def numbers(pattern, text):
    return np.array(re.findall(pattern, text, re.MULTILINE), dtype=float)


def table(text):
    return pd.read_csv(io.StringIO(text), sep=r"\s+")


def test_every_script_has_a_test():
    assert {f"test_{path.stem}" for path in EXAMPLES.glob("*.py")} <= set(globals())


def test_linear(tmp_path):
    printed = run("linear", tmp_path)
    assert "The draws look sound" in printed
    assert re.search(r"All \d+ comparisons passed", printed)

    # The default priors are weak, so the predictions are nearly those of least squares.
    diabetes = bl.datasets.load("diabetes")
    X = diabetes[["age", "sex", "bmi", "bp", "s5"]].assign(one=1).to_numpy()
    expected = X[:3] @ np.linalg.lstsq(X, diabetes["target"])[0]
    predicted = table(printed.split("with 90% intervals:\n")[1].split("\n\n")[0])
    assert predicted["mean"].to_numpy() == pytest.approx(expected, abs=1)


@pytest.mark.slow
def test_breast_cancer(tmp_path):
    printed = run("breast_cancer", tmp_path)
    assert "The draws look sound" in printed
    assert re.search(r"All \d+ comparisons passed", printed)
    assert 678 * np.log(0.5) < numbers(r"^LOO elpd (\S+)", printed).item() < 0
    assert 0 < numbers(r"^Threshold (\S+)", printed).item() < 0.5

    new = bl.datasets.load("breast_cancer").tail(5)
    predicted = table(re.split(r"Threshold .*\n", printed)[1])
    assert predicted["call"].to_dict() == new["diagnosis"].to_dict()
    reloaded = bl.load(tmp_path / "cancer.nc").predict(new)
    assert reloaded["mean"].to_numpy() == pytest.approx(predicted["mean"].to_numpy(), abs=1e-6)
    assert "diagnosis ~ ." in (tmp_path / "cancer.html").read_text(encoding="utf-8")


def test_the_breast_cancer_study_takes_at_most_ten_lines_and_hides_no_warning():
    source = (EXAMPLES / "breast_cancer.py").read_text(encoding="utf-8")
    _docstring, *statements = ast.parse(source).body
    assert sum(each.end_lineno - each.lineno + 1 for each in statements) <= 10
    assert "warnings" not in source


def test_update_in_batches(tmp_path):
    printed = run("update_in_batches", tmp_path)
    rows, sd = numbers(r"^(\d+) rows: .* sd (\S+)", printed).T
    assert rows.tolist() == [100, 200, 300, 400, 442]
    assert (np.diff(sd) < 0).all()
    assert numbers(r"at once: (\S+)", printed).item() < 1e-9
