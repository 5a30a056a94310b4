"""What every route to a mode gives, and the posterior's shape about it."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import Approximation, approximate, by_information
from bayes_linear.inference.modes.newton import expand
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.problem import Problem, Scales, scale_names
from bayes_linear.model.summaries.qr import condition, inverse


@dataclass(frozen=True, eq=False)
class Mode:
    """The last three fields are for a problem with group-level terms."""

    beta: Array
    scales: Scales  # all the family's parameters: free, held and known
    converged: bool
    method: str
    effects: tuple[Array, ...] = ()
    psi: Array | None = None  # as `ScaleCoordinates` has it, with the free parameters
    log_density: float | None = None  # with the effects integrated out


def scale_values(problem: Problem, mode: Mode) -> dict[str, float]:
    """By `scale_names(problem)`."""
    found = dict(mode.scales)
    if mode.psi is not None:
        found |= ScaleCoordinates(problem, problem.optimised_parameters).report(mode.psi)
    return {name: float(found[name]) for name in scale_names(problem)}


def whitening_at(problem: Problem, mode: Mode) -> Approximation:
    """Coordinates centred on a mode, in which a unit is about one posterior sd."""
    theta = problem.centring.to_theta(mode.beta)
    if additive_noise(problem.family) is None or problem.wide:
        near = approximate(problem)
        L = (
            near.L
            if problem.wide
            else expand(problem, theta, mode.scales).covariance_root(near.precision)
        )
        return replace(near, theta=theta, L=L, scales=mode.scales, expansion=None)
    at = by_information(problem, theta, mode.scales["sigma"], (2 * max(problem.n, 1)) ** -0.5)
    return replace(at, scales=mode.scales)


def rounding_error(problem: Problem, at: Approximation) -> float:
    """How many posterior sds the rounding of float64 alone can move a mode."""
    if problem.wide:
        return 0.0
    S, beta = inverse(at.L), problem.centring.to_beta(at.theta)
    centred = np.linalg.norm(np.abs(S) @ (np.abs(at.theta) + np.abs(beta)))
    # The textbook model sums η from the columns as they are, whose terms may all but cancel.
    rms = problem.moments.rms[problem.coefficients.columns] if problem.n else np.zeros(problem.d)
    sharpness = (np.linalg.norm(S, axis=0) / np.where(rms > 0, rms, np.inf)).max()
    uncentred = sharpness * rms @ (np.abs(beta) + at.beta_sd(problem.centring))
    return 10 * np.finfo(float).eps * float(centred + uncentred + condition(S) * np.sqrt(problem.n))
