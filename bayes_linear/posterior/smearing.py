"""The residuals' own distribution in place of the model's noise: Duan's smearing (1983).

The mean of y, where log y = μ + σ·ε, is exp(μ)·E exp(σ·ε). That depends on the whole distribution
of ε, which a regression's coefficients do not. Smearing takes the expectation over the residuals:

    E f(ε) ≈ Σ wₖ·f(εₖ).

Its uncertainty is that of Rubin's (1981) Bayesian bootstrap: each of the S draws has its own
Dirichlet weights w. The residuals are those of that draw too, εₖ = (zₖ − shift)/stretch, where z
are the standardised residuals at the posterior mean. A draw with a higher μ has lower residuals, so
the doubt about the overall level is counted once, by the bootstrap.

`predict/residuals.py` makes the record of z, shift and stretch when the fit is sampled.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array

# Residuals are merged in bins this many sds wide. By Sheppard's correction that loses width²/12 of
# their variance, which is 0.5%, and is then put back.
_BIN_WIDTH = 0.25


@dataclass(frozen=True, eq=False)
class Smearing:
    """In draw s, ε is `nodes[k, s]` with probability `weights[k, s]`.

    A new response needs a continuous ε. Its quantile function runs through `values` at these normal
    `scores`, in all draws alike.
    """

    nodes: Array
    weights: Array
    scores: Array
    values: Array

    @staticmethod
    def of(residuals: Mapping[str, Array]) -> "Smearing":
        """From a fit's record of its residuals. The weights are the same at every call."""
        z = residuals["value"]
        counts = residuals["count"]
        shift = residuals["shift"].ravel()
        stretch = residuals["stretch"].ravel()

        merged_z, merged_counts = _merged(z, counts)
        # Independent gamma variables, divided by their sum, are Dirichlet.
        size = len(merged_z), len(shift)
        gammas = np.random.default_rng(0).gamma(merged_counts[:, None], size=size)
        return Smearing(
            nodes=(merged_z[:, None] - shift) / stretch,
            weights=gammas / gammas.sum(axis=0),
            scores=_normal_scores(counts),
            values=z.repeat(2),
        )

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        """Each εₖ with its wₖ, both (S,)."""
        return zip(self.nodes, self.weights, strict=True)

    def moment(self, k: int) -> Array:
        """The expectation of ε to a whole power, (S,)."""
        return (self.weights * self.nodes**k).sum(axis=0)

    def quantile(self, p: Any) -> Any:
        """ε at the probabilities p. Beyond the residuals that were seen, its tails are normal."""
        score = special.ndtri(p)
        inside = np.clip(score, self.scores[0], self.scores[-1])
        return np.interp(inside, self.scores, self.values) + score - inside

    def spread_out(self, size: int) -> Array:
        """Errors at evenly spaced quantiles, in an order that is the same at every call."""
        return self.quantile((np.random.default_rng(0).permutation(size) + 0.5) / size)


def _merged(z: Array, counts: Array) -> tuple[Array, Array]:
    """A few dozen values with the mean and the variance of `z`, and their counts."""
    bins = np.unique(np.round(z / _BIN_WIDTH), return_inverse=True)[1]
    mean = np.average(z, weights=counts)
    bin_counts = np.bincount(bins, counts)
    deviations = np.bincount(bins, counts * (z - mean)) / bin_counts
    squares_before = counts @ (z - mean) ** 2
    squares_after = bin_counts @ deviations**2
    if squares_after:
        deviations *= math.sqrt(squares_before / squares_after)
    return mean + deviations, bin_counts


def _normal_scores(counts: Array) -> Array:
    """Two scores for each sorted value: those of the first and the last of its `counts` copies.

    The value of rank i among n has i/(n + 1) of new values below it.
    """
    last_rank = np.cumsum(counts)
    first_rank = last_rank - counts + np.minimum(counts, 1)  # a count may be a fraction
    ranks = np.column_stack([first_rank, last_rank]).ravel()
    return special.ndtri(ranks / (last_rank[-1] + 1))
