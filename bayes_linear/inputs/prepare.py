"""From what the user passes to a `Design` and its training `Rows`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs import matrices
from bayes_linear.inputs.cases import Cases, Losses, sift
from bayes_linear.inputs.columns.cells import typed_kind
from bayes_linear.inputs.columns.schema import Schema, Survey, survey
from bayes_linear.inputs.design import Design
from bayes_linear.inputs.formulas import learning
from bayes_linear.inputs.formulas.factors import column_factor
from bayes_linear.inputs.formulas.formula import parse
from bayes_linear.inputs.formulas.learning import Findings, Lesson, Syllabus
from bayes_linear.inputs.formulas.recipe import Recipe, describe
from bayes_linear.inputs.formulas.transforms import Spline
from bayes_linear.inputs.response import choose_labels
from bayes_linear.inputs.rows import MemoryRows, Rows
from bayes_linear.inputs.streamed import StreamedRows
from bayes_linear.inputs.tables import Chunk, Table, open_table


def prepare(
    first: Any,
    second: Any,
    *,
    binary: bool,
    intercept: bool = True,
    event: Any = None,
    weights: Any = None,
    offset: Any = None,
    missing: str = "raise",
) -> tuple[Design, Rows]:
    """`first` and `second` are a formula and a table, or X and y."""
    recipe = Recipe(
        "",
        intercept=bool(intercept),
        weights=weights if isinstance(weights, str) else None,
        offset=offset if isinstance(offset, str) else None,
        weights_array=not isinstance(weights, str | None),
        offset_array=not isinstance(offset, str | None),
        missing=missing,
    )
    X = None
    if isinstance(first, str):
        formula, spare = parse(first), _named_columns(recipe)
        table = open_table(second, [*formula.names, *spare])
        recipe = replace(recipe, formula=first, swept=formula.sweep(table.columns, spare))
        if not table.in_memory:
            return _prepare_streamed(table, recipe, binary, event)
        schema, cases = _read(table, recipe, binary)
    else:
        recipe, schema, cases, X = _read_pair(first, second, recipe, binary)

    index = matrices.own_index(first, second)
    if recipe.weights_array:
        cases = replace(
            cases, all_weights=matrices.as_numbers(weights, "weights", len(cases), index)
        )
    if recipe.offset_array:
        cases = replace(cases, all_offset=matrices.as_numbers(offset, "offset", len(cases), index))
    kept, losses = sift(cases, recipe.weights)
    losses.check(len(kept), recipe.missing)
    design, _ = _learn(recipe, schema, binary, event, lambda lesson: lesson.study(kept, losses))
    return design, _held(design, kept, X if len(kept) == len(cases) else None)


def more_rows(design: Design, data: Any) -> tuple[Rows, int]:
    """Further training rows under a frozen design, and the number dropped for missing values."""
    recipe = design.recipe
    if recipe.weights_array or recipe.offset_array:
        what = "weights" if recipe.weights_array else "offset"
        raise InputError(
            f"The model was given its {what} as an array, so it cannot find them for other rows. "
            f'Put them in a column of the table, and build the model with {what}="name".'
        )
    if isinstance(data, tuple) and len(data) == 2 and recipe.response is not None:
        X, y = data
        data = _joined(matrices.as_frame(design.named(X), recipe.swept), X, y, recipe.response)
    elif recipe.response is not None and matrices.is_array(data):
        raise InputError("The model was built from X and y, so pass further rows as (X, y).")
    table = open_table(data, recipe.columns)
    if table.in_memory:
        cases, losses = _sifted(design.schema, recipe, next(table.chunks(recipe.columns)))
        losses.check(len(cases), recipe.missing)
        return _held(design, cases), losses.rows
    found = table.reduce(recipe.columns, functools.partial(_vet, design), Findings.merge)
    found.losses.check(sum(found.counts.values()), recipe.missing)
    return StreamedRows(table, design, found.counts), found.losses.rows


def _named_columns(recipe: Recipe) -> list[str]:
    return [name for name in (recipe.weights, recipe.offset) if name is not None]


def _as_labels(recipe: Recipe, binary: bool) -> frozenset[str]:
    asked = [factor for factor in recipe.terms.factors if factor.contrast is not None]
    asked += [recipe.terms.response] * binary
    return frozenset(factor.column for factor in asked if factor.column is not None)


def _swept(recipe: Recipe) -> set[str]:
    """The columns that the user did not ask for by name."""
    written = parse(recipe.formula).names if recipe.response is None else ()
    return set(recipe.swept).difference(written)


def _read(table: Table, recipe: Recipe, binary: bool) -> tuple[Schema, Cases]:
    chunk = next(table.chunks(recipe.columns))
    schema = survey(chunk, as_labels=_as_labels(recipe, binary)).schema(swept=_swept(recipe))
    return schema, Cases.of(schema.clean(chunk), chunk.locate)


def _read_pair(
    X: Any, y: Any, recipe: Recipe, binary: bool
) -> tuple[Recipe, Schema, Cases, Array | None]:
    """Last comes the design matrix, if X is an array of numbers and could be copied straight in."""
    if isinstance(y, str):
        raise InputError(
            "Pass the formula first and the data second, as in ('y ~ x', data), or pass X and y."
        )
    if matrices.is_array(X) and not isinstance(X, pd.Series):
        X = matrices.as_matrix(X)
    frame = matrices.as_frame(X)
    if named := _named_columns(recipe):
        frame = matrices.as_frame(frame, named)
    name = _response_name(frame, y)
    swept = tuple(column for column in frame.columns if column != recipe.weights)
    shown = tuple(column for column in swept if column != recipe.offset)
    formula = describe(name, shown, intercept=recipe.intercept)
    recipe = replace(recipe, formula=formula, swept=swept, response=name)
    if named or not matrices.is_numeric(X):
        return recipe, *_read(open_table(_joined(frame, X, y, name)), recipe, binary), None

    chunk = Chunk(_joined(frame.iloc[:, :0], X, y, name))
    schema = survey(chunk, as_labels=_as_labels(recipe, binary)).schema()
    cases = Cases.of(schema.clean(chunk))
    matrix = matrices.with_ones(X, intercept=recipe.intercept)
    columns = {**cases.columns, **dict(zip(swept, matrix.T[recipe.intercept :], strict=True))}
    return recipe, replace(schema, columns=recipe.columns), replace(cases, columns=columns), matrix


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


def _held(design: Design, cases: Cases, X: Array | None = None) -> MemoryRows:
    block = design.encode(cases, X)
    return MemoryRows(block, design.frame(cases, block.X))


def _learn(
    recipe: Recipe,
    schema: Schema,
    binary: bool,
    event: Any,
    run: Callable[[Lesson], Findings],
    first: Findings | None = None,
) -> tuple[Design, Mapping[int, int]]:
    """The design, and the rows kept from each chunk. `run` makes one pass over the rows."""
    terms = recipe.terms
    response = terms.response
    if not binary and learning.is_categorical(response, schema):
        raise InputError(
            f"The response of a linear model is numbers, but {response.name} holds labels. "
            "For two labels, use a logistic model."
        )
    syllabus = Syllabus.of(terms, schema, binary=binary)
    first = first or run(syllabus.lesson({}, {}))
    first.losses.check(sum(first.counts.values()), recipe.missing)
    state, seen = syllabus.learn(first, run)

    labels = None
    if binary:
        order = learning.levels_of if response.levels else learning.ordered_values
        labels = choose_labels(response.name, order(response, seen, schema), event)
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
    design = Design(recipe, schema, state, factor_levels, levels, labels, first.losses.rows)
    if any(design.crossed):
        learning.warn_of_empty_cells(seen, factor_levels)
    return design, first.counts


def _prepare_streamed(
    table: Table, recipe: Recipe, binary: bool, event: Any
) -> tuple[Design, Rows]:
    if recipe.weights_array or recipe.offset_array:
        raise InputError(
            "With a large file or a Dask frame, weights and offset must be names of columns."
        )
    columns = recipe.columns
    as_numbers = Syllabus.of(recipe.terms, Schema(columns), binary=binary)
    for learner in as_numbers.learners:
        if isinstance(learner.transform, Spline) and learner.transform.n_quantiles:
            raise InputError(
                f"{learner.text} puts its knots at quantiles, which needs all rows in memory. "
                "With a large file or a Dask frame, give them: bs(x, knots=[...])."
            )
    look = functools.partial(
        _first_look, recipe, _as_labels(recipe, binary), as_numbers.lesson({}, {})
    )
    surveyed, first = table.reduce(columns, look, _merge_looks)
    schema = surveyed.schema(swept=_swept(recipe))

    def run(lesson: Lesson) -> Findings:
        study = functools.partial(_study, schema, recipe, lesson)
        return table.reduce(columns, study, Findings.merge)

    design, counts = _learn(recipe, schema, binary, event, run, None if schema.levels else first)
    return design, StreamedRows(table, design, counts)


def _sifted(schema: Schema, recipe: Recipe, chunk: Chunk) -> tuple[Cases, Losses]:
    return sift(Cases.of(schema.clean(chunk), chunk.locate), recipe.weights)


def _study(schema: Schema, recipe: Recipe, lesson: Lesson, chunk: Chunk) -> Findings:
    return lesson.study(*_sifted(schema, recipe, chunk), chunk.number)


def _first_look(
    recipe: Recipe, as_labels: frozenset[str], lesson: Lesson, chunk: Chunk
) -> tuple[Survey, Findings | None]:
    """Columns that arrive as numbers need no schema, so the survey's pass can teach as well."""
    typed = all(typed_kind(column) is not None for _, column in chunk.frame.items())
    findings = _study(Schema(recipe.columns), recipe, lesson, chunk) if typed else None
    return survey(chunk, as_labels=as_labels), findings


def _merge_looks(
    left: tuple[Survey, Findings | None], right: tuple[Survey, Findings | None]
) -> tuple[Survey, Findings | None]:
    return left[0].merge(right[0]), left[1] and right[1] and left[1].merge(right[1])


def _vet(design: Design, chunk: Chunk) -> Findings:
    """Count a chunk's rows, and encode them once so that a new level is refused now."""
    cases, losses = _sifted(design.schema, design.recipe, chunk)
    for part in cases.split(design.block_rows):
        design.encode(part)
    return Findings({chunk.number: len(cases)}, losses)
