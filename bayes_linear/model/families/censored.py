"""Tobin's (1958) model: η + σ·ε with Gaussian ε, which is seen only between two limits.

With z = (y − η)/σ, and φ and Φ the normal density and distribution function,

    ℓ = log φ(z) − log σ    between the limits,
    ℓ = log Φ(−z)           at the upper one,
    ℓ = log Φ(z)            at the lower one.

So a row at the lower limit is one at the upper limit with the sign of z turned.
"""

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
    """1 at the upper limit, −1 at the lower, and 0 between them."""
    return np.where(y >= upper, 1.0, 0.0) - np.where(y <= lower, 1.0, 0.0)


class _Limited(Support):
    def known_faults(self, known: Mapping[str, Array]) -> Iterator[ColumnFault]:
        if known:
            role = "lower" if "lower" in known else "upper"
            bad = known.get("lower", -np.inf) >= known.get("upper", np.inf)
            yield role, f"The {role} limit", bad, "The lower limit must be below the upper one"

    def read(self, y: Array, rounding: tuple[float, ...] | None = None, **known: Array) -> Array:
        lower = known.get("lower", -np.inf)
        upper = known.get("upper", np.inf)
        below, above = rounding or (0.0, 0.0)
        return np.where(y - lower <= below, lower, np.where(upper - y <= above, upper, y))

    def sides(self, y: Array, **known: Array) -> Array:
        return _sides(y, **known)

    def limits(self, rng: np.random.Generator, y: Array, weights: Array, **known: Array) -> Array:
        none = np.full(len(y), np.inf)
        return np.array([known.get("lower", -none), known.get("upper", none)])


@dataclass(frozen=True)
class Censored(Family):
    """The mean, the variance and a draw are of the response before the limits."""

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
        seen, _ = _seen(y, limits)
        return self.score(y, eta, sigma=sigma, **limits) * (y - eta) - seen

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
        """The rows at the lower limit, between the limits, and at the upper one."""
        sides = _sides(y, **limits)
        return [(sides == side).astype(float) for side in (-1, 0, 1)]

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
        _, sd = _uncensored(response)
        return max(sd, self.sigma) if isinstance(self.sigma, float) else sd

    def prior_location(self, response: ResponseSummary) -> float:
        return _uncensored(response)[0]

    def start(self, response: ResponseSummary) -> float:
        return response.mean


def _uncensored(response: ResponseSummary) -> tuple[float, float]:
    """The mean and sd of a normal that would have the rows' own, once as much of it is censored.

    All the censoring is taken to be in one tail. If a share p is seen, the limit is c = Φ⁻¹(p) sds
    from the mean. Measured from the limit, the rows are then max(c + z, 0) for standard normal z,
    which has the mean m = c·p + φ(c) and the mean square c·m + p.
    """
    below, seen, above = response.totals
    p = min(seen / response.n, 1 - 1e-9)  # so that c is finite
    c = special.ndtri(p)
    m = c * p + np.exp(-c * c / 2) / np.sqrt(2 * np.pi)
    sd = response.spread() / np.sqrt(c * m + p - m**2)
    balance = (below - above) / (below + above or 1)  # 1 for a floor, and −1 for a ceiling
    return response.mean + balance * (c - m) * sd, sd


def _seen(y: Any, limits: dict[str, Any]) -> tuple[Any, Any]:
    """1 for a row between the limits, and else 0; and the sign that z is given."""
    sides = _sides(y, **limits)
    return np.where(sides == 0, 1.0, 0.0), np.where(sides < 0, -1.0, 1.0)
