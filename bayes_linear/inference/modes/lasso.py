"""The lasso with a penalty for each coefficient, solved exactly by non-negative least squares.

The problem is to minimise

    ‖Ax‖²/2 − c·x + Σ kink·|x|.

For the usual ‖b − Ax‖²/2, c is Aᵀb. The dual is to find the shortest fit f = Ax for which
|c − Aᵀf| ≤ kink. That is a least-distance programme, which SciPy's `nnls` solves in finitely many
steps (Lawson and Hanson 1974, chapter 23). Its multipliers are the positive and the negative parts
of x. So the zeros are exact, and there is no tolerance to choose.
"""

import numpy as np
from scipy.linalg import solve_triangular

from bayes_linear.arrays import Array
from bayes_linear.model.summaries.qr import equilibrated, solve_gram, triangle

_STEPS_PER_CONSTRAINT = 100  # a guard, well above SciPy's own 3, since running out is an error


def lasso(A: Array, c: Array, kink: Array) -> Array:
    """The best x, (d,). The columns of A whose kink is 0 must be independent.

    Those unpenalised coefficients are linear in the others, so they are eliminated first.
    """
    free = kink == 0
    penalised = kink > 0
    k = int(free.sum())
    R = triangle(np.hstack([A[:, free], A[:, penalised]]))
    R_free = R[:k, :k]
    R_across = R[:k, k:]
    R_penalised = R[k:, k:]

    explained = R_across.T @ solve_triangular(R_free, c[free], trans="T")
    x = np.zeros(len(kink))
    x[penalised] = _all_penalised(R_penalised, c[penalised] - explained, kink[penalised])
    x[free] = solve_gram(R_free, c[free] - R_free.T @ (R_across @ x[penalised]))
    return x


def _all_penalised(A: Array, c: Array, kink: Array) -> Array:
    """The dual's constraints are G·f ≥ h, with Gᵀ = [A, −A] and h = (c − kink, −c − kink).

    If u ≥ 0 minimises ‖Gᵀu‖² + (h·u − 1)², then their multipliers are u/(1 − h·u).
    """
    from scipy.optimize import nnls

    A, lengths = equilibrated(A)
    h = np.concatenate([c - kink, -c - kink]) / np.tile(lengths, 2)
    unit = h.max()
    if unit <= 0:  # f = 0 meets every constraint
        return np.zeros(len(c))
    h = h / unit
    matrix = np.vstack([np.hstack([A, -A]), h])
    target = np.append(np.zeros(len(A)), 1.0)
    u, _ = nnls(matrix, target, maxiter=_STEPS_PER_CONSTRAINT * len(h))
    positive, negative = np.split(u * unit / (1 - h @ u), 2)
    return (positive - negative) / lengths
