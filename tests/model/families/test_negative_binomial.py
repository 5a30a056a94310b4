"""What is particular to the negative binomial's alpha."""

import numpy as np
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.model.families.negative_binomial import NegativeBinomial
from bayes_linear.model.priors import InverseRootExponential
from tests.cases import FLAT_COEFFICIENTS
from tests.model.families.cases import study_of
from tests.model.families.particulars import assert_modes_are
from tests.model.families.test_formulas import ETA, slope

STUDY = study_of("negative binomial")
DATA = STUDY.data


def test_flat_modes_are_statsmodels():
    theirs = smf.negativebinomial("y ~ x + g", DATA, exposure=DATA.years)
    fit = theirs.fit(theirs.fit(disp=0).params, method="newton", disp=0)
    expected = fit.params.to_dict() | {"alpha": 1 / fit.params["alpha"]}
    assert_modes_are(STUDY.build(alpha=bl.Flat(), **FLAT_COEFFICIENTS), expected, fit.llf)


@pytest.mark.parametrize("alpha", [0.05, 3, 900, 1100, 1e5])
def test_the_score_in_alpha(alpha):
    family, y, eta = NegativeBinomial(), np.array([0.0, 1, 7, 2500]), np.array([0.0, 1, 2, 7.8])

    def theirs(log):
        return stats.nbinom.logpmf(y, np.exp(log), special.expit(log - eta))

    score = family.parameter_score("alpha", y, eta, alpha=alpha)
    assert_allclose(score, slope(theirs, np.log(alpha), 0.01), rtol=1e-6, atol=1e-7)
    assert_allclose(family.log_likelihood(y, eta, alpha=alpha), theirs(np.log(alpha)), atol=1e-8)


def test_a_huge_alpha_is_the_poisson():
    y = np.arange(14.0)
    found = NegativeBinomial().log_likelihood(y, ETA, alpha=1e15)
    assert_allclose(found, stats.poisson.logpmf(y, np.exp(ETA)), atol=1e-9)


def test_the_default_prior_of_alpha():
    prior, x = InverseRootExponential(2), np.geomspace(0.01, 1e6, 9)
    theirs = stats.invweibull(0.5, scale=4)
    assert_allclose(prior.log_density(x), theirs.logpdf(x))
    assert_allclose(x * prior.gradient(x), -slope(lambda u: theirs.logpdf(np.exp(u)), np.log(x)))
    graph = pm.logp(prior.pymc_class().dist(lam=2.0), x)
    assert_allclose(graph.eval(mode="FAST_COMPILE"), theirs.logpdf(x))
    assert stats.kstest(prior.draw(np.random.default_rng(0), 2000), theirs.cdf).pvalue > 1e-4


@pytest.mark.slow
def test_the_default_alpha_has_room_for_poisson_counts():
    poisson = study_of("poisson")
    fit = STUDY.build(poisson.data).sample(seed=1)
    ours, narrow = fit.summary(), poisson.fit.summary()
    assert ours.loc["alpha", "lower"] > 10
    assert ours.loc["x", "sd"] == pytest.approx(narrow.loc["x", "sd"], rel=0.1)
    assert fit.check().ok


def test_a_flat_alpha_has_no_posterior_and_may_have_no_mode():
    with pytest.raises(bl.InputError, match="no posterior"):
        STUDY.build(alpha=bl.Flat()).sample()
    with pytest.raises(bl.InputError, match="alpha goes to infinity"):
        bl.negative_binomial("y ~ 1", {"y": [3, 4, 5] * 9}, alpha=bl.Flat()).closed_form()


def test_it_has_an_r2_and_no_odds_ratios():
    assert 0 < STUDY.fit.r2()["mean"] < 1
    with pytest.raises(bl.InputError, match="logit link"):
        STUDY.fit.odds_ratios()


def test_a_predictor_called_alpha_is_kept_apart():
    model = bl.negative_binomial("y ~ alpha", DATA.rename(columns={"x": "alpha"}))
    assert list(model.closed_form().parameters.index) == ["Intercept", "`alpha`", "alpha"]


@pytest.mark.parametrize(
    ("alpha", "message"), [(bl.Normal(), "positive number"), (0, "greater than 0")]
)
def test_a_bad_alpha_is_named(alpha, message):
    with pytest.raises(bl.InputError, match=message):
        STUDY.build(alpha=alpha)
