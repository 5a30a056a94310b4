"""The chain that reads few rows: split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson, Neal 2014).

With θ = θ₀ + L·z, minus the log posterior is a cheap surrogate plus the light rows' remainders. The
surrogate is the quadratic at the mode, the priors, and the heavy rows' remainders. Proposals follow
Hamiltonian dynamics on it alone. The light rows then enter the Metropolis test by subsampling, so
the chain targets the true posterior.

The dynamics of a Gaussian are solved exactly, as a rotation of position w and momentum p:

    (w, p) ← (w·cos ε + p·sin ε, p·cos ε − w·sin ε).

If the surrogate is Gaussian, one rotation is the whole proposal. Otherwise short rotations
alternate with kicks from the rest of it. Arrays of points have a row for each chain.
"""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.samplers.settings import Settings
from bayes_linear.inference.samplers.tall.remainders import Remainders, Split
from bayes_linear.inference.samplers.tall.subsampling import Subsampler
from bayes_linear.model.problem import Problem
from bayes_linear.runtime import progress

# A quarter turn gives an independent draw. A little more makes successive draws disagree, which
# about halves the variance of a mean at little cost to that of a spread.
_TURN = 0.6 * np.pi
_DIVERGENT = 1000.0  # nats of error in the energy, as in Stan and PyMC

# The rest are rules of thumb.
_MOST_AHEAD, _ROWS_AHEAD = 6, 4000  # proposals of a chain that are tested at once, and their rows
_TUNE, _KICKED_TUNE = 50, 250  # draws. Rotations learn nothing, and only have to forget their start
_WINDOW_ENDS = (0.2, 0.5, 0.8)  # shares of the tuning, after each of which the kicks adapt
_LEAST_ACCEPTANCE = 0.5  # of a sound run, late in its tuning
_FIRST_KICKS, _FEWEST_KICKS, _MOST_KICKS = 6, 2, 64  # to a quarter turn
_TARGET_ERROR, _LEAST_ERROR = 0.1, 0.03  # in the energy; the least that one window can vouch for
# The range of a factor on the step. One that varies cannot resonate, and now and then is small
# enough to leave a steep wall.
_JITTER = (0.7, 1.5)
_CLEARLY_WIDER = 1.3  # times the largest variance that noise alone would give


class _Surrogate:
    """Minus the log posterior in z, without the light rows' remainders."""

    def __init__(self, problem: Problem, split: Split) -> None:
        self.gaussian = approximate(problem)
        expansion, L = self.gaussian.expansion, self.gaussian.L
        assert expansion is not None
        self._priors = problem.priors
        self._slope = expansion.gradient @ L
        root = expansion.R @ L
        self._curvature = root.T @ root
        self._skew = split.skew
        self._heavy = None
        if len(split.heavy):
            self._heavy = Remainders.of(problem, problem.require_rows("Sampling").take(split.heavy))
        self.is_gaussian = self._heavy is None and problem.priors.gaussian

    def energy(self, z: Array) -> Array:
        total = np.vecdot(z @ self._curvature / 2 - self._slope, z)
        total -= self._priors.log_density(self.gaussian.theta_at(z))
        return total if self._heavy is None else total + self._heavy.total(z)

    def gradient(self, z: Array) -> Array:
        """Of the energy, plus the light rows' mean pull. It steers proposals and nothing else."""
        of_priors = self._priors.subgradient(self.gaussian.theta_at(z)) @ self.gaussian.L
        total = z @ self._curvature - self._slope + self._skew + of_priors
        return total if self._heavy is None else total + self._heavy.gradient(z)


class _Path(NamedTuple):
    """A start and some proposals, each from the one before."""

    points: Array  # (1 + proposals, chains, d)
    kinetic_rises: Array  # (proposals, chains)


