"""What every family must do, from the table to the saved fit.

Each test runs on the rows of cases.py, and compares the package with the row's own statement of
the model. Every test runs on every row that it applies to. To keep `make test` short, a test names
the rows for that run, and leaves the others to `make test-slow`.
"""

import importlib
import inspect
import json
import pickle
import pkgutil
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import bayes_linear as bl
from bayes_linear.cli import fitting, main
from bayes_linear.cli.models import MODELS
from bayes_linear.cli.parser import parser
from bayes_linear.inputs.tables import opening
from bayes_linear.model import families
from bayes_linear.model.families.base import Family
from bayes_linear.model.families.links import LINKS
from bayes_linear.model.families.noise import NOISES
from bayes_linear.model.families.ordinal import ORDINAL_LINKS
from bayes_linear.model.families.survival.accelerated_time import TAILS
from bayes_linear.posterior.validate import loo
from tests.cases import FLAT_COEFFICIENTS
from tests.inference.samplers.harness import LIMIT, assert_same_distribution, draws_of
from tests.model.families.cases import CASES, CEILING, FLOOR, FOLLOW_UP, study_of
from tests.model.families.distributions import assert_drawn_from
from tests.studies import QUICKLY, flat

NEW_ROWS = 20
FINE = "The model reproduces this."
# The rows that most of the quick tests run on: the most general of each kind.
TYPICAL = (
    "student",
    "varying noise",
    "censored",
    "cloglog with trials",
    "zero-inflated negative binomial",
    "hurdle gamma",
    "ordinal logit",
    "multinomial",
    "weibull",
    "flexible with late entry",
    "own family",
)
GROUPED = ("beta",)  # and those that they fit with a group


def each(quick=TYPICAL, *, grouped=None, only=lambda case: True):
    """Give a test each row's `study`, and if `grouped` is given, each one's with a group too.

    The rows that `quick` and `grouped` do not name are slow. Those that fail `only` are left out.
    """
    studies = []
    for name in (name for name, case in CASES.items() if only(case)):
        marks = [] if name in quick else [pytest.mark.slow]
        studies.append(pytest.param(study_of(name), id=name, marks=marks))
        if grouped is not None:
            marks = [] if name in grouped else [pytest.mark.slow]
            studies.append(pytest.param(study_of(name, True), id=f"{name}, grouped", marks=marks))
    return pytest.mark.parametrize("study", studies)


def with_moved_coefficient(fit, term, by):
    wrong = replace(fit, idata=fit.idata.copy(deep=True))
    wrong.idata["posterior"]["beta"].loc[{"term": term}] += by
    return wrong


def slope_of_x(study):
    return f"{study.case.prefixes[0]}x"


# The table is complete.


def test_every_family_has_a_row():
    fitted = [study_of(name).model._problem.family for name in CASES]
    classes = set()
    for module in pkgutil.iter_modules(families.__path__, f"{families.__name__}."):
        members = inspect.getmembers(importlib.import_module(module.name), inspect.isclass)
        classes |= {x for _, x in members if issubclass(x, Family) and not inspect.isabstract(x)}
    # A curve takes no linear formula, and a quantile's draws do not follow its likelihood. They
    # have `tests/api/test_nonlinear.py` and `tests/posterior/test_sandwich.py`.
    apart = {"nonlinear", "identity_link", "quantile"}
    assert {x.__module__.rpartition(".")[2] for x in classes - set(map(type, fitted))} == apart

    def variants(name, field):
        return {getattr(family, field) for family in fitted if family.name == name}

    assert {noise.name for noise in variants("linear", "errors")} == set(NOISES)
    assert variants("bernoulli", "link") == variants("binomial", "link") == set(LINKS)
    assert variants("ordinal", "link") == set(ORDINAL_LINKS)
    assert variants("accelerated_time", "distribution") == set(TAILS)
    commands = {case.command.split()[0] for case in CASES.values() if case.command}
    assert commands == set(MODELS) - apart


# The model, and its mode.


