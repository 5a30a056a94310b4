"""A smooth's spline, and what turns a table's columns into its Z.

Beyond its outer knots a spline is a line, though its prior would let it bend there as it does
within. So for new rows out there, Z has further columns for those bends. No data bear on their
effects, and the row's code is negative, as it is for a level that was never seen.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.latent.encoder import Encoder
from bayes_linear.inputs.design.latent.rows import BasisRows, CurveRows
from bayes_linear.inputs.design.latent.splines import Margin, bendiness, row_products
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula import derivatives
from bayes_linear.inputs.formula.calls import SmoothCall
from bayes_linear.inputs.formula.expressions import Constant, Match, Node, Operation
from bayes_linear.inputs.formula.factors import Factor
from bayes_linear.inputs.formula.layout import Levels, categories, codes, numbers
from bayes_linear.inputs.formula.transforms import State
from bayes_linear.runtime.threads import across_cores

PIECE = 2**14  # rows whose basis stays in the processor's cache
_POWERS = (1.5, 3.0)  # of a penalty. On a log-normal column they suit √x and log x
_UNEVEN = 3  # the widest ninth of a column over its narrowest, which chance seldom gives
_MOST_POOLED = 40  # knots that the data may give to pooled levels, whose work is cubic in them


class Shape(NamedTuple):
    """What the data choose of a smooth: its margins' number of knots, and their penalty's power."""

    knots: int
    power: float


@dataclass(frozen=True, eq=False)
class Curve:
    """One call's spline. With labels in by=, it is that of the level at `place` among `levels`,
    or with no place that of every level."""

    call: SmoothCall
    margins: tuple[Margin, ...]
    state: Mapping[str, State]
    levels: Levels = ()
    place: int | None = None

    @property
    def name(self) -> str:
        if not (by := self.call.by):
            return self.call.name
        level = "" if self.place is None else f"[{self.levels[self.place]}]"
        return f"{self.call.name}:{(self.levels and by.column) or by.name}{level}"

    @property
    def key(self) -> str:
        return f"{self.call.key} basis {self.place or 0}"

    @property
    def pooled(self) -> bool:
        return bool(self.levels) and self.place is None

    @property
    def shape(self) -> Shape:
        return Shape(max(margin.size for margin in self.margins), self.margins[0].power)

    @property
    def higher_powers(self) -> list[float]:
        """Those that its penalty could have in place of its own, if it is of one skewed column."""
        margin, *others = self.margins
        gaps = np.diff(np.quantile(margin.knots, np.linspace(0, 1, self.call.ladder[0])))
        # A running median, since one wide gap is a stray value or a pause, and no skew.
        gaps = np.median([gaps[:-2], gaps[1:-1], gaps[2:]], axis=0)
        skewed = not others and gaps.max() > _UNEVEN * gaps.min()
        return [power for power in _POWERS if skewed and power > margin.power]

    def places(self, selected: SelectedRows) -> Any:
        """Of each row's level among `levels`."""
        by = self.call.by
        assert by is not None
        return codes(
            by.name, categories(by.name, by.node, selected, self.state), self.levels, selected
        )

    def read(self, selected: SelectedRows) -> tuple[SelectedRows, Any, list[Array], Array]:
        """Its own rows and their positions, the arguments there, and what it is multiplied by."""
        by, own, name = self.call.by, np.arange(len(selected)), self.call.name
        if self.place is not None:
            selected = selected.take(own := np.flatnonzero(self.places(selected) == self.place))
        factor = by.node if by and not self.levels else Constant(1.0)
        xs = [numbers(name, x.node, selected, self.state) for x in self.call.arguments]
        return selected, own, xs, numbers(name, factor, selected, self.state)

    def functions(self, xs: Sequence[Array], slope_in: int | None = None) -> Array:
        pairs = enumerate(zip(self.margins, xs, strict=True))
        return row_products([margin(x, slope=axis == slope_in) for axis, (margin, x) in pairs])


