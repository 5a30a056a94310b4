"""The rootogram (Kleiber and Zeileis 2016): how often each count occurs, against the model.

A dot is the number of rows that have a count. The line is the mean of that number over simulated
data sets, and the bar holds 90% of them. The scale is the square root, on which such numbers vary
about equally, so rare counts show as well as common ones.
"""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.plots.drawing.canvas import one_panel
from bayes_linear.plots.drawing.figures import BLUE, INK, SKY
from bayes_linear.plots.drawing.marks import draw_outside
from bayes_linear.plots.drawing.text import label
from bayes_linear.plots.selection.response import response_name
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.validate.criticism import CHECKED_ROWS, replicated

_DATA_SETS = 500  # so that 25 lie beyond each end of a bar
_MOST_BINS = 40  # that there is room for

# The bins span these quantiles of the real counts and of a few data sets together. A long right
# tail would otherwise take most of the axis.
_SPAN = [0.001, 0.995]
_SETS_FOR_SPAN = 20


@dataclass(frozen=True)
class _Bins:
    """`count` bins of `width` whole numbers each, from `start`. The outer two are open."""

    start: float
    width: int
    count: int

    @property
    def zero_apart(self) -> bool:
        """Whether the first bin holds 0 alone, though the others are wider."""
        return self.start < 0

    @property
    def centres(self) -> Array:
        return self.start + self.width * np.arange(self.count) + (self.width - 1) / 2

    def frequencies(self, y: Array) -> NDArray[np.intp]:
        """(bin,): how many of the counts y are in each."""
        places = np.clip((y - self.start) // self.width, 0, self.count - 1)
        return np.bincount(places.astype(int), minlength=self.count)


def rootogram(fitted: FittedModel, ax: Axes | None) -> Figure:
    """A dot that lies outside its bar is picked out."""
    if not fitted.support.discrete or fitted.design.labels:
        raise InputError('The rootogram is for counts. Use "predictive".')
    simulated, rows, note = replicated(fitted, CHECKED_ROWS, _DATA_SETS, "The rootogram")
    bins = _choose_bins(np.append(simulated[:_SETS_FOR_SPAN], rows.y))
    observed = bins.frequencies(rows.y)
    expected = np.array([bins.frequencies(y) for y in simulated])  # (data set, bin)
    lower, upper = np.quantile(expected, [0.05, 0.95], axis=0, method="nearest")
    outside = (observed < lower) | (observed > upper)

    canvas = one_panel(ax)
    ax = canvas.ax
    x = bins.centres
    half = 0.4 * bins.width
    bars = ax.bar(x, upper - lower, 2 * half, lower, color=SKY, alpha=0.6, gid="band")
    means = ax.hlines(expected.mean(axis=0), x - half, x + half, BLUE, gid="expected")
    dots = ax.scatter(x, observed, 16, INK, zorder=3, clip_on=False, gid="observed")
    canvas.legend.update(
        {"90% of simulated data sets": bars[0], "expected": means, "observed": dots}
    )
    if outside.any():
        canvas.legend["outside"] = draw_outside(ax, x[outside], observed[outside])
    _square_root_axis(ax, top=1.1 * max(upper.max(), observed.max()))
    _tick_counts(ax, bins)
    ax.set_xlabel(label(response_name(fitted)))

    if bins.width > 1:
        which = "Counts above 0" if bins.zero_apart else "Counts"
        canvas.note(f"{which} are in bins of {bins.width:,}.")
    canvas.note("Each end holds all that lies beyond it.")
    canvas.note(note)
    return canvas.finish()


def _choose_bins(counts: Array) -> _Bins:
    """Counts from 0 to 100 give bins of 3: {0}, {1, 2, 3}, {4, 5, 6} and so on."""
    low, high = np.quantile(counts, _SPAN, method="nearest")
    if low < high / 4:  # It then costs little room to begin at 0.
        low = 0
    width = int((high - low) // _MOST_BINS) + 1
    # Too many zeros is the commonest fault of a model of counts, so the first bin ends at 0.
    start = 1 - width if low == 0 else low
    return _Bins(start, width, count=int((high - start) // width) + 1)


def _square_root_axis(ax: Axes, top: float) -> None:
    ax.set_yscale("function", functions=(lambda y: np.sqrt(np.maximum(y, 0)), np.square))
    roots = MaxNLocator(6, integer=True).tick_values(0, np.sqrt(top))
    ax.set(yticks=np.square(roots), ylim=(0, top), ylabel="rows (square-root scale)")


def _tick_counts(ax: Axes, bins: _Bins) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if bins.zero_apart:  # Its bar is as wide as the others, so the tick for 0 moves under it.
        end = bins.start + bins.width * bins.count
        ticks = [tick for tick in ax.get_xticks() if 0 < tick <= end]
        ax.set_xticks([bins.centres[0], *ticks], [f"{tick:.0f}" for tick in (0, *ticks)])
