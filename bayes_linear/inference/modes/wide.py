"""Newton's method by conjugate gradients, which needs only products with sparse rows."""

from functools import cache
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.ascent import Step, ascend
from bayes_linear.inference.modes.newton import Expansion
from bayes_linear.inputs.design.sparse import as_csr, stacked
from bayes_linear.model.evaluation import Evaluation, evaluate
from bayes_linear.model.problem import Problem, Scales

_ROUNDS = 500


class _Diagonal(Expansion):
    """Its R is a vector: the roots of the curvature's diagonal."""

    def covariance_root(self, precision: Array) -> Any:
        from scipy.sparse import diags_array

        return diags_array((self.R**2 + precision) ** -0.5)


def by_output(problem: Problem, X: Any) -> Any:
    """For a sparse X, the matrix from β to each output's η in turn, without the offset."""
    shape = X.shape[0], problem.d
    each = [as_csr(shape)] * len(problem.family.outputs)
    for predictor in problem.coefficients.predictors:
        columns = X[:, predictor.columns]
        places = columns.indices + predictor.span.start
        each[predictor.place] = as_csr((columns.data, places, columns.indptr), shape)
    return stacked(each)


def newton_cg(
    problem: Problem, theta: Array, scales: Scales, tolerance: float
) -> tuple[Array, Expansion, bool]:
    """As `newton`, until the gradient is short in units of the curvature's diagonal.

    A coefficient with a corner keeps to one side of it in each step, or stays on it.
    """
    from scipy.sparse.linalg import LinearOperator, cg

    rows = problem.require_rows("Fitting").load("Fitting")
    priors = problem.priors
    family = problem.family
    X, T, n, d = by_output(problem, rows.X), problem.centring.matrix, len(rows), problem.d
    Xt, Tt, outputs = X.T.tocsr(), T.T.tocsr(), len(family.outputs)
    squared, centre, corner = (
        Xt.power(2),
        problem.centring.centre[problem.coefficients.columns],
        priors.location,
    )
    places = np.concatenate(
        [np.full(len(np.r_[p.span]), p.place) for p in problem.coefficients.predictors]
    )

    last: Expansion

    def expand(theta: Array) -> tuple[float, tuple[Array, Evaluation]]:
        at = evaluate(problem, rows, T @ theta, scales)
        return rows.weights @ at.log_likelihood_in_eta() + priors.log_density(theta), (theta, at)

    def step_from(here: tuple[Array, Evaluation]) -> Step:
        nonlocal last
        theta, (score, weight) = here[0], here[1].derivatives()
        weight = weight.reshape(outputs, outputs, n)
        own = np.einsum("aan->an", weight)
        diagonal = squared @ own.ravel() + centre * (
            centre * own.sum(1)[places] - 2 * (Xt @ own.ravel())
        )
        last = _Diagonal(theta, np.nan, Tt @ (Xt @ score.ravel()), np.sqrt(diagonal.clip(1e-300)))
        diagonal = last.R**2 + priors.whitening_precision(theta)
        ascent = last.gradient - priors.gradient(theta)
        side = np.sign(np.where(theta == corner, ascent, theta - corner))
        loose = (theta != corner) | (np.abs(ascent) >= priors.kink)
        slope = (ascent - priors.kink * side) * loose
        length = np.sqrt(slope**2 @ (1 / diagonal))
        # Corners have no curvature, so they are lent some that fades as the mode comes near.
        ridge = priors.ridge_weight(theta) + (priors.kink > 0) * diagonal * min(length, 10) / 10

        def curvature(v: Array) -> Array:
            moved = np.einsum("abn,bn->an", weight, (X @ (T @ v)).reshape(outputs, n))
            return (Tt @ (Xt @ moved.ravel()) + ridge * v) * loose

        @cache
        def step() -> Array:
            H, M = (
                LinearOperator((d, d), f, dtype=float) for f in (curvature, diagonal.__rtruediv__)
            )
            rtol = np.clip(length / 10, tolerance / length / 10, 0.2)
            return cg(H, slope, M=M, rtol=rtol, maxiter=1000)[0]

        def point(share: float) -> Array:
            target = theta + share * step()
            return np.where(priors.kink * side * (target - corner) < 0, corner, target)

        return Step(length, point)

    (theta, _), _, converged = ascend(expand, step_from, theta, tolerance, most=_ROUNDS)
    return theta, last, converged
