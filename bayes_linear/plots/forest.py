"""A meta-analysis: the studies, their pooled effect, and what a new study's true effect may be."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayes_linear.errors import InputError
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.families.noise import LocationScale
from bayes_linear.plots import canvas, intervals
from bayes_linear.plots.figures import INK, ORANGE
from bayes_linear.posterior.diagnose.diagnostics import tails
from bayes_linear.posterior.effects.coefficients import as_ratios, estimates
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import training_rows
from bayes_linear.posterior.validate.loo_groups import Levels, parts_by_group

_PURPOSE = "The forest plot"


def forest(
    fitted: FittedModel, given: canvas.Given, *, interval: float = 0.9, exponentiate: bool = False
) -> Figure:
    """A study's square has the area of its precision. With moderators, the last lines average."""
    ends, ratios, family = tails(interval), as_ratios(fitted, exponentiate), fitted.problem.family
    if not fitted.design.spec.errors or not isinstance(family, LocationScale):
        raise InputError(
            'The forest plot is for estimates with their standard errors, as in bl.linear("effect '
            '~ 1 + (1 | study)", rows, sigma="se"). Use "coefficients" or "caterpillar".'
        )
    if (count := (rows := training_rows(fitted.problem, _PURPOSE)).n) > intervals.MOST_LINES:
        raise InputError(
            f'{intervals.MOST_LINES} studies fit in a plot, not {count:,}. Use "caterpillar".'
        )
    block = rows.load(_PURPOSE)
    at, share = fitted.at(block), block.weights / block.weights.sum()
    _, se, noise = family.location_scale(at.eta, **at.given)
    shape = {name: np.median(fitted.scales[name]) for name in noise.parameters}
    studies = block.y[:, None] + se * noise.quantile(np.array([0.5, *ends]), **shape)
    studies = np.exp(studies) if ratios else studies

    def regrouped(word: str) -> Any:
        return fitted.at(block.regrouped([word] * len(block.latent))).eta

    last = {"Pooled": share @ regrouped("exclude")}
    if varying := bool(fitted.problem.grouped):
        last["A new study"] = regrouped("new").ravel()
    summaries = np.vstack([estimates(x[None], ends, ratios=ratios) for x in last.values()])
    summaries[:, 0] = summaries[0, 0]

    frame, ax = intervals.frame_for(given, [*_labels(fitted, block), *last])
    precision = block.precision / block.precision.max()
    legend: canvas.Legend = {
        "as reported": intervals.draw(ax, studies, None, INK, marker="s", s=8 + 80 * precision)
    }
    if varying:
        own, lines = estimates(at.eta, ends, ratios=ratios), np.arange(count) + 0.3
        legend["partly pooled"] = intervals.draw(ax, own, lines, s=10, gid="shrunk")
        intervals.draw(ax, summaries[1:], [count + 1], ORANGE, marker="|", s=60, gid="new")
    middle, low, high = summaries[0]
    corners = count + np.array([0, 0.35, 0, -0.35])
    ax.fill([low, middle, high, middle], corners, color=ORANGE, lw=0, zorder=3, gid="pooled")
    ax.axhline(count - 0.45, color=INK, lw=0.6)
    name = fitted.design.response
    figures = np.vstack([studies, summaries])
    intervals.complete(
        ax, figures, f"exp({name})" if ratios else name, float(ratios), ratios=ratios
    )
    notes = [
        f"{100 * interval:g}% intervals.",
        "A new study's is for its true effect, before any sampling error." * varying,
        "The last lines are averaged over these studies' moderators."
        * bool(fitted.design.variables),
    ]
    return canvas.finish(frame, legend if varying else None, *notes)


def _labels(fitted: FittedModel, block: Block) -> list[str]:
    """By the group that has most levels, or else by the rows' index."""
    each = [Levels.of(fitted, name) for name in parts_by_group(fitted)]
    if not each:
        return [str(label) for label in block.index]
    grouping, codes = max(each, key=lambda levels: len(levels.grouping.levels))
    labels = [grouping.labels[code] for code in codes]
    return [x if isinstance(x, str) else f"{grouping.name} {x}" for x in labels]
