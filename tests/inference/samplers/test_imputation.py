"""missing="impute", against a Gibbs sampler written out by hand, and on awkward columns."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats as az
from pandas.testing import assert_frame_equal
from scipy import special

import bayes_linear as bl
from tests.inference.samplers.harness import LIMIT

TRUTH = [0, 1, -0.5, 0.8]  # of 1, x, z and x·z
FEW = {"draws": 100, "chains": 2, "seed": 1}
too_few_draws = pytest.mark.filterwarnings("ignore:The draws should not be trusted")


@cache
def rows():
    """x is missing far more often where y is high."""
    rng, n = np.random.default_rng(0), 600
    z = rng.normal(size=n)
    x = 0.6 * z + 0.8 * rng.normal(size=n)
    y = np.column_stack([np.ones(n), x, z, x * z]) @ TRUTH + rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "y": y}).assign(
        x=lambda d: d["x"].mask(rng.random(n) < special.expit(1.5 * (y - 1)))
    )


@cache
def product():
    return bl.linear("y ~ x * z", rows(), missing="impute").sample(seed=1)


@cache
def gibbs():
    """β's draws, with flat priors. Given all else, a missing x is normal."""
    rng = np.random.default_rng(1)
    z, y, gap = rows()["z"].to_numpy(), rows()["y"].to_numpy(), rows()["x"].isna().to_numpy()
    x, ones = rows()["x"].fillna(0).to_numpy(copy=True), np.ones(len(z))

    def regression(X, y):
        estimate, squares, *_ = np.linalg.lstsq(X, y)
        variance = squares[0] / rng.chisquare(len(y) - X.shape[1])
        return rng.multivariate_normal(estimate, variance * np.linalg.inv(X.T @ X)), variance

    draws = []
    for _ in range(6000):
        b, noise = regression(np.column_stack([ones, x, z, x * z]), y)
        a, spread = regression(np.column_stack([ones, z]), x)
        slope = b[1] + b[3] * z
        precision = 1 / spread + slope**2 / noise
        mean = ((a[0] + a[1] * z) / spread + slope * (y - b[0] - b[2] * z) / noise) / precision
        x[gap] = rng.normal(mean, precision**-0.5)[gap]
        draws.append(b)
    return np.array(draws[200:]).T


def test_the_draws_are_those_of_the_joint_model():
    ours, theirs = product().summary()[:4], gibbs()
    worth = 1 / (1 / ours["ess_bulk"] + 1 / az.ess(theirs[:, None]))
    assert (abs(ours["mean"] - theirs.mean(axis=1)) < LIMIT * ours["sd"] / np.sqrt(worth)).all()
    assert (abs(ours["sd"] / theirs.std(axis=1) - 1) < LIMIT / np.sqrt(2 * worth)).all()
    assert product().diagnostics.ok


def test_it_finds_the_truth_where_the_complete_rows_do_not():
    dropped = bl.linear("y ~ x * z", rows(), missing="drop").sample(seed=1, sampler="exact")
    ours, biased = (fit.summary()[:4] for fit in (product(), dropped))
    assert (abs(ours["mean"] - TRUTH) / ours["sd"]).max() < 3
    assert (abs(biased["mean"] - TRUTH) / biased["sd"]).max() > 5


def test_the_default_names_the_choice():
    with pytest.raises(bl.InputError, match='missing="impute"'):
        bl.linear("y ~ x * z", rows())


def test_the_fit_says_what_it_assumes_and_what_is_checked():
    text = " ".join(str(product()).split())
    assert f"{rows()['x'].isna().sum()} of x" in text and "due to missing" in text
    assert product().check().ok and "imputes x is not checked" in product().check().verdict


def test_the_tables_keep_what_was_seen_and_differ_in_the_gaps():
    first, second = product().imputations(2)
    seen = rows()["x"].notna()
    assert_frame_equal(first[seen], rows()[seen], check_like=True)
    assert (first["x"] != second["x"])[~seen].mean() > 0.95
    with pytest.raises(bl.InputError, match="keeps 100"):
        product().imputations(101)


def test_a_prediction_averages_over_what_a_gap_could_be():
    """At z = 1, x is N(0.6, 0.8²) and its slope is 1.8."""
    new = pd.DataFrame({"x": [np.nan, 0.6, np.nan], "z": [1, 1, -1.25]})
    gap, whole, harmless = (row for _, row in product().predict(new).iterrows())
    assert gap["mean"] == pytest.approx(whole["mean"], abs=0.25)
    assert gap["sd"] == pytest.approx(np.hypot(1, 1.8 * 0.8), rel=0.12)
    assert harmless["sd"] == pytest.approx(whole["sd"], rel=0.08)
    draws = product().predict_draws(new, seed=0).to_numpy().reshape(-1, 3)
    assert draws.std(axis=0) == pytest.approx([gap["sd"], whole["sd"], harmless["sd"]], rel=0.06)
    assert_frame_equal(product().predict(new[:1]), product().predict(new)[:1])


def test_a_saved_fit_keeps_its_tables(tmp_path):
    product().save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert str(loaded) == str(product())
    assert_frame_equal(loaded.predict(rows()[:20]), product().predict(rows()[:20]))
    assert_frame_equal(loaded.imputations(3, data=rows())[1], product().imputations(3)[1])
    assert_frame_equal(loaded.effects("x", data=rows()), product().effects("x"))


def test_the_plot_shows_that_the_missing_values_are_higher():
    lines = product().plot("imputations").axes[0].lines
    medians = {x.get_gid(): np.median(x.get_xdata()[1:]) for x in lines}
    assert medians["imputed"] > medians["seen"] + 0.3


