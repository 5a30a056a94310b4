"""What is particular to a response with limits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linear as bl
from tests.cases import FLAT
from tests.model.families.cases import CEILING, FLOOR, FOLLOW_UP, study_of, with_cell
from tests.model.families.particulars import assert_units_change_nothing, verdicts

STUDY = study_of("censored")
DATA = STUDY.data


def test_replicates_are_censored_as_the_rows_were():
    drawn = STUDY.fit.to_arviz(False, seed=1)["posterior_predictive"]["y"]
    assert (drawn.min(), drawn.max()) == (FLOOR, CEILING)


def test_limits_as_columns_and_rows_beyond_them():
    data = DATA.assign(floor=FLOOR, ceiling=CEILING, y=DATA.y.where(DATA.y > FLOOR, -999))
    found = STUDY.build(data, censored=("floor", "ceiling")).closed_form()
    assert_allclose(found.parameters, STUDY.model.closed_form().parameters)


def test_a_ceiling_mirrors_a_floor():
    found = STUDY.build(censored=(FLOOR, None)).closed_form()
    mirrored = STUDY.build(formula="I(-y) ~ x + g", censored=[-np.inf, -FLOOR]).closed_form()
    assert_allclose(mirrored.coef, -found.coef)
    assert mirrored.sigma == pytest.approx(found.sigma)


def test_units_change_nothing():
    assert_units_change_nothing(STUDY, censored=(0, None))


def test_heavy_censoring_does_not_leave_the_answer_to_the_prior():
    x = np.random.default_rng(0).normal(size=900)
    rows = {"x": x, "y": x + np.random.default_rng(1).normal(-2.8, 1, 900)}
    default, flat = (
        bl.linear("y ~ x", rows, censored=(0, None), **priors).closed_form().parameters
        for priors in ({}, FLAT)
    )
    assert_allclose(default, flat, rtol=0.05)


def test_a_row_censored_forty_sds_away_is_finite():
    data = with_cell(with_cell(DATA.assign(floor=FLOOR), "floor", -40), "y", -40)
    fit = STUDY.build(data, censored=("floor", CEILING), sigma=1.0).sample(500, seed=1)
    assert fit.check().ok
    eta = fit.predict_draws(data[7:8], kind="link").values
    found = fit.to_arviz(predictive=False)["log_likelihood"]["y"].values[..., 7:8]
    assert_allclose(found, stats.norm.logcdf(-40 - eta))


def test_a_linear_model_that_misses_the_floor_names_it():
    verdict = verdicts(bl.linear("y ~ x", DATA), "exact")["minimum"]
    assert "censored=" in verdict and "hurdle=" in verdict


@pytest.mark.filterwarnings("ignore:The draws should not be trusted")
def test_compare_takes_densities_of_one_thing_alone():
    def sampled(model):
        return model.sample(250, seed=1)

    amounts, counts = study_of("hurdle gamma"), study_of("hurdle poisson")
    plain = bl.linear("y ~ x", amounts.data).sample(250, seed=1, sampler="exact")
    limited = sampled(bl.linear("y ~ x", amounts.data, censored=(0, None)))
    assert bl.compare({"tobit": limited, "hurdle": amounts.fit}).index[0] == "hurdle"

    late = study_of("weibull with late entry")
    from_the_start = sampled(late.build(entry=None))
    for a, b, reason in [
        (plain, limited, "one gives a probability"),
        (plain, amounts.fit, "one gives a probability"),
        (sampled(late.build(entry=None, event=None)), from_the_start, "the same censoring"),
        (late.fit, from_the_start, "enter at different times"),
        (sampled(amounts.build(counts.data)), counts.fit, "the other densities"),
    ]:
        with pytest.raises(bl.InputError, match=reason):
            bl.compare({"a": a, "b": b})


def test_a_lognormal_time_is_a_censored_linear_model_of_its_logarithm():
    times = study_of("lognormal")
    logs = bl.linear("log(y) ~ x + g", times.data, censored=(None, np.log(FOLLOW_UP)))
    ranked = bl.compare({"times": times.fit, "logs": logs.sample(500, seed=1)})
    assert ranked["elpd_diff"].min() > -0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"censored": (99, None)}, "Every row is censored"),
        ({"censored": (1, 0)}, "lower limit must be below"),
        ({"censored": 0}, r"takes \(lower, upper\)"),
        ({"censored": (None, None)}, "has no limit"),
        ({"noise": "student"}, "needs Gaussian noise"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(bl.InputError, match=message):
        STUDY.build(**options)
