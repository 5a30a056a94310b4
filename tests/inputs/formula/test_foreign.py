"""A formula from R, brms or Bambi gets the call that does it here."""

import re

import numpy as np
import pandas as pd
import pytest

import bayes_linear as bl

DATA = {"s": [1, 0, 3, 2], "n": [3, 2, 4, 4], "p": [1 / 3, 0, 0.75, 0.5], "x": [1, 2, 3, 4]}
TRIALS = 'bl.logistic("s ~ ...", data, trials="n")'


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("cbind(s, n-s) ~ x", TRIALS),
        ("cbind(s, f) ~ x", f"{TRIALS}, with a column n of s + f"),
        ("p(s, n) ~ x", TRIALS),
        ("s | trials(n) ~ x + (1 | g)", TRIALS),
        ("s|trials(10)~-1 + x", "trials=10)"),
        ("y | se(v, sigma = TRUE) ~ x", 'bl.linear("y ~ ...", data, sigma="v"), and add (1 | id)'),
        ("y | se(sqrt(v)) ~ x", "sigma=<a column of sqrt(v)>)"),
        ("cbind(n - s, s) ~ x", '"I(n - s) ~ ..."'),
        ("y | se(v) + weights(`my w`) ~ x", 'weights="my w"'),
        ("y | rate(t) ~ x", 'bl.poisson("y ~ ...", data, exposure="t")'),
        ("y | cens(c) ~ x", "censored=(lower, upper)"),
        ("y | trunc(lb=0) ~ x", "to_pymc()"),
        ("y | trunc(lb = 0) ~ x", "to_pymc()"),
        ("Surv(t, d == 2) ~ x", 'bl.survival("t ~ ...", data, event="d == 2")'),
        ("Surv(t) ~ x", 'bl.survival("t ~ ...", data)'),
        ("Surv(event=d, time=t) ~ x", 'bl.survival("t ~ ...", data, event="d")'),
        ("Surv(t, event=d, type='right') ~ x", 'bl.survival("t ~ ...", data, event="d")'),
        ("Surv(a, b, event=d) ~ x", 'bl.survival("b ~ ...", data, event="d", entry="a")'),
        ("Surv(b - a, 1 - c) ~ x", 'bl.survival("I(b - a) ~ ...", data, event="1 - c == 1")'),
        ("Surv(a, b, type='interval2') ~ x", 'bl.survival("a ~ ...", data, upper="b")'),
        ("Surv(a, b, d, 'interval') ~ x", 'bl.survival("low ~ ...", data, upper="high")'),
        ("Surv(t, s, type='mstate') ~ x", 'event={"relapse": "s == 1", "death": "s == 2"}'),
        ("y | cens(c, y2) ~ x", 'bl.linear("low ~ ...", data, upper="high")'),
        ("censored(a, b, c) ~ x", 'bl.linear("low ~ ...", data, upper="high")'),
        ("y ~ x + strata(g)", 'pass strata="g"'),
        ("y ~ x + strata(g, h)", 'pass strata=["g", "h"]'),
        ("y ~ x + tt(x)", 'pass varying="x"'),
        ("y ~ x + cluster(id)", 'pass subject="id"'),
        ("y ~ x + cluster(id)", 'pass cluster="id"'),
        ("y ~ frailty(g, distribution='gaussian')", "Write (1 | g)"),
        ("y ~ ar(time=t, gr=g)", "Write ar1(t | g)"),
        ("y ~ te(x, z, by=g)", "Write s(x, z, by=g)"),
        ("y ~ x | state + year", 'write "y ~ x + C(state) + C(year)"'),
        ("y ~ 1 | a^b", 'write "y ~ 1 + C(a):C(b)"'),
        ("y ~ x | a[t] + b[[t, u]]", 'write "y ~ x + C(a) + C(a):t + C(b):t + C(b):u"'),
        ("y ~ x | a | 0 | a", '"y ~ x + C(a)". For clustered errors, pass cluster="a"'),
        ("y ~ x + z | x", 'zero_inflation="~ x"'),
        ("y ~ x + 1 | g", "each in brackets of its own"),
        ("y ~ ordered(g)", "Write C(g, contr.poly)"),
        ("y ~ factor(g, levels=c('b', 'a'))", "Write C(g, levels=['b', 'a'])"),
        ("y ~ factor(g)", "Write C(g)"),
        ("y ~ x + (1 | as.factor(g))", "Write C(g)"),
        ("y ~ relevel(g, ref='b')", "Write C(g, Treatment('b'))"),
    ],
)
def test_the_error_shows_the_call(formula, advice):
    with pytest.raises(bl.InputError, match=re.escape(advice)):
        bl.linear(formula, DATA)


