"""The scales' posterior with the effects integrated out.

With Gaussian noise the coefficients are integrated out too, which under flat priors is REML.
Otherwise the integral is Laplace's.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.problem.coordinates import Coordinates
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.groups.conditional import Conditional, Top
from bayes_linear.solvers.groups.elimination import Factor
from bayes_linear.solvers.groups.outliers import level_modes, may_have_level_modes
from bayes_linear.solvers.groups.system import columns_of, system_of

FURTHEST, _STRIDE = 25.0, 2.5  # in a scale's logarithm: from where it starts, and in one search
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

    def restart(self, theta: Array) -> None:
        self._v, self._hint = np.append(np.zeros(self.system.m), self.system.gamma(theta)), None

    def move_levels(self, psi: Array) -> bool:
        """Put any level that has a higher mode there, and say whether one had."""
        problem, system, moved = self.problem, self.system, False
        if not may_have_level_modes(problem):
            return False
        at = system.at(columns_of(problem), self.top.x, self.coordinates.scales(psi))
        for k, (term, own) in enumerate(self.coordinates.each(psi)):
            effects = system.effects(self.top.x)[k]
            found = level_modes(at, k, term.uncentring @ term.root(own), effects)
            if (higher := found.heights.max(axis=0, initial=0) > 1e-6).any() and not moved:
                t = np.choose(found.heights.argmax(axis=0), found.t) * higher
                effects[found.levels] += t[:, None] * found.direction
                system.levels(self._v, k)[...], moved = term.standardised(own, effects), True
        return moved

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
            return maximise(height, start, unit, bounds, 0.1)[0]

        return by_strides(search, phi, self.coordinates.positive)


def by_strides(search: Callable[[Array, Array], Array], phi: Array, positive: Any) -> Array:
    """Repeat `search(start, bounds)` within near bounds, until it ends inside them.

    Far from its top the density is straight in φ, so a free step overshoots into a prior's tail.
    That is so steep that the line search takes no step at all, and reports that it has arrived.
    """
    far = np.where(positive, FURTHEST, 6.0)
    lowest, highest = phi - far, phi + far
    for _ in range(2 * int(FURTHEST / _STRIDE)):
        start, phi = phi, search(phi, np.clip([phi - _STRIDE, phi + _STRIDE], lowest, highest))
        if (np.abs(phi - start) < 0.99 * _STRIDE).all():
            break
    return phi


def maximise(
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
