"""What the families with excess zeros share: ζ, the log odds of a zero, has its own formula."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.model.families.base import Family, ResponseSummary
from bayes_linear.model.families.links import LINKS
from bayes_linear.model.families.outputs import Output, Sizes
from bayes_linear.model.priors import ScalePrior

SIDE = "zero"
LOGIT = LINKS["logit"]
_ROUNDED = 15.0  # a ζ beyond which PyMC, which takes 1 − P(zero), loses its digits


def _defaults(response: ResponseSummary) -> Sizes:
    """A logistic model's."""
    return Sizes(0.0, 2.5, 2.5, 1.0)


@dataclass(frozen=True)
class Zeros(Family):
    """A zero with probability π = logistic(ζ), and otherwise a value that `base` has a say in.

    The outputs are the base's η, and ζ. The mean is of the whole response.
    """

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
        """Of a value that ζ does not make 0: its mean, that mean's slope, and its mean square."""

    @abstractmethod
    def draw_other(self, rng: np.random.Generator, eta: Any, **parameters: Any) -> Any: ...

    def mean(self, eta: Any, **parameters: Any) -> Any:
        return LOGIT.probability(-eta[1]) * self.moments(eta[0], **parameters)[0]

    def mean_slope(self, eta: Any, **parameters: Any) -> Any:
        mean, slope, _ = self.moments(eta[0], **parameters)
        return np.array([LOGIT.probability(-eta[1]) * slope, -LOGIT.slope(eta[1]) * mean])

    def variance(self, eta: Any, **parameters: Any) -> Any:
        (mean, _, square), other = self.moments(eta[0], **parameters), LOGIT.probability(-eta[1])
        return np.maximum(other * (square - other * mean**2), 0)

    def draw(self, rng: np.random.Generator, eta: Any, **parameters: Any) -> Any:
        other = rng.random(eta.shape[1:]) >= LOGIT.probability(eta[1])
        return other * self.draw_other(rng, eta[0], **parameters)

    def pymc(self, eta: Any, **parameters: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        distribution, arguments = self.base.pymc(eta[0], **parameters)
        mixture = getattr(pm, self.in_pymc + distribution.__name__)
        return mixture, arguments | {"psi": pm.math.sigmoid(-eta[1])}

    def pymc_rounds(self, y: Any, eta: Any, **parameters: Any) -> Any:
        return self.base.pymc_rounds(y, eta[0], **parameters) | ((y == 0) & (eta[1] < -_ROUNDED))

    def totals(self, y: Array, offset: Array) -> list[Array]:
        """The base's, over the rows that are not 0; and last the number of those."""
        return [(y > 0) * x for x in (*self.base.totals(y, offset), 1.0)]

    def facts(self, response: ResponseSummary) -> list[str]:
        return [f"{response.n - response.totals[-1]:,.0f} rows are 0"]

    def prior_location(self, response: ResponseSummary) -> float:
        return self.base.prior_location(response)

    def start(self, response: ResponseSummary) -> Array:
        odds = (response.n - response.totals[-1] + 0.5) / (response.totals[-1] + 0.5)
        return np.array([self.prior_location(response), np.log(odds)])

    def vet(self, response: ResponseSummary) -> None:
        if not response.totals[-1]:
            raise InputError("Every row is 0, so there is nothing to learn of the other values.")


def matrix(first: Any, across: Any, second: Any) -> Array:
    """The symmetric weights of two outputs."""
    first, across, second = np.broadcast_arrays(first, across, second)
    return np.array([[first, across], [across, second]])
