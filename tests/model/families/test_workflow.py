"""Binomial and count models, from the table to the saved fit."""

import json
import warnings
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.cli import main
from bayes_linear.inputs.tables import opening
from bayes_linear.plots.kinds import KINDS
from tests.cases import FLAT_COEFFICIENTS
from tests.inference.samplers import harness


def table(n=300):
    rng = np.random.default_rng(0)
    x, g, t = rng.normal(3, 1, n), rng.choice(list("abc"), n), rng.uniform(0.5, 4, n)
    eta, m = 0.5 * (x - 3) + 0.4 * (g == "b") - 0.3, rng.integers(1, 9, n)
    columns = {"x": x, "g": g, "t": t, "m": m, "k": rng.binomial(m, special.ndtr(eta))}
    columns["count"] = rng.poisson(t * np.exp(eta))
    return pd.DataFrame(columns | {"wide": rng.poisson(t * np.exp(eta) * rng.gamma(1, 1, n))})


DATA = table()
MODELS = {
    "probit": (bl.logistic, "k", {"trials": "m", "link": "probit"}),
    "cloglog": (bl.logistic, "k", {"trials": "m", "link": "cloglog"}),
    "poisson": (bl.poisson, "count", {"exposure": "t"}),
    "negative_binomial": (bl.negative_binomial, "wide", {"exposure": "t"}),
}
EACH = pytest.mark.parametrize("name", MODELS)


def build(name, data=DATA, **options):
    make, response, own = MODELS[name]
    return make(f"{response} ~ x + g", data, **own | options)


@cache
def fitted(name):
    """By a sampler that compiles nothing."""
    return build(name).sample(seed=1, sampler="tall")


def distribution(name, fit, rows):
    """SciPy's distribution of the rows' responses, (draws, rows), and its mean of one trial."""
    posterior = fit.idata["posterior"]
    X = np.column_stack([np.ones(len(rows)), rows.x, rows.g == "b", rows.g == "c"])
    eta = posterior["beta"].values.reshape(-1, 4) @ X.T
    if name in ("probit", "cloglog"):
        p = (stats.norm if name == "probit" else stats.gumbel_l).cdf(eta)
        return stats.binom(rows.m.to_numpy(), p), p
    mean = rows.t.to_numpy() * np.exp(eta)
    if name == "poisson":
        return stats.poisson(mean), mean
    alpha = posterior["alpha"].values.reshape(-1, 1)
    return stats.nbinom(alpha, alpha / (alpha + mean)), mean


@pytest.mark.slow_for("cloglog")
@EACH
@pytest.mark.slow_for(r"probit")
def test_the_check_passes_and_can_fail(name):
    fit = build(name).sample(seed=1)
    check = fit.check()
    assert check.ok and check.complete, check
    slope = fit.idata["posterior"]["beta"].values[..., 1]
    slope += 0.2 * slope.std()
    assert set(fit.check().table.query("status == 'failed'")["term"]) == {"x"}


@EACH
def test_flat_modes_are_statsmodels(name):
    if name == "negative_binomial":
        model = build(name, alpha=bl.Flat(), **FLAT_COEFFICIENTS)
        theirs = smf.negativebinomial("wide ~ x + g", DATA, exposure=DATA.t)
        theirs = theirs.fit(theirs.fit(disp=0).params, method="newton", disp=0)
        expected = theirs.params.to_dict() | {"alpha": 1 / theirs.params["alpha"]}
    else:
        model, links = build(name, **FLAT_COEFFICIENTS), sm.families.links
        if name == "poisson":
            theirs = smf.glm("count ~ x + g", DATA, family=sm.families.Poisson(), exposure=DATA.t)
        else:
            family = sm.families.Binomial(links.Probit() if name == "probit" else links.CLogLog())
            theirs = smf.glm("k + I(m - k) ~ x + g", DATA, family=family)
        expected = (theirs := theirs.fit(tol=1e-14)).params.to_dict()
    for found in (model.closed_form(), model.closed_form("gradient"), model.find_map()):
        assert found.parameters.to_dict() == pytest.approx(expected, abs=1e-6)
        assert found.log_density == pytest.approx(theirs.llf)
        assert found.sigma is None


