"""Every family's formulas against SciPy's distribution, PyMC's, and differences."""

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
from bayes_linear.model.priors import InverseRootExponential
from bayes_linear.pymc_model import kernels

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
def test_both_pymc_forms(family, given, most, theirs):
    y, eta = np.arange(14.0) % (most + 1), pt.dvector()
    distribution, arguments = family.pymc(eta, **given)
    plain = pm.logp(distribution.dist(**arguments), y.astype(int))
    tensors = {name: pt.as_tensor(np.float64(x)) for name, x in given.items()}
    fast = family.pymc_logp(pt.as_tensor(y), eta, kernels, **tensors)
    plain, fast, moved = (
        graph.eval({eta: at}, mode="FAST_COMPILE")
        for graph, at in ((plain, ETA), (fast, ETA), (fast, ETA - 1))
    )
    assert_allclose(plain, theirs(ETA).logpmf(y), atol=1e-7)
    assert_allclose(fast - moved, plain - theirs(ETA - 1).logpmf(y), atol=1e-7)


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


@pytest.mark.parametrize(
    ("link", "expected"), [("logit", -40), ("probit", -804.608442), ("cloglog", -40)]
)
def test_far_tails_are_finite(link, expected):
    family, eta = Bernoulli(link), pt.dvector()
    assert family.log_likelihood(1.0, np.array(-40.0)) == pytest.approx(expected)
    y, far = np.tile([0.0, 1], 4), np.repeat([-900.0, -40, 40, 900], 2)
    assert np.isfinite([family.log_likelihood(y, far), *family.derivatives(y, far)]).all()
    graph = family.pymc_logp(pt.as_tensor(y), eta, kernels)
    with np.errstate(all="ignore"):
        value, gradient = (
            g.eval({eta: far}, mode="FAST_COMPILE") for g in (graph, pt.grad(graph.sum(), eta))
        )
    assert_allclose(value, family.log_likelihood(y, far), atol=1e-12)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("alpha", [0.05, 3, 900, 1100, 1e5])
def test_the_score_and_the_graph_in_alpha(alpha):
    family, y, eta = NegativeBinomial(), np.array([0.0, 1, 7, 2500]), np.array([0.0, 1, 2, 7.8])

    def theirs(log):
        return stats.nbinom.logpmf(y, np.exp(log), special.expit(log - eta))

    score = family.parameter_score("alpha", y, eta, alpha=alpha)
    assert_allclose(score, slope(theirs, np.log(alpha), 0.01), rtol=1e-6, atol=1e-7)
    graph = family.pymc_logp(*map(pt.as_tensor, (y, eta)), kernels, alpha=np.float64(alpha))
    graph += family.pymc_without_eta(pt.as_tensor(y), kernels, alpha=np.float64(alpha))
    assert_allclose(graph.eval(mode="FAST_COMPILE"), theirs(np.log(alpha)), atol=1e-8)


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


@pytest.mark.parametrize("size", [0.05, 3, 400, 1e9])
@pytest.mark.parametrize("alpha", [None, 0.4, 1e13])
def test_intervals_of_counts_invert_the_mixture_over_all_draws(size, alpha):
    rng = np.random.default_rng(0)
    eta = np.log(size) + rng.normal(0, [[1e-6], [0.3]], (2, 4000))
    if alpha is None:
        found, theirs = Poisson().quantiles([0.05, 0.95], eta), stats.poisson(np.exp(eta))
    else:
        alpha = alpha * rng.lognormal(0, 0.1, 4000)
        found = NegativeBinomial().quantiles([0.05, 0.95], eta, alpha=alpha)
        theirs = stats.nbinom(alpha, alpha / (alpha + np.exp(eta)))
    for p, k in zip([0.05, 0.95], found, strict=True):
        below, at = (theirs.cdf(k[:, None] - step).mean(axis=1) for step in (1, 0))
        assert (k % 1 == 0).all()
        # A node stands for 1/256 of the draws.
        assert (below < p + 1 / 256).all() and (at > p - 1 / 256).all()
