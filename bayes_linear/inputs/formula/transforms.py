"""Transforms that learn something from the training rows and replay it on any others.

Each has three steps, so that a table read in chunks gets the same result as one held whole:

    scale = Scale()
    summary = scale.summarise(x1, w1).merge(scale.summarise(x2, w2))      # chunk by chunk
    state = scale.learn(summary)                                          # (mean, sd)
    scale.apply(new_x, state)

A *state* is a tuple of `state_size` floats, which a saved fit holds. A transform that makes several
columns numbers them by its `fields`. Weights count as repeated rows. A bad argument or unusable
data raises `ValueError` with a reason, to which the caller adds the term.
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
# A polynomial whose length is below this, for values within ±1, is taken for rounding error.
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class Recurrence:
    """The polynomials p₀, p₁, ... that are orthonormal over some weighted values.

    They obey the three-term recurrence b[k]·p[k+1] = (x − a[k])·p[k] − b[k−1]·p[k−1], so a[0] is
    the values' mean and b[0] their standard deviation. `total` is the sum of the weights. `b` has
    `order` entries, or fewer if there are too few distinct values, and `a` has one more.
    """

    order: int
    total: float
    a: Array
    b: Array

    @staticmethod
    def of(x: Array, weights: Array, order: int) -> Recurrence:
        """Lanczos's method, with each polynomial made orthogonal to all the earlier ones."""
        total = float(weights.sum())
        if x.min() == x.max():
            return Recurrence(order, total, x[:1].copy(), np.empty(0))
        mean = float(np.sum(weights * x) / total)
        unit = float(np.abs(x - mean).max())  # squares of the raw values could overflow
        if not math.isfinite(unit):
            raise ValueError("its values are too large. Divide them by a constant")
        z = (x - mean) / unit
        basis = [np.sqrt(weights / total)]  # each polynomial's values, times the weights' roots
        a: list[float] = []
        b: list[float] = []
        while True:
            following = z * basis[-1]
            a.append(float(following @ basis[-1]))
            if len(b) == order:
                break
            for earlier in reversed(basis):
                following -= (following @ earlier) * earlier
            length = float(np.linalg.norm(following))
            # The values are known to differ, so any length will do for the line.
            if not length > (_ROUNDING if b else 0.0):
                break
            b.append(length)
            basis.append(following / length)
        return Recurrence(order, total, mean + unit * np.array(a), unit * np.array(b))

    def merge(self, other: Recurrence) -> Recurrence:
        """The recurrence of both sets of values together.

        Each set is replaced by its Gauss quadrature, whose k + 1 nodes have the same moments up to
        degree 2k + 1. By Golub and Welsch's method the nodes are the eigenvalues of the tridiagonal
        matrix of a and b, and the weights are the squares of its eigenvectors' first entries.
        """
        origin = self.a[0]  # a large mean would cost the nodes their digits
        nodes, weights = [], []
        for side in (self, other):
            values, vectors = np.linalg.eigh(np.diag(side.a - origin) + np.diag(side.b, -1))
            nodes.append(values)
            weights.append(side.total * vectors[0] ** 2)
        both = Recurrence.of(np.concatenate(nodes), np.concatenate(weights), self.order)
        return Recurrence(self.order, both.total, both.a + origin, both.b)


