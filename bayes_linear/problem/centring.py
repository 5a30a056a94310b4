"""The map between θ, which the priors are written on, and β, which is reported."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_linear.arrays import Array


@dataclass(frozen=True, eq=False)
class Centring:
    """X·β = (X − centre)·θ, so an intercept in θ is the prediction at the centre.

    `shifts` is (outputs, d), with the centre of each output's columns; it is zero for the
    `intercepts`, and wherever nothing is centred.
    """

    shifts: Array
    intercepts: tuple[int, ...] = (0,)

    @cached_property
    def centre(self) -> Array:
        return self.shifts.sum(axis=0)

    def columns(self, X: Array) -> Array:
        """A new matrix, whose coefficients are θ."""
        return X - self.centre

    def triangle(self, R: Array) -> Array:
        """`columns` for a rotation of the rows, in which the ones are ones no longer."""
        return R - R[:, list(self.intercepts)] @ self.shifts

    def to_beta(self, theta: Any) -> Any:
        """Of (..., d), for arrays and tensors alike."""
        return theta - (theta @ self.shifts.T) @ self._places

    def to_theta(self, beta: Array) -> Array:
        return beta + (beta @ self.shifts.T) @ self._places

    @cached_property
    def _places(self) -> Array:
        return 1.0 * np.equal.outer(self.intercepts, np.arange(len(self.centre)))
