"""What the training rows fix of a curve, and how a design's state holds it.

It takes two passes. The first finds each argument's distinct values, and so its knots. The second
finds the triangle R of the spline's functions on the rows, from which `splines.whole_basis` makes
the basis. Under the key of its call, such as "~s(x):g", a smooth has these entries:

    shape           the number of knots and the penalty's power, if the data have changed them
    knots <axis>    1 if every distinct value is a knot, or else 0; then the knots
    basis <level>   the numbers of a `Basis`
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.latent.curves import PIECE_ROWS, Curve, Shape
from bayes_linear.inputs.design.latent.splines import Margin, TooFewValues, whole_basis
from bayes_linear.inputs.design.lessons import Distinct, Lesson
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.values import numbers
from bayes_linear.inputs.formula.calls import FEWEST_KNOTS, SmoothCall
from bayes_linear.inputs.formula.messages import cannot_compute
from bayes_linear.inputs.formula.transforms import State
from bayes_linear.runtime.threads import across_cores

_ROUNDING = 1e-12  # an sd below this share of the whole column's range is taken for none
# A period is compared with this quantile of the gaps between values, and not with their median,
# since rows at random times can show a cycle that is shorter than most of their gaps.
_SHORT_GAPS = 0.05


def shape_key(call: SmoothCall) -> str:
    return f"{call.key} shape"


def knots_keys(call: SmoothCall) -> list[str]:
    return [f"{call.key} knots {axis}" for axis in range(len(call.arguments))]


def basis_key(curve: Curve) -> str:
    return f"{curve.call.key} basis {curve.place or 0}"


def shape_of(call: SmoothCall, state: Mapping[str, State]) -> Shape:
    """The shape that the data chose; or else k=, or the fewest knots, and a plain penalty."""
    knots, power = state.get(shape_key(call), (call.knots or call.ladder[0], 0.0))
    return Shape(int(knots), power)


def margins_of(call: SmoothCall, state: Mapping[str, State]) -> tuple[Margin, ...]:
    power = shape_of(call, state).power
    return tuple(
        Margin(np.array(state[key][1:]), bool(period), power)
        for key, period in zip(knots_keys(call), call.periods, strict=True)
    )


def is_saturated(call: SmoothCall, state: Mapping[str, State]) -> bool:
    """Whether every distinct value of every argument is a knot."""
    return all(state[key][0] for key in knots_keys(call))


@dataclass(frozen=True, eq=False)
class Basis:
    """What a curve's own rows fixed.

    A level with two distinct values has no `matrix`, and one with a single value no `means` either.
    """

    spread: float  # the root mean square of the curve's multiplier
    means: Array = field(default_factory=lambda: np.empty(0))  # of the arguments
    matrix: Array = field(default_factory=lambda: np.empty(0))  # (functions, columns of Z)

    @staticmethod
    def of(curve: Curve) -> Basis:
        """As the curve's state has it."""
        numbers = np.array(curve.state[basis_key(curve)])
        spread, means, matrix = np.split(numbers, [1, 1 + len(curve.margins)])
        functions = math.prod(margin.size for margin in curve.margins)
        return Basis(float(spread[0]), means, matrix.reshape(functions, -1))

    @property
    def state(self) -> State:
        return (self.spread, *self.means.tolist(), *self.matrix.ravel().tolist())


def knots_lessons(call: SmoothCall, state: Mapping[str, State]) -> dict[str, Lesson]:
    """The first pass: one lesson for each argument."""
    shape = shape_of(call, state)
    return {
        key: Lesson(partial(_distinct, call, axis, state), partial(_knots, call, axis, shape))
        for axis, key in enumerate(knots_keys(call))
    }


def basis_lesson(curve: Curve) -> Lesson:
    """The second pass."""
    return Lesson(partial(_Triangle.of, curve), lambda triangle: _basis(curve, triangle.R).state)


def _distinct(
    call: SmoothCall, axis: int, state: Mapping[str, State], selected: SelectedRows
) -> Distinct:
    return Distinct.of(numbers(call.name, call.arguments[axis].node, selected, state))


