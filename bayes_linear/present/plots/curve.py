"""The fitted response along one predictor, over the data."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_linear.analysis.diagnostics import tails
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.analysis.prediction import predict
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.figures import BLUE, INK, Figure
from bayes_linear.present.plots import canvas, choose
from bayes_linear.present.plots.canvas import label

_MOST_POINTS, _STEPS = 4000, 120


def curve(
    fitted: FittedModel, *, variable: str | None = None, interval: float = 0.9, adjust: bool = True
) -> Figure:
    """The mean and its bands, with the other predictors at their medians or commonest levels.

    With `adjust`, the points are moved to those values too. For a linear model they are partial
    residuals, so the outcome band should hold its share of them; counts are rescaled.
    """
    tails(interval)
    design, logistic = fitted.design, fitted.kind == "proportion"
    if not design.variables:
        raise InputError('This model has no predictor to draw a curve along. Use "predictive".')
    variable = design.variables[0] if variable is None else variable
    choose.position(variable, list(design.variables), "variable")
    sample = choose.Sample.of(fitted, _MOST_POINTS, "The curve")
    block, frame = sample.block, sample.frame()
    others = [name for name in design.variables if name != variable]
    held = {name: _typical(frame[name], block.weights) for name in others}
    typical = float(np.median(block.offset))
    inputs = (
        {"exposure": 1.0, "offset": typical}
        if "offset" in design.spec.arrays
        else {"exposure": np.exp(min(typical, 700))}
    )
    inputs = {role: value for role, value in inputs.items() if role in design.spec.arrays}

    def along(values: Any, kind: str, interval: float | None = interval) -> pd.DataFrame:
        rows = pd.DataFrame({variable: values} | held)
        return predict(fitted, rows, inputs, interval, kind, "exclude")

    figure, ax = canvas.single(5.8, 4.2)
    x, levels = place(ax, fitted, variable, frame[variable])
    y, points = block.observed, "data"
    if design.labels is not None:
        y = y + (2 * y - 1) * np.random.default_rng(0).uniform(0, 0.04, len(y))
    elif adjust and (others or inputs or design.groupings) and not logistic:
        own = choose.means(fitted, block)
        moved = along(frame[variable], "mean", None)["mean"].to_numpy()
        y, points = y * moved / own if fitted.kind == "count" else y - own + moved, "data, adjusted"
    legend: canvas.Legend = {points: scatter(ax, x, y)}

    steps: Any = levels or _steps(fitted, variable, x)
    at = np.arange(len(levels)) if levels else steps
    with_outcomes = not logistic and "se" not in design.spec.inputs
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
    ax.set_ylabel(label(f"{'probability of ' * logistic}{choose.response(fitted)}", 40))
    note = "Other predictors are at their medians or commonest levels" if others else ""
    if others:
        note += "." if points == "data" else ", and the points are moved to match."
    grouped = "The curve is for a level whose group effects are 0." * bool(design.groupings)
    return canvas.finish(figure, legend, note, grouped, sample.note)


def place(ax: Axes, fitted: FittedModel, name: str, column: pd.Series) -> tuple[Array, list[Any]]:
    """Label the horizontal axis for a column. Gives each row's place on it, and any levels."""
    ax.set_xlabel(label(name))
    levels = list(fitted.design.levels.get(name, ()))
    if not levels and pd.api.types.is_numeric_dtype(column) and column.nunique() > 2:
        return column.to_numpy(float), []
    levels = levels or sorted(column.unique())
    names = [label(f"{x:.10g}" if isinstance(x, float) else x, 20, 1) for x in levels]
    ax.set_xticks(range(len(levels)), names, rotation=90 * (sum(map(len, names)) > 45))
    ax.tick_params(axis="x", labelsize=min(10, 300 / len(levels)))
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(column))
    return pd.Index(levels, dtype=object).get_indexer(column.astype(object)) + jitter, levels


def scatter(ax: Axes, x: Array, y: Array) -> Any:
    """Rows as points, the fainter the more of them there are."""
    size, alpha = (16, 0.7) if len(x) <= 100 else (9, 0.4) if len(x) <= 1000 else (6, 0.25)
    return ax.scatter(x, y, size, INK, alpha=alpha, lw=0, rasterized=True, gid="rows")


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
