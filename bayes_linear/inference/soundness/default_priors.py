"""Widening a default prior that would decide the answer, where the user chose no such thing.

The defaults are scaled column by column. Where columns nearly repeat each other, as a year and its
product with a dummy do, ordinary effects need coefficients far beyond that scale.

So the Gaussian approximation of the coefficients θ is made again with the defaults as good as
absent, which shows what the data alone say. A default is in doubt if those data contradict it, or
if it drowns them. If one that is in doubt also changes the posterior, then every default that
changes the posterior is widened until it does not.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import Approximation, approximate
from bayes_linear.model.likelihood import reduced_rows
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_nonlinear
from bayes_linear.model.summaries.qr import inverse, with_prior

_AS_IF_ABSENT = 1e4  # times as wide as a default
_FALSE_ALARMS = 1e-3  # the chance that data contradict any of the priors, where those suit them
# Ratios of the sd from the data alone: to the prior's sd, and to the sd with the prior. They are
# rules of thumb, for data that say so much less than the prior that it decides.
_DROWNED = 5
_NARROWED = 10
_ROOM = 10  # a new prior's sd over the data's estimate and sd, which it then moves by 1% at most
_FIRST_LOOK_MARGIN = 0.5  # of each limit, since the first look is rough
_LEAST_SIGMA = 1e-9  # of the response's size, where the columns fit it exactly

type Mask = NDArray[np.bool_]  # (d,)


def without_decisive_defaults(problem: Problem) -> Problem:
    """The same problem, unless some default priors have to be wider."""
    if is_nonlinear(problem):  # whose defaults follow from priors that the user did choose
        return problem
    factors = _widening_factors(problem.without_latent)
    if factors is None:
        return problem
    return replace(problem, terms=tuple(term.widened(factors[term.span]) for term in problem.terms))


def _widening_factors(problem: Problem) -> Array | None:
    """By how much to widen each prior, (d,), or None if all may stay."""
    defaults = np.concatenate([term.by_default for term in problem.terms])
    if not defaults.any() or problem.moments.count <= problem.d or problem.n < problem.d + 1:
        return None
    rough_theta, rough_sd = _first_look(problem, defaults)
    if not _in_doubt(problem, defaults, rough_theta, rough_sd, _FIRST_LOOK_MARGIN).any():
        return None

    widened_terms = tuple(term.widened(_AS_IF_ABSENT) for term in problem.terms)
    data_alone = approximate(replace(problem, terms=widened_terms))
    with_defaults = approximate(problem)
    # Columns that repeat each other exactly, as a full set of dummies does, have a warning of their
    # own. They are known by a variance of which even the widened priors supply more than half.
    covariance = data_alone.L @ data_alone.L.T
    repeated = covariance**2 @ np.where(defaults, data_alone.precision, 0) > data_alone.sd**2 / 2
    moved = np.abs(with_defaults.theta - data_alone.theta) > data_alone.sd
    changed = moved | (_narrowed(problem, with_defaults, data_alone) & ~repeated)
    if not (changed & _in_doubt(problem, defaults, data_alone.theta, data_alone.sd)).any():
        return None

    needed_sd = _ROOM * np.hypot(data_alone.theta - problem.priors.location, data_alone.sd)
    factors = np.maximum(needed_sd * np.sqrt(problem.priors.precision), 1)
    return np.where(changed & ~repeated, factors, 1)


def _narrowed(problem: Problem, with_defaults: Approximation, data_alone: Approximation) -> Mask:
    """The coefficients that the defaults make far more certain, and should not."""
    narrowed = data_alone.sd > _NARROWED * with_defaults.sd
    # A centred intercept repeats no column. If the rows leave an auxiliary one so loose, then their
    # likelihood only levels off, as where there are no excess zeros, and the defaults must decide.
    for predictor in problem.coefficients.predictors:
        if predictor.output.auxiliary and predictor.intercept and narrowed[predictor.span.start]:
            narrowed[predictor.span] = False
    return narrowed


def _first_look(problem: Problem, defaults: Mask) -> tuple[Array, Array]:
    """Roughly θ and its sds from the data alone, by one step of Newton's method.

    It needs no pass over the rows, and clears nearly every model.
    """
    priors = problem.priors
    if problem.triangle is None:
        expansion = approximate(problem).expansion
        assert expansion is not None
        theta = expansion.theta
        R = expansion.R
        gradient = expansion.gradient
    else:
        A, b = reduced_rows(problem)  # for which the sum of squares is ‖b − Aθ‖²
        sigma = problem.scales()["sigma"]
        if "sigma" in problem.inferred_parameters:
            residual_sd = np.abs(b[problem.d :]).sum() / np.sqrt(problem.n - problem.d)
            sigma = max(residual_sd, _LEAST_SIGMA * np.abs(b).max(), 1e-100)
        theta = priors.location
        R = A / sigma
        gradient = A.T @ (b - A @ theta) / sigma**2
    precision = priors.whitening_precision(theta) * np.where(defaults, _AS_IF_ABSENT**-2, 1)
    L = inverse(with_prior(R, precision))
    slope = gradient - precision * (theta - priors.location)
    return theta + L @ (slope @ L), np.linalg.norm(L, axis=1)


def _in_doubt(
    problem: Problem, defaults: Mask, theta: Array, sd: Array, margin: float = 1.0
) -> Mask:
    """The defaults that the data alone, which say θ ± sd, contradict or are drowned by."""
    prior_sd = np.where(defaults, problem.priors.precision, 1) ** -0.5
    # A two-sided test of each, with Bonferroni's allowance. It is Student's if a scale is inferred.
    tail = _FALSE_ALARMS / 2 / defaults.sum()
    if problem.inferred_parameters:
        limit = -special.stdtrit(problem.n - problem.d, tail)
    else:
        limit = -special.ndtri(tail)
    contradicted = np.abs(theta - problem.priors.location) > margin * limit * np.hypot(prior_sd, sd)
    if problem.n < 2 * problem.d:  # such a table is left to the prior on purpose
        return defaults & contradicted
    drowned = sd > margin * _DROWNED * prior_sd
    return defaults & (contradicted | drowned)
