"""Draws of the expected response, or of its slope, averaged over rows.

This is standardisation, or the g-formula (Robins 1986), on which every mean and effect rests. A
scenario sets some columns to the same values in every row, and leaves the others as they are. A
cell is the rows that share their values of the `by` columns. In each of S draws, the average for
one scenario and one cell is

    Σ wᵢ·μᵢ / Σ wᵢ    over the cell's rows i,

where μᵢ is the expected response of row i under the scenario, and wᵢ is how many observations it
stands for. For an average slope, μᵢ gives way to its exact derivative in one column.

The rows are read once, block by block. A block's sums are W·μ, where the matrix W, (cell, row), has
each row's weight in its own cell. Rows that must have the same μ are first merged (`repeats.py`).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.design import subjects
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.latent.choices import Choices, Groups
from bayes_linear.inputs.design.latent.grouping import Key, cells_of, in_order
from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.scenarios import (
    Paired,
    Scenario,
    by_person,
    columns_of,
    other,
    training,
    under,
)
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.derivatives import slope
from bayes_linear.model.families.base import has_several_outputs, of_output
from bayes_linear.model.families.survival.base import HORIZON
from bayes_linear.posterior.diagnose.perturbations import Perturbations
from bayes_linear.posterior.effects.reference_grid import require_room
from bayes_linear.posterior.effects.repeats import merged
from bayes_linear.posterior.effects.sampled_rows import sampling_errors
from bayes_linear.posterior.effects.target_population import choices_for
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.imputed import rows_to_average
from bayes_linear.posterior.predict.population import (
    TYPICAL_NODES,
    population_mean,
    population_slope,
    to_read,
)
from bayes_linear.posterior.subsets import affordable, at_mean, training_rows
from bayes_linear.runtime import progress
from bayes_linear.runtime.threads import across_cores, serial_blas

_PLACE = "\0place"  # which no table's own column is called
_MOST_CELLS = 5000  # beyond which `by` is more likely a mistake than a table. The manual states it
_MOST_DENSE_CELLS = 16  # up to which W is dense. A rule of thumb, which changes no answer
_SURVIVAL_NODES = 4  # times as many, about, for an integral of survival, which falls steeply in η


@dataclass(frozen=True, eq=False)
class Over:
    """Which rows are averaged, and how.

    Attributes:
        purpose: The user's call, for messages.
        rows: The user's table, or None for the training rows.
        by: The columns that make the cells.
        groups: The user's choice of levels for the latent terms, or None for the defaults.
        every_draw: Whether the draws themselves are wanted, so that none may be left out.
        stand_in: Whether `rows` only stand in for the training rows, so their ids name no levels.
        weights: A column of `rows` to count them by.
    """

    purpose: str
    rows: Any = None
    by: tuple[str, ...] = ()
    groups: Groups | None = None
    every_draw: bool = False
    stand_in: bool = False
    weights: str | None = None

    def choices(self, fitted: FittedModel, set_columns: Sequence[str]) -> Choices:
        """Which levels of each latent term are meant, in a question that sets these columns."""
        table_columns = None
        if self.rows is not None and fitted.problem.grouped and not self.stand_in:
            table_columns = columns_of(fitted.design, self.rows)
        return choices_for(fitted, self.groups, set_columns, self.by, table_columns)


class Averages(NamedTuple):
    """`values` is (scenario, cell, level, draw), for the `cells` that some row has.

    Its third axis is the mean's levels or times, and has length 1 if there are none. Along the
    last, the posterior's draws are followed by those of the `perturbations`.
    """

    values: Array
    cells: list[Key]
    perturbations: Perturbations


@serial_blas()
def averages(
    fitted: FittedModel,
    over: Over,
    choices: Choices,
    scenarios: Sequence[Scenario],
    *,
    slope_in: str | None = None,
    compared: str | None = None,
) -> Averages:
    """Of the expected response, or of its slope in the column `slope_in`.

    `compared` is a column whose values are to be contrasted. Setting it leaves each row in its own
    group: comparing arms leaves each fish in its own tank.
    """
    design = fitted.design
    groups, integrated = to_read(fitted, choices)
    # A new level has the mean of its population, so the perturbations integrate over those too.
    _, integrated_or_new = to_read(fitted, choices.swapped(new="population"))
    perturbations = Perturbations.of(fitted, integrated_or_new, moments=not over.every_draw)

    count = _count_rows(fitted, over)
    needs_each_row = not fitted.linear or "new" in groups
    if needs_each_row and not over.every_draw:
        rows_to_read = count or fitted.problem.moments.count
        fitted = affordable(fitted, rows_to_read * _evaluations_for_a_row(fitted, integrated))

    absent: set[str] = set()  # columns that only the scenarios supply
    if over.rows is not None and fitted.problem.grouped:
        absent = scenarios[0].keys() - columns_of(design, over.rows)

    def summer(scenario: Scenario, selected: SelectedRows, block: Block, W: Any) -> Any:
        changed, rows = under(design, selected, block, scenario, groups, compared, absent)
        d_rows = _derivatives(design, changed, rows, slope_in, groups) if slope_in else None
        return partial(_sums, W=W, rows=rows, d_rows=d_rows)

    def sums_under(scenario: Scenario, selected: SelectedRows, block: Block, W: Any) -> Array:
        sums = summer(scenario, selected, block, W)
        posterior = sums(fitted, integrated=integrated)
        return perturbations.append_to(posterior, partial(sums, integrated=integrated_or_new))

    def of_each_row(scenario: Scenario, selected: SelectedRows, block: Block) -> Array:
        n = len(block)
        sums = summer(scenario, selected, block, _weights_by_cell(np.arange(n), n, np.ones(n)))
        return sums(at_mean(fitted), integrated=[])[..., 0]

    draws_for_a_cell = len(scenarios) * max(fitted.axis.size, 1) * len(fitted.beta)
    totals: dict[Key, Array] = {}
    weights: dict[Key, float] = {}
    # Of a survey's own rows: each one's place, cell, weight, and value at the posterior mean.
    is_sampled = over.rows is None and design.spec.survey and fitted.draws.correction
    sampled: list[tuple[Any, list[Key], Array, Array]] = []
    done = 0
    with progress.bar("Averaging", count) as report:
        for selected, block in _blocks(fitted, over, scenarios[0], groups):
            cell_of_row, cells = cells_of(over.by, selected) if over.by else (None, [()])
            _require_few_cells(len(totals.keys() | cells), draws_for_a_cell, over)
            W = _weights_by_cell(cell_of_row, len(cells), block.observations)
            by_scenario = [sums_under(scenario, selected, block, W) for scenario in scenarios]
            by_cell = np.stack(by_scenario, axis=1)
            for cell, total, weight in zip(cells, by_cell, W.sum(axis=1), strict=True):
                totals[cell] = totals.get(cell, 0) + total
                weights[cell] = weights.get(cell, 0) + weight
            if is_sampled:
                by_row = np.stack([of_each_row(x, selected, block) for x in scenarios], axis=1)
                keys = (
                    cells * len(block) if cell_of_row is None else [cells[k] for k in cell_of_row]
                )
                sampled.append((selected[_PLACE], keys, block.observations, by_row))
            done += len(block)
            report(done)
    totals = {cell: total for cell, total in totals.items() if weights[cell]}
    if not totals:
        rows = "rows of any weight" if over.weights else "rows"
        raise InputError(f"over= has no {rows} to average over.")
    ordered = list(in_order(over.by, totals, design.schema))
    values = np.stack([totals.pop(cell) / weights[cell] for cell in ordered], axis=1)
    if sampled:
        places, keys, counts, by_row = zip(*sampled, strict=True)
        number = {cell: k for k, cell in enumerate(ordered)}
        cell_of_row = np.array([number.get(key, 0) for some in keys for key in some])
        values[..., : len(fitted.beta)] += sampling_errors(
            fitted, np.concatenate(places), cell_of_row, np.concatenate(counts), np.vstack(by_row)
        )
    return Averages(values, ordered, perturbations)


def _count_rows(fitted: FittedModel, over: Over) -> int | None:
    """None for a table whose length is not known before it is read."""
    if over.rows is None:
        return fitted.problem.moments.count
    return len(over.rows) if isinstance(over.rows, pd.DataFrame | np.ndarray) else None


def _evaluations_for_a_row(fitted: FittedModel, integrated: list[int]) -> int:
    """About how often the mean is worked out for one row and draw, counting quadrature's nodes."""
    outputs = {fitted.problem.latent[k].output for k in integrated}
    dimensions = min(len(outputs), 2)  # any more take Sobol's points, which are no more numerous
    evaluations = TYPICAL_NODES**dimensions
    if fitted.inverse and fitted.smearing and has_several_outputs(fitted.problem.family):
        evaluations *= len(fitted.smearing.nodes)  # as each row has a σ of its own
    if fitted.horizon:
        evaluations *= fitted.horizon.evaluations * _SURVIVAL_NODES**dimensions
    return evaluations


