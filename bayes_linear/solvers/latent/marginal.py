"""The scales' posterior with the effects integrated out, by Laplace's method:

    log p(ψ | y) = log p(y, v̂, ψ) − log|F| + constant,

where v̂ is the conditional mode, and F the Cholesky factor of the information there. With Gaussian
noise it is exact. With that or a smooth, v has the coefficients too; under flat priors it is then
REML (Wood 2011).
"""

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.problem.coordinates import Coordinates
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.latent.cholesky import Cholesky
from bayes_linear.solvers.latent.conditional import ConditionalMode, GivenScales
from bayes_linear.solvers.latent.outliers import level_modes, terms_with_level_modes
from bayes_linear.solvers.latent.search import by_strides
from bayes_linear.solvers.latent.system import jacobian_of, system_of


class Marginal:
    """Each evaluation starts from the `last` one's conditional mode."""

    def __init__(self, problem: Problem, *, rough: bool = False) -> None:
        """A `rough` one integrates the coefficients out whatever the model."""
        self.problem, self.system = problem, system_of(problem)
        self.coordinates = Coordinates(problem, problem.free)
        self.start = self.coordinates.start(self.system.near.scales)
        self._kept = 0 if rough or problem.restricted else problem.d
        self._v = np.zeros(self.system.size)
        self._hint: Cholesky | None = None
        self.last: ConditionalMode

    def restart(self, theta: Array) -> None:
        self._v, self._hint = np.append(np.zeros(self.system.m), self.system.gamma(theta)), None

    def move_levels(self, psi: Array) -> bool:
        """Put any level that has a higher mode there, and say whether one had."""
        problem, system = self.problem, self.system
        for k in terms_with_level_modes(problem):
            at = system.at(jacobian_of(problem), self.last.x, self.coordinates.scales(psi))
            (term, own), effects = (
                self.coordinates.each(psi)[k],
                system.effects(self.last.x)[k].copy(),
            )
            found = level_modes(at, term, own, effects)
            if (higher := found.log_densities.max(axis=0, initial=0) > 1e-6).any():
                t = np.choose(found.log_densities.argmax(axis=0), found.t) * higher
                effects[found.levels] += t[:, None] * found.direction
                system.levels(self._v, k)[...] = term.standardised(own, effects)
                return True
        return False

    def given(self, psi: Array) -> GivenScales:
        return GivenScales(
            self.problem, self.coordinates.scales(psi), self.coordinates.precisions(psi)
        )

    @np.errstate(all="ignore")
    def log_evidence(self, psi: Array, gamma: Array | None = None) -> float:
        """Without the scales' priors."""
        given, v = self.given(psi), self._v.copy()
        if gamma is not None:
            v[-len(gamma) :] = gamma
        try:
            self.last = mode = given.mode(v, effects_alone=gamma is not None, hint=self._hint)
        except np.linalg.LinAlgError:
            return -np.inf
        factor = mode.factor if given.quadratic else given.factor(mode.v)
        if not np.isfinite(total := mode.log_density - factor.log_det(without=self._kept)):
            return -np.inf
        self._v, self._hint = mode.v, mode.factor
        return total

    @np.errstate(all="ignore")
    def log_density(self, phi: Array, jacobian: float = 1.0) -> float:
        """With the scales' priors, and a share of the `jacobian`."""
        psi, prior = self.coordinates.natural(phi), self.coordinates.log_prior
        mixed = jacobian * prior(psi, jacobian=True) + (1 - jacobian) * prior(psi, jacobian=False)
        return self.log_evidence(psi) + mixed if np.isfinite(mixed) else -np.inf

    def rough_mode(self, phi: Array, jacobian: float = 1.0) -> Array:
        def each(points: Array) -> list[float]:
            return [self.log_density(point, jacobian) for point in points]

        return by_strides(each, phi, self.coordinates.spread, self.coordinates.positive, 0.1)
