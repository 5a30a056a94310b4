"""Missing predictors that are to be imputed: where they are, and what values they can take.

A design needs a number in every cell, to learn its levels, knots and priors from. So each gap first
gets a *stand-in*, a random one of its column's values. No answer rests on those: the sampler in
`inference/samplers/imputation` replaces them. Beside each incomplete column, the rows' frame keeps
a *marker*, which numbers its gaps from 0 and is −1 where the value was seen.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.selection import DroppedRows, SelectedRows, sift
from bayes_linear.inputs.design.values import level_codes
from bayes_linear.inputs.formula.expressions import Learned, columns_in, evaluate
from bayes_linear.inputs.formula.spec import ModelSpec
from bayes_linear.inputs.formula.terms import column_factor, columns_read_by
from bayes_linear.inputs.formula.transforms import Spline

# A number counts as ordered levels if it has so few values, each seen so often on average.
_FEW_VALUES, _REPEATS = 8, 3
_CLEAR_SKEW = 0.05  # about skewness²/12, at 0.8. Which values are missing seldom makes so much
MOST_LEVELS = 20  # of a column that is imputed. Its regression costs the square of their number


def marker(name: str) -> str:
    """No table's own column has such a name."""
    return f"\0gaps of {name}"


def imputable(spec: ModelSpec) -> list[str]:
    """The predictors, but for those of a group, a series' time, an offset or a curve."""
    terms = spec.terms
    in_series = (call.arguments for call in terms.calls if call.function == "ar1")
    of_curve = dict(terms.covariates).values()
    fixed = {name for by in terms.groupings for name in by}
    fixed.update(*map(columns_read_by, [terms.offsets, of_curve, *in_series]), spec.input_columns)
    return [name for name in terms.variables if name not in fixed]


def sift_with_stand_ins(
    selected: SelectedRows, spec: ModelSpec, arrays: Mapping[str, Array] | None = None
) -> tuple[SelectedRows, DroppedRows]:
    """As `sift`, of all a table's rows. Only those with no response are left out."""
    if spec.sparse:
        raise InputError('missing="impute" needs a table or a dense X, not a sparse one.')
    can_impute = imputable(spec)
    gaps = {name: mask for name, mask in selected.gaps(()) if name in can_impute}
    rng = np.random.default_rng(0)
    columns = dict(selected.columns)
    for name, mask in gaps.items():
        if mask.all():
            raise InputError(f"Column {name!r} has no value in any row. Leave it out of the model.")
        donors = np.arange(len(mask))
        donors[mask] = rng.choice(donors[~mask], mask.sum())
        columns[name] = columns[name][donors]
    usable, dropped = sift(replace(selected, columns=columns), spec, arrays)
    _require_only_responses(dropped, spec)

    for name, mask in gaps.items():
        places = np.asarray(usable.rows)[mask[usable.rows]]
        if len(places) == len(usable) > 0:
            raise InputError(f"Column {name!r} has no value in any row that has a response.")
        columns[marker(name)] = np.full(len(mask), -1.0)
        columns[marker(name)][places] = np.arange(len(places))
    return replace(usable, columns=columns), dropped


def _require_only_responses(dropped: DroppedRows, spec: ModelSpec) -> None:
    support = spec.support
    roles = [support.counted_by, support.ended_by, *support.conditions]
    of_response = {*roles, *map(spec.named.get, roles), *columns_in(spec.terms.response.node)}
    of_response.update(columns_read_by(spec.conditions.values()))
    if others := [name for name in dropped.by_column if name not in of_response]:
        raise InputError(
            f"There are missing values in {in_quotes(others)}, which cannot be imputed: only a "
            "predictor's can, and not a group's, a weight's, an offset's or a curve's own "
            "column's. Fill them in, or leave those rows out."
        )


@dataclass(frozen=True, eq=False)
class Predictor:
    """A column as its own regression on the other predictors sees it.

    Its *values* are its numbers, or if it has `levels` their places among those. A number's
    *score* is itself, or log(itself + shift) if that is nearer to normal, standardised.
    """

    name: str
    missing: int  # how many of the training rows lack it
    levels: tuple[Any, ...] = ()
    is_ordered: bool = False
    is_label: bool = False  # whether the table holds it as labels
    shift: float | None = None
    mean: float = 0.0
    sd: float = 1.0
    is_whole: bool = False
    least: float = -np.inf

    @property
    def width(self) -> int:
        """Of its `regressors`."""
        return len(self.levels) - 1 if self.levels else 1

    def read(self, selected: SelectedRows) -> Array:
        """The values of rows that have no gap in it."""
        if not self.levels:
            return np.array(selected[self.name])
        return level_codes(column_factor(self.name), self.levels, selected, {}).astype(float)

    def column(self, values: Array) -> Any:
        """The inverse of that."""
        if self.is_label:
            return pd.Categorical.from_codes(values.astype(np.intp), self.levels, validate=False)
        return np.array(self.levels, float)[values.astype(np.intp)] if self.levels else values

    def regressors(self, values: Array) -> Array:
        """(n, width): the score, or a dummy for each level but the first."""
        if self.levels:
            return 1.0 * np.equal.outer(values, range(1, len(self.levels)))
        if self.shift is not None:  # A new row may lie below all that were seen.
            values = np.log(np.maximum(values + self.shift, np.exp(self.mean - 10 * self.sd)))
        return (values[:, None] - self.mean) / self.sd

    def from_scores(self, scores: Array) -> Array:
        values = self.mean + self.sd * scores
        if self.shift is not None:
            values = np.exp(values) - self.shift
        return np.maximum(values.round() if self.is_whole else values, self.least)


