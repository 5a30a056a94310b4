"""Answers for the population of levels."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import bayes_linear as bl
from bayes_linear.report.findings import findings
from tests.groups import DATA, SLEEP, SLOPES, covariance_of, sleep_fit
from tests.promises import record


@cache
def tanks():
    arm, tank, _ = np.indices((2, 6, 30)).reshape(3, -1)
    rng = np.random.default_rng(0)
    y = rng.normal(size=(2, 6))[arm, tank] + rng.normal(0, 0.5, len(arm))
    rows = pd.DataFrame({"arm": np.array(["a", "b"])[arm], "tank": tank, "y": y})
    return bl.linear("y ~ arm + (1 | arm:tank)", rows).sample(seed=1), rows


@pytest.mark.parametrize(
    "options",
    [{}, {"groups": "include"}, {"groups": "new"}, {"at": {"tank": 2}}, {"by": "tank"}],
    ids=str,
)
def test_setting_the_arm_moves_no_row_to_another_tank(options):
    fit, _ = tanks()
    found = fit.effects("arm", draws=True, **options)
    assert_allclose(found[..., 0], fit.idata["posterior"]["beta"][..., 1], atol=1e-10)


def test_nor_does_it_among_other_rows_or_in_the_means():
    fit, rows = tanks()
    slope = fit.summary().loc["arm[T.b]"]
    assert fit.effects("arm", over=rows[::7])["sd"].item() == pytest.approx(slope["sd"])
    assert np.diff(fit.means("arm", groups="include")["mean"]) == pytest.approx(slope["mean"])


def test_other_rows_keep_their_own_levels_if_they_say_which():
    fit, rows = tanks()
    pd.testing.assert_frame_equal(fit.means("arm", over=rows), fit.means("arm", groups="include"))
    named = fit.means("arm", at={"tank": 3})
    pd.testing.assert_frame_equal(fit.means("arm", over={"tank": [3]}), named)


def test_means_that_name_a_level_are_of_that_level():
    fit, rows = tanks()
    own = fit.predict(rows.drop_duplicates(["arm", "tank"]), kind="mean")
    assert_allclose(fit.means(["arm", "tank"])["mean"], own["mean"])


def test_the_report_answers_for_the_population_and_says_so():
    found = findings(sleep_fit()._fitted(), 0.9)
    expected = sleep_fit().effects("Days", values=[2, 7], groups="population")
    assert_allclose(found.predictors[0].changes.table, expected[["median", "lower", "upper"]])
    assert "whole population that the levels of Subject" in " ".join(found.lines)


def test_only_averages_take_the_population():
    with pytest.raises(bl.InputError, match=r"means\(\) and effects\(\) also take"):
        sleep_fit().predict(SLEEP, groups="population")


def saved(name):
    """A fit with 100 draws, and rows to average over."""
    return bl.load(record.HERE / "0.2.0" / f"{name}.nc"), record.SITES.head(3).drop(columns="site")


MEANS = {
    "logistic_groups": lambda eta, _: special.expit(eta),
    "poisson_groups": lambda eta, _: np.exp(eta),
    "ordinal_groups": lambda eta, draw: special.ndtr(draw["cut(1|2)"] - eta),
    "logarithm": lambda eta, draw: np.exp(eta + draw["sigma"] ** 2 / 2),
}


@pytest.mark.parametrize("wider", [1, 6])
@pytest.mark.parametrize("name", MEANS)
def test_the_mean_is_the_integral_over_a_levels_effects(name, wider):
    fit, rows = saved(name)
    scales = fit.idata["posterior"]["group_scale"]
    scales.values[..., scales["scale"].str.startswith("sd").values] *= wider
    found = fit.means(over=rows, groups="population", scale="original", draws=True)
    eta = fit.predict_draws(rows, kind="link", groups="exclude")
    names, values = fit._draws().parameters(fit.model._problem.names)
    columns = fit.model._problem.latent[0].columns
    for at in [(0, 0), (1, 7)]:
        draw = dict(zip(names, values[:, *at], strict=True))
        Z = rows.assign(Intercept=1.0)[list(columns)].to_numpy()
        sds = np.sqrt(np.vecdot(Z @ covariance_of(draw, "site", columns), Z))

        def mean(z, draw=draw, sds=sds, at=at):
            return MEANS[name](eta.values[at] + sds * z, draw).mean() * stats.norm.pdf(z)

        expected = integrate.quad(mean, -10, 10 + sds.max(), epsabs=0, points=[0])[0]
        assert found.values[*at, 0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", MEANS)
def test_the_slope_is_the_derivative_of_that_mean(name):
    (fit, rows), h = saved(name), 1e-5
    options = {"groups": "population", "scale": "original", "draws": True}
    up, down = (fit.means(over=rows.assign(x=rows.x + step), **options) for step in (h, -h))
    slope = fit.effects("x", over=rows, **options)
    assert_allclose(slope, (up.values - down.values) / (2 * h), rtol=1e-5, atol=1e-8)


@pytest.mark.slow
def test_a_varying_slope_under_a_link_moves_the_spread_too():
    fit = bl.linear("arcsinh(y) ~ x + (1 + x | a) + (1 | b)", DATA).sample(seed=1)
    options, h = {"groups": "population", "scale": "original", "draws": True}, 1e-5
    up, down = (fit.means(over=DATA[:9].assign(x=DATA.x + step), **options) for step in (h, -h))
    slope = fit.effects("x", over=DATA[:9], **options)
    assert_allclose(slope, (up.values - down.values) / (2 * h), rtol=1e-4, atol=1e-6)


def test_new_levels_add_noise_that_the_population_does_not():
    fit = bl.linear(SLOPES, SLEEP[:80]).sample(seed=1)
    new, population = (fit.means(groups=x)["sd"].item() for x in ("new", "population"))
    at_the_mean = fit.idata["posterior"]["beta"].values @ [1, 4.5]
    assert population == pytest.approx(at_the_mean.std(ddof=1)) and new > 1.25 * population
