"""The observed response against data sets simulated from the posterior, or from the priors alone.

Each simulated data set has the rows' own predictors, one draw of the parameters, and new noise. If
the model is right, the real one looks like any of them. What is compared suits the response:

                  from the posterior                           from the priors
    a number      densities, or distribution functions         distribution functions
    a count       a rootogram                                  distribution functions
    labels        each label's share in groups of rows         each label's share of all rows
    a time        Kaplan-Meier curves                          Kaplan-Meier curves
"""

from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayes_linear.arrays import Array
from bayes_linear.inputs.design import coarse_times
from bayes_linear.model.families.survival.life_table import LifeTable
from bayes_linear.plots.checks.rootogram import rootogram
from bayes_linear.plots.drawing.axes import set_limits, without_heights
from bayes_linear.plots.drawing.canvas import Canvas, one_panel
from bayes_linear.plots.drawing.figures import INK, SKY
from bayes_linear.plots.drawing.marks import draw_density
from bayes_linear.plots.drawing.text import label
from bayes_linear.plots.predictions.survival import draw_count, label_survival_axes, name_of_count
from bayes_linear.plots.selection.response import (
    MOST_LEVELS,
    is_survival,
    level_panels,
    levels_note,
    response_name,
)
from bayes_linear.plots.selection.rows import sample_note
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict.prior import prior_draws
from bayes_linear.posterior.subsets import generator, sample_of_people, thinned, training_rows
from bayes_linear.posterior.validate.criticism import CHECKED_ROWS, replicated
from bayes_linear.posterior.validate.follow_up import FollowUp

# How many data sets are simulated: few where each is drawn, and many where a quantile is.
_SETS_AS_LINES = 50
_SETS_AS_DOTS = 300
_SETS_FOR_QUANTILES = 1000

_GROUPS = 10  # of rows, for an event
_GROUPS_IN_A_PANEL = 5  # for each of several levels
_FEWEST_IN_A_GROUP = 5

# Rules of thumb for when a kernel density misleads. It hides that a response takes few values, and
# its grid cannot resolve the middle of the data if outliers stretch it far beyond that.
_FEWEST_VALUES = 20
_LONGEST_REACH = 20  # the whole range, over that of the middle 90%

_POSTERIOR = "The predictive plot"
_PRIOR = "The prior predictive plot"
_FROM_PRIORS = "data sets from the priors"
_SIMULATED: dict[str, Any] = {"color": SKY, "alpha": 0.35, "lw": 1, "gid": "simulated"}
_OBSERVED: dict[str, Any] = {"color": INK, "lw": 2, "gid": "observed"}


def predictive(fitted: FittedModel, ax: Axes | None) -> Figure:
    """The observed response against data sets simulated from the fit."""
    if fitted.support.counts:
        return rootogram(fitted, ax)
    if is_survival(fitted):
        return _survival_curves(fitted, ax, _POSTERIOR, "simulated data sets")
    if fitted.levels:
        return _shares_of_levels(fitted, ax)
    if fitted.probability:
        return _shares_of_events(fitted, ax)
    return _distributions(fitted, ax)


def prior_predictive(fitted: FittedModel, ax: Axes | None) -> Figure:
    """The observed response against data sets simulated from the priors alone."""
    prior = replace(fitted, draws=prior_draws(fitted.problem, _SETS_FOR_QUANTILES, generator(0)))
    if is_survival(prior):
        return _survival_curves(prior, ax, _PRIOR, _FROM_PRIORS)
    canvas = _prior_shares(prior, ax) if prior.probability else _prior_distributions(prior, ax)
    return canvas.finish("Sensible priors reach well beyond the data, but not to the absurd.")


