"""Gaussian noise with few rows to spare, where the coefficients' spread depends on σ.

No fixed matrix can whiten that funnel. But under normal priors there is a basis in which the
coefficients are independent given σ: θ = base + B·c, where the data say tₖ ~ N(sₖ·cₖ, σ²) and the
prior says cₖ ~ N(0, 1), or nothing if it is flat. With κₖ = σ²/(sₖ² + σ²), the share of the
precision that is the prior's,

    cₖ | σ ~ N(mₖ, vₖ²),    mₖ = (1 − κₖ)·tₖ/sₖ,    vₖ = σ/√(sₖ² + σ²),

and so dmₖ/dlog σ = −2κₖ·mₖ and dlog vₖ/dlog σ = 1 − κₖ.
"""

from dataclasses import dataclass

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.posterior import Spectrum
from bayes_linear.pymc_model.whitening.steps import Pullback


@dataclass(frozen=True, eq=False)
class GivenSigma:
    """c = m(σ) + v(σ)·w. It takes x = [log σ, w], and leaves [log σ, c]."""

    spectrum: Spectrum

    def __call__(self, x: Array) -> tuple[float, Pullback]:
        sigma = np.exp(x[0])
        mean, sd = self.spectrum.conditional(sigma)
        deviation = sd * x[1:]
        x[1:] = mean + deviation

        def pullback(gradient: Array) -> None:
            kappa = self.spectrum.proper * sd**2
            moves = (1 - kappa) * deviation - 2 * kappa * mean  # dc/dlog σ
            gradient[0] += gradient[1:] @ moves + (1 - kappa).sum()
            gradient[1:] *= sd

        return float(np.log(sd).sum()), pullback
