"""Pareto-smoothed importance sampling, or PSIS (Vehtari, Simpson, Gelman, Yao and Gabry 2024).

Draws from a density q stand for draws from p if each is weighted by its ratio r = p/q. A few huge
ratios would make every estimate noisy. So PSIS fits a generalised Pareto distribution to the
largest ones, and puts its quantiles in their place. The fitted shape k is the diagnostic: above
about 0.7, no practical number of draws is enough. The smoothing itself is ArviZ's.
"""

from functools import cache

import numpy as np
from scipy import special

from bayes_linear.arrays import Array


def pareto_smoothed(log_ratios: Array, relative_efficiency: float = 1.0) -> tuple[Array, float]:
    """The logarithms of smoothed weights that add up to 1, (S,), and Pareto k.

    `log_ratios` is log(p/q) at S draws from q, up to a constant. `relative_efficiency` is the
    draws' effective sample size over S. ArviZ raises `ValueError` if the largest ratios are tied.
    """
    from arviz_stats.base import array_stats

    with np.errstate(all="ignore"):
        log_weights, k = array_stats.psislw(_arviz_sign() * log_ratios, r_eff=relative_efficiency)
        return log_weights - log_sum_exp(log_weights), float(k)


@cache
def _arviz_sign() -> int:
    """1 if ArviZ's `psislw` takes log ratios, and −1 if it takes their negatives.

    Its documentation does not say, and the wrong sign would give plausible, wrong answers. But PSIS
    by definition alters only the largest ratios. So the right sign is the one under which the
    smaller half of some known ratios come back as they were, but for a common factor.
    """
    from arviz_stats.base import array_stats

    log_ratios = special.ndtri(np.linspace(0.005, 0.995, 200))  # in increasing order
    for sign in (1, -1):
        log_weights, _ = array_stats.psislw(sign * log_ratios)
        log_factors = (log_weights - log_ratios)[:100]
        if np.allclose(log_factors, log_factors[0]):
            return sign
    raise RuntimeError(
        "The psislw of this version of arviz-stats does not give importance weights as "
        "bayes_linear expects them. Install arviz-stats 1.3, and report this."
    )


def log_sum_exp(x: Array) -> Array:
    """log Σ exp(x) along the last axis. SciPy's has too much overhead to call for every row."""
    largest = x.max(axis=-1)
    return largest + np.log(np.exp(x - largest[..., None]).sum(axis=-1))
