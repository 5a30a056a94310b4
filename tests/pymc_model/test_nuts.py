import random
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import bayes_linear as bl
from bayes_linear.pymc_model import cache
from tests.cases import FLAT_COEFFICIENTS, D, arrays, model_of, wide


def beta(fit):
    return fit.idata["posterior"]["beta"].values


@pytest.mark.parametrize(
    ("name", "sampler"), [("diabetes", "nuts"), ("diabetes", "exact"), ("wells", "tall")]
)
def test_seeds_repeat_chains_differ_and_global_generators_are_untouched(name, sampler):
    model = model_of(name)
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    first, again, other = (beta(model.sample(seed=s, sampler=sampler)) for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.isin(first, other).any()
    assert not np.isin(first[0], first[1]).any()
    assert before == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002


def test_an_unseeded_fit_records_a_seed_that_repeats_it():
    model = model_of("diabetes")
    fit = model.sample(sampler="exact")
    np.testing.assert_array_equal(beta(fit), beta(model.sample(seed=fit.seed, sampler="exact")))


def test_a_second_fit_of_the_same_structure_compiles_nothing(monkeypatch):
    model_of("diabetes").sample(seed=1)
    monkeypatch.setattr(cache, "load", lambda key: pytest.fail("it looked for code again"))
    X, y = arrays("diabetes")
    fit = bl.linear(X[:300, :4], 1e3 * y[:300], **FLAT_COEFFICIENTS).sample(seed=1)
    assert fit.sampler == "nuts"
    assert fit.check().ok


@pytest.mark.slow_for("d > n")
@pytest.mark.parametrize("dependent", [False, True], ids=["d > n", "dependent columns"])
def test_proper_priors_sample_cleanly_where_least_squares_has_no_answer(dependent):
    X, y = arrays("diabetes") if dependent else wide()
    with pytest.warns(bl.FitWarning, match="x0, x1, x10 depend") if dependent else nullcontext():
        model = bl.linear(np.column_stack([X, X[:, 0] + X[:, 1]]), y)
    fit = model.sample(seed=1)
    assert fit.diagnostics.ok
    assert fit.check().ok


def test_weights_count_rows_twice():
    model = bl.linear("y ~ x", D, weights=np.full(5, 2), sigma=1, **FLAT_COEFFICIENTS)
    slope = model.sample(seed=1).summary().loc["x"]
    assert abs(slope["sd"] - 0.223607) < 4.5 * slope["sd"] / np.sqrt(2 * slope["ess_tail"])


def assert_healthy(fit):
    assert fit.diagnostics.table["r_hat"].max() < 1.01
    assert fit.diagnostics.divergences < 0.005 * 4000


@pytest.mark.slow
def test_the_horseshoe_finds_five_signals_among_200_columns():
    rng = np.random.default_rng(0)
    X, signal = rng.standard_normal((100, 200)), [3, -2, 2, 1.5, -1]
    y = X[:, :5] @ signal + rng.standard_normal(100)
    fit = bl.linear(X, y, prior=bl.Horseshoe()).sample(seed=1)
    slopes = fit.summary(0.99).iloc[1:201]
    assert list(slopes.index[slopes["lower"] * slopes["upper"] > 0]) == [f"x{j}" for j in range(5)]
    assert (np.abs(slopes["mean"].iloc[:5] - signal) < 3 * slopes["sd"].iloc[:5]).all()
    assert_healthy(fit)


@pytest.mark.reference
@pytest.mark.slow
def test_the_horseshoe_fits_sonar(reference):
    sonar = pd.read_csv(reference / "classic" / "sonar.csv")
    X, y = sonar.iloc[:, :-1], sonar.iloc[:, -1]
    fit = bl.logistic(X, y, prior=bl.Horseshoe()).sample(seed=1)
    assert (fit.classify(X) == y).mean() > 0.8
    assert_healthy(fit)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({"noise": "laplace"}, {"sampler": "exact"}, '"nuts"'),
        ({"prior": bl.Laplace()}, {"sampler": "exact"}, '"nuts"'),
        ({}, {"sampler": "tall"}, "logistic"),
        ({}, {"sampler": "gibbs"}, '"exact"'),
        ({}, {"draws": 0}, "draws"),
        ({}, {"chains": 2.5}, "chains"),
        ({}, {"seed": -1}, "seed"),
        ({}, {"tune": -1}, "tune"),
        ({}, {"target_accept": 1}, "between 0 and 1"),
    ],
)
def test_a_request_without_meaning_says_what_to_use(model, options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.linear("y ~ x", D, **model).sample(**options)
