"""Cubic splines in a basis where the penalty ∫f″² is a plain sum of squares (Wood 2017, §5.3–5.6).

A penalised spline is a mixed model. If f is a line plus Σ aⱼ·fⱼ, and ∫f″² = ‖a‖², then the penalty
is a normal prior on a, and the spline is fitted like any group of effects. There are two steps.

**A margin** is the spline of one column x, which is scaled to t in [0, 1] between the outer knots.
Its functions are first those with no penalty, 1 and t, and then the fⱼ. The second derivative of a
cubic spline is linear between knots, so it is fixed by its values γ at the knots, and

    ∫f″² dt = γᵀSγ,      where a gap h between two knots adds h/3 to their two diagonal entries
                         of S, and h/6 to the two entries that join them.

With S = LLᵀ, the choice γ = L⁻ᵀa gives ∫f″² = ‖a‖², and integrating twice gives the fⱼ. For the
knots 0, ½ and 1, a natural spline has γ = 0 at both ends, and S = 1/3 is left for the middle one.
So there is one function f₁, whose f″ rises from 0 to √3 and falls to 0 again.

That penalty asks for the same bendiness everywhere. A skewed column, such as a dose or an income,
mostly bends fast where its values crowd and slowly in its tail. For that the penalty is ∫hᵖ·f″²,
where h is the local gap between knots. At p = 3 the curve may bend as much between any two knots.

**The whole basis** suits the margins to the training rows, by Demmler and Reinsch's rotation. It
makes the penalised columns Z orthogonal to each other and to the line, and scales them so that a
row's ‖z‖² averages 1. The effects' sd τ is then the typical size of the curve's departure from a
line. A surface has the product of each function of one margin with each of the other.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from bayes_linear.arrays import Array

# Beyond the knots, f″ is constant on each of a row of pieces. Each is this much longer than the
# last, so that few are needed; the steps lose under 1% of the curve's variance.
_GROWTH = 1.25
_MOST_PIECES = 120  # which reach 10¹² times the gap between the two outer knots
_PHASE_DIGITS = 9  # two values are at the same point of a period if they agree to so many decimals
# The local gap is averaged over 1/20 of the knots on each side. That is a rule of thumb: single
# gaps between many quantiles are mostly chance, and a wide window would hide the skew.
_KNOTS_PER_NEIGHBOUR = 20
_ROUNDING = 1e-12  # a length below this share of the columns' own is taken for rounding error


class TooFewValues(ValueError):
    """The rows cannot tell a curve from a line."""


@dataclass(frozen=True, eq=False)
class Margin:
    """The spline of one column.

    It is straight beyond the outer `knots`, unless it is `periodic`: those two are then one point.
    """

    knots: Array
    periodic: bool
    power: float = 0.0  # p, of the penalty

    @staticmethod
    def over(
        values: Array, k: int, period: float | None, power: float = 0.0
    ) -> tuple[Margin, bool]:
        """A margin for the sorted distinct `values`, and whether it has a knot for each of them.

        It has k knots, unless the values are fewer. They are evenly spaced over a period, or else
        over the values' ranks. With a `power` they are evenly spaced over the ranks' normal scores,
        since much of a skewed column's range is in its last few rows.
        """
        if period:
            phases = np.round((values - values[0]) / period % 1, _PHASE_DIGITS) % 1
            distinct = len(np.unique(phases))
            knots = values[0] + np.linspace(0, period, min(k, distinct) + 1)
            return Margin(knots, True), distinct <= k
        distinct = len(values)
        shares = np.linspace(0, 1, min(k, distinct))
        if power and k < distinct:
            lowest_score = special.ndtri(1 / (distinct + 1))
            shares = special.ndtr(lowest_score * (1 - 2 * shares))
            shares = (shares - shares[0]) / (shares[-1] - shares[0])
        return Margin(np.quantile(values, shares), False, power), distinct <= k

    @property
    def size(self) -> int:
        """The number of functions, which is that of the distinct knots."""
        return len(self.knots) - 1 if self.periodic else len(self.knots)

    @property
    def unpenalised(self) -> int:
        """How many functions come first: the constant, and unless it is periodic the line."""
        return 1 if self.periodic else 2

    @property
    def width(self) -> float:
        return float(self.knots[-1] - self.knots[0])

    def __call__(self, x: Array, *, slope: bool = False) -> Array:
        """The functions at n values of x, (n, size); or with `slope`, their derivatives in x."""
        t = (x - self.knots[0]) / self.width
        return self._functions(t, 1) / self.width if slope else self._functions(t)

    def nearly_spans(self, x: Array) -> bool:
        """Whether no x is beyond an outer knot by over half the gap to the next."""
        low, high = 1.5 * self.knots[[0, -1]] - 0.5 * self.knots[[1, -2]]
        return self.periodic or bool(((low <= x) & (x <= high)).all())

    def beyond(self, x: Array, *, slope: bool = False) -> list[Array]:
        """For each end, the further functions by which the prior lets the curve bend out there.

        Each array is (n, pieces), with as many pieces as it takes to reach every x. A periodic
        margin has no ends.
        """
        if self.periodic:
            return []
        return [self._bends(x, 0, slope=slope), self._bends(x, -1, slope=slope)]

    def _bends(self, x: Array, end: int, *, slope: bool) -> Array:
        """The further functions beyond `knots[end]`, whose coefficients also have the penalty ‖a‖².

        On a piece of length ℓ, where the penalty has the weight w, one has f″ = 1/√(ℓw). At a
        distance d past the piece's start, of which m = min(d, ℓ) lies within it, that gives

            f′ = m/√(ℓw)      and      f = m·(d − m/2)/√(ℓw).
        """
        outwards = -1 if end == 0 else 1
        distance = np.maximum(outwards * (x - self.knots[end]), 0)[:, None] / self.width
        lengths = np.diff(self.knots)[end] / self.width * _GROWTH ** np.arange(_MOST_PIECES)
        starts = np.cumsum(lengths) - lengths
        reached = starts < distance.max(initial=0)
        d = distance - starts[reached]
        m = np.clip(d, 0, lengths[reached])
        derivative = m / np.sqrt(lengths[reached] * self._penalty_weights[end])
        return derivative * (outwards / self.width) if slope else derivative * (d - m / 2)

    @functools.cached_property
    def _penalty_weights(self) -> Array:
        """hᵖ for each gap between knots, scaled to a geometric mean of 1.

        h is a running geometric mean of the gaps. An odd reflection keeps their trend at the ends.
        """
        reach = len(self.knots) // _KNOTS_PER_NEIGHBOUR
        log_gaps = np.pad(np.log(np.diff(self.knots)), reach, "reflect", reflect_type="odd")
        window = np.full(2 * reach + 1, 1 / (2 * reach + 1))
        log_h = np.convolve(log_gaps, window, "valid")
        return np.exp(self.power * (log_h - log_h.mean()))

    @functools.cached_property
    def _functions(self) -> Any:
        """All of them, as one of SciPy's piecewise polynomials in t."""
        t = (self.knots - self.knots[0]) / self.width
        return _periodic(t) if self.periodic else _natural(t, self._penalty_weights)


