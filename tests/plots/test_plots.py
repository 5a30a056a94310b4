import io
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.inference.draws import Draws
from bayes_linear.plots.kinds import KINDS

HOSTILE = r"$\nocommand$ <b>"
BY_TERM = ["trace", "rank", "crosscheck", "prior_posterior"]
NEED_ROWS = ["curve", "residuals", "predictive", "pareto_k"]


def exact(model, draws=500):
    return model.sample(draws, seed=1, sampler="exact")


def with_draws(model, beta, scales=None, stats=None):
    """A fit of given draws, so that a plot is tested without compiling a sampler."""
    idata = Draws(beta, scales or {}, stats or {}).to_idata(model.terms, {})
    return bl.Fit(model, idata, "nuts", 0)


def texts(figure):
    """Everything written on the figure, as a reader sees it."""
    found = (text.get_text() for text in figure.findobj(Text))
    return " | ".join(" ".join(text.replace(r"\$", "$").split()) for text in found)


def drawn(figure, gid):
    return figure.findobj(lambda artist: artist.get_gid() == gid)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(5, 100, 200), "g": rng.choice(["a", HOSTILE], 200)})
    frame["y"] = 0.02 * frame["x"] + 3 * (frame["g"] == "a") + rng.normal(size=200)
    return frame.set_axis([f"${k}$" for k in range(200)])


@pytest.fixture(scope="module")
def linear(table):
    return exact(bl.linear("y ~ x + g", table))


@pytest.fixture(scope="module")
def logistic():
    rng = np.random.default_rng(1)
    x = rng.normal(size=1500)
    frame = pd.DataFrame({"x": x, "y": np.where(rng.random(1500) < special.expit(x), HOSTILE, "n")})
    return bl.logistic("y ~ x", frame, event=HOSTILE).sample(400, seed=1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["linear", "logistic"])
def test_every_kind_renders_outside_pyplot_or_says_what_to_use(request, name, kind):
    fit, before = request.getfixturevalue(name), plt.get_fignums()
    if kind in ("caterpillar", "shrinkage", "smooths"):
        with pytest.raises(bl.InputError, match=r"needs a (group-level )?term"):
            fit.plot(kind)
        return
    if kind == "forest":
        with pytest.raises(bl.InputError, match="estimates with their standard errors"):
            fit.plot(kind)
        return
    if (name, kind) == ("linear", "roc"):
        with pytest.raises(bl.InputError, match="for logistic models"):
            fit.plot(kind)
        return
    if kind in ("rootogram", "survival") or (
        name == "linear" and kind in ("energy", "calibration")
    ):
        with pytest.raises(bl.InputError, match=r'[Uu]se "(trace|predictive)"'):
            fit.plot(kind)
        return
    figure = fit.plot(kind)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert all(ax.has_data() for ax in figure.axes if ax.get_visible())
    assert plt.get_fignums() == before
    one = {"pairs": fit.model.terms[:2]} | dict.fromkeys(BY_TERM, "x")
    beside, ax = (theirs := Figure()).subplots(1, 2)
    assert fit.plot(kind, ax=ax, **({"terms": one[kind]} if kind in one else {})) is theirs
    assert ax.has_data() and not beside.has_data() and theirs.axes == [beside, ax]
    assert not (theirs.legends or theirs.texts)
    if kind in BY_TERM:
        with pytest.raises(bl.InputError, match=r"one panel, and this has \d. Choose one"):
            fit.plot(kind, ax=ax)


@pytest.mark.parametrize("kind", ["coefficients", "pairs", "trace", "crosscheck", "curve"])
def test_names_are_not_read_as_formulas(table, kind):
    fit = exact(bl.linear(table[["x"]].set_axis([HOSTILE], axis=1), table["y"].rename(HOSTILE * 2)))
    figure = fit.plot(kind)
    figure.savefig(io.BytesIO(), dpi=30)  # as a formula, the name would be a syntax error
    assert HOSTILE in texts(figure)


def test_coefficients_are_those_of_the_summary_beside_their_own_names(linear):
    terms = ["sigma", "x", "Intercept"]
    ax = linear.plot(terms=terms, interval=0.8, standardise=False).axes[0]
    names = {tick.get_position()[1]: tick.get_text() for tick in ax.get_yticklabels()}
    summary = linear.summary(0.8)
    assert list(names.values()) == terms
    wanted = summary.loc[terms]
    assert_allclose(drawn(ax, "estimates")[0].get_offsets(), np.c_[wanted["mean"], list(names)])
    ends = np.array(drawn(ax, "intervals")[0].get_segments())[..., 0]
    assert_allclose(ends, wanted[["lower", "upper"]])


