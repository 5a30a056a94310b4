"""What the levels of a smooth's by= get: curves of their own or pooled ones, and heights.

A few levels each get a curve with its own sd. A curve averages 0 over its rows, so the levels need
heights too, and `s(x, by=g)` is fitted as `g + s(x, by=g)`.

Many levels are pooled, as under mgcv's bs="fs". There is a common curve, and the levels' departures
from it, heights included, share their sds. The work then grows with the number of levels, and not
with its cube.
"""

import enum
from dataclasses import replace

from bayes_linear.inputs.design.latent.lines import unscaled
from bayes_linear.inputs.design.trained import TrainedSpec
from bayes_linear.inputs.formula.calls import SmoothCall
from bayes_linear.inputs.formula.layout import Levels
from bayes_linear.inputs.formula.messages import cannot_compute
from bayes_linear.inputs.formula.terms import Factor, Term
from bayes_linear.inputs.formula.transforms import State

_MOST_SEPARATE = 12  # levels that each have their own sd, as the months may. More take minutes


class ByLevel(enum.IntEnum):
    """What each level gets. A design's state holds the number, and so do saved fits."""

    CURVE = 0  # and no height. No formula asks for this; see `storage/migrations.py`
    CURVE_AND_HEIGHT = 1
    POOLED = 2


def written_calls(trained: TrainedSpec) -> list[SmoothCall]:
    """The calls of s() in all the model's formulas."""
    return [call for call in trained.spec.terms.calls if isinstance(call, SmoothCall)]


def levels_of(call: SmoothCall, trained: TrainedSpec) -> Levels:
    """Those of its by=. There are none if that is a number, or if it has no by=."""
    if call.by is None:
        return ()
    if call.by.name in trained.factor_levels:
        return trained.factor_levels[call.by.name]
    return (False, True) if call.by.column in trained.schema.booleans else ()


def choices_to_keep(trained: TrainedSpec) -> dict[str, State]:
    """The entries of the state that say what the levels of each call get."""
    calls = (call for call in written_calls(trained) if levels_of(call, trained))
    return {_key(call): (float(_choice(call, trained)),) for call in calls}


def is_pooled(call: SmoothCall, trained: TrainedSpec) -> bool:
    if levels_of(call, trained):
        return _choice(call, trained) == ByLevel.POOLED
    if call.pooled:
        raise cannot_compute(call.name, "pooled= needs labels in by=, such as C(g)")
    return False


def with_common_curve(call: SmoothCall, trained: TrainedSpec) -> list[SmoothCall]:
    """The call, after its common curve if it is pooled and nothing else supplies that curve."""
    if not is_pooled(call, trained):
        return [call]
    written = written_calls(trained)
    columns = (call.side, call.arguments, call.periods)
    alike = [other for other in written if (other.side, other.arguments, other.periods) == columns]
    if any(other.by is None for other in alike):
        return [call]
    if call != next(other for other in alike if is_pooled(other, trained)):
        return [call]  # the first that is pooled brings it
    common = replace(call, by=None, pooled=None)
    taken = [replace(other, by=None).key for other in written if other not in alike]
    if call.by and common.key in taken:
        common = replace(common, suffix=f"{common.suffix},by={call.by.name},common")
    return [common, call]


def brings_heights(call: SmoothCall, trained: TrainedSpec) -> bool:
    """Whether this call gives the levels their heights, since nothing else in its formula does."""
    if call.by is None or not levels_of(call, trained) or _choice(call, trained) == ByLevel.CURVE:
        return False
    written = written_calls(trained)
    for earlier in written[: written.index(call)]:
        same_by = earlier.by is not None and earlier.by.node == call.by.node
        if same_by and earlier.side == call.side and levels_of(earlier, trained):
            return False
    return _lacks_heights(call, call.by, trained)


def with_heights(side: str, predictors: tuple[Term, ...], trained: TrainedSpec) -> tuple[Term, ...]:
    """The predictors of one formula, with the factor of each by= that needs heights.

    Pooled heights are effects, so they take the place of that factor.
    """
    for call in written_calls(trained):
        if call.side != side or call.by is None or not brings_heights(call, trained):
            continue
        if is_pooled(call, trained):
            predictors = tuple(term for term in predictors if not _is_just(call.by, term, trained))
        else:
            predictors = (*predictors, (call.by,))
    return predictors


def _key(call: SmoothCall) -> str:
    return f"{call.key} levels"


def _choice(call: SmoothCall, trained: TrainedSpec) -> ByLevel:
    if _key(call) in trained.state:
        return ByLevel(int(trained.state[_key(call)][0]))
    pooled = call.pooled
    if pooled is None:
        pooled = len(levels_of(call, trained)) > _MOST_SEPARATE
    return ByLevel.POOLED if pooled else ByLevel.CURVE_AND_HEIGHT


def _lacks_heights(call: SmoothCall, by: Factor, trained: TrainedSpec) -> bool:
    """Whether the terms that were written leave the levels of `by` without heights."""
    terms = trained.spec.terms
    for bar in terms.bars:
        if bar.side == call.side and bar.by == (by.column,) and () in bar.predictors:
            return False  # (1 | g)
    predictors = dict(terms.sides).get(call.side, terms.predictors)
    with_by = [term for term in predictors if by.node in unscaled(term)]
    has_intercept = () in predictors
    if is_pooled(call, trained) and has_intercept and all(len(term) == 1 for term in with_by):
        return True  # a plain g gives way to pooled heights, as no other term's coding rests on it
    # A term of categories alone, such as g or g:h, spans the heights.
    return not any(all(_has_levels(factor, trained) for factor in term) for term in with_by)


def _is_just(by: Factor, term: Term, trained: TrainedSpec) -> bool:
    """Whether the term is the category `by` on its own."""
    return unscaled(term) == {by.node} and _has_levels(term[0], trained)


def _has_levels(factor: Factor, trained: TrainedSpec) -> bool:
    return factor.name in trained.factor_levels or factor.column in trained.schema.booleans
