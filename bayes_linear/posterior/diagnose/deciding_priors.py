"""Whether a curve's parameters rest on their priors, as when the data never reach its plateau.

The priors are raised to a power α, as in `sensitivity.py`. Let a be a draw's distance from its
coefficient's median. The derivative of its mean at α = 1 is a covariance over the draws:

    −2·d log E(a) / d log α = −2·cov(a, log prior) / E(a).

For a normal posterior that is the share of its precision that the priors supply. It is near 0 where
the data decide, and 1 where the priors do. All the coefficients' priors are scaled together, since
along a ridge the prior of one parameter decides another. A variance in place of E(a) would let one
thin tail speak for the whole posterior.
"""

import numpy as np

from bayes_linear.errors import InputError, listing, warn
from bayes_linear.posterior.fitted import FittedModel

_DECIDING = 0.5  # the share from which the priors say more than the data
_FEWEST_DRAWS = 400  # with fewer, the share's Monte Carlo error is above 0.1


def decided_by_priors(fitted: FittedModel) -> list[str]:
    """A sentence that names such coefficients of a curve, if it has any."""
    problem = fitted.problem
    of_curve = [p.span for p in problem.coefficients.predictors if p.output.nonlinear]
    if not of_curve or len(fitted.beta) < _FEWEST_DRAWS:
        return []
    theta = problem.centring.to_theta(fitted.beta)  # the coefficients that the priors are on
    try:
        log_prior = problem.priors.log_density(theta)
    except InputError:  # a saved fit lacks the density of a user's own prior
        return []
    with np.errstate(all="ignore"):
        a = np.abs(theta - np.median(theta, axis=0))
        share = 2 * (log_prior.mean() - log_prior) @ a / a.sum(axis=0)
    names = [problem.names[j] for span in of_curve for j in np.r_[span] if share[j] > _DECIDING]
    names = [name for name in names if name not in problem.coefficients.hidden]
    if not names:
        return []
    them = "it" if len(names) == 1 else "them"
    return [
        f"The prior decides {listing(names)}: the data say little about {them}, as when they never "
        "reach a curve's plateau. Report the prior with the result."
    ]


def warn_of_deciding_priors(fitted: FittedModel) -> None:
    for sentence in decided_by_priors(fitted):
        warn(sentence)
