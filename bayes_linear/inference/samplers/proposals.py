"""A proposal for an independence sampler: a mixture of Student-t's, fitted to where it has been."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array

_FREEDOM = 12.0
# One wide part with heavy tails keeps the weights bounded wherever the others fall short.
_WIDE_FREEDOM, _WIDE_SHARE, _WIDER = 2.0, 0.07, 1.5
_MOST_PARTS = 4
_RIDGE = 0.85  # a correlation
_SCORES = np.array([-2.2, -1.4, -0.7, 0.0, 0.7, 1.4, 2.2])
_FEWEST = 120  # distinct points that a warp is fitted to


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture whose axes are warped: each takes `_SCORES` to its `knots`, linearly between.

    A small τ has a long tail to the left in its logarithm, which no few t's can follow. The warp
    would bend a narrow ridge, as a series' τ and ρ have, so the axes are those of x·`shear`.
    """

    mixture: "Mixture"
    knots: Array | None = None  # (k, scores)
    shear: Any = None

    def refitted(self, visited: Array) -> "Proposal":
        _, first, counts = np.unique(visited[:, 0], return_index=True, return_counts=True)
        enough, k, start = counts.sum() ** 2 / (counts @ counts) >= _FEWEST, visited.shape[1], self
        if enough or len(counts) >= 4 * _FEWEST:
            shear = _shear(visited[first])
            knots = np.quantile(visited @ shear, special.ndtr(_SCORES), axis=0).T
            if (np.diff(knots) > 0).all():
                standard = Mixture.of(np.ones(1), np.zeros((1, k)), np.eye(k)[None])
                start = Proposal(standard, knots, shear)
        mixture = start.mixture.refitted(start._scores(visited[first])[0], counts)
        return replace(start, mixture=mixture)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        z = self.mixture.draw(rng, shape)
        if self.knots is None:
            return z
        sheared = _linear(z, np.broadcast_to(_SCORES, self.knots.shape), self.knots)[0]
        return sheared @ np.linalg.inv(self.shear)

    def log_density(self, x: Array) -> Array:
        z, log_slope = self._scores(x)
        return self.mixture.log_density(z) + log_slope

    def _scores(self, x: Array) -> tuple[Array, Array | float]:
        if self.knots is None:
            return x, 0.0
        return _linear(x @ self.shear, self.knots, np.broadcast_to(_SCORES, self.knots.shape))


def _shear(points: Array) -> Array:
    """It takes from each axis what the one before explains, if that is most. Volumes stay."""
    covariance = np.atleast_2d(np.cov(points.T))
    variance, across = np.diag(covariance), np.diag(covariance, 1)
    ridge = across**2 > _RIDGE**2 * variance[:-1] * variance[1:]
    return np.eye(len(variance)) - np.diag(ridge * across / variance[:-1], 1)


