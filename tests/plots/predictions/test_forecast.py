import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import bayes_linear as bl
from tests.plots import fits
from tests.plots.fits import AWKWARD, LATER, SO_FAR, D
from tests.plots.reading import band, bars, drawn, legend, overlapping, plain, points, the, words

ONE_SO_FAR, ONE_LATER = (rows[rows.shop == "a"] for rows in (SO_FAR, LATER))


def assert_is_prediction(ax, x, predicted, centre="mean"):
    assert_allclose(the(ax, "forecast").get_data(), [x, predicted[centre]])
    assert_allclose(band(the(ax, "band")), [x, predicted["lower"], predicted["upper"]])


@pytest.mark.parametrize(("scale", "shown"), [("model", np.log), ("original", np.asarray)])
def test_the_history_is_followed_by_the_prediction_and_by_what_happened(scale, shown):
    fit = fits.series()
    figure = fit.plot("forecast", over=ONE_LATER[::-1], scale=scale, interval=0.8)
    (ax,) = figure.axes
    days = date2num(ONE_LATER.day)
    assert_allclose(the(ax, "history").get_data(), [date2num(ONE_SO_FAR.day), shown(ONE_SO_FAR.y)])
    assert_is_prediction(ax, days, fit.predict(ONE_LATER, 0.8, scale=scale))
    assert_allclose(points(the(ax, "observed")), [days, shown(ONE_LATER.y)])
    assert legend(figure) == ["history", "forecast", "80% for a new row", "what happened"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("day", "y" if scale == "original" else "log(y)")
    assert not overlapping(ax.xaxis) and "Feb" in words(figure)


def test_only_the_responses_that_the_rows_have_are_drawn(tmp_path):
    fit = fits.series()
    assert not drawn(fit.plot("forecast", over={"day": ONE_LATER.day}), "observed")
    assert not drawn(fit.plot("forecast", over=ONE_LATER.assign(y=np.nan)), "observed")
    ONE_LATER.assign(y=ONE_LATER.y[:2]).to_csv(tmp_path / "later.csv")
    figure = fit.plot("forecast", over=tmp_path / "later.csv", scale="original")
    assert_allclose(points(the(figure, "observed"))[1], ONE_LATER.y[:2])
    assert len(the(figure, "forecast").get_xdata()) == len(ONE_LATER)


def test_one_step_ahead_has_a_bar():
    expected = fits.series().predict(ONE_LATER[:1])
    figure = fits.series().plot("forecast", over=ONE_LATER[:1])
    assert_allclose(bars(the(figure, "band"))[1:], [expected["lower"], expected["upper"]])
    assert the(figure, "forecast").get_marker() == "o"


def test_each_series_of_counts_has_a_panel_and_a_new_one_has_no_history():
    fit = fits.sample(bl.poisson("sold ~ ar1(t | shop)", SO_FAR[SO_FAR.shop != "b"]))
    with pytest.warns(bl.FitWarning, match="new levels"):
        figure, expected = fit.plot("forecast", over=LATER), fit.predict(LATER)
    figure.draw_without_rendering()  # which would fail on a formula
    assert [plain(ax.title) for ax in figure.axes] == [f"shop = {x}" for x in ("a", AWKWARD, "b")]
    for ax, (shop, rows) in zip(figure.axes, LATER.groupby("shop", sort=False), strict=True):
        own = expected.loc[rows.index]
        assert_is_prediction(ax, rows.t, own, "median" if own["mean"].hasnans else "mean")
        assert_allclose(points(the(ax, "observed")), [rows.t, rows.sold])
        histories = [line.get_ydata().tolist() for line in drawn(ax, "history")]
        assert histories == ([] if shop == "b" else [SO_FAR.sold[SO_FAR.shop == shop].tolist()])
    assert ("its median" in words(figure)) == expected["mean"].hasnans
    with pytest.raises(bl.InputError, match="rows of one series"):
        fit.plot("forecast", over=LATER, groups="new", ax=Figure().add_subplot())


@pytest.mark.parametrize(
    ("right", "time"), [("s(t, k=4)", "t"), ("t", "t"), ("I(t**2) + day", "day")]
)
def test_without_a_series_the_time_is_the_column_that_goes_on(right, time):
    model = bl.linear(f"y ~ {right} + price + shop", SO_FAR)
    fit = fits.sample(model, "collapsed" if right.startswith("s(") else "exact")
    (ax,) = fit.plot("forecast", over=ONE_LATER).axes
    assert (ax.get_xlabel(), ax.get_title()) == (time, "shop = a")
    assert_allclose(the(ax, "history").get_ydata(), ONE_SO_FAR.y)
    assert_allclose(the(ax, "forecast").get_ydata(), fit.predict(ONE_LATER)["mean"])


@pytest.mark.parametrize(
    ("response", "options", "share"),
    [
        ("busy", {}, lambda rows: rows.busy == "yes"),
        ("sold", {"trials": "stock"}, lambda rows: rows.sold / rows.stock),
    ],
)
def test_events_are_drawn_as_shares_beside_their_probability(response, options, share):
    fit = fits.sample(bl.logistic(f"{response} ~ t", SO_FAR, **options))
    figure = fit.plot("forecast", over=LATER)
    assert_is_prediction(figure, ONE_LATER.t, fit.predict(ONE_LATER))
    for gid, rows in (("history", SO_FAR), ("observed", LATER)):
        expected = zip(rows.t, share(rows), strict=True)
        assert sorted(map(tuple, points(the(figure, gid)).T)) == sorted(expected)
    assert "90% for the probability" in legend(figure)


def test_many_series_and_a_long_history_are_cut_and_the_plot_says_so():
    rows = pd.DataFrame({"t": np.r_[:2100, :14], "g": [0] * 2100 + list(range(14))})
    rows = rows.assign(y=np.sin(rows.index)).drop_duplicates(["t", "g"])
    fit = fits.sample(bl.linear("y ~ t + C(g)", rows), "exact")
    figure = fit.plot("forecast", over={"t": [2100] * 14, "g": range(14)})
    assert list(the(figure.axes[0], "history").get_xdata()) == list(range(100, 2100))
    assert "The first 12 of 14 series" in words(figure) and "last 2,000 times" in words(figure)


@pytest.mark.parametrize(
    ("fit", "options", "message"),
    [
        (fits.series, {}, "over=future"),
        (fits.series, {"over": ONE_LATER[:0]}, "no rows"),
        (fits.series, {"over": ONE_LATER[["y"]]}, "'day'"),
        (fits.series, {"over": ONE_LATER, "variable": "y"}, "Choose from day"),
        (fits.series, {"over": ONE_LATER, "by": "shop"}, "no variable 'shop'"),
        (fits.linear, {"over": D}, "needs a time"),
        (fits.linear, {"over": D.assign(dose=1e3), "by": []}, "tells them apart with by="),
        (fits.lognormal, {"over": D}, 'Use "survival"'),
        (fits.ordinal, {"over": D}, "one number in each row"),
    ],
)
def test_what_has_no_forecast_says_why(fit, options, message):
    with pytest.raises(bl.InputError, match=message):
        fit().plot("forecast", **options)


def test_an_exposure_or_a_predictor_that_the_later_rows_lack_is_not_guessed():
    fit = fits.sample(bl.poisson("sold ~ t", SO_FAR, exposure=SO_FAR.stock.to_numpy()))
    with pytest.raises(bl.InputError, match='exposure="name"'):
        fit.plot("forecast", over=LATER)
    with pytest.warns(bl.FitWarning), pytest.raises(bl.InputError, match="missing predictors"):
        fits.linear().plot("forecast", over={"dose": [1e3], "arm": [None]}, by=[])


def test_of_two_columns_that_go_on_the_user_names_the_time():
    fit = fits.sample(bl.linear("y ~ t + price", ONE_SO_FAR), "exact")
    dearer = ONE_LATER.assign(price=9)
    with pytest.raises(bl.InputError, match="Any of t, price could be the time"):
        fit.plot("forecast", over=dearer)
    figure = fit.plot("forecast", over=dearer, variable="t")
    assert_is_prediction(figure, dearer.t, fit.predict(dearer))
