from functools import cache

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.model.families.binomial import Bernoulli
from tests.cases import FLAT, arrays, dataset, model_of


@pytest.fixture(scope="module")
def linear():
    return model_of("diabetes").sample(seed=1, sampler="exact")


@pytest.fixture(scope="module")
def logistic():
    return model_of("breast_cancer").sample(seed=1, sampler="hmc")


def linear_predictor(fit, X):
    beta = fit.idata["posterior"]["beta"].values.reshape(4000, -1)
    return beta[:, 0] + X @ beta[:, 1:].T


def obvious(draws):
    ends = np.quantile(draws, [0.1, 0.9], axis=1)
    return np.column_stack([draws.mean(axis=1), draws.std(axis=1, ddof=1), *ends])


def test_the_mean_is_the_summary_of_the_linear_predictor(linear):
    found = linear.predict(dataset("diabetes"), interval=0.8, kind="mean")
    np.testing.assert_allclose(found, obvious(linear_predictor(linear, arrays("diabetes")[0])))


def test_a_probability_is_averaged_after_the_link(logistic):
    found = logistic.predict(dataset("breast_cancer"), interval=0.8)
    p = special.expit(linear_predictor(logistic, arrays("breast_cancer")[0]))
    np.testing.assert_allclose(found, obvious(p))
    assert found.index.equals(dataset("breast_cancer").index)


def test_logits_of_0_and_4():
    fit = bl.logistic("switch ~ 1", dataset("wells")).sample(seed=1, sampler="hmc")
    fit.idata["posterior"]["beta"].values[:2], fit.idata["posterior"]["beta"].values[2:] = 0, 4
    assert fit.predict(dataset("wells").head(1))["mean"].item() == pytest.approx(0.741007, abs=1e-6)


def test_extreme_logits_keep_a_finite_likelihood():
    found = Bernoulli().log_likelihood(np.array([0, 1]), np.array([1000.0, 1000.0]))
    assert list(found) == [-1000, 0]


def test_the_outcome_under_flat_priors_is_student_t():
    X, y = arrays("stackloss")
    found = bl.linear(X, y, **FLAT).sample(seed=1, sampler="exact").predict(X)
    X = np.column_stack([np.ones(21), X])
    hat, nu = X @ np.linalg.pinv(X), 21 - 4 - 1  # uniform on σ costs one degree of freedom
    truth = stats.t(nu, hat @ y, np.sqrt(np.sum((y - hat @ y) ** 2) / nu * (1 + np.diag(hat))))
    error = np.sqrt(0.05 * 0.95 / 4000)
    assert np.abs(truth.cdf(found["lower"]) - 0.05).max() < 4.5 * error
    assert np.abs(truth.cdf(found["upper"]) - 0.95).max() < 4.5 * error
    np.testing.assert_allclose(found["sd"], truth.std(), rtol=4.5 / np.sqrt(2 * 4000))


def test_a_row_is_predicted_the_same_in_any_company(linear):
    frame = dataset("diabetes")
    full, some = linear.predict(frame), frame.iloc[[300, 7], ::-1].drop(columns="target")
    pd.testing.assert_frame_equal(linear.predict(some), full.loc[[300, 7]])
    pd.testing.assert_frame_equal(linear.predict(frame, interval=None), full[["mean", "sd"]])
    assert linear.predict(frame.head(0)).shape == (0, 4)


def test_a_row_with_a_missing_value_keeps_its_place(logistic):
    frame = bl.datasets.load("breast_cancer")
    with pytest.warns(bl.FitWarning, match="bare_nuclei"):
        found, labels = logistic.predict(frame), logistic.classify(frame)
    assert found.isna().all(axis=1).equals(frame["bare_nuclei"].isna())
    assert labels.isna().equals(frame["bare_nuclei"].isna())


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (-1, 1), (2, 4)])
def test_classify_returns_the_users_labels(labels):
    wells = dataset("wells")
    y = wells["switch"].map(dict(enumerate(labels)))
    fit = bl.logistic("y ~ dist + arsenic", wells.assign(y=y)).sample(seed=1, sampler="tall")
    expected = (fit.predict(wells.head(200))["mean"] >= 0.6).map(
        dict(zip((False, True), labels, strict=True))
    )
    pd.testing.assert_series_equal(fit.classify(wells.head(200), 0.6), expected, check_names=False)
    assert f"y = {labels[1]!r}" in repr(fit.model)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit, rows: fit.predict(rows, interval=90), "between 0 and 1"),
        (lambda fit, rows: fit.predict(rows, kind="response"), '"outcome" or "mean"'),
        (lambda fit, rows: fit.predict(rows.drop(columns="bmi")), "bmi"),
        (lambda fit, rows: fit.classify(rows), "logistic"),
    ],
)
def test_bad_requests(linear, call, message):
    with pytest.raises(bl.InputError, match=message):
        call(linear, dataset("diabetes"))


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit, rows, days: fit.predict(rows, times=days),
        lambda fit, rows, days: fit.model.closed_form().predict(rows, times=days),
        lambda fit, rows, _: fit.predict(rows[:1], times=np.linspace(0, 1, 10**6)),
        lambda fit, rows, _: fit.predict_draws(pd.concat([rows] * 10)),
        lambda fit, rows, days: fit.means({"x": rows.x[:1000]}, time=days),
        lambda fit, rows, _: fit.means({"x": rows.x, "z": rows.z}),
        lambda fit, rows, _: fit.effects("x", values=rows.x, pairs="all", time=1),
    ],
)
def test_what_cannot_fit_in_memory_is_refused_first(ask, monkeypatch):
    memory = psutil.virtual_memory()._replace(available=2 * 10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(100_000, 2)), columns=["x", "z"])
    with pytest.raises(bl.InputError, match="GB is free"):
        ask(lifetimes(), rows, np.linspace(0, 1, 3650))


@cache
def lifetimes():
    rows = pd.DataFrame(np.random.default_rng(0).exponential(size=(60, 3)), columns=list("xzt"))
    return bl.survival("t ~ x + z", rows, distribution="weibull").sample(seed=1, sampler="tall")
