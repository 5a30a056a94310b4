"""From a call of s() and the training rows to its curves.

Two passes fix them. The first finds the knots, and the second the basis that suits the rows.

With labels in by=, a few levels each get a curve with its own sd. Many are pooled, as under mgcv's
bs="fs": there is a common curve, and the levels' departures from it share their sds. The work then
grows with the levels, and not with their cube.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.latent import lines
from bayes_linear.inputs.design.latent.curves import (
    PIECE,
    Curve,
    CurveEncoder,
    PooledEncoder,
    Shape,
    SmoothEncoder,
)
from bayes_linear.inputs.design.latent.encoder import Distinct, Lesson
from bayes_linear.inputs.design.latent.splines import Margin, TooFewValues, whole_basis
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.calls import SmoothCall
from bayes_linear.inputs.formula.layout import Levels, cannot_compute, numbers
from bayes_linear.inputs.formula.transforms import State
from bayes_linear.runtime.threads import across_cores

if TYPE_CHECKING:
    from bayes_linear.inputs.design.design import Design

_MOST_APART = 12  # levels that each have their own sd, as the months may. More take minutes
_ROUNDING = 1e-12  # of a spread, over the whole column's range


class ByLevel(enum.IntEnum):
    """What each level of by= gets. A design keeps the choice in its state."""

    CURVE = 0
    CURVE_AND_HEIGHT = 1
    POOLED = 2


def lessons(written: SmoothCall, design: Design) -> dict[str, Lesson]:
    found: dict[str, Lesson] = {}
    for call in _with_common(written, design):
        first = {
            f"{call.key} knots {axis}": Lesson(
                partial(_distinct, call, axis, design.state),
                partial(_knots, call, axis, design.state),
            )
            for axis in range(len(call.arguments))
        }
        if _levels(call, design):
            choice = (float(_by_level(call, design)),)
            first[f"{call.key} levels"] = Lesson(_nothing, lambda _, state=choice: state)  # type: ignore[misc]
        found |= first
        for curve in _curves(call, design) if first.keys() <= design.state.keys() else ():
            found[curve.key] = Lesson(partial(_Triangle.of, curve), partial(_basis, curve))
    return found


def reshaped(
    design: Design, shapes: Mapping[SmoothCall, Shape], rows: Callable[[], Iterator[SelectedRows]]
) -> Design:
    """With these calls learnt again from the `rows`, in these shapes. X stays as it is."""
    learnt = tuple(f"{call.key} {what} " for call in shapes for what in ("knots", "basis"))
    state = {key: values for key, values in design.state.items() if not key.startswith(learnt)}
    state |= {f"{call.key} shape": tuple(map(float, shape)) for call, shape in shapes.items()}
    while to_learn := replace(design, state=state).lessons():
        seen: dict[str, Any] = {}
        for selected in rows():
            for key, lesson in to_learn.items():
                own = lesson.summarise(selected)
                seen[key] = seen[key].merge(own) if key in seen else own
        state = state | {key: lesson.learn(seen[key]) for key, lesson in to_learn.items()}
    for curve in (curve for call in shapes for curve in _curves(call, design)):
        # A state is the spread, then any means for its line, then any basis, as `_basis` gives it.
        old, new, line = design.state[curve.key], state[curve.key], 1 + len(curve.margins)
        had, has = ((len(own) >= line, len(own) > line) for own in (old, new))  # a line; bends
        if had != has:
            raise InputError(
                f"{curve.name} had too few distinct values for a curve, and now has more. Build "
                "the model again from all the rows."
            )
        state[curve.key] = old[:line] + new[line:]  # the means that its line is about
    return replace(design, state=state)


def outgrown(design: Design, rows: Iterable[SelectedRows]) -> dict[SmoothCall, Shape]:
    """The calls that these further rows lie well beyond, with the shapes that they have.

    Any value may be beyond a level that had too few for a curve.
    """
    each, found = [one for call in _written(design) for one in _encoders(call, design)], {}
    for selected in rows if each else ():
        for one in each:
            pairs = zip(one.curve.margins, one.curve.read(selected)[2], strict=True)
            if not (one.basis.size and all(margin.nearly_spans(x) for margin, x in pairs)):
                found[one.curve.call] = _shape(one.curve.call, design.state)
    return found


def encoders(call: SmoothCall, design: Design) -> Iterator[CurveEncoder]:
    """Of the curves that can bend. A level with under three distinct values has none."""
    if not (found := [one for one in _encoders(call, design) if one.basis.size]):
        raise cannot_compute(call.name, ValueError("no level has three distinct values"))
    return iter(found)


def predictors(side: str, written: lines.Predictors, design: Design) -> lines.Predictors:
    """Those of one formula, with its smooths' heights and lines."""
    calls = [call for call in _written(design) if call.side == side]
    for call in (call for call in calls if _brings_heights(call, design)):
        written = lines.with_heights(written, call, design, pooled=_pooled(call, design))
    each = (one for call in calls for one in _encoders(call, design))
    return lines.with_lines(written, [one for one in each if isinstance(one, SmoothEncoder)])


