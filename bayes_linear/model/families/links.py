"""The links from η to the probability p of an event, and the log likelihood that each gives.

    logit      p = 1/(1 + exp(−η))
    probit     p = Φ(η), the normal distribution function
    cloglog    p = 1 − exp(−exp η)

y is 1 for the event and 0 for its opposite, and ℓ is log p or log(1 − p). The first two links are
symmetric, so with the sign s = 2y − 1 they have ℓ = log p(s·η). Every formula here keeps its
digits far into the tails, where p itself would round to 0 or 1.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayes_linear.errors import InputError

# A solver's trial step can be absurd, and should then be refused, not overflow. e³⁰⁰ can still be
# squared in a double, and e⁷⁰⁰ can still be held.
LARGEST_LOG = 300
_LARGEST_EXPONENT = 700
_RARE = -40  # an η below which the cloglog's p is exp(η) to the last digit


def exp(x: Any) -> Any:
    """The exponential, levelled off where it would come near overflowing."""
    return np.exp(np.minimum(x, LARGEST_LOG))


def expit(x: Any) -> Any:
    """The logistic function. It is SciPy's, in half the time."""
    return 1 / (1 + np.exp(np.minimum(-x, _LARGEST_EXPONENT)))


def softplus(x: Any) -> Any:
    """log(1 + exp(x)) without overflow; several times faster than `np.logaddexp`."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def log_rate(total: float, exposure: float) -> float:
    """log(total/exposure), where the exposure is a sum of exp(offset)."""
    if not 0 < exposure < np.inf:
        raise InputError(
            "The offset is too large to compute with. It is added to a logarithm, so for an "
            "exposure pass exposure=, or its logarithm as the offset."
        )
    return float(np.log(total / exposure))


@dataclass(frozen=True)
class Link(ABC):
    name: ClassVar[str]
    title: ClassVar[str]  # of the regression
    units: ClassVar[str]  # of η
    argument: ClassVar[str]  # how the printed model says what p is

    @abstractmethod
    def eta(self, p: float) -> float:
        """The inverse of `probability`."""

    @abstractmethod
    def probability(self, eta: Any) -> Any: ...

    @abstractmethod
    def slope(self, eta: Any) -> Any:
        """dp/dη."""

    @abstractmethod
    def log_probability(self, y: Any, eta: Any) -> Any:
        """ℓ."""

    @abstractmethod
    def derivatives(self, y: Any, eta: Any) -> tuple[Any, Any]:
        """ℓ′ and −ℓ″."""

    def score(self, y: Any, eta: Any) -> Any:
        """ℓ′."""
        return self.derivatives(y, eta)[0]

    @abstractmethod
    def third_derivative(self, y: Any, eta: Any, reach: Any) -> Any:
        """A bound on |ℓ‴| within `reach` of η, that grows no faster than exp(reach)."""

    @abstractmethod
    def pymc_arguments(self, eta: Any) -> dict[str, Any]:
        """How PyMC's Bernoulli and Binomial are given p."""


class Symmetric(Link):
    """A link whose p is the distribution function of a density that is symmetric about 0."""

    @abstractmethod
    def log_slope(self, eta: Any) -> Any:
        """The logarithm of that density."""

    @abstractmethod
    def log_slope_derivative(self, eta: Any) -> Any: ...


class Logit(Symmetric):
    name = "logit"
    title = "logistic"
    units = "log odds"
    argument = "logit_p=mu"

    def eta(self, p: float) -> float:
        return special.logit(p)

    def probability(self, eta: Any) -> Any:
        return expit(eta)

    def slope(self, eta: Any) -> Any:
        smaller = expit(-np.abs(eta))  # of p and 1 − p
        return smaller * (1 - smaller)

    def log_slope(self, eta: Any) -> Any:
        return eta - 2 * softplus(eta)

    def log_slope_derivative(self, eta: Any) -> Any:
        return -np.tanh(eta / 2)

    def log_probability(self, y: Any, eta: Any) -> Any:
        """−softplus(−s·η)."""
        sign = 2 * y - 1
        return np.minimum(sign * eta, 0) - np.log1p(np.exp(-np.abs(eta)))

    def score(self, y: Any, eta: Any) -> Any:
        """y − p."""
        sign = 2 * y - 1
        return sign / (1 + np.exp(np.minimum(sign * eta, _LARGEST_EXPONENT)))

    def derivatives(self, y: Any, eta: Any) -> tuple[Any, Any]:
        sign = 2 * y - 1
        of_opposite = expit(-sign * eta)
        return sign * of_opposite, of_opposite * (1 - of_opposite)

    def third_derivative(self, y: Any, eta: Any, reach: Any) -> Any:
        """It is p(1 − p)|1 − 2p|, which is at most exp(−|η|), and at most 1/(6√3)."""
        return np.exp(np.minimum(reach - np.abs(eta), -math.log(6 * math.sqrt(3))))

    def pymc_arguments(self, eta: Any) -> dict[str, Any]:
        return {"logit_p": eta}


