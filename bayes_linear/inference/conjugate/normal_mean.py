"""The posterior of a normal mean μ, when the noise is known and the prior is normal.

With the prior N(μ₀, Σ₀), and n rows from N(μ, Σ) whose mean is x̄, the posterior is normal:

    covariance = (Σ₀⁻¹ + nΣ⁻¹)⁻¹ = G·Σ,    mean = μ₀ + n·G·(x̄ − μ₀),    G = Σ₀·(nΣ₀ + Σ)⁻¹.

The form with the gain G inverts neither Σ₀ nor Σ, and subtracts no covariances. So it stays
accurate for a very tight prior and for a very vague one.
"""

import numpy as np
from numpy.typing import ArrayLike

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError

_LEAST_EIGENVALUE = 1e-12  # of a correlation matrix. Below it a solve keeps fewer than four digits


def shrink_mean(
    xbar: float, n: float, *, mu0: float, sigma0: float, sigma: float
) -> tuple[float, float]:
    """Posterior mean and variance of μ ~ N(μ₀, σ₀²), given the mean of `n` rows from N(μ, σ²).

    μ̂ = (σ²μ₀ + Nσ₀²x̄)/(Nσ₀² + σ²). With no rows `xbar` is ignored, and the prior comes back.
    """
    if not (sigma > 0 and sigma0 > 0):
        raise InputError(f"sigma and sigma0 must be positive, not {sigma} and {sigma0}.")
    mean, covariance = shrink_vector_mean([xbar], n, mu0=mu0, cov0=[[sigma0**2]], cov=[[sigma**2]])
    return float(mean[0]), float(covariance[0, 0])


def shrink_vector_mean(
    xbar: ArrayLike, n: float, *, mu0: ArrayLike, cov0: ArrayLike, cov: ArrayLike
) -> tuple[Array, Array]:
    """Posterior mean (d,) and covariance (d, d) of μ ~ N(μ₀, Σ₀), given `n` rows from N(μ, Σ).

    μ̂ = (Σ₀⁻¹ + NΣ⁻¹)⁻¹(Σ₀⁻¹μ₀ + NΣ⁻¹x̄). `xbar` is (d,); `mu0` is (d,) or one number; `cov0` and
    `cov` are (d, d). With no rows the values in `xbar` are ignored, and the prior comes back.
    """
    xbar, mu0, cov0, cov = (np.array(part, dtype=float) for part in (xbar, mu0, cov0, cov))
    _require_valid(xbar, n, mu0, cov0, cov)
    if n == 0:
        return np.full(xbar.size, mu0), cov0
    gain = np.linalg.solve(n * cov0 + cov, cov0).T
    covariance = gain @ cov
    mean = mu0 + n * gain @ (xbar - mu0)
    return mean, (covariance + covariance.T) / 2


def _require_valid(xbar: Array, n: float, mu0: Array, cov0: Array, cov: Array) -> None:
    d = xbar.size
    if xbar.ndim != 1 or mu0.shape not in ((), (d,)) or not cov0.shape == cov.shape == (d, d):
        raise InputError(
            f"xbar and mu0 must have shape ({d},), and cov0 and cov ({d}, {d}). They have "
            f"{xbar.shape}, {mu0.shape}, {cov0.shape} and {cov.shape}."
        )
    if not 0 <= n < np.inf:
        raise InputError(f"n counts rows, so it must be finite and at least 0, not {n}.")
    if not np.isfinite(mu0).all() or (n > 0 and not np.isfinite(xbar).all()):
        raise InputError("xbar and mu0 must be finite. Remove missing and infinite values.")
    for name, matrix in (("cov0", cov0), ("cov", cov)):
        if not is_covariance(matrix):
            raise InputError(f"{name} must be finite, symmetric and positive definite.")


def is_covariance(matrix: Array) -> bool:
    """Whether a (d, d) matrix is symmetric and positive definite, whatever each column's units."""
    if not (np.isfinite(matrix).all() and (np.diag(matrix) > 0).all()):
        return False
    sd = np.sqrt(np.diag(matrix))
    correlation = matrix / np.outer(sd, sd)
    symmetric = np.allclose(correlation, correlation.T)
    return bool(symmetric and np.linalg.eigvalsh(correlation)[0] > _LEAST_EIGENVALUE)
