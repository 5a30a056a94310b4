from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import bayes_linear as bl
from bayes_linear.model.priors import Gamma
from tests.cases import D, ElasticNet


@dataclass(frozen=True)
class Logistic(bl.Prior):
    mu: float
    s: float

    def rho(self, beta, xp):
        return 2 * xp.logaddexp((beta - self.mu) / (2 * self.s), (self.mu - beta) / (2 * self.s))


PAIRS = [
    (bl.Normal(1, 2), stats.norm(1, 2)),
    (bl.StudentT(3, 1, 2), stats.t(3, 1, 2)),
    (bl.Laplace(1, 2), stats.laplace(1, 2)),
    (ElasticNet(l1=1e4, l2=0), stats.laplace(0, 1e-4)),
    (ElasticNet(l1=0, l2=1e-6), stats.norm(0, 1e3)),
    (Logistic(1, 2), stats.logistic(1, 2)),
    (bl.Exponential(2), stats.expon(0, 0.5)),
    (bl.HalfNormal(2), stats.halfnorm(0, 2)),
    (bl.HalfCauchy(2), stats.halfcauchy(0, 2)),
    (bl.HalfStudentT(1, 2), stats.halfcauchy(0, 2)),
    (Gamma(2, 0.1), stats.gamma(2, 0, 10)),
]


@pytest.mark.parametrize(("prior", "truth"), PAIRS, ids=[str(prior) for prior, _ in PAIRS])
class TestAgainstSciPy:
    def test_density(self, prior, truth):
        x = truth.ppf([0.01, 0.3, 0.8, 0.999])
        np.testing.assert_allclose(prior.log_density(x), truth.logpdf(x), rtol=1e-9)

    def test_gradient(self, prior, truth):
        x, h = truth.ppf([0.1, 0.3, 0.8]), 1e-6 * truth.ppf(0.8)
        corner = prior.kink * np.sign(x - prior.location) if isinstance(prior, bl.Prior) else 0
        slope = (truth.logpdf(x - h) - truth.logpdf(x + h)) / (2 * h)
        np.testing.assert_allclose(prior.gradient(x) + corner, slope, rtol=1e-6)

    def test_draws(self, prior, truth):
        assert stats.kstest(prior.draw(np.random.default_rng(0), 20_000), truth.cdf).pvalue > 1e-4


def test_a_smooth_regulariser_has_no_corner():
    assert Logistic(1, 2).kink == 0
    assert ElasticNet(l1=3, l2=5).kink == pytest.approx(3, rel=1e-9)


def test_extending_a_built_in_prior_is_refused_and_not_ignored():
    class Quartic(bl.Normal):
        def rho(self, beta, xp):
            return beta**4

    with pytest.raises(bl.InputError, match="Extend Prior"):
        bl.linear("y ~ x", D, prior=Quartic())


def test_a_regulariser_that_is_no_distribution_is_refused():
    with pytest.raises(bl.InputError, match="finite integral"):
        bl.linear("y ~ x", D, prior=ElasticNet(0, 0)).closed_form()


@pytest.mark.parametrize(
    "make",
    [
        lambda: bl.Normal(0, -1),
        lambda: bl.Normal(0, 1e200),
        lambda: bl.HalfNormal(1e-200),
        lambda: bl.Normal(np.nan, 1),
        lambda: bl.Laplace(0, [1, 2]),
        lambda: bl.StudentT(0),
        lambda: bl.Exponential("1"),
        lambda: bl.Horseshoe(0),
        lambda: bl.StudentNoise(nu=-1),
    ],
)
def test_bad_numbers_are_refused(make):
    with pytest.raises(bl.InputError, match=r"must be|too extreme"):
        make()
