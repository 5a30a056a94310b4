from dataclasses import replace

import arviz_stats as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.posterior.validate import loo

FIXED = {"prior": bl.Normal(0, 2), "intercept": bl.Normal(0, 2), "center": False}


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    data = pd.DataFrame({"x": x, "z": z, "y": 1 + x + 0.3 * z + rng.normal(size=n)})
    data["b"] = np.where(rng.random(n) < special.expit(x), "yes", "no")
    return data.assign(w=rng.integers(1, 4, n)).set_axis([f"r{i}" for i in range(n)])


def exact(formula, data, draws=1000, **options):
    return bl.linear(formula, data, **options).sample(draws, seed=1, sampler="exact")


def arviz_loo(fit, data):
    posterior = fit.idata["posterior"]
    X = np.column_stack([np.ones(len(data)), *(data[term] for term in fit.model.terms[1:])])
    mu, sigma = posterior["beta"].values @ X.T, posterior["sigma"].values[..., None]
    log_lik = xr.Dataset({"y": (("chain", "draw", "row"), stats.norm.logpdf(data.y, mu, sigma))})
    tree = xr.DataTree.from_dict({"posterior": posterior.dataset, "log_likelihood": log_lik})
    return az.loo(tree, pointwise=True)


def test_linear_loo_agrees_with_refitting_without_each_row():
    data = table(30)

    def model(rows):
        return bl.linear("y ~ x", rows, sigma=bl.Exponential(1), **FIXED)

    fit = model(data).sample(5000, seed=1, sampler="exact")
    rest = [model(data.drop(row)) for row in data.index]
    truth = fit.model.log_marginal_likelihood() - np.array(
        [each.log_marginal_likelihood() for each in rest]
    )
    result = fit.loo()
    # The relative variance of the ratios of a row is about its p.
    mcse = np.sqrt(np.expm1(result.p_loo_i.values) / 20_000)
    assert (np.abs(result.elpd_i.values - truth) < 5 * mcse).all()
    assert list(result.pareto_k["row"].values) == list(data.index)

    worst = int(np.argmax(result.p_loo_i.values))
    refit = rest[worst].sample(5000, seed=2, sampler="exact")
    wanted = refit.predict(data.iloc[[worst]], kind="mean").iloc[0]
    found = fit.loo_predict()["mean"].iloc[worst]
    assert found == pytest.approx(wanted["mean"], abs=5 * wanted["sd"] / np.sqrt(5000))


def test_logistic_loo_agrees_with_quadrature_without_each_row():
    data = table(40)
    fit = bl.logistic("b ~ x", data, **FIXED).sample(2500, seed=1, sampler="hmc")
    a, b = (grid.ravel() for grid in np.meshgrid(*[np.linspace(-6, 6, 161)] * 2))
    p = special.expit(a + np.outer(data.x, b))
    likelihood = np.where((data.b == "yes").to_numpy()[:, None], p, 1 - p)
    without = np.exp(-(a**2 + b**2) / 8) * likelihood.prod(axis=0) / likelihood
    without /= without.sum(axis=1, keepdims=True)

    result, predicted = fit.loo(), fit.loo_predict()
    ess = fit.summary()["ess_bulk"].min()
    gap = result.elpd_i.values - np.log((without * likelihood).sum(axis=1))
    assert (np.abs(gap) < 5 * np.sqrt(np.expm1(result.p_loo_i.values) / ess)).all()
    mean = (without * p).sum(axis=1)
    sd = np.sqrt((without * p**2).sum(axis=1) - mean**2)
    assert (np.abs(predicted["mean"] - mean) < 5 * sd / np.sqrt(ess)).all()
    assert predicted["observed"].tolist() == data.b.tolist()
    assert predicted.index.equals(data.index)


def test_loo_and_compare_are_arviz_s():
    data = table(120)
    fits = {"x": exact("y ~ x", data), "both": exact("y ~ x + z", data), "z": exact("y ~ z", data)}
    theirs = {name: arviz_loo(fit, data) for name, fit in fits.items()}
    ours = fits["x"].loo()
    for name in ("elpd", "se", "p", "good_k", "n_data_points", "elpd_i", "pareto_k"):
        np.testing.assert_allclose(ours[name], theirs["x"][name], rtol=1e-7)
    found, wanted = bl.compare(fits), az.compare(theirs, round_to="none")
    columns = ["rank", "elpd", "se", "p", "elpd_diff", "dse"]
    wanted["dse"] *= np.sqrt(120 / 119)  # ArviZ divides by n here, and by n - 1 for `se`
    assert list(found.index) == list(wanted.index)
    np.testing.assert_allclose(found[columns], wanted[columns].astype(float), rtol=1e-7)
    np.testing.assert_allclose(found["weight"], wanted["weight"], atol=1e-3)
    assert found["verdict"].iloc[[0, -1]].tolist() == ["Predicts best.", "Worse than the best."]


def test_weights_equal_repeated_rows():
    data = table(60)
    repeated = data.loc[data.index.repeat(data.w)]
    weighted = {f: exact(f, data, weights="w") for f in ("y ~ x", "y ~ x + z")}
    long = {f: replace(fit, model=bl.linear(f, repeated)) for f, fit in weighted.items()}
    a, b = weighted["y ~ x"].loo(), long["y ~ x"].loo()
    for name in ("elpd", "se", "p", "n_data_points"):
        assert a[name] == pytest.approx(b[name])
    pd.testing.assert_frame_equal(bl.compare(weighted), bl.compare(long), atol=1e-5)


