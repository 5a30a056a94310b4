import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayes_linear as bl
from tests.plots import fits
from tests.plots.fits import D, N
from tests.plots.reading import bars, boxes, drawn, points, the, ticks, words


def rootogram(y, mean):
    """Of a model by which every count is Poisson with just that mean."""
    beta = np.full((2, 250, 1), np.log(mean))
    return fits.with_draws(bl.poisson("y ~ 1", {"y": y}), beta).plot("rootogram")


def test_the_dots_are_the_frequencies_and_the_bars_are_binomial_ranges():
    (ax,) = rootogram(D.visits.values, 3).axes
    x, observed = points(the(ax, "observed"))
    last = int(x[-1])  # which holds all that lies beyond it
    assert_array_equal([x, observed], [range(last + 1), np.bincount(D.visits.clip(upper=last))])

    p = np.append(stats.poisson.pmf(range(last), 3), stats.poisson.sf(last - 1, 3))
    sd = np.sqrt(N * p * (1 - p))
    assert (np.abs(bars(the(ax, "expected"))[0] - N * p) < 4 * sd / np.sqrt(500)).all()
    middles, lower, upper = boxes(drawn(ax, "band"))
    assert_allclose(middles, x, atol=1e-12)
    # A 5% quantile of 500 has a standard error of 0.095 sd, and these are whole numbers.
    errors = [lower, upper] - stats.binom.ppf([[0.05], [0.95]], N, p)
    assert (np.abs(errors) <= 4 * 0.095 * sd + 1).all()

    outside = (observed < lower) | (observed > upper)
    assert_array_equal(points(the(ax, "outside")), [x[outside], observed[outside]])
    assert_allclose(ax.yaxis.get_transform().transform([4, 49]), [2, 7])


def test_wide_counts_are_binned_but_zero_keeps_a_bar_of_its_own():
    y = np.append(np.zeros(50, int), np.repeat(np.arange(1, 101), 2))
    y[-60:] = 100
    figure = rootogram(y, 50)
    x, observed = points(the(figure, "observed"))
    assert list(observed[:3]) == [50, 6, 6] and observed.sum() == len(y)
    assert list(x[1:3]) == [2, 5] and ticks(figure.axes[0].xaxis)[x[0]] == "0"
    assert "Counts above 0 are in bins of 3" in words(figure)
