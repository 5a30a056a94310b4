"""The tall sampler where it reads every row: against HMC, and where it must stand aside."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayes_linear as bl
from bayes_linear.inference.samplers.tall import gaussian
from tests.inference.samplers import harness

RNG, N = np.random.default_rng(0), 4000
X = RNG.normal(1, 1, (N, 2))
ETA = X @ [0.5, -0.3]
GRADE = np.digitize(ETA + RNG.logistic(size=N), [-1, 1])
MODELS = {
    "student": partial(bl.linear, X, ETA + RNG.standard_t(4, N), noise="student"),
    "student, normal data": partial(bl.linear, X, ETA + RNG.normal(size=N), noise="student"),
    "laplace": partial(bl.linear, X, ETA + RNG.laplace(size=N), noise="laplace"),
    "spread": partial(bl.linear, X, ETA + np.exp(ETA) * RNG.normal(size=N), sigma="~ x0 + x1"),
    "counts": partial(bl.negative_binomial, X, RNG.negative_binomial(2, special.expit(-ETA))),
    "ordinal": partial(bl.ordinal, X, GRADE),
    "multinomial": partial(bl.multinomial, X, GRADE),
}


def parameters(fit):
    return np.dstack([harness.draws_of(fit, name) for name in fit.summary().index])


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_against_hmc(name):
    model = MODELS[name]()
    tall, hmc = model.sample(seed=1), model.sample(seed=1, sampler="hmc")
    assert tall.sampler == "tall"
    harness.assert_same_distribution(parameters(tall), parameters(hmc))


@pytest.mark.parametrize("name", MODELS)
def test_its_gradient_is_that_of_its_density(name):
    fitted = gaussian.fit(MODELS[name]()._problem)
    z, steps = np.full((1, len(fitted.mean)), 0.7), 1e-4 * np.eye(len(fitted.mean))
    slopes = (fitted.log_posterior(z + steps) - fitted.log_posterior(z - steps)) / 2e-4
    assert_allclose(fitted.gradient(z)[0], slopes, atol=1e-3)


@pytest.mark.filterwarnings("ignore:Separation")
def test_a_long_tail_is_noticed():
    rare = (np.arange(N) < 12) & (GRADE != 2)
    model = bl.multinomial(np.column_stack([X, rare]), GRADE)
    fitted = gaussian.fit(model._problem)
    assert fitted is None or gaussian.has_long_tail(fitted)
    assert not gaussian.has_long_tail(gaussian.fit(MODELS["multinomial"]()._problem))


def test_many_terms_are_weighed_on_every_row():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 60))
    fit = bl.logistic(X, rng.logistic(size=N) < X.sum(axis=1) / 8).sample(seed=1)
    assert fit.idata["sample_stats"]["rows_touched"].min() >= N
    assert fit.check().ok


@pytest.mark.parametrize("alpha", [25, 1e9])
def test_nearly_poisson_counts_keep_to_it(alpha):
    rng = np.random.default_rng(0)
    y = rng.poisson(rng.gamma(alpha, 2 / alpha, N))
    fit = bl.negative_binomial("y ~ 1", {"y": y}, intercept=bl.Flat()).sample(seed=1)

    def log_density(mu, log_alpha):
        a, counts = np.exp(log_alpha), enumerate(np.bincount(y))
        rising = np.cumsum([np.log1p(max(k - 1, 0) / a) for k in range(y.max() + 1)], axis=0)
        rows = sum(n * (rising[k] + k * mu - (a + k) * np.log1p(np.exp(mu) / a)) for k, n in counts)
        return rows - a**-0.5 - log_alpha / 2

    axes = {"Intercept": np.linspace(0.62, 0.76, 141), "alpha": np.linspace(1.5, 32, 1500)}
    marginals, draws = harness.quadrature(log_density, axes), harness.draws_of(fit, "alpha")
    assert fit.sampler == "tall"
    assert (
        harness.errors_against_quadrature(np.log(draws), *marginals.pop("alpha")).max()
        < harness.LIMIT
    )
    harness.assert_matches_quadrature(fit, marginals)
