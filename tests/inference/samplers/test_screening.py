"""Tests decided on a sample of the rows give the chains that every row gives."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bayes_linear as bl
from bayes_linear.inference.samplers import independence
from bayes_linear.inference.samplers.proposals import walk
from bayes_linear.inference.samplers.screening import settled
from bayes_linear.inference.samplers.settings import Settings

RNG, N = np.random.default_rng(0), 30_000
X = np.column_stack([RNG.normal(size=(N, 2)), np.arange(N) < 300])
ETA, SETTINGS = X @ [0.5, -0.3, 1], Settings(250, 4, seed=1)
TIME = RNG.exponential(np.exp(ETA)) ** 0.7
MODELS = {
    "gamma": partial(bl.gamma, X, RNG.gamma(2, np.exp(ETA))),
    "survival": partial(bl.survival, X, TIME.clip(max=2), event=TIME < 2),
    "inflated": partial(
        bl.negative_binomial,
        X,
        RNG.negative_binomial(2, 1 / (1 + np.exp(1 + ETA))) * (RNG.random(N) < 0.7),
        zero_inflation="~ x0",
    ),
    "student": partial(bl.linear, X, ETA + RNG.standard_t(4, N), noise="student"),
    "laplace": partial(bl.linear, X, ETA + RNG.laplace(size=N), noise="laplace"),
    "ordinal": partial(bl.ordinal, X, np.digitize(ETA + RNG.logistic(size=N), [-1, 1])),
}


def sample(near):
    return independence.sample(near, SETTINGS, only_if_sound=False)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow_for("inflated|student|ordinal")
def test_the_draws_are_those_of_every_row(name):
    near = independence.nearest(MODELS[name]()._problem)
    screened, whole = sample(near), sample(replace(near, screen=None))
    assert_array_equal(screened.beta, whole.beta)
    # A corner in the likelihood is far from any quadratic.
    assert screened.stats["rows_touched"].mean() < (1.3 if name == "laplace" else 0.6) * N


def test_a_wrong_estimate_costs_only_time():
    near = independence.nearest(MODELS["gamma"]()._problem)
    wrong = replace(near.screen, slope=near.screen.slope + 0.3)
    drawn, right = sample(replace(near, screen=wrong)), sample(near)
    assert_array_equal(drawn.beta, right.beta)
    assert drawn.stats["rows_touched"].mean() > 1.5 * right.stats["rows_touched"].mean()


@pytest.mark.parametrize("error", [0.001, 0.05, 1])
def test_close_tests_are_made_exactly(error):
    rng = np.random.default_rng(0)
    exact, sizes = rng.normal(0, 0.3, (4, 1000)), 1 + rng.exponential(size=(4, 1000))
    exact[:, 5::50] = -np.inf
    estimates = exact + 7 + error * sizes * rng.standard_normal(exact.shape)
    slack = rng.standard_exponential((4, 999))
    at, taken = settled(estimates, sizes, exact.__getitem__, slack)
    assert_array_equal(at, walk(exact, slack))
    assert (walk(estimates, slack) != at).any()
    assert taken.mean() < 100 * error
