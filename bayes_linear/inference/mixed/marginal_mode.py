"""The closed form of a mixed model: the mode of the scales' marginal posterior.

Under flat priors it is lme4's estimate: REML for Gaussian noise, and `glmer`'s otherwise. The
scales ψ maximise Laplace's approximation, and the effects are at their mode given those. The
coefficients γ are at that same mode, unless they change the determinant and are not integrated
out. Then they are searched for together with ψ, as in the second stage of `glmer`.

Each search has two parts. A rough one runs over φ, the scales without bounds, and a close one over
ψ within its bounds. One search starts from moderate scales, and one from each separate mode that
is known. The highest wins.
"""

import copy
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.mixed.boundary import maximise_to_boundary
from bayes_linear.inference.mixed.conditional_mode import ConditionalMode, GivenScales
from bayes_linear.inference.mixed.laplace import ROUGH, Marginal, is_restricted
from bayes_linear.inference.mixed.other_modes import separate_modes_with_effects
from bayes_linear.inference.mixed.search import FURTHEST
from bayes_linear.inference.modes.mode import Mode
from bayes_linear.inference.modes.profile import no_mode
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_kinked, is_least_squares, is_log_concave
from bayes_linear.runtime import progress
from bayes_linear.runtime.memory import require_room_for_effects

_HIGHER = 1e-3  # nats by which a later search must win. By less it has found the same mode again
# The share of φ's Jacobian in the rough search. With none it could run off to a bound, where the
# gradient says nothing. With all of it, it would end further from the mode of ψ.
_JACOBIAN_SHARE = 0.5
# A parameter has no mode if the density at this many times its value is lower by less than
# rounding.
_FAR_BEYOND = 100
_ROUNDING = 1e-7


class _Maximum(NamedTuple):
    log_density: float
    psi: Array
    x: Array  # the effects and γ
    converged: bool


def marginal_mode(problem: Problem) -> Mode:
    if is_kinked(problem):
        raise InputError(
            "The effects are integrated out by their curvature, and Laplace noise and priors with "
            "a corner have none. Use sample(), or Student-t noise or priors."
        )
    require_room_for_effects([term.shape for term in problem.latent])
    with progress.waiting("Finding the mode"):
        marginal = Marginal(problem)
        best = _highest_maximum(marginal)
        system = marginal.system
        theta = system.theta(best.x)
        _require_finite_parameters(marginal, best.psi, theta)
    if problem.priors.bounds and not problem.priors.bounds.inside(theta):
        raise InputError(
            "The mode is on a bound, of a Truncated prior or between the cutpoints of a level with "
            "no rows, and with latent terms it is found only within them. Use sample()."
        )

    log_density = best.log_density
    if is_restricted(problem):  # the Gaussian integral over γ, and the Jacobian from γ to θ
        log_density += problem.d * np.log(2 * np.pi) / 2 + np.linalg.slogdet(system.fixed_fit.L)[1]
    scales = marginal.coordinates.scales(best.psi)
    return Mode(
        beta=problem.centring.to_beta(theta),
        scales={name: float(value) for name, value in scales.items()},
        converged=best.converged,
        method=_method(problem),
        effects=system.effects(best.x),
        psi=best.psi,
        log_density=float(log_density),
    )


def ridge_at(problem: Problem, mode: Mode) -> tuple[GivenScales, ConditionalMode]:
    """The joint mode of the effects and the coefficients, with the scales held at a mode's."""
    assert mode.psi is not None
    marginal = Marginal(problem)
    system = marginal.system
    start = np.zeros(system.size)
    if not is_log_concave(problem):  # of several modes, the one that is meant is the closed form's
        start[system.m :] = system.gamma(problem.centring.to_theta(mode.beta))
        for k, (term, psi) in enumerate(marginal.coordinates.by_term(mode.psi)):
            system.levels(start, k)[...] = term.standardised(psi, mode.effects[k])
    given = marginal.given(mode.psi)
    return given, given.mode(start)


def searches_coefficients(problem: Problem) -> bool:
    """Whether the determinant depends on coefficients that are not integrated out."""
    return not (additive_noise(problem.family) or is_restricted(problem))


