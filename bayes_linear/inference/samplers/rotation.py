"""Exact Metropolis-Hastings for models with many rows, touching few of them a draw.

Proposals follow Hamiltonian dynamics on a cheap surrogate: the Gaussian at the mode, which is
solved exactly as a rotation, plus kicks from the heavy rows and from priors that are not normal.
With nothing to kick, one rotation is the whole proposal. The light rows' remainders then enter
the Metropolis test by subsampling, so the chain targets the true posterior.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.inference.samplers.subsampling import Remainders, Split, Subsampler
from bayes_linear.model.problem import Problem
from bayes_linear.runtime import progress

# A quarter turn gives an independent draw. A little more makes successive draws disagree, as
# NUTS's do, which halves the variance of a mean at little cost to that of a spread.
_TURN = 0.6 * np.pi
_MOST_AHEAD, _ROWS_AHEAD = 6, 4000  # proposals of a chain that are tested at once, and their rows


class _Surrogate:
    """Minus the log posterior in z, without the light rows' remainders."""

    def __init__(self, problem: Problem, split: Split) -> None:
        self.at, self.priors = approximate(problem), problem.priors
        assert self.at.expansion is not None
        self.slope = self.at.expansion.gradient @ self.at.L
        curvature = self.at.expansion.R @ self.at.L
        self.curvature = curvature.T @ curvature
        self.skew = split.skew
        self.heavy = None
        if len(split.heavy):
            self.heavy = Remainders.of(problem, problem.require_rows("Sampling").take(split.heavy))
        self.gaussian = self.heavy is None and self.priors.gaussian

    def theta(self, z: Array) -> Array:
        return self.at.theta_at(z)

    def energy(self, z: Array) -> Array:
        total = np.vecdot(z @ self.curvature / 2 - self.slope, z)
        total -= self.priors.log_density(self.theta(z))
        return total if self.heavy is None else total + self.heavy.total(z)

    def gradient(self, z: Array) -> Array:
        """Of the energy, plus the light rows' mean pull. It steers proposals and nothing else."""
        prior = self.priors.subgradient(self.theta(z))
        total = z @ self.curvature - self.slope + self.skew + prior @ self.at.L
        return total if self.heavy is None else total + self.heavy.gradient(z)


@dataclass
class _Dynamics:
    """Rotation about the Gaussian z = mean + w·root, with `kicks` corrections a quarter turn."""

    surrogate: _Surrogate
    mean: Array
    root: Array
    kicks: int

    def path(self, z: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """z and `count` proposals, each from the last; and the rise in kinetic energy to each."""
        if self.kicks:
            proposal, kinetic = self._kicked(z, rng)
            return np.array([z, proposal]), kinetic[None]
        w = rng.standard_normal((count + 1, *z.shape))
        w[0] = z - self.mean
        w = (_turns(count) @ w.reshape(count + 1, -1)).reshape(w.shape)
        squares = np.vecdot(w, w)
        return self.mean + w, (squares[:-1] - squares[1:]) / 2

    def _kicked(self, z: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        w, p = np.linalg.solve(self.root, (z - self.mean).T).T, rng.standard_normal(z.shape)
        kinetic = (p * p).sum(axis=1) / 2
        # A varying step cannot resonate, and now and then is small enough to leave a steep wall.
        step = np.pi / 2 / self.kicks * rng.uniform(0.7, 1.5, (len(z), 1))
        cos, sin = np.cos(step), np.sin(step)
        for k in range(self.kicks + 1):
            z = self.mean + w @ self.root
            force = self.surrogate.gradient(z) @ self.root - w
            p = p - step * force * (0.5 if k in (0, self.kicks) else 1.0)
            if k < self.kicks:
                w, p = cos * w + sin * p, cos * p - sin * w
        return z, (p * p).sum(axis=1) / 2 - kinetic

    def adapt(self, visited: Array, error: float) -> None:
        """Widen the Gaussian where the draws were clearly wider, and set the kicks by `error`."""
        size, d = visited.shape
        values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(visited.T)))
        wide = values > 1.3 * (1 + np.sqrt(2 * d / size)) ** 2  # beyond what noise alone produces
        vectors = vectors[:, wide]
        before = np.linalg.norm(self.root, 2)
        self.root = np.eye(d) + vectors * (np.sqrt(values[wide]) - 1) @ vectors.T
        self.mean = visited.mean(axis=0)
        # The energy error goes as the square of the step, and a wider Gaussian lengthens the step.
        growth = np.sqrt(max(error, 0.03) / 0.1) * np.linalg.norm(self.root, 2) / before
        self.kicks = int(np.clip(np.ceil(self.kicks * growth), 2, 64))


