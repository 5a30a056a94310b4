"""Newton's method with step halving. Dense, wide and latent problems differ only in their steps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayes_linear.arrays import Array


class Step(NamedTuple):
    """To the top of a local quadratic model, which is `length` posterior sds away."""

    length: float
    point: Callable[[float], Array]  # that a share of it reaches


class Ascent[T](NamedTuple):
    """The last expansion, and the step that was not taken from it."""

    here: T
    ahead: Step
    converged: bool


def ascend[T](
    expand: Callable[[Array], tuple[float, T]],
    step_from: Callable[[T], Step],
    start: Array,
    tolerance: float = 1e-9,
    *,
    most: int = 2000,
    quadratic: bool = False,
) -> Ascent[T]:
    """Take at `most` so many steps, until one is shorter than `tolerance`.

    `expand` gives the log density at a point, and whatever a step needs. Where that is `quadratic`,
    one step arrives, and any others only undo rounding.
    """
    (log_density, here), previous = expand(start), np.inf
    for _ in range(most):
        ahead = step_from(here)
        if quadratic and not tolerance <= ahead.length < previous / 2:
            return Ascent(here, ahead, ahead.length < 1e-3)
        # Steps that are tiny and have stopped shrinking are rounding error.
        if ahead.length < tolerance or previous <= ahead.length < 1e-6:
            return Ascent(here, ahead, True)
        # With huge counts, the value's rounding error can hide what a short step gains.
        least = log_density - 1e-11 * (1 + abs(log_density)) - 1e-5 * (ahead.length < 0.01)
        for halvings in range(60):
            log_density, here = expand(ahead.point(0.5**halvings))
            if quadratic or log_density >= least:
                break
        previous = ahead.length
    return Ascent(here, ahead, False)
