"""Least absolute deviations, alone or with a ridge penalty."""

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.summaries.qr import equilibrated, solve_gram, triangle, with_prior


def lad(X: Array, y: Array, w: Array, precision: Array) -> Array:
    """The x that minimises Σ w·|y − Xx| + Σ precision·x²/2."""
    X, lengths = equilibrated(X)
    # In these units the residuals are near 1, which is what the solvers' tolerances assume.
    unit = float(w @ np.abs(y) / w.sum()) or 1.0
    if precision.any():
        x = _quadratic_programme(
            X, y / unit, w / w.mean(), precision * unit / lengths**2 / w.mean()
        )
    else:
        x = _linear_programme(X, y / unit, w / w.mean())
    return x * unit / lengths


def _linear_programme(X: Array, y: Array, w: Array) -> Array:
    """Solve the dual, max y·a over |a| ≤ w with Xᵀa = 0. Its multipliers are x."""
    from scipy.optimize import linprog

    # Orthonormal columns keep HiGHS's absolute tolerances meaningful for correlated predictors.
    Q, R = np.linalg.qr(X) if len(X) >= X.shape[1] else (X, np.eye(X.shape[1]))
    result = linprog(
        -y,
        A_eq=Q.T * np.sqrt(len(X)),
        b_eq=np.zeros(Q.shape[1]),
        bounds=np.column_stack([-w, w]),
        method="highs-ipm",
        options={"presolve": False},
    )
    return np.linalg.solve(R, -result.eqlin.marginals * np.sqrt(len(X)))


def _quadratic_programme(X: Array, y: Array, w: Array, precision: Array) -> Array:
    """Follow the central path of a primal-dual interior-point method; SciPy has no QP solver.

    The residual is split as y − Xx = u − v with u, v ≥ 0, and a in (−w, w) is its multiplier.
    At the optimum, precision·x = Xᵀa and u·(w − a) = v·(w + a) = 0.
    """
    x, u, v = np.zeros(X.shape[1]), np.maximum(y, 0) + 1, np.maximum(-y, 0) + 1
    below, above = w.copy(), w.copy()  # w − a and w + a, kept apart for their small values
    for _ in range(200):
        gap = (u @ below + v @ above) / (2 * len(y))
        if gap < 1e-15:
            break
        target = 0.1 * gap
        slack = u / below + v / above
        wanted = y - X @ x - target * (1 / below - 1 / above)
        R = with_prior(triangle(X / np.sqrt(slack)[:, None]), precision)
        dx = solve_gram(R, X.T @ ((above - below) / 2 + wanted / slack) - precision * x)
        da = (wanted - X @ dx) / slack
        du, dv = (target + u * da) / below - u, (target - v * da) / above - v
        steepest = max((-du / u).max(), (-dv / v).max(), (da / below).max(), (-da / above).max())
        step = 0.99 / max(steepest, 0.99)
        x, u, v = x + step * dx, u + step * du, v + step * dv
        below, above = below - step * da, above + step * da
    return x
