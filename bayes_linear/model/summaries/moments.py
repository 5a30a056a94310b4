"""Weighted means and spreads of the design columns and the response, in one pass."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import is_sparse
from bayes_linear.model.families.base import Family


@runtime_checkable
class HasTotals(Protocol):
    """A family whose default priors or checks need further sums over the rows."""

    def totals(self, y: Array, offset: Array, **known: Array) -> list[Array]:
        """Figures of each row, (n,) each, whose weighted sums are kept."""


@dataclass(frozen=True, eq=False)
class Moments:
    """The arrays are (d + 1,): the columns of X, then the response of one observation.

    Where the mean is η, the response is y − offset.
    """

    count: int  # rows
    weight: float  # the sum of their weights
    n: float  # observations, by which all that follows is weighted
    mean: Array
    squares: Array  # Σw·(x − mean)²
    products: Array  # Σw·(x − mean)·(response − its mean)
    low: Array  # the two values of a column that has at most two; otherwise NaN
    high: Array
    totals: Array  # of what the family asks for
    fractional: bool = field(default=False, kw_only=True)  # whether any weight is

    @staticmethod
    def of(block: Block, family: Family) -> Moments:
        w, n = block.observations, float(block.observations.sum())
        response = block.y - block.offset if family.mean_is_eta else block.observed
        moves = w * (response - w @ response / n)
        parts = [_describe(part, w, n, moves) for part in (block.X, response[:, None])]
        mean, squares, products, low, high = map(np.concatenate, zip(*parts, strict=True))
        given, weight = block.weights, float(block.weights.sum())
        figures = (
            family.totals(block.y, block.offset, **block.known)
            if isinstance(family, HasTotals)
            else []
        )
        totals = np.array([given @ x for x in figures])
        fractional = bool((np.abs(given - np.rint(given)) > 1e-6).any())
        return Moments(
            len(block), weight, n, mean, squares, products, low, high, totals, fractional=fractional
        )

    def merge(self, other: Moments) -> Moments:
        n, shift = self.n + other.n, other.mean - self.mean
        between = shift * (self.n * other.n / n)
        squares = self.squares + other.squares + between * shift
        products = self.products + other.products + between * shift[-1]
        values = _two_values(np.array([self.low, self.high, other.low, other.high]))
        mean = self.mean + shift * (other.n / n)
        count, weight = self.count + other.count, self.weight + other.weight
        totals, fractional = self.totals + other.totals, self.fractional or other.fractional
        return Moments(
            count, weight, n, mean, squares, products, *values, totals, fractional=fractional
        )

    def of_columns(self, columns: slice) -> Moments:
        """Those of X, and the response."""
        arrays = self.mean, self.squares, self.products, self.low, self.high
        mean, squares, products, low, high = (np.append(x[:-1][columns], x[-1]) for x in arrays)
        return Moments(
            self.count, self.weight, self.n, mean, squares, products, low, high, self.totals
        )

    @property
    def constant(self) -> NDArray[np.bool_]:
        return self.low == self.high

    @property
    def sd(self) -> Array:
        """With divisor Σw − 1; exactly 0 for a constant column."""
        return np.where(self.constant, 0.0, np.sqrt(self.squares) / max(self.n - 1, 1e-300) ** 0.5)

    @property
    def rms(self) -> Array:
        """The root mean square about zero."""
        return np.sqrt(self.squares / self.n + self.mean**2)

    def spreads(self, *, about_mean: bool) -> Array:
        """What default priors are scaled by. One that is only rounding error is 0."""
        if not about_mean:
            return self.rms
        if self.n <= 1:
            raise InputError(
                "Default priors are scaled by standard deviations, which need more than one row; "
                f"counted by weight there are {self.n:g}. Weights are frequencies, so scale them "
                "to sum to the number of observations, or write the priors yourself."
            )
        return np.where(self.sd > 1e-14 * self.rms, self.sd, 0.0)


class Response:
    """The response's own moments, as the `ResponseSummary` that a family asks for."""

    def __init__(self, moments: Moments, about_mean: bool = True, name: str = "y") -> None:
        self.n, self.totals = moments.n, moments.totals
        self.mean, self.sd = float(moments.mean[-1]), float(moments.sd[-1])
        self._moments, self._about_mean, self._name = moments, about_mean, name

    def spread(self) -> float:
        spread = float(self._moments.spreads(about_mean=self._about_mean)[-1])
        if spread == 0 or self._moments.constant[-1]:
            raise InputError(
                f"{self._name} is constant, so no prior can be scaled to it. Check the response, "
                "or write prior=, intercept= and sigma= yourself."
            )
        return spread


def _describe(X: Array, w: Array, n: float, moves: Array) -> tuple[Array, ...]:
    if is_sparse(X):
        return _describe_sparse(X, w, n, moves)
    mean = w @ X / n
    centred = X - mean
    products = moves @ centred
    centred *= centred
    # A few rows are enough to rule most columns out of having only two values.
    low, high = _two_values(X[:16])
    maybe = ~np.isnan(low)
    low[maybe], high[maybe] = _two_values(X[:, maybe])
    return mean, w @ centred, products, low, high


def _describe_sparse(X: Any, w: Array, n: float, moves: Array) -> tuple[Array, ...]:
    def total(values: Any) -> Array:
        return np.bincount(X.indices, values, X.shape[1])

    each, mean = w.repeat(np.diff(X.indptr)), w @ X / n
    zeros = total(None) < X.shape[0]
    squares = total(each * (X.data - mean[X.indices]) ** 2) + zeros * (n - total(each)) * mean**2
    low, high = np.where(zeros, 0, np.inf), np.where(zeros, 0, -np.inf)
    np.minimum.at(low, X.indices, X.data)
    np.maximum.at(high, X.indices, X.data)
    few = total((X.data != low[X.indices]) & (X.data != high[X.indices])) == 0
    few &= ~zeros | (low == 0) | (high == 0)
    products = moves @ X - moves.sum() * mean
    return mean, squares, products, np.where(few, low, np.nan), np.where(few, high, np.nan)


def _two_values(X: Array) -> tuple[Array, Array]:
    low, high = X.min(axis=0), X.max(axis=0)
    few = ((low == X) | (high == X)).all(axis=0)
    return np.where(few, low, np.nan), np.where(few, high, np.nan)
