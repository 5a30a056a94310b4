"""Each classifier against a slow, obvious computation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from bayes_linear import FitWarning, InputError
from bayes_linear.classifiers import (
    BernoulliNaiveBayes,
    GaussianBayes,
    GaussianNaiveBayes,
    LeastSquares,
)

Y = (np.arange(90) % 3 == 0).astype(int)
X = np.random.default_rng(1).normal(size=(90, 3)) @ np.triu(np.ones((3, 3)))
X = X * (1 + Y[:, None]) + Y[:, None] + 2
GROUPS = [X[Y == 0], X[Y == 1]]
MEANS = np.array([rows.mean(axis=0) for rows in GROUPS])
COVS = np.array([np.cov(rows.T) for rows in GROUPS])
POOLED = (59 * COVS[0] + 29 * COVS[1]) / 88


def bayes_theorem(means, covs, prior):
    joint = [
        p * stats.multivariate_normal(mean, cov).pdf(X)
        for mean, cov, p in zip(means, covs, prior, strict=True)
    ]
    return np.transpose(joint / np.sum(joint, axis=0))


@pytest.mark.parametrize("penalty", [0, 30.0])
def test_least_squares_solves_the_normal_equations(penalty):
    A = np.column_stack([X, np.ones(90)])
    gram = A.T @ A + np.diag([penalty] * 3 + [0])
    rule = LeastSquares(penalty).fit(X, Y)
    assert_allclose([*rule.coef_, rule.intercept_], np.linalg.solve(gram, A.T @ (2 * Y - 1)))
    assert_array_equal(rule.predict(X), A @ np.linalg.solve(gram, A.T @ Y) > 0.5)


def test_least_squares_ignores_redundant_columns():
    wide = np.column_stack([X, X[:, 0] - X[:, 1], np.full(90, 0.1)])
    expected = LeastSquares().fit(X, Y).decision_function(X)
    assert_allclose(LeastSquares().fit(wide, Y).decision_function(wide), expected)


@pytest.mark.parametrize(("boundary", "covs"), [("linear", [POOLED] * 2), ("quadratic", COVS)])
@pytest.mark.parametrize(
    ("given", "prior"), [(None, [2 / 3, 1 / 3]), ({1: 0.9, 0: 0.1}, [0.1, 0.9])]
)
def test_gaussian_rule_is_bayes_theorem(boundary, covs, given, prior):
    rule = GaussianBayes(boundary, class_prior=given).fit(X, Y)
    assert_allclose(rule.predict_proba(X), bayes_theorem(MEANS, covs, prior))


def test_linear_rule_points_the_way_of_scikit_learns():
    ours, theirs = GaussianBayes().fit(X, Y).coef_, LinearDiscriminantAnalysis().fit(X, Y).coef_[0]
    assert_allclose(ours / np.linalg.norm(ours), theirs / np.linalg.norm(theirs))
    assert not hasattr(GaussianBayes("quadratic").fit(X, Y), "coef_")


def test_known_parameters_follow_their_labels():
    rule = GaussianBayes.from_parameters(MEANS, COVS, class_prior=[0.8, 0.2], classes=["z", "a"])
    expected = bayes_theorem(MEANS, COVS, [0.8, 0.2])
    assert_allclose(rule.predict_proba(X), expected[:, ::-1])
    assert_array_equal(rule.predict(X), np.where(expected[:, 0] > 0.5, "z", "a"))


@pytest.mark.parametrize(("mu0", "centre"), [(None, X.mean(axis=0)), ([1, 2, 3], [1, 2, 3])])
def test_means_are_shrunk_by_the_formula(mu0, centre):
    sigma0 = np.array([0.1, 0.5, 2])
    rule = GaussianBayes("quadratic", mu0=mu0, sigma0=sigma0).fit(X, Y)
    for k, n in enumerate([60, 30]):
        prior, data = np.diag(sigma0**-2), n * np.linalg.inv(COVS[k])
        expected = np.linalg.solve(prior + data, prior @ centre + data @ MEANS[k])
        assert_allclose(rule.means_[k], expected)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X[:9], "class 1 needs at least 4 rows"),
        (np.column_stack([X, X.sum(axis=1)]), "linear combinations"),
        (pd.DataFrame({"a": X[:, 0], "b": X[:, 1] * Y}), r"\['b'\] are constant within class 0"),
    ],
)
def test_a_singular_covariance_is_explained(rows, message):
    with pytest.raises(InputError, match=message):
        GaussianBayes("quadratic").fit(rows, Y[: len(rows)])


@pytest.mark.parametrize(
    ("means", "cov", "message"),
    [(MEANS[0], POOLED, "two rows"), (MEANS, np.eye(2), "shape"), (MEANS, -POOLED, "definite")],
)
def test_bad_known_parameters(means, cov, message):
    with pytest.raises(InputError, match=message):
        GaussianBayes.from_parameters(means, cov)


def test_gaussian_naive_bayes_has_diagonal_covariances():
    rule = GaussianNaiveBayes(class_prior=[0.3, 0.7]).fit(X, Y)
    variances = [rows.var(axis=0) for rows in GROUPS]
    expected = bayes_theorem(MEANS, map(np.diag, variances), [0.3, 0.7])
    assert_allclose(rule.predict_proba(X), expected, atol=1e-7)
    assert_allclose(rule.variances_, variances)


def test_gaussian_naive_bayes_with_constant_columns():
    rule = GaussianNaiveBayes().fit(np.column_stack([X, np.zeros(90)]), Y)
    expected = GaussianNaiveBayes().fit(X, Y).predict_proba(X)
    assert_allclose(rule.predict_proba(np.column_stack([X, np.full(90, 1e6)])), expected)
    with pytest.warns(FitWarning, match=r"\[3\] are constant within a class"):
        GaussianNaiveBayes().fit(np.column_stack([X, Y * X[:, 0]]), Y)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, sparse.coo_matrix])
def test_bernoulli_naive_bayes_by_hand(container):
    counts = container(np.array([[3, 0], [1, 1], [0, 0], [0, 2]]))
    rule = BernoulliNaiveBayes(smoothing=0.5).fit(counts, ["ham", "ham", "ham", "spam"])
    assert_allclose(rule.probabilities_, [[2.5 / 4, 1.5 / 4], [0.5 / 2, 1.5 / 2]])
    odds = (1 / 4 * 0.25 * 0.25) / (3 / 4 * 0.625 * 0.625)
    assert rule.decision_function(counts)[0] == pytest.approx(np.log(odds))


def test_thousands_of_words_do_not_underflow():
    rows = np.repeat([[0], [1]], 5000, axis=1)
    rule = BernoulliNaiveBayes().fit(rows, [0, 1])
    assert_allclose(rule.decision_function(rows), np.array([-5000, 5000]) * np.log(2))


@pytest.mark.reference
def test_sms_spam_error_is_under_two_percent(reference):
    sms = pd.read_csv(reference / "classic" / "sms_spam.csv").drop_duplicates("text")
    # In a pipeline, each fold's vocabulary comes from its training rows alone.
    pipeline = make_pipeline(CountVectorizer(), BernoulliNaiveBayes(smoothing=0.1))
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    assert 1 - cross_val_score(pipeline, sms.text, sms.label, cv=folds).mean() < 0.02
