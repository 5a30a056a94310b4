import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayes_linear import datasets
from bayes_linear.errors import InputError


@pytest.mark.parametrize(
    ("name", "shape", "missing"),
    [
        ("breast_cancer", (699, 10), 16),
        ("diabetes", (442, 11), 0),
        ("sleepstudy", (180, 3), 0),
        ("stackloss", (21, 4), 0),
        ("wells", (3020, 5), 0),
    ],
)
def test_size(name, shape, missing):
    data = datasets.load(name)
    assert data.shape == shape
    assert data.isna().sum().sum() == missing


def test_unknown_name_lists_the_known():
    with pytest.raises(InputError, match="breast_cancer, diabetes, sleepstudy, stackloss, wells"):
        datasets.load("iris")


def test_folder_inside_the_package_as_in_a_wheel(tmp_path, monkeypatch):
    expected = datasets.load("stackloss")
    shutil.copytree(Path(__file__).parents[1] / "data", tmp_path / "bayes_linear" / "data")
    monkeypatch.setattr(datasets, "__file__", str(tmp_path / "bayes_linear" / "datasets.py"))
    pd.testing.assert_frame_equal(datasets.load("stackloss"), expected)


@pytest.mark.reference
@pytest.mark.parametrize("name", ["diabetes", "stackloss", "wells"])
def test_values_equal_another_copy(name, reference):
    ours = datasets.load(name)
    theirs = pd.read_csv(reference / "classic" / f"{name}.csv")[ours.columns]
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)  # one copy of wells passed through float32


@pytest.mark.reference
def test_breast_cancer_equals_the_original(reference):
    path = reference / "wisconsin" / "breast-cancer-wisconsin.data"
    original = pd.read_csv(path, header=None, na_values="?").to_numpy()
    ours = datasets.load("breast_cancer")
    np.testing.assert_array_equal(ours.iloc[:, :9], original[:, 1:10])
    np.testing.assert_array_equal(ours["diagnosis"] == "malignant", original[:, 10] == 4)
