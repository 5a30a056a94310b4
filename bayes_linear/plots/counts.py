"""How often each count occurs, against how often the model expects it."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayes_linear.errors import InputError
from bayes_linear.plots import canvas, choose
from bayes_linear.plots.figures import BLUE, INK, ORANGE, SKY
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.validate.criticism import CHECKED_ROWS, replicated

_MOST_BINS = 40


def rootogram(fitted: FittedModel, given: canvas.Given) -> Figure:
    """Frequencies on a square-root scale, on which rare counts show as well as common ones."""
    if not fitted.support.discrete or fitted.design.labels:
        raise InputError('The rootogram is for counts. Use "predictive".')
    simulated, rows, _, note = replicated(fitted, CHECKED_ROWS, 500, "The rootogram")
    observed = rows.y
    low, high = np.quantile(np.append(simulated[:20], observed), [0.001, 0.995], method="nearest")
    low = 0 if low < high / 4 else low
    width = int((high - low) // _MOST_BINS) + 1
    alone = width > 1 and low == 0  # 0 has a bar of its own, as wide as the others
    low -= alone * (width - 1)
    at = np.arange(low, high + 1, width)

    def frequencies(y: np.ndarray) -> np.ndarray:
        places = np.clip((y - low) // width, 0, len(at) - 1).astype(int)
        return np.bincount(places, minlength=len(at))

    seen, expected = frequencies(observed), np.array([frequencies(y) for y in simulated])
    least, most = np.quantile(expected, [0.05, 0.95], axis=0, method="nearest")
    outside, x = (seen < least) | (seen > most), at + (width - 1) / 2
    frame, ax = canvas.single(given)
    band = ax.bar(x, most - least, 0.8 * width, least, color=SKY, alpha=0.6, gid="band")
    legend: canvas.Legend = {
        "90% of simulated data sets": band[0],
        "expected": ax.hlines(expected.mean(axis=0), x - 0.4 * width, x + 0.4 * width, BLUE),
        "observed": ax.scatter(x, seen, 16, INK, zorder=3, clip_on=False, gid="observed"),
    }
    if outside.any():
        points = x[outside], seen[outside]
        legend["outside"] = ax.scatter(*points, 22, ORANGE, marker="D", zorder=4, clip_on=False)
    ax.set_yscale("function", functions=(lambda y: np.sqrt(np.maximum(y, 0)), np.square))
    top = 1.1 * max(most.max(), seen.max())
    ticks = np.square(MaxNLocator(6, integer=True).tick_values(0, np.sqrt(top)))
    ax.set(yticks=ticks, ylim=(0, top), ylabel="rows (square-root scale)")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if alone:
        marks = [t for t in ax.get_xticks() if 0 < t <= at[-1] + width]
        ax.set_xticks([x[0], *marks], [f"{t:.0f}" for t in (0, *marks)])
    ax.set_xlabel(canvas.label(choose.response(fitted)))
    bins = f"Counts {'above 0 ' * bool(alone)}are in bins of {width:,}." if width > 1 else ""
    return canvas.finish(frame, legend, bins, "Each end holds all that lies beyond it.", note)
