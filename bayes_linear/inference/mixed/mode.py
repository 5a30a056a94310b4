"""The mode of the scales' marginal posterior, which under flat priors is lme4's estimate.

Where Laplace's method integrates the effects out, the coefficients are maximised over with them.
"""

import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.mixed.conditional import ConditionalMode, GivenScales
from bayes_linear.inference.mixed.marginal import ROUGH, Marginal, is_restricted, noise_may_vanish
from bayes_linear.inference.mixed.search import FURTHEST, maximise
from bayes_linear.inference.mixed.system import squares_of, system_of
from bayes_linear.inference.modes.found import Mode
from bayes_linear.inference.modes.peaks import peaks
from bayes_linear.inference.modes.profile import no_mode
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.problem import Problem, cached_per_problem
from bayes_linear.model.properties import is_kinked, is_least_squares, is_log_concave
from bayes_linear.runtime import progress
from bayes_linear.runtime.memory import require_room_for_effects

_LEAST_NOISE = 1e-4  # of σ without the latent terms. Nearer 0, rounding hides the density


class _Found(NamedTuple):
    log_density: float
    psi: Array
    x: Array
    converged: bool


@cached_per_problem
def closed_form(problem: Problem) -> Mode:
    if is_kinked(problem):
        raise InputError(
            "The effects are integrated out by their curvature, and Laplace noise and priors with "
            "a corner have none. Use sample(), or Student-t noise or priors."
        )
    require_room_for_effects([term.shape for term in problem.latent])
    with progress.waiting("Finding the mode"):
        marginal = Marginal(problem)
        coordinates, system, d = marginal.coordinates, marginal.system, problem.d
        if not np.isfinite(marginal.log_evidence(marginal.start, None, ROUGH)):
            raise InputError("The model's density cannot be computed. Look for extreme values.")
        best = _search(marginal, coordinates.unconstrain(marginal.start))
        for peak in peaks(problem):
            marginal.restart(peak.theta)
            if (other := _search(marginal, peak.phi)).log_density > best.log_density + 1e-3:
                best = other
        log_density, psi, x, converged = best
        _require_finite_parameters(marginal, psi, system.theta(x))
    if problem.priors.bounds and not problem.priors.bounds.inside(system.theta(x)):
        raise InputError(
            "The mode is on a bound, of a Truncated prior or between the cutpoints of a level with "
            "no rows, and with latent terms it is found only within them. Use sample()."
        )
    constant = d * np.log(2 * np.pi) / 2 + np.linalg.slogdet(system.near.L)[1]
    return Mode(
        problem.centring.to_beta(system.theta(x)),
        {name: float(value) for name, value in coordinates.scales(psi).items()},
        converged,
        _method(problem),
        system.effects(x),
        psi,
        float(log_density + constant * is_restricted(problem)),
    )


def _search(marginal: Marginal, phi: Array) -> _Found:
    """The local mode that is reached from φ."""
    problem, coordinates = marginal.problem, marginal.coordinates
    for _ in range(2 * len(problem.latent) + 2):
        # Half the Jacobian keeps the first search off the bounds, where the gradient says nothing.
        psi = coordinates.constrain(phi := marginal.rough_mode(phi, 0.5))
        marginal.log_evidence(psi, None, ROUGH)
        if not marginal.move_levels(psi):
            break
    k = len(psi)
    gamma = marginal.last.v[-problem.d :]
    corner = marginal.last.factor.corner(problem.d)
    free = problem.d * searches_coefficients(problem)

    def log_density(point: Array, *, aside: bool = False) -> Any:
        """Of one point, or of several that are a difference apart. The next conditional mode does
        not start from one that is `aside`."""
        psi, rest = np.split(np.atleast_2d(point), [k], axis=1)
        with np.errstate(divide="ignore"):
            prior = coordinates.log_prior(psi, jacobian=False)
        moved = gamma + linalg.solve_triangular(corner.T, rest.T).T if free else None
        own = copy.copy(marginal) if aside else marginal
        return (own.nearby(psi, moved) + prior).reshape(point.shape[:-1])[()]

    point, converged = _mode(coordinates, log_density, np.append(psi, np.zeros(free)))
    return _Found(
        log_density(point), point[:k], marginal.last.x, converged and marginal.last.converged
    )