@pytest.mark.parametrize(
    "call",
    [
        bl.Fit.loo,
        bl.Fit.to_arviz,
        lambda fit: fit.model.closed_form(),
        lambda fit: fit.model.to_pymc(),
        lambda fit: fit.model.update(rows()),
        lambda fit: fit.model.sample(sampler="exact"),
    ],
)
def test_what_needs_complete_rows_is_refused(call):
    with pytest.raises(bl.InputError, match=r"missing|complete rows"):
        call(product())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + nothing", {}, "no value in any row"),
        ("y ~ z + (1 | x)", {}, "cannot be imputed"),
        ("y ~ x", {"weights": "count"}, "takes no weights"),
        ("y ~ x", {"cluster": "count"}, "impute"),
        ("y ~ x", {"quantile": 0.5}, "impute"),
    ],
)
def test_what_cannot_be_imputed_is_refused(formula, options, message):
    d = rows().assign(nothing=np.nan, count=1 + rows().index % 20)
    with pytest.raises(bl.InputError, match=message):
        bl.linear(formula, d, missing="impute", **options)


@cache
def mixed():
    rng, n = np.random.default_rng(0), 200
    g = np.arange(n) % 20
    d = pd.DataFrame({"g": g, "x": rng.normal(size=n), "dose": rng.lognormal(size=n)})
    d["colour"] = rng.choice(["red", "green", "blue"], n)
    d["visits"], d["size"] = rng.poisson(6, n), rng.normal(size=20)[g]
    eta = d["x"] + np.log(d["dose"]) + (d["colour"] == "red") + d["size"]
    d["y"] = eta + rng.normal(size=n)
    d["rank"], d["amount"] = np.digitize(d["y"], [-1, 1]), np.exp(d["y"] / 3)
    gaps = ["x", "dose", "colour", "visits", "size"]
    return d.assign(**{name: d[name].mask(rng.random(n) < 0.15) for name in gaps})


@too_few_draws
def test_values_keep_to_what_their_column_can_hold():
    d = mixed()
    formula = "y ~ bs(x, df=4) + log(dose) + colour + visits + size + (1 | g)"
    for table in bl.linear(formula, d, missing="impute").sample(**FEW).imputations(5):
        assert table["x"].between(d["x"].min() - 0.01, d["x"].max() + 0.01).all()
        assert (table["dose"] > 0).all() and (table["visits"] >= 0).all()
        assert (table["visits"] % 1 == 0).all() and set(table["colour"]) == {"red", "green", "blue"}
        assert (table.groupby("g", observed=True)["size"].nunique() == 1).all()


@too_few_draws
@pytest.mark.slow_for("ordinal|multinomial|smooth|zeros|gamma|survival")
@pytest.mark.parametrize(
    ("family", "formula", "options"),
    [
        pytest.param(bl.logistic, "I(y > 0) ~ x + colour", {}, id="logistic"),
        pytest.param(bl.ordinal, "rank ~ x + colour", {}, id="ordinal"),
        pytest.param(bl.multinomial, "rank ~ x + colour", {}, id="multinomial"),
        pytest.param(bl.poisson, "rank ~ x + colour", {"hurdle": "~ x"}, id="zeros"),
        pytest.param(bl.gamma, "amount ~ x + colour", {}, id="gamma"),
        pytest.param(bl.survival, "amount ~ x + colour", {}, id="survival"),
        pytest.param(bl.linear, "y ~ s(x) + colour", {"sigma": "~ x"}, id="smooth"),
    ],
)
def test_in_each_family_the_values_follow_the_response(family, formula, options):
    """The stand-ins that a model is built with know nothing of it."""
    d = mixed().assign(x=lambda d: (d["y"] + np.sin(d.index)).mask(d["x"].isna()))
    tables = family(formula, d, missing="impute", **options).sample(**FEW).imputations(10)
    average = pd.concat([table["x"] for table in tables], axis=1).mean(axis=1)
    assert average[d["x"].isna()].corr(d["y"]) > 0.6


@pytest.mark.slow
def test_a_column_that_is_nearly_all_missing_gives_a_wide_posterior():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.normal(size=300)}).assign(
        y=lambda d: d["x"] / 2 + rng.normal(size=300)
    )
    fit = bl.linear("y ~ x", d.assign(x=d["x"][:30]), missing="impute").sample(seed=1)
    slope = fit.summary().loc["x"]
    assert fit.diagnostics.ok and slope["sd"] > 2 / np.sqrt(300)
    assert abs(slope["mean"] - 0.5) < 3 * slope["sd"]


def test_with_no_gaps_the_fit_is_the_plain_one_and_still_predicts_a_gap():
    whole = rows().dropna()
    fit, plain = (
        bl.linear("y ~ x + z", whole, missing=missing).sample(seed=1, sampler="exact")
        for missing in ("impute", "raise")
    )
    assert_frame_equal(fit.summary(), plain.summary())
    assert fit.predict({"x": [np.nan], "z": [0.0]}).notna().all(axis=None)


@too_few_draws
def test_arrays_serve_and_a_row_with_no_response_is_left_out():
    y = rows()["y"].mask(rows().index < 7)
    model = bl.linear(rows()[["x", "z"]].to_numpy(), y.to_numpy(), missing="impute")
    assert (model.rows, model.dropped) == (593, 7)
    assert model.sample(**FEW).summary()["mean"].iloc[1] > 0.5
