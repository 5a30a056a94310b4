"""What a sampler is given at many points at once, against SciPy's densities and differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linear as bl
from bayes_linear.api.constructors import model_of
from bayes_linear.model import likelihood
from bayes_linear.model.log_posterior import LogPosterior
from tests.groups import table
from tests.model.families.own import Spread

ROWS = table(60).assign(u=lambda d: np.sin(d.index) / 2, size=lambda d: np.exp(d.y / 2))
OPTIONS = {"weights": "w", "offset": "u"}
MODELS = {
    "triangle": lambda: bl.linear("y ~ x * z", ROWS, prior=bl.StudentT(3), **OPTIONS),
    "student": lambda: bl.linear("y ~ x", ROWS, noise="student", **OPTIONS),
    "counts": lambda: bl.negative_binomial("count ~ x", ROWS, **OPTIONS),
    "two outputs": lambda: bl.negative_binomial("count ~ x", ROWS, hurdle="~ z", **OPTIONS),
    "baseline": lambda: bl.survival("size ~ x", ROWS, event="event"),
}


def points(problem):
    width = problem.d + len(problem.inferred_parameters)
    x = np.random.default_rng(0).normal(0, 0.05, (3, width))
    x[:, : problem.d] += problem.priors.location
    return x


@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_is_that_of_the_whole_density(name):
    posterior = LogPosterior(MODELS[name]()._problem)
    x = points(posterior.problem)

    def whole(x):
        return posterior.value(*posterior.unpack(x))

    value, gradient = posterior.value_and_gradient(x)
    assert_allclose(value - value[0], whole(x) - whole(x)[0], atol=1e-9)
    differences = [(whole(x + h) - whole(x - h)) / 2e-6 for h in 1e-6 * np.eye(x.shape[1])]
    assert_allclose(gradient, np.transpose(differences), rtol=1e-5, atol=1e-5)


def test_the_triangle_gives_the_likelihood_of_the_rows():
    problem = MODELS["triangle"]()._problem
    theta, scales = LogPosterior(problem).unpack(points(problem))
    X = np.column_stack([np.ones(len(ROWS)), ROWS.x, ROWS.z, ROWS.x * ROWS.z])
    mean = problem.centring.to_beta(theta) @ X.T + ROWS.u.to_numpy()
    expected = stats.norm.logpdf(ROWS.y.to_numpy(), mean, scales["sigma"][:, None]) @ ROWS.w
    assert_allclose(likelihood.likelihood_of(problem).value(theta, scales), expected)


def test_an_output_with_no_intercept_has_the_same_eta_centred_as_not():
    problem = model_of(Spread(), "y ~ x", ROWS, sides={"spread": "~ x"})._problem
    rows, theta = problem.rows.load("The test"), points(problem)
    beta = problem.centring.to_beta(theta)
    assert_allclose(problem.eta(problem.centred(rows), theta), problem.eta(rows, beta))
