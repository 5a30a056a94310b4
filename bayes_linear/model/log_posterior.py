"""The log posterior of a problem that has no latent terms, up to a constant.

Samplers work on points x = (θ, log s), where θ has the d coefficients and s the family's k
inferred parameters. With L the log likelihood, the density of x has the Jacobian of the logarithm:

    log p(x | y) = L(θ, s) + log p(θ) + Σⱼ [log p(sⱼ) + log sⱼ].

A mode is reported for the density of (θ, s) itself, which lacks the last term.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.likelihood import Likelihood, likelihood_of
from bayes_linear.model.problem import Problem, Scales


@dataclass(frozen=True, eq=False)
class LogPosterior:
    """θ is (S, d) for S points, and each scale is then a number or (S,)."""

    problem: Problem

    @cached_property
    def likelihood(self) -> Likelihood:
        return likelihood_of(self.problem)

    def unpack(self, x: Array) -> tuple[Array, dict[str, Any]]:
        """θ and all the family's parameters, from points (S, d + k)."""
        problem = self.problem
        values = np.exp(x.T[problem.d :])
        inferred = dict(zip(problem.inferred_parameters, values, strict=True))
        return x[:, : problem.d], problem.scales(**inferred)

    def value(self, theta: Array, scales: Scales) -> Array:
        """log p(x | y), (S,). It is −∞ outside any bounds of the priors."""
        return self.likelihood.value(theta, scales) + self.log_prior(theta, scales)

    def value_and_gradient(self, x: Array) -> tuple[Array, Array]:
        """log p(x | y) up to a constant, (S,), and its gradient, (S, d + k), in one pass."""
        theta, scales = self.unpack(x)
        value, gradient = self.likelihood.value_and_gradient(theta, scales)
        in_theta = -self.problem.priors.subgradient(theta)
        names = self.problem.inferred_parameters
        in_scales = [self.prior_score(name, scales[name]) for name in names]
        of_priors = np.column_stack([in_theta, *in_scales])
        return value + self.log_prior(theta, scales), gradient + of_priors

    def without_jacobian(self, theta: Array, scales: Scales) -> Any:
        """The logarithm of likelihood × prior, which is what a mode maximises. θ may be (d,)."""
        optimised = self.problem.optimised_parameters
        of_scales = sum(prior.log_density(scales[name]) for name, prior in optimised.items())
        of_theta = self.problem.priors.log_density(theta)
        return self.likelihood.value(theta, scales) + of_theta + of_scales

    def log_prior(self, theta: Array, scales: Scales) -> Array:
        """log p(x), (S,), with the Jacobian."""
        priors = self.problem.priors
        total = priors.log_density(theta)
        total += sum(
            prior.log_density(scales[name]) + np.log(scales[name])
            for name, prior in self.problem.inferred_parameters.items()
        )
        inside = priors.bounds.inside(theta) if priors.bounds else True
        return np.where(inside, total, -np.inf)

    def prior_score(self, name: str, value: Any) -> Any:
        """The derivative of log p(x) in the logarithm of one parameter, which has this `value`."""
        return 1 - value * self.problem.inferred_parameters[name].gradient(value)
