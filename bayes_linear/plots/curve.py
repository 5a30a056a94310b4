"""The fitted response along one predictor, over the data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.display import spelt
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.latent.choices import Choices, Groups
from bayes_linear.inputs.design.scenarios import levels_of
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.plots import canvas, choose
from bayes_linear.plots.canvas import label
from bayes_linear.plots.figures import BLUE
from bayes_linear.plots.levels import panels
from bayes_linear.plots.rows import JITTERED, place, scatter
from bayes_linear.posterior.diagnose.diagnostics import tails
from bayes_linear.posterior.effects.averages import shown
from bayes_linear.posterior.effects.whom import in_words
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict.population import to_read
from bayes_linear.posterior.predict.prediction import predict, predict_population
from bayes_linear.posterior.subsets import thinned

_MOST_POINTS, _STEPS, _MOST_CURVES = 4000, 120, 8
_DRAWS = 400  # that are enough to move a point


def curve(
    fitted: FittedModel,
    given: canvas.Given,
    *,
    variable: str | None = None,
    by: str | None = None,
    interval: float = 0.9,
    adjust: bool = True,
    scale: str = "model",
    groups: Groups | None = None,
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
    if by is not None:
        choose.position(by, [x for x in choose.columns(fitted) if x != variable], "other variable")
    sample = choose.Sample.of(fitted, _MOST_POINTS, "The curve")
    fitted = choose.with_horizon(fitted.on_scale(scale), sample.block, time)
    along = _Along(fitted, sample, variable, by, interval, _choices(fitted, by, groups), adjust)
    frame, legend, some = (_several if by or fitted.levels else _one)(along, given)
    held = "Other predictors are at their medians or commonest levels." * bool(along.held)
    return canvas.finish(frame, legend, some, held, in_words(fitted, along.groups), sample.note)


def _choices(fitted: FittedModel, by: str | None, groups: Groups | None) -> Choices:
    """Curves by a group are those of its levels. No other group has a level to include."""
    latent = fitted.design.latent
    known = [set(one.grouping.by) <= {by} for one in latent]
    if groups is None:
        own = all(known) or by in fitted.design.spec.terms.ids
        choices = Choices("include" if own and has else "exclude" for has in known)
    else:
        choices = Choices.of(latent, groups, averaged=True)
    if by in fitted.design.spec.terms.ids and by not in choices.columns(latent, "include"):
        raise InputError(f"A curve for each {by} needs a term such as (1 | {by}), included.")
    for one, word, has in zip(latent, choices, known, strict=True):
        if word == "include" and not has:
            raise InputError(
                f"A curve has no level of {one.grouping.name} to include. Pass groups="
                '"population", "new" or "exclude", or draw a curve for each level with by=.'
            )
    return choices


@dataclass(frozen=True, eq=False)
class _Along:
    """Predictions as the `variable` changes, and the `sample`'s rows to draw beside them."""

    fitted: FittedModel
    sample: choose.Sample
    variable: str
    by: str | None
    interval: float
    groups: Choices
    adjust: bool

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self.sample.frame()

    @cached_property
    def held(self) -> dict[str, Any]:
        others = (x for x in self.fitted.design.variables if x not in (self.variable, self.by))
        return {name: _typical(self.frame[name], self.sample.block.weights) for name in others}

    @cached_property
    def inputs(self) -> dict[str, float]:
        arrays, typical = self.fitted.design.spec.arrays, float(np.median(self.sample.block.offset))
        inputs = {"exposure": np.exp(min(typical, 700))}
        inputs = {"exposure": 1.0, "offset": typical} if "offset" in arrays else inputs
        return {role: value for role, value in inputs.items() if role in arrays}

    def _rows(self, values: Any, of: Any) -> pd.DataFrame:
        """They share their ids, so that a curve is of one new level all along."""
        ids = {name: self.frame[name].iloc[0] for name in self.fitted.design.spec.terms.ids}
        by = {self.by: of} if self.by else {}
        return pd.DataFrame({self.variable: values} | ids | self.held | by)

    def band(self, values: Any, kind: str = "mean", of: Any = None) -> pd.DataFrame:
        """`centre`, `lower` and `upper`, where `of` is the value of `by`.

        A new row of the population is one of a new level. The centre is the posterior mean, or the
        median for a population and wherever there is no mean.
        """
        rows, (groups, among) = self._rows(values, of), to_read(self.fitted, self.groups)
        if kind == "mean" and among:
            found = predict_population(self.fitted, rows, self.inputs, self.interval, self.groups)
            return found.assign(centre=found["median"])
        groups = groups if kind == "mean" else self.groups.swapped(population="new")
        found = predict(self.fitted, rows, self.inputs, self.interval, kind, groups)
        doubtful = "median" in found and found["mean"].isna().any()
        return found.assign(centre=found["median" if doubtful else "mean"])

    @cached_property
    def moves(self) -> str:
        """What the points are adjusted for, if anything."""
        fitted = self.fitted
        # Where zeros have a formula of their own, a value is no multiple of its mean.
        mixed = fitted.support.positive and has_several_outputs(fitted.problem.family)
        if not self.adjust or mixed or fitted.probability or fitted.support.censored_by:
            return ""
        groups = any(
            self.groups[fitted.problem.latent[k].part] == "exclude" for k in fitted.problem.grouped
        )
        moved = ["other predictors"] * bool(self.held or self.inputs) + ["groups"] * groups
        return " and ".join(moved)

    def points(self, rows: Any, of: Any = None) -> Array:
        """These rows' responses. Under a population's curve they keep their levels' effects."""
        fitted, block = replace(self.fitted, inverse=None), self.sample.block[rows]
        y = block.observed
        if self.moves:
            fitted = fitted if fitted.linear else thinned(fitted, _DRAWS)
            kept = self.groups.swapped(exclude="include", population="exclude", new="exclude")
            own = choose.means(fitted, block.regrouped(kept))
            table = self._rows(self.frame[self.variable].iloc[rows], of)
            groups = self.groups.swapped(population="exclude", new="exclude")
            mean = predict(fitted, table, self.inputs, None, "mean", groups)["mean"].to_numpy()
            if fitted.problem.family.units == "log odds":
                y = special.expit(special.logit(y) - special.logit(own) + special.logit(mean))
            else:
                y = y * mean / own if fitted.support.positive else y - own + mean
        return self.fitted.inverse(y) if self.fitted.inverse else y

    def name_axes(self, ax: Axes, *, points: bool, levels: bool) -> None:
        """Points that are not where the data have them say so."""
        name = choose.meaning(self.fitted)
        if points and self.moves:
            name += f" (points adjusted for {self.moves})"
        ax.set_ylabel(
            label(name + JITTERED * (points and self.fitted.design.labels is not None), 40)
        )
        ax.set_xlabel(ax.get_xlabel() + JITTERED * (points and levels))


