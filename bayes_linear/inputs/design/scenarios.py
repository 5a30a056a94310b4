"""Rows to average over, and the same rows with some of their columns set to other values."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arguments import require_number
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.latent.choices import Choices
from bayes_linear.inputs.design.latent.grouping import Grouping
from bayes_linear.inputs.design.new_rows import LatentReader, encode, id_columns, named
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.design.selection import SelectedRows, sift
from bayes_linear.inputs.design.sparse import as_csr, dense
from bayes_linear.inputs.formula.derivatives import jumps, moves
from bayes_linear.inputs.formula.expressions import columns_in
from bayes_linear.inputs.formula.layout import numbers
from bayes_linear.inputs.tables.columns.cells import as_text
from bayes_linear.inputs.tables.opening import Chunk, open_table

type Paired = tuple[SelectedRows, Block]  # the same rows, as raw columns and as numbers
type Scenario = Mapping[str, Any]  # a value for each of some columns, as `values_of` gives them


def levels_of(design: Design, name: str) -> Sequence[Any] | None:
    own = None if name in design.variables else design.groupings.get((name,))
    return design.levels.get(name) or (own and own.labels) or design.schema.levels.get(name)


def values_of(design: Design, name: str, given: Sequence[Any]) -> list[Any]:
    """What the user wrote for a column, as its levels or as the numbers that the model reads."""
    if levels := levels_of(design, name):
        spelt = {as_text(level): level for level in levels} | {str(x): x for x in levels}
        found = [levels[levels.index(x)] if x in levels else spelt.get(as_text(x)) for x in given]
        if None in found:
            unknown = given[found.index(None)]
            raise InputError(f"{name} has no level {unknown!r}. It has {in_quotes(levels)}.")
        return found
    if name in design.schema.times or all(isinstance(value, str) for value in given):
        try:
            given = design.schema.clean(Chunk(pd.DataFrame({name: list(given)})))[name].tolist()
        except InputError:
            kind = "a time like the column's" if name in design.schema.times else "a finite number"
            raise InputError(f"Each value of {name} must be {kind}, not {given!r}.") from None
    plain = (int(x) if isinstance(x, bool | np.bool_) else x for x in given)
    return [require_number(f"Each of the values of {name}", value) for value in plain]


def training(design: Design, rows: Rows, groups: Choices) -> Iterator[Paired]:
    """No block spans two frames."""
    blocks = (piece for block in rows.blocks() for piece in block.split(design.block_rows))
    if design.spec.sparse:  # whose columns are too many to take out of frames one by one
        for block in blocks:
            columns = dict(zip(design.names, dense(block.X).T, strict=True))
            yield SelectedRows(columns, block.index, range(len(block))), block
        return
    for frame in rows.frames():
        start = 0
        while start < len(frame):
            block = next(blocks)
            yield SelectedRows.of(frame.iloc[start : start + len(block)]), block.regrouped(groups)
            start += len(block)


def other(
    design: Design,
    data: Any,
    fixed: Scenario,
    by: Sequence[str],
    groups: Choices,
    weights: str | None,
) -> Iterator[Paired]:
    """The rows of `data`, which need no response and none of the `fixed` columns.

    They count by their column `weights`, or else by any columns of the model's weights and trials.
    """
    spec, data = design.spec, named(design.spec, data)
    for role in {"offset", "exposure"}.intersection(spec.arrays):
        raise InputError(
            f"The model was given its {role} as an array, so it cannot find them for other rows. "
            f'Put them in a column of the table, and build the model with {role}="name".'
        )
    needed = [name for name in (*design.variables, *by) if name not in fixed or name in by]
    present = open_table(data, needed).columns
    ids = [name for name in id_columns(design, present, groups) if name not in fixed]
    # A predictor that is set also tells which level a row has, and keeps.
    grouped = groups.columns(design.latent, "include", "new")
    ids += [x for x in design.variables if x in grouped and x in present]
    counting = "weights", spec.support.counted_by
    counts = {k: x for k, x in spec.named.items() if k in counting and x in present}
    counts, schema = {"weights": weights} if weights else counts, design.schema
    schema = replace(schema, columns=tuple(dict.fromkeys([*schema.columns, *counts.values()])))
    inputs = {k: x for k, x in spec.inputs.items() if k in ("offset", "exposure")} | counts
    columns = list(dict.fromkeys([*needed, *ids, *counts.values()]))
    table, reader = open_table(data, columns), LatentReader(design, groups)
    for chunk in table.chunks(columns or table.columns[:1]):
        whole = SelectedRows.of(schema.clean(chunk), chunk.locate)
        extra = {
            name: pd.Categorical(chunk.frame[name]) for name in by if name not in whole.columns
        }
        absent = {name: value for name, value in fixed.items() if name not in whole.columns}
        whole = replace(
            whole, columns={**whole.columns, **extra, **_filled(design, absent, len(whole))}
        )
        kept, dropped = sift(whole, replace(spec, inputs=inputs))
        if dropped.rows and weights:
            raise InputError(
                f"over= lacks a value of {in_quotes(dropped.by_column)}, first at {dropped.first}. "
                "Without those rows the average would be of another population: fill them in, or "
                "leave them out yourself."
            )
        if dropped.rows:
            dropped.check(len(kept), spec.missing)
        for selected in kept.split(design.block_rows):
            block = encode(design, reader, selected, []).block
            yield selected, replace(block, weights=selected.input("weights"))


def columns_of(design: Design, data: Any) -> set[str]:
    """Those of a table to average over."""
    return set(open_table(named(design.spec, data)).columns)


def steps_of(design: Design, variable: str) -> tuple[list[str], bool]:
    """The factors that jump as the variable changes, and whether any moves smoothly."""
    terms = design.spec.terms
    factors = [f for f in (*terms.factors, *terms.offsets) if variable in columns_in(f.node)]
    numeric = [f for f in factors if f.name not in design.factor_levels]
    steps = [f.name for f in factors if f not in numeric or jumps(f.node, variable)]
    series = [encoder.name for encoder in design.latent if variable in encoder.steps]
    if series:  # whose time has no slope unless something else reads it
        sides = (term for _, predictors in terms.sides for term in predictors)
        read = [
            *terms.predictors,
            terms.offsets,
            *sides,
            *(t for b in terms.bars for t in b.predictors),
        ]
        read += [call.factors for call in terms.calls if call.name not in series]
        numeric = [f for f in numeric if any(f in term for term in read)]
    return steps + series, any(moves(factor.node, variable) for factor in numeric)


def _names_level(design: Design, grouping: Grouping, columns: Collection[str]) -> bool:
    """Whether these columns speak of the grouping's levels, and are not merely predictors in it."""
    own = set(grouping.by).intersection(columns)
    return 0 < len(own) == len(grouping.by) or not own.isdisjoint(design.spec.terms.ids)


