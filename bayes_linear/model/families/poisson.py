"""Counts whose variance is their mean: y ~ Poisson(μ), with the log link μ = exp(η).

    ℓ = y·η − μ − log y!,    dℓ/dη = y − μ,    −d²ℓ/dη² = μ.

For a large count those three terms are huge and all but cancel. So ℓ is worked out as its greatest
value, at μ = y, plus the fall from there, which is minus half the deviance.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.model.families.counts import ADVICE_ON_ZEROS, LARGEST, Counts
from bayes_linear.model.families.links import LARGEST_LOG

_STIRLING = 1e4  # a count from which the series' next term, 1/(360·y³), is lost in rounding
_WIDER = "Try a negative binomial model."


@dataclass(frozen=True)
class Poisson(Counts):
    name = "poisson"
    title = "Poisson"
    advice = ADVICE_ON_ZEROS | {
        "dispersion": _WIDER,
        "maximum": _WIDER,
        "share of zeros": f"{_WIDER} {ADVICE_ON_ZEROS['share of zeros']}",
    }

    def __str__(self) -> str:
        return "Poisson(exp(mu))"

    def log_likelihood(self, y: Any, eta: Any) -> Any:
        size = np.maximum(y, 1)
        exact = y * np.log(size) - y - special.gammaln(y + 1)
        stirling = -np.log(2 * np.pi * size) / 2 - 1 / (12 * size)
        greatest = np.where(y > _STIRLING, stirling, exact)
        return self.log_likelihood_in_eta(y, eta) + greatest

    def log_likelihood_in_eta(self, y: Any, eta: Any) -> Any:
        """y·log(μ/y) − (μ − y). For a count of 0 that is −μ, which is all of ℓ."""
        size = np.maximum(y, 1)
        log_ratio = np.minimum(eta, LARGEST_LOG) - np.log(size)
        return y * log_ratio - size * np.expm1(log_ratio) - (size - y)

    def derivatives(self, y: Any, eta: Any) -> tuple[Any, Any]:
        mu = self.mean(eta)
        return y - mu, mu

    def third_derivative(self, y: Array, eta: Array, reach: Any) -> Any:
        return self.mean(eta + reach)

    def variance(self, eta: Any) -> Any:
        return self.mean(eta)

    def cdf(self, k: Any, mean: Any) -> Any:
        return special.gammaincc(k + 1, mean)

    def log_zero(self, eta: Any) -> Any:
        return -self.mean(eta)

    def draw(self, rng: np.random.Generator, eta: Any) -> Any:
        return 1.0 * rng.poisson(np.minimum(self.mean(eta), LARGEST))

    def draw_positive(self, rng: np.random.Generator, eta: Any) -> Any:
        """The log survival to t is −μ·t, and after t there are μ·(1 − t) events to expect."""
        remaining = self.mean(eta) + self.log_survival_to_first(rng, eta)
        return 1.0 + rng.poisson(np.clip(remaining, 0, LARGEST))

    def pymc(self, eta: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Poisson, {"mu": pm.math.exp(eta)}
