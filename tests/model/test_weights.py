"""Weights are counts of rows, and those that cannot be are a survey's."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayes_linear as bl
from bayes_linear.sklearn import BayesianLinearRegression

RNG = np.random.default_rng(0)
D = pd.DataFrame({"x": RNG.normal(size=100), "y": RNG.poisson(3, 100)})
SURVEY = D.assign(w=np.r_[np.full(98, 10_000.0), 9_999.5, 10_000.5])


@pytest.mark.parametrize("rows", [SURVEY, dd.from_pandas(SURVEY, npartitions=2)])
def test_two_fractions_among_the_weights_make_them_a_surveys(rows):
    fit = bl.poisson("y ~ x", rows, weights="w").sample(seed=1)
    assert "a survey's" in str(fit.model)
    assert fit.summary()["sd"]["Intercept"] == pytest.approx(1 / np.sqrt(D.y.sum()), rel=0.25)


def test_counts_take_no_further_rows_whose_weights_are_not():
    with pytest.raises(bl.InputError, match="these are not whole numbers"):
        bl.linear("y ~ x", D.assign(w=1), weights="w").update(SURVEY)


def test_an_estimator_counts_any_weights():
    fit = BayesianLinearRegression(random_state=1).fit(D[["x"]], D.y, SURVEY.w).fit_
    assert fit.summary()["sd"]["Intercept"] == pytest.approx(D.y.std() / 1000, rel=0.1)


@pytest.mark.parametrize("weights", [SURVEY.w.round(), np.full(100, 0.1 * 3 * 1000)])
def test_whole_weights_are_counts(weights):
    assert "survey" not in str(bl.linear("y ~ x", D, weights=weights))


def test_trials_are_no_weights():
    assert bl.logistic("y ~ x", D, trials=1000, weights=np.full(100, 0.5)).rows == 100
