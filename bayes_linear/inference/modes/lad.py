"""Least absolute deviations, alone or with a ridge penalty: the mode under Laplace noise.

For n rows with the weights w, the problem is to minimise

    Σ w·|y − Xx| − pull·x + Σ precision·x²/2.

The `pull` is 0 for a median, and (2q − 1)·Xᵀw for the quantile q.
Split each residual as y − Xx = u − v with u, v ≥ 0, and let a be the multiplier of that equation.
The optimum then has

    |a| ≤ w,    precision·x = Xᵀa + pull,    u·(w − a) = 0,    v·(w + a) = 0.

With no penalty that is a linear programme, for HiGHS. With one it is quadratic, and SciPy has no
solver for that. So a primal-dual interior-point method is written out, as Portnoy and Koenker
(1997) use for quantile regression.
"""

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.summaries.qr import equilibrated, solve_gram, triangle, with_prior

# The usual settings of a path-following method (Nocedal and Wright 2006, chapter 14).
_CENTRING = 0.1  # the share of the present gap that a step aims for
_TO_BOUNDARY = 0.99  # the most of the way to a bound that a step may go
_CLOSED = 1e-15  # a gap that is at rounding, for residuals near 1
_MOST_STEPS = 200  # a guard, since a full step closes nine tenths of the gap


def lad(X: Array, y: Array, w: Array, precision: Array, pull: Array) -> Array:
    """The best x, (d,)."""
    # The solvers' tolerances assume that the columns, the residuals and the weights are near 1.
    X, lengths = equilibrated(X)
    unit = float(w @ np.abs(y) / w.sum()) or 1.0
    pull = pull / lengths / w.mean()
    if precision.any():
        scaled_precision = precision * unit / lengths**2 / w.mean()
        x = _quadratic_programme(X, y / unit, w / w.mean(), scaled_precision, pull)
    else:
        x = _linear_programme(X, y / unit, w / w.mean(), pull)
    return x * unit / lengths


def _linear_programme(X: Array, y: Array, w: Array, pull: Array) -> Array:
    """Solve the dual, to maximise y·a over |a| ≤ w with Xᵀa = −pull. Its multipliers are x."""
    from scipy.optimize import linprog

    n, d = X.shape
    # Orthonormal columns keep HiGHS's absolute tolerances meaningful for correlated predictors.
    Q, R = np.linalg.qr(X) if n >= d else (X, np.eye(d))
    result = linprog(
        -y,
        A_eq=Q.T * np.sqrt(n),
        b_eq=-np.linalg.solve(R.T, pull) * np.sqrt(n),
        bounds=np.column_stack([-w, w]),
        method="highs-ipm",
        options={"presolve": False},
    )
    return np.linalg.solve(R, -result.eqlin.marginals * np.sqrt(n))


def _quadratic_programme(X: Array, y: Array, w: Array, precision: Array, pull: Array) -> Array:
    """Newton's steps on the optimum's equations, with the two products aimed at a shrinking μ."""
    n, d = X.shape
    x = np.zeros(d)
    u = np.maximum(y, 0) + 1
    v = np.maximum(-y, 0) + 1
    # These are w − a and w + a. They are kept apart, because one of them nears 0.
    u_slack = w.copy()
    v_slack = w.copy()
    for _ in range(_MOST_STEPS):
        gap = (u @ u_slack + v @ v_slack) / (2 * n)
        if gap < _CLOSED:
            break
        mu = _CENTRING * gap

        # Eliminating du, dv and da leaves a ridge regression for dx, with the weights 1/variance.
        a = (v_slack - u_slack) / 2
        variance = u / u_slack + v / v_slack
        response = y - X @ x - mu * (1 / u_slack - 1 / v_slack)
        R = with_prior(triangle(X / np.sqrt(variance)[:, None]), precision)
        dx = solve_gram(R, X.T @ (a + response / variance) + pull - precision * x)
        da = (response - X @ dx) / variance
        du = (mu + u * da) / u_slack - u
        dv = (mu - v * da) / v_slack - v

        falls = (
            -du / u,
            -dv / v,
            da / u_slack,
            -da / v_slack,
        )  # as shares of what must stay positive
        share = _TO_BOUNDARY / max(*(fall.max() for fall in falls), _TO_BOUNDARY)
        x = x + share * dx
        u = u + share * du
        v = v + share * dv
        u_slack = u_slack - share * da
        v_slack = v_slack + share * da
    return x
