"""The marginal likelihood of a linear regression, and the ridge penalty that maximises it.

The second is empirical Bayes, or MacKay's (1992) evidence procedure. Every slope has the prior
N(0, σ²/λ), where σ is the noise's sd and λ the penalty, and the intercept has a flat one. With ν
the rows less any intercept, and D and S the two sums of `conjugate/prior_scale.py` at τ = 1/√λ,

    −2·log p(y | λ, σ) = D + 2ν·log σ + (S + what no column explains)/σ² + constant.

If σ is not known, its best value for each λ has σ² = (S + what no column explains)/ν.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayes_linear.errors import InputError, warn
from bayes_linear.inference.conjugate.prior_scale import ridge_terms
from bayes_linear.inference.conjugate.regression import (
    Spectrum,
    exact_posterior,
    has_exact_posterior,
)
from bayes_linear.inference.soundness.requirements import require_posterior
from bayes_linear.model.likelihood import gaussian_constant
from bayes_linear.model.priors import Flat, Normal
from bayes_linear.model.problem import Problem, with_priors
from bayes_linear.model.properties import is_least_squares

# The values of log λ that are tried first, less that of the largest squared singular value. They
# run from no shrinkage that a float can show, to slopes that keep 6e-6 of their size.
_LOG_PENALTIES, _SPACING = np.linspace(-50, 12, 249, retstep=True)
_TOLERANCE = 1e-9  # in log λ


@dataclass(frozen=True)
class RidgeChoice:
    """The ridge that the data favour: `penalty` is λ = `sigma`² / `prior.sigma`²."""

    penalty: float
    prior: Normal
    sigma: float


def log_marginal_likelihood(problem: Problem) -> float:
    """log p(y), with the coefficients and σ integrated out."""
    if not has_exact_posterior(problem):
        raise InputError(
            "The marginal likelihood is exact only for Gaussian noise with normal priors and no "
            "group-level terms, smooths or series. "
            "Compare these models with loo() and compare()."
        )
    proper_parameters = all(prior.proper for prior in problem.inferred_parameters.values())
    if problem.priors.flat.any() or not proper_parameters:
        raise InputError(
            "The marginal likelihood needs proper priors; under Flat() it is arbitrary. "
            "Use Normal priors, or compare the models with loo()."
        )
    require_posterior(problem)
    return exact_posterior(problem).grid.log_evidence + gaussian_constant(problem)


def choose_ridge(problem: Problem) -> RidgeChoice:
    """The best λ on a grid, and then between that one's neighbours."""
    from scipy.optimize import minimize_scalar

    intercepts = 1 if problem.coefficients.has_intercept else 0
    if not is_least_squares(problem) or problem.latent or problem.d == intercepts:
        raise InputError(
            "choose_ridge needs a linear model with Gaussian noise, at least one slope and no "
            "group-level terms, smooths or series. "
            "For other models, fit a few priors and use compare()."
        )
    require_posterior(problem)
    spectrum = _spectrum_of_slopes(problem, intercepts)
    s = spectrum.s[intercepts:]
    t = spectrum.t[intercepts:]
    if not s.any():
        raise InputError("choose_ridge needs a predictor that is not constant.")
    nu = problem.n - intercepts

    def deviance_and_sigma(log_penalty: float) -> tuple[float, float]:
        log_det, penalised = ridge_terms(s, t, np.exp(-log_penalty / 2))
        squares = spectrum.rest + penalised
        sigma = np.sqrt(squares / nu) if problem.inferred_parameters else problem.scales()["sigma"]
        return float(log_det + 2 * nu * np.log(sigma) + squares / sigma**2), float(sigma)

    def deviance(log_penalty: float) -> float:
        return deviance_and_sigma(log_penalty)[0]

    grid = 2 * np.log(s.max()) + _LOG_PENALTIES
    best = int(np.argmin([deviance(log_penalty) for log_penalty in grid]))
    if best == len(grid) - 1:
        warn("The data favour slopes of zero: the best ridge penalty is as large as can be.")
    elif best == 0:
        warn("The data favour fitting every row exactly: the best ridge penalty is nearly zero.")
    neighbours = grid[best] - _SPACING, grid[best] + _SPACING
    log_penalty = minimize_scalar(deviance, bounds=neighbours, options={"xatol": _TOLERANCE}).x
    penalty = float(np.exp(log_penalty))
    _, sigma = deviance_and_sigma(log_penalty)
    return RidgeChoice(penalty, Normal(0, sigma / np.sqrt(penalty)), sigma)


def _spectrum_of_slopes(problem: Problem, intercepts: int) -> Spectrum:
    """For N(0, 1) on each slope as it is reported, and a flat prior on any intercept."""
    at_zero = with_priors(problem, [Flat()] * problem.d)
    unmixed = replace(at_zero, centring=replace(problem.centring, mixing=None))
    precision = np.ones(problem.d)
    precision[:intercepts] = 0
    return Spectrum.of(unmixed, precision)
