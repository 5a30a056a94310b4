"""The cross-check plot: each parameter's draws, against what is known without any draws.

A histogram of the draws lies under the exact marginal density, where the model has one. On the axis
is the joint mode, found twice: a ring for the closed form, and a cross for PyMC's `find_MAP`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from bayes_linear.arrays import Array
from bayes_linear.check.references import exact_mixture
from bayes_linear.errors import InputError
from bayes_linear.inference.closed_form import closed_form
from bayes_linear.inference.conjugate.regression import exact_posterior, has_exact_posterior
from bayes_linear.inference.modes.mode import Mode, scale_values
from bayes_linear.model.problem import Problem
from bayes_linear.model.properties import has_kinked_likelihood
from bayes_linear.plots.drawing.axes import without_heights
from bayes_linear.plots.drawing.canvas import Canvas
from bayes_linear.plots.drawing.figures import INK, ORANGE, SKY
from bayes_linear.plots.selection.parameters import (
    Parameters,
    Terms,
    central_range,
    choose_parameters,
    parameter_panels,
)
from bayes_linear.posterior.fitted import FittedModel

_BINS = 40  # so that 4,000 draws put about 100 in each
_POINTS = 200  # along a density
_RING = {"color": INK, "marker": "o", "ms": 10, "mfc": "white"}
_CROSS = {"color": ORANGE, "marker": "x", "ms": 5.5, "mew": 1.8}


def crosscheck(fitted: FittedModel, ax: Axes | None, *, terms: Terms = None) -> Figure:
    """A panel for each parameter. The notes say what the model lacks, and why."""
    is_of_other_draws = fitted.draws.checked is not None
    fitted = fitted.checked
    problem = fitted.problem
    chosen = choose_parameters(fitted, terms)
    canvas = parameter_panels(ax, chosen.labels)
    if is_of_other_draws:
        canvas.note("These are the draws that check() tests, and not the fit's own.")
    densities = _exact_densities(problem)
    if not densities:
        canvas.note("This model has no exact density.")
    for panel, j, draws in zip(canvas.panels, chosen.positions, chosen.draws, strict=True):
        low, high = central_range(draws)
        counts, edges = np.histogram(draws, _BINS, (low, high))
        heights = counts / draws.size / np.diff(edges)  # Draws out of range count in the total.
        bars = panel.stairs(heights, edges, fill=True, color=SKY, alpha=0.6, gid="histogram")
        canvas.legend["draws"] = bars
        if densities:
            x = np.linspace(low, high, _POINTS)
            (line,) = panel.plot(x, densities[j](x), color=INK, lw=1.3, gid="exact")
            canvas.legend["exact density"] = line
    _mark_modes(canvas, problem, chosen, exact=bool(densities))
    for panel in canvas.panels:
        without_heights(panel)
        panel.tick_params(axis="x", pad=5)  # room for the ring
    canvas.note(chosen.note)
    return canvas.finish()


def _exact_densities(problem: Problem) -> list[Callable[[Array], Array]]:
    """The marginal density of each coefficient, then of σ if it is inferred; or none at all.

    Given σ the coefficients are normal, so over a grid of σ each is a mixture of normals.
    """
    if not has_exact_posterior(problem):
        return []
    weights, means, sds = exact_mixture(problem)  # (grid,), (grid, d) and (grid, d)
    densities: list[Callable[[Array], Array]] = [
        partial(_normal_mixture, weights, mean, sd) for mean, sd in zip(means.T, sds.T, strict=True)
    ]
    if problem.inferred_parameters:
        sigma, mass, _ = exact_posterior(problem).grid
        density = mass / np.gradient(sigma)
        densities.append(lambda x: np.interp(x, sigma, density, left=0, right=0))
    return densities


def _normal_mixture(weights: Array, means: Array, sds: Array, x: Array) -> Array:
    return stats.norm.pdf(x[:, None], means, sds) @ weights


def _mark_modes(canvas: Canvas, problem: Problem, chosen: Parameters, *, exact: bool) -> None:
    """Mark both modes and say how to read them, or else say why one cannot be found."""
    try:
        _mark_mode(canvas, problem, chosen, closed_form(problem), "closed form", _RING)
    except InputError as why:
        canvas.note(f"No mode is marked. {why}")
        return

    from bayes_linear.pymc_model.find_map import find_map  # which imports PyMC

    try:
        _mark_mode(canvas, problem, chosen, find_map(problem), "find_MAP", _CROSS)
    except InputError as why:
        canvas.note(str(why))
        return

    if problem.held_parameters:
        for name, value in problem.held_parameters.items():
            canvas.note(f"The mode is that with {name} held at {value:g}.")
    elif problem.latent:
        canvas.note("The closed form finds the scales first, and find_MAP holds them there.")
    elif not exact or "sigma" in chosen.names:
        canvas.note("The marks are the joint mode, which need not be at each panel's peak.")
    if has_kinked_likelihood(problem):
        canvas.note("With a loss of absolute errors, several modes can be equally high.")


def _mark_mode(
    canvas: Canvas,
    problem: Problem,
    chosen: Parameters,
    mode: Mode,
    solver: str,
    style: dict[str, Any],
) -> None:
    values = [*mode.beta, *scale_values(problem, mode).values()]
    for panel, j, name in zip(canvas.panels, chosen.positions, chosen.names, strict=True):
        if j >= problem.d and name in problem.held_parameters:  # It was fixed, and not found.
            continue
        on_axis: dict[str, Any] = {"transform": panel.get_xaxis_transform(), "clip_on": False}
        (mark,) = panel.plot([values[j]], [0], ls="", zorder=4, gid=solver, **on_axis, **style)
        canvas.legend[solver if mode.converged else f"{solver} (not converged)"] = mark