@EACH
@pytest.mark.slow_for(r"probit|cloglog")
def test_predictions_effects_and_loo_are_those_by_hand(name):
    fit, rows = fitted(name), DATA.head(8)
    theirs, mean = distribution(name, fit, rows)
    counts = name in ("poisson", "negative_binomial")
    new = rows[["x", "g", "t"]]  # neither the response nor the trials
    found = fit.predict(new, kind="mean" if counts else "outcome")
    assert_allclose(found["mean"], mean.mean(axis=0))
    assert_allclose(found[["lower", "upper"]].T, np.quantile(mean, [0.05, 0.95], axis=0))
    if counts:
        found, k = fit.predict(new), np.arange(60)[:, None, None]
        cdf = theirs.cdf(k).mean(axis=1)
        assert_allclose(found["sd"] ** 2, theirs.var().mean(axis=0) + mean.var(axis=0, ddof=1))
        for p, end in ((0.05, "lower"), (0.95, "upper")):
            assert found[end].between(*((cdf < p + e).sum(axis=0) for e in (-0.004, 0.004))).all()
    drawn = fit.predict_draws(new.assign(m=rows.m), seed=1).values.reshape(-1, 8)
    error = np.sqrt(theirs.var().mean(axis=0) / len(drawn))
    assert (np.abs(drawn.mean(axis=0) - theirs.mean().mean(axis=0)) < 4.5 * error).all()

    def average(**changed):
        means = distribution(name, fit, DATA.assign(**changed))[1]
        return np.average(means, axis=1, weights=None if counts else DATA.m).mean()

    slope = (average(x=DATA.x + 1e-5) - average(x=DATA.x - 1e-5)) / 2e-5
    assert fit.effects("x")["mean"].item() == pytest.approx(slope)
    assert fit.effects("g")["mean"].iloc[0] == pytest.approx(average(g="b") - average(g="a"))
    ratios = 1 / theirs.pmf(rows[MODELS[name][1]])
    error = ratios.std(axis=0) / ratios.mean(axis=0) / np.sqrt(len(ratios))
    assert (np.abs(fit.loo().elpd_i[:8] + np.log(ratios.mean(axis=0))) < error).all()


@EACH
def test_a_saved_fit_is_whole(name, tmp_path):
    fit = fitted(name)
    fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert (repr(loaded), repr(loaded.model)) == (repr(fit), repr(fit.model))
    assert_frame_equal(loaded.predict(DATA.head()), fit.predict(DATA.head()))
    assert_allclose(loaded.model.closed_form(data=DATA).coef, fit.model.closed_form().coef)
    with pytest.raises(bl.InputError, match="not what the model was fitted to"):
        loaded.loo(data=DATA.assign(t=2 * DATA.t, m=2 * DATA.m))


@EACH
def test_files_dask_and_updates_give_the_same_mode(name, tmp_path, monkeypatch):
    expected = build(name).closed_form().parameters
    DATA.to_parquet(tmp_path / "rows.parquet")
    monkeypatch.setattr(opening, "STREAM_ABOVE", 0)
    monkeypatch.setattr(opening, "CHUNK_ROWS", 170)
    for source in (tmp_path / "rows.parquet", dd.from_pandas(DATA, npartitions=2)):
        assert_allclose(build(name, source).closed_form().parameters, expected, rtol=1e-8)
    whole, half = (build(name, rows, **FLAT_COEFFICIENTS) for rows in (DATA, DATA[:150]))
    assert_allclose(half.update(DATA[150:]).closed_form().coef, whole.closed_form().coef, rtol=1e-8)


@pytest.mark.slow_for("probit")
@pytest.mark.parametrize("name", ["probit", "negative_binomial"])
def test_the_report_and_every_plot(name, tmp_path):
    fit = fitted(name)
    fit.report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text()
    assert "This fit passed every check." in page and "left out" not in page
    assert ("the probit of k" if name == "probit" else "the log mean of wide") in page
    for kind in ["curve", "rootogram", "prior_posterior", *["calibration"] * (name == "probit")]:
        assert kind in KINDS and fit.plot(kind).axes
    assert 0 < fit.r2()["mean"] < 1
    assert list(fit.sensitivity().index) == list(fit.summary().index)
    assert (fit.model.sample_prior(50, seed=1)["prior_predictive"]["y"] % 1 == 0).all()
    with pytest.raises(bl.InputError, match="logit link"):
        fit.odds_ratios()


