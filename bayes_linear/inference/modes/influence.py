"""Widening a default prior that would decide the answer, where the user chose no such thing.

The defaults are scaled column by column. Where columns nearly repeat each other, as a year and its
product with a dummy do, ordinary effects need coefficients far beyond that scale.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.model.likelihood import reduced_rows
from bayes_linear.model.problem import Problem
from bayes_linear.model.summaries.qr import inverse, with_prior

_WIDER = 1e4  # times as wide, a prior is as good as absent
_BY_CHANCE = 1e-3  # that the data stray so far from priors that suit them
_OUTWEIGHED = 10  # the data's own sd, over that with the prior
_ROOM = 10  # a new prior's sd over the data's estimate and sd, which it then moves by 1% at most


def without_decisive_defaults(problem: Problem) -> Problem:
    """The same problem, unless some default priors have to be wider."""
    if (times := _widening(problem.without_latent)) is None:
        return problem
    return replace(problem, terms=tuple(term.widened(times[term.span]) for term in problem.terms))


def _widening(problem: Problem) -> Array | None:
    """For each prior, from the Gaussian approximations with the defaults and without them."""
    defaults = np.concatenate([term.by_default for term in problem.terms])
    if not defaults.any() or problem.moments.count <= problem.d or problem.n < problem.d + 1:
        return None
    # One step from where the posterior is costs next to nothing, and clears nearly every model.
    if not _doubtful(problem, defaults, *_one_step(problem, defaults), caution=0.5).any():
        return None
    near = approximate(problem)
    alone = approximate(replace(problem, terms=tuple(t.widened(_WIDER) for t in problem.terms)))
    moved = np.abs(near.theta - alone.theta) > alone.sd
    # Columns that repeat each other exactly, as a full set of dummies does, have a warning of their
    # own. They are known by an sd that even the widened priors set.
    covariance = alone.L @ alone.L.T
    repeated = covariance**2 @ (alone.precision * defaults) > alone.sd**2 / 2
    narrowed = (alone.sd > _OUTWEIGHED * near.sd) & ~repeated
    if not (_doubtful(problem, defaults, alone.theta, alone.sd) & (moved | narrowed)).any():
        return None
    needed = _ROOM * np.hypot(alone.theta - problem.priors.location, alone.sd)
    times = np.maximum(needed * np.sqrt(problem.priors.precision), 1)
    return np.where((moved | narrowed) & ~repeated, times, 1)


def _one_step(problem: Problem, defaults: NDArray[np.bool_]) -> tuple[Array, Array]:
    """Roughly the mode without the default priors, and the sds there."""
    priors = problem.priors
    if problem.triangle is None:
        here = approximate(problem).expansion
        assert here is not None
        theta, R, gradient = here.theta, here.R, here.gradient
    else:
        (A, b), theta = reduced_rows(problem), priors.location
        spare = np.abs(b[problem.d :]).sum() / np.sqrt(problem.n - problem.d)
        sigma = max(spare, 1e-9 * np.abs(b).max(), 1e-100)
        sigma = sigma if "sigma" in problem.inferred_parameters else problem.scales()["sigma"]
        R, gradient = A / sigma, A.T @ (b - A @ theta) / sigma**2
    precision = priors.whitening_precision(theta) * np.where(defaults, _WIDER**-2, 1)
    L = inverse(with_prior(R, precision))
    ascent = gradient - precision * (theta - priors.location)
    return theta + L @ (ascent @ L), np.linalg.norm(L, axis=1)


def _doubtful(
    problem: Problem, defaults: NDArray[np.bool_], theta: Array, sd: Array, caution: float = 1.0
) -> NDArray[np.bool_]:
    """Where the data alone, which say θ ± sd, contradict a default prior or are drowned by it."""
    width = np.where(defaults, problem.priors.precision, 1) ** -0.5
    freedom = problem.n - problem.d if problem.inferred_parameters else 1e9
    limit = -special.stdtrit(freedom, _BY_CHANCE / 2 / defaults.sum())
    contradicted = np.abs(theta - problem.priors.location) > caution * limit * np.hypot(width, sd)
    # A table with hardly more rows than columns is left to the prior on purpose.
    drowned = sd > caution * _OUTWEIGHED * width / 2
    return defaults & (contradicted | (drowned & (problem.n >= 2 * problem.d)))