def _curvature_penalty(t: Array, weights: Array | float = 1.0) -> Array:
    """S, for which ∫weight·f″² = γᵀSγ. `weights` has one number for each gap between the knots."""
    h = np.diff(t) * weights
    diagonal = np.diag(np.append(h, 0) + np.append(0, h)) / 3
    return diagonal + (np.diag(h, 1) + np.diag(h, -1)) / 6


def _natural(t: Array, weights: Array) -> Any:
    """The functions of a natural spline on the knots t, whose f″ is 0 from the outer ones on."""
    from scipy.interpolate import PPoly

    L = np.linalg.cholesky(_curvature_penalty(t, weights)[1:-1, 1:-1])
    # SciPy carries the outer pieces on for ever, so each end gets one more, which is straight.
    breaks = np.r_[-1, t, 2]
    # γ has a row for each break, and a column for each function. 1 and t come first, with γ = 0.
    gamma = np.pad(np.linalg.inv(L).T, ((2, 2), (2, 0)))
    gamma_slopes = np.diff(gamma, axis=0) / np.diff(breaks)[:, None]
    functions = PPoly(np.array([gamma_slopes, gamma[:-1]]), breaks).antiderivative(2)
    # The coefficients are (power, piece, function), from the highest power of t − break.
    functions.c[-1, :, 0] = 1
    functions.c[-1, :, 1] = breaks[:-1]
    functions.c[-2, :, 1] = 1
    return functions


def _periodic(t: Array) -> Any:
    """The functions of a periodic spline on the knots t, of which the last is the first again.

    Such a spline is fixed by its values v at the k distinct knots, and its penalty is vᵀPv. As a
    prior, that gives v the covariance P⁺, but for a free constant. Any root of that covariance
    would serve. The eigenvectors of P are not unique, since a sine and a cosine share a penalty,
    and a saved fit needs the same functions on every machine. So the constant is fixed by vₖ = 0,
    and the root is the Cholesky factor of the other values' covariance.
    """
    from scipy.interpolate import CubicSpline

    k = len(t) - 1
    cardinal = np.eye(k)[np.r_[:k, 0]]  # the values at t of splines that are 1 at just one knot
    gamma = CubicSpline(t, cardinal, bc_type="periodic")(t, 2)
    P = gamma.T @ _curvature_penalty(t) @ gamma
    penalties, axes = np.linalg.eigh(P)
    covariance = axes[:, 1:] / penalties[1:] @ axes[:, 1:].T  # the first axis is the constant
    of_differences = covariance - covariance[-1] - covariance[:, -1:] + covariance[-1, -1]
    root = np.linalg.cholesky(of_differences[:-1, :-1])
    values = np.column_stack([np.ones(len(t)), cardinal[:, :-1] @ root])
    return CubicSpline(t, values, bc_type="periodic")


