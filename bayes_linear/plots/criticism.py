"""The data against what the fitted model would produce, and the rows it leans on."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import arviz_plots as azp
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.model.families.survival import Survival
from bayes_linear.plots import canvas, choose, levels, survival
from bayes_linear.plots.canvas import label
from bayes_linear.plots.counts import rootogram
from bayes_linear.plots.figures import BLUE, INK, ORANGE, SKY
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict.prior import prior_draws
from bayes_linear.posterior.subsets import generator
from bayes_linear.posterior.validate.criticism import CHECKED_ROWS, replicated
from bayes_linear.posterior.validate.loo import leave_out
from bayes_linear.posterior.validate.validation import on_other_rows

_CURVES, _NAMED_ROWS = 50, 6


def predictive(fitted: FittedModel, given: canvas.Given) -> Figure:
    """The observed response against data sets simulated from the fit."""
    if fitted.support.counts:
        return rootogram(fitted, given)
    if isinstance(fitted.problem.family, Survival):
        return survival.replicates(fitted, given, "The predictive plot", "simulated data sets")
    if fitted.levels:
        return levels.predictive(fitted, given)
    (frame, ax), purpose = canvas.single(given), "The predictive plot"
    if fitted.probability:
        simulated, rows, _, note = replicated(fitted, CHECKED_ROWS, 1000, purpose, by_trial=True)
        legend = levels.events(ax, simulated, rows.y)
        ax.set_ylabel(label(f"share with {choose.response(fitted)}", 40))
    else:
        simulated, rows, _, note = replicated(fitted, CHECKED_ROWS, _CURVES, purpose)
        piled = rows.support.sides(rows.y, **rows.known).any()
        legend = _distributions(ax, simulated, rows.y, smooth=not piled)
        ax.set_xlabel(label(choose.response(fitted)))
    return canvas.finish(frame, legend, note)


def prior_predictive(fitted: FittedModel, given: canvas.Given) -> Figure:
    """The observed response against data sets simulated from the priors alone."""
    before = replace(fitted, draws=prior_draws(fitted.problem, 1000, generator(0)))
    if isinstance(fitted.problem.family, Survival):
        return survival.replicates(
            before, given, "The prior predictive plot", "data sets from the priors"
        )
    (frame, ax), labels = canvas.single(given), fitted.levels[: levels.MOST_PANELS]
    by_share, purpose = fitted.probability, "The prior predictive plot"
    simulated, rows, _, note = replicated(
        before, CHECKED_ROWS, 300 if by_share else _CURVES, purpose, by_trial=by_share
    )
    observed = rows.y
    legend: canvas.Legend = {}
    if by_share:
        codes, spread = range(len(labels)) if labels else [1], generator(0).uniform(-0.3, 0.3, 300)
        for place, code in enumerate(codes):
            shares = (simulated == code).mean(axis=1)
            legend["data sets from the priors"] = ax.scatter(
                shares, place + spread, 8, SKY, alpha=0.6, lw=0
            )
            legend["observed"] = ax.scatter(
                (observed == code).mean(), place, 60, INK, marker="D", zorder=3
            )
        ax.set_yticks(
            range(len(codes)), [label(x, 20) for x in labels or [choose.response(fitted)]]
        )
        ax.set(xlabel="share of the rows", xlim=(-0.02, 1.02), ylim=(len(codes) - 0.4, -0.6))
    else:
        for y in simulated:
            legend["data sets from the priors"] = ax.ecdf(y, color=SKY, alpha=0.4, lw=1)
        legend["observed"] = ax.ecdf(observed, color=INK, lw=2)
        low, high = np.quantile(simulated, [0.01, 0.99])
        if fitted.support.positive and high > 1:
            ax.set_xscale("symlog", linthresh=observed[observed > 0].min(initial=1))
        ax.set_xlim(min(low, observed.min()), max(high, observed.max(), low + 1e-9))
        ax.set(xlabel=label(choose.response(fitted)), ylabel="share of rows at or below")
    advice = "Sensible priors reach well beyond the data, but not to the absurd."
    return canvas.finish(frame, legend, advice, note)


def calibration(fitted: FittedModel, given: canvas.Given, *, over: Any = None) -> Figure:
    """Whether the model's probabilities come true as often as they say."""
    fitted = on_other_rows(fitted, over)
    if fitted.levels:
        return levels.calibration(fitted, given, levels.rows_note(over))
    if not fitted.probability:
        raise InputError('The calibration plot is for logistic models. Use "predictive".')
    if not fitted.design.variables and "offset" not in fitted.design.spec.inputs:
        raise InputError('Without predictors every row has the same probability. Use "predictive".')
    simulated, rows, _, note = replicated(
        fitted, CHECKED_ROWS, 1000, "The calibration plot", by_trial=True
    )
    frame, ax = canvas.single(given, 5.8, 4.2)
    data = _as_arviz(simulated, rows.y)
    azp.plot_ppc_pava(
        data,
        plot_collection=canvas.collection(data["observed_data"].dataset, ax),
        ci_prob=0.9,
        visuals={
            "lines": {"color": INK, "gid": "observed"},
            "credible_interval": {"color": BLUE, "alpha": 0.2, "linewidth": 0},
            "xlabel": {"text": label(f"predicted probability of {choose.response(fitted)}")},
            "ylabel": {"text": "how often it happened"},
            "title": False,
        },
    )
    legend: canvas.Legend = {
        "observed": Line2D([], [], color=INK),
        "90% band if calibrated": Patch(color=BLUE, alpha=0.2, lw=0),
    }
    return canvas.finish(frame, legend, levels.rows_note(over), note)


