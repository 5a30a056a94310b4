"""Ordered levels, several classes and varying noise, through the whole workflow."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.cli import main
from bayes_linear.sklearn import BayesianLogisticRegression
from tests.cases import FLAT_COEFFICIENTS as FLAT
from tests.groups import DATA
from tests.inference.samplers import harness
from tests.studies import beta, flat

LEVELS = ["low", "mid", "high"]
RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RNG.normal(2, 1, 200), "g": RNG.choice(["a", "b"], 200)})
LATENT = ROWS["x"] - 2 + (ROWS["g"] == "b") + RNG.logistic(size=200)
ROWS["rating"] = np.array(LEVELS)[np.digitize(LATENT, [-0.5, 1.5])]
ROWS["y"] = ROWS["x"] + RNG.normal(size=200) * np.exp(0.4 * ROWS["x"])
MODELS = {
    "ordinal": lambda: bl.ordinal("rating ~ x + g", ROWS, levels=LEVELS),
    "multinomial": lambda: bl.multinomial("rating ~ x + g", ROWS, reference="low"),
    "spread": lambda: bl.linear("y ~ x + g", ROWS, sigma="~ x"),
}
EACH = pytest.mark.parametrize("name", MODELS)
X = np.column_stack([np.ones(200), ROWS["x"], ROWS["g"] == "b"])


@cache
def fitted(name):
    """By a sampler that compiles nothing."""
    return MODELS[name]().sample(seed=1, sampler="tall")


def probabilities(name, X):
    """(S, row, level), from the textbook's formula and in the model's order of levels."""
    b = beta(fitted(name))
    if name == "ordinal":
        below = special.expit(b[:, None, 2:] - (b[:, :2] @ X[:, 1:].T)[..., None])
        return np.diff(below, prepend=0, append=1)
    return special.softmax(np.dstack([b[:, :3] @ X.T, 0 * b[:, :3] @ X.T, b[:, 3:] @ X.T]), axis=2)


def test_the_rows_of_the_summary():
    assert list(fitted("ordinal").summary().index) == [
        "x",
        "g[T.b]",
        "cut(low|mid)",
        "cut(mid|high)",
    ]
    assert list(fitted("multinomial").summary().index[2:4]) == ["high: g[T.b]", "mid: Intercept"]
    assert list(fitted("spread").summary().index[3:]) == ["log_sigma: Intercept", "log_sigma: x"]


@EACH
def test_the_check_passes_and_can_fail(name):
    fit = fitted(name)
    check = fit.check()
    assert check.ok and check.complete, check
    wrong, last = replace(fit, idata=fit.idata.copy(deep=True)), fit.summary().iloc[-1]
    wrong.idata["posterior"]["beta"].values[..., -1] += 0.3 * last["sd"]
    assert set(wrong.check().table.query("status == 'failed'")["term"]) == {last.name}


@pytest.mark.parametrize("name", ["ordinal", "multinomial"])
def test_each_levels_probability_effect_and_score(name):
    fit, p = fitted(name), probabilities(name, X)
    levels, table = LEVELS if name == "ordinal" else sorted(LEVELS), fit.predict(ROWS)
    assert table.index.names == ["row", "level"] and list(table.loc[0].index) == levels
    assert_allclose(table["mean"], p.mean(axis=0).ravel())
    assert list(fit.classify(ROWS)) == list(np.array(levels)[p.mean(axis=0).argmax(axis=1)])
    assert set(np.unique(fit.predict_draws(ROWS[:3], seed=1))) == set(levels)
    up, down = (probabilities(name, X + np.array([0, h, 0])).mean(axis=1) for h in (1e-5, -1e-5))
    assert_allclose(flat(fit.effects("x", draws=True)), (up - down) / 2e-5, atol=1e-8)
    own = p[:, np.arange(200), ROWS["rating"].map(levels.index)]
    assert fit.score(ROWS)["elpd"] == pytest.approx(np.log(own.mean(axis=0)).sum())
    assert fit.loo().elpd == pytest.approx(-np.log((1 / own).mean(axis=0)).sum(), abs=0.05)


def test_an_interval_widens_with_the_noise():
    b, found = beta(fitted("spread")), fitted("spread").predict({"x": [0, 4], "g": "a"})
    for x, (_, row) in zip([0, 4], found.iterrows(), strict=True):
        below = stats.norm.cdf(row["upper"], b[:, :2] @ [1, x], np.exp(b[:, 3:] @ [1, x])).mean()
        assert abs(below - 0.95) < harness.LIMIT * np.sqrt(0.95 * 0.05 / 4000)


def test_the_cure_for_noise_that_grows_is_named_and_works():
    plain = bl.linear("y ~ x + g", ROWS).sample(seed=1, sampler="exact")
    assert 'sigma="~' in plain.predictive_check().loc["residual spread trend", "verdict"]
    assert fitted("spread").predictive_check()["tail_probability"].between(0.01, 0.99).all()


@pytest.mark.parametrize("sampler", [pytest.param("nuts", marks=pytest.mark.slow), "tall"])
def test_ordinal_draws_against_quadrature(sampler):
    rows = ROWS[:40].assign(x=ROWS["x"][:40] - ROWS["x"][:40].mean())

    def log_density(b, low, high):
        ends, total = [-np.inf, low, high, np.inf], -(b**2) / 2 - (low**2 + high**2) / 8
        for x, k in zip(rows["x"], rows["rating"].map(LEVELS.index), strict=True):
            p = special.expit(ends[k + 1] - b * x) - special.expit(ends[k] - b * x)
            total = total + np.log(np.maximum(p, 1e-300))
        return total

    model = bl.ordinal(
        "rating ~ x", rows, levels=LEVELS, prior=bl.Normal(0, 1), intercept=bl.Normal(0, 2)
    )
    axes = dict.fromkeys(["x", "cut(low|mid)", "cut(mid|high)"], np.linspace(-4, 4, 101))
    fit = model.sample(2000, seed=1, sampler=sampler)
    harness.assert_matches_quadrature(fit, harness.quadrature(log_density, axes))


@pytest.mark.parametrize("make", [bl.ordinal, bl.multinomial])
def test_two_levels_give_the_logistic_slopes(make):
    rows = ROWS.assign(high=1 * (ROWS["rating"] == "high"))
    expected = bl.logistic("high ~ x + g", rows, **FLAT).closed_form().coef.iloc[1:]
    assert_allclose(make("high ~ x + g", rows, **FLAT).closed_form().coef.iloc[-2:], expected)


def test_another_reference_gives_the_same_probabilities():
    found = [
        bl.multinomial("rating ~ x + g", ROWS, reference=level, **FLAT).closed_form().predict(ROWS)
        for level in LEVELS
    ]
    assert_allclose(found, [found[0]] * 3)


def test_where_the_order_comes_from():
    with pytest.raises(bl.InputError, match="levels="):
        bl.ordinal("rating ~ x", ROWS)
    with pytest.raises(bl.InputError, match="high"):
        bl.ordinal("rating ~ x", ROWS, levels=["low", "mid"])
    expected = bl.ordinal("rating ~ x", ROWS, levels=LEVELS).closed_form().parameters
    ordered = pd.Categorical(ROWS["rating"], LEVELS, ordered=True)
    for rating in (ordered, ROWS["rating"].map({"low": 2, "mid": 9, "high": 10})):
        found = bl.ordinal("rating ~ x", ROWS.assign(rating=rating)).closed_form().parameters
        assert_allclose(found, expected)


@pytest.mark.parametrize("place", [0, 2, 3])
@pytest.mark.slow
def test_a_declared_level_that_no_row_has_is_kept(place):
    levels = [*LEVELS[:place], "other", *LEVELS[place:]]
    with pytest.warns(bl.FitWarning, match="other"):
        fit = bl.ordinal("rating ~ x", ROWS, levels=levels).sample(seed=1)
    assert fit.diagnostics.ok and fit.check().ok
    assert 0 < fit.means().loc[("all", "other"), "mean"] < 0.02


@pytest.mark.slow
def test_proportional_odds_are_questioned_only_where_they_fail():
    assert fitted("ordinal").predictive_check().loc["proportional odds", "tail_probability"] > 0.01
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 600))
    rows = {"x": x, "z": z, "y": np.digitize(z + np.exp(x) * rng.logistic(size=600), [-1, 1])}
    with pytest.warns(bl.FitWarning, match="proportional odds.*clearest for x"):
        fit = bl.ordinal("y ~ z + x", rows).sample(seed=1)
    assert "multinomial" in fit.predictive_check().loc["proportional odds", "verdict"]


@pytest.mark.slow
def test_varying_noise_with_groups():
    fit = bl.linear("y ~ x + (1 | b)", DATA, sigma="~ z").sample(seed=1)
    check = fit.check()
    assert check.ok and check.complete, check
    assert np.isfinite(fit.loo(by="b").elpd) and len(fit.group_effects()) == 20


def test_a_multinomial_refuses_an_offset():
    with pytest.raises(bl.InputError, match="no offset"):
        bl.multinomial("rating ~ offset(x)", ROWS)


@pytest.mark.slow_for(r"ordinal|spread")
@EACH
def test_saving_and_the_report(name, tmp_path):
    fitted(name).save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(ROWS[:5]), fitted(name).predict(ROWS[:5]))
    loaded.report(tmp_path / "fit.html", interval=0.95, data=ROWS)
    page = (tmp_path / "fit.html").read_text("utf-8")
    assert "passed every check" in page and "97.5%" in page and "from a to b" in page
    assert "A plot is left out" not in page


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ordinal", ["ordinal", "d.csv", "rating ~ x + g", "--levels", "low,mid,high"]),
        ("multinomial", ["multinomial", "d.csv", "rating ~ x + g", "--reference", "low"]),
        ("spread", ["linear", "d.csv", "y ~ x + g", "--sigma", "~ x"]),
    ],
)
@pytest.mark.slow
def test_the_commands(name, arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("d.csv", index=False)
    assert main([*arguments, "--seed", "1", "--json", "--save", "fit.nc"]) == 0
    assert list(json.loads(capsys.readouterr().out)["summary"]) == list(
        fitted(name).summary().index
    )
    fit = bl.load("fit.nc")
    assert main(["effects", "fit.nc", "d.csv", "x", "--by", "g", "--json"]) == 0
    found = pd.DataFrame(json.loads(capsys.readouterr().out)["effects"])
    assert_allclose(found["mean"], fit.effects("x", by="g", data=ROWS)["mean"])
    assert main(["predict", "fit.nc", "d.csv", "--output", "out.csv"]) == 0
    means = pd.read_csv("out.csv").filter(like="mean")
    assert_allclose(means.to_numpy().ravel(), fit.predict(ROWS)["mean"])


def test_the_classifier_takes_three_classes():
    ours = BayesianLogisticRegression(random_state=1).fit(X[:, 1:], ROWS["rating"])
    assert ours.coef_.shape == (3, 2) and list(ours.classes_) == sorted(LEVELS)
    assert_allclose(ours.predict_proba(X[:, 1:]).ravel(), ours.fit_.predict(X[:, 1:])["mean"])
