"""Transforms that learn something from the training rows and replay it on any others.

Each one reduces rows to a summary, summaries merge, and the merged summary gives the state: a
tuple of floats. So a table read in chunks gets the same state as one held whole. Weights count as
repeated rows. A bad argument or unusable data raises `ValueError`, and the caller names the term.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.formula.limits import MAX_DEGREE, MAX_KNOTS

type State = tuple[float, ...]

# A spline continues this share of its range past each end, so that it has a slope there.
SPLINE_MARGIN = 1e-3


@dataclass(frozen=True, eq=False)
class Recurrence:
    """The polynomials that are orthonormal over some weighted values, up to degree `order`.

    b[k] p[k+1] = (x - a[k]) p[k] - b[k-1] p[k-1], so a[0] is the mean and b[0] the standard
    deviation. `b` is shorter than `order` when there are too few distinct values.
    """

    order: int
    total: float
    a: Array
    b: Array

    @staticmethod
    def of(x: Array, weights: Array, order: int) -> Recurrence:
        """Lanczos's method, with each polynomial kept orthogonal to all earlier ones."""
        total = float(weights.sum())
        if x.min() == x.max():
            return Recurrence(order, total, x[:1].copy(), np.empty(0))
        mean = float(np.sum(weights * x) / total)
        unit = float(np.abs(x - mean).max())  # squares of the raw values could overflow
        if not math.isfinite(unit):
            raise ValueError("its values are too large. Divide them by a constant")
        z = (x - mean) / unit
        basis = [np.sqrt(weights / total)]
        a: list[float] = []
        b: list[float] = []
        while True:
            step = z * basis[-1]
            a.append(float(step @ basis[-1]))
            if len(b) == order:
                break
            for earlier in reversed(basis):
                step -= (step @ earlier) * earlier
            length = float(np.linalg.norm(step))
            if not length > (1e-10 if b else 0.0):
                break
            b.append(length)
            basis.append(step / length)
        return Recurrence(order, total, mean + unit * np.array(a), unit * np.array(b))

    def merge(self, other: Recurrence) -> Recurrence:
        """Gauss quadrature stands in for each side: k + 1 nodes keep 2k + 1 moments exactly."""
        origin = self.a[0]
        nodes, weights = [], []
        for side in (self, other):
            values, vectors = np.linalg.eigh(np.diag(side.a - origin) + np.diag(side.b, -1))
            nodes.append(values)
            weights.append(side.total * vectors[0] ** 2)
        both = Recurrence.of(np.concatenate(nodes), np.concatenate(weights), self.order)
        return Recurrence(self.order, both.total, both.a + origin, both.b)


@dataclass(frozen=True)
class Extent:
    low: float
    high: float
    quantiles: State = ()

    def merge(self, other: Extent) -> Extent:
        return Extent(min(self.low, other.low), max(self.high, other.high))


@dataclass(frozen=True)
class Scale:
    """(x - center) / scale, where True stands for the mean or the standard deviation."""

    center: bool | float = True
    scale: bool | float = True
    ddof: float = 1

    fields = None
    state_size = 2

    def __post_init__(self) -> None:
        for name in ("center", "scale", "ddof"):
            _check_number(name, getattr(self, name))

    def summarise(self, x: Array, weights: Array) -> Recurrence:
        return Recurrence.of(x, weights, 1)

    def learn(self, seen: Recurrence) -> State:
        mean, sd = float(seen.a[0]), float(seen.b[0]) if len(seen.b) else 0.0
        center = mean if self.center is True else float(self.center)
        if self.scale is not True:
            return center, 1.0 if self.scale is False else float(self.scale)
        spread = math.hypot(sd, mean - center)
        if spread == 0:
            raise ValueError("its values are all the same, so they have no scale. Remove it")
        if seen.total <= self.ddof:
            raise ValueError(f"the rows, or their weights, must number more than {self.ddof}")
        return center, spread * math.sqrt(seen.total / (seen.total - self.ddof))

    def apply(self, x: Array, state: State) -> Array:
        return (x - state[0]) / state[1]


