"""A reference for the draws of a Gaussian model with latent terms, by a grid over its scales.

Under Gaussian noise and normal priors, the coefficients β are exactly normal given the scales ψ,
which are σ and the latent terms' sds. The density of ψ with all else integrated out is exact too.
So with at most two scales, the midpoint rule on nodes ψₖ gives the whole posterior:

    wₖ ∝ p(ψₖ | y)·|dψ/dt|,    p(βⱼ | y) = Σₖ wₖ · N(βⱼ | mₖⱼ, sₖⱼ²).

The nodes are evenly spaced in t, where ψ = unit·sinh(t). That is linear near 0, where the density
of an sd is level, and logarithmic in the long upper tail.

Stein's identities hold within each mode, and say little about a tail that the chains seldom reach.
This comparison sees both faults.
"""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.check.references import PROBABILITIES, Marginals, Reference, joined, of_mixture
from bayes_linear.inference.mixed.laplace import Marginal
from bayes_linear.inference.multimodality import separate_modes
from bayes_linear.model.problem import Problem, cached_per_problem
from bayes_linear.model.properties import has_normal_priors, is_least_squares

# Both are by the number of scales. Each node costs a factorisation, so they trade time for reach.
_NODES_ON_EACH_AXIS = {0: 1, 1: 120, 2: 30}
_MOST_EFFECTS = {0: 3000, 1: 3000, 2: 150}

# The first grid ends where the log density has fallen by so many nats: 5.5 sds of a normal.
_DROP = 15.0
# The search for that end lengthens its step by this factor, so it overshoots by a quarter at most.
_GROWTH = 1.25
# And it stops at this t, where the scale is 10⁸ units.
_LARGEST_T = 20

# A grid is widened if a node at its end has more mass than this, which no draws could detect.
_MOST_MASS_AT_END = 1e-4
# It is refined if every other node alone moves a distribution function by more than this. A cubic
# spline's error goes as the fourth power of the spacing, so that of all nodes is under a tenth.
_MOST_CHANGE = 0.02
# After so many grids there is no reference.
_MOST_GRIDS = 4
# The cells into which an axis is cut for a scale's own quantiles.
_CELLS = 4000


@dataclass(frozen=True)
class _Axis:
    """The nodes of one scale, at the middles of equal parts of t from `low` to `high`."""

    unit: float
    low: float
    high: float
    size: int

    @property
    def nodes(self) -> Array:
        return self.low + (self.high - self.low) * (np.arange(self.size) + 0.5) / self.size

    def improved(self, mass: Array) -> Self:
        """Wider or finer, if the `mass` at its nodes shows the need; and otherwise the same."""
        low, high, size = self.low, self.high, self.size
        half_width = (high - low) / 2
        if mass[0] > _MOST_MASS_AT_END:
            low = max(low - half_width, 0)
        if mass[-1] > _MOST_MASS_AT_END:
            high += half_width
        change = self._in_cells(mass) - self._in_cells(mass, every=2)
        if np.abs(np.cumsum(change)).max() > _MOST_CHANGE:
            size *= 2
        return replace(self, low=low, high=high, size=size)

    def marginals(self, mass: Array) -> Marginals:
        """Of the scale itself, from the `mass` at its nodes."""
        in_cells = self._in_cells(mass)
        scale = self.unit * np.sinh(self._middles)
        mean = in_cells @ scale
        sd = np.sqrt(in_cells @ (scale - mean) ** 2)
        t = np.interp(PROBABILITIES, np.cumsum(in_cells), self._edges[1:])
        return Marginals(np.array([mean]), np.array([sd]), self.unit * np.sinh(t)[:, None])

    def _in_cells(self, mass: Array, every: int = 1) -> Array:
        """The mass in each of many narrow cells, by a spline through that at the nodes."""
        from scipy.interpolate import CubicSpline

        density = CubicSpline(self.nodes[::every], mass[::every])(self._middles).clip(0)
        return density / density.sum()

    @property
    def _edges(self) -> Array:
        return np.linspace(self.low, self.high, _CELLS + 1)

    @property
    def _middles(self) -> Array:
        return (self._edges[1:] + self._edges[:-1]) / 2


