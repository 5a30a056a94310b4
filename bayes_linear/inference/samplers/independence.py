"""Independence Metropolis, for a posterior that is nearly Gaussian whatever its family.

No proposal depends on where a chain is, so one pass over the rows weighs thousands of them, by
products of matrices. That costs a small part of what as many of NUTS's gradients do.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.samplers.proposals import student_draws, student_kernel, walk
from bayes_linear.inference.samplers.screening import Screen, log_likelihood, scores, settled
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem
from bayes_linear.runtime import progress

_ROUNDS, _TUNE, _MOST_STEPS = 30, 50, 8
_BATCH = 500  # proposals weighed at once, where the rows are in memory
# So many sds out along any parameter, the density may be so many nats above the Gaussian's.
_FAR, _HEAVIER = 4.0, 2.5
_SCORES, _REACH = np.linspace(-5, 5, 41), 30.0  # of an axis; and of its grid, in the logarithm
_LEAST_WORTH = 0.25  # of the proposals, as independent draws


class NormalScores:
    """A scale's logarithm as a function of s, which is N(0, 1) with all else at the mode.

    That straightens a long tail, such as α has where counts are nearly Poisson.
    """

    def __init__(self, log_density: Callable[[Array], Array], mode: float, spread: float) -> None:
        from scipy.interpolate import PchipInterpolator

        t = np.linspace(-1, 1, 2401) * np.arcsinh(_REACH / spread)
        logs = mode + spread * np.sinh(t)
        values = log_density(logs[::40])
        values = PchipInterpolator(t[::40], np.maximum(values - values.max(), -1e3))(t)
        mass = np.exp(values) * np.cosh(t)
        cdf = (np.cumsum(mass) - mass / 2) / mass.sum()
        self._curve = PchipInterpolator(_SCORES, np.interp(special.ndtr(_SCORES), cdf, logs))

    def __call__(self, s: Array) -> tuple[Array, Array, Array]:
        """The logarithm and its first two derivatives. Beyond the scores it goes straight on."""
        inside = s.clip(*_SCORES[[1, -2]])
        log, slope, bend = (self._curve(inside, order) for order in range(3))
        return log + slope * (s - inside), slope, bend * (s == inside)


@dataclass(frozen=True, eq=False)
class Gaussian:
    """`mean` + `root`·z, over θ and then each inferred scale's `NormalScores`."""

    problem: Problem
    axes: tuple[NormalScores, ...]
    mean: Array
    root: Array
    screen: Screen | None = None

    def points(self, z: Array) -> tuple[Array, Array, Array]:
        """θ with the scales' logarithms; and the first two derivatives of those in s."""
        theta, s = np.split(self.mean + z @ self.root.T, [self.problem.d], axis=1)
        each = [axis(own) for axis, own in zip(self.axes, s.T, strict=True)]
        logs, slopes, bends = np.reshape(each, (len(each), 3, len(z))).swapaxes(0, 1)
        return np.hstack([theta, logs.T]), slopes, bends

    def log_density(self, z: Array, screen: Screen | None = None) -> Array:
        """The posterior's, up to a constant; or a `screen`'s estimate of it."""
        x, slopes, _ = self.points(z)
        return _log_density(self.problem, x, screen) + np.log(slopes).sum(axis=0)

    def gradient(self, z: Array, of_rows: Array) -> Array:
        """From the rows' `scores` there."""
        problem, (x, slopes, bends) = self.problem, self.points(z)
        (theta, scales), slope = LogPosterior(problem).unpack(x), of_rows.T.copy()
        slope[: problem.d] -= problem.priors.subgradient(theta).T
        of_priors = [
            LogPosterior(problem).prior_score(name, scales[name])
            for name in problem.inferred_parameters
        ]
        in_logs = slope[problem.d :] + np.reshape(of_priors, slopes.shape)
        slope[problem.d :] = in_logs * slopes + bends / slopes
        return slope.T @ self.root


def _log_density(problem: Problem, x: Array, screen: Screen | None = None) -> Array:
    total = screen.log_likelihood(x) if screen else log_likelihood(problem, x)
    total += LogPosterior(problem).log_prior(*LogPosterior(problem).unpack(x))
    return np.where(np.isfinite(total), total, -np.inf)


def _axis(problem: Problem, name: str) -> NormalScores:
    near = approximate(problem)
    mode = np.append(near.theta, np.log([near.scales[k] for k in problem.inferred_parameters]))
    own = np.append(np.zeros(problem.d, bool), [k == name for k in problem.inferred_parameters])

    def log_density(logs: Array) -> Array:
        return _log_density(problem, np.where(own, logs[:, None], mode))

    return NormalScores(log_density, mode[own].item(), min(near.spreads[name], 5 * problem.n**-0.5))


def _sphere(k: int, rng: np.random.Generator) -> Array:
    """Opposite points that have a standard normal's mean and covariance."""
    Q = np.linalg.qr(rng.standard_normal((k, k)))[0]
    return np.sqrt(k) * np.vstack([Q, -Q])


