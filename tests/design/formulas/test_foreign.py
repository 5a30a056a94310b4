"""A formula from R, brms or Bambi gets the call that does it here."""

import re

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
        ("y | se(v, sigma = TRUE) ~ x", 'bl.linear("y ~ ...", data, sigma="v")'),
        ("y | se(v) + weights(`my w`) ~ x", 'weights="my w"'),
        ("y | rate(t) ~ x", 'bl.poisson("y ~ ...", data, exposure="t")'),
        ("y | cens(c) ~ x", "censored=(lower, upper)"),
        ("y | trunc(lb=0) ~ x", "to_pymc()"),
        ("y | trunc(lb = 0) ~ x", "to_pymc()"),
        ("Surv(t, d == 2) ~ x", 'bl.survival("t ~ ...", data, event="d == 2")'),
        ("y | mi() ~ x", "one response, with no bar."),
        ("y ~ factor(g)", "Write C(g)"),
        ("y ~ x + (1 | as.factor(g))", "Write C(g)"),
        ("y ~ relevel(g, ref='b')", "Write C(g, Treatment("),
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
