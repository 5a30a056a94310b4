"""The map between θ, which the priors are written on, and β, which is reported."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.sparse import Centred, as_csr, dense, is_sparse, shifted
from bayes_linear.model.terms.predictors import Predictor


@dataclass(frozen=True, eq=False)
class Centring:
    """X·β = (X − centre)·mixing·θ, so an intercept in θ is the prediction at the centre.

    Both are by design column. `centre` is zero for intercepts, and wherever nothing is centred.
    `mixing` takes their lower-order columns out of products; it is unit triangular in the order of
    degree, or None for the identity.
    """

    predictors: tuple[Predictor, ...]
    centre: Array
    mixing: Array | None = None
    own: int = 0  # how many coefficients of the family's follow, which are the same in both

    def columns(self, X: Any) -> Any:
        """A new matrix, whose coefficients are θ."""
        if is_sparse(X) and self.mixing is None:
            return Centred(*shifted(X, self.centre))
        return self._mixed(dense(X) - self.centre)

    def triangle(self, R: Array) -> Array:
        """`columns` for a rotation of the rows, in which the ones are ones no longer."""
        ones = next((p.columns.start for p in self.predictors if p.intercept), 0)
        return self._mixed(R - R[:, [ones]] * self.centre)

    def to_beta(self, theta: Any) -> Any:
        """Of (..., d), for arrays and tensors alike."""
        theta = theta if self.mixing is None else theta @ self._mixing.T
        return theta - (theta @ self._shifts.T) @ self._places

    def to_theta(self, beta: Array) -> Array:
        theta = beta + (beta @ self._shifts.T) @ self._places
        return theta if self.mixing is None else theta @ self._unmixing.T

    @cached_property
    def matrix(self) -> Any:
        """The sparse matrix from θ to β."""
        from scipy.sparse import eye_array

        centring = eye_array(self._shifts.shape[1]) - as_csr(self._places.T) @ as_csr(self._shifts)
        return as_csr(centring if self.mixing is None else centring @ as_csr(self._mixing))

    @property
    def moved(self) -> NDArray[np.bool_]:
        """Where θ is not β."""
        moved = self._shifts.any(axis=1) @ self._places > 0
        if self.mixing is None:
            return moved
        return moved | (self._mixing != np.eye(len(moved))).any(axis=1)

    def _mixed(self, X: Array) -> Array:
        return X if self.mixing is None else X @ self.mixing

    @cached_property
    def _mixing(self) -> Array:
        assert self.mixing is not None
        blocks = (self.mixing[p.columns, p.columns] for p in self.predictors)
        return block_diag(*blocks, np.eye(self.own))

    @cached_property
    def _unmixing(self) -> Array:
        return unit_inverse(self._mixing)

    @cached_property
    def _shifts(self) -> Array:
        """For each predictor, what centring adds to its intercept."""
        shifts = np.zeros((len(self.predictors), self.predictors[-1].span.stop + self.own))
        for line, own in zip(shifts, self.predictors, strict=True):
            # A threshold is compared with the first output, so it moves the other way.
            source, sign = (self.predictors[0], -1) if own.output.threshold else (own, 1)
            line[source.span] = sign * own.intercept * self.centre[source.columns]
        return shifts

    @cached_property
    def _places(self) -> Array:
        starts = [predictor.span.start for predictor in self.predictors]
        return 1.0 * np.equal.outer(starts, np.arange(self._shifts.shape[1]))


def unit_inverse(matrix: Array) -> Array:
    """Of a unit triangular matrix in any order, by substitution, whatever the units."""
    identity = inverse = np.eye(len(matrix))
    for _ in matrix:  # each round settles the rows of one more degree
        before, inverse = inverse, identity + (identity - matrix) @ inverse
        if np.array_equal(before, inverse):
            break
    return inverse
