"""A likelihood that the package has never seen gets the whole workflow, and gets it right."""

from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import bayes_linear as bl
from bayes_linear.api.constructors import model_of
from bayes_linear.model.families.base import Family
from bayes_linear.model.families.outputs import Output
from tests.inference.samplers import harness


@dataclass(frozen=True)
class Gamma(Family):
    """Positive responses with mean exp(η)."""

    shape: Any

    default_priors = MappingProxyType({"shape": bl.Exponential(1)})

    def log_likelihood(self, y, eta, shape):
        scaled = np.log(shape * y) - eta
        return shape * scaled - np.exp(scaled) - special.gammaln(shape) - np.log(y)

    def derivatives(self, y, eta, shape):
        return shape * (y * np.exp(-eta) - 1), shape * y * np.exp(-eta)

    def mean(self, eta, shape):
        return np.exp(eta)

    mean_slope = mean

    def variance(self, eta, shape):
        return np.exp(2 * eta) / shape

    def draw(self, rng, eta, shape):
        return rng.gamma(shape, np.exp(eta) / shape)

    def pymc(self, eta, shape):
        return pm.Gamma, {"alpha": shape, "beta": shape * pm.math.exp(-eta)}


RNG = np.random.default_rng(0)
X = np.linspace(-1, 1, 30)
DATA = pd.DataFrame({"x": X, "y": RNG.gamma(4, np.exp(0.5 + 0.8 * X) / 4)})
AXES = {
    "Intercept": np.linspace(-0.3, 1.3, 65),
    "x": np.linspace(-0.6, 2.2, 71),
    "shape": np.linspace(0.6, 12, 77),
}


def rows(a, b, shape, x, y):
    return stats.gamma.logpdf(y, shape, scale=np.exp(a + b * x) / shape)


def log_density(a, b, shape):
    prior = stats.norm.logpdf(a, 0, 2) + stats.norm.logpdf(b) + stats.expon.logpdf(shape, scale=5)
    return prior + sum(rows(a, b, shape, x, y) for x, y in DATA.values)


@pytest.fixture(scope="module")
def fit():
    family = Gamma(bl.Exponential(0.2))
    return model_of(family, "y ~ x", DATA, bl.Normal(0, 1), bl.Normal(0, 2)).sample(2000, seed=1)


@pytest.fixture(scope="module")
def grid():
    """The parameters on a grid, and the posterior mass at each point."""
    points = np.ix_(*AXES.values())
    return points, special.softmax(log_density(*points))


@pytest.mark.slow
def test_nuts(fit):
    assert fit.sampler == "nuts"
    harness.assert_matches_quadrature(fit, harness.quadrature(log_density, AXES))


@pytest.mark.slow
def test_both_modes(fit):
    slow = optimize.minimize(lambda p: -log_density(*p), [0, 0, 3], method="Nelder-Mead", tol=1e-12)
    for found in (fit.model.closed_form(), fit.model.find_map()):
        assert list(found.parameters.index) == list(fit.summary().index)
        assert_allclose(found.parameters, slow.x, rtol=1e-6)
        assert found.log_density == pytest.approx(-slow.fun)


def test_the_check_passes_and_can_fail(fit):
    check = fit.check()
    assert check.ok and check.complete, check
    wrong = replace(fit, idata=fit.idata.copy(deep=True))
    wrong.idata["posterior"]["shape"].values[:] *= 1.1
    assert set(wrong.check().table.query("status == 'failed'")["term"]) == {"shape"}


def test_a_slip_between_its_two_statements_fails_the_check():
    class Slipped(Gamma):
        def pymc(self, eta, shape):
            return super().pymc(eta + 0.01, shape)

    model = model_of(Slipped(4.0), "y ~ x", DATA)
    assert abs(model.find_map().coef - model.closed_form().coef).max() > 0.005


