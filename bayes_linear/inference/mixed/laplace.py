"""The scales' posterior with the effects integrated out, by Laplace's method.

ψ has the scales: the family's parameters, and the latent terms' sds and correlations. φ is the same
without bounds. The vector v has the standardised effects and then the d coefficients γ, and x is
the same with the effects in their own units. With v̂ the mode of v given ψ, and L the Cholesky
factor of the curvature there,

    log p(ψ | y) = log p(y, v̂ | ψ) − log|L| + log p(ψ) + constant.

The first two terms are the log evidence. Under Gaussian noise and normal priors it is exact.

With Gaussian noise or a smooth, the coefficients are integrated out too, and under flat priors the
result is REML (Wood 2011). Otherwise the determinant leaves them out, as in lme4's `glmer`.
"""

from functools import partial
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.adjoint import Tangent
from bayes_linear.inference.mixed.cholesky import Cholesky
from bayes_linear.inference.mixed.conditional_mode import ConditionalMode, GivenScales
from bayes_linear.inference.mixed.level_modes import level_modes, terms_with_level_modes
from bayes_linear.inference.mixed.search import by_strides
from bayes_linear.inference.mixed.system import jacobian_of, system_of
from bayes_linear.inference.modes.ascent import TIGHT
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_least_squares

# How near v̂ is found, in posterior sds: for a mode that is reported, and for one that only guides.
# The determinant is not level at v̂, so its error is of the same order.
_CLOSE = 1e-8
ROUGH = 1e-3
_ROUGH_SLOPE = 0.1  # nats for each sd of φ, which is about a tenth of an sd from the mode
_HIGHER = 1e-6  # nats by which a level's other mode must be higher, so that rounding moves none


def is_restricted(problem: Problem) -> bool:
    """Whether the scales' mode has the coefficients integrated out too, as REML has."""
    return is_least_squares(problem) or any(term.dense for term in problem.latent)


def noise_may_vanish(problem: Problem) -> bool:
    """Whether a series has an effect for every row, so that an inferred σ can be 0."""
    one_row_each = any(term.linked and term.rows.max() <= 1 for term in problem.latent)
    return one_row_each and problem.family.noise_parameter in problem.optimised_parameters


