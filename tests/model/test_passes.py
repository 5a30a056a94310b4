"""Sums over many small pieces, against the same sums over all rows at once."""

import numpy as np
import pytest
from scipy.special import expit

import bayes_linear as bl
from bayes_linear.inference.modes.newton import expand
from bayes_linear.inputs.design import passes


@pytest.fixture
def data(monkeypatch):
    monkeypatch.setattr(passes, "_CELLS", 100)
    rng = np.random.default_rng(0)
    late_third_value = np.where(np.arange(500) == 499, 2, rng.integers(0, 2, 500))
    X = np.column_stack([rng.normal(5, 2, 500), 3 * rng.integers(0, 2, 500), late_third_value])
    return X, rng.integers(0, 2, 500), rng.integers(1, 5, 500), rng.standard_normal(500)


def test_triangle_and_moments(data):
    X, y, w, offset = data
    problem = bl.linear(X, y, weights=w, offset=offset)._problem
    full = np.column_stack([np.ones(500), X, y - offset])
    mean = np.average(full, axis=0, weights=w)
    np.testing.assert_allclose(problem.triangle.T @ problem.triangle, full.T * w @ full)
    np.testing.assert_allclose(problem.moments.mean, mean)
    sd = np.sqrt(w @ (full - mean) ** 2 / (w.sum() - 1))
    np.testing.assert_allclose(problem.moments.sd, sd, atol=1e-12)
    np.testing.assert_array_equal(problem.moments.high, [1, np.nan, 3, np.nan, np.nan])


@pytest.mark.parametrize("shift", [0, 1e6], ids=["by Cholesky", "by QR"])
def test_logistic_expansion(data, shift):
    X, y, w, offset = data
    X = X + np.array([shift, 0, 0])
    problem = bl.logistic(X, y, weights=w, offset=offset, center=False)._problem
    theta = np.array([0.1 - 0.2 * shift, 0.2, -0.3, 0.4])
    X = np.column_stack([np.ones(500), X])
    p, found = expit(X @ theta + offset), expand(problem, theta, {})
    assert found.value == pytest.approx(w @ np.log(np.where(y, p, 1 - p)))
    np.testing.assert_allclose(found.gradient, w * (y - p) @ X)
    R = np.linalg.qr(X * np.sqrt(w * p * (1 - p))[:, None], mode="r")
    np.testing.assert_allclose(np.abs(found.R), np.abs(R), rtol=1e-6)