@functools.cache
def _turns(count: int) -> Array:
    """The matrix from a start and `count` fresh momenta to the points that the rotations reach."""
    apart = np.subtract.outer(*[np.arange(count + 1)] * 2)
    return np.tril(math.cos(_TURN) ** np.abs(apart)) * [1, *[math.sin(_TURN)] * count]


def sample(
    problem: Problem, split: Split, settings: Settings, *, only_if_sound: bool
) -> Draws | None:
    """With `only_if_sound`, None if few proposals are accepted."""
    rng = np.random.default_rng(settings.seed)
    surrogate = _Surrogate(problem, split)
    tune = (50 if surrogate.gaussian else 250) if settings.tune is None else settings.tune
    mean = -surrogate.gradient(np.zeros((1, problem.d)))[0]
    dynamics = _Dynamics(surrogate, mean, np.eye(problem.d), 0 if surrogate.gaussian else 6)

    # A test costs little but NumPy's overhead, so several are made at once, as if each proposal
    # had been accepted. Those after the first refusal are thrown away, whatever they say.
    chains, length = settings.chains, tune + settings.draws
    affordable = _ROWS_AHEAD / (chains * split.rows_per_test + 1)
    ahead = int(np.clip(affordable, 1, _MOST_AHEAD)) if surrogate.gaussian else 1
    subsampler = Subsampler(problem, split, rng, tests=chains * length)
    z, done = mean + rng.standard_normal((chains, problem.d)), np.zeros(chains, int)
    each, steps, energy = np.arange(chains), np.arange(ahead)[:, None], surrogate.energy(z)
    visited = np.empty((chains, length + ahead, problem.d))
    accepted, errors, touched = np.zeros((3, *visited.shape[:2]))
    windows = [0, *(tune * k // 10 for k in (2, 5, 8))] if tune >= 50 and dynamics.kicks else []
    with progress.bar("Sampling", length) as report, np.errstate(over="ignore"):
        while (t := int(done.min())) < length:
            path, kinetic = dynamics.path(z, ahead, rng)
            starts, ends = path[:-1].reshape(-1, problem.d), path[1:].reshape(-1, problem.d)
            energies = np.concatenate([energy, surrogate.energy(ends)]).reshape(-1, chains)
            log_ratio, places = energies[:-1] - energies[1:] - kinetic, (each, done + steps)
            if dynamics.kicks:
                # Only the part of the error that more kicks would remove is of use for adapting.
                errors[:, t] = log_ratio[0] + (starts - ends) @ split.skew
            # A trajectory that blew up is refused before its length can call for many rows.
            if (hopeless := ~(np.abs(log_ratio) < 1000)).any():
                ends, log_ratio[hopeless] = np.where(hopeless.reshape(-1, 1), starts, ends), -np.inf
            light, rows = subsampler.log_ratio(starts, ends)
            chance = np.exp(np.minimum(log_ratio + light.reshape(ahead, chains), 0))
            reached = np.logical_and.accumulate(rng.random(chance.shape) < chance).cumsum(axis=0)
            visited[places], accepted[places] = path[reached, each], chance
            touched[places] = rows.reshape(ahead, chains)
            z, energy = path[reached[-1], each], energies[reached[-1], each]
            done = np.minimum(done + np.minimum(reached[-1] + 1, ahead), length)

            if t + 1 in windows[1:]:
                window = slice(windows[windows.index(t + 1) - 1], t + 1)
                error = float(np.minimum(np.abs(errors[:, window]), 1).mean())
                dynamics.adapt(visited[:, window].reshape(-1, problem.d), error)
            tuned = only_if_sound and tune >= 50 and t < tune <= done.min()
            if tuned and accepted[:, tune // 2 : tune].mean() < 0.5:
                return None
            report(t + 1)

    kept = np.s_[:, tune:length]
    stats = {"acceptance_rate": accepted[kept], "rows_touched": touched[kept].astype(int)}
    return settings.collect(problem, surrogate.theta(visited[kept]), {}, stats)
