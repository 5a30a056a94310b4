"""The gradient of the row-wise log density at a mode, from the raw rows and not their triangle."""

from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.design.passes import add
from bayes_linear.problem.problem import Evaluation, Problem
from bayes_linear.solvers.approximation import Approximation

_ON_CORNER = 1e-7  # of σ: a residual this small is taken for zero


def steepest_slope(problem: Problem, at: Approximation) -> float:
    """The largest element of the gradient at `at`, in nats for each posterior sd.

    Where the density has corners or bounds, this is of the shortest subgradient.
    """
    theta, scales, priors = at.theta, at.scales, problem.priors

    def sums(here: Evaluation) -> tuple[Array, Array, list[Array]]:
        rows, score, pulls = here.rows, here.score(), []
        if here.problem.kinked_rows:
            corner = np.abs(rows.y - here.eta) < _ON_CORNER * scales["sigma"]
            score[corner] = 0
            pulls = [rows.X[corner] * rows.weights[corner, None] / scales["sigma"]]
        on_scales = np.array([here.parameter_score(name) for name in here.problem.free])
        return here.problem.pullback(rows, score), on_scales, pulls

    gradient, scores, pulls = problem.reduce(
        sums, add, theta, scales, "This comparison", sparse=not problem.kinked_rows
    )
    away = theta - priors.location
    cornered = (priors.kink > 0) & (np.abs(away) * priors.kink < 1e-9)
    gradient -= priors.gradient(theta) + priors.kink * np.sign(away) * ~cornered
    if problem.wide:  # its whitening is diagonal, so each corner cancels its own coefficient's
        gradient -= np.clip(gradient, -priors.kink, priors.kink) * cornered
        free = np.zeros((0, problem.d))
    else:
        free = np.vstack([*pulls, np.diag(priors.kink)[cornered]]) @ at.L
    walls = np.zeros((0, problem.d))
    if bounds := priors.bounds:
        on, across = bounds.A @ theta, bounds.A @ at.L
        near = 1e-9 * np.linalg.norm(across, axis=1)
        walls = np.vstack([across[on - bounds.lower < near], -across[bounds.upper - on < near]])
    slopes = list(_shortest(gradient @ at.L, free, walls))
    for (name, prior), score in zip(problem.free.items(), scores, strict=True):
        slopes.append(at.spreads[name] * (score - scales[name] * prior.gradient(scales[name])))
    return float(np.abs(slopes).max())


def _shortest(gradient: Array, free: Array, walls: Array) -> Any:
    """The shortest gradient + a·free + b·walls, with each a between −1 and 1, and each b ≥ 0."""
    if not len(free) + len(walls):
        return gradient
    from scipy.optimize import lsq_linear

    distinct, repeats = np.unique(free, axis=0, return_counts=True)
    limits = np.repeat([[-1, 0], [1, np.inf]], [len(distinct), len(walls)], axis=1)
    pulls = np.hstack([distinct.T * repeats, walls.T])
    return lsq_linear(pulls, -gradient, tuple(limits), method="bvls", tol=1e-14).fun
