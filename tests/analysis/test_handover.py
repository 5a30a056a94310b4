"""ArviZ and PyMC take `to_arviz()` as it is, and get the fit's own answers."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayes_linear as bl
from tests.groups import DATA, sleep_fit
from tests.studies import births, data, teeth

TEETH = data("datasets", "ToothGrowth")
QUICKLY = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
BOUNDED = {"x": bl.Truncated(bl.Normal(0, 1), lower=0), "z": bl.Laplace(0, 1)}
GRADED = DATA.assign(grade=DATA["y"].round().clip(-1, 2))


def test_forward_sampling_is_right_or_fails():
    fit = bl.linear("len ~ supp + dose", TEETH).sample(200, seed=1, sampler="exact")
    with pytest.raises(Exception, match="to_arviz"):
        pm.sample_posterior_predictive(fit.idata, model=fit.model.to_pymc(), **QUICKLY)
    drawn = pm.sample_posterior_predictive(
        fit.to_arviz(predictive=False), model=fit.model.to_pymc(), random_seed=1, **QUICKLY
    )
    sd = drawn["posterior_predictive"]["y"].std(("chain", "draw"))
    assert_allclose(sd, fit.predict(TEETH)["sd"], rtol=4.5 / np.sqrt(2 * 800))


@pytest.mark.filterwarnings("ignore:The draws should not be trusted")
@pytest.mark.parametrize(
    "make",
    [
        births,
        sleep_fit,
        lambda: bl.negative_binomial("count ~ x", DATA).sample(50, seed=1, sampler="tall"),
        lambda: bl.linear("y ~ x * z", DATA, prior=BOUNDED).sample(50, seed=1),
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
    with pytest.raises(bl.InputError, match="no weights"):
        halves.to_arviz()
