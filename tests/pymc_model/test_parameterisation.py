"""Each tuned model is the plain one in other coordinates."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.pymc_model import kernels
from bayes_linear.pymc_model.choose import for_sampling
from tests.cases import FLAT, ElasticNet, arrays, model_of, wide

MIXED = {"air_flow": bl.Laplace(0, 1), "acid_conc": ElasticNet(1, 2), "water_temp": bl.Flat()}
ROWS = {"weights": np.arange(21) % 3 + 0.5, "offset": np.arange(21) / 10}
MODELS = {
    "reduced": lambda: model_of("diabetes"),
    "reduced, flat": lambda: model_of("diabetes", **FLAT),
    "known sigma": lambda: model_of("stackloss", sigma=3, center=False, **ROWS),
    "conditional": lambda: model_of("stackloss", prior=MIXED, sigma=bl.HalfCauchy(2), **ROWS),
    "conditional, wide": lambda: bl.linear(*wide(8, 12), intercept=False),
    "laplace": lambda: model_of("stackloss", noise="laplace", sigma=bl.HalfStudentT(3, 2), **ROWS),
    "student": lambda: model_of("stackloss", noise="student", intercept=bl.StudentT(3, 0, 20)),
    "logistic": lambda: model_of("breast_cancer", prior=bl.StudentT(3, 0, 1)),
}


def density(tuned):
    """The tuned log density as a function of its free variables in a row."""
    logp = tuned.model().compile_logp(mode="FAST_COMPILE")
    ends = np.cumsum([int(np.prod(shape)) for shape in tuned.free.values()])

    def at(x):
        parts = zip(tuned.free.items(), np.split(x, ends[:-1]), strict=True)
        return logp({name: part.reshape(shape) for (name, shape), part in parts})

    return at


def plain_point(model, plain, theta, scales):
    by_term = dict(zip(model.terms, theta, strict=True))
    point = {f"{name}_log__": np.log(value) for name, value in scales.items()}
    for variable in plain.free_RVs:
        if "intercept" in variable.name:
            point[variable.name] = theta[0]
        elif "slopes" in variable.name:
            (dim,) = plain.named_vars_to_dims[variable.name]
            point[variable.name] = np.array([by_term[term] for term in plain.coords[dim]])
    return point


@pytest.mark.parametrize("name", MODELS)
def test_same_log_density_up_to_a_constant(name):
    model, rng = MODELS[name](), np.random.default_rng(0)
    tuned, plain = for_sampling(model._problem), model.to_pymc()
    tuned_logp, plain_logp = density(tuned), plain.compile_logp(mode="FAST_COMPILE")

    def unconstrained(points):
        theta, scales = tuned.unpack(points, rng)
        return np.column_stack([theta, *map(np.log, scales.values())])

    gaps, step = [], 1e-4 * np.eye(tuned.size)
    for x in rng.standard_normal((5, tuned.size)):
        theta, scales = tuned.unpack(x[None], rng)
        point = plain_point(model, plain, theta[0], {k: v[0] for k, v in scales.items()})
        jacobian = np.linalg.slogdet(unconstrained(x + step) - unconstrained(x - step))[1]
        gaps.append(plain_logp(point) + jacobian - tuned_logp(x))
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("name", ["reduced", "conditional", "laplace", "logistic"])
def test_an_estimates_log_density_is_the_plain_models(name):
    model = MODELS[name]()
    found, plain = model.closed_form(), model.to_pymc()
    theta = model._problem.centring.to_theta(found.coef.to_numpy())
    point = plain_point(model, plain, theta, {"sigma": found.sigma} if found.sigma else {})
    logp = plain.compile_logp(jacobian=False, mode="FAST_COMPILE")
    assert found.log_density == pytest.approx(logp(point), abs=1e-7)


def log_hyperprior(local, tau, c2):
    """Of the logarithms of the horseshoe's scales."""
    cauchy = np.append(local, tau)
    return np.sum(stats.halfcauchy.logpdf(cauchy) + np.log(cauchy)) + np.log(
        c2 * stats.invgamma.pdf(c2, 2, scale=2)
    )


@pytest.mark.parametrize("data", [arrays("stackloss"), wide(8, 12)], ids=["tall", "wide"])
def test_collapsed_horseshoe_is_the_textbook_marginal(data):
    (X, y), rng = data, np.random.default_rng(0)
    n, d = X.shape
    model = bl.linear(X, y, prior=bl.Horseshoe(2), intercept=bl.Flat(), sigma=2)
    tuned = for_sampling(model._problem)
    logp, Z, gaps = density(tuned), stats.zscore(X, ddof=1), []
    for x in rng.standard_normal((4, tuned.size)):
        local, tau, c2 = np.exp(x[1:-2]), np.exp(x[-2]), np.exp(x[-1])
        spike, slab = (local * tau * 2 / (d - 2) * 2 / np.sqrt(n)) ** 2, 2.5**2 * y.var(ddof=1) * c2
        covariance = Z * (slab * spike / (slab + spike)) @ Z.T + 4 * np.eye(n)
        intercept = tuned.unpack(x[None], rng)[0][0, 0]
        marginal = stats.multivariate_normal.logpdf(y - intercept, cov=covariance)
        gaps.append(marginal + log_hyperprior(local, tau, c2) - logp(x))
    assert np.ptp(gaps) < 1e-8


def test_collapsed_horseshoes_supplied_gradient_is_its_derivative():
    tuned = for_sampling(bl.linear(*wide(8, 12), prior=bl.Horseshoe())._problem)
    x, logp = np.random.default_rng(0).standard_normal(tuned.size), density(tuned)
    point = {"z_sigma": x[0], "z_others": x[1:2], "log_local": x[2:-2]}
    point |= {"log_tau": x[-2], "log_c2": x[-1]}
    numerical = [(logp(x + h) - logp(x - h)) / 2e-5 for h in 1e-5 * np.eye(tuned.size)]
    supplied = tuned.model().compile_dlogp(mode="FAST_COMPILE")(point)
    np.testing.assert_allclose(supplied, numerical, atol=1e-6)


def test_compiled_kernels_equal_the_obvious_formulas():
    z, M = pt.dvector(), pt.dmatrix()
    each = kernels.softplus(kernels.vecmat(z, M))
    compiled = pytensor.function([z, M], [each, pytensor.grad(each.sum(), z)], mode="NUMBA")
    matrix = np.array([np.r_[np.linspace(-45, 45, 1001), -1e3, 1e3], np.zeros(1003)])
    value, slope = compiled(np.array([1.0, 5.0]), matrix)
    np.testing.assert_allclose(value, np.logaddexp(0, matrix[0]), rtol=1e-13, atol=1e-17)
    np.testing.assert_allclose(slope, matrix @ special.expit(matrix[0]), rtol=1e-13)
