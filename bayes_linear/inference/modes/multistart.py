"""The separate modes of a posterior with no latent terms, by searches from several starts.

`starts.py` says where to start. Each search ends in a Gaussian, in the coefficients θ and in φ, the
logarithms of the family's parameters. By Laplace's method, a mode's mass is in proportion to the
density there times the volume of its Gaussian.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import (
    approximate,
    by_newton,
    log_mass,
    with_fisher_shape,
)
from bayes_linear.inference.modes.profile import Profile
from bayes_linear.inference.modes.starts import (
    at_other_modes_of_curve,
    between_priors_and_data,
    through_some_rows,
)
from bayes_linear.inputs.design.rows import MemoryRows
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem, Scales, cached_per_problem
from bayes_linear.model.properties import is_log_concave, is_nonlinear

# Sds between two modes that count as separate. Two equal normals have a trough between them from 2
# sds apart, and a chain still crosses it freely at this distance.
SEPARATE_SDS = 3.0
_START_TOLERANCE = 0.01  # in φ, for the parameters that suit a starting θ


@dataclass(frozen=True, eq=False)
class LocalMode:
    """For standard normal z, the Gaussian `theta` + L·z and `phi` + `spread`·z; and its mass.

    With latent terms φ has their scales too, without bounds, and the effects are integrated out.
    """

    theta: Array
    L: Array
    phi: Array
    spread: Array
    log_mass: float  # up to a constant that a problem's modes share

    def distance(self, theta: Array, phi: Array) -> Array:
        """Mahalanobis's distance, in sds, of one point or of a row for each of several."""
        in_theta = np.linalg.solve(self.L, (theta - self.theta).T).T
        in_phi = (phi - self.phi) / self.spread
        return np.linalg.norm(np.hstack([in_theta, in_phi]), axis=-1)

    def log_density(self, theta: Array, phi: Array) -> Array:
        """That of the Gaussian times its mass, up to the same constant."""
        return self.log_mass - _log_volume(self.L, self.spread) - self.distance(theta, phi) ** 2 / 2


def mode_shares(modes: list[LocalMode]) -> Array:
    """About how much of the posterior each mode holds."""
    return special.softmax([mode.log_mass for mode in modes])


def distinct(modes: Iterable[LocalMode]) -> list[LocalMode]:
    """The heaviest first, without any that is near a heavier one by the measure of either."""

    def are_separate(a: LocalMode, b: LocalMode) -> bool:
        return bool(
            np.minimum(a.distance(b.theta, b.phi), b.distance(a.theta, a.phi)) > SEPARATE_SDS
        )

    kept: list[LocalMode] = []
    for mode in sorted(modes, key=lambda mode: -mode.log_mass):
        if all(are_separate(mode, heavier) for heavier in kept):
            kept.append(mode)
    return kept


@cached_per_problem
def separate_modes_without_effects(problem: Problem) -> list[LocalMode]:
    """The heaviest first. It is empty where there is no reason to look for a second."""
    if problem.wide or (is_log_concave(problem) and not problem.optimised_parameters):
        return []
    usual = approximate(problem)
    starts = [*between_priors_and_data(problem), *at_other_modes_of_curve(problem)]
    heavy_tailed = additive_noise(problem.family) is not None and not problem.family.convex
    if heavy_tailed and problem.n >= 2 * problem.d:  # with fewer rows, any half is fitted exactly
        problem = _in_memory(problem)
        starts += through_some_rows(problem)
    if is_nonlinear(problem):  # which may be undefined at a start
        value = LogPosterior(problem).without_jacobian
        starts = [theta for theta in starts if np.isfinite(value(theta, usual.scales))]
    if not starts:
        return []
    return distinct(_mode_from(problem, theta, usual.scales) for theta in [usual.theta, *starts])


def _mode_from(problem: Problem, theta: Array, scales: Scales) -> LocalMode:
    """The parameters are first made to suit θ, which would otherwise be drawn back at once."""
    scales = Profile(problem, theta, scales, rough=True).maximise_scales(_START_TOLERANCE)
    at_mode = by_newton(problem, theta, scales)
    # Fisher's shape comes with other values of any held parameters, which are no part of the mode.
    gaussian = replace(with_fisher_shape(problem, at_mode), scales=at_mode.scales)
    phi = np.log([gaussian.scales[name] for name in problem.optimised_parameters])
    spread = np.array([gaussian.spreads[name] for name in problem.optimised_parameters])
    return LocalMode(gaussian.theta, gaussian.L, phi, spread, log_mass(problem, gaussian))


def _log_volume(L: Array, spread: Array) -> float:
    return np.linalg.slogdet(L)[1] + np.log(spread).sum()


def _in_memory(problem: Problem) -> Problem:
    """The searches make many passes, so rows in a file are read once."""
    rows = problem.require_rows("Fitting")
    if rows.in_memory:
        return problem
    return replace(problem, rows=MemoryRows(rows.load("Looking for modes"), pd.DataFrame()))
