"""What the families of counts share: a mean of exp(η), and intervals of whole numbers."""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inputs.support import COUNT
from bayes_linear.model.families.base import LARGEST_FACTORIAL, Family, ResponseSummary
from bayes_linear.model.families.links import exp, log_rate

HIGHEST = 300.0  # of η. Beyond it a trial step would overflow, where it should only be refused
LARGEST = 1e15  # of a mean that is drawn from; floats hold whole numbers a little further
_NODES = 256  # draws that a predictive distribution is mixed from, at the least
ZEROS = {
    "share of zeros": (
        "Give the zeros a formula of their own: zero_inflation= if some rows could only be 0, or "
        "hurdle= if a first event differs from later ones."
    ),
    "share of zeros, lower": "Try hurdle=, which unlike zero_inflation= allows too few zeros.",
}


class Counts(Family):
    support = COUNT
    units = "log mean"
    growth = 1.0
    checks = ("counts",)

    @abstractmethod
    def cdf(self, k: Any, mean: Any, **parameters: Any) -> Any: ...

    @abstractmethod
    def log_zero(self, eta: Any, **parameters: Any) -> Any:
        """log P(y = 0), with all its digits however small the mean."""

    @abstractmethod
    def draw_positive(self, rng: np.random.Generator, eta: Any, **parameters: Any) -> Any:
        """A count that is not 0: a first event at some time before 1, and any that follow it."""

    def log_until_first(self, rng: np.random.Generator, eta: Any, **parameters: Any) -> Any:
        """log P(no event until the first one's time), which is the logarithm of a uniform."""
        return np.log1p(rng.random(np.shape(eta)) * np.expm1(self.log_zero(eta, **parameters)))

    def mean(self, eta: Any, **_: Any) -> Any:
        return exp(eta)

    mean_slope = mean

    def escape(self, y: Array) -> Array:
        return -1.0 * (y == 0)

    def pymc_rounds(self, y: Any, eta: Any, **parameters: Any) -> Any:
        return y + sum(parameters.values()) > LARGEST_FACTORIAL

    def totals(self, y: Array, offset: Array) -> list[Array]:
        return [y, np.exp(offset)]

    def prior_location(self, response: ResponseSummary) -> float:
        """The logarithm of the overall rate. With no counts at all, half of one stands in."""
        count, exposure = response.totals[:2]
        return log_rate(count or 0.5, exposure)

    def pseudo_sd(self, response: ResponseSummary) -> float:
        return max(response.mean, 0.5 / response.n) ** -0.5

    def quantiles(self, p: list[float], eta: Array, **parameters: Any) -> Array:
        """Invert the distribution function, mixed over draws of evenly spaced ranks in η."""
        size = eta.shape[1]
        count = min(max(_NODES, int(12 / min(p[0], 1 - p[-1]))), size)
        picks = np.argsort(eta, axis=1)[:, ((np.arange(count) + 0.5) * size / count).astype(int)]
        eta = np.minimum(np.take_along_axis(eta, picks, axis=1), np.log(LARGEST))
        given = {name: np.broadcast_to(x, size)[picks] for name, x in parameters.items()}
        return np.array([self._invert(each, eta, given) for each in p])

    def _invert(self, p: float, eta: Array, given: dict[str, Array]) -> Array:
        """Each row's least k whose probability is at least p: by strides, then by halving."""
        mean = self.mean(eta)
        sd = np.sqrt(mean.var(axis=1) + self.variance(eta, **given).mean(axis=1))
        k = np.maximum(mean.mean(axis=1) + special.ndtri(p) * sd, 0).round()
        low, high, stride = np.full(len(k), -1.0), np.full(len(k), np.inf), np.ceil(sd / 8)
        while len(rows := np.flatnonzero(high - low > np.maximum(low / LARGEST, 1))):
            below = self.cdf(k[rows, None], mean[rows], **{n: x[rows] for n, x in given.items()})
            enough = (below.mean(axis=1) >= p) | ~(k[rows] < 1e3 * LARGEST)
            high[rows[enough]], low[rows[~enough]] = k[rows[enough]], k[rows[~enough]]
            middle, stride = np.floor((low + high) / 2), np.maximum(stride, 1)
            k = np.where(k == high, np.maximum(k - stride, middle), np.minimum(k + stride, middle))
            stride *= 2
        return high
