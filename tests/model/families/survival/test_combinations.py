"""Intervals, subjects, strata, varying effects and causes, together and with everything else."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_linear as bl
from bayes_linear.cli import main
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inputs.tables import opening
from bayes_linear.model.evaluation import evaluate
from bayes_linear.model.likelihood import likelihood_of, over_sums
from tests.model.families.survival.test_studies import CAUSES, split


def people(n=260):
    rng = np.random.default_rng(3)
    d = pd.DataFrame({"x": rng.normal(size=n), "arm": rng.choice(["a", "b"], n)})
    d = d.assign(id=[f"p{k}" for k in range(n)], centre=d.index % 2, site=d.index % 13)
    eta = 0.4 * d.x + np.sin(d.site) / 3 + 0.3 * d.centre
    first = rng.exponential(6, n) / np.exp(eta - 0.5 * (d.arm == "b"))
    times = np.array([first, 7 * rng.weibull(1.4, n), rng.uniform(4, 12, n)])
    d = d.assign(t=times.min(axis=0), state=(times.argmin(axis=0) + 1) % 3)
    width = rng.uniform(0.2, 1, n) * (d.index % 5 > 0)
    low = (d.t - width * rng.random(n)).clip(0)
    ends = {"low": low.where(d.state > 0, d.t), "high": (low + width).where(d.state > 0)}
    return d.assign(year=np.ceil(d.t), **ends)


D = people()
ANY = {"event": "state > 0"}
PATHS = {"entry": "start", "subject": "id"}
EVERYTHING = {"event": CAUSES, "strata": "centre"} | PATHS
CASES = {
    "strata": ("t ~ x + arm", D, ANY | {"strata": "centre"}),
    "varying": ("t ~ x + arm", D, ANY | {"varying": ["x", "arm"]}),
    "causes": ("t ~ x + arm", D, {"event": CAUSES}),
    "upper": ("low ~ x + arm", D, {"upper": "high"}),
    "upper, varying, causes": (
        "low ~ x + arm",
        D,
        {"upper": "high", "varying": "arm", "event": CAUSES},
    ),
    "everything": (
        "year ~ x + arm",
        split(D, [2, 4], "year", "state"),
        EVERYTHING | {"varying": "x"},
    ),
    "everything, Weibull": (
        "year ~ x + arm",
        split(D, [2, 4], "year", "state"),
        EVERYTHING | {"distribution": "weibull"},
    ),
    "log-normal upper": ("low ~ x + arm", D, {"upper": "high", "distribution": "lognormal"}),
    "years, group": ("year ~ x + arm + (1 | site)", D, ANY | {"strata": "centre"}),
    "causes, smooth": ("t ~ s(x, k=5) + arm", D, {"event": CAUSES}),
    "varying, frailty": (
        "t ~ x + arm + (1 | site)",
        split(D, [3], "t", "state"),
        ANY | PATHS | {"varying": "arm"},
    ),
}
QUICK = ("everything", "everything, Weibull")
EVERY = pytest.mark.parametrize("name", CASES)
EACH = pytest.mark.parametrize(
    "name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in CASES]
)


@cache
def model(name):
    formula, data, options = CASES[name]
    return bl.survival(formula, data, **options)


@cache
def fitted(name):
    return model(name).sample(500 if name in QUICK else 1000, seed=1)


def near_the_mode(name):
    problem = model(name)._problem.without_latent
    z = np.random.default_rng(0).normal(size=(2, problem.d)) / 2
    near = approximate(problem)
    beta = problem.centring.to_beta(near.theta_at(z))
    return evaluate(problem, problem.rows.load(""), beta, near.scales)


@EVERY
def test_the_likelihood_is_that_of_the_curves(name):
    """By the cumulative hazards that predictions use, which read no basis of the rows' times."""
    at = near_the_mode(name)
    family, given, y = at.problem.family, at.given, at.rows.y[:, None]

    def H(t):
        causes = range(len(family.prefixes))
        return np.array([family.cumulative_hazard(t, at.eta, k, **given) for k in causes])

    since, entry = given.get("since", y), given.get("entry", 0 * y)
    before = np.where(since < y, since, y * (1 - 1e-8))
    rises = H(y) - H(before)
    own = np.take_along_axis(rises, (given["event"][None] - 1).astype(int), 0)[0]
    with np.errstate(all="ignore"):
        total = rises.sum(axis=0)
        chance = np.where(since < y, -np.expm1(-total) * own / total, own / (y - before))
        expected = np.where(given["event"], np.log(chance), 0) - (H(since) - H(entry)).sum(axis=0)
    assert_allclose(at.log_likelihood(), expected, atol=1e-5)
    for k, H_at_y in enumerate(H(y + 0.1)):
        assert_allclose(family.time_at(H_at_y, at.eta, k, **given), y + 0.1 + 0 * H_at_y)


