"""Telling a mode from any other level point, where the density need not be concave.

At a mode the Hessian of the log density has no positive eigenvalue. It is found here by central
differences of the gradient, in the coefficients θ and in the logarithms of the family's parameters.
The axes are each about one posterior sd long, so that one step and one tolerance serve them all.
"""

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.newton import scale_slope
from bayes_linear.model.likelihood import likelihood_of
from bayes_linear.model.problem import Problem, Scales
from bayes_linear.model.properties import is_nonlinear
from bayes_linear.model.summaries.qr import inverse, triangle

_STEP = 1e-3  # sds
_LEVEL = 1e-6  # an eigenvalue that is only the differences' error, which is the step's square


def way_up(problem: Problem, theta: Array, scales: Scales) -> Array | None:
    """A step in θ along which the density curves upwards, or None if there is no such step."""
    axes = _axes(problem, theta)
    if axes is None:
        return None
    steps = _STEP * np.vstack([axes, -axes])
    if not _is_possible(problem, theta + steps[:, : problem.d], scales):
        return None  # It is at the edge of where a curve is defined, and need not be level.
    gradients = _gradients(problem, theta, scales, steps)
    above, below = np.split(gradients @ axes.T, 2)
    hessian = (above - below) / (2 * _STEP)
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    if values[-1] <= _LEVEL:
        return None
    step = (vectors[:, -1] @ axes)[: problem.d]
    while not _is_possible(problem, theta + step, scales):
        step = step / 2
    return step


def _is_possible(problem: Problem, theta: Array, scales: Scales) -> bool:
    """Whether the likelihood is above 0 at these points. Only a curve's can fail to be."""
    if not is_nonlinear(problem):
        return True
    return bool(np.isfinite(likelihood_of(problem).value(theta, scales)).all())


def _axes(problem: Problem, theta: Array) -> Array | None:
    """A row for each direction in which the point can move, or None if θ cannot move at all.

    A coefficient that is on a corner or a bound is held in place by it.
    """
    priors = problem.priors
    moves = (priors.kink == 0) | (theta != priors.location)
    if priors.bounds:
        moves[priors.bounds.places[priors.bounds.room(theta) <= 0]] = False
    moving = int(moves.sum())
    if moving == 0:
        return None

    gaussian = approximate(problem)
    spreads = [gaussian.spreads[name] for name in problem.optimised_parameters]
    precision_root = triangle(inverse(gaussian.L)[:, moves])  # given those that are held
    axes = np.zeros((moving + len(spreads), problem.d + len(spreads)))
    axes[:moving, np.flatnonzero(moves)] = inverse(precision_root).T
    axes[moving:, problem.d :] = np.diag(spreads)
    return axes


def _gradients(problem: Problem, theta: Array, scales: Scales, steps: Array) -> Array:
    """The gradient after each of these steps, (step, d + parameters)."""
    names = problem.optimised_parameters
    thetas = theta + steps[:, : problem.d]
    moved = dict(scales)
    for column, name in enumerate(names, problem.d):
        moved[name] = scales[name] * np.exp(steps[:, column])
    in_theta = likelihood_of(problem).gradient(thetas, moved) - problem.priors.gradient(thetas)
    in_parameters = [scale_slope(problem, name, thetas, moved) for name in names]
    return np.column_stack([in_theta, *in_parameters])
