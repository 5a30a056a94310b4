"""What is particular to successes in trials."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import bayes_linear as bl
from tests.cases import FLAT_COEFFICIENTS
from tests.inference.samplers import harness
from tests.model.families.cases import study_of, with_cell
from tests.model.families.particulars import assert_level_is_separated, assert_modes_are, verdicts

STUDY = study_of("probit with trials")
DATA = STUDY.data


@pytest.mark.parametrize(
    ("link", "theirs"),
    [("probit", sm.families.links.Probit), ("cloglog", sm.families.links.CLogLog)],
)
def test_flat_modes_are_statsmodels(link, theirs):
    family = sm.families.Binomial(theirs())
    fit = smf.glm("y + I(trials - y) ~ x + g", DATA, family=family).fit(tol=1e-14)
    assert_modes_are(STUDY.build(link=link, **FLAT_COEFFICIENTS), fit.params.to_dict(), fit.llf)


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.slow_for("probit")
def test_trials_are_the_same_as_one_trial_to_a_row(link):
    long = DATA.loc[DATA.index.repeat(DATA.trials)]
    long = long.assign(y=long.groupby(level=0).cumcount() < long.y)
    none = pd.DataFrame({"x": [99.0], "g": ["z"], "y": [0], "trials": [0]})
    formula = "y ~ scale(x) * g"
    short = STUDY.build(pd.concat([DATA, none]), formula, link=link)
    models = short, bl.logistic(formula, long, link=link)
    for term, prior in models[1].priors.items():
        assert short.priors[term].parameters == pytest.approx(prior.parameters)
    assert_allclose(*(model.closed_form().coef for model in models))
    draws = (m.sample(seed=1, sampler="hmc").idata["posterior"]["beta"].values for m in models)
    harness.assert_same_distribution(*draws)


def test_trials_as_a_number():
    fit = bl.logistic("y ~ x", DATA, trials=8).sample(500, seed=1, sampler="hmc")
    assert fit.predict_draws(DATA[["x"]], seed=1).max() == 8
    assert fit.predict_draws(DATA[["x"]], trials=2, seed=1).max() == 2


def test_a_probit_has_an_r2_and_no_odds_ratios():
    assert 0 < STUDY.fit.r2()["mean"] < 1
    with pytest.raises(bl.InputError, match="logit link"):
        STUDY.fit.odds_ratios()


def test_other_trials_are_other_rows():
    with pytest.raises(bl.InputError, match="not what the model was fitted to"):
        STUDY.model.closed_form(data=DATA.assign(trials=2 * DATA.trials))


def test_clustered_trials_are_caught():
    rng = np.random.default_rng(0)
    data = DATA.assign(y=rng.binomial(DATA.trials, rng.beta(1, 1, len(DATA))))
    assert "not independent" in verdicts(STUDY.build(data), "hmc")["dispersion"]


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_a_level_of_zeros_is_separation(link):
    assert_level_is_separated(study_of(f"{link} with trials"))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("y", 9, "y at row 7 is 9. There cannot be more successes than trials"),
        ("y", 1.5, "y at row 7 is 1.5. Counts are whole"),
        ("trials", 0, "more successes than trials"),
        ("trials", 8.5, "trials, column 'trials', at row 7 is 8.5"),
        ("trials", -1, "trials, column 'trials', at row 7 is -1"),
        ("trials", np.nan, "missing values: 1 in 'trials'"),
    ],
)
def test_a_bad_cell_is_named(column, value, message):
    with pytest.raises(bl.InputError, match=message):
        STUDY.build(with_cell(with_cell(DATA, "y", 1), column, value))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"link": "identity"}, "link must be one of"),
        ({"event": 1}, "leave event= out"),
        ({"trials": "g"}, "must be numbers"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(bl.InputError, match=message):
        STUDY.build(**options)
