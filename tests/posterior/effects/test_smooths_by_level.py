"""s(x, by=g): the levels' heights, levels with too few values, and many levels pooled."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linear as bl
from benchmarks.calibration import spline_covariance
from tests.inference.samplers.harness import assert_same_distribution, draws_of

SDS = ["sd(s(x))", "sd(s(x):g, height)", "sd(s(x):g, line)", "sd(s(x):g)"]


def panel(levels, each=20, seed=0):
    """Each level has a sine wave with a height and a phase of its own."""
    rng, g = np.random.default_rng(seed), np.arange(levels).repeat(each)
    x, (height, phase) = rng.random(len(g)), rng.normal(0, [[2], [0.7]], (2, levels))
    mean = height[g] + np.sin(6 * x + phase[g])
    labels = [f"g{j:03}" for j in g]
    return pd.DataFrame({"g": labels, "x": x, "mean": mean, "y": rng.normal(mean, 0.3)})


ROWS = panel(16)


@cache
def pooled_fit():
    return bl.linear("y ~ g + s(x, by=g)", ROWS).sample(seed=1)


@pytest.mark.parametrize("g", [["a", "b"], [False, True]])
def test_the_levels_heights_come_with_the_term(g):
    rng = np.random.default_rng(0)
    x, second = rng.random(200), np.arange(200) % 2
    y = rng.normal(np.sin(3 * x) + 2 * second, 0.2)
    rows = pd.DataFrame({"x": x, "g": np.take(g, second), "y": y})
    found = bl.linear("y ~ s(x, by=g)", rows).sample(seed=1).effects("g").iloc[0]
    assert abs(found["mean"] - 2) < 3 * found["sd"] < 0.15


@pytest.mark.parametrize("right", ["g + s(dose, by=g)", "dose + s(dose, by=g)"])
def test_a_level_with_one_value_gets_its_height_and_one_with_two_its_line(right):
    rng = np.random.default_rng(0)
    g = np.repeat(["control", "few", "many"], 60)
    dose = np.concatenate([np.zeros(60), np.resize([1, 2], 60), rng.uniform(0, 3, 60)])
    rows = pd.DataFrame({"g": g, "dose": dose, "y": rng.normal(1 + np.sqrt(dose), 0.2)})
    model = bl.linear(f"y ~ {right}", rows, **dict.fromkeys(["prior", "intercept"], bl.Flat()))
    cells = rows[:120].groupby(["g", "dose"])["y"].transform("mean")
    assert_allclose(model.closed_form().predict(rows[:120]), cells)
    assert [name for name in model.priors if "sd(" in name] == ["sd(s(dose):g[many])"]
    with pytest.raises(bl.InputError, match=r"g\[control\] had too few distinct values"):
        model.update(rows[120:].assign(g="control"))


def test_many_levels_are_pooled_unless_told_otherwise():
    assert pooled_fit().model._problem.latent[1].shape == (16, 10)
    assert list(pooled_fit().summary().index) == ["Intercept", "sigma", *SDS]
    apart = bl.linear("y ~ s(x, by=g, k=4, pooled=False)", ROWS)
    assert len(apart.terms) == len(apart._problem.latent) == 16


def test_the_pooled_mode_is_that_of_a_normal_with_the_definitions_covariance():
    flat = dict.fromkeys(["prior", "intercept", "sigma", "group_sd"], bl.Flat())
    found = bl.linear("y ~ s(x, by=g, k=6)", ROWS, **flat).closed_form()
    x, y, same = ROWS.x.to_numpy(), ROWS.y.to_numpy(), np.equal.outer(*[ROWS.g.to_numpy()] * 2)
    bends, line = spline_covariance(x, 6), np.outer(*[stats.zscore(x)] * 2)
    parts = np.array([np.eye(len(x)), bends, same, same * line, same * bends])
    contrasts = np.linalg.svd(np.vander(x, 2))[0][:, 2:]

    def restricted(sds):
        V = contrasts.T @ np.tensordot(sds**2, parts, 1) @ contrasts
        return -(np.linalg.slogdet(V)[1] + y @ contrasts @ np.linalg.solve(V, y @ contrasts)) / 2

    best = found.parameters[["sigma", *SDS]].to_numpy()
    for step in np.vstack([np.eye(5), -np.eye(5)]):
        assert restricted(best * (1 + 0.005 * step)) < restricted(best)


def test_a_pooled_fit_is_sound_and_holds_the_truth(tmp_path):
    fit = pooled_fit()
    assert fit.diagnostics.ok and fit.check().ok and fit.check().complete
    found = fit.predict(ROWS, kind="mean")
    held = (
        ((found["lower"] < ROWS["mean"]) & (ROWS["mean"] < found["upper"])).groupby(ROWS.g).mean()
    )
    assert abs(held.mean() - 0.9) < 4.5 * held.sem()
    assert fit.predict(ROWS, kind="mean", groups="exclude").equals(found)
    fit.save(tmp_path / "fit.nc")
    assert bl.load(tmp_path / "fit.nc").predict(ROWS, kind="mean").equals(found)


def test_the_plot_draws_the_common_curve_and_some_levels_departures():
    _, ax = pooled_fit().plot("smooths").axes
    first = next(line for line in ax.lines if line.get_gid() == "curve")
    x = first.get_xdata()
    own = pooled_fit().predict(pd.DataFrame({"x": x, "g": "g000"}), kind="mean")["mean"]
    second = [line for line in ax.lines if line.get_gid() == "curve"][1]
    other = pooled_fit().predict(pd.DataFrame({"x": x, "g": "g001"}), kind="mean")["mean"]
    assert_allclose(first.get_ydata() - second.get_ydata(), own - other, atol=1e-5)


def test_the_work_is_in_proportion_to_the_levels():
    """It is that of the coefficients and dense effects, which no further level adds to."""
    for levels in (20, 400):
        problem = bl.linear("y ~ g + s(x, by=g, k=6)", panel(levels, 8))._problem
        assert problem.d == 2 and [term.shape for term in problem.latent] == [(4, 1), (levels, 6)]


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["hmc", "nuts"])
def test_every_sampler_gives_the_pooled_posterior(sampler):
    model = bl.linear("y ~ s(x, by=g, k=5)", ROWS.assign(y=ROWS.y - ROWS["mean"] * 0.6))
    fits = model.sample(seed=1), model.sample(seed=1, sampler=sampler)
    each = (np.stack([draws_of(fit, name) for name in ["sigma", *SDS]], -1) for fit in fits)
    assert_same_distribution(*each)
    assert fits[1].check().ok


@pytest.mark.slow
def test_pooled_levels_that_each_wiggle_get_more_knots():
    rows = panel(14, 100)
    rows["y"] += np.sin(40 * rows["x"] + pd.factorize(rows["g"])[0])
    assert bl.linear("y ~ s(x, by=g)", rows).closed_form().sigma == pytest.approx(0.3, abs=0.03)


@pytest.mark.slow
def test_the_report_describes_pooled_levels(tmp_path):
    pooled_fit().report(tmp_path / "report.html")
    assert "pooled towards their common one" in (tmp_path / "report.html").read_text()
