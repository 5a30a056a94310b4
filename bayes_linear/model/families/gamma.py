"""Positive amounts: gamma regression, with the log link μ = exp(η) and the variance μ²/a.

With the shape a and the ratio r = y/μ,

    ℓ = a·(log r − r + 1) + a·(log a − 1) − log Γ(a) − log y,
    dℓ/dη = a·(r − 1),    −d²ℓ/dη² = a·r.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inputs.support import Fault, Support
from bayes_linear.model.families.base import LARGEST_FACTORIAL, Family, ResponseSummary
from bayes_linear.model.families.links import exp, log_rate
from bayes_linear.model.priors import InverseRootExponential


class _Amounts(Support):
    def faults(self, y: Array, **known: Array) -> Iterator[Fault]:
        yield y < 0, "An amount cannot be negative"
        yield y == 0, 'A gamma response is above 0. To model the zeros too, pass hurdle="~ 1"'


@dataclass(frozen=True)
class GammaFamily(Family):
    """It is not `Gamma`, which is a prior."""

    shape: Any = None  # a number, a prior, or None for the default

    name = "gamma"
    title = "gamma"
    units = "log mean"
    growth = 1.0
    checks = ("shape",)
    support = _Amounts(positive=True)
    notes = {"shape": "The sd of the response is its mean divided by the square root of shape."}
    advice = dict.fromkeys(
        ("residual skewness", "residual kurtosis", "maximum"),
        "The tail is heavier than a gamma's. Look for wrong values, or compare a linear model of "
        'the logarithm, whose answers scale="original" puts in these units.',
    )
    default_priors = {"shape": InverseRootExponential(1)}

    def __str__(self) -> str:
        return "Gamma(mean=exp(mu), shape)"

    def log_likelihood_in_eta(self, y: Any, eta: Any, shape: Any) -> Any:
        log_ratio = np.log(y) - eta
        return shape * (log_ratio + 1 - exp(log_ratio))

    def log_likelihood(self, y: Any, eta: Any, shape: Any) -> Any:
        constant = shape * (np.log(shape) - 1) - special.gammaln(shape)
        return self.log_likelihood_in_eta(y, eta, shape) + constant - np.log(y)

    def derivatives(self, y: Any, eta: Any, shape: Any) -> tuple[Any, Any]:
        weight = shape * y * exp(-eta)
        return weight - shape, weight

    def parameter_score(self, name: str, y: Any, eta: Any, shape: Any) -> Any:
        return self.log_likelihood_in_eta(y, eta, shape) + shape * (
            np.log(shape) - special.digamma(shape)
        )

    def mean(self, eta: Any, **_: Any) -> Any:
        return exp(eta)

    mean_slope = mean

    def variance(self, eta: Any, shape: Any) -> Any:
        return exp(eta) ** 2 / shape

    def draw(self, rng: np.random.Generator, eta: Any, shape: Any) -> Any:
        """A small shape gives draws that round to 0. They are kept just above it."""
        return np.maximum(rng.gamma(shape, exp(eta) / shape), 1e-300)

    def pymc(self, eta: Any, shape: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Gamma, {"alpha": shape, "beta": shape * pm.math.exp(-eta)}

    def pymc_rounds(self, y: Any, eta: Any, shape: Any) -> Any:
        return shape > LARGEST_FACTORIAL

    @property
    def infers_dispersion(self) -> bool:
        return not isinstance(self.shape, float)

    def exact_eta(self, y: Array) -> Array:
        return np.log(y)

    def totals(self, y: Array, offset: Array) -> list[Array]:
        """The amounts, and the exposures."""
        return [y, np.exp(offset)]

    def prior_location(self, response: ResponseSummary) -> float:
        return log_rate(*response.totals[:2])
