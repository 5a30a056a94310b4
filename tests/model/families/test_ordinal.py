"""What is particular to ordered levels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayes_linear as bl
from tests.inference.samplers import harness
from tests.model.families.cases import study_of

LEVELS = ["low", "mid", "high"]
STUDY = study_of("ordinal logit")
ROWS = STUDY.data.assign(rating=np.array(LEVELS)[STUDY.data.y])


@pytest.mark.parametrize("sampler", ["hmc", "tall", "nuts"])
@pytest.mark.slow_for("tall|nuts")
def test_the_draws_against_quadrature(sampler):
    rows = ROWS[:40].assign(x=ROWS.x[:40] - ROWS.x[:40].mean())

    def log_density(b, low, high):
        ends, total = [-np.inf, low, high, np.inf], -(b**2) / 2 - (low**2 + high**2) / 8
        for x, k in zip(rows.x, rows.y, strict=True):
            p = special.expit(ends[k + 1] - b * x) - special.expit(ends[k] - b * x)
            total = total + np.log(np.maximum(p, 1e-300))
        return total

    model = bl.ordinal(
        "rating ~ x", rows, levels=LEVELS, prior=bl.Normal(0, 1), intercept=bl.Normal(0, 2)
    )
    axes = dict.fromkeys(["x", "cut(low|mid)", "cut(mid|high)"], np.linspace(-4, 4, 101))
    fit = model.sample(2000, seed=1, sampler=sampler)
    harness.assert_matches_quadrature(fit, harness.quadrature(log_density, axes))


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


@pytest.mark.slow
@pytest.mark.parametrize("place", [0, 2, 3])
def test_a_declared_level_that_no_row_has_is_kept(place):
    levels = [*LEVELS[:place], "other", *LEVELS[place:]]
    with pytest.warns(bl.FitWarning, match="other"):
        fit = bl.ordinal("rating ~ x", ROWS, levels=levels).sample(seed=1)
    assert fit.diagnostics.ok and fit.check().ok
    assert 0 < fit.means().loc[("all", "other"), "mean"] < 0.02


@pytest.mark.slow
def test_proportional_odds_are_questioned_only_where_they_fail():
    assert STUDY.fit.predictive_check().loc["proportional odds", "tail_probability"] > 0.01
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 600))
    rows = {"x": x, "z": z, "y": np.digitize(z + np.exp(x) * rng.logistic(size=600), [-1, 1])}
    with pytest.warns(bl.FitWarning, match="proportional odds.*clearest for x"):
        fit = bl.ordinal("y ~ z + x", rows).sample(seed=1)
    assert "multinomial" in fit.predictive_check().loc["proportional odds", "verdict"]
