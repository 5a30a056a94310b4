import numpy as np
from numpy.testing import assert_allclose

import bayes_linear as bl
from tests.plots import fits
from tests.plots.fits import D
from tests.plots.reading import bars, points, the, ticks, words


def sites_from_the_bottom(figure):
    return [int(name) for name in ticks(figure.axes[0].yaxis).values()]


def test_the_caterpillar_has_each_levels_effects_beside_its_name_in_order_of_the_first():
    figure = fits.grouped().plot("caterpillar", interval=0.8)
    effects = fits.effects(fits.grouped())
    sites = sites_from_the_bottom(figure)
    assert sites == list(np.argsort(effects[:, 0].mean(axis=1)))
    assert [ax.get_title() for ax in figure.axes] == ["Intercept", "x"]
    for column, ax in enumerate(figure.axes):
        mean, lower, upper = fits.mean_and_ends(effects[sites, column], 0.8)
        assert_allclose(points(the(ax, "means")), [mean, range(12)], atol=1e-6)
        assert_allclose(bars(the(ax, "intervals")), [range(12), lower, upper], atol=1e-6)


def test_shrinkage_runs_from_each_levels_least_squares_to_its_posterior_mean():
    fit = fits.grouped()
    figure = fit.plot("shrinkage")
    sites = sites_from_the_bottom(figure)
    lines = np.array([np.polyfit(rows.x, rows.score, 1)[::-1] for _, rows in D.groupby("site")])
    for column, (ax, name) in enumerate(zip(figure.axes, ["Intercept", "x"], strict=True)):
        alone = lines[sites, column] - fits.draws(fit, name).mean()
        pooled = fits.effects(fit)[sites, column].mean(axis=1)
        assert_allclose(points(the(ax, "alone")), [alone, range(12)], atol=1e-6)
        assert_allclose(points(the(ax, "pooled")), [pooled, range(12)], atol=1e-6)
    assert "approximate" not in words(figure)
    assert "approximate" in words(fits.grouped_logistic().plot("shrinkage"))


def test_of_many_levels_some_are_shown_from_the_least_to_the_greatest():
    rows = D.assign(site=np.arange(fits.N) % 60)
    fit = fits.sample(bl.linear("score ~ x + (1 | site)", rows), "collapsed")
    figure = fit.plot("shrinkage")
    means = fits.effects(fit)[:, 0].mean(axis=1)
    ranks = np.argsort(np.argsort(means))[sites_from_the_bottom(figure)]
    assert (ranks[0], ranks[-1], set(np.diff(ranks))) == (0, 59, {1, 2})
    assert "40 of 60 levels" in words(figure)
