"""The report's "What was found": what each predictor does to the response, and for whom.

A finding is a table of `effects()`: the change in the expected response when one predictor is set
to one value and then to another in every row, averaged over the rows and over the population of any
groups. It is in the response's own units, or in percentage points. The values compared are

    for labels                   the first level, and each other one;
    for a curve that turns       the two ends of each clear rise or fall;
    for any other number         its lower and its upper quartile.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.display import Panel, number, rounded, spelt
from bayes_linear.errors import InputError, listing
from bayes_linear.inputs.design import weighting
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import MemoryRows
from bayes_linear.inputs.design.scenarios import steps_of
from bayes_linear.inputs.design.subjects import require_one_row_each
from bayes_linear.inputs.formula.terms import columns_read_by
from bayes_linear.model.properties import IsWorking
from bayes_linear.plots.drawing.text import percent
from bayes_linear.plots.selection.response import at_horizon, mean_name, outcomes
from bayes_linear.plots.selection.rows import RowSample, sample_rows
from bayes_linear.posterior.diagnose.heteroscedasticity import UnevenSpreadError
from bayes_linear.posterior.effects import effects
from bayes_linear.posterior.effects.averages import Over
from bayes_linear.posterior.effects.reference_grid import shown
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.intervals import tails
from bayes_linear.posterior.predict.population import to_read
from bayes_linear.posterior.subsets import thinned
from bayes_linear.report.turning_points import turning_points

# As much as a reader will go through.
_MOST_PREDICTORS = 20
_MOST_VALUES = 12  # of one predictor

# The work goes as rows × draws for each value compared. These trade Monte Carlo error for time.
_MOST_ROWS = 5000
_MOST_DRAWS = 1000

# The search for turns takes many values of a number, so it has fewer rows and draws.
_SEARCH_VALUES = 60
_SEARCH_VALUES_OF_A_LINE = 9  # whose mean turns only slowly, where levels or causes compete
_SEARCH_DRAWS = 200
_SEARCH_ROWS = 200
_SEARCH_ROWS_OF_A_POPULATION = 40  # where each row takes an integral over the group effects

_POPULATION = Over("", groups="population", every_draw=True)


class Plot(NamedTuple):
    """A call of `fit.plot`, and the words to go below it."""

    kind: str
    options: dict[str, Any]
    caption: str


@dataclass(frozen=True, eq=False)
class Finding:
    """One predictor's table of changes, and the plot that shows them."""

    name: str
    changes: Panel
    plot: Plot


@dataclass(frozen=True, eq=False)
class Findings:
    """Some opening lines, and a finding for each predictor that has one."""

    fitted: FittedModel  # with the rows, the draws and the units that they were worked out in
    lines: tuple[str, ...]
    predictors: tuple[Finding, ...] = ()


class _Comparison(NamedTuple):
    """The values of a predictor to compare."""

    values: list[Any]
    pairs: str  # "first" or "consecutive", as for `effects()`
    note: str


def findings(fitted: FittedModel, interval: float) -> Findings:
    """In the units of the response's own column, unless the model cannot answer in those."""
    try:
        return _findings(fitted, interval, "original")
    except UnevenSpreadError as why:
        as_modelled = _findings(fitted, interval, "model")
        excuse = f"They are not in original units. {why}"
        return replace(as_modelled, lines=(*as_modelled.lines, excuse))


def _findings(fitted: FittedModel, interval: float, scale: str) -> Findings:
    try:
        sample = sample_rows(fitted, _MOST_ROWS, "This section")
        require_one_row_each(fitted.design, sample.source, "this section")
        at_time = fitted if fitted.horizon else at_horizon(fitted, sample.block)
        reduced = _reduced(at_time, sample, scale)
        average = _average(reduced, interval)
    except UnevenSpreadError:
        raise
    except InputError as why:  # as when the fit no longer holds its rows
        return Findings(fitted, (str(why),))

    names = fitted.design.variables
    predictors = []
    for name in names[:_MOST_PREDICTORS]:
        try:
            finding = _finding(reduced, sample, name, interval)
        except UnevenSpreadError:
            raise
        except InputError:  # as when these values would make a level that was never seen
            continue
        if finding:
            predictors.append(finding)

    lines = [_for_whom(fitted), average]
    if predictors:
        units = ", in percentage points," if reduced.probability else ""
        lines.append(
            f"Each table gives the change in {_quantity(reduced)}{units} when one predictor is "
            "changed and the others stay as they are, on average over the rows. Estimates are "
            "posterior medians."
        )
    if len(names) > _MOST_PREDICTORS:
        lines.append(f"These are the first {_MOST_PREDICTORS} of {len(names):,} predictors.")
    if not fitted.design.spec.survey:
        lines.append(sample.note)
    return Findings(reduced, tuple(line for line in lines if line), tuple(predictors))


