"""Whether the draws visit every mode of the posterior.

Chains that all miss the same mode agree perfectly, so R-hat cannot see it. The closed forms can:
they find the modes, and about what share of the posterior each holds. Each draw is assigned to a
mode, and a mode that has far fewer draws than its share is reported as a doubt, in a sentence.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.errors import in_quotes, listing
from bayes_linear.inference.conjugate.regression import exact_posterior, has_exact_posterior
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.mixed.level_modes import level_modes, terms_with_level_modes
from bayes_linear.inference.modes.multistart import SEPARATE_SDS, LocalMode, mode_shares
from bayes_linear.inference.multimodality import separate_modes
from bayes_linear.inputs.design.design import Design
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_nonlinear
from bayes_linear.posterior.fitted import FittedModel

# A mode is missed if it has under a fifth of its share of the draws. The shares are mostly
# Laplace's approximation, so only a wide gap can be trusted. A rule of thumb.
_SHORTFALL = 5
_FEWEST_EXPECTED = 8  # draws. Independent ones would leave such a mode empty once in 3,000 runs
_LEAST_SHARE_IN_A_LEVEL = 0.1  # of its lesser mode, whose share is known more roughly still
_COLLAPSED = 1e-10  # of the response's sd. A noise below this is rounding error


def with_missed_modes(design: Design, problem: Problem, draws: Draws) -> Draws:
    """The draws, with any missed mode beside the doubts that their sampler had."""
    of_parameters = missed_modes(problem, draws)
    of_levels = _missed_modes_of_levels(FittedModel(design, problem, draws))
    return replace(draws, doubts=(*draws.doubts, *of_parameters, *of_levels))


def missed_modes(problem: Problem, draws: Draws) -> tuple[str, ...]:
    """A sentence if the draws miss a mode of the coefficients and scales, and otherwise none."""
    scales = {name: values.ravel() for name, values in draws.scales.items()}
    if not all(np.isfinite(x).all() for x in (draws.beta, *scales.values())):
        return ()  # the diagnostics report that
    noise = problem.family.noise_parameter
    can_collapse = problem.latent and noise in problem.inferred_parameters
    if noise and can_collapse and np.median(scales[noise]) < _COLLAPSED * problem.moments.sd[-1]:
        return (f"The terms and the groups fit every row exactly, so {noise} collapses to 0.",)
    if has_exact_posterior(problem):
        return _against_exact_posterior(problem, scales)
    return _against_laplace(problem, draws.beta.reshape(-1, problem.d), scales)


def _against_exact_posterior(problem: Problem, scales: dict[str, Array]) -> tuple[str, ...]:
    """There the modes differ in σ. Each has a stretch of σ's grid, with a mass at every point."""
    basins = exact_posterior(problem).basins
    if len(basins) < 2:
        return ()
    expected = np.array([mass.sum() for _, mass in basins])
    boundaries = [sigma[-1] for sigma, _ in basins[:-1]]
    assigned = np.searchsorted(boundaries, scales["sigma"])
    locations = [f"sigma = {sigma[mass.argmax()]:.3g}" for sigma, mass in basins]
    return _verdict(expected, assigned, locations, 'Sample with sampler="exact".')


def _against_laplace(problem: Problem, beta: Array, scales: dict[str, Array]) -> tuple[str, ...]:
    """Each mode has a Gaussian in θ, the centred coefficients, and φ, the unconstrained scales.

    A draw is assigned to the mode whose Gaussian, times its share, is highest there.
    """
    modes = separate_modes(problem)
    if len(modes) < 2:
        return ()
    coordinates = ScaleCoordinates(problem, problem.optimised_parameters)
    theta = problem.centring.to_theta(beta)
    phi = coordinates.unconstrain(coordinates.from_report(scales, len(theta)))
    assigned = np.argmax([mode.log_density(theta, phi) for mode in modes], axis=0)
    cause = "a few levels unlike the rest" if problem.latent else "rows of two different kinds"
    advice = f"Look for a prior that contradicts the data, or for {cause}."
    if is_nonlinear(problem):
        advice = (
            f"The modes differ in {listing(_differing(problem, modes))}. If those can swap roles, "
            "as two rates can, write one as the other plus exp(gap), or give them priors that "
            "tell them apart."
        )
    return _verdict(mode_shares(modes), assigned, _locations(problem, coordinates, modes), advice)


