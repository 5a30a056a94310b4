import numpy as np
from numpy.testing import assert_array_equal

import bayes_linear as bl
from tests.plots import fits
from tests.plots.reading import drawn, legend, points, the, words


def test_each_panel_has_its_columns_draws_against_its_rows():
    fit = fits.linear()
    figure = fit.plot("pairs", terms=["sigma", "dose", "Intercept"])
    top, hidden, left, right = figure.axes
    pairs = {top: ("sigma", "dose"), left: ("sigma", "Intercept"), right: ("dose", "Intercept")}
    for ax, names in pairs.items():
        assert_array_equal(points(the(ax, "draws")), [fits.draws(fit, name) for name in names])
    assert [top.get_ylabel(), left.get_ylabel()] == ["dose", "Intercept"]
    assert [left.get_xlabel(), right.get_xlabel()] == ["sigma", "dose"]
    assert not hidden.get_visible() and not drawn(figure, "divergences")


def test_divergences_are_marked_at_their_own_draws():
    beta = np.random.default_rng(0).normal(size=(4, 50, 3))
    diverging = beta[..., 0] > 1.5
    fit = fits.with_draws(fits.linear().model, beta, stats={"diverging": diverging})
    figure = fit.plot("pairs", terms=["Intercept", "dose"])
    assert_array_equal(points(the(figure, "divergences")), beta[diverging][:, :2].T)
    assert legend(figure) == ["divergence"]


def test_by_default_the_most_correlated_slopes_are_shown():
    rng = np.random.default_rng(3)
    model = bl.linear(rng.normal(size=(30, 12)), rng.normal(size=30), sigma=1)
    beta = rng.normal(size=(2, 200, 13))
    beta[..., 12] -= 3 * beta[..., 8]
    beta[..., [0, 2, 3, 5]] += 2 * rng.normal(size=(2, 200, 1))
    figure = fits.with_draws(model, beta).plot("pairs")
    names = {name for ax in figure.axes for name in (ax.get_xlabel(), ax.get_ylabel()) if name}
    assert names == {"x1", "x2", "x4", "x7", "x11"}
    assert "of 13 parameters" in words(figure)
