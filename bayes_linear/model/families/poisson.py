"""Counts whose variance is their mean."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.model.families.counts import HIGHEST, LARGEST, ZEROS, Counts

_WIDER = "Try a negative binomial model."


@dataclass(frozen=True)
class Poisson(Counts):
    name = "poisson"
    title = "Poisson"
    advice = ZEROS | {
        "dispersion": _WIDER,
        "maximum": _WIDER,
        "share of zeros": f"{_WIDER} {ZEROS['share of zeros']}",
    }

    def __str__(self) -> str:
        return "Poisson(exp(mu))"

    def log_likelihood_in_eta(self, y: Any, eta: Any) -> Any:
        """Less its greatest value, so that counts of billions lose no digits."""
        size = np.maximum(y, 1)
        gap = np.minimum(eta, HIGHEST) - np.log(size)
        return y * gap - size * np.expm1(gap) - (size - y)

    def log_likelihood(self, y: Any, eta: Any) -> Any:
        size = np.maximum(y, 1)
        stirling = -np.log(2 * np.pi * size) / 2 - 1 / (12 * size)
        greatest = np.where(y > 1e4, stirling, y * np.log(size) - y - special.gammaln(y + 1))
        return self.log_likelihood_in_eta(y, eta) + greatest

    def derivatives(self, y: Any, eta: Any) -> tuple[Any, Any]:
        return y - (mean := self.mean(eta)), mean

    def third_derivative(self, y: Array, eta: Array, reach: Any) -> Any:
        return self.mean(eta + reach)

    def variance(self, eta: Any) -> Any:
        return self.mean(eta)

    def cdf(self, k: Any, mean: Any) -> Any:
        return special.gammaincc(k + 1, mean)

    def log_zero(self, eta: Any) -> Any:
        return -self.mean(eta)

    def draw_positive(self, rng: np.random.Generator, eta: Any) -> Any:
        left = self.mean(eta) + self.log_until_first(rng, eta)
        return 1.0 + rng.poisson(np.clip(left, 0, LARGEST))

    def draw(self, rng: np.random.Generator, eta: Any) -> Any:
        return 1.0 * rng.poisson(np.minimum(self.mean(eta), LARGEST))

    def pymc(self, eta: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Poisson, {"mu": pm.math.exp(eta)}