def _highest_maximum(marginal: Marginal) -> _Maximum:
    if not np.isfinite(marginal.log_evidence(marginal.start, None, ROUGH)):
        raise InputError("The model's density cannot be computed. Look for extreme values.")
    best = _local_maximum(marginal, marginal.coordinates.unconstrain(marginal.start))
    for start in separate_modes_with_effects(marginal.problem):
        marginal.restart(start.theta)
        other = _local_maximum(marginal, start.phi)
        if other.log_density > best.log_density + _HIGHER:
            best = other
    return best


def _local_maximum(marginal: Marginal, phi: Array) -> _Maximum:
    """The one that is reached from φ."""
    problem = marginal.problem
    coordinates = marginal.coordinates
    psi = _rough_maximum(marginal, phi)
    # Any coefficients are searched for as standard normal z about where they are: γ = γ₀ + R⁻¹z,
    # where RᵀR is their precision with the effects integrated out.
    searched = problem.d if searches_coefficients(problem) else 0
    gamma_0 = marginal.last.v[-problem.d :]
    R = marginal.last.factor.corner(problem.d).T

    def log_density(points: Array, evaluator: Marginal = marginal) -> Array:
        """At rows (ψ, z) that serve for differences."""
        psi, z = np.split(points, [coordinates.size], axis=1)
        with np.errstate(divide="ignore"):
            log_prior = coordinates.log_prior(psi, jacobian=False)
        gamma = gamma_0 + linalg.solve_triangular(R, z.T).T if searched else None
        return evaluator.linearised_log_evidence(psi, gamma) + log_prior

    def glance(point: Array) -> float:
        return log_density(point[None], copy.copy(marginal))[0]

    start = np.append(psi, np.zeros(searched))
    point, converged = maximise_to_boundary(coordinates, log_density, glance, start)
    height = log_density(point[None])[0]  # which also leaves `marginal.last` at this point
    last = marginal.last
    return _Maximum(height, point[: coordinates.size], last.x, converged and last.converged)


def _rough_maximum(marginal: Marginal, phi: Array) -> Array:
    """ψ near a maximum, with each level that has two modes at the higher one."""
    # Moving one term's levels can change which mode is higher for another's. This lets every term
    # move twice, with two rounds to spare.
    for _ in range(2 * len(marginal.problem.latent) + 2):
        phi = marginal.rough_mode(phi, _JACOBIAN_SHARE)
        psi = marginal.coordinates.constrain(phi)
        marginal.log_evidence(psi, None, ROUGH)
        if not marginal.move_levels(psi):
            break
    return psi


def _require_finite_parameters(marginal: Marginal, psi: Array, theta: Array) -> None:
    """A search stops wherever the density levels off, though it may go on rising for ever."""
    problem = marginal.problem
    marginal.restart(theta)
    gamma = marginal.system.gamma(theta) if searches_coefficients(problem) else None

    def log_density(psi: Array) -> float:
        with np.errstate(divide="ignore"):
            log_prior = marginal.coordinates.log_prior(psi, jacobian=False)
        return marginal.log_evidence(psi, gamma) + log_prior

    for j, name in enumerate(problem.optimised_parameters):
        if name != problem.family.noise_parameter:  # whose density always falls as it grows
            further = psi.copy()
            further[j] *= _FAR_BEYOND
            if log_density(further) > log_density(psi) - _ROUNDING:
                raise no_mode(problem, name, rises=True)
        travelled = np.log(psi[j] / marginal.start[j])
        if abs(travelled) > FURTHEST / 2:
            raise no_mode(problem, name, rises=travelled > 0)


def _method(problem: Problem) -> str:
    """The name by which a user knows what was done."""
    if is_least_squares(problem):
        flat = problem.priors.flat.all()
        return "REML, then ridge" if flat else "the scales' marginal mode, then ridge"
    method = "Laplace's method as in REML" if is_restricted(problem) else "Laplace's method"
    held = [f"{name} held at {value:g}" for name, value in problem.held_parameters.items()]
    return ", ".join([method, *held])
