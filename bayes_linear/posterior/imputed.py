"""What a fit with missing predictors says of them: completed tables, and what they cost.

A coefficient's *share of variance* that is due to the gaps is 1 − W/T, where T is its posterior
variance and W is that on one completed table. It is Rubin's (1987) fraction of missing information.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_linear.arguments import require_count
from bayes_linear.errors import InputError
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.samplers.imputation.table import completed
from bayes_linear.inputs.design import gaps
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.rows import JoinedRows, MemoryRows, Rows
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.subsets import training_rows

# Over so many tables an average's own noise is a tenth of one table's, which is small already.
_TABLES_IN_AN_AVERAGE = 10


def imputations(fitted: FittedModel, count: int) -> list[pd.DataFrame]:
    """The model's own columns, on the training rows' index, in their own types."""
    design = fitted.design
    if design.spec.missing != "impute":
        raise InputError('imputations() is for a model that was built with missing="impute".')
    rows = training_rows(fitted.problem, "imputations()")
    tables = _some_tables(fitted.draws, require_count("count", count, 1))
    if len(tables) < count:
        raise InputError(f"The fit keeps {len(tables)} completed tables, not {count:,}.")
    frames = (next(completed(design, rows, table).frames()) for table in tables)
    return [_as_given(design, frame) for frame in frames]


def _some_tables(draws: Draws, count: int) -> list[dict[str, np.ndarray]]:
    """As far apart along the chains as can be. With no gaps, each is empty."""
    kept = draws.imputed.count or count
    places = np.unique(np.linspace(kept - 1, 0, count).round().astype(int))
    return [draws.imputed.table(k) for k in places]


def _as_given(design: Design, frame: pd.DataFrame) -> pd.DataFrame:
    schema = design.schema
    frame = frame[list(design.spec.columns)].copy()
    for name, scale in schema.times.items():
        frame[name] = [scale.value(x) for x in frame[name]]
    types = dict.fromkeys(schema.integers, "int64") | dict.fromkeys(schema.booleans, "bool")
    whole = frame.columns[frame.notna().all()].difference(list(schema.times))
    return frame.astype({name: kind for name, kind in types.items() if name in whole})


def rows_to_average(fitted: FittedModel, rows: Rows) -> Rows:
    """The rows, where each that has a gap is shared among several of its completions."""
    design = fitted.design
    if not fitted.draws.imputed.count or design.spec.subject:  # whose rows cannot be repeated
        return rows
    block, frame = rows.load("An average"), pd.concat(rows.frames())
    markers = [gaps.marker(column.name) for column in gaps.incomplete(design)]
    has_gap = (frame[markers] >= 0).any(axis="columns").to_numpy()
    whole, partial = (np.flatnonzero(mask) for mask in (~has_gap, has_gap))
    if not len(partial):
        return rows
    tables = _some_tables(fitted.draws, _TABLES_IN_AN_AVERAGE)
    shared = replace(block[partial], weights=block.weights[partial] / len(tables))
    to_fill = MemoryRows(shared, frame.iloc[partial])
    copies = [completed(design, to_fill, table) for table in tables]
    return JoinedRows(MemoryRows(block[whole], frame.iloc[whole]), *copies)


def shares_of_variance(fitted: FittedModel) -> pd.Series:
    """Of each row of the summary. Its Monte Carlo error is about 0.03."""
    assert fitted.draws.checked is not None
    names, total = fitted.draws.parameters(fitted.problem.names)
    _, within = fitted.draws.checked.parameters(fitted.problem.names)
    shares = 1 - within.var(axis=(1, 2)) / total.var(axis=(1, 2))
    return pd.Series(shares.clip(0), names).drop(fitted.problem.coefficients.hidden)
