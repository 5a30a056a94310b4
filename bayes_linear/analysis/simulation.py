"""Simulated responses, one for each draw and row, as xarray data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_linear import progress
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.analysis.subsets import generator, row_labels
from bayes_linear.arrays import Array
from bayes_linear.design.rows import Block
from bayes_linear.memory import require_memory

if TYPE_CHECKING:
    from xarray import DataArray, DataTree


def predict_draws(fitted: FittedModel, data: Any, offset: Any, seed: int | None) -> DataArray:
    """(chain, draw, row) for the rows of `data`; NaN where a row is incomplete."""
    rng, parts, count = generator(seed), [], 0
    for rows in fitted.design.predictors(data, offset):
        _require_room(fitted, count := count + len(rows.X))
        parts.append((rows.X, np.where(rows.complete, rows.offset, np.nan), rows.index))
    Xs, offsets, indexes = zip(*parts, strict=True)
    index = indexes[0].append(list(indexes[1:]))
    return _outcomes(fitted, np.concatenate(Xs), np.concatenate(offsets), index, rng)


def simulated(fitted: FittedModel, block: Block, rng: np.random.Generator, group: str) -> DataTree:
    """ArviZ data with `y` in the groups `group` and `observed_data`."""
    import xarray as xr

    _require_room(fitted, len(block))
    y = _outcomes(fitted, block.X, block.offset, block.index, rng)
    observed = xr.Dataset({"y": ("row", np.array(block.y))}, {"row": y["row"]})
    return xr.DataTree.from_dict({group: y.to_dataset(), "observed_data": observed})


def _outcomes(
    fitted: FittedModel, X: Array, offset: Array, index: pd.Index, rng: np.random.Generator
) -> DataArray:
    """A NaN offset marks a row to leave as NaN."""
    import xarray as xr

    values = np.empty((len(fitted.beta), len(X)))
    with progress.bar("Simulating", len(X)) as report:
        for start in range(0, len(X), fitted.piece):
            rows = slice(start, start + fitted.piece)
            values[:, rows] = fitted.outcome(X[rows], offset[rows], rng).T
            report(start)
    values[:, np.isnan(offset)] = np.nan
    chains, draws = fitted.draws.beta.shape[:2]
    coords = {"chain": np.arange(chains), "draw": np.arange(draws), "row": row_labels(index)}
    return xr.DataArray(values.reshape(chains, draws, len(X)), coords, tuple(coords), "y")


def _require_room(fitted: FittedModel, rows: int) -> None:
    draws = len(fitted.beta)
    require_memory(
        10 * rows * (draws + 2 * fitted.problem.d),  # eight bytes a number, and some to work in
        f"Holding {draws:,} draws of {rows:,} rows or more",
        "Use fewer rows at a time, or predict() for intervals.",
    )
