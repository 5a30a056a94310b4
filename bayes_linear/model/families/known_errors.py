"""Estimates that come with their standard errors, as in a meta-analysis: y ~ Normal(η, se).

The link is the identity. It is a linear model whose σ is 1 in units of each row's own `se`, so the
rows reduce to a QR triangle with the weights 1/se².
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.support import MEASURED
from bayes_linear.model.families.base import ResponseSummary
from bayes_linear.model.families.linear import Linear
from bayes_linear.model.families.noise import GaussianNoise, Noise


@dataclass(frozen=True)
class KnownErrors(Linear):
    errors: Noise = field(default_factory=GaussianNoise)
    sigma: Any = 1.0

    name = "known_errors"
    support = MEASURED
    checks = ("shape", "errors")
    advice = dict.fromkeys(
        ("dispersion", "sd"),
        "The estimates differ by more than their standard errors allow. Give each an effect of "
        "its own, as with (1 | study).",
    )

    def log_likelihood(self, y: Any, eta: Any, sigma: Any, se: Any) -> Any:
        return super().log_likelihood(y, eta, sigma * se)

    def derivatives(self, y: Any, eta: Any, sigma: Any, se: Any) -> tuple[Any, Any]:
        return super().derivatives(y, eta, sigma * se)

    def information(self, y: Any, eta: Any, sigma: Any, se: Any) -> Any:
        return super().information(y, eta, sigma * se)

    def variance(self, eta: Any, sigma: Any, se: Any = 1.0) -> Any:
        return super().variance(eta, sigma * se) * np.ones_like(eta)

    def draw(self, rng: np.random.Generator, eta: Any, sigma: Any, se: Any) -> Any:
        return super().draw(rng, eta, sigma * se)

    def pymc(self, eta: Any, sigma: Any, se: Any) -> tuple[Any, dict[str, Any]]:
        return super().pymc(eta, sigma * se)

    def location_scale(self, eta: Any, sigma: Any, se: Any = 0.0) -> tuple[Any, Any, Noise]:
        """An error of measurement is no part of the mean, which is given no `se`."""
        return eta, sigma * se, self.errors

    def totals(self, y: Array, offset: Array, se: Array) -> list[Array]:
        """log se, and the precision."""
        return [np.log(se), se**-2]

    def gaussian_constant(self, totals: Array) -> float:
        return -float(totals[0])

    def known_noise(self, response: ResponseSummary) -> float:
        """The geometric mean, which one very imprecise row does not inflate."""
        return float(np.exp(response.totals[0] / response.n))

    def pseudo_sd(self, response: ResponseSummary) -> float:
        """That of a row with the mean precision."""
        return float(np.sqrt(response.n / response.totals[1]))