class Marginal:
    """The density of one problem's scales, for a search to call again and again.

    Each evaluation starts from the conditional mode of the one before, and leaves its own in
    `last`.
    """

    def __init__(self, problem: Problem, *, always_restricted: bool = False) -> None:
        """If `always_restricted`, the coefficients are integrated out whatever the model."""
        self.problem = problem
        self.system = system_of(problem)
        self.coordinates = ScaleCoordinates(problem, problem.optimised_parameters)
        self.start = self.coordinates.start(self.system.fixed_fit.scales)  # a moderate ψ
        self.last: ConditionalMode
        self._not_integrated = 0 if always_restricted or is_restricted(problem) else problem.d
        # Where the next ascent starts, and L at the last mode.
        self._x = np.zeros(self.system.size)
        self._v = np.zeros(self.system.size)
        self._factor: Cholesky | None = None
        # The last arguments and their result, since a search often asks again for where it stands.
        self._remembered: tuple[Any, float] | None = None

    def restart(self, theta: Array) -> None:
        """Start the next ascent from these coefficients, with every effect 0."""
        self._x = np.append(np.zeros(self.system.m), self.system.gamma(theta))
        self._v = self._x.copy()
        self._factor = None
        self._remembered = None

    def given(self, psi: Array) -> GivenScales:
        scales = self.coordinates.scales(psi)
        return GivenScales(self.problem, scales, self.coordinates.precisions(psi))

    @np.errstate(all="ignore")
    def log_evidence(
        self, psi: Array, gamma: Array | None = None, tolerance: float = _CLOSE
    ) -> float:
        """log p(y, v̂ | ψ) − log|L|, with γ held if it is given. It is −∞ if it cannot be found."""
        arguments = psi.tolist(), None if gamma is None else gamma.tolist(), tolerance
        if self._remembered is not None and self._remembered[0] == arguments:
            return self._remembered[1]
        self._remembered = None

        given = self.given(psi)
        if is_least_squares(self.problem):
            # Its steps are cheap, and the search takes differences of the result itself.
            start = self._v.copy()
            tolerance = TIGHT
        else:
            start = self._with_last_effects(psi)
        hold = gamma is not None
        if hold:
            start[self.system.m :] = gamma
        try:
            mode = given.mode(start, tolerance, hold_coefficients=hold, old_factor=self._factor)
        except np.linalg.LinAlgError:
            return -np.inf
        self.last = mode

        factor = mode.factor if given.quadratic else given.factor(mode.v)
        log_evidence = mode.log_density - factor.log_det(without=self._not_integrated)
        if not np.isfinite(log_evidence):
            return -np.inf
        self._x = mode.x.copy()
        self._v = mode.v
        self._factor = factor
        self._remembered = arguments, log_evidence
        return log_evidence

    @np.errstate(all="ignore")
    def linearised_log_evidence(
        self, psi: Array, gamma: Array | None = None, tolerance: float = _CLOSE
    ) -> Array:
        """`log_evidence`, (S,), at S points so close together that they serve for differences.

        Only the first needs a conditional mode, and the rest are right to first order. Under
        Gaussian noise each is exact, since that costs no more.
        """
        gammas = [None] * len(psi) if gamma is None else list(gamma)
        points = list(zip(psi, gammas, strict=True))
        if is_least_squares(self.problem) or len(points) == 1:
            return np.array([self.log_evidence(*point, tolerance) for point in points])
        first = self.log_evidence(*points[0], tolerance)
        if not np.isfinite(first):
            return np.full(len(points), first)
        assert self._factor is not None
        held = 0 if gamma is None else self.problem.d
        tangent = Tangent(self.given(psi[0]), self.last, self._factor, self._not_integrated, held)
        values = np.array([tangent(self.given(psi_s), gamma_s) for psi_s, gamma_s in points])
        return np.nan_to_num(first + (values - values[0]), nan=-np.inf)

    @np.errstate(all="ignore")
    def log_density(self, phi: Array, jacobian: float = 1.0) -> Any:
        """The scales' log posterior, roughly: at one φ, or at rows that serve for differences.

        With a `jacobian` of 1 it is the density of φ, with 0 that of ψ, and else a mean of the two.
        """
        psi = self.coordinates.constrain(np.atleast_2d(phi))
        of_phi = self.coordinates.log_prior(psi, jacobian=True)
        of_psi = self.coordinates.log_prior(psi, jacobian=False)
        log_prior = jacobian * of_phi + (1 - jacobian) * of_psi
        if np.isfinite(log_prior[0]):
            total = log_prior + self.linearised_log_evidence(psi, None, ROUGH)
        else:
            total = np.full(len(psi), -np.inf)
        total = np.where(np.isfinite(total), total, -np.inf)
        return total if phi.ndim > 1 else total[0]

    def rough_mode(self, phi: Array, jacobian: float = 1.0) -> Array:
        """The φ near the top of `log_density` that a search from this one reaches."""
        coordinates = self.coordinates
        log_density = partial(self.log_density, jacobian=jacobian)
        return by_strides(
            log_density, phi, coordinates.least_sd, coordinates.positive, _ROUGH_SLOPE
        )

    def move_levels(self, psi: Array) -> bool:
        """Start any level that has a higher mode than the `last` from there. Say whether one has.

        It stops at the first term that has such levels, since their move changes the others' rows.
        """
        system = self.system
        for k in terms_with_level_modes(self.problem):
            at = system.at(jacobian_of(self.problem), self.last.x, self.coordinates.scales(psi))
            term, term_psi = self.coordinates.by_term(psi)[k]
            effects = system.effects(self.last.x)[k].copy()
            modes = level_modes(at, term, term_psi, effects)
            higher = modes.log_densities.max(axis=0, initial=0) > _HIGHER
            if higher.any():
                best_t = np.choose(modes.log_densities.argmax(axis=0), modes.t)
                effects[modes.levels] += np.where(higher, best_t, 0)[:, None] * modes.direction
                system.levels(self._x, k)[...] = effects @ term.centring.T
                self._remembered = None
                return True
        return False

    def _with_last_effects(self, psi: Array) -> Array:
        """The v that gives the last effects at these scales, so that η starts where it was."""
        v = self._x.copy()
        effects = self.system.effects(self._x)
        for k, (term, term_psi) in enumerate(self.coordinates.by_term(psi)):
            self.system.levels(v, k)[...] = term.standardised(term_psi, effects[k])
        return v
