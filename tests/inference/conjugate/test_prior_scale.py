import numpy as np
from numpy.testing import assert_allclose

from bayes_linear.inference.conjugate.prior_scale import ridge_terms


def test_the_two_sums_are_those_of_the_dense_covariance():
    rng = np.random.default_rng(0)
    X, y, taus = rng.normal(size=(7, 3)), rng.normal(size=7), np.array([0, 0.3, 20])
    U, s, _ = np.linalg.svd(X, full_matrices=False)
    log_det, squares = ridge_terms(s, y @ U, taus)
    unexplained = y @ y - ((y @ U) ** 2).sum()
    covariances = [np.eye(7) + tau**2 * X @ X.T for tau in taus]
    assert_allclose(log_det, [np.linalg.slogdet(V)[1] for V in covariances])
    assert_allclose(squares + unexplained, [y @ np.linalg.solve(V, y) for V in covariances])
