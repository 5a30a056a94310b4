"""A smooth map from all of z onto the part that the bounds allow.

With u = A·θ, the map moves u to T(u), which is u itself well inside the bounds and approaches them
exponentially. All else follows as it would in the Gaussian, so that z stays round.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from bayes_linear.arrays import Array
from bayes_linear.model.priors.bounds import Bounds

_ABSENT = 1e30  # sds to a bound that is not there


def warp_data(bounds: Bounds, origin: Array, L: Array) -> dict[str, Array]:
    """For θ = origin + L·z. u is in sds from the origin."""
    across = bounds.A @ L
    sd = np.linalg.norm(across, axis=1)
    across /= sd[:, None]
    lower, upper = ((end - bounds.A @ origin) / sd for end in (bounds.lower, bounds.upper))
    return {
        "warp_across": across,
        "warp_back": np.linalg.pinv(across),
        "warp_lower": np.maximum(lower, -_ABSENT),
        "warp_upper": np.minimum(upper, _ABSENT),
    }


def warp(z: Any, v: Any, xp: Any) -> tuple[Any, Any]:
    """The allowed z, and up to a constant the logarithm of the Jacobian."""
    u = xp.matvec(v.warp_across, z)
    under, over = (
        np.logaddexp(0, gap) if xp is np else xp.softplus(gap)
        for gap in (v.warp_lower - u, u - v.warp_upper)
    )
    return z + xp.matvec(v.warp_back, under - over), -(under + over).sum(axis=-1)


def warp_pullback(z: Array, v: Any, allowed_bar: Array) -> Array:
    """From a log density's gradient in the allowed z to that in z, with the Jacobian's."""
    u = np.matvec(v.warp_across, z)
    under, over = expit(v.warp_lower - u), expit(u - v.warp_upper)
    return (
        allowed_bar + (under - over - (under + over) * (allowed_bar @ v.warp_back)) @ v.warp_across
    )
