"""Whether the draws visit every mode. Chains that all miss the same one agree perfectly."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.draws import Draws
from bayes_linear.problem.coordinates import Coordinates
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.peaks import peaks, shares
from bayes_linear.solvers.posterior import exact_posterior, has_exact_posterior

_EXPECTED = 8  # draws that a mode must be due, for their absence to mean something


def with_missed_modes(problem: Problem, draws: Draws) -> Draws:
    """The draws, with any missed mode beside the doubts that their sampler had."""
    return replace(draws, doubts=(*draws.doubts, *missed_modes(problem, draws)))


def missed_modes(problem: Problem, draws: Draws) -> tuple[str, ...]:
    """A sentence for the diagnostics, if a mode has far fewer draws than its share."""
    scales = {name: values.ravel() for name, values in draws.scales.items()}
    if not all(np.isfinite(x).all() for x in (draws.beta, *scales.values())):
        return ()
    if problem.groups:
        return _with_groups(problem, draws, scales)
    if has_exact_posterior(problem):
        if len(basins := exact_posterior(problem).basins) < 2:
            return ()
        due = np.array([mass.sum() for _, mass in basins])
        nearest = np.searchsorted([sigma[-1] for sigma, _ in basins[:-1]], scales["sigma"])
        places = [f"sigma = {sigma[mass.argmax()]:.3g}" for sigma, mass in basins]
        return _verdict(due, nearest, places, 'Sample with sampler="exact".')

    if len(found := peaks(problem)) < 2:
        return ()
    theta = problem.centring.to_theta(draws.beta.reshape(-1, problem.d))
    nearest = np.argmax([p.height - p.distance(theta, scales) ** 2 / 2 for p in found], axis=0)
    betas = problem.centring.to_beta(np.array([peak.near.theta for peak in found]))
    j = np.argmax(
        np.ptp(betas, axis=0) / np.linalg.norm(problem.centring.to_beta(found[0].near.L.T), axis=0)
    )
    advice = "Look for a prior that contradicts the data, or for rows of two different kinds."
    places = [f"{problem.names[j]} = {value:.3g}" for value in betas[:, j]]
    return _verdict(shares(found), nearest, places, advice)


def _with_groups(problem: Problem, draws: Draws, scales: dict[str, Array]) -> tuple[str, ...]:
    from bayes_linear.solvers.groups.peaks import group_peaks

    if (unit := problem.family.unit) in problem.inferred and (
        np.median(scales[unit]) < 1e-10 * problem.moments.sd[-1]
    ):
        return (f"The terms and the groups fit every row exactly, so {unit} collapses to 0.",)
    if len(found := group_peaks(problem)) < 2:
        return ()
    beta, coordinates = draws.beta.reshape(-1, problem.d), Coordinates(problem, problem.free)
    points = np.hstack([beta, coordinates.unbounded(coordinates.from_report(scales, len(beta)))])
    nearest = np.argmin([(((points - p.at) / p.sd) ** 2).sum(axis=1) for p in found], axis=0)
    j = np.argmax((np.ptp([p.at for p in found], axis=0) / found[0].sd)[: problem.d])
    places = [f"{problem.names[j]} = {peak.at[j]:.3g}" for peak in found]
    due = special.softmax([peak.log_mass for peak in found])
    return _verdict(due, nearest, places, "Look for a prior that contradicts the data.")


def _verdict(due: Array, nearest: Any, places: list[str], advice: str) -> tuple[str, ...]:
    got = np.bincount(nearest.astype(int), minlength=len(due)) / len(nearest)
    missed = (due * len(nearest) >= _EXPECTED) & (got < due / 5)
    if not missed.any():
        return ()
    k = int(np.argmax(due * missed))
    return (
        f"The posterior has more than one mode. The one near {places[k]} holds about "
        f"{100 * due[k]:.2g}% of it, and has {100 * got[k]:.2g}% of the draws. {advice}",
    )
