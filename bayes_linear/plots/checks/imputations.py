"""The imputations plot: each incomplete column's imputed values beside those that were seen.

They need not agree, since values that are missing at random may be missing more often in some
kinds of row. But a difference should be one that the user can explain.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_linear.arrays import Array
from bayes_linear.display import spelt
from bayes_linear.errors import InputError
from bayes_linear.inputs.design import gaps
from bayes_linear.inputs.design.gaps import Predictor
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.plots.drawing.axes import name_axis, set_limits
from bayes_linear.plots.drawing.canvas import Canvas, titled_panels
from bayes_linear.plots.drawing.figures import INK, SKY
from bayes_linear.plots.drawing.text import label
from bayes_linear.plots.selection.parameters import position_of
from bayes_linear.plots.selection.rows import sample_rows
from bayes_linear.posterior.effects.reference_grid import shown
from bayes_linear.posterior.fitted import FittedModel

_TABLES = 10
_MOST_PANELS = 12
_MOST_ROWS = 20_000


def imputations(fitted: FittedModel, ax: Axes | None, *, variable: str | None = None) -> Figure:
    """A panel for each incomplete column, or for the one `variable`."""
    columns = gaps.incomplete(fitted.design)
    if not columns:
        raise InputError('This plot needs missing values, and a model with missing="impute".')
    if variable is not None:
        columns = [columns[position_of(variable, [x.name for x in columns], "incomplete column")]]
    titles = [f"{x.name}, {x.missing:,} missing" for x in columns[:_MOST_PANELS]]
    canvas = titled_panels(ax, titles, "Name one with variable=.")
    frame = sample_rows(fitted, _MOST_ROWS, "The imputations plot").frame
    for panel, column in zip(canvas.panels, columns, strict=False):
        seen = column.read(SelectedRows.of(frame))[frame[gaps.marker(column.name)] < 0]
        tables = fitted.draws.imputed.values[column.name]
        tables = tables[:: max(len(tables) // _TABLES, 1), :_MOST_ROWS]
        draw = _shares if column.levels else _distribution_functions
        draw(canvas, panel, fitted, column, seen, tables)
    if len(columns) > _MOST_PANELS:
        canvas.note(f"The first {_MOST_PANELS} of {len(columns)} columns.")
    return canvas.finish("They may differ, if values are missing more often in some kinds of row.")


def _distribution_functions(
    canvas: Canvas, ax: Axes, fitted: FittedModel, column: Predictor, seen: Array, tables: Array
) -> None:
    for values in tables:
        line = ax.ecdf(values, color=SKY, alpha=0.7, lw=1, gid="imputed")
    canvas.legend["seen"] = ax.ecdf(seen, color=INK, lw=1.8, gid="seen")
    canvas.legend["imputed, in each of some tables"] = line
    ax.set_ylabel("share at or below", fontsize=8)
    name_axis(ax.xaxis, "", fitted.design.schema.times.get(column.name), seen, 8)


def _shares(
    canvas: Canvas, ax: Axes, fitted: FittedModel, column: Predictor, seen: Array, tables: Array
) -> None:
    places = np.arange(len(column.levels))
    for values in tables:
        shares = np.equal.outer(places, values).mean(axis=1)
        ax.scatter(places + 0.12, shares, 14, SKY, alpha=0.7, lw=0, gid="imputed")
    shares = np.equal.outer(places, seen).mean(axis=1)
    ax.scatter(places - 0.12, shares, 26, INK, gid="seen")
    (dark,) = ax.plot([], [], color=INK, lw=1.8)
    (light,) = ax.plot([], [], color=SKY, lw=1)
    canvas.legend.update({"seen": dark, "imputed, in each of some tables": light})
    names = spelt([shown(fitted.design, column.name, level) for level in column.levels])
    ax.set_xticks(places, [label(name, max(30 // len(names), 4)) for name in names])
    set_limits(ax.xaxis, -0.5, len(places) - 0.5)
    set_limits(ax.yaxis, 0, None)
    ax.set_ylabel("share", fontsize=8)