@dataclass(frozen=True)
class Extent:
    """A spline's bounds. Its `quantiles` cannot be merged, so they need all rows at once."""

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

    def learn(self, summary: Recurrence) -> State:
        """What to subtract, and what to divide by."""
        mean = float(summary.a[0])
        sd = float(summary.b[0]) if len(summary.b) else 0.0
        center = mean if self.center is True else float(self.center)
        if self.scale is not True:
            return center, 1.0 if self.scale is False else float(self.scale)
        spread = math.hypot(sd, mean - center)  # the root mean square about the centre
        if spread == 0:
            raise ValueError("its values are all the same, so they have no scale. Remove it")
        if summary.total <= self.ddof:
            raise ValueError(f"the rows, or their weights, must number more than {self.ddof}")
        return center, spread * math.sqrt(summary.total / (summary.total - self.ddof))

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

    def learn(self, summary: Recurrence) -> State:
        """The sum of the weights, then the recurrence's a, then its b."""
        if len(summary.b) < self.degree:
            raise ValueError(f"it needs {self.degree + 1} distinct values. Lower the degree")
        return (summary.total, *summary.a[:-1].tolist(), *summary.b.tolist())

    def apply(self, x: Array, state: State) -> Array:
        """The columns, (n, degree). The squares of each sum to 1 over the training rows."""
        if self.raw:
            return np.array([x**power for power in range(1, self.degree + 1)]).T
        a = state[1 : 1 + self.degree]
        b = (0.0, *state[1 + self.degree :])  # with b[−1] in front, as p has p[−1]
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
            _check_count("df", self.df, max(1, self._df_without_knots), MAX_KNOTS)
        if self.knots is not None:
            if self.df is not None:
                raise ValueError("give df or knots, not both")
            if not isinstance(self.knots, tuple) or len(self.knots) > MAX_KNOTS:
                raise ValueError(f"knots must be a list of at most {MAX_KNOTS} numbers")
        bounds = [bound for bound in (self.lower_bound, self.upper_bound) if bound is not None]
        for value in (*(self.knots or ()), *bounds):
            _check_number("each knot and bound", value)
        if self.extrapolation not in ("raise", "clip", "extend"):
            raise ValueError("extrapolation must be 'raise', 'clip' or 'extend'")
        if self.degree + self.n_knots == 0:
            raise ValueError("a spline of degree 0 needs df or knots")

    @property
    def _df_without_knots(self) -> int:
        return self.degree + 1 if self.include_intercept else self.degree

    @property
    def n_quantiles(self) -> int:
        """How many inner knots `df` asks for."""
        return self.df - self._df_without_knots if self.df else 0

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

    def learn(self, summary: Extent) -> State:
        inner = sorted(map(float, self.knots or summary.quantiles))
        middle = summary.low / 2 + summary.high / 2  # with no knots, the bounds must still differ
        if not all(summary.low < knot < summary.high for knot in inner or [middle]):
            raise ValueError(
                f"its knots must lie strictly between {summary.low:g} and {summary.high:g}. "
                "Give knots=[...] in that range, or a lower df if many values are tied"
            )
        return (summary.low, *inner, summary.high)

    def refuses(self, x: Array, state: State) -> Any:
        """Which values lie beyond its range, if it does not extrapolate."""
        low, high = state[0], state[-1]
        margin = SPLINE_MARGIN * (high - low)
        return ((x < low - margin) | (x > high + margin)) & (self.extrapolation == "raise")

    def apply(self, x: Array, state: State) -> Array:
        """The columns, (n, len(fields))."""
        low, high = state[0], state[-1]
        if self.extrapolation == "clip":
            x = np.clip(x, low, high)
        elif (outside := self.refuses(x, state)).any():
            raise ValueError(
                f"the value {x[outside][0]:g} is outside the spline's range, {low:g} to {high:g}. "
                "Widen lower_bound and upper_bound, or add extrapolation='clip' or 'extend'"
            )
        return self._basis(state)(x)

    def slopes(self, x: Array, state: State) -> Array:
        """The derivative in x of each column of `apply`."""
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

    def refuses(self, x: Array, state: State) -> Any:
        return np.zeros(len(x), bool)

    @property
    def fields(self) -> range:
        return range(1, self.n_knots + 2)

    def apply(self, x: Array, state: State) -> Array:
        inside = np.clip(x, state[0], state[-1])
        return self._basis(state)(inside) + (x - inside)[:, None] * self.slopes(x, state)

    def slopes(self, x: Array, state: State) -> Array:
        return self._basis(state)(np.clip(x, state[0], state[-1]), nu=1)

    def _basis(self, state: State) -> Any:
        """The combinations of the B-splines, less the first, whose f″ is 0 at both bounds."""
        from scipy.interpolate import BSpline

        knots = np.pad(state, 3, mode="edge")
        all_but_first = np.eye(len(state) + 2)[:, 1:]
        curvature = BSpline(knots, all_but_first, 3)([state[0], state[-1]], nu=2)
        null_space = np.linalg.qr(curvature.T, "complete").Q[:, 2:]
        return BSpline(knots, all_but_first @ null_space, 3)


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
    # If the least weight is below 1, it counts as one row, and the others in proportion.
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