def _reduced(fitted: FittedModel, sample: RowSample, scale: str) -> FittedModel:
    """The fit on the sample's rows, with few enough draws, and on that scale if it can be."""
    if not fitted.design.spec.survey:  # whose averages need every cluster
        problem = replace(fitted.problem, rows=MemoryRows(sample.block, sample.frame))
        fitted = replace(fitted, problem=problem)
    fewer_draws = thinned(fitted, _MOST_DRAWS)
    try:
        rescaled = fewer_draws.on_scale(scale)
        rescaled.at(sample.block[:1]).mean()  # which raises if there is no mean in those units
    except InputError:
        rescaled = fewer_draws
    if rescaled.inverse:
        return rescaled
    return fitted if fitted.linear else fewer_draws  # A linear mean is cheap at every draw.


def _for_whom(fitted: FittedModel) -> str:
    moments = fitted.problem.moments
    design = fitted.design
    rows = f"the {moments.count:,} rows of the data"
    if design.spec.sampling_weights:
        rows = f"the population that {rows} stand for"
    elif not math.isclose(total := moments.weight / weighting.factor(design), moments.count):
        rows += f", whose weights sum to {total:,.6g}"
    sentences = [f"These findings are about {rows}."]
    if design.spec.subject:
        sentences.append(f"Each {design.spec.subject} counts once, however many rows it has.")
    if design.dropped:
        sentences.append(f"{design.dropped:,} more had missing values, and were left out.")
    groupings = [encoder.grouping.name for encoder in design.latent if encoder.grouping.by]
    if groupings:
        sentences.append(
            "They hold for the whole population that the levels of "
            f"{listing(dict.fromkeys(groupings))} come from, and not only for those that were seen."
        )
    if any(encoder.steps for encoder in design.latent):
        sentences.append("They hold in the long run, and not only at the times that were seen.")
    return " ".join(sentences)


def _average(fitted: FittedModel, interval: float) -> str:
    """A sentence with the average response. A response of several levels has none."""
    if fitted.levels:
        return ""
    draws = effects.means(fitted, None, None, _POPULATION).values
    unit = "%" if fitted.probability else ""
    parts = []
    causes = [f" for {cause}" for cause in outcomes(fitted)] or [""]
    for texts, cause in zip(rounded(_estimates(fitted, draws, interval)), causes, strict=True):
        median, lower, upper = (text + unit for text in texts)
        parts.append(f"{median}{cause} ({percent(interval)} interval {lower} to {upper})")
    return f"On average {_quantity(fitted)} is {', and '.join(parts)}."


def _finding(fitted: FittedModel, sample: RowSample, name: str, interval: float) -> Finding | None:
    """None for a constant column, and for one that is only the time of a series."""
    design = fitted.design
    times_a_series = any(name in encoder.steps for encoder in design.latent)
    if times_a_series and not steps_of(design, name)[1]:
        return None
    levels = list(effects.contrasted(fitted, name) or ())
    values, pairs, note = _of_levels(levels) if levels else _of_number(fitted, sample, name)
    if len(values) < 2:
        return None
    draws = effects.effects(fitted, name, values, None, _POPULATION, "difference", pairs).values

    texts = _texts([shown(design, name, value) for value in values])
    steps = pairwise(texts) if pairs == "consecutive" else [(texts[0], to) for to in texts[1:]]
    index = [f"from {start} to {end}" for start, end in steps]
    if names := outcomes(fitted).values():
        index = [f"{step}: {outcome}" for step in index for outcome in names]
    columns = ["change", *map(percent, tails(interval))]
    table = pd.DataFrame(_estimates(fitted, draws, interval), index, columns)
    plot = _plot_of_levels(fitted, name, values) if levels else _plot_of_number(fitted, name)
    if fitted.horizon and name in design.spec.side_columns:
        options = {"variable": name, "values": values if levels else None}
        plot = Plot("hazard_ratio", options, f"The hazard ratio of {name} as time passes.")
    return Finding(name, Panel("", (note,) if note else (), table, rounded_together=3), plot)


def _of_levels(levels: list[Any]) -> _Comparison:
    if len(levels) <= _MOST_VALUES:
        return _Comparison(levels, "first", "")
    note = f"The first {_MOST_VALUES} of {len(levels):,} levels."
    return _Comparison(levels[:_MOST_VALUES], "first", note)


