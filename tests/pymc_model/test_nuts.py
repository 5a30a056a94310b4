import random
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import sparse

import bayes_linear as bl
from bayes_linear.pymc_model import nuts
from tests.cases import FLAT_COEFFICIENTS, D, arrays, model_of, wide
from tests.groups import DATA
from tests.inference.samplers.harness import assert_same_distribution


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


@pytest.mark.parametrize("name", ["diabetes", "breast_cancer"])
def test_it_samples_the_model_that_to_pymc_returns(name):
    model = model_of(name)
    sampled, returned = nuts.model_to_sample(model._problem), model.to_pymc()
    assert sampled.str_repr() == returned.str_repr()
    assert [y.name for y in sampled.observed_RVs] == ["y"]
    assert not sampled.potentials
    for datum in returned.data_vars:
        np.testing.assert_array_equal(sampled[datum.name].get_value(), datum.get_value())


def test_a_fault_in_pymcs_model_moves_the_draws(monkeypatch):
    """So the draws are PyMC's, and not the closed form's."""
    model, real = model_of("diabetes"), nuts.model_to_sample

    def shifted(problem):
        plain = real(problem)
        pm.set_data({"response": plain["response"].get_value() + 3}, model=plain)
        return plain

    monkeypatch.setattr(nuts, "model_to_sample", shifted)
    X = arrays("diabetes")[0]
    at_centre = beta(model.sample(seed=1)) @ np.append(1, X.mean(axis=0))
    # The posterior sd is 2.6, so the standard error is about 0.04.
    assert at_centre.mean() == pytest.approx(arrays("diabetes")[1].mean() + 3, abs=0.2)


def test_a_nearly_normal_posterior_takes_three_gradients_a_draw():
    model = model_of("diabetes")
    fit, exact = model.sample(seed=1), model.sample(seed=2, sampler="exact")
    assert fit.idata["sample_stats"]["n_steps"].mean() < 3.5  # the usual leapfrog takes 6
    assert_same_distribution(parameters(fit), parameters(exact))


def test_another_table_of_another_size_compiles_nothing(monkeypatch):
    model_of("diabetes").sample(seed=1)
    monkeypatch.setattr(pm.Model, "compile_fn", lambda *_, **__: pytest.fail("it compiled"))
    X, y = arrays("diabetes")
    fit = bl.linear(X[:300, :4], 1e3 * y[:300]).sample(seed=1)
    monkeypatch.undo()
    assert fit.sampler == "nuts"
    assert fit.check().ok


def test_a_users_single_precision_changes_nothing():
    model = model_of("diabetes")
    double = beta(model.sample(500, seed=1))
    with pytensor.config.change_flags(floatX="float32"):
        np.testing.assert_array_equal(beta(model.sample(500, seed=1)), double)


CENTRE = 0.0


@dataclass(frozen=True)
class AboutAGlobal(bl.Prior):
    def rho(self, beta, xp):
        return 50 * (beta - CENTRE) ** 2


@pytest.mark.slow
def test_a_prior_that_reads_a_global_is_built_anew_when_that_changes(monkeypatch):
    for centre in (0.0, 1.0):
        monkeypatch.setitem(globals(), "CENTRE", centre)
        ours = bl.linear("y ~ x", D, prior=AboutAGlobal(), sigma=1).sample(seed=1)
        exact = bl.linear("y ~ x", D, prior=bl.Normal(centre, 0.1), sigma=1)
        assert_same_distribution(beta(ours), beta(exact.sample(seed=2, sampler="exact")))


@pytest.mark.slow
def test_discarded_rows_are_sampled_by_their_triangle(tmp_path):
    exact = model_of("diabetes").sample(seed=2, sampler="exact")
    exact.save(tmp_path / "fit.nc")
    fit = bl.load(tmp_path / "fit.nc").model.sample(seed=1, sampler="nuts")
    assert_same_distribution(parameters(fit), parameters(exact))


def parameters(fit):
    posterior = fit.idata["posterior"]
    return np.dstack([posterior[k] for k in ("beta", "sigma", "group_scale") if k in posterior])


OTHERS = {
    "three correlated effects": lambda: bl.linear("y ~ x + (1 + x + z | a)", DATA),
    "sparse rows": lambda: bl.logistic(
        sparse.csr_array(pd.get_dummies(DATA.b, dtype=float)), DATA.event, prior=bl.Normal(0, 1)
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHERS)
def test_it_agrees_with_a_sampler_that_shares_no_density(name):
    model = OTHERS[name]()
    fits = [model.sample(seed=1, sampler=sampler) for sampler in ("nuts", "hmc")]
    assert_same_distribution(*map(parameters, fits))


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
        ({"noise": "laplace"}, {"sampler": "exact"}, '"hmc"'),
        ({"prior": bl.Laplace()}, {"sampler": "exact"}, '"hmc"'),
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
