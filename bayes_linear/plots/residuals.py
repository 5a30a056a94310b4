"""What the model leaves unexplained."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import special, stats

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.families.base import of_output
from bayes_linear.model.families.noise import LocationScale, additive_noise
from bayes_linear.plots import canvas, choose
from bayes_linear.plots.figures import BLUE, GREY, ORANGE
from bayes_linear.plots.levels import panels
from bayes_linear.plots.rows import JITTERED, place, scatter
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import at_draws, generator, subsample, thinned, training_rows

_MOST_POINTS, _MOST_BINNED = 4000, 20_000


def residuals(fitted: FittedModel, given: canvas.Given, *, variable: str | None = None) -> Figure:
    """Residuals against the fitted values or a predictor; for a logistic model, their averages."""
    logistic = fitted.support.binary
    if variable is not None:
        choose.position(variable, list(fitted.design.variables), "variable")
    most = _MOST_BINNED if logistic or fitted.levels else _MOST_POINTS
    sample = choose.Sample.of(fitted, most, "The residual plot")
    block, few = sample.block, thinned(fitted, 1000)
    w, name = block.observations, choose.meaning(fitted)
    if fitted.levels:
        return _by_level(fitted, given, sample, choose.means(few, block), variable)
    if fitted.support.censored_by:  # whose rows have no difference from a mean
        family = fitted.problem.family
        mean, name = of_output(family, few.mean_eta(block)), family.units or name
        errors, label = _quantile_residuals(few, block, generator(0)), "quantile residual"
    else:
        mean, label = choose.means(few, block), "observed − fitted"
        errors = block.observed - mean
        if not (logistic or additive_noise(fitted.problem.family)):  # so the spread is not constant
            variances = [few.at(part).variance().mean(axis=1) for part in block.split(few.piece)]
            errors, label = errors / np.sqrt(np.concatenate(variances)), f"({label}) / sd"
    frame, ax = canvas.single(given)
    ax.axhline(0, color=GREY, lw=0.8)
    levels: list[Any] = []
    if variable is None and not np.ptp(mean):
        x = sample.positions.astype(float)
        ax.set_xlabel("rows, in order")
    elif variable is None:
        x = mean
        ax.set_xlabel(canvas.label(f"fitted {name}"))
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
        ax.set_xlabel(ax.get_xlabel() + JITTERED * bool(levels))
        if len(total) > 1:
            style = "o" if levels else "o-"
            (legend["average"],) = ax.plot(centre, average, style, color=ORANGE, ms=4)
        ax.set_ylabel(label)
    return canvas.finish(frame, legend, sample.note)


def _by_level(
    fitted: FittedModel,
    given: canvas.Given,
    sample: choose.Sample,
    means: Array,
    variable: str | None,
) -> Figure:
    (frame, axes, some), block, legend = panels(fitted, given), sample.block, dict[str, Any]()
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
    return canvas.finish(frame, legend, axis, some, sample.note)


def qq(fitted: FittedModel, given: canvas.Given) -> Figure:
    """The residuals in order, against those that the model expects."""
    if fitted.levels and not fitted.support.ordered:
        raise InputError('Levels in no order have no quantiles. Use "residuals".')
    training_rows(problem := fitted.problem, "The QQ plot")
    rng, few = generator(0), thinned(fitted, 1000)
    if problem.latent:
        # Effects follow their own rows, so residuals about their means are too small. At any one
        # draw they have the distribution that the model says (Johnson 2007).
        few = at_draws(fitted, np.full(1000, len(fitted.beta) - 1))
    block = subsample(problem, _MOST_POINTS, rng, "The QQ plot")
    quantile: Any
    if isinstance(problem.family, LocationScale) and not block.support.censored_by:
        each = []
        for at in map(few.at, block.split(few.piece)):
            mu, sigma, noise = problem.family.location_scale(at.eta, **at.given)
            each.append(((at.rows.y[:, None] - mu) / sigma).mean(axis=1))
        shape = {name: np.median(few.scales[name]) for name in noise.parameters}
        quantile, name = partial(noise.quantile, **shape), "(observed − fitted) / sigma"
        errors = np.concatenate(each)
    else:
        errors, quantile = _quantile_residuals(few, block, rng), special.ndtri
        name = "quantile residual"
    errors, ranks = np.sort(errors), np.arange(1, len(block) + 1)
    low, x, high = quantile(special.betaincinv(ranks, ranks[::-1], [[0.025], [0.5], [0.975]]))
    frame, ax = canvas.single(given, 5.8, 4.4)
    legend: canvas.Legend = {
        "95% expected here": ax.fill_between(x, low, high, color=BLUE, alpha=0.2, lw=0),
        "row": scatter(ax, x, errors),
    }
    ax.set(xlabel="expected under the model", ylabel=name)
    total = round(problem.moments.weight)
    note = f"A random {len(block):,} of {total:,} rows." * (len(block) < total)
    ends = "Ends that leave the band show tails that the model lacks."
    one = "The residuals are at one draw of the group effects." * bool(problem.latent)
    return canvas.finish(frame, legend, ends, one, note)


def _quantile_residuals(fitted: FittedModel, block: Block, rng: np.random.Generator) -> Array:
    """Where each y ranks among simulated values, as a normal score (Dunn and Smyth 1996).

    Ties are broken at random, and a censored row ties with all that it might have been.
    """
    found = []
    for part in block.split(fitted.piece):
        drawn, y = fitted.at(part).draw(rng), part.y[:, None]
        tied = (drawn == y) | (
            np.sign(drawn - y) == part.support.sides(part.y, **part.known)[:, None]
        )
        rank = ((drawn < y) & ~tied).sum(axis=1) + rng.random(len(y)) * (1 + tied.sum(axis=1))
        found.append(special.ndtri(rank / (drawn.shape[1] + 1)))
    return np.concatenate(found)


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