@EVERY
def test_the_derivatives_by_differences(name):
    at = near_the_mode(name)
    family, count = at.problem.family, len(at.problem.family.outputs)

    problem, y = at.problem, at.rows.y[:, None]
    step = problem.eta(at.rows, np.random.default_rng(1).normal(size=(2, problem.d)))

    def slope(method):
        """Along a step of the coefficients, since not every η is that of some baseline."""
        ahead, behind = (method(y, at.eta + h * step, **at.given) for h in (1e-7, -1e-7))
        return (ahead - behind) / 2e-7

    along = step.reshape(count, len(y), 2)
    score, curvature = at.score().reshape(along.shape), at.curvature().reshape(-1, *along.shape)
    assert_allclose((score * along).sum(axis=0), slope(family.log_likelihood), 1e-5, 1e-5)
    expected = -slope(family.score).reshape(along.shape)
    assert_allclose((curvature * along).sum(axis=1), expected, rtol=1e-4, atol=1e-4)
    weights = np.moveaxis(at.information().reshape(count, count, -1), -1, 0)
    assert np.linalg.eigvalsh(weights).min() > -1e-6


@pytest.mark.parametrize("name", [x for x in CASES if "distribution" not in CASES[x][2]])
def test_the_summed_likelihood_is_that_of_each_row(name):
    formula, rows, options = CASES[name]
    offset = {} if options.get("event") == CAUSES else {"offset": "shift"}
    rows = rows.assign(w=1 + rows.site % 3, shift=rows.site / 20)
    problem = bl.survival(formula, rows, weights="w", **offset, **options)._problem.without_latent
    theta = approximate(problem).theta_at(np.random.default_rng(0).normal(size=(40, problem.d)) / 2)
    at = evaluate(problem, problem.centred(problem.rows.load("")), theta, {})
    value, gradient = likelihood_of(problem).value_and_gradient(theta, {})
    assert_allclose(value, at.rows.weights @ at.log_likelihood(), rtol=1e-12)
    assert_allclose(gradient, at.gradient(), atol=1e-9)

    steps = 1e-6 * np.eye(problem.d)
    up, down = (evaluate(problem, at.rows, theta[0] + x, {}).gradient() for x in (steps, -steps))
    (curvature,) = over_sums(problem, lambda total: (total.curvature(theta[0]),))
    assert_allclose(curvature, (down - up) / 2e-6, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("name", ["everything", "upper, varying, causes", "everything, Weibull"])
@pytest.mark.slow_for(",")
def test_a_streamed_file_gives_the_same_model(name, tmp_path, monkeypatch):
    formula, rows, options = CASES[name]
    expected = model(name).closed_form().parameters
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=170, index=False)
    monkeypatch.setattr(opening, "STREAM_ABOVE", 0)
    monkeypatch.setattr(opening, "CHUNK_ROWS", 170)
    streamed = bl.survival(formula, tmp_path / "rows.parquet", **options)
    assert not streamed._problem.rows.in_memory
    assert_allclose(streamed.closed_form().parameters, expected, rtol=1e-6)


def test_columns_and_a_response_give_the_same_model():
    options = {"event": CAUSES, "strata": "centre", "varying": "x"}
    by_name = bl.survival("t ~ x", D, **options).closed_form()
    found = bl.survival(D[["x", "state", "centre"]], D.t, **options).closed_form()
    assert_allclose(found.parameters, by_name.parameters)


@pytest.mark.parametrize("distribution", ["flexible", "weibull"])
def test_a_cause_may_have_any_name(distribution, tmp_path):
    causes = {"relapse/new": "state == 1", "death in remission": "state == 2"}
    fit = bl.survival("t ~ x", D, event=causes, distribution=distribution).sample(500, seed=1)
    fit.save(tmp_path / "fit.nc")
    assert bl.load(tmp_path / "fit.nc").summary().equals(fit.summary())
    assert list(fit.means(time=3).index.get_level_values("cause")) == list(causes)


