"""Limits on the coefficients θ, as k linear inequalities: lower ≤ A·θ ≤ upper.

A truncated prior limits one coefficient. Cutpoints must increase, which limits the step from each
to the next. With a slope that cannot be negative and two cutpoints, θ = (slope, c₀, c₁) has
A = [[1, 0, 0], [0, −1, 1]], and both lower limits are 0.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array

# Sds from a bound, within which some draw shows that the bound cuts the density off. It is a rule
# of thumb: where a bound does, the nearest of a thousand draws is far nearer than this.
_TOUCHING = 0.05


@dataclass(frozen=True, eq=False)
class Bounds:
    d: int  # the number of coefficients
    places: NDArray[np.intp]  # (k,): the coefficient that each inequality is about
    step: NDArray[np.bool_]  # whether it limits that coefficient less the one before
    lower: Array
    upper: Array

    @cached_property
    def A(self) -> Array:
        """(k, d)."""
        rows = np.arange(len(self.places))
        A = np.zeros((len(rows), self.d))
        A[rows, self.places] = 1
        A[rows[self.step], self.places[self.step] - 1] = -1
        return A

    def room(self, theta: Array) -> Array:
        """How far inside each bound θ is, (..., k)."""
        values = theta @ self.A.T
        return np.minimum(values - self.lower, self.upper - values)

    def inside(self, theta: Array) -> Any:
        """Whether θ, (..., d), is within all the bounds."""
        return (self.room(theta) >= 0).all(axis=-1)

    def clipped(self, theta: Array) -> Array:
        """θ, (d,), with each coefficient in turn moved just far enough to be inside."""
        theta = theta.copy()
        for j, step, lower, upper in zip(
            self.places, self.step, self.lower, self.upper, strict=True
        ):
            base = theta[j - 1] if step else 0.0
            theta[j] = np.clip(theta[j], base + lower, base + upper)
        return theta

    def touched(self, draws: Array) -> bool:
        """Whether draws of θ, (S, d), come so near a bound that it shapes their density."""
        nearest = self.room(draws).min(axis=0)
        sd = (draws @ self.A.T).std(axis=0)
        return bool((nearest < _TOUCHING * sd).any())
