"""Every sampler, noise and prior against brute-force integration of the textbook density."""

from functools import partial

import numpy as np
import pytest
from scipy import special, stats

import bayes_linear as bl
from tests.cases import ElasticNet
from tests.inference.samplers import harness

RNG = np.random.default_rng(0)
X = np.linspace(-2, 2, 14)
Y = 1 + 0.4 * X + RNG.standard_t(3, 14)
LABELS = np.array([0, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 1, 1, 1])
COEFFICIENTS = {"Intercept": np.linspace(-4, 6, 121), "x0": np.linspace(-4, 5, 181)}
SIGMA = {"sigma": np.linspace(0.1, 7, 139)}
BASE = {"intercept": bl.Normal(0, 3)}


def horseshoe(slope, scale, slab):
    """The log mass of each cell of slopes, by averaging over draws of the horseshoe's scales."""
    rng = np.random.default_rng(0)
    spike = (scale * rng.standard_cauchy(20_000) * rng.standard_cauchy(20_000)) ** 2
    c2 = slab**2 * stats.invgamma.rvs(2, scale=2, size=20_000, random_state=rng)
    sd = np.sqrt(c2 * spike / (c2 + spike)) / X.std(ddof=1)
    half = np.diff(slope.ravel())[0] / 2
    lower, upper = (special.ndtr(-(np.abs(slope[..., None]) + h) / sd) for h in (half, -half))
    return np.log((upper - lower).mean(axis=-1))


SLOPE_PRIORS = {
    "normal": (bl.Normal(0, 0.5), stats.norm(0, 0.5).logpdf),
    "student": (bl.StudentT(3, 0, 0.3), stats.t(3, 0, 0.3).logpdf),
    "laplace": (bl.Laplace(0, 0.3), stats.laplace(0, 0.3).logpdf),
    "elastic": (ElasticNet(2, 3), lambda b: -2 * np.abs(b) - 1.5 * b**2),
}
NOISES = {"gaussian": stats.norm, "laplace": stats.laplace}


def linear_truth(noise, slope_prior):
    def log_density(a, b, sigma):
        rows = sum(NOISES[noise].logpdf(y, a + b * x, sigma) for x, y in zip(X, Y, strict=True))
        return rows + stats.norm.logpdf(a, 0, 3) + slope_prior(b) - sigma

    return harness.quadrature(log_density, COEFFICIENTS | SIGMA)


def logistic_truth(slope_prior):
    def log_density(a, b):
        rows = sum(
            special.log_expit((2 * y - 1) * (a + b * x)) for x, y in zip(X, LABELS, strict=True)
        )
        return rows + stats.norm.logpdf(a, 0, 3) + slope_prior(b)

    return harness.quadrature(log_density, COEFFICIENTS | {"x0": np.linspace(-4, 9, 261)})


@pytest.mark.slow_for("gaussian-laplace")
@pytest.mark.parametrize(
    ("noise", "prior", "sampler"),
    [
        ("gaussian", "normal", "exact"),
        ("gaussian", "normal", "nuts"),
        pytest.param("gaussian", "student", "nuts", marks=pytest.mark.slow),
        ("gaussian", "laplace", "nuts"),
        pytest.param("gaussian", "elastic", "nuts", marks=pytest.mark.slow),
        pytest.param("laplace", "normal", "nuts", marks=pytest.mark.slow),
        ("laplace", "normal", "tall"),
    ],
)
def test_linear(noise, prior, sampler):
    ours, theirs = SLOPE_PRIORS[prior]
    model = bl.linear(X, Y, noise=noise, prior=ours, sigma=bl.Exponential(1), **BASE)
    fit = model.sample(2000, seed=1, sampler=sampler)
    harness.assert_matches_quadrature(fit, linear_truth(noise, theirs))


