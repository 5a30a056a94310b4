"""Newton's step from the closed form, on the textbook model's marginal density f.

f is the log density of the scales ψ and the coefficients θ, with the effects integrated out. If the
closed form is its mode, the step is 0. Otherwise the step is about the distance to that mode. So
no second search is needed, and f is evaluated only once or twice for each parameter.

The derivatives are finite differences, taken in one coordinate at a time. ψ has the family's
parameters such as σ, each latent term's sds τ, and its correlations.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.check.marginal import LARGEST_CORRELATION, TextbookMarginal
from bayes_linear.inference.mixed.laplace import noise_may_vanish
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.model.families.base import of_output

# The lengths of the differences are rules of thumb. A longer one feels that f is no parabola, and a
# shorter one its rounding. In θ, in posterior sds:
_STEP_IN_THETA = 2e-3
# In ψ, as a share of the least that the posterior sd can be:
_STEP_IN_PSI = 0.03
# Near ±1 a correlation can be known to a small part of what is left. Its step is at most this share
# of what is left,
_STEP_NEAR_BOUND = 1 / 200
# unless it is so near as to be on the bound.
_ON_BOUND = 1e-6
# Below this share of its size σ is all but 0. f is then rough with rounding, and no parabola in σ,
_VANISHED_NOISE = 1 / 300
# so every step is ten times as long.
_STEP_WITHOUT_NOISE = 10 * _STEP_IN_PSI
# The size of a σ that may be 0 is at least this share of σ in the model without latent terms.
_LEAST_SIZE_OF_NOISE = 1 / 3


class StepInScales(NamedTuple):
    """For each element of ψ: its name, where Newton's step takes it, and its posterior sd."""

    names: list[str]
    psi: Array
    sds: Array


def newton_step_in_beta(marginal: TextbookMarginal) -> Array:
    """The coefficients after the step, as they are reported.

    Along each axis the curvature is about 1, so f(h) − f(0) = g·h − h²/2, and the step is g.
    """
    point, h = marginal.point, _STEP_IN_THETA
    rises = [marginal.rise(replace(point, theta=point.theta + h * a)) for a in marginal.axes.T]
    gradient = np.array(rises) / h + h / 2
    moved = replace(point, theta=point.theta + marginal.axes @ gradient)
    return marginal.density.reported(moved).beta


def newton_step_in_scales(marginal: TextbookMarginal) -> StepInScales:
    """Each scale moves to the top of a parabola through three points, or as far as its bound."""
    psi, positive = marginal.psi, marginal.coordinates.positive
    lowest = np.where(positive, 0, -LARGEST_CORRELATION)
    highest = np.where(positive, np.inf, LARGEST_CORRELATION)
    sizes = _sizes(marginal)
    noiseless = noise_may_vanish(marginal.problem) and psi[0] < _VANISHED_NOISE * sizes[0]

    moved, sds = np.empty((2, len(psi)))
    for j, h in enumerate(_step_lengths(marginal, sizes, noiseless=noiseless)):
        multiples = np.array([-1, 0, 1])
        if psi[j] - h < lowest[j]:
            multiples += 1
        if psi[j] + h > highest[j]:
            multiples -= 1
        rises = [_rise_in_scale(marginal, j, multiple * h) for multiple in multiples]

        _, linear, quadratic = np.linalg.solve(np.vander(multiples, increasing=True), rises)
        slope = linear / h
        if noiseless and j == 0 and max(rises) <= 0:
            slope = 0  # f falls as σ leaves 0, whatever the parabola says
        # Where f is level or convex, the scale's size stands in for its sd.
        curvature = max(-2 * quadratic / h**2, sizes[j] ** -2)
        moved[j] = np.clip(psi[j] + slope / curvature, lowest[j], highest[j])
        sds[j] = curvature**-0.5
    return StepInScales(_names(marginal), moved, sds)


def _rise_in_scale(marginal: TextbookMarginal, j: int, step: float) -> float:
    if not step:
        return 0.0
    psi = marginal.psi.copy()
    psi[j] += step
    return marginal.rise(marginal.with_scales(marginal.point, psi))


def _step_lengths(marginal: TextbookMarginal, sizes: Array, *, noiseless: bool) -> Array:
    coordinates = marginal.coordinates
    to_bound = 1 - np.abs(marginal.psi)
    to_bound[coordinates.positive | (to_bound < _ON_BOUND)] = np.inf
    # `least_sd` is relative to a scale's size.
    if noiseless:
        return _STEP_WITHOUT_NOISE * np.minimum(sizes, to_bound) * coordinates.least_sd
    return np.minimum(_STEP_IN_PSI * sizes * coordinates.least_sd, _STEP_NEAR_BOUND * to_bound)


def _sizes(marginal: TextbookMarginal) -> Array:
    """For each element of ψ, a size that its posterior sd does not exceed.

    That is 1 for a correlation, and a positive scale's own value, unless that can be 0. The rows
    cannot tell a τ from 0 if it is below the standard error of one level's effect. So τ has the
    size √(τ² + error²), where the error is no larger than a τ that the prior takes for large.
    """
    problem, coordinates = marginal.problem, marginal.coordinates
    sizes = np.where(coordinates.positive, marginal.psi, 1.0)
    if noise_may_vanish(problem):
        total_noise = approximate(problem.without_latent).scales["sigma"]
        sizes[0] = np.hypot(sizes[0], _LEAST_SIZE_OF_NOISE * total_noise)

    information = marginal.evaluation(marginal.rows).information()
    for term, span in zip(problem.latent, coordinates.spans, strict=True):
        J, q = term.shape
        of_rows = of_output(problem.family, information, term.output, axes=2)
        of_columns = of_rows @ (marginal.rows.latent[term.part].Z - term.centre) ** 2
        of_a_level = of_columns.reshape(-1, q).sum(axis=0) / J  # a smooth has a column for each
        errors = np.minimum(of_a_level[: len(term.sds)] ** -0.5, term.typical)
        taus = slice(span.start, span.start + len(term.inferred))
        sizes[taus] = np.hypot(sizes[taus], errors[list(term.inferred)])
    return sizes


def _names(marginal: TextbookMarginal) -> list[str]:
    """ψ is of the effects at the columns' means, where the summary has those at zero."""
    coordinates = marginal.coordinates
    names = coordinates.names
    for term, span in zip(marginal.problem.latent, coordinates.spans, strict=True):
        if any(term.moved):
            names[span] = [f"{name} at the means" for name in names[span]]
    return names
