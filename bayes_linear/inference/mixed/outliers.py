"""Levels whose effects have two modes under heavy-tailed noise: on an outlying row, and off it.

Each level is searched along one line, b + t·Σz/(zᵀΣz), on which its most outlying row's η moves by
t at the least cost to the prior. All else is held.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import of_output
from bayes_linear.model.problem import Problem
from bayes_linear.model.terms.latent import LatentTerm

_APART = 4.0  # scales of the noise: a row from its fit, and two modes from each other
_STEPS = 30


class LevelModes(NamedTuple):
    """For some `levels`: their outlying `rows`, the effects' `direction`, and both modes' t.

    The last three fields are (2, level). A density is over that at the point that was given.
    """

    levels: Any
    rows: Any
    direction: Array
    t: Array
    log_densities: Array
    log_masses: Array


def terms_with_level_modes(problem: Problem) -> list[int]:
    """Those that may have some: independent levels, in the mean of noise that is not convex."""
    heavy, terms = problem.family.mean_is_eta and not problem.family.convex, problem.latent
    return [k for k in problem.grouped if heavy and not (terms[k].linked or terms[k].output)]


@np.errstate(all="ignore")
def level_modes(at: Evaluation, term: LatentTerm, psi: Array, effects: Array) -> LevelModes:
    """`at` has all the rows."""
    first = partial(of_output, at.problem.family)
    codes, Z = at.rows.latent[term.part].arrays
    root = term.uncentring @ term.root(psi)
    errors = at.rows.y - at.mean()
    scale = (first(at.information(), axes=2) / at.rows.weights) ** -0.5
    far = np.abs(errors) / scale * (np.abs(Z @ root).sum(axis=1) > 0)
    outlying = np.flatnonzero(far > _APART)
    outlying = outlying[np.argsort(-far[outlying])]
    levels, firsts = np.unique(codes[outlying], return_index=True)
    rows, kept = outlying[firsts], np.flatnonzero(np.isin(codes, levels))
    variance, own = ((Z[rows] @ root) ** 2).sum(axis=1), np.vecdot(Z[rows], effects[levels])
    direction = Z[rows] @ root @ root.T / variance[:, None]
    places = np.searchsorted(levels, codes[kept])
    slope = np.vecdot(Z[kept], direction[places])
    still = Evaluation(at.problem, at.rows[kept], at.eta[..., kept], at.scales)

    def total(values: Array) -> Array:
        return np.bincount(places, values, len(levels))

    def log_density(t: Array) -> Array:
        each = still.rows.weights * still.moved(slope * t[places]).log_likelihood()
        return total(each) - (own + t) ** 2 / (2 * variance)

    def mode_from(t: Array) -> list[Array]:
        for _ in range(_STEPS):
            score, weight = still.moved(slope * t[places]).derivatives()
            curvature = total(slope**2 * first(weight, axes=2)) + 1 / variance
            t = t + (total(slope * first(score)) - (own + t) / variance) / curvature
        gain = log_density(t) - log_density(0 * t)
        return [t, gain, gain - np.log(curvature) / 2]

    on = np.array(mode_from(errors[rows]))
    others = np.array([mode_from(start) for start in (0 * own, -own, -errors[rows])])
    apart = np.abs(others[:, 0] - on[0]) > _APART * scale[rows]
    off = others[np.where(apart, others[:, 1], -np.inf).argmax(axis=0), :, np.arange(len(levels))]
    two = apart.any(axis=0)
    t, log_densities, log_masses = np.stack([on, off.T], axis=1)[..., two]
    return LevelModes(levels[two], rows[two], direction[two], t, log_densities, log_masses)
