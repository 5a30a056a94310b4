"""Cubic splines in a basis where the penalty ∫f″² is a plain sum of squares (Wood 2017, §5.3–5.6).

A margin is the spline of one column: first the functions with no penalty, then those whose
coefficients a give ∫f″² = ‖a‖². A surface has the product of each function of one margin with each
of the other.

That penalty asks for the same bendiness everywhere. A skewed column, such as a dose or an income,
mostly bends fast where its values crowd and slowly in its tail. For that the penalty is ∫hᵖ·f″²,
where h is the local gap between knots. At p = 3 the curve may bend as much between any two knots.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array

# Beyond the knots each piece of f″ is so much longer than the last, which loses under 1% of the
# curve's variance; and there are at most so many, which reach 10¹² times the outer knots' gap.
_GROWTH, _MOST_PIECES = 1.25, 120


class TooFewValues(ValueError):
    """The rows cannot tell a curve from a line."""


@dataclass(frozen=True, eq=False)
class Margin:
    """Straight beyond the outer `knots`, unless it is `periodic`: those two are then one point."""

    knots: Array
    periodic: bool
    power: float = 0.0  # p

    @staticmethod
    def over(
        values: Array, k: int, period: float | None, power: float = 0.0
    ) -> tuple["Margin", bool]:
        """With k knots, or one for each of the sorted distinct `values`; and whether it has that.

        They are evenly spaced over a period, or else over the values' ranks; with a `power`, over
        the ranks' normal scores, since much of a skewed column's range is in its last few rows.
        """
        count = len(
            np.unique(np.round((values - values[0]) / period % 1, 9) % 1) if period else values
        )
        if period:
            return Margin(values[0] + np.linspace(0, period, min(k, count) + 1), True), count <= k
        shares = np.linspace(0, 1, min(k, count))
        if power and k < count:
            shares = special.ndtr(special.ndtri(1 / (count + 1)) * (1 - 2 * shares))
            shares = (shares - shares[0]) / (shares[-1] - shares[0])
        return Margin(np.quantile(values, shares), False, power), count <= k

    @property
    def unpenalised(self) -> int:
        """How many functions come first: the constant, and unless it is periodic the line."""
        return 1 if self.periodic else 2

    @property
    def size(self) -> int:
        return len(self.knots) - self.periodic

    @property
    def width(self) -> float:
        return float(self.knots[-1] - self.knots[0])

    def __call__(self, x: Array, *, slope: bool = False) -> Array:
        """(n, size). The line runs from 0 to 1 between the outer knots."""
        values = self._functions((x - self.knots[0]) / self.width, int(slope))
        return values / self.width if slope else values

    def nearly_spans(self, x: Array) -> bool:
        """Whether no x is beyond an outer knot by over half the gap to the next."""
        low, high = 1.5 * self.knots[[0, -1]] - 0.5 * self.knots[[1, -2]]
        return self.periodic or bool(((low <= x) & (x <= high)).all())

    def beyond(self, x: Array, *, slope: bool = False) -> list[Array]:
        """For each end, (n, ·): as many further functions with ∫f″² = ‖a‖² as reach x.

        f″ is 1/√h on one piece of length h. At a distance d past the piece's start, of which m lies
        within it, f′ is m/√h and f is m·(d − m/2)/√h.
        """
        found = []
        for sign, end in () if self.periodic else ((-1, 0), (1, -1)):
            distance = np.maximum(sign * (x - self.knots[end]), 0)[:, None] / self.width
            lengths = np.diff(self.knots)[end] / self.width * _GROWTH ** np.arange(_MOST_PIECES)
            starts = np.cumsum(lengths) - lengths
            reached = starts < distance.max(initial=0)
            d, h = distance - starts[reached], lengths[reached]
            m = np.clip(d, 0, h)
            found.append(
                m / np.sqrt(h * self._weights[end]) * (sign / self.width if slope else d - m / 2)
            )
        return found

    @functools.cached_property
    def _weights(self) -> Array:
        """hᵖ between each two knots. h is a geometric mean over a tenth of them, since single
        gaps between many quantiles are mostly chance."""
        logs, reach = np.log(np.diff(self.knots)), len(self.knots) // 20
        window = np.full(2 * reach + 1, 1 / (2 * reach + 1))
        local = np.convolve(np.pad(logs, reach, "reflect", reflect_type="odd"), window, "valid")
        return np.exp(self.power * (local - local.mean()))

    @functools.cached_property
    def _functions(self) -> Any:
        t = (self.knots - self.knots[0]) / self.width
        return _periodic(t) if self.periodic else _natural(t, self._weights)


def _curvature_penalty(t: Array, weights: Any = 1.0) -> Array:
    """S, for which ∫weight·f″² = γᵀSγ, where f″ is γ at the knots t and linear between them."""
    h = np.diff(t) * weights
    return np.diag(np.append(h, 0) + np.append(0, h)) / 3 + (np.diag(h, 1) + np.diag(h, -1)) / 6


def _natural(t: Array, weights: Array) -> Any:
    """f″ is 0 at the outer knots and beyond. With S = LLᵀ, it is L⁻ᵀa at the inner ones."""
    from scipy.interpolate import PPoly

    L = np.linalg.cholesky(_curvature_penalty(t, weights)[1:-1, 1:-1])
    curvature, ends = np.pad(np.linalg.inv(L).T, ((2, 2), (2, 0))), np.r_[-1, t, 2]
    pieces = [np.diff(curvature, axis=0) / np.diff(ends)[:, None], curvature[:-1]]
    functions = PPoly(np.array(pieces), ends).antiderivative(2)
    functions.c[-1, :, 0], functions.c[-2, :, 1], functions.c[-1, :, 1] = 1, 1, ends[:-1]
    return functions


def _periodic(t: Array) -> Any:
    """From the splines that are 1 at one knot and 0 at the others, by their penalty's axes."""
    from scipy.interpolate import CubicSpline

    values = np.eye(len(t) - 1)[np.r_[: len(t) - 1, 0]]
    curvature = CubicSpline(t, values, bc_type="periodic")(t, 2)
    penalties, axes = np.linalg.eigh(curvature.T @ _curvature_penalty(t) @ curvature)
    # An axis has either sign, and a sine and a cosine share a penalty. This root is unique.
    root = axes[:, 1:] / penalties[1:] @ axes[:, 1:].T
    root = np.linalg.cholesky((root - root[-1] - root[:, -1:] + root[-1, -1])[:-1, :-1])
    columns = np.column_stack([np.ones(len(t)), values[:, :-1] @ root])
    return CubicSpline(t, columns, bc_type="periodic")


