"""The mode of the effects and coefficients given the scales: ridge, or a sequence of them.

It is lme4's penalised iteratively reweighted least squares (Bates and others 2015).
"""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.cholesky import Blocks, Cholesky
from bayes_linear.inference.mixed.stack import Precisions
from bayes_linear.inference.mixed.system import information, jacobian_of, squares_of, system_of
from bayes_linear.inference.modes.ascent import Step, ascend
from bayes_linear.model.evaluation import HasCurvature
from bayes_linear.model.likelihood import gaussian_log_likelihood
from bayes_linear.model.problem import Problem, Scales, cached_per_problem
from bayes_linear.model.properties import has_normal_priors, is_least_squares

_MOST_ROUNDING = 1e-7  # nats, since the search for the scales takes differences of the density


@dataclass(frozen=True, eq=False)
class ConditionalMode:
    v: Array
    x: Array
    log_density: float  # of the data, of u and of the coefficients
    factor: Cholesky  # of the curvature in v
    converged: bool


class GivenScales:
    def __init__(self, problem: Problem, scales: Scales, precisions: Precisions) -> None:
        self.problem, self.system = problem, system_of(problem)
        self.scales, self.precisions = scales, precisions
        self.quadratic = is_least_squares(problem) and has_normal_priors(problem)
        at_hand = problem.rows is not None and problem.rows.in_memory
        self._from_squares = is_least_squares(problem) and not (
            at_hand and squares_of(problem).rounding(scales["sigma"]) > _MOST_ROUNDING
        )

    def x(self, v: Array) -> Array:
        return self.system.scaled(self.precisions, v)

    def expand(self, v: Array) -> tuple[float, Array, Any]:
        """The log density, its gradient, and the rows' weights if there are rows to weigh."""
        x, problem, system = self.x(v), self.problem, self.system
        if self._from_squares:
            squares, left = squares_of(problem).residual(x)
            sigma = self.scales["sigma"]
            weight = None
            value, slope = gaussian_log_likelihood(problem, squares, sigma), left / sigma**2
        else:
            at = system.at(jacobian := jacobian_of(problem), x, self.scales)
            score, weight = at.derivatives()
            value, slope = at.rows.weights @ at.log_likelihood(), jacobian.pullback(score)
        gradient, prior = system.scaled(self.precisions, slope, transposed=True), system.prior(x)
        gradient[system.m :] += prior[1]
        for k in system.terms:
            value += self.precisions[k].log_density(u := system.by_level(v, k))
            system.by_level(gradient, k)[...] += self.precisions[k].gradient(u)
        return value + prior[0], gradient, weight

    def factor(self, v: Array, weight: Any = None) -> Cholesky:
        """Of the curvature that the rows' `weight` gives; without one, Laplace's method's."""
        problem, prior = self.problem, self.system.prior(v)[2]
        if is_least_squares(problem):
            return Cholesky(_blocks_of(problem), self.precisions, prior, self.scales["sigma"])
        if weight is None:
            products = information(problem, self.x(v), self.scales, exact=True)
        else:
            products = jacobian_of(problem).products(weight)
        return Cholesky(Blocks.whole(self.system, products), self.precisions, prior)

    def _for_step(self, v: Array, weight: Any) -> Cholesky:
        """The exact curvature is the quicker way up, wherever it is positive."""
        if isinstance(self.problem.family, HasCurvature):
            with contextlib.suppress(np.linalg.LinAlgError), np.errstate(invalid="ignore"):
                if np.isfinite((exact := self.factor(v)).log_det()):
                    return exact
        return self.factor(v, weight)

    def mode(
        self,
        v: Array,
        tolerance: float = 1e-9,
        *,
        effects_alone: bool = False,
        hint: Cholesky | None = None,
    ) -> ConditionalMode:
        """From v. A `hint`, the factor at a mode nearby, serves while the steps shrink fast."""
        factor, previous = self.factor(v) if self.quadratic else hint, np.inf

        def expand(v: Array) -> tuple[float, tuple[Any, ...]]:
            return (found := self.expand(v))[0], (v, *found)

        def whitened(gradient: Array, factor: Cholesky) -> Array:
            white = factor.forward(gradient)
            white[self.system.m :] *= not effects_alone
            return white

        def step_from(here: tuple[Any, ...]) -> Step:
            nonlocal factor, previous
            v, _, gradient, weight = here
            white = whitened(gradient, factor) if factor else np.full(1, np.inf)
            short = np.linalg.norm(white) <= max(min(previous / 4, 0.5), tolerance)
            if not factor or not (self.quadratic or short):
                white = whitened(gradient, factor := self._for_step(v, weight))
            if np.isnan(previous := float(np.linalg.norm(white))):
                raise np.linalg.LinAlgError
            return Step(previous, lambda share, by=factor: v + share * by.backward(white))  # type: ignore[misc]

        (v, log_density, *_), _, converged = ascend(
            expand, step_from, v, tolerance, most=500, quadratic=self.quadratic
        )
        assert factor is not None
        return ConditionalMode(v, self.x(v), log_density, factor, converged)


@cached_per_problem
def _blocks_of(problem: Problem) -> Blocks:
    return Blocks.whole(system_of(problem), squares_of(problem).products)