def _distributions(fitted: FittedModel, ax: Axes | None) -> Figure:
    """Kernel densities, or distribution functions where those would mislead."""
    simulated, rows, note = replicated(fitted, CHECKED_ROWS, _SETS_AS_LINES, _POSTERIOR)
    observed = rows.y
    everything = np.vstack([simulated, observed])
    low, high = np.quantile([simulated[0], observed], [0.05, 0.95])
    middle_width = high - low
    piled_at_a_limit = np.isinf(rows.support.ends(observed, **rows.known)).any()
    few_values = len(np.unique(observed)) < _FEWEST_VALUES
    compact = np.ptp(everything) < _LONGEST_REACH * middle_width

    canvas = one_panel(ax)
    ax = canvas.ax
    if compact and not (piled_at_a_limit or few_values):
        for y in simulated:
            draw_density(ax, y, SKY, alpha=0.35, lw=1, gid="simulated")
        draw_density(ax, observed, INK, lw=2, gid="observed")
        without_heights(ax)
    else:
        _draw_distribution_functions(ax, simulated, observed)
        # The axis is three times the middle of the data, but starts just before the least value.
        end = high + middle_width
        just_before = everything.min() - (end - everything.min()) / 50
        set_limits(ax.xaxis, max(low - middle_width, just_before), end)
    ax.set_xlabel(label(response_name(fitted)))
    canvas.legend["observed"] = Line2D([], [], color=INK, lw=2)
    canvas.legend[f"{len(simulated)} simulated data sets"] = Line2D([], [], color=SKY)
    return canvas.finish(note)


def _prior_distributions(prior: FittedModel, ax: Axes | None) -> Canvas:
    simulated, rows, note = replicated(prior, CHECKED_ROWS, _SETS_AS_LINES, _PRIOR)
    observed = rows.y
    canvas = one_panel(ax)
    ax = canvas.ax
    _draw_distribution_functions(ax, simulated, observed)
    low, high = np.quantile(simulated, [0.01, 0.99])
    if prior.support.positive and high > 1:  # Under a log link, priors span orders of magnitude.
        ax.set_xscale("symlog", linthresh=observed[observed > 0].min(initial=1))
    # The last term keeps the ends apart where every value is the same.
    set_limits(ax.xaxis, min(low, observed.min()), max(high, observed.max(), low + 1e-9))
    ax.set_xlabel(label(response_name(prior)))
    canvas.legend[_FROM_PRIORS] = Line2D([], [], color=SKY)
    canvas.legend["observed"] = Line2D([], [], color=INK, lw=2)
    canvas.note(note)
    return canvas


def _draw_distribution_functions(ax: Axes, simulated: Array, observed: Array) -> None:
    for y in simulated:
        ax.ecdf(y, **_SIMULATED)
    ax.ecdf(observed, **_OBSERVED)
    ax.set_ylabel("share of rows at or below")


def _survival_curves(fitted: FittedModel, ax: Axes | None, purpose: str, name: str) -> Figure:
    """Simulated times are censored as the real ones were, so that the curves can be compared."""
    total = round(training_rows(fitted.problem, purpose).n)
    rng = generator(0)
    rows = sample_of_people(fitted, CHECKED_ROWS, rng, purpose)
    simulated = FollowUp.replicated(thinned(fitted, _SETS_AS_LINES).at(rows), rng)
    grid = fitted.design.state.get(coarse_times.KEY)
    rounded = np.where(simulated.event, coarse_times.as_recorded(grid, simulated.y), simulated.y)
    causes = simulated.family.causes
    real = LifeTable.of_rows(rows, max(len(causes), 1))
    canvas = one_panel(ax)
    ax = canvas.ax
    for table in replace(simulated, y=rounded).life_tables():
        for k in range(len(real.events)):
            canvas.legend[name] = draw_count(ax, rows, table, k, **_SIMULATED)
    for k, (cause, dashes) in enumerate(zip(causes or [""], cycle(("-", "--", ":", "-.")))):
        line = draw_count(ax, rows, real, k, ls=dashes, **_OBSERVED)
        canvas.legend[f"observed {cause}".strip()] = line
    label_survival_axes(ax, fitted, rows)
    canvas.note(sample_note(len(rows), total))
    return canvas.finish(f"Each line is a curve by {name_of_count(fitted).replace('-', ' and ')}.")


