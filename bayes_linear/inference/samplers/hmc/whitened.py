"""The posterior of a problem with no latent terms, in coordinates where it is nearly N(0, I).

The coordinates are w = (z, v). z has the d coefficients, whitened by the Gaussian at the mode:

    θ = θ₀ + L·z,    where L·Lᵀ is that Gaussian's covariance.

v gives the logarithms φ of the family's k inferred parameters, as `scales.py` describes. With the
Jacobians of both maps,

    log p(w) = log likelihood(θ, φ) + log p(θ) + log p(φ) + log|dθ/dz| + log|dφ/dv|.

The gradient in z is exact. That in φ is a forward difference, which is cheaper than most families'
own formula. It only steers a trajectory, whose Metropolis test uses the exact density.

Arrays have a row for each of S chains.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.transport import difference_steps
from bayes_linear.inference.modes.approximation import Approximation, approximate
from bayes_linear.inference.samplers.given_sigma import Coefficients, GivenSigma, has_funnel
from bayes_linear.inference.samplers.hmc.density import State
from bayes_linear.inference.samplers.hmc.likelihood import Evaluated, Likelihood, Stencil
from bayes_linear.inference.samplers.hmc.mass_matrix import (
    DiagonalMassMatrix,
    MassMatrix,
    SubspaceMassMatrix,
)
from bayes_linear.inference.samplers.hmc.scales import ScaleMap
from bayes_linear.inference.samplers.warp import Warp
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.problem import Problem

# Coordinates up to which the mass matrix is dense. Beyond about that, tuning visits too few points
# to learn one, and fitting it takes longer than the tuning does.
_MOST_DENSE = 300
# A scale that the rows determine has an sd, in its logarithm, of up to 2/√(2n): that of a gamma's
# shape. One whose sd is so many times 1/√(2n) is taken to have a long tail.
_LONG_TAILED = 3.0
# The most that a scale's first sd is taken to be, in those units and outright. One that is too
# small is mended by the first refit, while one that is too large has every move refused.
_MOST_FIRST_SD, _MOST_FIRST_SD_OUTRIGHT = 7.0, 0.5


class Whitened:
    """A `Density`. Its x is θ."""

    separate = 0

    def __init__(self, problem: Problem, likelihood: Likelihood) -> None:
        gaussian = approximate(problem)
        bare = replace(problem, rows=None, triangle=None)  # which a worker process is sent
        self.coordinates = ScaleCoordinates(bare, problem.inferred_parameters)
        self.size = problem.d + self.coordinates.size
        self._d = problem.d
        self._likelihood = likelihood
        self._priors = problem.priors
        self._coefficients = (
            GivenSigma(problem, gaussian) if has_funnel(problem) else _Affine(problem, gaussian)
        )

        names = list(problem.inferred_parameters)
        centre = np.log([gaussian.scales[name] for name in names])
        sds = np.array([gaussian.spreads[name] for name in names])
        least_sd = self.coordinates.least_sd
        self._scales = ScaleMap.of(self.coordinates, centre, sds > _LONG_TAILED * least_sd)
        self._first_sds = np.minimum(sds, _MOST_FIRST_SD * least_sd).clip(
            0, _MOST_FIRST_SD_OUTRIGHT
        )
        self._steps = difference_steps(self.coordinates)
        self._shifts = np.vstack([np.zeros(len(names)), np.diag(self._steps)])

    def first_mass_matrix(self) -> MassMatrix:
        sds = np.append(np.ones(self._d), self._first_sds)
        if self.size > _MOST_DENSE:
            return DiagonalMassMatrix(sds)
        return SubspaceMassMatrix.of(sparse.eye_array(self.size, format="csr"), sds)

    def at(self, w: Array, *, value: bool = True) -> State:
        z = w[:, : self._d]
        scales = self._scales(w[:, self._d :])
        theta, log_jacobian, pullback = self._coefficients(z, scales.phi)
        in_theta, in_phi, log_density = self._given_theta(theta, scales.phi, value)
        in_z, through_theta = pullback(in_theta - self._priors.subgradient(theta))
        gradient = np.concatenate([in_z, scales.pullback(in_phi + through_theta)], axis=1)
        if value:
            log_density = log_density + self._priors.log_density(theta)
            log_density += log_jacobian + scales.log_jacobian
        return State(w, log_density, gradient, theta, scales.phi)

    def _given_theta(self, theta: Array, phi: Array, value: bool) -> Evaluated:
        """The log likelihood plus log p(φ)."""
        coordinates = self.coordinates
        if not coordinates.size:
            known = Stencil(coordinates.problem.scales(), [], self._steps)
            return self._likelihood(theta, known, value)._replace(in_phi=np.zeros(phi.shape))
        # Set 0 is φ itself, and in set 1 + j the jth scale is one step further.
        psi = coordinates.constrain(phi[:, None] + self._shifts)
        scales, *stepped = (coordinates.scales(psi[:, j]) for j in range(len(self._shifts)))
        stencil = Stencil(scales, stepped, self._steps)
        in_theta, in_phi, log_likelihood = self._likelihood(theta, stencil, value)
        log_prior = coordinates.log_prior(psi, jacobian=True)
        of_prior = (log_prior[:, 1:] - log_prior[:, :1]) / self._steps
        return Evaluated(in_theta, in_phi + of_prior, log_likelihood + log_prior[:, 0])


class _Affine:
    """θ = θ₀ + L·z, with z first warped into any bounds that the priors or cutpoints set."""

    def __init__(self, problem: Problem, gaussian: Approximation) -> None:
        self._mode = gaussian.theta
        self._L = gaussian.L.diagonal() if problem.wide else gaussian.L
        bounds = problem.priors.bounds
        self._warp = Warp.of(bounds, gaussian.theta, gaussian.L) if bounds else None

    def __call__(self, z: Array, phi: Array) -> Coefficients:
        L, warp = self._L, self._warp
        allowed, log_jacobian = warp(z) if warp else (z, 0.0)

        def pullback(in_theta: Array) -> tuple[Array, float]:
            in_allowed = in_theta * L if L.ndim == 1 else in_theta @ L
            return (warp.pullback(z, in_allowed) if warp else in_allowed), 0.0

        theta = self._mode + (allowed * L if L.ndim == 1 else allowed @ L.T)
        return Coefficients(theta, log_jacobian, pullback)
