"""Separate peaks of a posterior with latent terms.

Where a prior contradicts the data, σ or a group's sd can take the blame. And an sd can suit either
the precise levels or the imprecise ones.
"""

from dataclasses import dataclass

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.priors import Flat, Normal
from bayes_linear.problem.coordinates import Coordinates
from bayes_linear.problem.moments import Response
from bayes_linear.problem.problem import Problem, remembered
from bayes_linear.solvers.approximation import approximate
from bayes_linear.solvers.latent.cholesky import TooCrossed
from bayes_linear.solvers.latent.marginal import Marginal
from bayes_linear.solvers.latent.rivals import rival_scales
from bayes_linear.solvers.peaks import between_priors_and_data

_APART = 3.0  # sds


@dataclass(frozen=True, eq=False)
class LatentPeak:
    """`sd` is of β and then φ."""

    beta: Array
    phi: Array
    sd: Array
    log_mass: float

    @property
    def at(self) -> Array:
        return np.append(self.beta, self.phi)


@remembered
def latent_peaks(problem: Problem) -> list[LatentPeak]:
    """The heaviest first. It is empty where there is no reason to look for a second."""
    if problem.kinked_rows:
        return []
    starts = [] if problem.kinked else _conflicts(problem)
    near = approximate(problem.pooled)
    if problem.kinked:  # a corner has no curvature to integrate by, so normal priors stand in
        pairs = zip(problem.priors.location, near.precision, strict=True)
        problem = problem.with_priors([Normal(mu, p**-0.5) if p else Flat() for mu, p in pairs])
    marginal = Marginal(problem, rough=True)
    starts += [(near.theta, marginal.coordinates.unbounded(psi)) for psi in rival_scales(problem)]
    try:
        reached = [_peak_from(marginal, *start) for start in starts]
    except TooCrossed:
        return []
    found: list[LatentPeak] = []
    for peak in sorted(filter(None, reached), key=lambda peak: -peak.log_mass):
        if all((np.abs(peak.at - p.at) > _APART * np.maximum(peak.sd, p.sd)).any() for p in found):
            found.append(peak)
    return found


def _conflicts(problem: Problem) -> list[tuple[Array, Array]]:
    """Starts, as θ and φ: with the data, and with the priors and each scale in turn made large."""
    if not (thetas := list(between_priors_and_data(problem.pooled))):
        return []
    coordinates, priors = Coordinates(problem, problem.free), problem.priors
    gaps = np.abs(thetas[0] - priors.location) * ~priors.flat
    blame = gaps @ np.where(problem.moments.sd > 0, problem.moments.sd, 1.0)[problem.columns]
    blame /= problem.family.prior_scale(Response(problem.moments))
    usual = coordinates.unbounded(coordinates.start(problem.family.typical | _usual(problem)))
    lifts = np.eye(len(usual))[coordinates.positive] * np.log(2 + 2 * blame)
    return [(thetas[0], usual), *((thetas[1], usual + lift) for lift in (*lifts, 0))]


def _usual(problem: Problem) -> dict[str, float]:
    """The family's parameters as the data alone would have them."""
    size = problem.moments.sd[-1] / 2 or 1.0
    return {name: size if name == problem.family.unit else 10.0 for name in problem.free}


def _peak_from(marginal: Marginal, theta: Array, phi: Array) -> LatentPeak | None:
    system, centring = marginal.system, marginal.problem.centring
    marginal.restart(theta)
    if not np.isfinite(marginal.log_density(phi)):
        return None
    phi, step = marginal.rough_mode(phi), marginal.coordinates.spread / 2
    sides = [[marginal.log_density(phi + sign * h) for sign in (1, -1)] for h in np.diag(step)]
    log_density = marginal.log_density(phi)
    spread = (
        np.maximum((2 * log_density - np.reshape(sides, (-1, 2)).sum(axis=1)) / step**2, 0.5)
        ** -0.5
    )
    beta = centring.to_beta(system.theta(marginal.last.x))
    sd = np.append(system.beta_sd(marginal.last.factor.corner(len(theta))), spread)
    return LatentPeak(beta, phi, sd, log_density + np.log(spread).sum())
