"""A smooth's curves, and what turns a table's columns into their Z.

One call of s() makes one curve, or one for each level of by=. Row i of a curve's Z is

    zᵢ = mᵢ · F(xᵢ) · basis,

where F(x) are the spline's functions (see `splines.py`), `basis` is a matrix that the training rows
fixed, and the multiplier mᵢ is the number in by=, or else 1. In the rows of another level zᵢ is 0.

Beyond its outer knots a spline is a line, though its prior would let it bend there as it does
within. So for rows to predict out there, Z has further columns for those bends. No data bear on
their effects, and the row's code is negative, as it is for a level that was never seen.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.latent.encoder import Encoder
from bayes_linear.inputs.design.latent.rows import BasisRows, CurveRows
from bayes_linear.inputs.design.latent.splines import Margin, coefficient_sds, row_products
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.values import level_codes, numbers
from bayes_linear.inputs.formula import derivatives
from bayes_linear.inputs.formula.calls import SmoothCall
from bayes_linear.inputs.formula.expressions import Constant, Match, Node, Operation
from bayes_linear.inputs.formula.layout import Levels
from bayes_linear.inputs.formula.terms import Factor
from bayes_linear.inputs.formula.transforms import State
from bayes_linear.runtime.threads import across_cores

PIECE_ROWS = 2**14  # computed at a time, so that their functions stay in the processor's cache
_POWERS = (1.5, 3.0)  # of a penalty. On a log-normal column they suit √x and log x
# A column is skewed if the widest of the stretches between its first knots is this many times the
# narrowest. That is a rule of thumb, which chance alone seldom reaches.
_UNEVEN = 3
_MOST_POOLED = 40  # functions that the data may give to pooled levels, whose work is cubic in them


class Shape(NamedTuple):
    """What the data choose of a smooth: its margins' number of knots, and their penalty's power."""

    knots: int
    power: float


class CurveData(NamedTuple):
    """What a curve reads of some rows. Each array has an entry for each row that it applies to."""

    selected: SelectedRows  # those rows
    positions: NDArray[np.intp]  # where they are among all the rows
    xs: list[Array]  # each argument's values
    multiplier: Array


@dataclass(frozen=True, eq=False)
class Curve:
    """One call's spline, with a margin for each argument.

    With labels in by=, it is the curve of `levels[place]`, or with no place that of every level.
    """

    call: SmoothCall
    margins: tuple[Margin, ...]
    state: Mapping[str, State]  # of any transforms in the arguments
    levels: Levels = ()
    place: int | None = None

    @property
    def name(self) -> str:
        """As a summary shows it: s(x), s(x):z, s(x):g or s(x):g[a]."""
        by = self.call.by
        if by is None:
            return self.call.name
        by_name = by.column if self.levels and by.column else by.name
        level = "" if self.place is None else f"[{self.levels[self.place]}]"
        return f"{self.call.name}:{by_name}{level}"

    @property
    def pooled(self) -> bool:
        return bool(self.levels) and self.place is None

    @property
    def shape(self) -> Shape:
        return Shape(max(margin.size for margin in self.margins), self.margins[0].power)

    @property
    def higher_powers(self) -> list[float]:
        """Those that its penalty could have in place of its own, if it is of one skewed column."""
        if len(self.margins) > 1:
            return []
        (margin,) = self.margins
        gaps = np.diff(np.quantile(margin.knots, np.linspace(0, 1, self.call.ladder[0])))
        # A running median of three, since one wide gap is a stray value or a pause, and no skew.
        gaps = np.median([gaps[:-2], gaps[1:-1], gaps[2:]], axis=0)
        if gaps.max() > _UNEVEN * gaps.min():
            return [power for power in _POWERS if power > margin.power]
        return []

    def level_codes(self, selected: SelectedRows) -> NDArray[np.intp]:
        """The position of each row's level among `levels`."""
        assert self.call.by is not None
        return level_codes(self.call.by, self.levels, selected, self.state)

    def read(self, selected: SelectedRows) -> CurveData:
        positions = np.arange(len(selected))
        if self.place is not None:
            positions = np.flatnonzero(self.level_codes(selected) == self.place)
            selected = selected.take(positions)
        name = self.call.name
        xs = [numbers(name, x.node, selected, self.state) for x in self.call.arguments]
        return CurveData(
            selected, positions, xs, numbers(name, self.multiplier, selected, self.state)
        )

    @property
    def multiplier(self) -> Node:
        """The number in by=, or else 1."""
        return self.call.by.node if self.call.by and not self.levels else Constant(1.0)

    def functions(self, xs: Sequence[Array], slope_in: int | None = None) -> Array:
        """F at n values of the arguments, (n, size); or its derivative in argument `slope_in`."""
        pairs = enumerate(zip(self.margins, xs, strict=True))
        return row_products([margin(x, slope=axis == slope_in) for axis, (margin, x) in pairs])


