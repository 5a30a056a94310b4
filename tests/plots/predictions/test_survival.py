import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linear as bl
from tests.plots import fits
from tests.plots.fits import AWKWARD, D
from tests.plots.reading import band, colour_in_legend, drawn, legend, points, the, words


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


def numbers_at_risk(figure):
    """For each line of the table, {time: count}."""
    lines = {}
    for text in drawn(figure, "at_risk"):
        lines.setdefault(text.xyann[1], {})[text.xy[0]] = int(text.get_text())
    return list(lines.values())


def test_numbers_at_risk_and_marks_count_people_and_not_rows():
    rows = pd.DataFrame(
        {
            "id": list("aabcdde"),
            "entry": [0, 2, 0, 0, 0, 4, 3],
            "time": [2, 5, 3, 4, 4, 6, 5.5],
            "died": [0, 1, 0, 1, 0, 0, 0],
            "arm": [1, 1, 1, 2, 2, 2, 2],
        }
    )
    fit = one_draw("time ~ arm", rows, event="died", entry="entry", subject="id")
    figure = fit.plot("survival")
    assert numbers_at_risk(figure) == [dict(enumerate([4, 4, 4, 5, 4, 3, 1]))]
    # 1 of 4 dies at 4, and 1 of 3 at 5. The rows that end at 2 and at 4 only give way to others.
    assert_allclose(points(the(figure, "censored")), [[3, 5.5, 6], [1, 0.5, 0.5]])
    figure = fit.plot("survival", by="arm")
    first, second = (list(line.values()) for line in numbers_at_risk(figure))
    assert (first, second) == ([2, 2, 2, 2, 1, 1, 0], [2, 2, 2, 3, 3, 2, 1])
    assert "Number at risk | arm = 1 | 2" in words(figure)


def test_competing_causes_have_their_incidence_over_the_count():
    rows = pd.DataFrame({"time": [1, 1.5, 6, 6.5, 8, 9], "state": [1, 0, 2, 1, 0, 1]})
    causes = {"a": "state == 1", "b": "state == 2"}
    model = bl.survival("time ~ 1", rows, event=causes, distribution="weibull", sigma=1)
    figure = fits.with_draws(model, np.tile(-np.log([0.3, 0.1]), (1, 4, 1)), {}).plot("survival")
    assert legend(figure) == ["a", "b", "Aalen-Johansen"]
    assert figure.axes[0].get_ylabel() == "cumulative incidence"
    for line, share in zip(drawn(figure, "curve"), [0.75, 0.25], strict=True):
        assert_allclose(line.get_ydata(), share * -np.expm1(-0.4 * line.get_xdata()))
    a, b = (steps.get_data() for steps in drawn(figure, "kaplan_meier"))
    assert_allclose(a, [[0, 1, 6.5, 9, 9], np.array([0, 4, 9, 19, 19]) / 24])
    assert_allclose(b, [[0, 6, 9], [0, 5 / 24, 5 / 24]])


def test_a_varying_hazard_ratio_is_drawn_as_its_steps():
    fit = bl.survival("time ~ x", D, event="died", varying="x").sample(500, seed=1)
    figure, edges = fit.plot("hazard_ratio", interval=0.8), fit.model._problem.family.jumps
    t, ratio = the(figure, "estimates").get_data()
    moves = np.abs(np.diff(ratio)) > 1e-6
    assert_allclose([t[:-1][moves], t[1:][moves]], [edges, edges], rtol=1e-4)
    table = fit.effects("x", 0.8, comparison="hazard_ratio", time=t)
    found = np.array([ratio, *band(the(figure, "intervals"))[1:]])
    assert_allclose(found, table[["median", "lower", "upper"]].T, rtol=1e-6)
    assert the(figure, "null").get_ydata()[0] == 1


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
