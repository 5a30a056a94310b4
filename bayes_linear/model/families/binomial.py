"""An event that happens or not, with a probability that a link makes of η."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.support import BINARY, SUCCESSES
from bayes_linear.model.families.base import (
    LARGEST_FACTORIAL,
    LEAST_LOG_PROBABILITY,
    Family,
    ResponseSummary,
)
from bayes_linear.model.families.links import LINKS, Link


@dataclass(frozen=True)
class Bernoulli(Family):
    """One trial in a row: y is 1 for the event, and otherwise 0."""

    link: str = "logit"

    name = "bernoulli"
    support = BINARY

    def __post_init__(self) -> None:
        if not isinstance(self.link, str) or self.link not in LINKS:
            raise InputError(f"link must be one of {in_quotes(LINKS)}, not {self.link!r}.")

    def __str__(self) -> str:
        return f"Bernoulli({self._link.argument})"

    @property
    def _link(self) -> Link:
        return LINKS[self.link]

    @property
    def title(self) -> str:
        return self._link.title

    @property
    def units(self) -> str:
        return self._link.units

    def log_likelihood(self, y: Any, eta: Any, **_: Any) -> Any:
        return self._link.log_probability(y, eta)

    def score(self, y: Any, eta: Any, **_: Any) -> Any:
        return self._link.score(y, eta)

    def derivatives(self, y: Any, eta: Any, **_: Any) -> tuple[Any, Any]:
        return self._link.derivatives(y, eta)

    def information(self, y: Any, eta: Any, trials: Any = 1.0) -> Any:
        """Fisher's, as in lme4."""
        slope, variance = self.mean_slope(eta), self.variance(eta)
        return trials * slope * slope / np.where(variance > 0, variance, np.inf)

    def third_derivative(self, y: Array, eta: Array, reach: Any, **_: Any) -> Any:
        return self._link.third_derivative(y, eta, reach)

    def escape(self, y: Array, **_: Any) -> Array:
        return 2 * y - 1

    def mean(self, eta: Any) -> Any:
        return self._link.probability(eta)

    def mean_slope(self, eta: Any) -> Any:
        return self._link.slope(eta)

    def variance(self, eta: Any, **_: Any) -> Any:
        return (p := self.mean(eta)) * (1 - p)

    def draw(self, rng: np.random.Generator, eta: Any, **_: Any) -> Any:
        return (rng.random(np.shape(eta)) < self.mean(eta)).astype(float)

    def pymc(self, eta: Any, **_: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Bernoulli, self._link.pymc_arguments(eta)

    def pymc_rounds(self, y: Any, eta: Any, trials: Any = 1.0) -> Any:
        certain = eta > self._link.eta(-np.expm1(LEAST_LOG_PROBABILITY))
        return (certain & (y < trials)) | (trials > LARGEST_FACTORIAL)

    def start(self, response: ResponseSummary) -> float:
        return self._link.eta((response.mean * response.n + 0.5) / (response.n + 1))

    def pseudo_sd(self, response: ResponseSummary) -> float:
        return float(0.5 / self.mean_slope(self._link.eta(0.5)))


@dataclass(frozen=True)
class Binomial(Bernoulli):
    """y events in `trials` trials. The mean is still the probability of one."""

    name = "binomial"
    support = SUCCESSES
    advice = {
        "dispersion": (
            "The trials of a row are not independent, or a predictor is missing. Number the rows "
            "in a column, and add (1 | row)."
        )
    }

    def __str__(self) -> str:
        return f"Binomial(trials, {self._link.argument})"

    def log_likelihood_in_eta(self, y: Any, eta: Any, trials: Any) -> Any:
        of = self._link.log_probability
        return y * of(1, eta) + (trials - y) * of(0, eta)

    def log_likelihood(self, y: Any, eta: Any, trials: Any) -> Any:
        ways = -special.betaln(y + 1, trials - y + 1) - np.log1p(trials)
        return self.log_likelihood_in_eta(y, eta, trials) + ways

    def score(self, y: Any, eta: Any, trials: Any) -> Any:
        return y * self._link.score(1, eta) + (trials - y) * self._link.score(0, eta)

    def derivatives(self, y: Any, eta: Any, trials: Any) -> tuple[Any, Any]:
        events, others = (self._link.derivatives(outcome, eta) for outcome in (1, 0))
        return y * events[0] + (trials - y) * others[0], y * events[1] + (trials - y) * others[1]

    def third_derivative(self, y: Array, eta: Array, reach: Any, trials: Any) -> Any:
        of = self._link.third_derivative
        return y * of(1, eta, reach) + (trials - y) * of(0, eta, reach)

    def escape(self, y: Array, trials: Any) -> Array:
        return 1.0 * (y == trials) - (y == 0)

    def draw(self, rng: np.random.Generator, eta: Any, trials: Any) -> Any:
        return 1.0 * rng.binomial(trials.astype(np.int64), self.mean(eta))

    def pymc(self, eta: Any, trials: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm
        import pytensor.tensor as pt

        return pm.Binomial, {"n": pt.cast(trials, "int64"), **self._link.pymc_arguments(eta)}
