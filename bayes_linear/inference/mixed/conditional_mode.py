"""The mode of the effects and the coefficients, given the scales.

The method is lme4's penalised iteratively reweighted least squares (Bates, Mächler, Bolker and
Walker 2015). The vector v has the standardised effects u ~ N(0, K⁻¹) and then the coefficients γ.
x = Λ·v is the same with the effects in their own units. The function to maximise is

    f(v) = log p(y | x) + log p(u) + log p(γ).

Each step is Newton's, L⁻ᵀL⁻¹·∇f, where L is the Cholesky factor of the curvature. Its length in
posterior sds is ‖L⁻¹·∇f‖. Under Gaussian noise and normal priors f is quadratic, and one step
arrives: that is ridge regression.
"""

import contextlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.blocks import Blocks, whole_blocks
from bayes_linear.inference.mixed.cholesky import Cholesky
from bayes_linear.inference.mixed.layout import Precisions
from bayes_linear.inference.mixed.system import information, jacobian_of, squares_of, system_of
from bayes_linear.inference.modes.ascent import TIGHT, Step, ascend
from bayes_linear.model.evaluation import HasCurvature
from bayes_linear.model.likelihood import gaussian_log_likelihood
from bayes_linear.model.problem import Problem, Scales, cached_per_problem
from bayes_linear.model.properties import has_normal_priors, is_least_squares, is_nonlinear

# Nats of rounding in the sums of squares, beyond which f is summed from the rows if they are at
# hand. It is small because the search for the scales takes differences of f.
_MOST_ROUNDING = 1e-7
_MOST_STEPS = 500  # a guard against a search that never ends. Newton's method needs far fewer
# An old factor serves while its step is this short, in sds, and this share of the step before.
# Both are rules of thumb: a new factor costs much more than a step, but makes the steps fewer.
_LONGEST_WITH_OLD_FACTOR = 0.5
_SHRINKAGE_WITH_OLD_FACTOR = 0.25


@dataclass(frozen=True, eq=False)
class ConditionalMode:
    v: Array
    x: Array
    log_density: float  # f
    factor: Cholesky  # L, as the last step had it
    converged: bool


class _Point(NamedTuple):
    v: Array
    log_density: float
    gradient: Array
    weight: Any  # of each row in a step, or None if the rows were not read


class GivenScales:
    """f at one set of scales: the family's parameters, and each term's Λ and K."""

    def __init__(self, problem: Problem, scales: Scales, precisions: Precisions) -> None:
        self.problem = problem
        self.system = system_of(problem)
        self.scales = scales
        self.precisions = precisions
        self.quadratic = is_least_squares(problem) and has_normal_priors(problem)
        self._from_squares = _squares_serve(problem, scales)

    def x(self, v: Array) -> Array:
        return self.system.scaled(self.precisions, v)

    def expand(self, v: Array) -> tuple[float, Array, Any]:
        """f, its gradient, and the rows' weights if the rows were read."""
        system = self.system
        x = self.x(v)
        value, gradient_in_x, weight = self._likelihood(x)
        gradient = system.scaled(self.precisions, gradient_in_x, transposed=True)
        for k in system.terms:
            u = system.by_level(v, k)
            value += self.precisions[k].log_density(u)
            system.by_level(gradient, k)[...] += self.precisions[k].gradient(u)
        prior = system.prior(x)
        gradient[system.m :] += prior.gradient
        return value + prior.log_density, gradient, weight

    def factor(self, v: Array, weight: Any = None) -> Cholesky:
        """L for the rows' `weight`, or without one for the curvature of Laplace's method."""
        problem = self.problem
        prior = self.system.prior(v).precision  # of γ, which is the same in v as in x
        if is_least_squares(problem):
            return Cholesky(_blocks_of(problem), self.precisions, prior, self.scales["sigma"])
        if weight is None:
            products = information(problem, self.x(v), self.scales, exact=True)
        else:
            products = jacobian_of(problem).products(weight)
        return Cholesky(whole_blocks(self.system, products), self.precisions, prior)

    def mode(
        self,
        start: Array,
        tolerance: float = TIGHT,
        *,
        hold_coefficients: bool = False,
        old_factor: Cholesky | None = None,
    ) -> ConditionalMode:
        """Ascend from the v at `start`, until a step is shorter than `tolerance` sds.

        An `old_factor`, from a mode at scales nearby, saves making a new one for as long as it
        serves. It raises `LinAlgError` if the curvature has no factor.
        """
        factor = self.factor(start) if self.quadratic else old_factor
        last_length = np.inf

        def expand(v: Array) -> tuple[float, _Point]:
            point = _Point(v, *self.expand(v))
            return point.log_density, point

        def whitened_step(point: _Point, factor: Cholesky) -> Array:
            white = factor.forward(point.gradient)
            if hold_coefficients:
                white[self.system.m :] = 0
            return white

        def still_serves(white: Array) -> bool:
            longest = min(_SHRINKAGE_WITH_OLD_FACTOR * last_length, _LONGEST_WITH_OLD_FACTOR)
            return self.quadratic or bool(np.linalg.norm(white) <= max(longest, tolerance))

        def step_from(point: _Point) -> Step:
            nonlocal factor, last_length
            if factor is not None:
                white = whitened_step(point, factor)
            if factor is None or not still_serves(white):
                factor = self._factor_for_step(point)
                white = whitened_step(point, factor)
            last_length = float(np.linalg.norm(white))
            if np.isnan(last_length):
                raise np.linalg.LinAlgError
            backward = factor.backward
            return Step(last_length, lambda share: point.v + share * backward(white))

        top, _, converged = ascend(
            expand,
            step_from,
            start,
            tolerance,
            most=_MOST_STEPS,
            quadratic=self.quadratic,
            accelerated=is_nonlinear(self.problem),
        )
        assert factor is not None
        return ConditionalMode(top.v, self.x(top.v), top.log_density, factor, converged)

    def _likelihood(self, x: Array) -> tuple[Any, Array, Any]:
        """log p(y | x), its gradient in x, and the rows' weights if the rows were read."""
        problem = self.problem
        if self._from_squares:
            sigma = self.scales["sigma"]
            squares, descent = squares_of(problem).residual(x)
            return gaussian_log_likelihood(problem, squares, sigma), descent / sigma**2, None
        jacobian = jacobian_of(problem)
        at = self.system.at(jacobian, x, self.scales)
        score, weight = at.derivatives()
        return at.rows.weights @ at.log_likelihood(), jacobian.pullback(score), weight

    def _factor_for_step(self, point: _Point) -> Cholesky:
        """The exact curvature converges faster than a family's weights, where it has a factor."""
        if isinstance(self.problem.family, HasCurvature):
            with contextlib.suppress(np.linalg.LinAlgError), np.errstate(invalid="ignore"):
                exact = self.factor(point.v)
                if np.isfinite(exact.log_det()):
                    return exact
        return self.factor(point.v, point.weight)


def _squares_serve(problem: Problem, scales: Scales) -> bool:
    """Whether the likelihood is taken from the sums of squares, with no pass over the rows."""
    if not is_least_squares(problem):
        return False
    if problem.rows is None or not problem.rows.in_memory:
        return True
    return bool(squares_of(problem).rounding(scales["sigma"]) <= _MOST_ROUNDING)


@cached_per_problem
def _blocks_of(problem: Problem) -> Blocks:
    """Under Gaussian noise the cross-products never change, so they are cut up once."""
    return whole_blocks(system_of(problem), squares_of(problem).products)
