import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_linear as bl
from tests.curves import ROWS, fit_of
from tests.plots import fits
from tests.plots.reading import band, bars, drawn, plain, points, the, ticks


def added(fit, rows):
    """(row, draw): the linear predictor less the intercept."""
    eta = fit.predict_draws(rows, kind="link").values
    return eta.reshape(-1, eta.shape[-1]).T - fits.draws(fit, "Intercept")


def test_a_smooth_is_what_it_adds_to_the_prediction_over_a_tick_for_each_row():
    fit = fit_of("s(x)")
    (ax,) = fit.plot("smooths", interval=0.8).axes
    x, centre = the(ax, "curve").get_data()
    expected = fits.mean_and_ends(added(fit, {"x": x}), 0.8)
    assert_allclose([centre, *band(the(ax, "band"))[1:]], expected, atol=1e-6)
    assert_allclose(bars(the(ax, "rows"))[0], ROWS.x)
    assert ax.get_ylabel() == "added to y"
    name, degrees_of_freedom, _ = ax.get_title().split()
    assert f"s(x) has {degrees_of_freedom} effective" in repr(fit) and name == "s(x),"


def test_a_surface_is_filled_between_the_heights_of_its_contours():
    fit = fits.sample(bl.linear("y ~ s(x, z, k=4)", ROWS), "collapsed")
    ax = fit.plot("smooths").axes[0]
    surface = the(ax, "surface")
    assert_allclose(points(the(ax, "rows")), [ROWS.x, ROWS.z])
    step = surface.levels[1] - surface.levels[0]
    outlines = [path.vertices for path in surface.get_paths()]
    floors = np.repeat(surface.levels[:-1], list(map(len, outlines)))
    x, z = np.vstack(outlines).T
    heights = fit.predict({"x": x, "z": z}, None)["mean"] - fits.draws(fit, "Intercept").mean()
    # Each outline lies between its two heights, but for the error of interpolating on a grid.
    assert_allclose(heights, floors + step / 2, atol=0.6 * step)
    assert np.ptp(heights) > 5 * step


def test_a_periodic_smooth_shows_one_period_with_the_rows_folded_into_it():
    (ax,) = fits.sample(bl.linear("y ~ s(t, period=12)", ROWS), "collapsed").plot("smooths").axes
    x, centre = the(ax, "curve").get_data()
    assert x[-1] - x[0] == pytest.approx(12) and centre[0] == pytest.approx(centre[-1])
    assert_allclose(bars(the(ax, "rows"))[0], x[0] + (ROWS.t - x[0]) % 12)


def test_each_series_has_its_effects_at_its_own_times():
    fit = fit_of("ar1(t | g)")
    (ax,) = fit.plot("smooths").axes
    curves = drawn(ax, "curve")
    for curve, (_, rows) in zip(curves, ROWS.groupby("g"), strict=True):
        assert_allclose(curve.get_xdata(), np.unique(rows.t))
    centres = np.concatenate([curve.get_ydata() for curve in curves])
    _, lower, upper = np.hstack([band(filled) for filled in drawn(ax, "band")])
    assert_allclose([centres, lower, upper], fits.mean_and_ends(fits.effects(fit)[:, 0]), atol=1e-5)
    assert [plain(text) for text in ax.get_legend().get_texts()] == list("012345")


def test_an_axis_of_dates_has_dates():
    rows = ROWS.assign(day=pd.Timestamp("2024-01-10") + pd.to_timedelta(7 * ROWS.t, "D"))
    fit = fits.sample(bl.linear("y ~ s(day)", rows), "collapsed")
    for kind in ("smooths", "curve"):
        (ax,) = fit.plot(kind).axes
        days = {name: day for day, name in ticks(ax.xaxis).items()}
        assert days["Mar"] == pytest.approx(51) and "2024" in ax.get_xlabel()


def test_each_levels_own_smooth_goes_as_far_as_its_rows():
    rows = ROWS[(ROWS.sex == "f") | (ROWS.x < 3)]
    fit = fits.sample(bl.linear("y ~ sex + s(x, by=sex, k=5)", rows), "collapsed")
    for ax, (sex, own) in zip(fit.plot("smooths").axes, rows.groupby("sex"), strict=True):
        x, centre = the(ax, "curve").get_data()
        assert_allclose(x[[0, -1]], [own.x.min(), own.x.max()])
        assert_allclose(bars(the(ax, "rows"))[0], own.x)
        predicted = fit.predict({"x": x, "sex": [sex] * len(x)}, None)["mean"]
        assert_allclose(np.diff(centre), np.diff(predicted), atol=1e-6)