def _blocks(fitted: FittedModel, over: Over, first: Scenario, groups: Choices) -> Iterator[Paired]:
    """The rows' columns beside their numbers. A person with several rows is counted once."""
    blocks = _rows(fitted, over, first, groups)
    if not fitted.design.spec.subject:
        return blocks
    paths = list(by_person(fitted.design, blocks))
    if not fitted.horizon and any(not block.weights.all() for _, block in paths):
        raise InputError(f"A subject with several rows has no one mean time. {HORIZON}")
    return iter(paths)


def _rows(fitted: FittedModel, over: Over, first: Scenario, groups: Choices) -> Iterator[Paired]:
    """The `first` scenario fills in any columns that they lack."""
    design = fitted.design
    if over.rows is not None:
        return other(design, over.rows, first, over.by, groups, over.weights)
    unread = [name for name in over.by if name not in design.spec.columns]
    if unread:
        raise InputError(
            f"by= names {in_quotes(unread)}, which the model does not read and so has not kept. "
            "Pass a table that has it, as over=."
        )
    rows = training_rows(fitted.problem, f"Without over=, {over.purpose}")
    if not (fitted.horizon and fitted.horizon.kind == "log hazard"):  # whose contrasts are alike
        subjects.require_one_row_each(design, rows, over.purpose or "an average")
    return _with_places(training(design, rows_to_average(fitted, rows), groups))


