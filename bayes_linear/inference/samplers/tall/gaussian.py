"""A Gaussian fitted to a posterior as a whole, and not only at its mode.

It is the variational Gaussian (Opper and Archambeau 2009): the one over which the log posterior's
gradient and curvature average to its own. In its whitened coordinates z ~ N(0, I) that asks

    E[∇log p] = 0,    E[−∇²log p] = E[−z·∇log pᵀ] = I,

where the middle step is Stein's lemma, so that gradients suffice. Newton's method solves both.

It is over k numbers: the d coefficients θ, and a normal score s for each of the family's inferred
parameters. Points z are (S, k). The constants are rules of thumb, and change only how often
proposals from it are accepted.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem

# A parameter's density is tabulated so far either side of its mode, in its logarithm. It is worked
# out at so many nodes, and interpolated to a grid so many times as fine.
_REACH, _NODES, _FINER = 30.0, 61, 40
_DEEPEST = -1e3  # nats below its top, at which that density is cut off
_SCORES = np.linspace(-5, 5, 41)  # at which the quantiles are kept
_WIDEST_SPACING = 5.0  # over √n: the most that the nodes' scale may be, so none skips a narrow mode

_ROUNDS = 30  # of Newton's method, at most
_LEAST_CURVATURE = 0.01  # so that a round widens the Gaussian at most tenfold
_TRIAL_SHARES = np.geomspace(1.5, 0.01, 8)  # of a step that is too long to trust
_SETTLED = (0.6, 1.6)  # the range of the curvature's eigenvalues, after a step of under one sd

# A tail is long if, so many sds out, the density is so many nats above the Gaussian's.
_FAR, _HEAVIER = 4.0, 2.5


class NormalScores:
    """A parameter's logarithm as a function of s, which is N(0, 1) with all else at the mode.

    That straightens a long tail, such as α has where counts are nearly Poisson.
    """

    def __init__(self, log_density: Callable[[Array], Array], mode: float, spread: float) -> None:
        from scipy.interpolate import PchipInterpolator

        # The grid is even in t, so it is fine near the mode and coarse far away.
        t = np.linspace(-1, 1, (_NODES - 1) * _FINER + 1) * np.arcsinh(_REACH / spread)
        logs = mode + spread * np.sinh(t)
        heights = log_density(logs[::_FINER])
        heights = np.maximum(heights - heights.max(), _DEEPEST)
        mass = np.exp(PchipInterpolator(t[::_FINER], heights)(t)) * np.cosh(t)
        cdf = (np.cumsum(mass) - mass / 2) / mass.sum()
        self._curve = PchipInterpolator(_SCORES, np.interp(special.ndtr(_SCORES), cdf, logs))

    def __call__(self, s: Array) -> tuple[Array, Array, Array]:
        """The logarithm and its first two derivatives. Near the last scores it goes straight on."""
        inside = s.clip(_SCORES[1], _SCORES[-2])
        slope = self._curve(inside, 1)
        second = np.where(s == inside, self._curve(inside, 2), 0)
        return self._curve(inside) + slope * (s - inside), slope, second


class Points(NamedTuple):
    x: Array  # (S, k): θ, and the parameters' logarithms
    slopes: Array  # of each logarithm in its s, (S, k − d)
    second_derivatives: Array


@dataclass(frozen=True, eq=False)
class Gaussian:
    """(θ, s) = `mean` + `root`·z."""

    posterior: LogPosterior
    axes: tuple[NormalScores, ...]
    mean: Array
    root: Array

    def points(self, z: Array) -> Points:
        d = self.posterior.problem.d
        x = self.mean + z @ self.root.T
        slopes, second_derivatives = np.empty((2, len(z), len(self.axes)))
        for j, axis in enumerate(self.axes):
            x[:, d + j], slopes[:, j], second_derivatives[:, j] = axis(x[:, d + j])
        return Points(x, slopes, second_derivatives)

    def log_posterior(self, z: Array) -> Array:
        """The density of z, up to a constant. It takes a pass over the rows."""
        points = self.points(z)
        return _log_posterior(self.posterior, points.x) + np.log(points.slopes).sum(axis=1)

    def gradient(self, z: Array) -> Array:
        """Of that."""
        d, points = self.posterior.problem.d, self.points(z)
        _, gradient = self.posterior.value_and_gradient(points.x)
        gradient[:, d:] *= points.slopes
        gradient[:, d:] += points.second_derivatives / points.slopes
        return gradient @ self.root


def _log_posterior(posterior: LogPosterior, x: Array) -> Array:
    """Up to a constant, so that the dear terms with no η in them are not found for every row."""
    theta, scales = posterior.unpack(x)
    total = posterior.likelihood.value_less_constant(theta, scales)
    total += posterior.log_prior(theta, scales)
    return np.where(np.isfinite(total), total, -np.inf)


@np.errstate(all="ignore")
def fit(problem: Problem) -> Gaussian | None:
    """From the Gaussian at the mode. It is None if Newton's method does not settle."""
    gaussian, rng = _at_mode(problem), np.random.default_rng(0)
    k = len(gaussian.mean)
    for _ in range(_ROUNDS):
        z = _sigma_points(k, rng)
        gradients = gaussian.gradient(z)
        if not np.isfinite(gradients).all():
            return None
        curvature = -z.T @ gradients / len(z)
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        change = vectors / np.sqrt(np.maximum(np.abs(values), _LEAST_CURVATURE))

        step_in_sds = gradients.mean(axis=0) @ change
        length = np.linalg.norm(step_in_sds)
        step = change @ step_in_sds
        if length > 2 + np.sqrt(k) / 2:  # further than from a mode to a mean
            trials = _TRIAL_SHARES[:, None] * step
            step = trials[gaussian.log_posterior(trials).argmax()]
        mean, root = gaussian.mean + gaussian.root @ step, gaussian.root @ change
        gaussian = replace(gaussian, mean=mean, root=root)
        if length < 1 and _SETTLED[0] < values.min() and values.max() < _SETTLED[1]:
            return gaussian
    return None