def test_unlike_scales_are_standardised_and_the_axis_says_so(linear, table):
    ax = linear.plot().axes[0]
    assert "for one sd" in ax.get_xlabel()
    wanted = linear.summary().loc["x", "mean"] * table["x"].std()
    assert drawn(ax, "estimates")[0].get_offsets()[0, 0] == pytest.approx(wanted)
    assert float(drawn(ax, "printed")[0].get_text()) == pytest.approx(wanted, abs=0.005)
    assert linear.plot(terms="x").axes[0].get_xlabel() == "coefficient"


@pytest.mark.slow
def test_many_terms_stay_legible_and_any_left_out_are_counted():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(150, 70)) * np.logspace(-6, 6, 70)
    fit = exact(bl.linear(X, rng.normal(size=150)))
    figure = fit.plot()
    figure.draw_without_rendering()
    boxes = [tick.get_window_extent() for tick in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 70
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    panels = fit.plot("prior_posterior")  # more than ArviZ's own limit of 40
    assert [ax.get_title() for ax in panels.axes[-2:]] == ["x63", "sigma"]
    assert "66 of 72 parameters" in texts(panels)


def test_pairs_choose_the_correlated_terms():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(100, 12))
    X[:, 11] = X[:, 7] + 0.1 * X[:, 11]
    figure = exact(bl.linear(X, rng.normal(size=100))).plot("pairs")
    assert {"x7", "x11"} <= set(texts(figure).split(" | "))


def test_crosscheck_densities_are_the_textbook_ones_under_flat_priors(table):
    flat = {"prior": bl.Flat(), "intercept": bl.Flat(), "sigma": bl.Flat()}
    figure = exact(bl.linear("y ~ x", table, **flat)).plot("crosscheck", terms=["x", "sigma"])
    line = stats.linregress(table["x"], table["y"])
    squares = ((table["y"] - line.intercept - line.slope * table["x"]) ** 2).sum()
    (x, slope), (s, sigma) = (curve.get_data() for curve in drawn(figure, "exact"))
    student = stats.t(197, line.slope, line.stderr * np.sqrt(198 / 197))
    np.testing.assert_allclose(slope, student.pdf(x), rtol=1e-6)
    wanted = stats.invgamma(197 / 2, scale=squares / 2).pdf(s**2) * 2 * s
    np.testing.assert_allclose(sigma, wanted, rtol=1e-3)
    for solver in ("closed form", "find_MAP"):
        marks = [mark.get_xdata()[0] for mark in drawn(figure, solver)]
        np.testing.assert_allclose(marks, [line.slope, np.sqrt(squares / 200)], rtol=1e-6)


def test_crosscheck_says_what_it_lacks(logistic, table):
    figure = logistic.plot("crosscheck")
    assert "no exact density" in texts(figure) and not drawn(figure, "exact")
    assert len(drawn(figure, "find_MAP")) == 2
    draws = np.random.default_rng(0).normal(size=(2, 100, 3))
    horseshoe = with_draws(bl.linear("y ~ x + g", table, prior=bl.Horseshoe(), sigma=1), draws)
    figure = horseshoe.plot("crosscheck")
    assert "No mode is marked" in texts(figure) and not drawn(figure, "closed form")


def test_priors_are_drawn_on_the_scale_they_are_written_on(table):
    model = bl.linear("y ~ x", table, prior=bl.Flat(), intercept=bl.Normal(1, 2))
    figure = exact(model).plot("prior_posterior", terms=["Intercept", "x"])
    ((x, density),) = (curve.get_data() for curve in drawn(figure, "prior"))
    np.testing.assert_allclose(density, stats.norm(1, 2).pdf(x))
    assert x.mean() == pytest.approx(table["y"].mean(), abs=0.1)
    assert "flat prior" in texts(figure)


def test_the_horseshoe_density_matches_its_draws(table):
    model = bl.linear("y ~ x + g", table, prior=bl.Horseshoe(), sigma=2)
    rng = np.random.default_rng(0)
    fit = with_draws(model, rng.uniform(2, 4, (2, 100, 3)))
    x, density = drawn(fit.plot("prior_posterior", terms=model.terms[2]), "prior")[0].get_data()
    slopes = model._problem.terms[-1].draw(rng, 200_000, {"sigma": 2.0})[:, 1]
    share = np.mean((x[0] < slopes) & (slopes < x[-1]))
    # An average over 4000 scales errs less than a count of 4000 draws would.
    assert np.trapezoid(density, x) == pytest.approx(share, abs=4 * np.sqrt(share / 4000))


