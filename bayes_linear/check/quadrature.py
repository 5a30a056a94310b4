"""The exact posterior of a Gaussian model with latent terms, by a grid over one or two scales."""

import itertools

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.check.references import PROBABILITIES, Reference, of_mixture
from bayes_linear.inference.mixed.marginal import Marginal
from bayes_linear.inference.modes.peaks import peaks
from bayes_linear.model.problem import Problem, cached_per_problem
from bayes_linear.model.properties import has_normal_priors, is_least_squares

_NODES = {0: 1, 1: 120, 2: 30}  # on each axis
_MOST_EFFECTS = {0: 3000, 1: 3000, 2: 150}
_DROP = 15.0  # nats from the mode to the grid's edges


@cached_per_problem
def by_quadrature(problem: Problem) -> Reference | None:
    """None where it would take too long, or where the grid proves too small or too coarse."""
    if not (is_least_squares(problem) and has_normal_priors(problem)):
        return None
    marginal = Marginal(problem)
    coordinates, system = marginal.coordinates, marginal.system
    k = coordinates.size
    if k > 2 or system.m > _MOST_EFFECTS[k] or not coordinates.positive.all():
        return None
    # A scale is unit·sinh(t): linear near 0, where its density is level, and logarithmic beyond.
    scales = np.exp(
        [peak.phi for peak in peaks(problem)] or [marginal.rough_mode(np.log(marginal.start))]
    )
    unit = scales.min(axis=0) / 2

    def log_density(t: Array) -> float:
        return marginal.log_density(np.log(unit * np.sinh(t))) - np.log(np.tanh(t)).sum()

    modes = np.arcsinh(scales / unit)
    floor = max(map(log_density, modes)) - _DROP
    ends = np.array([modes.min(axis=0), modes.max(axis=0)]).T
    for mode, (j, side) in itertools.product(modes, np.ndindex(k, 2)):
        step = (2 * side - 1) * coordinates.least_sd[j] * np.eye(k)[j]
        while 0 < (mode + step)[j] < 20 and log_density(mode + step) > floor:
            step *= 1.25
        ends[j, side] = (min, max)[side](ends[j, side], max((mode + step)[j], 0))
    nodes = np.full(k, _NODES[k])
    for _ in range(4):
        axes = [
            low + (high - low) * (np.arange(n) + 0.5) / n
            for n, (low, high) in zip(nodes, ends, strict=True)
        ]
        values, means, sds = [], [], []
        for node in np.ndindex(*map(len, axes)):
            values.append(
                log_density(np.array([axis[i] for axis, i in zip(axes, node, strict=True)]))
            )
            means.append(problem.centring.to_beta(system.theta(marginal.last.x)))
            sds.append(system.beta_sd(marginal.last.factor))
        weights = special.softmax(values)
        grid = weights.reshape(nodes)
        each = [np.moveaxis(grid, j, 0).reshape(nodes[j], -1).sum(axis=1) for j in range(k)]
        spilt = np.reshape([mass[[0, -1]] for mass in each], (k, 2)) > 1e-4
        spilt &= ends > 0
        coarse = np.array(list(map(_too_coarse, ends, axes, each)), bool)
        if not (spilt.any() or coarse.any()):
            parts = [of_mixture(weights, np.array(means), np.array(sds))]
            parts += map(_of_scale, unit, ends, axes, each)
            return Reference(
                "quadrature over the scales", *map(np.hstack, zip(*parts, strict=True))
            )
        ends, nodes = (ends + spilt * np.diff(ends) * [-0.5, 0.5]).clip(0), nodes * (1 + coarse)
    return None


def _too_coarse(ends: Array, axis: Array, mass: Array) -> bool:
    """Whether every other node gives another distribution. All of them then err a tenth as much."""
    whole, half = (_interpolated(ends, axis[::step], mass[::step])[1] for step in (1, 2))
    return bool(np.abs(np.cumsum(whole - half)).max() > 0.02)


def _interpolated(ends: Array, axis: Array, mass: Array) -> tuple[Array, Array]:
    """The edges of many narrow cells, and the mass in each."""
    from scipy.interpolate import CubicSpline

    edges = np.linspace(ends[0], ends[1], 4001)
    mass = CubicSpline(axis, mass)((edges[1:] + edges[:-1]) / 2).clip(0)
    return edges, mass / mass.sum()


def _of_scale(unit: float, ends: Array, axis: Array, mass: Array) -> tuple[Array, Array, Array]:
    edges, mass = _interpolated(ends, axis, mass)
    scale = unit * np.sinh((edges[1:] + edges[:-1]) / 2)
    quantiles = unit * np.sinh(np.interp(PROBABILITIES, np.cumsum(mass), edges[1:]))
    mean = mass @ scale
    return np.array([mean]), np.sqrt([mass @ (scale - mean) ** 2]), quantiles[:, None]
