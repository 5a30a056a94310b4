"""A smooth as columns: its line among the predictors, and the basis of its departure from that.

Two passes fix it. The first finds the knots, and the second the basis that suits the rows.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.design.formulas import derivatives
from bayes_linear.design.formulas.calls import SmoothCall
from bayes_linear.design.formulas.expressions import Constant, Learned, Match, Node, Operation
from bayes_linear.design.formulas.factors import Factor
from bayes_linear.design.formulas.layout import Levels, cannot_compute, categories, codes, numbers
from bayes_linear.design.formulas.transforms import Scale, State
from bayes_linear.design.latent.encoder import Distinct, Encoder, Lesson
from bayes_linear.design.latent.rows import BasisRows
from bayes_linear.design.latent.splines import Margin, penalised_basis, row_products
from bayes_linear.design.selection import SelectedRows
from bayes_linear.threads import across_cores

if TYPE_CHECKING:
    from bayes_linear.design.design import Design

_PIECE = 2**14  # rows whose basis stays in the processor's cache


@dataclass(frozen=True, eq=False)
class Curve:
    """One call's spline. With labels in by=, it is that of the level at `place` among `levels`."""

    call: SmoothCall
    margins: tuple[Margin, ...]
    state: Mapping[str, State]
    levels: Levels = ()
    place: int = 0

    @property
    def level(self) -> Any:
        return self.levels[self.place]

    @property
    def name(self) -> str:
        by = self.call.by
        if by and self.levels:
            return f"{self.call.name}:{by.column or by.name}[{self.level}]"
        return f"{self.call.name}:{by.name}" if by else self.call.name

    @property
    def key(self) -> str:
        return f"{self.call.key} basis {self.place}"

    def read(self, selected: SelectedRows) -> tuple[SelectedRows, Any, list[Array], Array]:
        """Its own rows and their positions, the arguments there, and what it is multiplied by."""
        by, own, name = self.call.by, np.arange(len(selected)), self.call.name
        if by and self.levels:
            labels = categories(by.name, by.node, selected, self.state)
            own = np.flatnonzero(codes(by.name, labels, self.levels, selected) == self.place)
            selected = selected.take(own)
        factor = by.node if by and not self.levels else Constant(1.0)
        xs = [numbers(name, x.node, selected, self.state) for x in self.call.arguments]
        return selected, own, xs, numbers(name, factor, selected, self.state)

    def functions(self, xs: Sequence[Array], slope_in: int | None = None) -> Array:
        pairs = enumerate(zip(self.margins, xs, strict=True))
        return row_products([margin(x, slope=axis == slope_in) for axis, (margin, x) in pairs])


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothEncoder(Encoder):
    curve: Curve
    means: Array  # of the arguments, over its training rows
    basis: Array  # from the curve's functions to Z
    saturated: bool  # whether every distinct value is a knot

    @property
    def labels(self) -> list[Any]:
        return list(range(self.basis.shape[1]))

    def rows(self, selected: SelectedRows, codes: Any) -> BasisRows:
        Z = np.zeros((len(selected), self.basis.shape[1]))

        def fill(piece: tuple[int, SelectedRows]) -> None:
            _, own, xs, factor = self.curve.read(piece[1])
            Z[piece[0] * _PIECE + own] = self.at(xs) * factor[:, None]

        list(across_cores(fill, list(enumerate(selected.split(_PIECE)))))
        return BasisRows(np.zeros(len(Z), np.int64), Z)

    def at(self, xs: Sequence[Array], slope_in: int | None = None) -> Array:
        """Z at these values of the arguments, or its derivative in one of them."""
        return self.curve.functions(xs, slope_in) @ self.basis

    def slope(self, selected: SelectedRows, variable: str) -> Array:
        call, dZ = self.curve.call, np.zeros((len(selected), self.basis.shape[1]))
        selected, own, xs, factor = self.curve.read(selected)
        for axis, x in enumerate(call.factors[: len(xs) + (not self.curve.levels)]):
            if len(own) and derivatives.moves(x.node, variable):
                inner = derivatives.slope(x.node, variable, selected, self.state)[:, None]
                dZ[own] += inner * (
                    self.at(xs, axis) * factor[:, None] if axis < len(xs) else self.at(xs)
                )
        return dZ

    def lines(self) -> Iterator[tuple[list[Factor], Factor]]:
        """Each column that has no penalty, after the arguments that it is a product of."""
        curve, call = self.curve, self.curve.call
        straight = [axis for axis, margin in enumerate(curve.margins) if not margin.periodic]
        for count in range(not call.by or bool(curve.levels), len(straight) + 1):
            for axes in itertools.combinations(straight, count):
                xs = [call.arguments[axis] for axis in axes]
                means = map(Constant, self.means[list(axes)].tolist())
                nodes: list[Node] = [
                    Operation("Sub", (x.node, m)) for x, m in zip(xs, means, strict=True)
                ]
                if call.by:
                    nodes.append(
                        Match(call.by.node, (curve.level,)) if curve.levels else call.by.node
                    )
                node = functools.reduce(lambda a, b: Operation("Mult", (a, b)), nodes)
                column = ":".join(x.name for x in xs)
                name = self.name + f"[{column}]" * (len(call.arguments) > 1)
                line = Factor(name, node, stands_for=column) if xs else call.by
                assert line is not None
                yield xs, line


