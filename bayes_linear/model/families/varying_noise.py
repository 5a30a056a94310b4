"""Linear regression in which the noise's scale has a formula of its own: y = μ + σ·ε.

The outputs of η are μ, with the identity link, and log σ. With e = (y − μ)/σ, the noise's density
f, and its weight w(e) = −(log f)′(e)/e,

    ℓ = log f(e) − log σ,    dℓ/dμ = w(e)·e/σ,    dℓ/d(log σ) = w(e)·e² − 1.

In the methods, `shape` is any parameters of the noise itself, which is ν for Student's.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.model.families.base import Family, ResponseSummary
from bayes_linear.model.families.linear import HELD_NU, Linear
from bayes_linear.model.families.links import LARGEST_LOG
from bayes_linear.model.families.noise import Noise
from bayes_linear.model.families.outputs import Output, Sizes
from bayes_linear.model.priors import ScalePrior

SIDE = "log_sigma"
_FURTHEST = LARGEST_LOG / 2  # of log σ, so that σ² and its inverse cannot overflow


def _defaults(response: ResponseSummary) -> Sizes:
    """log σ is about that of the response's sd. One sd of a column may change σ by a factor e."""
    return Sizes(centre=math.log(response.sd or response.spread()), sd=2.5, reach=1.0, effect=1.0)


@dataclass(frozen=True)
class VaryingNoise(Family):
    errors: Noise

    name = "varying_noise"
    title = "linear"
    mean_is_eta = True
    units = ""
    convex = False
    infers_dispersion = True
    parameter_starts = {"nu": 10.0}
    outputs = Output(), Output(f"{SIDE}: ", SIDE, auxiliary=True, defaults=_defaults)
    advice = Linear.advice | {
        "residual spread trend": "Add to the formula in sigma=, or transform the response.",
    }
    notes = {
        "": "The rows log_sigma are coefficients of the logarithm of the noise's scale.",
        "nu": Linear.notes["nu"],
    }

    def __post_init__(self) -> None:
        if self.errors.kinked:
            raise InputError("A formula in sigma= needs Gaussian or Student noise.")

    def __str__(self) -> str:
        return str(self.errors).replace("sigma", f"exp({SIDE})")

    @property
    def parameters(self) -> dict[str, float | ScalePrior]:
        return self.errors.parameters

    @property
    def held_parameters(self) -> dict[str, float]:
        return {"nu": HELD_NU} if isinstance(self.parameters.get("nu"), ScalePrior) else {}

    def location_scale(self, eta: Any, **_: Any) -> tuple[Any, Any, Noise]:
        return eta[0], np.exp(_limited(eta[1])), self.errors

    def log_likelihood(self, y: Any, eta: Any, **shape: Any) -> Any:
        log_sigma = _limited(eta[1])
        return self.errors.log_density((y - eta[0]) * np.exp(-log_sigma), **shape) - log_sigma

    def score(self, y: Any, eta: Any, **shape: Any) -> Any:
        inverse_sigma = np.exp(-_limited(eta[1]))
        e = (y - eta[0]) * inverse_sigma
        pull = self.errors.weight(e, **shape) * e
        return np.array([pull * inverse_sigma, pull * e - 1])

    def derivatives(self, y: Any, eta: Any, **shape: Any) -> tuple[Any, Any]:
        """The weights are Fisher's, since the curvature itself need not be positive."""
        weight = np.zeros((2, *eta.shape))
        weight[0, 0] = self.errors.information(**shape) * np.exp(-2 * _limited(eta[1]))
        weight[1, 1] = self.errors.scale_information(**shape)
        return self.score(y, eta, **shape), weight

    def exact_eta(self, y: Array) -> Array:
        return y

    def mean(self, eta: Any, **_: Any) -> Any:
        return eta[0]

    def mean_slope(self, eta: Any, **_: Any) -> Any:
        return np.array([np.ones_like(eta[0]), np.zeros_like(eta[1])])

    def variance(self, eta: Any, **shape: Any) -> Any:
        return np.exp(2 * _limited(eta[1])) * self.errors.variance(**shape)

    def draw(self, rng: np.random.Generator, eta: Any, **shape: Any) -> Any:
        mu, sigma, _ = self.location_scale(eta)
        return mu + sigma * self.errors.draw(rng, mu.shape, **shape)

    def quantiles(self, p: list[float], eta: Array, **shape: Any) -> Array:
        mu, sigma, _ = self.location_scale(eta)
        return np.quantile(mu + sigma * self.errors.spread_out(mu.shape[1], **shape), p, axis=1)

    def pymc(self, eta: Any, **shape: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return self.errors.pymc(eta[0], pm.math.exp(eta[1]), **shape)

    def prior_scale(self, response: ResponseSummary) -> float:
        return response.spread()

    def prior_location(self, response: ResponseSummary) -> float:
        return response.mean

    def start(self, response: ResponseSummary) -> Array:
        return np.array([response.mean, _defaults(response).centre])

    def pseudo_sd(self, response: ResponseSummary) -> float:
        return response.spread()


def _limited(log_sigma: Any) -> Any:
    return np.clip(log_sigma, -_FURTHEST, _FURTHEST)
