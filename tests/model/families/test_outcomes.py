"""Survival, censoring, amounts, shares and zeros through the whole workflow; and bad input."""

import json
import pickle
from functools import cache, partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.check.modes import check_modes
from bayes_linear.cli import main
from bayes_linear.inputs.tables import opening
from bayes_linear.model.properties import is_least_squares
from bayes_linear.posterior.validate import loo
from tests.inference.samplers.harness import draws_of
from tests.studies import QUICKLY

RNG, N = np.random.default_rng(0), 900
D = pd.DataFrame({"x": RNG.normal(size=N), "z": RNG.uniform(size=N), "g": np.arange(N) % 15})
D["t"] = D.index // 15 % 6
ETA = 0.4 * D.x + np.sin(5 * D.z) / 3 + np.cos(D.g) / 3
ABOVE, TIME = RNG.random(N) > special.expit(D.x - 0.5), RNG.weibull(1.5, N) * np.exp(-ETA)
D = D.assign(
    cost=RNG.gamma(2, np.exp(4 + ETA) / 2),
    share=RNG.beta(9 * special.expit(ETA), 9 * special.expit(-ETA)),
    hours=(ETA + RNG.normal(size=N)).clip(0),
    visits=ABOVE * RNG.poisson(RNG.gamma(4, np.exp(1.5 + ETA) / 4)),
    time=TIME.clip(upper=1.5),
    died=TIME < 1.5,
    start=TIME.clip(upper=1.5) * (RNG.random(N) - 0.9).clip(0),
)
D["spent"] = D.cost * ABOVE

# The response, and the constructor.
MODELS = {
    "gamma": ("cost", bl.gamma),
    "beta": ("share", bl.beta),
    "censored": ("hours", partial(bl.linear, censored=(0, None))),
    "inflated": ("visits", partial(bl.negative_binomial, zero_inflation="~ x")),
    "hurdle": ("visits", partial(bl.poisson, hurdle="~ x")),
    "hurdle gamma": ("spent", partial(bl.gamma, hurdle="~ x")),
    "weibull": ("time", partial(bl.survival, event="died", distribution="weibull")),
    "flexible": ("time", partial(bl.survival, event="died == 1", entry="start")),
}
EACH = pytest.mark.parametrize("name", MODELS)


def model(name, right="x", data=D, **options):
    response, make = MODELS[name]
    return make(f"{response} ~ {right}", data, **options)


@cache
def fitted(name):
    """By a sampler that compiles nothing."""
    return model(name).sample(500, seed=1, sampler="tall")


def horizon(name, argument="time"):
    return {argument: [0.7]} if MODELS[name][0] == "time" else {}


