"""Least squares against the Bayes rule: where they agree, where they part, what a prior mends."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from bayes_linear.classifiers import GaussianBayes, LeastSquares

COV = np.array([[2, 0.6], [0.6, 1]])
MEANS = np.array([[0, -0.5], [2, 1]])
WEIGHTS = [0.191972, 0.314136, -0.270506]
DELTA = MEANS[1] - MEANS[0]
BAYES_ERROR = norm.cdf(-np.sqrt(DELTA @ np.linalg.solve(COV, DELTA)) / 2)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def draw(rng, counts, means=MEANS, covs=(COV, COV)):
    parts = zip(means, covs, counts, strict=True)
    return np.vstack([rng.multivariate_normal(*part) for part in parts]), np.repeat([0, 1], counts)


def true_error(rule, means=MEANS, cov=COV, prior=(0.5, 0.5)):
    """The exact error of a linear rule, whose score is normal within each class."""
    z = (means @ rule.coef_ + rule.intercept_) / np.sqrt(rule.coef_ @ cov @ rule.coef_)
    return prior @ norm.cdf([z[0], -z[1]])


def mean_and_error(values):
    return np.mean(values, axis=0), np.std(values, axis=0, ddof=1) / np.sqrt(len(values))


def test_the_weights_on_rows_with_the_populations_moments():
    # Four rows a class have exactly its mean and covariance, which is all that least squares sees.
    spread = np.sqrt(2) * np.vstack([np.eye(2), -np.eye(2)]) @ np.linalg.cholesky(COV).T
    rule = LeastSquares().fit(np.vstack([mean + spread for mean in MEANS]), np.repeat([-1, 1], 4))
    assert_allclose([*rule.coef_, rule.intercept_], WEIGHTS, rtol=0, atol=5e-7)

    bayes = GaussianBayes.from_parameters(MEANS, COV)
    factor = 2 / (4 + DELTA @ bayes.coef_)
    assert_allclose(factor * np.r_[bayes.coef_, bayes.intercept_], [*rule.coef_, rule.intercept_])
    assert true_error(rule) == pytest.approx(BAYES_ERROR)


def test_the_weights_on_random_rows(rng):
    rules = [LeastSquares().fit(*draw(rng, [10_000, 10_000])) for _ in range(60)]
    mean, error = mean_and_error([[*rule.coef_, rule.intercept_] for rule in rules])
    assert (abs(mean - WEIGHTS) < 4 * error).all()
    assert error.max() < 0.001


def test_the_gap_to_the_bayes_error_closes_as_one_over_n(rng):
    def gap(n):
        rules = (LeastSquares().fit(*draw(rng, [n, n])) for _ in range(100))
        return mean_and_error([true_error(rule) - BAYES_ERROR for rule in rules])

    (small, small_error), (large, large_error) = gap(50), gap(2500)
    assert large > 0
    assert abs(small - 50 * large) < 4 * np.hypot(small_error, 50 * large_error)


def test_it_fails_with_unequal_covariances(rng):
    covs = np.array([COV / 4, COV * 6])
    train, (X, y) = draw(rng, [20_000] * 2, covs=covs), draw(rng, [100_000] * 2, covs=covs)
    bayes = GaussianBayes.from_parameters(MEANS, covs).predict(X) != y

    gap, error = mean_and_error(1.0 * (LeastSquares().fit(*train).predict(X) != y) - bayes)
    assert gap - 4 * error > 0.1
    quadratic = GaussianBayes("quadratic").fit(*train)
    gap, error = mean_and_error(1.0 * (quadratic.predict(X) != y) - bayes)
    assert abs(gap) < 4 * error < 0.001


@pytest.mark.parametrize(("prior", "least_gap"), [((0.5, 0.5), 0.25), ((0.95, 0.05), 0.002)])
def test_it_fails_with_unbalanced_samples(rng, prior, least_gap):
    # It misses the Bayes error whether new rows are balanced or as unbalanced as the sample.
    train = draw(rng, [190_000, 10_000])
    bayes = true_error(GaussianBayes.from_parameters(MEANS, COV, class_prior=prior), prior=prior)
    plug_in = GaussianBayes(class_prior=prior).fit(*train)
    assert true_error(LeastSquares().fit(*train), prior=prior) - bayes > least_gap
    assert 0 < true_error(plug_in, prior=prior) - bayes < 0.0002


def test_it_fails_with_outliers_on_the_correct_side(rng):
    X, y = draw(rng, [20_000, 20_000])
    clean = LeastSquares().fit(X, y)
    X[-2000:] += [30, 0]
    assert GaussianBayes.from_parameters(MEANS, COV).predict(X[-2000:]).all()
    assert true_error(clean) - BAYES_ERROR < 0.0002
    assert true_error(LeastSquares().fit(X, y)) - BAYES_ERROR > 0.02
    logistic = LogisticRegression().fit(X, y)
    logistic.coef_ = logistic.coef_[0]
    assert true_error(logistic) - BAYES_ERROR < 0.001, "the logistic loss lets such rows be"


def test_a_prior_repairs_the_mean_of_a_class_with_few_rows(rng):
    d, sigma0, equal = 20, 0.4, [0.5, 0.5]
    rules = [
        GaussianBayes(class_prior=equal),
        GaussianBayes(class_prior=equal, mu0=0, sigma0=sigma0),
        GaussianBayes(class_prior=equal, mu0=3, sigma0=0.05),
    ]
    gaps = []
    for _ in range(60):
        means, cov = rng.normal(0, sigma0, (2, d)), np.eye(d)
        train = draw(rng, [300, 3], means, [cov, cov])
        bayes = true_error(GaussianBayes.from_parameters(means, cov), means, cov)
        gaps.append([true_error(rule.fit(*train), means, cov) - bayes for rule in rules])
    plug_in, shrunk, wrong = np.transpose(gaps)

    repaired, error = mean_and_error(plug_in - shrunk)
    assert repaired - 4 * error > plug_in.mean() / 3
    assert shrunk.min() > 0
    harm, error = mean_and_error(wrong - plug_in)
    assert harm > 4 * error, "a confident, wrong prior is worse than none"
