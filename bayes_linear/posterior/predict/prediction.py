"""Predictions for a user's table, in pieces, so that memory does not grow with rows × draws.

This file reads the rows and lays out the result. `row_summaries.py` works out the figures.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, warn
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.latent.choices import Choices, Groups
from bayes_linear.inputs.design.new_rows import NewRows, new_rows
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.properties import IsWorking
from bayes_linear.posterior.axis import Axis
from bayes_linear.posterior.diagnose.heavy_tails import may_be_heavy
from bayes_linear.posterior.diagnose.perturbations import Perturbations, require_even_spread
from bayes_linear.posterior.fitted import UNCHECKED_BYTES, FittedModel
from bayes_linear.posterior.intervals import tails
from bayes_linear.posterior.predict import gaps
from bayes_linear.posterior.predict.population import population_mean, to_read
from bayes_linear.posterior.predict.row_summaries import rows_at_once, summariser
from bayes_linear.runtime import progress
from bayes_linear.runtime.memory import require_memory
from bayes_linear.runtime.threads import across_cores

_PIECE = 2**13  # rows at once, where each takes only a few numbers. It changes no answer
_INDEX_BYTES = 24  # about what a line's part of the index takes while that is made
_NO_AXIS = Axis()


def predict(
    fitted: FittedModel,
    data: Any,
    inputs: Mapping[str, Any],
    interval: float | None,
    kind: str,
    groups: Groups | Choices = "include",
) -> pd.DataFrame:
    """`mean` and `sd` for each row, and with an `interval` its `lower` and `upper` ends.

    The interval comes with a `median` too, if some row has a new level or lacks a moment.
    """
    if kind not in ("outcome", "mean"):
        raise InputError(f'kind must be "outcome" or "mean", not {kind!r}.')
    may_lack_moments = bool(fitted.problem.grouped or fitted.inverse)
    quantiles: dict[str, float] = {}
    if interval is not None:
        quantiles["lower"], quantiles["upper"] = tails(interval)
        if may_lack_moments:
            quantiles["median"] = 0.5

    # A probability, of a label or of surviving, has no noise. Nor has a quantile.
    with_noise = kind == "outcome" and not fitted.probability
    with_noise = with_noise and not isinstance(fitted.problem.family, IsWorking)
    if with_noise and fitted.design.spec.errors:
        _require_standard_errors(fitted.design, data)
        inputs = {**inputs, fitted.design.spec.support.scaled_by: None}  # read from its column

    perturbations = None
    if may_lack_moments and may_be_heavy(fitted):
        perturbations = Perturbations.of(fitted, fitted.problem.grouped)
    probabilities = list(quantiles.values())
    compute = summariser(fitted, probabilities, with_noise, perturbations)
    any_new_level = False
    complete_rows = 0

    def inspect(rows: Block) -> None:
        nonlocal any_new_level, complete_rows
        complete_rows += len(rows)
        require_even_spread(fitted, rows)
        any_new_level |= bool(fitted.new_levels(rows).any())

    columns = ["mean", "sd", *quantiles]
    piece = rows_at_once(fitted, probabilities)

    def of_gaps(rows: NewRows) -> Iterator[tuple[Any, Array]]:
        for places, completions in gaps.each_piece(fitted, rows):
            yield places, completions.figures(probabilities, with_noise)

    table = tabulate(
        fitted.design, data, inputs, compute, columns, piece, groups, fitted.axis, inspect, of_gaps
    )
    if fitted.support.parameters and quantiles and table["lower"].count() < complete_rows:
        warn("In some rows the curve is undefined for some draws. They are predicted as NaN.")
    if "median" in table:
        any_lacks_moments = table["sd"].count() != table["median"].count()
        if not (any_new_level or any_lacks_moments):
            del table["median"]
    return table


def _require_standard_errors(design: Design, data: Any) -> None:
    name = design.spec.errors
    if isinstance(data, pd.DataFrame) and name not in data:
        raise InputError(
            f"A new estimate's spread depends on its standard error, so the new rows need the "
            f'column {name!r}. For the true value that it estimates, pass kind="mean".'
        )


def predict_population(
    fitted: FittedModel, data: Any, inputs: Mapping[str, Any], interval: float, groups: Choices
) -> pd.DataFrame:
    """`median`, `lower` and `upper` of each row's mean, where some `groups` are integrated over."""
    choices, terms = to_read(fitted, groups)

    def compute(rows: Block) -> Array:
        means = population_mean(fitted, terms, rows)
        return np.quantile(means, [0.5, *tails(interval)], axis=-1).T

    columns = ["median", "lower", "upper"]
    inspect = partial(require_even_spread, fitted)
    return tabulate(
        fitted.design, data, inputs, compute, columns, fitted.piece, choices, fitted.axis, inspect
    )


