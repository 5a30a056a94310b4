"""What each predictor does to the response, in the response's own units, and for whom."""

import contextlib
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.display import Panel, number, spelt
from bayes_linear.errors import InputError, listing
from bayes_linear.inputs.design.rows import MemoryRows
from bayes_linear.inputs.design.scenarios import steps_of
from bayes_linear.plots import choose
from bayes_linear.posterior.diagnose.diagnostics import tails
from bayes_linear.posterior.effects import effects
from bayes_linear.posterior.effects.averages import Over, shown
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict.population import to_read
from bayes_linear.posterior.predict.spread import UnevenSpreadError
from bayes_linear.posterior.subsets import thinned

_MOST_ROWS, _MOST_DRAWS, _MOST_VARIABLES, _MOST_LEVELS = 5000, 1000, 20, 12
_STEPS, _FEW = 60, 200  # values of a number, and the rows and draws, that show where a curve turns
_FEWER = 40  # rows, where each takes an integral over a population
_LEAST_SWING = 0.1  # of a curve's range
_OVER = Over("", groups="population", every_draw=True)


@dataclass(frozen=True, eq=False)
class Finding:
    """A predictor's changes, and the `kind` of plot that shows them, with its `options`."""

    name: str
    changes: Panel
    kind: str
    options: dict[str, Any]
    caption: str


@dataclass(frozen=True, eq=False)
class Findings:
    """`fitted` is on as many rows and draws as they were worked out from."""

    fitted: FittedModel
    lines: tuple[str, ...]
    each: tuple[Finding, ...] = ()


def percent(p: float) -> str:
    return f"{100 * p:.4g}%"


def findings(fitted: FittedModel, interval: float) -> Findings:
    try:
        return _findings(fitted, interval, "original")
    except UnevenSpreadError as why:
        found = _findings(fitted, interval, "model")
        return replace(found, lines=(*found.lines, f"They are not in original units. {why}"))


def _findings(fitted: FittedModel, interval: float, scale: str) -> Findings:
    try:
        sample = choose.Sample.of(fitted, _MOST_ROWS, "This section")
        few = _in_own_units(choose.with_horizon(fitted, sample.block), sample, scale)
        overall = _overall(few, interval)
    except UnevenSpreadError:
        raise
    except InputError as why:
        return Findings(fitted, (str(why),))
    names, each, frame = fitted.design.variables, [], sample.frame()
    for name in names[:_MOST_VARIABLES]:
        try:
            each += _finding(few, name, frame[name], sample.block.weights, interval)
        except UnevenSpreadError:
            raise
        except InputError:  # such as a level that these values would make
            continue
    how = (
        f"Each table gives the change in {_quantity(few)}"
        f"{', in percentage points,' * few.probability} when one predictor is changed and the "
        "others stay as they are, on average over the rows. Estimates are posterior medians."
    )
    some = f"These are the first {_MOST_VARIABLES} of {len(names):,} predictors."
    lines = [_whom(fitted), overall, how * bool(each)]
    lines += [some * (len(names) > _MOST_VARIABLES), sample.note]
    return Findings(few, tuple(filter(None, lines)), tuple(each))


def _whom(fitted: FittedModel) -> str:
    moments, dropped = fitted.problem.moments, fitted.design.dropped
    text = f"These findings are about the {moments.count:,} rows of the data"
    text += (
        f", whose weights sum to {moments.weight:,.6g}." if moments.weight != moments.count else "."
    )
    text += f" {dropped:,} more had missing values, and were left out." * bool(dropped)
    encoders = fitted.design.latent
    if groups := listing(dict.fromkeys(x.grouping.name for x in encoders if x.grouping.by)):
        text += (
            f" They hold for the whole population that the levels of {groups} come from, and not "
            "only for those that were seen."
        )
    series = any(one.steps for one in encoders)
    return text + " They hold in the long run, and not only at the times that were seen." * series


def _in_own_units(fitted: FittedModel, sample: choose.Sample, scale: str) -> FittedModel:
    problem = replace(fitted.problem, rows=MemoryRows(sample.block, sample.frame()))
    few = replace(fitted if fitted.linear else thinned(fitted, _MOST_DRAWS), problem=problem)
    with contextlib.suppress(InputError):  # then the response stays as it is modelled
        original = thinned(few, _MOST_DRAWS).on_scale(scale)
        original.at(sample.block[:1]).mean()
        return original if original.inverse else few
    return few


def _quantity(fitted: FittedModel) -> str:
    what = choose.meaning(fitted)
    if fitted.levels:
        return f"the probability of each level of {fitted.design.response}"
    if fitted.probability:
        return f"the {what}"
    return f"the expected {what}"


def _table(fitted: FittedModel, values: Array, index: Any, interval: float) -> Panel:
    ends = tails(interval)
    figures = np.quantile(values, [0.5, *ends], axis=1).T * (100 if fitted.probability else 1)
    return Panel("", table=pd.DataFrame(figures, index, ["change", *map(percent, ends)]))


