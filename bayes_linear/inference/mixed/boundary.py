"""The last search for the scales' mode, which may be on a boundary.

An sd τ may be 0 at the mode, and a correlation ±1, as in lme4's singular fits. So this search runs
over the scales ψ themselves, within their bounds, and not over their logarithms. Its point is ψ,
followed by any coefficients that are searched for too.

The likelihood depends on τ through τ², so it is level at τ = 0 whether or not that is the mode. A
prior can also make 0 a lesser mode. The gradient shows neither. So after each search, points on
the other side of each τ's boundary are tried, and a higher one starts the search again.
"""

from collections.abc import Callable, Iterator

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.laplace import noise_may_vanish
from bayes_linear.inference.mixed.search import LogDensity, maximise
from bayes_linear.inference.mixed.system import squares_of, system_of
from bayes_linear.model.coordinates import ScaleCoordinates

_SLOPE = 1e-4  # nats for each sd at which a search stops, about that many sds from the mode
_LONG_STEP = 0.02  # sds: a difference that rises above rounding where the usual one does not
_MOST_SEARCHES = 6  # a guard, since each starts from a higher point than the last ended at
_HIGHER = 1e-7  # nats by which another point must be higher, which is above rounding
_AS_HIGH = 1e-9  # nats that may be lost by rounding a tiny scale down to its bound

# These are shares of a scale's size, which is its value at the start.
_LEAST_PARAMETER = 1e-9  # the lower bound of a family's parameter, which has no density at 0
_NEAR_ZERO = 0.02  # a τ below this counts as on the boundary
_TRIED_SDS = 0.03, 0.15, 0.6  # which are tried for such a τ. They are spread evenly in logarithm
# A correlation means nothing while a τ is 0, so it is tried well to each side too.
_TRIED_CORRELATIONS = 0.7, -0.7

# The lower bound of a σ that may vanish, as a share of σ without the latent terms. Nearer to 0,
# rounding hides the density.
_LEAST_NOISE = 1e-4
# Near ±1 a correlation can be known to a small part of what is left. Its size is this many times
# that distance, up to 1; and the second is for a search that has failed. Both are rules of thumb.
_CORRELATION_SIZE = 20
_CORRELATION_SIZE_ON_RETRY = 2


def maximise_to_boundary(
    coordinates: ScaleCoordinates,
    log_density: LogDensity,
    glance: Callable[[Array], float],
    point: Array,
) -> tuple[Array, bool]:
    """The mode that is reached from a point near it, and whether the search converged.

    `glance` is the density at one distant point. Unlike `log_density`, it must not change where
    later evaluations start from.
    """
    psi = point[: coordinates.size]
    size = np.where(coordinates.positive, psi, np.minimum(_CORRELATION_SIZE * (1 - np.abs(psi)), 1))
    unit = np.ones(len(point))
    unit[: len(psi)] = size * coordinates.least_sd
    bounds = _bounds(coordinates, size, len(point))
    noise_vanishes = noise_may_vanish(coordinates.problem)  # and then σ is first in ψ

    for _ in range(_MOST_SEARCHES):
        point, converged = maximise(log_density, point, unit, bounds, _SLOPE)
        noise_fell = noise_vanishes and point[0] < size[0] / 2
        if noise_fell:
            unit[0] = size[0]  # only the Jacobian held σ up, so its sd is about as large as it was
        if noise_fell or not converged:
            # Rounding swamps short differences as σ nears 0, or as a series' correlation nears 1.
            unit = _with_correlations_refined(coordinates, point, size, unit)
            rounding = 0.0
            if noise_vanishes:
                rounding = squares_of(coordinates.problem).rounding(bounds[0, 0])
            point, converged = maximise(
                log_density, point, unit, bounds, _SLOPE, _LONG_STEP, rounding
            )

        height = log_density(point[None])[0]
        others = list(_across_boundaries(coordinates, point, size))
        heights = [glance(other) for other in others]
        if not others or max(heights) < height + _HIGHER:
            tiny = np.flatnonzero(coordinates.positive & (point[: len(psi)] < _NEAR_ZERO * size))
            for j in tiny:
                on_bound = point.copy()
                on_bound[j] = bounds[0, j]
                if log_density(on_bound[None])[0] > height - _AS_HIGH:
                    point = on_bound
            return point, converged
        point = others[int(np.argmax(heights))]
    return point, False


def _bounds(coordinates: ScaleCoordinates, size: Array, length: int) -> Array:
    """The lower and the upper ones, (2, length). Coefficients have none."""
    problem = coordinates.problem
    lower = np.full(length, -np.inf)
    upper = np.full(length, np.inf)
    lower[: coordinates.size] = np.where(coordinates.positive, 0.0, -1.0)
    upper[: coordinates.size] = np.where(coordinates.positive, np.inf, 1.0)
    parameters = len(coordinates.parameters)
    lower[:parameters] = size[:parameters] * _LEAST_PARAMETER
    if noise_may_vanish(problem):
        lower[0] = min(_LEAST_NOISE * system_of(problem).fixed_fit.scales["sigma"], size[0])
    return np.array([lower, upper])


def _with_correlations_refined(
    coordinates: ScaleCoordinates, point: Array, size: Array, unit: Array
) -> Array:
    """The units, with that of each correlation made to suit what it has left of its range."""
    refined = unit.copy()
    for j in np.flatnonzero(~coordinates.positive):
        room = _CORRELATION_SIZE_ON_RETRY * (1 - abs(point[j]))
        if room > 0:
            refined[j] = min(room, size[j]) * coordinates.least_sd[j]
    return refined


def _across_boundaries(coordinates: ScaleCoordinates, point: Array, size: Array) -> Iterator[Array]:
    """The point with each τ in turn put at 0, or if it is near 0 at some values away from it."""
    for span in coordinates.spans:
        places = np.arange(span.start, span.stop)
        correlations = places[~coordinates.positive[span]]
        for j in places[coordinates.positive[span]]:
            near_zero = point[j] < _NEAR_ZERO * size[j]
            for share in _TRIED_SDS if near_zero else [0.0]:
                moved = point.copy()
                moved[j] = share * size[j]
                yield moved
                if near_zero and len(correlations):
                    for correlation in _TRIED_CORRELATIONS:
                        turned = moved.copy()
                        turned[correlations] = correlation
                        yield turned
