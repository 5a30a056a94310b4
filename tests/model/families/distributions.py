"""What the cases need beside SciPy's frozen distributions, with the same methods.

Parameters broadcast as SciPy's do, and none of the package's code is used.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats


def log_density(distribution, y):
    """Of a count or of a measurement."""
    return (distribution.logpmf if hasattr(distribution, "logpmf") else distribution.logpdf)(y)


def assert_drawn_from(distribution, y):
    """Each y is an independent draw from its own element of the distribution.

    If so, a point taken evenly between P(Y < y) and P(Y ≤ y) is uniform on (0, 1), whether Y is
    continuous, discrete or both. That is the randomised probability integral transform.
    """
    below = distribution.cdf(np.nextafter(y, -np.inf))
    up_to = distribution.cdf(y)
    uniform = below + np.random.default_rng(0).random(y.shape) * (up_to - below)
    assert stats.kstest(uniform.ravel(), "uniform", method="asymp").pvalue > 1e-5


@dataclass(frozen=True)
class Levels:
    """The levels 0, 1, ..., whose probabilities lie along the last axis."""

    probabilities: Any

    @property
    def _levels(self):
        return np.arange(self.probabilities.shape[-1])

    def rvs(self, random_state):
        return random_state.multinomial(1, self.probabilities).argmax(axis=-1)

    def logpmf(self, y):
        return np.log((self.probabilities * (self._levels == y[..., None])).sum(axis=-1))

    def cdf(self, y):
        return (self.probabilities * (self._levels <= y[..., None])).sum(axis=-1)

    def mean(self):
        """Of each level's indicator."""
        return self.probabilities


@dataclass(frozen=True)
class WeibullPieces:
    """Times whose log cumulative hazard is η + ∫₀ˣ slope, at x = (log t − centre)/spread.

    The slope is constant between `knots`, and `slopes` has one for each of those pieces.
    """

    eta: Any
    centre: float
    spread: float
    knots: tuple[float, ...]
    slopes: list[Any]

    def _x(self, t):
        return (np.log(np.maximum(t, 1e-300)) - self.centre) / self.spread

    def _pieces(self):
        """Each one's slope and its two ends."""
        return zip(self.slopes, (-np.inf, *self.knots), (*self.knots, np.inf), strict=True)

    def _log_baseline(self, x):
        return sum(s * (np.clip(x, a, b) - np.clip(0, a, b)) for s, a, b in self._pieces())

    def logsf(self, t):
        return np.where(t > 0, -np.exp(self.eta + self._log_baseline(self._x(t))), 0.0)

    def sf(self, t):
        return np.exp(self.logsf(t))

    def cdf(self, t):
        return -np.expm1(self.logsf(t))

    def logcdf(self, t):
        return np.log(self.cdf(t))

    def logpdf(self, t):
        """The hazard is dH/dt = H·slope/(spread·t). A knot belongs to the piece before it."""
        x = self._x(t)
        slope = sum(s * ((a < x) & (x <= b)) for s, a, b in self._pieces())
        H = -self.logsf(t)
        return np.log(H * slope / (self.spread * t)) - H

    def isf(self, p):
        """Where each slope is one number."""
        corners = np.array([-100, *self.knots, 100])
        x = np.interp(np.log(-np.log(p)) - self.eta, self._log_baseline(corners), corners)
        return np.exp(self.centre + self.spread * x)
