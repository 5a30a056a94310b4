"""Linear regression: y = η + σ·ε, with the identity link and any of the noises in `noise.py`.

With e = (y − η)/σ, the noise's density f, and its weight w(e) = −(log f)′(e)/e,

    ℓ = log f(e) − log σ,    dℓ/dη = w(e)·(y − η)/σ².

So w(e)/σ² is the row's weight in iteratively reweighted least squares. In the methods, `shape` is
any parameters of the noise itself, which is ν for Student's.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayes_linear.model.families.base import Family, ResponseSummary
from bayes_linear.model.families.noise import Noise
from bayes_linear.model.priors import Exponential, ScalePrior

# With ν and σ both free the density is unbounded, so modes are found at this ν. It is the usual
# choice for robust regression (Lange, Little and Taylor 1989).
HELD_NU = 4.0
_SKEWED = "Try bl.gamma for positive amounts such as costs, or bl.beta for shares."
_BOUNDED = (
    "For a floor pass censored=. For amounts that cannot be negative try bl.gamma, with hurdle= "
    "if some are 0."
)


@dataclass(frozen=True)
class Linear(Family):
    errors: Noise
    sigma: Any = None  # a number, a prior, or None until the default is known

    name = "linear"
    title = "linear"
    mean_is_eta = True
    noise_parameter = "sigma"
    units = ""
    parameter_starts = {"nu": 10.0}
    advice = {
        "minimum": _BOUNDED,
        "maximum, lower": "For a ceiling pass censored=, and for shares below 1 try bl.beta.",
        "residual skewness": _SKEWED,
        "residual skewness, lower": f"{_SKEWED} Fit it to the column itself, not its logarithm.",
        "residual kurtosis": 'Try noise="student", or look for wrong values.',
        "residual spread trend": 'Let the noise vary, with sigma="~ x", or transform the response.',
    }
    notes = {
        "sigma": "The row sigma is the scale of the noise.",
        "nu": "The smaller nu is, the more often the noise is extreme.",
    }
    default_priors = {"sigma": None}

    def __str__(self) -> str:
        return str(self.errors)

    @property
    def noise(self) -> Noise:
        return self.errors

    @property
    def convex(self) -> bool:
        return self.errors.convex

    @property
    def parameters(self) -> dict[str, float | ScalePrior]:
        return {"sigma": self.sigma} | self.errors.parameters

    @property
    def held_parameters(self) -> dict[str, float]:
        return {"nu": HELD_NU} if isinstance(self.parameters.get("nu"), ScalePrior) else {}

    def log_likelihood(self, y: Any, eta: Any, sigma: Any, **shape: Any) -> Any:
        return self.errors.log_density((y - eta) / sigma, **shape) - np.log(sigma)

    def derivatives(self, y: Any, eta: Any, sigma: Any, **shape: Any) -> tuple[Any, Any]:
        weight = self.errors.weight((y - eta) / sigma, **shape) / sigma**2
        return weight * (y - eta), weight

    def information(self, y: Any, eta: Any, sigma: Any, **shape: Any) -> Any:
        return self.errors.information(**shape) / sigma**2 * np.ones_like(eta)

    def parameter_score(self, name: str, y: Any, eta: Any, **given: Any) -> Any:
        if name != "sigma":
            return super().parameter_score(name, y, eta, **given)
        return self.derivatives(y, eta, **given)[0] * (y - eta) - 1

    def mean(self, eta: Any, **_: Any) -> Any:
        return eta

    def mean_slope(self, eta: Any, **_: Any) -> Any:
        return np.ones_like(eta)

    def variance(self, eta: Any, sigma: Any, **shape: Any) -> Any:
        return sigma**2 * self.errors.variance(**shape)

    def draw(self, rng: np.random.Generator, eta: Any, sigma: Any, **shape: Any) -> Any:
        return eta + sigma * self.errors.draw(rng, np.shape(eta), **shape)

    def pymc(self, eta: Any, sigma: Any, **shape: Any) -> tuple[Any, dict[str, Any]]:
        return self.errors.pymc(eta, sigma, **shape)

    def location_scale(self, eta: Any, sigma: Any, **_: Any) -> tuple[Any, Any, Noise]:
        return eta, sigma, self.errors

    def with_defaults(self, response: ResponseSummary) -> Self:
        if self.sigma is not None:
            return self
        # Without an intercept the slopes' priors reach from zero to the response, but its noise
        # is still no larger than its spread about its own mean.
        spread = response.spread()
        return replace(self, sigma=Exponential(1 / (response.sd if response.n > 1 else spread)))

    def prior_scale(self, response: ResponseSummary) -> float:
        """Rows that happen to agree closely say no more than a noise that is known allows."""
        return max(response.spread(), self.known_noise(response))

    def known_noise(self, response: ResponseSummary) -> float:
        return self.sigma if isinstance(self.sigma, float) else 0.0

    def prior_location(self, response: ResponseSummary) -> float:
        return response.mean
