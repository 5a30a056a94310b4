"""Assertions that hold of several families, but not of all."""

import pytest
from numpy.testing import assert_allclose

import bayes_linear as bl
from tests.cases import FLAT_COEFFICIENTS


def assert_modes_are(model, parameters, log_density):
    """By each route, for a model with no sigma."""
    for found in (model.closed_form(), model.closed_form("gradient"), model.find_map()):
        assert found.parameters.to_dict() == pytest.approx(parameters, abs=1e-6)
        assert found.log_density == pytest.approx(log_density)
        assert found.sigma is None


def assert_level_is_separated(study):
    """Once all of its responses are 0."""
    data = study.data.assign(y=study.data.y.where(study.data.g != "c", 0))
    with pytest.warns(bl.FitWarning, match=r"Separation.*g\[T.c\]"):
        assert study.build(data).closed_form().converged
    with pytest.raises(bl.InputError, match=r"g\[T.c\].*flat prior"):
        study.build(data, **FLAT_COEFFICIENTS)


def assert_units_change_nothing(study, **options):
    """Of the response or of x, under the default priors."""
    other = study.data.assign(x=5 - 300 * study.data.x, y=1e6 * study.data.y)
    found = study.build(other, **options).closed_form().predict(other[:5])
    expected = study.build(**options).closed_form().predict(study.data[:5])
    assert_allclose(found / 1e6, expected, rtol=1e-6)


def verdicts(model, sampler="auto"):
    return model.sample(500, seed=1, sampler=sampler).predictive_check()["verdict"]