def test_the_rootogram_counts_the_rows():
    (points,) = fitted("poisson").plot("rootogram").findobj(lambda x: x.get_gid() == "observed")
    assert list(points.get_offsets()[:5, 1]) == list(np.bincount(DATA["count"])[:5])
    assert points.get_offsets()[:, 1].sum() == len(DATA)


def test_a_poisson_model_of_wider_counts_is_caught_and_outranked():
    narrow = bl.poisson("wide ~ x + g", DATA, exposure="t").sample(seed=1)
    verdicts = narrow.predictive_check()["verdict"]
    assert verdicts[["dispersion", "share of zeros"]].str.contains("negative binomial").all()
    with warnings.catch_warnings(action="ignore", category=bl.FitWarning):  # of influential rows
        ranked = bl.compare({"narrow": narrow, "wide": fitted("negative_binomial")})
    assert ranked["verdict"].to_dict() == {
        "wide": "Predicts best.",
        "narrow": "Worse than the best.",
    }
    for name in MODELS.keys() - {"cloglog"}:
        assert set(fitted(name).predictive_check()["verdict"]) == {"The model reproduces this."}


@pytest.mark.slow
def test_clustered_trials_are_caught():
    rng = np.random.default_rng(0)
    data = DATA.assign(k=rng.binomial(DATA.m, rng.beta(1, 1, len(DATA))))
    verdict = build("probit", data).sample(seed=1).predictive_check().loc["dispersion", "verdict"]
    assert "not independent" in verdict


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_trials_are_the_same_as_one_trial_to_a_row(link):
    long = DATA.loc[DATA.index.repeat(DATA.m)]
    long = long.assign(k=long.groupby(level=0).cumcount() < long.k)
    none = pd.DataFrame({"x": [99.0], "g": ["z"], "k": [0], "m": [0]})
    formula = "k ~ scale(x) * g"
    short = bl.logistic(formula, pd.concat([DATA, none]), trials="m", link=link)
    models = short, bl.logistic(formula, long, link=link)
    for term, prior in models[1].priors.items():
        assert short.priors[term].parameters == pytest.approx(prior.parameters)
    assert_allclose(*(model.closed_form().coef for model in models))
    draws = (m.sample(seed=1, sampler="tall").idata["posterior"]["beta"].values for m in models)
    harness.assert_same_distribution(*draws)


def test_inputs_as_arrays_and_numbers():
    X, expected = DATA[["x"]], bl.poisson("count ~ x", DATA, exposure="t").closed_form()
    found = bl.poisson(X, DATA["count"], exposure=DATA.t).closed_form()
    assert_allclose(found.predict(X, exposure=DATA.t), expected.predict(DATA))
    with pytest.raises(bl.InputError, match="need exposure="):
        found.predict(X)
    by_offset = bl.poisson("count ~ x + offset(log(t))", DATA)
    assert (
        by_offset.priors == bl.poisson("count ~ .", DATA[["count", "x", "t"]], exposure="t").priors
    )
    assert by_offset.priors["Intercept"].mu == pytest.approx(
        np.log(DATA["count"].sum() / DATA.t.sum())
    )
    fit = bl.logistic("k ~ x", DATA, trials=8).sample(seed=1, sampler="tall")
    assert fit.predict_draws(X).max() == 8
    assert fit.predict_draws(X, trials=2).max() == 2


@pytest.mark.parametrize(
    ("name", "column", "value", "message"),
    [
        ("probit", "k", 9, "k at row 7 is 9. There cannot be more successes than trials"),
        ("probit", "k", 1.5, "k at row 7 is 1.5. Counts are whole"),
        ("probit", "m", 0, "more successes than trials"),
        ("probit", "m", 8.5, "trials, column 'm', at row 7 is 8.5"),
        ("probit", "m", -1, "trials, column 'm', at row 7 is -1"),
        ("probit", "m", np.nan, "missing values: 1 in 'm'"),
        ("poisson", "count", -1, "count at row 7 is -1"),
        ("poisson", "t", 0, "exposure, column 't', at row 7 is 0"),
        ("negative_binomial", "t", -2, "exposure, column 't', at row 7 is -2"),
        ("negative_binomial", "wide", 2.5, "wide at row 7 is 2.5"),
    ],
)
def test_a_bad_cell_is_named(name, column, value, message):
    data = DATA.assign(k=DATA.k.mask(DATA.index == 7, 1)).astype({column: float})
    data.loc[7, column] = value
    with pytest.raises(bl.InputError, match=message):
        build(name, data)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("probit", {"link": "identity"}, "link must be one of"),
        ("probit", {"event": 1}, "leave event= out"),
        ("probit", {"trials": "g"}, "must be numbers"),
        ("poisson", {"exposure": 0}, "above 0"),
        ("negative_binomial", {"alpha": bl.Normal()}, "positive number"),
        ("negative_binomial", {"alpha": 0}, "greater than 0"),
    ],
)
def test_a_bad_argument_is_named(name, options, message):
    with pytest.raises(bl.InputError, match=message):
        build(name, **options)


