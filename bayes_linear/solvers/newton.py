"""Newton's method as a sequence of weighted ridge (or lasso) solves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from bayes_linear.arrays import Array
from bayes_linear.design.passes import add, reduce_rows
from bayes_linear.design.rows import Block
from bayes_linear.priors import TermPriors
from bayes_linear.problem import qr
from bayes_linear.problem.problem import Problem
from bayes_linear.solvers.lasso import lasso

_GRAM_CONDITION = 1e4  # of its factor: a Gram matrix then keeps at least eight digits


@dataclass(frozen=True, eq=False)
class Expansion:
    """The log likelihood at θ + Δ is about value + gradient·Δ − ‖RΔ‖²/2."""

    theta: Array
    value: float
    gradient: Array
    R: Array


def expand(problem: Problem, theta: Array, sigma: Any = None) -> Expansion:
    """Expand the log likelihood about θ, in one pass over the rows if it needs them."""
    if problem.reducible:
        A, b = problem.reduced
        value = problem.log_likelihood(theta, sigma)
        return Expansion(theta, value, A.T @ (b - A @ theta) / sigma**2, A / sigma)

    rows = problem.require_rows("Fitting")
    # Only these small parts, and not the whole problem, travel to a cluster.
    noise, centre, nu = problem.noise, problem.centre, problem.held_nu

    def weighted(block: Block) -> tuple[float, Array, Array]:
        X = block.X - centre
        eta = X @ theta + block.offset
        score, weight = noise.newton(block.y, eta, sigma, nu)
        gradient = (block.weights * score) @ X
        X *= np.sqrt(block.weights * weight)[:, None]
        return noise.log_likelihood(block.y, eta, sigma, nu) @ block.weights, gradient, X

    def sums(block: Block) -> tuple[float, Array, Array]:
        value, gradient, X = weighted(block)
        return value, gradient, X.T @ X

    value, gradient, gram = reduce_rows(rows, sums, add)
    R, failed = lapack.dpotrf(gram)
    if failed or qr.condition(R) > _GRAM_CONDITION:
        R = reduce_rows(rows, lambda block: qr.triangle(weighted(block)[2]), qr.merge)
    return Expansion(theta, value, gradient, R)


def newton(
    expand_at: Callable[[Array], Expansion],
    priors: TermPriors,
    start: Array,
    tolerance: float = 1e-9,
) -> tuple[Array, Expansion, bool]:
    """Climb the log density until a step is shorter than `tolerance` posterior sds.

    Returns the mode, the expansion one step before it, and whether the climb finished.
    """
    here, previous = expand_at(start), np.inf
    for _ in range(2000):
        target, length = _step(here, priors)
        # Steps that are tiny and have stopped shrinking are rounding error.
        if length < tolerance or previous <= length < 1e-6:
            return target, here, True
        previous = length
        height = here.value + priors.log_density(here.theta)
        for _ in range(60):
            there = expand_at(target)
            if there.value + priors.log_density(target) >= height - 1e-11 * (1 + abs(height)):
                break
            target = (here.theta + target) / 2
        here = there
    return here.theta, here, False


def _step(here: Expansion, priors: TermPriors) -> tuple[Array, float]:
    """The mode of the local quadratic model, corners included, and how many sds away it is."""
    theta = here.theta
    S = qr.with_prior(here.R, priors.ridge_weight(theta))
    ascent = here.gradient - priors.gradient(theta)
    if priors.kink.any():
        linear = ascent + S.T @ (S @ (theta - priors.location))
        target = priors.location + lasso(S, linear, priors.kink)
    else:
        target = theta + qr.solve_gram(S, ascent)
    return target, float(np.linalg.norm(S @ (target - theta)))
