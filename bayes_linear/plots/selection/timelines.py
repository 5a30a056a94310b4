"""The training rows and some later ones, as series in time.

The time is the first of these that the model has:

1. that of a series, such as ar1(t);
2. a date, or the argument of a smooth, in which the later rows go beyond the training rows;
3. any number in which they all come after the training rows.

Rows are of one series if they share the grouping of that term, as in ar1(t | g), and any other
labels or groups that tell apart rows of the same time.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_linear import arguments
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, listing
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.new_rows import named
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.calls import SeriesCall
from bayes_linear.inputs.formula.expressions import columns_in, evaluate
from bayes_linear.inputs.formula.terms import Factor, column_factor, columns_read_by
from bayes_linear.inputs.tables.columns.times import TimeScale
from bayes_linear.inputs.tables.opening import open_table
from bayes_linear.plots.selection.parameters import position_of
from bayes_linear.plots.selection.predictors import column_names, settings
from bayes_linear.plots.selection.rows import sample_rows
from bayes_linear.posterior.effects.effects import contrasted
from bayes_linear.posterior.fitted import FittedModel

_MOST_ROWS = 1_000_000  # of the training rows. A few series are picked from them, so it is many


class Timeline(NamedTuple):
    """One series. Both tables have a `time` and a `response`, and are in order of time."""

    name: str
    past: pd.DataFrame
    future: pd.DataFrame  # on the rows' positions in the user's table


@dataclass(frozen=True, eq=False)
class Timelines:
    """`past` and `future` have each row's `time` and `response`, and then its values of `by`.

    Those last columns are numbered from 0, since the user's may have any name. A response that the
    later rows lack is NaN.
    """

    design: Design
    time: Factor
    by: list[str]
    past: pd.DataFrame
    future: pd.DataFrame
    note: str  # if training rows were left out

    @staticmethod
    def of(fitted: FittedModel, over: Any, variable: str | None, by: Any) -> "Timelines":
        """The responses are in the fit's units, and a count of successes is a share."""
        design = fitted.design
        sample = sample_rows(fitted, _MOST_ROWS, "The forecast plot")
        later = _read(design, over)
        time = _time(design, sample.frame, later, variable)
        if by is None:
            by = _series_columns(fitted, time, sample.frame)
        by = arguments.column_names("by=", by)
        for name in by:
            position_of(name, column_names(design), "variable")
        by = [name for name in by if name in later]  # New levels need no ids.

        def table(frame: pd.DataFrame, y: Array) -> pd.DataFrame:
            y = fitted.inverse(y) if fitted.inverse else y
            rows = frame[by].astype(object).set_axis(range(len(by)), axis=1)
            rows.insert(0, "time", _values(design, time, frame))
            rows.insert(1, "response", y)
            return rows.dropna(subset=rows.columns.drop("response")).sort_values("time")

        future = table(later, _responses(design, later))
        if future.empty:
            raise InputError(f"over= has no row with a value of {listing([time.name, *by])}.")
        past = table(sample.frame, sample.block.observed)
        return Timelines(design, time, by, past, future, sample.note)

    @property
    def scale(self) -> TimeScale | None:
        """How the times were made numbers, if they are dates or durations."""
        return self.design.schema.times.get(self.time.column or "")

    @property
    def count(self) -> int:
        """How many series the later rows have."""
        return len(self._keys)

    def first(self, count: int) -> list[Timeline]:
        """So many series, in the order in which the later rows first have them."""
        series = []
        for key in islice(self._keys, count):
            name = ", ".join(settings(self.design, dict(zip(self.by, key, strict=True))))
            past, future = (
                rows[(rows.iloc[:, 2:] == list(key)).all(axis=1)]
                for rows in (self.past, self.future)
            )
            series.append(Timeline(name, past, future))
        return series

    @cached_property
    def _keys(self) -> list[tuple[Any, ...]]:
        return list(dict.fromkeys(map(tuple, self.future.sort_index().iloc[:, 2:].to_numpy())))


def _read(design: Design, over: Any) -> pd.DataFrame:
    """The predictors, and whichever of the model's other columns the rows have; numbered from 0."""
    table = open_table(named(design.spec, over), design.variables)
    of_response = columns_in(design.spec.terms.response.node)
    optional = [*design.spec.terms.ids, *of_response, *design.spec.named.values()]
    present = [name for name in optional if name in table.columns]
    columns = tuple(dict.fromkeys([*design.variables, *present]))
    schema = replace(design.schema, columns=columns)
    chunks = table.chunks(columns or table.columns[:1])
    frame = pd.concat(map(schema.clean, chunks), ignore_index=True)
    if not len(frame):
        raise InputError("over= has no rows to forecast.")
    return frame


def _values(design: Design, factor: Factor, frame: pd.DataFrame) -> Array:
    """The factor in each row. It is NaN where a column has a gap."""
    with np.errstate(all="ignore"):
        return np.asarray(evaluate(factor.node, SelectedRows.of(frame), design.state), float)


def _responses(design: Design, frame: pd.DataFrame) -> Array:
    """As `Block.observed` has those of the training rows."""
    spec = design.spec
    response = spec.terms.response
    if not set(columns_in(response.node)) <= set(frame):
        return np.full(len(frame), np.nan)
    y = frame[response.column] if response.column else pd.Series(_values(design, response, frame))
    if design.event is not None:
        y = (y.astype(object) == design.event).where(y.notna())
    trials = spec.inputs.get(spec.support.counted_by, 1.0)
    if not isinstance(trials, float):
        trials = frame.get(trials, np.nan)
    return (y.astype(float) / trials).to_numpy()


def _time(design: Design, past: pd.DataFrame, later: pd.DataFrame, variable: str | None) -> Factor:
    numbers = [name for name in design.variables if name not in design.schema.levels]
    if variable is not None:
        position_of(variable, numbers, "column of numbers or dates")
        return column_factor(variable)
    calls = design.spec.terms.calls
    if series := [call for call in calls if isinstance(call, SeriesCall)]:
        return series[0].arguments[0]

    smoothed = columns_read_by(argument for call in calls for argument in call.arguments)
    dated = [name for name in numbers if name in design.schema.times]
    go_beyond = [name for name in numbers if later[name].max() > past[name].max()]
    for candidates in (
        [name for name in go_beyond if name in dated],
        [name for name in go_beyond if name in smoothed and later[name].min() >= past[name].min()],
        [name for name in go_beyond if later[name].min() >= past[name].max()],
    ):
        if len(candidates) == 1:
            return column_factor(candidates[0])
        if candidates:
            raise InputError(f"Any of {listing(candidates)} could be the time. Name it: variable=.")
    raise InputError(
        "The forecast plot needs a time: a term such as ar1(t), or a predictor in which the rows "
        'of over= come after the training rows. Name one with variable=, or use "curve".'
    )


def _series_columns(fitted: FittedModel, time: Factor, past: pd.DataFrame) -> list[str]:
    design = fitted.design
    terms = design.spec.terms
    by = list(dict.fromkeys(name for call in terms.calls for name in call.within))

    def distinct_rows(names: list[str]) -> int:
        return len(past[list(dict.fromkeys([*columns_in(time.node), *names]))].drop_duplicates())

    labels = [name for name in design.variables if contrasted(fitted, name)]
    for name in (*terms.ids, *labels):
        if distinct_rows([*by, name]) > distinct_rows(by):
            by.append(name)
    return by
