"""Reading a pair (X, y) as if it were a formula and a table.

Each column of X is a term, and y joins them as one more column. An array's columns are named x0,
x1 and so on, so a matrix of two columns and a plain y are read as `y ~ x0 + x1`.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.design import matrices
from bayes_linear.inputs.design.reading import read_whole, used_as_labels
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.sparse import NamedMatrix, is_sparse
from bayes_linear.inputs.formula.spec import OFFSETS, ModelSpec, describe
from bayes_linear.inputs.tables.columns.chunk import Chunk
from bayes_linear.inputs.tables.columns.schema import Schema, survey
from bayes_linear.inputs.tables.opening import open_table


class WholeTable(NamedTuple):
    """Training data in memory, once it has been read."""

    spec: ModelSpec
    schema: Schema
    selected: SelectedRows  # every row
    # For an array of numbers, a copy that has room for the intercept. The columns of `selected` are
    # views of it, so it can serve as the design matrix, and the data is held only once.
    matrix: Array | None = None


def read_pair(X: Any, y: Any, spec: ModelSpec) -> WholeTable:
    """`spec` has no formula yet. The result's has one for show, and the names of X's columns."""
    if isinstance(X, NamedMatrix):
        return _read_sparse(X.matrix, y, spec, X.names)
    if is_sparse(X) and X.ndim == 2 and X.shape[1] and not spec.beside_x:
        return _read_sparse(X, y, spec, ())
    return _read_dense(X, y, spec)


def with_response(frame: pd.DataFrame, X: Any, y: Any, name: str) -> pd.DataFrame:
    """`frame`, which holds X, with y as one more column."""
    response = matrices.as_series(y, "y", len(frame), matrices.own_index(X))
    index = matrices.own_index(X, y)
    if index is not None:
        frame = frame.set_axis(index)
    predictors = frame.drop(columns=name, errors="ignore")
    return pd.concat([predictors, response.set_axis(frame.index).rename(name)], axis="columns")


def response_alone(X: Any, y: Any, name: str) -> Chunk:
    """y as a table of one column, with a row for each of X's."""
    return Chunk(matrices.as_series(y, "y", X.shape[0], None).to_frame(name))


def _read_dense(X: Any, y: Any, spec: ModelSpec) -> WholeTable:
    if matrices.is_array(X) and not isinstance(X, pd.Series):
        X = matrices.as_matrix(X)
    frame = matrices.as_frame(X)
    if wanted := [*spec.input_columns, *spec.side_columns]:
        frame = matrices.as_frame(frame, wanted)
    name = _response_name(frame, y)
    spec = _with_columns(spec, frame.columns, name)
    if spec.beside_x or not matrices.is_numeric(X):
        table = open_table(with_response(frame, X, y, name))
        return WholeTable(spec, *read_whole(table, spec))

    # X is plain numbers, so only y has cells to read.
    chunk = Chunk(with_response(frame.iloc[:, :0], X, y, name))
    schema = survey(chunk, as_labels=used_as_labels(spec)).schema(response=name)
    selected = SelectedRows.of(schema.clean(chunk))
    matrix = matrices.with_ones(X, intercept=spec.intercept)
    slopes = matrix[:, 1:] if spec.intercept else matrix
    columns = {**selected.columns, **dict(zip(spec.dotted, slopes.T, strict=True))}
    return WholeTable(
        spec, replace(schema, columns=spec.columns), replace(selected, columns=columns), matrix
    )


def _with_columns(spec: ModelSpec, columns: pd.Index, response: str) -> ModelSpec:
    """The spec with those of X's columns that a prediction needs, which include any offset's."""
    needed = [*(spec.named.get(role) for role in OFFSETS), *spec.strata]
    others = [column for column in spec.input_columns if column not in needed] + spec.side_ids
    dotted = tuple(column for column in columns if column not in others)
    inputs = [*spec.named.values(), *spec.strata]
    terms = tuple(column for column in dotted if column not in inputs)
    formula = describe(response, terms, intercept=spec.intercept)
    return replace(spec, formula=formula, dotted=dotted, response=response)


def _read_sparse(X: Any, y: Any, spec: ModelSpec, names: tuple[str, ...]) -> WholeTable:
    names = names or tuple(matrices.position_names(X.shape[1]))
    name = _response_name(pd.DataFrame(), y)
    while name in names:
        name += "_"
    chunk = response_alone(X, y, name)
    as_labels = [name] if spec.support.labelled else []
    schema = survey(chunk, as_labels=as_labels).schema(response=name)
    formula = describe(name, names, intercept=spec.intercept)
    return WholeTable(
        replace(spec, formula=formula, dotted=names, response=name, sparse=True),
        replace(schema, columns=(name, *names)),
        matrices.with_sparse(SelectedRows.of(schema.clean(chunk)), X, names),
    )


def _response_name(frame: pd.DataFrame, y: Any) -> str:
    """y's own name if it has one, kept apart from the names in X."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    given = getattr(y, "name", None)
    name = given if isinstance(given, str) and given else "y"
    if name == given and name in frame and frame[name].equals(y):
        raise InputError(f"The response, {name!r}, is also a column of X. Drop it from X.")
    while name in frame:
        name += "_"
    return name
