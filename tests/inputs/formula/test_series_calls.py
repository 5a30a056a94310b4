"""What may stand on each side of a series' bar, and inside a smooth."""

import re

import numpy as np
import pandas as pd
import pytest

import bayes_linear as bl
from bayes_linear.inputs.formula.factors import read_factor
from bayes_linear.inputs.formula.formula import parse

RNG = np.random.default_rng(0)
D = pd.DataFrame({"t": np.arange(96) // 6, "a": list("uuuvvv") * 16, "b": [1, 2, 3] * 32})
D["x"], D["ab"] = RNG.normal(size=96), D.a + ":" + D.b.astype(str)
D["y"] = RNG.normal(size=(16, 6)).cumsum(axis=0).ravel() + RNG.normal(size=96)


def test_each_combination_has_a_series():
    crossed, pasted = (bl.linear(f"y ~ x + ar1(t | {g})", D).closed_form() for g in ("a:b", "ab"))
    np.testing.assert_allclose(crossed.parameters, pasted.parameters, rtol=1e-6)
    found, expected = crossed.group_effects("ar1(t|a:b)"), pasted.group_effects("ar1(t|ab)")
    assert found.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(crossed.predict(D), pasted.predict(D), atol=1e-6)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("ar1(t + x | a)", "write I(t + x)"),
        ("ar1(0 + t + log(b) | a)", "would be computed as one number"),
        ("ar1(t * x)", "write I(t * x)"),
        ("s(t + x)", "s(x) + s(z)"),
        ("ar1(t | a / b)", "one column, or a:b"),
        ("ar1(t | a + b)", "one column, or a:b"),
        ("ar1(t | a:log(b))", "one column, or a:b"),
        ("ar1(t:x | a)", "t:x cannot be inside a call"),
        ("s(x, by=a:b)", "a:b cannot be inside a call"),
        ("ar1(0 + factor(t) | a)", "write the time as a number"),
        ("ar1(t | a @ b)", "not a well-formed"),
    ],
)
def test_what_reads_as_several_terms_is_refused(term, message):
    with pytest.raises(bl.InputError, match=re.escape(message)):
        bl.linear(f"y ~ {term}", D)


@pytest.mark.parametrize("time", ["I(t + b)", "t + b / 12", "12 * t + b", "t - b"])
def test_plain_arithmetic_is_a_time(time):
    assert f"ar1({time}|a)" in str(bl.linear(f"y ~ ar1({time} | a)", D))


def test_a_saved_formula_with_a_sum_is_still_read():
    assert parse("y ~ ar1(t + x | a)").names == ("y", "t", "x", "a")


def test_a_colon_or_an_at_in_quotes_stays():
    assert read_factor("I(`a:b` == 'u @ 1:2')").name == "I(`a:b` == 'u @ 1:2')"