class _Grid(NamedTuple):
    """At the K nodes: w, (K,), and m and s, (K, d). `masses` has w summed onto each axis."""

    weights: Array
    means: Array
    sds: Array
    masses: list[Array]


@cached_per_problem
def by_quadrature(problem: Problem) -> Reference | None:
    """None where it is not exact, would take too long, or finds no grid that serves."""
    if not (is_least_squares(problem) and has_normal_priors(problem)):
        return None
    marginal = Marginal(problem)
    scales = marginal.coordinates.size
    if scales not in _MOST_EFFECTS or marginal.system.m > _MOST_EFFECTS[scales]:
        return None
    if not marginal.coordinates.positive.all():  # so one is a correlation
        return None

    axes = _first_axes(problem, marginal)
    for _ in range(_MOST_GRIDS):
        grid = _evaluate(problem, marginal, axes)
        improved = [axis.improved(mass) for axis, mass in zip(axes, grid.masses, strict=True)]
        if improved == axes:
            of_beta = of_mixture(grid.weights, grid.means, grid.sds)
            of_scales = [axis.marginals(mass) for axis, mass in zip(axes, grid.masses, strict=True)]
            return joined("quadrature over the scales", [of_beta, *of_scales])
        axes = improved
    return None


def _log_density(marginal: Marginal, units: Array, t: Array) -> float:
    """Of t. `marginal` gives that of log ψ, whose derivative in t is 1/tanh(t)."""
    return marginal.log_density(np.log(units * np.sinh(t))) - np.log(np.tanh(t)).sum()


def _first_axes(problem: Problem, marginal: Marginal) -> list[_Axis]:
    """Axes that reach from every mode to where the density has all but vanished."""
    log_modes = [mode.phi for mode in separate_modes(problem)]
    if not log_modes:
        log_modes = [marginal.rough_mode(np.log(marginal.start))]
    units = np.exp(log_modes).min(axis=0) / 2  # so that the modes lie where t is logarithmic
    modes = np.arcsinh(np.exp(log_modes) / units)
    floor = max(_log_density(marginal, units, mode) for mode in modes) - _DROP

    def end(mode: Array, j: int, sign: int) -> float:
        """Where the density falls to the floor, on one side of a mode along axis j."""
        step = np.zeros(len(units))
        step[j] = sign * marginal.coordinates.least_sd[j]
        while 0 < mode[j] + step[j] < _LARGEST_T:
            if not _log_density(marginal, units, mode + step) > floor:
                break
            step *= _GROWTH
        return max(mode[j] + step[j], 0)

    axes = []
    for j, unit in enumerate(units):
        low = min(end(mode, j, -1) for mode in modes)
        high = max(end(mode, j, 1) for mode in modes)
        axes.append(_Axis(unit, low, high, _NODES_ON_EACH_AXIS[len(units)]))
    return axes


def _evaluate(problem: Problem, marginal: Marginal, axes: list[_Axis]) -> _Grid:
    """With no axes there is one node, at the scales that are known."""
    units = np.array([axis.unit for axis in axes])
    log_densities, means, sds = [], [], []
    for t in itertools.product(*(axis.nodes for axis in axes)):
        log_densities.append(_log_density(marginal, units, np.array(t)))
        given_scales = marginal.last  # the normal posterior that this evaluation worked out
        means.append(problem.centring.to_beta(marginal.system.theta(given_scales.x)))
        sds.append(marginal.system.beta_sd(given_scales.factor))

    weights = special.softmax(log_densities)
    table = weights.reshape([axis.size for axis in axes])
    masses = [
        np.moveaxis(table, j, 0).reshape(axis.size, -1).sum(axis=1) for j, axis in enumerate(axes)
    ]
    return _Grid(weights, np.array(means), np.array(sds), masses)