@dataclass(frozen=True, eq=False, kw_only=True)
class CurveEncoder(Encoder):
    """What the encoders of a single curve and of pooled levels share."""

    curve: Curve
    basis: Array  # (functions, columns of Z)
    saturated: bool  # whether every distinct value is a knot

    @property
    def higher_knots(self) -> list[int]:
        """The numbers of knots that it could have in place of its own."""
        if self.saturated:
            return []
        return [knots for knots in self.curve.call.ladder if knots > self.curve.shape.knots]

    def at(self, xs: Sequence[Array], slope_in: int | None = None) -> Array:
        """F·basis at these values of the arguments, or its derivative in one of them."""
        return self.curve.functions(xs, slope_in) @ self.basis

    def training_rows(self, selected: SelectedRows) -> CurveRows:
        return BasisRows(np.zeros(len(selected), np.int64), self._Z(selected))

    def rows(self, selected: SelectedRows, codes: Any) -> CurveRows:
        """The `training_rows`, with further columns if any row lies beyond the knots."""
        rows = self.training_rows(selected)
        data = self.curve.read(selected)
        bends = self._bends(data.xs)
        if not bends.size:
            return rows
        further = np.zeros((len(selected), bends.shape[1]))
        further[data.positions] = bends * data.multiplier[:, None]
        outside = data.positions[bends.any(axis=1)]
        rows.codes[outside] = -1 - rows.codes[outside]
        return type(rows)(rows.codes, np.hstack([rows.Z, further]))

    def slope(self, selected: SelectedRows, variable: str) -> Array:
        """By the product rule, since the variable may be in the multiplier and in any argument."""
        data = self.curve.read(selected)
        dZ = np.zeros((len(selected), self.basis.shape[1] + self._bends(data.xs).shape[1]))
        if not len(data.positions):
            return dZ

        def columns(slope_in: int | None) -> Array:
            return np.hstack([self.at(data.xs, slope_in), self._bends(data.xs, slope_in)])

        def slope_of(node: Node) -> Array:
            return derivatives.slope(node, variable, data.selected, self.state)[:, None]

        for axis, x in enumerate(self.curve.call.arguments):
            if derivatives.moves(x.node, variable):
                dZ[data.positions] += slope_of(x.node) * (columns(axis) * data.multiplier[:, None])
        if derivatives.moves(self.curve.multiplier, variable):
            dZ[data.positions] += slope_of(self.curve.multiplier) * columns(None)
        return dZ

    def _Z(self, selected: SelectedRows) -> Array:
        """Z without the further columns, (n, columns)."""
        Z = np.zeros((len(selected), self.basis.shape[1]))

        def fill(numbered_piece: tuple[int, SelectedRows]) -> None:
            number, piece = numbered_piece
            data = self.curve.read(piece)
            Z[number * PIECE_ROWS + data.positions] = self.at(data.xs) * data.multiplier[:, None]

        list(across_cores(fill, list(enumerate(selected.split(PIECE_ROWS)))))
        return Z

    def _bends(self, xs: Sequence[Array], slope_in: int | None = None) -> Array:
        """The further columns that these values need, or their derivative in one argument.

        The margins' ends take turns: the first piece of each end, then the second of each, and so
        on. So a column stands for the same bend, however far the other rows reach.
        """
        ends = []
        for axis, margin in enumerate(self.curve.margins):
            for bends in margin.beyond(xs[axis], slope=axis == slope_in):
                # A margin's bends do not vary with the other argument.
                scale = self._coefficient_sds[axis] if slope_in in (None, axis) else 0.0
                ends.append(scale * bends)
        pieces = max((end.shape[1] for end in ends), default=0)
        columns = np.zeros((len(xs[0]), pieces, len(ends)))
        for turn, end in enumerate(ends):
            columns[:, : end.shape[1], turn] = end
        return columns.reshape(len(columns), pieces * len(ends))

    @functools.cached_property
    def _coefficient_sds(self) -> list[float]:
        return coefficient_sds(self.curve.margins, self.basis)


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothEncoder(CurveEncoder):
    """Of one curve's departure from its line. Each column of Z has one effect."""

    means: Array  # of the arguments, over its training rows; empty if they are constant there

    @property
    def labels(self) -> list[Any]:
        return list(range(self.basis.shape[1]))

    def lines(self) -> Iterator[tuple[list[Factor], Factor]]:
        """The curve's columns that have no penalty, each after the arguments that it multiplies.

        They are x − x̄ for s(x); x − x̄, z − z̄ and their product for s(x, z); and none for a periodic
        argument. A number in by= multiplies them all, and is one more column itself.
        """
        curve, call = self.curve, self.curve.call
        if call.by and not curve.levels:
            yield [], call.by
        straight = [axis for axis in range(len(self.means)) if not curve.margins[axis].periodic]
        for count in range(1, len(straight) + 1):
            for axes in itertools.combinations(straight, count):
                yield [call.arguments[axis] for axis in axes], self._line(axes)

    def _line(self, axes: Sequence[int]) -> Factor:
        """The product of these arguments less their means, times by= or its level's dummy."""
        curve, call = self.curve, self.curve.call
        nodes: list[Node] = [
            Operation("Sub", (call.arguments[axis].node, Constant(float(self.means[axis]))))
            for axis in axes
        ]
        if call.by and curve.place is not None:
            nodes.append(Match(call.by.node, (curve.levels[curve.place],)))
        elif call.by:
            nodes.append(call.by.node)
        product = functools.reduce(lambda a, b: Operation("Mult", (a, b)), nodes)
        column = ":".join(call.arguments[axis].name for axis in axes)
        name = self.name if len(call.arguments) == 1 else f"{self.name}[{column}]"
        return Factor(name, product, stands_for=column)


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledEncoder(CurveEncoder):
    """Of each level's departure from the common curve: in height, in line, and in its bends.

    Each column of Z has an effect in each level.
    """

    @property
    def labels(self) -> list[Any]:
        return list(self.curve.levels)

    @property
    def higher_knots(self) -> list[int]:
        margins = len(self.curve.margins)
        return [knots for knots in super().higher_knots if knots**margins <= _MOST_POOLED]

    def training_rows(self, selected: SelectedRows) -> CurveRows:
        return CurveRows(self.curve.level_codes(selected).astype(np.int64), self._Z(selected))