def _linear(x: Array, before: Array, after: Array) -> tuple[Array, Array]:
    """Each axis through its knots, and straight on beyond them; and the log Jacobian."""
    piece = sum(x > knot for knot in before.T[1:-1])
    at, slopes = (np.arange(len(before)), piece), np.diff(after) / np.diff(before)
    return after[at] + slopes[at] * (x - before[at]), np.log(slopes)[at].sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Part k is `means[k]` + `roots[k]`·t. The last is the wide one."""

    shares: Array
    means: Array
    roots: Array

    @staticmethod
    def of(shares: Array, means: Array, covariances: Array) -> "Mixture":
        mean = shares @ means
        whole = np.tensordot(shares, covariances, 1) + ((means - mean).T * shares) @ (means - mean)
        roots = np.linalg.cholesky([*(covariances * (1 - 1 / _FREEDOM)), whole * _WIDER**2])
        shares = np.append(shares * (1 - _WIDE_SHARE), _WIDE_SHARE)
        return Mixture(shares, np.vstack([means, mean]), roots)

    @staticmethod
    def at_mode(log_density: Callable[[Array], Array], mode: Array, unit: Array) -> "Mixture":
        """From the curvature, by differences of about `unit`. The density takes (S, k)."""
        steps, k = np.diag(unit), len(mode)
        corners = [a * steps[:, None] + b * steps for a in (0.5, -0.5) for b in (0.5, -0.5)]
        densities = log_density(mode + np.reshape(corners, (-1, k))).reshape(4, k, k)
        with np.errstate(invalid="ignore"):  # a corner may have no density
            curvature = np.nan_to_num(
                np.tensordot([-1, 1, 1, -1], densities, 1), posinf=0, neginf=0
            )
        values, vectors = np.linalg.eigh(curvature / np.outer(unit, unit))
        covariance = vectors / np.maximum(values, 0.5) @ vectors.T
        return Mixture.of(np.ones(1), mode[None], covariance[None])

    def refitted(self, points: Array, counts: Any) -> "Mixture":
        """By expectation-maximisation, with as many parts as there are distinct points for."""
        size, k = counts.sum() ** 2 / (counts @ counts), points.shape[1]
        # A few points' worth of the present shape keeps every covariance of full rank.
        shape, trust = self.roots[-1] @ self.roots[-1].T / _WIDER**2, (k + 2) / size
        parts = int(np.clip(size / (10 * (k + 4) ** 1.7), 1, _MOST_PARTS))
        centred = points - np.average(points, axis=0, weights=counts)
        white = centred / np.sqrt(np.diag(shape))
        skewed = white @ (counts * (white * white).sum(axis=1) @ white)
        rank = np.argsort(np.argsort(skewed)) / len(points)
        belongs = np.eye(parts)[(rank**2 * parts).astype(int)]
        for _ in range(6 if parts > 1 else 1):
            weights = (belongs.T + 1e-12) * counts / counts.sum()
            shares = weights.sum(axis=1)
            means = weights @ points / shares[:, None]
            away = points - means[:, None]
            covariances = (away.mT * weights[:, None]) @ away + trust * shape / parts
            covariances /= (shares + trust / parts)[:, None, None]
            roots = np.linalg.cholesky(covariances)
            densities = np.log(shares) - _log_det(roots) - _distances(points, means, roots) / 2
            belongs = special.softmax(densities, axis=1)
        return Mixture.of(shares / shares.sum(), means, covariances)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        part = np.searchsorted(np.cumsum(self.shares[:-1]), rng.random(shape))
        t = student_draws(rng, self._freedom[part], self.means.shape[1])
        return self.means[part] + np.matvec(self.roots[part], t)

    def log_density(self, x: Array) -> Array:
        k, freedom = x.shape[-1], self._freedom
        squares = _distances(x.reshape(-1, k), self.means, self.roots)
        constant = special.gammaln((freedom + k) / 2) - special.gammaln(freedom / 2)
        constant += np.log(self.shares) - k * np.log(np.pi * freedom) / 2 - _log_det(self.roots)
        each = constant + student_kernel(squares, freedom, k)
        top = each.max(axis=1)
        return (top + np.log(np.exp(each - top[:, None]).sum(axis=1))).reshape(x.shape[:-1])

    @property
    def _freedom(self) -> Array:
        return np.append(np.full(len(self.shares) - 1, _FREEDOM), _WIDE_FREEDOM)


def student_draws(rng: np.random.Generator, freedom: Array, k: int) -> Array:
    """A point of k dimensions for each of these degrees of freedom."""
    z = rng.standard_normal((*freedom.shape, k))
    return z * np.sqrt(freedom / rng.chisquare(freedom))[..., None]


def student_kernel(squares: Array, freedom: Any, k: int) -> Array:
    """Its log density at these squared lengths, up to a constant."""
    return -(freedom + k) / 2 * np.log1p(squares / freedom)


def _distances(points: Array, means: Array, roots: Array) -> Array:
    """Squared, (points, parts)."""
    inverse = np.linalg.inv(roots)
    white = inverse @ points.T - inverse @ means[..., None]
    return np.einsum("pks,pks->ps", white, white).T


def _log_det(roots: Array) -> Array:
    return np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)


def walk(weights: Array, slack: Array) -> Any:
    """Which point each chain is at after each proposal, from their log weights, (chain, point).

    A chain starts at its first point. A proposal's `slack`, a standard exponential, is how far
    below the present point's weight it may be.
    """
    return np.array(list(map(_walk, weights.tolist(), (weights[:, 1:] + slack).tolist())))


def _walk(weights: list[float], bars: list[float]) -> list[int]:
    at, here, found = 0, weights[0], []
    for k, bar in enumerate(bars, 1):
        if bar > here:
            at, here = k, weights[k]
        found.append(at)
    return found
