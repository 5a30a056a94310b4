"""Gaussians under bounds: where the top is, and which Gaussian is nearest to what is left.

The bounds are lower ≤ A·θ ≤ upper, on the d coefficients θ. Each row of A is one coefficient with a
truncated prior, or the step from one ordered cutpoint to the next.
"""

import numpy as np
from scipy.linalg import solve_triangular

from bayes_linear.arrays import Array
from bayes_linear.model.priors import IndependentPriors
from bayes_linear.model.priors.bounds import Bounds

# Guards on the work of `within_bounds`, for each coefficient; and its tolerances, near rounding.
_MOST_CROSSINGS = 10
_MOST_BVLS_STEPS = 20
_BVLS_TOLERANCE = 1e-14
_LEAST_GAIN = 1e-9  # nats for each sd, for which a coefficient crosses its corner

_CLEAR = 6.0  # sds from a bound, at which it cuts off a share of 1e-9
# All the bounds are updated at once, which can oscillate, so each update goes half of the way.
_DAMPING = 0.5
_ROUNDS = 40  # over which so many halvings leave nothing of the start
_LEAST_PRECISION = 1e-12  # as a share of another, so that nothing is divided by 0

# Gauss and Legendre's rule covers a truncated normal's density until it has fallen by about 30
# nats. That takes 30/D sds from a bound that is D sds out, and 7.5 sds from the normal's own top.
_NODES = 48
_NATS_COVERED = 30
_MOST_SDS_COVERED = 7.5


def within_bounds(S: Array, theta: Array, slope: Array, priors: IndependentPriors) -> Array:
    """The θ + Δ within the bounds that minimises ‖SΔ‖²/2 − slope·Δ plus the priors' corners.

    S is upper triangular. In the coordinates w = D·θ, where D is the identity with A's rows put
    in, the bounds are a box. So it is bounded least squares (Stark and Parker 1995), if each
    coefficient with a corner keeps to one side of it. Those that would gain by crossing then do,
    until none would.
    """
    from scipy.optimize import lsq_linear

    bounds = priors.bounds
    assert bounds is not None
    d = len(theta)
    D = np.eye(d)
    D[bounds.places] = bounds.A
    lower = np.full(d, -np.inf)
    lower[bounds.places] = bounds.lower
    upper = np.full(d, np.inf)
    upper[bounds.places] = bounds.upper
    to_theta = np.linalg.inv(D)
    start = D @ theta
    S_in_w = S @ to_theta
    lengths = np.linalg.norm(S_in_w, axis=0)

    corner = priors.location
    # For a step between cutpoints the corner is not on an axis of w, so its slope stays as at θ.
    has_corner = (priors.kink > 0) & ~np.isin(np.arange(d), priors.increasing[1:])
    may_cross = has_corner & (lower < corner) & (corner < upper)
    side = np.where((theta > corner) | (corner <= lower), 1.0, -1.0)
    for _ in range(_MOST_CROSSINGS * d):
        low = np.where(has_corner & (side > 0), np.maximum(lower, corner), lower)
        high = np.where(has_corner & (side < 0), np.minimum(upper, corner), upper)
        result = lsq_linear(
            S_in_w / lengths,
            solve_triangular(S, slope - priors.kink * side, trans="T"),
            ((low - start) * lengths, (high - start) * lengths),
            method="bvls",
            tol=_BVLS_TOLERANCE,
            max_iter=_MOST_BVLS_STEPS * d,
        )
        on_bound = [result.active_mask < 0, result.active_mask > 0]
        w = np.select(on_bound, [low, high], start + result.x / lengths)

        # Across the corner the penalty's slope changes sign, which costs twice the kink.
        loss_gradient = to_theta.T @ (S.T @ result.fun)
        gain = side * loss_gradient - 2 * priors.kink
        crossing = may_cross & (w == corner) & (gain > _LEAST_GAIN * lengths)
        if not crossing.any():
            break
        side[crossing] *= -1
    return bounds.clipped(to_theta @ w)


def normals_for_bounds(bounds: Bounds, mean: Array, covariance: Array) -> tuple[Array, Array]:
    """The precisions and centres of normal priors on A·θ that act on its moments as the bounds do.

    `mean` and `covariance` are those of A·θ without the bounds. The method is expectation
    propagation (Minka 2001), with a normal site for each bound. The cavity is the marginal without
    that site. The site is set so that, with it, the cavity has the moments that truncation gives.
    A `shift` is a precision times its mean.
    """
    # It works in sds, from the nearest point within the bounds.
    sd = np.sqrt(np.diag(covariance))
    origin = np.clip(mean, bounds.lower, bounds.upper)
    lower = (bounds.lower - origin) / sd
    upper = (bounds.upper - origin) / sd
    site_precision = np.zeros(len(sd))
    site_shift = np.zeros(len(sd))
    if (np.minimum(-lower, upper) > _CLEAR).all():
        return site_precision, origin

    free_precision = np.linalg.pinv(covariance / np.outer(sd, sd), rtol=1e-15, hermitian=True)
    free_shift = free_precision @ ((mean - origin) / sd)
    for _ in range(_ROUNDS):
        joint_covariance = np.linalg.inv(free_precision + np.diag(site_precision))
        marginal_mean = joint_covariance @ (free_shift + site_shift)
        marginal_precision = 1 / np.diag(joint_covariance)

        cavity_precision = np.maximum(
            marginal_precision - site_precision, _LEAST_PRECISION * marginal_precision
        )
        cavity_mean = (marginal_mean * marginal_precision - site_shift) / cavity_precision
        cut_mean, cut_variance = _truncated_moments(
            cavity_mean, cavity_precision**-0.5, lower, upper
        )

        new_precision = np.maximum(1 / cut_variance - cavity_precision, 0)
        new_shift = cut_mean * (new_precision + cavity_precision) - cavity_mean * cavity_precision
        site_precision += _DAMPING * (new_precision - site_precision)
        site_shift += _DAMPING * (new_shift - site_shift)
    site_precision = np.maximum(site_precision, _LEAST_PRECISION)
    return site_precision / sd**2, origin + sd * site_shift / site_precision


def _truncated_moments(mean: Array, sd: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The mean and variance of normals between bounds.

    The usual formulas lose every digit where the bounds are far out. This is quadrature over z, the
    sds from the highest point within them, at which the density is exp(−z·distance − z²/2).
    """
    top = np.clip(mean, lower, upper)
    distance = (top - mean) / sd
    reach = _NATS_COVERED / np.maximum(np.abs(distance), _NATS_COVERED / _MOST_SDS_COVERED)
    low = np.maximum((lower - top) / sd, -reach)
    high = np.minimum((upper - top) / sd, reach)
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    z = low + (high - low) * (nodes[:, None] + 1) / 2
    mass = weights[:, None] * np.exp(-z * (distance + z / 2))
    z_mean = np.average(z, axis=0, weights=mass)
    z_variance = np.average((z - z_mean) ** 2, axis=0, weights=mass)
    return top + sd * z_mean, sd**2 * z_variance
