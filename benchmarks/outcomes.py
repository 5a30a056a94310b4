"""Censored responses, amounts, shares and excess zeros in SciPy's terms, for calibration and tests.

Each function takes η, with any further output along its first axis, and the family's scale.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats


@dataclass(frozen=True)
class Limited:
    """A frozen distribution, seen only above the `entry`, and then only between two limits."""

    whole: Any
    lower: Any = -np.inf
    upper: Any = np.inf
    entry: Any = -np.inf

    def rvs(self, random_state: np.random.Generator) -> Any:
        left = self.whole.sf(self.entry)
        return self.whole.isf(left * random_state.random(left.shape)).clip(self.lower, self.upper)

    def logpdf(self, y: Any) -> Any:
        ends = self.whole.logcdf(y), self.whole.logsf(y)
        own = np.select([y <= self.lower, y >= self.upper], ends, self.whole.logpdf(y))
        return own - self.whole.logsf(self.entry)

    def cdf(self, y: Any) -> Any:
        within = 1 - self.whole.sf(y) / self.whole.sf(self.entry)
        return np.select([y < self.lower, y >= self.upper], [0.0, 1.0], within)


@dataclass(frozen=True)
class WithZeros:
    """0 with the log odds `zeta`; otherwise a frozen distribution, above 0 if it is a `hurdle`."""

    other: Any
    zeta: Any
    hurdle: bool

    @property
    def _kept(self) -> Any:
        return self.other.sf(0) if self.hurdle else 1.0

    def rvs(self, random_state: np.random.Generator) -> Any:
        first, second = random_state.random((2, *self.zeta.shape))
        return (first > special.expit(self.zeta)) * self.other.isf(self._kept * second)

    def logpdf(self, y: Any) -> Any:
        other = (self.other.pmf if hasattr(self.other, "pmf") else self.other.pdf)(y) / self._kept
        other = np.where((y == 0) & self.hurdle, 0, other)
        return np.log((y == 0) * special.expit(self.zeta) + special.expit(-self.zeta) * other)

    def cdf(self, y: Any) -> Any:
        above = special.expit(-self.zeta) * self.other.sf(y) / self._kept
        return np.where(y < 0, 0.0, 1 - above)

    def mean(self) -> Any:
        return special.expit(-self.zeta) * self.other.mean() / self._kept

    def var(self) -> Any:
        square = self.other.var() + self.other.mean() ** 2
        return special.expit(-self.zeta) * square / self._kept - self.mean() ** 2


def gamma(eta: Any, shape: Any) -> Any:
    return stats.gamma(shape, scale=np.exp(eta) / shape)


def beta(eta: Any, precision: Any) -> Any:
    return stats.beta(precision * special.expit(eta), precision * special.expit(-eta))


def poisson(eta: Any, _: Any) -> Any:
    return stats.poisson(np.exp(eta))


def negative_binomial(eta: Any, alpha: Any) -> Any:
    return stats.nbinom(alpha, alpha / (alpha + np.exp(eta)))


TIMES: dict[str, Callable[[Any, Any], Any]] = {
    "weibull": lambda eta, sigma: stats.weibull_min(1 / sigma, scale=np.exp(eta)),
    "lognormal": lambda eta, sigma: stats.lognorm(sigma, scale=np.exp(eta)),
    "loglogistic": lambda eta, sigma: stats.fisk(1 / sigma, scale=np.exp(eta)),
}


@dataclass(frozen=True)
class Hump:
    """Times with the hazard exp(η)·2t/(1 + t²), which rises and then falls."""

    eta: Any

    def sf(self, t: Any) -> Any:
        return (1 + np.square(t)) ** -np.exp(self.eta)

    def isf(self, p: Any) -> Any:
        return np.sqrt(np.expm1(np.minimum(-np.log(p) / np.exp(self.eta), 300)))
