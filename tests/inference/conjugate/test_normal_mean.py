import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bayes_linear import InputError
from bayes_linear.inference.conjugate.normal_mean import shrink_mean, shrink_vector_mean

COV = np.array([[2, 0.6], [0.6, 1]])
COV0 = np.array([[0.5, -0.3], [-0.3, 3]])
MU0, XBAR = np.array([1.0, -2]), np.array([3.0, 4])


def test_five_rows_by_hand():
    assert shrink_mean(4, 5, mu0=0, sigma0=1, sigma=1) == pytest.approx((20 / 6, 1 / 6))


def test_scalar_matches_quadrature():
    x, mu = np.array([2.0, 7, 4]), np.linspace(-10, 15, 5001)
    weight = stats.norm.pdf(mu, -1, 0.7) * stats.norm.pdf(x[:, None], mu, 3).prod(axis=0)
    mean = np.average(mu, weights=weight)
    expected = mean, np.average((mu - mean) ** 2, weights=weight)
    assert shrink_mean(x.mean(), 3, mu0=-1, sigma0=0.7, sigma=3) == pytest.approx(expected)


@pytest.mark.parametrize("vagueness", [1e-14, 1, 1e14])
def test_vector_matches_the_sum_of_precisions(vagueness):
    prior, data = np.linalg.inv(COV0 * vagueness), 7 * np.linalg.inv(COV)
    mean, cov = shrink_vector_mean(XBAR, 7, mu0=MU0, cov0=COV0 * vagueness, cov=COV)
    assert_allclose(cov, np.linalg.inv(prior + data), rtol=1e-10)
    assert_allclose(mean, np.linalg.solve(prior + data, prior @ MU0 + data @ XBAR), rtol=1e-10)


def test_vector_follows_a_change_of_units():
    unit = np.array([1e-8, 1e8])
    square = np.outer(unit, unit)
    mean, cov = shrink_vector_mean(XBAR, 7, mu0=MU0, cov0=COV0, cov=COV)
    scaled = shrink_vector_mean(
        XBAR * unit, 7, mu0=MU0 * unit, cov0=COV0 * square, cov=COV * square
    )
    assert_allclose(scaled[0], mean * unit)
    assert_allclose(scaled[1], cov * square)


def test_no_rows_give_the_prior():
    assert shrink_mean(np.nan, 0, mu0=3, sigma0=2, sigma=1) == (3, 4)
    mean, cov = shrink_vector_mean([np.nan, np.nan], 0, mu0=MU0, cov0=COV0, cov=COV)
    assert_array_equal(mean, MU0)
    assert_array_equal(cov, COV0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": -1}, "at least 0"),
        ({"xbar": [1, np.nan]}, "finite"),
        ({"mu0": [1, 2, 3]}, "shape"),
        ({"cov": [[1, 2], [2, 1]]}, "cov must"),
        ({"cov0": [[1, 0.5], [0, 1]]}, "cov0 must"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        shrink_vector_mean(**{"xbar": XBAR, "n": 3, "mu0": MU0, "cov0": COV0, "cov": COV} | change)


def test_a_negative_sd_is_not_squared_away():
    with pytest.raises(InputError, match="positive"):
        shrink_mean(1, 1, mu0=0, sigma0=-1, sigma=1)
