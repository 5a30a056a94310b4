"""The textbook model's gradient at a mode, from the raw rows and not their triangle."""

from functools import partial
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import Approximation
from bayes_linear.inputs.design.passes import add
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import dense
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import has_kinked_likelihood
from bayes_linear.pymc_model.density import PlainDensity, Point, plain_density

_ON_CORNER = 1e-7  # of σ: a residual this small is taken for zero


def steepest_slope(problem: Problem, at: Approximation) -> float:
    """The largest element of the gradient at `at`, in nats for each posterior sd.

    Where the density has corners or bounds, this is of the shortest subgradient.
    """
    priors, density = problem.priors, plain_density(problem)
    theta = priors.bounds.clipped(at.theta) if priors.bounds else at.theta
    point = Point(theta, at.scales)
    of_rows = partial(_of_rows, density, point, has_kinked_likelihood(problem))
    total, corners = problem.require_rows("This comparison").reduce(of_rows, add)
    scores, gradient = np.split(
        total + density.prior(point)[1], [len(problem.optimised_parameters)]
    )
    slopes = [problem.centring.columns(X) * w[:, None] / at.scales["sigma"] for X, w in corners]
    away = theta - priors.location
    cornered = (priors.kink > 0) & (np.abs(away) * priors.kink < 1e-9)
    gradient += priors.kink * np.sign(away) * cornered
    if problem.wide:  # its whitening is diagonal, so each corner cancels its own coefficient's
        gradient -= np.clip(gradient, -priors.kink, priors.kink) * cornered
        free = np.zeros((0, problem.d))
    else:
        free = np.vstack([*slopes, np.diag(priors.kink)[cornered]]) @ at.L
    walls = np.zeros((0, problem.d))
    if bounds := priors.bounds:
        on, across = bounds.A @ theta, bounds.A @ at.L
        near = 1e-9 * np.linalg.norm(across, axis=1)
        walls = np.vstack([across[on - bounds.lower < near], -across[bounds.upper - on < near]])
    spreads = [at.spreads[name] for name in problem.optimised_parameters]
    if not np.isfinite(gradient).all():
        return np.inf
    return float(np.abs([*_shortest(gradient @ at.L, free, walls), *scores * spreads]).max())


def _of_rows(
    density: PlainDensity, point: Point, kinked: bool, rows: Block
) -> tuple[Array, list[tuple[Array, Array]]]:
    """The likelihood's gradient without the rows on their corners; and their X and weights."""
    found, corners = density.likelihood(point, rows), []
    if kinked:
        on = np.flatnonzero(np.abs(rows.y - found.eta) < _ON_CORNER * point.scales["sigma"])
        found.score[on], corners = 0, [(dense(rows.X[on]), rows.weights[on])]
    return density.gradient(point, rows, found), corners


def _shortest(gradient: Array, free: Array, walls: Array) -> Any:
    """The shortest gradient + a·free + b·walls, with each a between −1 and 1, and each b ≥ 0."""
    if not len(free) + len(walls):
        return gradient
    from scipy.optimize import lsq_linear

    distinct, repeats = np.unique(free, axis=0, return_counts=True)
    limits = np.repeat([[-1, 0], [1, np.inf]], [len(distinct), len(walls)], axis=1)
    slopes = np.hstack([distinct.T * repeats, walls.T])
    return lsq_linear(slopes, -gradient, tuple(limits), method="bvls", tol=1e-14).fun
