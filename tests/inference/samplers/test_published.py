"""The default sampler, and "hmc", against posteriordb, rstanarm's printed output, Stan and R."""

import json

import formulaic
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats as az
from scipy import stats

import bayes_linear as bl
from bayes_linear.check.modes import check_modes
from tests.conftest import REFERENCE
from tests.inference.samplers.harness import LIMIT, draws_of

pytestmark = pytest.mark.reference

PRIORS = {
    "flat": bl.Flat,
    "normal": bl.Normal,
    "student_t": bl.StudentT,
    "half_normal": bl.HalfNormal,
    "half_cauchy": bl.HalfCauchy,
    "half_student_t": bl.HalfStudentT,
}


def cases(folder, wanted=None, slow=()):
    path = REFERENCE / folder / "cases.json"
    found = (
        list(filter(wanted, json.loads(path.read_text())))
        if path.exists()
        else [{"name": "absent"}]
    )
    each = [
        pytest.param(case, id=case["name"], marks=[pytest.mark.slow] * (case["name"] in slow))
        for case in found
    ]
    return pytest.mark.parametrize("case", each)


def prior(written):
    numbers = {key: value for key, value in written.items() if key != "dist"}
    return PRIORS[written["dist"]](**numbers)


@pytest.mark.slow_for(
    r"auto|diamonds|logearn_interaction-|earn_height|kidscore_interaction|sblri|logmesquite"
)
@pytest.mark.parametrize("sampler", ["hmc", "auto"])
@cases("posteriordb")
def test_posteriordb(reference, case, sampler):
    priors = case["priors"]
    fit = bl.linear(
        case["formula"],
        pd.read_csv(reference / "posteriordb" / case["data"]),
        prior=prior(priors["coefficients"]),
        intercept=prior(priors["intercept"]) if priors["intercept"] else False,
        sigma=prior(priors["sigma"]),
        center=priors["intercept_centered"],
    ).sample(seed=1, sampler=sampler)
    summary = fit.summary()
    assert fit.diagnostics.ok and fit.check().ok
    assert set(summary.index) == {row["param"] for row in case["reference"]}
    for row in case["reference"]:
        ours = summary.loc[row["param"]]
        assert abs(ours["mean"] - row["mean"]) < LIMIT * np.hypot(
            ours["mcse_mean"], row["mcse_mean"]
        )
        # The reference gives no error for its sd. For near-normal draws it is the mean's over √2.
        errors = az.mcse(draws_of(fit, row["param"]), method="sd"), row["mcse_mean"] / np.sqrt(2)
        assert abs(ours["sd"] - row["sd"]) < LIMIT * np.hypot(*errors)


@pytest.mark.slow_for(r"auto|wells-fit_[2-6]")
@pytest.mark.parametrize("sampler", ["hmc", "auto"])
@cases("ros")
def test_rstanarm(reference, case, sampler):
    make = bl.linear if case["family"] == "gaussian" else bl.logistic
    data = pd.read_csv(reference / "ros" / case["data"])
    model = make(case["formula"], data)
    if ":" in "".join(model.terms):
        # rstanarm scales each column by its own sd, products too.
        y, X = formulaic.model_matrix(case["formula"], data)
        width = 2.5 * (y.iloc[:, -1].std() if make is bl.linear else 1)
        priors = {term: bl.Normal(0, width / X[term].std()) for term in model.terms[1:]}
        model = make(case["formula"], data, prior=priors)
    fit = model.sample(seed=1, sampler=sampler)
    assert fit.diagnostics.ok and fit.check().ok
    assert model.rows == case["n"]
    for term, printed in case["printed"].items():
        draws = draws_of(fit, term).ravel()
        ours = np.median(draws), stats.median_abs_deviation(draws, scale="normal")
        assert ours == pytest.approx(printed, abs=0.5 * 10 ** -case["digits"] + 0.15 * draws.std())


@cases("posteriordb")
def test_default_priors_raise_no_warning_on_posteriordb(reference, case):
    data = pd.read_csv(reference / "posteriordb" / case["data"])
    assert bl.linear(case["formula"], data).closed_form().converged


def extended(case, reference, folder="extended", *, flat=False):
    def stated(name, written):
        return bl.Flat() if flat and name != "noise" else getattr(bl, written[0])(*written[1:])

    data = pd.read_csv(reference / folder / case["data"], keep_default_na=False)
    priors = {name: stated(name, written) for name, written in case["priors"].items()}
    return getattr(bl, case["model"])(case["formula"], data, **case["arguments"], **priors)


@cases("extended", slow=("sleepstudy_student", "grouseticks", "verbagg", "wine"))
@pytest.mark.slow_for(r"toenail|quine|housing|penicillin|menarche|cars_spread")
def test_stans_posterior(reference, case):
    fit = extended(case, reference).sample(seed=1)
    assert (fit.sampler == "collapsed") == (
        case["model"] == "linear" and "|" in case["formula"] and "noise" not in case["priors"]
    )
    assert_matches(fit, case)


def assert_matches(fit, case):
    summary = fit.summary()
    assert fit.diagnostics.ok
    assert set(summary.index) == set(case["posterior"])
    for name, row in case["posterior"].items():
        ours = summary.loc[name]
        assert abs(ours["mean"] - row["mean"]) < LIMIT * np.hypot(
            ours["mcse_mean"], row["mcse_mean"]
        )
        errors = az.mcse(draws_of(fit, name), method="sd"), row["mcse_mean"] / np.sqrt(2)
        assert abs(ours["sd"] - row["sd"]) < LIMIT * np.hypot(*errors)
    assert fit.check().ok


