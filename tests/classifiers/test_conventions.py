import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

from bayes_linear import InputError
from bayes_linear.classifiers import (
    BernoulliNaiveBayes,
    GaussianBayes,
    GaussianNaiveBayes,
    LeastSquares,
)

MAKERS = [LeastSquares, GaussianBayes, GaussianNaiveBayes, BernoulliNaiveBayes]
Y = np.arange(60) % 2
X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)) + Y[:, None], columns=list("abc"))


@pytest.mark.filterwarnings("ignore::bayes_linear.FitWarning")
@pytest.mark.parametrize(
    "classifier",
    [*(make() for make in MAKERS), LeastSquares(1.0), GaussianBayes("quadratic", sigma0=5.0)],
    ids=repr,
)
def test_scikit_learns_checks(classifier):
    check_estimator(classifier, on_skip=None)


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("pair", [("no", "yes"), (False, True), (-1, 1), (2, 4), (0.5, 1.5)])
@pytest.mark.parametrize("dtype", [None, "category"])
def test_any_two_labels_give_the_same_fit(make, pair, dtype):
    plain = make().fit(X.to_numpy(), Y)
    named = make().fit(X, pd.Series(np.array(pair)[Y], dtype=dtype))
    assert_allclose(named.decision_function(X), plain.decision_function(X.to_numpy()))
    assert_array_equal(named.predict(X), np.array(pair)[plain.predict(X.to_numpy())])


@pytest.mark.parametrize(
    "classifier",
    [LeastSquares(), GaussianBayes(), GaussianBayes("quadratic"), GaussianNaiveBayes()],
    ids=repr,
)
def test_units_do_not_matter(classifier):
    expected, scaled = classifier.fit(X, Y).decision_function(X), X * [1e-9, 1, 1e9]
    assert_allclose(classifier.fit(scaled, Y).decision_function(scaled), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (X, np.ones(60), "one class"),
        (X, np.arange(60) % 3, r"3 values, starting \[0, 1, 2\]"),
        (X, [None, *"ab" * 29, "a"], "missing labels"),
        (X, pd.Series([1, "a"] * 30), "mixes"),
        (X, Y[:-1], "inconsistent"),
        (X, pd.Series(Y)[::-1], "different indexes"),
        (X.assign(b=X.b.mask(X.b > 1)), Y, r"\['b'\] have missing"),
        (X.assign(b=np.inf), Y, "infinity"),
        (X.assign(b="text"), Y, r"\['b'\] are not numbers"),
    ],
)
def test_bad_rows(rows, labels, message):
    with pytest.raises(InputError, match=message):
        LeastSquares().fit(rows, labels)


def test_reordered_columns_are_not_misread():
    with pytest.raises(InputError, match="same order"):
        GaussianBayes().fit(X, Y).predict(X[["c", "b", "a"]])


@pytest.mark.parametrize(
    ("classifier", "message"),
    [
        (LeastSquares(-1), "penalty"),
        (BernoulliNaiveBayes(0), "smoothing"),
        (GaussianBayes("cubic"), "boundary"),
        (GaussianBayes(mu0=0), "needs sigma0"),
        (GaussianBayes(sigma0=-1), "positive"),
        (GaussianBayes(sigma0=[1, 2]), "shape"),
        (GaussianBayes(class_prior=[0.5, 0.6]), "sum to 1"),
        (GaussianBayes(class_prior="equal"), "class_prior"),
        (GaussianNaiveBayes(class_prior={"a": 0.5, "b": 0.5}), "give 0 and 1"),
    ],
)
def test_bad_settings(classifier, message):
    with pytest.raises(InputError, match=message):
        classifier.fit(X, Y)


def test_only_the_classifiers_need_scikit_learn():
    code = (
        "import sys; sys.modules['sklearn'] = None\n"
        "import bayes_linear.metrics; print('metrics loaded')\n"
        "import bayes_linear.classifiers"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "metrics loaded" in run.stdout
    assert "'sklearn' extra" in run.stderr
