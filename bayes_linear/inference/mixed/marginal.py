"""The scales' posterior with the effects integrated out, by Laplace's method:

    log p(ψ | y) = log p(y, v̂, ψ) − log|F| + constant,

where v̂ is the conditional mode, and F the Cholesky factor of the information there. With Gaussian
noise it is exact. With that or a smooth, v has the coefficients too; under flat priors it is then
REML (Wood 2011).
"""

from functools import partial
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.adjoint import Tangent
from bayes_linear.inference.mixed.cholesky import Cholesky
from bayes_linear.inference.mixed.conditional import ConditionalMode, GivenScales
from bayes_linear.inference.mixed.outliers import level_modes, terms_with_level_modes
from bayes_linear.inference.mixed.search import by_strides
from bayes_linear.inference.mixed.system import jacobian_of, system_of
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_least_squares

_CLOSE, ROUGH = 1e-8, 1e-3  # sds from the conditional mode


def is_restricted(problem: Problem) -> bool:
    """Whether the scales' mode has the coefficients integrated out too, as REML has."""
    return is_least_squares(problem) or any(term.dense for term in problem.latent)


def noise_may_vanish(problem: Problem) -> bool:
    """Whether a series has an effect for every row, so that an inferred σ can be 0."""
    one_row_each = any(term.linked and term.rows.max() <= 1 for term in problem.latent)
    return one_row_each and problem.family.noise_parameter in problem.optimised_parameters


class Marginal:
    """Each evaluation starts from the `last` one's conditional mode."""

    def __init__(self, problem: Problem, *, rough: bool = False) -> None:
        """A `rough` one integrates the coefficients out whatever the model."""
        self.problem, self.system = problem, system_of(problem)
        self.coordinates = ScaleCoordinates(problem, problem.optimised_parameters)
        self.start = self.coordinates.start(self.system.near.scales)
        self._kept = 0 if rough or is_restricted(problem) else problem.d
        self._x = self._v = np.zeros(self.system.size)
        self._hint: Cholesky | None = None
        self._known: tuple[Any, float] | None = None  # a search asks again for where it stands
        self.last: ConditionalMode

    def restart(self, theta: Array) -> None:
        self._x = self._v = np.append(np.zeros(self.system.m), self.system.gamma(theta))
        self._hint = self._known = None

    def move_levels(self, psi: Array) -> bool:
        """Put any level that has a higher mode there, and say whether one had."""
        problem, system = self.problem, self.system
        for k in terms_with_level_modes(problem):
            at = system.at(jacobian_of(problem), self.last.x, self.coordinates.scales(psi))
            term, own = self.coordinates.by_term(psi)[k]
            effects = system.effects(self.last.x)[k].copy()
            found = level_modes(at, term, own, effects)
            if (higher := found.log_densities.max(axis=0, initial=0) > 1e-6).any():
                t = np.choose(found.log_densities.argmax(axis=0), found.t) * higher
                effects[found.levels] += t[:, None] * found.direction
                system.levels(self._x, k)[...] = effects @ term.centring.T
                self._known = None
                return True
        return False

    def given(self, psi: Array) -> GivenScales:
        return GivenScales(
            self.problem, self.coordinates.scales(psi), self.coordinates.precisions(psi)
        )

    @np.errstate(all="ignore")
    def log_evidence(
        self, psi: Array, gamma: Array | None = None, tolerance: float = _CLOSE
    ) -> float:
        """Without the scales' priors."""
        key = psi.tolist(), gamma is None or gamma.tolist(), tolerance
        if self._known and self._known[0] == key:
            return self._known[1]
        given, self._known = self.given(psi), None
        if is_least_squares(
            self.problem
        ):  # whose steps are cheap, and whose density is differenced
            v, tolerance = self._v.copy(), 1e-9
        else:
            v = self._last_effects(psi)
        if gamma is not None:
            v[-len(gamma) :] = gamma
        try:
            mode = given.mode(v, tolerance, effects_alone=gamma is not None, hint=self._hint)
        except np.linalg.LinAlgError:
            return -np.inf
        self.last, factor = mode, mode.factor if given.quadratic else given.factor(mode.v)
        if not np.isfinite(total := mode.log_density - factor.log_det(without=self._kept)):
            return -np.inf
        self._x, self._v, self._hint, self._known = mode.x.copy(), mode.v, factor, (key, total)
        return total

    def _last_effects(self, psi: Array) -> Array:
        """The v that gives them at these scales."""
        v, effects = self._x.copy(), self.system.effects(self._x)
        for k, (term, own) in enumerate(self.coordinates.by_term(psi)):
            self.system.levels(v, k)[...] = term.standardised(own, effects[k])
        return v

    @np.errstate(all="ignore")
    def nearby(self, psi: Array, gamma: Array | None = None, tolerance: float = _CLOSE) -> Array:
        """`log_evidence` at several points that are a difference apart, to first order.

        With Gaussian noise each is exact, since it costs no more.
        """
        points = list(zip(psi, [None] * len(psi) if gamma is None else gamma, strict=True))
        if is_least_squares(self.problem) or len(points) == 1:
            return np.array([self.log_evidence(*point, tolerance) for point in points])
        if not np.isfinite(first := self.log_evidence(*points[0], tolerance)):
            return np.full(len(points), first)
        held = 0 if gamma is None else self.problem.d
        assert self._hint is not None
        tangent = Tangent(self.given(psi[0]), self.last, self._hint, self._kept, held)
        values = np.array([tangent(self.given(own), other) for own, other in points])
        return np.nan_to_num(first + (values - values[0]), nan=-np.inf)

    @np.errstate(all="ignore")
    def log_density(self, phi: Array, jacobian: float = 1.0) -> Any:
        """With the scales' priors, and a share of the `jacobian`. Several φ are as for `nearby`."""
        psi, prior = self.coordinates.constrain(np.atleast_2d(phi)), self.coordinates.log_prior
        total = jacobian * prior(psi, jacobian=True) + (1 - jacobian) * prior(psi, jacobian=False)
        total = (
            total + self.nearby(psi, None, ROUGH) if np.isfinite(total[0]) else total[0] + 0 * total
        )
        return np.where(np.isfinite(total), total, -np.inf).reshape(phi.shape[:-1])[()]

    def rough_mode(self, phi: Array, jacobian: float = 1.0) -> Array:
        log_density = partial(self.log_density, jacobian=jacobian)
        return by_strides(
            log_density, phi, self.coordinates.least_sd, self.coordinates.positive, 0.1
        )
