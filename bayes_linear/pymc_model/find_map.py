"""The mode by `pm.find_MAP` on the textbook model, in coordinates where it is sure to arrive.

In the data's own units the posterior can be a ridge that is many thousands of times longer than it
is wide. `pm.find_MAP` on `to_pymc()` can then stop far from the mode, and report success. Nor does
any one tolerance suit gradients in such different units. So it searches over z instead, where

    parameters = closed form + L·z,

and LLᵀ is about the posterior's covariance. The density is then round, and a gradient is about the
distance to the mode in posterior sds. A PyMC transform acts on one variable, and this mixes them
all, so `maximise.py` gives PyMC the textbook density as a function of z.

The closed form supplies only those coordinates. The search starts well away from it, and follows
PyMC's density and gradient alone. A wrong closed form would slow the search, and move no mode.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from bayes_linear.arrays import Array
from bayes_linear.inference.closed_form import closed_form
from bayes_linear.inference.mixed.marginal_mode import ridge_at
from bayes_linear.inference.modes.approximation import Approximation, approximate
from bayes_linear.inference.modes.mode import Mode, rounding_error, whitening_at
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.problem import Problem, cached_per_problem, narrowed
from bayes_linear.model.properties import has_kinked_likelihood, is_kinked
from bayes_linear.pymc_model.density import Point, textbook_density
from bayes_linear.pymc_model.maximise import Maximum, Objective, maximise
from bayes_linear.pymc_model.objective import WhitenedDensity, mode_rows

# In posterior sds from the closed form, in every coordinate: too far for an optimiser that does
# nothing to seem to agree.
_START = 3.0
# The gradient up to which a stop counts as a mode. It is a rule of thumb, far above the gradient
# that the optimiser aims for and far below any that would matter to a user.
_LEVEL = 1e-5
# A start lies beyond a cliff if the density there has fallen by so many nats for each square sd.
# A Gaussian's falls by a half.
_CLIFF = 100
# Corners are sharpened by this factor at a time, until their rounding costs at most so many nats
# in all, which is a tenth of what the check allows.
_SHARPENING = 100
_MOST_COST_OF_ROUNDING = 1e-4
# In sds. A bound that is nearer to the closed form than this is one that it lies on.
_ON_BOUND = 1e-12
# Of a start that is out of bounds. After so many it is within 3e-6 sds of the closed form.
_MOST_HALVINGS = 20


@cached_per_problem
def find_map(problem: Problem) -> Mode:
    if problem.latent:
        return _with_scales_held(problem, closed_form(problem))
    if problem.wide and is_kinked(problem):
        return find_map(narrowed(problem, "find_map() under priors with a corner"))

    gaussian = whitening_at(problem, closed_form(problem))
    error = rounding_error(problem, gaussian)
    gaussian, box = _aligned_with_bounds(problem, gaussian)
    objective = WhitenedDensity(problem, gaussian, mode_rows(problem))
    start = _start(problem, box)
    if is_kinked(problem):
        z, converged = _through_rounded_corners(objective, start, error, box)
    else:
        maximum = maximise(objective, _short_of_cliffs(objective, start), error, box)
        z = maximum.z
        converged = maximum.had_steps_left and _is_level(maximum, error)

    point = objective.point(z)
    beta = textbook_density(problem).reported(point).beta
    return Mode(beta, point.scales, converged, "pm.find_MAP")


def _is_level(maximum: Maximum, rounding_error: float) -> bool:
    return maximum.steepest_slope < max(_LEVEL, 10 * rounding_error)


def _unbounded(size: int) -> Array:
    """A box, (2, size): the lower limits of z, and then the upper."""
    return np.array([np.full(size, -np.inf), np.full(size, np.inf)])


def _alternating(size: int) -> Array:
    return _START * (-1.0) ** np.arange(size)


def _aligned_with_bounds(problem: Problem, gaussian: Approximation) -> tuple[Approximation, Array]:
    """Coordinates in which the priors' bounds are a box, as L-BFGS-B needs; and that box.

    The bounds are lower ≤ A·θ ≤ upper. Each of the coefficients' first axes moves one element of
    A·θ by its sd, and the other axes move none. The family's parameters come before all those in z.
    """
    first = len(problem.optimised_parameters)
    box = _unbounded(first + problem.d)
    bounds = problem.priors.bounds
    if bounds is None:
        return gaussian, box
    normals = bounds.A @ gaussian.L
    sd = np.linalg.norm(normals, axis=1)
    axes = np.hstack([np.linalg.pinv(normals) * sd, null_space(normals)])
    limits = (np.array([bounds.lower, bounds.upper]) - bounds.A @ gaussian.theta) / sd
    box[:, first : first + len(sd)] = np.where(np.abs(limits) < _ON_BOUND, 0, limits)
    return replace(gaussian, L=gaussian.L @ axes), box


def _start(problem: Problem, box: Array) -> Array:
    """Away from the closed form in every coordinate, and at most half way to any bound."""
    z = np.append(np.full(len(problem.optimised_parameters), _START), _alternating(problem.d))
    # A start on a bound that the mode is on would prove nothing, so there it goes inwards.
    lower, upper = box
    z[upper == 0] = -_START
    z[lower == 0] = _START
    return np.clip(z, lower / 2, upper / 2)


def _short_of_cliffs(objective: Objective, z: Array) -> Array:
    """A nearer start, if this one lies beyond a cliff, such as where a hazard turns negative."""
    top, _ = objective(np.zeros_like(z))
    while z @ z > 1:
        value, _ = objective(z)
        if value > top - _CLIFF * (1 + z @ z):
            break
        z = z / 2
    return z


def _through_rounded_corners(
    objective: WhitenedDensity, z: Array, error: float, box: Array
) -> tuple[Array, bool]:
    """The mode of a density with corners, and whether every search had steps to spare.

    Each search has sharper corners than the last, and starts where that one ended. At so sharp a
    corner the gradient is no guide to whether it has arrived.
    """
    problem = objective.problem
    corners = problem.d + (problem.n if has_kinked_likelihood(problem) else 0)
    roundings = [1.0]
    while roundings[-1] * corners > _MOST_COST_OF_ROUNDING:
        roundings.append(roundings[-1] / _SHARPENING)

    converged = True
    for rounding in roundings:
        maximum = maximise(replace(objective, rounding=rounding), z, error, box, smooth=False)
        z = maximum.z
        converged = converged and maximum.had_steps_left
    return z, converged


def _with_scales_held(problem: Problem, mode: Mode) -> Mode:
    """The mode of the effects and the coefficients, with the scales at the closed form's.

    The joint density has no maximum over the scales, since it grows without limit as a latent
    term's sd goes to 0. The vector v has the standardised effects and then γ, where θ = θ₀ + L·γ.
    With the package's own mode v̂, and the Cholesky factor R of its curvature, v = v̂ + R⁻¹·z.
    """
    assert mode.psi is not None
    given, ridge = ridge_at(problem, mode)
    system = given.system
    factor = given.factor(ridge.v)
    rows = mode_rows(problem)
    density = textbook_density(problem)
    coordinates = ScaleCoordinates(problem, problem.optimised_parameters)
    psi = [of_term for _, of_term in coordinates.by_term(mode.psi)]

    def point(z: Array) -> Point:
        v = ridge.v + factor.backward(z)
        effects = [system.levels(v, k) for k in range(len(problem.latent))]
        return Point(system.theta(v), mode.scales, psi, effects)

    def objective(z: Array) -> tuple[float, Array]:
        value, gradient = density.log_density(point(z), rows)
        in_effects = [gradient.z[k].ravel() for k in system.terms]
        in_gamma = gradient.theta @ system.fixed_fit.L
        return value, factor.forward(np.concatenate([*in_effects, in_gamma]))

    # Such a mode is never on a bound, so it is enough to start at most half way to one.
    start = _alternating(system.size)
    bounds = problem.priors.bounds
    for _ in range(_MOST_HALVINGS):
        if not bounds or bounds.inside(point(2 * start).theta):
            break
        start = start / 2

    error = rounding_error(problem, approximate(problem.without_latent))
    start = _short_of_cliffs(objective, start)
    maximum = maximise(objective, start, error, _unbounded(system.size))
    reported = density.reported(point(maximum.z))
    return replace(
        mode,
        beta=reported.beta,
        effects=reported.effects,
        converged=_is_level(maximum, error),
        method="pm.find_MAP, given the scales",
    )
