"""The separate peaks of a posterior, which a sampler may never travel between."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import approximate, by_newton, reshaped
from bayes_linear.inference.modes.profile import Profile
from bayes_linear.inference.modes.starts import (
    between_priors_and_data,
    through_some_rows,
    with_each_scale_blamed,
)
from bayes_linear.inputs.design.rows import MemoryRows
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.priors import Flat, Normal
from bayes_linear.model.problem import Problem, cached_per_problem, with_priors
from bayes_linear.model.properties import has_kinked_likelihood, is_kinked, is_log_concave

APART = 3.0  # sds, of peaks from each other


@dataclass(frozen=True, eq=False)
class Peak:
    """A Gaussian, `theta` + L·z and `phi` + `spread`·z, and the logarithm of the mass there.

    φ is as `ScaleCoordinates` has it, with the free parameters. Any effects are integrated out.
    """

    theta: Array
    L: Array
    phi: Array
    spread: Array
    log_mass: float

    def distance(self, theta: Array, phi: Array) -> Array:
        """In sds, of one point or of a row for each of several."""
        z = np.linalg.solve(self.L, (theta - self.theta).T).T
        return np.linalg.norm(np.hstack([z, (phi - self.phi) / self.spread]), axis=-1)

    def log_density(self, theta: Array, phi: Array) -> Array:
        return self.log_mass - _log_volume(self.L, self.spread) - self.distance(theta, phi) ** 2 / 2


@cached_per_problem
def peaks(problem: Problem) -> list[Peak]:
    """The heaviest first. It is empty where there is no reason to look for a second."""
    found: list[Peak] = []
    reached = _with_effects(problem) if problem.latent else _without_effects(problem)
    for peak in sorted(reached, key=lambda peak: -peak.log_mass):
        pairs = (pair for other in found for pair in ((peak, other), (other, peak)))
        if all(a.distance(b.theta, b.phi) > APART for a, b in pairs):
            found.append(peak)
    return found


def shares(found: list[Peak]) -> Array:
    """About how much of the posterior each peak holds."""
    return special.softmax([peak.log_mass for peak in found])


def _log_volume(L: Array, spread: Array) -> float:
    return np.linalg.slogdet(L)[1] + np.log(spread).sum()


def _without_effects(problem: Problem) -> Iterator[Peak]:
    if problem.wide or (is_log_concave(problem) and not problem.optimised_parameters):
        return
    starts, first = list(between_priors_and_data(problem)), approximate(problem)
    if additive_noise(problem.family) and not problem.family.convex and problem.n >= 2 * problem.d:
        problem = _in_memory(problem)
        starts += through_some_rows(problem)
    for theta in starts and [first.theta, *starts]:
        scales = Profile(problem, theta, first.scales, jacobian=True).scales_alone()
        near = by_newton(problem, theta, scales)
        log_density, near = (
            LogPosterior(problem).without_jacobian(near.theta, near.scales),
            reshaped(problem, near),
        )
        phi = np.log([near.scales[name] for name in problem.optimised_parameters])
        spread = np.array([near.spreads[name] for name in problem.optimised_parameters])
        log_mass = log_density + phi.sum() + _log_volume(near.L, spread)
        yield Peak(near.theta, near.L, phi, spread, log_mass)


def _with_effects(problem: Problem) -> Iterator[Peak]:
    from bayes_linear.inference.mixed.cholesky import TooCrossed
    from bayes_linear.inference.mixed.marginal import Marginal
    from bayes_linear.inference.mixed.rivals import rival_scales

    if has_kinked_likelihood(problem):
        return
    starts, near = (
        [] if is_kinked(problem) else with_each_scale_blamed(problem),
        approximate(problem.without_latent),
    )
    if is_kinked(problem):  # a corner has no curvature to integrate by, so normal priors stand in
        pairs = zip(problem.priors.location, near.precision, strict=True)
        problem = with_priors(problem, [Normal(mu, p**-0.5) if p else Flat() for mu, p in pairs])
    marginal = Marginal(problem, rough=True)
    system, step = marginal.system, marginal.coordinates.least_sd / 2
    starts += [(near.theta, marginal.coordinates.unconstrain(psi)) for psi in rival_scales(problem)]
    with contextlib.suppress(TooCrossed):
        for theta, start in starts:
            marginal.restart(theta)
            if not np.isfinite(marginal.log_density(start)):
                continue
            phi = marginal.rough_mode(start)
            sides = [sum(map(marginal.log_density, (phi + h, phi - h))) for h in np.diag(step)]
            log_density = marginal.log_density(phi)
            spread = np.maximum((2 * log_density - np.array(sides)) / step**2, 0.5) ** -0.5
            L, theta = system.covariance_root(marginal.last.factor), system.theta(marginal.last.x)
            yield Peak(theta, L, phi, spread, log_density + np.log(spread).sum())


def _in_memory(problem: Problem) -> Problem:
    rows = problem.require_rows("Fitting")
    if rows.in_memory:
        return problem
    return replace(problem, rows=MemoryRows(rows.load("Looking for modes"), pd.DataFrame()))
