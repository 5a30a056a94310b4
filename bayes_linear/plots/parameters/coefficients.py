"""The coefficient plot: each slope's estimate and interval, as `table()` has them.

An estimate is the mean of the draws, and an interval lies between two of their quantiles. A ratio
exp(β) is given by its median instead, since a few large draws would decide its mean.
"""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, listing
from bayes_linear.model.problem import Problem
from bayes_linear.plots.drawing.figures import BLUE
from bayes_linear.plots.drawing.intervals import annotate_lines, draw_intervals, labelled_lines
from bayes_linear.plots.drawing.text import percent
from bayes_linear.plots.selection.parameters import Terms, choose_parameters, clearest_slopes
from bayes_linear.posterior.effects.coefficients import (
    Line,
    as_ratios,
    estimates,
    lines_of,
    ratio_name,
)
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.intervals import tails

_MOST_SLOPES = 100  # that are shown unless terms= names others
# A rule of thumb. Where columns differ so much in spread, some intervals would shrink to dots.
_UNLIKE_SPREADS = 10


def coefficients(
    fitted: FittedModel,
    ax: Axes | None,
    *,
    terms: Terms = None,
    interval: float = 0.9,
    standardise: bool | None = None,
    exponentiate: bool = False,
) -> Figure:
    """With `standardise`, each slope is multiplied by the spread of its column.

    That is the default where the spreads differ more than tenfold, except for ratios.
    """
    ends = tails(interval)
    ratios = as_ratios(fitted, exponentiate)
    if not isinstance(standardise, bool | np.bool_ | None):
        raise InputError(f"standardise must be True, False or None, not {standardise!r}.")
    problem = fitted.problem
    lines, note = _choose_lines(fitted, terms, ratios=ratios)

    positions = [line.place for line in lines if line.place is not None]
    _, all_draws = fitted.draws.parameters(problem.names)
    draws = all_draws[positions].reshape(len(positions), -1)
    spreads = _column_spreads(problem, positions)
    if standardise is None:
        standardise = not ratios and _are_unlike(spreads[spreads > 0])
    if standardise:
        draws = draws * np.where(spreads > 0, spreads, 1.0)[:, None]

    # A reference level has no parameter. Its mark is hollow, at the value of no effect.
    null = 1.0 if ratios else 0.0
    estimated = np.array([line.place is not None for line in lines])
    table = np.tile([null, np.nan, np.nan], (len(lines), 1))
    table[estimated] = estimates(draws, ends, ratios=ratios)

    canvas = labelled_lines(ax, [line.label for line in lines])
    draw_intervals(canvas.ax, table, facecolors=np.where(estimated, BLUE, "white"))
    name = _axis_name(fitted, ratios=ratios)
    if standardise:
        name += ", for one sd"
        canvas.note(
            "Each is for one sd of its column, or for the whole step in a column of two values."
        )
    lone_mean = problem.names == ("mu",)  # which is no effect, so 0 has no meaning for it
    annotate_lines(canvas.ax, table, name, None if lone_mean else null, ratios=ratios)
    canvas.note(note)
    return canvas.finish(f"{'Medians' if ratios else 'Means'}, with {percent(interval)} intervals.")


def _choose_lines(fitted: FittedModel, terms: Terms, *, ratios: bool) -> tuple[list[Line], str]:
    """The lines to show, and a note if some slopes are left out."""
    by_default = terms is None
    note = ""
    if by_default:
        terms = clearest_slopes(fitted, _MOST_SLOPES)
        slopes = len(fitted.problem.coefficients.slopes)
        if slopes > _MOST_SLOPES:
            note = f"The {_MOST_SLOPES} of {slopes} slopes most clearly not zero."
    chosen = choose_parameters(fitted, terms)
    ratio_lines = [line for line in lines_of(fitted) if line.has_ratio]
    with_ratio = {line.place for line in ratio_lines}
    lines = [
        Line(label, j, j in with_ratio)
        for label, j in zip(chosen.labels, chosen.positions, strict=True)
    ]
    if not ratios:
        return lines, note

    lacking = [line.label for line in lines if not line.has_ratio]
    if len(lacking) == len(lines) or (lacking and not by_default):
        raise InputError(f"There is no ratio for {listing(lacking)}. Leave exponentiate out.")
    if not by_default:  # A factor's reference goes before its first coefficient.
        before = {b.place: [a] for a, b in pairwise(ratio_lines) if a in chosen.references}
        return [x for line in lines for x in (*before.get(line.place, ()), line)], note
    wanted: set[int | None] = set(chosen.positions)
    if not note:  # Every slope is there, so the reference levels are shown among them.
        wanted.add(None)
    return [line for line in ratio_lines if line.place in wanted], note


def _column_spreads(problem: Problem, positions: list[int]) -> Array:
    """The sd of each parameter's column, or the step between its values if it has only two.

    It is 0 for an intercept and for a scale such as σ.
    """
    moments = problem.moments
    steps = moments.high - moments.low  # NaN for a column of more than two values
    spreads = np.where(np.isnan(steps), moments.sd, steps)[problem.coefficients.columns]
    return np.array([spreads[j] if j < problem.d else 0.0 for j in positions])


def _are_unlike(spreads: Array) -> bool:
    return len(spreads) > 0 and bool(spreads.max() > _UNLIKE_SPREADS * spreads.min())


def _axis_name(fitted: FittedModel, *, ratios: bool) -> str:
    if ratios:
        return ratio_name(fitted)
    units = fitted.problem.family.units
    return f"coefficient ({units})" if units else "coefficient"
