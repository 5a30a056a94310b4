"""Rows to average over, and the same rows with some of their columns set to other values.

A *scenario*, such as {"dose": 10.0, "sex": "F"}, sets those columns in every row and leaves the
rest as they are. Means and effects are averages of predictions under scenarios:

    for selected, block in training(design, rows, groups):
        _, treated = under(design, selected, block, {"dose": 10.0}, groups)

A changed column must go through the formula again, so each block comes with its raw columns.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arguments import require_number
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.design import subjects
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.latent.choices import Choices
from bayes_linear.inputs.design.latent.grouping import Grouping
from bayes_linear.inputs.design.new_rows import LatentReader, encode, id_columns, named
from bayes_linear.inputs.design.rows import Block, Rows
from bayes_linear.inputs.design.selection import SelectedRows, sift
from bayes_linear.inputs.design.sparse import as_csr, dense
from bayes_linear.inputs.design.values import numbers
from bayes_linear.inputs.formula.derivatives import jumps, moves
from bayes_linear.inputs.formula.expressions import columns_in
from bayes_linear.inputs.formula.spec import OFFSETS, Source
from bayes_linear.inputs.formula.terms import Factor, Terms
from bayes_linear.inputs.tables.columns.cells import as_text
from bayes_linear.inputs.tables.columns.chunk import Chunk
from bayes_linear.inputs.tables.opening import open_table

type Paired = tuple[SelectedRows, Block]  # the same rows, as raw columns and as numbers
type Scenario = Mapping[str, Any]  # a value for each of some columns, as `values_of` gives them


def levels_of(design: Design, name: str) -> Sequence[Any] | None:
    """A raw column's levels, as a predictor or else as a grouping; or None if it is numbers."""
    grouping = None if name in design.variables else design.groupings.get((name,))
    group_levels = grouping.labels if grouping else None
    return design.levels.get(name) or group_levels or design.schema.levels.get(name)


def values_of(design: Design, name: str, given: Sequence[Any]) -> list[Any]:
    """What the user wrote for a column, as its levels or as the numbers that the model reads."""
    if levels := levels_of(design, name):
        spelt = {as_text(level): level for level in levels} | {str(x): x for x in levels}
        chosen = [levels[levels.index(x)] if x in levels else spelt.get(as_text(x)) for x in given]
        if None in chosen:
            unknown = given[chosen.index(None)]
            raise InputError(f"{name} has no level {unknown!r}. It has {in_quotes(levels)}.")
        return chosen
    if name in design.schema.times or all(isinstance(value, str) for value in given):
        try:
            given = design.schema.clean(Chunk(pd.DataFrame({name: list(given)})))[name].tolist()
        except InputError:
            kind = "a time like the column's" if name in design.schema.times else "a finite number"
            raise InputError(f"Each value of {name} must be {kind}, not {given!r}.") from None
    plain = (int(x) if isinstance(x, bool | np.bool_) else x for x in given)
    return [require_number(f"Each of the values of {name}", value) for value in plain]