def _at_mode(problem: Problem) -> Gaussian:
    posterior, start, d = LogPosterior(problem), approximate(problem), problem.d
    names = list(problem.inferred_parameters)
    mode = np.append(start.theta, np.log([start.scales[name] for name in names]))

    def axis(place: int, name: str) -> NormalScores:
        def log_density(logs: Array) -> Array:
            x = np.tile(mode, (len(logs), 1))
            x[:, place] = logs
            return _log_posterior(posterior, x)

        spread = min(start.spreads[name], _WIDEST_SPACING * problem.n**-0.5)
        return NormalScores(log_density, mode[place], spread)

    axes = tuple(axis(place, name) for place, name in enumerate(names, d))
    root = np.eye(len(mode))
    root[:d, :d] = start.L
    return Gaussian(posterior, axes, np.pad(start.theta, (0, len(names))), root)


def _sigma_points(k: int, rng: np.random.Generator) -> Array:
    """2k points, in opposite pairs, whose mean is 0 and whose covariance is I."""
    Q, _ = np.linalg.qr(rng.standard_normal((k, k)))
    return np.sqrt(k) * np.vstack([Q, -Q])


@np.errstate(all="ignore")
def has_long_tail(gaussian: Gaussian) -> bool:
    """Whether some parameter has one, as a rare category does, which few proposals would reach.

    For each, a typical point is moved to its mean and far to either side, with the other parameters
    following as they would in the Gaussian.
    """
    k = len(gaussian.mean)
    directions = gaussian.root / np.linalg.norm(gaussian.root, axis=1, keepdims=True)
    typical = np.random.default_rng(0).standard_normal((k, k))
    moves = np.array([0, -_FAR, _FAR])[:, None] - np.vecdot(typical, directions)
    z = typical + moves[..., None] * directions  # (3, parameter, k)
    log_ratios = gaussian.log_posterior(z.reshape(-1, k)).reshape(3, k) + np.vecdot(z, z) / 2
    return not (log_ratios[1:] - log_ratios[0] < _HEAVIER).all()
