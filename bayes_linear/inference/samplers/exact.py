"""Independent draws, where the posterior is known in closed form.

σ is drawn by inverting its distribution function on a grid, and θ from its normal given σ.
`conjugate/regression.py` has the formulas.
"""

import numpy as np

from bayes_linear.inference.conjugate.regression import exact_posterior, has_exact_posterior
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.model.problem import Problem

DESCRIPTION = "independent draws from the exact posterior"


def refusal(problem: Problem) -> str | None:
    if has_exact_posterior(problem):
        return None
    return (
        "needs Gaussian noise with Normal or Flat priors on the coefficients, and no group-level "
        "terms, smooths or series, and at most 5,000 columns; no other model has a closed-form "
        "posterior"
    )


def sample(problem: Problem, settings: Settings) -> Draws:
    rng = np.random.default_rng(settings.seed)
    theta, sigma = exact_posterior(problem).draw(rng, settings.chains * settings.draws)
    scales = {"sigma": sigma} if problem.inferred_parameters else {}
    return settings.collect(problem, theta, scales, {})
