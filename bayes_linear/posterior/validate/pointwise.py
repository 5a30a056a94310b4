"""The result of any cross-validation, for each unit that is left out, and its totals.

A unit is a row, or a whole level of a group. For unit i with the response yᵢ, as in Vehtari, Gelman
and Gabry (2017),

    elpdᵢ = log p(yᵢ | the other units),
    pᵢ    = log p(yᵢ | all the units) − elpdᵢ.

The sum of the first is the expected log predictive density, and that of the second is the effective
number of parameters. A row of weight w counts as w copies, and its figures are those of one copy.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import listing, warn
from bayes_linear.inputs.design.rows import Rows

# Importance weights that all stay below so many times their average are harmless, whatever their
# Pareto k. It is a judgement, and the manual states it.
_HARMLESS_WEIGHT = 5


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What is predicted of each of n units. The arrays are (n,).

    `observed` is `y` on the scale of the mean, such as a share of the trials. `sides` is 1 for a
    row whose value is known only to be above y, and then perhaps at most `upper`, and −1 for one
    that is at most y. `truncation` is the time at which a row entered. `causes` numbers the events'
    causes in the order in which they first occur.
    """

    y: Array
    observed: Array
    weights: Array
    index: pd.Index
    sides: Array | float = 0.0
    upper: Array | float = np.inf
    truncation: Array | float = -np.inf
    causes: Array | float = 0.0

    @staticmethod
    def of(rows: Rows) -> Outcomes:
        parts, indexes = [], []
        for block in rows.blocks():
            ends = block.support.ends(block.y, **block.known)
            truncation = block.support.truncation(block.y, **block.known)
            event = block.known.get("event", 0 * block.y)
            parts.append([*ends, block.observed, block.weights, truncation, event])
            indexes.append(block.index)
        low, high, observed, weights, truncation, causes = np.hstack(parts)
        sides = np.select([low == high, np.isinf(low)], [0.0, -1.0], 1.0)
        causes[causes > 0], _ = pd.factorize(causes[causes > 0])
        y: Any = np.where(sides < 0, high, low)
        upper = np.where(sides > 0, high, np.inf)
        index = indexes[0].append(indexes[1:])
        return Outcomes(y, observed, weights, index, sides, upper, truncation, causes)

    @property
    def weighted(self) -> bool:
        return bool((self.weights != 1).any())


@dataclass(frozen=True, eq=False)
class Subsample:
    """A simple random sample of m `rows`, and what PSIS added to their approximate figures, (m,).

    The errors are 0 for an influential row, which gets PSIS whether or not it is sampled. So it
    says nothing of the rows that stay approximate.
    """

    rows: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    elpd_errors: Array = field(default_factory=lambda: np.empty(0))
    p_errors: Array = field(default_factory=lambda: np.empty(0))

    def __len__(self) -> int:
        return len(self.rows)


class Total(NamedTuple):
    estimate: float
    se: float
    subsampling_se: float


@dataclass(frozen=True, eq=False)
class LeftOut:
    """The figures of each of n units, (n,), from the posterior without that unit.

    `pareto_k` is to be at most `good_k`, and `largest_weight` is the largest importance weight over
    their average. They are NaN where a unit had no importance sampling. `mean` is the expected
    response, (level, n), if it was asked for. The `subsample` is empty unless some of the figures
    are approximate.
    """

    outcomes: Outcomes
    elpd: Array
    p: Array
    pareto_k: Array
    largest_weight: Array
    good_k: float
    mean: Array | None = None
    subsample: Subsample = field(default_factory=Subsample)

    @property
    def unreliable(self) -> NDArray[np.intp]:
        """The positions of the influential units, worst first.

        Pareto k sees the shape of the weights' tail and not its size. A row that a classifier is
        very sure of has a high k, with weights that are all but equal, and does no harm.
        """
        high_k = self.pareto_k > self.good_k
        places = np.flatnonzero(high_k & (self.largest_weight > _HARMLESS_WEIGHT))
        return places[np.argsort(-self.pareto_k[places])]

    @property
    def total_elpd(self) -> Total:
        return self._total(self.elpd, self.subsample.elpd_errors)

    @property
    def total_p(self) -> Total:
        return self._total(self.p, self.subsample.p_errors)

    def elpd_difference(self, other: LeftOut) -> Total:
        """This total elpd less that of another fit of the same units, with the same subsample."""
        errors = self.subsample.elpd_errors - other.subsample.elpd_errors
        return self._total(self.elpd - other.elpd, errors)

    def _total(self, values: Array, errors: Array) -> Total:
        """Σ w·value. Its standard error is √N times the values' sd, where N = Σ w.

        With a subsample it is the difference estimator (Magnusson, Andersen, Jonasson and Vehtari
        2020): each of the n − m rows outside the sample is taken to have the sample's mean error.
        """
        w = self.outcomes.weights
        N = w.sum()
        total = w @ values
        se = np.sqrt(N * (w @ (values - total / N) ** 2) / (N - 1)) if N > 1 else np.nan
        if not self.subsample:
            return Total(float(total), float(se), 0.0)
        n = len(w)
        m = len(self.subsample)
        errors = w[self.subsample.rows] * errors
        total += (n - m) * errors.mean()
        subsampling_se = n * np.sqrt((1 - m / n) * errors.var(ddof=1) / m)
        return Total(float(total), float(se), float(subsampling_se))


def warn_of_influence(left_out: LeftOut, prefix: str = "", by: str | None = None) -> None:
    """Name any unreliable rows, or levels of the group `by`."""
    places = left_out.unreliable
    if not len(places):
        return
    units = "level" if by else "row"
    if len(places) > 1:
        units += "s"
    names = listing([str(label) for label in left_out.outcomes.index[places]])
    arguments = f"by={by!r}, joint=True" if by else ""
    warn(
        f"{prefix}Leave-one-out is unreliable, and likely too hopeful, for {len(places)} "
        f"influential {units} (Pareto k up to {left_out.pareto_k[places[0]]:.2f}, limit "
        f"{left_out.good_k:.2f}), with index {names}. Look for wrong values there. If they are "
        f"right, use kfold({arguments}), which refits the model; or sample more "
        'draws, use tighter priors or, in a linear model, noise="student".'
    )