def with_predictors(design: Design, usable: SelectedRows) -> Design:
    """The design, with what `predictors` needs to know of each column's observed values."""
    state = dict(design.state)
    for name in imputable(design.spec):
        is_seen = usable[marker(name)] < 0 if marker(name) in usable.columns else slice(None)
        seen = usable[name][is_seen]
        missing = len(usable) - len(seen)
        if name in design.levels:
            if missing and len(design.levels[name]) > MOST_LEVELS:
                raise InputError(
                    f"Column {name!r} has {len(design.levels[name]):,} levels, and at most "
                    f"{MOST_LEVELS} can be imputed. Merge some, or give its gaps a label."
                )
            state[_key(name)] = (missing, name in design.schema.orders)
            continue
        distinct = np.unique(seen)
        if missing and len(distinct) == 1:
            raise InputError(f"Column {name!r} is {seen[0]:g} wherever it is seen. Leave it out.")
        has_few = 1 < len(distinct) <= min(_FEW_VALUES, max(len(seen) / _REPEATS, 2))
        state[_key(name)] = (missing, has_few, *(distinct if has_few else _scale_of(seen)))
    return replace(design, state={key: tuple(map(float, x)) for key, x in state.items()})


def _scale_of(x: Array) -> tuple[Any, ...]:
    """A shift or −1, the mean and sd of the scores, whether x is whole, and whether never negative.

    Of the scales, that under which x is likeliest is taken (Box and Cox 1964).
    """
    shift, scores, least = -1.0, x, np.log(x.std() or 1.0)
    for candidate, cost in _shifts(x) if np.ptp(x) else ():
        logs = np.log(x + candidate)
        if (loss := np.log(logs.std()) + logs.mean() + cost) < least:
            shift, scores, least = candidate, logs, loss
    return shift, scores.mean(), scores.std() or 1.0, (x == x.round()).all(), x.min() >= 0


def _shifts(x: Array) -> list[tuple[float, float]]:
    """Each with the gain in log likelihood, for a value, that it must bring."""
    if x.min() >= 0:
        return [(0.0 if x.min() > 0 else x[x > 0].min(), 0.0)]
    return [(sds * x.std() - x.min(), _CLEAR_SKEW) for sds in (0.1, 0.3, 1)]


def _key(name: str) -> str:
    return f"missing= {name}"


def predictors(design: Design) -> list[Predictor]:
    """Each column that can be imputed, under missing="impute"; and otherwise none."""
    found = []
    for name in imputable(design.spec) if design.spec.missing == "impute" else ():
        missing, has_order, *numbers = design.state[_key(name)]
        column = Predictor(name, int(missing), is_label=name in design.schema.levels)
        if has_order or name in design.levels:
            levels = design.levels.get(name) or tuple(numbers)
            found.append(replace(column, levels=levels, is_ordered=bool(has_order)))
            continue
        shift, mean, sd, is_whole, has_floor = numbers
        scale = {"shift": None if shift < 0 else shift, "mean": mean, "sd": sd}
        least = 0.0 if has_floor else -np.inf
        found.append(replace(column, is_whole=bool(is_whole), least=least, **scale))  # type: ignore[arg-type]
    return found


def incomplete(design: Design) -> list[Predictor]:
    return [column for column in predictors(design) if column.missing]


def with_typical_values(design: Design, selected: SelectedRows) -> SelectedRows:
    """New rows, with a mean or a first level in each gap that a regression can fill."""
    columns = dict(selected.columns)
    for column in predictors(design):
        is_gap = np.asarray(pd.isna(columns[column.name]))
        if is_gap.any() and len(column.levels) <= MOST_LEVELS:
            typical = np.zeros(1) if column.levels else column.from_scores(np.zeros(1))
            columns[column.name] = columns[column.name].copy()
            columns[column.name][is_gap] = column.column(typical)[0]
    return replace(selected, columns=columns)


def can_compute(design: Design, selected: SelectedRows, name: str) -> Any:
    """Which rows have a value of this column that every term can take, as log(x) cannot take −1."""
    possible = np.ones(len(selected), bool)
    for factor in design.spec.terms.factors:
        if factor.column is None and name in columns_in(factor.node):
            with np.errstate(all="ignore"):
                match factor.node:
                    case Learned(text, Spline() as spline, argument):
                        x = evaluate(argument, selected, design.state)
                        values = np.where(spline.refuses(x, design.state[text]), np.nan, x)
                    case node:
                        values = evaluate(node, selected, design.state)
            levels = design.factor_levels.get(factor.name)
            is_good = np.isfinite(values) if levels is None else np.isin(values, levels)
            possible &= is_good.reshape(len(selected), -1).all(axis=1)
    return possible
