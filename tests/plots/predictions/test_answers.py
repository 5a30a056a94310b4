import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from numpy.testing import assert_allclose
from scipy.special import expit

import bayes_linear as bl
from tests.plots import fits
from tests.plots.fits import AWKWARD, D, eta, median_and_ends
from tests.plots.reading import (
    band,
    bars,
    colour_in_legend,
    drawn,
    legend,
    listed,
    overlapping,
    points,
    the,
    ticks,
    words,
)

ARMS = [AWKWARD, "a"]


def risk(**settings):
    """(draw,): the logistic fit's probability, averaged over the rows with these values set."""
    return expit(eta(fits.logistic(), D.assign(**settings))).mean(axis=0)


def test_the_means_of_labels_are_listed_at_their_medians():
    (ax,) = fits.logistic().plot("means", variables="arm", interval=0.8).axes
    lines = listed(ax)
    assert list(lines) == [f"arm = {arm}" for arm in ARMS]
    assert_allclose(list(lines.values()), [median_and_ends(risk(arm=arm), 0.8) for arm in ARMS])
    assert ax.get_xlabel() == "probability of ill = yes"


def test_a_number_goes_along_the_axis_in_a_colour_for_each_arm():
    figure = fits.logistic().plot("means", variables={"x": [1, -1, 0], "arm": ARMS})
    series = zip(ARMS, drawn(figure, "estimates"), drawn(figure, "intervals"), strict=True)
    for arm, line, intervals in series:
        median, *ends = median_and_ends(np.array([risk(x=x, arm=arm) for x in (-1, 0, 1)]))
        assert_allclose(line.get_xdata(), [-1, 0, 1], atol=0.05)
        assert_allclose(line.get_ydata(), median)
        assert_allclose(bars(intervals), [line.get_xdata(), *ends])
        assert line.get_color() == colour_in_legend(figure, f"arm = {arm}")
    assert ticks(figure.axes[0].xaxis) == {-1: "-1", 0: "0", 1: "1"}


@pytest.mark.parametrize(("arms", "months"), [(ARMS, [2, 8]), (["a"], [4])])
def test_of_two_labels_one_goes_along_the_axis_and_the_other_has_the_colours(arms, months):
    asked = {"variables": {"arm": arms, "month": months}}
    figure = fits.logged().plot("means", **asked)
    table = fits.logged().means(**asked)
    assert list(ticks(figure.axes[0].xaxis).values()) == list(map(str, months))
    series = zip(arms, drawn(figure, "estimates"), drawn(figure, "intervals"), strict=True)
    for arm, marks, intervals in series:
        expected = table.loc[arm, ["median", "lower", "upper"]].T
        assert_allclose([marks.get_ydata(), *bars(intervals)[1:]], expected)
        assert_allclose(marks.get_xdata(), range(len(months)), atol=0.25)
        assert marks.get_color() == colour_in_legend(figure, f"arm = {arm}")


def test_many_values_have_a_band():
    x = np.linspace(-2, 2, 15)
    figure = fits.logistic().plot("means", variables={"x": x[::-1]})
    median, *ends = median_and_ends(np.array([risk(x=value) for value in x]))
    assert_allclose(the(figure, "estimates").get_data(), [x, median])
    assert_allclose(band(the(figure, "intervals")), [x, *ends])


def test_means_in_original_units_are_the_tables():
    asked = {"variables": "month", "scale": "original"}
    (ax,) = fits.logged().plot("means", **asked).axes
    table = fits.logged().means(**asked)
    assert_allclose(the(ax, "estimates").get_ydata(), table["median"])
    assert_allclose(bars(the(ax, "intervals")), [[2, 4, 8], table["lower"], table["upper"]])
    assert ax.get_ylabel() == "mean cost"


def test_dates_are_as_far_apart_as_they_are_in_time():
    fit = fits.sample(bl.linear("y ~ day", D), "exact")
    (ax,) = fit.plot("means", variables="day").axes
    days = ["2020-03-01", "2020-04-30", "2020-08-28"]
    assert ticks(ax.xaxis) == dict(zip(date2num(pd.to_datetime(days)), days, strict=True))
    assert_allclose(the(ax, "estimates").get_xdata(), list(ticks(ax.xaxis)))


def test_a_slope_is_listed_over_the_range_that_is_too_small_to_matter():
    (ax,) = fits.logistic().plot("effects", rope=(-0.01, 0.02)).axes
    p = expit(eta(fits.logistic(), D))
    slope = (p * (1 - p)).mean(axis=0) * fits.draws(fits.logistic(), "x")
    assert_allclose(list(listed(ax).values()), [median_and_ends(slope)])
    assert " ".join(ax.get_xlabel().split()) == "slope of probability of ill = yes on x"
    assert_allclose(the(ax, "rope").get_bbox().intervalx, [-0.01, 0.02])
    assert the(ax, "null").get_xdata() == [0, 0]


def test_a_ratio_is_listed_on_a_logarithmic_axis():
    (ax,) = fits.logistic().plot("effects", variable="arm", comparison="ratio").axes
    assert_allclose(list(listed(ax).values()), [median_and_ends(risk(arm="a") / risk(arm=AWKWARD))])
    assert ax.get_xscale() == "log" and the(ax, "null").get_xdata() == [1, 1]


