"""log Γ and its derivative ψ on whole arrays, which are most of a beta regression's work.

Stirling's series is exact to rounding from about z = 8:

    log Γ(z) = (z − ½)·log z − z + ½·log 2π + Σ B₂ₖ/(2k·(2k − 1)·z²ᵏ⁻¹),
    ψ(z) = log z − 1/(2z) − Σ B₂ₖ/(2k·z²ᵏ),

with Bernoulli's numbers B. Any x > 0 gets there by Γ(x + 8) = Γ(x)·x·(x + 1)···(x + 7), whose
factors pair off as y·(y + 6)·(y + 10)·(y + 12), with y = x·(x + 7). SciPy takes the same route
with a loop for each element. Taking all 8 steps for every element at once is about twice as quick.
"""

from typing import Any

import numpy as np

_STEPS = 8
# A larger x could overflow the factors' product, which by then is far below the answer's rounding.
_LARGEST = 1e30
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66)  # the next term is under 10⁻¹²
_OF_LOG_GAMMA = [B / (2 * k * (2 * k - 1)) for k, B in enumerate(_BERNOULLI, 1)]
_OF_DIGAMMA = [B / (2 * k) for k, B in enumerate(_BERNOULLI, 1)]


def log_gamma(x: Any) -> Any:
    """For x > 0."""
    x = np.asarray(x, float)
    z = x + _STEPS
    inverse = 1 / z
    stirling = (z - 0.5) * np.log(z) - z + inverse * _polynomial(_OF_LOG_GAMMA, inverse * inverse)
    y = _first_pair(x)
    factors = y * (y + 6) * (y + 10) * (y + 12)
    return stirling - np.log(factors) + np.log(2 * np.pi) / 2


def digamma(x: Any) -> Any:
    """For x > 0. The derivative of each pair of factors is 2x + 7."""
    x = np.asarray(x, float)
    z = x + _STEPS
    inverse = 1 / z
    stirling = np.log(z) - inverse * (0.5 + inverse * _polynomial(_OF_DIGAMMA, inverse * inverse))
    y = _first_pair(x)
    reciprocals = 1 / y + 1 / (y + 6) + 1 / (y + 10) + 1 / (y + 12)
    return stirling - (2 * np.minimum(x, _LARGEST) + 7) * reciprocals


def _first_pair(x: Any) -> Any:
    """y = x·(x + 7)."""
    x = np.minimum(x, _LARGEST)
    return x * (x + 7)


def _polynomial(coefficients: list[float], t: Any) -> Any:
    """Σ cₖ·tᵏ from k = 0, by Horner's rule."""
    total = coefficients[-1] * t
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= t
    return total + coefficients[0]
