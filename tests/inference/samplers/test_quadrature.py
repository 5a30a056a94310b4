"""Every sampler, noise and prior against brute-force integration of the textbook density."""

from functools import partial

import numpy as np
import pytest
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.model.priors import Gamma, InverseRootExponential
from bayes_linear.model.problem import stated_priors
from tests.cases import ElasticNet, wide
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


@pytest.mark.slow_for("nuts")
@pytest.mark.parametrize(
    ("noise", "prior", "sampler"),
    [
        ("gaussian", "normal", "exact"),
        *(("gaussian", prior, "hmc") for prior in SLOPE_PRIORS),
        *(("gaussian", prior, "nuts") for prior in SLOPE_PRIORS),
        *(("laplace", "normal", sampler) for sampler in ("hmc", "tall", "nuts")),
    ],
)
def test_linear(noise, prior, sampler):
    ours, theirs = SLOPE_PRIORS[prior]
    model = bl.linear(X, Y, noise=noise, prior=ours, sigma=bl.Exponential(1), **BASE)
    fit = model.sample(2000, seed=1, sampler=sampler)
    harness.assert_matches_quadrature(fit, linear_truth(noise, theirs))


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["hmc", "tall", "nuts"])
def test_student_noise_with_nu_inferred(sampler):
    def log_density(b, sigma, nu):
        rows = sum(stats.t.logpdf(y, nu, b * x, sigma) for x, y in zip(X, Y, strict=True))
        return rows + stats.norm.logpdf(b) - sigma + stats.gamma.logpdf(nu, 2, scale=10)

    axes = {"x0": COEFFICIENTS["x0"], **SIGMA, "nu": np.arange(0.25, 110, 0.5)}
    options = {"intercept": False, "prior": bl.Normal(0, 1), "sigma": bl.Exponential(1)}
    fit = bl.linear(X, Y, noise="student", **options).sample(2000, seed=1, sampler=sampler)
    harness.assert_matches_quadrature(fit, harness.quadrature(log_density, axes))


@pytest.mark.slow_for("nuts")
@pytest.mark.parametrize("sampler", ["hmc", "tall", "nuts"])
@pytest.mark.parametrize("prior", ["normal", "laplace"])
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


@pytest.mark.slow_for("nuts")
@pytest.mark.parametrize("sampler", ["hmc", "tall", "nuts"])
@pytest.mark.parametrize("family", OTHER_FAMILIES)
def test_links_and_counts(family, sampler):
    (make, row), (ours, theirs) = OTHER_FAMILIES[family], SLOPE_PRIORS["normal"]

    def log_density(a, b):
        rows = sum(row(k, a + b * x) for k, x in enumerate(X))
        return rows + stats.norm.logpdf(a, 0, 3) + theirs(b)

    fit = make(prior=ours, **BASE).sample(2000, seed=1, sampler=sampler)
    axes = dict.fromkeys(COEFFICIENTS, np.linspace(-3, 3, 401))
    harness.assert_matches_quadrature(fit, harness.quadrature(log_density, axes))


TIMES = COUNTS + 0.5 + X / 9
GRADES = COUNTS.clip(0, 2)
ENDED = COUNTS != 2
TABLE = {"x": X, "y": Y, "count": COUNTS, "time": TIMES, "grade": GRADES, "ended": ENDED}
TABLE |= {"share": (COUNTS + 1) / 8, "floored": Y.clip(0.5), "positive": X > 0}
TABLE |= {"steady": COUNTS.clip(1, 3)}
UNIT = bl.Exponential(1)


def ordinal_row(k, b, low, high):
    below = [0, special.expit(low - b * X[k]), special.expit(high - b * X[k]), 1]
    return np.log(np.maximum(below[GRADES[k] + 1] - below[GRADES[k]], 1e-300))


def weibull_row(k, a, b, sigma):
    z = (np.log(TIMES[k]) - a - b * X[k]) / sigma
    return ENDED[k] * (z - np.log(sigma)) - np.exp(z.clip(max=300))


def hazards_row(k, a, b, slope):
    """So few events have one Weibull piece, in log time about the median event and over its sd."""
    logs = np.log(TIMES[ENDED])
    centre, spread = np.quantile(logs, 0.5, method="inverted_cdf"), logs.std() * 6**0.5 / np.pi
    log_H = a + b * X[k] + slope * (np.log(TIMES[k]) - centre) / spread
    return ENDED[k] * (log_H + np.log(slope)) - np.exp(log_H.clip(max=300))


def hurdle_row(k, a, b, zero):
    if not COUNTS[k]:
        return special.log_expit(zero)
    mean = np.exp(a + b * X[k])
    above = stats.poisson.logpmf(COUNTS[k], mean) - np.log(-np.expm1(-mean))
    return special.log_expit(-zero) + above


def inflated_row(k, a, b, zero):
    counted = special.log_expit(-zero) + stats.poisson.logpmf(COUNTS[k], np.exp(a + b * X[k]))
    return counted if COUNTS[k] else np.logaddexp(counted, special.log_expit(zero))


def censored_row(k, a, b, sigma):
    noise = stats.norm(a + b * X[k], sigma)
    return noise.logcdf(0.5) if Y[k] < 0.5 else noise.logpdf(Y[k])


def nearly_poisson_row(k, a, alpha):
    """Counts that vary less than a Poisson's leave α its prior's long tail."""
    y = TABLE["steady"][k]
    rising = sum(np.log1p(j / alpha) for j in range(y))
    return rising + y * a - (alpha + y) * np.log1p(np.exp(a) / alpha)


def beta_row(k, a, b, precision):
    mean = special.expit(a + b * X[k])
    return stats.beta.logpdf(TABLE["share"][k], mean * precision, (1 - mean) * precision)


