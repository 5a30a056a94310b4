"""Which levels each categorical factor has in the training rows, and which combinations occur.

A *crossing* is a tuple of factors. For `y ~ g * C(k)` the crossings are (g,), (C(k),) and
(g, C(k)). The first two give the levels, and the last shows any cell of the interaction that no
row is in.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.inputs.design.cells import cell_numbers, values_in_cells
from bayes_linear.inputs.design.latent.grouping import cells_of
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.values import categories
from bayes_linear.inputs.formula.expressions import is_condition
from bayes_linear.inputs.formula.layout import Levels
from bayes_linear.inputs.formula.limits import MAX_COLUMNS, MAX_CROSSED, check_columns
from bayes_linear.inputs.formula.spec import ModelSpec
from bayes_linear.inputs.formula.terms import Factor, column_factor
from bayes_linear.inputs.formula.transforms import State
from bayes_linear.inputs.tables.columns.cells import EXACT_INTEGERS
from bayes_linear.inputs.tables.columns.schema import Schema

type Crossing = tuple[Factor, ...]
type Seen = Mapping[Crossing, Combinations]

_CELLS_SHOWN = 5  # in the warning of empty ones


@dataclass(frozen=True)
class Combinations:
    """A summary of the combinations of values that rows have.

    Once there are more than `most`, which is an error to come, no further ones are kept.
    """

    values: frozenset[tuple[Any, ...]]
    most: float = math.inf

    @staticmethod
    def of_crossing(
        crossing: Crossing, state: Mapping[str, State], selected: SelectedRows
    ) -> Combinations:
        factors = [categories(factor.name, factor.node, selected, state) for factor in crossing]
        cells = cell_numbers(len(selected), (factor.codes for factor in factors))
        columns = values_in_cells(cells, factors, MAX_COLUMNS + 1)
        return Combinations(frozenset(zip(*columns, strict=True)), MAX_COLUMNS)

    @staticmethod
    def of_grouping(by: tuple[str, ...], selected: SelectedRows) -> Combinations:
        _, levels = cells_of(by, selected)
        return Combinations(frozenset(levels))

    def merge(self, other: Combinations) -> Combinations:
        if len(self.values) > self.most:
            return self
        return Combinations(self.values | other.values, self.most)


def crossings(spec: ModelSpec, schema: Schema) -> list[Crossing]:
    """Each categorical factor, column of labels and labelled response; then each interaction."""
    terms = spec.terms
    singles = [factor for factor in terms.factors if is_categorical(factor, schema)]
    singles += [column_factor(name) for name in terms.variables if name in schema.levels]
    if spec.support.labelled:
        singles.append(terms.response)
    interactions: dict[frozenset[Factor], Crossing] = {}
    for term in terms.predictors:
        crossing = tuple(factor for factor in term if is_categorical(factor, schema))
        if 1 < len(crossing) <= MAX_CROSSED:
            interactions.setdefault(frozenset(crossing), crossing)
    return list(dict.fromkeys([*((factor,) for factor in singles), *interactions.values()]))


def is_categorical(factor: Factor, schema: Schema) -> bool:
    """Whether it is C(...), or a column of labels."""
    return factor.contrast is not None or factor.column in schema.levels


def ordered_values(factor: Factor, seen: Seen, schema: Schema) -> Levels:
    """The values that a factor took, in order, and of the type that the user gave them."""
    values = {value for (value,) in seen[factor,].values}
    column = factor.column or ""
    if values & {np.inf, -np.inf}:
        raise InputError(f"{factor.name} has an infinite value as a level. Give that level a name.")
    if factor.column in schema.levels:
        return tuple(level for level in schema.levels[column] if level in values)
    if is_condition(factor.node) or column in schema.booleans:
        return tuple(map(bool, sorted(values)))
    if column in schema.integers:
        if max(map(abs, values)) > EXACT_INTEGERS:
            raise InputError(
                f"Column {column!r} has whole numbers too long to tell apart as floats. "
                "Convert it to text."
            )
        return tuple(map(int, sorted(values)))
    return tuple(sorted(values))


def levels_of(factor: Factor, seen: Seen, schema: Schema) -> Levels:
    """A factor's levels in order. Whole numbers are ints, so that names do not depend on dtypes."""
    levels = ordered_values(factor, seen, schema)
    check_columns(len(levels), f"{factor.name}, with a column for each of its values,")
    if all(isinstance(level, float) and level.is_integer() for level in levels):
        levels = tuple(map(int, levels))
    if factor.levels is None:
        return levels
    listed, present = set(factor.levels), set(levels)
    if unlisted := [level for level in levels if level not in listed]:
        raise InputError(f"The data has {in_quotes(unlisted)}, which {factor.name} does not list.")
    if absent := [level for level in factor.levels if level not in present]:
        raise InputError(
            f"{factor.name} lists {in_quotes(absent)}, which no row has. "
            f"The levels in the data are {in_quotes(levels)}."
        )
    return factor.levels


def warn_of_empty_cells(seen: Seen, levels: Mapping[str, Levels]) -> None:
    """Name the combinations never seen, unless a smaller interaction accounts for them."""
    reported: list[set[str]] = []
    for crossing in sorted((crossing for crossing in seen if len(crossing) > 1), key=len):
        names = [factor.name for factor in crossing]
        if any(smaller <= set(names) for smaller in reported):
            continue
        cells = itertools.product(*(levels[name] for name in names))
        filled = seen[crossing].values
        empty = [cell for cell in cells if cell not in filled]
        if not empty:
            continue
        reported.append(set(names))
        shown = [
            " with ".join(f"{name} = {value!r}" for name, value in zip(names, cell, strict=True))
            for cell in empty[:_CELLS_SHOWN]
        ]
        more = f" (and {len(empty) - len(shown):,} more)" if len(empty) > len(shown) else ""
        warn(
            f"The interaction {':'.join(names)} has an empty cell: no row has "
            f"{', or '.join(shown)}{more}. What the model says there rests on the prior. "
            "To avoid that, merge levels or drop the interaction."
        )
