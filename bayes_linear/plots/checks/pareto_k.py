"""The Pareto k plot: the rows that the fit leans on.

Leave-one-out reweights the draws to stand for the posterior without a row. k is the shape of the
Pareto tail that is fitted to those weights (Vehtari, Simpson, Gelman, Yao and Gabry 2024). It is
high if leaving the row out would move the posterior far, and above a limit the reweighting fails.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_linear.plots.drawing.canvas import one_panel
from bayes_linear.plots.drawing.figures import BLUE, ORANGE
from bayes_linear.plots.drawing.text import label
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.validate import loo_groups
from bayes_linear.posterior.validate.loo import leave_out

_NAMED_ROWS = 6  # More names would overlap.
_LOWEST_CEILING = 1.5  # for an infinite k, which is then drawn well above any limit


def pareto_k(fitted: FittedModel, ax: Axes | None) -> Figure:
    """Each row's k, in the rows' order. The worst are named by their index."""
    subject = fitted.design.spec.subject
    units = "subjects" if subject else "rows"
    if subject:
        left_out = loo_groups.leave_out(fitted, loo_groups.Levels.of(fitted, subject))
    else:
        left_out = leave_out(fitted, "The Pareto k plot")
    computed = np.flatnonzero(~np.isnan(left_out.pareto_k))  # Of a tall table, only some are.
    k = left_out.pareto_k[computed]
    index = left_out.outcomes.index[computed]
    limit = left_out.good_k
    unreliable = np.searchsorted(computed, left_out.unreliable)  # the worst first
    # An infinite k would vanish from the plot, though it is the worst of all.
    ceiling = k[np.isfinite(k)].max(initial=_LOWEST_CEILING)
    heights = np.minimum(k, ceiling)

    canvas = one_panel(ax)
    ax = canvas.ax
    ax.scatter(np.arange(len(k)), heights, 10, BLUE, alpha=0.6, lw=0, rasterized=True, gid="rows")
    ax.scatter(unreliable, heights[unreliable], 18, ORANGE, zorder=3, gid="unreliable")
    line = ax.axhline(limit, color=ORANGE, ls="--", lw=1, gid="limit")
    canvas.legend[f"limit, {limit:.2g}"] = line
    for j in unreliable[:_NAMED_ROWS]:
        parts = index[j] if isinstance(index[j], tuple) else [index[j]]
        name = label(", ".join(map(str, parts)), width=20, lines=1)
        point = (j, heights[j])
        ax.annotate(
            name, point, (0, 4), textcoords="offset points", ha="center", size=8, gid="name"
        )
    ax.margins(y=0.1)
    ax.set_xlabel(f"{units}, in order")
    ax.set_ylabel(f"Pareto k, cut off at {ceiling:.2g}" if (k > ceiling).any() else "Pareto k")

    above = int((k > limit).sum())
    if harmless := above - len(unreliable):
        canvas.note(f"For {harmless:,} that is harmless, because the weights are nearly equal.")
    total = len(left_out.pareto_k)
    if len(k) < total:
        canvas.note(f"Of {total:,}, these are the most influential and a sample.")
    return canvas.finish(f"{above:,} of {len(k):,} {units} are above the limit.")