@each(CASES)
def test_the_printed_model_states_the_likelihood_and_the_rows(study):
    text, y = " ".join(repr(study.model).split()), study.data.y  # long lines are wrapped
    counts = {
        "zeros": (y == 0).sum(),
        "floored": (y == FLOOR).sum(),
        "capped": (y == CEILING).sum(),
        "events": (y < FOLLOW_UP).sum(),
        "censored": (y == FOLLOW_UP).sum(),
    }
    assert f"Bayesian {study.case.title} regression: y ~ x + g" in text
    for part in (f"{study.size} rows", *study.case.printed, *study.truth):
        assert part.format(**counts) in text


def assert_maximises_the_likelihood(study, estimate):
    """A small step in any coefficient only lowers the likelihood of the study's rows.

    That holds at a corner too, where there is no gradient to test. The step of 1e-5 is under a
    thousandth of any posterior sd here, and its effect is far above the sum's rounding.
    """
    b = study.values_at(estimate)
    highest = study.case.log_likelihood(b, study.data).sum()
    for term in estimate.coef.index:
        moved = b | {term: b[term] + np.array([[-1e-5], [1e-5]])}
        assert (study.case.log_likelihood(moved, study.data).sum(axis=1) < highest + 1e-11).all()


@each(CASES)
def test_under_flat_priors_the_mode_maximises_the_likelihood(study):
    estimate = study.build(**FLAT_COEFFICIENTS).closed_form()
    assert estimate.converged
    assert list(estimate.parameters.index) == list(study.truth)
    assert_maximises_the_likelihood(study, estimate)
    rows = study.data.head(NEW_ROWS)
    expected = study.case.expectation(study.values_at(estimate), rows)
    found = estimate.predict(rows.drop(columns="start"), **study.case.predicted)
    assert_allclose(found, expected.ravel())


@each()
def test_an_update_is_the_model_of_all_the_rows(study):
    model = study.build(study.data[:200], **FLAT_COEFFICIENTS).update(study.data[200:])
    assert model.rows == study.size
    assert_maximises_the_likelihood(study, model.closed_form())


@each()
def test_a_weight_counts_a_row_that_many_times(study):
    data = study.data.assign(w=study.data.index % 3)
    weighted = study.build(data, weights="w").closed_form()
    repeated = study.build(data.loc[data.index.repeat(data.w)]).closed_form()
    assert_allclose(weighted.parameters, repeated.parameters, rtol=1e-7)
    assert weighted.log_density == pytest.approx(repeated.log_density)


@each(["cloglog with trials", "hurdle gamma", "flexible with late entry"])
def test_a_streamed_file_gives_the_same_mode(study, tmp_path, monkeypatch):
    expected = study.model.closed_form().parameters
    study.data.to_parquet(tmp_path / "rows.parquet", row_group_size=170)
    monkeypatch.setattr(opening, "STREAM_ABOVE", 0)
    monkeypatch.setattr(opening, "CHUNK_ROWS", 170)
    streamed = study.build(tmp_path / "rows.parquet")
    assert not streamed._problem.rows.in_memory
    assert_allclose(streamed.closed_form().parameters, expected, rtol=1e-7)


@each([])
def test_a_dask_frame_gives_the_same_mode(study):
    found = study.build(dd.from_pandas(study.data, npartitions=2)).closed_form()
    assert_allclose(found.parameters, study.model.closed_form().parameters, rtol=1e-7)


@each()
def test_the_prior_predictive_is_drawn_from_the_likelihood(study):
    assert np.isfinite(study.model.sample_prior(50, seed=1)["prior_predictive"]["y"]).all()
    narrow = bl.Normal(0.2, 0.3)  # the defaults reach beyond the digits of SciPy's tails
    model = study.build(prior=narrow, intercept=narrow, **study.case.narrow_priors)
    idata = model.sample_prior(50, seed=1)
    assert_allclose(idata["observed_data"]["y"], study.data.y)
    recorded = study.case.recorded(study.values(idata, "prior"), study.data)
    assert_drawn_from(recorded, flat(idata["prior_predictive"]["y"]))


# The draws.


@each(grouped=GROUPED)
def test_the_draws_are_sound_and_recover_the_truth(study):
    assert study.fit.sampler != "nuts"
    assert study.fit.diagnostics.ok, study.fit.diagnostics
    summary = study.fit.summary()
    assert list(summary.index) == list(study.truth)
    assert ((summary["mean"] - pd.Series(study.truth)).abs() < LIMIT * summary["sd"]).all(), summary