def _written(design: Design) -> list[SmoothCall]:
    return [call for call in design.spec.terms.calls if isinstance(call, SmoothCall)]


def _shape(call: SmoothCall, state: Mapping[str, State]) -> Shape:
    knots, power = state.get(f"{call.key} shape", (call.knots or call.ladder[0], 0.0))
    return Shape(int(knots), power)


def _levels(call: SmoothCall, design: Design) -> Levels:
    if not call.by:
        return ()
    flags = (False, True) * (call.by.column in design.schema.booleans)
    return design.factor_levels.get(call.by.name, flags)


def _by_level(call: SmoothCall, design: Design) -> ByLevel:
    if chosen := design.state.get(f"{call.key} levels"):
        return ByLevel(int(chosen[0]))
    many = len(_levels(call, design)) > _MOST_APART
    pooled = many if call.pooled is None else call.pooled
    return ByLevel.POOLED if pooled else ByLevel.CURVE_AND_HEIGHT


def _pooled(call: SmoothCall, design: Design) -> bool:
    if call.pooled and not _levels(call, design):
        raise cannot_compute(call.name, ValueError("pooled= needs labels in by=, such as C(g)"))
    return bool(_levels(call, design)) and _by_level(call, design) == ByLevel.POOLED


def _brings_heights(call: SmoothCall, design: Design) -> bool:
    """Of the smooths by one factor in one formula, only the first does."""
    if not (call.by and _levels(call, design)) or _by_level(call, design) == ByLevel.CURVE:
        return False
    earlier = _written(design)[: _written(design).index(call)]
    twins = (x for x in earlier if x.side == call.side and x.by and x.by.node == call.by.node)
    if any(_levels(twin, design) for twin in twins):
        return False
    return lines.lacks_heights(call, design, pooled=_pooled(call, design))


def _with_common(call: SmoothCall, design: Design) -> list[SmoothCall]:
    """A pooled call comes after its common curve, unless the formula has that already."""
    if not _pooled(call, design):
        return [call]
    written, shape = _written(design), (call.side, call.arguments, call.periods)
    alike = [x for x in written if (x.side, x.arguments, x.periods) == shape]
    if any(not x.by for x in alike) or call != next(x for x in alike if _pooled(x, design)):
        return [call]
    common = replace(call, by=None, pooled=None)
    others = (replace(x, by=None).key for x in written if x not in alike)
    suffix = f",by={call.by.name},common" if call.by and common.key in others else ""
    return [replace(common, suffix=common.suffix + suffix), call]


def _curves(call: SmoothCall, design: Design) -> list[Curve]:
    knots = (design.state[f"{call.key} knots {axis}"][1:] for axis in range(len(call.arguments)))
    pairs, power = zip(knots, call.periods, strict=True), _shape(call, design.state).power
    margins = tuple(Margin(np.array(own), bool(period), power) for own, period in pairs)
    levels = _levels(call, design)
    places = range(len(levels)) if levels and not _pooled(call, design) else [None]
    return [Curve(call, margins, design.state, levels, place) for place in places]