def _locations(
    problem: Problem, coordinates: ScaleCoordinates, modes: list[LocalMode]
) -> list[str]:
    """Such as "x = 1.2" for each mode, by the coefficient in which they lie most sds apart.

    If no coefficient tells them apart, a scale may.
    """
    to_beta = problem.centring.to_beta
    centres = [np.append(to_beta(mode.theta), mode.phi) for mode in modes]
    sds = [np.append(np.linalg.norm(to_beta(mode.L.T), axis=0), mode.spread) for mode in modes]
    separation = np.ptp(centres, axis=0) / np.max(sds, axis=0)
    if separation[: problem.d].max() > SEPARATE_SDS:
        separation = separation[: problem.d]
    j = np.argmax(separation)
    name = [*problem.names, *coordinates.names][j]
    reported = [np.append(to_beta(mode.theta), coordinates.constrain(mode.phi)) for mode in modes]
    return [f"{name} = {values[j]:.3g}" for values in reported]


def _differing(problem: Problem, modes: list[LocalMode]) -> list[str]:
    """The coefficients in which the modes lie apart; or failing any, the one that comes nearest."""
    centres = [mode.theta for mode in modes]
    sds = [np.linalg.norm(mode.L, axis=1) for mode in modes]
    separation = np.ptp(centres, axis=0) / np.min(sds, axis=0)
    apart = separation >= min(SEPARATE_SDS, separation.max())
    return [problem.names[j] for j in np.flatnonzero(apart)]


def _verdict(expected: Array, assigned: Any, locations: list[str], advice: str) -> tuple[str, ...]:
    """`expected` has each mode's share of the posterior, and `assigned` each draw's mode."""
    S = len(assigned)
    observed = np.bincount(assigned.astype(int), minlength=len(expected)) / S
    missed = (expected * S >= _FEWEST_EXPECTED) & (observed < expected / _SHORTFALL)
    if not missed.any():
        return ()
    k = int(np.argmax(np.where(missed, expected, 0)))
    return (
        f"The posterior has more than one mode. The one near {locations[k]} holds about "
        f"{100 * expected[k]:.2g}% of it, and has {100 * observed[k]:.2g}% of the draws. {advice}",
    )


def _missed_modes_of_levels(fitted: FittedModel) -> Iterator[str]:
    """A sentence for each term in which some chain keeps to one of a level's two modes.

    Under heavy-tailed noise, a level's effects can either follow an outlying row or leave it out.
    """
    problem = fitted.problem
    terms = terms_with_level_modes(problem)
    if not terms or not np.isfinite(fitted.beta).all():
        return
    rows = problem.require_rows("Sampling").load("Sampling")
    at_centre = Evaluation(problem, rows, fitted.mean_eta(rows), fitted.median_scales)
    for k in terms:
        levels = _stuck_levels(fitted, at_centre, k)
        if len(levels):
            term = problem.latent[k]
            labels = in_quotes(fitted.design.latent[term.part].labels[j] for j in levels)
            yield (
                f"The effects of {term.name} have two modes in {labels}, where rows lie far out, "
                "and the chains do not travel between them. Look for wrong values in those rows, "
                "or use Gaussian noise."
            )


def _stuck_levels(fitted: FittedModel, at_centre: Evaluation, k: int) -> Any:
    """The levels of term k at which some chain misses a mode.

    A mode's place is t: how far it moves the outlying row's mean from where it is `at_centre`.
    """
    chains, length = fitted.draws.beta.shape[:2]
    term, psi = fitted.terms[k]
    modes = level_modes(at_centre, term, np.median(psi, axis=0), fitted.mean_effects[k])
    expected = special.softmax(modes.log_masses, axis=0)  # (2, level)
    least_share = max(_LEAST_SHARE_IN_A_LEVEL, _SHORTFALL * _FEWEST_EXPECTED / length)
    bimodal = np.flatnonzero(expected.min(axis=0) > least_share)

    outliers = modes.rows[bimodal]
    t = fitted.at(at_centre.rows[outliers]).mean() - at_centre.mean()[outliers, None]  # (level, S)
    assigned = np.abs(t - modes.t[:, bimodal, None]).argmin(axis=0)
    share_of_second = assigned.reshape(-1, chains, length).mean(axis=2)  # (level, chain)
    least_of_any_chain = np.array([1 - share_of_second, share_of_second]).min(axis=2)
    stuck = (least_of_any_chain < expected[:, bimodal] / _SHORTFALL).any(axis=0)
    return modes.levels[bimodal[stuck]]
