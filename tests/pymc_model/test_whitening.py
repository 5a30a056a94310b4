"""Each change of variables has the Jacobian and the gradient that it claims, by differences.

Nothing here is compiled. Draws are read from x as PyMC itself reads them.
"""

import math
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_linear as bl
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.pymc_model import nuts
from bayes_linear.pymc_model.variables import latent_name
from bayes_linear.pymc_model.whitening.choose import whitening_of
from tests.cases import ElasticNet, model_of, wide
from tests.groups import DATA

ROWS = DATA[:90].assign(t=np.arange(90) % 15, grade=pd.qcut(DATA.y[:90], 4, labels=False))
MIXED = {"air_flow": bl.Laplace(0, 1), "acid_conc": ElasticNet(1, 2), "water_temp": bl.Flat()}
POSITIVE, HORSESHOE = bl.Truncated(bl.Normal(0, 1), lower=0), bl.Horseshoe(1)
MODELS = {
    "linear": lambda: model_of("diabetes"),
    "logistic": lambda: model_of("breast_cancer", prior=bl.StudentT(3, 0, 1)),
    "few rows, mixed priors": lambda: model_of("stackloss", prior=MIXED),
    "more columns than rows": lambda: bl.linear(*wide(8, 12), intercept=False),
    "student": lambda: model_of("stackloss", noise="student"),
    "bounds": lambda: bl.linear("y ~ x + z", ROWS, prior={"z": POSITIVE}),
    "horseshoe": lambda: model_of("stackloss", prior=HORSESHOE),
    "horseshoe, known sigma": lambda: model_of("stackloss", prior=HORSESHOE, sigma=3),
    "horseshoe, cutpoints": lambda: bl.ordinal("grade ~ x + z", ROWS, prior=HORSESHOE),
    "horseshoe, groups": lambda: bl.linear("y ~ x + z + (1 | b)", ROWS, prior=HORSESHOE),
    "correlations": lambda: bl.linear("y ~ x + (1 + x + z | a) + (1 | b)", ROWS),
    "groups, cutpoints": lambda: bl.ordinal("grade ~ x + (1 | a)", ROWS),
    "smooth and series": lambda: bl.poisson("count ~ s(x, k=5) + ar1(t)", ROWS),
}
each_model = pytest.mark.parametrize("name", MODELS)


@cache
def problem_of(name):
    return MODELS[name]()._problem


@cache
def whitening(name):
    return whitening_of(problem_of(name))


def points(name, count):
    return np.random.default_rng(0).normal(0, 0.7, (count, whitening(name).layout.size))


def differences(function, w, step=1e-5):
    steps = step * np.eye(len(w))
    return np.array([function(w + e) - function(w - e) for e in steps]) / (2 * step)


@each_model
def test_the_jacobian_is_that_of_the_map(name):
    of_flat = whitening(name).wrap(lambda x: (0.0, np.zeros_like(x)))
    gaps = [
        of_flat(w)[0] - np.linalg.slogdet(differences(whitening(name).to_model, w))[1]
        for w in points(name, 3)
    ]
    assert np.ptp(gaps) < 1e-5


@each_model
def test_the_gradient_is_that_of_the_value(name):
    w, direction = points(name, 2)
    wrapped = whitening(name).wrap(lambda x: (direction @ x, direction.copy()))
    # The derivatives in latent terms' scales are themselves one-sided differences, of step 10⁻⁴.
    tolerance = 1e-3 if problem_of(name).latent else 1e-6
    expected = differences(lambda w: wrapped(w)[0], w)
    assert_allclose(wrapped(w)[1], expected, rtol=tolerance, atol=tolerance)


@each_model
def test_draws_are_what_pymc_makes_of_the_same_point(name):
    problem, layout = problem_of(name), whitening(name).layout
    x = np.array([whitening(name).to_model(w) for w in points(name, 2)])
    draws = layout.draws(x[None], Settings(draws=2, chains=1, seed=0), {})

    model = nuts.model_to_sample(problem)
    assert set(layout.shapes) == {variable.name for variable in model.free_RVs}
    values = [model.rvs_to_values[model[variable]] for variable in layout.shapes]
    ends = np.cumsum([math.prod(shape) for shape in layout.shapes.values()])
    parts = map(np.reshape, np.split(x[1], ends[:-1]), layout.shapes.values())
    ours = {"beta": draws.beta[0, 1]}
    ours |= {scale: draws.scales[scale][0, 1] for scale in problem.inferred_parameters}
    for k, effects in enumerate(draws.effects):
        ours[f"{latent_name(problem, k)}_effect"] = effects[..., 0, 1]
    outputs = model.replace_rvs_by_values([model[variable] for variable in ours])
    theirs = model.compile_fn(
        outputs, inputs=values, point_fn=False, mode="FAST_COMPILE", on_unused_input="ignore"
    )(*parts)
    for (variable, value), expected in zip(ours.items(), theirs, strict=True):
        assert_allclose(value, expected, rtol=1e-9, atol=1e-12, err_msg=variable)


def test_a_gaussian_posterior_becomes_standard_normal():
    model = model_of("diabetes", sigma=55)
    plain = model.to_pymc()
    logp = plain.compile_logp(mode="FAST_COMPILE")
    change = whitening_of(model._problem)
    w = np.random.default_rng(0).normal(size=(3, 11))
    heights = [logp({"centred_intercept": x[0], "slopes": x[1:]}) for x in map(change.to_model, w)]
    assert np.ptp(heights + (w**2).sum(axis=1) / 2) < 1e-8