def training(design: Design, rows: Rows, groups: Choices) -> Iterator[Paired]:
    """The training rows, a block at a time, with their latent terms as `groups` asks."""
    blocks = (piece for block in rows.blocks() for piece in block.split(design.block_rows))
    if design.spec.sparse:  # whose columns are too many to take out of frames one by one
        for block in blocks:
            columns = dict(zip(design.names, dense(block.X).T, strict=True))
            yield SelectedRows(columns, block.index, range(len(block))), block
        return
    for frame in rows.frames():  # no block spans two of these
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
    The columns `by` are read too, for the caller to split the rows by.
    """
    spec = design.spec
    for role in OFFSETS:
        if role in spec.arrays:
            raise InputError(
                f"The model was given its {role} as an array, so it cannot find them for other "
                "rows. Put them in a column of the table, and build the model with "
                f'{role}="name".'
            )
    data = named(spec, data)
    needed = [name for name in (*design.variables, *by) if name not in fixed or name in by]
    present = open_table(data, needed).columns
    counts = {"weights": weights} if weights else _counting_columns(design, present)
    ids = _level_columns(design, present, fixed, groups)
    of_paths = [
        name for name in (spec.subject, spec.named.get("entry")) if name and name in present
    ]
    of_paths = of_paths if len(of_paths) == 2 else []
    columns = list(dict.fromkeys([*needed, *ids, *counts.values(), *of_paths]))

    inputs: dict[str, Source] = {role: x for role, x in spec.inputs.items() if role in OFFSETS}
    spec = replace(spec, inputs=inputs | counts | ({"entry": of_paths[1]} if of_paths else {}))
    known_columns = tuple(dict.fromkeys([*design.schema.columns, *counts.values()]))
    schema = replace(design.schema, columns=known_columns)
    table = open_table(data, columns)
    reader = LatentReader(design, groups)
    for chunk in table.chunks(columns or table.columns[:1]):
        whole = SelectedRows.of(schema.clean(chunk), chunk.locate)
        unread = {x: pd.Categorical(chunk.frame[x]) for x in by if x not in whole.columns}
        absent = {name: value for name, value in fixed.items() if name not in whole.columns}
        filled = _filled(design, absent, len(whole))
        kept, dropped = sift(replace(whole, columns={**whole.columns, **unread, **filled}), spec)
        if dropped.rows and weights:
            raise InputError(
                f"over= lacks a value of {in_quotes(dropped.by_column)}, first at {dropped.first}. "
                "Without those rows the average would be of another population: fill them in, or "
                "leave them out yourself."
            )
        if dropped.rows:
            dropped.check(len(kept), "drop" if spec.missing == "drop" else "raise")
        for selected in kept.split(design.block_rows):
            block = encode(design, reader, selected, []).block
            yield selected, replace(block, weights=selected.input("weights"))


def by_person(design: Design, blocks: Iterable[Paired]) -> Iterator[Paired]:
    """The same rows as people's paths, if they say whose they are. That holds them all at once."""
    name = design.spec.subject
    pairs = list(blocks)
    if not pairs or name not in pairs[0][0].columns or "entry" not in pairs[0][1].known:
        yield from pairs
        return
    frame = pd.concat(
        pd.DataFrame({x: rows[x] for x in rows.columns}, rows.index) for rows, _ in pairs
    )
    block = Block.join([block for _, block in pairs])
    people = subjects.Subjects.of(frame[name])
    order = people.in_turn(block)
    paths = subjects.as_paths(block[order], people.codes[order])
    paths = replace(paths, weights=paths.weights * paths.known["is_first"])
    for piece in subjects.pieces(paths, design.block_rows):
        yield SelectedRows.of(frame.iloc[order[piece]]), paths[piece]


def _counting_columns(design: Design, present: Collection[str]) -> dict[str, str]:
    """The model's columns of weights and trials that are present, by role."""
    roles = ("weights", design.spec.support.counted_by)
    return {
        role: name for role, name in design.spec.named.items() if role in roles and name in present
    }


def _level_columns(
    design: Design, present: Collection[str], fixed: Scenario, groups: Choices
) -> list[str]:
    """The columns to read for the rows' levels.

    A predictor that is `fixed` is among them if it is present, since a row keeps the level it has.
    """
    ids = [name for name in id_columns(design, present, groups) if name not in fixed]
    in_groupings = groups.columns(design.latent, "include", "new")
    return ids + [name for name in design.variables if name in in_groupings and name in present]


def columns_of(design: Design, data: Any) -> set[str]:
    """The names of the columns in a table to average over."""
    return set(open_table(named(design.spec, data)).columns)


def steps_of(design: Design, variable: str) -> tuple[list[str], bool]:
    """The names of the terms that jump as the variable changes, and whether any moves smoothly."""
    terms = design.spec.terms
    factors = [f for f in _factors_outside(terms, ()) if variable in columns_in(f.node)]
    numeric = [f for f in factors if f.name not in design.factor_levels]
    jumping = [f.name for f in factors if f not in numeric or jumps(f.node, variable)]
    series = [encoder.name for encoder in design.latent if variable in encoder.steps]
    if series:  # whose time has no slope unless something else reads it
        read_elsewhere = _factors_outside(terms, series)
        numeric = [factor for factor in numeric if factor in read_elsewhere]
    return jumping + series, any(moves(factor.node, variable) for factor in numeric)


