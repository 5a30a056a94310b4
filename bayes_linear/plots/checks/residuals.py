"""The residual plot: what the model leaves unexplained, against the fitted value or a predictor.

With μ a row's posterior mean of the expected response, its residual is

    y − μ                  where the noise has one spread;
    (y − μ) / sd(y)        where the spread changes from row to row, as that of a count does;
    a quantile residual    where rows can be censored, and so may have no y to subtract from.

Averages in bins show any trend. A label's residual is only ever −μ or 1 − μ, so for labels the plot
has the averages alone: the binned residuals of Gelman and Hill (2007). Their limits are binomial
quantiles, which hold near 0 and 1 too, where a normal approximation does not.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import special, stats

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.families.base import Family, of_output
from bayes_linear.model.properties import IsWorking
from bayes_linear.plots.drawing.canvas import Canvas, one_panel
from bayes_linear.plots.drawing.figures import BLUE, GREY, ORANGE
from bayes_linear.plots.drawing.marks import draw_outside, draw_rows
from bayes_linear.plots.drawing.text import label
from bayes_linear.plots.selection.parameters import position_of
from bayes_linear.plots.selection.predictors import JITTERED, Placed, place_rows
from bayes_linear.plots.selection.response import fitted_means, level_panels, mean_name
from bayes_linear.plots.selection.rows import MOST_POINTS, RowSample, sample_rows
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import generator, thinned

DRAWS = 1000  # Their mean is off by about a thirtieth of a posterior sd.
_MOST_BINNED_ROWS = 20_000  # more than can be drawn as points, since only their averages are

# The most bins that there is room for.
_BINS_OVER_POINTS = 12
_BINS_ALONE = 40
_BINS_IN_A_PANEL = 15


class _Residuals(NamedTuple):
    values: Array  # (row,)
    name: str
    fitted_values: Array  # (row,)
    fitted_name: str


@dataclass(frozen=True, eq=False)
class _Bins:
    """Rows in bins along the axis."""

    places: NDArray[np.intp]  # each row's bin. No bin is empty
    weights: Array  # how many observations each row stands for

    @property
    def totals(self) -> Array:
        return np.bincount(self.places, self.weights)

    def average(self, values: Array) -> Array:
        return np.bincount(self.places, self.weights * values) / self.totals

    def quantile(self, values: Array, q: float) -> Array:
        bins = (self.places == k for k in range(len(self.totals)))
        how: Any = {"q": q, "method": "inverted_cdf"}
        return np.array([np.quantile(values[x], weights=self.weights[x], **how) for x in bins])


def residuals(fitted: FittedModel, ax: Axes | None, *, variable: str | None = None) -> Figure:
    """Against the predictor `variable`, or by default against the fitted values."""
    if variable is not None:
        position_of(variable, list(fitted.design.variables), "variable")
    most = _MOST_BINNED_ROWS if fitted.probability else MOST_POINTS
    sample = sample_rows(fitted, most, "The residual plot")
    fitted = thinned(fitted, DRAWS)
    if fitted.levels:
        return _of_levels(fitted, ax, sample, variable)

    residual = _residuals(fitted, sample.block)
    canvas = one_panel(ax)
    ax = canvas.ax
    ax.axhline(0, color=GREY, lw=0.8)
    if variable is not None:
        placed = place_rows(ax, fitted.design, variable, sample.frame[variable])
    elif np.ptp(residual.fitted_values):
        placed = Placed(residual.fitted_values, [])
        ax.set_xlabel(label(f"fitted {residual.fitted_name}"))
    else:  # Every row has the same fitted value.
        placed = Placed(sample.positions.astype(float), [])
        ax.set_xlabel("rows, in order")

    if fitted.probability:
        bins = _bin_rows(placed, sample.block.observations, _BINS_ALONE)
        _draw_binned(canvas, ax, bins, placed.x, residual.fitted_values, residual.values)
        ax.set_ylabel("observed − fitted share of events")
    else:
        bins = _bin_rows(placed, sample.block.observations, _BINS_OVER_POINTS)
        _draw_points(canvas, bins, placed, residual.values, fitted.problem.family)
        ax.set_ylabel(residual.name)
    return canvas.finish(sample.note)


def _of_levels(
    fitted: FittedModel, ax: Axes | None, sample: RowSample, variable: str | None
) -> Figure:
    """Binned residuals for each level, as if it were the event."""
    block = sample.block
    canvas = level_panels(fitted, ax)
    probabilities = fitted_means(fitted, block)  # (level, row)
    for code, panel in enumerate(canvas.panels):
        p = probabilities[code]
        if variable is None:
            placed = Placed(p, [])
        else:
            placed = place_rows(panel, fitted.design, variable, sample.frame[variable])
        panel.axhline(0, color=GREY, lw=0.8)
        bins = _bin_rows(placed, block.observations, _BINS_IN_A_PANEL)
        _draw_binned(canvas, panel, bins, placed.x, p, np.where(block.y == code, 1 - p, -p))
    canvas.note(sample.note)
    against = ", by its probability" if variable is None else ""
    return canvas.finish(f"Observed less fitted share of each level{against}.")


def _residuals(fitted: FittedModel, block: Block) -> _Residuals:
    family = fitted.problem.family
    if fitted.support.censored_by:
        values = quantile_residuals(fitted, block, generator(0))
        eta = of_output(family, fitted.mean_eta(block))
        return _Residuals(values, "quantile residual", eta, family.units or mean_name(fitted))
    mu = fitted_means(fitted, block)
    differences = block.observed - mu
    if fitted.probability or family.noise_parameter:
        return _Residuals(differences, "observed − fitted", mu, mean_name(fitted))
    variances = [fitted.at(piece).variance().mean(axis=1) for piece in block.split(fitted.piece)]
    sd = np.sqrt(np.concatenate(variances))
    sd[sd == 0] = np.inf  # A count is certain where its curve is 0.
    return _Residuals(differences / sd, "(observed − fitted) / sd", mu, mean_name(fitted))


def quantile_residuals(fitted: FittedModel, block: Block, rng: np.random.Generator) -> Array:
    """(row,): where each y ranks among simulated values, as a normal score (Dunn and Smyth 1996).

    They are standard normal if the model is right. Ties are broken at random, and a censored row
    ties with all the values that it might have had.
    """
    pieces = []
    for piece in block.split(fitted.piece):
        simulated = fitted.at(piece).draw(rng)  # (row, draw)
        y = piece.y[:, None]
        low, high = (end[:, None] for end in piece.support.ends(piece.y, **piece.known))
        tied = (low <= simulated) & (simulated <= high)
        below = (simulated < y) & ~tied
        # y itself is one more value, so the rank is uniform between 0 and the number of draws + 1.
        rank = below.sum(axis=1) + rng.random(len(y)) * (1 + tied.sum(axis=1))
        pieces.append(special.ndtri(rank / (simulated.shape[1] + 1)))
    return np.concatenate(pieces)


def _bin_rows(placed: Placed, weights: Array, most: int) -> _Bins:
    """A bin for each level, or else bins of about equal weight. Equal values stay together.

    n observations get √n / 2 bins, a rule of thumb by which both the bins and their sizes grow.
    """
    x = placed.x
    if placed.levels:
        places = x.round().astype(int)
    else:
        count = int(np.clip(np.sqrt(weights.sum()) / 2, 1, most))
        shares = np.arange(1, count) / count
        edges = np.quantile(x, shares, weights=weights, method="inverted_cdf")
        places = np.searchsorted(edges, x)
    _, renumbered = np.unique(places, return_inverse=True)
    return _Bins(renumbered, weights)


def _draw_points(
    canvas: Canvas, bins: _Bins, placed: Placed, values: Array, family: Family
) -> None:
    ax = canvas.ax
    canvas.legend["row"] = draw_rows(ax, placed.x, values)
    if placed.levels:
        ax.set_xlabel(ax.get_xlabel() + JITTERED)
    if len(bins.totals) > 1:
        form = "o" if placed.levels else "o-"
        centres = bins.average(placed.x)
        name, heights = "average", bins.average(values)
        if isinstance(family, IsWorking):
            name, heights = family.estimand, bins.quantile(values, family.share_below)
        (canvas.legend[name],) = ax.plot(centres, heights, form, color=ORANGE, ms=4, gid="bins")


def _draw_binned(
    canvas: Canvas, panel: Axes, bins: _Bins, x: Array, p: Array, values: Array
) -> None:
    """Each bin's average residual, within the limits that chance gives if the rows' p are right."""
    centres = bins.average(x)
    averages = bins.average(values)
    expected = np.clip(bins.average(p), 1e-12, 1 - 1e-12)
    trials = np.maximum(bins.totals.round(), 1)
    lower, upper = stats.binom.ppf([[0.025], [0.975]], trials, expected) / trials - expected
    rounding = 1e-9  # A share is often exactly at its limit, and that is inside.
    outside = (averages < lower - rounding) | (averages > upper + rounding)

    bars = panel.vlines(centres, lower, upper, color=BLUE, alpha=0.25, lw=5, gid="band")
    dots = panel.scatter(centres, averages, 16, BLUE, zorder=3, gid="bins")
    canvas.legend.update({"95% expected here": bars, "average in a bin": dots})
    if outside.any():
        canvas.legend["outside"] = draw_outside(panel, centres[outside], averages[outside])
