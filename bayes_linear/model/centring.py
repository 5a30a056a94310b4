"""The map between θ, which the priors are written on, and β, which is reported.

A prior on the prediction at x = 0 would depend on where zero happens to be. So the priors are put
on the coefficients θ of centred columns, which give the same η:

    X·β = (X − c)·M·θ.

c is the `centre`: a column's mean, or 0 for an intercept and wherever nothing is centred. M is the
`mixing`, which takes out of each product or power what its lower-order columns explain. It is the
identity where there are none. For y ~ x with a mean x of 10, θ = (3, 2) is the line 3 + 2·(x − 10),
and so β = (−17, 2). In general, with m = M·θ, β is m with c·m taken from the intercept.
"""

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
    """c and M are by design column. Several outputs of η can have coefficients for one column."""

    predictors: tuple[Predictor, ...]
    centre: Array  # c, (columns,)
    mixing: Array | None = None  # M, unit triangular in the order of degree; None for the identity
    baseline_size: int = 0  # how many coefficients of a baseline follow, the same in θ as in β

    def columns(self, X: Any) -> Any:
        """(X − c)·M, whose coefficients are θ. It is a new matrix, which may be overwritten."""
        if is_sparse(X) and self.mixing is None:
            return Centred(*shifted(X, self.centre))
        return self._mixed(dense(X) - self.centre)

    def triangle(self, R: Array) -> Array:
        """`columns` for R = QᵀX, a rotation of the rows, which has rotated the ones too."""
        ones = next((p.columns.start for p in self.predictors if p.intercept), 0)
        return self._mixed(R - R[:, [ones]] * self.centre)

    def to_beta(self, theta: Any) -> Any:
        """Of (..., d)."""
        mixed = theta if self.mixing is None else theta @ self._mixing.T
        return mixed - (mixed @ self._shifts.T) @ self._intercepts

    def to_theta(self, beta: Array) -> Array:
        """Of (..., d)."""
        mixed = beta + (beta @ self._shifts.T) @ self._intercepts
        return mixed if self.mixing is None else mixed @ self._unmixing.T

    @cached_property
    def matrix(self) -> Any:
        """`to_beta` as a sparse matrix, (d, d)."""
        from scipy.sparse import eye_array

        uncentring = eye_array(self._d) - as_csr(self._intercepts.T) @ as_csr(self._shifts)
        return as_csr(uncentring if self.mixing is None else uncentring @ as_csr(self._mixing))

    @property
    def moved(self) -> NDArray[np.bool_]:
        """Which coefficients are not the same in θ as in β, (d,)."""
        by_centre = self._shifts.any(axis=1) @ self._intercepts > 0
        if self.mixing is None:
            return by_centre
        return by_centre | (self._mixing != np.eye(self._d)).any(axis=1)

    def _mixed(self, X: Array) -> Array:
        return X if self.mixing is None else X @ self.mixing

    @property
    def _d(self) -> int:
        return self.predictors[-1].span.stop + self.baseline_size

    @cached_property
    def _mixing(self) -> Array:
        """M by coefficient, (d, d)."""
        assert self.mixing is not None
        blocks = [self.mixing[p.columns, p.columns] for p in self.predictors]
        return block_diag(*blocks, np.eye(self.baseline_size))

    @cached_property
    def _unmixing(self) -> Array:
        return unit_inverse(self._mixing)

    @cached_property
    def _shifts(self) -> Array:
        """(predictors, d). A line's product with β is what centring adds to that intercept."""
        shifts = np.zeros((len(self.predictors), self._d))
        first = self.predictors[0]
        for line, predictor in zip(shifts, self.predictors, strict=True):
            if predictor.output.threshold:
                # A cutpoint is compared with the first output, so it moves the other way.
                line[first.span] = -self.centre[first.columns]
            elif predictor.intercept:
                line[predictor.span] = self.centre[predictor.columns]
        return shifts

    @cached_property
    def _intercepts(self) -> Array:
        """(predictors, d), with a 1 at each predictor's first coefficient."""
        starts = [predictor.span.start for predictor in self.predictors]
        return np.equal.outer(starts, np.arange(self._d)).astype(float)


def unit_inverse(matrix: Array) -> Array:
    """The inverse of a matrix that is unit triangular in some order of its rows.

    It is I + N + N² + …, where N = I − matrix has a power that is 0. Unlike a general solver this
    makes no choice of pivots, so the columns' units do not matter.
    """
    identity = np.eye(len(matrix))
    inverse = identity
    for _ in range(len(matrix)):  # each round settles the rows of one more degree
        previous = inverse
        inverse = identity + (identity - matrix) @ previous
        if np.array_equal(previous, inverse):
            break
    return inverse