class _Rotations:
    """For a Gaussian surrogate, about its `mean`. Each path has so many `proposals`."""

    def __init__(self, mean: Array, proposals: int) -> None:
        self._mean = mean
        # wₖ = cos(turn)·wₖ₋₁ + sin(turn)·pₖ, as a matrix that takes (w₀, p₁, p₂, ...) to each wₖ.
        places = np.arange(1 + proposals)
        self._turns = np.tril(math.cos(_TURN) ** np.abs(places[:, None] - places))
        self._turns[:, 1:] *= math.sin(_TURN)

    def path(self, z: Array, rng: np.random.Generator) -> _Path:
        start_and_momenta = rng.standard_normal((len(self._turns), z.size))
        start_and_momenta[0] = (z - self._mean).ravel()
        w = (self._turns @ start_and_momenta).reshape(-1, *z.shape)
        squares = np.vecdot(w, w)  # a rotation keeps ‖w‖² + ‖p‖²
        return _Path(self._mean + w, (squares[:-1] - squares[1:]) / 2)


@dataclass
class _KickedRotations:
    """About the Gaussian z = mean + w·root, where `root` is symmetric. A path is one proposal."""

    surrogate: _Surrogate
    mean: Array
    root: Array
    kicks: int = _FIRST_KICKS

    def path(self, z: Array, rng: np.random.Generator) -> _Path:
        w = np.linalg.solve(self.root, (z - self.mean).T).T
        p = rng.standard_normal(z.shape)
        first_kinetic = np.vecdot(p, p) / 2
        step = np.pi / 2 / self.kicks * rng.uniform(*_JITTER, (len(z), 1))
        cos, sin = np.cos(step), np.sin(step)
        p = p + step / 2 * self._force(w)
        for k in range(1, self.kicks + 1):
            w, p = cos * w + sin * p, cos * p - sin * w
            p = p + (step if k < self.kicks else step / 2) * self._force(w)
        rise = np.vecdot(p, p) / 2 - first_kinetic
        return _Path(np.array([z, self.mean + w @ self.root]), rise[None])

    def _force(self, w: Array) -> Array:
        """The surrogate's, less the Gaussian's, −w, which the rotation has taken care of."""
        return w - self.surrogate.gradient(self.mean + w @ self.root) @ self.root

    def adapt(self, visited: Array, error: float) -> None:
        """Widen the Gaussian where the draws, (S, d), were clearly wider; and set the kicks."""
        count, d = visited.shape
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(visited.T)))
        # Marchenko and Pastur's edge, for draws that are worth half as many independent ones.
        by_chance = (1 + np.sqrt(2 * d / count)) ** 2
        wider = variances > _CLEARLY_WIDER * by_chance
        axes, sds = axes[:, wider], np.sqrt(variances[wider])
        widest_before = np.linalg.norm(self.root, 2)
        self.root = np.eye(d) + axes * (sds - 1) @ axes.T
        self.mean = visited.mean(axis=0)
        # The energy's error goes as the square of the step, which a wider Gaussian lengthens.
        growth = np.sqrt(max(error, _LEAST_ERROR) / _TARGET_ERROR)
        growth *= np.linalg.norm(self.root, 2) / widest_before
        self.kicks = int(np.clip(np.ceil(self.kicks * growth), _FEWEST_KICKS, _MOST_KICKS))


