import numpy as np
from numpy.testing import assert_allclose

from tests.plots import fits
from tests.plots.fits import AWKWARD, D, draws, mean_and_ends, median_and_ends
from tests.plots.reading import listed, the, words


def test_each_line_has_the_mean_and_quantiles_of_its_own_draws():
    fit, terms = fits.linear(), ["sigma", "dose", "Intercept"]
    figure = fit.plot(terms=terms, interval=0.8, standardise=False)
    lines = listed(figure.axes[0])
    assert list(lines) == terms
    for name in terms:
        assert_allclose(lines[name], mean_and_ends(draws(fit, name), 0.8))
    assert the(figure, "null").get_xdata() == [0, 0]
    assert "Means, with 80% intervals" in words(figure)


def test_unlike_columns_are_standardised_and_the_axis_says_so():
    fit = fits.linear()
    (ax,) = fit.plot().axes
    lines = listed(ax)
    assert list(lines) == ["dose", "arm = a"] and ax.get_xlabel() == "coefficient, for one sd"
    assert_allclose(lines["dose"], mean_and_ends(draws(fit, "dose") * D.dose.std()))
    assert_allclose(lines["arm = a"], mean_and_ends(draws(fit, "arm[T.a]")))  # the whole step
    assert fit.plot(terms="dose").axes[0].get_xlabel() == "coefficient"


def test_odds_ratios_are_medians_on_a_logarithmic_axis_with_the_reference_at_one():
    fit = fits.logistic()
    (ax,) = fit.plot(exponentiate=True).axes
    lines = listed(ax)
    assert list(lines) == ["x", f"arm = {AWKWARD} (reference)", "arm = a"]
    assert_allclose(lines["x"], np.exp(median_and_ends(draws(fit, "x"))))
    assert_allclose(lines["arm = a"], np.exp(median_and_ends(draws(fit, "arm[T.a]"))))
    assert_allclose(lines[f"arm = {AWKWARD} (reference)"], [1, np.nan, np.nan])
    hollow = (the(ax, "estimates").get_facecolors() == 1).all(axis=1)
    assert list(hollow) == [False, True, False]
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "odds ratio (logarithmic axis)")
    assert the(ax, "null").get_xdata() == [1, 1]
    named = listed(fit.plot(terms="arm = a", exponentiate=True).axes[0])
    assert named == {"arm = a": lines["arm = a"]}


def test_the_lines_are_those_of_the_table():
    fit = fits.logged()
    lines = listed(fit.plot(exponentiate=True).axes[0])
    table = fit.table(exponentiate=True).drop("Intercept")
    assert list(lines) == list(table.index) and "arm = a × month = 4" in lines
    assert_allclose(list(lines.values()), table)
