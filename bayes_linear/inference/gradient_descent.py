"""Gradient descent to the same mode as the closed form's, using only products with X and Xᵀ.

The method is Nesterov's, with the momentum dropped whenever a step goes uphill (O'Donoghue and
Candès 2015). The loss is minus the log posterior of the coefficients θ, with the gradient g. D is
the diagonal of its curvature near the mode, by which each column is scaled. After k steps downhill,

    θ ← y − g(y)/(c·D),    y ← θ + k/(k + 3)·(θ − the θ before),

where c stands for the largest curvature of the scaled loss, and is found by backtracking.
"""

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.closed_form import closed_form
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.mode import Mode
from bayes_linear.inference.modes.sigma import settle_sigma
from bayes_linear.inference.soundness.requirements import require_mode
from bayes_linear.model.evaluation import Evaluation, over_rows
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.problem import Problem, Scales, narrowed
from bayes_linear.model.properties import has_normal_priors, is_kinked

_MOST_STEPS = 100_000  # a guard. The steps that it needs grow as the root of the condition number
# It stops at a gradient this short, in nats for each sd, plus the rounding error of θ itself.
_TOLERANCE = 1e-10
_ROUNDING = 1e-15
_RELAXATION = 0.95  # of c at each step, so that steps can lengthen again. A rule of thumb
_PURPOSE = "Gradient descent"


def gradient_descent(problem: Problem) -> Mode:
    problem = narrowed(problem, 'method="gradient"')
    require_mode(problem)
    smooth_and_convex = (
        has_normal_priors(problem) and problem.family.convex and not is_kinked(problem)
    )
    if not smooth_and_convex or problem.latent or has_several_outputs(problem.family):
        raise InputError(
            'method="gradient" serves smooth convex losses, such as squared errors and the '
            "logistic loss, with one linear predictor, normal or flat priors and no "
            'group-level terms, smooths or series. Use method="auto" for this model.'
        )
    theta = problem.priors.location
    converged = False

    def solve(scales: Scales) -> Array:
        """Each descent starts where the last one ended."""
        nonlocal theta, converged
        theta, converged = _descend(problem, scales, theta)
        return theta

    if additive_noise(problem.family) is not None:
        scales = settle_sigma(problem, solve, approximate(problem).scales)
    elif problem.optimised_parameters:
        scales = closed_form(problem).scales
    else:
        scales = problem.scales()
    beta = problem.centring.to_beta(solve(scales))
    return Mode(beta, scales, converged, "gradient descent")


def _descend(problem: Problem, scales: Scales, theta: Array) -> tuple[Array, bool]:
    """The best θ for these scales, and whether it converged."""

    def gradient(theta: Array) -> Array:
        score = over_rows(problem, Evaluation.gradient, np.add, theta, scales, _PURPOSE)
        return problem.priors.gradient(theta) - score

    D = _curvature_diagonal(problem, scales)
    y = theta
    k = 0
    c = 1.0
    for _ in range(_MOST_STEPS):
        g = gradient(y)
        length = np.sqrt(g**2 @ (1 / D))
        tolerance = _TOLERANCE + _ROUNDING * np.sqrt(y**2 @ D)
        if length < tolerance:
            return y, True

        previous = theta
        c *= _RELAXATION
        theta = y - g / (c * D)
        # A step that passes the bottom of its line is too long, unless only by rounding.
        while gradient(theta) @ (g / D) < -tolerance * length:
            c *= 2
            theta = y - g / (c * D)

        went_uphill = g @ (theta - previous) > 0
        k = 0 if went_uphill else k + 1
        y = theta + k / (k + 3) * (theta - previous)
    return theta, False


def _curvature_diagonal(problem: Problem, scales: Scales) -> Array:
    def weighted_squares(at: Evaluation) -> Array:
        _, weight = at.derivatives()
        return weight @ at.rows.X**2

    theta = approximate(problem).theta
    of_rows = over_rows(problem, weighted_squares, np.add, theta, scales, _PURPOSE, dense=True)
    return of_rows + problem.priors.precision
