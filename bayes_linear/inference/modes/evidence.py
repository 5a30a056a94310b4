"""The marginal likelihood, and the ridge penalty that maximises it."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_linear.errors import InputError, warn
from bayes_linear.inference.modes.posterior import Spectrum, exact_posterior, has_exact_posterior
from bayes_linear.inference.modes.soundness import require_posterior
from bayes_linear.model.likelihood import gaussian_constant
from bayes_linear.model.priors import Flat, Normal
from bayes_linear.model.problem import Problem, with_priors
from bayes_linear.model.properties import is_least_squares


@dataclass(frozen=True)
class RidgeChoice:
    """The ridge that the data favour: `penalty` is λ = `sigma`² / `prior.sigma`²."""

    penalty: float
    prior: Normal
    sigma: float


def log_marginal_likelihood(problem: Problem) -> float:
    if not has_exact_posterior(problem):
        raise InputError(
            "The marginal likelihood is exact only for Gaussian noise with normal priors and no "
            "group-level terms, smooths or series. "
            "Compare these models with loo() and compare()."
        )
    if problem.priors.flat.any() or not all(
        prior.proper for prior in problem.inferred_parameters.values()
    ):
        raise InputError(
            "The marginal likelihood needs proper priors; under Flat() it is arbitrary. "
            "Use Normal priors, or compare the models with loo()."
        )
    require_posterior(problem)
    return exact_posterior(problem).grid[2] + gaussian_constant(problem)


def choose_ridge(problem: Problem) -> RidgeChoice:
    """Maximise p(y | τ, σ) for one N(0, τ²) prior on all slopes, and a flat intercept."""
    from scipy.optimize import minimize_scalar

    slopes = np.arange(problem.d) >= problem.coefficients.has_intercept
    if not is_least_squares(problem) or problem.latent or not slopes.any():
        raise InputError(
            "choose_ridge needs a linear model with Gaussian noise, at least one slope and no "
            "group-level terms, smooths or series. "
            "For other models, fit a few priors and use compare()."
        )
    require_posterior(problem)
    centred = with_priors(problem, [Flat()] * problem.d)
    centred = replace(centred, centring=replace(problem.centring, mixing=None))
    unit = Spectrum.of(centred, slopes.astype(float))
    s, t = unit.s[slopes], unit.t[slopes]
    if not s.any():
        raise InputError("choose_ridge needs a predictor that is not constant.")

    def profile(log_penalty: float) -> tuple[float, float]:
        """Minus twice the log evidence at the best σ for this λ, and that σ."""
        inflation = 1 + s**2 / np.exp(log_penalty)
        squares, n = (
            unit.rest + np.sum(t**2 / inflation),
            problem.n - problem.coefficients.has_intercept,
        )
        sigma = float(
            np.sqrt(squares / n) if problem.inferred_parameters else problem.scales()["sigma"]
        )
        return np.log(inflation).sum() + 2 * n * np.log(sigma) + squares / sigma**2, sigma

    grid = 2 * np.log(s.max()) + np.linspace(-50, 12, 249)
    best = int(np.argmin([profile(x)[0] for x in grid]))
    if best == len(grid) - 1:
        warn("The data favour slopes of zero: the best ridge penalty is as large as can be.")
    elif best == 0:
        warn("The data favour fitting every row exactly: the best ridge penalty is nearly zero.")
    bounds = (grid[best] - 0.25, grid[best] + 0.25)
    found = minimize_scalar(lambda x: profile(x)[0], bounds=bounds, options={"xatol": 1e-9}).x
    penalty, sigma = float(np.exp(found)), profile(found)[1]
    return RidgeChoice(penalty, Normal(0, sigma / np.sqrt(penalty)), sigma)
