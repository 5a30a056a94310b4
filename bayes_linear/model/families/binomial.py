"""Events that happen or not, with a probability p that one of the links in `links.py` makes of η.

    one trial:             ℓ = y·log p + (1 − y)·log(1 − p)
    y events in m trials:  ℓ = y·log p + (m − y)·log(1 − p) + log C(m, y)

So a row of m trials is y rows with the event and m − y without, and so are its derivatives.
"""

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

    @property
    def is_logistic(self) -> bool:
        """Whether this is logistic regression, which "auto" gives to NUTS."""
        return self.link == "logit"

    def log_likelihood(self, y: Any, eta: Any, **_: Any) -> Any:
        return self._link.log_probability(y, eta)

    def score(self, y: Any, eta: Any, **_: Any) -> Any:
        return self._link.score(y, eta)

    def derivatives(self, y: Any, eta: Any, **_: Any) -> tuple[Any, Any]:
        return self._link.derivatives(y, eta)

    def information(self, y: Any, eta: Any, trials: Any = 1.0) -> Any:
        """Fisher's, m·(dp/dη)²/(p(1 − p)), as in lme4."""
        slope = self.mean_slope(eta)
        variance = self.variance(eta)
        return trials * slope * slope / np.where(variance > 0, variance, np.inf)

    def third_derivative(self, y: Array, eta: Array, reach: Any, **_: Any) -> Any:
        return self._link.third_derivative(y, eta, reach)

    def escape(self, y: Array, **_: Any) -> Array:
        """An event is ever likelier as η rises, and its opposite as η falls."""
        return 2 * y - 1

    def mean(self, eta: Any) -> Any:
        return self._link.probability(eta)

    def mean_slope(self, eta: Any) -> Any:
        return self._link.slope(eta)

    def variance(self, eta: Any, **_: Any) -> Any:
        p = self.mean(eta)
        return p * (1 - p)

    def draw(self, rng: np.random.Generator, eta: Any, **_: Any) -> Any:
        return (rng.random(np.shape(eta)) < self.mean(eta)).astype(float)

    def pymc(self, eta: Any, **_: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Bernoulli, self._link.pymc_arguments(eta)

    def pymc_rounds(self, y: Any, eta: Any, trials: Any = 1.0) -> Any:
        """PyMC takes 1 − p as a difference, which matters for a row that has a non-event."""
        certain = eta > self._link.eta(-np.expm1(LEAST_LOG_PROBABILITY))
        return (certain & (y < trials)) | (trials > LARGEST_FACTORIAL)

    def start(self, response: ResponseSummary) -> float:
        """From the share of events, with half an event and half a non-event added."""
        return self._link.eta((response.mean * response.n + 0.5) / (response.n + 1))

    def pseudo_sd(self, response: ResponseSummary) -> float:
        """At p = ½, where an observation has the sd ½."""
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
        log_probability = self._link.log_probability
        return y * log_probability(1, eta) + (trials - y) * log_probability(0, eta)

    def log_likelihood(self, y: Any, eta: Any, trials: Any) -> Any:
        log_choices = -special.betaln(y + 1, trials - y + 1) - np.log1p(trials)
        return self.log_likelihood_in_eta(y, eta, trials) + log_choices

    def score(self, y: Any, eta: Any, trials: Any) -> Any:
        return y * self._link.score(1, eta) + (trials - y) * self._link.score(0, eta)

    def derivatives(self, y: Any, eta: Any, trials: Any) -> tuple[Any, Any]:
        event_score, event_weight = self._link.derivatives(1, eta)
        other_score, other_weight = self._link.derivatives(0, eta)
        others = trials - y
        return y * event_score + others * other_score, y * event_weight + others * other_weight

    def third_derivative(self, y: Array, eta: Array, reach: Any, trials: Any) -> Any:
        third_derivative = self._link.third_derivative
        return y * third_derivative(1, eta, reach) + (trials - y) * third_derivative(0, eta, reach)

    def escape(self, y: Array, trials: Any) -> Array:
        return np.where(y == trials, 1.0, 0.0) - np.where(y == 0, 1.0, 0.0)

    def draw(self, rng: np.random.Generator, eta: Any, trials: Any) -> Any:
        return 1.0 * rng.binomial(trials.astype(np.int64), self.mean(eta))

    def pymc(self, eta: Any, trials: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm
        import pytensor.tensor as pt

        return pm.Binomial, {"n": pt.cast(trials, "int64"), **self._link.pymc_arguments(eta)}