def under(
    design: Design,
    selected: SelectedRows,
    block: Block,
    scenario: Scenario,
    groups: Choices,
    compared: str | None = None,
    lacked: Collection[str] = (),
) -> Paired:
    """A row keeps its level unless the scenario names one, which the column `compared` never does.

    Tank 3 of one arm is not tank 3 of another, so setting the arm must not move a row between them.
    Rows that `lacked` the arm have no tank of their own, and take that of the scenario.
    """
    if not scenario:
        return selected, block
    own = {name: selected[name] for name in selected.columns if name not in scenario}
    columns = own | _filled(design, scenario, len(block))
    changed = SelectedRows(columns, selected.index, range(len(block)), selected.locate)
    if design.spec.sparse:
        places, kept = [design.layout.plain[name] for name in scenario], np.ones(len(design.names))
        kept[places], values = 0, np.zeros((1, len(kept)))
        values[0, places] = list(scenario.values())
        X = as_csr(block.X * kept) + as_csr(np.ones((len(block), 1))) @ as_csr(values)
        return changed, replace(block, X=X)
    X, offset = design.matrix(changed), block.offset.copy()
    for factor in design.spec.terms.offsets:
        new, old = (numbers(factor.name, factor.node, c, design.state) for c in (changed, selected))
        offset += new - old
    parts = []
    for encoder, part, word in zip(design.latent, block.latent, groups, strict=True):
        grouping, codes = encoder.grouping, None if word == "exclude" else part.units
        held = {compared: selected[compared]} if compared and grouping.by != (compared,) else {}
        setting = scenario.keys() - held
        named = _names_level(design, grouping, setting) or setting & {*grouping.by} & {*lacked}
        if named and codes is not None and columns.keys() >= set(grouping.by):
            codes = grouping.codes(replace(changed, columns=columns | held), as_new=word == "new")
        parts.append(encoder.rows(changed, codes))
    return changed, replace(block, X=X, offset=offset, latent=tuple(parts))


def _filled(design: Design, scenario: Scenario, n: int) -> dict[str, Any]:
    columns = {}
    for name, value in scenario.items():
        if name in design.schema.levels:
            levels = list(dict.fromkeys([*design.schema.levels[name], value]))
            columns[name] = pd.Categorical.from_codes(np.full(n, levels.index(value)), levels)
        else:
            columns[name] = np.full(n, float(value))
    return columns
