"""The formulas of events and counts against SciPy's distribution, PyMC's, and differences."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bayes_linear.model.evaluation import log_likelihood_in_eta
from bayes_linear.model.families.binomial import Bernoulli, Binomial
from bayes_linear.model.families.negative_binomial import NegativeBinomial
from bayes_linear.model.families.poisson import Poisson

INVERSE = {"logit": special.expit, "probit": special.ndtr, "cloglog": stats.gumbel_l.cdf}
ETA = np.linspace(-4, 2.5, 14)
CASES = {"poisson": (Poisson(), {}, 9, lambda eta: stats.poisson(np.exp(eta)))}
for link, F in INVERSE.items():
    CASES[link] = Bernoulli(link), {}, 1, lambda eta, F=F: stats.bernoulli(F(eta))
    trials = {"trials": np.full(14, 6.0)}
    CASES[f"{link}, 6"] = Binomial(link), trials, 6, lambda eta, F=F: stats.binom(6, F(eta))
for a in (0.3, 40.0, 2e4):
    CASES[f"alpha {a:g}"] = (
        NegativeBinomial(a),
        {"alpha": a},
        9,
        lambda eta, a=a: stats.nbinom(a, a / (a + np.exp(eta))),
    )
EACH = pytest.mark.parametrize(("family", "given", "most", "theirs"), CASES.values(), ids=CASES)


def slope(f, x, h=1e-3):
    return (8 * (f(x + h) - f(x - h)) - f(x + 2 * h) + f(x - 2 * h)) / (12 * h)


@EACH
def test_density_moments_and_derivatives(family, given, most, theirs):
    y, size = np.arange(14.0) % (most + 1), given.get("trials", 1)
    own = {name: given[name] for name in family.parameters}
    assert_allclose(family.log_likelihood(y, ETA, **given), theirs(ETA).logpmf(y), atol=1e-9)
    assert_allclose(size * family.mean(ETA, **own), theirs(ETA).mean(), rtol=1e-8)
    assert_allclose(size * family.variance(ETA, **own), theirs(ETA).var(), rtol=1e-8)
    assert_allclose(family.mean_slope(ETA, **own), slope(family.mean, ETA), rtol=1e-7)
    score, weight = family.derivatives(y, ETA, **given)
    assert_allclose(
        score, slope(lambda e: log_likelihood_in_eta(family)(y, e, **given), ETA), atol=1e-8
    )
    assert_allclose(weight, -slope(lambda e: family.derivatives(y, e, **given)[0], ETA), atol=1e-8)
    drawn = family.draw(np.random.default_rng(0), np.tile(ETA[6:], (4000, 1)), **{
        name: x[6:] if np.ndim(x) else x for name, x in given.items()
    })  # fmt: skip
    error = theirs(ETA[6:]).std() / np.sqrt(4000)
    assert (np.abs(drawn.mean(axis=0) - theirs(ETA[6:]).mean()) < 4.5 * error).all()


@EACH
def test_the_pymc_form(family, given, most, theirs):
    y, eta = np.arange(14) % (most + 1), pt.dvector()
    distribution, arguments = family.pymc(eta, **given)
    graph = pm.logp(distribution.dist(**arguments), y)
    assert_allclose(graph.eval({eta: ETA}, mode="FAST_COMPILE"), theirs(ETA).logpmf(y), atol=1e-7)


@EACH
@pytest.mark.parametrize("reach", [0.0, 0.3, 2.0])
def test_the_third_derivative_is_within_its_bound(family, given, most, theirs, reach):
    given, eta = {name: np.ravel(x)[0] for name, x in given.items()}, np.linspace(-12, 12, 2401)
    for y in {0.0, 1.0, float(most)}:
        bound = family.third_derivative(y, eta, reach, **given)
        for shift in np.linspace(-reach, reach, 9):
            third = slope(lambda e, y=y: family.derivatives(y, e, **given)[1], eta + shift)
            assert (np.abs(third) <= bound * (1 + 1e-7) + 1e-9).all()
        assert (family.third_derivative(y, eta, reach + 1, **given) <= bound * np.e * 1.0001).all()
