"""Weights are counts of rows, and those that cannot be get a warning."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayes_linear as bl
from bayes_linear.sklearn import BayesianLinearRegression

RNG = np.random.default_rng(0)
D = pd.DataFrame({"x": RNG.normal(size=100), "y": RNG.poisson(3, 100)})
SURVEY = D.assign(w=np.r_[np.full(98, 10_000.0), 9_999.5, 10_000.5])


@pytest.mark.parametrize(
    "make",
    [
        lambda: bl.linear("y ~ x", SURVEY, weights="w"),
        lambda: bl.poisson("y ~ x", dd.from_pandas(SURVEY, npartitions=2), weights="w"),
        lambda: bl.linear("y ~ x", D.assign(w=1), weights="w").update(SURVEY),
        lambda: BayesianLinearRegression(random_state=1).fit(D[["x"]], D.y, SURVEY.w),
    ],
    ids=["frame", "in pieces", "update", "estimator"],
)
def test_a_surveys_weights_get_one_warning(make):
    with pytest.warns(bl.FitWarning, match="1,000,000 over 100 rows.* 100.0 times.*mean") as said:
        make()
    assert len(said) == 1


@pytest.mark.parametrize(
    "weights",
    [SURVEY.w.round(), np.full(100, 0.1 * 3 * 1000), SURVEY.w / 10_000, RNG.uniform(0, 2, 100)],
)
def test_counts_and_weights_near_one_get_none(weights):
    assert bl.linear("y ~ x", D, weights=weights).rows == 100


def test_trials_are_no_weights():
    assert bl.logistic("y ~ x", D, trials=1000, weights=np.full(100, 0.5)).rows == 100
