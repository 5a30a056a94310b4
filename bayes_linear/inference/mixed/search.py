"""Maximising the density of a few scales, by L-BFGS-B with a gradient from differences.

The search runs in z = (point − start)/unit, where a unit is about one posterior sd. So one
tolerance and one step serve every scale. All the points of a gradient go to the density in one
call, with the centre first, so that it can share work between them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_linear.arrays import Array

# How far a search may go from its start. In a logarithm that is a factor of 7e10, and in the
# inverse hyperbolic tangent of a correlation it is from 0 to within about 1e-5 of ±1.
FURTHEST = 25.0
_FURTHEST_CORRELATION = 6.0
_STRIDE = 2.5  # the most that one stride moves: a factor of 12. A rule of thumb
_STEP = 1e-3  # sds, of a difference
# A forward difference errs by about half its step. It serves a search that ends at this slope or
# a steeper one, for half the cost of a central difference.
_FORWARD_SERVES = 0.1
# Nats for each sd. A search has converged if no slope is steeper, which is about that many sds from
# the mode. Rounding in the density may excuse up to the second.
_LEVEL = 2e-3
_LEVEL_WITH_ROUNDING = 2e-2
_WORST_LOSS = 1e12  # nats, which stand for an impossible point, since L-BFGS-B needs finite values
# The slope alone ends the search, so `ftol` is at rounding. The rest bound its work.
_OPTIONS = {"ftol": 1e-14, "maxiter": 300, "maxls": 12, "maxcor": 20}

type LogDensity = Callable[[Array], Any]  # from S points, (S, k), to their values, (S,)


def maximise(
    log_density: LogDensity,
    start: Array,
    unit: Array,
    bounds: Array,
    tolerance: float,
    step: float = _STEP,
    rounding: float = 0.0,
) -> tuple[Array, bool]:
    """The highest point, (k,), within the lower and upper `bounds`, (2, k); and if it is level.

    `tolerance` is the slope at which to stop and `step` the length of a difference, both in units.
    `rounding` is the density's error in nats.
    """
    from scipy.optimize import Bounds, minimize

    k = len(start)
    if k == 0:
        return start, True
    at_start = max(log_density(start[None])[0], -1e200)  # finite, so that no loss is ∞ − ∞
    limits = (bounds - start) / unit

    def losses(z: Array) -> Array:
        points = np.clip(start + unit * z, *bounds)
        return np.minimum(at_start - np.array(log_density(points)), _WORST_LOSS)

    def loss_and_gradient(z: Array) -> tuple[float, Array]:
        above = np.clip(z + step * np.eye(k), *limits)
        if tolerance < _FORWARD_SERVES:
            below = np.clip(z - step * np.eye(k), *limits)
            values = losses(np.vstack([z, above, below]))
            rises = values[1 : k + 1] - values[k + 1 :]
            widths = np.diag(above - below)
        else:
            values = losses(np.vstack([z, above]))
            rises = values[1:] - values[0]
            widths = np.diag(above) - z
        return values[0], rises / np.where(widths == 0, 1, widths)

    result = minimize(
        loss_and_gradient,
        np.zeros(k),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(*limits),
        options={"gtol": tolerance, **_OPTIONS},
    )
    slope_within_bounds = np.clip(result.x - result.jac, *limits) - result.x
    # A slope s leaves s²/2 nats to gain, and a line search cannot see a gain as small as rounding.
    level = np.clip(np.sqrt(4 * rounding), _LEVEL, _LEVEL_WITH_ROUNDING)
    converged = bool(np.abs(slope_within_bounds).max() < level)
    return np.clip(start + unit * result.x, *bounds), converged


def by_strides(
    log_density: LogDensity,
    phi: Array,
    unit: Array,
    positive: Any,
    tolerance: float,
    step: float = _STEP,
) -> Array:
    """Repeat `maximise` within a box about the present point, until it ends inside the box.

    φ has the logarithms of the `positive` scales, and the inverse hyperbolic tangents of the rest.
    Far from its mode the density is straight in φ, so a free step overshoots into a prior's tail.
    That is so steep that the line search takes no step at all, and reports that it has arrived.
    """
    reach = np.where(positive, FURTHEST, _FURTHEST_CORRELATION)
    lowest = phi - reach
    highest = phi + reach
    for _ in range(2 * int(FURTHEST / _STRIDE)):  # enough to cross the whole range
        start = phi
        box = np.clip([start - _STRIDE, start + _STRIDE], lowest, highest)
        phi, _ = maximise(log_density, start, unit, box, tolerance, step)
        inside_box = (np.abs(phi - start) < 0.99 * _STRIDE).all()
        if inside_box:
            break
    return phi
