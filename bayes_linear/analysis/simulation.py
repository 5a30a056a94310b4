"""Simulated responses, one for each draw and row, as xarray data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_linear import progress
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.analysis.subsets import generator, row_labels
from bayes_linear.design.new_rows import new_rows
from bayes_linear.design.rows import Block
from bayes_linear.memory import require_memory

if TYPE_CHECKING:
    from xarray import DataArray, DataTree


def predict_draws(
    fitted: FittedModel, data: Any, inputs: Mapping[str, Any], seed: int | None, groups: str
) -> DataArray:
    """(chain, draw, row) for the rows of `data`; NaN where a row is incomplete."""
    rng, parts, count = generator(seed), [], 0
    if fitted.problem.groups:
        fitted = replace(fitted, seed=int(rng.integers(2**62)))
    for rows in new_rows(fitted.design, data, {**inputs, "se": None}, groups):
        _require_room(fitted, count := count + len(rows.block))
        parts.append(rows)
    y = _outcomes(fitted, Block.join([rows.block for rows in parts]), rng)
    y.values[..., ~np.concatenate([rows.complete for rows in parts])] = np.nan
    return y


def simulated(fitted: FittedModel, block: Block, rng: np.random.Generator, group: str) -> DataTree:
    """ArviZ data with `y` in the groups `group` and `observed_data`."""
    import xarray as xr

    _require_room(fitted, len(block))
    y = _outcomes(fitted, block, rng)
    observed = xr.Dataset({"y": ("row", np.array(block.y))}, {"row": y["row"]})
    return xr.DataTree.from_dict({group: y.to_dataset(), "observed_data": observed})


def _outcomes(fitted: FittedModel, block: Block, rng: np.random.Generator) -> DataArray:
    import xarray as xr

    values = np.empty((len(fitted.beta), len(block)))
    with progress.bar("Simulating", len(block)) as report:
        for start in range(0, len(block), fitted.piece):
            rows = slice(start, start + fitted.piece)
            values[:, rows] = fitted.at(block[rows]).draw(rng).T
            report(start)
    chains, draws = fitted.draws.beta.shape[:2]
    coords = {"chain": np.arange(chains), "draw": np.arange(draws), "row": row_labels(block.index)}
    return xr.DataArray(values.reshape(chains, draws, len(block)), coords, tuple(coords), "y")


def _require_room(fitted: FittedModel, rows: int) -> None:
    draws = len(fitted.beta)
    require_memory(
        10 * rows * (draws + 2 * fitted.problem.d),  # eight bytes a number, and some to work in
        f"Holding {draws:,} draws of {rows:,} rows or more",
        "Use fewer rows at a time, or predict() for intervals.",
    )
