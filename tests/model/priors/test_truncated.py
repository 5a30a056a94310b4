"""Bounded priors: their modes, their draws and their check."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import bayes_linear as bl
from tests.cases import arrays, model_of
from tests.groups import DATA
from tests.inference.samplers import harness

POSITIVE = bl.Truncated(bl.Normal(0, 10), lower=0)
X = np.linspace(-2, 2, 14)
Y = 1 - 0.3 * X + np.random.default_rng(0).normal(size=14)


def test_the_mode_is_non_negative_least_squares():
    X, y = arrays("diabetes")
    model = bl.linear(X, y, prior=bl.Truncated(bl.Flat(), lower=0), intercept=bl.Flat())
    expected = optimize.nnls(X - X.mean(axis=0), y - y.mean())[0]
    assert model.closed_form().method == "non-negative least squares"
    assert np.array_equal(model.closed_form().coef.iloc[1:] == 0, expected == 0)
    for found in (model.closed_form(), model.find_map()):
        assert_allclose(found.coef.iloc[1:], expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("inner", [bl.Normal(0, 1), bl.Laplace(0, 0.1)], ids=str)
def test_a_logistic_mode_against_a_general_solver(inner):
    X, y = arrays("breast_cancer")
    model = bl.logistic(X, y, prior=bl.Truncated(inner, 0.1, 0.35), intercept=bl.Flat())

    def loss(b):
        return (
            -special.log_expit((2 * y - 1) * (b[0] + X @ b[1:])).sum() + inner.rho(b[1:], np).sum()
        )

    bounds = [(None, None), *[(0.1, 0.35)] * 9]
    slow = optimize.minimize(loss, np.full(10, 0.2), bounds=bounds, jac="3-point", tol=1e-15)
    assert_allclose(model.closed_form().coef, slow.x, atol=1e-5)


@pytest.mark.parametrize(("lower", "upper"), [(0, None), (None, -1), (-0.2, 0.1)])
@pytest.mark.slow
def test_draws_against_quadrature(lower, upper):
    prior = bl.Truncated(bl.Normal(0, 1), lower, upper)
    fit = bl.linear(X, Y, prior=prior, intercept=bl.Normal(0, 3), sigma=bl.Exponential(1))
    fit = fit.sample(2000, seed=1)
    ends = -3.5 if lower is None else lower, 2 if upper is None else upper
    edges = np.linspace(*ends, 3001)
    a, b, sigma = np.ix_(
        np.linspace(-3, 5, 41), (edges[1:] + edges[:-1]) / 2, np.linspace(0.2, 5, 61)
    )
    squares = sum((y - a - b * x) ** 2 for x, y in zip(X, Y, strict=True))
    heights = -squares / 2 / sigma**2 - 14 * np.log(sigma) - sigma - b**2 / 2 - a**2 / 18
    mass = special.softmax(heights).sum(axis=(0, 2))
    errors = harness.errors_against_quadrature(harness.draws_of(fit, "x0"), b.ravel(), mass)
    assert errors.max() < harness.LIMIT
    assert fit.check().ok


@pytest.mark.slow
def test_collinear_columns_against_their_bounds_sample_cleanly():
    fit = model_of("diabetes", prior=POSITIVE).sample(seed=1)
    assert fit.diagnostics.ok and fit.check().ok
    assert fit.idata["posterior"]["beta"][..., 1:].min() > 0


@pytest.mark.slow
def test_with_groups():
    fit = bl.linear("y ~ x + z + (1 | a)", DATA, prior={"z": POSITIVE}).sample(seed=1)
    free = bl.linear("y ~ x + z + (1 | a)", DATA, prior={"z": POSITIVE.prior}).sample(8000, seed=1)
    kept = harness.draws_of(free, "z").ravel()
    kept, ours = kept[kept > 0], fit.summary().loc["z"]
    assert abs(ours["mean"] - kept.mean()) < harness.LIMIT * np.hypot(
        ours["mcse_mean"], stats.sem(kept)
    )


def test_its_density_and_its_draws():
    prior, truth = bl.Truncated(bl.Normal(1, 2), 0, 4), stats.truncnorm(-0.5, 1.5, 1, 2)
    assert_allclose(prior.log_density(np.array([0.5, 3])), truth.logpdf([0.5, 3]), rtol=1e-6)
    assert stats.kstest(prior.draw(np.random.default_rng(0), 5000), truth.cdf).pvalue > 1e-4


@pytest.mark.parametrize("arguments", [(bl.Normal(),), (bl.Normal(), 1, 0), (bl.Horseshoe(), 0)])
def test_bounds_without_meaning(arguments):
    with pytest.raises(bl.InputError, match="Truncated"):
        bl.Truncated(*arguments)


def test_least_absolute_deviations_within_bounds_against_a_linear_programme():
    X, y = (values[:120] for values in arrays("diabetes"))
    prior = bl.Truncated(bl.Flat(), 0, 6)
    model = bl.linear(X, y, noise="laplace", prior=prior, intercept=bl.Flat())
    n, d = X.shape
    slow = optimize.linprog(
        np.r_[np.zeros(d + 1), np.ones(2 * n)],
        A_eq=np.hstack([np.ones((n, 1)), X, np.eye(n), -np.eye(n)]),
        b_eq=y,
        bounds=[(None, None), *[(0, 6)] * d, *[(0, None)] * 2 * n],
    ).x[: d + 1]
    assert {0, 6} <= set(slow)
    assert_allclose(model.closed_form().coef, slow, rtol=1e-6, atol=1e-6)
