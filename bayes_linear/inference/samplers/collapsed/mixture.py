"""A mixture of Student-t's in k dimensions, fitted to where a chain has been.

It is the proposal of an adaptive independence sampler (Giordani and Kohn 2010). Its parts are
fitted as a mixture of normals is, by expectation-maximisation. One more part is wide and has very
heavy tails, which keeps the weights bounded wherever the others fall short (Hesterberg 1995).

The constants are rules of thumb. They change how often proposals are accepted, and nothing else.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inference.samplers.independence import student_draws, student_log_kernel

_FREEDOM = 12.0  # degrees, of the fitted parts
_WIDE_FREEDOM = 2.0
_WIDE_SHARE = 0.07
_WIDER = 1.5  # times the sd of all the others together
_MOST_PARTS = 4
_ROUNDS = 6  # of expectation-maximisation
_LEAST_CURVATURE = 0.5  # at a mode: a scale's logarithm is taken to have an sd of at most √2


@dataclass(frozen=True, eq=False)
class Mixture:
    """Part j is `means[j]` + `roots[j]`·t, for a standard Student-t. The last is the wide one."""

    shares: Array  # (parts,)
    means: Array  # (parts, k)
    roots: Array  # (parts, k, k), lower triangular

    @staticmethod
    def of(shares: Array, means: Array, covariances: Array) -> "Mixture":
        """With a part like each of these normals, and the wide one."""
        mean = shares @ means
        within = np.tensordot(shares, covariances, 1)
        between = ((means - mean).T * shares) @ (means - mean)
        # A t's variance is ν/(ν − 2) times its scale's square. Half of that excess is taken back.
        scales = [*(covariances * (1 - 1 / _FREEDOM)), (within + between) * _WIDER**2]
        shares = np.append(shares * (1 - _WIDE_SHARE), _WIDE_SHARE)
        return Mixture(shares, np.vstack([means, mean]), np.linalg.cholesky(scales))

    @staticmethod
    def at_mode(log_density: Callable[[Array], Array], mode: Array, steps: Array) -> "Mixture":
        """From the curvature there, by central differences. The density takes points (S, k)."""
        k, axes = len(mode), np.diag(steps)
        corners = [a * axes[:, None] + b * axes for a in (0.5, -0.5) for b in (0.5, -0.5)]
        heights = log_density(mode + np.reshape(corners, (-1, k))).reshape(4, k, k)
        with np.errstate(invalid="ignore"):  # a corner may have no density
            differences = np.tensordot([-1, 1, 1, -1], heights, 1)
        curvature = np.nan_to_num(differences, posinf=0, neginf=0) / np.outer(steps, steps)
        values, vectors = np.linalg.eigh(curvature)
        covariance = vectors / np.maximum(values, _LEAST_CURVATURE) @ vectors.T
        return Mixture.of(np.ones(1), mode[None], covariance[None])

    def refitted(self, points: Array, counts: Any) -> "Mixture":
        """To distinct points, (S, k), each of which was visited so many times."""
        k, size = points.shape[1], kish_size(counts)
        # A part has about k²/2 numbers to learn, so it needs points that grow almost as that does.
        parts = int(np.clip(size / (10 * (k + 4) ** 1.7), 1, _MOST_PARTS))
        # k + 2 points' worth of the present covariance keeps each new one of full rank.
        present = self.roots[-1] @ self.roots[-1].T / _WIDER**2
        prior_weight = (k + 2) / size / parts

        responsibilities = _first_split(points, counts, np.sqrt(np.diag(present)), parts)
        for _ in range(_ROUNDS if parts > 1 else 1):
            weights = (responsibilities.T + 1e-12) * counts / counts.sum()  # (parts, S)
            shares = weights.sum(axis=1)
            means = weights @ points / shares[:, None]
            centred = points - means[:, None]
            covariances = (centred.mT * weights[:, None]) @ centred + prior_weight * present
            covariances /= (shares + prior_weight)[:, None, None]

            roots = np.linalg.cholesky(covariances)
            squares = _squared_distances(points, means, roots)
            log_densities = np.log(shares) - _log_det(roots) - squares / 2
            responsibilities = special.softmax(log_densities, axis=1)
        return Mixture.of(shares / shares.sum(), means, covariances)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Points, (*shape, k)."""
        part = np.searchsorted(np.cumsum(self.shares[:-1]), rng.random(shape))
        t = student_draws(rng, self._freedom[part], self.means.shape[1])
        return self.means[part] + np.matvec(self.roots[part], t)

    def log_density(self, x: Array) -> Array:
        """Of points, (..., k)."""
        k, freedom = x.shape[-1], self._freedom
        squares = _squared_distances(x.reshape(-1, k), self.means, self.roots)
        constants = special.gammaln((freedom + k) / 2) - special.gammaln(freedom / 2)
        constants += np.log(self.shares) - k * np.log(np.pi * freedom) / 2 - _log_det(self.roots)
        by_part = constants + student_log_kernel(squares, freedom, k)
        return np.logaddexp.reduce(by_part, axis=1).reshape(x.shape[:-1])

    @property
    def _freedom(self) -> Array:
        return np.append(np.full(len(self.shares) - 1, _FREEDOM), _WIDE_FREEDOM)


def kish_size(counts: Any) -> float:
    """How many points of equal weight are worth as much as points that have these weights."""
    return counts.sum() ** 2 / (counts @ counts)


def _first_split(points: Array, counts: Any, sds: Array, parts: int) -> Array:
    """Which part each point starts in, (S, parts).

    They are split along the direction in which they are most skewed, more finely towards its tail.
    """
    standard = (points - np.average(points, axis=0, weights=counts)) / sds
    direction = counts * (standard * standard).sum(axis=1) @ standard
    quantiles = np.argsort(np.argsort(standard @ direction)) / len(points)
    return np.eye(parts)[(quantiles**2 * parts).astype(int)]


def _squared_distances(points: Array, means: Array, roots: Array) -> Array:
    """Mahalanobis's, (S, parts)."""
    inverses = np.linalg.inv(roots)
    white = inverses @ points.T - inverses @ means[..., None]
    return np.einsum("pks,pks->ps", white, white).T


def _log_det(roots: Array) -> Array:
    return np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
