"""What is particular to counts of which some could only be 0."""

import numpy as np
import pytest

import bayes_linear as bl
from bayes_linear.check.modes import check_modes
from tests.inference.samplers import harness
from tests.model.families.cases import study_of

STUDY = study_of("zero-inflated negative binomial")


@pytest.mark.slow
def test_a_series_keeps_a_negative_curvature():
    """A zero where many were expected bends the likelihood the wrong way."""
    model = study_of(STUDY.name, grouped=True).build(formula="y ~ x + g + ar1(visit | site)")
    assert {row.status for row in check_modes(model._problem)} == {"passed"}


def test_no_zeros_to_inflate():
    with pytest.warns(bl.FitWarning) as caught:
        STUDY.build(STUDY.data.assign(y=STUDY.data.y + 1))
    assert "no zeros to inflate" in str(caught[0].message)


@pytest.mark.slow
@pytest.mark.parametrize("zeros", ["~ 1", "~ x"])
def test_no_zeros_to_spare(zeros):
    x = np.random.default_rng(0).normal(size=400)
    rows = {"x": x, "y": np.random.default_rng(1).poisson(np.exp(0.3 + 0.4 * x))}
    fit = bl.poisson("y ~ x", rows, zero_inflation=zeros).sample(seed=1)
    assert fit.diagnostics.ok and fit.check().ok
    assert np.median(harness.draws_of(fit, "zero: Intercept")) < -2.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hurdle": "~ 1"}, "Choose one"),
        ({"zero_inflation": True}, "takes a formula"),
        ({"zero_inflation": "y ~ x"}, "Leave out the left"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(bl.InputError, match=message):
        STUDY.build(**options)
