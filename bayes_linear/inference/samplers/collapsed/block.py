"""A block of scales that move together by independence Metropolis, and the effects drawn with them.

A nest is some groups, each within the next, that can be integrated out together. A block has σ, the
scales of one nest, and those of any smooths. Its target is their density with the coefficients and
those terms' effects integrated out, given the effects of any other nest.

ψ is the vector of all the problem's scales, and φ is the same without bounds. A point is the
block's part of φ. Where a coefficient's prior is not normal it has d standard normals too, which
make the coefficients, so that their prior can be part of the test.

x has the effects, the whitened coefficients, and one spare entry. Arrays of points have the axes
(chain, draw) first. The constants are rules of thumb, which trade time against repeated draws.
"""

import math
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.mixed.collapsed_likelihood import CollapsedLikelihood
from bayes_linear.inference.mixed.search import by_strides
from bayes_linear.inference.modes.multistart import mode_shares
from bayes_linear.inference.multimodality import separate_modes
from bayes_linear.inference.samplers.collapsed.mixture import Mixture
from bayes_linear.inference.samplers.collapsed.proposal import Proposal
from bayes_linear.inference.samplers.independence import walk
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.properties import has_normal_priors
from bayes_linear.runtime.threads import across_cores

_PIECE = 2**18  # numbers that a thread works on at once
# The search for the first proposal's mode: its tolerance, and its differences' step in sds.
_MODE_TOLERANCE, _MODE_STEP = 0.02, 0.1
_EVEN_SHARE = 0.2  # of the first proposals, which is spread evenly over several modes

# A draw is the last of several steps.
_MOST_REPEATS = 0.3  # the chance that all of them are refused, which is aimed at
_MOST_STEPS = 60
_FREE_WORK = 4000  # numbers worked out for a draw, which take no time to speak of
# Free steps go to chains that stick now and then, up to ten times over. And they are spent anyway:
# up to 1.6 times the steps that are needed, or an eighth of those that are free.
_FOR_STICKING, _MARGIN, _ALWAYS_SPENT = 10, 1.6, 1 / 8

# The least posterior sd of a φ is about 1/√levels. Above the first, from under 45 levels, it has a
# long tail. Below the second, from 400 levels, it is Gaussian, and if that proposal is accepted so
# often, a fit to a few points would only blur it.
_LONG_TAILED_SD = 0.15
_GAUSSIAN_SD, _GAUSSIAN_ACCEPTANCE = 0.05, 0.75