def row_products(parts: Sequence[Array]) -> Array:
    """Every column of one times every column of the next, whose place varies fastest."""
    return functools.reduce(
        lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), a.shape[1] * b.shape[1]), parts
    )


def bendiness(margins: Sequence[Margin], basis: Array) -> list[float]:
    """For each margin, the sd of its coefficients a where τ is 1. For a surface it is their root
    mean square over the other margin's knots."""
    found, basis = [], basis.reshape(*(margin.size for margin in margins), -1)
    for axis, margin in enumerate(margins):
        a = np.moveaxis(basis, axis, 0)[margin.unpenalised :]
        for other in (*margins[:axis], *margins[axis + 1 :]):
            a = other(other.knots) @ a
        found.append(float(np.sqrt((a**2).sum(axis=-1).mean())))
    return found


def whole_basis(margins: Sequence[Margin], R: Array) -> tuple[Array, Array]:
    """The matrices from the margins' `row_products` to orthonormal columns that have no penalty,
    and to a smooth's Z.

    RᵀR is the mean over the training rows of the products' squares and cross-products. Over those
    rows Z is orthogonal to all that has no penalty, and ‖z‖² averages 1. A surface's penalty is the
    sum of the margins', each of which is scaled so.
    """
    places = np.arange(R.shape[1]).reshape([margin.size for margin in margins])
    each, mean_squares = [], []
    for axis, margin in enumerate(margins):
        own = np.moveaxis(places, axis, 0).reshape(margin.size, -1)[:, 0]
        each.append(T := _demmler_reinsch(R[:, own], margin.unpenalised))
        mean_squares.append(((R[:, own] @ T) ** 2).sum(axis=0))
    T = np.asarray(np.kron(*each), float) if len(each) > 1 else each[0]
    curved = [m.unpenalised for m in margins] <= np.indices(places.shape).reshape(
        len(margins), -1
    ).T
    if len(margins) > 1:  # a product of two curves has the penalty 1/λ + 1/μ at unit size
        T = T * np.where(curved.all(axis=1), np.add.outer(*mean_squares).ravel() + 1e-24, 1) ** -0.5
    T = T[:, np.argsort(curved.any(axis=1), kind="stable")]
    unpenalised = int((~curved).all(axis=1).sum())
    whole = T @ _demmler_reinsch(R @ T, unpenalised)
    return whole[:, :unpenalised], whole[:, unpenalised:]


def _demmler_reinsch(R: Array, k: int) -> Array:
    """T, for which the columns of R·T are orthogonal. The first k, which have no penalty, have
    length 1. The others keep a penalty that is a sum of squares, and have a total square of 1."""
    free, rest = R[:, :k], R.shape[1] - k
    W = np.vstack([-np.linalg.lstsq(free, R[:, k:])[0], np.eye(rest)])
    _, lengths, Vt = np.linalg.svd(R @ W)
    if not (total := np.linalg.norm(lengths)) > 1e-12 * np.linalg.norm(R[:, k:]):
        raise TooFewValues("it has too few distinct values for a curve")
    unit = np.linalg.pinv(np.linalg.qr(free, "r"))
    return np.hstack([np.pad(unit, ((0, rest), (0, 0))), W @ Vt.T / total])
