"""A predictor's regression on the other predictors, from which its gaps are proposed.

The regressors W, (n, p), are a column of ones and the others' scores and dummies. A number has a
linear regression of its score. Levels have a multinomial logistic one, in which level k has the log
odds W·Bₖ against the first. If the levels are ordered, Bₖ's slopes are k times one set: the
adjacent-category model (Agresti 2010). Two levels make it a logistic regression.

The priors are weak normal ones, there to keep a draw finite where columns repeat or separate.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.gaps import Predictor

_PRECISION = 2.5**-2  # of a coefficient of standardised columns, as for any default prior
_LEAST_SQUARES = 0.01  # added to a residual sum of squares, for a column that the others fix
_LONGEST_STEP = 2.0  # in any log odds, beyond which Newton's method may overshoot
_NEAR = 0.5  # a step that moves no log odds by more is the last: the next would be far shorter
_MOST_STEPS = 25


@dataclass(frozen=True, eq=False)
class Regression:
    """`coefficients` is (p, levels − 1); or for a number (p + 1, 1), which ends in σ."""

    column: Predictor
    coefficients: Array

    def values(self, W: Array, normals: Array) -> Array:
        """A value for each row of W, (..., n), from standard normals that broadcast to that."""
        if not self.column.levels:
            *slopes, sigma = self.coefficients[:, 0]
            return self.column.from_scores(W @ np.array(slopes) + sigma * normals)
        below = _chances(W, self.coefficients).cumsum(axis=1)[:, :-1]
        return (special.ndtr(normals)[..., None] > below).sum(axis=-1).astype(float)


def fit(
    column: Predictor,
    W: Array,
    values: Array,
    rng: np.random.Generator | None,
    near: Regression | None = None,
) -> Regression:
    """A draw from the posterior; or with no `rng` its mode. A search for that starts `near`."""
    if not column.levels:
        return Regression(column, _linear(W, column.regressors(values)[:, 0], rng)[:, None])
    start = np.zeros((W.shape[1], column.width)) if near is None else near.coefficients
    return Regression(
        column, _logistic(W, column.regressors(values), column.is_ordered, start, rng)
    )


def _linear(W: Array, y: Array, rng: np.random.Generator | None) -> Array:
    """By the conjugate normal and inverse-gamma posterior."""
    n, p = W.shape
    R = linalg.cholesky(W.T @ W + _PRECISION * np.eye(p), check_finite=False)
    c = linalg.solve_triangular(R, y @ W, trans="T", check_finite=False)
    sigma = np.sqrt((y @ y - c @ c + _LEAST_SQUARES) / (rng.chisquare(n) if rng else n))
    if rng:
        c += sigma * rng.standard_normal(p)
    return np.append(linalg.solve_triangular(R, c, check_finite=False), sigma)


def _chances(W: Array, B: Array) -> Array:
    """Of each level, (n, levels)."""
    odds = np.exp(np.column_stack([np.zeros(len(W)), W @ B]).clip(max=100))
    return odds / odds.sum(axis=1, keepdims=True)


def _logistic(
    W: Array, dummies: Array, is_ordered: bool, start: Array, rng: np.random.Generator | None
) -> Array:
    """By Laplace's approximation. B, laid out level by level, is T times the free coefficients."""
    p, K = start.shape
    T = np.eye(K * p)
    if is_ordered:
        intercepts, slopes = np.split(np.eye(p), [1], axis=1)
        T = np.hstack(
            [np.kron(np.eye(K), intercepts), np.kron(np.arange(1, K + 1)[:, None], slopes)]
        )
    free = start.T.ravel() @ T / (T * T).sum(axis=0)
    for _ in range(_MOST_STEPS):
        chances = _chances(W, (T @ free).reshape(K, p).T)[:, 1:]
        weighted = (chances[:, :, None] * W[:, None, :]).reshape(len(W), K * p)
        H = linalg.block_diag(*np.split(weighted.T @ W, K)) - weighted.T @ weighted
        R = linalg.cholesky(T.T @ H @ T + _PRECISION * np.eye(len(free)), check_finite=False)
        gradient = ((dummies - chances).T @ W).ravel() @ T - _PRECISION * free
        in_sds = linalg.solve_triangular(R, gradient, trans="T", check_finite=False)
        step = linalg.solve_triangular(R, in_sds, check_finite=False)
        reach = np.abs(W @ (T @ step).reshape(K, p).T).max()
        free = free + step / max(reach / _LONGEST_STEP, 1)
        if reach < _NEAR:
            break
    if rng:
        free = free + linalg.solve_triangular(R, rng.standard_normal(len(free)), check_finite=False)
    return (T @ free).reshape(K, p).T
