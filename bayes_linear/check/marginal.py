"""The textbook model's density with the effects integrated out, by the slow and obvious route.

Let ψ be the scales, θ the coefficients, and v the standardised effects of all latent terms.
Laplace's method (Tierney and Kadane 1986) gives, but for a constant,

    log p(ψ, θ | y) = log p(y, v̂, ψ, θ) − ½·log det(AᵀWA + K).

v̂ maximises the first term. A takes v to the linear predictor η, W has each row's curvature in η,
and K is v's prior precision. Under Gaussian noise the formula is exact.

Under additive noise or with a smooth, v has θ too, so θ is maximised over with the effects. Under
Gaussian noise or with a smooth the determinant then includes θ, as that of REML does.

The first term and its gradient are PyMC's, and the determinant is SuperLU's. So nothing is shared
with the closed form's blocked Cholesky factor but W, which `curvature.py` checks.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.check.marginal_precision import EffectsPrecision, half_log_det
from bayes_linear.inference.mixed.marginal_mode import searches_coefficients
from bayes_linear.inference.modes.mode import Mode
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import has_normal_priors, is_least_squares
from bayes_linear.pymc_model.density import Point, textbook_density
from bayes_linear.pymc_model.objective import mode_rows

# A correlation of ±1 is moved in to this, where its density still has a logarithm.
LARGEST_CORRELATION = 1 - 1e-12

# The search for v̂ stops when a step would gain fewer nats than these. A gain of g is a distance of
# √(2g) sds. At the closed form's scales v̂ is itself compared, and is found to 1e-9 sds.
_GAIN_AT_MODE = 1e-18
# Elsewhere its error matters only through W. That counts for most where θ is held, since the
# differences in θ are much shorter than those in ψ.
_GAIN_WITH_THETA_HELD = 1e-13
_GAIN_OTHERWISE = 1e-10
# A gain under this that has stopped shrinking is taken for rounding error.
_GAIN_OF_ROUNDING = 1e-8
# Limits that only end a search which has gone wrong. The comparison then fails.
_MOST_STEPS = 300
_MOST_HALVINGS = 30

# A step is halved while the density falls by more than rounding can explain. These three are rules
# of thumb. The first is relative to the density's size.
_RELATIVE_ROUNDING = 1e-11
# A step that promises under so many nats is close enough to v̂ to be trusted,
_SMALL_GAIN = 1e-3
# and may seem to lose so many, since PyMC's value is rougher than its gradient.
_ROUGHNESS = 1e-5


class TextbookMarginal:
    """The formula above, near the closed form.

    `psi` has the closed form's scales. `point` has them too, with the textbook model's own v̂.
    `axes`, (d, d), is a root of θ's covariance given the scales, and θ moves along its columns.
    """

    def __init__(self, problem: Problem, mode: Mode, axes: Array) -> None:
        assert mode.psi is not None
        self.problem = problem
        self.axes = axes
        self.rows = mode_rows(problem)
        self.density = textbook_density(problem)
        self.coordinates = ScaleCoordinates(problem, problem.optimised_parameters)
        self.psi = np.where(self.coordinates.positive, mode.psi, mode.psi * LARGEST_CORRELATION)
        self.holds_coefficients = searches_coefficients(problem)  # or else v has them
        self._precision = EffectsPrecision(
            problem, self.rows, None if self.holds_coefficients else axes
        )

        by_term = zip(self.coordinates.by_term(self.psi), mode.effects, strict=True)
        z = [term.standardised(psi, effects) for (term, psi), effects in by_term]
        theta = problem.centring.to_theta(mode.beta)
        start = self.with_scales(Point(theta, {}, z=z), self.psi)

        self._factor_for_steps = self._precision.factor_for_steps(start)
        self.point, joint = self._maximise(start, _GAIN_AT_MODE)
        self._height = joint - half_log_det(self._precision.factor_for_determinant(self.point))

    def with_scales(self, point: Point, psi: Array) -> Point:
        by_term = [of_term for _, of_term in self.coordinates.by_term(psi)]
        return replace(point, scales=self.coordinates.scales(psi), psi=by_term)

    def evaluation(self, rows: Block) -> Evaluation:
        """The family on some rows, at the textbook model's η for `point`."""
        return Evaluation(self.problem, rows, self.density.eta(self.point, rows), self.point.scales)

    def rise(self, other: Point) -> float:
        """The formula above at another point, less that at `point`. Its v is where v̂ is sought."""
        if is_least_squares(self.problem) and has_normal_priors(self.problem):
            # The joint density is quadratic in v, so what Newton's step gains is known exactly.
            factor = self._precision.factor_for_determinant(other)
            joint, gradient = self._joint_density(other)
            joint += gradient @ factor.solve(gradient) / 2
        else:
            least_gain = _GAIN_WITH_THETA_HELD if self.holds_coefficients else _GAIN_OTHERWISE
            other, joint = self._maximise(other, least_gain)
            factor = self._precision.factor_for_determinant(other)
        return joint - half_log_det(factor) - self._height

    def _maximise(self, point: Point, least_gain: float) -> tuple[Point, float]:
        """The point with v̂, and its joint log density.

        It is Newton's method with one matrix for all steps, since every start is close.
        """
        value, gradient = self._joint_density(point)
        last_gain = np.inf
        for _ in range(_MOST_STEPS):
            step = self._factor_for_steps.solve(gradient)
            gain = gradient @ step / 2
            if not gain > least_gain or last_gain <= gain < _GAIN_OF_ROUNDING:
                break
            last_gain = gain

            least_value = value - _RELATIVE_ROUNDING * abs(value)
            if gain < _SMALL_GAIN:
                least_value -= _ROUGHNESS
            for _ in range(_MOST_HALVINGS):
                moved = self._moved(point, step)
                value, gradient = self._joint_density(moved)
                if value > least_value:
                    break
                step /= 2
            point = moved
        return point, value

    def _joint_density(self, point: Point) -> tuple[float, Array]:
        """log p(y, v, ψ, θ), and its gradient in v."""
        value, gradient = self.density.log_density(point, self.rows)
        # The mode is that of each correlation matrix R, and PyMC has the density of its Cholesky
        # factor L. That has the Jacobian Π Lⱼⱼ^(the number of correlated columns after j).
        for term, psi in zip(self.problem.latent, point.psi, strict=True):
            _, L = term.factors(psi)
            later_columns = [term.block_of(j).stop - 1 - j for j in range(len(term.columns))]
            value -= float(np.log(np.diag(L)) @ later_columns)

        in_v: list[Any] = [gradient.z[k].ravel() for k in self._precision.order]
        if not self.holds_coefficients:
            in_v.append(gradient.theta @ self.axes)
        return value, np.concatenate(in_v)

    def _moved(self, point: Point, step: Array) -> Point:
        """With a step added to v."""
        z = list(point.z)
        for k in self._precision.order:
            of_term, step = np.split(step, [z[k].size])
            z[k] = z[k] + of_term.reshape(z[k].shape)
        if self.holds_coefficients:
            return replace(point, z=z)
        return replace(point, z=z, theta=point.theta + self.axes @ step)