def _knots(call: SmoothCall, axis: int, shape: Shape, distinct: Distinct) -> State:
    values = distinct.values
    period = call.periods[axis]
    name = call.arguments[axis].name
    if period and len(values) >= FEWEST_KNOTS:
        _require_visible_period(call, name, period, values)
    margin, saturated = Margin.over(values, shape.knots, period, shape.power)
    if margin.size < FEWEST_KNOTS:
        count = "1 distinct value" if margin.size == 1 else f"{margin.size} distinct values"
        where = " in a period" if period else ""
        raise cannot_compute(
            call.name, f"{name} has {count}{where}, and a curve needs {FEWEST_KNOTS}. Write {name}"
        )
    return (float(saturated), *margin.knots.tolist())


def _require_visible_period(call: SmoothCall, name: str, period: float, values: Array) -> None:
    """Nyquist's limit: rows show a cycle only if there are two or more to a period."""
    gap = np.quantile(np.diff(values), _SHORT_GAPS)
    if period < 2 * gap:
        limit = "twice the gap" if period >= gap else "the gap"
        raise cannot_compute(
            call.name,
            f"the period, {period:g}, is shorter than {limit} between rows, which is {gap:g} or "
            f"more, so they cannot show such a cycle. A period is in the units of {name}; for "
            "dates in days, a year is period=365.25",
        )


@dataclass(frozen=True, eq=False)
class _Triangle:
    """R of the QR factorisation of √w·[F, m] over a curve's own rows.

    w are the rows' weights, F the spline's functions, and m the multiplier. The triangles of two
    sets of rows, one above the other, have the same R as all those rows.
    """

    R: Array

    @staticmethod
    def of(curve: Curve, selected: SelectedRows) -> _Triangle:
        def of_piece(piece: SelectedRows) -> Array:
            data = curve.read(piece)
            columns = np.column_stack([curve.functions(data.xs), data.multiplier])
            return np.linalg.qr(columns * np.sqrt(data.selected.observations)[:, None], "r")

        triangles = across_cores(of_piece, list(selected.split(PIECE_ROWS)))
        return _Triangle(np.linalg.qr(np.vstack(list(triangles)), "r"))

    def merge(self, other: _Triangle) -> _Triangle:
        return _Triangle(np.linalg.qr(np.vstack([self.R, other.R]), "r"))


def _basis(curve: Curve, triangle: Array) -> Basis:
    """From the `_Triangle`'s R.

    The first function is the constant, so R[0, 0] is ±√Σw. Divided by that, R's first row has each
    function's mean, and its other rows have their spread about the means.
    """
    if not triangle[:, -1].any():
        raise cannot_compute(curve.name, "it is 0 in every row")
    missing_rows = triangle.shape[1] - len(triangle)  # if there are fewer rows than functions
    R = np.pad(triangle / triangle[0, 0], ((0, missing_rows), (0, 0)))
    spread = float(np.linalg.norm(R[:, -1]))
    R = R[:, :-1]
    is_one_level = curve.place is not None
    if is_one_level and np.abs(R[1:]).max() < _ROUNDING:
        return Basis(spread)
    means = _argument_means(curve, R[0])
    try:
        lines, bends = whole_basis(curve.margins, R)
    except TooFewValues as error:
        if is_one_level and len(curve.margins) == 1:
            return Basis(spread, means)
        raise cannot_compute(curve.name, error) from None
    # A single curve's line is among the coefficients, but those of pooled levels are effects.
    return Basis(spread, means, np.hstack([lines, bends]) if curve.pooled else bends)


def _argument_means(curve: Curve, function_means: Array) -> Array:
    """A margin's second function is its argument, scaled to [0, 1] between the outer knots.

    A periodic margin has no such function. Its entry means nothing, and no line reads it.
    """
    by_margin = function_means.reshape([margin.size for margin in curve.margins])
    means = []
    for axis, margin in enumerate(curve.margins):
        scaled_mean = np.moveaxis(by_margin, axis, 0)[1].flat[0]  # times any other's constant
        means.append(margin.knots[0] + margin.width * scaled_mean)
    return np.array(means)
