"""The exact posterior of a Gaussian model with groups, by a grid over one or two scales."""

import numpy as np
from scipy import special

from bayes_linear.analysis.check.references import PROBABILITIES, Reference, of_mixture
from bayes_linear.arrays import Array
from bayes_linear.problem.problem import Problem, remembered
from bayes_linear.solvers.groups.elimination import DENSE
from bayes_linear.solvers.groups.marginal import Marginal

_NODES = {0: 1, 1: 120, 2: 30}  # on each axis
_DROP = 15.0  # nats from the top to the grid's edges


@remembered
def by_quadrature(problem: Problem) -> Reference | None:
    """None where it would take too long, or where the grid proves too small."""
    if not (problem.reducible and problem.normal_priors):
        return None
    marginal = Marginal(problem)
    coordinates, system = marginal.coordinates, marginal.system
    k = coordinates.size
    if k > 2 or system.m > DENSE * (1 if k == 2 else 20) or not coordinates.positive.all():
        return None
    # A scale is unit·sinh(t): linear near 0, where its density is level, and logarithmic beyond.
    unit = np.exp(marginal.climb(np.log(marginal.start))) / 2

    def height(t: Array) -> float:
        return marginal.log_density(np.log(unit * np.sinh(t))) - np.log(np.tanh(t)).sum()

    top = np.full(k, np.arcsinh(2))
    floor, ends = height(top) - _DROP, np.empty((k, 2))
    for j, side in np.ndindex(k, 2):
        step = (2 * side - 1) * coordinates.spread[j] * np.eye(k)[j]
        while 0 < (top + step)[j] < 20 and height(top + step) > floor:
            step *= 1.25
        ends[j, side] = max((top + step)[j], 0)
    for _ in range(3):
        axes = [low + (high - low) * (np.arange(_NODES[k]) + 0.5) / _NODES[k] for low, high in ends]
        heights, means, sds = [], [], []
        for node in np.ndindex(*map(len, axes)):
            heights.append(height(np.array([axis[i] for axis, i in zip(axes, node, strict=True)])))
            means.append(problem.centring.to_beta(system.theta(marginal.top.x)))
            sds.append(system.beta_sd(marginal.top.factor))
        weights = special.softmax(heights)
        grid = weights.reshape([_NODES[k]] * k)
        each = [np.moveaxis(grid, j, 0).reshape(_NODES[k], -1).sum(axis=1) for j in range(k)]
        spilt = np.reshape([mass[[0, -1]] for mass in each], (k, 2)) > 1e-4
        spilt &= ends > 0
        if not spilt.any():
            parts = [of_mixture(weights, np.array(means), np.array(sds))]
            parts += map(_of_scale, unit, ends, axes, each)
            return Reference(
                "quadrature over the scales", *map(np.hstack, zip(*parts, strict=True))
            )
        ends = (ends + spilt * np.diff(ends) * [-0.5, 0.5]).clip(0)
    return None


def _of_scale(unit: float, ends: Array, axis: Array, mass: Array) -> tuple[Array, Array, Array]:
    from scipy.interpolate import CubicSpline

    edges = np.linspace(ends[0], ends[1], 4001)
    t = (edges[1:] + edges[:-1]) / 2
    mass, scale = CubicSpline(axis, mass)(t).clip(0), unit * np.sinh(t)
    mass /= mass.sum()
    quantiles = unit * np.sinh(np.interp(PROBABILITIES, np.cumsum(mass), edges[1:]))
    mean = mass @ scale
    return np.array([mean]), np.sqrt([mass @ (scale - mean) ** 2]), quantiles[:, None]
