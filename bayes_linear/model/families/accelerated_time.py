"""Times whose logarithm is η + σ·ε, so that a coefficient is the logarithm of a ratio of times."""

from dataclasses import dataclass
from typing import Any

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


@dataclass(frozen=True)
class AcceleratedTime(Survival):
    """With z = (log y − η)/σ, ℓ is the tail's at z, less event·log(σ·y) and log P(ε > z(entry))."""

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
        weibull = isinstance(self._tail, GumbelTail)
        return "proportional hazards" if weibull else "constant time ratios"

    @property
    def convex(self) -> bool:
        return not self.late

    def log_likelihood(self, y: Any, eta: Any, sigma: Any, event: Any, entry: Any = None) -> Any:
        log_y = np.log(y)
        own = self._tail.log_likelihood(event, (log_y - eta) / sigma)
        own -= event * (np.log(sigma) + log_y)
        return own if entry is None else own + self.cumulative_hazard(entry, eta, sigma)

    def _in_z(self, y: Any, eta: Any, sigma: Any, event: Any, entry: Any = None) -> list[Any]:
        """Σℓ′, −Σℓ″ and Σz·ℓ′, over the time and any entry."""
        score, weight = self._tail.derivatives(event, z := (np.log(y) - eta) / sigma)
        found = [score, weight, z * score]
        if entry is None:
            return found
        score, weight = self._tail.derivatives(0, z := _standard(entry, eta, sigma))
        return [a - (entry > 0) * b for a, b in zip(found, (score, weight, z * score), strict=True)]

    def derivatives(self, y: Any, eta: Any, sigma: Any, **known: Any) -> tuple[Any, Any]:
        score, weight, _ = self._in_z(y, eta, sigma, **known)
        return -score / sigma, np.abs(weight) / sigma**2

    def curvature(self, y: Any, eta: Any, sigma: Any, **known: Any) -> Any:
        return self._in_z(y, eta, sigma, **known)[1] / sigma**2

    def parameter_score(self, name: str, y: Any, eta: Any, sigma: Any, **known: Any) -> Any:
        return -self._in_z(y, eta, sigma, **known)[2] - known["event"]

    def escape(self, y: Array, event: Array, **_: Any) -> Array:
        return 1 - event

    @property
    def infers_dispersion(self) -> bool:
        return not isinstance(self.sigma, float)

    def exact_eta(self, y: Array) -> Array:
        return np.log(y)

    def cumulative_hazard(self, t: Any, eta: Any, sigma: Any, **_: Any) -> Any:
        return -self._tail.log_likelihood(0, _standard(t, eta, sigma)) * (t > 0)

    def time_at(self, H: Any, eta: Any, sigma: Any, **_: Any) -> Any:
        return exp(eta + sigma * self._tail.at_cumulative_hazard(H))

    def steepness(self, sigma: Any, **_: Any) -> float:
        return float(1.5 / np.median(sigma))

    def mean(self, eta: Any, sigma: Any, **_: Any) -> Any:
        if not np.isfinite(times := self._tail.generating(sigma)).all():
            raise InputError(
                f"A {self._name} time has no mean where sigma is 1 or more, as it is in some "
                f"draws. {HORIZON}"
            )
        return exp(eta) * times

    def mean_slope(self, eta: Any, **parameters: Any) -> Any:
        return self.mean(eta, **parameters)

    def variance(self, eta: Any, sigma: Any, **_: Any) -> Any:
        return exp(eta) ** 2 * (
            self._tail.generating(2 * sigma) - self._tail.generating(sigma) ** 2
        )

    def pymc(self, eta: Any, sigma: Any, event: Any, **late: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        def logp(y: Any, eta: Any, sigma: Any, event: Any, entry: Any = None) -> Any:
            own = pymc_censored(time := self._tail.pymc_time(eta, sigma), y, event)
            if entry is None:
                return own
            early = pm.logccdf(time, pm.math.where(entry > 0, entry, y))
            return own - pm.math.where(entry > 0, early, 0)

        def random(eta: Any, sigma: Any, event: Any, *entry: Any, rng: Any, size: Any) -> Any:
            eta = np.broadcast_to(eta, size or eta.shape)
            return self.draw(rng, eta, event, *entry, sigma=sigma)

        return custom(logp, random), {"eta": eta, "sigma": sigma, "event": event} | late

    def totals(self, y: Array, offset: Array, event: Array, entry: Any = 0.0) -> list[Array]:
        return [event, (y - entry) * np.exp(-offset)]

    def prior_location(self, response: ResponseSummary) -> float:
        """The logarithm of the time at risk for each event."""
        return -log_rate(*response.totals)


def _standard(t: Any, eta: Any, sigma: Any) -> Any:
    """z, which is of no account where t is 0."""
    return (np.log(t + (t == 0)) - eta) / sigma
