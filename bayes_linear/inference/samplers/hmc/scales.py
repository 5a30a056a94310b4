"""The coordinates v in which HMC moves the scales, and the derivatives in them.

φ is the logarithm of a scale, or the inverse tanh of a correlation. Most have φ = centre + v.

But where the data cannot tell a scale from its limit, as when a group's sd τ may be 0 or a negative
binomial's α infinite, φ has a long tail towards that limit and a steep wall on the other side. The
likelihood is then about Gaussian in a power of the scale, τ² or 1/α, and so falls doubly
exponentially in φ, which makes trajectories diverge. Such a scale gets

    φ = centre + log(softplus(t)) / power,    t = power·v + log(e − 1).

So v = 0 is still the centre. Towards the limit φ goes as v, and towards the wall the scale's power
does.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.working_variance import variance_power
from bayes_linear.model.coordinates import ScaleCoordinates

_SOFTPLUS_IS_ONE = np.log(np.e - 1)
_LEAST_T = -300.0  # at which softplus(t), and its square, are still far from underflow


class Scales(NamedTuple):
    """Each array is (S, scales), for S chains."""

    phi: Array
    slope: Array  # dφ/dv
    log_slope_gradient: Array  # d log(slope)/dv

    @property
    def log_jacobian(self) -> Array:
        return np.log(self.slope).sum(axis=1)

    def pullback(self, in_phi: Array) -> Array:
        """From a log density's gradient in φ to that in v, with the Jacobian's."""
        return in_phi * self.slope + self.log_slope_gradient


@dataclass(frozen=True, eq=False)
class ScaleMap:
    """From v to φ. Each field has an entry for each scale."""

    centre: Array
    power: Array
    walled: NDArray[np.bool_]  # whether the scale goes by softplus

    @staticmethod
    def of(coordinates: ScaleCoordinates, centre: Array, walled: NDArray[np.bool_]) -> "ScaleMap":
        """The limit of an sd, the noise's or a term's, is 0. That of any other is infinity."""
        power = np.full(coordinates.size, 2)
        for k, name in enumerate(coordinates.parameters):
            power[k] = variance_power(coordinates.problem.family, name)
        return ScaleMap(centre, power, walled)

    def __call__(self, v: Array) -> Scales:
        if not self.walled.any():
            return Scales(self.centre + v, np.ones(v.shape), np.zeros(v.shape))
        t = np.maximum(self.power * v + _SOFTPLUS_IS_ONE, _LEAST_T)
        softplus = np.logaddexp(0, t)
        logistic = expit(t)  # the derivative of softplus
        slope = logistic / softplus
        return Scales(
            phi=self.centre + np.where(self.walled, np.log(softplus) / self.power, v),
            slope=np.where(self.walled, slope, 1),
            log_slope_gradient=np.where(self.walled, self.power * (1 - logistic - slope), 0),
        )
