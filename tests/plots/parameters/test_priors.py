import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linear as bl
from tests.curves import fit_of
from tests.plots import fits
from tests.plots.fits import D, assert_is_density_of, draws
from tests.plots.reading import drawn, plain, the, words


def test_each_prior_and_its_posterior_are_on_the_scale_that_the_prior_is_written_on():
    priors = {"prior": bl.Flat(), "intercept": bl.Normal(1, 2), "sigma": bl.HalfNormal(3)}
    fit = fits.sample(bl.linear("y ~ month", D, **priors), "exact")
    intercept, slope, sigma = fit.plot("prior_posterior").axes

    at_means = draws(fit, "Intercept") + D.month.mean() * draws(fit, "month")
    assert plain(intercept.title) == "Intercept, at the means"
    assert_is_density_of(the(intercept, "posterior"), at_means)
    x, density = the(intercept, "prior").get_data()
    assert_allclose(density, stats.norm(1, 2).pdf(x))
    assert x[0] < at_means.min() and at_means.max() < x[-1]

    assert_is_density_of(the(slope, "posterior"), draws(fit, "month"))
    assert "flat prior" in words(slope) and not drawn(slope, "prior")

    assert_is_density_of(the(sigma, "posterior"), draws(fit, "sigma"))
    x, density = the(sigma, "prior").get_data()
    assert_allclose(density, stats.halfnorm(scale=3).pdf(x))


def test_a_groups_sd_and_correlation_are_moved_to_the_mean_of_its_slopes_column():
    fit = fits.sample(bl.linear("score ~ month + (1 + month | site)", D), "collapsed")
    names = ["sd(Intercept|site)", "sd(month|site)", "cor(Intercept,month|site)"]
    a, b, rho = (draws(fit, name) for name in names)
    m = D.month.mean()
    sd_at_mean = np.sqrt(a**2 + 2 * m * rho * a * b + (m * b) ** 2)
    of_intercepts, of_slopes, correlation = fit.plot("prior_posterior", terms=names).axes
    assert_is_density_of(the(of_intercepts, "posterior"), sd_at_mean)
    assert_is_density_of(the(of_slopes, "posterior"), b)
    assert_is_density_of(the(correlation, "posterior"), (rho * a + m * b) / sd_at_mean)
    r, density = the(correlation, "prior").get_data()
    assert_allclose(density, 0.75 * (1 - r**2), atol=1e-12)  # LKJ(2), for two columns
    assert r[0] >= -1 and r[-1] <= 1 and of_slopes.get_xlim()[0] > 0


def test_a_series_correlation_has_a_level_prior():
    fit = fit_of("ar1(t | g)")
    (ax,) = fit.plot("prior_posterior", terms=fit.summary().index[-1]).axes
    rho, density = the(ax, "prior").get_data()
    assert_allclose(density, 1)  # Times that are not whole steps apart need a ρ above 0.
    assert rho[0] >= 0 and rho[-1] <= 1


def test_the_horseshoes_density_matches_its_draws():
    model = bl.linear("y ~ dose + arm", D, prior=bl.Horseshoe(), sigma=2)
    rng = np.random.default_rng(0)
    fit = fits.with_draws(model, rng.uniform(2, 4, (2, 100, 3)))
    x, density = the(fit.plot("prior_posterior", terms=model.terms[2]), "prior").get_data()
    slopes = model._problem.terms[-1].draw(rng, 200_000, {"sigma": 2.0})[:, 1]
    share = np.mean((x[0] < slopes) & (slopes < x[-1]))
    # An average over 4000 scales errs less than a count of 4000 draws would.
    assert np.trapezoid(density, x) == pytest.approx(share, abs=4 * np.sqrt(share / 4000))


def test_draws_that_never_move_have_no_density():
    with pytest.raises(bl.InputError, match="never move"):
        fits.with_draws(fits.linear().model, np.ones((2, 9, 3))).plot("prior_posterior")
