"""The textbook model's gradient at the closed form, from the raw rows. At a mode it is 0.

Under Gaussian noise both `closed_form()` and `find_map()` read the rows' QR triangle, and would
agree on a wrong one. This reads the rows themselves, in one pass, wherever they are.

A density may have corners, as under Laplace noise or the lasso's prior, and bounds. There the
condition for a mode is that of Karush, Kuhn and Tucker: for some a and b,

    g + Σ aᵢ·cᵢ + Σ bⱼ·nⱼ = 0,    −1 ≤ aᵢ ≤ 1,    bⱼ ≥ 0.

g is the gradient of all that is smooth at the point. Each corner that the point is on has the
slopes ±cᵢ on its two sides, and each bound that it is on has the inward normal nⱼ. Bounded least
squares finds the shortest such sum, which is called the least subgradient.

For example, at the median of 1, 2 and 7 under Laplace noise with σ = 1, the outer rows give
g = −1 + 1 = 0. The middle row is a corner with c = 1, and a = 0 serves.
"""

from functools import partial
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import Approximation
from bayes_linear.inputs.design.passes import add
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import dense
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import has_kinked_likelihood, tilt_of
from bayes_linear.pymc_model.density import Gradient, Point, TextbookDensity, textbook_density

# A solver lands on a corner or a bound only to within rounding. These say how near counts as on it,
# and are rules of thumb. For a row, as a share of σ:
_ON_ROW_CORNER = 1e-7
# For a prior, in nats from its peak:
_ON_PRIOR_CORNER = 1e-9
# For a bound, in posterior sds:
_ON_BOUND = 1e-9
# Of the bounded least squares, which is thus solved about as far as float64 allows.
_SOLVER_TOLERANCE = 1e-14


def steepest_slope(problem: Problem, gaussian: Approximation) -> float:
    """The largest element of the least subgradient, in nats for each posterior sd.

    It is taken at the centre of `gaussian`, in the z for which the coefficients are θ + L·z.
    """
    priors, L = problem.priors, gaussian.L
    theta = priors.bounds.clipped(gaussian.theta) if priors.bounds else gaussian.theta
    point = Point(theta, gaussian.scales)

    density = textbook_density(problem)
    of_block = partial(
        _of_smooth_rows, density, point, has_kinked_likelihood(problem), tilt_of(problem)
    )
    of_rows, cornered_rows = problem.require_rows("This comparison").reduce(of_block, add)
    _, of_priors = density.prior(point)
    gradient = of_rows + of_priors

    # A prior's corner is −kink·|θ − location|. On it, the slope that PyMC gave is taken out of g.
    from_peak = theta - priors.location
    on_corner = (priors.kink > 0) & (priors.kink * np.abs(from_peak) < _ON_PRIOR_CORNER)
    kinks = np.where(on_corner, priors.kink, 0)
    g = gradient.theta + kinks * np.sign(from_peak)
    if not (np.isfinite(g).all() and np.isfinite(gradient.log_scales).all()):
        return np.inf

    if problem.wide:  # L is diagonal, so each corner cancels what it can of its own coefficient's
        g -= np.clip(g, -kinks, kinks)
        corners = np.zeros((0, problem.d))
    else:
        of_noise = [
            problem.centring.columns(X) * weights[:, None] / point.scales["sigma"]
            for X, weights in cornered_rows
        ]
        corners = np.vstack([*of_noise, np.diag(kinks)[on_corner]]) @ L

    in_z = _least_subgradient(g @ L, corners, _inward_normals(problem, theta, L))
    spreads = [gaussian.spreads[name] for name in problem.optimised_parameters]
    return float(np.abs([*in_z, *(gradient.log_scales * spreads)]).max())


def _of_smooth_rows(
    density: TextbookDensity, point: Point, has_corners: bool, tilt: float, rows: Block
) -> tuple[Gradient, list[tuple[Array, Array]]]:
    """The likelihood's gradient without the rows that are on a corner; and their X and weights."""
    likelihood = density.likelihood(point, rows)
    cornered_rows = []
    if has_corners:
        residuals = rows.y - likelihood.eta
        on_corner = np.flatnonzero(np.abs(residuals) < _ON_ROW_CORNER * point.scales["sigma"])
        # Midway between its two slopes, which is 0 unless the loss is tilted.
        likelihood.score[on_corner] = tilt * rows.weights[on_corner] / point.scales["sigma"]
        cornered_rows.append((dense(rows.X[on_corner]), rows.weights[on_corner]))
    return density.gradient(point, rows, likelihood), cornered_rows


def _inward_normals(problem: Problem, theta: Array, L: Any) -> Array:
    """n in z, (bounds that θ is on, d). The bounds are lower ≤ A·θ ≤ upper."""
    bounds = problem.priors.bounds
    if not bounds:
        return np.zeros((0, problem.d))
    bounded = bounds.A @ theta
    normals = bounds.A @ L
    margin = _ON_BOUND * np.linalg.norm(normals, axis=1)
    on_lower = bounded - bounds.lower < margin
    on_upper = bounds.upper - bounded < margin
    return np.vstack([normals[on_lower], -normals[on_upper]])


def _least_subgradient(g: Array, corners: Array, normals: Array) -> Array:
    """The shortest sum in the formula above. Each c is a row of `corners`, and n of `normals`."""
    if not len(corners) and not len(normals):
        return g
    from scipy.optimize import lsq_linear

    # Equal rows act as one corner that is so many times as steep.
    distinct, repeats = np.unique(corners, axis=0, return_counts=True)
    columns = np.hstack([distinct.T * repeats, normals.T])
    lower = np.concatenate([np.full(len(distinct), -1.0), np.zeros(len(normals))])
    upper = np.concatenate([np.ones(len(distinct)), np.full(len(normals), np.inf)])
    return lsq_linear(columns, -g, (lower, upper), method="bvls", tol=_SOLVER_TOLERANCE).fun
