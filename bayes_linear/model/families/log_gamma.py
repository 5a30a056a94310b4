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
_PAIRS = (6, 10, 12)  # (x + k)·(x + 7 − k) − y, for k = 1, 2 and 3
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66)  # the next term is under 10⁻¹²
_OF_LOG_GAMMA = [B / (2 * k * (2 * k - 1)) for k, B in enumerate(_BERNOULLI, 1)]
_OF_DIGAMMA = [B / (2 * k) for k, B in enumerate(_BERNOULLI, 1)]


def log_gamma(x: Any) -> Any:
    """For x > 0."""
    z, inverse, square, pairs = _shifted(x)
    log_z = np.log(z)
    stirling = (z - 0.5) * log_z - z + inverse * _polynomial(_OF_LOG_GAMMA, square)
    log_factors = np.log(pairs[0] * pairs[1] * pairs[2] * pairs[3]) + _STEPS * log_z
    return stirling + np.log(2 * np.pi) / 2 - log_factors


def digamma(x: Any) -> Any:
    """For x > 0. The derivative of each pair is 2x + 7, which is 2z − 9."""
    z, inverse, square, pairs = _shifted(x)
    stirling = np.log(z) - inverse / 2 - square * _polynomial(_OF_DIGAMMA, square)
    reciprocals = 1 / pairs[0] + 1 / pairs[1] + 1 / pairs[2] + 1 / pairs[3]
    return stirling - (2 * inverse - 9 * square) * reciprocals


def _shifted(x: Any) -> tuple[Any, Any, Any, list[Any]]:
    """z = x + 8, 1/z and 1/z²; and the four pairs of factors, over z² so that none overflows."""
    x = np.asarray(x, float)
    z = x + _STEPS
    inverse = 1 / z
    square = inverse * inverse
    first = (x * inverse) * (1 - inverse)
    return z, inverse, square, [first, *(first + more * square for more in _PAIRS)]


def _polynomial(coefficients: list[float], t: Any) -> Any:
    """Σ cₖ·tᵏ from k = 0, by Horner's rule."""
    total = coefficients[-1] * t
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= t
    return total + coefficients[0]