@np.errstate(all="ignore")
def nearest(problem: Problem) -> Gaussian | None:
    """The Gaussian over which the posterior's gradient and curvature average to its own.

    It is found by Newton's method, with averages over opposite points on a sphere.
    """
    near, rng, d = approximate(problem), np.random.default_rng(0), problem.d
    axes = tuple(_axis(problem, name) for name in problem.inferred_parameters)
    mean, root = np.pad(near.theta, (0, len(axes))), np.eye(k := d + len(axes))
    root[:d, :d] = near.L
    for _ in range(_ROUNDS):
        here, z = Gaussian(problem, axes, mean, root), _sphere(k, rng)
        of_rows = scores(problem, x := here.points(z)[0])
        if not np.isfinite(slopes := here.gradient(z, of_rows)).all():
            return None
        curvature = -z.T @ slopes / (2 * k)
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        change = vectors / np.sqrt(np.maximum(np.abs(values), 0.01))
        length = np.linalg.norm(white := slopes.mean(axis=0) @ change)
        step = change @ white
        if length > 2 + np.sqrt(k) / 2:  # further than from a mode to a mean
            steps = np.geomspace(1.5, 0.01, 8)[:, None] * step
            step = steps[here.log_density(steps).argmax()]
        mean, root = mean + root @ step, root @ change
        if length < 1 and 0.6 < values[0] <= values[-1] < 1.6:
            return Gaussian(problem, axes, mean, root, Screen.of(problem, x, of_rows))
    return None


@np.errstate(all="ignore")
def has_long_tail(near: Gaussian) -> bool:
    """Whether some parameter has one, as a rare category does, which few proposals reach."""
    along = near.root / np.linalg.norm(near.root, axis=1, keepdims=True)
    z = np.random.default_rng(0).standard_normal(along.shape)
    z = z + (np.array([0, -_FAR, _FAR])[:, None] - np.vecdot(z, along))[..., None] * along
    values = near.log_density(z.reshape(-1, len(along)), near.screen).reshape(3, -1)
    values += np.vecdot(z, z) / 2
    return not (values[1:] - values[0] < _HEAVIER).all()


def sample(near: Gaussian, settings: Settings, *, only_if_sound: bool) -> Draws | None:
    """With `only_if_sound`, None if the proposals' weights prove too uneven."""
    problem = near.problem
    rng = np.random.default_rng(settings.seed)
    chains = settings.chains
    k = len(near.mean)
    freedom = 5 * k + 50  # tails heavier than the posterior's, at little cost to the weights
    in_memory = problem.require_rows("Sampling").in_memory

    def weigh(z: Array, screen: Screen | None = None) -> Array:
        """The log weights of some proposals."""
        weights = -student_kernel(np.vecdot(z, z), freedom, k)
        size = _BATCH if in_memory else len(z)
        with progress.bar("Sampling", len(z)) as report, np.errstate(all="ignore"):
            for start in range(0, len(z), size):
                weights[start : start + size] += near.log_density(z[start : start + size], screen)
                report(start)
        return weights

    def propose(count: int) -> tuple[Array, Array]:
        """(chain, count, k), and their log weights."""
        z = student_draws(rng, np.full(chains * count, freedom), k)
        return z.reshape(chains, count, k), weigh(z, near.screen).reshape(chains, count)

    tune = 1 + (_TUNE if settings.tune is None else settings.tune)
    first, first_weights = propose(tune)
    if (worth := _worth(first_weights)) < _LEAST_WORTH and only_if_sound:
        return None
    steps = 1 if worth > 0.85 else int(min(np.ceil(1.2 / worth), _MOST_STEPS))  # for each draw
    z, weights = map(
        np.hstack, zip((first, first_weights), propose(steps * settings.draws), strict=True)
    )
    if _worth(weights) < _LEAST_WORTH and only_if_sound:
        return None
    slack, count = rng.standard_exponential(weights[:, 1:].shape), problem.moments.count
    if near.screen:
        sizes = 1 + (np.vecdot(z, z) / k) ** 1.5
        at, whole = settled(weights, sizes, lambda some: weigh(z[some]), slack)
        touched = near.screen.few.require_rows("Sampling").n + count * whole
    else:
        at, touched = walk(weights, slack), np.full(weights.shape, count)
    moved = (at == np.arange(1, z.shape[1]))[:, tune - 1 :].reshape(chains, -1, steps)
    kept = np.take_along_axis(z, at[:, tune + steps - 2 :: steps, None], axis=1)
    touched = touched[:, tune:].reshape(moved.shape).sum(axis=2)
    stats = {"acceptance_rate": moved.mean(axis=2), "rows_touched": touched}
    theta, scales = LogPosterior(problem).unpack(near.points(kept.reshape(-1, k))[0])
    return settings.collect(
        problem, theta, {name: scales[name] for name in problem.inferred_parameters}, stats
    )


def _worth(log_weights: Array) -> float:
    """Kish's effective sample size, as a share of the points."""
    if not np.isfinite(top := log_weights.max()):
        return 1e-9
    weights = np.exp(log_weights - top)
    return float(weights.mean() ** 2 / (weights**2).mean())
