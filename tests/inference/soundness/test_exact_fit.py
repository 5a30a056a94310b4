"""Responses that leave the noise nothing are refused when the model is built."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import bayes_linear as bl

D = pd.DataFrame(
    {"x": np.sin(np.arange(400)), "id": np.arange(400) % 80, "e": [1, 1, 0] * 133 + [1]}
)
D["same"], D["own"] = 0.5, (1 + D.id) / 100
D["arm"], D["by_arm"] = D.id % 2, np.where(D.id % 2, 0.3, 0.6)
SURVIVAL = {
    name: partial(bl.survival, event="e", distribution=name)
    for name in ("weibull", "lognormal", "loglogistic")
}
MODELS = SURVIVAL | {
    "gamma": bl.gamma,
    "beta": bl.beta,
    "censored": partial(bl.linear, censored=(0.1, None)),
    "varying": partial(bl.linear, sigma="~ x"),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("same ~ x", "Every response is 0.5|same is constant"),
        ("by_arm ~ arm + x", "exactly"),
        ("own ~ x + (1 | id)", "Within each level of id"),
    ],
)
def test_no_spread_is_an_error(name, formula, message):
    with pytest.raises(bl.InputError, match=message):
        MODELS[name](formula, D)


def test_the_flexible_baseline_needs_two_times_or_a_censored_row():
    with pytest.raises(bl.InputError, match=r"Every response is 0\.5"):
        bl.survival("same ~ x", D)


def test_a_hurdle_looks_at_the_amounts_above_zero():
    with pytest.raises(bl.InputError, match="pass shape=<number>"):
        bl.gamma("I(same * e) ~ x", D, hurdle="~ 1")


@pytest.mark.parametrize("name", SURVIVAL)
def test_only_a_row_censored_after_the_one_time_of_the_events_shows_a_spread(name):
    with pytest.raises(bl.InputError, match="uncensored responses are all equal"):
        SURVIVAL[name]("t ~ x", D.assign(t=np.where(D.e, 5, 3)))
    assert SURVIVAL[name]("t ~ x", D.assign(t=np.where(D.e, 5, 8))).closed_form().converged


WIDE = D.assign(low=D.x - 2, high=D.x + 2, floor=np.floor(3 * D.x), cap=np.floor(3 * D.x) + 1)


@pytest.mark.parametrize(
    ("formula", "rows"),
    [
        ("low ~ 1", WIDE),  # every bracket holds 0
        ("low ~ 1", WIDE.assign(low=WIDE.low.mask(D.index == 3, 0), high=(D.index != 3) * 3)),
        ("floor ~ x", WIDE.assign(high=WIDE.cap)),  # the line 3x passes through them all
        ("low ~ x", WIDE.assign(low=WIDE.low.where(D.e > 0), high=WIDE.high.where(D.e == 0))),
    ],
)
def test_brackets_that_one_line_passes_through(formula, rows):
    with pytest.raises(bl.InputError, match=r"every row's interval.*sigma=<number>"):
        bl.linear(formula, rows, upper="high")
    assert bl.linear(formula, rows, upper="high", sigma=1).closed_form().converged


def test_one_bracket_that_the_line_misses_is_enough():
    rows = WIDE.assign(floor=WIDE.floor + 2 * (D.index == 5), cap=WIDE.cap + 2 * (D.index == 5))
    assert bl.linear("floor ~ x", rows, upper="cap").closed_form().converged


def test_one_row_that_differs_is_enough():
    assert bl.gamma("y ~ 1", D.assign(y=np.where(D.index == 1, 2, 1))).closed_form().converged


@pytest.mark.parametrize(
    ("model", "intercept"),
    [
        (partial(bl.survival, distribution="weibull", sigma=1), np.log(0.5)),
        (partial(bl.gamma, shape=2), np.log(0.5)),
        (partial(bl.beta, precision=5), 0),
    ],
)
def test_a_known_spread_needs_none_in_the_rows(model, intercept):
    found = model("same ~ 1", D).closed_form().coef["Intercept"]
    assert found == pytest.approx(intercept, abs=1e-6)
