"""From what the user passes to a `Design` and its training `Rows`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design import censoring, conditions, matrices
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.labels import choose_labels, choose_levels
from bayes_linear.inputs.design.latent.encoder import Distinct
from bayes_linear.inputs.design.latent.grouping import cells_of
from bayes_linear.inputs.design.new_rows import named
from bayes_linear.inputs.design.rows import Block, MatrixRows, MemoryRows, Rows
from bayes_linear.inputs.design.selection import DroppedRows, SelectedRows, sift
from bayes_linear.inputs.design.sparse import NamedMatrix, is_sparse
from bayes_linear.inputs.design.streamed import StreamedRows
from bayes_linear.inputs.formula import learning
from bayes_linear.inputs.formula.expressions import Column, Match, columns_in, walk
from bayes_linear.inputs.formula.factors import column_factor, refuse_joined_terms
from bayes_linear.inputs.formula.formula import parse, side_terms, spelt_out
from bayes_linear.inputs.formula.learning import PassResult, StatePass, StatePlan
from bayes_linear.inputs.formula.spec import OFFSETS, RESERVED, ModelSpec, Source, describe, quoted
from bayes_linear.inputs.formula.transforms import Spline
from bayes_linear.inputs.support import REAL, Support
from bayes_linear.inputs.tables.columns.cells import typed_kind
from bayes_linear.inputs.tables.columns.schema import Schema, Survey, survey
from bayes_linear.inputs.tables.columns.times import is_time
from bayes_linear.inputs.tables.opening import Chunk, Table, open_table


def prepare(
    first: Any,
    second: Any,
    *,
    support: Support = REAL,
    reserved: tuple[str, ...] = RESERVED,
    intercept: bool = True,
    label: Any = None,
    missing: str = "raise",
    sides: Mapping[str, str] | None = None,
    **inputs: Any,
) -> tuple[Design, Rows]:
    """`first` and `second` are a formula and a table, or X and y. `inputs` are by role.

    `label` is the one of two that counts as the event.
    """
    sources = {
        role: _source(role, given, support) for role, given in inputs.items() if given is not None
    }
    spec = ModelSpec(
        "", (), None, bool(intercept), sources, support, reserved, missing, sides or {}
    )
    X = None
    if isinstance(first, str):
        formula, spare = parse(spelt_out(first)), spec.input_columns
        table = open_table(second, [*formula.names, *spare, *spec.side_columns])
        spare += [name for text in spec.sides.values() for name in side_terms(text).ids]
        spec = replace(spec, formula=formula.text, dotted=formula.dot_columns(table.columns, spare))
        if not table.in_memory:
            return _prepare_streamed(table, spec, label)
        schema, selected = _read(table, spec)
    elif isinstance(second, str):
        raise InputError(
            "Pass the formula first and the data second, as in ('y ~ x', data), or pass X and y."
        )
    elif isinstance(first, NamedMatrix):
        spec, schema, selected = _read_sparse(first.matrix, second, spec, first.names)
    elif is_sparse(first) and first.ndim == 2 and first.shape[1] and not spec.beside_x:
        spec, schema, selected = _read_sparse(first, second, spec)
    else:
        spec, schema, selected, X = _read_pair(first, second, spec)

    index = matrices.own_index(first, second)
    arrays = {r: matrices.as_numbers(inputs[r], r, len(selected), index) for r in spec.arrays}
    kept, dropped = sift(selected, spec, arrays)
    dropped.check(len(kept), spec.missing)
    # There is nothing to learn of a sparse X's columns.
    learnt = replace(spec, dotted=(), intercept=True) if spec.sparse else spec
    design, _ = _learn(
        learnt, schema, label, lambda asked: _with_levels(asked.study(kept, dropped), spec, kept)
    )
    design = replace(design, spec=spec) if spec.sparse else design
    return design, _held(design, kept, X if len(kept) == len(selected) else None)


def more_rows(design: Design, data: Any) -> tuple[Design, Rows]:
    """Further training rows. The design changes only in its groups' levels and its `dropped`."""
    spec = design.spec
    for what in spec.arrays:
        raise InputError(
            f"The model was given its {what} as an array, so it cannot find them for other rows. "
            f'Put them in a column of the table, and build the model with {what}="name".'
        )
    if isinstance(data, tuple) and len(data) == 2 and spec.response is not None:
        X, y = data
        if spec.sparse and is_sparse(X):
            outcomes = design.schema.clean(_response_alone(X, y, spec.response))
            whole = matrices.with_sparse(SelectedRows.of(outcomes), X, spec.dotted)
            return _held_beside(design, *sift(whole, spec))
        data = _joined(matrices.as_frame(named(spec, X), spec.dotted), X, y, spec.response)
    elif spec.response is not None and matrices.is_array(data):
        raise InputError("The model was built from X and y, so pass further rows as (X, y).")
    table = open_table(data, spec.columns)
    if table.in_memory:
        return _held_beside(design, *_sifted(design.schema, spec, next(table.chunks(spec.columns))))
    found = table.reduce(spec.columns, functools.partial(_vet, design), PassResult.merge)
    found.dropped.check(sum(found.counts.values()), spec.missing)
    design = _grown(design, found)
    return design, StreamedRows(table, design, found.counts)


