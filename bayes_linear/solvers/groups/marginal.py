"""The scales' posterior with the effects integrated out, and its mode: lme4's estimate.

With Gaussian noise the coefficients are integrated out too, which under flat priors is REML.
Otherwise the integral is Laplace's, and the coefficients are maximised over with the scales.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from bayes_linear import progress
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.problem.coordinates import Coordinates
from bayes_linear.problem.problem import Problem, remembered
from bayes_linear.solvers.found import Mode
from bayes_linear.solvers.groups.conditional import Conditional, Top
from bayes_linear.solvers.groups.elimination import Factor
from bayes_linear.solvers.groups.system import system_of

_FURTHEST, _STRIDE = 25.0, 2.5  # in a scale's logarithm: from where it starts, and in one search
_STEP = 1e-3  # of a difference, in posterior sds
_LEVEL = 2e-3  # a gradient, in nats for each sd, that counts as none


class Marginal:
    """Each evaluation starts from where the last one ended, which is `top`."""

    def __init__(self, problem: Problem, *, rough: bool = False) -> None:
        """Where the noise is not additive, only a `rough` one leaves γ to the inner climb."""
        self.problem, self.system = problem, system_of(problem)
        self.coordinates = Coordinates(problem, problem.free)
        self.start = self.coordinates.start(self.system.near.scales)
        self._rough = rough
        self._v = np.zeros(self.system.size)
        self._hint: Factor | None = None
        self.top: Top

    def restart(self, gamma: Array) -> None:
        self._v, self._hint = np.append(np.zeros(self.system.m), gamma), None

    def given(self, psi: Array) -> Conditional:
        return Conditional(self.problem, self.coordinates.scales(psi), self.coordinates.roots(psi))

    def log_evidence(self, psi: Array, gamma: Array | None = None) -> float:
        """Without the scales' priors."""
        given, v = self.given(psi), self._v.copy()
        if gamma is not None:
            v[-len(gamma) :] = gamma
        with np.errstate(all="ignore"):
            try:
                self.top = top = given.climb(v, effects_alone=gamma is not None, hint=self._hint)
                exact = self.problem.reducible and self.problem.normal_priors
                factor = top.factor if exact else given.factor(top.v)
            except np.linalg.LinAlgError:
                return -np.inf
        if not np.isfinite(top.height):
            return -np.inf
        self._v, self._hint = top.v, top.factor
        whole = self.problem.reducible or self._rough
        return top.height - (factor.log_det if whole else factor.log_det_effects)

    def log_density(self, phi: Array, jacobian: float = 1.0) -> float:
        psi, prior = self.coordinates.natural(phi), self.coordinates.log_prior
        with np.errstate(all="ignore"):
            mixed = jacobian * prior(psi, jacobian=True) + (1 - jacobian) * prior(
                psi, jacobian=False
            )
        return self.log_evidence(psi) + mixed if np.isfinite(mixed) else -np.inf

    def climb(self, phi: Array, jacobian: float = 1.0) -> Array:
        """Roughly the mode in φ."""
        height, unit = partial(self.log_density, jacobian=jacobian), self.coordinates.spread

        def search(start: Array, bounds: Array) -> Array:
            return _maximise(height, start, unit, bounds, 0.1)[0]

        return by_strides(search, phi, self.coordinates.positive)


def by_strides(search: Callable[[Array, Array], Array], phi: Array, positive: Any) -> Array:
    """Repeat `search(start, bounds)` within near bounds, until it ends inside them.

    Far from its top the density is straight in φ, so a free step overshoots into a prior's tail.
    That is so steep that the line search takes no step at all, and reports that it has arrived.
    """
    far = np.where(positive, _FURTHEST, 6.0)
    lowest, highest = phi - far, phi + far
    for _ in range(2 * int(_FURTHEST / _STRIDE)):
        start, phi = phi, search(phi, np.clip([phi - _STRIDE, phi + _STRIDE], lowest, highest))
        if (np.abs(phi - start) < 0.99 * _STRIDE).all():
            break
    return phi


@remembered
def closed_form(problem: Problem) -> Mode:
    if problem.kinked:
        raise InputError(
            "The effects are integrated out by their curvature, and Laplace noise and priors with "
            "a corner have none. Use sample(), or Student-t noise or priors."
        )
    with progress.waiting("Finding the mode"):
        marginal = Marginal(problem)
        coordinates, d = marginal.coordinates, problem.d
        if not np.isfinite(marginal.log_evidence(marginal.start)):
            raise InputError("The model's density cannot be computed. Look for extreme values.")
        # Half the Jacobian keeps the first climb off the bounds, where the gradient says nothing.
        psi = coordinates.natural(marginal.climb(coordinates.unbounded(marginal.start), 0.5))
        marginal.log_evidence(psi)
        k, gamma, factor = len(psi), marginal.top.v[-d:], marginal.top.factor
        free = 0 if problem.family.noise else d  # coefficients that the curvature depends on

        def height(point: Array) -> float:
            with np.errstate(divide="ignore"):
                prior = coordinates.log_prior(point[:k], jacobian=False)
            moved = gamma + _unwhitened(factor, point[k:]) if free else None
            return marginal.log_evidence(point[:k], moved) + prior

        point, converged = _mode(coordinates, height, np.append(psi, np.zeros(free)))
        top = height(point)
    system, psi, x = marginal.system, point[:k], marginal.top.x
    for (name, value), start in zip(coordinates.report(psi).items(), marginal.start, strict=False):
        if name in problem.free and abs(np.log(value / start)) > _FURTHEST / 2:
            raise InputError(
                f"There is no mode: the density rises as {name} goes to "
                f"{'infinity' if value > start else '0'}. Give {name} another prior, or a number."
            )
    if problem.priors.bounds and not problem.priors.bounds.inside(system.theta(x)):
        raise InputError(
            "The mode is on a bound, of a Truncated prior or between the cutpoints of a level with "
            "no rows, and with group-level terms it is found only within them. Use sample()."
        )
    constant = d * np.log(2 * np.pi) / 2 + np.linalg.slogdet(system.near.L)[1]
    return Mode(
        problem.centring.to_beta(system.theta(x)),
        {name: float(value) for name, value in coordinates.scales(psi).items()},
        converged and marginal.top.converged,
        _method(problem),
        system.effects(x),
        psi,
        float(top + constant * problem.reducible),
    )


