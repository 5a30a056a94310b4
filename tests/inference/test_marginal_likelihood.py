import numpy as np
import pytest
from scipy import integrate, stats
from sklearn.linear_model import BayesianRidge

import bayes_linear as bl
from tests.cases import D, arrays, model_of, wide


def textbook_evidence(X, y, sigma):
    X = np.column_stack([np.ones(len(y)), X - X.mean(axis=0)])
    covariance = 4 * X @ X.T + sigma**2 * np.eye(len(y))
    return stats.multivariate_normal.logpdf(y, X @ np.full(X.shape[1], 0.5), covariance)


PRIORS = {"prior": bl.Normal(0.5, 2), "intercept": bl.Normal(0.5, 2)}


@pytest.mark.parametrize("data", [arrays("stackloss"), wide()], ids=["stackloss", "d > n"])
def test_marginal_likelihood_with_sigma_known(data):
    model = bl.linear(*data, sigma=3, **PRIORS)
    assert model.log_marginal_likelihood() == pytest.approx(textbook_evidence(*data, 3))


def test_marginal_likelihood_with_sigma_inferred():
    X, y = D[["x"]].to_numpy(), D.y.to_numpy()
    total, _ = integrate.quad(
        lambda s: np.exp(textbook_evidence(X, y, s)) * stats.halfcauchy.pdf(s, 0, 2), 0.01, 200
    )
    model = bl.linear(X, y, sigma=bl.HalfCauchy(2), **PRIORS)
    assert model.log_marginal_likelihood() == pytest.approx(np.log(total), abs=1e-4)


@pytest.mark.parametrize(
    "options", [{"prior": bl.Flat()}, {"sigma": bl.Flat()}, {"noise": "laplace"}]
)
def test_no_marginal_likelihood_points_to_loo(options):
    with pytest.raises(bl.InputError, match="loo"):
        bl.linear("y ~ x", D, **options).log_marginal_likelihood()


def test_chosen_ridge_equals_scikit_learns_evidence_maximum():
    X, y = arrays("diabetes")
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean()
    choice = bl.linear(X, y, intercept=False).choose_ridge()
    no_hyperpriors = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    theirs = BayesianRidge(fit_intercept=False, tol=1e-12, **no_hyperpriors).fit(X, y)
    assert choice.penalty == pytest.approx(theirs.lambda_ / theirs.alpha_, rel=1e-5)
    assert choice.sigma == pytest.approx(theirs.alpha_**-0.5, rel=1e-6)


def test_chosen_ridge_beats_its_neighbours_with_an_intercept():
    choice = model_of("stackloss", sigma=3).choose_ridge()

    def evidence(factor):
        prior = bl.Normal(0, choice.prior.sigma * factor)
        options = {"prior": prior, "intercept": bl.Normal(0, 1e4), "sigma": 3}
        return model_of("stackloss", **options).log_marginal_likelihood()

    assert evidence(0.99) < evidence(1) > evidence(1.01)
