"""The search for the mode of a few scales, by L-BFGS-B on differences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_linear.arrays import Array

FURTHEST, _STRIDE = 25.0, 2.5  # in a scale's logarithm: from where it starts, and in one search
_LEVEL = 2e-3  # a gradient, in nats for each sd, that counts as none

type LogDensity = Callable[[Array], Any]  # of points, (S, k)


def maximise(
    log_density: LogDensity,
    start: Array,
    unit: Array,
    bounds: Array,
    tolerance: float,
    step: float = 1e-3,
    rounding: float = 0.0,
) -> tuple[Array, bool]:
    """`unit` is about a posterior sd. In those, `tolerance` is a slope and `step` a difference.

    A line search cannot see a gain that is less than the density's `rounding`.
    """
    from scipy.optimize import Bounds, minimize

    if not (k := len(start)):
        return start, True
    origin, limits = max(log_density(start[None])[0], -1e200), (bounds - start) / unit
    central = tolerance < 0.1

    def objective(z: Array) -> tuple[float, Array]:
        up, down = np.clip([z + step * np.eye(k), z - central * step * np.eye(k)], *limits)
        points = np.vstack([z, up, *[down] * central])
        values = np.minimum(
            origin - np.array(log_density(np.clip(start + unit * points, *bounds))), 1e12
        )
        widths = np.diag(up - down)
        rises = values[1 : k + 1] - (values[k + 1 :] if central else values[0])
        return values[0], rises / np.where(widths, widths, 1)

    options = {"gtol": tolerance, "ftol": 1e-14, "maxiter": 300, "maxls": 12, "maxcor": 20}
    found = minimize(
        objective, 0 * start, jac=True, method="L-BFGS-B", bounds=Bounds(*limits), options=options
    )
    slope = np.clip(found.x - found.jac, *limits) - found.x
    level = np.clip(np.sqrt(4 * rounding), _LEVEL, 10 * _LEVEL)
    return np.clip(start + unit * found.x, *bounds), bool(np.abs(slope).max() < level)


def by_strides(
    log_density: LogDensity, phi: Array, unit: Array, positive: Any, *more: float
) -> Array:
    """Repeat `maximise` within near bounds, until it ends inside them.

    Far from its mode the density is straight in φ, so a free step overshoots into a prior's tail.
    That is so steep that the line search takes no step at all, and reports that it has arrived.
    """
    far = np.where(positive, FURTHEST, 6.0)
    lowest, highest = phi - far, phi + far
    for _ in range(2 * int(FURTHEST / _STRIDE)):
        start, bounds = phi, np.clip([phi - _STRIDE, phi + _STRIDE], lowest, highest)
        phi = maximise(log_density, start, unit, bounds, *more)[0]
        if (np.abs(phi - start) < 0.99 * _STRIDE).all():
            break
    return phi
