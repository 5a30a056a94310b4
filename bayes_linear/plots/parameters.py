"""The posterior of the coefficients, one by one and in pairs."""

import arviz_plots as azp
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayes_linear.errors import InputError, listing
from bayes_linear.plots import canvas, choose, intervals
from bayes_linear.plots.canvas import label
from bayes_linear.plots.choose import Terms
from bayes_linear.plots.figures import BLUE, ORANGE
from bayes_linear.posterior.diagnose.diagnostics import tails
from bayes_linear.posterior.effects.coefficients import (
    Line,
    as_ratios,
    estimates,
    lines_of,
    ratio_name,
)
from bayes_linear.posterior.fitted import FittedModel

_MOST_SLOPES = 100
_USUAL_PAIRS, _MOST_PAIRS = 5, 10


def coefficients(
    fitted: FittedModel,
    given: canvas.Given,
    *,
    terms: Terms = None,
    interval: float = 0.9,
    standardise: bool | None = None,
    exponentiate: bool = False,
) -> Figure:
    """The slopes, or their ratios, as `table()` has them.

    Slopes are per sd of their columns if `standardise`; by default, if those sds differ more than
    tenfold, since one axis would then show only the slopes with the smallest units. A column of
    two values, such as a dummy, is drawn for the step from one to the other.
    """
    ends, ratios = tails(interval), as_ratios(fitted, exponentiate)
    if not isinstance(standardise, bool | np.bool_ | None):
        raise InputError(f"standardise must be True, False or None, not {standardise!r}.")
    problem, (lines, note) = fitted.problem, _lines(fitted, terms, ratios=ratios)
    real = np.array([line.place is not None for line in lines])
    places = [line.place for line in lines if line.place is not None]
    step = problem.moments.high - problem.moments.low
    sizes = np.where(np.isnan(step), problem.moments.sd, step)[problem.coefficients.columns]
    sd = np.array([sizes[j] if j < problem.d else 0.0 for j in places])
    if standardise is None:
        standardise = not ratios and bool(sd.any() and sd.max() > 10 * sd[sd > 0].min())
    values = fitted.draws.parameters(problem.names)[1][places].reshape(len(places), -1)
    values = values * np.where(standardise * sd > 0, sd, 1.0)[:, None]
    figures = np.tile([float(ratios), np.nan, np.nan], (len(lines), 1))
    figures[real] = estimates(values, ends, ratios=ratios)

    frame, ax = intervals.frame_for(given, [line.label for line in lines])
    intervals.draw(ax, figures, facecolors=[BLUE if own else "white" for own in real])
    units = problem.family.units
    name = ratio_name(fitted) if ratios else "coefficient" + f" ({units})" * bool(units)
    null = None if problem.names == ("mu",) else float(ratios)
    intervals.complete(ax, figures, name + ", for one sd" * bool(standardise), null, ratios=ratios)
    marks = f"{'Medians' if ratios else 'Means'}, with {100 * interval:g}% intervals."
    scaled = "Each is for one sd of its column, or for the whole step in a column of two values."
    return canvas.finish(frame, None, marks, scaled * bool(standardise), note)


def _lines(fitted: FittedModel, terms: Terms, *, ratios: bool) -> tuple[list[Line], str]:
    """The parameters to show, and a note. Among ratios, a reference level has a line of its own."""
    every, note = list(lines_of(fitted)), ""
    if terms is None and (slopes := len(fitted.problem.coefficients.slopes)) > _MOST_SLOPES:
        note = f"The {_MOST_SLOPES} of {slopes} slopes most clearly not zero."
    chosen = choose.parameters(
        fitted, choose.strongest(fitted, _MOST_SLOPES) if terms is None else terms
    )
    having = {line.place for line in every if line.has_ratio}
    pairs = zip(chosen.labels, chosen.positions, strict=True)
    lines = [Line(name, j, j in having) for name, j in pairs]
    without = [line.label for line in lines if not line.has_ratio]
    if ratios and without and (terms is not None or len(without) == len(lines)):
        raise InputError(f"There is no ratio for {listing(without)}. Leave exponentiate out.")
    if ratios and terms is None:
        wanted = {*chosen.positions, *[None] * (not note)}
        lines = [line for line in every if line.has_ratio and line.place in wanted]
    return lines, note


def pairs(fitted: FittedModel, given: canvas.Given, *, terms: Terms = None) -> Figure:
    """The draws of each pair of parameters; by default, of the most strongly correlated."""
    names, values = fitted.draws.parameters(fitted.problem.names)
    rows = [j for j, name in enumerate(names) if name not in fitted.problem.coefficients.hidden]
    names, values, note = [names[j] for j in rows], values[rows], ""
    if terms is None and len(names) > _USUAL_PAIRS:
        # The intercept is tied to every slope whose column is far from zero, which is no news.
        first = int(fitted.problem.coefficients.has_intercept)
        ties = np.abs(np.triu(np.corrcoef(values[first:].reshape(len(names) - first, -1)), 1))
        closest = np.unravel_index(np.argsort(-ties, axis=None)[: _USUAL_PAIRS**2], ties.shape)
        kept = list(dict.fromkeys(np.column_stack(closest).flat))[:_USUAL_PAIRS]
        terms = [names[first + j] for j in sorted(kept)]
        note = f"The most strongly correlated of {len(names)} parameters; terms= chooses others."
    chosen = choose.parameters(fitted, terms)
    if not 2 <= (count := len(chosen.names)) <= _MOST_PAIRS:
        raise InputError(
            f"The pairs plot shows 2 to {_MOST_PAIRS} parameters, not {count}. "
            'Choose them with terms=, or use "coefficients".'
        )
    side = count - 1
    size = max(1.75 * side + 0.8, 5), max(1.55 * side + 0.8, 4)
    frame, flat = canvas.panels(given, side**2, side, *size, "Choose two with terms=.")
    axes = np.reshape(np.array(flat, object), (side, side))
    diverging = fitted.draws.stats.get("diverging", np.zeros(values.shape[1:], bool))
    for row, panels in enumerate(axes, 1):
        data = canvas.posterior(chosen.values[:row], {"diverging": diverging})
        azp.plot_pair_focus(
            data,
            canvas.posterior(chosen.values)["posterior"]["value"].isel(term=row, drop=True),
            plot_collection=canvas.collection(data["posterior"].dataset, list(panels[:row])),
            visuals={
                "scatter": {"color": BLUE, "size": 4, "alpha": 0.25},
                "divergence": {"color": ORANGE, "size": 12, "alpha": 1},
                "xlabel": False,
                "ylabel": False,
            },
        )
        panels[0].set_ylabel(label(chosen.labels[row], 18), fontsize=9)
        axes[-1, row - 1].set_xlabel(label(chosen.labels[row - 1], 20), fontsize=9)
        for column, ax in enumerate(panels):
            canvas.small(ax).set_visible(column < row)
            ax.tick_params(labelleft=column == 0, labelbottom=row == side)
    legend: canvas.Legend = {"divergence": Line2D([], [], color=ORANGE, marker="o", ms=4, ls="")}
    return canvas.finish(frame, legend if diverging.any() else None, note)
