"""Truncated Newton's method, for sparse rows of so many columns that no d × d matrix is formed.

Each step solves H·Δ = g roughly by conjugate gradients, preconditioned by H's diagonal (Nocedal and
Wright 2006, §7.1). g is the gradient of the log posterior in the coefficients θ, and

    H = TᵀXᵀWXT + (the priors' curvature),

where W has the rows' weights. T is the centring, for which the reported coefficients are β = T·θ.
It is kept apart from X, which it would make dense.

A prior may have a corner, as the lasso's has. Its coefficient then keeps to one side of the corner
in each step, and stays on it while the slope is too slight to leave (Andrew and Gao 2007).
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.ascent import Step, ascend
from bayes_linear.inference.modes.newton import Expansion, NewtonResult
from bayes_linear.inputs.design.sparse import as_csr, stacked
from bayes_linear.model.evaluation import evaluate
from bayes_linear.model.problem import Problem, Scales

# Guards against a search that never ends.
_MOST_STEPS = 500
_MOST_CG_STEPS = 1000
# A solve's relative error is this share of the gradient's length, so that convergence stays
# quadratic, up to the second. Both are rules of thumb, which trade steps against products with X.
_FORCING = 0.1
_ROUGHEST_SOLVE = 0.2
# A corner has no curvature. So while the gradient is this long, H's diagonal is doubled for those
# coefficients, and the damping fades as the mode comes near. A rule of thumb too.
_FULLY_DAMPED = 10


class _DiagonalExpansion(Expansion):
    """Its R is a vector: the roots of the diagonal of the likelihood's curvature."""

    def covariance_root(self, precision: Array) -> Any:
        from scipy.sparse import diags_array

        return diags_array((self.R**2 + precision) ** -0.5)


class _Derivatives(NamedTuple):
    expansion: Expansion
    W: Array  # (output, output, n)


def newton_cg(problem: Problem, start: Array, scales: Scales, tolerance: float) -> NewtonResult:
    """As `newton`, but a step's length is that of the gradient, in units of H's diagonal."""
    rows = problem.require_rows("Fitting").load("Fitting")
    design = _SparseDesign(problem, rows.X)
    last: Expansion

    def log_posterior(theta: Array) -> tuple[float, Any]:
        at = evaluate(problem, rows, design.T @ theta, scales)
        value = rows.weights @ at.log_likelihood_in_eta() + problem.priors.log_density(theta)
        return value, (theta, at)

    def step_from(point: Any) -> Step:
        nonlocal last
        theta, at = point
        derivatives = design.derivatives(theta, *at.derivatives())
        last = derivatives.expansion
        return _step(problem, design, derivatives, tolerance)

    (theta, _), _, converged = ascend(log_posterior, step_from, start, tolerance, most=_MOST_STEPS)
    return NewtonResult(theta, last, converged)


def by_output(problem: Problem, X: Any) -> Any:
    """For a sparse X, the matrix from β to each output's η in turn, without the offset."""
    shape = X.shape[0], problem.d
    blocks = [as_csr(shape)] * len(problem.family.outputs)
    for predictor in problem.coefficients.predictors:
        columns = X[:, predictor.columns]
        places = columns.indices + predictor.span.start
        blocks[predictor.place] = as_csr((columns.data, places, columns.indptr), shape)
    return stacked(blocks)


class _SparseDesign:
    """Products with X·T, whose rows are those of every output one below another."""

    def __init__(self, problem: Problem, X: Any) -> None:
        self.T = problem.centring.matrix
        self._X = by_output(problem, X)
        self._Xt = self._X.T.tocsr()
        self._Tt = self.T.T.tocsr()
        self._Xt_squared = self._Xt.power(2)
        self._outputs = len(problem.family.outputs)
        self._centre = problem.centring.centre[problem.coefficients.columns]
        self._output_of_coefficient = np.concatenate(
            [np.full(p.span.stop - p.span.start, p.place) for p in problem.coefficients.predictors]
        )

    def derivatives(self, theta: Array, score: Array, weight: Array) -> _Derivatives:
        """Those of the likelihood in θ, from those of each row in its linear predictor."""
        W = weight.reshape(self._outputs, self._outputs, -1)
        w = np.einsum("aan->an", W)
        # Σ w(x − centre)² = Σ wx² + centre·(centre·Σ w − 2·Σ wx), which keeps x sparse.
        sum_w = w.sum(axis=1)[self._output_of_coefficient]
        sum_wx = self._Xt @ w.ravel()
        sum_wxx = self._Xt_squared @ w.ravel()
        diagonal = sum_wxx + self._centre * (self._centre * sum_w - 2 * sum_wx)
        root = np.sqrt(diagonal.clip(1e-300))
        return _Derivatives(_DiagonalExpansion(theta, np.nan, self._pullback(score), root), W)

    def curvature_times(self, W: Array, direction: Array) -> Array:
        """TᵀXᵀWXT·direction."""
        in_eta = (self._X @ (self.T @ direction)).reshape(self._outputs, -1)
        return self._pullback(np.einsum("abn,bn->an", W, in_eta))

    def _pullback(self, by_row: Array) -> Array:
        return self._Tt @ (self._Xt @ by_row.ravel())


def _step(
    problem: Problem, design: _SparseDesign, derivatives: _Derivatives, tolerance: float
) -> Step:
    priors = problem.priors
    expansion, W = derivatives
    theta = expansion.theta
    corner = priors.location
    diagonal = expansion.R**2 + priors.whitening_precision(theta)

    smooth_slope = expansion.gradient - priors.gradient(theta)
    side = np.sign(np.where(theta == corner, smooth_slope, theta - corner))
    moves = (theta != corner) | (np.abs(smooth_slope) >= priors.kink)
    g = np.where(moves, smooth_slope - priors.kink * side, 0)
    length = np.sqrt(g**2 @ (1 / diagonal))
    damping = np.where(priors.kink > 0, diagonal * min(length, _FULLY_DAMPED) / _FULLY_DAMPED, 0)
    of_priors = priors.ridge_weight(theta) + damping

    def H_times(direction: Array) -> Array:
        return np.where(moves, design.curvature_times(W, direction) + of_priors * direction, 0)

    @cache  # it is not needed if the gradient is short enough, and is needed again if it is halved
    def delta() -> Array:
        good_enough = _FORCING * tolerance / length  # for this to be the last step
        error = np.clip(_FORCING * length, good_enough, _ROUGHEST_SOLVE)
        return _conjugate_gradients(H_times, g, diagonal, error)

    def point(share: float) -> Array:
        target = theta + share * delta()
        crossed = priors.kink * side * (target - corner) < 0
        return np.where(crossed, corner, target)

    return Step(length, point)


def _conjugate_gradients(
    H_times: Callable[[Array], Array], g: Array, diagonal: Array, relative_error: float
) -> Array:
    from scipy.sparse.linalg import LinearOperator, cg

    shape = len(g), len(g)
    H = LinearOperator(shape, H_times, dtype=float)
    preconditioner = LinearOperator(shape, lambda v: v / diagonal, dtype=float)
    return cg(H, g, M=preconditioner, rtol=relative_error, maxiter=_MOST_CG_STEPS)[0]
