"""Gradient descent to the same modes, using only products with X and Xᵀ."""

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.found import Mode
from bayes_linear.inference.modes.mode import closed_form
from bayes_linear.inference.modes.sigma import settle_sigma
from bayes_linear.inference.modes.soundness import require_mode
from bayes_linear.model.evaluation import Evaluation, over_rows
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.problem import Problem, Scales, narrowed
from bayes_linear.model.properties import has_normal_priors, is_kinked

_MAX_STEPS = 100_000


def gradient_descent(problem: Problem) -> Mode:
    require_mode(problem := narrowed(problem, 'method="gradient"'))
    if (
        not (has_normal_priors(problem) and problem.family.convex)
        or is_kinked(problem)
        or problem.latent
        or has_several_outputs(problem.family)
    ):
        raise InputError(
            'method="gradient" serves smooth convex losses, such as squared errors and the '
            "logistic loss, with one linear predictor, normal or flat priors and no "
            'group-level terms, smooths or series. Use method="auto" for this model.'
        )
    theta, converged = problem.priors.location, False

    def solve(scales: Scales) -> Array:
        nonlocal theta, converged
        theta, converged = _descend(problem, scales, theta)
        return theta

    if additive_noise(problem.family) is not None:
        scales = settle_sigma(problem, solve, approximate(problem).scales)
    else:
        scales = closed_form(problem).scales if problem.optimised_parameters else problem.scales()
    return Mode(problem.centring.to_beta(solve(scales)), scales, converged, "gradient descent")


def _descend(problem: Problem, scales: Scales, theta: Array) -> tuple[Array, bool]:
    """Nesterov's method with restarts, on columns scaled to equal curvature near the mode."""
    priors, purpose = problem.priors, "Gradient descent"

    def squares(at: Evaluation) -> Array:
        return at.derivatives()[1] @ at.rows.X**2

    def gradient(theta: Array) -> Array:
        score = over_rows(problem, Evaluation.gradient, np.add, theta, scales, purpose)
        return priors.gradient(theta) - score

    near = approximate(problem).theta
    diagonal = (
        over_rows(problem, squares, np.add, near, scales, purpose, dense=True) + priors.precision
    )
    ahead, run, curvature = theta, 0, 1.0
    for _ in range(_MAX_STEPS):
        slope = gradient(ahead)
        floor = 1e-10 + 1e-15 * np.sqrt(ahead**2 @ diagonal)
        if (length := np.sqrt(slope**2 @ (1 / diagonal))) < floor:
            return ahead, True
        before, curvature = theta, 0.95 * curvature
        # A step that passes the bottom of its line is too long. Rounding hides that at the end.
        while gradient(theta := ahead - slope / (curvature * diagonal)) @ (slope / diagonal) < (
            -floor * length
        ):
            curvature *= 2
        run = 0 if slope @ (theta - before) > 0 else run + 1  # momentum is dropped once uphill
        ahead = theta + run / (run + 3) * (theta - before)
    return theta, False
