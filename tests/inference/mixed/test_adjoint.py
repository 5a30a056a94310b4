"""The gradient of Laplace's approximation, against differences that solve for every mode anew."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_linear as bl
from bayes_linear.inference.mixed.adjoint import Tangent
from bayes_linear.inference.mixed.laplace import Marginal, is_restricted
from bayes_linear.model.families.noise import additive_noise
from tests.groups import RIGHTS
from tests.inference.samplers.test_hmc import MODELS, ROWS

PANEL = ROWS.assign(a=np.arange(90) // 5, b=np.arange(90) % 5)
CASES = MODELS | {
    "crossed": lambda: bl.logistic(f"event ~ x + {RIGHTS[2]}", ROWS, link="probit"),
    "ordinal": lambda: bl.ordinal("grade ~ x + (1 | b) + (1 | a)", ROWS),
    "panel": lambda: bl.poisson("count ~ x + ar1(b | a)", PANEL),
    "alike series": lambda: bl.linear("y ~ x + ar1(b | a)", PANEL, noise=bl.StudentNoise(9)),
    "series, crossed": lambda: bl.poisson("count ~ x + ar1(b) + (1 | c)", ROWS),
    "heavy prior": lambda: bl.poisson("count ~ x + s(z, k=5)", ROWS, prior=bl.StudentT(3, 0, 0.2)),
}


def gradients(model):
    marginal = Marginal(problem := model._problem)
    k, held = len(marginal.start), not (additive_noise(problem.family) or is_restricted(problem))
    psi = 1.1 * marginal.start + 0.2 * ~marginal.coordinates.positive
    point = np.append(psi, np.full(problem.d * held, 0.3))
    steps = 1e-4 * np.eye(len(point))
    psi, gamma = np.split(point + np.vstack([0 * point, steps, -steps]), [k], axis=1)
    quick = marginal.linearised_log_evidence(psi, gamma if held else None)
    slow = [marginal.log_evidence(a, b if held else None) for a, b in zip(psi, gamma, strict=True)]
    return [np.subtract(*np.split(np.array(x[1:]), 2)) / 2e-4 for x in (quick, slow)]


@pytest.mark.parametrize("name", CASES)
def test_it_is_the_derivative(name):
    assert_allclose(*gradients(CASES[name]()), atol=2e-4, rtol=1e-5)


def test_without_the_modes_own_movement_it_is_not(monkeypatch):
    monkeypatch.setattr(Tangent, "_solve", lambda self, side, held: 0 * side)
    assert np.abs(np.subtract(*gradients(CASES["crossed"]()))).max() > 0.1
