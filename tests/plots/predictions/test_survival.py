import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linear as bl
from tests.plots import fits
from tests.plots.fits import AWKWARD, D
from tests.plots.reading import band, colour_in_legend, drawn, legend, the


def one_draw(formula, rows, **options):
    """A log-normal fit whose every draw has log T ~ N(1.5, 1), whatever the predictors."""
    model = bl.survival(formula, rows, distribution="lognormal", **options)
    beta = np.zeros((1, 4, len(model.terms)))
    beta[..., 0] = 1.5
    return fits.with_draws(model, beta, {"sigma": np.ones((1, 4))})


def test_six_rows_by_hand_with_a_tie_a_weight_and_late_entries():
    rows = pd.DataFrame(
        {
            "entry": [1, 1, 1, 1, 3, 4.5],
            "time": [2, 4, 4, 5, 6, 8],
            "died": [1, 1, 0, 1, 1, 0],
            "copies": [1, 2, 1, 1, 1, 1],
        }
    )
    figure = one_draw("time ~ 1", rows, event="died", entry="entry", weights="copies").plot(
        "survival"
    )
    # Deaths of those at risk: 1 of 5 at time 2, 2 of 5 at 4, 1 of 3 at 5, and 1 of 2 at 6.
    steps = the(figure, "kaplan_meier")
    assert_allclose(steps.get_data(), [[1, 2, 4, 5, 6, 8], [1, 0.8, 0.48, 0.32, 0.16, 0.16]])
    assert steps.get_drawstyle() == "steps-post"
    t, share = the(figure, "curve").get_data()
    assert_allclose(share, stats.norm.sf(np.log(t), 1.5) / stats.norm.sf(0, 1.5))
    assert figure.axes[0].get_xlim() == (1, 8) == (t[0], t[-1])


def test_each_arm_has_the_average_of_its_own_rows_over_their_own_count():
    whole = fits.lognormal()
    # With only 500 draws the plot uses them all.
    beta = whole.idata["posterior"]["beta"].values[:2]
    fit = fits.with_draws(
        whole.model, beta, {"sigma": whole.idata["posterior"]["sigma"].values[:2]}
    )
    figure = fit.plot("survival", by="arm", interval=0.8)
    assert legend(figure) == [f"arm = {AWKWARD}", "arm = a", "Kaplan-Meier"]
    series = (drawn(figure, gid) for gid in ("kaplan_meier", "curve", "band"))
    for (arm, rows), steps, line, filled in zip(D.groupby("arm"), *series, strict=True):
        t, counted = steps.get_data()
        assert_allclose(counted, fits.kaplan_meier(rows.time, rows.died, t), atol=1e-12)
        assert set(rows.time[rows.died]) <= set(t)

        curve = np.array([line.get_xdata(), line.get_ydata(), *band(filled)[1:]])[:, 1::6]
        z = (np.log(curve[0])[:, None, None] - fits.eta(fit, rows)) / fits.draws(fit, "sigma")
        assert_allclose(curve[1:], fits.mean_and_ends(stats.norm.sf(z).mean(axis=1), 0.8))
        assert line.get_color() == steps.get_color() == colour_in_legend(figure, f"arm = {arm}")


def test_a_number_is_cut_into_thirds_of_the_rows():
    figure = one_draw("time ~ x", D, event="died").plot("survival", by="x")
    in_order = D.sort_values("x")
    for k, steps in enumerate(drawn(figure, "kaplan_meier")):
        rows = in_order[80 * k : 80 * (k + 1)]
        t, counted = steps.get_data()
        assert_allclose(counted, fits.kaplan_meier(rows.time, rows.died, t), atol=1e-12)
        assert legend(figure)[k] == f"x {rows.x.min():.4g} to {rows.x.max():.4g}"
    assert k == 2


def test_close_values_and_dates_keep_their_own_curves_and_names():
    values = [2020001.5, 2020002.5, 2020003.5]
    rows = D[:200].assign(few=np.resize(values, 200), close=51.5 + np.arange(200) / 1e5)
    rows["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(200) * 7 % 200, "D")
    rows["ward"] = [f"w{k % 9}" for k in range(200)]

    def curves_by(name):
        return legend(one_draw(f"time ~ {name}", rows).plot("survival", by=name))[:-1]

    assert curves_by("few") == [f"few = {value}" for value in values]
    assert len(curves_by("close")) == 3
    assert curves_by("day")[0] == "day 2020-01-01 to 2020-03-07"
    with pytest.raises(bl.InputError, match="9 levels, and 8 curves fit"):
        curves_by("ward")


def test_close_times_keep_their_own_statistics():
    rows = D.assign(time=1000 + np.sin(np.arange(fits.N)) ** 2)
    fit = fits.sample(bl.survival("time ~ x", rows, distribution="lognormal"))
    assert fit.predictive_check().index.str.startswith("survival, at").sum() == 3
