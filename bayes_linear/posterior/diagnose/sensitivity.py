"""Whether the prior drives a parameter, by power-scaling (Kallioinen and others, 2024)."""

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

THRESHOLD = 0.05
_POWERS = (0.99, 1.01)
_FEWEST_DRAWS = 100


@serial_blas()
def sensitivity(fitted: FittedModel) -> pd.DataFrame:
    """`prior`, `likelihood` and `verdict` for each parameter.

    The figures say how fast its posterior moves as all priors, or the likelihood, are raised to a
    power near 1. A joint prior, whose density is unbounded, is left as it is; its slopes get NaN.
    """
    problem = fitted.problem
    if len(fitted.beta) < _FEWEST_DRAWS:
        raise InputError(
            f"sensitivity() needs at least {_FEWEST_DRAWS} draws, and the fit has "
            f"{len(fitted.beta)}. Sample with draws=1000."
        )
    quick = is_least_squares(problem) and not problem.latent
    if not quick:
        problem.require_rows("sensitivity()")
    prior = _response(fitted, np.column_stack(list(log_priors(fitted).values())).sum(axis=1))
    prior[under_joint_prior(problem)] = np.nan
    # Fewer draws inflate the likelihood's figure, so they serve only where no verdict rests on it.
    few = fitted if quick or (prior >= THRESHOLD).any() else affordable(fitted)
    with progress.waiting("Power-scaling"):
        log_lik = likelihood_of(problem).value(
            problem.centring.to_theta(few.beta), few.scales, few.effects
        )
    likelihood = _response(few, log_lik)
    verdicts = list(map(_verdict, prior, likelihood))
    names = pd.Index([*problem.names, *fitted.draws.scales], name="term")
    table = pd.DataFrame({"prior": prior, "likelihood": likelihood, "verdict": verdicts}, names)
    return table.drop(problem.coefficients.hidden)


def log_priors(fitted: FittedModel) -> dict[str, Array]:
    """(S, d) for "beta", with 0 under a joint prior, and (S,) for the others."""
    problem = fitted.problem
    theta, found = problem.centring.to_theta(fitted.beta), np.zeros(fitted.beta.shape)
    for j, prior in enumerate(prior for term in problem.terms for prior in term.priors):
        if isinstance(prior, Prior):
            found[:, j] = prior.log_density(theta[:, j])
    others = {
        name: p.log_density(fitted.scales[name]) for name, p in problem.inferred_parameters.items()
    }
    if problem.latent:
        others["group_scale"] = ScaleCoordinates(problem, {}).log_prior(fitted.psi, jacobian=False)
    return {"beta": found} | others


def _response(fitted: FittedModel, log_density: Array) -> Array:
    """ArviZ's sensitivity of each parameter to the power of a density, (S,)."""
    from arviz_stats.base import array_stats as az

    values = fitted.draws.parameters(fitted.problem.names)[1]
    if np.ptp(log_density) < 1e-6:  # flat, or as good as flat: no power changes it
        return np.zeros(len(values))
    shape = values.shape[1:]
    centred = (log_density - log_density.mean()).reshape(shape)
    lower, upper = (np.exp(az.power_scale_lw(centred, a, axis=(0, 1))) for a in _POWERS)
    return np.array([az.power_scale_sense(x, lower, upper, *_POWERS) for x in values], float)


def _verdict(prior: float, likelihood: float) -> str:
    if np.isnan(prior):
        return "Not assessed under a horseshoe. Refit with another expected_nonzero and compare."
    if prior < THRESHOLD:
        return "The prior has little effect."
    if likelihood >= THRESHOLD:
        return "The priors and the data both pull on it, and may conflict. Try wider priors."
    return "The prior drives it: the data say little."
