"""The distribution of a new response on some rows, at each of S draws of their η.

It is what predictions and effects are averages of. A subclass asks for something else in place of
the response's mean: its mean in original units, or the chance of surviving to some time.
"""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import has_several_outputs


@runtime_checkable
class HasExponentialMean(Protocol):
    """A family whose mean is a multiple of exp(growth·η) in the first output.

    Its average over normal effects then has a closed form.
    """

    @property
    def growth(self) -> float: ...


@runtime_checkable
class HasMeanChange(Protocol):
    """A family of many outputs, for which the whole of `mean_slope` would be costly."""

    def mean_change(self, eta: Any, step: Any) -> Any:
        """The derivative of the mean as η moves along `step`."""


@runtime_checkable
class HasQuantiles(Protocol):
    """A family that can give a prediction's interval with less noise than its draws would."""

    def quantiles(self, p: list[float], eta: Array, **parameters: Any) -> Array:
        """Of a new response, (len(p), rows), mixed over the draws of η, (rows, S)."""


@dataclass(frozen=True, eq=False)
class Predictive(Evaluation):
    """An evaluation at S draws, with what intervals, slopes and averages need of the mean."""

    @property
    def growth(self) -> float | None:
        """k, if the mean is a multiple of exp(k·η), plus a constant."""
        family = self.problem.family
        return family.growth if isinstance(family, HasExponentialMean) else None

    @property
    def steepness(self) -> float:
        """About how many times faster than a logistic curve the mean bends in η."""
        return 1.0

    def mean_change(self, step: Array) -> Array:
        """The derivative of the mean as η moves along `step`, which has its shape."""
        family = self.problem.family
        if isinstance(family, HasMeanChange):
            return family.mean_change(self.eta, step)
        change = family.mean_slope(self.eta, **self.scales) * step
        return change.sum(axis=0) if has_several_outputs(family) else change

    def quantiles(self, p: list[float]) -> Array:
        """Of a new response, (len(p), rows), mixed over the draws."""
        family = self.problem.family
        if isinstance(family, HasQuantiles):
            return family.quantiles(p, self.eta, **self.scales)
        # Every row starts from one seed, so that its interval repeats and depends on no other row.
        rows = np.moveaxis(self.eta, -2, 0)
        drawn = [family.draw(np.random.default_rng(0), row, **self.scales) for row in rows]
        return np.quantile(drawn, p, axis=1, method="inverted_cdf")
