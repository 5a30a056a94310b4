import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linear as bl
from tests.plots import fits
from tests.plots.fits import D, N
from tests.plots.reading import drawn, the, words


def test_under_flat_priors_the_densities_and_the_modes_are_the_textbooks():
    flat = {"prior": bl.Flat(), "intercept": bl.Flat(), "sigma": bl.Flat()}
    fit = fits.sample(bl.linear("y ~ dose", D, **flat), "exact")
    figure = fit.plot("crosscheck", terms=["dose", "sigma"])
    line = stats.linregress(D.dose, D.y)
    squares = ((D.y - line.intercept - line.slope * D.dose) ** 2).sum()
    (x, of_slope), (s, of_sigma) = (curve.get_data() for curve in drawn(figure, "exact"))
    student = stats.t(N - 3, line.slope, line.stderr * np.sqrt((N - 2) / (N - 3)))
    assert_allclose(of_slope, student.pdf(x), rtol=1e-6)
    of_variance = stats.invgamma((N - 3) / 2, scale=squares / 2)
    assert_allclose(of_sigma, of_variance.pdf(s**2) * 2 * s, rtol=1e-3)
    for solver in ("closed form", "find_MAP"):
        marks = [mark.get_xdata()[0] for mark in drawn(figure, solver)]
        assert_allclose(marks, [line.slope, np.sqrt(squares / N)], rtol=1e-6)


def test_a_bar_is_the_share_of_all_draws_and_a_far_one_is_left_out():
    beta = np.random.default_rng(0).normal(size=(2, 200, 3))
    beta[0, 0, 1] = 1000
    model = bl.linear("y ~ dose + arm", D, prior=bl.Horseshoe(), sigma=1)
    figure = fits.with_draws(model, beta).plot("crosscheck", terms="dose")
    heights, edges, _ = the(figure, "histogram").get_data()
    values = beta[..., 1]
    shares = [np.mean((edges[0] <= values) & (values < edge)) for edge in edges[1:]]
    assert_allclose(np.cumsum(heights * np.diff(edges)), shares)
    assert 0.98 < shares[-1] < 1 and edges[-1] < 5
    assert "No mode is marked" in words(figure) and not drawn(figure, "closed form")


def test_a_logistic_model_has_both_modes_and_says_that_it_has_no_density():
    fit = fits.logistic()
    figure = fit.plot("crosscheck")
    assert "no exact density" in words(figure) and not drawn(figure, "exact")
    for solver in ("closed form", "find_MAP"):
        marks = [mark.get_xdata()[0] for mark in drawn(figure, solver)]
        assert_allclose(marks, fit.model.closed_form().coef, atol=1e-6)


def test_a_normal_mean_of_no_values_has_its_prior_for_a_posterior():
    fit = fits.sample(bl.normal_mean([], mu0=3, sigma0=2, sigma=1), "exact")
    x, density = the(fit.plot("crosscheck"), "exact").get_data()
    assert_allclose(density, stats.norm(3, 2).pdf(x))
    assert "mu" in words(fit.plot()) and not drawn(fit.plot(), "null")


def test_a_parameter_that_the_mode_holds_still_has_no_mark():
    fit = fits.sample(bl.linear("y ~ dose", D, noise=bl.StudentNoise()))
    figure = fit.plot("crosscheck", terms=["dose", "nu"])
    assert [len(drawn(ax, "closed form")) for ax in figure.axes] == [1, 0]
    assert "with nu held at" in words(figure)