def with_times_of(design: Design, rows: Rows) -> Design:
    """With an effect for each time at which these further rows extend a series."""
    state = dict(design.state)
    for k, encoder in enumerate(design.latent):
        if encoder.steps and rows.n:
            seen = rows.reduce(functools.partial(_sites, k), Distinct.merge)
            state |= encoder.with_sites(seen.values)
    return design if state == design.state else replace(design, state=state)


def _sites(k: int, block: Block) -> Distinct:
    return Distinct.of(block.latent[k].keys)


def _held_beside(
    design: Design, selected: SelectedRows, dropped: DroppedRows
) -> tuple[Design, Rows]:
    dropped.check(len(selected), design.spec.missing)
    design = _grown(design, _with_levels(PassResult({}, dropped), design.spec, selected))
    return design, _held(design, selected)


def _grown(design: Design, found: PassResult) -> Design:
    return replace(design.with_levels(found.levels), dropped=design.dropped + found.dropped.rows)


def _with_levels(result: PassResult, spec: ModelSpec, selected: SelectedRows) -> PassResult:
    levels = {by: frozenset(cells_of(by, selected)[1]) for by in spec.terms.groupings}
    return replace(result, levels=levels)


def _source(role: str, given: Any, support: Support) -> Source:
    may_be_number = role in (support.counted_by, *support.censored_by, "exposure")
    if may_be_number and np.isscalar(given) and not isinstance(given, str):
        return require_number(role, given)
    return given if isinstance(given, str) else None


def _as_labels(spec: ModelSpec) -> frozenset[str]:
    asked = [factor for factor in spec.terms.factors if factor.contrast is not None]
    asked += [spec.terms.response] * spec.support.labelled
    compared = (
        name
        for factor in (
            spec.terms.response,
            *spec.terms.factors,
            *spec.terms.offsets,
            spec.condition,
        )
        if factor
        for node in walk(factor.node)
        if isinstance(node, Match) and isinstance(node.argument, Column)
        if any(map(is_time, node.choices))
        for name in columns_in(node)
    )
    named = (factor.column for factor in asked if factor.column is not None)
    return frozenset([*named, *compared, *spec.terms.ids])


def _dotted(spec: ModelSpec) -> set[str]:
    """The columns that the user did not ask for by name."""
    written = parse(spec.formula).names if spec.response is None else ()
    return set(spec.dotted).difference(written, spec.side_columns)


def _read(table: Table, spec: ModelSpec) -> tuple[Schema, SelectedRows]:
    chunk = next(table.chunks(spec.columns))
    schema = survey(chunk, as_labels=_as_labels(spec)).schema(
        dotted=_dotted(spec), response=spec.terms.response.column
    )
    return schema, SelectedRows.of(schema.clean(chunk), chunk.locate)


def _read_pair(
    X: Any, y: Any, spec: ModelSpec
) -> tuple[ModelSpec, Schema, SelectedRows, Array | None]:
    """Last comes the design matrix, if X is an array of numbers and could be copied straight in."""
    if matrices.is_array(X) and not isinstance(X, pd.Series):
        X = matrices.as_matrix(X)
    frame = matrices.as_frame(X)
    if wanted := [*spec.input_columns, *spec.side_columns]:
        frame = matrices.as_frame(frame, wanted)
    name = _response_name(frame, y)
    offsets = [spec.named.get(role) for role in OFFSETS]
    unread = [column for column in spec.input_columns if column not in offsets]
    unread += [name for text in spec.sides.values() for name in side_terms(text).ids]
    dotted = tuple(column for column in frame.columns if column not in unread)
    shown = tuple(column for column in dotted if column not in spec.named.values())
    formula = describe(name, shown, intercept=spec.intercept)
    spec = replace(spec, formula=formula, dotted=dotted, response=name)
    if spec.beside_x or not matrices.is_numeric(X):
        return spec, *_read(open_table(_joined(frame, X, y, name)), spec), None

    chunk = Chunk(_joined(frame.iloc[:, :0], X, y, name))
    schema = survey(chunk, as_labels=_as_labels(spec)).schema(response=name)
    selected = SelectedRows.of(schema.clean(chunk))
    matrix = matrices.with_ones(X, intercept=spec.intercept)
    columns = {**selected.columns, **dict(zip(dotted, matrix.T[spec.intercept :], strict=True))}
    return spec, replace(schema, columns=spec.columns), replace(selected, columns=columns), matrix