@pytest.mark.parametrize("sampler", ["nuts", pytest.param("tall", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_student_noise_with_nu_inferred(sampler):
    def log_density(b, sigma, nu):
        rows = sum(stats.t.logpdf(y, nu, b * x, sigma) for x, y in zip(X, Y, strict=True))
        return rows + stats.norm.logpdf(b) - sigma + stats.gamma.logpdf(nu, 2, scale=10)

    axes = {"x0": COEFFICIENTS["x0"], **SIGMA, "nu": np.arange(0.25, 110, 0.5)}
    options = {"intercept": False, "prior": bl.Normal(0, 1), "sigma": bl.Exponential(1)}
    fit = bl.linear(X, Y, noise="student", **options).sample(2000, seed=1, sampler=sampler)
    harness.assert_matches_quadrature(fit, harness.quadrature(log_density, axes))


@pytest.mark.slow_for("laplace-nuts")
@pytest.mark.parametrize(
    ("prior", "sampler"),
    [("normal", "nuts"), ("laplace", "nuts"), ("normal", "tall"), ("laplace", "tall")],
)
def test_logistic(prior, sampler):
    ours, theirs = SLOPE_PRIORS[prior]
    fit = bl.logistic(X, LABELS, prior=ours, **BASE).sample(2000, seed=1, sampler=sampler)
    harness.assert_matches_quadrature(fit, logistic_truth(theirs))


TRIALS = np.array([3, 5, 1, 8, 2, 4, 6, 2, 3, 7, 1, 5, 4, 2])
COUNTS = np.array([0, 1, 0, 2, 0, 3, 1, 0, 2, 6, 1, 2, 4, 2])
OTHER_FAMILIES = {
    "probit": (
        partial(bl.logistic, X, LABELS, link="probit"),
        lambda k, eta: stats.norm.logcdf((2 * LABELS[k] - 1) * eta),
    ),
    "cloglog": (
        partial(bl.logistic, X, LABELS, link="cloglog"),
        lambda k, eta: (stats.gumbel_l.logcdf if LABELS[k] else stats.gumbel_l.logsf)(eta),
    ),
    "binomial": (
        partial(bl.logistic, X, COUNTS, trials=TRIALS),
        lambda k, eta: stats.binom.logpmf(COUNTS[k], TRIALS[k], special.expit(eta)),
    ),
    "poisson": (
        partial(bl.poisson, X, COUNTS, exposure=TRIALS),
        lambda k, eta: stats.poisson.logpmf(COUNTS[k], TRIALS[k] * np.exp(eta)),
    ),
    "negative binomial": (
        partial(bl.negative_binomial, X, COUNTS, alpha=2),
        lambda k, eta: stats.nbinom.logpmf(COUNTS[k], 2, 2 / (2 + np.exp(eta))),
    ),
}


@pytest.mark.slow_for(r"^(?!poisson).*nuts")
@pytest.mark.parametrize("sampler", ["nuts", "tall"])
@pytest.mark.parametrize("family", OTHER_FAMILIES)
def test_links_and_counts(family, sampler):
    (make, row), (ours, theirs) = OTHER_FAMILIES[family], SLOPE_PRIORS["normal"]

    def log_density(a, b):
        rows = sum(row(k, a + b * x) for k, x in enumerate(X))
        return rows + stats.norm.logpdf(a, 0, 3) + theirs(b)

    fit = make(prior=ours, **BASE).sample(2000, seed=1, sampler=sampler)
    axes = dict.fromkeys(COEFFICIENTS, np.linspace(-3, 3, 401))
    harness.assert_matches_quadrature(fit, harness.quadrature(log_density, axes))


@pytest.mark.slow
def test_negative_binomial_with_alpha_inferred():
    def log_density(a, b, alpha):
        means = (np.exp(a + b * x) for x in X)
        pairs = zip(COUNTS, means, strict=True)
        rows = sum(stats.nbinom.logpmf(y, alpha, alpha / (alpha + mean)) for y, mean in pairs)
        return rows + stats.norm.logpdf(a, 0, 3) + stats.norm.logpdf(b, 0, 0.5) - alpha

    axes = dict.fromkeys(COEFFICIENTS, np.linspace(-3, 3.5, 101))
    axes["alpha"] = np.arange(0.025, 13, 0.05)
    model = bl.negative_binomial(
        X, COUNTS, alpha=bl.Exponential(1), prior=bl.Normal(0, 0.5), **BASE
    )
    harness.assert_matches_quadrature(
        model.sample(2000, seed=1), harness.quadrature(log_density, axes)
    )


@pytest.mark.slow
def test_linear_horseshoe():
    def slope_prior(b):
        scales = SIGMA["sigma"][::6] / np.sqrt(14)
        coarse = np.array([horseshoe(b.ravel(), scale, 2.5 * Y.std(ddof=1)) for scale in scales])
        logs = np.log(SIGMA["sigma"])
        return np.array([np.interp(logs, logs[::6], column) for column in coarse.T])

    model = bl.linear(X, Y, prior=bl.Horseshoe(), sigma=bl.Exponential(1), **BASE)
    fit = model.sample(2000, seed=1)
    harness.assert_matches_quadrature(fit, linear_truth("gaussian", slope_prior))


@pytest.mark.slow
def test_logistic_horseshoe():
    fit = bl.logistic(X, LABELS, prior=bl.Horseshoe(), **BASE).sample(2000, seed=1)
    truth = logistic_truth(lambda b: horseshoe(b, 2 / np.sqrt(14), 2.5))
    harness.assert_matches_quadrature(fit, truth)


@pytest.mark.parametrize(("shift", "stretch"), [(0.2, 1), (0, 0.85)])
def test_the_harness_catches_a_wrong_sampler(shift, stretch):
    ours, theirs = SLOPE_PRIORS["normal"]
    model = bl.linear(X, Y, prior=ours, sigma=bl.Exponential(1), **BASE)
    draws = harness.draws_of(model.sample(2000, seed=1, sampler="exact"), "x0")
    wrong = draws.mean() + stretch * (draws - draws.mean()) + shift * draws.std()
    errors = harness.errors_against_quadrature(wrong, *linear_truth("gaussian", theirs)["x0"])
    assert errors.max() > harness.LIMIT