def _shares_of_events(fitted: FittedModel, ax: Axes | None) -> Figure:
    simulated, rows, note = replicated(
        fitted, CHECKED_ROWS, _SETS_FOR_QUANTILES, _POSTERIOR, by_trial=True
    )
    canvas = one_panel(ax)
    _draw_shares_in_groups(canvas, canvas.ax, simulated, rows.y, _GROUPS)
    canvas.ax.set_xlabel("equal groups of rows, from least to most likely")
    canvas.ax.set_ylabel(label(f"share with {response_name(fitted)}", 40))
    return canvas.finish(note)


def _shares_of_levels(fitted: FittedModel, ax: Axes | None) -> Figure:
    simulated, rows, note = replicated(fitted, CHECKED_ROWS, _SETS_FOR_QUANTILES, _POSTERIOR)
    canvas = level_panels(fitted, ax)
    for code, panel in enumerate(canvas.panels):
        _draw_shares_in_groups(canvas, panel, simulated == code, rows.y == code, _GROUPS_IN_A_PANEL)
    canvas.note(note)
    return canvas.finish(
        "The share of each level in equal groups of rows, from the least to the most likely."
    )


def _draw_shares_in_groups(
    canvas: Canvas, panel: Axes, simulated: Any, observed: Any, most_groups: int
) -> None:
    """The share of events in equal groups of rows, from the least likely to the most.

    The share among all rows would test nothing, since an intercept always gets it right.
    `simulated` is (data set, row) and `observed` is (row,), with 1 for an event.
    """
    # A data set that helped to rank the rows would favour that ranking, so half do each job.
    for_ranking, for_showing = np.array_split(simulated, 2)
    order = np.argsort(for_ranking.mean(axis=0), kind="stable")
    groups = np.array_split(order, min(most_groups, len(observed) // _FEWEST_IN_A_GROUP))
    observed_shares = [observed[rows].mean() for rows in groups]
    simulated_shares = [for_showing[:, rows].mean(axis=1) for rows in groups]
    lower, upper = np.quantile(simulated_shares, [0.05, 0.95], axis=1)

    x = np.arange(1, len(groups) + 1)
    panel.set_xticks(x)
    dots = panel.scatter(x, observed_shares, 22, INK, zorder=3, gid="observed")
    bars = panel.vlines(x, lower, upper, color=SKY, alpha=0.7, lw=12, gid="band")
    canvas.legend.update({"observed": dots, "90% of simulated data sets": bars})


def _prior_shares(prior: FittedModel, ax: Axes | None) -> Canvas:
    """A line for the event, or for each level, with a dot at its share in each data set."""
    simulated, rows, note = replicated(prior, CHECKED_ROWS, _SETS_AS_DOTS, _PRIOR, by_trial=True)
    names = dict(enumerate(prior.levels[:MOST_LEVELS])) or {1: response_name(prior)}  # by code
    jitter = generator(0).uniform(-0.3, 0.3, len(simulated))
    canvas = one_panel(ax)
    ax = canvas.ax
    for height, code in enumerate(names):
        shares = (simulated == code).mean(axis=1)
        dots = ax.scatter(shares, height + jitter, 8, SKY, alpha=0.6, lw=0, gid="simulated")
        share = (rows.y == code).mean()
        diamond = ax.scatter(share, height, 60, INK, marker="D", zorder=3, gid="observed")
        canvas.legend.update({_FROM_PRIORS: dots, "observed": diamond})
    ax.set_yticks(range(len(names)), [label(name, 20) for name in names.values()])
    ax.set_xlabel("share of the rows")
    set_limits(ax.xaxis, -0.02, 1.02)
    set_limits(ax.yaxis, len(names) - 0.4, -0.6)
    canvas.note(levels_note(prior))
    canvas.note(note)
    return canvas