def ridge_at(problem: Problem, mode: Mode) -> tuple[Conditional, Top]:
    """The joint mode of the effects and the coefficients, with the scales held at a mode's."""
    assert mode.psi is not None
    given = Marginal(problem).given(mode.psi)
    return given, given.climb(np.zeros(given.system.size))


def _unwhitened(factor: Factor, z: Array) -> Array:
    return linalg.solve_triangular(factor.corner(len(z)).T, z)


def _method(problem: Problem) -> str:
    if problem.reducible:
        flat = problem.priors.flat.all()
        return "REML, then ridge" if flat else "the scales' marginal mode, then ridge"
    held = "".join(f", {name} held at {value:g}" for name, value in problem.family.held.items())
    return f"Laplace's method{held}"


def _mode(
    coordinates: Coordinates, height: Callable[[Array], float], point: Array
) -> tuple[Array, bool]:
    """Over ψ within its bounds, and whatever follows ψ in `point`."""
    k, first = coordinates.size, len(coordinates.parameters)
    size = np.where(coordinates.positive, point[:k], 1.0)
    unit, bounds = np.ones(len(point)), np.tile([[-np.inf], [np.inf]], len(point))
    unit[:k] = size * coordinates.spread
    bounds[:, :k] = np.where(coordinates.positive, [[0.0], [np.inf]], [[-1.0], [1.0]])
    bounds[0, :first] = size[:first] * 1e-9
    for _ in range(6):
        point, converged = _maximise(height, point, unit, bounds, 1e-4)
        best, others = height(point), list(_beside(coordinates, point, size))
        heights = [height(other) for other in others]
        if not others or max(heights) < best + 1e-7:
            for j in np.flatnonzero(coordinates.positive & (point[:k] < 0.02 * size)):
                zero = np.where(np.arange(len(point)) == j, bounds[0], point)
                point = zero if height(zero) > best - 1e-9 else point
            return point, converged
        point = others[int(np.argmax(heights))]
    return point, False


def _beside(coordinates: Coordinates, point: Array, size: Array) -> Iterator[Array]:
    """A τ of 0 is level ground even where it is not the top, and a prior can make it a peak."""
    for span in coordinates.spans:
        places = np.arange(span.start, span.stop)
        correlations = places[~coordinates.positive[span]]
        for j in places[coordinates.positive[span]]:
            near_zero = bool(point[j] < 0.02 * size[j])
            turns = [1.0, *[0.7, -0.7] * (near_zero and len(correlations) > 0)]
            for times, turn in itertools.product([0.03, 0.15, 0.6] if near_zero else [0], turns):
                other = point.copy()
                other[j] = times * size[j]
                other[correlations] = point[correlations] if turn == 1 else turn
                yield other


def _maximise(
    height: Callable[[Array], float], start: Array, unit: Array, bounds: Array, tolerance: float
) -> tuple[Array, bool]:
    """L-BFGS-B on differences, in coordinates where `unit` is about a posterior sd."""
    from scipy.optimize import Bounds, minimize

    if not len(start):
        return start, True
    origin = height(start)

    def fall(z: Array) -> float:
        return min(origin - height(np.clip(start + unit * z, *bounds)), 1e12)

    limits = (bounds - start) / unit

    def both(z: Array) -> tuple[float, Array]:
        value, slope = fall(z), np.empty(len(z))
        for j, step in enumerate(_STEP * np.eye(len(z))):
            up, down = np.clip([z + step, z - step * (tolerance < 0.01)], *limits)
            ends = [value if end[j] == z[j] else fall(end) for end in (up, down)]
            slope[j] = (ends[0] - ends[1]) / (up[j] - down[j] or 1)
        return value, slope

    options = {"gtol": tolerance, "ftol": 1e-14, "maxiter": 300, "maxls": 12, "maxcor": 20}
    found = minimize(
        both, 0 * start, jac=True, method="L-BFGS-B", bounds=Bounds(*limits), options=options
    )
    slope = np.clip(found.x - found.jac, *limits) - found.x
    return np.clip(start + unit * found.x, *bounds), bool(np.abs(slope).max() < _LEVEL)
