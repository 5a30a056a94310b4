"""Weighted means and spreads of the design columns and the response, in one pass."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.design.rows import Block


@dataclass(frozen=True, eq=False)
class Moments:
    """The arrays are (d + 1,): the columns of X, then y − offset (plain y if it is binary)."""

    count: int  # rows
    n: float  # Σw
    mean: Array
    squares: Array  # Σw·(x − mean)²
    products: Array  # Σw·(x − mean)·(response − its mean)
    low: Array  # the two values of a column that has at most two; otherwise NaN
    high: Array

    @staticmethod
    def of(block: Block, *, binary: bool) -> Moments:
        w, n = block.weights, float(block.weights.sum())
        response = block.y if binary else block.y - block.offset
        moves = w * (response - w @ response / n)
        parts = [_describe(part, w, n, moves) for part in (block.X, response[:, None])]
        return Moments(len(block), n, *(np.concatenate(pair) for pair in zip(*parts, strict=True)))

    def merge(self, other: Moments) -> Moments:
        n, shift = self.n + other.n, other.mean - self.mean
        between = shift * (self.n * other.n / n)
        squares = self.squares + other.squares + between * shift
        products = self.products + other.products + between * shift[-1]
        values = _two_values(np.array([self.low, self.high, other.low, other.high]))
        mean = self.mean + shift * (other.n / n)
        return Moments(self.count + other.count, n, mean, squares, products, *values)

    @property
    def constant(self) -> NDArray[np.bool_]:
        return self.low == self.high

    @property
    def sd(self) -> Array:
        """With divisor Σw − 1; exactly 0 for a constant column."""
        return np.where(self.constant, 0.0, np.sqrt(self.squares / max(self.n - 1, 1e-300)))

    @property
    def rms(self) -> Array:
        """The root mean square about zero."""
        return np.sqrt(self.squares / self.n + self.mean**2)


def _describe(X: Array, w: Array, n: float, moves: Array) -> tuple[Array, ...]:
    mean = w @ X / n
    centred = X - mean
    products = moves @ centred
    centred *= centred
    # A few rows are enough to rule most columns out of having only two values.
    low, high = _two_values(X[:16])
    maybe = ~np.isnan(low)
    low[maybe], high[maybe] = _two_values(X[:, maybe])
    return mean, w @ centred, products, low, high


def _two_values(X: Array) -> tuple[Array, Array]:
    low, high = X.min(axis=0), X.max(axis=0)
    few = ((low == X) | (high == X)).all(axis=0)
    return np.where(few, low, np.nan), np.where(few, high, np.nan)
