"""From η to the probability of an event. `y` is 1 for the event and 0 for its opposite."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special


def softplus(x: Any) -> Any:
    """log(1 + exp(x)) without overflow; several times faster than `np.logaddexp`."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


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

    @abstractmethod
    def third_derivative(self, y: Any, eta: Any, reach: Any) -> Any:
        """As `Family.third_derivative`."""

    @abstractmethod
    def pymc_arguments(self, eta: Any) -> dict[str, Any]: ...

    @abstractmethod
    def pymc_logp(self, y: Any, eta: Any, xp: Any) -> Any:
        """`log_probability` of tensors. PyMC's own evaluates both outcomes for every row."""


class Logit(Link):
    name, title, units, argument = "logit", "logistic", "log odds", "logit_p=mu"

    def eta(self, p: float) -> float:
        return special.logit(p)

    def probability(self, eta: Any) -> Any:
        return expit(eta)

    def slope(self, eta: Any) -> Any:
        small = expit(-np.abs(eta))
        return small * (1 - small)

    def log_probability(self, y: Any, eta: Any) -> Any:
        return -softplus((1 - 2 * y) * eta)

    def derivatives(self, y: Any, eta: Any) -> tuple[Any, Any]:
        sign = 2 * y - 1
        miss = expit(-sign * eta)
        return sign * miss, miss * (1 - miss)

    def third_derivative(self, y: Any, eta: Any, reach: Any) -> Any:
        # It is at most the variance p(1 − p), which is at most exp(−|η|).
        return np.exp(np.minimum(reach - np.abs(eta), -math.log(6 * math.sqrt(3))))

    def pymc_arguments(self, eta: Any) -> dict[str, Any]:
        return {"logit_p": eta}

    def pymc_logp(self, y: Any, eta: Any, xp: Any) -> Any:
        return -xp.softplus((1 - 2 * y) * eta)


LINKS = {link.name: link for link in (Logit(),)}
