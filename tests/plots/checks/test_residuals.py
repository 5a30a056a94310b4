import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import bayes_linear as bl
from tests.plots import fits
from tests.plots.fits import AWKWARD, D, draws, eta
from tests.plots.reading import bars, drawn, points, the, ticks

ILL = (D.ill == "yes").to_numpy()


def averages(x, values):
    """(2, bin), in the ⌊√240 / 2⌋ = 7 bins of about equal size along x."""
    bins = np.empty(len(x), int)
    bins[np.argsort(x)] = np.arange(len(x)) * 7 // len(x)
    return pd.DataFrame({"x": x, "values": values}).groupby(bins).mean().to_numpy().T


def test_linear_residuals_are_against_the_fitted_values_with_their_averages():
    (ax,) = fits.linear().plot("residuals").axes
    mu = eta(fits.linear(), D).mean(axis=1)
    assert_allclose(points(the(ax, "rows")), [mu, D.y - mu])
    assert_allclose(the(ax, "bins").get_data(), averages(mu, D.y - mu))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("fitted y", "observed − fitted")


def test_against_labels_each_level_has_its_average():
    (ax,) = fits.linear().plot("residuals", variable="arm").axes
    residuals = D.y - eta(fits.linear(), D).mean(axis=1)
    assert ticks(ax.xaxis) == {0: AWKWARD, 1: "a"} and "jittered" in ax.get_xlabel()
    assert_allclose(points(the(ax, "rows"))[0], D.arm == "a", atol=0.25)
    assert_allclose(the(ax, "bins").get_ydata(), residuals.groupby(D.arm).mean())


def test_without_predictors_the_rows_are_in_order():
    figure = fits.with_draws(bl.linear("y ~ 1", D, sigma=1), np.ones((2, 9, 1))).plot("residuals")
    assert_allclose(points(the(figure, "rows")), [range(fits.N), D.y - 1])


def test_a_counts_residual_is_over_its_sd():
    (ax,) = fits.poisson().plot("residuals", variable="x").axes
    mu = np.exp(eta(fits.poisson(), D)).mean(axis=1)
    assert_allclose(points(the(ax, "rows")), [D.x, (D.visits - mu) / np.sqrt(mu)])


def test_a_time_has_its_quantile_and_a_censored_one_a_higher_quantile():
    fit = fits.lognormal()
    x, residuals = points(the(fit.plot("residuals"), "rows"))
    assert_allclose(x, eta(fit, D).mean(axis=1))
    below = stats.norm.cdf(np.log(D[["time"]].values), eta(fit, D), draws(fit, "sigma")).mean(
        axis=1
    )
    u = stats.norm.cdf(residuals)
    error = 4.5 * np.sqrt(0.25 / fits.DRAWS)  # for the largest of 240
    assert_allclose(u[D.died], below[D.died], atol=error)
    assert (u[~D.died] > below[~D.died] - error).all()
    assert stats.kstest(((u - below) / (1 - below))[~D.died], "uniform").pvalue > 0.001


def test_labels_have_binned_residuals_within_binomial_limits():
    figure = fits.logistic().plot("residuals")
    p = expit(eta(fits.logistic(), D)).mean(axis=1)
    centres, expected = averages(p, ILL - p)
    assert_allclose(points(the(figure, "bins")), [centres, expected])
    sizes = np.bincount(np.arange(fits.N) * 7 // fits.N)
    limits = stats.binom.ppf([[0.025], [0.975]], sizes, centres) / sizes - centres
    assert_allclose(bars(the(figure, "band")), [centres, *limits])
    assert not drawn(figure, "rows")


def test_the_bins_of_a_wrong_model_are_picked_out():
    fit = fits.logistic()
    figure = fits.with_draws(fit.model, 4 * fit.idata["posterior"]["beta"].values).plot("residuals")
    x, average = points(the(figure, "bins"))
    _, lower, upper = bars(the(figure, "band"))
    outside = (average < lower) | (average > upper)
    assert outside.sum() >= 3
    assert_allclose(points(the(figure, "outside")), [x[outside], average[outside]])


def test_weights_count_as_copies():
    rows = pd.DataFrame({"x": np.repeat(np.arange(6.0), 2), "y": [0, 1] * 6, "w": range(10, 22)})
    copies = rows.loc[rows.index.repeat(rows.w)]
    beta = np.random.default_rng(0).normal(0, 0.3, (2, 9, 2))
    weighted, copied = (
        fits.with_draws(model, beta).plot("residuals", variable="x")
        for model in (bl.logistic("y ~ x", rows, weights="w"), bl.logistic("y ~ x", copies))
    )
    assert_allclose(points(the(weighted, "bins")), points(the(copied, "bins")))
    assert_allclose(bars(the(weighted, "band")), bars(the(copied, "band")))


@pytest.mark.parametrize("variable", ["x", None])
def test_each_level_has_its_own_binned_residuals(variable):
    figure = fits.ordinal().plot("residuals", variable=variable)
    predicted = fits.ordinal().predict(D)["mean"].unstack().loc[D.index]
    for level, ax in zip(range(3), figure.axes, strict=True):
        x = D.x if variable else predicted[level]
        expected = averages(x.to_numpy(), ((D.grade == level) - predicted[level]).to_numpy())
        assert_allclose(points(the(ax, "bins")), expected)
