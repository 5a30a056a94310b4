"""Gaussians under bounds: where the top is, and which Gaussian is nearest to what is left."""

import numpy as np
from scipy.linalg import solve_triangular

from bayes_linear.arrays import Array
from bayes_linear.model.priors import IndependentPriors
from bayes_linear.model.priors.bounds import Bounds

CLEAR = 6.0  # sds from a bound, beyond which it has no effect
_ROUNDS, _NODES = 40, 48


def within_bounds(S: Array, theta: Array, ascent: Array, priors: IndependentPriors) -> Array:
    """The θ + Δ within the bounds that minimises ‖SΔ‖²/2 − ascent·Δ plus the priors' corners.

    It is bounded least squares, with each cornered coefficient on one side of its corner. Those
    that would gain by crossing it then do, until none would.
    """
    from scipy.optimize import lsq_linear

    bounds, d, corner = priors.bounds, len(theta), priors.location
    assert bounds is not None
    D, (lower, upper) = np.eye(d), np.full((2, d), [[-np.inf], [np.inf]])
    D[bounds.places] = bounds.A
    lower[bounds.places] = bounds.lower
    upper[bounds.places] = bounds.upper
    undone, here = np.linalg.inv(D), D @ theta
    # In steps between cutpoints a corner is no longer on an axis, so its slope is that at θ.
    on_axis = (priors.kink > 0) & ~np.isin(np.arange(d), priors.increasing[1:])
    side = np.where((theta > corner) | (corner <= lower), 1.0, -1.0)
    lengths = np.linalg.norm(S @ undone, axis=0)
    for _ in range(10 * d):
        low = np.where(on_axis & (side > 0), np.maximum(lower, corner), lower)
        high = np.where(on_axis & (side < 0), np.minimum(upper, corner), upper)
        aim = solve_triangular(S, ascent - priors.kink * side, trans="T")
        limits = (low - here) * lengths, (high - here) * lengths
        found = lsq_linear(
            S @ undone / lengths, aim, limits, method="bvls", tol=1e-14, max_iter=20 * d
        )
        at = np.select(
            [found.active_mask < 0, found.active_mask > 0], [low, high], here + found.x / lengths
        )
        gain = side * (undone.T @ (S.T @ found.fun)) - 2 * priors.kink
        crossing = (
            on_axis & (at == corner) & (lower < corner) & (corner < upper) & (gain > 1e-9 * lengths)
        )
        if not crossing.any():
            break
        side[crossing] *= -1
    return bounds.clipped(undone @ at)


def normals_for_bounds(bounds: Bounds, mean: Array, covariance: Array) -> tuple[Array, Array]:
    """Normal priors on A·θ that do to its mean and `covariance` what the bounds do.

    Gives their precisions and centres, by expectation propagation (Minka 2001). A `shift` is
    a precision times its centre.
    """
    sd, origin = np.sqrt(np.diag(covariance)), np.clip(mean, bounds.lower, bounds.upper)
    lower, upper, start = ((x - origin) / sd for x in (bounds.lower, bounds.upper, mean))
    precision, shift = np.zeros((2, len(sd)))
    if (np.minimum(-lower, upper) > CLEAR).all():
        return precision, origin
    own = np.linalg.pinv(covariance / np.outer(sd, sd), rtol=1e-15, hermitian=True)
    for _ in range(_ROUNDS):
        whole = np.linalg.inv(own + np.diag(precision))
        at, sharp = whole @ (own @ start + shift), 1 / np.diag(whole)
        without = np.maximum(sharp - precision, 1e-12 * sharp)
        centre = (at * sharp - shift) / without
        at, variance = _truncated(centre, without**-0.5, lower, upper)
        wanted = np.maximum(1 / variance - without, 0)
        precision += (wanted - precision) / 2
        shift += (at * (wanted + without) - centre * without - shift) / 2
    precision = np.maximum(precision, 1e-12)
    return precision / sd**2, origin + sd * shift / precision


def _truncated(mean: Array, sd: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The mean and variance of normals between bounds, however far out those are."""
    top = np.clip(mean, lower, upper)
    distance = (top - mean) / sd
    reach = 30 / np.maximum(np.abs(distance), 4)
    low, high = np.maximum((lower - top) / sd, -reach), np.minimum((upper - top) / sd, reach)
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    z = low + (high - low) * (nodes[:, None] + 1) / 2
    mass = weights[:, None] * np.exp(-z * (distance + z / 2))
    middle = np.average(z, axis=0, weights=mass)
    return top + sd * middle, sd**2 * np.average((z - middle) ** 2, axis=0, weights=mass)
