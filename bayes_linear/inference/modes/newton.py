"""Newton's method as a sequence of weighted ridge (or lasso) solves."""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.ascent import Step, ascend
from bayes_linear.inference.modes.bounded import within_bounds
from bayes_linear.inference.modes.lasso import lasso
from bayes_linear.inputs.design.passes import add
from bayes_linear.inputs.design.sparse import cross, gram_of
from bayes_linear.model.evaluation import Evaluation, HasCurvature, over_rows
from bayes_linear.model.likelihood import likelihood_of, reduced_rows
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.priors import IndependentPriors
from bayes_linear.model.problem import Problem, Scales
from bayes_linear.model.properties import is_least_squares
from bayes_linear.model.summaries import qr


@dataclass(frozen=True, eq=False)
class Expansion:
    """The log likelihood at θ + Δ is about value + gradient·Δ − ‖RΔ‖²/2, plus a constant.

    If it is `exact`, R is of the family's `curvature`, and otherwise of its weights.
    """

    theta: Array
    value: float
    gradient: Array
    R: Array
    exact: bool = False

    def covariance_root(self, precision: Array) -> Any:
        """L, for which LLᵀ is the inverse of RᵀR + diag(precision)."""
        return qr.inverse(qr.with_prior(self.R, precision))


def expand(problem: Problem, theta: Array, scales: Scales) -> Expansion:
    """Expand the log likelihood about θ, in one pass over the rows if it needs them."""
    if is_least_squares(problem):
        (A, b), sigma = reduced_rows(problem), scales["sigma"]
        value = likelihood_of(problem).value(theta, scales)
        return Expansion(theta, value, A.T @ (b - A @ theta) / sigma**2, A / sigma)

    for exact in (True, False) if isinstance(problem.family, HasCurvature) else (False,):
        sums = partial(_sums, exact=exact)
        value, gradient, gram = over_rows(problem, sums, add, theta, scales)
        R, failed = lapack.dpotrf(gram)
        if not (failed or qr.condition(R) > qr.GRAM_CONDITION):
            return Expansion(theta, value, gradient, R, exact)
    return Expansion(
        theta, value, gradient, over_rows(problem, _triangle, qr.merge, theta, scales, dense=True)
    )


def _sums(at: Evaluation, *, exact: bool) -> tuple[Any, Array, Array]:
    problem, X = at.problem, at.rows.X
    slope, weight = (at.score(), at.curvature()) if exact else at.derivatives()
    value = at.rows.weights @ at.log_likelihood_in_eta()
    gradient = at.pullback(slope)
    if weight.ndim == 1 and not exact:
        return value, gradient, gram_of(X, weight)
    gram, outputs = np.zeros((problem.d,) * 2), len(problem.family.outputs)
    weight = weight.reshape(outputs, outputs, -1)
    parts = [(t, k, M) for t in problem.terms for k, M in t.matrices(at.rows).items()]
    for (a, j, A), (b, k, B) in itertools.combinations_with_replacement(parts, 2):
        if not (w := weight[j, k]).any():
            continue
        gram[a.span, b.span] += (block := cross(A, w, B))
        if (a, j) != (b, k):
            gram[b.span, a.span] += block.T
    return value, gradient, gram


def _triangle(at: Evaluation) -> Array:
    return qr.triangle(_root(at, at.derivatives()[1]))


def _root(at: Evaluation, weight: Array) -> Array:
    """A matrix whose Gram matrix is the curvature. It may overwrite the centred rows."""
    X = at.rows.X
    if weight.ndim == 1:
        return np.multiply(X, np.sqrt(weight)[:, None], out=X)
    values, vectors = np.linalg.eigh(np.moveaxis(weight, -1, 0))
    roots = vectors * np.sqrt(values.clip(0))[:, None]
    blocks = [
        sum(roots[:, k, :, None] * M[:, None] for k, M in term.matrices(at.rows).items())
        for term in at.problem.terms
    ]
    return np.concatenate(blocks, axis=-1).reshape(-1, at.problem.d)


def scale_slope(problem: Problem, name: str, theta: Array, scales: Scales) -> Any:
    """The derivative in a parameter's logarithm of likelihood × prior, with no Jacobian."""
    posterior = LogPosterior(problem)
    of_rows = posterior.likelihood.parameter_score(name, theta, scales)
    return of_rows + posterior.prior_score(name, scales[name]) - 1


def newton(
    problem: Problem, start: Array, scales: Scales, tolerance: float = 1e-9
) -> tuple[Array, Expansion, bool]:
    """Ascend until a step is shorter than `tolerance` posterior sds.

    Returns the mode, the expansion one step before it, and whether it converged.
    """
    priors = problem.priors

    @np.errstate(over="ignore", invalid="ignore")  # a step that far is halved
    def at(theta: Array) -> tuple[float, Expansion]:
        return (here := expand(problem, theta, scales)).value + priors.log_density(theta), here

    start = priors.bounds.clipped(start) if priors.bounds else start
    here, ahead, converged = ascend(at, partial(_step, priors=priors), start, tolerance)
    # Under separation a step that is short in sds can be of any size, and the last is not tried.
    wild = np.linalg.norm(ahead.point(1) - here.theta) > 10 * (1 + np.linalg.norm(here.theta))
    return ahead.point(1) if converged and not wild else here.theta, here, converged


def _step(here: Expansion, priors: IndependentPriors) -> Step:
    """To the mode of the local quadratic model, with its corners and bounds."""
    theta = here.theta
    S = qr.with_prior(here.R, priors.ridge_weight(theta))
    ascent = here.gradient - priors.gradient(theta)
    if priors.kink.any():
        linear = ascent + S.T @ (S @ (theta - priors.location))
        target = priors.location + lasso(S, linear, priors.kink)
    else:
        target = theta + qr.solve_gram(S, ascent)
    if priors.bounds and not priors.bounds.inside(target):
        target = within_bounds(S, theta, ascent, priors)
    length = float(np.linalg.norm(S @ (target - theta)))
    return Step(length, lambda share: target if share == 1 else theta + share * (target - theta))
