"""The effects of a group's levels: the caterpillar plot and the shrinkage plot.

Both have a panel for each of the group's effects, such as its intercept and its slope, and a line
for each level. The levels are in the order of their first effect's posterior mean, from the bottom.
"""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from bayes_linear.model.properties import is_least_squares
from bayes_linear.plots.drawing.axes import small
from bayes_linear.plots.drawing.canvas import Canvas, several_panels
from bayes_linear.plots.drawing.figures import BLUE, GREY, ORANGE
from bayes_linear.plots.drawing.text import label, percent
from bayes_linear.posterior.effects import coefficients
from bayes_linear.posterior.effects.groups import group_names, places_of, unpooled
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.intervals import tails

# What there is room for.
_MOST_NAMED_LEVELS = 40
_MOST_LEVELS = 200
_MOST_PANELS = 4


class _Effect(NamedTuple):
    """One panel's effect. Its draws are `fitted.effects[term][level, column]`."""

    term: int
    column: int


def caterpillar(
    fitted: FittedModel, ax: Axes | None, *, group: str | None = None, interval: float = 0.9
) -> Figure:
    """Each level's posterior mean effect, with its interval."""
    ends = tails(interval)
    effects = _effects_of(fitted, group)
    canvas, levels = _level_lines(fitted, ax, effects, _MOST_LEVELS)
    heights = np.arange(len(levels))
    size = 18 if len(levels) <= _MOST_NAMED_LEVELS else 4
    for panel, (term, column) in zip(canvas.panels, effects, strict=False):
        draws = fitted.effects[term][levels, column]
        lower, upper = np.quantile(draws, ends, axis=1)
        means = panel.scatter(draws.mean(axis=1), heights, size, BLUE, zorder=3, gid="means")
        bars = panel.hlines(heights, lower, upper, BLUE, lw=1.1, alpha=0.5, gid="intervals")
        canvas.legend.update({"mean": means, f"{percent(interval)} interval": bars})
    return canvas.finish()


def shrinkage(fitted: FittedModel, ax: Axes | None, *, group: str | None = None) -> Figure:
    """A line from the effect that each level's own rows point to, to its posterior mean."""
    effects = _effects_of(fitted, group)
    unpooled_effects = {term: unpooled(fitted, term) for term in {term for term, _ in effects}}
    canvas, levels = _level_lines(fitted, ax, effects, _MOST_NAMED_LEVELS)
    heights = np.arange(len(levels))
    if not is_least_squares(fitted.problem):  # Only then is their one Newton step exact.
        canvas.note("The unpooled values are approximate.")
    for panel, (term, column) in zip(canvas.panels, effects, strict=False):
        alone = unpooled_effects[term][levels, column]
        pooled = fitted.effects[term][levels, column].mean(axis=1)
        panel.hlines(heights, alone, pooled, GREY, lw=1)
        rings = panel.scatter(alone, heights, 24, "white", edgecolors=ORANGE, zorder=3, gid="alone")
        dots = panel.scatter(pooled, heights, 18, BLUE, zorder=4, gid="pooled")
        canvas.legend.update({"its own rows alone": rings, "partly pooled": dots})
        if np.isnan(alone).any():
            canvas.note("A level with too few rows has no value of its own.")
    return canvas.finish()


def _effects_of(fitted: FittedModel, group: str | None) -> list[_Effect]:
    """All the effects of that group, or by default of the first."""
    problem = fitted.problem
    if group is None:
        group = next(iter(group_names(problem)), None)
    return [
        _Effect(term, column)
        for term in places_of(problem, group)
        for column in range(len(problem.latent[term].columns))
    ]


def _level_lines(
    fitted: FittedModel, ax: Axes | None, effects: list[_Effect], most_levels: int
) -> tuple[Canvas, NDArray[np.intp]]:
    """Labelled panels for the first few effects, and the levels to show in them from the bottom."""
    first_term = effects[0].term
    order = np.argsort(fitted.effects[first_term][:, 0].mean(axis=1))
    ranks = np.linspace(0, len(order) - 1, min(most_levels, len(order)))
    levels = order[ranks.round().astype(int)]
    named = len(levels) <= _MOST_NAMED_LEVELS

    count = min(len(effects), _MOST_PANELS)
    width = max(1.4 + 2.3 * count, 5.4)
    height = 1.6 + 0.19 * max(len(levels), 6) if named else 5.2
    canvas = several_panels(ax, count, count, width, height)
    for panel, effect in zip(canvas.panels, effects, strict=False):
        _label_panel(fitted, panel, effect)

    encoder = fitted.design.latent[fitted.problem.latent[first_term].part]
    names = [label(encoder.labels[j], width=20, lines=1) for j in levels] if named else []
    canvas.ax.set_yticks(range(len(names)), names)
    canvas.ax.set_ylabel(label(encoder.name, 30))
    for panel in canvas.panels[1:]:
        panel.sharey(canvas.ax)
        panel.tick_params(labelleft=False)

    if len(levels) < len(order):
        canvas.note(f"{len(levels)} of {len(order):,} levels, evenly spaced in rank.")
    if count < len(effects):
        canvas.note(f"The first {count} of {len(effects)} terms.")
    return canvas, levels


def _label_panel(fitted: FittedModel, panel: Axes, effect: _Effect) -> None:
    term = fitted.problem.latent[effect.term]
    name = term.prefix + term.columns[effect.column]
    units = fitted.problem.family.units
    panel.axvline(0, color=GREY, lw=0.8, zorder=1)
    small(panel)
    panel.set_title(label(coefficients.labels(fitted).get(name, name), 24), fontsize=10)
    panel.set_xlabel(f"group effect ({units})" if units else "group effect", fontsize=9)
    panel.tick_params(axis="y", length=0)
