"""Telling a mode from any other level point, where the density need not be concave."""

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.newton import scale_slope
from bayes_linear.model.likelihood import likelihood_of
from bayes_linear.model.problem import Problem, Scales
from bayes_linear.model.summaries.qr import inverse, triangle

_STEP = 1e-3  # sds, for the differences that give the Hessian
_LEVEL = 1e-6  # a curvature that is only their error


def way_up(problem: Problem, theta: Array, scales: Scales) -> Array | None:
    """A step in θ along which the density curves upwards, if the Hessian has any such."""
    near, priors, free = approximate(problem), problem.priors, list(problem.optimised_parameters)
    loose = (priors.kink == 0) | (theta != priors.location)  # a corner holds the others in place
    if priors.bounds:
        loose[priors.bounds.places[priors.bounds.room(theta) <= 0]] = False
    size = int(loose.sum())
    if not size:
        return None
    axes = np.zeros((size + len(free), problem.d + len(free)))
    axes[:size, np.flatnonzero(loose)] = inverse(triangle(inverse(near.L)[:, loose])).T
    axes[size:, problem.d :] = np.diag([near.spreads[name] for name in free])

    steps = _STEP * np.vstack([axes, -axes])
    thetas = theta + steps[:, : problem.d]
    moved = {name: scales[name] * np.exp(steps[:, problem.d + k]) for k, name in enumerate(free)}
    moved = {**scales, **moved}
    slopes = [likelihood_of(problem).gradient(thetas, moved) - priors.gradient(thetas)]
    slopes += [scale_slope(problem, name, thetas, moved) for name in free]
    hessian = np.subtract(*np.split(np.column_stack(slopes) @ axes.T, 2)) / (2 * _STEP)
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    return (vectors[:, -1] @ axes)[: problem.d] if values[-1] > _LEVEL else None
