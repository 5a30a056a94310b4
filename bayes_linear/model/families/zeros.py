"""What the families with excess zeros share. ζ, the log odds of a zero, has a formula of its own.

A row is 0 with the probability π = logistic(ζ). Otherwise it has some other value, whose
distribution comes from a `base` family at η. If that other value has the mean m and the mean
square q, then the whole response has

    mean = (1 − π)·m,    variance = (1 − π)·q − mean².

The family's η has the two outputs (η, ζ).
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.model.families.base import LEAST_LOG_PROBABILITY, Family, ResponseSummary
from bayes_linear.model.families.links import LOGIT
from bayes_linear.model.families.outputs import Output, Sizes
from bayes_linear.model.priors import ScalePrior

SIDE = "zero"


def _defaults(response: ResponseSummary) -> Sizes:
    """ζ has the default priors of a logistic regression."""
    return Sizes(centre=0.0, sd=2.5, reach=2.5, effect=1.0)


@dataclass(frozen=True)
class Zeros(Family):
    base: Any

    in_pymc: ClassVar[str]  # what PyMC puts before the base's name
    outputs = Output(), Output(f"{SIDE}: ", SIDE, auxiliary=True, ratios=True, defaults=_defaults)

    def __str__(self) -> str:
        return f"{self.in_pymc}{str(self.base)[:-1]}, logit_p_zero={SIDE})"

    @property
    def units(self) -> str:
        return self.base.units

    @property
    def parameters(self) -> dict[str, float | ScalePrior]:
        return self.base.parameters

    @property
    def checks(self) -> tuple[str, ...]:
        return *self.base.checks, "zeros"

    @property
    def advice(self) -> dict[str, str]:
        return self.base.advice | {"share of zeros": "Add predictors to the zeros' formula."}

    def _notes(self, of_slopes: str) -> dict[str, str]:
        return {"": of_slopes} | getattr(self.base, "notes", {})

    def refusal(self) -> str | None:
        return self.base.refusal() if hasattr(self.base, "refusal") else None

    @abstractmethod
    def moments(self, eta: Any, **parameters: Any) -> tuple[Any, Any, Any]:
        """m, dm/dη and q, at the base's η."""

    @abstractmethod
    def draw_other(self, rng: np.random.Generator, eta: Any, **parameters: Any) -> Any:
        """A draw of the other value, at the base's η."""

    def mean(self, eta: Any, **parameters: Any) -> Any:
        return LOGIT.probability(-eta[1]) * self.moments(eta[0], **parameters)[0]

    def mean_slope(self, eta: Any, **parameters: Any) -> Any:
        mean, slope, _ = self.moments(eta[0], **parameters)
        return np.array([LOGIT.probability(-eta[1]) * slope, -LOGIT.slope(eta[1]) * mean])

    def variance(self, eta: Any, **parameters: Any) -> Any:
        m, _, q = self.moments(eta[0], **parameters)
        not_zero = LOGIT.probability(-eta[1])
        return np.maximum(not_zero * (q - not_zero * m**2), 0)

    def draw(self, rng: np.random.Generator, eta: Any, **parameters: Any) -> Any:
        is_zero = rng.random(eta.shape[1:]) < LOGIT.probability(eta[1])
        return np.where(is_zero, 0.0, self.draw_other(rng, eta[0], **parameters))

    def pymc(self, eta: Any, **parameters: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        distribution, arguments = self.base.pymc(eta[0], **parameters)
        mixture = getattr(pm, self.in_pymc + distribution.__name__)
        return mixture, arguments | {"psi": pm.math.sigmoid(-eta[1])}

    def pymc_rounds(self, y: Any, eta: Any, **parameters: Any) -> Any:
        """PyMC is given 1 − π, from which it takes π as a difference."""
        return self.base.pymc_rounds(y, eta[0], **parameters) | (
            (y == 0) & (eta[1] < LEAST_LOG_PROBABILITY)
        )

    def totals(self, y: Array, offset: Array) -> list[Array]:
        """The base's, over the rows that are not 0; and last the number of those."""
        return [(y > 0) * x for x in (*self.base.totals(y, offset), 1.0)]

    def facts(self, response: ResponseSummary) -> list[str]:
        return [f"{response.n - response.totals[-1]:,.0f} rows are 0"]

    def prior_location(self, response: ResponseSummary) -> float:
        return self.base.prior_location(response)

    def start(self, response: ResponseSummary) -> Array:
        others = response.totals[-1]
        odds = (response.n - others + 0.5) / (others + 0.5)
        return np.array([self.prior_location(response), np.log(odds)])

    def vet(self, response: ResponseSummary) -> None:
        if not response.totals[-1]:
            raise InputError("Every row is 0, so there is nothing to learn of the other values.")


def matrix(first: Any, across: Any, second: Any) -> Array:
    """The symmetric second derivatives of two outputs, (2, 2, ...)."""
    first, across, second = np.broadcast_arrays(first, across, second)
    return np.array([[first, across], [across, second]])
