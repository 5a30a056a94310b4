"""How the marginal likelihood of a Gaussian regression depends on its prior's scale τ.

Let the noise have an sd of 1, and every coefficient the prior N(0, τ²). Turn the design so that its
columns are orthogonal, with the lengths sᵢ, and let cᵢ be the response along column i. Then the cᵢ
are independent N(0, 1 + τ²sᵢ²), and

    −2·log p(y | τ) = Σ log(1 + τ²sᵢ²) + Σ cᵢ²/(1 + τ²sᵢ²) + what no column explains + constant.

If the noise has the sd σ and the prior the sd τσ, the sums of squares are divided by σ². The choice
of a ridge penalty, of a baseline's smoothness and of a smooth's knots all rest on this.
"""

import numpy as np

from bayes_linear.arrays import Array


def ridge_terms(s: Array, c: Array, tau: Array | float) -> tuple[Array, Array]:
    """The two sums, the log determinant and the penalised squares. Each has the shape of τ."""
    variances = 1 + np.multiply.outer(tau, s) ** 2
    return np.log(variances).sum(axis=-1), (c**2 / variances).sum(axis=-1)
