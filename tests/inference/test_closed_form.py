import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from sklearn import linear_model

import bayes_linear as bl
from tests.cases import FLAT, FLAT_COEFFICIENTS, D, ElasticNet, arrays, model_of, wide


def coefficients(estimator):
    return np.append(estimator.intercept_, estimator.coef_)


@pytest.mark.parametrize("solver", ["closed_form", "find_map"])
class TestSmallKnownAnswers:
    def test_flat_priors_give_least_squares_with_no_jacobian(self, solver):
        found = getattr(bl.linear("y ~ x", D, **FLAT), solver)()
        assert found.coef.to_dict() == pytest.approx({"Intercept": 2.2, "x": 0.6})
        assert found.sigma == pytest.approx(0.692820, abs=1e-6)
        assert found.converged

    def test_a_large_shift_in_y(self, solver):
        found = getattr(bl.linear("y ~ x", D.assign(y=D.y + 1e6), **FLAT), solver)()
        assert list(found.coef) == pytest.approx([1000002.2, 0.6], abs=1e-7)

    def test_ridge(self, solver):
        model = bl.linear("y ~ x", D, sigma=1, prior=bl.Normal(0, 1), intercept=bl.Flat())
        found = getattr(model, solver)()
        assert list(found.coef) == pytest.approx([4 - 18 / 11, 6 / 11])
        assert list(found.penalty) == [0, 1]

    def test_shrunken_mean(self, solver):
        found = getattr(bl.normal_mean(D.y, mu0=0, sigma0=1, sigma=1), solver)()
        assert found.coef.to_dict() == pytest.approx({"mu": 20 / 6})

    def test_offset(self, solver):
        found = getattr(bl.linear("y ~ x + offset(x)", D, **FLAT), solver)()
        assert found.coef["x"] == pytest.approx(-0.4)
        assert found.predict(pd.DataFrame({"x": [10]})).item() == pytest.approx(8.2)

    def test_separated_classes_under_a_normal_prior(self, solver):
        frame = pd.DataFrame({"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]})
        with pytest.warns(bl.FitWarning, match="Separation.* x"):
            model = bl.logistic("y ~ 0 + x", frame, prior=bl.Normal(0, 1))
        assert getattr(model, solver)().coef["x"] == pytest.approx(1.006594, abs=1e-6)

    @pytest.mark.parametrize("data", [(D[["x"]], 2.0 * D.x), wide()], ids=["y = 2x", "d > n"])
    def test_an_exact_fit_asks_for_sigma(self, solver, data):
        with pytest.raises(bl.InputError, match=r"collapses to 0.*sigma="):
            getattr(bl.linear(*data), solver)()

    def test_the_horseshoe_has_no_mode(self, solver):
        with pytest.raises(bl.InputError, match="horseshoe has no mode"):
            getattr(model_of("diabetes", prior=bl.Horseshoe()), solver)()


@pytest.mark.parametrize(("b", "slope"), [(0.5, 0.4), (0.1, 0)])
def test_small_lasso(b, slope):
    model = bl.linear("y ~ x", D, sigma=1, prior=bl.Laplace(0, b), intercept=bl.Flat())
    assert model.closed_form().coef["x"] == pytest.approx(slope, rel=1e-12, abs=0)
    assert model.closed_form().penalty["x"] == pytest.approx(2 / b)


def test_least_squares_equals_statsmodels():
    X, y = arrays("diabetes")
    weights = np.arange(len(y)) % 3 + 1.0
    ours = bl.linear(X, y, weights=weights, **FLAT).closed_form()
    theirs = sm.WLS(y, sm.add_constant(X), weights).fit()
    assert ours.method == "least squares"
    np.testing.assert_allclose(ours.coef, theirs.params, rtol=1e-9)
    assert ours.sigma**2 == pytest.approx(theirs.ssr / weights.sum())


def test_logistic_equals_statsmodels():
    X, y = arrays("wells")
    ours = bl.logistic(X, y, **FLAT_COEFFICIENTS).closed_form()
    theirs = sm.Logit(y, sm.add_constant(X)).fit(disp=False)
    np.testing.assert_allclose(ours.coef, theirs.params, rtol=1e-9)
    assert ours.log_density == pytest.approx(theirs.llf)


def dependent():
    X, y = arrays("diabetes")
    return np.column_stack([X, X[:, 0] + X[:, 1]]), y


@pytest.mark.parametrize("data", [arrays("diabetes"), wide(), dependent()])
@pytest.mark.parametrize("method", ["auto", "gradient"])
def test_ridge_equals_scikit_learn(data, method):
    prior = bl.penalties.ridge_prior(7, sigma=3)
    ours = bl.linear(*data, prior=prior, intercept=bl.Flat(), sigma=3).closed_form(method)
    theirs = linear_model.Ridge(alpha=7, solver="svd").fit(*data)
    np.testing.assert_allclose(ours.coef, coefficients(theirs), rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(ours.penalty[1:], 7)


def test_textbook_ridge_penalises_the_intercept_too():
    X, y = arrays("stackloss")
    prior = bl.Normal(1, 0.5)
    ours = bl.linear(X, y, prior=prior, intercept=prior, sigma=2, center=False).closed_form()
    X = sm.add_constant(X)
    np.testing.assert_allclose(ours.coef, np.linalg.solve(X.T @ X + 16 * np.eye(4), X.T @ y + 16))


@pytest.mark.parametrize("data", [arrays("diabetes"), wide()], ids=["diabetes", "d > n"])
@pytest.mark.parametrize("fraction", [1.1, 0.5, 0.1, 0.02, 0.002])
def test_lasso_equals_scikit_learn_along_a_path(data, fraction):
    X, y = data
    alpha = fraction * np.abs((X - X.mean(axis=0)).T @ y).max() / len(y)
    prior = bl.penalties.lasso_prior(alpha, sigma=5, n=len(y))
    ours = bl.linear(X, y, prior=prior, intercept=bl.Flat(), sigma=5).closed_form()
    theirs = linear_model.Lasso(alpha, tol=1e-13, max_iter=10**6).fit(X, y)
    assert ours.method == "lasso"
    np.testing.assert_allclose(ours.coef, coefficients(theirs), rtol=1e-6, atol=1e-9)
    np.testing.assert_array_equal(ours.coef[1:] == 0, theirs.coef_ == 0)


def test_a_users_elastic_net_equals_scikit_learn():
    X, y = arrays("diabetes")
    each = 20 * len(y) / 50**2  # alpha·n/σ², shared 7 to 3 between the two penalties
    prior = ElasticNet(l1=0.7 * each, l2=0.3 * each)
    ours = bl.linear(X, y, prior=prior, intercept=bl.Flat(), sigma=50).closed_form()
    theirs = linear_model.ElasticNet(20, l1_ratio=0.7, tol=1e-13, max_iter=10**6).fit(X, y)
    np.testing.assert_allclose(ours.coef, coefficients(theirs), rtol=1e-6)
    assert 0 < (ours.coef == 0).sum() == (theirs.coef_ == 0).sum()


def their_logistic(C, **options):
    """scikit-learn is moving from `C` to its inverse, and the allowed versions span the move."""
    model = linear_model.LogisticRegression(**options)
    return model.set_params(**{"alpha": 1 / C} if "alpha" in model.get_params() else {"C": C})


@pytest.mark.parametrize("method", ["auto", "gradient"])
def test_logistic_ridge_equals_scikit_learn(method):
    X, y = arrays("breast_cancer")
    model = bl.logistic(X, y, prior=bl.penalties.logistic_prior(0.02), intercept=bl.Flat())
    theirs = their_logistic(0.02, solver="newton-cholesky", tol=1e-12).fit(X, y)
    np.testing.assert_allclose(model.closed_form(method).coef, coefficients(theirs), rtol=1e-7)


def test_logistic_lasso_equals_scikit_learn():
    X, y = arrays("breast_cancer")
    X = X - X.mean(axis=0)
    prior = bl.penalties.logistic_prior(0.01, l1=True)
    ours = bl.logistic(X, y, prior=prior, intercept=bl.Flat()).closed_form()
    theirs = their_logistic(
        0.01, l1_ratio=1, solver="saga", tol=1e-10, max_iter=10**5, random_state=0
    ).fit(X, y)
    np.testing.assert_allclose(ours.coef, coefficients(theirs), atol=1e-6)
    assert 0 < (ours.coef == 0).sum() == (theirs.coef_ == 0).sum()


def test_least_absolute_deviations_on_stackloss():
    found = model_of("stackloss", noise="laplace", **FLAT).closed_form()
    assert list(found.coef) == pytest.approx([-39.689855, 0.831884, 0.573913, -0.060870], abs=1e-6)
    assert found.sigma == pytest.approx(42.081159 / 21)


def test_penalised_absolute_deviations_equal_a_general_solver():
    X, y = arrays("stackloss")
    options = {"prior": bl.Normal(0, 0.2), "intercept": bl.Flat(), "sigma": 2}
    ours = bl.linear(X, y, noise="laplace", **options).closed_form()
    X, eye = sm.add_constant(X), np.eye(len(y))
    # Variables: the four coefficients, then a bound on each absolute residual.
    bounds = optimize.LinearConstraint(np.block([[X, eye], [-X, eye]]), np.append(y, -y))
    theirs = optimize.minimize(
        lambda v: v[4:].sum() / 2 + v[1:4] @ v[1:4] / (2 * 0.2**2),
        np.append(np.zeros(4), y),
        constraints=bounds,
        method="SLSQP",
        options={"ftol": 1e-13, "maxiter": 1000},
    )
    np.testing.assert_allclose(ours.coef, theirs.x[:4], rtol=1e-5, atol=1e-10)  # the last is 0


def test_absolute_deviations_with_a_lasso_equal_quantile_regression():
    X, y = arrays("stackloss")
    options = {"prior": bl.Laplace(0, 0.04), "intercept": bl.Flat(), "sigma": 2}
    ours = bl.linear(X, y, noise="laplace", **options).closed_form()
    theirs = linear_model.QuantileRegressor(alpha=2 / 0.04 / (2 * len(y))).fit(X, y)
    np.testing.assert_allclose(ours.coef, coefficients(theirs), atol=1e-8)
    assert (ours.coef == 0).any()


def test_student_modes_are_local_maxima_of_the_textbook_density():
    X, y = arrays("stackloss")
    options = {"prior": bl.StudentT(3, 0, 1), "intercept": bl.Flat(), "sigma": bl.HalfNormal(5)}
    ours = bl.linear(X, y, noise="student", **options).closed_form()

    def height(v):
        noise = stats.t.logpdf(y, 4, v[0] + X @ v[1:4], v[4]).sum()
        return noise + stats.t.logpdf(v[1:4], 3).sum() + stats.halfnorm.logpdf(v[4], 0, 5)

    at = np.append(ours.coef, ours.sigma)
    assert "local mode, nu held at 4" in ours.method
    assert ours.log_density == pytest.approx(height(at))
    assert -optimize.minimize(lambda v: -height(v), at, method="Powell").fun < height(at) + 1e-8


@pytest.mark.parametrize(("y", "near"), [(3.0, 0), (6.0, 5.6)])
def test_a_heavy_tailed_prior_in_conflict_gives_the_higher_mode(y, near):
    model = bl.linear(np.ones(1), [y], intercept=False, sigma=1, prior=bl.StudentT(1, 0, 0.05))
    grid = np.linspace(-1, 7, 80_001)
    best = grid[np.argmax(stats.norm.logpdf(y, grid) + stats.cauchy.logpdf(grid, 0, 0.05))]
    assert best == pytest.approx(near, abs=0.1)
    assert model.closed_form().coef.item() == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("mean", [6.0, 9.0])
def test_of_several_roots_for_sigma_the_highest_wins(mean):
    """A tight prior far from the data can be believed, with a large σ, or overruled."""
    y = mean + 0.1 * np.array([-1.5, -0.5, 0, 0.5, 1.5, -1, 1])
    found = bl.normal_mean(y, mu0=0, sigma0=1, sigma=bl.Flat()).closed_form()
    mu = np.linspace(0, mean, 200_001)
    sigma = np.sqrt(((y[:, None] - mu) ** 2).mean(axis=0))
    profile = -len(y) * np.log(sigma) - mu**2 / 2
    assert (np.diff(np.sign(np.diff(profile))) < 0).sum() == 2
    assert found.coef["mu"] == pytest.approx(mu[profile.argmax()], abs=1e-4)


@pytest.mark.parametrize("name", ["stackloss", "wells"])
def test_gradient_descent_reaches_the_default_mode(name):
    model = model_of(name)
    slow, fast = model.closed_form("gradient"), model.closed_form()
    np.testing.assert_allclose(slow.coef, fast.coef, rtol=1e-7)
    assert slow.sigma == pytest.approx(fast.sigma)
    assert (slow.method, slow.converged) == ("gradient descent", True)


def test_gradient_descent_says_what_it_serves():
    with pytest.raises(bl.InputError, match='method="auto"'):
        model_of("stackloss", noise="laplace").closed_form("gradient")
    with pytest.raises(bl.InputError, match="gradient"):
        model_of("stackloss").closed_form("newton")
