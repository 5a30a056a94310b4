import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import bayes_linear as bl
from tests.plots import fits
from tests.plots.fits import AWKWARD, D, draws, eta, mean_and_ends
from tests.plots.reading import (
    band,
    bars,
    boxes,
    drawn,
    legend,
    overlapping,
    points,
    the,
    ticks,
    words,
)

MEDIAN_DOSE = np.sort(D.dose)[fits.N // 2 - 1]  # the lower of the middle two


def at(**columns):
    """Rows in the commoner arm, unless another is given."""
    return pd.DataFrame({"arm": "a"} | columns)


def test_a_linear_curve_has_the_mean_both_bands_and_the_partial_residuals():
    fit = fits.linear()
    figure = fit.plot("curve", interval=0.8)
    x, centre = the(figure, "curve").get_data()
    assert (x[0], x[-1]) == (D.dose.min(), D.dose.max())
    mu = eta(fit, at(dose=x))
    mean, lower, upper = mean_and_ends(mu, 0.8)
    assert_allclose(centre, mean)
    assert_allclose(band(the(figure, "mean")), [x, lower, upper])
    _, *ends = band(the(figure, "outcome"))
    below = stats.norm.cdf(np.array(ends)[..., None], mu, draws(fit, "sigma")).mean(axis=-1)
    error = np.sqrt(0.1 * 0.9 / fits.DRAWS)  # The band is of one simulated outcome for each draw.
    assert_allclose(below.T, [[0.1, 0.9]] * len(x), atol=3 * error)

    moved = D.y + (D.arm != "a") * draws(fit, "arm[T.a]").mean()
    assert_allclose(points(the(figure, "rows")), [D.dose, moved])
    assert "y (points adjusted for other predictors)" in words(figure)
    assert legend(figure) == ["data, adjusted", "80% for a new row", "80% for the mean", "mean"]


def test_points_that_are_not_adjusted_are_the_data():
    (ax,) = fits.linear().plot("curve", adjust=False).axes
    assert_allclose(points(the(ax, "rows")), [D.dose, D.y])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("dose", "y")


def test_along_labels_each_level_has_a_bar_over_its_own_rows():
    (ax,) = fits.linear().plot("curve", variable="arm").axes
    assert ticks(ax.xaxis) == {0: AWKWARD, 1: "a"} and ax.get_xlabel() == "arm (points jittered)"
    mean, lower, upper = mean_and_ends(eta(fits.linear(), at(arm=[AWKWARD, "a"], dose=MEDIAN_DOSE)))
    assert_allclose(bars(the(ax, "curve"))[0], mean)
    assert_allclose(boxes(drawn(ax, "mean")), [[0, 1], lower, upper], atol=1e-12)
    x, y = points(the(ax, "rows"))
    assert_allclose(x, D.arm == "a", atol=0.25)
    assert_allclose(y, D.y + (MEDIAN_DOSE - D.dose) * draws(fits.linear(), "dose").mean())


def test_a_probability_has_one_band_and_its_labels_are_only_jittered():
    figure = fits.logistic().plot("curve")
    x, centre = the(figure, "curve").get_data()
    mean, lower, upper = mean_and_ends(expit(eta(fits.logistic(), at(x=x))))
    assert_allclose(centre, mean)
    assert_allclose(band(the(figure, "mean"))[1:], [lower, upper], atol=1e-6)
    assert not drawn(figure, "outcome")
    _, y = points(the(figure, "rows"))
    assert_allclose(y, np.where(D.ill == "yes", 1.02, -0.02), atol=0.02)
    assert "probability of ill = yes (points jittered)" in words(figure)


def test_counts_are_rescaled_to_the_held_arm():
    fit = fits.poisson()
    figure = fit.plot("curve")
    x, centre = the(figure, "curve").get_data()
    assert_allclose(centre, np.exp(eta(fit, at(x=x))).mean(axis=1))
    # The points are moved by 400 of the draws, which may be correlated.
    log_ratio = draws(fit, "arm[T.a]")
    rescaled = D.visits * np.exp((D.arm != "a") * log_ratio.mean())
    assert_allclose(points(the(figure, "rows"))[1], rescaled, rtol=4 * log_ratio.std() / 10)


def test_a_curve_in_original_units_and_its_points():
    fit = fits.logged()
    figure = fit.plot("curve", variable="x", scale="original")
    x, centre = the(figure, "curve").get_data()
    assert_allclose(centre, fit.predict(at(x=x, month=4), scale="original")["mean"])
    change = fit.predict(D.assign(arm="a", month=4))["mean"] - fit.predict(D)["mean"]
    assert_allclose(points(the(figure, "rows"))[1], D.cost * np.exp(change))
    assert "cost (points adjusted for other predictors)" in words(figure)


def test_points_of_a_model_of_zeros_stay_where_they_are():
    rows = D.assign(cost=D.cost * D.fell)
    fit = fits.sample(bl.gamma("cost ~ x + arm", rows, hurdle="~ x + arm"))
    assert_allclose(points(the(fit.plot("curve"), "rows"))[1], rows.cost)


def test_each_value_of_by_has_its_curve_its_band_and_its_rows_in_one_colour():
    figure = fits.linear().plot("curve", by="arm")
    assert legend(figure) == [f"arm = {AWKWARD}", "arm = a"]
    series = (drawn(figure, gid) for gid in ("curve", "mean", "rows"))
    for (arm, rows), line, filled, dots in zip(D.groupby("arm"), *series, strict=True):
        x, centre = line.get_data()
        expected = mean_and_ends(eta(fits.linear(), at(dose=x, arm=arm)))
        assert_allclose([centre, *band(filled)[1:]], expected)
        assert_allclose(points(dots), [rows.dose, rows.y])
        assert_allclose(dots.get_facecolor()[0, :3], filled.get_facecolor()[0, :3])


def test_by_a_number_there_are_marks_at_three_of_its_quantiles():
    figure = fits.linear().plot("curve", variable="arm", by="dose")
    doses = np.quantile(D.dose, [0.1, 0.5, 0.9], method="nearest")
    assert legend(figure) == [f"dose = {dose:.6g}" for dose in doses]
    for dose, marks, ends in zip(doses, drawn(figure, "curve"), drawn(figure, "mean"), strict=True):
        expected = mean_and_ends(eta(fits.linear(), at(arm=[AWKWARD, "a"], dose=dose)))
        assert_allclose([marks.get_ydata(), *bars(ends)[1:]], expected)
        assert_allclose(marks.get_xdata(), [0, 1], atol=0.3)
    assert not drawn(figure, "rows")


def test_values_that_agree_in_six_digits_keep_their_own_names():
    values = [2020001.5, 2020002.5, 2020003.5]
    fit = fits.sample(bl.linear("y ~ x + z", D.assign(z=np.resize(values, fits.N))), "exact")
    assert legend(fit.plot("curve", by="z")) == [f"z = {value}" for value in values]


def test_each_level_of_a_response_has_a_curve_or_with_by_a_panel():
    fit = fits.ordinal()
    together, apart = fit.plot("curve"), fit.plot("curve", by="arm")
    x = drawn(together, "curve")[0].get_xdata()
    expected = {
        arm: fit.predict(at(x=x, arm=arm))["mean"].unstack().T.values for arm in (AWKWARD, "a")
    }
    assert legend(together) == ["0", "1", "2"]
    assert_allclose([line.get_ydata() for line in drawn(together, "curve")], expected["a"])
    for level, ax in enumerate(apart.axes):
        assert ax.get_title() == f"grade = {level}"
        curves = [line.get_ydata() for line in drawn(ax, "curve")]
        assert_allclose(curves, [by_level[level] for by_level in expected.values()])


def test_a_survival_curve_is_the_chance_of_reaching_a_time():
    fit = fits.lognormal()
    figure = fit.plot("curve", time=25)
    x, centre = the(figure, "curve").get_data()
    surviving = stats.norm.sf(np.log(25), eta(fit, at(x=x)), draws(fit, "sigma"))
    assert_allclose(centre, surviving.mean(axis=1))
    assert not drawn(figure, "rows") and "surviving to 25" in words(figure)
    assert f"surviving to {int(D.time[D.died].median())}" in words(fit.plot("curve"))


def test_group_effects_are_taken_out_of_the_points_unless_the_curve_is_the_populations():
    fit = fits.grouped()
    intercepts, slopes = fits.effects(fit).mean(axis=2)[D.site].T
    _, y = points(the(fit.plot("curve"), "rows"))
    assert_allclose(y, D.score - intercepts - slopes * D.x, atol=1e-6)
    figure = fit.plot("curve", groups="population")
    assert_allclose(points(the(figure, "rows"))[1], D.score)
    _, lower, upper = band(the(figure, "outcome"))
    assert (np.diff(upper) > 0).all()  # It is of one new level all along, so it is smooth.
    assert (upper - lower).min() > 2 * 1.645 * draws(fit, "sd(Intercept|site)").mean()
    with pytest.raises(bl.InputError, match="no level of site to include"):
        fit.plot("curve", groups="include")


def test_by_a_group_the_first_levels_have_their_own_lines():
    fit = fits.grouped()
    figure = fit.plot("curve", by="site")
    assert legend(figure) == [f"site = {site}" for site in range(8)]
    common = [draws(fit, name).mean() for name in ("Intercept", "x")]
    lines = [np.polyfit(*line.get_data(), 1)[::-1] for line in drawn(figure, "curve")]
    assert_allclose(lines, common + fits.effects(fit).mean(axis=2)[:8], atol=1e-6)
    assert "The first 8 of 12 levels" in words(figure)


def test_a_populations_curve_is_the_median_of_an_average_over_its_levels():
    fit = fits.grouped_logistic()
    x, centre = the(fit.plot("curve", groups="population"), "curve").get_xydata()[::17].T
    z, weights = np.polynomial.hermite_e.hermegauss(60)
    effects = np.outer(draws(fit, "sd(Intercept|site)"), z)
    average = np.average(expit(eta(fit, at(x=x))[..., None] + effects), -1, weights)
    assert_allclose(centre, np.median(average, axis=1), atol=1e-4)


def test_proportions_are_moved_on_the_scale_of_their_log_odds():
    model = bl.beta("share ~ x + arm", D.assign(share=expit(D.score)))
    fit = fits.with_draws(
        model, np.broadcast_to([0, 1, 0.5], (2, 9, 3)), {"precision": np.ones((2, 9))}
    )
    _, y = points(the(fit.plot("curve"), "rows"))
    assert_allclose(y, expit(D.score + 0.5 * (D.arm != "a")))


def test_along_labels_each_value_of_by_has_its_rows_around_its_own_marks():
    figure = fits.logged().plot("curve", variable="month", by="arm", adjust=False)
    series = zip(D.groupby("arm"), drawn(figure, "curve"), drawn(figure, "rows"), strict=True)
    for (_, rows), marks, dots in series:
        x, y = points(dots)
        assert_allclose(x, marks.get_xdata()[np.searchsorted([2, 4, 8], rows.month)], atol=0.125)
        assert_allclose(y, np.log(rows.cost))


def test_a_number_that_makes_levels_is_predicted_only_at_values_that_occur():
    fit = fits.sample(bl.linear("y ~ C(site % 3)", D), "exact")
    x, centre = the(fit.plot("curve"), "curve").get_data()
    assert list(x) == list(range(12))
    assert_allclose(centre, np.tile(centre[:3], 4))


@pytest.mark.parametrize(
    ("right", "scale"),
    [
        ("log(cost)", "log"),
        ("arm * log10(cost / 2) + I(log(cost) ** 2)", "log"),
        ("log1p(cost)", "symlog"),
        ("log(cost + 0.5)", "symlog"),
        ("cost + log(cost)", "linear"),
        ("log(100 - cost)", "linear"),
        ("log(cost + 100)", "linear"),
    ],
)
def test_a_column_that_is_read_only_by_its_logarithm_has_a_logarithmic_axis(right, scale):
    fit = fits.sample(bl.linear(f"y ~ {right}", D), "exact")
    (ax,) = fit.plot("curve", variable="cost").axes
    assert ax.get_xscale() == scale and ("logarithmic" in ax.get_xlabel()) == (scale != "linear")
    x, centre = the(ax, "curve").get_data()
    assert (x[0], x[-1]) == (D.cost.min(), D.cost.max())
    assert_allclose(centre, fit.predict(at(cost=x))["mean"])
    along_axis = ax.xaxis.get_transform().transform(x)
    assert np.diff(along_axis).max() < np.ptp(along_axis) / 50


def test_a_dose_of_0_has_its_place_before_the_logarithmic_axis():
    doses = np.repeat([0, 0.01, 0.1, 1, 10, 100], 2)
    rows = {"dose": doses, "y": 1 / (1 + doses) + np.resize([-0.1, 0.1], 12)}
    model = bl.nonlinear(
        "y ~ 1 / (1 + exp(log(dose) - mid))",
        rows,
        parameters={"mid": "~ 1"},
        prior={"mid": bl.Normal(0, 1)},
        sigma=0.1,
    )
    (ax,) = fits.with_draws(model, np.zeros((2, 9, 1))).plot("curve").axes
    assert ax.get_xlabel() == "dose (logarithmic axis above 0.01)" and not overlapping(ax.xaxis)
    assert list(ticks(ax.xaxis).values())[:6] == ["0", "0.01", "0.1", "1", "10", "100"]
    assert ax.get_xlim()[0] < 0 and list(points(the(ax, "rows"))[0]) == list(doses)
    x, centre = the(ax, "curve").get_data()
    assert x[0] == 0
    assert_allclose(centre, 1 / (1 + x))


def test_two_dates_are_named_as_dates():
    fit = fits.sample(bl.linear("y ~ day", D[D.month < 8]), "exact")
    assert ticks(fit.plot("curve").axes[0].xaxis) == {0: "2020-03-01", 1: "2020-04-30"}
