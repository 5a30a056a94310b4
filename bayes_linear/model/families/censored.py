"""η + σ·ε with Gaussian ε, of which some rows show only an interval that holds it.

The interval may be all that lies beyond a limit, as in Tobin's (1958) model, or a bracket with two
ends. Let z₁ be the standard score of the end that is nearer to η, with its sign turned so that the
interval lies above it, and z₂ that of the other. With φ the normal density and S its upper tail,

    ℓ = log φ(z₁) − log σ                for an exact value,
    ℓ = log S(z₁)                        for an interval with an open end,
    ℓ = log S(z₁) + log(1 − exp(−V))     for a bracket, where V = log S(z₁) − log S(z₂).
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.support import ColumnFault, Support
from bayes_linear.model.families.base import Family, ResponseSummary, custom
from bayes_linear.model.families.linear import Linear
from bayes_linear.model.families.noise import GaussianNoise, Noise
from bayes_linear.model.families.tails import NormalTail, log_chance_within, slopes_of_chance_within
from bayes_linear.model.priors import Exponential

_TAIL = NormalTail()


class _Limited(Support):
    def known_faults(self, known: Mapping[str, Array]) -> Iterator[ColumnFault]:
        if known:
            role = "lower" if "lower" in known else "upper"
            bad = known.get("lower", -np.inf) >= known.get("upper", np.inf)
            yield role, f"The {role} limit", bad, "The lower limit must be below the upper one"

    def read(
        self, y: Array, rounding: tuple[float, ...] | None = None, **known: Array
    ) -> tuple[Array, dict[str, Array]]:
        lower = known.get("lower", -np.inf)
        upper = known.get("upper", np.inf)
        below, above = rounding or (0.0, 0.0)
        return np.where(y - lower <= below, lower, np.where(upper - y <= above, upper, y)), known

    def ends(self, y: Array, **known: Any) -> tuple[Array, Array]:
        at_lower = y <= known.get("lower", -np.inf)
        at_upper = y >= known.get("upper", np.inf)
        return np.where(at_lower, -np.inf, y), np.where(at_upper, np.inf, y)

    def limits(self, rng: np.random.Generator, y: Array, weights: Array, **known: Array) -> Array:
        none = np.full(len(y), np.inf)
        return np.array([known.get("lower", -none), known.get("upper", none)])


class _Bracketed(Support):
    """Once read, a row has its `low` and `high` ends, and y is their middle or the finite one."""

    def read(
        self, y: Array, rounding: tuple[float, ...] | None = None, **known: Array
    ) -> tuple[Array, dict[str, Array]]:
        low, high = y, known["upper"]
        finite_low = np.where(np.isinf(low), high, low)
        finite_high = np.where(np.isinf(high), low, high)
        return finite_low + (finite_high - finite_low) / 2, {"low": low, "high": high}

    def ends(self, y: Array, **known: Any) -> tuple[Array, Array]:
        return known["low"], known["high"]


_LIMITED = _Limited(censored_by=("lower", "upper"))
_BRACKETED = _Bracketed(censored_by=("upper",), ended_by="upper")


class _Scores(NamedTuple):
    """Of some rows. Where a row has no bracket, z₂ is merely above z₁."""

    is_exact: Any
    has_bracket: Any  # None if no row can have one
    z1: Any
    z2: Any


@dataclass(frozen=True)
class Censored(Family):
    """The mean, the variance and a draw are of the response itself, before any censoring."""

    sigma: Any = None  # a number, a prior, or None until the default is known
    bracketed: bool = False  # whether each row has two ends, in place of a value and its limits

    name = "censored"
    title = "censored linear"
    mean_is_eta = True
    noise_parameter = "sigma"
    units = ""
    notes = {"": "That is the response before the limits.", "sigma": Linear.notes["sigma"]}
    advice = dict.fromkeys(
        ("share at the lower limit", "share at the lower limit, lower", "maximum"),
        "If other things decide whether a row is at the limit, try bl.gamma with hurdle=.",
    )
    default_priors = {"sigma": None}

    def __str__(self) -> str:
        return "Censored(Normal(mu, sigma))"

    @property
    def support(self) -> Support:
        return _BRACKETED if self.bracketed else _LIMITED

    @property
    def checks(self) -> tuple[str, ...]:
        return ("shape",) if self.bracketed else ("limits",)

    def _standardised(self, y: Any, eta: Any, sigma: Any, known: dict[str, Any]) -> _Scores:
        low, high = self.support.ends(y, **known)
        z1 = np.maximum(low - eta, eta - high) / sigma
        if not self.bracketed:
            return _Scores(low == high, None, z1, None)
        has_bracket = (low < high) & np.isfinite(high - low)
        z2 = z1 + np.where(has_bracket, (high - low) / sigma, 1)
        return _Scores(low == high, has_bracket, z1, z2)

    def log_likelihood(self, y: Any, eta: Any, sigma: Any, **known: Any) -> Any:
        is_exact, has_bracket, z1, z2 = self._standardised(y, eta, sigma, known)
        beyond = _TAIL.log_likelihood(is_exact, z1)
        total = beyond - is_exact * np.log(sigma)
        if has_bracket is not None:
            total += has_bracket * log_chance_within(_rise(beyond, z2, has_bracket))
        return total

    def _in_z(self, scores: _Scores) -> tuple[Any, Any, Any]:
        """ℓ′ and −ℓ″ as both scores move together; and the derivative as both grow in ratio."""
        is_exact, has_bracket, z1, z2 = scores
        slope, weight = _TAIL.derivatives(is_exact, z1)
        if has_bracket is None:
            return slope, weight, slope * z1
        far_slope, far_weight = _TAIL.derivatives(0, z2)
        V = _rise(_TAIL.log_likelihood(0, z1), z2, has_bracket)
        first, second = (has_bracket * x for x in slopes_of_chance_within(V))
        dV = slope - far_slope
        weight = weight + first * (weight - far_weight) - second * dV**2
        stretch = slope * z1 + first * (slope * z1 - far_slope * z2)
        return slope + first * dV, np.maximum(weight, 0), stretch

    def derivatives(self, y: Any, eta: Any, sigma: Any, **known: Any) -> tuple[Any, Any]:
        low, high = self.support.ends(y, **known)
        slope, weight, _ = self._in_z(self._standardised(y, eta, sigma, known))
        return np.where(low - eta > eta - high, -slope, slope) / sigma, weight / sigma**2

    def scores(self, y: Any, eta: Any, sigma: Any, **known: Any) -> tuple[Any, dict[str, Any]]:
        low, high = self.support.ends(y, **known)
        scores = self._standardised(y, eta, sigma, known)
        slope, _, stretch = self._in_z(scores)
        in_eta = np.where(low - eta > eta - high, -slope, slope) / sigma
        return in_eta, {"sigma": -stretch - scores.is_exact}

    def parameter_score(self, name: str, y: Any, eta: Any, sigma: Any, **known: Any) -> Any:
        return self.scores(y, eta, sigma, **known)[1][name]

    def escape(self, y: Array, **known: Any) -> Array:
        low, high = self.support.ends(y, **known)
        return 1.0 * np.isinf(high) - np.isinf(low)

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

    def draw_within(
        self, rng: np.random.Generator, y: Any, eta: Any, sigma: Any, **known: Any
    ) -> Any:
        """A value in each row's bracket. Rows at a limit stay there, as their replicates do."""
        if not self.bracketed:
            return y
        low, high = self.support.ends(y, **known)
        z1 = np.maximum(low - eta, eta - high) / sigma
        H = -_TAIL.log_likelihood(0, z1)
        V = -_TAIL.log_likelihood(0, z1 + (high - low) / sigma) - H
        z = _TAIL.at_cumulative_hazard(H - np.log1p(rng.random(H.shape) * np.expm1(-V)))
        return (eta + sigma * np.where(low - eta > eta - high, z, -z)).clip(low, high)

    def location_scale(self, eta: Any, sigma: Any, **_: Any) -> tuple[Any, Any, Noise]:
        return eta, sigma, GaussianNoise()

    def pymc(self, eta: Any, sigma: Any, **limits: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        if self.bracketed:
            return custom(_pymc_bracket, _pymc_draw), {"mu": eta, "sigma": sigma} | limits

        def variable(name: str, dist: Any, **arguments: Any) -> Any:
            return pm.Censored(name, dist, **arguments)

        variable.dist = pm.Censored.dist  # type: ignore[attr-defined]
        return variable, {"dist": pm.Normal.dist(eta, sigma), "lower": None, "upper": None} | limits

    def totals(self, y: Array, offset: Array, **known: Array) -> list[Array]:
        """The rows that are open below, those with no open end, and those that are open above."""
        sides = self.escape(y, **known)
        return [(sides == side).astype(float) for side in (-1, 0, 1)]

    def vet(self, response: ResponseSummary) -> None:
        below, closed, above = response.totals
        if self.bracketed and not closed and not (below and above):
            raise InputError("Every row is open at the same end, so nothing bounds the response.")
        if not self.bracketed and not closed:
            raise InputError(
                "Every row is censored: it is at or beyond a limit. Check censored=, which is in "
                "the units of the response as the formula has it."
            )

    def facts(self, response: ResponseSummary) -> list[str]:
        below, _, above = response.totals
        if self.bracketed:
            return [f"{below:,.0f} rows have an open lower end, and {above:,.0f} an open upper one"]
        return [f"{below:,.0f} rows are at the lower limit, and {above:,.0f} at the upper"]

    def with_defaults(self, response: ResponseSummary) -> Self:
        if self.sigma is not None:
            return self
        return replace(self, sigma=Exponential(1 / self.prior_scale(response)))

    def prior_scale(self, response: ResponseSummary) -> float:
        _, sd = self._moments(response)
        return max(sd, self.sigma) if isinstance(self.sigma, float) else sd

    def prior_location(self, response: ResponseSummary) -> float:
        return self._moments(response)[0]

    def start(self, response: ResponseSummary) -> float:
        return response.mean

    def _moments(self, response: ResponseSummary) -> tuple[float, float]:
        """Roughly the mean and sd before censoring. The middles of brackets are near enough."""
        return (response.mean, response.spread()) if self.bracketed else _uncensored(response)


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


def _rise(log_S1: Any, z2: Any, has_bracket: Any) -> Any:
    """V, or 1 for a row with no bracket."""
    V = log_S1 - _TAIL.log_likelihood(0, z2)
    return np.where(has_bracket, np.maximum(V, np.finfo(V.dtype).eps), 1)


def _pymc_bracket(y: Any, mu: Any, sigma: Any, low: Any, high: Any) -> Any:
    """Every branch must be finite, or its derivative would spoil the one that is taken."""
    import pymc as pm

    where, normal = pm.math.where, pm.Normal.dist(mu, sigma)
    has_bracket = (low < high) & (high - low < np.inf)
    up_to_high = pm.logcdf(normal, where(has_bracket, high, mu + sigma))
    up_to_low = pm.logcdf(normal, where(has_bracket, low, mu))
    beyond = where(low > -np.inf, pm.logccdf(normal, y), pm.logcdf(normal, y))
    interval = where(has_bracket, pm.math.logdiffexp(up_to_high, up_to_low), beyond)
    return where(low < high, interval, pm.logp(normal, y))


def _pymc_draw(mu: Any, sigma: Any, low: Any, high: Any, rng: Any, size: Any) -> Any:
    return rng.normal(mu, sigma, size)
