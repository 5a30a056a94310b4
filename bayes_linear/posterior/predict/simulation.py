"""Simulated responses and their means, one for each draw and row, as xarray data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design.latent.choices import Groups
from bayes_linear.inputs.design.new_rows import new_rows
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.formula.spec import OFFSETS
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import of_output
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict.probes import require_even_spread
from bayes_linear.posterior.subsets import generator, limits_of, row_labels
from bayes_linear.runtime import progress
from bayes_linear.runtime.memory import require_memory

if TYPE_CHECKING:
    from xarray import DataArray, DataTree


def predict_draws(
    fitted: FittedModel,
    data: Any,
    inputs: Mapping[str, Any],
    kind: str,
    seed: int | None,
    groups: Groups,
) -> DataArray:
    """(chain, draw, row), and a level where there are several; NaN where a row is incomplete."""
    if not isinstance(kind, str) or kind not in ("outcome", "mean", "link"):
        raise InputError(f'kind must be "outcome", "mean" or "link", not {kind!r}.')
    if kind == "link" and fitted.inverse:
        raise InputError('kind="link" is the linear predictor, which has no other scale.')
    rng, parts, count = generator(seed), [], 0
    if fitted.problem.latent:
        fitted = replace(fitted, seed=int(rng.integers(2**62)))
    family = fitted.problem.family
    if kind == "outcome":
        inputs = {**dict.fromkeys(family.support.known), **inputs}
    else:
        inputs = {role: given for role, given in inputs.items() if role in OFFSETS}
    leading = [k for k, output in enumerate(family.outputs) if not output.auxiliary]
    levels = fitted.levels if kind == "mean" or (kind == "link" and len(leading) > 1) else ()
    for rows in new_rows(fitted.design, data, inputs, groups):
        require_room(fitted, (count := count + len(rows.block)) * max(len(levels), 1))
        require_even_spread(fitted, rows.block[np.flatnonzero(rows.complete)])
        parts.append(rows)

    def compute(at: Evaluation) -> Array:
        if kind == "link":
            return at.eta[leading] if levels else of_output(family, at.eta)
        return at.draw(rng) if kind == "outcome" else at.mean()

    y = by_draw(fitted, Block.join([rows.block for rows in parts]), compute, levels)
    if kind == "outcome" and fitted.levels:
        text = any(isinstance(level, str) for level in fitted.levels)
        y = y.copy(
            data=np.array(fitted.levels, object if text else float)[y.values.astype(np.int8)]
        )
    y.values[:, :, ~np.concatenate([rows.complete for rows in parts])] = np.nan
    return y


def simulated(fitted: FittedModel, block: Block, rng: np.random.Generator, group: str) -> DataTree:
    """ArviZ data with `y` in the groups `group` and `observed_data`."""
    import xarray as xr

    require_room(fitted, len(block))
    y = replicates(fitted, block, rng)
    observed = xr.Dataset({"y": ("row", np.array(block.y))}, {"row": y["row"]})
    return xr.DataTree.from_dict({group: y.to_dataset(), "observed_data": observed})


def replicates(fitted: FittedModel, block: Block, rng: np.random.Generator) -> DataArray:
    """Of rows that have a response, and censored as those are."""
    y = by_draw(fitted, block, lambda at: at.draw(rng))
    y.values.clip(*limits_of(block, rng), out=y.values)
    return y


def by_draw(
    fitted: FittedModel,
    block: Block,
    compute: Callable[[Evaluation], Array],
    levels: tuple[Any, ...] = (),
) -> DataArray:
    import xarray as xr

    chains, draws = fitted.draws.beta.shape[:2]
    coords = {"chain": np.arange(chains), "draw": np.arange(draws), "row": row_labels(block.index)}
    coords |= {"level": list(levels)} if levels else {}
    values = np.empty([len(x) for x in coords.values()])
    flat = values.reshape(chains * draws, *values.shape[2:])
    with progress.bar("Simulating", len(block)) as report:
        for start in range(0, len(block), fitted.piece):
            rows = slice(start, start + fitted.piece)
            flat[:, rows] = compute(fitted.at(block[rows])).T
            report(start)
    return xr.DataArray(values, coords, tuple(coords), "y")


def require_room(fitted: FittedModel, rows: int) -> None:
    draws = len(fitted.beta)
    require_memory(
        10 * rows * (draws + 2 * fitted.problem.d),  # eight bytes a number, and some to work in
        f"Holding {draws:,} draws of {rows:,} rows or more",
        "Use fewer rows at a time, or predict() for intervals.",
    )
