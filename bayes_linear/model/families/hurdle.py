"""A response that is 0 or not by one formula, and whose size above 0 follows another."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.support import Fault, Support
from bayes_linear.model.families.base import custom
from bayes_linear.model.families.zeros import LOGIT, Zeros, matrix

_RAREST = -15.0  # an η below which PyMC, which takes 1 − P(0), loses its digits


class _AmountsOrZero(Support):
    def faults(self, y: Array, **known: Array) -> Iterator[Fault]:
        yield y < 0, "An amount cannot be negative"

    def sides(self, y: Array, **known: Array) -> Array:
        return -1.0 * (y == 0)


@dataclass(frozen=True)
class Hurdle(Zeros):
    """Above 0 the likelihood is f(y)/(1 − f(0)), where f(0) is 0 unless f is of counts.

    With the odds r = f(0)/(1 − f(0)), and f's score s and weight W, the score in η is
    s(y) + r·s(0), and the curvature is W(y) + r·W(0) − r(1 + r)·s(0)².
    """

    name = "hurdle"
    in_pymc = "Hurdle"

    @property
    def _counts(self) -> bool:
        return self.base.support.discrete

    @property
    def support(self) -> Support:
        return self.base.support if self._counts else _AmountsOrZero(positive=True)

    @property
    def title(self) -> str:
        return f"hurdle {self.base.title}"

    @property
    def notes(self) -> dict[str, str]:
        own = (
            "That is for the distribution that the values above 0 come from. The rows zero are "
            "coefficients of the log odds that a row is 0."
        )
        return {"": own} | self.base.notes

    @property
    def convex(self) -> bool:
        return not (self._counts and self.base.parameters)

    @property
    def growth(self) -> float | None:
        return None if self._counts else self.base.growth

    @property
    def exact_eta(self) -> Any:
        own = self.base.exact_eta
        return own and (lambda y: own(np.where(y > 0, y, np.nan)))

    def kernel(self, y: Any, eta: Any, **parameters: Any) -> Any:
        return self._joined(self.base.kernel, y, eta, parameters)

    def log_likelihood(self, y: Any, eta: Any, **parameters: Any) -> Any:
        return self._joined(self.base.log_likelihood, y, eta, parameters)

    def _joined(self, log_f: Any, y: Any, eta: Any, parameters: dict[str, Any]) -> Any:
        above = log_f(_above(y), eta[0], **parameters) - np.log(self._passing(eta[0], parameters))
        return (y > 0) * above + LOGIT.log_probability(y == 0, eta[1])

    def score(self, y: Any, eta: Any, **parameters: Any) -> Any:
        own = self._truncated(self.base.score, y, eta[0], parameters)
        return np.array([own, LOGIT.score(y == 0, eta[1])])

    def curvature(self, y: Any, eta: Any, **parameters: Any) -> Any:
        own = self.base.derivatives(_above(y), eta[0], **parameters)[1]
        if self._counts:
            r, (s, W) = (
                self._odds(eta[0], parameters),
                self.base.derivatives(0, eta[0], **parameters),
            )
            own = own + r * W - (r * s) * ((1 + r) * s)
        return matrix((y > 0) * own, 0.0, LOGIT.slope(eta[1]))

    def derivatives(self, y: Any, eta: Any, **parameters: Any) -> tuple[Any, Any]:
        return self.score(y, eta, **parameters), np.abs(self.curvature(y, eta, **parameters))

    def parameter_score(self, name: str, y: Any, eta: Any, **parameters: Any) -> Any:
        return self._truncated(partial(self.base.parameter_score, name), y, eta[0], parameters)

    def _truncated(self, slope: Any, y: Any, eta: Any, parameters: dict[str, Any]) -> Any:
        """From a derivative of log f."""
        own = slope(_above(y), eta, **parameters)
        if self._counts:
            own = own + self._odds(eta, parameters) * slope(0, eta, **parameters)
        return (y > 0) * own

    def _passing(self, eta: Any, parameters: dict[str, Any]) -> Any:
        """1 − f(0)."""
        if not self._counts:
            return 1.0
        return np.maximum(-np.expm1(self.base.log_zero(eta, **parameters)), 1e-300)

    def _odds(self, eta: Any, parameters: dict[str, Any]) -> Any:
        return np.exp(self.base.log_zero(eta, **parameters)) / self._passing(eta, parameters)

    def moments(self, eta: Any, **parameters: Any) -> tuple[Any, Any, Any]:
        mu, passing = self.base.mean(eta), self._passing(eta, parameters)
        square, slope = (self.base.variance(eta, **parameters) + mu**2) / passing, mu / passing
        if self._counts:
            slope = slope * (
                1 + self._odds(eta, parameters) * self.base.score(0, eta, **parameters)
            )
        return mu / passing, slope, square

    def draw_other(self, rng: np.random.Generator, eta: Any, **parameters: Any) -> Any:
        return (self.base.draw_positive if self._counts else self.base.draw)(rng, eta, **parameters)

    def pymc(self, eta: Any, **parameters: Any) -> tuple[Any, dict[str, Any]]:
        """PyMC's own hurdle of counts takes f(0) from a distribution function, whose gradient
        takes minutes in NumPy."""
        import pymc as pm

        if not self._counts:
            return super().pymc(eta, **parameters)

        def logp(y: Any, first: Any, zeta: Any, *values: Any) -> Any:
            count, arguments = self.base.pymc(first, **dict(zip(parameters, values, strict=True)))
            own, none = (pm.logp(count.dist(**arguments), x) for x in (y, 0))
            is_zero = pm.logp(pm.Bernoulli.dist(logit_p=zeta), pm.math.eq(y, 0))
            return is_zero + (y > 0) * (own - pm.math.log1mexp(none))

        def random(first: Any, zeta: Any, *values: Any, rng: Any, size: Any) -> Any:
            both = np.array([np.broadcast_to(x, size or first.shape) for x in (first, zeta)])
            return self.draw(rng, both, **dict(zip(parameters, values, strict=True))).astype(int)

        return custom(logp, random, "int64"), {"eta": eta[0], "zeta": eta[1]} | parameters

    def pymc_rounds(self, y: Any, eta: Any, **parameters: Any) -> Any:
        return super().pymc_rounds(y, eta, **parameters) | (self._counts & (eta[0] < _RAREST))

    def pymc_logp(self, y: Any, eta: Any, xp: Any, **parameters: Any) -> Any:
        above = self.base.pymc_logp(xp.where(y > 0, y, 1), eta[0], xp, **parameters)
        if self._counts:
            above -= xp.log1mexp(self.base.pymc_log_zero(eta[0], xp, **parameters))
        return xp.where(y > 0, above, eta[1]) - xp.softplus(eta[1])

    def escape(self, y: Array) -> Array:
        own = np.where(y > 0, -1.0 * ((y == 1) & self._counts), np.nan)
        return np.array([own, np.where(y == 0, 1.0, -1.0)])


def _above(y: Any) -> Any:
    """With 1 for 0, which is then multiplied away."""
    return y + (y == 0)