class ScaleBlock:
    """All blocks share φ, (chain, scales), and each changes its own `places` in it."""

    def __init__(
        self, coordinates: ScaleCoordinates, nest: CollapsedLikelihood, rng: np.random.Generator
    ) -> None:
        self.nest = nest
        self._coordinates = coordinates
        self._rng = rng
        spans = [slice(len(coordinates.parameters)), *(coordinates.spans[k] for k in nest.terms)]
        self.places = np.concatenate([np.arange(coordinates.size)[span] for span in spans])
        self._least_sd = coordinates.least_sd[self.places]
        self._normals = 0 if has_normal_priors(coordinates.problem) else coordinates.problem.d
        self._last_normals: Array | None = None

        self._proposal: Proposal
        self._steps = 1  # for each draw
        self._recent_acceptance: list[float] = []
        self.acceptance = 1.0  # when it last adapted

    def start_at_mode(self, phi: Array) -> None:
        """Move all chains to the first one's mode, and propose from the curvature there.

        If the posterior has several modes, it proposes from each, so that the chains visit all.
        """
        if not len(self.places):
            return

        def log_density(points: Array) -> Array:
            return self._log_density(points[None])[0]

        positive = self._coordinates.positive[self.places]
        start = phi[0, self.places]
        mode = by_strides(log_density, start, self._least_sd, positive, _MODE_TOLERANCE, _MODE_STEP)
        phi[:, self.places] = mode
        modes = separate_modes(self._coordinates.problem)
        if len(modes) > 1:
            means = np.array([local.phi[self.places] for local in modes])
            covariances = np.array([np.diag(local.spread[self.places] ** 2) for local in modes])
            tempered = (1 - _EVEN_SHARE) * mode_shares(modes) + _EVEN_SHARE / len(modes)
            self._proposal = Proposal(Mixture.of(tempered, means, covariances))
        else:
            self._proposal = Proposal(Mixture.at_mode(log_density, mode, self._least_sd))

    def advance(self, phi: Array, count: int) -> Array:
        """The next `count` points of each chain. φ is left at the last."""
        k, chains = len(self.places), len(phi)
        present = phi[:, None, self.places]
        if not k:
            return present.repeat(count, axis=1)
        proposals = count * self._steps
        scales = np.concatenate([present, self._proposal.draw(self._rng, (chains, proposals))], 1)
        normals = self._rng.standard_normal((chains, 1 + proposals, self._normals))
        if self._last_normals is not None:
            normals[:, 0] = self._last_normals
        points = np.concatenate([scales, normals], axis=-1)

        # The normals are proposed from their prior, which therefore cancels.
        log_weights = self._log_density(points) - self._proposal.log_density(scales)
        visited = walk(log_weights, self._rng.standard_exponential((chains, proposals)))
        self._recent_acceptance.append((visited == np.arange(1, 1 + proposals)).mean())

        kept = visited[:, self._steps - 1 :: self._steps]
        draws = np.take_along_axis(points, kept[..., None], axis=1)
        phi[:, self.places] = draws[:, -1, :k]
        self._last_normals = draws[:, -1, k:]
        return draws

    def draw_effects(self, points: Array, x: Array) -> None:
        """Write the coefficients and this block's effects, given the points, into x.

        x is (size, chain, draw). Each piece has its own generator, so the cores do not matter.
        """
        numbers = max(self.nest.size, len(x))
        pieces = _pieces(points, numbers)
        outputs = _pieces(np.moveaxis(x, 0, -1), numbers)
        jobs = list(zip(pieces, outputs, self._rng.spawn(len(pieces)), strict=True))

        def draw(job: Any) -> None:
            piece, out, rng = job
            precisions, sigma = self._precisions_and_sigma(self._psi(piece))
            self.nest.draw(precisions, sigma, rng, np.moveaxis(out, -1, 0), self._normals_of(piece))

        list(across_cores(draw, jobs))

    def adapt(self, points: Array, *, alone: bool) -> None:
        """Refit the proposal to these, and take enough steps that a draw seldom repeats the last.

        A block that is not `alone` pays Python's overhead for every draw, so more steps are free.
        """
        if not len(self.places):
            return
        self.acceptance = float(np.clip(np.mean(self._recent_acceptance), 0.01, 0.99))
        self._recent_acceptance.clear()
        free_steps = _FREE_WORK / self.nest.cost * (1 if alone else 2)
        self._steps = self._steps_for(visit_counts(points), free_steps)
        if self.acceptance < _GAUSSIAN_ACCEPTANCE or self._least_sd.max() > _GAUSSIAN_SD:
            scales = np.concatenate(points)[:, : len(self.places)]
            self._proposal = self._proposal.refitted(scales)

    def _steps_for(self, counts: Any, free_steps: float) -> int:
        """From how many draws each distinct point had.

        If a draw repeats the last with probability s, those counts are geometric, and Σn/Σn² is
        (1 − s)/(1 + s). That s is above the average rate of refusal if the chain sticks at times.
        """
        ratio = counts.sum() / (counts @ counts)
        refusal = 1 - self.acceptance
        sticking = max(((1 - ratio) / (1 + ratio)) ** (1 / self._steps), refusal)
        for_sticking = min(math.log(_MOST_REPEATS, sticking), _FOR_STICKING * free_steps)
        needed = max(math.log(_MOST_REPEATS, refusal), for_sticking)
        generous = min(max(_MARGIN * needed + 1, _ALWAYS_SPENT * free_steps), free_steps)
        least = 2 if self._least_sd.max() > _LONG_TAILED_SD else 1
        return min(max(round(needed), int(generous), least), _MOST_STEPS)

    def _log_density(self, points: Array) -> Array:
        """Up to a constant, and without the density of any normals."""

        def of_piece(piece: Array) -> Array:
            with np.errstate(all="ignore"):
                psi = self._psi(piece)
                precisions, sigma = self._precisions_and_sigma(psi)
                total = self.nest.log_density(precisions, sigma, self._normals_of(piece))
                total += self._coordinates.log_prior(psi, jacobian=True)
            return np.where(np.isfinite(total), total, -np.inf)

        return np.concatenate(list(across_cores(of_piece, _pieces(points, self.nest.size))), axis=1)

    def _psi(self, points: Array) -> Array:
        """The other blocks' scales are left at φ = 0. They add only a constant to the density."""
        phi = np.zeros((*points.shape[:-1], self._coordinates.size))
        phi[..., self.places] = points[..., : len(self.places)]
        return self._coordinates.constrain(phi)

    def _normals_of(self, points: Array) -> Array | None:
        normals = points[..., len(self.places) :]
        return normals if normals.shape[-1] else None

    def _precisions_and_sigma(self, psi: Array) -> tuple[Any, Array]:
        terms, spans = self._coordinates.problem.latent, self._coordinates.spans
        precisions = {k: terms[k].precision(psi[..., spans[k]]) for k in self.nest.terms}
        return precisions, np.broadcast_to(self._coordinates.scales(psi)["sigma"], psi.shape[:-1])


def visit_counts(points: Array) -> Any:
    """How many draws each distinct point has. Its first coordinate tells it from any other."""
    return np.unique(points[..., :1], return_counts=True)[1]


def _pieces(values: Array, numbers: float) -> list[Array]:
    """Views of some draws of (chain, draw, ·), each of which makes so many `numbers`."""
    size = max(int(_PIECE / numbers / len(values)), 1)
    return [values[:, start : start + size] for start in range(0, values.shape[1], size)]
