"""The effects of a group's levels."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_linear.model.properties import is_least_squares
from bayes_linear.plots import canvas
from bayes_linear.plots.figures import BLUE, GREY, ORANGE
from bayes_linear.posterior.diagnose.diagnostics import tails
from bayes_linear.posterior.effects import coefficients
from bayes_linear.posterior.effects.groups import group_names, places_of, unpooled
from bayes_linear.posterior.fitted import FittedModel

_MOST_NAMED, _MOST_LEVELS, _MOST_PANELS = 40, 200, 4


def caterpillar(
    fitted: FittedModel, given: canvas.Given, *, group: str | None = None, interval: float = 0.9
) -> Figure:
    """Each level's effects with their intervals, in the order of the first."""
    ends, columns = tails(interval), _columns(fitted, group)
    frame, axes, levels, note = _panels(fitted, given, columns, _MOST_LEVELS)
    thin, places = len(levels) > _MOST_NAMED, np.arange(len(levels))
    for ax, (k, j) in zip(axes, columns, strict=False):
        draws = fitted.effects[k][levels, j]
        low, high = np.quantile(draws, ends, axis=1)
        legend: canvas.Legend = {
            "mean": ax.scatter(
                draws.mean(axis=1), places, 4 if thin else 18, BLUE, zorder=3, gid="means"
            ),
            f"{100 * interval:g}% interval": ax.hlines(places, low, high, BLUE, lw=1.1, alpha=0.5),
        }
    return canvas.finish(frame, legend, note)


def shrinkage(fitted: FittedModel, given: canvas.Given, *, group: str | None = None) -> Figure:
    """From what each level's own rows say to its posterior mean."""
    columns = _columns(fitted, group)
    own = {k: unpooled(fitted, k) for k in dict(columns)}
    frame, axes, levels, note = _panels(fitted, given, columns, _MOST_NAMED)
    places = np.arange(len(levels))
    for ax, (k, j) in zip(axes, columns, strict=False):
        alone, pooled = own[k][levels, j], fitted.effects[k][levels, j].mean(axis=1)
        ax.hlines(places, alone, pooled, GREY, lw=1)
        legend: canvas.Legend = {
            "its own rows alone": ax.scatter(
                alone, places, 24, "white", edgecolors=ORANGE, zorder=3, gid="alone"
            ),
            "partly pooled": ax.scatter(pooled, places, 18, BLUE, zorder=4, gid="pooled"),
        }
    rough = "" if is_least_squares(fitted.problem) else "The unpooled values are approximate."
    few = "A level with too few rows has no value of its own." * any(
        np.isnan(x[levels]).any() for x in own.values()
    )
    return canvas.finish(frame, legend, note, rough, few)


def _columns(fitted: FittedModel, group: str | None) -> list[tuple[int, int]]:
    """Each term's place, and each of its columns'."""
    problem = fitted.problem
    places = places_of(problem, next(iter(group_names(problem)), None) if group is None else group)
    return [(k, j) for k in places for j in range(problem.latent[k].shape[1])]


def _panels(
    fitted: FittedModel, given: canvas.Given, every: list[tuple[int, int]], most: int
) -> tuple[canvas.Frame, list[Axes], Any, str]:
    """A panel for each term, and the levels to show in it, from the bottom up."""
    terms, k = fitted.problem.latent, every[0][0]
    grouping = fitted.design.latent[terms[k].part]
    order = np.argsort(fitted.effects[k][:, 0].mean(axis=1))
    levels = order[np.linspace(0, len(order) - 1, min(most, len(order))).round().astype(int)]
    columns, named = every[:_MOST_PANELS], len(levels) <= _MOST_NAMED
    height = 1.6 + 0.19 * max(len(levels), 6) if named else 5.2
    count, labels = len(columns), coefficients.labels(fitted)
    frame, axes = canvas.panels(given, count, count, max(1.4 + 2.3 * count, 5.4), height)
    units = f" ({fitted.problem.family.units})" if fitted.problem.family.units else ""
    for ax, (k, j) in zip(axes, columns, strict=True):
        ax.axvline(0, color=GREY, lw=0.8, zorder=1)
        name = terms[k].prefix + terms[k].columns[j]
        canvas.small(ax).set_title(canvas.label(labels.get(name, name), 24), fontsize=10)
        ax.set_xlabel(f"group effect{units}", fontsize=9)
        ax.tick_params(axis="y", length=0)
    names = [canvas.label(grouping.labels[j], 20, 1) for j in levels] if named else []
    axes[0].set_yticks(range(len(names)), names)
    for ax in axes[1:]:
        ax.sharey(axes[0])
        ax.tick_params(labelleft=False)
    axes[0].set_ylabel(canvas.label(grouping.name, 30))
    notes = [
        f"{len(levels)} of {len(order):,} levels, evenly spaced in rank."
        * (len(levels) < len(order)),
        f"The first {len(columns)} of {len(every)} terms." * (columns != every),
    ]
    return frame, axes, levels, " ".join(filter(None, notes))
