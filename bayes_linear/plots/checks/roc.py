"""The ROC plot: how well the predicted probabilities tell the labels apart.

Class a row as the event when its posterior mean probability reaches a threshold. As that falls, the
curve traces the share of events that are caught against the share of other rows that are. The area
under it, the AUC, is the chance that an event is ranked above another row.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_linear.metrics.ranking import area, weighted_roc
from bayes_linear.plots.drawing.canvas import one_panel
from bayes_linear.plots.drawing.figures import colours
from bayes_linear.plots.drawing.marks import draw_diagonal
from bayes_linear.plots.selection.response import MOST_LEVELS, levels_note, response_name
from bayes_linear.plots.selection.rows import over_note
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.validate.scores import Probabilities, on_other_rows

_MOST_STEPS = 2000  # that are drawn, since more cannot be seen. The AUC is of them all


def roc(fitted: FittedModel, ax: Axes | None, *, over: Any = None) -> Figure:
    """On the training rows, or on those `over`. Each of several levels is set against the rest."""
    probabilities = Probabilities.of(on_other_rows(fitted, over), "The ROC plot")
    names = fitted.levels[:MOST_LEVELS] or [response_name(fitted)]
    canvas = one_panel(ax, 5.4, 5.0)
    ax = canvas.ax
    for name, colour, rows in zip(names, colours(len(names)), probabilities.each(), strict=False):
        curve = weighted_roc(*rows)
        steps = curve.iloc[np.unique(np.linspace(0, len(curve) - 1, _MOST_STEPS).astype(int))]
        x = steps["false_positive_rate"].to_numpy()
        y = steps["true_positive_rate"].to_numpy()
        (line,) = ax.plot(x, y, color=colour, gid="roc")
        canvas.legend[f"{name}: AUC {area(curve):.3f}"] = line
    canvas.legend["chance"] = draw_diagonal(ax, 0, 1)
    ax.set(xlabel="false positive rate", ylabel="true positive rate", aspect="equal")
    canvas.note(levels_note(fitted))
    return canvas.finish(over_note(over))
