"""The map between θ, which the priors are written on, and β, which is reported."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array


@dataclass(frozen=True, eq=False)
class Centring:
    """X·β = (X − centre)·mixing·θ, so an intercept in θ is the prediction at the centre.

    `shifts` is (outputs, d), with the centre of each output's columns; it is zero for the
    `intercepts`, and wherever nothing is centred. `mixing` takes their lower-order columns out of
    products; it is unit triangular in the order of degree, or None for the identity.
    """

    shifts: Array
    mixing: Array | None = None
    intercepts: tuple[int, ...] = (0,)

    @cached_property
    def centre(self) -> Array:
        return self.shifts.sum(axis=0)

    def columns(self, X: Array) -> Array:
        """A new matrix, whose coefficients are θ."""
        return self._mixed(X - self.centre)

    def triangle(self, R: Array) -> Array:
        """`columns` for a rotation of the rows, in which the ones are ones no longer."""
        return self._mixed(R - R[:, list(self.intercepts)] @ self.shifts)

    def to_beta(self, theta: Any) -> Any:
        """Of (..., d), for arrays and tensors alike."""
        theta = theta if self.mixing is None else theta @ self.mixing.T
        return theta - (theta @ self.shifts.T) @ self._places

    def to_theta(self, beta: Array) -> Array:
        theta = beta + (beta @ self.shifts.T) @ self._places
        return theta if self.mixing is None else theta @ self._unmixing.T

    @property
    def moved(self) -> NDArray[np.bool_]:
        """Where θ is not β."""
        identity = np.eye(len(self.centre))
        return (self.to_beta(identity) != identity).any(axis=0)

    def _mixed(self, X: Array) -> Array:
        return X if self.mixing is None else X @ self.mixing

    @cached_property
    def _unmixing(self) -> Array:
        assert self.mixing is not None
        return unit_inverse(self.mixing)

    @cached_property
    def _places(self) -> Array:
        return 1.0 * np.equal.outer(self.intercepts, np.arange(len(self.centre)))


def unit_inverse(matrix: Array) -> Array:
    """Of a unit triangular matrix in any order, by a series that ends, whatever the units."""
    inverse = np.eye(len(matrix))
    power = step = inverse - matrix
    for _ in matrix:
        if not power.any():
            break
        inverse, power = inverse + power, power @ step
    return inverse
