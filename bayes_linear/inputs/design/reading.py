"""Deciding the types of the columns that a model reads.

The cells alone cannot settle it. A column of 1, 2 and 3 is numbers in `y ~ k`, and labels in
`y ~ C(k)` or `y ~ (1 | k)`. So a table's survey is told what the formula makes of each column.
"""

from bayes_linear.errors import InputError
from bayes_linear.inputs.design.selection import DroppedRows, SelectedRows, sift
from bayes_linear.inputs.formula.expressions import Column, Match, Node, children, walk
from bayes_linear.inputs.formula.formula import parse
from bayes_linear.inputs.formula.spec import ModelSpec, quoted
from bayes_linear.inputs.formula.terms import Factor
from bayes_linear.inputs.tables.columns.chunk import Chunk
from bayes_linear.inputs.tables.columns.schema import Schema, Survey, survey
from bayes_linear.inputs.tables.columns.times import is_time
from bayes_linear.inputs.tables.source import Table


def read_whole(table: Table, spec: ModelSpec) -> tuple[Schema, SelectedRows]:
    """The schema of a table in memory, and all its rows, cleaned."""
    chunk = next(table.chunks(spec.columns))
    as_numbers = _used_as_codes(spec, chunk) if chunk.coded else ()
    surveyed = survey(chunk, as_labels=used_as_labels(spec), as_numbers=as_numbers)
    schema = schema_of(surveyed, spec)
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
    names.update(spec.unit_columns)
    for factor in spec.evaluated:
        for node in walk(factor.node):
            match node:
                case Match(Column(name), choices) if any(map(is_time, choices)):
                    names.add(name)
    return frozenset(names)


def _used_as_codes(spec: ModelSpec, chunk: Chunk) -> set[str]:
    """The columns with value labels of which the model needs numbers, as in `status == 2`."""
    terms = spec.terms
    arguments = [factor for call in terms.calls for factor in call.arguments]
    numeric = [*arguments, *terms.offsets, *spec.conditions.values()]
    if not spec.support.labelled:
        numeric.append(terms.response)
    numeric += [factor for factor in spec.evaluated if _is_computed(factor)]
    names = {name for factor in numeric for name in _numbers_in(factor.node)}
    names = {name for name in names.union(spec.named.values()) if name in chunk.coded}
    names = {name for name in names if not chunk.coded[name].is_text}

    for factor in terms.factors:
        name = factor.column
        is_bare = factor not in numeric and factor.contrast is None and not factor.stands_for
        if name in names and is_bare and chunk.frame[name].dtype == "category":
            raise InputError(
                f"Column {name!r} has value labels, and the model also computes with its codes. "
                f"For its own term, write C({quoted(name)}) for a level of each code, or "
                f"I({quoted(name)}) for a slope."
            )
    return names


def _is_computed(factor: Factor) -> bool:
    return factor.column is None or (factor.name != factor.column and factor.name[:2] == "I(")


def _numbers_in(node: Node) -> list[str]:
    """The columns that `node` reads, but for those that it only compares with labels."""
    match node:
        case Column(name):
            return [name]
        case Match(Column(), choices) if all(isinstance(choice, str) for choice in choices):
            return []
    return [name for child in children(node) for name in _numbers_in(child)]


def schema_of(surveyed: Survey, spec: ModelSpec) -> Schema:
    """The schema, with stricter rules for the columns that the user did not ask for by name."""
    written = parse(spec.formula).names if spec.dotted and spec.response is None else ()
    unnamed = set(spec.dotted).difference(written, spec.side_columns)
    return surveyed.schema(dotted=unnamed, response=spec.terms.response.column)