def test_ratios_at_several_values_of_a_number_go_along_it():
    asked = {"variable": "arm", "comparison": "ratio", "at": {"x": [-1, 0, 2]}, "rope": (0.9, 1.1)}
    (ax,) = fits.logistic().plot("effects", **asked).axes
    ratios = np.array([risk(x=x, arm="a") / risk(x=x, arm=AWKWARD) for x in (-1, 0, 2)])
    median, *ends = median_and_ends(ratios)
    assert_allclose(the(ax, "estimates").get_data(), [[-1, 0, 2], median])
    assert_allclose(bars(the(ax, "intervals"))[1:], ends)
    assert ax.get_yscale() == "log" and the(ax, "null").get_ydata() == [1, 1]
    assert_allclose(the(ax, "rope").get_bbox().intervaly, [0.9, 1.1])


def test_ordered_levels_are_stacked_with_an_interval_at_each_cut():
    (ax,) = fits.ordinal().plot("means", variables="arm").axes
    draws = fits.ordinal().means("arm", draws=True).values.reshape(-1, 2, 3).T  # (level, arm, draw)
    shares = draws.mean(axis=2)
    boxes = [box.get_bbox().intervalx for box in drawn(ax, "share")]
    assert_allclose(np.diff(boxes).ravel(), shares.ravel())
    assert_allclose([right for _, right in boxes], shares.cumsum(axis=0).ravel())
    for cut, below in zip(drawn(ax, "intervals"), draws.cumsum(axis=0)[:2], strict=True):
        assert_allclose(bars(cut), [[0, 1], *median_and_ends(below)[1:]])
    assert ticks(ax.yaxis) == {0: f"arm = {AWKWARD}", 1: "arm = a"}


def test_a_plot_says_whom_it_is_for():
    assert "the population that" in words(fits.grouped().plot("means"))
    assert "that were seen" in words(fits.grouped().plot("means", by="site"))
    assert words(fits.grouped().plot("means", groups="exclude")).count("For a typical site.") == 1


def test_a_series_is_spoken_of_only_where_its_own_effects_are_left_out():
    assert "For the long run." in words(fits.series().plot("means"))
    assert "For " not in words(fits.series().plot("means", groups="include"))


def test_the_caption_gives_the_values_that_are_held():
    figure = fits.logged().plot("effects", variable="x", at={"arm": AWKWARD, "month": 4})
    assert f"over the data, at arm = {AWKWARD} and month = 4." in words(figure)
    assert "at day = 2024-01-12" in words(fits.series().plot("means", at={"day": "2024-01-12"}))
    assert "at time 20." in words(fits.lognormal().plot("hazard_ratio", time=20))


@pytest.mark.parametrize(("values", "comparison"), [(None, "difference"), ([4, 8, 2], "ratio")])
def test_contrasts_of_a_numbered_factor_go_along_it_with_the_reference(values, comparison):
    asked = {"values": values, "comparison": comparison, "by": "arm", "scale": "original"}
    figure = fits.logged().plot("effects", variable="month", **asked)
    table = fits.logged().effects("month", **asked)
    reference, *others = values or [2, 4, 8]
    null = float(comparison == "ratio")
    order = np.argsort([reference, *others])
    series = zip(ARMS, drawn(figure, "estimates"), drawn(figure, "intervals"), strict=True)
    for arm, line, intervals in series:
        figures = table.xs(arm, level="arm")[["median", "lower", "upper"]]
        expected = np.vstack([[null] * 3, figures])[order].T
        assert_allclose([line.get_ydata(), *bars(intervals)[1:]], expected)
    assert ticks(figure.axes[0].xaxis) == {2: "2", 4: "4", 8: "8"}
    assert_allclose(points(the(figure, "reference")), [[reference], [null]])
    assert f"month = {reference} (reference)" in legend(figure)


def test_twenty_years_have_a_mark_each_and_whole_ticks():
    fit = fits.sample(bl.linear("y ~ C(year)", D.assign(year=2000 + np.arange(240) % 20)), "exact")
    (ax,) = fit.plot("effects").axes
    assert list(bars(the(ax, "intervals"))[0]) == list(range(2000, 2020))
    assert not overlapping(ax.xaxis) and ticks(ax.xaxis)[2010] == "2010"
    assert len(listed(fit.plot("effects", pairs="consecutive").axes[0])) == 19


@pytest.mark.parametrize(("term", "count"), [("day", 10), ("day", 30), ("C(day)", 10)])
def test_dates_do_not_run_together(term, count):
    fit = fits.sample(bl.linear(f"y ~ {term} + shop", fits.SO_FAR), "exact")
    days = fits.SO_FAR.day[:count].astype(str)
    figure = fit.plot("means", variables={"day": days, "shop": ["a", "b"]})
    assert not overlapping(figure.axes[0].xaxis) and "2024" in words(figure)


def test_means_along_a_logged_dose_are_as_far_apart_at_each_dose():
    fit = fits.sample(bl.linear("y ~ log(cost) + arm", D), "exact")
    (ax,) = fit.plot("means", variables={"cost": [0.1, 1, 10], "arm": ARMS}).axes
    left, right = (line.get_xdata() for line in drawn(ax, "estimates"))
    assert ax.get_xscale() == "log" and (left < right).all()
    assert_allclose(left * right, [0.01, 1, 100])
