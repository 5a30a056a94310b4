"""Independent priors together, as functions of the whole vector θ of d coefficients.

Coefficient j has the penalty ρⱼ, which is minus its log density up to a constant. It is
kinkⱼ·|θⱼ − locationⱼ| plus a smooth part. Normal priors, which are the usual ones, are worked out
all at once. Each other prior is called once, for all the coefficients that have it.
"""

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

# The least share of 1/reach² that a prior is taken to pull with. It is a rule of thumb, so that a
# prior that is all but flat there still gives a sampler's coordinates a finite size.
_LEAST_PULL = 0.1


@dataclass(frozen=True, eq=False)
class IndependentPriors:
    """A prior for each coefficient. The methods take θ of shape (..., d), within the `bounds`."""

    each: tuple[Prior, ...]
    increasing: tuple[int, ...] = ()  # adjacent places, whose coefficients are kept in that order

    @cached_property
    def bounds(self) -> Bounds | None:
        truncated = [j for j, prior in enumerate(self.each) if prior.unbounded is not prior]
        steps = self.increasing[1:]
        if not (truncated or steps):
            return None
        limits = [self.each[j].bounds for j in truncated] + [(0.0, np.inf)] * len(steps)
        return Bounds(
            d=len(self.each),
            places=np.array([*truncated, *steps]),
            step=np.array([False] * len(truncated) + [True] * len(steps)),
            lower=np.array([lower for lower, _ in limits]),
            upper=np.array([upper for _, upper in limits]),
        )

    @cached_property
    def location(self) -> Array:
        return np.array([prior.location for prior in self.each])

    @cached_property
    def kink(self) -> Array:
        return np.array([prior.kink for prior in self.each])

    @cached_property
    def flat(self) -> NDArray[np.bool_]:
        """Which priors are improper."""
        return np.array([not prior.proper for prior in self.each])

    @cached_property
    def precision(self) -> Array:
        """1/σ² for the normal priors, and 0 for all others."""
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
        of_normals = self._normal_constant - (theta - self.location) ** 2 @ self.precision / 2
        of_others = sum(prior.log_density(theta[..., j]).sum(axis=-1) for prior, j in self._others)
        return of_normals + of_others

    def gradient(self, theta: Array) -> Array:
        """The derivative of Σρ without its corners."""
        of_normals = (theta - self.location) * self.precision
        return self._with_others(of_normals, lambda prior, j: prior.gradient(theta[..., j]))

    def subgradient(self, theta: Array) -> Array:
        """The derivative of Σρ with its corners. Exactly on one, the corner adds nothing."""
        return self.gradient(theta) + self.kink * np.sign(theta - self.location)

    def ridge_weight(self, theta: Array) -> Array:
        """The precisions of the normal priors that stand in for these in a step from θ."""
        return self._with_others(
            self.precision.copy(), lambda prior, j: prior.ridge_weight(theta[j])
        )

    def whitening_precision(self, theta: Array) -> Array:
        """Precisions that describe each prior's pull over a whole posterior centred on θ, (d,).

        It is ρ′ over the distance from the location, which for a normal prior is exact. The
        distance is at least the prior's scale, so that a corner gives a finite answer.
        """

        def secant(prior: Prior, j: list[int]) -> Array:
            reach = np.hypot(theta[j] - prior.location, prior.scale)
            rise = prior.gradient(prior.location + reach) - prior.gradient(prior.location - reach)
            pull = rise / 2 + prior.kink
            return np.maximum(pull, _LEAST_PULL / reach) / reach

        with np.errstate(invalid="ignore"):  # a flat prior with one bound has an infinite scale
            return np.nan_to_num(self._with_others(self.precision.copy(), secant))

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

    def _with_others(self, values: Array, compute: Callable[[Prior, list[int]], Array]) -> Array:
        """Overwrite the entries of `values` whose priors are neither normal nor flat."""
        for prior, j in self._others:
            values[..., j] = compute(prior, j)
        return values