def test_a_predictor_called_alpha_is_kept_apart():
    model = bl.negative_binomial("wide ~ alpha", DATA.rename(columns={"x": "alpha"}))
    assert list(model.closed_form().parameters.index) == ["Intercept", "`alpha`", "alpha"]


@pytest.mark.parametrize("name", ["poisson", "negative_binomial"])
def test_counts_near_a_billion(name):
    rng, response = np.random.default_rng(0), MODELS[name][1]
    noise = rng.gamma(5, 1 / 5, len(DATA)) if name == "negative_binomial" else 1
    data = DATA.assign(**{response: rng.poisson(1e9 * DATA.t * np.exp(0.1 * DATA.x) * noise)})
    fit = build(name, data).sample(seed=1)
    check, slope = fit.check(), fit.summary().loc["x"]
    assert check.ok, check
    (why,) = check.table.query("status == 'unavailable'")["note"]
    assert "PyMC's distribution loses its digits" in why
    assert abs(slope["mean"] - 0.1) < 4.5 * slope["sd"]
    found = fit.predict(data.head(60))
    assert data[response].head(60).between(found["lower"], found["upper"]).mean() > 0.75


@pytest.mark.parametrize("name", MODELS)
def test_a_level_of_zeros_is_separation(name):
    response = MODELS[name][1]
    data = DATA.assign(**{response: DATA[response].where(DATA.g != "c", 0)})
    with pytest.warns(bl.FitWarning, match=r"Separation.*g\[T.c\]"):
        assert build(name, data).closed_form().converged
    with pytest.raises(bl.InputError, match=r"g\[T.c\].*flat prior"):
        build(name, data, **FLAT_COEFFICIENTS)


def test_the_default_alpha_has_room_for_poisson_counts():
    fit = bl.negative_binomial("count ~ x + g", DATA, exposure="t").sample(seed=1)
    ours, narrow = fit.summary(), fitted("poisson").summary()
    assert ours.loc["alpha", "lower"] > 10
    assert ours.loc["x", "sd"] == pytest.approx(narrow.loc["x", "sd"], rel=0.1)
    assert fit.check().ok


def test_a_flat_alpha_has_no_posterior_and_may_have_no_mode():
    with pytest.raises(bl.InputError, match="no posterior"):
        build("negative_binomial", alpha=bl.Flat()).sample()
    with pytest.raises(bl.InputError, match="alpha goes to infinity"):
        bl.negative_binomial("y ~ 1", {"y": [3, 4, 5] * 9}, alpha=bl.Flat()).closed_form()


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("probit", ["logistic", "--trials", "m", "--link", "probit"]),
        ("poisson", ["poisson", "--exposure", "t"]),
        ("negative_binomial", ["negative-binomial", "--exposure", "t"]),
    ],
)
@pytest.mark.slow_for(r"probit")
def test_the_command_line(name, flags, tmp_path, capsys):
    DATA.to_csv(rows := tmp_path / "rows.csv", index=False)
    saved, formula = str(tmp_path / "fit.nc"), f"{MODELS[name][1]} ~ x + g"
    status = main([flags[0], str(rows), formula, *flags[1:], "--seed=1", "--json", "--save", saved])
    record = json.loads(capsys.readouterr().out)
    assert (status, record["check"]["ok"]) == (0, True)
    assert record["map_parameters"] == pytest.approx(build(name).closed_form().parameters.to_dict())
    assert main(["predict", saved, str(rows), "--output", str(tmp_path / "out.csv")]) == 0
    assert_allclose(pd.read_csv(tmp_path / "out.csv")["mean"], bl.load(saved).predict(DATA)["mean"])