def _encoders(written: SmoothCall, design: Design) -> Iterator[CurveEncoder]:
    for curve in (x for call in _with_common(written, design) for x in _curves(call, design)):
        call, count = curve.call, len(curve.margins)
        spread, means, basis = np.split(np.array(design.state[curve.key]), [1, 1 + count])
        basis = basis.reshape(math.prod(margin.size for margin in curve.margins), -1)
        shared: dict[str, Any] = {"side": call.side, "name": curve.name, "curve": curve}
        shared["state"] = design.state
        shared["saturated"] = all(design.state[f"{call.key} knots {x}"][0] for x in range(count))
        if curve.pooled:
            straight = math.prod(margin.unpenalised for margin in curve.margins)
            columns = [
                "height",
                *(f"line {j}" if straight > 2 else "line" for j in range(1, straight)),
            ]
            columns += [f"bend {j + 1}" for j in range(basis.shape[1] - straight)]
            own = slice(int(not _brings_heights(call, design)), None)
            yield PooledEncoder(
                kind="pooled s",
                basis=basis[:, own],
                columns=tuple(columns[own]),
                blocks=(1,) * len(columns[own]),
                **shared,
            )
        else:
            yield SmoothEncoder(
                kind=call.function, spread=float(spread[0]), means=means, basis=basis, **shared
            )


def _nothing(selected: SelectedRows) -> Distinct:
    return Distinct(())


def _distinct(
    call: SmoothCall, axis: int, state: Mapping[str, State], selected: SelectedRows
) -> Distinct:
    return Distinct.of(numbers(call.name, call.arguments[axis].node, selected, state))


def _knots(call: SmoothCall, axis: int, state: Mapping[str, State], seen: Distinct) -> State:
    """Whether they are as many as the distinct values, and then the knots."""
    values, period, name = seen.values, call.periods[axis], call.arguments[axis].name
    # Rows at random times can show a cycle that is shorter than most of their gaps.
    if period and len(values) > 2 and period < 2 * (gap := np.quantile(np.diff(values), 0.05)):
        times = "twice " if period >= gap else ""
        reason = (
            f"the period, {period:g}, is shorter than {times}the gap between "
            f"rows, which is {gap:g} or more, so they cannot show such a cycle. A period is in the "
            f"units of {name}; for dates in days, a year is period=365.25"
        )
        raise cannot_compute(call.name, ValueError(reason))
    shape = _shape(call, state)
    margin, saturated = Margin.over(values, shape.knots, period, shape.power)
    if (k := margin.size) < 3:
        reason = f"{name} has {k} distinct value{'s' * (k > 1)}{' in a period' * bool(period)}"
        raise cannot_compute(call.name, ValueError(f"{reason}, and a curve needs 3. Write {name}"))
    return (float(saturated), *margin.knots.tolist())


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

        pieces = across_cores(piece, list(selected.split(PIECE)))
        return _Triangle(np.linalg.qr(np.vstack(list(pieces)), "r"))

    def merge(self, other: _Triangle) -> _Triangle:
        return _Triangle(np.linalg.qr(np.vstack([self.R, other.R]), "r"))


def _basis(curve: Curve, seen: _Triangle) -> State:
    """The root mean square of what it is multiplied by, the arguments' means, and the basis.

    A level with two distinct values has no basis, and one with a single value no means either.
    """
    if not seen.R[:, -1].any():
        raise cannot_compute(curve.name, ValueError("it is 0 in every row"))
    R = np.pad(seen.R / seen.R[0, 0], ((0, seen.R.shape[1] - len(seen.R)), (0, 0)))
    spread, R = float(np.linalg.norm(R[:, -1])), R[:, :-1]
    # The first function is the constant, so R's first row has each one's mean, and the rest its sd.
    if curve.place is not None and np.abs(R[1:]).max() < _ROUNDING:
        return (spread,)
    averages = R[0].reshape([margin.size for margin in curve.margins])
    means = [
        margin.knots[0] + margin.width * np.moveaxis(averages, axis, 0)[1].flat[0]
        for axis, margin in enumerate(curve.margins)
    ]
    try:
        straight, bends = whole_basis(curve.margins, R)
    except TooFewValues as error:
        if curve.place is None or len(curve.margins) > 1:
            raise cannot_compute(curve.name, error) from None
        return tuple(map(float, (spread, *means)))
    basis = np.hstack([straight, bends]) if curve.pooled else bends
    return tuple(map(float, (spread, *means, *basis.ravel())))