def classify(
    fitted: FittedModel, data: Any, inputs: Mapping[str, Any], threshold: float, groups: Groups
) -> pd.Series:
    """Of two labels, the event where its chance reaches `threshold`; of more, the likeliest."""
    labels = fitted.design.labels
    if labels is None:
        raise InputError("classify() is for logistic models, and others of labels. Use predict().")
    if not 0 <= require_number("threshold", threshold) <= 1:
        raise InputError(f"threshold is a probability between 0 and 1, not {threshold!r}.")
    if fitted.levels and threshold != 0.5:
        raise InputError(
            "Among several levels the most probable is chosen, so leave threshold out."
        )

    # Each row's place among the labels, which is NaN if the row is incomplete.
    if fitted.levels:
        chances = predict(fitted, data, inputs, None, "mean", groups)["mean"]
        by_row = chances.to_numpy().reshape(-1, len(labels))
        index = chances.index[:: len(labels)].droplevel(-1)
        index = index.rename(None) if index.name == "row" else index
        places = pd.Series(by_row.argmax(axis=1), index).where(~np.isnan(by_row[:, 0]))
    else:
        probability = predict(fitted, data, inputs, None, "mean", groups)["mean"]
        places = (probability >= threshold).astype(float).where(probability.notna())
    chosen = np.array(labels, dtype=object)[places.fillna(0).to_numpy(int)]
    chosen[places.isna().to_numpy()] = None
    return pd.Series(chosen, places.index, name=fitted.design.response).infer_objects()


def tabulate(
    design: Design,
    data: Any,
    inputs: Mapping[str, Any],
    compute: Callable[[Block], Array],
    columns: Any,
    piece: int = _PIECE,
    groups: Groups | Choices = "include",
    axis: Axis = _NO_AXIS,
    inspect: Callable[[Block], None] = lambda _: None,
    of_gaps: Callable[[NewRows], Iterable[tuple[Any, Array]]] = lambda _: (),
) -> pd.DataFrame:
    """A table of `compute` for the rows of `data`, on their index, with NaN for incomplete rows.

    `compute` takes `piece` rows at a time, on all cores. It gives (rows, columns), or with an
    `axis` (rows, labels, columns). The complete rows of each block go to `inspect` first.
    `of_gaps` gives the places and the figures of any rows whose predictors are to be imputed.
    """
    total = len(data) if isinstance(data, pd.DataFrame | np.ndarray) and data.ndim else None
    shape_of_row = (axis.size, len(columns)) if axis.size else (len(columns),)
    tables = []
    done = 0
    with progress.bar("Predicting", total) as report:
        for rows in new_rows(design, data, inputs, groups):
            block = rows.block
            _require_room(total or done + len(block), done, len(columns), axis)
            inspect(block if rows.complete.all() else block[np.flatnonzero(rows.complete)])
            values = np.empty((len(block), *shape_of_row))
            results = across_cores(compute, list(block.split(piece)))
            for start, result in zip(range(0, len(block), piece), results, strict=True):
                values[start : start + piece] = result
                done += len(result)
                report(done)
            values[~rows.complete] = values[rows.with_gaps] = np.nan
            for places, figures in of_gaps(rows):
                values[places] = figures
            lines = values.reshape(-1, len(columns))
            tables.append(pd.DataFrame(lines, axis.within(block.index), columns, copy=False))
    return pd.concat(tables)


def _require_room(rows: int, done: int, columns: int, axis: Axis) -> None:
    """For a table of so many `rows`, of which some are `done` and so have their memory already."""
    lines_for_a_row = max(axis.size, 1)
    rows_to_hold = 2 * rows - done  # the parts and their join are held together
    needed = rows_to_hold * lines_for_a_row * (8 * columns + _INDEX_BYTES)
    if needed > UNCHECKED_BYTES:
        what = f"A prediction of {rows:,} rows"
        if axis.labels:
            what += " at " + " and ".join(f"{len(x):,} {name}s" for name, x in axis.labels)
        fewer = "rows or times" if "time" in dict(axis.labels) else "rows"
        require_memory(needed, what, f"Predict fewer {fewer} at a time.")
