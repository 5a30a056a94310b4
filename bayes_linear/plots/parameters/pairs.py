"""The pairs plot: the draws of each parameter against those of each other, with any divergences."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_linear.errors import InputError
from bayes_linear.plots.drawing.axes import small
from bayes_linear.plots.drawing.canvas import several_panels
from bayes_linear.plots.drawing.figures import BLUE, ORANGE
from bayes_linear.plots.drawing.text import label
from bayes_linear.plots.selection.parameters import Terms, choose_parameters
from bayes_linear.posterior.fitted import FittedModel

_USUAL_COUNT = 5  # parameters, which make 10 panels
_MOST_COUNT = 10  # which make 45


def pairs(fitted: FittedModel, ax: Axes | None, *, terms: Terms = None) -> Figure:
    """A lower triangle of panels. By default it is of the most strongly correlated parameters."""
    note = ""
    if terms is None:
        terms, note = _most_correlated(fitted)
    chosen = choose_parameters(fitted, terms)
    count = len(chosen.names)
    if not 2 <= count <= _MOST_COUNT:
        raise InputError(
            f"The pairs plot shows 2 to {_MOST_COUNT} parameters, not {count}. "
            'Choose them with terms=, or use "coefficients".'
        )
    draws = chosen.draws.reshape(count, -1)
    diverging = np.flatnonzero(fitted.draws.stats.get("diverging", []))

    side = count - 1
    width = max(1.75 * side + 0.8, 5)
    height = max(1.55 * side + 0.8, 4)
    canvas = several_panels(ax, side**2, side, width, height, "Choose two with terms=.")
    for k, panel in enumerate(canvas.panels):
        row, column = divmod(k, side)
        if column > row:
            panel.set_visible(False)
            continue
        x = draws[column]
        y = draws[row + 1]
        panel.scatter(x, y, 4, BLUE, alpha=0.25, lw=0, gid="draws")
        if len(diverging):
            marks = panel.scatter(x[diverging], y[diverging], 12, ORANGE, gid="divergences")
            canvas.legend["divergence"] = marks

        small(panel)
        at_left = column == 0
        at_bottom = row == side - 1
        panel.tick_params(labelleft=at_left, labelbottom=at_bottom)
        if at_left:
            panel.set_ylabel(label(chosen.labels[row + 1], 18), fontsize=9)
        if at_bottom:
            panel.set_xlabel(label(chosen.labels[column], 20), fontsize=9)
    return canvas.finish(note)


def _most_correlated(fitted: FittedModel) -> tuple[list[str], str]:
    """The parameters of the pairs with the largest |correlation|; and a note, if there are more."""
    problem = fitted.problem
    names, draws = fitted.draws.parameters(problem.names)
    visible = [j for j, name in enumerate(names) if name not in problem.coefficients.hidden]
    if len(visible) <= _USUAL_COUNT:
        return [names[j] for j in visible], ""

    # The intercept is tied to every slope whose column is far from zero, which is no news.
    candidates = np.array(visible[1:] if problem.coefficients.has_intercept else visible)
    correlations = np.corrcoef(draws[candidates].reshape(len(candidates), -1))
    first, second = np.triu_indices(len(candidates), 1)
    strongest = np.argsort(-np.abs(correlations[first, second]))[: _USUAL_COUNT**2]
    in_order = candidates[np.column_stack([first[strongest], second[strongest]])].ravel()
    kept = list(dict.fromkeys(in_order))[:_USUAL_COUNT]
    note = f"The most strongly correlated of {len(visible)} parameters; terms= chooses others."
    return [names[j] for j in sorted(kept)], note
