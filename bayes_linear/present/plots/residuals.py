"""What the model leaves unexplained."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy import special, stats

from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.analysis.subsets import at_draws, generator, subsample, thinned, training_rows
from bayes_linear.arrays import Array
from bayes_linear.design.rows import Block
from bayes_linear.errors import InputError
from bayes_linear.figures import BLUE, GREY, ORANGE, Figure
from bayes_linear.present.plots import canvas, choose
from bayes_linear.present.plots.curve import place, scatter
from bayes_linear.present.plots.levels import panels

_MOST_POINTS, _MOST_BINNED = 4000, 20_000


def residuals(fitted: FittedModel, *, variable: str | None = None) -> Figure:
    """Residuals against the fitted values or a predictor; for a logistic model, their averages."""
    logistic = fitted.kind == "proportion"
    if variable is not None:
        choose.position(variable, list(fitted.design.variables), "variable")
    most = _MOST_BINNED if logistic or fitted.levels else _MOST_POINTS
    sample = choose.Sample.of(fitted, most, "The residual plot")
    block, few = sample.block, thinned(fitted, 1000)
    mean, w = choose.means(few, block), block.observations
    if fitted.levels:
        return _by_level(fitted, sample, mean, variable)
    errors, label = block.observed - mean, "observed − fitted"
    if fitted.kind == "count" or fitted.problem.family.several:  # whose spread is not constant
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


def _by_level(
    fitted: FittedModel, sample: choose.Sample, means: Array, variable: str | None
) -> Figure:
    (figure, axes, some), block, legend = panels(fitted), sample.block, dict[str, Any]()
    for k, (ax, p) in enumerate(zip(axes, means, strict=False)):
        x, levels = place(ax, fitted, variable, sample.frame()[variable]) if variable else (p, [])
        group = x.round().astype(int) if levels else _bins(x, block.weights, 15)
        group = np.unique(group, return_inverse=True)[1]
        total = np.bincount(group, block.weights)
        centre, average = (
            np.bincount(group, block.weights * v) / total for v in (x, (block.y == k) - p)
        )
        ax.axhline(0, color=GREY, lw=0.8)
        legend |= _binned(ax, block, p, group, centre, average)
        ax.set_ylabel("")
    axis = f"Observed less fitted share of each level{', by its probability' * (not variable)}."
    return canvas.finish(figure, legend, axis, some, sample.note)


def qq(fitted: FittedModel) -> Figure:
    """The residuals in order, against those that the model expects."""
    if fitted.kind == "nominal":
        raise InputError('Levels in no order have no quantiles. Use "residuals".')
    training_rows(problem := fitted.problem, "The QQ plot")
    rng, few = generator(0), thinned(fitted, 1000)
    if problem.latent:
        # Effects follow their own rows, so residuals about their means are too small. At any one
        # draw they have the distribution that the model says (Johnson 2007).
        few = at_draws(fitted, np.full(1000, len(fitted.beta) - 1))
    block = subsample(problem, _MOST_POINTS, rng, "The QQ plot")
    found, quantile, name = [], special.ndtri, "quantile residual"
    for part in block.split(few.piece):
        at, y = few.at(part), part.y[:, None]
        if problem.family.location_scale:
            mu, sigma, noise = problem.family.location_scale(at.eta, **at.given)
            shape = {name: np.median(few.scales[name]) for name in noise.parameters}
            quantile, name = partial(noise.quantile, **shape), "(observed − fitted) / sigma"
            found.append(((y - mu) / sigma).mean(axis=1))
        else:  # where y ranks among simulated values, with ties broken at random
            drawn = at.draw(rng)
            rank = (drawn < y).sum(axis=1) + rng.random(len(y)) * (1 + (drawn == y).sum(axis=1))
            found.append(special.ndtri(rank / (drawn.shape[1] + 1)))
    errors, ranks = np.sort(np.concatenate(found)), np.arange(1, len(block) + 1)
    low, x, high = quantile(special.betaincinv(ranks, ranks[::-1], [[0.025], [0.5], [0.975]]))
    figure, ax = canvas.single(5.8, 4.4)
    legend: canvas.Legend = {
        "95% expected here": ax.fill_between(x, low, high, color=BLUE, alpha=0.2, lw=0),
        "row": scatter(ax, x, errors),
    }
    ax.set(xlabel="expected under the model", ylabel=name)
    total = round(problem.moments.weight)
    note = f"A random {len(block):,} of {total:,} rows." * (len(block) < total)
    ends = "Ends that leave the band show tails that the model lacks."
    one = "The residuals are at one draw of the group effects." * bool(problem.latent)
    return canvas.finish(figure, legend, ends, one, note)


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
