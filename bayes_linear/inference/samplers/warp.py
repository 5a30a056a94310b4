"""A smooth map from all of z onto the part that the bounds allow, where θ = origin + L·z.

Let u be the bounded quantities A·θ, in sds from the origin. The map moves each to

    u + softplus(lower − u) − softplus(u − upper),

which is u itself well inside the bounds, and approaches them exponentially. All else follows as it
would in the Gaussian, so that z stays round. z is (..., d).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from bayes_linear.arrays import Array
from bayes_linear.model.priors.bounds import Bounds


@dataclass(frozen=True, eq=False)
class Warp:
    across: Array  # (k, d): u = across·z
    back: Array  # (d, k): the least change in z that changes each u by 1
    lower: Array
    upper: Array

    @staticmethod
    def of(bounds: Bounds, origin: Array, L: Array) -> "Warp":
        across = bounds.A @ L
        sd = np.linalg.norm(across, axis=1)
        across /= sd[:, None]
        lower = (bounds.lower - bounds.A @ origin) / sd
        upper = (bounds.upper - bounds.A @ origin) / sd
        return Warp(across, np.linalg.pinv(across), lower, upper)

    def __call__(self, z: Array) -> tuple[Array, Any]:
        """The allowed z, and up to a constant the logarithm of the Jacobian."""
        u = np.matvec(self.across, z)
        under = np.logaddexp(0, self.lower - u)
        over = np.logaddexp(0, u - self.upper)
        return z + np.matvec(self.back, under - over), -(under + over).sum(axis=-1)

    def pullback(self, z: Array, gradient: Array) -> Array:
        """From a log density's gradient in the allowed z to that in z, with the Jacobian's."""
        u = np.matvec(self.across, z)
        under = expit(self.lower - u)
        over = expit(u - self.upper)
        return gradient + (under - over - (under + over) * (gradient @ self.back)) @ self.across
