"""A mean or an sd is given where the posterior has one, and otherwise only the median."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linear as bl
from bayes_linear.posterior.diagnose.heavy_tails import _far_quantile, swayed
from bayes_linear.report.findings import findings
from tests.groups import SLEEP

MOMENTS = ["mean", "sd"]


@cache
def counts(levels, sd, seed=1):
    rng, g = np.random.default_rng(0), np.arange(levels).repeat(10)
    effects = sd * stats.zscore(stats.norm.ppf((np.arange(levels) + 0.5) / levels), ddof=1)
    rows = pd.DataFrame({"g": g, "x": rng.normal(size=len(g)), "arm": np.arange(len(g)) % 2})
    rows["y"] = rng.poisson(np.exp(1.7 + effects[g] + 0.2 * rows.x))
    return bl.poisson("y ~ x + arm + (1 | g)", rows).sample(seed=seed), rows


def has_none(table):
    inside = (table["lower"] <= table["median"]) & (table["median"] <= table["upper"])
    return table[MOMENTS].isna().all(axis=None) and inside.all()


def has_both(table):
    return np.isfinite(table[[*MOMENTS, "median"]]).all(axis=None)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("sd", [0.4, 1])  # at 0.4 the draws themselves often look harmless
def test_five_levels_leave_the_population_a_median_and_no_mean(sd, seed):
    fit, rows = counts(5, sd, seed)
    assert has_none(fit.means()) and has_none(fit.effects("x"))
    assert has_none(fit.predict(rows[:2], groups="new"))
    assert fit.means()["median"].item() == np.median(fit.means(draws=True))
    assert fit.means()["lower"].item() < np.exp(1.7 + sd**2 / 2) < fit.means()["upper"].item()


def test_what_does_not_grow_with_the_groups_sd_keeps_its_mean():
    fit, rows = counts(5, 1)
    assert has_both(fit.means(groups="include")) and fit.predict(rows).notna().all(axis=None)
    assert has_both(fit.effects("arm", comparison="ratio"))


def test_only_the_rows_of_a_new_level_lose_theirs():
    fit, rows = counts(5, 1)
    with pytest.warns(bl.FitWarning, match="new levels"):
        found = fit.predict(rows[:2].assign(g=[0, 9]), interval=None)
    assert found["mean"].isna().tolist() == [False, True]


@pytest.mark.parametrize("sd", [0, 0.7])
def test_sixty_levels_settle_the_mean(sd):
    fit, rows = counts(60, sd)
    assert has_both(found := fit.means()) and has_both(fit.predict(rows[:20], groups="new"))
    assert found["lower"].item() < rows["y"].mean() < found["upper"].item()


def test_plots_and_the_report_have_the_median():
    fit, _ = counts(5, 1)
    columns = ["median", "lower", "upper"]
    points = fit.plot("means", variables="arm").axes[0].collections[-1].get_offsets()
    assert_allclose(points[:, 0], fit.means("arm")["median"])
    curve = fit.plot("curve", groups="population").axes[0].lines[0].get_ydata()
    assert fit.means()["lower"].item() < np.median(curve) < fit.means()["upper"].item()
    found = findings(fit._fitted(), 0.9)
    expected = bl.Fit(fit.model, found.fitted.draws, "", 0).effects("arm")[columns]
    assert_allclose(found.predictors[1].changes.table, expected)


def test_original_units_have_no_mean_where_few_rows_spread_widely():
    rows = pd.DataFrame({"y": np.exp(2 * stats.norm.ppf(np.linspace(0.1, 0.9, 6)))})
    fit = bl.linear("log(y) ~ 1", rows).sample(seed=1, sampler="exact")
    assert has_none(fit.means(scale="original")) and has_both(fit.means())
    assert has_none(fit.predict(rows, scale="original"))
    close = bl.linear("log(Reaction) ~ Days + (1 | Subject)", SLEEP).sample(seed=1)
    assert has_both(close.means(scale="original"))


@pytest.mark.parametrize(("height", "has"), [(0.35, has_none), (3, has_both)])
def test_a_ratio_has_no_mean_if_its_denominator_may_be_zero(height, has):
    """At 0.35 it is 4.2 sds above 0, so few runs have a draw that shows it."""
    noise = np.tile(stats.norm.ppf((np.arange(144) + 0.5) / 144), 2)
    arm = np.repeat([0, 1], 144)
    rows = pd.DataFrame({"arm": arm, "y": height + arm + noise})
    fit = bl.linear("y ~ arm", rows).sample(500, seed=1, sampler="exact")
    assert has(fit.effects("arm", comparison="ratio"))
    assert has(fit.hypothesis("arm / Intercept > 1").to_frame().T)


def test_nor_has_a_ratio_to_an_arm_without_events():
    rows = pd.DataFrame({"arm": np.repeat([0, 1], 20), "y": [0] * 20 + [3, 5] * 10})
    with pytest.warns(bl.FitWarning, match="Separation"):
        model = bl.poisson("y ~ arm", rows, prior=bl.Normal(0, 10), intercept=bl.Normal(0, 10))
    fit = model.sample(seed=1)
    assert has_none(fit.effects("arm", comparison="ratio")) and has_both(fit.effects("arm"))


def test_ordinary_tails_sway_nothing():
    rng, shape = np.random.default_rng(0), (200, 4000)
    usual = np.vstack([rng.standard_t(5, shape), rng.lognormal(0, 0.9, shape), np.ones(shape)])
    assert not swayed(usual, np.zeros(600)).any()
    assert swayed(rng.lognormal(0, 3, shape), np.zeros(200)).all()


@pytest.mark.parametrize("df", [4, 30])
def test_the_far_quantile_of_a_scale_is_that_of_its_distribution(df):
    variance = stats.invgamma(df / 2)
    draws = np.sqrt(variance.ppf((np.arange(4000) + 0.5) / 4000))
    found = _far_quantile(draws, df, bl.HalfNormal(1e6))
    assert found == pytest.approx(np.sqrt(variance.isf(1e-6)), rel=0.01)
    assert _far_quantile(draws, df, bl.HalfNormal(np.median(draws) / 3)) < 0.9 * found


@pytest.mark.slow
@pytest.mark.parametrize(("df", "exists"), [(1.5, False), (8, True)])
def test_a_new_response_has_an_sd_only_if_its_noise_has(df, exists):
    rows = pd.DataFrame({"y": stats.t.ppf((np.arange(300) + 0.5) / 300, df)})
    found = bl.linear("y ~ 1", rows, noise="student").sample(seed=1).predict(rows[:1]).iloc[0]
    assert np.isfinite(found["sd"]) == exists and found["lower"] < found["mean"] < found["upper"]
