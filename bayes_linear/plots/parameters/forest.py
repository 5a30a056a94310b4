"""The forest plot of a meta-analysis.

Study i reports an estimate yᵢ with a standard error sᵢ. Its true effect is θᵢ = xᵢᵀβ + bᵢ, where xᵢ
holds any moderators and bᵢ is its group effect. From the top down, the plot shows:

- each study as reported: yᵢ + sᵢ times the noise's quantiles, with a square that grows with 1/sᵢ²;
- just below that, the posterior of θᵢ, which is pulled towards the other studies;
- a diamond for the pooled effect, which is xᵢᵀβ averaged over the studies;
- the true effect of a new study, xᵢᵀβ + b, with b drawn from the population and i at random.

A model with no group has one common effect, so it has neither θᵢ nor a new study.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.families.noise import LocationScale
from bayes_linear.plots.drawing.figures import INK, ORANGE
from bayes_linear.plots.drawing.intervals import (
    MOST_LINES,
    annotate_lines,
    draw_intervals,
    labelled_lines,
)
from bayes_linear.plots.drawing.text import percent
from bayes_linear.posterior.effects.coefficients import as_ratios, estimates
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.intervals import tails
from bayes_linear.posterior.subsets import training_rows
from bayes_linear.posterior.validate.loo_groups import Levels, groups_of


def forest(
    fitted: FittedModel, ax: Axes | None, *, interval: float = 0.9, exponentiate: bool = False
) -> Figure:
    """With `exponentiate` the estimates are taken for logarithms, and drawn as ratios."""
    ends = tails(interval)
    ratios = as_ratios(fitted, exponentiate)
    studies = _studies(fitted)
    count = len(studies)
    effects_vary = bool(fitted.problem.grouped)

    reported = _as_reported(fitted, studies, ends)
    if ratios:
        reported = np.exp(reported)
    pooled_draws = np.average(_true_effects(fitted, studies, "exclude"), 0, studies.weights)
    pooled = estimates(pooled_draws[None], ends, ratios=ratios)

    last_labels = ["Pooled", "A new study"] if effects_vary else ["Pooled"]
    canvas = labelled_lines(ax, _study_labels(fitted, studies) + last_labels)
    ax = canvas.ax
    areas = 8 + 80 * studies.precision / studies.precision.max()
    squares = draw_intervals(ax, reported, colour=INK, marker="s", s=areas)
    printed = [reported, pooled]
    if effects_vary:
        shrunk = estimates(fitted.at(studies).eta, ends, ratios=ratios)
        dots = draw_intervals(ax, shrunk, np.arange(count) + 0.3, s=10, gid="shrunk")
        canvas.legend.update({"as reported": squares, "partly pooled": dots})
        new = estimates(_true_effects(fitted, studies, "new").reshape(1, -1), ends, ratios=ratios)
        new[0, 0] = pooled[0, 0]  # The two have one centre, but for the noise of simulation.
        draw_intervals(ax, new, [count + 1], ORANGE, marker="|", s=60, gid="new")
        printed.append(new)
        canvas.note("A new study's is for its true effect, before any sampling error.")
    _draw_diamond(ax, pooled[0], height=count)
    ax.axhline(count - 0.45, color=INK, lw=0.6)

    name = f"exp({fitted.design.response})" if ratios else fitted.design.response
    annotate_lines(ax, np.vstack(printed), name, null=1.0 if ratios else 0.0, ratios=ratios)
    if fitted.design.variables:
        canvas.note("The last lines are averaged over these studies' moderators.")
    return canvas.finish(f"{percent(interval)} intervals.")


def _studies(fitted: FittedModel) -> Block:
    """All the rows, if they are those of a meta-analysis and there is room for them."""
    if not fitted.design.spec.errors or not isinstance(fitted.problem.family, LocationScale):
        raise InputError(
            'The forest plot is for estimates with their standard errors, as in bl.linear("effect '
            '~ 1 + (1 | study)", rows, sigma="se"). Use "coefficients" or "caterpillar".'
        )
    rows = training_rows(fitted.problem, "The forest plot")
    if rows.n > MOST_LINES:
        raise InputError(f'{MOST_LINES} studies fit in a plot, not {rows.n:,}. Use "caterpillar".')
    return rows.load("The forest plot")


def _as_reported(fitted: FittedModel, studies: Block, ends: list[float]) -> Array:
    """(study, 3): each estimate and its own interval. Any shape of the noise is at its median."""
    family = fitted.problem.family
    assert isinstance(family, LocationScale)
    at = fitted.at(studies)
    _, standard_errors, noise = family.location_scale(at.eta, **at.given)
    shape = {name: np.median(fitted.scales[name]) for name in noise.parameters}
    return studies.y[:, None] + standard_errors * noise.quantile(np.array([0.5, *ends]), **shape)


def _true_effects(fitted: FittedModel, studies: Block, groups: str) -> Array:
    """(study, draw) of xᵀβ + b, where b is 0 if `groups` is "exclude", and drawn if it is "new"."""
    return fitted.at(studies.regrouped([groups] * len(studies.latent))).eta


def _draw_diamond(ax: Axes, estimate: Array, height: int) -> None:
    centre, lower, upper = estimate
    y = height + np.array([0, 0.35, 0, -0.35])
    ax.fill([lower, centre, upper, centre], y, color=ORANGE, lw=0, zorder=3, gid="pooled")


def _study_labels(fitted: FittedModel, studies: Block) -> list[str]:
    """Each row's level of the group that has the most levels, or else its index."""
    groups = [Levels.of(fitted, name) for name in groups_of(fitted)]
    if not groups:
        return [str(label) for label in studies.index]
    finest = max(groups, key=lambda levels: len(levels.labels))
    labels = finest.labels[finest.codes]
    return [label if isinstance(label, str) else f"{finest.name} {label}" for label in labels]