@EACH
@pytest.mark.slow_for(r"inflated|hurdle$|beta|weibull")
def test_the_check_and_a_saved_fit(name, tmp_path):
    fit = fitted(name)
    assert fit.diagnostics.ok and fit.check().ok
    fit.save(tmp_path / "fit.nc")
    for other in (bl.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        times = horizon(name, "times")
        assert other.predict(D[["x"]][:3], **times).equals(fit.predict(D[:3], **times))
        assert other.model.priors == fit.model.priors
        assert other.score(D[:50]).equals(fit.score(D[:50]))
        assert_allclose(other.model.closed_form(data=D).coef, fit.model.closed_form().coef)
    with pytest.raises(bl.InputError, match="not what the model was fitted to"):
        bl.load(tmp_path / "fit.nc").loo(data=D.assign(x=D.x.to_numpy()[::-1]))


@EACH
@pytest.mark.slow_for("^(?!flexible|hurdle gamma)")
def test_the_report_and_the_plots(name, tmp_path):
    fitted(name).report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text()
    assert "A plot is left out" not in page and "Do not rely" not in page
    assert ("chance of surviving to" in page) == bool(horizon(name))
    for kind in ("curve", "qq", "prior_predictive"):
        assert fitted(name).plot(kind).axes[0].has_data()


@EACH
@pytest.mark.parametrize("terms", ["(1 + x | g)", "s(z, k=5)", "ar1(t | g)"])
@pytest.mark.slow_for(r"ar1|^s.*-(?!flexible)|^\(.*-(?!beta)")
@pytest.mark.filterwarnings("ignore:.*more knots")
def test_groups_smooths_and_series(name, terms):
    fit = model(name, f"x + {terms}", D[:450]).sample(seed=1)
    assert fit.diagnostics.ok
    assert fit.check().ok, fit.check()


def test_a_series_keeps_a_negative_curvature():
    """A zero where many were expected bends the likelihood the wrong way."""
    found = model("inflated", "x + ar1(t | g)", D[:450])._problem
    assert {row.status for row in check_modes(found)} == {"passed"}


@pytest.mark.parametrize("how", ["hurdle", "zero_inflation"])
def test_latent_terms_in_the_zeros_formula(how):
    zeros = {how: "~ s(z, k=4) + x + (1 | g)"}
    found = bl.poisson("visits ~ x + (1 | g)", D[:450], **zeros)
    assert "zero: sd(Intercept|g)" in found.closed_form().parameters
    assert {row.status for row in check_modes(found._problem)} == {"passed"}


@EACH
def test_a_streamed_file_and_an_update_give_the_same_mode(name, tmp_path, monkeypatch):
    D.to_parquet(tmp_path / "rows.parquet", row_group_size=200)
    flat = {"prior": bl.Flat(), "intercept": bl.Flat()}
    expected = model(name, **flat).closed_form().parameters
    updated = model(name, data=D[:600], **flat).update(D[600:]).closed_form().parameters
    # Its defaults, and any knots, are those of the first rows.
    assert ((updated - expected).abs() < 0.1 * fitted(name).summary()["sd"]).all()
    monkeypatch.setattr(opening, "STREAM_ABOVE", 0)
    streamed = model(name, data=tmp_path / "rows.parquet", **flat)
    assert not streamed._problem.rows.in_memory
    assert_allclose(streamed.closed_form().parameters, expected, rtol=1e-6)


def test_answers_with_zeros_are_about_the_whole_response():
    fit, x = fitted("hurdle gamma"), D.x.to_numpy()[:, None]
    a, b, c, d = fit.idata["posterior"]["beta"].values.reshape(-1, 4).T

    def mean(x):
        return np.exp(a + b * x) * special.expit(-c - d * x)

    assert_allclose(fit.predict(D[:4])["mean"], mean(x[:4]).mean(axis=1))
    slope = (mean(x + 1e-5) - mean(x - 1e-5)).mean(axis=0) / 2e-5
    assert_allclose(fit.effects("x", draws=True).values.ravel(), slope, atol=1e-6)
    assert abs(fit.means()["mean"].item() - D.spent.mean()) < D.spent.sem()
    assert list(fit.summary().index) == ["Intercept", "x", "zero: Intercept", "zero: x", "shape"]
    assert "zero: x" in fit.table(exponentiate=True).index


def test_answers_with_limits_are_about_the_response_before_them():
    fit = fitted("censored")
    assert_allclose(fit.effects("x", draws=True).values.ravel(), draws_of(fit, "x").ravel())
    assert fit.predict(D[:9])["lower"].max() < 0 > fit.predict_draws(D[:9], seed=1).min()
    assert fit.to_arviz(False, seed=1)["posterior_predictive"]["y"].min() == 0
    assert fit.predictive_check()["tail_probability"].between(0.01, 0.99).all()


def test_limits_as_columns_and_rows_beyond_them():
    d = D.assign(floor=0.0, ceiling=99.0, hours=D.hours.where(D.hours > 0, -999))
    found = bl.linear("hours ~ x", d, censored=("floor", "ceiling")).closed_form()
    assert_allclose(found.parameters, model("censored").closed_form().parameters)
    mirrored = bl.linear("I(-hours) ~ x", D, censored=[-np.inf, 0]).closed_form()
    assert_allclose(mirrored.coef, -found.coef)
    assert mirrored.sigma == pytest.approx(found.sigma)


@pytest.mark.parametrize("name", ["gamma", "hurdle gamma", "censored"])
def test_units_change_nothing(name):
    response = MODELS[name][0]
    other = D.assign(x=5 - 300 * D.x, **{response: 1e6 * D[response]})
    found = model(name, data=other).closed_form().predict(other[:5])
    assert_allclose(found / 1e6, model(name).closed_form().predict(D[:5]), rtol=1e-6)


def test_heavy_censoring_does_not_leave_the_answer_to_the_prior():
    y = D.x + np.random.default_rng(1).normal(-2.8, 1, N)
    default, flat = (
        bl.linear("y ~ x", D.assign(y=y), censored=(0, None), **priors).closed_form().parameters
        for priors in ({}, dict.fromkeys(("prior", "intercept", "sigma"), bl.Flat()))
    )
    assert_allclose(default, flat, rtol=0.05)


def test_a_row_censored_forty_sds_away_is_finite():
    d = D.assign(hours=D.hours.where(D.index > 0, -40), floor=np.where(D.index > 0, 0, -40))
    found = bl.linear("hours ~ x", d, censored=("floor", None), sigma=1.0)
    fit = found.sample(seed=1, sampler="tall")
    eta = fit.predict_draws(d[:1], kind="link").values
    assert fit.check().ok
    own = fit.to_arviz(predictive=False)["log_likelihood"]["y"].values[..., :1]
    assert_allclose(own, stats.norm.logcdf(-40 - eta))


def with_first(column, value):
    return D.assign(**{column: D[column].where(D.index != 3, value)})


@pytest.mark.parametrize(
    ("name", "data", "options", "message"),
    [
        ("gamma", with_first("cost", 0), {}, "cost at row 3 is 0.*hurdle="),
        ("gamma", with_first("cost", -1), {}, "row 3 is -1.*negative"),
        ("hurdle gamma", with_first("spent", -1), {}, "row 3 is -1.*negative"),
        ("hurdle gamma", D.assign(spent=0), {}, "Every row is 0"),
        ("beta", with_first("share", 0), {}, "row 3 is 0.*trials=.*hurdle="),
        ("beta", with_first("share", 1), {}, "row 3 is 1.*trials="),
        ("beta", D.assign(share=100 * D.share), {}, "by 100"),
        ("beta", D, {"precision": bl.Normal()}, "not a prior on a positive number"),
        ("censored", D, {"censored": (99, None)}, "Every row is censored"),
        ("censored", D, {"censored": (1, 0)}, "lower limit must be below"),
        ("censored", D, {"censored": 0}, r"takes \(lower, upper\)"),
        ("censored", D, {"censored": (None, None)}, "has no limit"),
        ("censored", D, {"noise": "student"}, "needs Gaussian noise"),
        ("inflated", D, {"hurdle": "~ 1"}, "Choose one"),
        ("inflated", D, {"zero_inflation": True}, "takes a formula"),
        ("inflated", D, {"zero_inflation": "visits ~ x"}, "Leave out the left"),
        ("gamma", D, {"zero_prior": bl.Normal()}, "zero_prior= is for"),
    ],
)
def test_bad_input(name, data, options, message):
    with pytest.raises(bl.InputError, match=message):
        model(name, data=data, **options)


def test_no_zeros_to_inflate():
    with pytest.warns(bl.FitWarning) as caught:
        model("inflated", data=D.assign(visits=D.visits + 1))
    assert "no zeros to inflate" in str(caught[0].message)


def test_a_level_that_is_all_zeros_is_separation():
    d = D.assign(closed=D.g == 0, spent=D.spent * (D.g > 0))
    with pytest.warns(bl.FitWarning, match="zero: closed"):
        model("hurdle gamma", data=d, hurdle="~ closed")


@pytest.mark.parametrize("zeros", ["~ 1", "~ x"])
@pytest.mark.slow
def test_no_zeros_to_spare(zeros):
    d = D[:400].assign(y=np.random.default_rng(1).poisson(np.exp(0.3 + 0.4 * D.x[:400])))
    fit = bl.poisson("y ~ x", d, zero_inflation=zeros).sample(seed=1)
    assert fit.diagnostics.ok and fit.check().ok
    assert np.median(draws_of(fit, "zero: Intercept")) < -2.5


def verdicts(model, sampler="tall"):
    return model.sample(500, seed=1, sampler=sampler).predictive_check()["verdict"]


def test_a_model_that_misses_its_zeros_or_its_skew_names_one_that_would_serve():
    for make in (bl.poisson, bl.negative_binomial):
        counts = D.assign(y=ABOVE * np.random.default_rng(0).poisson(8, N))
        verdict = verdicts(make("y ~ x", counts))["share of zeros"]
        assert "hurdle=" in verdict and "zero_inflation=" in verdict
    too_few = D.assign(y=1 + np.random.default_rng(0).poisson(0.5, N))
    assert "Try hurdle=" in verdicts(bl.poisson("y ~ x", too_few))["share of zeros"]
    for response in ("cost", "log(cost)"):
        assert "bl.gamma" in verdicts(bl.linear(f"{response} ~ x", D), "exact")["residual skewness"]
    verdict = verdicts(bl.linear("hours ~ x", D), "exact")["minimum"]
    assert "censored=" in verdict and "hurdle=" in verdict


def test_the_rootogram_gives_zero_its_own_bar():
    d = D.assign(y=ABOVE * np.random.default_rng(0).negative_binomial(1, 0.01, N))
    fit = bl.negative_binomial("y ~ x", d, hurdle="~ x").sample(500, seed=1, sampler="tall")
    (ax,) = fit.plot("rootogram").axes
    (points,) = (x for x in ax.collections if x.get_gid() == "observed")
    assert len(points.get_offsets()) < 45
    assert points.get_offsets()[0].tolist() == [ax.get_xticks()[0], (d.y == 0).sum()]
    assert ax.get_xticklabels()[0].get_text() == "0"


def sampled(model):
    return model.sample(
        250, seed=1, sampler="exact" if is_least_squares(model._problem) else "tall"
    )


@pytest.mark.filterwarnings("ignore:The draws should not be trusted")
def test_compare_takes_densities_of_one_thing_alone():
    plain, limited = (sampled(bl.linear("spent ~ x", D, censored=c)) for c in (None, (0, None)))
    assert bl.compare({"tobit": limited, "hurdle": fitted("hurdle gamma")}).index[0] == "hurdle"
    uncensored = sampled(bl.survival("time ~ x", D, distribution="weibull"))
    for a, b, reason in [
        (plain, limited, "one gives a probability"),
        (plain, fitted("hurdle gamma"), "one gives a probability"),
        (uncensored, fitted("weibull"), "the same censoring"),
        (fitted("flexible"), fitted("weibull"), "enter at different times"),
        (sampled(bl.gamma("visits ~ x", D, hurdle="~ x")), fitted("hurdle"), "the other densities"),
    ]:
        with pytest.raises(bl.InputError, match=reason):
            bl.compare({"a": a, "b": b})
    # These two are one model, of the time and of its logarithm.
    times = sampled(bl.survival("time ~ x", D, event="died", distribution="lognormal"))
    logs = sampled(bl.linear("log(time) ~ x", D, censored=(None, np.log(1.5))))
    assert bl.compare({"times": times, "logs": logs})["elpd_diff"].min() > -0.5


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("gamma", ["gamma", "cost ~ x"]),
        ("beta", ["beta", "share ~ x"]),
        ("censored", ["linear", "hours ~ x", "--censored", "0,"]),
        ("inflated", ["negative-binomial", "visits ~ x", "--zero-inflation", "~ x"]),
        ("hurdle gamma", ["gamma", "spent ~ x", "--hurdle", "~ x"]),
        ("weibull", ["survival", "time ~ x", "--event", "died", "--distribution", "weibull"]),
        ("flexible", ["survival", "time ~ x", "--event", "died == 1", "--entry", "start"]),
    ],
)
@pytest.mark.slow_for(r"inflated|beta|hurdle")
def test_the_commands(name, command, tmp_path, capsys):
    D.to_csv(rows := str(tmp_path / "rows.csv"), index=False)
    saved, sampling = (
        str(tmp_path / "fit.nc"),
        ["--seed", "1", "--draws", "500", "--sampler", "tall"],
    )
    assert main([command[0], rows, *command[1:], *sampling, "--json", "--save", saved]) == 0
    means = {k: row["mean"] for k, row in json.loads(capsys.readouterr().out)["summary"].items()}
    assert means == pytest.approx(fitted(name).summary()["mean"].to_dict(), rel=1e-6)
    flag = ["--time", "0.7"] * bool(horizon(name))
    assert main(["effects", saved, rows, "x", "--json", *flag]) == 0
    (found,) = json.loads(capsys.readouterr().out)["effects"]
    assert found["mean"] == pytest.approx(fitted(name).effects("x", **horizon(name))["mean"].item())
    if flag:
        assert main(["predict", saved, rows, "--times", "0.5,1"]) == 0
        assert "mean[0.5],sd[0.5],lower[0.5],upper[0.5],mean[1]" in capsys.readouterr().out


