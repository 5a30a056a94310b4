"""The fitted response along one predictor, over the data."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from bayes_linear.analysis.averages import shown
from bayes_linear.analysis.diagnostics import tails
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.analysis.prediction import predict
from bayes_linear.arrays import Array
from bayes_linear.design.scenarios import levels_of
from bayes_linear.errors import InputError
from bayes_linear.figures import BLUE, INK, Figure
from bayes_linear.present.plots import canvas, choose
from bayes_linear.present.plots.canvas import label
from bayes_linear.present.plots.levels import panels

_MOST_POINTS, _STEPS, _MOST_CURVES = 4000, 120, 8


def curve(
    fitted: FittedModel,
    *,
    variable: str | None = None,
    by: str | None = None,
    interval: float = 0.9,
    adjust: bool = True,
    time: float | None = None,
) -> Figure:
    """The mean and its bands, with the other predictors at their medians or commonest levels.

    With `adjust`, the points are moved to those values too. For a linear model they are partial
    residuals, so the outcome band should hold its share of them; counts are rescaled. `by` is a
    column for each of whose values, or of three typical ones, there is a curve. A survival
    model's is of the chance of surviving to a `time`.
    """
    tails(interval)
    design = fitted.design
    if not design.variables:
        raise InputError('This model has no predictor to draw a curve along. Use "predictive".')
    variable = variable or next((name for name in design.variables if name != by), by) or ""
    choose.position(variable, list(design.variables), "variable")
    sample = choose.Sample.of(fitted, _MOST_POINTS, "The curve")
    block, frame = sample.block, sample.frame()
    fitted = choose.with_horizon(fitted, block, time)
    logistic, adjust = fitted.probability, adjust and _movable(fitted)
    if by is not None:
        choose.position(
            by, [name for name in fitted_columns(fitted) if name != variable], "other variable"
        )
    others = [name for name in design.variables if name not in (variable, by)]
    held = {name: _typical(frame[name], block.weights) for name in others}
    typical = float(np.median(block.offset))
    inputs = (
        {"exposure": 1.0, "offset": typical}
        if "offset" in design.spec.arrays
        else {"exposure": np.exp(min(typical, 700))}
    )
    inputs = {role: value for role, value in inputs.items() if role in design.spec.arrays}

    # Curves by a group are those of its levels, if there is no other group to choose a level of.
    own_effects = {name for columns in design.groupings for name in columns} <= {by}
    if by in design.spec.terms.ids and not own_effects:
        raise InputError(f"A curve for each {by} needs a model in which it is the only group.")

    def along(
        values: Any, kind: str, interval: float | None = interval, of: Any = None
    ) -> pd.DataFrame:
        rows = pd.DataFrame({variable: values} | held | ({by: of} if by else {}))
        return predict(
            fitted, rows, inputs, interval, kind, "include" if own_effects else "exclude"
        )

    note = "Other predictors are at their medians or commonest levels" if others else ""
    grouped = "The curve is for a level whose group effects are 0." * (not own_effects)
    if by or fitted.levels:
        figure, legend, some = _several(
            fitted, sample, variable, by, along, adjust=adjust and bool(others)
        )
        bands = f"Bands hold {100 * interval:g}% for the mean."
        return canvas.finish(
            figure, legend, bands, note + "." * bool(note), grouped, some, sample.note
        )

    figure, ax = canvas.single(5.8, 4.2)
    x, levels = place(ax, fitted, variable, frame[variable])
    y, points = block.observed, "data"
    if design.labels is not None:
        y = y + (2 * y - 1) * np.random.default_rng(0).uniform(0, 0.04, len(y))
    elif adjust and (others or inputs or not own_effects):
        own = choose.means(fitted, block)
        moved = along(frame[variable], "mean", None)["mean"].to_numpy()
        y, points = _moved(fitted, y, own, moved), "data, adjusted"
    legend = {} if fitted.horizon else {points: scatter(ax, x, y)}

    steps: Any = levels or _steps(fitted, variable, x)
    at = np.arange(len(levels)) if levels else steps
    with_outcomes = not logistic and not design.spec.errors
    for kind, alpha in [("outcome", 0.15)] * with_outcomes + [("mean", 0.4)]:
        band = along(steps, kind)
        style: dict[str, Any] = {"color": BLUE, "alpha": alpha, "lw": 0, "gid": kind}
        name = f"{100 * interval:g}% for {'a new row' if kind == 'outcome' else 'the mean'}"
        if levels:
            bars = ax.bar(at, band["upper"] - band["lower"], 0.7, band["lower"], **style)
            legend[name], ax.use_sticky_edges = bars[0], False
        else:
            legend[name] = ax.fill_between(at, band["lower"], band["upper"], **style)
    if levels:
        legend["mean"] = ax.hlines(band["mean"], at - 0.35, at + 0.35, color=BLUE, gid="curve")
    else:
        (legend["mean"],) = ax.plot(at, band["mean"], color=BLUE, gid="curve")
    ax.set_ylabel(label(choose.meaning(fitted), 40))
    if others:
        note += "." if points == "data" else ", and the points are moved to match."
    return canvas.finish(figure, legend, note, grouped, sample.note)


def _movable(fitted: FittedModel) -> bool:
    """Whether a row's value can be moved with its mean, and stay what it was."""
    return not (fitted.probability or fitted.support.censored_by)


def _moved(fitted: FittedModel, y: Array, own: Array, mean: Array) -> Array:
    """Rows whose means were their `own`, at another."""
    if fitted.problem.family.units == "log odds":
        return special.expit(special.logit(y) - special.logit(own) + special.logit(mean))
    return y * mean / own if fitted.support.positive else y - own + mean


