"""The residuals' own distribution in place of the model's noise: Duan's smearing (1983).

The mean of y, where log y = μ + σ·ε, is exp(μ)·E exp(σ·ε). That depends on the whole distribution
of ε, which a regression's coefficients do not. Smearing takes the expectation over the residuals.

Its uncertainty is that of Rubin's Bayesian bootstrap: each draw weighs the residuals by its own
Dirichlet weights. The residuals are those of that draw too, (z − shift)/stretch, where z are the
standardised residuals at the posterior mean. A draw with a higher μ has lower residuals, so the
doubt about the overall level is counted once, by the bootstrap.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array

# In sds. Merging residuals this close loses 0.5% of their variance, which is then put back.
_WIDTH = 0.25


@dataclass(frozen=True, eq=False)
class Smearing:
    """In draw s, ε is `nodes[k, s]` with probability `weights[k, s]`.

    For a new response, its quantile function runs through `values` at these normal `scores`.
    """

    nodes: Array
    weights: Array
    scores: Array
    values: Array

    @staticmethod
    def of(residuals: Mapping[str, Array]) -> "Smearing":
        """From a fit's record of its residuals. The weights are the same at every call."""
        z, counts = residuals["value"], residuals["count"]
        shift, stretch = residuals["shift"].ravel(), residuals["stretch"].ravel()
        nodes, merged = _coarse(z, counts)
        weights = np.random.default_rng(0).gamma(merged[:, None], size=(len(nodes), len(shift)))
        # The ith of n values has i/(n + 1) of new ones below it. A tie has its first and last i.
        last = np.cumsum(counts)
        ranks = np.column_stack([last - counts + counts.clip(max=1), last]).ravel()
        scores = special.ndtri(ranks / (last[-1] + 1))
        nodes = (nodes[:, None] - shift) / stretch
        return Smearing(nodes, weights / weights.sum(axis=0), scores, z.repeat(2))

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        return zip(self.nodes, self.weights, strict=True)

    def moment(self, k: int) -> Array:
        """(S,): the expectation of ε to a whole power."""
        return (self.weights * self.nodes**k).sum(axis=0)

    def quantile(self, p: Any) -> Any:
        """Beyond the residuals that were seen it goes on as a normal's does."""
        score = special.ndtri(p)
        inside = np.clip(score, self.scores[0], self.scores[-1])
        return np.interp(inside, self.scores, self.values) + score - inside

    def spread_out(self, size: int) -> Array:
        """As for a noise: at evenly spaced quantiles, in an order that is always the same."""
        return self.quantile((np.random.default_rng(0).permutation(size) + 0.5) / size)


def _coarse(z: Array, counts: Array) -> tuple[Array, Array]:
    """A few dozen values with the mean and the variance of `z`, and their counts."""
    bins = np.unique(np.round(z / _WIDTH), return_inverse=True)[1]
    merged, mean = np.bincount(bins, counts), np.average(z, weights=counts)
    nodes = np.bincount(bins, counts * (z - mean)) / merged
    kept = merged @ nodes**2
    return mean + nodes * (math.sqrt(counts @ (z - mean) ** 2 / kept) if kept else 1), merged
