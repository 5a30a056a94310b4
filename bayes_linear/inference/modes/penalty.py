"""How smooth a family's own curve is, by the marginal likelihood, as mgcv learns a penalty.

Its bends γ are N(0, τ²). Under the Gaussian approximation the rows say exp(b·γ − γᵀPγ/2) of them,
with the other coefficients integrated out. Along P's axes, whose eigenvalues are λ,

    log p(y | τ) = Σ [b²/(λ + 1/τ²) − log(1 + τ²λ)] / 2.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.model.priors import Normal
from bayes_linear.model.problem import Problem
from bayes_linear.model.terms.basis import BasisTerm
from bayes_linear.model.terms.predictors import baseline_priors

_TAUS = np.geomspace(1e-4, 20, 400)
_USUAL = 0.5  # the mean of τ's exponential prior


def with_learnt_penalty(problem: Problem) -> Problem:
    """With τ² held at its posterior mean, which unlike the mode is never 0."""
    stated = baseline_priors(problem.family).values()
    if not (
        bends := [
            j
            for j, prior in zip(problem.coefficients.baseline, stated, strict=True)
            if prior is None
        ]
    ):
        return problem
    near = approximate(problem.without_latent)
    precision = np.linalg.inv(near.L[bends] @ near.L[bends].T)
    values, axes = np.linalg.eigh(precision - np.diag(near.precision[bends]))
    b, values, tau = near.theta[bends] @ precision @ axes, values.clip(0), _TAUS[:, None]
    evidence = (b**2 / (values + tau**-2) - np.log1p(tau**2 * values)).sum(axis=1) / 2
    mass = special.softmax(evidence - _TAUS / _USUAL + np.log(_TAUS))
    learnt = Normal(0, np.sqrt(mass @ _TAUS**2))
    each = [learnt if j in bends else prior for j, prior in enumerate(problem.priors.each)]
    terms = *problem.terms[:-1], *BasisTerm.last(problem.family, each)
    return replace(problem, terms=terms, guess=near.theta)