def pareto_k(fitted: FittedModel, given: canvas.Given) -> Figure:
    """Each row's Pareto k, which is high if the fit leans on that row. The worst are named."""
    found = leave_out(fitted, "The Pareto k plot")
    known = ~np.isnan(found.pareto_k)
    values, index, limit = found.pareto_k[known], found.outcomes.index[known], found.good_k
    # An infinite k would vanish from the plot, though it is the worst of all.
    shown = np.minimum(values, max(values[np.isfinite(values)].max(initial=0), 1.5))
    frame, ax = canvas.single(given)
    plain = SimpleNamespace(pareto_k=xr.DataArray(shown, dims="row"), good_k=limit)
    azp.plot_khat(
        plain,
        plot_collection=canvas.collection(plain.pareto_k.to_dataset(name="pareto_k"), ax),
        visuals={
            "khat": {"color": BLUE, "size": 10, "alpha": 0.6, "width": 0, "rasterized": True},
            "xlabel": {"text": "rows, in order"},
            "ylabel": {
                "text": "Pareto k"
                + f", cut off at {shown.max():.2g}" * bool((shown < values).any())
            },
        },
    )
    line = ax.axhline(limit, color=ORANGE, ls="--", lw=1)
    ax.margins(y=0.1)
    high = np.searchsorted(np.flatnonzero(known), found.unreliable)  # the worst first
    ax.scatter(high, shown[high], 18, ORANGE, zorder=3)
    for j in high[:_NAMED_ROWS]:
        parts = index[j] if isinstance(index[j], tuple) else [index[j]]
        name = label(", ".join(map(str, parts)), 20, 1)
        ax.annotate(name, (j, shown[j]), (0, 4), textcoords="offset points", ha="center", size=8)
    above = int((values > limit).sum())
    count = f"{above:,} of {len(values):,} rows are above the limit."
    if harmless := above - len(high):
        count += f" For {harmless:,} that is harmless, because the weights are nearly equal."
    note = "" if known.all() else f"Of {len(known):,}, these are the most influential and a sample."
    return canvas.finish(frame, {f"limit, {limit:.2g}": line}, count, note)


def _as_arviz(simulated: Array, observed: Array) -> xr.DataTree:
    coords = {"chain": [0], "draw": np.arange(len(simulated))}
    groups = {
        "posterior_predictive": xr.Dataset(
            {"y": (("chain", "draw", "row"), simulated[None])}, coords
        ),
        "observed_data": xr.Dataset({"y": ("row", observed)}),
    }
    return xr.DataTree.from_dict(groups)


def _distributions(ax: Axes, simulated: Array, observed: Array, *, smooth: bool) -> canvas.Legend:
    # Smoothing would hide that a response takes few values, and far outliers defeat it.
    low, high = np.quantile(np.append(simulated[0], observed), [0.05, 0.95])
    reach = np.ptp(np.vstack([simulated, observed]))
    smooth &= len(np.unique(observed)) >= 20 and reach < 20 * (high - low)
    smooth &= not np.allclose(observed, observed[0], atol=1e-6)  # ArviZ would call these binary
    legend: canvas.Legend = {
        "observed": Line2D([], [], color=INK, lw=2),
        f"{len(simulated)} simulated data sets": Line2D([], [], color=SKY),
    }
    if not smooth:
        for y in simulated:
            ax.ecdf(y, color=SKY, alpha=0.3, lw=1)
        ax.ecdf(observed, color=INK, lw=2)
        least, most = np.vstack([simulated, observed]).min(), high + (high - low)
        ax.set_xlim(max(low - (high - low), least - (most - least) / 50), most)
        ax.set_ylabel("share of rows at or below")
        return legend
    data = _as_arviz(simulated, observed)
    stacked = data["posterior_predictive"].dataset.stack(sample=("chain", "draw"))
    azp.plot_ppc_dist(
        data,
        plot_collection=canvas.collection(stacked, ax, aes={"overlay_ppc": ["sample"]}),
        kind="kde",
        num_samples=len(simulated),
        visuals={
            "predictive_dist": {"color": SKY, "width": 1},
            "observed_dist": {"color": INK, "width": 2},
            "title": False,
        },
    )
    canvas.without_heights(ax)
    return legend
