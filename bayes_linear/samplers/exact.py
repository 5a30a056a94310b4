"""Independent draws, where the posterior is known in closed form."""

import numpy as np

from bayes_linear.draws import Draws
from bayes_linear.errors import InputError
from bayes_linear.priors import ScalePrior
from bayes_linear.problem.problem import Problem
from bayes_linear.samplers.settings import Settings
from bayes_linear.solvers.posterior import exact_posterior, has_exact_posterior


def sample(problem: Problem, settings: Settings) -> Draws:
    if not has_exact_posterior(problem):
        raise InputError(
            'sampler="exact" needs Gaussian noise with Normal or Flat priors on the coefficients; '
            'no other model has a closed-form posterior. Use sampler="auto" or "nuts".'
        )
    rng = np.random.default_rng(settings.seed)
    theta, sigma = exact_posterior(problem).draw(rng, settings.chains * settings.draws)
    scales = {"sigma": sigma} if isinstance(problem.sigma, ScalePrior) else {}
    return settings.collect(problem, theta, scales, {})