def with_lines(
    predictors: tuple[tuple[Factor, ...], ...], encoders: Sequence[Encoder]
) -> tuple[tuple[Factor, ...], ...]:
    """The predictors, and then such lines of the smooths as nothing else in the formula spans."""
    spanned, found = set(map(_like, predictors)), []
    smooths = [encoder for encoder in encoders if isinstance(encoder, SmoothEncoder)]
    for smooth in sorted(smooths, key=lambda smooth: not smooth.curve.levels):
        curve, by = smooth.curve, smooth.curve.call.by
        for xs, line in smooth.lines():
            product = _like([*xs, by] if by else xs)
            # The lines of all the levels add up to a common one.
            common = _like(xs) if curve.levels else product
            if product not in spanned and (curve.place or common not in spanned):
                found.append((line,))
            if curve.place >= len(curve.levels) - 1:
                spanned |= {product, common}
    return (*predictors, *sorted(found, key=lambda term: term[0].stands_for is not None))


def lessons(call: SmoothCall, design: Design) -> dict[str, Lesson]:
    found = {
        f"{call.key} knots {axis}": Lesson(
            partial(_distinct, call, axis, design.state), partial(_knots, call, axis)
        )
        for axis in range(len(call.arguments))
    }
    if found.keys() <= design.state.keys():
        for curve in _curves(call, design):
            found[curve.key] = Lesson(partial(_Triangle.of, curve), partial(_basis, curve))
    return found


def encoders(call: SmoothCall, design: Design) -> Iterator[Encoder]:
    for curve in _curves(call, design):
        state, count = np.array(design.state[curve.key]), len(call.arguments)
        yield SmoothEncoder(
            kind=call.function,
            side=call.side,
            name=curve.name,
            state=design.state,
            spread=float(state[0]),
            curve=curve,
            means=state[1 : 1 + count],
            basis=state[1 + count :].reshape(np.prod([m.size for m in curve.margins]), -1),
            saturated=all(design.state[f"{call.key} knots {axis}"][0] for axis in range(count)),
        )


def _like(product: Sequence[Factor]) -> frozenset[Node]:
    def raw(node: Node) -> Node:
        return (
            node.argument
            if isinstance(node, Learned) and isinstance(node.transform, Scale)
            else node
        )

    return frozenset(raw(factor.node) for factor in product)


def _curves(call: SmoothCall, design: Design) -> list[Curve]:
    knots = (design.state[f"{call.key} knots {axis}"][1:] for axis in range(len(call.arguments)))
    margins = tuple(map(Margin, map(np.array, knots), map(bool, call.periods)))
    levels: Levels = ()
    if call.by:
        flags = (False, True) * (call.by.column in design.schema.booleans)
        levels = design.factor_levels.get(call.by.name, flags)
    return [Curve(call, margins, design.state, levels, k) for k in range(len(levels) or 1)]


def _distinct(
    call: SmoothCall, axis: int, state: Mapping[str, State], selected: SelectedRows
) -> Distinct:
    return Distinct.of(numbers(call.name, call.arguments[axis].node, selected, state))


def _knots(call: SmoothCall, axis: int, seen: Distinct) -> State:
    """Whether they are as many as the distinct values, and then the knots."""
    values, period = seen.values, call.periods[axis]
    distinct = np.unique(np.round((values - values[0]) / period, 9) % 1) if period else values
    if (k := min(call.knots, len(distinct))) < 3:
        name = call.arguments[axis].name
        reason = f"{name} has {k} distinct value{'s' * (k > 1)}{' in a period' * bool(period)}"
        raise cannot_compute(call.name, ValueError(f"{reason}, and a curve needs 3. Write {name}"))
    if period:
        return (float(k == len(distinct)), *(values[0] + np.linspace(0, period, k + 1)).tolist())
    return (float(k == len(distinct)), *np.quantile(values, np.linspace(0, 1, k)).tolist())


@dataclass(frozen=True, eq=False)
class _Triangle:
    """R of √w·[a curve's functions, what it is multiplied by], over its own rows."""

    R: Array

    @staticmethod
    def of(curve: Curve, selected: SelectedRows) -> _Triangle:
        def piece(rows: SelectedRows) -> Array:
            rows, _, xs, factor = curve.read(rows)
            columns = np.column_stack([curve.functions(xs), factor])
            return np.linalg.qr(columns * np.sqrt(rows.observations)[:, None], "r")

        pieces = across_cores(piece, list(selected.split(_PIECE)))
        return _Triangle(np.linalg.qr(np.vstack(list(pieces)), "r"))

    def merge(self, other: _Triangle) -> _Triangle:
        return _Triangle(np.linalg.qr(np.vstack([self.R, other.R]), "r"))


def _basis(curve: Curve, seen: _Triangle) -> State:
    """The root mean square of what it is multiplied by, the arguments' means, and the basis."""
    if not seen.R[:, -1].any():
        raise cannot_compute(curve.name, ValueError("it is 0 in every row"))
    R = np.pad(seen.R / seen.R[0, 0], ((0, seen.R.shape[1] - len(seen.R)), (0, 0)))
    # The first function is the constant, so R's first row has the mean of each.
    averages = R[0, :-1].reshape([margin.size for margin in curve.margins])
    means = [
        margin.knots[0] + margin.width * np.moveaxis(averages, axis, 0)[1].flat[0]
        for axis, margin in enumerate(curve.margins)
    ]
    try:
        basis = penalised_basis(curve.margins, R[:, :-1])
    except ValueError as error:
        raise cannot_compute(curve.name, error) from None
    return tuple(map(float, (np.linalg.norm(R[:, -1]), *means, *basis.ravel())))
