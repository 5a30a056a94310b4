"""Simulated data sets are held to the distribution that they should come from."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import bayes_linear as bl
from tests.plots import fits
from tests.plots.fits import D, N, draws, eta
from tests.plots.reading import bars, drawn, points, the, ticks


def assert_average(values, expected):
    """Of independent data sets, along the first axis, within four standard errors."""
    assert np.all(np.abs(np.mean(values, axis=0) - expected) <= 4 * stats.sem(values))


def height_of_steps(line, at):
    x, y = line.get_data()
    return np.asarray(y)[np.maximum(np.searchsorted(x, at, "right") - 1, 0)]


def test_numbers_have_the_density_of_the_data_among_those_of_fifty_data_sets():
    fit = fits.linear()
    figure = fit.plot("predictive")
    fits.assert_is_density_of(the(figure, "observed"), D.y)
    curves = [line.get_data() for line in drawn(figure, "simulated")]
    assert len(curves) == 50
    mu = eta(fit, D)
    assert_average([np.average(x, weights=density) for x, density in curves], mu.mean())
    # Smoothing adds variance to the real data's curve as it does to the others.
    variances = [np.cov(x, aweights=density) for x, density in curves]
    x, density = the(figure, "observed").get_data()
    assert min(variances) < np.cov(x, aweights=density) < max(variances)


@pytest.mark.parametrize(
    ("y", "options"),
    [
        pytest.param(D.y.round(), {}, id="few values"),
        pytest.param(D.y.mask(D.y == D.y.max(), 1e4), {}, id="an outlier"),
        pytest.param(D.y.clip(upper=4), {"censored": (None, 4)}, id="a limit"),
    ],
)
def test_where_a_density_would_mislead_there_are_distribution_functions(y, options):
    model = bl.linear("y ~ 1", D.assign(y=y), sigma=2, **options)
    (ax,) = fits.with_draws(model, np.ones((2, 50, 1))).plot("predictive").axes
    at = np.array([-1.5, 0.5, 3.5])
    assert_allclose(height_of_steps(the(ax, "observed"), at), [(y <= x).mean() for x in at])
    simulated = drawn(ax, "simulated")
    assert_average([height_of_steps(line, at) for line in simulated], stats.norm.cdf(at, 1, 2))
    assert (max(line.get_xdata().max() for line in simulated) == 4) == ("censored" in options)
    assert ax.get_xlim()[1] < 30


def test_events_are_counted_in_groups_from_the_least_likely_to_the_most():
    rows = D.assign(arm=np.where(np.arange(N) < 72, "a", "A"))  # three groups of 24, and seven
    beta = np.broadcast_to([-1.0, 2.0], (4, 250, 2))
    figure = fits.with_draws(bl.logistic("ill ~ arm", rows), beta).plot("predictive")
    x, observed = points(the(figure, "observed"))
    assert list(x) == list(range(1, 11))
    shares = (rows.ill == "yes").groupby(rows.arm).mean()
    assert_allclose([observed[:7].mean(), observed[7:].mean()], shares)
    p = expit(np.repeat([-1, 1], [7, 3]))
    ends = stats.binom.ppf([[0.05], [0.95]], 24, p) / 24
    assert_allclose(bars(the(figure, "band"))[1:], ends, atol=1.01 / 24)  # within one row


def test_each_level_has_a_panel_of_its_own_shares():
    figure = fits.ordinal().plot("predictive")
    assert [ax.get_title() for ax in figure.axes] == [f"grade = {k}" for k in range(3)]
    predicted = fits.ordinal().predict(D)["mean"].unstack()
    for level, ax in enumerate(figure.axes):
        _, observed = points(the(ax, "observed"))
        assert observed.mean() == pytest.approx((D.grade == level).mean())
        _, lower, upper = bars(the(ax, "band"))
        expected = np.sort(predicted[level]).reshape(5, -1).mean(axis=1)
        assert_allclose((lower + upper) / 2, expected, atol=2.5 / 48)


def test_times_have_kaplan_meier_curves_that_are_censored_as_the_data_were():
    fit = fits.lognormal()
    figure = fit.plot("predictive")
    t, counted = the(figure, "observed").get_data()
    assert_allclose(counted, fits.kaplan_meier(D.time, D.died, t), atol=1e-12)
    at = np.array([10, 20, 40])
    surviving = stats.norm.sf(np.log(at)[:, None, None], eta(fit, D), draws(fit, "sigma"))
    simulated = [height_of_steps(line, at) for line in drawn(figure, "simulated")]
    assert_average(simulated, surviving.mean(axis=(1, 2)))


def test_counts_get_the_rootogram():
    (ax,) = fits.poisson().plot("predictive").axes
    assert list(points(the(ax, "observed"))[1][:4]) == list(np.bincount(D.visits)[:4])


def test_data_sets_from_the_priors_have_the_priors_spread_and_ignore_the_draws():
    model = bl.linear("y ~ 1", D, intercept=bl.Normal(10, 3), sigma=1)
    figure = fits.with_draws(model, np.zeros((2, 9, 1))).plot("prior_predictive")
    at = np.array([1.0, 7.0, 10.0, 13.0])
    assert_allclose(height_of_steps(the(figure, "observed"), at), [(D.y <= x).mean() for x in at])
    means = np.array([line.get_xdata()[1:].mean() for line in drawn(figure, "simulated")])
    assert_average(means, 10)
    assert_average((means - 10) ** 2, 9 + 1 / N)


def test_an_events_share_under_the_priors():
    model = bl.logistic("ill ~ 1", D, intercept=bl.Normal(-2, 0.5))
    (ax,) = fits.with_draws(model, np.zeros((2, 9, 1))).plot("prior_predictive").axes
    assert_allclose(points(the(ax, "observed")), [[(D.ill == "yes").mean()], [0]])
    assert_average(points(the(ax, "simulated"))[0], stats.norm(-2, 0.5).expect(expit))
    assert ticks(ax.yaxis) == {0: "ill = yes"}


def test_the_levels_shares_under_the_priors_add_up_to_one():
    (ax,) = fits.ordinal().plot("prior_predictive").axes
    observed = np.hstack([points(diamond) for diamond in drawn(ax, "observed")])
    assert_allclose(observed, [np.bincount(D.grade) / N, range(3)])
    assert_allclose(sum(points(dots)[0] for dots in drawn(ax, "simulated")), 1)
    assert ticks(ax.yaxis) == {0: "0", 1: "1", 2: "2"}


def test_counts_from_the_priors_are_on_an_axis_that_is_logarithmic_above_one():
    (ax,) = fits.poisson().plot("prior_predictive").axes
    at = np.arange(5)
    assert_allclose(
        height_of_steps(the(ax, "observed"), at), np.bincount(D.visits).cumsum()[at] / N
    )
    assert ax.get_xscale() == "symlog" and ax.get_xlim()[0] == 0


def test_times_from_the_priors_vary_far_more_than_those_from_the_fit():
    def spread(kind):
        curves = drawn(fits.lognormal().plot(kind), "simulated")
        return np.std([height_of_steps(line, 20) for line in curves])

    assert spread("prior_predictive") > 3 * spread("predictive")