def _of_number(fitted: FittedModel, sample: RowSample, name: str) -> _Comparison:
    """Every value compared is one that occurs, since a number may stand for a category."""
    column = sample.frame[name]
    if turns := _turns(fitted, sample, name):
        note = "The curve turns, so each clear rise or fall has a line of its own."
        return _Comparison(turns[:_MOST_VALUES], "consecutive", note)
    weights = sample.block.weights
    lower, upper = np.quantile(
        column, [0.25, 0.75], weights=weights, method="inverted_cdf"
    ).tolist()
    if lower < upper:
        return _Comparison([lower, upper], "first", "From its lower to its upper quartile.")
    # Most rows have the same value, so the extremes are compared.
    return _Comparison(np.unique([column.min(), column.max()]).tolist(), "first", "")


def _turns(fitted: FittedModel, sample: RowSample, name: str) -> list[float]:
    """The values of a number between which the mean clearly rises and falls in turn; or none."""
    _, averaged_terms = to_read(fitted, "population")
    count = _SEARCH_ROWS_OF_A_POPULATION if averaged_terms else _SEARCH_ROWS
    places = np.unique(np.linspace(0, len(sample.block) - 1, count).astype(int))
    rows = MemoryRows(sample.block[places], sample.frame.iloc[places])
    draws = replace(thinned(fitted, _SEARCH_DRAWS).draws, correction={})  # The rows are given.
    fitted = replace(fitted, problem=replace(fitted.problem, rows=rows), draws=draws)

    distinct = sample.frame[name].unique()
    steps = _SEARCH_VALUES if _may_bend(fitted.design, name) else _SEARCH_VALUES_OF_A_LINE
    x = np.unique(np.quantile(distinct, np.linspace(0, 1, steps), method="nearest"))
    means = effects.means(fitted, {name: x}, None, _POPULATION).values
    curves = means.reshape(len(x), -1, len(fitted.beta))  # (x, level of the response, draw)
    level_that_moves_most = np.ptp(np.median(curves, axis=2), axis=0).argmax()
    return x[turning_points(curves[:, level_that_moves_most])].tolist()


def _may_bend(design: Design, name: str) -> bool:
    """Whether the number acts through a smooth, a curve or any function, and not as it stands."""
    terms = design.spec.terms
    functions = [factor for factor in terms.factors if not factor.column]
    arguments = [argument for call in terms.calls for argument in call.arguments]
    return bool(terms.curve) or name in columns_read_by([*functions, *arguments])


def curves_of(fitted: FittedModel) -> str:
    """What a survival plot shows."""
    return "The share that has had each event" if outcomes(fitted) else "The share that survives"


def _plot_of_levels(fitted: FittedModel, name: str, levels: list[Any]) -> Plot:
    if fitted.horizon:
        caption = f"{curves_of(fitted)} among the rows of each {name}, as they are."
        return Plot("survival", {"by": name}, caption)
    options = {"variables": {name: levels}, "groups": "population"}
    return Plot("means", options, f"{_quantity(fitted, 'The')} if every row had each {name}.")


def _plot_of_number(fitted: FittedModel, name: str) -> Plot:
    time = fitted.horizon.times[0] if fitted.horizon else None
    options = {"variable": name, "groups": "population", "time": time}
    return Plot("curve", options, f"{_quantity(fitted, 'The')} as {name} changes.")


def _quantity(fitted: FittedModel, the: str = "the") -> str:
    """What the findings are changes in."""
    if fitted.levels:
        return f"{the} probability of each level of {fitted.design.response}"
    if fitted.probability or isinstance(fitted.problem.family, IsWorking):
        return f"{the} {mean_name(fitted)}"
    return f"{the} expected {mean_name(fitted)}"


def _estimates(fitted: FittedModel, draws: Array, interval: float) -> Array:
    """(quantity, 3) from (quantity, draw): the median and the interval. Chances are in percent."""
    estimates = np.quantile(draws, [0.5, *tails(interval)], axis=1).T
    return 100 * estimates if fitted.probability else estimates


def _texts(values: list[Any]) -> list[str]:
    """The values in four digits, or enough to tell them apart, without trailing zeros."""

    def trimmed(value: float, digits: int) -> str:
        text = number(value, digits)
        has_decimals = "." in text and "e" not in text
        return text.rstrip("0").removesuffix(".") if has_decimals else text

    return spelt(values, 4, trimmed)