def _read_sparse(
    X: Any, y: Any, spec: ModelSpec, names: tuple[str, ...] = ()
) -> tuple[ModelSpec, Schema, SelectedRows]:
    dotted = names or tuple(matrices.position_names(X.shape[1]))
    name = _response_name(pd.DataFrame(), y)
    while name in dotted:
        name += "_"
    formula, chunk = describe(name, dotted, intercept=spec.intercept), _response_alone(X, y, name)
    schema = survey(chunk, as_labels=[name] * spec.support.labelled).schema(response=name)
    return (
        replace(spec, formula=formula, dotted=dotted, response=name, sparse=True),
        replace(schema, columns=(name, *dotted)),
        matrices.with_sparse(SelectedRows.of(schema.clean(chunk)), X, dotted),
    )


def _response_alone(X: Any, y: Any, name: str) -> Chunk:
    return Chunk(matrices.as_series(y, "y", X.shape[0], None).to_frame(name))


def _response_name(frame: pd.DataFrame, y: Any) -> str:
    """y's own name if it has one, kept apart from the names in X."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    own = getattr(y, "name", None)
    name = own if isinstance(own, str) and own else "y"
    if name == own and name in frame and frame[name].equals(y):
        raise InputError(f"The response, {name!r}, is also a column of X. Drop it from X.")
    while name in frame:
        name += "_"
    return name


def _joined(frame: pd.DataFrame, X: Any, y: Any, name: str) -> pd.DataFrame:
    """`frame`, which holds X, with y as one more column."""
    response = matrices.as_series(y, "y", len(frame), matrices.own_index(X))
    index = matrices.own_index(X, y)
    joined = frame.copy(deep=False) if index is None else frame.set_axis(index)
    return pd.concat(
        [joined.drop(columns=name, errors="ignore"), response.set_axis(joined.index).rename(name)],
        axis="columns",
    )


def _held(design: Design, selected: SelectedRows, X: Array | None = None) -> MemoryRows:
    block = design.encode(selected, X)
    frame = design.frame(selected, None if design.sparse else block.X)
    if selected.matrix is None:
        return MemoryRows(block, frame)
    return MatrixRows(block, frame, design.spec.dotted, design.block_rows)


def _learn(
    spec: ModelSpec,
    schema: Schema,
    label: Any,
    run: Callable[[StatePass], PassResult],
    first: PassResult | None = None,
) -> tuple[Design, Mapping[int, int]]:
    """The design, and the rows kept from each chunk. `run` makes one pass over the rows."""
    terms = spec.terms
    response, labelled = terms.response, spec.support.labelled
    for call in terms.calls:
        refuse_joined_terms(call)
    if not labelled and learning.is_categorical(response, schema):
        raise InputError(
            f"The response of this model is numbers, but {response.name} holds labels. "
            "Use a logistic model without trials= for two, and an ordinal or multinomial for more."
        )
    if spec.support.censored_by:
        _require_plain_numbers(spec, schema)
    plan = StatePlan.of(terms, schema, labelled=spec.support.labelled)
    first = first or run(plan.next_pass({}, {}))
    first.dropped.check(sum(first.counts.values()), spec.missing)
    state, seen = plan.learn(first, run)

    labels = None
    if labelled:
        if spec.support.categorical:
            present = learning.levels_of(response, seen, schema)
            order = schema.orders.get(response.column or "")
            labels = choose_levels(response.name, present, spec.support, response.levels or order)
        else:
            values = learning.levels_of if response.levels else learning.ordered_values
            labels = choose_labels(response.name, values(response, seen, schema), label)
        if response.column and response.column in schema.levels and labels[0] is not None:
            # Later rows may bring the label that these rows lack.
            known = tuple(dict.fromkeys([*schema.levels[response.column], *labels]))
            schema = replace(schema, levels={**schema.levels, response.column: known})

    levels = {
        name: learning.levels_of(column_factor(name), seen, schema)
        for name in terms.variables
        if name in schema.levels
    }
    factor_levels = {}
    for factor in terms.factors:
        if learning.is_categorical(factor, schema):
            factor_levels[factor.name] = own = learning.levels_of(factor, seen, schema)
            if len(own) == 1:
                raise InputError(
                    f"{factor.name} has only one level, {own[0]!r}, in the rows that are used, so "
                    "it explains nothing. Remove it from the model."
                )
            if factor.column is not None:
                levels[factor.column] = own
    schema, none = replace(schema, ids=frozenset(terms.ids)), ((),) * len(terms.groupings)
    design = Design(spec, schema, state, factor_levels, levels, labels, first.dropped.rows, none)
    design = design.with_levels(first.levels)
    while lessons := design.lessons() | censoring.lessons(spec, state):
        found = run(StatePass((), (), state, {key: x.summarise for key, x in lessons.items()}))
        state = state | {key: x.learn(found.summaries[key]) for key, x in lessons.items()}
        design = replace(design, state=state)
    if suspects := conditions.suspects(spec, schema):
        count = functools.partial(conditions.count, suspects)
        conditions.note(suspects, run(StatePass((), (), state, {"": count})).summaries[""])
    if any(design.crossed):
        learning.warn_of_empty_cells(seen, factor_levels)
    return design, first.counts


def _require_plain_numbers(spec: ModelSpec, schema: Schema) -> None:
    """Each column of times has a unit and an origin of its own, so two cannot be compared."""
    limits = (spec.named.get(role) for role in spec.support.censored_by)
    for timed in {*columns_in(spec.terms.response.node), *limits} & schema.times.keys():
        raise InputError(
            f"Column {timed!r} holds dates or durations, and this model needs numbers in one unit, "
            "such as the days that (end - start).dt.days gives."
        )
    if spec.condition and (name := spec.condition.column or "") in schema.levels:
        role, levels = spec.support.condition, schema.levels[name]
        each = " or ".join(f'{role}="{quoted(name)} == {level!r}"' for level in levels[:3])
        raise InputError(f"Column {name!r} holds labels. Say which is the {role}: {each}.")


def _prepare_streamed(table: Table, spec: ModelSpec, label: Any) -> tuple[Design, Rows]:
    if spec.arrays:
        raise InputError(
            f"With a large file or a Dask frame, {' and '.join(spec.arrays)} must be given by the "
            "names of columns."
        )
    columns = spec.columns
    as_numbers = StatePlan.of(spec.terms, Schema(columns), labelled=spec.support.labelled)
    for learner in as_numbers.learners:
        if isinstance(learner.transform, Spline) and learner.transform.n_quantiles:
            raise InputError(
                f"{learner.text} puts its knots at quantiles, which needs all rows in memory. "
                "With a large file or a Dask frame, give them, as in bs(x, knots=[...])."
            )
    look = functools.partial(_first_look, spec, _as_labels(spec), as_numbers.next_pass({}, {}))
    surveyed, first = table.reduce(columns, look, _merge_looks)
    schema = surveyed.schema(dotted=_dotted(spec), response=spec.terms.response.column)

    def run(state_pass: StatePass) -> PassResult:
        study = functools.partial(_study, schema, spec, state_pass)
        return table.reduce(columns, study, PassResult.merge)

    design, counts = _learn(spec, schema, label, run, None if schema.levels else first)
    return design, StreamedRows(table, design, counts)


def _sifted(schema: Schema, spec: ModelSpec, chunk: Chunk) -> tuple[SelectedRows, DroppedRows]:
    return sift(SelectedRows.of(schema.clean(chunk), chunk.locate), spec)


def _study(schema: Schema, spec: ModelSpec, state_pass: StatePass, chunk: Chunk) -> PassResult:
    selected, dropped = _sifted(schema, spec, chunk)
    return _with_levels(state_pass.study(selected, dropped, chunk.number), spec, selected)


def _first_look(
    spec: ModelSpec, as_labels: frozenset[str], state_pass: StatePass, chunk: Chunk
) -> tuple[Survey, PassResult | None]:
    """Columns that arrive as numbers need no schema, so the survey's pass can teach as well."""
    typed = all(typed_kind(column) is not None for _, column in chunk.frame.items())
    result = _study(Schema(spec.columns), spec, state_pass, chunk) if typed else None
    return survey(chunk, as_labels=as_labels), result


def _merge_looks(
    left: tuple[Survey, PassResult | None], right: tuple[Survey, PassResult | None]
) -> tuple[Survey, PassResult | None]:
    return left[0].merge(right[0]), left[1] and right[1] and left[1].merge(right[1])


def _vet(design: Design, chunk: Chunk) -> PassResult:
    """Count a chunk's rows, and encode them once so that a new level is refused now."""
    selected, dropped = _sifted(design.schema, design.spec, chunk)
    for part in selected.split(design.block_rows):
        design.encode(part)
    return _with_levels(PassResult({chunk.number: len(selected)}, dropped), design.spec, selected)