# The constructor, its formula and options, and row k's log likelihood in the model's parameters.
SMALL_MODELS = {
    "gamma": (
        (bl.gamma, "time ~ x", {}),
        lambda k, a, b, shape: stats.gamma.logpdf(
            TIMES[k], shape, scale=np.exp(a + b * X[k]) / shape
        ),
    ),
    "beta": ((bl.beta, "share ~ x", {}), beta_row),
    "ordinal": ((bl.ordinal, "grade ~ x", {}), ordinal_row),
    "multinomial": (
        (bl.multinomial, "grade ~ 1", {}),
        lambda k, a, b: (0, a, b)[GRADES[k]] - np.log(1 + np.exp(a) + np.exp(b)),
    ),
    "weibull": (
        (bl.survival, "time ~ x", {"event": "ended", "distribution": "weibull"}),
        weibull_row,
    ),
    "flexible baseline": ((bl.survival, "time ~ x", {"event": "ended"}), hazards_row),
    "hurdle": ((bl.poisson, "count ~ x", {"hurdle": "~ 1"}), hurdle_row),
    "few excess zeros": ((bl.poisson, "count ~ x", {"zero_inflation": "~ 1"}), inflated_row),
    "alpha": (
        (bl.negative_binomial, "count ~ x", {"alpha": UNIT}),
        lambda k, a, b, alpha: stats.nbinom.logpmf(
            COUNTS[k], alpha, alpha / (alpha + np.exp(a + b * X[k]))
        ),
    ),
    "nearly Poisson": ((bl.negative_binomial, "steady ~ 1", {}), nearly_poisson_row),
    "varying noise": (
        (bl.linear, "y ~ 1", {"sigma": "~ x"}),
        lambda k, a, c, d: stats.norm.logpdf(Y[k], a, np.exp(c + d * X[k])),
    ),
    "censored": ((bl.linear, "floored ~ x", {"censored": (0.5, None)}), censored_row),
    "student": (
        (bl.linear, "y ~ 1", {"noise": "student"}),
        lambda k, a, sigma, nu: stats.t.logpdf(Y[k], nu, a, sigma),
    ),
    "bounded": (
        (bl.linear, "y ~ x", {"prior": bl.Truncated(bl.Normal(-1, 0.5), 0)}),
        lambda k, a, b, sigma: stats.norm.logpdf(Y[k], a + b * X[k], sigma),
    ),
    "separated": (
        (bl.logistic, "positive ~ x", {}),
        lambda k, a, b: special.log_expit(np.sign(X[k]) * (a + b * X[k])),
    ),
}


def log_prior(prior, value):
    """Up to a constant, and within any bounds."""
    prior = prior.unbounded if isinstance(prior, bl.Truncated) else prior
    if isinstance(prior, bl.Normal):
        return stats.norm.logpdf(value, prior.mu, prior.sigma)
    if isinstance(prior, bl.Exponential):
        return -prior.lam * value
    if isinstance(prior, Gamma):
        return stats.gamma.logpdf(value, prior.alpha, scale=1 / prior.beta)
    assert isinstance(prior, InverseRootExponential)
    return -prior.lam * value**-0.5 - 1.5 * np.log(value)


def assert_hmc_integrates(model, log_likelihood):
    """Positive parameters are compared in their logarithms.

    The draws only suggest the grid's ends. `quadrature` refuses a grid that misses any mass.
    """
    fit = model.sample(2000, seed=1, sampler="hmc")
    assert fit.diagnostics.ok, fit.diagnostics
    priors, draws, axes = stated_priors(model._problem), {}, {}
    logged = {
        name: not isinstance(prior, bl.Normal) or name == "baseline: slope"
        for name, prior in priors.items()
    }
    for name in priors:
        draws[name] = (np.log if logged[name] else np.array)(harness.draws_of(fit, name))
        margin = np.ptp(draws[name]) / 5
        points = 70 if len(priors) > 2 else 300
        axes[name] = np.linspace(draws[name].min() - margin, draws[name].max() + margin, points)

    def log_density(*grids):
        values, total = [], 0
        for name, grid in zip(priors, grids, strict=True):
            values.append(np.exp(grid) if logged[name] else grid)
            total = total + log_prior(priors[name], values[-1]) + (grid if logged[name] else 0)
        return total + log_likelihood(*values)

    for name, marginal in harness.quadrature(log_density, axes).items():
        errors = harness.errors_against_quadrature(draws[name], *marginal)
        assert errors.max() < harness.LIMIT, (name, errors)


@pytest.mark.filterwarnings("ignore:Separation")
@pytest.mark.parametrize("name", SMALL_MODELS)
def test_hmc_on_few_rows_of_each_family(name):
    (make, formula, options), row = SMALL_MODELS[name]
    model = make(formula, TABLE, center=False, **options)
    assert_hmc_integrates(model, lambda *values: sum(row(k, *values) for k in range(len(X))))


def test_hmc_follows_the_funnel_of_more_columns_than_rows():
    X, y = wide()
    model = bl.linear(X, y, prior=bl.Normal(0, 0.3), intercept=False, sigma=UNIT)
    fit = model.sample(2000, seed=1, sampler="hmc")
    variances, axes = np.linalg.eigh(0.3**2 * X @ X.T)

    def log_density(log_sigma):
        sd = np.sqrt(variances + np.exp(2 * log_sigma[:, None]))
        return stats.norm.logpdf(y @ axes, 0, sd).sum(axis=1) - np.exp(log_sigma) + log_sigma

    truth = harness.quadrature(log_density, {"sigma": np.linspace(-16, 2, 2000)})["sigma"]
    errors = harness.errors_against_quadrature(np.log(harness.draws_of(fit, "sigma")), *truth)
    assert fit.diagnostics.ok and errors.max() < harness.LIMIT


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