@pytest.mark.slow
@EVERY
def test_pymc_agrees(name):
    check = fitted(name).check()
    assert check.ok, check
    assert fitted(name).diagnostics.ok


@EACH
def test_a_slope_is_the_change_in_the_means(name):
    fit, rows = fitted(name), CASES[name][1].sort_values("id")[:9]
    ahead, behind = (fit.means(over=rows.assign(x=rows.x + h), time=3) for h in (1e-4, -1e-4))
    found = fit.effects("x", over=rows, time=3)["mean"].to_numpy()
    assert_allclose(found, (ahead["mean"] - behind["mean"]) / 2e-4, atol=1e-6)


@EACH
def test_a_saved_fit_answers_alike(name, tmp_path):
    fit, rows = fitted(name), CASES[name][1]
    fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert str(loaded.model) == str(fit.model)
    for ask in (
        lambda fit: fit.predict(rows[:3], times=[2, 6]),
        lambda fit: fit.effects("arm", comparison="hazard_ratio", time=2, over=rows[:3]),
    ):
        assert_allclose(ask(loaded), ask(fit), rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["varying", "everything", "log-normal upper", "years, group", "causes, smooth"]
)
@pytest.mark.filterwarnings("ignore:Leave-one-out is unreliable")
def test_every_question_has_an_answer(name, tmp_path):
    fit, (_, rows, options) = fitted(name), CASES[name]
    units = len(D) if "subject" in options else len(rows)
    loo, folds = fit.loo(), fit.kfold(4)
    assert loo.n_data_points == folds.n_data_points == units
    assert abs(loo.elpd - folds.elpd) < loo.se
    assert fit.predictive_check()["tail_probability"].min() > 0.001
    assert np.isfinite(fit.score(rows)["elpd"])
    assert np.isfinite(fit.to_arviz(seed=1)["posterior_predictive"]["y"]).all()
    assert np.isfinite(fit.model.sample_prior(20, seed=1)["prior_predictive"]["y"]).all()
    assert fit.model.update(rows[:5].assign(id=list("vwxyz"))).rows == len(rows) + 5
    for kind in ("survival", "hazard_ratio", "curve", "predictive", "prior_predictive", "qq"):
        assert fit.plot(kind).axes[0].has_data()
    fit.report(tmp_path / "report.html", time=3)
    page = (tmp_path / "report.html").read_text()
    assert "chance of each cause by 3" in page or "chance of surviving to 3" in page


@pytest.mark.slow
@pytest.mark.parametrize("name", ["log-normal upper", "strata"])
def test_nuts_on_the_textbook_model_agrees(name):
    ours, theirs = fitted(name).summary(), model(name).sample(seed=1, sampler="nuts").summary()
    error = ours["sd"] * np.sqrt(1 / ours["ess_bulk"] + 1 / theirs["ess_bulk"])
    assert (np.abs(ours["mean"] - theirs["mean"]) < 4 * error).all()


def test_fits_that_tell_different_causes_apart_are_not_compared():
    fits = {"both": model("causes"), "any": model("strata")}
    with pytest.raises(bl.InputError, match="different causes"):
        bl.compare({name: each.sample(500, seed=1) for name, each in fits.items()})


@pytest.mark.slow
def test_the_command_line(tmp_path, capsys):
    formula, rows, _ = CASES["everything"]
    table, saved = str(tmp_path / "rows.csv"), str(tmp_path / "fit.nc")
    rows.to_csv(table, index=False)
    flags = ["--event", "a: state == 1", "--event", "b: state == 2", "--entry", "start"]
    flags += ["--subject", "id", "--strata", "centre", "--varying", "x", "--save", saved]
    assert main(["survival", table, formula, *flags, "--draws", "500", "--seed", "1"]) == 0
    assert_allclose(bl.load(saved).summary(), fitted("everything").summary(), atol=0.02, rtol=0.3)
    assert main(["predict", saved, table, "--times", "3"]) == 0
    assert (
        main(["effects", saved, table, "x", "--comparison", "hazard_ratio", "--time", "1,5"]) == 0
    )
    printed = capsys.readouterr().out
    assert '"mean[3, a]","sd[3, a]"' in printed
    assert "Effects on the hazard at each time, as a hazard ratio" in printed
