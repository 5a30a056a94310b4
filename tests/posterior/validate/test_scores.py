"""Scores on rows that a fit has not seen, and cross-validation by refitting."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import metrics

import bayes_linear as bl
from tests.groups import sleep_fit
from tests.studies import births, data, flat, teeth

TEETH, BIRTHS = data("datasets", "ToothGrowth"), data("MASS", "birthwt")


def test_the_score_of_numbers():
    fit, rows = teeth(), TEETH[::3].assign(len=lambda rows: rows["len"] + 3)
    mean, sigma = flat(fit.predict_draws(rows, kind="mean")), flat(fit.idata["posterior"]["sigma"])
    predicted, y = fit.predict(rows), rows["len"]
    expected = {
        "elpd": np.log(stats.norm.pdf(y, mean, sigma[:, None]).mean(axis=0)).sum(),
        "rmse": metrics.root_mean_squared_error(y, predicted["mean"]),
        "mae": metrics.mean_absolute_error(y, predicted["mean"]),
        "coverage": y.between(predicted["lower"], predicted["upper"]).mean(),
    }
    assert fit.score(rows).to_dict() == pytest.approx(expected)


def test_the_score_of_labels_and_their_calibration():
    rows = BIRTHS[::2]
    y, p = rows["low"], births().predict(rows)["mean"]
    expected = {
        "elpd": -metrics.log_loss(y, p, normalize=False),
        "brier": metrics.brier_score_loss(y, p),
        "auc": metrics.roc_auc_score(y, p),
        "error_rate": metrics.zero_one_loss(y, p >= 0.5),
    }
    assert births().score(rows).to_dict() == pytest.approx(expected)
    table = births().calibration(4, over=rows)
    assert_allclose(table["rows"] @ table[["observed", "predicted"]], [y.sum(), p.sum()])


def test_the_roc_curve_with_ties():
    y, scores = BIRTHS["low"], -BIRTHS["age"]
    theirs = metrics.roc_curve(y, scores, drop_intermediate=False)
    assert_allclose(bl.metrics.roc_curve(y, scores).iloc[:, 1:].T, theirs[:2])
    assert bl.metrics.auc(y, scores) == pytest.approx(metrics.roc_auc_score(y, scores))


def test_as_many_folds_as_rows_is_the_exact_leave_one_out():
    y = np.array([0.3, -1, 0.8, 2, 0.1, 4])
    fit = bl.normal_mean(y, mu0=0, sigma0=2, sigma=1).sample(seed=1, sampler="exact")
    variance = 1 / (1 / 4 + len(y) - 1)
    mean = variance * (y.sum() - y)
    exact = stats.norm.logpdf(y, mean, np.sqrt(1 + variance))
    second = stats.norm.logpdf(y, mean, np.sqrt(0.5 + variance)) - np.log(2 * np.sqrt(np.pi))
    error = np.sqrt(np.expm1(second - 2 * exact) / 4000)
    assert (np.abs(fit.kfold(k=len(y), seed=1).elpd_i - exact) < 4.5 * error).all()


def test_folds_repeat_and_rank_fits():
    worse = bl.linear("len ~ supp", TEETH).sample(seed=1, sampler="exact")
    table = bl.compare({"worse": worse, "full": teeth()}, method="kfold", k=5, seed=2)
    assert list(table.index) == ["full", "worse"]
    assert table.loc["full", "elpd"] == pytest.approx(teeth().kfold(5, 2).elpd)
    assert teeth().kfold(5, 2).elpd != teeth().kfold(5, 3).elpd


def test_folds_of_whole_groups_predict_worse_than_folds_of_rows():
    by_row, by_level = sleep_fit().kfold(6, 1), sleep_fit().kfold(6, 1, by="Subject")
    gaps = (by_row.elpd_i - by_level.elpd_i).values
    assert gaps.mean() > 3 * stats.sem(gaps)


def test_the_copies_of_a_weighted_row_are_dealt_apart():
    counts = pd.DataFrame({"y": [0, 1], "w": [300, 100]})
    found = bl.logistic("y ~ 1", counts, weights="w").sample(seed=1, sampler="hmc").kfold(4, 1)
    # Each of the 400 pays its entropy, and the estimate of the rate costs a few nats at most.
    assert -5 < found.elpd + 400 * special.entr([0.25, 0.75]).sum() < 0


def test_the_pareto_warning_points_to_kfold():
    fit = bl.linear("y ~ x", {"x": [*range(10), 90], "y": [*range(9), 5, -40]})
    with pytest.warns(bl.FitWarning, match=r"kfold\(\)"):
        fit.sample(seed=1, sampler="exact").loo()


def test_requests_without_meaning():
    with pytest.raises(bl.InputError, match="only 60 rows"):
        teeth().kfold(61)
    with pytest.raises(bl.InputError, match="len"):
        teeth().score(TEETH.drop(columns="len"))
