"""Whether the draws visit every mode. Chains that all miss the same one agree perfectly."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.errors import in_quotes
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.mixed.outliers import level_modes, terms_with_level_modes
from bayes_linear.inference.modes.peaks import APART, peaks, shares
from bayes_linear.inference.modes.posterior import exact_posterior, has_exact_posterior
from bayes_linear.inputs.design.design import Design
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.problem import Problem
from bayes_linear.posterior.fitted import FittedModel

_EXPECTED = 8  # draws that a mode must be due, for their absence to mean something
_LEAST_SHARE = 0.1  # of a level's lesser mode, which is known only roughly


def with_missed_modes(design: Design, problem: Problem, draws: Draws) -> Draws:
    """The draws, with any missed mode beside the doubts that their sampler had."""
    found = *missed_modes(problem, draws), *_split_levels(FittedModel(design, problem, draws))
    return replace(draws, doubts=(*draws.doubts, *found))


def missed_modes(problem: Problem, draws: Draws) -> tuple[str, ...]:
    """A sentence for the diagnostics, if a mode has far fewer draws than its share."""
    scales = {name: values.ravel() for name, values in draws.scales.items()}
    if not all(np.isfinite(x).all() for x in (draws.beta, *scales.values())):
        return ()
    unit = problem.family.noise_parameter if problem.latent else None
    if (
        unit in problem.inferred_parameters
        and np.median(scales[unit]) < 1e-10 * problem.moments.sd[-1]
    ):
        return (f"The terms and the groups fit every row exactly, so {unit} collapses to 0.",)
    if has_exact_posterior(problem):
        if len(basins := exact_posterior(problem).basins) < 2:
            return ()
        due = np.array([mass.sum() for _, mass in basins])
        nearest = np.searchsorted([sigma[-1] for sigma, _ in basins[:-1]], scales["sigma"])
        places = [f"sigma = {sigma[mass.argmax()]:.3g}" for sigma, mass in basins]
        return _verdict(due, nearest, places, 'Sample with sampler="exact".')

    if len(found := peaks(problem)) < 2:
        return ()
    coordinates, to_beta = (
        ScaleCoordinates(problem, problem.optimised_parameters),
        problem.centring.to_beta,
    )
    theta = problem.centring.to_theta(draws.beta.reshape(-1, problem.d))
    phi = coordinates.unconstrain(coordinates.from_report(scales, len(theta)))
    nearest = np.argmax([peak.log_density(theta, phi) for peak in found], axis=0)
    # The peaks are told by the coefficient in which they lie most sds apart, or else the scale.
    at = [np.append(to_beta(peak.theta), peak.phi) for peak in found]
    sd = [np.append(np.linalg.norm(to_beta(peak.L.T), axis=0), peak.spread) for peak in found]
    apart = np.ptp(at, axis=0) / np.max(sd, axis=0)
    j = np.argmax(apart[: problem.d] if apart[: problem.d].max() > APART else apart)
    values = (np.append(to_beta(peak.theta), coordinates.constrain(peak.phi))[j] for peak in found)
    places = [f"{[*problem.names, *coordinates.names][j]} = {value:.3g}" for value in values]
    other = "a few levels unlike the rest" if problem.latent else "rows of two different kinds"
    advice = f"Look for a prior that contradicts the data, or for {other}."
    return _verdict(shares(found), nearest, places, advice)


def _split_levels(fitted: FittedModel) -> Iterator[str]:
    """A sentence for each term in which some chain keeps to one of a level's two modes."""
    problem, (chains, length) = fitted.problem, fitted.draws.beta.shape[:2]
    if not (terms_with_level_modes(problem) and np.isfinite(fitted.beta).all()):
        return
    rows = problem.require_rows("Sampling").load("Sampling")
    scales = {name: np.median(x) for name, x in fitted.scales.items()}
    at = Evaluation(problem, rows, fitted.mean_eta(rows), scales)
    for k in terms_with_level_modes(problem):
        (term, psi), effects = fitted.terms[k], fitted.effects[k].mean(axis=-1, dtype=float)
        found = level_modes(at, term, np.median(psi, axis=0), effects)
        due = special.softmax(found.log_masses, axis=0)
        both = np.flatnonzero(due.min(axis=0) > max(_LEAST_SHARE, 5 * _EXPECTED / length))
        t = fitted.at(rows[found.rows[both]]).mean() - at.mean()[found.rows[both], None]
        nearer = np.abs(t - found.t[:, both, None]).argmin(axis=0).reshape(-1, chains, length)
        got = np.array([1 - nearer.mean(axis=2), nearer.mean(axis=2)]).min(axis=2)
        if len(split := found.levels[both[(got < due[:, both] / 5).any(axis=0)]]):
            labels = in_quotes(fitted.design.latent[term.part].labels[j] for j in split)
            yield (
                f"The effects of {term.name} have two modes in {labels}, where rows lie far out, "
                "and the chains do not travel between them. Look for wrong values in those rows, "
                "or use Gaussian noise."
            )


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
