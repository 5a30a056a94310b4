"""Weighted means and spreads of the design columns and the response, in one pass over the rows.

Each block of rows is summarised about its own means, and the summaries are merged (Chan, Golub and
LeVeque 1983). So no digits are lost to a column that is far from zero. For two blocks of n₁ and n₂
observations whose means differ by δ, the sum of squares about the common mean is

    S = S₁ + S₂ + δ²·n₁n₂/(n₁ + n₂).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import is_sparse
from bayes_linear.model.families.base import Family

_ROUNDING = 1e-14  # an sd that is this share of the column's size is some 50 rounding errors
_FIRST_LOOK = 16  # rows, which show that most columns have more than two values


@runtime_checkable
class HasTotals(Protocol):
    """A family whose default priors or checks need further sums over the rows."""

    def totals(self, y: Array, offset: Array, **known: Array) -> list[Array]:
        """Figures of each row, (n,) each, whose weighted sums are kept."""


@dataclass(frozen=True, eq=False)
class Moments:
    """The arrays are (d + 1,): the d columns of X, then the response of one observation.

    Where the mean is η, the response is y − offset. Row i counts as wᵢ observations, which is its
    weight times any number of trials.
    """

    count: int  # of the rows
    weight: float  # the sum of their weights
    n: float  # Σw
    mean: Array
    squares: Array  # Σw·(x − mean)²
    products: Array  # Σw·(x − mean)·(response − its mean)
    low: Array  # the two values of a column that has at most two; otherwise NaN
    high: Array
    totals: Array  # the sums of the family's `totals`, however many those are

    @staticmethod
    def of(block: Block, family: Family) -> Moments:
        w = block.observations
        n = float(w.sum())
        response = block.y - block.offset if family.mean_is_eta else block.observed
        deviations = w * (response - w @ response / n)
        describe = _of_sparse if is_sparse(block.X) else _of_dense
        of_X = describe(block.X, w, n, deviations)
        of_response = _of_dense(response[:, None], w, n, deviations)
        columns = _Columns(*map(np.concatenate, zip(of_X, of_response, strict=True)))
        return Moments(
            count=len(block),
            weight=float(block.weights.sum()),
            n=n,
            totals=_totals(block, family),
            **columns._asdict(),
        )

    def merge(self, other: Moments) -> Moments:
        n = self.n + other.n
        delta = other.mean - self.mean
        between = delta * (self.n * other.n / n)
        low, high = _two_values(np.array([self.low, self.high, other.low, other.high]))
        return Moments(
            count=self.count + other.count,
            weight=self.weight + other.weight,
            n=n,
            mean=self.mean + delta * (other.n / n),
            squares=self.squares + other.squares + between * delta,
            products=self.products + other.products + between * delta[-1],
            low=low,
            high=high,
            totals=self.totals + other.totals,
        )

    def of_columns(self, columns: slice) -> Moments:
        """Of some of the columns of X, and the response."""
        kept = np.append(np.arange(len(self.mean) - 1)[columns], -1)
        return replace(self, **{name: getattr(self, name)[kept] for name in _Columns._fields})

    @property
    def constant(self) -> NDArray[np.bool_]:
        return self.low == self.high

    @property
    def sd(self) -> Array:
        """With the divisor n − 1. It is exactly 0 for a constant column."""
        return np.where(self.constant, 0.0, np.sqrt(self.squares) / max(self.n - 1, 1e-300) ** 0.5)

    @property
    def rms(self) -> Array:
        """The root mean square about zero."""
        return np.sqrt(self.squares / self.n + self.mean**2)

    def spreads(self, *, about_mean: bool) -> Array:
        """What default priors are scaled by. An sd that is only rounding error is 0."""
        if not about_mean:
            return self.rms
        if self.n <= 1:
            raise InputError(
                "Default priors are scaled by standard deviations, which need more than one row; "
                f"counted by weight there are {self.n:g}. Weights are frequencies, so scale them "
                "to sum to the number of observations, or write the priors yourself."
            )
        return np.where(self.sd > _ROUNDING * self.rms, self.sd, 0.0)


class Response:
    """The response's moments, as the `ResponseSummary` that a family asks for."""

    def __init__(self, moments: Moments, about_mean: bool = True, name: str = "y") -> None:
        self.n = moments.n
        self.mean = float(moments.mean[-1])
        self.sd = float(moments.sd[-1])
        self.totals = moments.totals
        self._moments = moments
        self._about_mean = about_mean
        self._name = name

    def spread(self) -> float:
        spread = float(self._moments.spreads(about_mean=self._about_mean)[-1])
        if spread == 0 or self._moments.constant[-1]:
            raise InputError(
                f"{self._name} is constant, so no prior can be scaled to it. Check the response, "
                "or write prior=, intercept= and sigma= yourself."
            )
        return spread


class _Columns(NamedTuple):
    """The fields of `Moments` that have an entry for each column."""

    mean: Array
    squares: Array
    products: Array
    low: Array
    high: Array


def _totals(block: Block, family: Family) -> Array:
    if not isinstance(family, HasTotals):
        return np.zeros(0)
    figures = family.totals(block.y, block.offset, **block.known)
    return np.array([block.weights @ figure for figure in figures])


def _of_dense(X: Array, w: Array, n: float, deviations: Array) -> _Columns:
    """`deviations` is w·(response − its mean)."""
    mean = w @ X / n
    centred = X - mean
    products = deviations @ centred
    squares = w @ np.square(centred, out=centred)
    low, high = _two_values(X[:_FIRST_LOOK])
    undecided = ~np.isnan(low)
    low[undecided], high[undecided] = _two_values(X[:, undecided])
    return _Columns(mean, squares, products, low, high)


def _of_sparse(X: Any, w: Array, n: float, deviations: Array) -> _Columns:
    """The same from the stored entries of a CSR matrix, with the zeros counted apart."""
    column = X.indices  # of each entry
    weight = w.repeat(np.diff(X.indptr))

    def by_column(values: Any) -> Array:
        return np.bincount(column, values, X.shape[1])

    mean = w @ X / n
    has_zeros = np.bincount(column, minlength=X.shape[1]) < X.shape[0]
    weight_of_zeros = np.where(has_zeros, n - by_column(weight), 0)
    squares = by_column(weight * (X.data - mean[column]) ** 2) + weight_of_zeros * mean**2
    products = deviations @ X - deviations.sum() * mean

    low = np.where(has_zeros, 0, np.inf)
    high = np.where(has_zeros, 0, -np.inf)
    np.minimum.at(low, column, X.data)
    np.maximum.at(high, column, X.data)
    entry_between = by_column((X.data != low[column]) & (X.data != high[column])) > 0
    zero_between = has_zeros & (low != 0) & (high != 0)
    many = entry_between | zero_between
    low[many] = np.nan
    high[many] = np.nan
    return _Columns(mean, squares, products, low, high)


def _two_values(X: Array) -> tuple[Array, Array]:
    """The least and the greatest of each column, or NaN for one that has other values too."""
    low = X.min(axis=0)
    high = X.max(axis=0)
    only_those = ((low == X) | (high == X)).all(axis=0)
    return np.where(only_those, low, np.nan), np.where(only_those, high, np.nan)