@dataclass(frozen=True, eq=False, kw_only=True)
class CurveEncoder(Encoder):
    curve: Curve
    basis: Array  # from the curve's functions to Z
    saturated: bool  # whether every distinct value is a knot

    @property
    def higher_knots(self) -> list[int]:
        """The numbers of knots that it could have in place of its own."""
        ladder = () if self.saturated else self.curve.call.ladder
        return [k for k in ladder if k > self.curve.shape.knots]

    def at(self, xs: Sequence[Array], slope_in: int | None = None) -> Array:
        """Z at these values of the arguments, or its derivative in one of them."""
        return self.curve.functions(xs, slope_in) @ self.basis

    def slope(self, selected: SelectedRows, variable: str) -> Array:
        call, n = self.curve.call, len(selected)
        selected, own, xs, factor = self.curve.read(selected)

        def with_bends(slope_in: int | None) -> Array:
            return np.hstack([self.at(xs, slope_in), self._beyond(xs, slope_in)])

        dZ = np.zeros((n, self.basis.shape[1] + self._beyond(xs).shape[1]))
        for axis, x in enumerate(call.factors[: len(xs) + (not self.curve.levels)]):
            if len(own) and derivatives.moves(x.node, variable):
                inner = derivatives.slope(x.node, variable, selected, self.state)[:, None]
                change = with_bends(axis) * factor[:, None] if axis < len(xs) else with_bends(None)
                dZ[own] += inner * change
        return dZ

    def rows(self, selected: SelectedRows, codes: Any) -> CurveRows:
        within, (_, own, xs, factor) = self.training_rows(selected), self.curve.read(selected)
        if not (bends := self._beyond(xs)).size:
            return within
        further, outside = np.zeros((len(selected), bends.shape[1])), own[bends.any(axis=1)]
        further[own], within.codes[outside] = bends * factor[:, None], -1 - within.codes[outside]
        return type(within)(within.codes, np.hstack([within.Z, further]))

    def training_rows(self, selected: SelectedRows) -> CurveRows:
        return BasisRows(np.zeros(len(selected), np.int64), self._within(selected))

    def _within(self, selected: SelectedRows) -> Array:
        Z = np.zeros((len(selected), self.basis.shape[1]))

        def fill(piece: tuple[int, SelectedRows]) -> None:
            _, own, xs, factor = self.curve.read(piece[1])
            Z[piece[0] * PIECE + own] = self.at(xs) * factor[:, None]

        list(across_cores(fill, list(enumerate(selected.split(PIECE)))))
        return Z

    def _beyond(self, xs: Sequence[Array], slope_in: int | None = None) -> Array:
        """The further columns that these values need. The ends of the margins take turns, so
        that a column stands for the same bend however many there are."""
        ends = [
            size * bends * (slope_in in (None, axis))
            for axis, (margin, size) in enumerate(zip(self.curve.margins, self._sizes, strict=True))
            for bends in margin.beyond(xs[axis], slope=axis == slope_in)
        ]
        count = max((end.shape[1] for end in ends), default=0)
        found = np.zeros((len(xs[0]), count * len(ends)))
        for k, end in enumerate(ends):
            found[:, k :: len(ends)][:, : end.shape[1]] = end
        return found

    @functools.cached_property
    def _sizes(self) -> list[float]:
        return bendiness(self.curve.margins, self.basis)


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothEncoder(CurveEncoder):
    """Of one curve's departure from its line."""

    means: Array  # of the arguments, over its training rows; none if they are constant there

    @property
    def labels(self) -> list[Any]:
        return list(range(self.basis.shape[1]))

    def lines(self) -> Iterator[tuple[list[Factor], Factor]]:
        """Each column that has no penalty, after the arguments that it is a product of."""
        curve, call = self.curve, self.curve.call
        straight = [axis for axis in range(len(self.means)) if not curve.margins[axis].periodic]
        for count in range(not call.by or bool(curve.levels), len(straight) + 1):
            for axes in itertools.combinations(straight, count):
                xs = [call.arguments[axis] for axis in axes]
                means = map(Constant, self.means[list(axes)].tolist())
                nodes: list[Node] = [
                    Operation("Sub", (x.node, m)) for x, m in zip(xs, means, strict=True)
                ]
                if call.by and curve.place is not None:
                    nodes.append(Match(call.by.node, (curve.levels[curve.place],)))
                elif call.by:
                    nodes.append(call.by.node)
                node = functools.reduce(lambda a, b: Operation("Mult", (a, b)), nodes)
                column = ":".join(x.name for x in xs)
                name = self.name + f"[{column}]" * (len(call.arguments) > 1)
                line = Factor(name, node, stands_for=column) if xs else call.by
                assert line is not None
                yield xs, line


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledEncoder(CurveEncoder):
    """Of each level's departure from the common curve: in height, in line, and in its bends."""

    @property
    def labels(self) -> list[Any]:
        return list(self.curve.levels)

    @property
    def higher_knots(self) -> list[int]:
        return [k for k in super().higher_knots if k ** len(self.curve.margins) <= _MOST_POOLED]

    def training_rows(self, selected: SelectedRows) -> CurveRows:
        return CurveRows(self.curve.places(selected).astype(np.int64), self._within(selected))
