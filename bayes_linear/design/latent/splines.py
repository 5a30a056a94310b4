"""Cubic splines in a basis where the penalty ∫f″² is a plain sum of squares (Wood 2017, §5.3–5.6).

A margin is the spline of one column: first the functions with no penalty, then those whose
coefficients a give ∫f″² = ‖a‖². A surface has the product of each function of one margin with each
of the other.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linear.arrays import Array


@dataclass(frozen=True, eq=False)
class Margin:
    """Straight beyond the outer `knots`, unless it is `periodic`: those two are then one point."""

    knots: Array
    periodic: bool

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

    @functools.cached_property
    def _functions(self) -> Any:
        t = (self.knots - self.knots[0]) / self.width
        return _periodic(t) if self.periodic else _natural(t)


def _curvature_penalty(t: Array) -> Array:
    """S, for which ∫f″² = γᵀSγ, where f″ is γ at the knots t and linear between them."""
    h = np.diff(t)
    return np.diag(np.append(h, 0) + np.append(0, h)) / 3 + (np.diag(h, 1) + np.diag(h, -1)) / 6


def _natural(t: Array) -> Any:
    """f″ is 0 at the outer knots and beyond. With S = LLᵀ, it is L⁻ᵀa at the inner ones."""
    from scipy.interpolate import PPoly

    L = np.linalg.cholesky(_curvature_penalty(t)[1:-1, 1:-1])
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


def penalised_basis(margins: Sequence[Margin], R: Array) -> Array:
    """The matrix from the margins' `row_products` to a smooth's Z.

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
    return T @ _demmler_reinsch(R @ T, unpenalised)[:, unpenalised:]


def _demmler_reinsch(R: Array, k: int) -> Array:
    """T, for which the columns of R·T are orthogonal. The first k, which have no penalty, have
    length 1. The others keep a penalty that is a sum of squares, and have a total square of 1."""
    free, rest = R[:, :k], R.shape[1] - k
    W = np.vstack([-np.linalg.lstsq(free, R[:, k:])[0], np.eye(rest)])
    _, lengths, Vt = np.linalg.svd(R @ W)
    if not (total := np.linalg.norm(lengths)) > 1e-12 * np.linalg.norm(R[:, k:]):
        raise ValueError("it has too few distinct values for a curve")
    unit = np.linalg.pinv(np.linalg.qr(free, "r"))
    return np.hstack([np.pad(unit, ((0, rest), (0, 0))), W @ Vt.T / total])
