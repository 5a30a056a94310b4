"""Gaussian noise with few rows to spare, where the coefficients' spread depends on σ.

No constant matrix can whiten that funnel. So z is taken to be θ's standard score given σ, as it
would be under normal priors. In the basis of a `Spectrum`, θ = base + B·c, the cₖ are independent
given σ: the data say tₖ ~ N(sₖ·cₖ, σ²), and the prior says cₖ ~ N(0, 1). The data's share of the
precision of cₖ is rₖ = sₖ²/(sₖ² + σ²), or 1 under a flat prior, and

    cₖ = meanₖ + sdₖ·zₖ,    d meanₖ/d log σ = −2·(1 − rₖ)·meanₖ,    d sdₖ/d log σ = rₖ·sdₖ.

The Jacobian is Π sdₖ, so the derivative of its logarithm is Σ rₖ.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.conjugate.regression import Spectrum
from bayes_linear.inference.modes.approximation import Approximation
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import is_least_squares


class Coefficients(NamedTuple):
    """What a map from z to θ gives."""

    theta: Array
    log_jacobian: Any  # up to a constant
    # From a log density's gradient in θ to those in z and in the scales' logarithms, with the
    # Jacobian's.
    pullback: Callable[[Array], tuple[Array, Any]]


def has_funnel(problem: Problem) -> bool:
    """Whether σ is so uncertain that θ's spread changes with it, and `GivenSigma` can serve.

    From 3d + 50 rows σ is known to 10% or better, since its relative sd is 1/√(2(n − d)).
    """
    few_rows = problem.n < 3 * problem.d + 50
    inferred = bool(problem.inferred_parameters)
    return few_rows and inferred and is_least_squares(problem) and not problem.priors.bounds


class GivenSigma:
    def __init__(self, problem: Problem, gaussian: Approximation) -> None:
        self._spectrum = Spectrum.of(problem, gaussian.precision)

    def __call__(self, z: Array, log_sigma: Array) -> Coefficients:
        """z is (..., d), and log σ is (..., 1)."""
        spectrum = self._spectrum
        sigma = np.exp(log_sigma)
        mean, sd = spectrum.conditional(sigma)
        r = (spectrum.s * sd / sigma) ** 2

        def pullback(in_theta: Array) -> tuple[Array, Array]:
            in_c = in_theta @ spectrum.B
            c_slope = r * sd * z - 2 * (1 - r) * mean
            return in_c * sd, (in_c * c_slope + r).sum(axis=-1, keepdims=True)

        theta = spectrum.base + (mean + sd * z) @ spectrum.B.T
        return Coefficients(theta, np.log(sd).sum(axis=-1), pullback)
