"""What the families of several labels share.

y is the place of a row's level among the K levels, and the mean is each level's probability. Both
η and the mean are (K, rows), or (K, rows, draws).
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.families.base import Family, ResponseSummary


@dataclass(frozen=True)
class Categorical(Family):
    levels: Any = None  # a tuple, or None until the rows have shown them

    def __post_init__(self) -> None:
        if self.levels is not None:
            object.__setattr__(self, "levels", tuple(self.levels))

    def with_labels(self, labels: tuple[Any, ...]) -> Self:
        return replace(self, levels=labels)

    @abstractmethod
    def mean_change(self, eta: Any, step: Any) -> Any:
        """The derivative of each level's probability as η moves along `step`."""

    def mean_slope(self, eta: Any) -> Any:
        """(output, level, ...): `mean_change` along each output in turn."""
        steps = np.eye(len(eta)).reshape(len(eta), -1, *[1] * (eta.ndim - 1))
        return np.array([self.mean_change(eta, step) for step in steps])

    def variance(self, eta: Any) -> Any:
        p = self.mean(eta)
        return p * (1 - p)

    def draw(self, rng: np.random.Generator, eta: Any) -> Any:
        below = self.mean(eta)[:-1].cumsum(axis=0)
        return (rng.random(eta.shape[1:]) > below).sum(axis=0, dtype=float)

    def totals(self, y: Array, offset: Array) -> list[Array]:
        """The rows of each level."""
        return list(self.indicators(y))

    def pseudo_sd(self, response: ResponseSummary) -> float:
        """A logistic model's, at even odds."""
        return 2.0

    def indicators(self, y: Any) -> Any:
        """(K, rows), with a 1 at each row's level."""
        return np.equal.outer(np.arange(len(self.levels)), y).astype(float)

    def shares(self, response: ResponseSummary) -> Array:
        """Each level's share of the rows, with half a row added to each so that none is 0."""
        return (response.totals + 0.5) / (response.totals + 0.5).sum()


def chosen(eta: Any, output: Any) -> Any:
    """For each row, the entry of η in that row's `output`."""
    return eta[np.ravel(output).astype(np.intp), np.arange(eta.shape[1])]
