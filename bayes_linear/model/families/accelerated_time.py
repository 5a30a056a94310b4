"""Accelerated failure times: log y = η + σ·ε, so a coefficient is a log ratio of times.

ε is Gumbel for a Weibull time, normal for a log-normal one, and logistic for a log-logistic one.
Let z(t) = (log t − η)/σ, and let g(event, z) be the log density of ε at z for an event, and
log P(ε > z) for a censored row. Then

    ℓ = g(event, z(y)) − event·log(σ·y) − g(0, z(entry)),

where the last term is 0 for a row that was followed from time 0. As dz/dη = −1/σ and
dz/d(log σ) = −z, every derivative follows from g′ and g″.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.model.families.base import ResponseSummary, custom
from bayes_linear.model.families.links import exp, log_rate
from bayes_linear.model.families.survival import HORIZON, Survival, pymc_censored
from bayes_linear.model.families.tails import GumbelTail, LogisticTail, NormalTail, Tail
from bayes_linear.model.priors import Exponential

TAILS: dict[str, tuple[str, Tail]] = {
    "weibull": ("Weibull", GumbelTail()),
    "lognormal": ("log-normal", NormalTail()),
    "loglogistic": ("log-logistic", LogisticTail()),
}
_OTHER = 'Try another distribution=, or "flexible".'


class _InZ(NamedTuple):
    score: Any  # g′
    curvature: Any  # −g″
    stretch: Any  # z·g′


@dataclass(frozen=True)
class AcceleratedTime(Survival):
    distribution: str
    sigma: Any = None  # a number, a prior, or None for the default
    late: bool = False  # whether rows have an entry

    name = "accelerated_time"
    units = "log time"
    growth = 1.0
    notes = {"sigma": "The row sigma is the scale of the logarithm of time."}
    advice = {"survival": _OTHER, "survival, lower": _OTHER}
    default_priors = {"sigma": Exponential(1)}

    def __str__(self) -> str:
        return f"{self._name.title().replace('-', '')}(mu, sigma)"

    @property
    def _name(self) -> str:
        return TAILS[self.distribution][0]

    @property
    def _tail(self) -> Tail:
        return TAILS[self.distribution][1]

    @property
    def title(self) -> str:
        return f"{self._name} survival"

    @property
    def assumption(self) -> str:
        """Only a Weibull's time ratios are hazard ratios too."""
        weibull = isinstance(self._tail, GumbelTail)
        return "proportional hazards" if weibull else "constant time ratios"

    @property
    def convex(self) -> bool:
        return not self.late

    def log_likelihood(self, y: Any, eta: Any, sigma: Any, event: Any, entry: Any = None) -> Any:
        log_y = np.log(y)
        total = self._tail.log_likelihood(event, (log_y - eta) / sigma)
        total -= event * (np.log(sigma) + log_y)
        return total if entry is None else total + self.cumulative_hazard(entry, eta, sigma)

    def _in_z(self, y: Any, eta: Any, sigma: Any, event: Any, entry: Any = None) -> _InZ:
        """At the row's time, less at any entry."""
        at_time = self._at(event, (np.log(y) - eta) / sigma)
        if entry is None:
            return at_time
        at_entry = self._at(0, _z(entry, eta, sigma))
        return _InZ(*(a - (entry > 0) * b for a, b in zip(at_time, at_entry, strict=True)))

    def _at(self, event: Any, z: Any) -> _InZ:
        score, curvature = self._tail.derivatives(event, z)
        return _InZ(score, curvature, z * score)

    def derivatives(self, y: Any, eta: Any, sigma: Any, **known: Any) -> tuple[Any, Any]:
        in_z = self._in_z(y, eta, sigma, **known)
        return -in_z.score / sigma, np.abs(in_z.curvature) / sigma**2

    def curvature(self, y: Any, eta: Any, sigma: Any, **known: Any) -> Any:
        return self._in_z(y, eta, sigma, **known).curvature / sigma**2

    def parameter_score(self, name: str, y: Any, eta: Any, sigma: Any, **known: Any) -> Any:
        return -self._in_z(y, eta, sigma, **known).stretch - known["event"]

    def escape(self, y: Array, event: Array, **_: Any) -> Array:
        """A censored row is ever likelier as η rises."""
        return 1 - event

    @property
    def infers_dispersion(self) -> bool:
        return not isinstance(self.sigma, float)

    def exact_eta(self, y: Array) -> Array:
        return np.log(y)

    def cumulative_hazard(self, t: Any, eta: Any, sigma: Any, **_: Any) -> Any:
        return -self._tail.log_likelihood(0, _z(t, eta, sigma)) * (t > 0)

    def time_at(self, H: Any, eta: Any, sigma: Any, **_: Any) -> Any:
        return exp(eta + sigma * self._tail.at_cumulative_hazard(H))

    def steepness(self, sigma: Any, **_: Any) -> float:
        """Survival falls over a range of σ in η, and a Gumbel's is steeper than a logistic's."""
        return float(1.5 / np.median(sigma))

    def mean(self, eta: Any, sigma: Any, **_: Any) -> Any:
        of_noise = self._tail.generating(sigma)
        if not np.isfinite(of_noise).all():
            raise InputError(
                f"A {self._name} time has no mean where sigma is 1 or more, as it is in some "
                f"draws. {HORIZON}"
            )
        return exp(eta) * of_noise

    def mean_slope(self, eta: Any, **parameters: Any) -> Any:
        return self.mean(eta, **parameters)

    def variance(self, eta: Any, sigma: Any, **_: Any) -> Any:
        of_noise = self._tail.generating(2 * sigma) - self._tail.generating(sigma) ** 2
        return exp(eta) ** 2 * of_noise

    def pymc(self, eta: Any, sigma: Any, event: Any, **late: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        def logp(y: Any, eta: Any, sigma: Any, event: Any, entry: Any = None) -> Any:
            time = self._tail.pymc_time(eta, sigma)
            at_time = pymc_censored(time, y, event)
            if entry is None:
                return at_time
            at_entry = pm.logccdf(time, pm.math.where(entry > 0, entry, y))
            return at_time - pm.math.where(entry > 0, at_entry, 0)

        def random(eta: Any, sigma: Any, event: Any, *entry: Any, rng: Any, size: Any) -> Any:
            eta = np.broadcast_to(eta, size or eta.shape)
            return self.draw(rng, eta, event, *entry, sigma=sigma)

        return custom(logp, random), {"eta": eta, "sigma": sigma, "event": event} | late

    def totals(self, y: Array, offset: Array, event: Array, entry: Any = 0.0) -> list[Array]:
        """The events, and the time at risk."""
        return [event, (y - entry) * np.exp(-offset)]

    def prior_location(self, response: ResponseSummary) -> float:
        """The logarithm of the time at risk for each event."""
        return -log_rate(*response.totals)


def _z(t: Any, eta: Any, sigma: Any) -> Any:
    """z(t). Where t is 0 it is that of 1, and is then left out."""
    return (np.log(t + (t == 0)) - eta) / sigma
