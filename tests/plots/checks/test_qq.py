import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linear as bl
from tests.plots import fits
from tests.plots.fits import D, N, draws, eta
from tests.plots.reading import band, points, the, words

RANKS = np.arange(1, N + 1)
# Of each order statistic of N uniform values: the median, and the ends of 95%.
UNIFORM = stats.beta.ppf([[0.5], [0.025], [0.975]], RANKS, RANKS[::-1])


def test_standardised_residuals_are_in_order_against_the_normals_order_statistics():
    fit = fits.linear()
    figure = fit.plot("qq")
    residuals = ((D.y.to_numpy()[:, None] - eta(fit, D)) / draws(fit, "sigma")).mean(axis=1)
    expected = stats.norm.ppf(UNIFORM)
    assert_allclose(points(the(figure, "rows")), [expected[0], np.sort(residuals)])
    assert_allclose(band(the(figure, "band")), expected)


def test_under_student_noise_the_expected_values_are_students():
    model = bl.linear("y ~ 1", D, sigma=2, noise=bl.StudentNoise(3))
    figure = fits.with_draws(model, np.ones((2, 9, 1))).plot("qq")
    assert_allclose(band(the(figure, "band")), stats.t.ppf(UNIFORM, 3))
    assert_allclose(points(the(figure, "rows"))[1], np.sort(D.y - 1) / 2)


def test_a_counts_residual_lies_within_its_step_of_the_distribution_function():
    model = bl.poisson("visits ~ 1", D)
    figure = fits.with_draws(model, np.full((4, 250, 1), np.log(3))).plot("qq")
    u = stats.norm.cdf(points(the(figure, "rows"))[1])
    foot, top = stats.poisson.cdf([np.sort(D.visits) - 1, np.sort(D.visits)], 3)
    error = 4 * np.sqrt(0.25 / 1000)  # of a share of 1,000 simulated values
    assert ((foot - error < u) & (u < top + error)).all()
    twos = np.sort(D.visits) == 2
    assert stats.kstest(u[twos], stats.uniform(foot[twos][0], (top - foot)[twos][0]).cdf)[1] > 0.001


def test_with_groups_the_residuals_are_those_of_one_draw():
    fit = fits.grouped()
    figure = fit.plot("qq")
    intercept, slope, sigma = (draws(fit, name)[-1] for name in ("Intercept", "x", "sigma"))
    by_site = fits.effects(fit)[D.site, :, -1]
    mu = intercept + by_site[:, 0] + (slope + by_site[:, 1]) * D.x
    assert_allclose(points(the(figure, "rows"))[1], np.sort(D.score - mu) / sigma, atol=1e-5)
    assert "at one draw" in words(figure)


def test_levels_in_no_order_have_no_quantiles():
    model = bl.multinomial("grade ~ 1", D)
    with pytest.raises(bl.InputError, match="no order"):
        fits.with_draws(model, np.zeros((2, 9, len(model.terms)))).plot("qq")