def _overall(fitted: FittedModel, interval: float) -> str:
    if fitted.levels:
        return ""
    found = _table(fitted, effects.means(fitted, None, None, _OVER).values, None, interval)
    assert found.table is not None
    middle, low, high = (x + "%" * fitted.probability for x in _texts(list(found.table.iloc[0])))
    within = f"{percent(interval)} interval {low} to {high}"
    return f"On average {_quantity(fitted)} is {middle} ({within})."


def _finding(
    fitted: FittedModel, name: str, column: pd.Series, weights: Array, interval: float
) -> list[Finding]:
    """None, for a constant column or the time of a series."""
    design, levels = fitted.design, effects.contrasted(fitted, name)
    if any(name in one.steps for one in design.latent) and not steps_of(design, name)[1]:
        return []
    turns = [] if levels else _turning_points(fitted, name, column)
    if len(values := list(levels or turns or _quartiles(column, weights))[:_MOST_LEVELS]) < 2:
        return []
    pairs = "consecutive" if turns else "first"
    found = effects.effects(fitted, name, values, None, _OVER, "difference", pairs).values
    texts = _texts([shown(design, name, value) for value in values])
    steps = pairwise(texts) if turns else ((texts[0], other) for other in texts[1:])
    index = [f"from {low} to {high}" for low, high in steps]
    index = [f"{step}: {design.response} = {x}" for step in index for x in fitted.levels] or index
    changes = _table(fitted, found, index, interval)
    if turns:
        how = "The curve turns, so each clear rise or fall has a line of its own."
    elif levels:
        how = f"The first {len(values)} of {len(levels):,} levels." * (len(values) < len(levels))
    else:
        how = "From its lower to its upper quartile." if _spread(column, weights) else ""
    changes = replace(changes, lines=(how,) * bool(how))
    return [Finding(name, changes, *_picture(fitted, name, values if levels else None))]


def _picture(fitted: FittedModel, name: str, levels: Any) -> tuple[str, dict[str, Any], str]:
    what = _quantity(fitted).capitalize()[0] + _quantity(fitted)[1:]
    if levels and fitted.horizon:
        caption = f"The share that survives among the rows of each {name}, as they are."
        return "survival", {"by": name}, caption
    if levels:
        options: dict[str, Any] = {"variables": {name: levels}, "groups": "population"}
        return "means", options, f"{what} if every row had each {name}."
    time = fitted.horizon and fitted.horizon.times[0]
    options = {"variable": name, "groups": "population", "time": time}
    return "curve", options, f"{what} as {name} changes."


def _turning_points(fitted: FittedModel, name: str, column: pd.Series) -> list[float]:
    """The values of a number between which the mean clearly rises and falls in turn; or none."""
    rows, (_, integrated) = fitted.problem.require_rows(""), to_read(fitted, "population")
    some = np.unique(np.linspace(0, rows.n - 1, _FEWER if integrated else _FEW).astype(int))
    kept = MemoryRows(rows.take(some), pd.concat(rows.frames()).iloc[some])
    few = replace(thinned(fitted, _FEW), problem=replace(fitted.problem, rows=kept))
    x = np.unique(np.quantile(column.unique(), np.linspace(0, 1, _STEPS), method="nearest"))
    curves = effects.means(few, {name: x}, None, _OVER).values.reshape(len(x), -1, len(few.beta))
    moves = np.ptp(np.median(curves, axis=2), axis=0)
    draws = curves[:, moves.argmax()]  # the level that moves most
    y, at = np.median(draws, axis=1), np.arange(len(x))
    while len(at) > 2:
        rising = np.diff(y[at]) > 0
        at = at[np.r_[True, rising[1:] != rising[:-1], True]]
        swings = np.abs(np.diff(y[at]))
        doubt = np.abs((np.diff(draws[at], axis=0) > 0).mean(axis=1) - 0.5) < 0.475
        if not (weak := doubt | (swings < _LEAST_SWING * np.ptp(y))).any():
            break
        k = int(np.where(weak, swings, np.inf).argmin())
        at = np.delete(at, [j for j in (k, k + 1) if j in (0, len(at) - 1)] or [k, k + 1])
    return x[at].tolist() if len(at) > 2 else []


def _spread(column: pd.Series, weights: Array) -> list[float]:
    found = np.unique(np.quantile(column, [0.25, 0.75], weights=weights, method="inverted_cdf"))
    return found.tolist() if len(found) == 2 else []


def _quartiles(column: pd.Series, weights: Array) -> list[float]:
    """Values that occur; the extremes, where most rows have the same one."""
    return _spread(column, weights) or np.unique([column.min(), column.max()]).tolist()


def _texts(values: list[Any]) -> list[str]:
    def trimmed(value: float, digits: int) -> str:
        text = number(value, digits)
        return text.rstrip("0").removesuffix(".") if "." in text and "e" not in text else text

    return spelt(values, 4, trimmed)
