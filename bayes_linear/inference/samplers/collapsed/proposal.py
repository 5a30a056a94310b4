"""The proposal for k scales φ: a `Mixture`, along axes that are warped to fit the chain's draws.

A small sd has a long tail to the left in its logarithm, which no few t's can follow. So each axis
is taken to its normal scores, by the piecewise linear map that matches seven of its quantiles, and
the mixture is fitted to those scores. That is a copula with learnt margins.

Warping the axes one by one would bend a narrow ridge, such as a series' sd and autocorrelation lie
on. So the axes are those of φ·shear, which takes such a ridge out first. Then

    log q(φ) = log mixture(scores) + Σ log(slope of each axis's map),

since the shear is triangular with a unit diagonal, and keeps volume.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inference.samplers.collapsed.mixture import Mixture, kish_size

# The normal scores of the knots. The outer ones are the 1.4% and 98.6% quantiles, of which some
# hundred points just give an idea.
_SCORES = np.array([-2.2, -1.4, -0.7, 0.0, 0.7, 1.4, 2.2])
_FEWEST_POINTS = 120  # that a warp is fitted to, counted by their worth
_FEWEST_DISTINCT = 4 * _FEWEST_POINTS  # or so many, however unevenly they were visited
_RIDGE = 0.85  # a correlation of adjacent axes, from which they are sheared. A rule of thumb


@dataclass(frozen=True, eq=False)
class Proposal:
    """Points are (..., k). Until it has `knots`, the mixture is of φ itself."""

    mixture: Mixture
    knots: Array | None = None  # (k, 7): the value of each sheared axis at each of the scores
    shear: Any = None  # (k, k)

    def refitted(self, visited: Array) -> "Proposal":
        """To the draws of some chains, (S, k), in which a refused proposal repeats the last."""
        _, firsts, counts = np.unique(visited[:, 0], return_index=True, return_counts=True)
        distinct = visited[firsts]
        start = self
        if kish_size(counts) >= _FEWEST_POINTS or len(counts) >= _FEWEST_DISTINCT:
            shear = _shear(distinct)
            knots = np.quantile(visited @ shear, special.ndtr(_SCORES), axis=0).T
            if (np.diff(knots) > 0).all():
                k = len(knots)
                standard = Mixture.of(np.ones(1), np.zeros((1, k)), np.eye(k)[None])
                start = Proposal(standard, knots, shear)
        scores, _ = start._scores(distinct)
        return replace(start, mixture=start.mixture.refitted(scores, counts))

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        scores = self.mixture.draw(rng, shape)
        if self.knots is None:
            return scores
        sheared, _ = _through_knots(scores, np.broadcast_to(_SCORES, self.knots.shape), self.knots)
        return sheared @ np.linalg.inv(self.shear)

    def log_density(self, phi: Array) -> Array:
        scores, log_jacobian = self._scores(phi)
        return self.mixture.log_density(scores) + log_jacobian

    def _scores(self, phi: Array) -> tuple[Array, Array | float]:
        if self.knots is None:
            return phi, 0.0
        scores = np.broadcast_to(_SCORES, self.knots.shape)
        return _through_knots(phi @ self.shear, self.knots, scores)


def _shear(points: Array) -> Array:
    """It takes from each axis its regression on the one before, if the two lie on a ridge."""
    covariance = np.atleast_2d(np.cov(points.T))
    variances = np.diag(covariance)
    adjacent = np.diag(covariance, 1)
    on_ridge = adjacent**2 > _RIDGE**2 * variances[:-1] * variances[1:]
    slopes = np.where(on_ridge, adjacent / variances[:-1], 0)
    return np.eye(len(variances)) - np.diag(slopes, 1)


def _through_knots(x: Array, before: Array, after: Array) -> tuple[Array, Array]:
    """The map of each axis that is linear between knots and beyond them, and its log Jacobian."""
    piece = (x[..., None] > before[:, 1:-1]).sum(axis=-1)
    place = np.arange(len(before)), piece
    slopes = np.diff(after) / np.diff(before)
    return after[place] + slopes[place] * (x - before[place]), np.log(slopes)[place].sum(axis=-1)