def row_products(parts: Sequence[Array]) -> Array:
    """Each column of an (n, i) array times each of an (n, j) one, which varies fastest: (n, i·j).

    A single array is returned as it is.
    """

    def product(a: Array, b: Array) -> Array:
        return (a[:, :, None] * b[:, None]).reshape(len(a), a.shape[1] * b.shape[1])

    return functools.reduce(product, parts)


def whole_basis(margins: Sequence[Margin], R: Array) -> tuple[Array, Array]:
    """The matrices that turn the margins' functions into a smooth's columns.

    Let F, (n, size), be the `row_products` of the margins on the training rows. `R` is any matrix
    with RᵀR = FᵀF/n. F times the first result has orthonormal columns, which have no penalty.
    F times the second is Z.
    """
    sizes = [margin.size for margin in margins]
    positions = np.arange(R.shape[1]).reshape(sizes)
    rotations, mean_squares = [], []
    for axis, margin in enumerate(margins):
        # This margin's functions are the products in which any other margin has its constant.
        alone = R[:, np.moveaxis(positions, axis, 0).reshape(margin.size, -1)[:, 0]]
        rotations.append(_demmler_reinsch(alone, margin.unpenalised))
        mean_squares.append(((alone @ rotations[-1]) ** 2).sum(axis=0))

    # (size, margins): whether each product has a penalised function of each margin.
    functions = np.indices(sizes).reshape(len(margins), -1).T
    curved = functions >= [margin.unpenalised for margin in margins]
    T = rotations[0] if len(margins) == 1 else _tensor_product(rotations, mean_squares, curved)

    penalised = curved.any(axis=1)
    unpenalised = int((~penalised).sum())
    T = T[:, np.argsort(penalised, kind="stable")]
    # Products of orthogonal columns need not be orthogonal, so the whole is rotated once more.
    T = T @ _demmler_reinsch(R @ T, unpenalised)
    return T[:, :unpenalised], T[:, unpenalised:]


def _tensor_product(
    rotations: Sequence[Array], mean_squares: Sequence[Array], curved: NDArray[np.bool_]
) -> Array:
    """The products of two margins' rotated functions, scaled so that each has a penalty of 1 or 0.

    A surface's penalty is the sum of the margins'. Let f and g each have the penalty 1, and the
    mean squares λ and μ. Then f·g has the penalty μ by the first margin, and λ by the second. A
    function with no penalty has a mean square of 1, so its products need no scaling.
    """
    penalties = np.add.outer(*mean_squares).ravel() + _ROUNDING**2
    scales = np.where(curved.all(axis=1), penalties, 1) ** -0.5
    return np.asarray(np.kron(*rotations), float) * scales


def _demmler_reinsch(R: Array, unpenalised: int) -> Array:
    """A square T for which the columns of R·T are orthogonal.

    The first columns of R are `unpenalised`, and come out with length 1. The others have the
    penalty ‖a‖². Neither adding the first to them nor rotating them changes it. So they are made
    orthogonal to the first, turned to their principal axes, and scaled to a total square of 1.
    """
    free, penalised = R[:, :unpenalised], R[:, unpenalised:]
    count = penalised.shape[1]
    to_residuals = np.vstack([-np.linalg.lstsq(free, penalised)[0], np.eye(count)])
    _, lengths, axes = np.linalg.svd(R @ to_residuals)
    total = np.linalg.norm(lengths)
    if not total > _ROUNDING * np.linalg.norm(penalised):
        raise TooFewValues("it has too few distinct values for a curve")
    to_orthonormal = np.pad(np.linalg.pinv(np.linalg.qr(free, "r")), ((0, count), (0, 0)))
    return np.hstack([to_orthonormal, to_residuals @ axes.T / total])


def coefficient_sds(margins: Sequence[Margin], basis: Array) -> list[float]:
    """For each margin, the prior sd of its coefficients a when the effects have τ = 1.

    `basis`, (size, effects), turns the margins' `row_products` into Z. On a surface, a varies along
    the other margin, and the result is its root mean square over that margin's knots.
    """
    by_margin = basis.reshape(*(margin.size for margin in margins), -1)
    sds = []
    for axis, margin in enumerate(margins):
        a = np.moveaxis(by_margin, axis, 0)[margin.unpenalised :]
        for other in (*margins[:axis], *margins[axis + 1 :]):
            a = other(other.knots) @ a
        sds.append(float(np.sqrt((a**2).sum(axis=-1).mean())))
    return sds