def _factors_outside(terms: Terms, calls: Collection[str]) -> tuple[Factor, ...]:
    """Any curve, factors and offsets, but for those that only the calls of these names have."""
    others = replace(terms, calls=tuple(call for call in terms.calls if call.name not in calls))
    return (*filter(None, [terms.curve]), *others.factors, *others.offsets)


def _names_level(design: Design, grouping: Grouping, columns: Collection[str]) -> bool:
    """Whether these columns speak of the grouping's levels, and are not merely predictors in it."""
    shared = set(grouping.by).intersection(columns)
    if not shared:
        return False
    return len(shared) == len(grouping.by) or not shared.isdisjoint(design.spec.terms.ids)


def under(
    design: Design,
    selected: SelectedRows,
    block: Block,
    scenario: Scenario,
    groups: Choices,
    compared: str | None = None,
    lacked: Collection[str] = (),
) -> Paired:
    """The rows with the scenario's columns set.

    A row stays in its own level of each grouping, unless the scenario names a level. Take fish in
    tanks within arms, (1 | arm:tank). Comparing arms leaves each fish in its own tank, since tank 3
    of one arm is not tank 3 of another. So the column `compared` names no level, unless it is the
    whole grouping. Rows whose table `lacked` the arm have no tank of their own, and take the
    scenario's.
    """
    if not scenario:
        return selected, block
    unchanged = {name: selected[name] for name in selected.columns if name not in scenario}
    columns = unchanged | _filled(design, scenario, len(block))
    changed = SelectedRows(columns, selected.index, range(len(block)), selected.locate)
    if design.spec.sparse:
        return changed, replace(block, X=_sparse_under(design, block.X, scenario))

    X = design.matrix(changed)
    offset = block.offset.copy()
    for factor in design.spec.terms.offsets:
        after = numbers(factor.name, factor.node, changed, design.state)
        before = numbers(factor.name, factor.node, selected, design.state)
        offset += after - before

    parts = []
    for encoder, part, word in zip(design.latent, block.latent, groups, strict=True):
        if word == "exclude":
            parts.append(encoder.rows(changed, None))
            continue
        grouping = encoder.grouping
        held = {compared: selected[compared]} if compared and grouping.by != (compared,) else {}
        set_columns = scenario.keys() - held
        has_no_level = any(name in set_columns and name in lacked for name in grouping.by)
        moves_level = has_no_level or _names_level(design, grouping, set_columns)
        codes = part.units
        if moves_level and columns.keys() >= set(grouping.by):
            codes = grouping.codes(replace(changed, columns=columns | held), as_new=word == "new")
        parts.append(encoder.rows(changed, codes))
    known = {**block.known, **design.of_predictors(changed)}
    return changed, replace(block, X=X, offset=offset, known=known, latent=tuple(parts))


def with_columns(design: Design, selected: SelectedRows, block: Block) -> Block:
    """The block, as it is with these values of its predictors. Each row keeps its levels.

    A smooth goes on as a line beyond its knots.
    """
    parts = []
    for encoder, part in zip(design.latent, block.latent, strict=True):
        Z = encoder.rows(selected, part.units).Z[:, : part.Z.shape[1]]
        parts.append(part if encoder.steps else replace(part, Z=Z))
    return replace(block, X=design.matrix(selected), latent=tuple(parts))


def _sparse_under(design: Design, X: Any, scenario: Scenario) -> Any:
    """A sparse X with the scenario's columns emptied, and then filled with its values."""
    positions = [design.layout.plain[name] for name in scenario]
    kept = np.ones(X.shape[1])
    kept[positions] = 0
    values = np.zeros((1, X.shape[1]))
    values[0, positions] = list(scenario.values())
    return as_csr(X * kept) + as_csr(np.ones((X.shape[0], 1))) @ as_csr(values)


def _filled(design: Design, scenario: Scenario, n: int) -> dict[str, Any]:
    """The scenario as cleaned columns of n rows."""
    columns = {}
    for name, value in scenario.items():
        if name in design.schema.levels:
            levels = list(dict.fromkeys([*design.schema.levels[name], value]))
            columns[name] = pd.Categorical.from_codes(np.full(n, levels.index(value)), levels)
        else:
            columns[name] = np.full(n, float(value))
    return columns
