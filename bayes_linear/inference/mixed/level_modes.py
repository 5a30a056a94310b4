"""Levels whose effects have two modes under heavy-tailed noise: on an outlying row, and off it.

With Student-t noise, a level whose rows are −15 and 15 can explain either one and call the other an
outlier. Newton's method finds only the nearer of those modes, and a chain may keep to one.

Each level is searched along one line, with all else held. Let its effects b have the prior
covariance Σ, and let z be the columns of its most outlying row. The line is

    b + t·Σz/(zᵀΣz),

which moves that row's linear predictor η by t at the least cost to the prior. Along it the log
prior is −(zᵀb + t)²/(2·zᵀΣz), plus a constant. All the levels are searched at once.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import of_output
from bayes_linear.model.problem import Problem
from bayes_linear.model.terms.latent import LatentTerm

# Scales of the noise, by which an outlying row lies from its fit, and two modes from each other.
# A rule of thumb: chains pass freely between modes that are nearer.
_APART = 4.0
_STEPS = 30  # of reweighting. The modes need only be told apart, so there is no test of convergence


class LevelModes(NamedTuple):
    """For each level that has two modes. In the last three, the mode on the row comes first."""

    levels: Any  # (level,)
    rows: Any  # (level,): the outlying row
    direction: Array  # (level, q): Σz/(zᵀΣz)
    t: Array  # (2, level)
    log_densities: Array  # (2, level), less that at t = 0
    log_masses: Array  # (2, level), by Laplace's method along the line


def terms_with_level_modes(problem: Problem) -> list[int]:
    """Those that may have some: independent levels, in the mean of noise that is not convex."""
    if problem.family.convex or not problem.family.mean_is_eta:
        return []
    terms = problem.latent
    return [k for k in problem.grouped if not terms[k].linked and terms[k].output == 0]


@dataclass(frozen=True, eq=False)
class _Lines:
    """The log density along each level's line, as a function of t, (level,)."""

    at: Evaluation  # of those levels' rows, at t = 0
    line_of_row: Any  # (row,)
    eta_slope: Array  # (row,): dη/dt
    shift: Array  # (level,): zᵀb
    variance: Array  # (level,): zᵀΣz

    def log_density(self, t: Array) -> Array:
        by_row = self.at.rows.weights * self._moved(t).log_likelihood()
        return self._sum_by_line(by_row) - (self.shift + t) ** 2 / (2 * self.variance)

    def ascend(self, t: Array) -> Array:
        """The mode that is reached from t: its t, log density and log mass, (3, level)."""
        family = self.at.problem.family
        for _ in range(_STEPS):
            score, weight = self._moved(t).derivatives()
            of_rows = self._sum_by_line(self.eta_slope * of_output(family, score))
            slope = of_rows - (self.shift + t) / self.variance
            information = self._sum_by_line(self.eta_slope**2 * of_output(family, weight, axes=2))
            curvature = information + 1 / self.variance
            t = t + slope / curvature
        gain = self.log_density(t) - self.log_density(np.zeros_like(t))
        return np.array([t, gain, gain - np.log(curvature) / 2])

    def _moved(self, t: Array) -> Evaluation:
        return self.at.moved(self.eta_slope * t[self.line_of_row])

    def _sum_by_line(self, values: Array) -> Array:
        return np.bincount(self.line_of_row, values, len(self.shift))


@np.errstate(all="ignore")
def level_modes(at: Evaluation, term: LatentTerm, psi: Array, effects: Array) -> LevelModes:
    """`at` has all the rows. The term has the scales ψ and the reported `effects`, (J, q)."""
    codes, Z = at.rows.latent[term.part].arrays
    root = term.uncentring @ term.root(psi)  # of Σ
    residuals = at.rows.y - at.mean()
    information = of_output(at.problem.family, at.information(), axes=2)
    noise_scale = (information / at.rows.weights) ** -0.5
    movable = np.abs(Z @ root).sum(axis=1) > 0
    levels, rows = _most_outlying(codes, np.where(movable, np.abs(residuals) / noise_scale, 0))

    z = Z[rows]
    variance = ((z @ root) ** 2).sum(axis=1)
    direction = z @ root @ root.T / variance[:, None]
    members = np.flatnonzero(np.isin(codes, levels))
    line_of_row = np.searchsorted(levels, codes[members])
    lines = _Lines(
        at=Evaluation(at.problem, at.rows[members], at.eta[..., members], at.scales),
        line_of_row=line_of_row,
        eta_slope=np.vecdot(Z[members], direction[line_of_row]),
        shift=np.vecdot(z, effects[levels]),
        variance=variance,
    )

    on_row = lines.ascend(residuals[rows])
    # The other mode is the highest that lies apart from that one. It is sought from where the
    # level is, from the prior's centre, and from as far the other way as the row.
    starts = np.zeros(len(levels)), -lines.shift, -residuals[rows]
    candidates = np.array([lines.ascend(start) for start in starts])  # (start, 3, level)
    apart = np.abs(candidates[:, 0] - on_row[0]) > _APART * noise_scale[rows]
    highest = np.where(apart, candidates[:, 1], -np.inf).argmax(axis=0)
    off_row = candidates[highest, :, np.arange(len(levels))].T

    has_two = apart.any(axis=0)
    t, log_densities, log_masses = np.stack([on_row, off_row], axis=1)[..., has_two]
    return LevelModes(
        levels[has_two], rows[has_two], direction[has_two], t, log_densities, log_masses
    )


def _most_outlying(codes: Any, distance: Array) -> tuple[Any, Any]:
    """The levels that have an outlying row, in order, and the furthest row of each."""
    outlying = np.flatnonzero(distance > _APART)
    furthest_first = outlying[np.argsort(-distance[outlying])]
    levels, firsts = np.unique(codes[furthest_first], return_index=True)
    return levels, furthest_first[firsts]