class _Chains:
    """Chains of up to so many draws, with their records, which are (chain, draw, ...).

    A test costs little but NumPy's overhead. So a path of several proposals is tested at once, as
    if each had been accepted, and those after the first refusal are thrown away, whatever they say
    (Brockwell 2006). The chains therefore advance unevenly.
    """

    def __init__(
        self, problem: Problem, split: Split, surrogate: _Surrogate, settings: Settings, length: int
    ) -> None:
        chains, d = settings.chains, problem.d
        self._rng = np.random.default_rng(settings.seed)
        self._surrogate = surrogate
        self._skew = split.skew
        self._length = length
        self._subsampler = Subsampler(problem, split, self._rng, tests=chains * length)

        mean = -surrogate.gradient(np.zeros((1, d)))[0]  # one Newton step, as the curvature is I
        self.dynamics: _Rotations | _KickedRotations
        if surrogate.is_gaussian:
            affordable = _ROWS_AHEAD / (chains * split.rows_per_test + 1)
            self.dynamics = _Rotations(mean, int(np.clip(affordable, 1, _MOST_AHEAD)))
        else:
            self.dynamics = _KickedRotations(surrogate, mean, np.eye(d))
        self._z = mean + self._rng.standard_normal((chains, d))
        self._energy = surrogate.energy(self._z)

        self._done = np.zeros(chains, int)
        shape = chains, length + _MOST_AHEAD
        self.visited = np.empty((*shape, d))
        self.acceptance = np.zeros(shape)
        self.rows_touched = np.zeros(shape, int)
        self.errors = np.zeros(shape)  # the part of the energy's that more kicks would remove

    @property
    def done(self) -> int:
        """The draws that every chain has."""
        return int(self._done.min())

    def advance(self) -> None:
        """Test one path of each chain."""
        points, kinetic_rises = self.dynamics.path(self._z, self._rng)
        proposals, chains, d = points[1:].shape
        starts, ends = points[:-1].reshape(-1, d), points[1:].reshape(-1, d)
        energies = np.append(self._energy, self._surrogate.energy(ends)).reshape(-1, chains)
        log_ratios = (energies[:-1] - energies[1:] - kinetic_rises).ravel()
        errors = log_ratios + (starts - ends) @ self._skew

        # A trajectory that blew up is refused before its length can call for many rows.
        diverged = ~(np.abs(log_ratios) < _DIVERGENT)
        if diverged.any():
            ends = np.where(diverged[:, None], starts, ends)
            log_ratios[diverged] = -np.inf
        of_light_rows, rows = self._subsampler.log_ratio(starts, ends)
        acceptance = np.exp(np.minimum(log_ratios + of_light_rows, 0)).reshape(proposals, chains)
        accepted = self._rng.random(acceptance.shape) < acceptance
        reached = np.logical_and.accumulate(accepted).cumsum(axis=0)  # the point after each test

        # What is recorded past a chain's first refusal is overwritten by its next path.
        every_chain = np.arange(chains)
        places = every_chain, self._done + np.arange(proposals)[:, None]
        self.visited[places] = points[reached, every_chain]
        self.acceptance[places] = acceptance
        self.rows_touched[places] = rows.reshape(proposals, chains)
        self.errors[places] = errors.reshape(proposals, chains)
        self._z = points[reached[-1], every_chain]
        self._energy = energies[reached[-1], every_chain]
        tested = np.minimum(reached[-1] + 1, proposals)
        self._done = np.minimum(self._done + tested, self._length)


def sample(
    problem: Problem, split: Split, settings: Settings, *, only_if_sound: bool
) -> Draws | None:
    """With `only_if_sound`, None if few proposals are accepted."""
    surrogate = _Surrogate(problem, split)
    tune = settings.tune
    if tune is None:
        tune = _TUNE if surrogate.is_gaussian else _KICKED_TUNE
    length = tune + settings.draws
    chains = _Chains(problem, split, surrogate, settings, length)
    long_enough = tune >= _TUNE  # to adapt to, or to judge by

    with progress.bar("Sampling", length) as report, np.errstate(over="ignore"):

        def advance_to(draws: int) -> None:
            while chains.done < draws:
                chains.advance()
                report(chains.done)

        if long_enough and isinstance(chains.dynamics, _KickedRotations):
            ends = [int(tune * share) for share in _WINDOW_ENDS]
            for start, end in itertools.pairwise([0, *ends]):
                advance_to(end)
                error = float(np.minimum(np.abs(chains.errors[:, start:end]), 1).mean())
                chains.dynamics.adapt(chains.visited[:, start:end].reshape(-1, problem.d), error)
        advance_to(tune)
        late = chains.acceptance[:, tune // 2 : tune]
        if only_if_sound and long_enough and late.mean() < _LEAST_ACCEPTANCE:
            return None
        advance_to(length)

    kept = np.s_[:, tune:length]
    stats = {"acceptance_rate": chains.acceptance[kept], "rows_touched": chains.rows_touched[kept]}
    return settings.collect(problem, surrogate.gaussian.theta_at(chains.visited[kept]), {}, stats)
