"""The values of a layout's columns in some rows: dense, sparse, or differentiated.

A layout is a list of products, each of some parts. For x:g, where g has the columns g[T.b] and
g[T.c], the parts are read once, as x's numbers and g's codes, and then multiplied column by column:

    x      g          x:g[T.b]   x:g[T.c]
    2.0    b            2.0        0
    3.0    c             0        3.0

The rows have no missing values. `state` is what the design's transforms have learnt.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.sparse import as_csr, stacked
from bayes_linear.inputs.design.values import check_finite, level_codes, numbers
from bayes_linear.inputs.formula import derivatives
from bayes_linear.inputs.formula.layout import Layout, Part, choices
from bayes_linear.inputs.formula.transforms import State
from bayes_linear.runtime.threads import across_cores

_PIECE_ROWS = 65_536  # computed at a time, so that intermediate results stay small


def fill(X: Array, layout: Layout, selected: SelectedRows, state: Mapping[str, State]) -> None:
    """Write the columns into `X`, which is (n, d)."""

    def fill_piece(numbered_piece: tuple[int, SelectedRows]) -> None:
        number, piece = numbered_piece
        start = number * _PIECE_ROWS
        _fill(X[start : start + _PIECE_ROWS], layout, piece, state)

    list(across_cores(fill_piece, list(enumerate(selected.split(_PIECE_ROWS)))))


def sparse(layout: Layout, selected: SelectedRows, state: Mapping[str, State]) -> Any:
    """The matrix that `fill` would write, as a CSR array. Its zeros are never formed."""
    pieces = [_sparse(layout, piece, state) for piece in selected.split(_PIECE_ROWS)]
    return stacked(pieces) if pieces else as_csr((0, len(layout.names)))


def slope(
    layout: Layout, selected: SelectedRows, state: Mapping[str, State], variable: str
) -> Array:
    """The derivative of each column in the raw column `variable`, (n, d), by the product rule."""

    def columns(part: Part, *, differentiated: bool) -> Array:
        if differentiated:
            values = derivatives.slope(part.factor.node, variable, selected, state)
        else:
            values = _read(part, selected, state)
        return np.column_stack([_column(part, values, j) for j in range(len(part.names))])

    blocks = []
    with np.errstate(all="ignore"):
        for parts in layout.products:
            block = np.zeros((len(selected), math.prod(len(part.names) for part in parts)))
            for moving in parts:
                if moving.levels is None and derivatives.moves(moving.factor.node, variable):
                    factors = (columns(part, differentiated=part is moving) for part in parts)
                    block += functools.reduce(_crossed, factors)
            blocks.append(block)
    return np.hstack(blocks)


def _read(part: Part, selected: SelectedRows, state: Mapping[str, State]) -> Any:
    """A category's codes, (n,); or a factor's numbers, (n,) or (n, k)."""
    if part.levels is None:
        return numbers(part.factor.name, part.factor.node, selected, state)
    return level_codes(part.factor, part.levels, selected, state)


def _column(part: Part, values: Any, j: int) -> Any:
    """The part's column j, (n,), from what `_read` gave."""
    if part.coding is None:
        # Counted from the end, since a reduced basis lacks its first column.
        return values if values.ndim == 1 else values[:, j - len(part.names)]
    if part.coding.matrix is None:
        return values == part.coding.picks[j]
    return part.coding.matrix[values, j]


def _fill(X: Array, layout: Layout, selected: SelectedRows, state: Mapping[str, State]) -> None:
    values: dict[str, Any] = {}  # of the factors that have been read, by name
    position = 0
    for parts in layout.products:
        for part in parts:
            if part.factor.name not in values:
                values[part.factor.name] = _read(part, selected, state)
        for choice in choices(parts):
            pairs = zip(parts, choice, strict=True)
            factors = [_column(part, values[part.factor.name], j) for part, j in pairs]
            column = X[:, position]
            column[:] = factors[0] if factors else 1
            if len(factors) > 1:
                with np.errstate(all="ignore"):
                    for factor in factors[1:]:
                        column *= factor
                check_finite(layout.names[position], column, selected)
            position += 1
        if len(parts) == 1 and parts[0].levels is None:
            del values[parts[0].factor.name]  # or they would add up to a second copy of X


def _sparse(layout: Layout, selected: SelectedRows, state: Mapping[str, State]) -> Any:
    """Every row is given the same number of entries, and any that are 0 are then dropped."""
    all_values, all_columns = [], []
    start = 0
    for parts in layout.products:
        columns, values = _product_entries(parts, selected, state)
        all_values.append(values)
        all_columns.append((start + columns).astype(np.int32))
        start += math.prod(len(part.names) for part in parts)
    values, columns = np.hstack(all_values), np.hstack(all_columns)
    n, entries = values.shape
    row_starts = np.arange(n + 1, dtype=np.int32) * entries
    X = as_csr((values.ravel(), columns.ravel(), row_starts), shape=(n, len(layout.names)))
    X.eliminate_zeros()
    return X


def _product_entries(
    parts: tuple[Part, ...], selected: SelectedRows, state: Mapping[str, State]
) -> tuple[Any, Array]:
    """For each row, the columns of a product that may not be 0, and their values: (n, entries)."""
    n = len(selected)
    columns, values = np.zeros((n, 1), int), np.ones((n, 1))
    stride = 1  # the first part's column varies fastest
    for part in parts:
        part_columns, part_values = _part_entries(part, _read(part, selected, state))
        columns = (columns[:, None] + stride * part_columns[:, :, None]).reshape(n, -1)
        with np.errstate(all="ignore"):
            values = _crossed(values, part_values)
        stride *= len(part.names)
    check_finite(":".join(part.factor.name for part in parts), values, selected)
    return columns, values


def _part_entries(part: Part, values: Any) -> tuple[Any, Any]:
    """The same for one part, from what `_read` gave. Dummies have one entry in each row."""
    if part.coding and part.is_dummies:
        column_of_level = np.full(len(part.levels or ()), -1)  # the reference level has none
        column_of_level[list(part.coding.picks)] = np.arange(len(part.names))
        columns = column_of_level[values, None]
        return columns.clip(0), columns >= 0
    dense = np.column_stack([_column(part, values, j) for j in range(len(part.names))])
    return np.broadcast_to(np.arange(len(part.names)), dense.shape), dense


def _crossed(a: Array, b: Array) -> Array:
    """Each column of `a` times each column of `b`, with `a`'s varying fastest."""
    return (b[:, :, None] * a[:, None, :]).reshape(len(a), -1)
