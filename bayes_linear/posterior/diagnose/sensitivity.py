"""Whether the prior drives a parameter, by power-scaling (Kallioinen and others, 2024).

Raising the prior p(θ) to a power α near 1 makes it a little stronger or weaker. The posterior under
that prior needs no refit: each draw θ is given the importance weight p(θ)^(α − 1). A parameter's
sensitivity is how fast its distribution then moves, in cumulative Jensen-Shannon distance, with
log₂ α. The likelihood is scaled in the same way. ArviZ computes the weights and the distance.
"""

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.likelihood import likelihood_of
from bayes_linear.model.priors import Prior
from bayes_linear.model.problem import under_joint_prior
from bayes_linear.model.properties import is_least_squares
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import affordable
from bayes_linear.runtime import progress
from bayes_linear.runtime.threads import serial_blas

# The threshold and the two α are ArviZ's defaults.
THRESHOLD = 0.05
_LOWER_POWER = 0.99
_UPPER_POWER = 1.01

_FEWEST_DRAWS = 100  # for the weights to have a tail that can be smoothed
_FLAT = 1e-6  # a log density that varies less over the draws gives equal weights at any power


@serial_blas()
def sensitivity(fitted: FittedModel) -> pd.DataFrame:
    """`prior`, `likelihood` and `verdict` for each parameter.

    All the priors are scaled together. A joint prior, whose density is unbounded, is left as it is,
    and its slopes get NaN.
    """
    problem = fitted.problem
    if len(fitted.beta) < _FEWEST_DRAWS:
        raise InputError(
            f"sensitivity() needs at least {_FEWEST_DRAWS} draws, and the fit has "
            f"{len(fitted.beta)}. Sample with draws=1000."
        )
    reads_rows = bool(problem.latent) or not is_least_squares(problem)
    if reads_rows:
        problem.require_rows("sensitivity()")

    log_prior = np.column_stack(list(log_priors(fitted).values())).sum(axis=1)
    to_prior = _sensitivity_to(log_prior, fitted)
    to_prior[under_joint_prior(problem)] = np.nan

    # Fewer draws inflate the likelihood's figure, so they serve only where no verdict rests on it.
    verdict_needs_it = (to_prior >= THRESHOLD).any()
    few = affordable(fitted) if reads_rows and not verdict_needs_it else fitted
    with progress.waiting("Power-scaling"):
        theta = problem.centring.to_theta(few.beta)
        log_likelihood = likelihood_of(problem).value(theta, few.scales, few.effects)
    to_likelihood = _sensitivity_to(log_likelihood, few)

    columns = {
        "prior": to_prior,
        "likelihood": to_likelihood,
        "verdict": list(map(_verdict, to_prior, to_likelihood)),
    }
    names = pd.Index([*problem.names, *fitted.draws.scales], name="term")
    return pd.DataFrame(columns, names).drop(problem.coefficients.hidden)


def log_priors(fitted: FittedModel) -> dict[str, Array]:
    """The log prior density at each of S draws, under the variable's name in `fit.idata`.

    It is (S, d) for the coefficients, with 0 for any under a joint prior, and (S,) for the others.
    """
    problem = fitted.problem
    theta = problem.centring.to_theta(fitted.beta)  # the coefficients that the priors are on
    priors = [prior for term in problem.terms for prior in term.priors]
    densities = {"beta": np.zeros(theta.shape)}
    for j, prior in enumerate(priors):
        if isinstance(prior, Prior):
            densities["beta"][:, j] = prior.log_density(theta[:, j])
    for name, scale_prior in problem.inferred_parameters.items():
        densities[name] = scale_prior.log_density(fitted.scales[name])
    if problem.latent:
        coordinates = ScaleCoordinates(problem, {})
        densities["group_scale"] = coordinates.log_prior(fitted.psi, jacobian=False)
    return densities


def _sensitivity_to(log_density: Array, fitted: FittedModel) -> Array:
    """Each parameter's sensitivity to the power of a density, whose logarithm is (S,)."""
    from arviz_stats.base import array_stats

    _, values = fitted.draws.parameters(fitted.problem.names)  # (parameter, chain, draw)
    if np.ptp(log_density) < _FLAT:
        return np.zeros(len(values))
    centred = (log_density - log_density.mean()).reshape(values.shape[1:])
    lower_weights = np.exp(array_stats.power_scale_lw(centred, _LOWER_POWER, axis=(0, 1)))
    upper_weights = np.exp(array_stats.power_scale_lw(centred, _UPPER_POWER, axis=(0, 1)))
    figures = [
        array_stats.power_scale_sense(x, lower_weights, upper_weights, _LOWER_POWER, _UPPER_POWER)
        for x in values
    ]
    return np.array(figures, float)


def _verdict(prior: float, likelihood: float) -> str:
    if np.isnan(prior):
        return "Not assessed under a horseshoe. Refit with another expected_nonzero and compare."
    if prior < THRESHOLD:
        return "The prior has little effect."
    if likelihood >= THRESHOLD:
        return "The priors and the data both pull on it, and may conflict. Try wider priors."
    return "The prior drives it: the data say little."
