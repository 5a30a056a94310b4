"""Draws of the expected response, or of its slope, averaged over rows. The questions rest on it."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.design import scenarios
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.latent.choices import Choices, Groups
from bayes_linear.inputs.design.latent.grouping import Key, cells_of, in_order
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.scenarios import Paired, Scenario
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.derivatives import layout_slope, slope
from bayes_linear.model.families.base import has_several_outputs, of_output
from bayes_linear.posterior.diagnose.far_tail import summarise
from bayes_linear.posterior.effects.whom import choices_for
from bayes_linear.posterior.fitted import Axis, FittedModel
from bayes_linear.posterior.predict.population import NODES, population_mean, to_read
from bayes_linear.posterior.predict.probes import Probes
from bayes_linear.posterior.subsets import affordable, training_rows
from bayes_linear.runtime import progress
from bayes_linear.runtime.memory import require_memory
from bayes_linear.runtime.threads import across_cores, serial_blas

if TYPE_CHECKING:
    from xarray import DataArray

_MOST_CELLS, _FEW_CELLS = 5000, 16


@dataclass(frozen=True, eq=False)
class Over:
    """Which rows are averaged, and how. `rows` is None for the training rows.

    Other rows name the levels whose ids they have, unless they only `stand_in` for those.
    """

    purpose: str
    rows: Any = None
    by: tuple[str, ...] = ()
    groups: Groups | None = None
    every_draw: bool = False
    stand_in: bool = False
    weights: str | None = None  # a column of `rows`

    def choices(self, fitted: FittedModel, setting: Sequence[str]) -> Choices:
        """For each latent term, in a question that is `setting` these columns."""
        naming = self.rows is not None and fitted.problem.grouped and not self.stand_in
        table = scenarios.columns_of(fitted.design, self.rows) if naming else None
        return choices_for(fitted, self.groups, setting, self.by, table)


@dataclass(frozen=True, eq=False)
class Answers:
    """Draws of some quantities, (quantity, S), with columns of the `labels` that say which.

    `named` are the columns that the question set, and `groups` says whom it is about.
    `distance` is how far out a rare draw of each is known to lie, or None if their tails are light.
    """

    values: Array
    labels: list[tuple[str, list[Any]]]
    named: tuple[str, ...]
    groups: Choices
    distance: Array | None

    def table(self, fitted: FittedModel, interval: float) -> pd.DataFrame:
        return summarise(self.values, self.index(fitted.axis), interval, self.distance)

    def index(self, axis: Axis) -> pd.Index:
        names, columns = zip(*self.labels, strict=True)
        index = pd.MultiIndex.from_arrays(columns, names=names)
        return axis.within(index if len(names) > 1 else index.get_level_values(0))

    def draws(self, fitted: FittedModel) -> "DataArray":
        import xarray as xr

        index, (chains, draws) = self.index(fitted.axis), fitted.draws.beta.shape[:2]
        if isinstance(index, pd.MultiIndex):
            dim, coords = "row", xr.Coordinates.from_pandas_multiindex(index, "row")
        else:
            dim, coords = str(index.name), xr.Coordinates({index.name: index.to_numpy()})
        coords = coords.assign(chain=np.arange(chains), draw=np.arange(draws))
        return xr.DataArray(
            self.values.T.reshape(chains, draws, -1), coords, ("chain", "draw", dim)
        )


def column_names(argument: str, given: Any) -> tuple[str, ...]:
    names = () if given is None else (given,) if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{argument} takes a column's name, or a list of names, not {given!r}.")
    return tuple(dict.fromkeys(names))


def require_read(design: Design, name: Any, purpose: str) -> None:
    if not isinstance(name, str) or name not in (
        known := (*design.variables, *design.spec.terms.ids)
    ):
        known = design.variables
        raise InputError(
            f"{purpose} takes a column that the predictors read, and {name!r} is not one. "
            f"This model reads {in_quotes(known) if known else 'none'}."
        )


def settings(design: Design, at: Any) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """What `at` holds at one value, and what it takes through a list of them."""
    if not isinstance(at, Mapping | None):
        raise InputError(f'at takes a dict, such as {{"dose": 2}}, not {at!r}.')
    held, varied = {}, {}
    for name, given in (at or {}).items():
        require_read(design, name, "at=")
        if np.ndim(given) == 0:
            held[name] = scenarios.values_of(design, name, [given])[0]
        elif np.ndim(given) == 1 and len(given):
            varied[name] = scenarios.values_of(design, name, list(given))
        else:
            raise InputError(f"at= takes a value of {name}, or a list of values, not {given!r}.")
    return held, varied


def grid(fitted: FittedModel, varied: Mapping[str, Sequence[Any]]) -> list[Scenario]:
    require_room(math.prod(map(len, varied.values())) * len(fitted.beta))
    return [
        dict(zip(varied, values, strict=True)) for values in itertools.product(*varied.values())
    ]


def shown(design: Design, name: str, value: Any) -> Any:
    """A column's value as the user knows it."""
    if name in design.schema.times:
        return design.schema.times[name].value(value)
    if name in design.schema.booleans:
        return bool(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def labels_of(
    design: Design, each: Sequence[Scenario], over: Over, cells: Sequence[Key]
) -> list[tuple[str, list[Any]]]:
    """Of every scenario in every cell."""
    pairs = list(itertools.product(each, cells))
    found = [(name, [shown(design, name, s[name]) for s, _ in pairs]) for name in each[0]]
    return found + [
        (name, [shown(design, name, c[k]) for _, c in pairs]) for k, name in enumerate(over.by)
    ]


@serial_blas()
def averages(
    fitted: FittedModel,
    over: Over,
    choices: Choices,
    each: Sequence[Scenario],
    *,
    slope_in: str | None = None,
    compared: str | None = None,
) -> tuple[Array, list[Key], Probes]:
    """(scenario, cell, level, draw), the cells, and the probes whose draws follow the posterior's.

    The cells are the values of `over.by` that some row has.
    """
    design, count = fitted.design, _count(fitted, over)
    groups, among = to_read(fitted, choices)
    unseen = to_read(fitted, choices.swapped(new="population"))[1]
    probes = Probes.of(fitted, unseen, moments=not over.every_draw)
    if not (over.every_draw or (fitted.linear and "new" not in groups)):
        integrals = min(len({fitted.problem.latent[k].output for k in among}), 2)
        cost = NODES**integrals
        if fitted.inverse and fitted.smearing and has_several_outputs(fitted.problem.family):
            cost *= len(fitted.smearing.nodes)  # as each row has a σ of its own
        if horizon := fitted.horizon:  # survival falls steeply in η, so its integrals take more
            cost *= len(horizon.times) * NODES**horizon.until * 4**integrals
        fitted = affordable(fitted, (count or fitted.problem.moments.count) * cost)
    shape = len(each), max(len(fitted.axis.labels), 1), len(fitted.beta)
    others = over.rows is not None and fitted.problem.grouped
    lacked = each[0].keys() - scenarios.columns_of(design, over.rows) if others else ()
    totals: dict[Key, Array] = {}
    weights: dict[Key, float] = {}
    with progress.bar("Averaging", count) as report:
        done = 0
        for selected, block in _rows(fitted, over, each[0], groups):
            places, cells = cells_of(over.by, selected) if over.by else (None, [()])
            done += len(block)
            _require_cells(len(totals.keys() | cells), shape, over)
            W, sums = _indicator(places, len(cells), block.observations), []
            for scenario in each:
                changed, rows = scenarios.under(
                    design, selected, block, scenario, groups, compared, lacked
                )
                step = _slopes(design, changed, rows, slope_in, groups) if slope_in else None
                probed = partial(_sums, W=W, rows=rows, step=step, among=unseen)
                sums.append(probes.beside(_sums(fitted, W, rows, step, among), probed))
            for cell, total, weight in zip(
                cells, np.stack(sums, axis=1), W.sum(axis=1), strict=True
            ):
                totals[cell] = totals.get(cell, 0) + total
                weights[cell] = weights.get(cell, 0) + weight
            report(done)
    if not totals:
        raise InputError(
            f"over= has no rows{' of any weight' * bool(over.weights)} to average over."
        )
    ordered = list(in_order(over.by, totals, design.schema))
    return np.stack([totals.pop(cell) / weights[cell] for cell in ordered], axis=1), ordered, probes


def _count(fitted: FittedModel, over: Over) -> int | None:
    if over.rows is None:
        return fitted.problem.moments.count
    return len(over.rows) if isinstance(over.rows, pd.DataFrame | np.ndarray) else None


def _rows(fitted: FittedModel, over: Over, fixed: Scenario, groups: Choices) -> Iterator[Paired]:
    design = fitted.design
    if over.rows is not None:
        return scenarios.other(design, over.rows, fixed, over.by, groups, over.weights)
    if absent := [name for name in over.by if name not in design.spec.columns]:
        raise InputError(
            f"by= names {in_quotes(absent)}, which the model does not read and so has not kept. "
            "Pass a table that has it, as over=."
        )
    rows = training_rows(fitted.problem, f"Without over=, {over.purpose}")
    return scenarios.training(design, rows, groups)


def _require_cells(cells: int, shape: tuple[int, ...], over: Over) -> None:
    if cells > _MOST_CELLS:
        raise InputError(
            f"by= makes over {_MOST_CELLS:,} cells of {in_quotes(over.by)}. Group its values into "
            "fewer, or set a few with at=."
        )
    require_room(cells * math.prod(shape))


def require_room(numbers: int) -> None:
    """For so many draws of answers in all. Each is held about four times over on its way."""
    if (needed := 32 * numbers) > 1e8:
        require_memory(needed, "Holding the draws of so many averages", "Ask for fewer at once.")


def _indicator(places: Any, cells: int, weights: Array) -> Any:
    """(cell, row), with each row's weight in its own cell."""
    if cells == 1:
        return weights[None]
    if cells <= _FEW_CELLS:
        return (np.arange(cells)[:, None] == places) * weights
    from scipy import sparse

    return sparse.csc_array((weights, places, np.arange(len(places) + 1)), (cells, len(places)))


def _sums(fitted: FittedModel, W: Any, rows: Block, step: Block | None, among: list[int]) -> Array:
    """(cell, level, S): the weighted sums of the mean, or of its derivative along `step`."""
    if fitted.linear and not fitted.new_levels(rows).any():
        total = fitted.summed(W, rows if step is None else step)
        return of_output(fitted.problem.family, total)[:, None]

    @np.errstate(over="ignore", invalid="ignore")  # as a probe may
    def piece(some: slice) -> Array:
        if among:
            values = population_mean(
                fitted, among, rows[some], None if step is None else step[some]
            )
        elif step is None:
            values = fitted.at(rows[some]).mean()
        else:
            values = fitted.at(rows[some]).mean_change(fitted.at(step[some]).eta)
        return np.stack([W[:, some] @ level for level in values.reshape(-1, *values.shape[-2:])], 1)

    size = max(fitted.piece, W.shape[0])
    pieces = [slice(start, start + size) for start in range(0, len(rows), size)]
    return np.asarray(sum(across_cores(piece, pieces)))


def _slopes(
    design: Design, selected: SelectedRows, block: Block, variable: str, groups: Choices
) -> Block:
    """The rows' derivatives in a variable."""
    with np.errstate(all="ignore"):
        dX = layout_slope(design.layout, design.state, selected, variable)
        offsets = (
            slope(f.node, variable, selected, design.state) for f in design.spec.terms.offsets
        )
        d_offset = sum(offsets, np.zeros(len(selected)))
        pairs = zip(design.latent, block.latent, strict=True)
        parts = [replace(part, Z=encoder.slope(selected, variable)) for encoder, part in pairs]
    kept = groups.swapped(new="include")  # as the block has them already
    parts = [part.regrouped(word) for part, word in zip(parts, kept, strict=True)]
    each = [np.isfinite(x).all(axis=1) for x in (dX, d_offset[:, None], *(g.Z for g in parts))]
    if not (finite := np.logical_and.reduce(each)).all():
        row = int(finite.argmin())
        raise InputError(
            f"The slope in {variable} is not finite at {selected.where(row)}, where it is "
            f"{selected[variable][row]:g}, so it has no average. {ask_for_contrast(variable)}"
        )
    return replace(block, X=dX, offset=d_offset, latent=tuple(parts))


def ask_for_contrast(variable: str) -> str:
    return f"To compare two values, call effects({variable!r}, values=[low, high])."
