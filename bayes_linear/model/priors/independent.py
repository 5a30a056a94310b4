"""Independent priors together, as functions of the whole coefficient vector θ."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.model.priors.base import Prior
from bayes_linear.model.priors.bounds import Bounds
from bayes_linear.model.priors.coefficients import Flat, Normal


@dataclass(frozen=True, eq=False)
class IndependentPriors:
    """A prior for each coefficient. The methods take θ of shape (..., d), within the `bounds`."""

    each: tuple[Prior, ...]
    increasing: tuple[int, ...] = ()  # adjacent places, whose coefficients are kept in that order

    @cached_property
    def bounds(self) -> Bounds | None:
        rows = [(j, False, *p.bounds) for j, p in enumerate(self.each) if p.unbounded is not p]
        rows += [(j, True, 0.0, np.inf) for j in self.increasing[1:]]
        return Bounds(len(self.each), *map(np.array, zip(*rows, strict=True))) if rows else None

    @cached_property
    def location(self) -> Array:
        return np.array([prior.location for prior in self.each])

    @cached_property
    def kink(self) -> Array:
        return np.array([prior.kink for prior in self.each])

    @cached_property
    def flat(self) -> NDArray[np.bool_]:
        return np.array([not prior.proper for prior in self.each])

    @cached_property
    def precision(self) -> Array:
        """1/τ² for the normal priors, and 0 for all others."""
        return np.array([p.sigma**-2 if type(p) is Normal else 0.0 for p in self.each])

    @property
    def gaussian(self) -> bool:
        """Whether every prior is normal or flat."""
        return not self._others

    def by_class(self) -> dict[type[Prior], list[int]]:
        """The positions of the coefficients that have each class of prior, bounds aside."""
        positions = defaultdict(list)
        for j, prior in enumerate(self.each):
            positions[type(prior.unbounded)].append(j)
        return dict(positions)

    def log_density(self, theta: Array) -> Any:
        total = self._normal_constant - (theta - self.location) ** 2 @ self.precision / 2
        return total + sum(p.log_density(theta[..., j]).sum(axis=-1) for p, j in self._others)

    def gradient(self, theta: Array) -> Array:
        """The derivative of Σρ without its corners, which `kink` describes."""
        normal = (theta - self.location) * self.precision
        return self._fill(normal, lambda prior, j: prior.gradient(theta[..., j]))

    def ridge_weight(self, theta: Array) -> Array:
        """The precisions of the normal priors that stand in for these in a step from θ."""
        return self._fill(self.precision.copy(), lambda prior, j: prior.ridge_weight(theta[j]))

    def whitening_precision(self, theta: Array) -> Array:
        """Precisions that describe each prior's pull over a whole posterior centred on θ."""

        def secant(prior: Prior, j: list[int]) -> Array:
            reach = np.hypot(theta[j] - prior.location, prior.scale)
            rise = prior.gradient(prior.location + reach) - prior.gradient(prior.location - reach)
            return np.maximum(rise / 2 + prior.kink, 0.1 / reach) / reach

        with np.errstate(invalid="ignore"):
            return np.nan_to_num(self._fill(self.precision.copy(), secant))

    @cached_property
    def _normal_constant(self) -> float:
        return np.log(self.precision[self.precision > 0] / (2 * np.pi)).sum() / 2

    @cached_property
    def _others(self) -> list[tuple[Prior, list[int]]]:
        """Each distinct prior that is neither normal nor flat, with the positions that have it."""
        positions = defaultdict(list)
        for j, prior in enumerate(self.each):
            if type(prior) not in (Normal, Flat):
                positions[prior].append(j)
        return list(positions.items())

    def _fill(self, values: Array, compute: Callable[[Prior, list[int]], Array]) -> Array:
        for prior, j in self._others:
            values[..., j] = compute(prior, j)
        return values

    def subgradient(self, theta: Array) -> Array:
        """`gradient`, with the slope of each corner's side."""
        return self.gradient(theta) + self.kink * np.sign(theta - self.location)