def fitted_columns(fitted: FittedModel) -> list[str]:
    return [*fitted.design.variables, *fitted.design.spec.terms.ids]


def _several(
    fitted: FittedModel,
    sample: choose.Sample,
    variable: str,
    by: str | None,
    along: Any,
    *,
    adjust: bool,
) -> tuple[Figure, canvas.Legend, str]:
    """A colour for each value of `by`, or else for each level; with both, levels get panels."""
    frame, levels, some = sample.frame(), fitted.levels, ""
    values: list[Any] = [None]
    if by:
        values = list(levels_of(fitted.design, by) or sorted(frame[by].unique()))
        if len(values) > _MOST_CURVES and not levels_of(fitted.design, by):
            values = list(np.unique(np.quantile(frame[by], [0.1, 0.5, 0.9], method="nearest")))
        some = f"The first {_MOST_CURVES} of {len(values):,} levels of {by}." * (
            len(values) > _MOST_CURVES
        )
    if by and levels:
        figure, axes, _ = panels(fitted)
    else:
        figure, *axes = canvas.single(5.8, 4.2)
        axes[0].set_ylabel(label(choose.meaning(fitted), 40))
    for ax in axes:
        x, ticks = place(ax, fitted, variable, frame[variable])
    steps, legend = ticks or _steps(fitted, variable, x), dict[str, Any]()
    values = values[:_MOST_CURVES]
    colours = canvas.colours(count := len(values) if by else len(levels))
    for j, value in enumerate(values):
        found = along(steps, "mean", of=value)
        for k, level in enumerate(levels[: len(axes) if by else None] or [None]):
            own, line = found.iloc[k :: len(levels) or 1], j if by else k
            name = f"{by} = {shown(fitted.design, by, value)}" if by else str(level)
            shift = 0.6 * ((line + 0.5) / count - 0.5) if ticks else None
            legend[name] = _line(axes[k if by else 0], steps, own, colours[line], shift)
        if by and not fitted.probability and (rows := (frame[by] == value).to_numpy()).any():
            y = sample.block.y[rows]
            if adjust:
                mean = choose.means(fitted, sample.block[np.flatnonzero(rows)])
                moved = along(frame[variable][rows], "mean", None, value)["mean"].to_numpy()
                y = _moved(fitted, y, mean, moved)
            at = x[rows].round() + (x[rows] - x[rows].round()) / count + shift if ticks else x[rows]
            if len(values) == frame[by].nunique() or levels_of(fitted.design, by):
                scatter(axes[0], at, y, colours[j])
                some = some or "The points are moved to match." * adjust
    return figure, legend, some


def _line(ax: Axes, steps: Any, found: pd.DataFrame, colour: Any, shift: float | None) -> Any:
    """A mean with its band; or at levels, which `shift` moves aside, with its intervals."""
    if shift is None:
        ax.fill_between(steps, found["lower"], found["upper"], color=colour, alpha=0.18, lw=0)
        return ax.plot(steps, found["mean"], color=colour, gid="curve")[0]
    at = np.arange(len(steps)) + shift
    ax.vlines(at, found["lower"], found["upper"], color=colour, lw=2.5, zorder=3)
    return ax.plot(at, found["mean"], "o", color=colour, mec="white", ms=7, zorder=4, gid="curve")[
        0
    ]


def place(ax: Axes, fitted: FittedModel, name: str, column: pd.Series) -> tuple[Array, list[Any]]:
    """Label the horizontal axis for a column. Gives each row's place on it, and any levels."""
    ax.set_xlabel(label(name))
    levels = list(fitted.design.levels.get(name, ()))
    if not levels and pd.api.types.is_numeric_dtype(column) and column.nunique() > 2:
        x = column.to_numpy(float)
        canvas.name_axis(ax.xaxis, name, fitted.design.schema.times.get(name), x)
        return x, []
    levels = levels or sorted(column.unique())
    names = [label(f"{x:.10g}" if isinstance(x, float) else x, 20, 1) for x in levels]
    ax.set_xticks(range(len(levels)), names, rotation=90 * (sum(map(len, names)) > 45))
    ax.tick_params(axis="x", labelsize=min(10, 300 / len(levels)))
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(column))
    return pd.Index(levels, dtype=object).get_indexer(column.astype(object)) + jitter, levels


def scatter(ax: Axes, x: Array, y: Array, colour: Any = INK) -> Any:
    """Rows as points, the fainter the more of them there are."""
    size, alpha = (16, 0.7) if len(x) <= 100 else (9, 0.4) if len(x) <= 1000 else (6, 0.25)
    return ax.scatter(x, y, size, color=colour, alpha=alpha, lw=0, rasterized=True, gid="rows")


def _steps(fitted: FittedModel, variable: str, x: Array) -> Array:
    if not any(variable in factor for factor in fitted.design.factor_levels):
        return np.linspace(x.min(), x.max(), _STEPS)
    # A value between those seen could make a level that was not, as in C(x % 7).
    return np.unique(np.quantile(np.unique(x), np.linspace(0, 1, _STEPS), method="nearest"))


def _typical(column: pd.Series, weights: Array) -> Any:
    """A value that occurs in the column, since a number may stand for a category."""
    totals = pd.Series(weights).groupby(column, observed=True).sum()
    if pd.api.types.is_any_real_numeric_dtype(column):
        return (totals.cumsum() >= totals.sum() / 2).idxmax()
    return totals.idxmax()
