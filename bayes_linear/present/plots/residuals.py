"""What the model leaves unexplained."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy import stats

from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.analysis.subsets import thinned
from bayes_linear.arrays import Array
from bayes_linear.design.rows import Block
from bayes_linear.figures import BLUE, GREY, ORANGE, Figure
from bayes_linear.present.plots import canvas, choose
from bayes_linear.present.plots.curve import place, scatter

_MOST_POINTS, _MOST_BINNED = 4000, 20_000


def residuals(fitted: FittedModel, *, variable: str | None = None) -> Figure:
    """Residuals against the fitted values or a predictor; for a logistic model, their averages."""
    logistic = fitted.kind == "proportion"
    if variable is not None:
        choose.position(variable, list(fitted.design.variables), "variable")
    most = _MOST_BINNED if logistic else _MOST_POINTS
    sample = choose.Sample.of(fitted, most, "The residual plot")
    block, few = sample.block, thinned(fitted, 1000)
    mean, w = choose.means(few, block), block.observations
    errors, label = block.observed - mean, "observed − fitted"
    if fitted.kind == "count":  # whose spread grows with their mean
        variances = [few.at(part).variance().mean(axis=1) for part in block.split(few.piece)]
        errors, label = errors / np.sqrt(np.concatenate(variances)), f"({label}) / sd"
    figure, ax = canvas.single()
    ax.axhline(0, color=GREY, lw=0.8)
    levels: list[Any] = []
    if variable is None and not np.ptp(mean):
        x = sample.positions.astype(float)
        ax.set_xlabel("rows, in order")
    elif variable is None:
        x, name = mean, choose.response(fitted)
        ax.set_xlabel(canvas.label(f"fitted {'probability of ' * logistic}{name}"))
    else:
        x, levels = place(ax, fitted, variable, sample.frame()[variable])
    group = x.round().astype(int) if levels else _bins(x, w, 40 if logistic else 12)
    group = np.unique(group, return_inverse=True)[1]
    total = np.bincount(group, block.observations)
    centre, average = (np.bincount(group, w * v) / total for v in (x, errors))
    if logistic:
        legend = _binned(ax, block, mean, group, centre, average)
    else:
        legend = {"row": scatter(ax, x, errors)}
        if len(total) > 1:
            style = "o" if levels else "o-"
            (legend["average"],) = ax.plot(centre, average, style, color=ORANGE, ms=4)
        ax.set_ylabel(label)
    return canvas.finish(figure, legend, sample.note)


def _bins(x: Array, weights: Array, most: int) -> NDArray[np.intp]:
    """Groups of about equal weight. Equal values stay together."""
    count = int(np.clip(np.sqrt(weights.sum()) / 2, 1, most))
    shares = np.arange(1, count) / count
    return np.searchsorted(np.quantile(x, shares, weights=weights, method="inverted_cdf"), x)


def _binned(
    ax: Axes, block: Block, p: Array, group: NDArray[np.intp], centre: Array, average: Array
) -> canvas.Legend:
    """Gelman and Hill's binned residuals, with binomial limits that hold near 0 and 1 too."""
    total = np.bincount(group, block.observations)
    expected = np.clip(np.bincount(group, block.observations * p) / total, 1e-12, 1 - 1e-12)
    trials = np.maximum(total.round(), 1)
    low, high = stats.binom.ppf([[0.025], [0.975]], trials, expected) / trials - expected
    outside = (average < low - 1e-9) | (average > high + 1e-9)
    legend: canvas.Legend = {
        "95% expected here": ax.vlines(centre, low, high, color=BLUE, alpha=0.25, lw=5),
        "average in a bin": ax.scatter(centre, average, 16, BLUE, zorder=3, gid="bins"),
    }
    if outside.any():
        points = centre[outside], average[outside]
        legend["outside"] = ax.scatter(*points, 22, ORANGE, marker="D", zorder=4, gid="outside")
    ax.set_ylabel("observed − fitted share of events")
    return legend
