"""Points, (count, dimensions), and weights that average over a standard normal."""

from functools import cache

import numpy as np
from scipy import special

from bayes_linear.arrays import Array

_POINTS = 256


@cache
def gauss_hermite(counts: tuple[int, ...]) -> tuple[Array, Array]:
    """With so many nodes on each axis, less the far ones, which carry no weight."""
    nodes, weights = (
        np.array(np.meshgrid(*x)).reshape(len(counts), -1).T
        for x in zip(*map(special.roots_hermitenorm, counts), strict=True)
    )
    kept = np.linalg.norm(nodes, axis=1) < (7.5 if len(counts) == 1 else 5.5)
    weights = weights[kept].prod(axis=1)
    return nodes[kept], weights / weights.sum()


@cache
def sobol(dimensions: int) -> tuple[Array, Array]:
    """With their opposites. Where they are enough, they have the normal's covariance exactly."""
    from scipy.stats import qmc

    z = special.ndtri(qmc.Sobol(dimensions, rng=0).random(_POINTS // 2))
    if 4 * dimensions <= len(z):
        z = z @ np.linalg.inv(np.linalg.cholesky(z.T @ z / len(z))).T
    return np.vstack([z, -z]), np.full(_POINTS, 1 / _POINTS)
