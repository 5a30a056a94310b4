"""The distribution of a new response on some rows, at each of S draws of their η.

It is what predictions and effects are averages of. A subclass asks for something else in place of
the response's mean: its mean in original units, or the chance of surviving to some time.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import Family, has_several_outputs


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
class HasCurve(Protocol):
    """A family that is another one, whose η is a curve in this one's η and the covariates."""

    def through_curve(
        self, eta: Any, step: Any, covariate_steps: Mapping[str, Any], **given: Any
    ) -> tuple[Family, Any, Any]:
        """The other family, its η, and the derivative of that along these steps."""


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

    def slope(self, change: Evaluation) -> Array:
        """The mean's derivative in a predictor. `change` has that of η and of any covariates."""
        family = self.problem.family
        if not isinstance(family, HasCurve):
            return self.mean_change(change.eta)
        base, eta, step = family.through_curve(
            self.eta, change.eta, change.covariates, **self.given
        )
        with np.errstate(invalid="ignore"):
            return replace(self, problem=replace(self.problem, family=base), eta=eta).mean_change(
                step
            )

    def mean_change(self, step: Array) -> Array:
        """The derivative of the mean as η moves along `step`, which has its shape."""
        family = self.problem.family
        if isinstance(family, HasMeanChange):
            return family.mean_change(self.eta, step)
        change = family.mean_slope(self.eta, **self.scales, **self.covariates) * step
        return change.sum(axis=0) if has_several_outputs(family) else change

    def quantiles(self, p: list[float]) -> Array:
        """Of a new response, (len(p), rows), mixed over the draws."""
        family = self.problem.family
        if isinstance(family, HasQuantiles):
            roles = (*family.support.covariates, family.support.scaled_by)
            known = {role: x for role, x in self.given.items() if role in roles}
            return family.quantiles(p, self.eta, **self.scales, **known)
        # Every row starts from one seed, so that its interval repeats and depends on no other row.
        rows = np.moveaxis(self.eta, -2, 0)
        drawn = [family.draw(np.random.default_rng(0), row, **self.scales) for row in rows]
        return np.quantile(drawn, p, axis=1, method="inverted_cdf")
