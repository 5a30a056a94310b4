"""A response that is 0 or not by one formula, and whose size above 0 follows another.

With π = logistic(ζ), and f the base family's density at η (Cragg 1971; Mullahy 1986),

    P(y = 0) = π,    p(y) = (1 − π)·f(y)/(1 − f₀) for y > 0,

where f₀ is the base's own probability of a zero. For amounts it is 0. The two parts share no
coefficient, so the second derivative across η and ζ is 0.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.support import COUNT, Fault, Support
from bayes_linear.model.families.base import LEAST_LOG_PROBABILITY, Family, ResponseSummary, custom
from bayes_linear.model.families.links import LOGIT
from bayes_linear.model.families.zeros import Zeros, matrix


class _AmountsOrZero(Support):
    def faults(self, y: Array, **known: Array) -> Iterator[Fault]:
        yield y < 0, "An amount cannot be negative"

    def ends(self, y: Array, **known: Array) -> tuple[Array, Array]:
        return np.where(y == 0, -np.inf, y), y


@dataclass(frozen=True)
class Hurdle(Zeros):
    """What the hurdles of amounts and of counts share. `hurdle_of` chooses between them."""

    name = "hurdle"
    in_pymc = "Hurdle"

    @property
    def title(self) -> str:
        return f"hurdle {self.base.title}"

    @property
    def notes(self) -> dict[str, str]:
        return self._notes(
            "That is for the distribution that the values above 0 come from. The rows zero are "
            "coefficients of the log odds that a row is 0."
        )

    @abstractmethod
    def _above_zero(self, eta: Any, parameters: dict[str, Any]) -> Any:
        """1 − f₀."""

    @abstractmethod
    def _truncated(self, slope: Callable[..., Any], y: Any, eta: Any, parameters: Any) -> Any:
        """A derivative of log[f(y)/(1 − f₀)] for y > 0, from the same `slope` of log f."""

    @abstractmethod
    def _truncated_curvature(self, y: Any, eta: Any, parameters: dict[str, Any]) -> Any:
        """Minus its second derivative in η."""

    def log_likelihood(self, y: Any, eta: Any, **parameters: Any) -> Any:
        return self._joined(self.base.log_likelihood, y, eta, parameters)

    def log_likelihood_in_eta(self, y: Any, eta: Any, **parameters: Any) -> Any:
        return self._joined(self.base.log_likelihood_in_eta, y, eta, parameters)

    def _joined(self, log_f: Any, y: Any, eta: Any, parameters: dict[str, Any]) -> Any:
        of_size = log_f(_positive(y), eta[0], **parameters)
        of_size = of_size - np.log(self._above_zero(eta[0], parameters))
        return (y > 0) * of_size + LOGIT.log_probability(y == 0, eta[1])

    def score(self, y: Any, eta: Any, **parameters: Any) -> Any:
        of_size = self._truncated(self.base.score, _positive(y), eta[0], parameters)
        return np.array([(y > 0) * of_size, LOGIT.score(y == 0, eta[1])])

    def curvature(self, y: Any, eta: Any, **parameters: Any) -> Any:
        of_size = self._truncated_curvature(_positive(y), eta[0], parameters)
        return matrix((y > 0) * of_size, 0.0, LOGIT.slope(eta[1]))

    def derivatives(self, y: Any, eta: Any, **parameters: Any) -> tuple[Any, Any]:
        return self.score(y, eta, **parameters), np.abs(self.curvature(y, eta, **parameters))

    def parameter_score(self, name: str, y: Any, eta: Any, **parameters: Any) -> Any:
        slope = partial(self.base.parameter_score, name)
        return (y > 0) * self._truncated(slope, _positive(y), eta[0], parameters)

    def escape(self, y: Array) -> Array:
        """A count of 1 is the least above 0, so it only gains as η falls. A zero has no η."""
        least = (y == 1) & self.support.discrete
        in_eta = np.select([y == 0, least], [np.nan, -1.0], 0.0)
        return np.array([in_eta, np.where(y == 0, 1.0, -1.0)])


@dataclass(frozen=True)
class AmountHurdle(Hurdle):
    """The base is never 0, so above 0 the likelihood is its own."""

    support = _AmountsOrZero(positive=True)

    @property
    def growth(self) -> float:
        return self.base.growth

    @property
    def infers_dispersion(self) -> bool:
        return self.base.infers_dispersion

    def exact_eta(self, y: Array) -> Array:
        return self.base.exact_eta(np.where(y > 0, y, np.nan))

    def _above_zero(self, eta: Any, parameters: dict[str, Any]) -> Any:
        return 1.0

    def _truncated(self, slope: Callable[..., Any], y: Any, eta: Any, parameters: Any) -> Any:
        return slope(y, eta, **parameters)

    def _truncated_curvature(self, y: Any, eta: Any, parameters: dict[str, Any]) -> Any:
        return self.base.derivatives(y, eta, **parameters)[1]

    def moments(self, eta: Any, **parameters: Any) -> tuple[Any, Any, Any]:
        mean = self.base.mean(eta)
        return mean, self.base.mean_slope(eta), self.base.variance(eta, **parameters) + mean**2

    def draw_other(self, rng: np.random.Generator, eta: Any, **parameters: Any) -> Any:
        return self.base.draw(rng, eta, **parameters)


@dataclass(frozen=True)
class CountHurdle(Hurdle):
    """The base is truncated at 0.

    With the odds r = f₀/(1 − f₀), and the base's score s(y) and weight W(y), the score in η is
    s(y) + r·s(0), and the curvature is W(y) + r·W(0) − r(1 + r)·s(0)².
    """

    support = COUNT

    @property
    def convex(self) -> bool:
        """A truncated Poisson is an exponential family in η. A negative binomial is not."""
        return not self.base.parameters

    def _above_zero(self, eta: Any, parameters: dict[str, Any]) -> Any:
        return np.maximum(-np.expm1(self.base.log_zero(eta, **parameters)), 1e-300)

    def _odds(self, eta: Any, parameters: dict[str, Any]) -> Any:
        return np.exp(self.base.log_zero(eta, **parameters)) / self._above_zero(eta, parameters)

    def _truncated(self, slope: Callable[..., Any], y: Any, eta: Any, parameters: Any) -> Any:
        r = self._odds(eta, parameters)
        return slope(y, eta, **parameters) + r * slope(0, eta, **parameters)

    def _truncated_curvature(self, y: Any, eta: Any, parameters: dict[str, Any]) -> Any:
        r = self._odds(eta, parameters)
        _, W = self.base.derivatives(y, eta, **parameters)
        s0, W0 = self.base.derivatives(0, eta, **parameters)
        return W + r * W0 - (r * s0) * ((1 + r) * s0)

    def moments(self, eta: Any, **parameters: Any) -> tuple[Any, Any, Any]:
        mu = self.base.mean(eta)
        above_zero = self._above_zero(eta, parameters)
        mean = mu / above_zero
        slope = mean * (1 + self._odds(eta, parameters) * self.base.score(0, eta, **parameters))
        square = (self.base.variance(eta, **parameters) + mu**2) / above_zero
        return mean, slope, square

    def draw_other(self, rng: np.random.Generator, eta: Any, **parameters: Any) -> Any:
        return self.base.draw_positive(rng, eta, **parameters)

    def pymc(self, eta: Any, **parameters: Any) -> tuple[Any, dict[str, Any]]:
        """PyMC's own hurdle of counts takes f₀ from a distribution function, whose gradient takes
        minutes in NumPy. So it is put together here from PyMC's densities."""
        import pymc as pm

        def logp(y: Any, first: Any, zeta: Any, *values: Any) -> Any:
            count, arguments = self.base.pymc(first, **dict(zip(parameters, values, strict=True)))
            log_f = pm.logp(count.dist(**arguments), y)
            log_f0 = pm.logp(count.dist(**arguments), 0)
            is_zero = pm.logp(pm.Bernoulli.dist(logit_p=zeta), pm.math.eq(y, 0))
            return is_zero + (y > 0) * (log_f - pm.math.log1mexp(log_f0))

        def random(first: Any, zeta: Any, *values: Any, rng: Any, size: Any) -> Any:
            both = np.array([np.broadcast_to(x, size or first.shape) for x in (first, zeta)])
            return self.draw(rng, both, **dict(zip(parameters, values, strict=True))).astype(int)

        return custom(logp, random, "int64"), {"eta": eta[0], "zeta": eta[1]} | parameters

    def pymc_rounds(self, y: Any, eta: Any, **parameters: Any) -> Any:
        """Where η is very low, 1 − f₀ is about exp(η)."""
        return super().pymc_rounds(y, eta, **parameters) | (eta[0] < LEAST_LOG_PROBABILITY)

    def pseudo_sd(self, response: ResponseSummary) -> float:
        return self.base.pseudo_sd(response)


def hurdle_of(base: Family) -> Hurdle:
    return CountHurdle(base) if base.support.discrete else AmountHurdle(base)


def _positive(y: Any) -> Any:
    """y with 1 in place of 0, so that the base can be evaluated. Those rows are then dropped."""
    return y + (y == 0)
