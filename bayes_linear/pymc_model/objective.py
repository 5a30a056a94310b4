"""What `find_map()` maximises where there are no latent terms: the textbook density, whitened.

A point z has one element for each of the family's optimised parameters s, and then one for each
coefficient. With the centre (s₀, θ₀), the spreads and the root L of a Gaussian at the mode,

    s = s₀·exp(spread·z),    θ = θ₀ + L·z.

No Jacobian is added, so the mode in z is the mode in (s, θ).

A corner stalls an optimiser that follows gradients. Laplace noise has one in each row, and the
lasso's prior one in each coefficient, all of the form −|x|. Each can be rounded off to −√(x² + r²),
which is smooth and differs by at most r.
"""

from dataclasses import dataclass

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import Approximation
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import has_kinked_likelihood, is_least_squares
from bayes_linear.pymc_model.density import Point, textbook_density
from bayes_linear.pymc_model.row_likelihood import RowLikelihood
from bayes_linear.pymc_model.triangle import triangle_rows


def mode_rows(problem: Problem) -> Block:
    """The rows on which the textbook model's mode is sought: all of them, or their triangle."""
    if is_least_squares(problem) and not problem.latent:
        return triangle_rows(problem)
    return problem.require_rows("find_map()").load("find_map()")


@dataclass(frozen=True, eq=False)
class WhitenedDensity:
    problem: Problem
    gaussian: Approximation
    rows: Block
    rounding: float = 0.0  # r, in nats

    def point(self, z: Array) -> Point:
        gaussian, names = self.gaussian, self.problem.optimised_parameters
        scales = {
            name: gaussian.scales[name] * np.exp(gaussian.spreads[name] * z[k])
            for k, name in enumerate(names)
        }
        theta = gaussian.theta_at(z[len(names) :])
        bounds = self.problem.priors.bounds
        if bounds:  # which a point on one can overstep by rounding
            theta = bounds.clipped(theta)
        return Point(theta, self.problem.scales(**scales))

    def __call__(self, z: Array) -> tuple[float, Array]:
        """The log density, and its gradient in z."""
        problem, point = self.problem, self.point(z)
        density = textbook_density(problem)

        likelihood = density.likelihood(point, self.rows)
        if self.rounding and has_kinked_likelihood(problem):
            likelihood = self._with_rounded_rows(likelihood, point.scales["sigma"])
        log_prior, of_prior = density.prior(point)
        value = log_prior + likelihood.value
        gradient = of_prior + density.gradient(point, self.rows, likelihood)

        in_theta = gradient.theta
        if self.rounding:
            kink = problem.priors.kink  # x is kink·(θ − location), and 0 under a smooth prior
            change, slope = _round_off(
                kink * (point.theta - problem.priors.location), self.rounding
            )
            value += change.sum()
            in_theta = in_theta + kink * slope

        spreads = [self.gaussian.spreads[name] for name in problem.optimised_parameters]
        return value, np.append(gradient.log_scales * spreads, in_theta @ self.gaussian.L)

    def _with_rounded_rows(self, likelihood: RowLikelihood, sigma: float) -> RowLikelihood:
        """Here x = (y − η)/σ, whose derivatives are −1/σ in η, and −x in log σ."""
        weights = self.rows.weights
        x = (self.rows.y - likelihood.eta) / sigma
        change, slope = _round_off(x, self.rounding)
        return likelihood._replace(
            value=likelihood.value + float(weights @ change),
            score=likelihood.score - weights * slope / sigma,
            parameter_scores=likelihood.parameter_scores - weights @ (slope * x),
        )


def _round_off(x: Array, r: float) -> tuple[Array, Array]:
    """What must be added to −|x| to make −√(x² + r²), and its derivative in x."""
    smooth = np.hypot(x, r)
    return np.abs(x) - smooth, np.sign(x) - x / smooth
