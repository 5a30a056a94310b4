"""An exposure in the place of its logarithm is refused, and a rightful offset never is."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest

import bayes_linear as bl


def counts(exposure, rate=0.1, seed=0, power=1.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=len(exposure))
    y = rng.poisson(rate * exposure**power * np.exp(0.3 * x))
    return pd.DataFrame({"y": y, "x": x, "days": exposure, "logs": np.log(exposure)})


RNG = np.random.default_rng(1)
EXPOSURES = {
    "a year": RNG.integers(1, 366, 200),
    "a fortnight": RNG.integers(1, 15, 200),
    "months": RNG.integers(28, 32, 200),
    "fractions": RNG.uniform(0.5, 8, 200),
}


@pytest.mark.parametrize("exposure", EXPOSURES)
@pytest.mark.parametrize(
    "model",
    [bl.poisson, bl.negative_binomial, partial(bl.poisson, zero_inflation="~ 1")],
)
def test_an_exposure_as_the_offset_names_the_argument(model, exposure):
    data = counts(EXPOSURES[exposure], rate=0.5)
    with pytest.raises(bl.InputError, match='exposure="days"'):
        model("y ~ x + offset(days)", data)
    with pytest.raises(bl.InputError, match='exposure="days"'):
        model("y ~ x", data, offset="days")
    with pytest.raises(bl.InputError, match="exposure="):
        model("y ~ x", data, offset=data.days.to_numpy())


@pytest.mark.parametrize(
    ("model", "response"),
    [(bl.gamma, "I(y + 0.5)"), (partial(bl.logistic, link="cloglog"), "I(y > 0)")],
)
@pytest.mark.parametrize("exposure", ["a year", "a fortnight"])
def test_so_it_is_under_other_log_links(model, response, exposure):
    data = counts(EXPOSURES[exposure], rate=1 if model is bl.gamma else 0.1)
    with pytest.raises(bl.InputError, match=re.escape("offset(log(days))")):
        model(f"{response} ~ x + offset(days)", data)


@pytest.mark.parametrize("power", [0, 0.5, 1, 1.3])
@pytest.mark.parametrize(("low", "high"), [(0, 3), (1, 6), (8, 16)])
def test_logarithms_pass_however_loosely_the_counts_follow_them(low, high, power):
    exposure = np.exp(np.random.default_rng(2).uniform(low, high, 300))
    data = counts(exposure, rate=5 / np.mean(exposure**power), power=power)
    found = bl.poisson("y ~ x + offset(logs)", data).closed_form()
    expected = bl.poisson("y ~ x", data, exposure="days").closed_form()
    np.testing.assert_allclose(found.coef, expected.coef)


def test_nor_does_a_predictor_or_a_group_that_offsets_the_offset_give_an_error():
    """Person-years fall with age as the rate climbs, so the counts go as their logarithm."""
    age = np.repeat(np.arange(6), 50)
    logs = 7.3 - age
    y = np.random.default_rng(3).poisson(3 * logs)
    data = pd.DataFrame({"y": y, "age": age, "logs": logs})
    for terms in ("age", "C(age)", "(1 | age)"):
        assert bl.poisson(f"y ~ {terms} + offset(logs)", data).closed_form().converged


def test_an_exposure_is_known_within_groups_too():
    data = counts(EXPOSURES["fractions"], rate=0.5).assign(g=np.arange(200) % 20)
    with pytest.raises(bl.InputError, match='exposure="days"'):
        bl.poisson("y ~ s(x) + (1 | g) + offset(days)", data)


def test_a_known_slope_may_be_whole_numbers():
    dose = np.arange(200) % 4
    data = pd.DataFrame({"y": np.random.default_rng(4).poisson(np.exp(dose)), "dose": dose})
    found = bl.poisson("y ~ offset(dose)", data).closed_form().coef["Intercept"]
    assert found == pytest.approx(np.log(data.y.sum() / np.exp(dose).sum()), abs=1e-6)