class Probit(Symmetric):
    name = "probit"
    title = "probit"
    units = "probit"
    argument = "p=Phi(mu)"

    def eta(self, p: float) -> float:
        return special.ndtri(p)

    def probability(self, eta: Any) -> Any:
        return special.ndtr(eta)

    def slope(self, eta: Any) -> Any:
        return np.exp(-(eta**2) / 2) / math.sqrt(2 * math.pi)

    def log_slope(self, eta: Any) -> Any:
        return -(eta**2 + math.log(2 * math.pi)) / 2

    def log_slope_derivative(self, eta: Any) -> Any:
        return -eta

    def log_probability(self, y: Any, eta: Any) -> Any:
        return special.log_ndtr((2 * y - 1) * eta)

    def derivatives(self, y: Any, eta: Any) -> tuple[Any, Any]:
        """With t = s·η and the inverse Mills ratio m = φ(t)/Φ(t), they are s·m and m(m + t)."""
        sign = 2 * y - 1
        t = sign * eta
        mills = math.sqrt(2 / math.pi) / special.erfcx(t / -math.sqrt(2))
        return sign * mills, np.clip(mills * (mills + t), 0, 1)

    def third_derivative(self, y: Any, eta: Any, reach: Any) -> Any:
        """Its peak is 0.2957, and on the side of the outcome it lies under 1.5·exp(−s·η)."""
        t = (2 * y - 1) * eta
        return np.minimum(1.5 * np.exp(np.minimum(reach - t, 0)), 0.296)

    def pymc_arguments(self, eta: Any) -> dict[str, Any]:
        import pymc as pm

        return {"p": pm.math.invprobit(eta)}


class CLogLog(Link):
    """The event is that a Poisson count with the mean h = exp(η) is not 0."""

    name = "cloglog"
    title = "complementary log-log"
    units = "log hazard"
    argument = "p=1 - exp(-exp(mu))"

    def eta(self, p: float) -> float:
        return math.log(-math.log1p(-p))

    def probability(self, eta: Any) -> Any:
        return -np.expm1(-exp(eta))

    def slope(self, eta: Any) -> Any:
        return np.exp(np.minimum(eta, LARGEST_LOG) - exp(eta))

    def log_probability(self, y: Any, eta: Any) -> Any:
        of_event = np.log(self.probability(np.maximum(eta, _RARE))) + np.minimum(eta - _RARE, 0)
        return np.where(y == 1, of_event, -exp(eta))

    def derivatives(self, y: Any, eta: Any) -> tuple[Any, Any]:
        """For an event they are r = h/(exp(h) − 1) and r(h + r − 1), and otherwise −h and h."""
        h = exp(eta)
        r = 1 / special.exprel(h)
        weight = np.maximum(r * (h + r - 1), 0)
        return np.where(y == 1, r, -h), np.where(y == 1, weight, h)

    def third_derivative(self, y: Any, eta: Any, reach: Any) -> Any:
        """For an event it peaks at 0.4261, and is never more than h/2. Otherwise it is h."""
        h = exp(eta + reach)
        return np.where(y == 1, np.minimum(h / 2, 0.427), h)

    def pymc_arguments(self, eta: Any) -> dict[str, Any]:
        import pytensor.tensor as pt

        return {"p": -pt.expm1(-pt.exp(eta))}


LINKS = {link.name: link for link in (Logit(), Probit(), CLogLog())}
LOGIT = LINKS["logit"]