def test_the_curve_is_the_prediction_at_typical_values(linear, table):
    figure = linear.plot("curve", variable="x")
    x, mean = drawn(figure, "curve")[0].get_data()
    wanted = linear.predict(pd.DataFrame({"x": x, "g": table["g"].mode()[0]}))
    np.testing.assert_allclose(mean, wanted["mean"])
    band = drawn(figure, "outcome")[0].get_paths()[0]
    inside = band.contains_points(drawn(figure, "rows")[0].get_offsets())
    assert inside.mean() == pytest.approx(0.9, abs=3 * np.sqrt(0.09 / 200))
    raw = drawn(linear.plot("curve", variable="x", adjust=False), "rows")[0]
    np.testing.assert_allclose(raw.get_offsets(), table[["x", "y"]])


def test_curves_by_a_number_are_at_its_quantiles_and_named_in_few_digits(table):
    table = table.assign(z=np.sin(np.arange(200)))
    fit = exact(bl.linear("y ~ x * z", table))
    figure = fit.plot("curve", variable="x", by="z")
    values = np.quantile(table["z"], [0.1, 0.5, 0.9], method="nearest")
    for line, z in zip(drawn(figure, "curve"), values, strict=True):
        x, mean = line.get_data()
        assert_allclose(mean, fit.predict(pd.DataFrame({"x": x, "z": z}))["mean"])
        assert f"z = {z:.6g}" in texts(figure)


def test_values_that_agree_in_six_digits_keep_their_own_curves_and_names(table):
    values = [2020001.5, 2020002.5, 2020003.5]
    table = table.assign(z=np.resize(values, 200), time=np.exp(table["y"] / 5))
    line = exact(bl.linear("y ~ x + z", table))
    times = bl.survival("time ~ z", table, distribution="lognormal").sample(seed=1, sampler="tall")
    for figure in (line.plot("curve", variable="x", by="z"), times.plot("survival", by="z")):
        assert len(drawn(figure, "curve")) == 3
        assert all(f"z = {value}" in texts(figure) for value in values)


