"""Quantile regression (Koenker and Bassett 1978): η is the value that a share q of y lies below.

The likelihood is a working one, the asymmetric Laplace's. With e = (y − η)/σ and a tilt t = 2q − 1,

    f(e) = (1 − t²)/2 · exp(−|e| − t·e).

Its mode minimises Σ r·(q − [r < 0]) over the residuals r, whatever their real distribution. Its
spread is not to be trusted, and `posterior/sandwich.py` replaces it (Yang, Wang and He 2016).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arguments import require_number
from bayes_linear.errors import InputError, warn
from bayes_linear.model.families.base import ResponseSummary
from bayes_linear.model.families.linear import Linear
from bayes_linear.model.families.noise import GaussianNoise, LaplaceNoise, Noise

# Of the rows expected beyond the quantile. With fewer its intervals cover too seldom.
_FEWEST_BEYOND = 5


@dataclass(frozen=True)
class TiltedLaplace(LaplaceNoise):
    q: float

    name = "tilted_laplace"

    def __post_init__(self) -> None:
        object.__setattr__(self, "q", require_number("quantile", self.q))
        if not 0 < self.q < 1:
            raise InputError(f"quantile must be between 0 and 1, as 0.9 is, and not {self.q:g}.")

    def __str__(self) -> str:
        return f"AsymmetricLaplace(mu, sigma, q={self.q:g})"

    @property
    def tilt(self) -> float:
        return 2 * self.q - 1

    def log_density(self, e: Any) -> Any:
        return np.log((1 - self.tilt**2) / 2) - np.abs(e) - self.tilt * e

    def weight(self, e: Any) -> Any:
        return (1 + self.tilt * np.sign(e)) * super().weight(e)

    def information(self) -> Any:
        return 1 - self.tilt**2

    def variance(self) -> Any:
        return (1 + self.tilt) ** -2 + (1 - self.tilt) ** -2

    def quantile(self, p: Any) -> Any:
        below = np.log(p / self.q) / (1 - self.tilt)
        return np.where(p < self.q, below, -np.log((1 - p) / (1 - self.q)) / (1 + self.tilt))

    def pymc(self, eta: Any, sigma: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        rate = np.sqrt(1 - self.tilt**2) / sigma
        return pm.AsymmetricLaplace, {"q": np.float64(self.q), "mu": eta, "b": rate}


@dataclass(frozen=True)
class Quantile(Linear):
    """Its "mean" is the quantile, which is all that it says of the response."""

    errors: TiltedLaplace

    name = "quantile"
    checks = ("quantile",)
    advice = {}

    @property
    def title(self) -> str:
        return f"{self.errors.q:g} quantile"

    @property
    def units(self) -> str:
        return self.title

    @property
    def notes(self) -> dict[str, str]:
        return {"sigma": "The row sigma is only the scale of the working likelihood."}

    @property
    def estimand(self) -> str:
        return self.title

    @property
    def share_below(self) -> float:
        return self.errors.q

    @property
    def power(self) -> float:
        """To which the likelihood is raised, so that its spread is right under normal noise.

        That is the ratio of its curvature to its scores' variance. The correction then has little
        to do, and the priors and any smooths' penalties get about their due weight.
        """
        q = self.errors.q
        return float(np.exp(-(special.ndtri(q) ** 2)) / (2 * np.pi) / (q * (1 - q)))

    def location_scale(self, eta: Any, sigma: Any, **_: Any) -> tuple[Any, Any, Noise]:
        """With no noise, since a quantile of a transform is the transform of the quantile."""
        return eta, 0 * sigma, GaussianNoise()

    def vet(self, response: ResponseSummary) -> None:
        q = self.errors.q
        beyond = response.n / self.power * min(q, 1 - q)
        if beyond < _FEWEST_BEYOND:
            warn(
                f"Only about {beyond:.1f} rows lie beyond the {q:g} quantile, which is too few to "
                "place it, so its intervals may be too narrow. Ask for one nearer the middle."
            )
