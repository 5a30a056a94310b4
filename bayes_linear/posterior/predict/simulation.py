"""Simulated responses and their means, one for each draw and row, as xarray data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design import coarse_times
from bayes_linear.inputs.design.latent.choices import Groups
from bayes_linear.inputs.design.new_rows import NewRows, new_rows
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.formula.spec import OFFSETS
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import of_output
from bayes_linear.model.families.survival.base import Survival
from bayes_linear.model.properties import IsWorking
from bayes_linear.posterior.diagnose.perturbations import require_even_spread
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict import gaps
from bayes_linear.posterior.subsets import generator, limits_of, row_labels
from bayes_linear.runtime import progress
from bayes_linear.runtime.memory import require_memory

if TYPE_CHECKING:
    from xarray import DataArray, DataTree

_BYTES_FOR_A_NUMBER = 10  # eight, and some to work in


def predict_draws(
    fitted: FittedModel,
    data: Any,
    inputs: Mapping[str, Any],
    kind: str,
    seed: int | None,
    groups: Groups,
) -> DataArray:
    """Draws of the "outcome", its "mean" or the "link" η, with NaN where a row is incomplete.

    They are (chain, draw, row), with a last axis of levels where each level has its own. The
    "link" of a curve has its parameters there.
    """
    if not isinstance(kind, str) or kind not in ("outcome", "mean", "link"):
        raise InputError(f'kind must be "outcome", "mean" or "link", not {kind!r}.')
    if kind == "link" and fitted.inverse:
        raise InputError('kind="link" is the linear predictor, which has no other scale.')
    family = fitted.problem.family
    if kind == "outcome" and isinstance(family, IsWorking):  # which says nothing of one response
        kind = "mean"
    rng = generator(seed)
    if fitted.problem.latent:  # new levels get fresh effects
        fitted = replace(fitted, seed=int(rng.integers(2**62)))
    if kind == "outcome":  # it needs each row's trials or standard error, by default from a column
        inputs = {**dict.fromkeys(family.support.known), **inputs}
    else:
        inputs = {role: given for role, given in inputs.items() if role in OFFSETS}

    main_outputs = [k for k, output in enumerate(family.outputs) if not output.auxiliary]
    by_level = kind == "mean" or (kind == "link" and len(main_outputs) > 1)
    causes = family.causes if isinstance(family, Survival) else ()
    of_curve = family.support.parameters if kind == "link" else ()
    levels = (fitted.levels or causes or of_curve) if by_level else ()

    def compute(at: Evaluation) -> Array:
        if kind == "outcome":
            return at.draw(rng)
        if kind == "mean":
            return at.mean()
        return at.eta[main_outputs] if levels else of_output(family, at.eta)

    parts = _read_rows(fitted, data, inputs, groups, max(len(levels), 1))
    complete = np.concatenate([rows.complete for rows in parts])
    y = by_draw(fitted, Block.join([rows.block for rows in parts]), compute, levels)
    starts = np.cumsum([0, *(len(rows.block) for rows in parts)])
    for start, rows in zip(starts, parts, strict=False):
        for places, completions in gaps.each_piece(fitted, rows):
            drawn = completions.by_draw(compute).T
            y.values[:, :, start + places] = drawn.reshape(*y.shape[:2], *drawn.shape[1:])
    if kind == "outcome" and fitted.levels:
        y = _as_labels(y, fitted.levels)
    y.values[:, :, ~complete] = np.nan
    return y


def _read_rows(
    fitted: FittedModel, data: Any, inputs: Mapping[str, Any], groups: Groups, width: int
) -> list[NewRows]:
    """All the rows. Each will need `width` numbers for every draw."""
    parts = []
    count = 0
    for rows in new_rows(fitted.design, data, inputs, groups):
        count += len(rows.block)
        require_room(fitted, count * width)
        require_even_spread(fitted, rows.block[np.flatnonzero(rows.complete)])
        parts.append(rows)
    return parts


def _as_labels(places: DataArray, levels: tuple[Any, ...]) -> DataArray:
    """The levels at these places, in a type that can hold NaN too."""
    is_text = any(isinstance(level, str) for level in levels)
    labels = np.array(levels, object if is_text else float)
    return places.copy(data=labels[places.values.astype(np.int8)])


def simulated(fitted: FittedModel, block: Block, rng: np.random.Generator, group: str) -> DataTree:
    """ArviZ data, with replicates of `y` in `group` and the real one in `observed_data`."""
    import xarray as xr

    require_room(fitted, len(block))
    y = replicates(fitted, block, rng)
    observed = xr.Dataset({"y": ("row", np.array(block.y))}, {"row": y["row"]})
    return xr.DataTree.from_dict({group: y.to_dataset(), "observed_data": observed})


def replicates(fitted: FittedModel, block: Block, rng: np.random.Generator) -> DataArray:
    """New responses for rows that have one, rounded and censored as the real ones are."""
    grid = fitted.design.state.get(coarse_times.KEY)
    y = by_draw(fitted, block, lambda at: coarse_times.as_recorded(grid, at.draw(rng)))
    lower, upper = limits_of(block, rng)
    y.values.clip(lower, upper, out=y.values)
    return y


def by_draw(
    fitted: FittedModel,
    block: Block,
    compute: Callable[[Evaluation], Array],
    levels: tuple[Any, ...] = (),
) -> DataArray:
    """`compute` of the rows, piece by piece, as the variable `y` (chain, draw, row).

    `compute` gives (rows, S). With `levels` it gives (level, rows, S), and `y` has that axis last.
    """
    import xarray as xr

    chains, length = fitted.draws.beta.shape[:2]
    coords = {"chain": np.arange(chains), "draw": np.arange(length), "row": row_labels(block.index)}
    if levels:
        coords["level"] = list(levels)
    shape = [len(labels) for labels in coords.values()]
    values = np.empty((chains * length, *shape[2:]))
    with progress.bar("Simulating", len(block)) as report:
        for start in range(0, len(block), fitted.piece):
            rows = slice(start, start + fitted.piece)
            values[:, rows] = compute(fitted.at(block[rows])).T
            report(start)
    return xr.DataArray(values.reshape(shape), coords, tuple(coords), "y")


def require_room(fitted: FittedModel, rows: int) -> None:
    """For a number at every draw of so many rows, and two copies of the rows themselves."""
    draws = len(fitted.beta)
    require_memory(
        _BYTES_FOR_A_NUMBER * rows * (draws + 2 * fitted.problem.d),
        f"Holding {draws:,} draws of {rows:,} rows or more",
        "Use fewer rows at a time, or predict() for intervals.",
    )