def test_prediction_and_effects(fit, grid):
    (a, b, shape), mass = grid
    error = 4.5 / np.sqrt(fit.diagnostics.table["ess_bulk"].min())
    mean, found = np.exp(a + 0.7 * b), fit.predict({"x": [0.7]}).iloc[0]
    expected = (mass * mean).sum()
    sd = np.sqrt((mass * (mean - expected) ** 2).sum())
    assert abs(found["mean"] - expected) < error * sd
    assert found["sd"] == pytest.approx(np.sqrt(sd**2 + (mass * mean**2 / shape).sum()), rel=0.02)
    for p, end in ((0.05, "lower"), (0.95, "upper")):
        below = (mass * stats.gamma.cdf(found[end], shape, scale=mean / shape)).sum()
        assert abs(below - p) < error * np.sqrt(0.05 * 0.95)
    effect, slope = fit.effects("x").iloc[0], np.mean([b * np.exp(a + b * x) for x in X], axis=0)
    assert abs(effect["mean"] - (mass * slope).sum()) < error * effect["sd"]


def test_loo_is_quadrature_without_each_row(fit, grid):
    points, mass = grid
    ratios = [np.exp(-rows(*points, x, y)) for x, y in DATA.values]
    means = np.array([(mass * ratio).sum() for ratio in ratios])
    spread = np.sqrt([(mass * ratio**2).sum() for ratio in ratios] / means**2 - 1)
    error = spread / np.sqrt(fit.diagnostics.table["ess_bulk"].min())
    assert (np.abs(fit.loo().elpd_i + np.log(means)) < 4.5 * error).all()


def test_the_tall_sampler_serves_it(fit):
    tall = fit.model.sample(2000, seed=1, sampler="tall")
    harness.assert_matches_quadrature(tall, harness.quadrature(log_density, AXES))


def test_it_has_no_exact_draws_and_cannot_be_saved(fit, tmp_path):
    with pytest.raises(bl.InputError, match="exact"):
        fit.model.sample(sampler="exact")
    with pytest.raises(bl.InputError, match="your own likelihood"):
        fit.save(tmp_path / "fit.nc")


@dataclass(frozen=True)
class Spread(Family):
    """Normal, with one output for the mean and one for the logarithm of the sd."""

    outputs = Output(), Output("spread: ", "spread", intercept=False, auxiliary=True)

    def log_likelihood(self, y, eta):
        return stats.norm.logpdf(y, eta[0], np.exp(eta[1]))

    def derivatives(self, y, eta):
        e, precision = y - eta[0], np.exp(-2 * eta[1])
        score = np.array([e * precision, e**2 * precision - 1])
        return score, np.array([[precision, 0 * e], [0 * e, 0 * e + 2]])

    def mean(self, eta):
        return eta[0]

    def mean_slope(self, eta):
        return np.array([np.ones_like(eta[0]), np.zeros_like(eta[1])])

    def variance(self, eta):
        return np.exp(2 * eta[1])

    def draw(self, rng, eta):
        return rng.normal(eta[0], np.exp(eta[1]))

    def pymc(self, eta):
        return pm.Normal, {"mu": eta[0], "sigma": pm.math.exp(eta[1])}


@pytest.mark.slow
def test_a_linear_predictor_of_two_columns():
    data, prior = DATA.assign(z=np.cos(3 * X)), bl.Normal(0, 1)
    model = model_of(
        Spread(), "y ~ x", data, prior, prior, False, None, prior, sides={"spread": "~ z"}
    )
    fit = model.sample(2000, seed=1)

    def density(a, b, c):
        each = (stats.norm.logpdf(y, a + b * x, np.exp(c * z)) for x, y, z in data.values)
        return sum(each) - (a**2 + b**2 + c**2) / 2

    axes = dict(
        zip(fit.summary().index, np.linspace([0.5, -1, -1.8], [3, 3.5, 1], 90).T, strict=True)
    )
    harness.assert_matches_quadrature(fit, harness.quadrature(density, axes))
    check, summary = fit.check(), fit.summary()
    assert check.ok and check.complete, check
    assert fit.effects("x")["mean"].item() == pytest.approx(summary.loc["x", "mean"])
    assert fit.effects("z")["mean"].item() == 0
    assert fit.predict({"x": [0], "z": [1]})["mean"].item() == pytest.approx(
        summary["mean"].iloc[0]
    )
    assert np.isfinite(fit.model.to_pymc().point_logps()["y"])
