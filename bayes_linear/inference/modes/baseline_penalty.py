"""How smooth a baseline hazard is, learnt from its marginal likelihood as mgcv learns a penalty.

Some of a baseline's coefficients γ, such as a spline's bends, have the prior N(0, τ²). Under the
Gaussian approximation, with the others integrated out, the rows' likelihood of γ is

    exp(b·γ − γᵀPγ/2).

That is a Gaussian regression. Along an eigenvector of P with the eigenvalue λ, its column has the
length s = √λ and the response is c = b/s. `conjugate/prior_scale.py` gives p(y | τ) from those.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy import special

from bayes_linear.inference.conjugate.prior_scale import ridge_terms
from bayes_linear.inference.modes.approximation import Approximation, approximate
from bayes_linear.model.priors import Normal
from bayes_linear.model.problem import Problem
from bayes_linear.model.terms.basis import BasisTerm
from bayes_linear.model.terms.predictors import baseline_priors

_PRIOR_MEAN = 0.5  # of τ, whose prior is exponential. It is in units of the log hazard
_TAUS = np.geomspace(1e-4, 20, 400)  # from no bend to 40 times that mean, 3% apart
_UNINFORMED = 1e-12  # of the largest precision: an eigenvalue that is only rounding


def with_learnt_penalty(problem: Problem) -> Problem:
    """With each penalty's τ² held at its posterior mean, which unlike its mode is never 0."""
    stated = baseline_priors(problem.family).values()
    penalised = defaultdict[str, list[int]](list)
    for j, prior in zip(problem.coefficients.baseline, stated, strict=True):
        if isinstance(prior, str):
            penalised[prior].append(j)
    if not penalised:
        return problem
    gaussian = approximate(problem.without_latent)
    priors = list(problem.priors.each)
    for places in penalised.values():
        learnt = Normal(0, _root_mean_square_tau(gaussian, places))
        for j in places:
            priors[j] = learnt
    terms = *problem.terms[:-1], *BasisTerm.last(problem.family, priors)
    return replace(problem, terms=terms, guess=gaussian.theta)


def _root_mean_square_tau(gaussian: Approximation, bends: list[int]) -> float:
    """`gaussian` is the posterior under a provisional prior on γ, which is centred on 0."""
    posterior_precision = np.linalg.inv(gaussian.L[bends] @ gaussian.L[bends].T)
    P = posterior_precision - np.diag(gaussian.precision[bends])
    b = gaussian.theta[bends] @ posterior_precision
    eigenvalues, eigenvectors = np.linalg.eigh(P)
    informed = eigenvalues > _UNINFORMED * posterior_precision.max()
    s = np.sqrt(eigenvalues[informed])
    c = b @ eigenvectors[:, informed] / s

    log_det, squares = ridge_terms(s, c, _TAUS)
    log_prior = np.log(_TAUS) - _TAUS / _PRIOR_MEAN  # of log τ, in which the grid is even
    mass = special.softmax(log_prior - (log_det + squares) / 2)
    return float(np.sqrt(mass @ _TAUS**2))
