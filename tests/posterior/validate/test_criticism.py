from dataclasses import replace

import arviz_stats as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.posterior import subsets
from bayes_linear.posterior.validate import criticism
from bayes_linear.posterior.validate.statistics import UNEVEN_SPREAD

ERRORS = {
    "gaussian": lambda rng, n: rng.normal(size=n),
    "laplace": lambda rng, n: rng.laplace(size=n),
    "student": lambda rng, n: rng.standard_t(3, n),
}


def table(n, noise="gaussian", seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    data = pd.DataFrame({"x": x, "z": z, "y": 5 + 2 * x - z + 1.5 * ERRORS[noise](rng, n)})
    data = data.assign(g=rng.choice(list("abc"), n), w=rng.integers(1, 4, n))
    return data.assign(b=(rng.random(n) < special.expit(x)).astype(int))


def exact(formula, data, **options):
    return bl.linear(formula, data, **options).sample(seed=1, sampler="exact")


def flagged(fit):
    check = fit.predictive_check()
    return set(check.index[check["verdict"] != "The model reproduces this."])


@pytest.fixture(scope="module", params=list(ERRORS))
def noisy(request):
    noise = request.param
    model = bl.linear("y ~ x + z", table(1500, noise), noise=noise)
    return noise, model.sample(seed=1, sampler="exact" if noise == "gaussian" else "nuts")


@pytest.mark.slow_for(r"student|laplace")
def test_ninety_percent_intervals_cover_ninety_percent(noisy):
    noise, fit = noisy
    new = table(1500, noise, seed=1)
    # The training rows and the new rows each bring a binomial error.
    allowed = 3 * np.sqrt(2 * 0.9 * 0.1 / 1500)
    bands = fit.predict(new)
    assert new.y.between(bands["lower"], bands["upper"]).mean() == pytest.approx(0.9, abs=allowed)
    lower, upper = np.quantile(fit.predict_draws(new, seed=1), [0.05, 0.95], axis=(0, 1))
    assert new.y.between(lower, upper).mean() == pytest.approx(0.9, abs=allowed)


@pytest.mark.slow_for(r"student|laplace")
def test_the_true_model_passes_its_criticism(noisy):
    noise, fit = noisy
    assert not flagged(fit)
    assert set(fit.sensitivity()["verdict"].iloc[:3]) == {"The prior has little effect."}
    data, r2 = table(1500, noise), fit.r2()
    signal = 5 + 2 * data.x - data.z
    truth = signal.var() / (signal.var() + (data.y - signal).var())
    assert r2["mean"] == pytest.approx(truth, abs=3 * r2["sd"])


def test_wrong_models_fail_the_predictive_check():
    data = table(500)
    assert "residual kurtosis" in flagged(exact("y ~ x + z", table(500, "student")))
    assert "residual curvature" in flagged(exact("y ~ x", data.assign(y=data.y + data.x**2)))
    assert "residual spread trend" in flagged(exact("exp(y / 4) ~ x + z", data))
    assert not flagged(exact("y ~ 1", data.sort_values("y")))


def test_an_arm_that_changes_the_spread_alone_is_named():
    data = table(300).assign(y=lambda d: d.x + d.z * np.where(d.g == "b", 2.5, 1))
    verdict = exact("y ~ x + g", data).predictive_check().loc[UNEVEN_SPREAD, "verdict"]
    assert "g[T.b]" in verdict and "sigma=" in verdict


def test_estimates_that_differ_beyond_their_errors_are_told_of_groups():
    data = table(30).assign(se=lambda d: d.w / 10)
    assert not flagged(exact("I(z * se) ~ 1", data, sigma="se"))
    assert (
        "(1 | study)"
        in exact("z ~ 1", data, sigma="se").predictive_check()["verdict"]["dispersion"]
    )


@pytest.mark.filterwarnings("ignore:The draws should not be trusted")
def test_a_gamma_model_of_lognormal_amounts_names_the_logarithm():
    data, rng = table(600), np.random.default_rng(1)
    for factor, heavier in ((rng.lognormal(0, 0.8, 600), True), (rng.gamma(2, size=600), False)):
        model = bl.gamma("y ~ x", data.assign(y=np.exp(data.x / 2) * factor))
        verdicts = model.sample(250, seed=1, sampler="tall").predictive_check()["verdict"]
        assert ("the logarithm" in verdicts["skewness of the log residuals"]) == heavier


def test_calibration_and_the_check_of_a_classifier():
    data = table(2000).assign(bent=lambda d: d.x.abs() + d.x / 2 + d.z / 2 > 1)
    right, wrong = (
        bl.logistic(f"{y} ~ x", data).sample(seed=1, sampler="hmc") for y in ("b", "bent")
    )
    found, p = right.calibration(interval=0.999), right.predict(data)["mean"]
    groups = data.assign(p=p).groupby(pd.qcut(p, 10))
    np.testing.assert_allclose(found[["predicted", "observed"]], groups[["p", "b"]].mean())
    assert found["predicted"].between(found["lower"], found["upper"]).all()
    missed = wrong.calibration(interval=0.999)
    assert not missed["predicted"].between(missed["lower"], missed["upper"]).all()
    assert not flagged(right)
    assert "event rate, lowest fifth" in flagged(wrong)

    mu = special.expit(right.idata["posterior"]["beta"].values.reshape(-1, 2) @ [p * 0 + 1, data.x])
    assert right.r2()["mean"] == pytest.approx(az.base.array_stats.bayesian_r2(mu, None).mean())

    grouped = bl.logistic("b ~ g", data.sort_values("b"), weights="w").sample(seed=1, sampler="hmc")
    assert sorted(grouped.calibration()["rows"]) == sorted(data.groupby("g").w.sum())
    assert not flagged(grouped)


def test_prior_draws_follow_the_priors():
    data = table(3000).assign(x=lambda d: d.x + 10)
    priors = {"prior": bl.Normal(1, 2), "intercept": bl.Normal(3, 1), "sigma": bl.Exponential(2)}
    model = bl.linear("y ~ x", data, noise="student", **priors)
    tree = model.sample_prior(2000, seed=1)
    prior, y = tree["prior"], tree["prior_predictive"]["y"]
    intercept, slope = prior["beta"].values[0].T
    rows = data.loc[y["row"].values]
    assert y.shape == (1, 2000, 2000)
    np.testing.assert_array_equal(tree["observed_data"]["y"], rows.y)
    e = (y.values[0, :, 0] - intercept - slope * rows.x.iloc[0]) / prior["sigma"].values[0]
    for values, law in [
        (slope, stats.norm(1, 2)),
        (intercept + slope * data.x.mean(), stats.norm(3, 1)),
        (prior["sigma"].values[0], stats.expon(scale=0.5)),
        (prior["nu"].values[0], stats.gamma(2, scale=10)),
        (stats.t.cdf(e, prior["nu"].values[0]), stats.uniform()),
    ]:
        assert stats.kstest(values, law.cdf).pvalue > 1e-3
    assert tree.equals(model.sample_prior(2000, seed=1))


def test_the_prior_of_other_models():
    data = table(50)
    tree = bl.logistic("b ~ x + z", data, prior=bl.Horseshoe()).sample_prior(50, seed=1)
    assert set(np.unique(tree["prior_predictive"]["y"])) == {0, 1}
    empty = bl.normal_mean([], mu0=0, sigma0=1, sigma=1).sample_prior(50)
    assert empty["prior_predictive"]["y"].shape == (1, 50, 0)
    with pytest.raises(bl.InputError, match="prior of x, sigma is flat"):
        bl.linear("y ~ x", data, prior=bl.Flat(), sigma=bl.Flat()).sample_prior()
    for bad in ({"draws": 0}, {"seed": -1}, {"seed": "a"}):
        with pytest.raises(bl.InputError, match="whole number"):
            bl.linear("y ~ x", data).sample_prior(**bad)


def test_predict_draws_marks_gaps_and_refuses_what_cannot_fit(monkeypatch):
    data = table(50)
    fit = exact("y ~ x", data, offset=data.z.to_numpy())
    new = pd.DataFrame({"x": [0.0, np.nan]}, index=["a", "b"])
    with pytest.warns(bl.FitWarning, match="missing"):
        draws = fit.predict_draws(new, seed=1, offset=100)
    assert dict(draws.sizes) == {"chain": 4, "draw": 1000, "row": 2}
    assert draws.sel(row="b").isnull().all()
    wanted = fit.predict(new[:1], offset=100).iloc[0]
    mcse = wanted["sd"] / np.sqrt(4000)
    assert float(draws.sel(row="a").mean()) == pytest.approx(wanted["mean"], abs=4 * mcse)
    memory = psutil.virtual_memory()._replace(available=10**6)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    with pytest.raises(bl.InputError, match="fewer rows at a time"):
        fit.predict_draws(data, offset=0)


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # inside az.psense
def test_sensitivity_is_arviz_s():
    data = table(40)
    priors = {"x": bl.Normal(0, 0.3), "z": bl.Normal(0, 5)}
    options = {"intercept": bl.Flat(), "sigma": bl.Exponential(0.1), "center": False}
    fit = exact("y ~ x + z", data, prior=priors, **options)
    posterior = fit.idata["posterior"]
    beta, sigma = posterior["beta"].values, posterior["sigma"].values
    mu = beta @ [np.ones(40), data.x, data.z]
    densities = {
        "log_prior": stats.norm.logpdf(beta[..., 1:], 0, [0.3, 5]).sum(-1) - 0.1 * sigma,
        "log_likelihood": stats.norm.logpdf(data.y, mu, sigma[..., None]).sum(-1),
    }
    groups = {name: xr.Dataset({"y": (("chain", "draw"), x)}) for name, x in densities.items()}
    tree = xr.DataTree.from_dict({"posterior": posterior.dataset, **groups})
    found = fit.sensitivity()
    for group in ("prior", "likelihood"):
        wanted = az.psense(tree, group=group)
        np.testing.assert_allclose(found[group], [*wanted["beta"], wanted["sigma"]], rtol=1e-5)
    assert "may conflict" in found.loc["x", "verdict"]


def test_sensitivity_to_strong_flat_and_horseshoe_priors():
    data = table(200).assign(faint=lambda d: (d.w - 2) * 1e-3)
    verdicts = exact("y ~ x + faint", data, prior={"faint": bl.Normal(0, 1)}).sensitivity()
    assert verdicts.loc["faint", "verdict"].startswith("The prior drives it")
    assert verdicts.loc["x", "verdict"] == "The prior has little effect."
    flat = exact("y ~ x + z", data, prior=bl.Flat(), intercept=bl.Flat(), sigma=bl.Flat())
    assert (flat.sensitivity()["prior"] == 0).all()
    sparse = replace(flat, model=bl.linear("y ~ x + z", data, prior=bl.Horseshoe())).sensitivity()
    assert sparse["prior"].isna().tolist() == [False, True, True, False]
    assert "horseshoe" in sparse.loc["x", "verdict"]


def figures(fit, **data):
    tables = [
        fit.predictive_check(**data).drop(columns="verdict"),
        fit.r2(**data),
        fit.effects("x", **data),
        fit.effects("g", **data),
        fit.sensitivity(**data).drop(columns="verdict"),
        criticism.replicated(fit._fitted(**data), 30, 200, "")[0],
        fit.loo(**data).elpd,
    ]
    return np.concatenate([np.ravel(each) for each in tables])


def test_rows_give_the_same_figures_however_they_are_held(tmp_path):
    data, formula = table(90), "y ~ x * g + offset(z)"
    fit = exact(formula, data, weights="w")
    wanted = figures(fit)
    for model in (
        bl.linear(formula, data.loc[data.index.repeat(data.w)]),
        bl.linear(formula, data, weights=data.w.to_numpy()),
        bl.linear(formula, dd.from_pandas(data, npartitions=3), weights="w"),
    ):
        np.testing.assert_allclose(figures(replace(fit, model=model)), wanted, rtol=1e-5)
    fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    np.testing.assert_allclose(figures(loaded, data=data), wanted, rtol=1e-5)
    for method in (loaded.predictive_check, loaded.r2, loaded.loo, loaded.loo_predict):
        with pytest.raises(bl.InputError, match=f"{method.__name__}.. needs the training rows"):
            method()


def test_fewer_draws_serve_a_tall_table(monkeypatch):
    fit = exact("y ~ x + z", table(500))
    wanted = fit.r2()
    monkeypatch.setattr(subsets, "_AFFORDABLE", 1000)
    found = fit.r2()
    assert 0 < abs(found["mean"] - wanted["mean"]) < 4 * wanted["sd"] / np.sqrt(400)