def _one(along: _Along, given: canvas.Given) -> tuple[canvas.Frame, canvas.Legend, str]:
    fitted, (frame, ax) = along.fitted, canvas.single(given, 5.8, 4.2)
    x, levels = place(ax, fitted, along.variable, along.frame[along.variable])
    legend: canvas.Legend = {}
    if not fitted.horizon:
        y = along.points(np.arange(len(x)))
        if fitted.design.labels is not None:
            y = y + (2 * y - 1) * np.random.default_rng(0).uniform(0, 0.04, len(y))
        legend["data" + ", adjusted" * bool(along.moves)] = scatter(ax, x, y)
    steps: Any = levels or _steps(fitted, along.variable, x)
    at = np.arange(len(levels)) if levels else steps
    with_outcomes = not fitted.probability and not fitted.design.spec.errors
    for kind, alpha in [("outcome", 0.15)] * with_outcomes + [("mean", 0.4)]:
        band = along.band(steps, kind)
        style: dict[str, Any] = {"color": BLUE, "alpha": alpha, "lw": 0, "gid": kind}
        name = f"{100 * along.interval:g}% for {'a new row' if kind == 'outcome' else 'the mean'}"
        if levels:
            bars = ax.bar(at, band["upper"] - band["lower"], 0.7, band["lower"], **style)
            legend[name], ax.use_sticky_edges = bars[0], False
        else:
            legend[name] = ax.fill_between(at, band["lower"], band["upper"], **style)
    if levels:
        legend["mean"] = ax.hlines(band["centre"], at - 0.35, at + 0.35, color=BLUE, gid="curve")
    else:
        (legend["mean"],) = ax.plot(at, band["centre"], color=BLUE, gid="curve")
    along.name_axes(ax, points=not fitted.horizon, levels=bool(levels))
    return frame, legend, ""


