"""Newton's method with step halving. Dense, wide and mixed models differ only in their steps.

The caller says how to expand the log density about a point, and how to step to the top of that
expansion. A step is halved until the density does not fall. Its length is Newton's decrement,
√(ΔᵀHΔ) for the step Δ and the curvature H. That is a distance in posterior sds, so one tolerance
serves every model whatever its units.
"""

from collections.abc import Callable
from typing import NamedTuple

from bayes_linear.arrays import Array

TIGHT = 1e-9  # sds: the tolerance for a mode that is reported, far below what the check can see
_MOST_STEPS = 2000  # a guard. Reweighting under heavy tails converges only linearly, and needs many
_MOST_HALVINGS = 60  # after which a step is smaller than the rounding of a float

# Where rounding stops the steps from shrinking, it counts as arrival if they are this short, in
# sds. A quadratic density is allowed more, since its first step is exact but for rounding.
_STALLED = 1e-6
_STALLED_IF_QUADRATIC = 1e-3

# A step may lose this share of the log density, which is its rounding error over many rows.
_RELATIVE_ROUNDING = 1e-11
# With huge counts the terms of the density cancel, and rounding can hide what a short step gains.
# So a step of less than so many sds may lose so many nats.
_SHORT_STEP = 0.01
_SHORT_STEP_MAY_LOSE = 1e-5


class Step(NamedTuple):
    """To the top of a local quadratic model."""

    length: float  # in posterior sds
    point: Callable[[float], Array]  # that a share of the step reaches


class Ascent[T](NamedTuple):
    expansion: T  # at the last point
    last_step: Step  # which was not taken, if it converged
    converged: bool


def ascend[T](
    expand: Callable[[Array], tuple[float, T]],
    step_from: Callable[[T], Step],
    start: Array,
    tolerance: float = TIGHT,
    *,
    most: int = _MOST_STEPS,
    quadratic: bool = False,
) -> Ascent[T]:
    """Take at `most` so many steps, until one is shorter than `tolerance`.

    `expand` gives the log density at a point, and whatever a step needs. If the density is
    `quadratic`, one step arrives, and any others only undo rounding.
    """
    log_density, expansion = expand(start)
    last_length = float("inf")
    for _ in range(most):
        step = step_from(expansion)
        if quadratic and not tolerance <= step.length < last_length / 2:
            return Ascent(expansion, step, step.length < _STALLED_IF_QUADRATIC)
        if step.length < tolerance or last_length <= step.length < _STALLED:
            return Ascent(expansion, step, True)

        acceptable = log_density - _RELATIVE_ROUNDING * (1 + abs(log_density))
        if step.length < _SHORT_STEP:
            acceptable -= _SHORT_STEP_MAY_LOSE
        for halvings in range(_MOST_HALVINGS):
            log_density, reached = expand(step.point(0.5**halvings))
            if quadratic or log_density >= acceptable:
                break
        else:  # as at the edge of where a curve is defined
            return Ascent(expansion, step, False)
        expansion = reached
        last_length = step.length
    return Ascent(expansion, step, False)
