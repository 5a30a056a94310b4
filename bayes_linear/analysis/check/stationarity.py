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

    Where the density has corners, this is of the shortest subgradient.
    """
    theta, scales, priors = at.theta, at.scales, problem.priors

    def sums(here: Evaluation) -> tuple[Array, Array, list[Array]]:
        rows, score, pulls = here.rows, here.derivatives()[0], []
        if here.problem.kinked_rows:
            corner = np.abs(rows.y - here.eta) < _ON_CORNER * scales["sigma"]
            score[corner] = 0
            pulls = [rows.X[corner] * rows.weights[corner, None] / scales["sigma"]]
        on_scales = np.array([here.parameter_score(name) for name in here.problem.free])
        return here.problem.pullback(rows, score), on_scales, pulls

    gradient, scores, pulls = problem.reduce(sums, add, theta, scales, "This comparison")
    away = theta - priors.location
    cornered = (priors.kink > 0) & (np.abs(away) * priors.kink < 1e-9)
    gradient -= priors.gradient(theta) + priors.kink * np.sign(away) * ~cornered
    free = np.vstack([*pulls, np.diag(priors.kink)[cornered]]) @ at.L
    slopes = list(_shortest(gradient @ at.L, free))
    for (name, prior), score in zip(problem.free.items(), scores, strict=True):
        slopes.append(at.spreads[name] * (score - scales[name] * prior.gradient(scales[name])))
    return float(np.abs(slopes).max())


def _shortest(gradient: Array, free: Array) -> Any:
    """The shortest gradient + a·free, over a with every element between −1 and 1."""
    if not len(free):
        return gradient
    from scipy.optimize import lsq_linear

    distinct, repeats = np.unique(free, axis=0, return_counts=True)
    return lsq_linear(distinct.T * repeats, -gradient, (-1, 1), method="bvls", tol=1e-14).fun
