"""The latent terms' effects, standardised by their mean and curvature given all else.

The map is the `Transport` that Hamiltonian Monte Carlo uses, which has the formulas. It gives the
textbook model's standardised effects u, and coefficients c that are still whitened.
"""

from dataclasses import dataclass

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.transport import Transport
from bayes_linear.pymc_model.whitening.layout import Layout
from bayes_linear.pymc_model.whitening.steps import Pullback


@dataclass(frozen=True, eq=False)
class GivenScales:
    """It takes x = [φ, w of the coefficients, w of the effects], and leaves [φ, c, u].

    Under a joint prior the coefficients come first instead, and are left as they are. The effects
    are then standardised given those that have priors of their own, and the others at `theta`.
    """

    layout: Layout
    transport: Transport
    theta: Array | None = None

    def __call__(self, x: Array) -> tuple[float, Pullback]:
        phi, coefficients, effects = self.layout.phi, self.layout.coefficients, self.layout.effects
        m = effects.stop - effects.start
        if self.theta is None:
            places, w = np.arange(m, m + len(self.layout.places)), np.zeros(len(self.layout.places))
        else:
            places, w = m + np.array(self.layout.places, int), self.theta
        w = np.concatenate([x[effects], w])
        w[places] = x[coefficients]
        mapped = self.transport(x[None, phi], w[None], nudged=True)
        x[coefficients] = mapped.x[0, places]
        x[effects] = mapped.standardised()[0]

        def pullback(gradient: Array) -> None:
            in_x = np.zeros(mapped.x.shape)
            in_x[0, places] = gradient[coefficients]
            in_w, in_phi = mapped.pullback(in_x, gradient[None, effects])
            gradient[phi] += in_phi[0]
            gradient[coefficients] = in_w[0, places]
            gradient[effects] = in_w[0, :m]

        return float(mapped.log_jacobian[0]), pullback