def _several(along: _Along, given: canvas.Given) -> tuple[canvas.Frame, canvas.Legend, str]:
    """A colour for each value of `by`, or else for each level; with both, levels get panels."""
    fitted, rows, by, levels = along.fitted, along.frame, along.by, along.fitted.levels
    note, points = f"Bands hold {100 * along.interval:g}% for the mean.", False
    values: list[Any] = [None]
    if by:
        values = list(levels_of(fitted.design, by) or sorted(rows[by].unique()))
        points = not (fitted.probability or fitted.horizon)
        if len(values) > _MOST_CURVES and levels_of(fitted.design, by):
            note += f" The first {_MOST_CURVES} of {len(values):,} levels of {by}."
        elif len(values) > _MOST_CURVES:
            values = list(np.unique(np.quantile(rows[by], [0.1, 0.5, 0.9], method="nearest")))
            points = False
    if by and levels:
        frame, axes, _ = panels(fitted, given)
    else:
        frame, *axes = canvas.single(given, 5.8, 4.2)
    for ax in axes:
        x, ticks = place(ax, fitted, along.variable, rows[along.variable])
    steps, legend = ticks or _steps(fitted, along.variable, x), dict[str, Any]()
    values = values[:_MOST_CURVES]
    colours = canvas.colours(count := len(values) if by else len(levels))
    texts = spelt([shown(fitted.design, by, value) for value in values]) if by else []
    for j, value in enumerate(values):
        found = along.band(steps, of=value)
        for k, level in enumerate(levels[: len(axes) if by else None] or [None]):
            own, line = found.iloc[k :: len(levels) or 1], j if by else k
            name = f"{by} = {texts[j]}" if by else str(level)
            shift = 0.6 * ((line + 0.5) / count - 0.5) if ticks else None
            legend[name] = _line(axes[k if by else 0], steps, own, colours[line], shift)
        if points and len(some := np.flatnonzero(rows[by] == value)):
            at = x[some]
            at = at if shift is None else at.round() + (at - at.round()) / count + shift
            scatter(axes[0], at, along.points(some, value), colours[j])
    if not (by and levels):
        along.name_axes(axes[0], points=points, levels=bool(ticks))
    return frame, legend, note


def _line(ax: Axes, steps: Any, found: pd.DataFrame, colour: Any, shift: float | None) -> Any:
    """A mean with its band; or at levels, which `shift` moves aside, with its intervals."""
    if shift is None:
        ax.fill_between(steps, found["lower"], found["upper"], color=colour, alpha=0.18, lw=0)
        return ax.plot(steps, found["centre"], color=colour, gid="curve")[0]
    at = np.arange(len(steps)) + shift
    ax.vlines(at, found["lower"], found["upper"], color=colour, lw=2.5, zorder=3)
    style = {"color": colour, "mec": "white", "ms": 7, "zorder": 4, "gid": "curve"}
    return ax.plot(at, found["centre"], "o", **style)[0]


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
