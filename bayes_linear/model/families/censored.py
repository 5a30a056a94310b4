"""y = η + σ·ε with Gaussian ε, of which a row at a limit says only that it is there or beyond."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.support import ColumnFault, Support
from bayes_linear.model.families.base import Family, ResponseSummary
from bayes_linear.model.families.linear import Linear
from bayes_linear.model.families.noise import GaussianNoise, Noise
from bayes_linear.model.families.tails import NormalTail
from bayes_linear.model.priors import Exponential

_TAIL = NormalTail()


def _sides(y: Any, lower: Any = -np.inf, upper: Any = np.inf) -> Any:
    return 1.0 * (y >= upper) - 1.0 * (y <= lower)


class _Limited(Support):
    def known_faults(self, known: Mapping[str, Array]) -> Iterator[ColumnFault]:
        if known:
            role = "lower" if "lower" in known else "upper"
            bad = known.get("lower", -np.inf) >= known.get("upper", np.inf)
            yield role, f"The {role} limit", bad, "The lower limit must be below the upper one"

    def read(self, y: Array, rounding: tuple[float, ...] | None = None, **known: Array) -> Array:
        lower, upper = known.get("lower", -np.inf), known.get("upper", np.inf)
        below, above = rounding or (0.0, 0.0)
        return np.where(y - lower <= below, lower, np.where(upper - y <= above, upper, y))

    def sides(self, y: Array, **known: Array) -> Array:
        return _sides(y, **known)

    def limits(self, rng: np.random.Generator, y: Array, weights: Array, **known: Array) -> Array:
        return np.array([known.get("lower", 0 * y - np.inf), known.get("upper", 0 * y + np.inf)])


@dataclass(frozen=True)
class Censored(Family):
    """Tobin's model. The mean, the variance and a draw are of the response before the limits."""

    sigma: Any = None  # a number, a prior, or None until the default is known

    name = "censored"
    title = "censored linear"
    mean_is_eta = True
    noise_parameter = "sigma"
    units = ""
    support = _Limited(censored_by=("lower", "upper"))
    checks = ("limits",)
    notes = {"": "That is the response before the limits.", "sigma": Linear.notes["sigma"]}
    advice = dict.fromkeys(
        ("share at the lower limit", "share at the lower limit, lower", "maximum"),
        "If other things decide whether a row is at the limit, try bl.gamma with hurdle=.",
    )
    default_priors = {"sigma": None}

    def __str__(self) -> str:
        return "Censored(Normal(mu, sigma))"

    def log_likelihood(self, y: Any, eta: Any, sigma: Any, **limits: Any) -> Any:
        seen, sign = _seen(y, limits)
        return _TAIL.log_likelihood(seen, (y - eta) * sign / sigma) - seen * np.log(sigma)

    def derivatives(self, y: Any, eta: Any, sigma: Any, **limits: Any) -> tuple[Any, Any]:
        seen, sign = _seen(y, limits)
        score, weight = _TAIL.derivatives(seen, (y - eta) * sign / sigma)
        return -sign * score / sigma, weight / sigma**2

    def parameter_score(self, name: str, y: Any, eta: Any, sigma: Any, **limits: Any) -> Any:
        return self.score(y, eta, sigma=sigma, **limits) * (y - eta) - _seen(y, limits)[0]

    def escape(self, y: Array, **limits: Any) -> Array:
        return _sides(y, **limits)

    @property
    def infers_dispersion(self) -> bool:
        return not isinstance(self.sigma, float)

    def exact_eta(self, y: Array) -> Array:
        return y

    def mean(self, eta: Any, **_: Any) -> Any:
        return eta

    def mean_slope(self, eta: Any, **_: Any) -> Any:
        return np.ones_like(eta)

    def variance(self, eta: Any, sigma: Any, **_: Any) -> Any:
        return sigma**2 * np.ones_like(eta)

    def draw(self, rng: np.random.Generator, eta: Any, sigma: Any, **_: Any) -> Any:
        return rng.normal(eta, sigma)

    def location_scale(self, eta: Any, sigma: Any, **_: Any) -> tuple[Any, Any, Noise]:
        return eta, sigma, GaussianNoise()

    def pymc(self, eta: Any, sigma: Any, **limits: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        def variable(name: str, dist: Any, **arguments: Any) -> Any:
            return pm.Censored(name, dist, **arguments)

        variable.dist = pm.Censored.dist  # type: ignore[attr-defined]
        return variable, {"dist": pm.Normal.dist(eta, sigma), "lower": None, "upper": None} | limits

    def totals(self, y: Array, offset: Array, **limits: Array) -> list[Array]:
        return [1.0 * (_sides(y, **limits) == side) for side in (-1, 0, 1)]

    def vet(self, response: ResponseSummary) -> None:
        if not response.totals[1]:
            raise InputError(
                "Every row is censored: it is at or beyond a limit. Check censored=, which is in "
                "the units of the response as the formula has it."
            )

    def facts(self, response: ResponseSummary) -> list[str]:
        below, _, above = response.totals
        return [f"{below:,.0f} rows are at the lower limit, and {above:,.0f} at the upper"]

    def with_defaults(self, response: ResponseSummary) -> Self:
        if self.sigma is not None:
            return self
        return replace(self, sigma=Exponential(1 / self.prior_scale(response)))

    def prior_scale(self, response: ResponseSummary) -> float:
        return max(_uncensored(response)[1], self.sigma if isinstance(self.sigma, float) else 0.0)

    def prior_location(self, response: ResponseSummary) -> float:
        return _uncensored(response)[0]

    def start(self, response: ResponseSummary) -> float:
        return response.mean


def _uncensored(response: ResponseSummary) -> tuple[float, float]:
    """The mean and sd of a normal that has the rows' own, once as much of one tail is censored."""
    below, seen, above = response.totals
    p = min(seen / response.n, 1 - 1e-9)
    c = special.ndtri(p)
    mean = c * p + np.exp(-c * c / 2) / np.sqrt(2 * np.pi)  # of max(c + z, 0)
    sd = response.spread() / np.sqrt(c * mean + p - mean**2)
    return response.mean + (below - above) / (below + above or 1) * (c - mean) * sd, sd


def _seen(y: Any, limits: dict[str, Any]) -> tuple[Any, Any]:
    """1 for a row within the limits; and the sign that turns a censored one's tail to the right."""
    side = _sides(y, **limits)
    return 1 - side * side, 1 + side - side * side
