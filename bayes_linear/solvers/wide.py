"""Newton's method by conjugate gradients, which needs only products with sparse rows."""

from dataclasses import dataclass

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.problem.problem import Evaluation, Problem, Scales
from bayes_linear.solvers.profile import Profile

_ROUNDS = 500


@dataclass(frozen=True, eq=False)
class Top:
    """`diagonal` is that of the curvature, with the priors' `whitening_precision`."""

    theta: Array
    scales: Scales
    diagonal: Array
    converged: bool


def climb(problem: Problem, theta: Array, scales: Scales, tolerance: float) -> Top:
    """To the mode of θ and the free scales, which take turns."""
    for _ in range(_ROUNDS):
        top = at_scales(problem, theta, scales, tolerance)
        theta, before = top.theta, scales
        scales = Profile(problem, theta, scales, jacobian=False).scales_alone(tolerance / 1e3)
        if all(
            abs(np.log(scales[k] / before[k])) * problem.n**0.5 < tolerance for k in problem.free
        ):
            return top
    return Top(top.theta, top.scales, top.diagonal, False)


def at_scales(problem: Problem, theta: Array, scales: Scales, tolerance: float) -> Top:
    """Until the gradient is shorter than `tolerance`, in units of the curvature's diagonal.

    A coefficient with a corner keeps to one side of it in each step, or stays on it.
    """
    from scipy.sparse.linalg import LinearOperator, cg

    rows, priors, family = (
        problem.require_rows("Fitting").load("Fitting"),
        problem.priors,
        problem.family,
    )
    X, T, n, d = problem.by_output(rows.X), problem.centring.matrix, len(rows), problem.d
    Xt, Tt, outputs = X.T.tocsr(), T.T.tocsr(), len(family.outputs)
    squared, centre, corner = Xt.power(2), problem.centring.centre[problem.columns], priors.location
    places = np.concatenate([np.full(len(np.r_[p.span]), p.place) for p in problem.predictors])

    def evaluate(theta: Array) -> tuple[Evaluation, float]:
        eta = (X @ (T @ theta)).reshape(outputs, n)
        eta[0] += rows.offset
        at = Evaluation(problem, rows, eta if family.several else eta[0], scales)
        return at, rows.weights @ at.ask(family.kernel) + priors.log_density(theta)

    def solve(weight: Array, ridge: Array, loose: Array, slope: Array, rtol: float) -> Array:
        def curvature(v: Array) -> Array:
            moved = np.einsum("abn,bn->an", weight, (X @ (T @ v)).reshape(outputs, n))
            return (Tt @ (Xt @ moved.ravel()) + ridge * v) * loose

        H, M = (LinearOperator((d, d), f, dtype=float) for f in (curvature, lambda v: v / diagonal))
        return cg(H, slope, M=M, rtol=rtol, maxiter=1000)[0]

    (at, height), previous = evaluate(theta), np.inf
    for _ in range(_ROUNDS):
        score, weight = at.derivatives()
        weight = weight.reshape(outputs, outputs, n)
        own = np.einsum("aan->an", weight)
        diagonal = squared @ own.ravel() + centre * (
            centre * own.sum(1)[places] - 2 * (Xt @ own.ravel())
        )
        diagonal = diagonal.clip(1e-300) + priors.whitening_precision(theta)
        ascent = Tt @ (Xt @ score.ravel()) - priors.gradient(theta)
        side = np.sign(np.where(theta == corner, ascent, theta - corner))
        loose = (theta != corner) | (np.abs(ascent) >= priors.kink)
        slope = (ascent - priors.kink * side) * loose
        length = np.sqrt(slope**2 @ (1 / diagonal))
        if length < tolerance or previous <= length < 1e-7:
            return Top(theta, scales, diagonal, True)
        # Corners have no curvature, so they are lent some that fades as the top comes near.
        ridge = priors.ridge_weight(theta) + (priors.kink > 0) * diagonal * min(length, 10) / 10
        rtol = np.clip(length / 10, tolerance / length / 10, 0.2)
        step, previous = solve(weight, ridge, loose, slope, rtol), length
        for _ in range(60):
            target = theta + step
            target = np.where(priors.kink * side * (target - corner) < 0, corner, target)
            at, reached = evaluate(target)
            if reached >= height - 1e-13 * (1 + abs(height)):
                break
            step /= 2
        theta, height = target, reached
    return Top(theta, scales, diagonal, False)
