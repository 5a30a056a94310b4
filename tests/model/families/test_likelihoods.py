"""Censored responses, amounts, shares and zeros against SciPy, PyMC and differences."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from bayes_linear.model.evaluation import HasCurvature, log_likelihood_in_eta
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.families.beta import Beta
from bayes_linear.model.families.censored import Censored
from bayes_linear.model.families.gamma import GammaFamily
from bayes_linear.model.families.hurdle import hurdle_of
from bayes_linear.model.families.negative_binomial import NegativeBinomial
from bayes_linear.model.families.poisson import Poisson
from bayes_linear.model.families.survival.accelerated_time import AcceleratedTime
from bayes_linear.model.families.zero_inflated import ZeroInflated
from benchmarks import outcomes
from benchmarks.outcomes import Limited, WithZeros
from tests.model.families.test_formulas import slope

N = 12
ETA, ZETA = np.linspace(-2, 2.5, N), np.linspace(1.5, -2, N)
SIZES, COUNTS = np.geomspace(0.2, 9, N)[np.arange(N) * 5 % N], np.arange(N) * 2.0 % 5
EVENT, ENTRY = 1.0 * (np.arange(N) % 3 > 0), SIZES * (np.arange(N) % 2) / 3
LIMITS = {"lower": np.full(N, 0.5), "upper": np.linspace(2, 6, N)}


def zeros(kind, base, other, y):
    def theirs(eta, scale):
        return WithZeros(other(eta[0], scale), eta[1], kind is hurdle_of)

    return kind(base), y, {}, theirs


def times(name, late):
    def theirs(eta, sigma):
        upper = np.where(EVENT, np.inf, SIZES)
        return Limited(outcomes.TIMES[name](eta, sigma), upper=upper, entry=ENTRY * late)

    known = {"event": EVENT} | ({"entry": ENTRY} if late else {})
    return AcceleratedTime(name, 0.4, late), SIZES, known, theirs


# The family, y, the columns that come with it, and SciPy's distribution given η and the scale.
CASES = {
    "gamma": (GammaFamily(2.5), SIZES, {}, outcomes.gamma),
    "beta": (Beta(7.0), SIZES / 10, {}, outcomes.beta),
    "censored": (
        Censored(1.3),
        SIZES.clip(*LIMITS.values()),
        LIMITS,
        lambda eta, sigma: Limited(stats.norm(eta, sigma), *LIMITS.values()),
    ),
    "inflated poisson": zeros(ZeroInflated, Poisson(), outcomes.poisson, COUNTS),
    "inflated": zeros(ZeroInflated, NegativeBinomial(1.5), outcomes.negative_binomial, COUNTS),
    "hurdle poisson": zeros(hurdle_of, Poisson(), outcomes.poisson, COUNTS),
    "hurdle": zeros(hurdle_of, NegativeBinomial(1.5), outcomes.negative_binomial, COUNTS),
    "hurdle gamma": zeros(hurdle_of, GammaFamily(2.5), outcomes.gamma, SIZES * EVENT),
    **{f"{name}{', late' * late}": times(name, late) for name in outcomes.TIMES for late in (0, 1)},
}
EACH = pytest.mark.parametrize(("family", "y", "known", "theirs"), CASES.values(), ids=CASES)


def eta_of(family):
    return np.array([ETA, ZETA]) if has_several_outputs(family) else ETA


def scale_of(family):
    return next(iter(family.parameters.values()), None)


def in_each_output(f, eta):
    if eta.ndim == 1:
        return slope(f, eta)
    return np.array([slope(lambda h, e=e: f(eta + h * e[:, None]), 0.0) for e in np.eye(len(eta))])


@EACH
def test_the_density_and_its_derivatives(family, y, known, theirs):
    eta, given = eta_of(family), family.parameters | known

    def log_density(eta, scale=None):
        return theirs(eta, scale or scale_of(family)).logpdf(y)

    assert_allclose(family.log_likelihood(y, eta, **given), log_density(eta), rtol=1e-9)
    score, weight = family.derivatives(y, eta, **given)
    for found in (
        score,
        family.score(y, eta, **given),
        in_each_output(lambda e: log_likelihood_in_eta(family)(y, e, **given), eta),
    ):
        assert_allclose(found, in_each_output(log_density, eta), rtol=1e-6, atol=1e-8)
    exact = family.curvature(y, eta, **given) if isinstance(family, HasCurvature) else weight
    bends = in_each_output(lambda e: family.score(y, e, **given), eta)
    assert_allclose(exact, -bends, rtol=1e-6, atol=1e-8)
    for each in (weight, family.information(y, eta, **given)):
        assert (np.linalg.eigvalsh(each.T) if has_several_outputs(family) else each).min() > -1e-12
    for name, value in family.parameters.items():
        expected = slope(lambda log: log_density(eta, np.exp(log)), np.log(value))
        assert_allclose(family.parameter_score(name, y, eta, **given), expected, 1e-6, 1e-8)


@EACH
def test_the_pymc_form(family, y, known, theirs):
    eta, given = eta_of(family), family.parameters | known
    symbol = pt.tensor(shape=(None,) * eta.ndim)
    distribution, arguments = family.pymc(symbol, **given)
    plain = pm.logp(distribution.dist(**arguments), y.astype(int) if family.support.discrete else y)
    expected = theirs(eta, scale_of(family)).logpdf(y)
    assert_allclose(plain.eval({symbol: eta}, mode="FAST_COMPILE"), expected, rtol=1e-7)


@EACH
def test_moments_and_draws(family, y, known, theirs):
    eta, given = eta_of(family), family.parameters
    distribution = theirs(eta, scale_of(family))
    whole = getattr(distribution, "whole", distribution)
    assert_allclose(family.mean(eta, **given), whole.mean(), rtol=1e-8)
    assert_allclose(family.variance(eta, **given), whole.var(), rtol=1e-7)
    slopes = in_each_output(lambda e: family.mean(e, **given), eta)
    assert_allclose(family.mean_slope(eta, **given), slopes, rtol=1e-7)

    rng, size = np.random.default_rng(0), 3000
    columns = {name: x[:, None] for name, x in known.items()}
    ours = family.draw(rng, eta[..., None].repeat(size, axis=-1), **given, **columns)
    if isinstance(distribution, Limited):  # a draw is not censored
        distribution = Limited(distribution.whole, entry=distribution.entry)
    expected = np.array([distribution.rvs(random_state=rng) for _ in range(size // 6)]).T
    assert stats.ks_2samp(ours, expected, axis=1, method="asymp").pvalue.min() > 1e-5


@pytest.mark.parametrize("name", ["beta", "inflated poisson", "inflated"])
def test_fishers_information_is_the_average_curvature(name):
    family, _, _, theirs = CASES[name]
    eta, given = eta_of(family) / 2, family.parameters
    distribution = theirs(eta, scale_of(family))

    def weighted(y):
        y = np.full(N, y, float)
        with np.errstate(divide="ignore"):
            return np.exp(distribution.logpdf(y)) * family.curvature(y, eta, **given)

    if has_several_outputs(family):
        expected = sum(map(weighted, range(400)))
    else:
        expected = integrate.quad_vec(weighted, 1e-300, 1 - 1e-15, epsrel=1e-8)[0]
    assert_allclose(family.information(np.zeros(N), eta, **given), expected, rtol=1e-6)


@EACH
def test_far_from_the_rows_all_is_finite(family, y, known, theirs):
    given = family.parameters | known
    for far in (-40.0, 40.0):
        eta = np.full_like(eta_of(family), far)
        found = family.log_likelihood(y, eta, **given), *family.derivatives(y, eta, **given)
        assert all(np.isfinite(x).all() for x in found)
        assert np.isfinite(family.draw(np.random.default_rng(0), eta, **family.parameters)).all()
