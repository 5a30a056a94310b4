"""A likelihood that the package has never seen, against quadrature. The contract has the rest."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import bayes_linear as bl
from bayes_linear.api.constructors import model_of
from tests.inference.samplers import harness
from tests.model.families.own import Gamma, Spread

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


@pytest.mark.parametrize("sampler", ["hmc", "tall", "nuts"])
@pytest.mark.slow_for("nuts")
def test_each_sampler_serves_it(fit, sampler):
    drawn = fit.model.sample(2000, seed=1, sampler=sampler)
    harness.assert_matches_quadrature(drawn, harness.quadrature(log_density, AXES))


def test_loo_is_quadrature_without_each_row(fit):
    points = np.ix_(*AXES.values())
    mass = special.softmax(log_density(*points))
    ratios = [np.exp(-rows(*points, x, y)) for x, y in DATA.values]
    means = np.array([(mass * ratio).sum() for ratio in ratios])
    spread = np.sqrt([(mass * ratio**2).sum() for ratio in ratios] / means**2 - 1)
    error = spread / np.sqrt(fit.diagnostics.table["ess_bulk"].min())
    assert (np.abs(fit.loo().elpd_i + np.log(means)) < 4.5 * error).all()


def test_the_check_names_a_scale_whose_draws_are_off(fit):
    wrong = replace(fit, idata=fit.idata.copy(deep=True))
    wrong.idata["posterior"]["shape"].values[:] *= 1.1
    assert set(wrong.check().table.query("status == 'failed'")["term"]) == {"shape"}


@pytest.mark.slow
def test_both_modes(fit):
    slow = optimize.minimize(lambda p: -log_density(*p), [0, 0, 3], method="Nelder-Mead", tol=1e-12)
    for found in (fit.model.closed_form(), fit.model.find_map()):
        assert list(found.parameters.index) == list(fit.summary().index)
        assert_allclose(found.parameters, slow.x, rtol=1e-6)
        assert found.log_density == pytest.approx(-slow.fun)


def test_a_slip_between_its_two_statements_fails_the_check():
    class Slipped(Gamma):
        def pymc(self, eta, shape):
            return super().pymc(eta + 0.01, shape)

    model = model_of(Slipped(4.0), "y ~ x", DATA)
    assert abs(model.find_map().coef - model.closed_form().coef).max() > 0.005


def test_it_has_no_exact_draws_and_cannot_be_saved(fit, tmp_path):
    with pytest.raises(bl.InputError, match="exact"):
        fit.model.sample(sampler="exact")
    with pytest.raises(bl.InputError, match="your own likelihood"):
        fit.save(tmp_path / "fit.nc")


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
    assert fit.effects("z")["mean"].item() == 0