@each(["censored", "hurdle gamma", "multinomial", "flexible with late entry"], grouped=GROUPED)
def test_the_check_passes(study):
    """It holds `find_map()` against `closed_form()` too, which the table must show."""
    check = study.fit.check()
    assert check.ok and check.complete == study.has_mode, check
    assert check.table["comparison"].str.contains("find_MAP against").any()


@each(["multinomial"])
def test_the_check_names_a_coefficient_whose_draws_are_off(study):
    term = slope_of_x(study)
    wrong = with_moved_coefficient(study.fit, term, 0.3 * draws_of(study.fit, term).std())
    assert term in set(wrong.check().table.query("status == 'failed'")["term"])


def assert_same_posterior(study, other):
    def stacked(fit):
        return np.stack([draws_of(fit, name) for name in study.truth], axis=-1)

    assert_same_distribution(stacked(study.fit), stacked(other))


@each([], grouped=[], only=lambda case: any(case is CASES[name] for name in TYPICAL))
def test_nuts_draws_from_the_same_posterior(study):
    """Each takes long to compile. The other rows' PyMC models are held to their densities."""
    assert_same_posterior(study, study.model.sample(seed=1, sampler="nuts"))


@each([], only=lambda case: case.sampler != "exact")
def test_the_tall_sampler_draws_from_the_same_posterior(study):
    """Its proposals are poorer on so few rows, so it needs more of them."""
    assert_same_posterior(study, study.model.sample(2000, seed=1, sampler="tall"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*more knots")
@pytest.mark.parametrize("term", ["(1 + x | site)", "s(z, k=5)", "ar1(visit | site)"])
@pytest.mark.parametrize(
    "name",
    [
        *("gamma", "beta", "censored", "zero-inflated negative binomial", "hurdle poisson"),
        *("hurdle gamma", "weibull", "flexible with late entry"),
    ],
)
def test_varying_slopes_smooths_and_series_pass_the_check(name, term):
    fit = study_of(name, True).build(formula=f"y ~ x + g + {term}").sample(seed=1)
    assert fit.diagnostics.ok, fit.diagnostics
    check = fit.check()
    assert check.ok, check


# The answers.


@each(grouped=GROUPED)
def test_predict_describes_the_expectation(study):
    rows = study.data.head(NEW_ROWS)
    expected = study.case.expectation(study.draws, rows)
    expected = expected.reshape(len(expected), -1)
    new = rows.drop(columns=["y", "trials", "se", "start", *study.case.derived])
    found = study.fit.predict(new, kind="mean", **study.case.predicted)
    assert_allclose(found["mean"], expected.mean(axis=0))
    assert_allclose(found["sd"], expected.std(axis=0, ddof=1))
    assert_allclose(found[["lower", "upper"]].T, np.quantile(expected, [0.05, 0.95], axis=0))


@each(grouped=GROUPED, only=lambda case: case.predicts_responses)
def test_predict_describes_a_new_response(study):
    rows = study.data.head(5)
    response, found = study.case.response(study.draws, rows), study.fit.predict(rows)
    mean = response.mean()
    assert_allclose(found["mean"], mean.mean(axis=0))
    assert_allclose(found["sd"] ** 2, response.var().mean(axis=0) + mean.var(axis=0, ddof=1))
    for p, end in ((0.05, found["lower"].to_numpy()), (0.95, found["upper"].to_numpy())):
        # The end is at worst a quantile of one simulated response for each draw.
        error = LIMIT * np.sqrt(p * (1 - p) / len(mean))
        assert (response.cdf(np.nextafter(end, -np.inf)).mean(axis=0) < p + error).all()
        assert (response.cdf(end).mean(axis=0) > p - error).all()


@each(grouped=GROUPED)
def test_predict_draws_are_drawn_from_the_likelihood(study):
    rows = study.data.head(NEW_ROWS)
    drawn = study.fit.predict_draws(rows.drop(columns=["y", "start", *study.case.derived]), seed=1)
    assert_drawn_from(study.case.response(study.draws, rows), flat(drawn))


@each(grouped=GROUPED)
def test_means_and_effects_average_the_expectation(study):
    fit, rows = study.fit, study.data.head(NEW_ROWS)
    options = {"over": rows, "groups": "include", "draws": True, **study.case.asked}

    def average(**changed):
        return study.case.average(study.draws, rows.assign(**changed))

    def assert_same(found, expected):
        assert_allclose(found.values.ravel(), expected.ravel(), atol=1e-7)

    assert_same(fit.means(**options), average())
    assert_same(fit.effects("g", values=["a", "c"], **options), average(g="c") - average(g="a"))
    slope = (average(x=rows.x + 1e-5) - average(x=rows.x - 1e-5)) / 2e-5
    assert_same(fit.effects("x", **options), slope)


@each(grouped=GROUPED)
@pytest.mark.filterwarnings("ignore:Leave-one-out is unreliable.* for 1 influential row")
def test_the_log_likelihood_the_score_and_loo_are_those_of_the_density(study):
    fit, expected = study.fit, study.case.log_likelihood(study.draws, study.data)
    assert_allclose(flat(fit.to_arviz(predictive=False)["log_likelihood"]["y"]), expected)

    density = np.exp(expected[:, :NEW_ROWS]).mean(axis=0)
    assert fit.score(study.data.head(NEW_ROWS))["elpd"] == pytest.approx(np.log(density).sum())

    # Pareto smoothing moves plain importance sampling by less than its Monte Carlo error.
    ratios = np.exp(-expected[:, :NEW_ROWS])
    error = ratios.std(axis=0) / ratios.mean(axis=0) / np.sqrt(len(ratios))
    assert (np.abs(fit.loo().elpd_i[:NEW_ROWS] + np.log(ratios.mean(axis=0))) < error).all()


@pytest.mark.parametrize(
    "name", ["hurdle gamma", "flexible with late entry", "zero-inflated negative binomial"]
)
@pytest.mark.slow_for("inflated|flexible")
def test_leaving_out_a_sample_of_the_rows_is_near_leaving_out_all(name, monkeypatch):
    fit = study_of(name, size=900).fit
    full = fit.loo()
    for limit, rows in {"MOST_ROWS": 200, "INFLUENTIAL_ROWS": 50, "SAMPLED_ROWS": 200}.items():
        monkeypatch.setattr(loo, limit, rows)
    part = fit.loo()
    assert 0 < part.subsampling_se < 0.1 * full.se
    assert part.elpd == pytest.approx(full.elpd, abs=4 * part.subsampling_se)


@each(["censored", "zero-inflated negative binomial", "ordinal logit", "weibull"], grouped=[])
def test_the_predictive_check_passes_the_true_model_and_fails_a_wrong_one(study):
    """A statistic of the true model fails at most once in 50, and so three hardly ever do."""
    verdicts = study.fit.predictive_check()["verdict"]
    assert verdicts.index.str.startswith(study.case.statistic).any(), verdicts
    assert (verdicts != FINE).sum() < 3, verdicts
    wrong = with_moved_coefficient(study.fit, slope_of_x(study), 0.5).predictive_check()
    assert (wrong["verdict"] != FINE).sum() > (verdicts != FINE).sum(), wrong
    assert wrong["tail_probability"].isin([0, 1]).any(), wrong  # beyond every replicate


# PyMC.


@each(["student", "cloglog with trials", "flexible with late entry"], grouped=[])
def test_the_pymc_model_has_the_density(study):
    idata = study.fit.to_arviz(log_likelihood=False, predictive=False).isel(draw=slice(4))
    found = pm.compute_log_likelihood(
        idata, model=study.model.to_pymc(), extend_inferencedata=False, **QUICKLY
    )
    b = study.values(study.fit.idata.isel(draw=slice(4)))
    assert_allclose(flat(found["y"]), study.case.log_likelihood(b, study.data))


@each([], only=lambda case: case.pymc_draws)
def test_pymc_draws_from_the_likelihood(study):
    idata = study.fit.to_arviz(log_likelihood=False, predictive=False).isel(draw=slice(25))
    drawn = pm.sample_posterior_predictive(
        idata, model=study.model.to_pymc(), random_seed=2, **QUICKLY
    )
    y = flat(drawn["posterior_predictive"]["y"]).astype(float)
    y = y.clip(max=study.case.limits(study.data).get("upper", np.inf))  # times run on
    assert_drawn_from(study.case.recorded(study.values(idata), study.data), y)


# Saving and showing.


def assert_answers_alike(study, other):
    fit, rows, predicted = study.fit, study.data.head(NEW_ROWS), study.case.predicted
    assert repr(other.model) == repr(fit.model)
    assert other.model.priors == fit.model.priors
    assert other.idata["posterior"].equals(fit.idata["posterior"])
    assert_frame_equal(
        other.predict(rows, **predicted), fit.predict(rows, **predicted), check_exact=True
    )
    assert_series_equal(other.score(rows), fit.score(rows), check_exact=True)
    if study.has_mode:
        assert_allclose(other.model.closed_form(data=study.data).coef, fit.model.closed_form().coef)


@each(
    ["varying noise", "hurdle gamma", "flexible with late entry"],
    grouped=GROUPED,
    only=lambda case: case.saves,
)
def test_a_saved_fit_is_whole(study, tmp_path):
    study.fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(study.fit)
    assert_answers_alike(study, loaded)
    with pytest.raises(bl.InputError, match="not what the model was fitted to"):
        loaded.loo(data=study.data.assign(x=study.data.x.to_numpy()[::-1]))


@each(["own family"], grouped=[])
def test_a_pickled_fit_is_whole(study):
    assert_answers_alike(study, pickle.loads(pickle.dumps(study.fit)))


@each(["flexible with late entry", "multinomial"])
def test_the_report_is_whole(study, tmp_path):
    study.fit.report(tmp_path / "fit.html", interval=0.95)
    page = (tmp_path / "fit.html").read_text("utf-8")
    for part in ("This fit passed every check.", "97.5%", "from a to b", study.case.reported):
        assert part in page
    assert page.count("A plot is left out") == study.case.plots_left_out


@each(["zero-inflated negative binomial"])
def test_the_plots_and_the_sensitivity_serve_it(study):
    for kind in ("curve", "prior_posterior", "prior_predictive", *study.case.plots):
        assert study.fit.plot(kind).axes[0].has_data(), kind
    assert list(study.fit.sensitivity().index) == list(study.truth)


def command_for(study, path):
    study.data.to_csv(path, index=False)
    name, *flags = study.case.command.split()
    return [name, str(path), study.formula, *flags]


@each(only=lambda case: case.command)
def test_the_flags_give_the_model_that_the_arguments_do(study, tmp_path):
    model = fitting._model(parser().parse_args(command_for(study, tmp_path / "rows.csv")))
    assert_series_equal(model.closed_form().parameters, study.model.closed_form().parameters)


@each(["weibull"], only=lambda case: case.command)
def test_the_commands_fit_predict_and_give_effects(study, tmp_path, capsys):
    rows, saved, written = (str(tmp_path / x) for x in ("rows.csv", "fit.nc", "predicted.csv"))
    sampling = ["--seed=1", "--draws=500", f"--sampler={study.case.sampler}"]
    assert main([*command_for(study, rows), *sampling, "--json", "--save", saved]) == 0
    record, fit = json.loads(capsys.readouterr().out), bl.load(saved)
    assert record["check"]["ok"]
    assert record["summary"] == fit.summary().to_dict("index")
    assert record["map_parameters"] == pytest.approx(study.model.closed_form().parameters.to_dict())

    flags = [f"--{name}={time}" for name, (time,) in study.case.asked.items()]
    assert main(["effects", saved, rows, "x", "--by=g", "--json", *flags]) == 0
    found = pd.DataFrame(json.loads(capsys.readouterr().out)["effects"])
    expected = fit.effects("x", by="g", data=study.data, **study.case.asked)
    assert_allclose(found["mean"], expected["mean"])

    flags = [f"--{name}={time}" for name, (time,) in study.case.predicted.items()]
    assert main(["predict", saved, rows, "--output", written, *flags]) == 0
    found = pd.read_csv(written).filter(like="mean").to_numpy().ravel()
    assert_allclose(found, fit.predict(study.data, **study.case.predicted)["mean"])
