import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayes_linear.inference.modes.ascent import Step, ascend


def climb(log_density, gradient, start, **options):
    """With a curvature that is taken for the identity. It gives the ascent, and its evaluations."""
    visited = []

    def expand(x):
        visited.append(x)
        return log_density(x), x

    def step_from(x):
        return Step(np.linalg.norm(gradient(x)), lambda share: x + share * gradient(x))

    return ascend(expand, step_from, start, **options), len(visited)


@pytest.mark.parametrize("curvatures", [[2.5, 1.0], [0.002, 1.0], [0.01, 0.5, 3.0]])
def test_acceleration_mends_steps_that_overshoot_or_creep(curvatures):
    h = np.array(curvatures)
    problem = (lambda x: -h @ x**2 / 2), (lambda x: -h * x), np.ones(len(h))
    assert not climb(*problem)[0].converged
    top, evaluations = climb(*problem, accelerated=True)
    assert top.converged and evaluations < 30
    assert_allclose(top.expansion, 0, atol=1e-6)


def test_an_ascent_stops_at_the_edge_of_the_density():
    top, evaluations = climb(lambda x: x[0] if x[0] <= 0.7 else -np.inf, np.ones_like, np.zeros(1))
    assert not top.converged and evaluations < 1000
    assert 0.7 - 1e-3 < top.expansion[0] <= 0.7
