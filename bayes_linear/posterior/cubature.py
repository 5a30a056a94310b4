"""Rules that average a function over a standard normal z in p dimensions: E f(z) ≈ Σ wₖ·f(zₖ).

Each gives its points zₖ, (count, p), and their weights wₖ, (count,), which add up to 1.
"""

from functools import cache

import numpy as np
from scipy import special

from bayes_linear.arrays import Array

# Points further than this from 0 are dropped. In one dimension 6e-14 of the normal lies beyond. A
# grid has most of its points in its corners, so it is cut closer, which in two dimensions loses
# 3e-7.
_RADIUS_ON_A_LINE = 7.5
_RADIUS_ON_A_GRID = 5.5

# Sobol's sequence is balanced at powers of two. This one trades accuracy against time.
_SOBOL_POINTS = 128
# With fewer points than this to a dimension, their covariance is too near singular to correct.
_POINTS_TO_WHITEN = 4


@cache
def gauss_hermite(counts: tuple[int, ...]) -> tuple[Array, Array]:
    """The product of Gauss-Hermite rules, with `counts[j]` nodes along axis j."""
    p = len(counts)
    rules = [special.roots_hermitenorm(count) for count in counts]
    points = np.reshape(np.meshgrid(*[nodes for nodes, _ in rules]), (p, -1)).T
    weights = np.reshape(np.meshgrid(*[weights for _, weights in rules]), (p, -1)).prod(axis=0)
    radius = _RADIUS_ON_A_LINE if p == 1 else _RADIUS_ON_A_GRID
    kept = np.linalg.norm(points, axis=1) < radius
    return points[kept], weights[kept] / weights[kept].sum()


@cache
def sobol(dimensions: int) -> tuple[Array, Array]:
    """Quasi-Monte Carlo, for more dimensions than a grid can fill.

    The points are Sobol's and their opposites, so their mean is exactly 0. Where they are enough,
    they are whitened to have exactly the normal's covariance too.
    """
    from scipy.stats import qmc

    z = special.ndtri(qmc.Sobol(dimensions, rng=0).random(_SOBOL_POINTS))
    if len(z) >= _POINTS_TO_WHITEN * dimensions:
        L = np.linalg.cholesky(z.T @ z / len(z))
        z = z @ np.linalg.inv(L).T
    points = np.vstack([z, -z])
    return points, np.full(len(points), 1 / len(points))
