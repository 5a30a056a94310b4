"""From the calls of s() in a model's formulas to their curves and encoders.

One call may make several curves, which `by_level.py` decides:

    s(x)                        one curve
    s(x, by=g)                  a curve for each level of g
    s(x, by=g, pooled=True)     the common curve s(x), and one that serves every level

Each curve then learns its knots and its basis from the rows, as `bases.py` says, and its line joins
the predictors, as `lines.py` says.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from bayes_linear.errors import InputError
from bayes_linear.inputs.design.latent import bases, by_level
from bayes_linear.inputs.design.latent.bases import Basis
from bayes_linear.inputs.design.latent.curves import (
    Curve,
    CurveEncoder,
    PooledEncoder,
    Shape,
    SmoothEncoder,
)
from bayes_linear.inputs.design.latent.lines import with_lines
from bayes_linear.inputs.design.lessons import Lesson, learn, pass_over
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.trained import TrainedSpec
from bayes_linear.inputs.formula.calls import SmoothCall
from bayes_linear.inputs.formula.messages import cannot_compute
from bayes_linear.inputs.formula.terms import Term


def lessons(trained: TrainedSpec) -> dict[str, Lesson]:
    """What the smooths learn from the rows. A basis is listed only once its knots are known."""
    listed: dict[str, Lesson] = {}
    for written in by_level.written_calls(trained):
        for call in by_level.with_common_curve(written, trained):
            listed |= bases.knots_lessons(call, trained.state)
            if all(key in trained.state for key in bases.knots_keys(call)):
                for curve in _curves(call, trained):
                    listed[bases.basis_key(curve)] = bases.basis_lesson(curve)
    return listed


def encoders(call: SmoothCall, trained: TrainedSpec) -> list[CurveEncoder]:
    """Those of the call's curves that can bend. A level with under three distinct values cannot."""
    bending = [encoder for encoder in _encoders(call, trained) if encoder.basis.size]
    if not bending:
        raise cannot_compute(call.name, "no level has three distinct values")
    return bending


def predictors(side: str, written: tuple[Term, ...], trained: TrainedSpec) -> tuple[Term, ...]:
    """The `written` predictors of one formula, with its smooths' heights and lines."""
    with_heights = by_level.with_heights(side, written, trained)
    single_curves = [
        encoder
        for encoder in _all_encoders(trained)
        if encoder.side == side and isinstance(encoder, SmoothEncoder)
    ]
    return with_lines(with_heights, single_curves)


def outgrown(trained: TrainedSpec, rows: Iterable[SelectedRows]) -> dict[SmoothCall, Shape]:
    """The calls that these further rows lie well beyond, with the shapes that they have.

    Any value may be beyond a level that had too few for a curve.
    """
    all_encoders = _all_encoders(trained)
    if not all_encoders:
        return {}  # without reading the rows
    shapes = {}
    for selected in rows:
        for encoder in all_encoders:
            curve = encoder.curve
            pairs = zip(curve.margins, curve.read(selected).xs, strict=True)
            if not (encoder.basis.size and all(margin.nearly_spans(x) for margin, x in pairs)):
                shapes[curve.call] = bases.shape_of(curve.call, trained.state)
    return shapes


def reshaped[T: TrainedSpec](
    trained: T, shapes: Mapping[SmoothCall, Shape], rows: Callable[[], Iterable[SelectedRows]]
) -> T:
    """The design with these calls learnt again from the `rows`, in these shapes.

    X stays as it is, so each curve keeps the means that its line is about.
    """
    state = dict(trained.state)
    for call, shape in shapes.items():
        state[bases.shape_key(call)] = (float(shape.knots), float(shape.power))
        for key in (*bases.knots_keys(call), *map(bases.basis_key, _curves(call, trained))):
            del state[key]
    state = learn(lambda known: lessons(replace(trained, state=known)), state, pass_over(rows))

    relearnt = replace(trained, state=dict(state))
    for call in shapes:
        for before, after in zip(_curves(call, trained), _curves(call, relearnt), strict=True):
            old, new = Basis.of(before), Basis.of(after)
            if len(old.means) != len(new.means) or bool(old.matrix.size) != bool(new.matrix.size):
                raise InputError(
                    f"{before.name} had too few distinct values for a curve, and now has more. "
                    "Build the model again from all the rows."
                )
            state[bases.basis_key(after)] = replace(old, matrix=new.matrix).state
    return replace(trained, state=state)


def _curves(call: SmoothCall, trained: TrainedSpec) -> list[Curve]:
    """One, or one for each level that has its own. They share their knots."""
    margins = bases.margins_of(call, trained.state)
    levels = by_level.levels_of(call, trained)
    if levels and not by_level.is_pooled(call, trained):
        return [Curve(call, margins, trained.state, levels, place) for place in range(len(levels))]
    return [Curve(call, margins, trained.state, levels)]


def _all_encoders(trained: TrainedSpec) -> list[CurveEncoder]:
    calls = by_level.written_calls(trained)
    return [encoder for call in calls for encoder in _encoders(call, trained)]


def _encoders(written: SmoothCall, trained: TrainedSpec) -> list[CurveEncoder]:
    """One for each curve that a call makes, whether or not it can bend."""
    return [
        _pooled_encoder(curve, trained) if curve.pooled else _single_encoder(curve)
        for call in by_level.with_common_curve(written, trained)
        for curve in _curves(call, trained)
    ]


def _single_encoder(curve: Curve) -> SmoothEncoder:
    basis = Basis.of(curve)
    return SmoothEncoder(
        kind=curve.call.function,
        side=curve.call.side,
        name=curve.name,
        state=curve.state,
        spread=basis.spread,
        curve=curve,
        basis=basis.matrix,
        saturated=bases.is_saturated(curve.call, curve.state),
        means=basis.means,
    )


def _pooled_encoder(curve: Curve, trained: TrainedSpec) -> PooledEncoder:
    """Its columns are the height, unless another term gives that; any lines; and the bends."""
    matrix = Basis.of(curve).matrix
    lines = math.prod(margin.unpenalised for margin in curve.margins) - 1
    bends = matrix.shape[1] - 1 - lines
    columns = ["height"]
    columns += ["line"] if lines == 1 else [f"line {j + 1}" for j in range(lines)]
    columns += [f"bend {j + 1}" for j in range(bends)]
    if not by_level.brings_heights(curve.call, trained):
        matrix, columns = matrix[:, 1:], columns[1:]
    return PooledEncoder(
        kind="pooled s",
        side=curve.call.side,
        name=curve.name,
        state=curve.state,
        columns=tuple(columns),
        blocks=(1,) * len(columns),
        curve=curve,
        basis=matrix,
        saturated=bases.is_saturated(curve.call, curve.state),
    )