def _with_places(blocks: Iterator[Paired]) -> Iterator[Paired]:
    """With each row's place among them all as one more column, which stays with it in any order."""
    start = 0
    for selected, block in blocks:
        places = np.arange(start, start := start + len(block))
        yield replace(selected, columns={**selected.columns, _PLACE: places}), block


def _require_few_cells(cells: int, draws_for_a_cell: int, over: Over) -> None:
    if cells > _MOST_CELLS:
        raise InputError(
            f"by= makes over {_MOST_CELLS:,} cells of {in_quotes(over.by)}. Group its values into "
            "fewer, or set a few with at=."
        )
    require_room(cells * draws_for_a_cell)


def _weights_by_cell(cell_of_row: Any, cells: int, weights: Array) -> Any:
    """W, dense or sparse."""
    if cells == 1:
        return weights[None]
    if cells <= _MOST_DENSE_CELLS:
        return np.where(np.arange(cells)[:, None] == cell_of_row, weights, 0)
    from scipy import sparse

    rows = len(weights)
    return sparse.csc_array((weights, cell_of_row, np.arange(rows + 1)), (cells, rows))


def _sums(
    fitted: FittedModel, W: Any, rows: Block, d_rows: Block | None, integrated: list[int]
) -> Array:
    """W·μ, (cell, level, S), or with the rows' derivatives `d_rows` the derivative of that.

    μ is the marginal mean over the latent terms that are `integrated`.
    """
    if fitted.linear and not fitted.new_levels(rows).any():  # the rows can be added up first
        eta = fitted.summed_eta(W, rows if d_rows is None else d_rows)
        return of_output(fitted.problem.family, eta)[:, None]

    parts = {fitted.problem.latent[k].part for k in integrated}
    if d_rows is None:
        W, (rows,) = merged(W, [rows], parts)
    else:
        W, (rows, d_rows) = merged(W, [rows, d_rows], parts)

    @np.errstate(over="ignore", invalid="ignore")  # a perturbation's mean may be infinite
    def sums_of_piece(piece: slice) -> Array:
        if d_rows is None:
            values = _means(fitted, integrated, rows[piece])
        else:
            values = _slopes(fitted, integrated, rows[piece], d_rows[piece])
        by_level = values.reshape(-1, *values.shape[-2:])
        weights = W[:, piece]
        if isinstance(weights, np.ndarray):  # and not sparse, so one product serves every level
            return (weights @ by_level).swapaxes(0, 1)
        return np.stack([weights @ level for level in by_level], axis=1)

    size = max(fitted.piece, W.shape[0])  # with fewer rows than cells, the sums would cost most
    return np.asarray(sum(across_cores(sums_of_piece, list(subjects.pieces(rows, size)))))


def _means(fitted: FittedModel, integrated: list[int], rows: Block) -> Array:
    if integrated:
        return population_mean(fitted, integrated, rows)
    return fitted.at(rows).mean()


def _slopes(fitted: FittedModel, integrated: list[int], rows: Block, d_rows: Block) -> Array:
    """By the chain rule. η is linear in the rows' columns, so its derivative is η of `d_rows`."""
    if integrated:
        return population_slope(fitted, integrated, rows, d_rows)
    return fitted.at(rows).slope(fitted.at(d_rows))


def _derivatives(
    design: Design, selected: SelectedRows, block: Block, variable: str, groups: Choices
) -> Block:
    """The block with its X, offset, covariates and each term's Z differentiated in `variable`."""
    with np.errstate(all="ignore"):
        dX = design.matrix_slope(selected, variable)
        d_offset = np.zeros(len(selected))
        for factor in design.spec.terms.offsets:
            d_offset += slope(factor.node, variable, selected, design.state)
        dZs = [encoder.slope(selected, variable) for encoder in design.latent]

    # An excluded term must stay excluded. The block's levels are new already, if they are to be.
    choices = groups.swapped(new="include")
    d_latent = tuple(
        replace(part, Z=dZ).regrouped(choice)
        for part, dZ, choice in zip(block.latent, dZs, choices, strict=True)
    )

    finite = np.isfinite(dX).all(axis=1) & np.isfinite(d_offset)
    for part in d_latent:
        finite &= np.isfinite(part.Z).all(axis=1)
    if not finite.all():
        row = int(finite.argmin())
        raise InputError(
            f"The slope in {variable} is not finite at {selected.where(row)}, where it is "
            f"{selected[variable][row]:g}, so it has no average. {ask_for_contrast(variable)}"
        )
    known = {**block.known, **design.covariate_slopes(selected, variable)}
    return replace(block, X=dX, offset=d_offset, known=known, latent=d_latent)


def ask_for_contrast(variable: str) -> str:
    return f"To compare two values, call effects({variable!r}, values=[low, high])."
