"""The mode of the effects and coefficients given the scales: ridge, or a sequence of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayes_linear.arrays import Array
from bayes_linear.problem.problem import Problem, Scales
from bayes_linear.solvers.groups.elimination import DENSE, Factor, by_level
from bayes_linear.solvers.groups.system import Products, columns_of, squares_of, system_of

_MOST_ROUNDING = 1e-7  # nats, since the search for the scales takes differences of the density


@dataclass(frozen=True, eq=False)
class Top:
    """Where a climb ended. `v` is x with the effects standardised: b = Λ·u."""

    v: Array
    x: Array
    height: float  # the log density of the data, of u and of the coefficients
    factor: Factor  # of the curvature in v
    converged: bool


class Conditional:
    """The problem with its scales held. `roots` has each term's Λ, which may be singular."""

    def __init__(self, problem: Problem, scales: Scales, roots: Sequence[Array]) -> None:
        self.problem, self.system, self.scales = problem, system_of(problem), scales
        self._root = by_level([roots[k] for k in self.system.order], self.system.shapes)
        self.roots, self._m = roots, self.system.m
        at_hand = problem.rows is not None and problem.rows.in_memory
        self._from_squares = problem.reducible and not (
            at_hand and squares_of(problem).rounding(scales["sigma"]) > _MOST_ROUNDING
        )

    def x(self, v: Array) -> Array:
        return np.concatenate([self._root @ v[: self._m], v[self._m :]])

    def pullback(self, gradient: Array) -> Array:
        """From a derivative in x to that in v."""
        return np.concatenate([self._root.T @ gradient[: self._m], gradient[self._m :]])

    def expand(self, v: Array) -> tuple[float, Array, Any]:
        """The log density, its gradient, and the rows' weights if there are rows to weigh."""
        x, u, problem = self.x(v), v[: self._m], self.problem
        if self._from_squares:
            squares, sigma, weight = squares_of(problem), self.scales["sigma"], None
            left = squares.pull - squares.products @ x
            value = (x @ (squares.pull + left) - squares.total) / (2 * sigma**2)
            value += problem.family.constant(problem.moments.totals)
            value, slope = value - problem.n * np.log(np.sqrt(2 * np.pi) * sigma), left / sigma**2
        else:
            at = self.system.at(columns := columns_of(problem), x, self.scales)
            score, weight = at.derivatives()
            value, slope = at.rows.weights @ at.log_likelihood(), columns.pullback(score)
        prior, pull, _ = self.system.prior(x)
        return value + prior - u @ u / 2, self.pullback(slope) + np.append(-u, pull), weight

    def factor(self, v: Array, weight: Any = None) -> Factor:
        """Of the curvature that the rows' `weight` gives; without one, of Fisher's information."""
        problem, x, times = self.problem, self.x(v), 1.0
        if problem.reducible:
            products, times = squares_of(problem).products, self.scales["sigma"] ** -2
        else:
            if weight is None:
                weight = self.system.at(columns_of(problem), x, self.scales).information()
            products = columns_of(problem).products(weight)
        identity = np.eye(self._m) if self._m <= DENSE else sparse.eye_array(self._m)
        zz = self._root.T @ (products.zz @ self._root) * times + identity
        xx = products.xx * times + self.system.prior(x)[2]
        zz = zz if self._m <= DENSE else zz.tocsr()
        return Factor(Products(zz, self._root.T @ products.zx * times, xx), self.system.shapes)

    def climb(self, v: Array, *, effects_alone: bool = False, hint: Factor | None = None) -> Top:
        """Newton's method from v. A `hint`, the factor of a climb nearby, serves while it works."""
        problem, d = self.problem, self.problem.d
        exact = problem.reducible and problem.normal_priors
        (height, gradient, weight), previous = self.expand(v), np.inf
        factor, fresh = hint, False
        for _ in range(500):
            if factor is None or (exact and not fresh):
                factor, fresh = self.factor(v, weight), True
            white = factor.forward(gradient)
            if effects_alone:
                white[-d:] = 0
            length, step = np.linalg.norm(white), factor.backward(white)
            if length < 1e-9 or (fresh and previous <= length < 1e-6):
                return Top(v, self.x(v), height, factor, True)
            if exact and not length < previous / 2:  # one step arrives, and the rest is rounding
                return Top(v, self.x(v), height, factor, bool(length < 1e-3))
            if not fresh and length > min(previous / 4, 0.5):
                factor = None
                continue
            for _ in range(50):
                there = self.expand(v + step)
                slack = 1e-11 * (1 + abs(height)) + 1e-5 * (length < 0.01)
                if exact or there[0] >= height - slack:
                    break
                step /= 2
            v, (height, gradient, weight), previous, fresh = v + step, there, length, exact
        return Top(v, self.x(v), height, factor or self.factor(v, weight), False)