@dataclass(frozen=True)
class Poly:
    """Powers 1 to `degree`, made orthonormal over the training rows unless `raw`."""

    degree: int = 1
    raw: bool = False

    def __post_init__(self) -> None:
        _check_count("degree", self.degree, 1, MAX_DEGREE)
        _check_flag("raw", self.raw)

    @property
    def fields(self) -> range:
        return range(self.degree) if self.raw else range(1, self.degree + 1)

    @property
    def state_size(self) -> int:
        return 0 if self.raw else 1 + 2 * self.degree

    def summarise(self, x: Array, weights: Array) -> Recurrence:
        return Recurrence.of(x, weights, self.degree)

    def learn(self, seen: Recurrence) -> State:
        if len(seen.b) < self.degree:
            raise ValueError(f"it needs {self.degree + 1} distinct values. Lower the degree")
        return (seen.total, *seen.a[:-1].tolist(), *seen.b.tolist())

    def apply(self, x: Array, state: State) -> Array:
        """(n, degree)."""
        if self.raw:
            return np.array([x**power for power in range(1, self.degree + 1)]).T
        a, b = state[1 : 1 + self.degree], (0.0, *state[1 + self.degree :])
        p = [np.zeros_like(x), np.full_like(x, 1 / np.sqrt(state[0]))]
        for k in range(self.degree):
            p.append(((x - a[k]) * p[-1] - b[k] * p[-2]) / b[k + 1])
        return np.array(p[2:]).T


@dataclass(frozen=True)
class Spline:
    """A B-spline basis. Its state is the lower bound, the inner knots and the upper bound."""

    df: int | None = None
    knots: tuple[float, ...] | None = None
    degree: int = 3
    include_intercept: bool = False
    lower_bound: float | None = None
    upper_bound: float | None = None
    extrapolation: str = "raise"

    def __post_init__(self) -> None:
        _check_count("degree", self.degree, 0, MAX_DEGREE)
        _check_flag("include_intercept", self.include_intercept)
        if self.df is not None:
            _check_count("df", self.df, max(1, self.degree + self.include_intercept), MAX_KNOTS)
        if self.knots is not None:
            if self.df is not None:
                raise ValueError("give df or knots, not both")
            if not isinstance(self.knots, tuple) or len(self.knots) > MAX_KNOTS:
                raise ValueError(f"knots must be a list of at most {MAX_KNOTS} numbers")
        for value in (*(self.knots or ()), self.lower_bound, self.upper_bound):
            if value is not None or value in (self.knots or ()):
                _check_number("each knot and bound", value)
        if self.extrapolation not in ("raise", "clip", "extend"):
            raise ValueError("extrapolation must be 'raise', 'clip' or 'extend'")
        if self.degree + self.n_knots == 0:
            raise ValueError("a spline of degree 0 needs df or knots")

    @property
    def n_quantiles(self) -> int:
        return self.df - self.degree - self.include_intercept if self.df else 0

    @property
    def n_knots(self) -> int:
        return len(self.knots) if self.knots else self.n_quantiles

    @property
    def fields(self) -> range:
        return range(0 if self.include_intercept else 1, self.n_knots + self.degree + 1)

    @property
    def state_size(self) -> int:
        return self.n_knots + 2

    def summarise(self, x: Array, weights: Array) -> Extent:
        low = float(x.min() if self.lower_bound is None else self.lower_bound)
        high = float(x.max() if self.upper_bound is None else self.upper_bound)
        if not self.n_quantiles:
            return Extent(low, high)
        if self.extrapolation == "clip":
            inside = (low <= x) & (x <= high)
            if not inside.any():
                raise ValueError("no value lies between its bounds")
            x, weights = x[inside], weights[inside]
        return Extent(low, high, _quantiles(x, weights, self.n_quantiles))

    def learn(self, seen: Extent) -> State:
        inner = sorted(map(float, self.knots or seen.quantiles))
        if not all(seen.low < knot < seen.high for knot in inner or [seen.low / 2 + seen.high / 2]):
            raise ValueError(
                f"its knots must lie strictly between {seen.low:g} and {seen.high:g}. "
                "Give knots=[...] in that range, or a lower df if many values are tied"
            )
        return (seen.low, *inner, seen.high)

    def apply(self, x: Array, state: State) -> Array:
        """(n, len(fields))."""
        low, high = state[0], state[-1]
        margin = SPLINE_MARGIN * (high - low)
        outside = (x < low - margin) | (x > high + margin)
        if self.extrapolation == "clip":
            x = np.clip(x, low, high)
        elif self.extrapolation == "raise" and outside.any():
            raise ValueError(
                f"the value {x[outside][0]:g} is outside the spline's range, {low:g} to {high:g}. "
                "Widen lower_bound and upper_bound, or add extrapolation='clip' or 'extend'"
            )
        return self._basis(state)(x)

    def slopes(self, x: Array, state: State) -> Array:
        slopes = self._basis(state)(x, nu=1)
        if self.extrapolation == "clip":
            slopes[(x < state[0]) | (x > state[-1])] = 0
        return slopes

    def _basis(self, state: State) -> Any:
        from scipy.interpolate import BSpline

        coefficients = np.eye(self.fields.stop)[:, self.fields.start :]
        return BSpline(np.pad(state, self.degree, mode="edge"), coefficients, self.degree)


