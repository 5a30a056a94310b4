"""The calibration plot: whether the model's probabilities come true as often as they say.

For an event it is the reliability diagram of Dimitriadis, Gneiting and Jordan (2021). The line is
the isotonic regression of the outcomes on the predicted probabilities: the rising curve that fits
them best, which needs no choice of bins. The band holds 90% of such curves, at each probability,
for outcomes simulated from the model.

For several levels it is the table of `calibration()`, with a panel for each level.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.optimize import isotonic_regression

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.plots.drawing.canvas import one_panel
from bayes_linear.plots.drawing.figures import BLUE, INK
from bayes_linear.plots.drawing.marks import draw_diagonal
from bayes_linear.plots.drawing.text import label
from bayes_linear.plots.selection.response import fitted_means, level_panels, response_name
from bayes_linear.plots.selection.rows import over_note
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import thinned
from bayes_linear.posterior.validate import scores
from bayes_linear.posterior.validate.criticism import CHECKED_ROWS, replicated

_DATA_SETS = 1000  # so that 50 lie beyond each edge of the band
_BINS = 8  # that a level's small panel has room for
_DECIMALS = 10  # of a probability, so that rounding error does not part rows that are alike


def calibration(fitted: FittedModel, ax: Axes | None, *, over: Any = None) -> Figure:
    """On the training rows, or on those `over`."""
    fitted = scores.on_other_rows(fitted, over)
    if fitted.levels:
        return _of_levels(fitted, ax, over_note(over))
    if not fitted.probability:
        raise InputError('The calibration plot is for logistic models. Use "predictive".')
    if not fitted.design.variables and "offset" not in fitted.design.spec.inputs:
        raise InputError('Without predictors every row has the same probability. Use "predictive".')

    simulated, rows, note = replicated(
        fitted, CHECKED_ROWS, _DATA_SETS, "The calibration plot", by_trial=True
    )
    predicted = fitted_means(thinned(fitted, _DATA_SETS), rows).round(_DECIMALS)
    x, curves = _isotonic_curves(predicted, np.vstack([rows.y, simulated]))
    lower, upper = np.quantile(curves[1:], [0.05, 0.95], axis=0)

    canvas = one_panel(ax, 5.8, 4.2)
    ax = canvas.ax
    draw_diagonal(ax, x[0], x[-1])
    marker = "." if len(x) <= _BINS else ""  # as when every predictor is a label
    (line,) = ax.plot(x, curves[0], color=INK, marker=marker, gid="observed")
    band = ax.fill_between(x, lower, upper, color=BLUE, alpha=0.2, lw=0, gid="band")
    canvas.legend.update({"observed": line, "90% band if calibrated": band})
    ax.set_xlabel(label(f"predicted probability of {response_name(fitted)}"))
    ax.set_ylabel("how often it happened")
    canvas.note(note)
    return canvas.finish(over_note(over))


def _isotonic_curves(predicted: Array, outcomes: Array) -> tuple[Array, Array]:
    """The distinct probabilities x, and each data set's fitted rate at them, (data set, x).

    `predicted` is (row,) and `outcomes` is (data set, row). Rows with one probability are pooled.
    """
    x, places, counts = np.unique(predicted, return_inverse=True, return_counts=True)
    rates = (np.bincount(places, y) / counts for y in outcomes)
    return x, np.array([isotonic_regression(rate, weights=counts).x for rate in rates])


def _of_levels(fitted: FittedModel, ax: Axes | None, which_rows: str) -> Figure:
    table = scores.calibration(fitted, _BINS)
    canvas = level_panels(fitted, ax)
    for level, panel in zip(fitted.levels, canvas.panels, strict=False):
        bins = table.loc[level]
        x = bins["predicted"]
        dots = panel.scatter(x, bins["observed"], 16, INK, zorder=3, gid="observed")
        bars = panel.vlines(x, bins["lower"], bins["upper"], BLUE, lw=1.2, gid="intervals")
        diagonal = draw_diagonal(panel, 0, max(bins["upper"].max(), x.max()))
        canvas.legend.update({"observed": dots, "90% interval": bars, "if calibrated": diagonal})
    return canvas.finish(
        f"How often each level occurred, against its predicted probability. {which_rows}"
    )
