"""Limits on coefficients, and on the steps between coefficients that must increase."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array


@dataclass(frozen=True, eq=False)
class Bounds:
    """lower ≤ A·θ ≤ upper. A row is a coefficient in `places`, less the one before if a `step`."""

    d: int
    places: NDArray[np.intp]
    step: NDArray[np.bool_]
    lower: Array
    upper: Array

    @cached_property
    def A(self) -> Array:
        columns = np.arange(self.d)
        before = np.equal.outer(self.places - 1, columns) & self.step[:, None]
        return 1.0 * np.equal.outer(self.places, columns) - before

    def room(self, theta: Array) -> Array:
        """How far inside each bound θ is, (..., k)."""
        values = theta @ self.A.T
        return np.minimum(values - self.lower, self.upper - values)

    def inside(self, theta: Array) -> Any:
        return (self.room(theta) >= 0).all(axis=-1)

    def clipped(self, theta: Array) -> Array:
        theta = theta.copy()
        for j, step, lower, upper in zip(
            self.places, self.step, self.lower, self.upper, strict=True
        ):
            base = theta[j - 1] if step else 0.0
            theta[j] = np.clip(theta[j], base + lower, base + upper)
        return theta

    def touched(self, draws: Array) -> bool:
        """Whether draws of θ, (S, d), come so near a bound that it shapes their density."""
        return bool((self.room(draws).min(axis=0) < 0.05 * (draws @ self.A.T).std(axis=0)).any())