@dataclass(frozen=True)
class NaturalSpline(Spline):
    """R's `ns`: cubic between its bounds, and straight beyond them."""

    @property
    def fields(self) -> range:
        return range(1, self.n_knots + 2)

    def apply(self, x: Array, state: State) -> Array:
        inside = np.clip(x, state[0], state[-1])
        return self._basis(state)(inside) + (x - inside)[:, None] * self.slopes(x, state)

    def slopes(self, x: Array, state: State) -> Array:
        return self._basis(state)(np.clip(x, state[0], state[-1]), nu=1)

    def _basis(self, state: State) -> Any:
        """The B-splines but the first, turned so that the last have no curvature at the bounds."""
        from scipy.interpolate import BSpline

        knots, each = np.pad(state, 3, mode="edge"), np.eye(len(state) + 2)[:, 1:]
        curvature = BSpline(knots, each, 3)([state[0], state[-1]], nu=2)
        return BSpline(knots, each @ np.linalg.qr(curvature.T, "complete").Q[:, 2:], 3)


def natural_spline(
    df: int | None = None,
    knots: tuple[float, ...] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> NaturalSpline:
    # Like a linear spline, it has a column for each knot and one more. Knots are chosen among the
    # values within the bounds, as when the others are clipped.
    return NaturalSpline(df, knots, 1, False, lower_bound, upper_bound, "clip")


type Transform = Scale | Poly | Spline


def center() -> Scale:
    return Scale(scale=False)


def standardize(
    center: bool | float = True, rescale: bool | float = True, ddof: float = 0
) -> Scale:
    return Scale(center, rescale, ddof)


def _quantiles(x: Array, weights: Array, count: int) -> State:
    """Evenly spaced inner quantiles, equal to NumPy's on rows repeated by their weights."""
    order = np.argsort(x)
    ranks = np.cumsum(weights[order] / min(weights.min(), 1.0))
    wanted = np.linspace(0, ranks[-1] - 1, count + 2)[1:-1]
    floor = np.floor(wanted)
    places = np.searchsorted(ranks, [floor, floor + 1], side="right")
    below, above = x[order[np.minimum(places, len(x) - 1)]]
    return tuple((below + (wanted - floor) * (above - below)).tolist())


def _check_number(name: str, value: Any) -> None:
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"{name} must be a number")


def _check_count(name: str, value: Any, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}")


def _check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be True or False")
