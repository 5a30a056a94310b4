"""The lasso with a penalty for each term, solved exactly by SciPy's non-negative least squares."""

import numpy as np
from scipy.linalg import solve_triangular

from bayes_linear.arrays import Array
from bayes_linear.model.summaries.qr import equilibrated, solve_gram, triangle


def lasso(A: Array, c: Array, kink: Array) -> Array:
    """The x that minimises ‖Ax‖²/2 − c·x + Σ kink·|x|, with exact zeros.

    For ‖b − Ax‖²/2, c is Aᵀb. The columns whose kink is 0 must be independent.
    """
    free, held = kink == 0, kink > 0
    k = int(free.sum())
    R = triangle(np.hstack([A[:, free], A[:, held]]))
    top, across, rest = R[:k, :k], R[:k, k:], R[k:, k:]
    # The unpenalised terms are linear in the others, so they are solved for and substituted.
    explained = across.T @ solve_triangular(top, c[free], trans="T")
    x = np.zeros(len(kink))
    x[held] = _all_penalised(rest, c[held] - explained, kink[held])
    x[free] = solve_gram(top, c[free] - top.T @ (across @ x[held]))
    return x


def _all_penalised(A: Array, c: Array, kink: Array) -> Array:
    """Solve the dual: the shortest fit f = Ax with |c − Aᵀf| ≤ kink.

    That is a least-distance programme (Lawson and Hanson 1974, chapter 23), and its multipliers
    are the positive and negative parts of x.
    """
    from scipy.optimize import nnls

    A, lengths = equilibrated(A)
    bounds = np.concatenate([c - kink, -c - kink]) / np.tile(lengths, 2)
    size = bounds.max()
    if size <= 0:
        return np.zeros(len(c))
    system = np.vstack([np.hstack([A, -A]), bounds / size])
    u, _ = nnls(system, np.append(np.zeros(len(A)), 1.0), maxiter=100 * len(bounds))
    positive, negative = np.split(u * size / (1 - system[-1] @ u), 2)
    return (positive - negative) / lengths
