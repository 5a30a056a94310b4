"""Default settings against posteriordb's reference draws and rstanarm's printed output."""

import json

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats as az
from scipy import stats

import bayes_linear as bl
from tests.conftest import REFERENCE
from tests.samplers.harness import LIMIT, draws_of

pytestmark = pytest.mark.reference

PRIORS = {
    "flat": bl.Flat,
    "normal": bl.Normal,
    "student_t": bl.StudentT,
    "half_normal": bl.HalfNormal,
    "half_cauchy": bl.HalfCauchy,
    "half_student_t": bl.HalfStudentT,
}


def cases(folder):
    path = REFERENCE / folder / "cases.json"
    found = json.loads(path.read_text()) if path.exists() else [{"name": "absent"}]
    return pytest.mark.parametrize("case", found, ids=[case["name"] for case in found])


def prior(written):
    numbers = {key: value for key, value in written.items() if key != "dist"}
    return PRIORS[written["dist"]](**numbers)


@cases("posteriordb")
def test_posteriordb(reference, case):
    priors = case["priors"]
    fit = bl.linear(
        case["formula"],
        pd.read_csv(reference / "posteriordb" / case["data"]),
        prior=prior(priors["coefficients"]),
        intercept=prior(priors["intercept"]) if priors["intercept"] else False,
        sigma=prior(priors["sigma"]),
        center=priors["intercept_centered"],
    ).sample(seed=1)
    summary = fit.summary()
    assert fit.diagnostics.ok
    assert set(summary.index) == {row["param"] for row in case["reference"]}
    for row in case["reference"]:
        ours = summary.loc[row["param"]]
        assert abs(ours["mean"] - row["mean"]) < LIMIT * np.hypot(
            ours["mcse_mean"], row["mcse_mean"]
        )
        # The reference gives no error for its sd. For near-normal draws it is the mean's over √2.
        errors = az.mcse(draws_of(fit, row["param"]), method="sd"), row["mcse_mean"] / np.sqrt(2)
        assert abs(ours["sd"] - row["sd"]) < LIMIT * np.hypot(*errors)


@cases("ros")
def test_rstanarm(reference, case):
    make = bl.linear if case["family"] == "gaussian" else bl.logistic
    model = make(case["formula"], pd.read_csv(reference / "ros" / case["data"]))
    fit = model.sample(seed=1)
    assert fit.diagnostics.ok
    assert model.rows == case["n"]
    for term, printed in case["printed"].items():
        draws = draws_of(fit, term).ravel()
        ours = np.median(draws), stats.median_abs_deviation(draws, scale="normal")
        assert ours == pytest.approx(printed, abs=0.5 * 10 ** -case["digits"] + 0.15 * draws.std())
