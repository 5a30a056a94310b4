"""Separate peaks where a prior contradicts the data, and σ or a group's sd can take the blame."""

from dataclasses import dataclass

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.problem.moments import Response
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.groups.elimination import TooCrossed
from bayes_linear.solvers.groups.marginal import Marginal
from bayes_linear.solvers.peaks import between_priors_and_data

_APART = 3.0  # sds


@dataclass(frozen=True, eq=False)
class GroupPeak:
    """`at` is β and then φ."""

    at: Array
    sd: Array
    log_mass: float


def group_peaks(problem: Problem) -> list[GroupPeak]:
    """The heaviest first. It is empty where there is no reason to look for a second."""
    if not (thetas := list(between_priors_and_data(problem.pooled))) or problem.kinked:
        return []
    marginal = Marginal(problem, rough=True)
    coordinates, priors = marginal.coordinates, problem.priors
    gaps = np.abs(thetas[0] - priors.location) * ~priors.flat
    blame = gaps @ np.where(problem.moments.sd > 0, problem.moments.sd, 1.0)[problem.columns]
    blame /= problem.family.prior_scale(Response(problem.moments))
    usual = coordinates.unbounded(coordinates.start(problem.family.typical | _usual(problem)))
    lifts = np.eye(len(usual))[coordinates.positive] * np.log(2 + 2 * blame)
    starts = [
        (thetas[0], usual),
        *((theta, usual + lift) for theta in thetas[1:2] for lift in lifts),
    ]
    try:
        climbed = [_climb(marginal, *start) for start in (*starts, (thetas[1], usual))]
    except TooCrossed:
        return []
    found: list[GroupPeak] = []
    for peak in sorted(filter(None, climbed), key=lambda peak: -peak.log_mass):
        if all((np.abs(peak.at - p.at) > _APART * np.maximum(peak.sd, p.sd)).any() for p in found):
            found.append(peak)
    return found


def _usual(problem: Problem) -> dict[str, float]:
    """The family's parameters as the data alone would have them."""
    size = problem.moments.sd[-1] / 2 or 1.0
    return {name: size if name == problem.family.unit else 10.0 for name in problem.free}


def _climb(marginal: Marginal, theta: Array, phi: Array) -> GroupPeak | None:
    system, centring = marginal.system, marginal.problem.centring
    marginal.restart(np.linalg.solve(system.near.L, theta - system.near.theta))
    if not np.isfinite(marginal.log_density(phi)):
        return None
    phi, step = marginal.climb(phi), marginal.coordinates.spread / 2
    sides = [[marginal.log_density(phi + sign * h) for sign in (1, -1)] for h in np.diag(step)]
    height = marginal.log_density(phi)
    spread = (
        np.maximum((2 * height - np.reshape(sides, (-1, 2)).sum(axis=1)) / step**2, 0.5) ** -0.5
    )
    at = np.append(centring.to_beta(system.theta(marginal.top.x)), phi)
    sd = np.append(system.beta_sd(marginal.top.factor), spread)
    return GroupPeak(at, sd, height + np.log(spread).sum())
