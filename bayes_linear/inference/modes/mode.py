"""What every route to a mode gives, and the posterior's shape about it.

β are the coefficients that are reported. θ are those of the centred columns, which have the priors.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import Approximation, approximate, by_information
from bayes_linear.inference.modes.newton import expand
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.families.noise import additive_noise
from bayes_linear.model.problem import Problem, Scales, scale_names
from bayes_linear.model.summaries.qr import condition, inverse

_ROUNDINGS = 10  # a margin on a bound that counts one rounding for each number. A rule of thumb


@dataclass(frozen=True, eq=False)
class Mode:
    """The last three fields are for a problem with latent terms."""

    beta: Array
    scales: Scales  # all the family's parameters: optimised, held and known
    converged: bool
    method: str
    effects: tuple[Array, ...] = ()
    psi: Array | None = None  # the optimised parameters, then the latent terms' scales
    log_density: float | None = None  # with the effects integrated out


def scale_values(problem: Problem, mode: Mode) -> dict[str, float]:
    """All that is inferred beside the coefficients and effects, by the names of the summary."""
    values = dict(mode.scales)
    if mode.psi is not None:
        values |= ScaleCoordinates(problem, problem.optimised_parameters).report(mode.psi)
    return {name: float(values[name]) for name in scale_names(problem)}


def whitening_at(problem: Problem, mode: Mode) -> Approximation:
    """Coordinates that are centred on a mode, and in which a unit is about one posterior sd."""
    theta = problem.centring.to_theta(mode.beta)
    if additive_noise(problem.family) is not None and not problem.wide:
        sd_of_log_sigma = (2 * max(problem.n, 1)) ** -0.5
        gaussian = by_information(problem, theta, mode.scales["sigma"], sd_of_log_sigma)
        return replace(gaussian, scales=mode.scales)
    gaussian = approximate(problem)
    L = gaussian.L
    if not problem.wide:
        L = expand(problem, theta, mode.scales).covariance_root(gaussian.precision)
    return replace(gaussian, theta=theta, L=L, scales=mode.scales, expansion=None)


def rounding_error(problem: Problem, at: Approximation) -> float:
    """About how many posterior sds the rounding of floats alone can move a mode."""
    if problem.wide:
        return 0.0
    S = inverse(at.L)  # from a change in θ to sds
    beta = problem.centring.to_beta(at.theta)
    of_coefficients = np.linalg.norm(np.abs(S) @ (np.abs(at.theta) + np.abs(beta)))

    # The textbook model sums η from the columns as they are, whose terms may all but cancel.
    rms = problem.moments.rms[problem.coefficients.columns] if problem.n else np.zeros(problem.d)
    sds_per_unit_of_eta = (np.linalg.norm(S, axis=0) / np.where(rms > 0, rms, np.inf)).max()
    of_eta = sds_per_unit_of_eta * rms @ (np.abs(beta) + at.beta_sd(problem.centring))

    of_solving = condition(S) * np.sqrt(problem.n)
    return _ROUNDINGS * np.finfo(float).eps * float(of_coefficients + of_eta + of_solving)