def _require_finite_parameters(marginal: Marginal, psi: Array, theta: Array) -> None:
    """A search stops wherever the density levels off, though it may rise for ever."""
    problem = marginal.problem
    marginal.restart(theta)
    gamma = marginal.system.gamma(theta) if searches_coefficients(problem) else None

    def log_density(psi: Array) -> float:
        with np.errstate(divide="ignore"):
            return marginal.log_evidence(psi, gamma) + marginal.coordinates.log_prior(
                psi, jacobian=False
            )

    for j, name in enumerate(problem.optimised_parameters):
        distance, further = np.log(psi[j] / marginal.start[j]), psi * 100 ** np.eye(len(psi))[j]
        rises = (
            name != problem.family.noise_parameter
            and log_density(further) > log_density(psi) - 1e-7
        )
        if rises or abs(distance) > FURTHEST / 2:
            raise no_mode(problem, name, rises=rises or distance > 0)


def ridge_at(problem: Problem, mode: Mode) -> tuple[GivenScales, ConditionalMode]:
    """The joint mode of the effects and the coefficients, with the scales held at a mode's."""
    assert mode.psi is not None
    given = Marginal(problem).given(mode.psi)
    system, v = given.system, np.zeros(given.system.size)
    if not is_log_concave(problem):
        # Of several modes, the one that is meant is the closed form's.
        v[system.m :] = system.gamma(problem.centring.to_theta(mode.beta))
        for k, (term, psi) in enumerate(
            ScaleCoordinates(problem, problem.optimised_parameters).by_term(mode.psi)
        ):
            system.levels(v, k)[...] = term.standardised(psi, mode.effects[k])
    return given, given.mode(v)


def searches_coefficients(problem: Problem) -> bool:
    """Whether the determinant depends on coefficients that are not integrated out."""
    return not (additive_noise(problem.family) or is_restricted(problem))


def _method(problem: Problem) -> str:
    if is_least_squares(problem):
        flat = problem.priors.flat.all()
        return "REML, then ridge" if flat else "the scales' marginal mode, then ridge"
    held = "".join(f", {name} held at {value:g}" for name, value in problem.held_parameters.items())
    return f"Laplace's method{' as in REML' * is_restricted(problem)}{held}"


def _mode(
    coordinates: ScaleCoordinates, log_density: Callable[..., Any], point: Array
) -> tuple[Array, bool]:
    """Over ψ within its bounds, and whatever follows ψ in `point`."""
    problem, k, first = coordinates.problem, coordinates.size, len(coordinates.parameters)
    # Near ±1 a correlation can be known to a small part of what is left.
    size = np.where(coordinates.positive, point[:k], np.minimum(20 * (1 - np.abs(point[:k])), 1))
    unit, bounds = np.ones(len(point)), np.tile([[-np.inf], [np.inf]], len(point))
    unit[:k] = size * coordinates.least_sd
    bounds[:, :k] = np.where(coordinates.positive, [[0.0], [np.inf]], [[-1.0], [1.0]])
    bounds[0, :first] = size[:first] * 1e-9
    if vanishes := noise_may_vanish(problem):
        bounds[0, 0] = min(_LEAST_NOISE * system_of(problem).near.scales["sigma"], size[0])
    for _ in range(6):
        point, converged = maximise(log_density, point, unit, bounds, 1e-4)
        if fell := vanishes and point[0] < size[0] / 2:
            unit[0] = size[0]  # only the Jacobian held it up, so its sd is about as large
        if fell or not converged:  # as where ρ nears 1, rounding swamps such short differences
            left = np.where(coordinates.positive, 0, 2 * (1 - np.abs(point[:k])))
            unit[:k] = np.where(left > 0, np.minimum(left, size) * coordinates.least_sd, unit[:k])
            rounding = squares_of(problem).rounding(bounds[0, 0]) if vanishes else 0.0
            point, converged = maximise(log_density, point, unit, bounds, 1e-4, 0.02, rounding)
        best, others = log_density(point), list(_beside(coordinates, point, size))
        values = [log_density(other, aside=True) for other in others]
        if not others or max(values) < best + 1e-7:
            for j in np.flatnonzero(coordinates.positive & (point[:k] < 0.02 * size)):
                zero = np.where(np.arange(len(point)) == j, bounds[0], point)
                point = zero if log_density(zero) > best - 1e-9 else point
            return point, converged
        point = others[int(np.argmax(values))]
    return point, False


def _beside(coordinates: ScaleCoordinates, point: Array, size: Array) -> Iterator[Array]:
    """A τ of 0 is level ground even where it is not the mode, and a prior can make it a peak."""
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
