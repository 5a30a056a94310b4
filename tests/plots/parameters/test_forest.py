import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linear as bl
from tests.plots import fits
from tests.plots.fits import TRIALS, draws, mean_and_ends, median_and_ends
from tests.plots.reading import bars, drawn, listed, points, printed_numbers, the, ticks, words


def diamond(figure):
    """Its middle, its left end and its right end."""
    return the(figure, "pooled").get_xy()[[1, 0, 2], 0]


def test_the_studies_are_as_reported_and_as_shrunk_above_the_pooled_ratio():
    fit = fits.studies()
    (ax,) = fit.plot("forest", exponentiate=True, interval=0.95).axes
    lines = listed(ax)
    assert list(lines) == [f"Study {k}" for k in TRIALS.Study] and ax.get_xscale() == "log"
    z = stats.norm.ppf([0.5, 0.025, 0.975])
    assert_allclose(list(lines.values()), np.exp(TRIALS.y.values[:, None] + np.outer(TRIALS.se, z)))
    areas = the(ax, "estimates").get_sizes()
    assert np.corrcoef(areas, TRIALS.se**-2)[0, 1] == pytest.approx(1)

    mu = draws(fit, "Intercept")
    shrunk = np.exp(median_and_ends(mu + fits.effects(fit)[:, 0], 0.95))
    assert_allclose(points(the(ax, "shrunk"))[0], shrunk[0], rtol=1e-6)
    assert_allclose(bars(drawn(ax, "intervals")[1])[1:], shrunk[1:], rtol=1e-6)

    pooled = np.exp(median_and_ends(mu, 0.95))
    assert_allclose(diamond(ax), pooled)
    assert ticks(ax.yaxis)[13] == "Pooled"
    assert printed_numbers(ax)[13] == [f"{ratio:.2f}" for ratio in pooled]
    assert pooled[0] == pytest.approx(0.49, abs=0.02)  # metafor's, by REML


def test_a_new_studys_interval_holds_its_share_of_the_population():
    fit = fits.studies()
    (ax,) = fit.plot("forest", interval=0.95).axes
    (height,), *ends = bars(drawn(ax, "intervals")[-1])
    assert ticks(ax.yaxis)[height] == "A new study"
    below = stats.norm.cdf(ends, draws(fit, "Intercept"), draws(fit, "sd(Intercept|Study)"))
    error = np.sqrt(0.025 * 0.975 / (len(TRIALS) * fits.DRAWS / 2))
    assert_allclose(below.mean(axis=1), [0.025, 0.975], atol=4 * error)


def test_with_a_moderator_and_no_group_the_pooled_effect_is_an_average_and_no_study_is_new():
    fit = fits.sample(bl.linear("y ~ Latitude", TRIALS, sigma="se"), "exact")
    figure = fit.plot("forest")
    average = draws(fit, "Intercept") + TRIALS.Latitude.mean() * draws(fit, "Latitude")
    assert_allclose(diamond(figure), mean_and_ends(average))
    assert "moderators" in words(figure) and "new study" not in words(figure)
    assert not drawn(figure, "shrunk")
