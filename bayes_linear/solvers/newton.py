"""Newton's method as a sequence of weighted ridge (or lasso) solves."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from bayes_linear.arrays import Array
from bayes_linear.design.passes import add
from bayes_linear.design.sparse import Centred
from bayes_linear.priors import IndependentPriors
from bayes_linear.problem import qr
from bayes_linear.problem.problem import Evaluation, Problem, Scales
from bayes_linear.solvers.bounded import within_bounds
from bayes_linear.solvers.lasso import lasso


@dataclass(frozen=True, eq=False)
class Expansion:
    """The log likelihood at θ + Δ is about value + gradient·Δ − ‖RΔ‖²/2, plus a constant."""

    theta: Array
    value: float
    gradient: Array
    R: Array


def expand(problem: Problem, theta: Array, scales: Scales) -> Expansion:
    """Expand the log likelihood about θ, in one pass over the rows if it needs them."""
    if problem.reducible:
        (A, b), sigma = problem.reduced, scales["sigma"]
        value = problem.log_likelihood(theta, scales)
        return Expansion(theta, value, A.T @ (b - A @ theta) / sigma**2, A / sigma)

    value, gradient, gram = problem.reduce(_sums, add, theta, scales, sparse=True)
    R, failed = lapack.dpotrf(gram)
    if failed or qr.condition(R) > qr.GRAM_CONDITION:
        R = problem.reduce(_triangle, qr.merge, theta, scales)
    return Expansion(theta, value, gradient, R)


def _sums(at: Evaluation) -> tuple[float, Array, Array]:
    slope, weight = at.derivatives()
    value = at.rows.weights @ at.ask(at.problem.family.kernel)
    gradient = at.problem.pullback(at.rows, slope)
    if isinstance(X := at.rows.X, Centred) and weight.ndim == 1:
        return value, gradient, X.gram(weight)
    if weight.ndim == 1:
        root = _root(at, weight)
        return value, gradient, root.T @ root
    gram = np.empty((at.problem.d,) * 2)
    for a, b in itertools.combinations_with_replacement(at.problem.terms, 2):
        if isinstance(X, Centred):
            block = X.gram(weight[a.output, b.output])[a.columns, b.columns]
        else:
            block = X[:, a.columns].T @ (weight[a.output, b.output, :, None] * X[:, b.columns])
        gram[a.span, b.span], gram[b.span, a.span] = block, block.T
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
    blocks = [roots[:, t.output, :, None] * X[:, None, t.columns] for t in at.problem.terms]
    return np.concatenate(blocks, axis=-1).reshape(-1, at.problem.d)


def score(problem: Problem, theta: Array, scales: Scales) -> Array:
    """The log likelihood's gradient at each of S points, (S, d)."""
    if problem.reducible:
        A, b = problem.reduced
        return (b - theta @ A.T) @ A / np.reshape(scales["sigma"], (-1, 1)) ** 2
    return problem.reduce(Evaluation.gradient, np.add, theta, scales, sparse=True)


def scale_score(problem: Problem, name: str, theta: Array, scales: Scales) -> Any:
    """The log likelihood's derivative in the logarithm of a parameter."""
    if problem.reducible:
        A, b = problem.reduced
        return ((b - theta @ A.T) ** 2).sum(axis=-1) / scales["sigma"] ** 2 - problem.n
    own = partial(Evaluation.parameter_score, name=name)
    return problem.reduce(own, np.add, theta, scales, sparse=True)


def scale_slope(problem: Problem, name: str, theta: Array, scales: Scales) -> Any:
    """As `scale_score`, with the parameter's prior."""
    pull = scales[name] * problem.inferred[name].gradient(scales[name])
    return scale_score(problem, name, theta, scales) - pull


def newton(
    expand_at: Callable[[Array], Expansion],
    priors: IndependentPriors,
    start: Array,
    tolerance: float = 1e-9,
) -> tuple[Array, Expansion, bool]:
    """Climb the log density until a step is shorter than `tolerance` posterior sds.

    Returns the mode, the expansion one step before it, and whether the climb finished.
    """
    here, previous = expand_at(priors.bounds.clipped(start) if priors.bounds else start), np.inf
    for _ in range(2000):
        target, length = _step(here, priors)
        # Steps that are tiny and have stopped shrinking are rounding error.
        if length < tolerance or previous <= length < 1e-6:
            return target, here, True
        previous = length
        height = here.value + priors.log_density(here.theta)
        # With huge counts, the value's rounding error can hide what a short step gains.
        rounding = 1e-11 * (1 + abs(height)) + 1e-5 * (length < 0.01)
        for _ in range(60):
            there = expand_at(target)
            if there.value + priors.log_density(target) >= height - rounding:
                break
            target = (here.theta + target) / 2
        here = there
    return here.theta, here, False


def _step(here: Expansion, priors: IndependentPriors) -> tuple[Array, float]:
    """The mode of the local quadratic model, with its corners and bounds; and its sds away."""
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
    return target, float(np.linalg.norm(S @ (target - theta)))
