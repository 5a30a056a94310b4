"""Deciding the types of the columns that a model reads.

The cells alone cannot settle it. A column of 1, 2 and 3 is numbers in `y ~ k`, and labels in
`y ~ C(k)` or `y ~ (1 | k)`. So a table's survey is told what the formula makes of each column.
"""

from bayes_linear.inputs.design.selection import DroppedRows, SelectedRows, sift
from bayes_linear.inputs.formula.expressions import Column, Match, walk
from bayes_linear.inputs.formula.formula import parse
from bayes_linear.inputs.formula.spec import ModelSpec
from bayes_linear.inputs.tables.columns.chunk import Chunk
from bayes_linear.inputs.tables.columns.schema import Schema, Survey, survey
from bayes_linear.inputs.tables.columns.times import is_time
from bayes_linear.inputs.tables.source import Table


def read_whole(table: Table, spec: ModelSpec) -> tuple[Schema, SelectedRows]:
    """The schema of a table in memory, and all its rows, cleaned."""
    chunk = next(table.chunks(spec.columns))
    schema = schema_of(survey(chunk, as_labels=used_as_labels(spec)), spec)
    return schema, SelectedRows.of(schema.clean(chunk), chunk.locate)


def usable_rows(chunk: Chunk, schema: Schema, spec: ModelSpec) -> tuple[SelectedRows, DroppedRows]:
    """A chunk's cleaned rows that the model can use, and an account of those with gaps."""
    return sift(SelectedRows.of(schema.clean(chunk), chunk.locate), spec)


def used_as_labels(spec: ModelSpec) -> frozenset[str]:
    """The columns in C(...), those that name groups, and a labelled response.

    So are columns that are compared with a date, as in day == "2024-01-31", which must keep their
    text for that.
    """
    terms = spec.terms
    factors = [factor for factor in terms.factors if factor.contrast is not None]
    if spec.support.labelled:
        factors.append(terms.response)
    names = {*terms.ids, *(factor.column for factor in factors if factor.column is not None)}
    if spec.subject:
        names.add(spec.subject)
    for factor in spec.evaluated:
        for node in walk(factor.node):
            match node:
                case Match(Column(name), choices) if any(map(is_time, choices)):
                    names.add(name)
    return frozenset(names)


def schema_of(surveyed: Survey, spec: ModelSpec) -> Schema:
    """The schema, with stricter rules for the columns that the user did not ask for by name."""
    written = parse(spec.formula).names if spec.dotted and spec.response is None else ()
    unnamed = set(spec.dotted).difference(written, spec.side_columns)
    return surveyed.schema(dotted=unnamed, response=spec.terms.response.column)
