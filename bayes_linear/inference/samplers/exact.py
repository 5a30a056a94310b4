"""Independent draws, where the posterior is known in closed form."""

import numpy as np

from bayes_linear.inference.draws import Draws
from bayes_linear.inference.modes.posterior import exact_posterior, has_exact_posterior
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.model.problem import Problem

DESCRIPTION = "independent draws from the exact posterior"


_MANY = 200  # terms, from which NUTS takes several times as long


def refusal(problem: Problem) -> str | None:
    if has_exact_posterior(problem):
        return None
    return (
        "needs Gaussian noise with Normal or Flat priors on the coefficients, and no group-level "
        "terms, smooths or series, and at most 5,000 columns; no other model has a closed-form "
        "posterior"
    )


def suits(problem: Problem) -> bool:
    """No chain would travel between two modes."""
    return problem.d >= _MANY or len(exact_posterior(problem).basins) > 1


def sample(problem: Problem, settings: Settings) -> Draws:
    rng = np.random.default_rng(settings.seed)
    theta, sigma = exact_posterior(problem).draw(rng, settings.chains * settings.draws)
    return settings.collect(problem, theta, dict.fromkeys(problem.inferred_parameters, sigma), {})