def test_an_influential_row_is_named():
    data = table(30)
    data.loc["r7", ["x", "y"]] = 12, -20
    fit = exact("y ~ x", data)
    with pytest.warns(bl.FitWarning, match="1 influential row .* index r7\\. Look for") as caught:
        assert fit.loo().warning
    assert len(caught) == 1
    with pytest.warns(bl.FitWarning, match="In '(a|b)': .* r7"):
        assert bl.compare({"a": fit, "b": fit})["influential"].tolist() == [1, 1]


def test_rows_that_a_classifier_is_sure_of_are_not_called_influential():
    data = bl.datasets.load("breast_cancer").dropna()
    result = bl.logistic("diagnosis ~ .", data).sample(seed=1, sampler="hmc").loo()
    assert not result.warning


def test_a_row_that_no_parameter_bears_on():
    data = table(50)
    data.loc["r0", "x"] = 0.0
    result = exact("y ~ 0 + x", data, sigma=1.5).loo()
    assert result.pareto_k[0] == 0
    assert float(result.elpd_i[0]) == pytest.approx(stats.norm.logpdf(data.y.iloc[0], 0, 1.5))


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.slow
def test_the_subsampled_path_agrees_with_smoothing_every_row(monkeypatch, logistic):
    data = table(600)
    if logistic:
        fit = bl.logistic("b ~ x + z", data, weights="w").sample(seed=1, sampler="hmc")
    else:
        fit = exact("y ~ x + z", data, weights="w")
    full, means = fit.loo(), fit.loo_predict()["mean"]
    for name, rows in {"MOST_ROWS": 200, "INFLUENTIAL_ROWS": 50, "SAMPLED_ROWS": 100}.items():
        monkeypatch.setattr(loo, name, rows)
    part = fit.loo()
    assert 0 < part.subsampling_se < 0.5
    assert part.elpd == pytest.approx(full.elpd, abs=4 * part.subsampling_se)
    assert part.se == pytest.approx(full.se, rel=0.01)
    assert "subsampling SE" in str(part)
    assert 100 <= np.isfinite(part.pareto_k).sum() <= 150
    assert np.isfinite(part.pareto_k[np.argsort(full.p_loo_i.values)[-10:]]).all()
    in_sample = fit.predict(data)["mean"]
    assert (fit.loo_predict()["mean"] - means).std() < 0.1 * (in_sample - means).std()
    assert bl.compare({"a": fit, "b": fit})["subsampling_dse"].tolist() == [0, 0]


def test_compare_refuses_other_data():
    data = table(40).assign(y=lambda d: np.exp(d.y / 4))
    fit = exact("y ~ x", data)
    others = {
        "responses, y and z, differ": exact("z ~ x", data),
        "cannot be undone": exact("floor(y) ~ x", data),
        "40 and 39 rows": exact("y ~ x", data.iloc[1:]),
        "different indexes": exact("y ~ x", data.iloc[::-1]),
        "different values of y": exact("y ~ x", data.assign(y=data.y + 1e-6)),
        "different weights": exact("y ~ x", data, weights="w"),
        "probabilities": bl.logistic("b ~ x", data).sample(seed=1, sampler="hmc"),
        "not a fit": fit.model,
    }
    for message, other in others.items():
        with pytest.raises(bl.InputError, match=message):
            bl.compare({"a": fit, "b": other})
    with pytest.raises(bl.InputError, match="two or more"):
        bl.compare([fit, fit])


def test_opposite_events_are_the_same_data():
    data = table(100)
    fits = {
        e: bl.logistic("b ~ x", data, event=e).sample(seed=1, sampler="hmc") for e in ("yes", "no")
    }
    assert bl.compare(fits)["verdict"].iloc[1] == "Not clearly worse than the best."


def test_loaded_and_array_fits_compare_through_data(tmp_path):
    data = table(50)
    arrays = data[["z"]].to_numpy(), data.y.to_numpy()
    fits = {"formula": exact("y ~ x", data), "arrays": exact(*arrays)}
    loaded = {}
    for name, fit in fits.items():
        fit.save(tmp_path / name)
        loaded[name] = bl.load(tmp_path / name)
    with pytest.raises(bl.InputError, match="for 'formula', needs the training rows"):
        bl.compare(loaded)
    found = bl.compare(loaded, data={"formula": data, "arrays": arrays})
    pd.testing.assert_frame_equal(found, bl.compare(fits))
    pd.testing.assert_frame_equal(found, bl.compare(loaded | {"arrays": fits["arrays"]}, data=data))


@pytest.mark.parametrize(
    "index",
    [
        pd.MultiIndex.from_product([list("abcd"), range(10)]),
        pd.date_range("2020-01-01", periods=40, tz="UTC"),
        pd.CategoricalIndex(list("ab") * 20),
    ],
)
def test_any_index_labels_the_rows(index):
    data = table(40).set_axis(index)
    fit = exact("y ~ x", data)
    assert list(fit.loo().elpd_i["row"].values) == list(index)
    assert list(fit.predict_draws(data)["row"].values) == list(index)
    assert fit.loo_predict().index.equals(index)
