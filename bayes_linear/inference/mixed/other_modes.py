"""The separate modes of a mixed model's posterior, by searches from several starts.

The starts come from two causes of a second mode. A latent term's sd may have several, which
`sd_scan.py` shows. Or a coefficient's prior may contradict the data, and then some scale can grow
to explain the gap. A nonlinear curve adds a third: the modes that it has without its latent terms.

The effects and the coefficients θ are integrated out by Laplace's method, and each search runs over
φ, the scales without bounds. The mass of a mode is its density times the product of φ's sds.
"""

import contextlib

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.blocks import TooCrossed
from bayes_linear.inference.mixed.laplace import Marginal
from bayes_linear.inference.mixed.sd_scan import starts_from_scan
from bayes_linear.inference.modes.approximation import approximate, noise_start
from bayes_linear.inference.modes.multistart import LocalMode, distinct
from bayes_linear.inference.modes.starts import at_other_modes_of_curve, between_priors_and_data
from bayes_linear.model.building.defaults import prior_scale
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.priors import Flat, Normal
from bayes_linear.model.problem import Problem, cached_per_problem, with_priors
from bayes_linear.model.properties import has_kinked_likelihood, is_kinked
from bayes_linear.model.summaries.moments import Response

_LEAST_CURVATURE = 0.5  # in one φ, so that where the density is level its sd is at most √2
# The start of a parameter such as α or a shape, at which it explains little of the rows' spread.
_LARGE_PARAMETER = 10.0


@cached_per_problem
def separate_modes_with_effects(problem: Problem) -> list[LocalMode]:
    """The heaviest first. It is empty where there is no reason to look for a second."""
    if has_kinked_likelihood(problem):  # which has no curvature to integrate by
        return []
    fixed_theta = approximate(problem.without_latent).theta
    if is_kinked(problem):
        starts = []
        problem = _with_normal_priors(problem)
    else:
        starts = _with_each_scale_blamed(problem)
    marginal = Marginal(problem, always_restricted=True)
    if others := at_other_modes_of_curve(problem.without_latent):
        moderate = marginal.coordinates.unconstrain(marginal.start)
        starts += [(theta, moderate) for theta in (fixed_theta, *others)]
    for psi in starts_from_scan(problem):
        starts.append((fixed_theta, marginal.coordinates.unconstrain(psi)))

    modes = []
    with contextlib.suppress(TooCrossed):
        for theta, phi in starts:
            marginal.restart(theta)
            if np.isfinite(marginal.log_density(phi)):
                modes.append(_local_mode(marginal, marginal.rough_mode(phi)))
    return distinct(modes)


def _local_mode(marginal: Marginal, phi: Array) -> LocalMode:
    """The Gaussian at a mode. Each φ's sd is from a second difference, half its least sd long."""
    steps = marginal.coordinates.least_sd / 2
    sides = [marginal.log_density(phi + h) + marginal.log_density(phi - h) for h in np.diag(steps)]
    log_density = marginal.log_density(phi)  # last of all, so that `marginal.last` is at the mode
    curvature = (2 * log_density - np.array(sides)) / steps**2
    spread = np.maximum(curvature, _LEAST_CURVATURE) ** -0.5
    theta = marginal.system.theta(marginal.last.x)
    L = marginal.system.covariance_root(marginal.last.factor)
    return LocalMode(theta, L, phi, spread, log_density + np.log(spread).sum())


def _with_normal_priors(problem: Problem) -> Problem:
    """A prior's corner has no curvature to integrate by, so normal priors stand in."""
    precisions = approximate(problem.without_latent).precision
    stand_ins = [
        Normal(location, precision**-0.5) if precision else Flat()
        for location, precision in zip(problem.priors.location, precisions, strict=True)
    ]
    return with_priors(problem, stand_ins)


def _with_each_scale_blamed(problem: Problem) -> list[tuple[Array, Array]]:
    """Starts (θ, φ), if the priors and the data disagree.

    One has θ with the data. The rest have θ with the priors: with each scale in turn made large
    enough to explain the gap, and last with none.
    """
    thetas = list(between_priors_and_data(problem.without_latent))
    if not thetas:
        return []
    with_data, with_the_priors = thetas[:2]
    coordinates = ScaleCoordinates(problem, problem.optimised_parameters)
    parameters = {
        name: noise_start(problem) if name == problem.family.noise_parameter else _LARGE_PARAMETER
        for name in problem.optimised_parameters
    }
    moderate = coordinates.unconstrain(coordinates.start(parameters))

    # About how far apart the two put η, in units of the scale that default priors have.
    gaps = np.where(problem.priors.flat, 0, np.abs(with_data - problem.priors.location))
    column_sd = np.where(problem.moments.sd > 0, problem.moments.sd, 1.0)
    gap = gaps @ column_sd[problem.coefficients.columns]
    gap /= prior_scale(problem.family, Response(problem.moments))

    starts = [(with_data, moderate)]
    for j in np.flatnonzero(coordinates.positive):
        enlarged = moderate.copy()
        enlarged[j] += np.log(2 + 2 * gap)  # a moderate scale is half of such a unit
        starts.append((with_the_priors, enlarged))
    starts.append((with_the_priors, moderate))
    return starts