@pytest.mark.slow_for(r"inflated")
@pytest.mark.parametrize("name", ["inflated", "hurdle gamma", "flexible"])
def test_leaving_out_a_sample_of_the_rows_is_near_leaving_out_all(name, monkeypatch):
    full = fitted(name).loo()
    for limit, rows in {"MOST_ROWS": 200, "INFLUENTIAL_ROWS": 50, "SAMPLED_ROWS": 200}.items():
        monkeypatch.setattr(loo, limit, rows)
    part = fitted(name).loo()
    assert 0 < part.subsampling_se < 0.1 * full.se
    assert part.elpd == pytest.approx(full.elpd, abs=4 * part.subsampling_se)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in MODELS if name != "flexible"])
def test_pymc_draws_the_responses_that_we_do(name):
    fit = fitted(name)
    idata = fit.to_arviz(log_likelihood=False, predictive=False).isel(draw=slice(50))
    theirs = pm.sample_posterior_predictive(
        idata, model=fit.model.to_pymc(), random_seed=2, **QUICKLY
    )
    ours = fit.predict_draws(D, seed=1).isel(draw=slice(50)).clip(0)  # where hours are censored
    # Given the same draw of the parameters, either is as likely to be the greater.
    signs = np.sign(ours.values - theirs["posterior_predictive"]["y"].values)
    for weights in (np.ones(N), D.x.to_numpy()):
        assert abs((signs * weights).sum()) < 4.5 * np.linalg.norm(signs * weights)