@pytest.mark.parametrize("options", [{"trials": "n"}, {"weights": "n"}, {}])
def test_the_advice_on_a_proportion_gives_the_model_of_the_counts(options):
    with pytest.raises(bl.InputError, match="proportion") as caught:
        bl.logistic("p ~ x", DATA, **options)
    left = re.search(r'logistic\("(.*) ~ \.\.\.", data, trials="n"', str(caught.value))[1]
    advised, counted = (bl.logistic(f"{y} ~ x", DATA, trials="n") for y in (left, "s"))
    assert advised.closed_form().coef.equals(counted.closed_form().coef)


@pytest.mark.parametrize(
    ("formula", "refusal"),
    [
        ("Surv(t, d, type='mstate') ~ x", "no model of several states"),
        ("Surv(t, d, origin=5) ~ x", "no origin"),
        ("y | mi() ~ x", "Nothing here does what mi() does"),
        ("cbind(a, b, c) ~ x", "no model of several responses"),
        ("y ~ x + frailty(g)", "no gamma or t frailty"),
        ("y ~ ti(x, z)", "no smooth of an interaction alone"),
        ("y ~ te(x, z, w)", "no smooth of more than two"),
        ("y ~ gp(x)", "no Gaussian process"),
        ("y ~ ar(t, g, p=2)", "no autoregression of an order above 1"),
        ("y ~ arma(t, g)", "no moving average"),
        ("y ~ x | state + year | d ~ z", "no model with instrumental variables"),
        ("y ~ x | d ~ z", "no model with instrumental variables"),
        ("y ~ x | state | (d ~ z) | state", "no model with instrumental variables"),
        ("y ~ d + x | z + x", "instruments, there is no such model"),
    ],
)
def test_a_model_that_is_not_here_gets_a_plain_no(formula, refusal):
    with pytest.raises(bl.InputError, match=re.escape(refusal)) as caught:
        bl.linear(formula, DATA)
    assert not re.search('Write|write "', str(caught.value))


def test_the_advice_on_fixed_effects_gives_the_within_estimator():
    rng = np.random.default_rng(0)
    state, year = np.indices((6, 5))
    x = rng.normal(size=(6, 5)) + state
    y = 2 * x + state**2 + np.sin(year) + rng.normal(size=(6, 5))
    columns = {"y": y, "x": x, "state": state, "year": year}
    data = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    with pytest.raises(bl.InputError) as caught:
        bl.linear("y ~ x | state + year", data)
    advised = re.search(r'write "(.*?)"', str(caught.value))[1]
    found = bl.linear(advised, data, prior=bl.Flat(), intercept=bl.Flat()).closed_form()
    within = x - x.mean(0) - x.mean(1, keepdims=True) + x.mean()
    assert found.coef["x"] == pytest.approx((within * y).sum() / (within**2).sum())


def test_the_advice_on_left_censoring_censors_those_rows():
    data = pd.DataFrame({"t": [1.0, 2, 3, 4, 6, 9], "d": [0, 1, 1, 0, 1, 1]})
    advice = 'data, upper="t"), with a column low that is t where d is 1, and otherwise empty'
    with pytest.raises(bl.InputError, match=re.escape(advice)):
        bl.survival("Surv(t, d, type='left') ~ 1", data)
    data = data.assign(low=data.t.where(data.d == 1), limit=np.log(data.t).where(data.d == 0, -9))
    flat = {"intercept": bl.Flat(), "sigma": bl.Flat()}
    times = bl.survival("low ~ 1", data, upper="t", distribution="lognormal", **flat)
    logs = bl.linear("log(t) ~ 1", data, censored=("limit", None), **flat)
    expected = logs.closed_form().parameters.to_dict()
    assert times.closed_form().parameters.to_dict() == pytest.approx(expected, rel=1e-5)
