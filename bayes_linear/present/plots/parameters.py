"""The posterior of the coefficients, one by one and in pairs."""

import arviz_plots as azp
import numpy as np
from matplotlib.lines import Line2D

from bayes_linear.analysis.diagnostics import tails
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.display import number
from bayes_linear.errors import InputError
from bayes_linear.figures import BLUE, GREY, ORANGE, Figure, new_figure
from bayes_linear.present.plots import canvas, choose
from bayes_linear.present.plots.canvas import label
from bayes_linear.present.plots.choose import Terms

_MOST_SLOPES = 100
_USUAL_PAIRS, _MOST_PAIRS = 5, 10


def coefficients(
    fitted: FittedModel,
    *,
    terms: Terms = None,
    interval: float = 0.9,
    standardise: bool | None = None,
) -> Figure:
    """Means and intervals of the slopes, with the means in the data's units written alongside.

    Slopes are drawn per sd of their columns if `standardise`; by default, if those sds differ
    more than tenfold, since one axis would then show only the slopes with the smallest units. A
    column of two values, such as a dummy, is drawn for the step from one to the other.
    """
    tails(interval)
    if not isinstance(standardise, bool | np.bool_ | None):
        raise InputError(f"standardise must be True, False or None, not {standardise!r}.")
    problem, note = fitted.problem, ""
    if terms is None:
        terms = choose.strongest(fitted, _MOST_SLOPES)
        if (slopes := len(problem.slopes)) > _MOST_SLOPES:
            note = f"The {_MOST_SLOPES} of {slopes} slopes most clearly not zero."
    chosen = choose.parameters(fitted, terms)
    step = problem.moments.high - problem.moments.low
    sizes = np.where(np.isnan(step), problem.moments.sd, step)[problem.columns]
    sd = np.array([sizes[j] if j < problem.d else 0.0 for j in chosen.positions])
    if standardise is None:
        standardise = bool(sd.any() and sd.max() > 10 * sd[sd > 0].min())
    scale = np.where(sd > 0, sd, 1.0) if standardise else np.ones(len(sd))

    names = [label(name, 36, 1) for name in chosen.names]
    figure, ax = canvas.single(4.8 + 0.07 * max(map(len, names)), 1.5 + 0.23 * len(names))
    data, places = canvas.posterior(chosen.values * scale[:, None, None]), np.arange(len(names))
    inner = min(0.5, interval / 1.5)
    azp.plot_forest(
        data,
        plot_collection=canvas.collection(
            data["posterior"].dataset, ax, aes={"y": ["term"]}, y=places
        ),
        combined=True,
        point_estimate="mean",
        ci_kind="eti",
        ci_probs=(inner, interval),
        labels=[],
        visuals={
            "twig": {"color": BLUE, "width": 1.2},
            "trunk": {"color": BLUE, "width": 3.5},
            "point_estimate": {"color": BLUE, "size": 22, "zorder": 3},
            "ticklabels": False,
            "remove_axis": False,
        },
    )
    if problem.names != ("mu",):
        ax.axvline(0, color=GREY, lw=0.8, zorder=1)
    ax.set_yticks(places, names, fontsize=9)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=5)
    ax.grid(axis="y", color="#EEEEEE")
    ax.set_axisbelow(True)
    ax.spines["left"].set_visible(False)
    means = ax.secondary_yaxis("right")
    means.set_yticks(places, [number(float(x)) for x in chosen.values.mean(axis=(1, 2))])
    means.tick_params(length=0, labelsize=9)
    means.spines["right"].set_visible(False)
    two_valued = any(j < problem.d and step[problem.columns[j]] > 0 for j in chosen.positions)
    dummies = "A column of two values is drawn for its whole step." * bool(
        standardise and two_valued
    )
    unit = "coefficient × sd of its column" if standardise else "coefficient"
    ax.set_xlabel(f"{unit} ({problem.family.units})" if problem.family.units else unit)
    legend: canvas.Legend = {
        "mean": Line2D([], [], color=BLUE, marker="o", mfc="white", ms=5, ls=""),
        f"{100 * inner:.3g}%": Line2D([], [], color=BLUE, lw=3.5),
        f"{100 * interval:g}% interval": Line2D([], [], color=BLUE, lw=1.2),
    }
    return canvas.finish(
        figure, legend, "At the right: the mean, in the data's units.", dummies, note
    )


def pairs(fitted: FittedModel, *, terms: Terms = None) -> Figure:
    """The draws of each pair of parameters; by default, of the most strongly correlated."""
    names, values = fitted.draws.parameters(fitted.problem.names)
    rows = [j for j, name in enumerate(names) if name not in fitted.problem.hidden]
    names, values, note = [names[j] for j in rows], values[rows], ""
    if terms is None and len(names) > _USUAL_PAIRS:
        # The intercept is tied to every slope whose column is far from zero, which is no news.
        first = int(fitted.problem.has_intercept)
        ties = np.abs(np.triu(np.corrcoef(values[first:].reshape(len(names) - first, -1)), 1))
        closest = np.unravel_index(np.argsort(-ties, axis=None)[: _USUAL_PAIRS**2], ties.shape)
        kept = list(dict.fromkeys(np.column_stack(closest).flat))[:_USUAL_PAIRS]
        terms = [names[first + j] for j in sorted(kept)]
        note = f"The most strongly correlated of {len(names)} parameters; terms= chooses others."
    chosen = choose.parameters(fitted, terms)
    if not 2 <= (count := len(chosen.names)) <= _MOST_PAIRS:
        raise InputError(
            f"The pairs plot shows 2 to {_MOST_PAIRS} parameters, not {count}. "
            'Choose them with terms=, or use "coefficients".'
        )
    side = count - 1
    figure = new_figure(max(1.75 * side + 0.8, 5), max(1.55 * side + 0.8, 4))
    axes = figure.subplots(side, side, sharex="col", sharey="row", squeeze=False)
    diverging = fitted.draws.stats.get("diverging", np.zeros(values.shape[1:], bool))
    for row, panels in enumerate(axes, 1):
        data = canvas.posterior(chosen.values[:row], {"diverging": diverging})
        azp.plot_pair_focus(
            data,
            canvas.posterior(chosen.values)["posterior"]["value"].isel(term=row, drop=True),
            plot_collection=canvas.collection(data["posterior"].dataset, list(panels[:row])),
            visuals={
                "scatter": {"color": BLUE, "size": 4, "alpha": 0.25},
                "divergence": {"color": ORANGE, "size": 12, "alpha": 1},
                "xlabel": False,
                "ylabel": False,
            },
        )
        panels[0].set_ylabel(label(chosen.names[row], 18), fontsize=9)
        axes[-1, row - 1].set_xlabel(label(chosen.names[row - 1], 20), fontsize=9)
        for column, ax in enumerate(panels):
            canvas.small(ax).set_visible(column < row)
    legend: canvas.Legend = {"divergence": Line2D([], [], color=ORANGE, marker="o", ms=4, ls="")}
    return canvas.finish(figure, legend if diverging.any() else None, note)
