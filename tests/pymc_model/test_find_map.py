import cProfile

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

import bayes_linear as bl
from bayes_linear.pymc_model import maximise
from bayes_linear.pymc_model.uncompiled import NumPyFunction
from tests.cases import FLAT, FLAT_COEFFICIENTS, ElasticNet, model_of, wide

PRIORS = pytest.mark.parametrize("priors", [{}, FLAT_COEFFICIENTS], ids=["normal", "flat"])
SIGMAS = pytest.mark.parametrize("sigma", [None, 30.0], ids=["inferred", "known"])


def assert_same_mode(model, sampler):
    sd = model.sample(seed=1, sampler=sampler).summary()["sd"]
    found, exact = model.find_map(), model.closed_form()
    assert found.converged
    assert ((found.coef - exact.coef).abs() / sd).max() < 1e-6
    if "sigma" in sd:
        assert abs(found.sigma - exact.sigma) < 1e-6 * sd["sigma"]


@PRIORS
@SIGMAS
@pytest.mark.parametrize("name", ["diabetes", "stackloss"])
def test_linear(name, priors, sigma):
    assert_same_mode(model_of(name, sigma=sigma, **priors), "exact")


@PRIORS
@pytest.mark.parametrize("name", ["breast_cancer", "wells"])
def test_logistic(name, priors):
    assert_same_mode(model_of(name, **priors), "hmc")


@pytest.mark.reference
@PRIORS
@SIGMAS
def test_longley(reference, priors, sigma):
    model = bl.linear(
        "y ~ .", pd.read_csv(reference / "nist" / "Longley.csv"), sigma=sigma, **priors
    )
    assert_same_mode(model, "exact")
    if priors:
        assert model.find_map().coef["Intercept"] == pytest.approx(-3_482_258.634596, rel=1e-8)


def test_more_columns_than_rows():
    assert_same_mode(bl.linear(*wide(), sigma=1), "exact")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("stackloss", {"noise": "laplace", **FLAT}),
        ("diabetes", {"noise": "laplace", "prior": bl.Laplace(0, 0.3)}),
        ("diabetes", {"prior": bl.Laplace(0, 3), "intercept": bl.Flat(), "sigma": 54}),
        ("diabetes", {"prior": bl.Laplace(0, 0.03)}),
        ("diabetes", {"prior": ElasticNet(2, 0.5)}),
        ("breast_cancer", {"prior": bl.Laplace(0, 0.01)}),
        ("stackloss", {"noise": "student"}),
    ],
)
@pytest.mark.slow
def test_other_models_reach_the_reference_log_density(name, options):
    model = model_of(name, **options)
    found = model.find_map()
    assert found.converged
    assert -1e-3 < found.log_density - model.closed_form().log_density < 1e-9


def test_it_is_the_real_find_map_and_starts_away_from_the_answer(monkeypatch):
    real, drops = pm.find_MAP, []

    def spy(*, model, initvals, **options):
        found = real(model=model, initvals=initvals, **options)
        start = model.compile_logp(mode="FAST_COMPILE")(initvals)
        drops.append(-found["optimizer_result"]["fun"].item() - start)
        return found

    monkeypatch.setattr(pm, "find_MAP", spy)
    model_of("diabetes").find_map()
    # Three sds in each of twelve directions is about 54 nats below the mode.
    np.testing.assert_allclose(drops, [12 * 3**2 / 2], rtol=0.25)


@pytest.mark.parametrize("noise", ["gaussian", "laplace"])
def test_an_optimiser_that_stops_early_is_caught(monkeypatch, noise):
    monkeypatch.setitem(maximise._OPTIONS, "maxiter", 1)
    model = model_of("stackloss", noise=noise)
    with pytest.warns(bl.FitWarning, match="stopped before"):
        assert not model.find_map().converged
    assert not model.sample(seed=1, sampler="hmc").check().ok


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (1 + x | g)"])
def test_neither_it_nor_the_check_calls_numba(formula):
    """A mixture has an inner graph, which PyTensor would compile on its own."""
    event = pytest.importorskip("numba.core.event")
    rng = np.random.default_rng(0)
    rows = {"x": rng.normal(size=80), "g": np.arange(80) % 8}
    rows["y"] = rng.poisson(4, 80) * (rng.random(80) < 0.7)
    model = bl.poisson(formula, rows, zero_inflation="~ 1")
    # Numba takes this lock to compile a function, and also to load one from its cache.
    with event.install_recorder("numba:compiler_lock") as recorder:
        assert model.find_map().converged
        assert model.sample(seed=1, sampler="hmc").check().ok
    assert not recorder.buffer


def poisson_graph():
    mean = pt.dvector()
    by_row = pm.logp(pm.Poisson.dist(mean), pt.ones_like(mean, dtype="int64"))
    return [mean], [by_row, pytensor.grad(by_row.sum(), mean)]


def test_a_parameter_out_of_range_spoils_its_own_row_alone():
    by_row, _ = NumPyFunction(poisson_graph)(np.array([1.0, -1.0, 2.0]))
    np.testing.assert_allclose(by_row, [-1, np.nan, np.log(2) - 2])


def test_a_graph_makes_no_python_call_for_each_row():
    function = NumPyFunction(poisson_graph)

    def calls(rows):
        with cProfile.Profile() as profile:
            function(np.ones(rows))
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(10) >= calls(10_000)