def test_close_thirds_keep_their_own_curves_and_close_times_their_own_statistics(table):
    rows = table.assign(z=51.5 + np.arange(200) / 1e5, time=1000 + np.sin(np.arange(200)) ** 2)
    rows["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(200) * 7 % 200, "D")
    fit = bl.survival("time ~ z + day", rows, distribution="lognormal")
    fit = fit.sample(seed=1, sampler="tall")
    assert len(drawn(fit.plot("survival", by="z"), "curve")) == 3
    assert "day 2020-01-01 to 2020-03-07" in texts(fit.plot("survival", by="day"))
    assert fit.predictive_check().index.str.startswith("survival, at").sum() == 3


def test_each_levels_calibration_is_its_table(table):
    model = bl.ordinal("y ~ x", table.assign(y=np.digitize(table["y"], [0, 3])))
    fit = model.sample(500, seed=1, sampler="tall")
    panels = fit.plot("calibration").axes
    for ax, (_, own) in zip(panels, fit.calibration(8).groupby(level=0), strict=True):
        assert_allclose(ax.collections[0].get_offsets(), own[["predicted", "observed"]])


def test_the_curve_of_a_category_has_a_step_for_each_level(linear, table):
    figure = linear.plot("curve", variable="g")
    levels = [tick.get_text().replace(r"\$", "$") for tick in figure.axes[0].get_xticklabels()]
    rows = pd.DataFrame({"g": levels, "x": table["x"].quantile(0.5, interpolation="lower")})
    steps = [segment[0, 1] for segment in drawn(figure, "curve")[0].get_segments()]
    np.testing.assert_allclose(steps, linear.predict(rows)["mean"])


def test_a_tall_array_model_with_an_offset_shows_a_sample_and_says_so():
    rng = np.random.default_rng(4)
    X, offset = rng.normal(size=(50_000, 2)), rng.normal(0, 50, 50_000)
    fit = exact(bl.linear(X, 2 * X[:, 1] + offset + rng.normal(size=50_000), offset=offset))
    for kind, slope in (("curve", 2), ("residuals", 0)):
        figure = fit.plot(kind, variable="x1")
        line = stats.linregress(*drawn(figure, "rows")[0].get_offsets().T)
        assert line.slope == pytest.approx(slope, abs=4 / np.sqrt(4000))
        assert "A random 4,000 of 50,000 rows" in texts(figure)


def test_binned_residuals_and_calibration_expose_a_wrong_model(logistic):
    wrong = with_draws(logistic.model, 3 * logistic.idata["posterior"]["beta"].values)

    def outside(fit):
        return sum(len(p.get_offsets()) for p in drawn(fit.plot("residuals"), "outside"))

    def miss(fit):
        predicted, observed = drawn(fit.plot("calibration"), "observed")[0].get_data()
        return np.abs(predicted - observed).mean()

    assert outside(logistic) <= stats.binom.ppf(0.999, 19, 0.05) < outside(wrong)
    assert miss(wrong) > 3 * miss(logistic)


def test_binned_residuals_count_weights_as_copies(logistic):
    frame = pd.DataFrame({"x": np.repeat(np.arange(6.0), 2), "y": [0, 1] * 6, "w": range(10, 22)})
    models = (
        bl.logistic("y ~ x", frame, weights="w"),
        bl.logistic("y ~ x", frame.loc[frame.index.repeat(frame["w"])]),
    )
    beta = logistic.idata["posterior"]["beta"].values
    bins = [drawn(with_draws(m, beta).plot("residuals", variable="x"), "bins")[0] for m in models]
    np.testing.assert_allclose(*(points.get_offsets() for points in bins))


def test_a_stray_chain_leaves_the_rank_band_and_divergences_are_marked(linear):
    beta = np.random.default_rng(5).normal(size=(4, 300, 3))
    beta[0, :, 1] += 1
    diverging = np.arange(1200).reshape(4, 300) % 100 == 0
    fit = with_draws(linear.model, beta, stats={"diverging": diverging})
    sound, stray = fit.plot("rank", terms=["Intercept", "x"]).axes
    band = sound.collections[0].get_paths()[0].vertices[:, 1].max()
    furthest = [max(np.abs(line.get_ydata()).max() for line in ax.lines) for ax in (sound, stray)]
    assert furthest[0] < band < furthest[1]
    for kind in ("trace", "pairs"):
        figure = fit.plot(kind, terms=["Intercept", "x"])
        marks = [np.isfinite(c.get_offsets()).all(axis=1).sum() for c in figure.axes[0].collections]
        assert "divergence" in texts(figure)
        assert sum(marks) == 12 + 1200 * (kind == "pairs")


def test_an_influential_row_is_named_by_its_index(table):
    spoiled = table.copy()
    spoiled.loc["$17$", ["x", "y"]] = 5000, -50
    words = texts(exact(bl.linear("y ~ x", spoiled)).plot("pareto_k"))
    assert "$17$" in words and "1 of 200 rows" in words


def test_a_fit_without_rows_asks_for_them_only_where_needed(linear, table):
    model = replace(linear.model, _problem=replace(linear.model._problem, rows=None))
    fit = replace(linear, model=model)
    assert drawn(fit.plot("crosscheck", terms="x"), "find_MAP")
    for kind in NEED_ROWS:
        with pytest.raises(bl.InputError, match="needs the training rows"):
            fit.plot(kind)
    assert len(drawn(fit.plot("residuals", data=table), "rows")[0].get_offsets()) == 200


def test_a_normal_mean_of_no_values_has_its_prior_for_a_posterior():
    fit = exact(bl.normal_mean([], mu0=3, sigma0=2, sigma=1))
    x, density = drawn(fit.plot("crosscheck"), "exact")[0].get_data()
    np.testing.assert_allclose(density, stats.norm(3, 2).pdf(x))
    assert "mu" in texts(fit.plot())
    for kind in [*NEED_ROWS, "pairs"]:
        with pytest.raises(bl.InputError, match=r"no rows|no predictor|2 to 10"):
            fit.plot(kind)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("tree", {}, "Choose from coefficients, means"),
        (
            "trace",
            {"variable": "x"},
            "It takes terms, ax. variable= is for effects, curve, residuals",
        ),
        ("predictive", {"colour": "red"}, "It takes ax"),
        ("trace", {"terms": ["sigm"]}, "Did you mean 'sigma'"),
        ("trace", {"terms": []}, "terms is empty"),
        ("trace", {"terms": 3}, "no parameter 3"),
        ("curve", {"variable": "y"}, "Choose from x, g"),
        ("curve", {"interval": 90}, "between 0 and 1"),
        ("coefficients", {"standardise": "no"}, "True, False or None"),
    ],
)
def test_bad_options_say_what_to_use(linear, kind, options, message):
    with pytest.raises(bl.InputError, match=message):
        linear.plot(kind, **options)
