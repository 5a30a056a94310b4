"""What each predictor does to the response, in the response's own units."""

import contextlib
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_linear.analysis import cautions, effects
from bayes_linear.analysis.averages import Over, shown
from bayes_linear.analysis.diagnostics import describe, tails
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.analysis.groups import group_names
from bayes_linear.analysis.subsets import thinned
from bayes_linear.design.rows import MemoryRows
from bayes_linear.display import Panel, number
from bayes_linear.errors import InputError, listing
from bayes_linear.present.plots import choose

_MOST_ROWS, _MOST_DRAWS, _MOST_VARIABLES, _MOST_LEVELS = 5000, 1000, 20, 12


def percent(p: float) -> str:
    return f"{100 * p:.4g}%"


def explain(fitted: FittedModel, interval: float) -> Panel:
    """A line for each contrast. A number goes from its lower quartile to its upper one."""
    design, sample = fitted.design, choose.Sample.of(fitted, _MOST_ROWS, "This section")
    fitted = choose.with_horizon(fitted, sample.block)
    frame = sample.frame()
    problem = replace(fitted.problem, rows=MemoryRows(sample.block, frame))
    few = replace(fitted if fitted.linear else thinned(fitted, _MOST_DRAWS), problem=problem)
    with contextlib.suppress(InputError):  # then the response stays as it is modelled
        original = thinned(few, _MOST_DRAWS).on_scale("original")
        original.at(sample.block[:1]).mean()
        few = original if original.inverse else few
    tables, medians, over = [], False, Over("", groups="population", every_draw=True)
    for name in design.variables[:_MOST_VARIABLES]:
        values = effects.contrasted(fitted, name) or _quartiles(frame[name], sample.block.weights)
        in_series = any(name in encoder.steps for encoder in design.latent)
        if len(values := list(values)[:_MOST_LEVELS]) < 2 or (
            in_series and not effects.steps_of(design, name)[1]
        ):
            continue
        with contextlib.suppress(InputError):  # such as a level that these values would make
            found = effects.effects(few, name, values, None, over, "difference", "first")
            low, *others = (_text(shown(design, name, value)) for value in values)
            changes = [f"{name} from {low} to {high}" for high in others]
            index = [f"{change}: {level}" for change in changes for level in few.levels] or changes
            tables.append(describe(found.values, index, interval).drop(columns="sd"))
            if cautions.may_be_heavy(few) and cautions.too_heavy(found.values).any():
                tables[-1]["mean"], medians = np.median(found.values, axis=1), True
    if not tables:
        raise InputError("The model has no predictor whose effect can be shown.")
    table = pd.concat(tables).set_axis(["change", *map(percent, tails(interval))], axis=1)
    what = f"the expected {few.inverse.column if few.inverse else design.response}"
    if few.probability:
        table, what = 100 * table, f"the {choose.meaning(few)}, in percentage points,"
        what = what.replace("probability of ", "probability of each level of ", bool(few.levels))
    elif few.support.censored_by:
        what += ", before its limits,"
    lines = [
        f"Each row gives the change in {what} when one predictor is changed and the others stay as "
        "they are, on average over the data. A number goes from its lower to its upper quartile."
    ]
    if groups := listing(group_names(problem)):
        lines.append(
            f"The changes are for the whole population that the levels of {groups} come from, and "
            "not only for those in the data."
        )
    if medians:
        lines.append("A change whose draws have too heavy a tail for a mean is given as a median.")
    if len(design.variables) > _MOST_VARIABLES:
        lines.append(
            f"These are the first {_MOST_VARIABLES} of {len(design.variables):,} predictors."
        )
    return Panel("", (*lines, *filter(None, [sample.note])), table)


def _quartiles(column: pd.Series, weights: np.ndarray) -> list[float]:
    """Values that occur; the extremes, where most rows have the same one."""
    found = np.unique(np.quantile(column, [0.25, 0.75], weights=weights, method="inverted_cdf"))
    return (found if len(found) == 2 else np.unique([column.min(), column.max()])).tolist()


def _text(value: object) -> str:
    return (
        number(value).rstrip("0")
        if isinstance(value, float) and 1e-3 <= abs(value) < 1000
        else number(value)
    )
