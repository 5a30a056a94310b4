"""From η to the probability of an event. `y` is 1 for the event and 0 for its opposite."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayes_linear.errors import InputError


def softplus(x: Any) -> Any:
    """log(1 + exp(x)) without overflow; several times faster than `np.logaddexp`."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def exp(x: Any) -> Any:
    """It levels off at e³⁰⁰. A trial step beyond would overflow, where it should be refused."""
    return np.exp(np.minimum(x, 300))


def log_rate(total: float, exposure: float) -> float:
    """Where the exposure is a sum of exp(offset)."""
    if not 0 < exposure < np.inf:
        raise InputError(
            "The offset is too large to compute with. It is added to a logarithm, so for an "
            "exposure pass exposure=, or its logarithm as the offset."
        )
    return float(np.log(total / exposure))


def expit(x: Any) -> Any:
    """As SciPy's, in half the time."""
    return 1 / (1 + np.exp(np.minimum(-x, 700)))


@dataclass(frozen=True)
class Link(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    units: ClassVar[str]
    argument: ClassVar[str]  # how the printed model says what p is

    @abstractmethod
    def eta(self, p: float) -> float: ...

    @abstractmethod
    def probability(self, eta: Any) -> Any: ...

    @abstractmethod
    def slope(self, eta: Any) -> Any:
        """The derivative of `probability`."""

    @abstractmethod
    def log_probability(self, y: Any, eta: Any) -> Any: ...

    @abstractmethod
    def derivatives(self, y: Any, eta: Any) -> tuple[Any, Any]:
        """The first derivative of `log_probability`, and minus the second."""

    def score(self, y: Any, eta: Any) -> Any:
        return self.derivatives(y, eta)[0]

    @abstractmethod
    def third_derivative(self, y: Any, eta: Any, reach: Any) -> Any:
        """As `Family.third_derivative`."""

    @abstractmethod
    def pymc_arguments(self, eta: Any) -> dict[str, Any]: ...


class Symmetric(Link):
    """A link whose probability is the distribution function of a density symmetric about 0."""

    @abstractmethod
    def log_slope(self, eta: Any) -> Any: ...

    @abstractmethod
    def bend(self, eta: Any) -> Any:
        """The derivative of `log_slope`."""


class Logit(Symmetric):
    name, title, units, argument = "logit", "logistic", "log odds", "logit_p=mu"

    def eta(self, p: float) -> float:
        return special.logit(p)

    def probability(self, eta: Any) -> Any:
        return expit(eta)

    def slope(self, eta: Any) -> Any:
        small = expit(-np.abs(eta))
        return small * (1 - small)

    def log_slope(self, eta: Any) -> Any:
        return eta - 2 * softplus(eta)

    def bend(self, eta: Any) -> Any:
        return -np.tanh(eta / 2)

    def log_probability(self, y: Any, eta: Any) -> Any:
        return np.minimum((2 * y - 1) * eta, 0) - np.log1p(np.exp(-np.abs(eta)))

    def score(self, y: Any, eta: Any) -> Any:
        return (sign := 2 * y - 1) / (1 + np.exp(np.minimum(sign * eta, 700)))

    def derivatives(self, y: Any, eta: Any) -> tuple[Any, Any]:
        sign = 2 * y - 1
        miss = expit(-sign * eta)
        return sign * miss, miss * (1 - miss)

    def third_derivative(self, y: Any, eta: Any, reach: Any) -> Any:
        # It is at most the variance p(1 − p), which is at most exp(−|η|).
        return np.exp(np.minimum(reach - np.abs(eta), -math.log(6 * math.sqrt(3))))

    def pymc_arguments(self, eta: Any) -> dict[str, Any]:
        return {"logit_p": eta}


class Probit(Symmetric):
    name, title, units, argument = "probit", "probit", "probit", "p=Phi(mu)"

    def eta(self, p: float) -> float:
        return special.ndtri(p)

    def probability(self, eta: Any) -> Any:
        return special.ndtr(eta)

    def slope(self, eta: Any) -> Any:
        return np.exp(-(eta**2) / 2) / math.sqrt(2 * math.pi)

    def log_slope(self, eta: Any) -> Any:
        return -(eta**2 + math.log(2 * math.pi)) / 2

    def bend(self, eta: Any) -> Any:
        return -eta

    def log_probability(self, y: Any, eta: Any) -> Any:
        return special.log_ndtr((2 * y - 1) * eta)

    def derivatives(self, y: Any, eta: Any) -> tuple[Any, Any]:
        t = (sign := 2 * y - 1) * eta
        hazard = math.sqrt(2 / math.pi) / special.erfcx(t / -math.sqrt(2))
        return sign * hazard, np.clip(hazard * (hazard + t), 0, 1)

    def third_derivative(self, y: Any, eta: Any, reach: Any) -> Any:
        # Its peak is 0.2957, and on the side of the outcome it falls faster than an exponential.
        return np.minimum(1.5 * np.exp(np.minimum(reach - (2 * y - 1) * eta, 0)), 0.296)

    def pymc_arguments(self, eta: Any) -> dict[str, Any]:
        import pymc as pm

        return {"p": pm.math.invprobit(eta)}


class CLogLog(Link):
    """The event is that a Poisson count with mean exp(η) is not 0."""

    name, title, units = "cloglog", "complementary log-log", "log hazard"
    argument = "p=1 - exp(-exp(mu))"

    def eta(self, p: float) -> float:
        return math.log(-math.log1p(-p))

    def probability(self, eta: Any) -> Any:
        return -np.expm1(-exp(eta))

    def slope(self, eta: Any) -> Any:
        return np.exp(np.minimum(eta, 300) - exp(eta))

    def log_probability(self, y: Any, eta: Any) -> Any:
        event = np.log(self.probability(np.maximum(eta, -40))) + np.minimum(eta + 40, 0)
        return np.where(y == 1, event, -exp(eta))

    def derivatives(self, y: Any, eta: Any) -> tuple[Any, Any]:
        score = 1 / special.exprel(hazard := exp(eta))
        weight = np.maximum(score * (hazard + score - 1), 0)
        return np.where(y == 1, score, -hazard), np.where(y == 1, weight, hazard)

    def third_derivative(self, y: Any, eta: Any, reach: Any) -> Any:
        # For an event it peaks at 0.4261, and is never more than half the hazard.
        return np.where(y == 1, np.minimum(exp(eta + reach) / 2, 0.427), exp(eta + reach))

    def pymc_arguments(self, eta: Any) -> dict[str, Any]:
        import pytensor.tensor as pt

        return {"p": -pt.expm1(-pt.exp(eta))}


LINKS = {link.name: link for link in (Logit(), Probit(), CLogLog())}
