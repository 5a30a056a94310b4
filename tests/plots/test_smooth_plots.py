"""What the plots and the report show of smooths and series."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_linear as bl
from tests.curves import ROWS, fit_of


def drawn(ax, gid):
    return [x for x in ax.get_children() if x.get_gid() == gid]


def test_a_smooths_curve_is_the_prediction_less_the_intercept():
    fit = fit_of("s(x)")
    (ax,) = fit.plot("smooths").axes
    x, y = drawn(ax, "curve")[0].get_data()
    intercept = fit.summary().loc["Intercept", "mean"]
    assert_allclose(y + intercept, fit.predict({"x": x}, kind="mean")["mean"], atol=1e-8)
    assert ax.get_title().startswith("s(x), ") and ax.get_ylabel() == "added to y"


def test_a_surface_is_filled_and_a_periodic_smooth_shows_one_period():
    assert drawn(fit_of("s(x, z, k=4)").plot("smooths").axes[0], "surface")
    (ax,) = fit_of("s(t, period=12)").plot("smooths").axes
    assert ax.dataLim.width == pytest.approx(12)


def test_each_series_has_its_effects():
    fit = fit_of("ar1(t | g)")
    curves = drawn(fit.plot("smooths").axes[0], "curve")
    assert_allclose(curves[2].get_xdata(), np.unique(ROWS.t[ROWS.g == 2]))
    found = np.concatenate([line.get_ydata() for line in curves])
    assert_allclose(found, fit.group_effects()["mean"])


@pytest.mark.parametrize("kind", ["smooths", "curve"])
def test_an_axis_of_dates_has_dates(kind):
    rows = ROWS.assign(day=pd.Timestamp("2024-01-10") + pd.to_timedelta(7 * ROWS.t, "D"))
    ax = bl.linear("y ~ s(day)", rows).sample(seed=1).plot(kind).axes[0]
    ticks = {x.get_text(): x.get_position()[0] for x in ax.get_xticklabels()}
    assert ticks["Mar"] == pytest.approx(51) and "2024" in ax.get_xlabel()


def test_the_report_has_the_curves_and_a_model_without_any_says_so(tmp_path):
    fit_of("s(x)").report(tmp_path / "report.html")
    assert "effective degrees of freedom" in (tmp_path / "report.html").read_text()
    with pytest.raises(bl.InputError, match="has none"):
        fit_of("x").plot("smooths")
