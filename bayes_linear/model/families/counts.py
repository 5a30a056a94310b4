"""What the families of counts share: the log link, μ = exp(η), and intervals of whole numbers."""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inputs.support import COUNT
from bayes_linear.model.families.base import LARGEST_FACTORIAL, Family, ResponseSummary
from bayes_linear.model.families.links import exp, log_rate

LARGEST = 1e15  # of a mean that is drawn from; floats hold whole numbers a little further
# An interval is of a mixture over some of the draws. These rules of thumb trade its error for time.
_FEWEST_MIXED = 256
_IN_THE_TAIL = 12  # of them, at the least, lie beyond each end
_FIRST_STRIDE = 1 / 8  # sds, in the search for an end. It changes only how long that takes

ADVICE_ON_ZEROS = {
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
    def cdf(self, k: Any, mean: Any, **parameters: Any) -> Any:
        """P(y ≤ k)."""

    @abstractmethod
    def log_zero(self, eta: Any, **parameters: Any) -> Any:
        """log P(y = 0), with all its digits however small the mean."""

    @abstractmethod
    def draw_positive(self, rng: np.random.Generator, eta: Any, **parameters: Any) -> Any:
        """A count that is not 0.

        A count is of the events up to time 1. So this draws the time of the first event, given
        that there is one, and then counts those that follow. No draw is ever rejected.
        """

    def log_survival_to_first(self, rng: np.random.Generator, eta: Any, **parameters: Any) -> Any:
        """log P(no event before t), at the first event's t. It is uniform from P(y = 0) to 1."""
        return np.log1p(rng.random(np.shape(eta)) * np.expm1(self.log_zero(eta, **parameters)))

    def mean(self, eta: Any, **_: Any) -> Any:
        return exp(eta)

    mean_slope = mean

    def escape(self, y: Array) -> Array:
        """A count of 0 is ever likelier as η falls."""
        return np.where(y == 0, -1.0, 0.0)

    def pymc_rounds(self, y: Any, eta: Any, **parameters: Any) -> Any:
        return y + sum(parameters.values()) > LARGEST_FACTORIAL

    def totals(self, y: Array, offset: Array) -> list[Array]:
        """The counts, and the exposures."""
        return [y, np.exp(offset)]

    def prior_location(self, response: ResponseSummary) -> float:
        """The logarithm of the overall rate. With no counts at all, half of one stands in."""
        count, exposure = response.totals[:2]
        return log_rate(count or 0.5, exposure)

    def pseudo_sd(self, response: ResponseSummary) -> float:
        """A Poisson count's information about η is its mean."""
        return max(response.mean, 0.5 / response.n) ** -0.5

    def quantiles(self, p: list[float], eta: Array, **parameters: Any) -> Array:
        """Invert the distribution function, mixed over the draws of evenly spaced ranks in η."""
        draws = eta.shape[1]
        tail = min(p[0], 1 - p[-1])
        mixed = min(max(_FEWEST_MIXED, int(_IN_THE_TAIL / tail)), draws)
        ranks = ((np.arange(mixed) + 0.5) * draws / mixed).astype(int)
        chosen = np.argsort(eta, axis=1)[:, ranks]
        eta = np.minimum(np.take_along_axis(eta, chosen, axis=1), np.log(LARGEST))
        given = {name: np.broadcast_to(x, draws)[chosen] for name, x in parameters.items()}
        return np.array([self._quantile(each, eta, given) for each in p])

    def _quantile(self, p: float, eta: Array, given: dict[str, Array]) -> Array:
        """Each row's least k with P(y ≤ k) ≥ p, which lies above `low` and is at most `high`.

        From a normal's quantile the strides double until they pass it, and then the gap is halved.
        """
        mean = self.mean(eta)
        sd = np.sqrt(mean.var(axis=1) + self.variance(eta, **given).mean(axis=1))
        k = np.maximum(mean.mean(axis=1) + special.ndtri(p) * sd, 0).round()
        low = np.full(len(k), -1.0)
        high = np.full(len(k), np.inf)
        stride = np.maximum(np.ceil(sd * _FIRST_STRIDE), 1)
        while True:
            # Beyond `LARGEST`, neighbouring floats are more than 1 apart.
            rows = np.flatnonzero(high - low > np.maximum(low / LARGEST, 1))
            if not len(rows):
                return high
            parameters = {name: x[rows] for name, x in given.items()}
            probability = self.cdf(k[rows, None], mean[rows], **parameters).mean(axis=1)
            out_of_range = ~(k[rows] < 1e3 * LARGEST)
            enough = (probability >= p) | out_of_range
            high[rows[enough]] = k[rows[enough]]
            low[rows[~enough]] = k[rows[~enough]]
            middle = np.floor((low + high) / 2)
            k = np.where(k == high, np.maximum(k - stride, middle), np.minimum(k + stride, middle))
            stride *= 2
