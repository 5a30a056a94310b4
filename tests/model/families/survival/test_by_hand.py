"""Six rows for each way of censoring, with the answers worked out by hand.

The model is a constant hazard λ, which is a Weibull with σ = 1, so its intercept is −log λ.
"""

from math import erf, exp, log, pi, sqrt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_linear as bl
from bayes_linear.model.families.survival.life_table import LifeTable

NO = np.nan


def constant_hazard(rows, **options):
    flat = {"intercept": bl.Flat(), "sigma": 1, "distribution": "weibull"}
    return bl.survival("t ~ 1", pd.DataFrame(rows), **flat, **options).closed_form()


def rate(mode, name="Intercept"):
    return exp(-mode.parameters[name])


def test_censored_on_the_right():
    """4 events in 31 units of time: ℓ = 4·log λ − 31λ."""
    mode = constant_hazard({"t": [1, 1, 6, 6, 8, 9], "d": [1, 0, 1, 1, 0, 1]}, event="d")
    assert rate(mode) == pytest.approx(4 / 31)
    assert mode.log_density == pytest.approx(4 * log(4 / 31) - 4)


def test_late_entry():
    """The same rows, at risk for 31 − 11 units."""
    rows = {"t": [1, 1, 6, 6, 8, 9], "d": [1, 0, 1, 1, 0, 1], "e": [0, 0, 2, 0, 4, 5]}
    mode = constant_hazard(rows, event="d", entry="e")
    assert rate(mode) == pytest.approx(4 / 20)
    later = mode.predict(pd.DataFrame({"e": [5.0]}), times=[3, 10])
    assert_allclose(later, [1, exp(-1)])


def test_censored_on_the_left():
    """All are seen once, at 2, and 4 have had the event: exp(−2λ) = 1/3."""
    rows = {"t": [NO, NO, 0, 0, 2, 2], "u": [2, 2, 2, 2, NO, NO]}
    mode = constant_hazard(rows, upper="u")
    assert rate(mode) == pytest.approx(log(3) / 2)
    assert mode.log_density == pytest.approx(4 * log(2 / 3) + 2 * log(1 / 3))


INTERVALS = {"t": [0, 1, 1, 3, 2, 5], "u": [1, 2, 2, 4, NO, NO]}


def test_intervals():
    """12 years are survived and 4 are not, so a year's chance of the event is 1/4."""
    mode = constant_hazard(INTERVALS, upper="u")
    assert rate(mode) == pytest.approx(log(4 / 3))
    assert mode.log_density == pytest.approx(4 * log(1 / 4) + 12 * log(3 / 4))


def test_intervals_after_late_entry():
    """4 of the years that were survived came before entry."""
    mode = constant_hazard(INTERVALS | {"e": [0, 1, 0, 2, 0, 1]}, upper="u", entry="e")
    assert rate(mode) == pytest.approx(log(3 / 2))


def test_equal_ends_are_exact():
    mode = constant_hazard({"t": [1, 1, 6, 6, 8, 9], "u": [1, NO, 6, 6, NO, 9]}, upper="u")
    assert mode.log_density == pytest.approx(4 * log(4 / 31) - 4)


def test_a_time_of_zero_on_a_grid():
    """The event at 0 lies in the first year, as that at 1 does. 7 years are survived, 4 are not."""
    mode = constant_hazard({"t": [0, 1, 2, 3, 0, 4], "d": [1, 1, 1, 1, 0, 0]}, event="d")
    assert rate(mode) == pytest.approx(log(11 / 7))


CAUSES = {"a": "s == 1", "b": "s == 2"}


def test_competing_causes():
    """The rates are 3/31 and 1/31, so a's incidence is 3/4 of the share with either event."""
    mode = constant_hazard({"t": [1, 1, 6, 6, 8, 9], "s": [1, 0, 2, 1, 0, 1]}, event=CAUSES)
    assert_allclose([rate(mode, "a: Intercept"), rate(mode, "b: Intercept")], [3 / 31, 1 / 31])
    either = 1 - exp(-4 * 7 / 31)
    found = mode.predict(pd.DataFrame(index=[0]), times=[7])
    assert found.index.names == ["row", "time", "cause"]
    assert_allclose(found, [3 / 4 * either, either / 4])


def test_competing_causes_in_intervals():
    """Both together have the rate of `test_intervals`, and share it as they share the events."""
    mode = constant_hazard(INTERVALS | {"s": [1, 1, 2, 1, 0, 0]}, upper="u", event=CAUSES)
    rates = [rate(mode, "a: Intercept"), rate(mode, "b: Intercept")]
    assert_allclose(rates, np.array([3 / 4, 1 / 4]) * log(4 / 3), rtol=1e-6)


def test_strata():
    """2 events in 8 units of time, and 2 in 23."""
    rows = {"t": [1, 1, 6, 6, 8, 9], "d": [1, 0, 1, 1, 0, 1], "g": list("aaabbb")}
    mode = constant_hazard(rows, event="d", strata="g")
    assert rate(mode) == pytest.approx(2 / 8)
    assert rate(mode) * rate(mode, "stratum[g = b]") == pytest.approx(2 / 23)


def test_brackets_of_a_linear_model():
    """The rows are symmetric about 10, which is therefore the mode."""
    rows = {"low": [NO, 12, 9, 10, 7, 11], "high": [8, NO, 11, 10, 9, 13]}
    mode = bl.linear("low ~ 1", rows, upper="high", sigma=2, intercept=bl.Flat()).closed_form()

    def Phi(z):
        return (1 + erf(z / sqrt(2))) / 2

    chances = Phi(-1) ** 2 * (Phi(0.5) - Phi(-0.5)) * (Phi(1.5) - Phi(0.5)) ** 2
    assert mode.coef["Intercept"] == pytest.approx(10)
    assert mode.log_density == pytest.approx(log(chances / (2 * sqrt(2 * pi))))


def counted(y, event, **known):
    arrays = {role: np.array(values, float) for role, values in known.items()}
    return LifeTable.of(
        np.array(y, float), np.ones(6), np.array(event), causes=max(event), **arrays
    )


def test_kaplan_and_meier():
    """Of 6 at risk 1 dies, of 4 then 2, and the last."""
    table = counted([1, 1, 6, 6, 8, 9], [1, 0, 1, 1, 0, 1])
    assert_allclose(table.at(table.survival, [0.5, 1, 6, 8.5, 9], 1), [1, 5 / 6, 5 / 12, 5 / 12, 0])


def test_kaplan_and_meier_with_late_entry():
    """Only 3 have entered by the time 1."""
    table = counted([1, 1, 6, 6, 8, 9], [1, 0, 1, 1, 0, 1], entry=[0, 0, 2, 0, 4, 5])
    assert_allclose(table.at(table.survival, [1, 6], 1), [2 / 3, 1 / 3])


def test_aalen_and_johansen():
    """At 6, each cause takes a quarter of the 5/6 that are left."""
    table = counted([1, 1, 6, 6, 8, 9], [1, 0, 2, 1, 0, 1])
    assert_allclose(table.at(table.incidence, [6, 9], 0), [[9 / 24, 19 / 24], [5 / 24, 5 / 24]])


def test_turnbull():
    """Two events lie in (0, 1], one in (1, 2] and three in (0, 2], which are shared 2 to 1."""
    table = counted([1, 1, 2, 2, 2, 2], [1] * 6, since=[0, 0, 1, 0, 0, 0])
    assert_allclose(table.at(table.survival, [1, 2], 1), [1 / 3, 0], atol=1e-3)
