"""Newton's method with step halving. Dense, wide and mixed models differ only in their steps.

The caller says how to expand the log density about a point, and how to step to the top of that
expansion. A step is halved until the density does not fall. Its length is Newton's decrement,
√(ΔᵀHΔ) for the step Δ and the curvature H. That is a distance in posterior sds, so one tolerance
serves every model whatever its units.

Gauss and Newton's curvature leaves out a curve's bend. Where residuals are large, its steps then
overshoot to and fro, or creep. Anderson's (1965) acceleration mends both: it combines the last few
steps' ends, in the proportions in which those steps most nearly cancel.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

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

# Nats. Against an edge, a step that gains less has all but reached it, and more would only creep.
_GAIN_ALONG_EDGE = 1e-4

# Acceleration combines so many steps, and is tried where a step is above this share of the last.
# Walker and Ni (2011) find that a short memory does as well as a long one.
_MEMORY = 6
_SLOW = 0.3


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
    accelerated: bool = False,
    allowed: Callable[[Array], Array] = lambda point: point,
) -> Ascent[T]:
    """Take at `most` so many steps, until one is shorter than `tolerance`.

    `expand` gives the log density at a point, and whatever a step needs. If the density is
    `quadratic`, one step arrives, and any others only undo rounding. If it is `accelerated`, each
    combination of steps is moved to the nearest point that is `allowed`.
    """
    log_density, expansion = expand(start)
    last_length = float("inf")
    point = start
    history: list[tuple[Array, Array]] = []  # the ends of the last steps, and the steps
    for _ in range(most):
        step = step_from(expansion)
        if quadratic and not tolerance <= step.length < last_length / 2:
            return Ascent(expansion, step, step.length < _STALLED_IF_QUADRATIC)
        if step.length < tolerance or last_length <= step.length < _STALLED:
            return Ascent(expansion, step, True)

        acceptable = log_density - _RELATIVE_ROUNDING * (1 + abs(log_density))
        if step.length < _SHORT_STEP:
            acceptable -= _SHORT_STEP_MAY_LOSE
        trials: Iterator[Array] = (step.point(0.5**k) for k in range(_MOST_HALVINGS))
        if accelerated:
            end = step.point(1)
            history = [*history[1 - _MEMORY :], (end, end - point)]
            if step.length > _SLOW * last_length:
                trials = itertools.chain([allowed(_combined(history))], trials)

        before = log_density
        met_edge = False  # of where the density is above 0, as a curve may have
        for point in trials:
            log_density, reached = expand(point)
            if quadratic or log_density >= acceptable:
                break
            met_edge |= log_density == -np.inf
        if met_edge and log_density < before + _GAIN_ALONG_EDGE:
            return Ascent(expansion, step, False)
        expansion = reached
        last_length = step.length
    return Ascent(expansion, step, False)


def _combined(history: list[tuple[Array, Array]]) -> Array:
    """Σ aₖ·endₖ, for the aₖ that add up to 1 and make Σ aₖ·stepₖ shortest."""
    ends, steps = np.moveaxis(np.array(history), 1, 0)
    if not np.isfinite(steps).all():
        return ends[-1]
    shares = np.linalg.lstsq((steps[-1] - steps[:-1]).T, steps[-1])[0]
    return ends[-1] - shares @ (ends[-1] - ends[:-1])
