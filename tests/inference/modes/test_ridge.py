from fractions import Fraction

import numpy as np
import pytest

import bayes_linear as bl
from benchmarks import nist
from tests.cases import FLAT_COEFFICIENTS


@pytest.mark.reference
def test_certified_digits(reference):
    reached = {
        name: nist.digits(nist.ours(X, y, intercept), certified)
        for name, X, y, intercept, certified in nist.problems(reference / "nist")
    }
    assert reached.pop("Filip") >= 7
    assert len(reached) == 10
    assert min(reached.values()) >= 10, reached


def test_polishing_equals_exact_arithmetic():
    rng = np.random.default_rng(0)
    x, y, w = 1e7 + rng.random(20), 1e3 * rng.standard_normal(20), rng.integers(1, 4, 20) / 3
    found = bl.linear(x, y, weights=w, sigma=1, **FLAT_COEFFICIENTS).closed_form().coef
    x, y, w = (np.array([Fraction(v) for v in values]) for values in (x, y, w))
    centred = x - w @ x / w.sum()
    slope = (w * centred) @ y / ((w * centred) @ centred)
    intercept = w @ (y - slope * x) / w.sum()
    np.testing.assert_allclose(found, [float(intercept), float(slope)], rtol=1e-14)


def test_polishing_gives_up_where_it_would_diverge():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((5, 8)), rng.standard_normal(5)
    found = bl.linear(X, y, intercept=False, prior=bl.Normal(0, 1), sigma=1e-15).closed_form()
    assert np.linalg.norm(found.coef) < 2 * np.linalg.norm(np.linalg.pinv(X) @ y)
