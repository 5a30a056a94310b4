"""ArviZ and PyMC take `to_arviz()` as it is, and get the fit's own answers."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayes_linear as bl
from tests.groups import DATA, sleep_fit
from tests.studies import QUICKLY, births, data, teeth

TEETH = data("datasets", "ToothGrowth")
BOUNDED = {"x": bl.Truncated(bl.Normal(0, 1), lower=0), "z": bl.Laplace(0, 1)}
GRADED = DATA.assign(grade=DATA["y"].round().clip(-1, 2))


def test_pymc_draws_the_fits_own_predictions():
    fit = bl.linear("len ~ supp + dose", TEETH).sample(200, seed=1, sampler="exact")
    drawn = pm.sample_posterior_predictive(
        fit.to_arviz(predictive=False), model=fit.model.to_pymc(), random_seed=1, **QUICKLY
    )
    sd = drawn["posterior_predictive"]["y"].std(("chain", "draw"))
    assert_allclose(sd, fit.predict(TEETH)["sd"], rtol=4.5 / np.sqrt(2 * 800))


def test_pymc_finds_no_log_likelihood_without_its_free_variables():
    with pytest.raises(KeyError, match=r"intercept|slopes"):
        pm.compute_log_likelihood(teeth().idata, model=teeth().model.to_pymc(), **QUICKLY)


@pytest.mark.slow_for(r"bounded|multinomial")
@pytest.mark.filterwarnings("ignore:The draws should not be trusted")
@pytest.mark.parametrize(
    "make",
    [
        births,
        sleep_fit,
        lambda: bl.negative_binomial("count ~ x", DATA).sample(50, seed=1, sampler="tall"),
        lambda: bl.linear("y ~ x * z", DATA, prior=BOUNDED).sample(50, seed=1, sampler="hmc"),
        pytest.param(
            lambda: bl.linear("y ~ x + z", DATA, prior=bl.Horseshoe(1)).sample(50, seed=1),
            marks=pytest.mark.slow,
        ),
        lambda: bl.linear("y ~ x", DATA, sigma="~ z").sample(50, seed=1, sampler="tall"),
        lambda: bl.ordinal("grade ~ x", GRADED).sample(50, seed=1, sampler="tall"),
        lambda: bl.multinomial("grade ~ x", GRADED).sample(50, seed=1, sampler="tall"),
    ],
    ids=[
        "logistic",
        "groups",
        "counts",
        "bounded",
        "horseshoe",
        "spread",
        "ordinal",
        "multinomial",
    ],
)
def test_pymc_finds_the_same_log_likelihood(make):
    fit = make()
    idata = fit.to_arviz(predictive=False).isel(draw=slice(5))
    ours = idata["log_likelihood"]["y"].values
    theirs = pm.compute_log_likelihood(
        idata, model=fit.model.to_pymc(), extend_inferencedata=False, **QUICKLY
    )
    assert_allclose(theirs["y"], ours, rtol=1e-8)


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # within ArviZ
def test_arviz_calls():
    idata = teeth().to_arviz(seed=1)
    assert az.loo(idata).elpd == pytest.approx(teeth().loo().elpd, abs=0.01)
    worse = bl.linear("len ~ supp", TEETH).sample(seed=1, sampler="exact").to_arviz()
    assert list(az.compare({"worse": worse, "full": idata}).index) == ["full", "worse"]
    theirs = az.psense_summary(idata, var_names=["beta", "sigma"])
    assert_allclose(theirs[["prior", "likelihood"]], teeth().sensitivity().iloc[:, :2], atol=2e-3)
    plt.close(az.plot_ppc_dist(idata, num_samples=5).viz["figure"].item())
    assert "log_likelihood" not in teeth().idata.children


def test_whole_weights_become_rows_and_others_are_refused():
    fit = bl.linear("y ~ x", DATA, weights="w").sample(seed=1, sampler="exact")
    assert az.loo(fit.to_arviz()).elpd == pytest.approx(fit.loo().elpd, abs=0.01)
    halves = bl.linear("y ~ x", DATA, weights=DATA["w"] / 2).sample(seed=1, sampler="exact")
    with pytest.raises(bl.InputError, match="survey"):
        halves.to_arviz()


CELLS = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "w": [304, 136, 184, 336]})


@pytest.mark.parametrize("method", ["loo", "kfold"])
def test_arviz_cannot_compare_weighted_results_as_if_they_were_not(method):
    fits = {
        f: bl.linear(f"y ~ {f}", CELLS, weights="w").sample(seed=1, sampler="exact") for f in "1x"
    }
    results = {name: getattr(fit, method)() for name, fit in fits.items()}
    assert results["x"].elpd == pytest.approx(results["x"].elpd_i.values @ CELLS.w)
    assert f"{results['x'].elpd:.2f}" in str(results["x"]) and "bl.compare" in str(results["x"])
    with pytest.raises(ValueError, match="trying to compute ELPD"):
        az.compare(results)
    assert bl.compare(fits).loc["x", "rank"] == 0


def test_arviz_compares_results_without_weights():
    worse = bl.linear("len ~ supp", TEETH).sample(seed=1, sampler="exact")
    fits = {"worse": worse, "full": teeth()}
    theirs = az.compare({name: fit.loo() for name, fit in fits.items()}, round_to="none")
    assert_allclose(theirs["elpd_diff"].astype(float), bl.compare(fits)["elpd_diff"])


@pytest.mark.parametrize("predictive", [True, False])
@pytest.mark.parametrize("weights", [CELLS.w, [0.5, 1.5, 0.5, 1.5]], ids=["whole", "mean of 1"])
def test_pymcs_rows_cannot_join_data_that_count_the_weights(weights, predictive):
    model = bl.linear("y ~ x", CELLS.assign(w=weights), weights="w")
    fit, whole = model.sample(300, seed=1, sampler="exact"), max(weights) > 2
    idata = fit.to_arviz(log_likelihood=False, predictive=predictive and whole)
    with pytest.raises(ValueError, match="log_likelihood' is not aligned"):
        pm.compute_log_likelihood(idata, model=model.to_pymc(), **QUICKLY)
    assert "log_likelihood" not in idata.children
    assert_allclose(
        az.summary(idata, ["sigma"], round_to="none")["mean"], fit.summary()["mean"].iloc[-1]
    )


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
@pytest.mark.parametrize("written_out", [True, False])
def test_pymc_still_predicts_each_row_of_a_weighted_fit(written_out):
    fit = bl.linear("y ~ x", CELLS, weights="w").sample(200, seed=1, sampler="exact")
    idata = fit.to_arviz(log_likelihood=False, predictive=written_out)
    drawn = pm.sample_posterior_predictive(
        idata, model=fit.model.to_pymc(), random_seed=1, **QUICKLY
    )
    sd = drawn["posterior_predictive"]["y"].std(("chain", "draw"))
    assert_allclose(sd, fit.predict(CELLS)["sd"], rtol=4.5 / np.sqrt(2 * 800))


def test_arviz_summarises_a_groups_effects(tmp_path):
    sleep_fit().save(tmp_path / "fit.nc")
    for fit in (sleep_fit(), bl.load(tmp_path / "fit.nc")):
        found = az.summary(fit.idata, group="group_0", round_to="none")
        assert_allclose(found["mean"], fit.group_effects()["mean"])


@pytest.mark.parametrize(
    "index",
    [
        pd.MultiIndex.from_product([["a", "b"], range(30)]),
        pd.period_range("2020-01", periods=60, freq="M"),
        pd.date_range("2020-01-01", periods=60, tz="Europe/Oslo"),
        pd.interval_range(0, 60),
        pd.Index([*range(59), "last"]),
        pd.CategoricalIndex(list("ab") * 30),
    ],
    ids=lambda index: type(index).__name__,
)
def test_any_index_can_be_written_to_netcdf(index, tmp_path):
    fit = bl.linear("len ~ dose", TEETH.set_axis(index)).sample(300, seed=1, sampler="exact")
    fit.to_arviz().to_netcdf(tmp_path / "all.nc")
    with az.from_netcdf(tmp_path / "all.nc") as idata:
        assert idata["observed_data"]["label"].values[-1] == str(index[-1])


@pytest.mark.slow
def test_the_textbook_model_draws_successes_in_whole_trials():
    rows = {"k": [1.0, 4.0, 2.0], "n": [3.0, 5.0, 9.0], "x": [0, 1, 2]}
    drawn = pm.draw(bl.logistic("k ~ x", rows, trials="n").to_pymc()["y"], 200, random_seed=1)
    assert drawn.max(axis=0).tolist() == rows["n"]