@cases("extended", lambda case: "flat_estimate" in case)
def test_rs_estimate(reference, case):
    model = extended(case, reference, flat=True)
    if "|" in case["formula"]:
        found = model.closed_form().parameters
        assert {row.status for row in check_modes(model._problem)} == {"passed"}
        for name, value in case["flat_estimate"].items():
            assert abs(found[name] - value) < 0.02 * case["posterior"][name]["sd"]
        return
    for found in (model.closed_form(), model.find_map()):
        assert found.parameters.to_dict() == pytest.approx(case["flat_estimate"], rel=1e-5)


@cases("further", lambda case: "eta" in case, slow=("mcycle_spread", "epil_series"))
def test_stans_smooths_and_series(reference, case):
    assert_matches(fit := extended(case, reference, "further").sample(seed=1), case)
    assert fit.check().complete
    rows = pd.read_csv(reference / "further" / case["data"]).iloc[list(map(int, case["eta"]))]
    drawn = fit.predict_draws(rows, kind="link").transpose("row", ...).values
    for eta, row in zip(drawn, case["eta"].values(), strict=True):
        assert abs(eta.mean() - row["mean"]) < LIMIT * np.hypot(az.mcse(eta), row["mcse_mean"])
        errors = az.mcse(eta, method="sd"), row["mcse_mean"] / np.sqrt(2)
        assert abs(eta.std() - row["sd"]) < LIMIT * np.hypot(*errors)


@cases("further", lambda case: "flat_eta" in case)
def test_mgcvs_estimate(reference, case):
    model = extended(case, reference, "further", flat=True)
    rows = pd.read_csv(reference / "further" / case["data"]).iloc[list(map(int, case["eta"]))]
    sds = np.array([row["sd"] for row in case["eta"].values()])
    for found in (model.closed_form(), model.find_map()):
        for name, value in case["flat_estimate"].items():
            assert abs(found.parameters[name] - value) < 0.02 * case["posterior"][name]["sd"]
        assert (np.abs(found.predict(rows) - list(case["flat_eta"].values())) < 0.02 * sds).all()


def _is_outcome(case):
    return "posterior" in case and "eta" not in case


_SLOW = "veteran_loglogistic", "articles_hurdle", "salamanders", "food_beta", "cars_gamma"
_SLOW += "hours_hurdle", "affairs_tobit", "articles_inflated"


@cases("further", _is_outcome, slow=_SLOW)
def test_stans_survival_censoring_amounts_and_zeros(reference, case):
    assert_matches(extended(case, reference, "further").sample(seed=1), case)


@cases("further", lambda case: _is_outcome(case) and "flat_estimate" in case)
def test_survregs_and_glmmtmbs_estimates(reference, case):
    model = extended(case, reference, "further", flat=True)
    found = model.closed_form().parameters
    assert {row.status for row in check_modes(model._problem)} == {"passed"}
    for name, value in case["flat_estimate"].items():
        assert abs(found[name] - value) < 0.02 * case["posterior"][name]["sd"]


@cases("further", lambda case: "cox" in case, slow=("heart_cox",))
def test_coxph_and_survfit(reference, case):
    fit = extended(case | {"priors": {}}, reference, "further").sample(seed=1)
    assert fit.diagnostics.ok and fit.check().ok and fit.check().complete
    summary, cox = fit.summary(), pd.DataFrame(case["cox"]).T
    assert list(summary.index) == list(cox.index)
    assert ((summary["mean"] - cox["estimate"]).abs() < 0.3 * cox["se"]).all()
    assert ((summary["sd"] / cox["se"] - 1).abs() < 0.1).all()
    curve = pd.DataFrame(case["survival_of_row_0"]).T
    row = pd.read_csv(reference / "further" / case["data"]).head(1)
    found = fit.predict(row, times=curve.index.astype(float))["mean"].to_numpy()
    assert (np.abs(found - curve["estimate"]) < curve["se"]).all()


def study(case, reference, **priors):
    data = pd.read_csv(reference / "studies" / case["data"])
    return getattr(bl, case["model"])(case["formula"], data, **case["arguments"], **priors), data


def assert_within_a_standard_error(found, values):
    expected = pd.DataFrame(values)
    assert (np.abs(found["mean"].to_numpy() - expected["estimate"]) < expected["se"]).all()


@cases("studies", lambda case: case["subject"] == "survival", slow=("wage_brackets",))
def test_strata_causes_and_intervals(reference, case):
    model, data = study(case, reference)
    fit = model.sample(seed=1)
    assert fit.diagnostics.ok and fit.check().ok and fit.check().complete
    theirs = pd.DataFrame(case["estimates"]).T
    ours = fit.summary().loc[theirs.index]
    assert ((ours["mean"] - theirs["estimate"]).abs() < case["within"] * theirs["se"]).all()
    assert (ours["sd"] / theirs["se"]).between(*case["sd_ratio"]).all()
    if curve := case.get("survival"):
        found = fit.predict(data.iloc[[curve["row"]]], times=curve["times"])
        assert_within_a_standard_error(found, curve["values"])
    if curves := case.get("incidence"):
        found = fit.means(time=curves["times"])
        for cause, values in curves["causes"].items():
            assert_within_a_standard_error(found.xs(cause, level="cause"), values)


@cases("studies", lambda case: case["subject"] == "survival" and "flat_estimate" in case)
def test_survregs_estimate_from_intervals(reference, case):
    model, _ = study(case, reference, **dict.fromkeys(("prior", "intercept", "sigma"), bl.Flat()))
    found = model.closed_form().parameters.to_dict()
    assert found == pytest.approx(case["flat_estimate"], rel=1e-5)
