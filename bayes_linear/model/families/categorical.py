"""What the families of several labels share: y is a level's place, and the mean a probability."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.families.base import Family, ResponseSummary


@dataclass(frozen=True)
class Categorical(Family):
    """η has an output for each level, then an axis of rows, and perhaps one of draws."""

    levels: Any = None  # a tuple, or None until the rows have shown them

    def __post_init__(self) -> None:
        if self.levels is not None:
            object.__setattr__(self, "levels", tuple(self.levels))

    def with_labels(self, labels: tuple[Any, ...]) -> Self:
        return replace(self, levels=labels)

    @abstractmethod
    def mean_change(self, eta: Any, step: Any) -> Any: ...

    def mean_slope(self, eta: Any) -> Any:
        steps = np.eye(len(eta)).reshape(len(eta), -1, *[1] * (eta.ndim - 1))
        return np.array([self.mean_change(eta, step) for step in steps])

    def variance(self, eta: Any) -> Any:
        return (p := self.mean(eta)) * (1 - p)

    def draw(self, rng: np.random.Generator, eta: Any) -> Any:
        below = self.mean(eta)[:-1].cumsum(axis=0)
        return (rng.random(eta.shape[1:]) > below).sum(axis=0, dtype=float)

    def totals(self, y: Array, offset: Array) -> list[Array]:
        return list(self.indicators(y))

    def pseudo_sd(self, response: ResponseSummary) -> float:
        return 2.0

    def indicators(self, y: Any) -> Any:
        return 1.0 * np.equal.outer(np.arange(len(self.levels)), y)

    def shares(self, response: ResponseSummary) -> Array:
        """Of each level, and never 0."""
        return (response.totals + 0.5) / (response.totals + 0.5).sum()


def own(eta: Any, output: Any) -> Any:
    """Each row's own output."""
    return eta[np.ravel(output).astype(np.intp), np.arange(eta.shape[1])]


def own_tensor(eta: Any, output: Any, xp: Any) -> Any:
    """As `own`; 0 where there is no such output."""
    return (eta * xp.eq(xp.arange(eta.shape[0])[:, None], output)).sum(axis=0)
