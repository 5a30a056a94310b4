"""Groups of rows: which level each row has, and the columns whose effects vary by level."""

from __future__ import annotations

import functools
import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.design.formulas.expressions import Column
from bayes_linear.design.formulas.formula import Terms
from bayes_linear.design.formulas.layout import Layout, Levels, categories, lay_out
from bayes_linear.design.formulas.transforms import State
from bayes_linear.design.rows import GroupRows
from bayes_linear.design.selection import SelectedRows
from bayes_linear.errors import InputError, in_quotes
from bayes_linear.tables.columns.schema import Schema

type Key = tuple[Any, ...]  # a level: a value of each column that the grouping is by

MOST_COLUMNS = 30  # of one grouping


@dataclass(frozen=True, eq=False)
class Grouping:
    """All that varies by one grouping. The effects within each of `blocks` are correlated."""

    by: tuple[str, ...]
    levels: tuple[Key, ...]
    layouts: tuple[Layout, ...]
    blocks: tuple[int, ...]  # how many columns each has

    @property
    def name(self) -> str:
        return ":".join(self.by)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for layout in self.layouts for name in layout.names)

    @functools.cached_property
    def labels(self) -> list[Any]:
        return [label(key) for key in self.levels]

    def matrix(self, selected: SelectedRows, state: Mapping[str, State]) -> Any:
        Z, start = np.empty((len(selected), len(self.columns)), order="F"), 0
        for layout in self.layouts:
            layout.fill(Z[:, start : (start := start + len(layout.names))], selected, state)
        return Z

    def encode(
        self, selected: SelectedRows, state: Mapping[str, State], *, as_new: bool = False
    ) -> GroupRows:
        cells, keys = cells_of(self.by, selected)
        known = {} if as_new else self._places
        table = [known[key] if key in known else self._new_code(key) for key in keys]
        return GroupRows(np.array(table, np.int64)[cells], self.matrix(selected, state))

    def _new_code(self, key: Key) -> int:
        """It depends on the level alone, so that no row's prediction depends on another row."""
        digest = hashlib.blake2b(repr((self.by, key)).encode(), digest_size=7).digest()
        return -1 - int.from_bytes(digest)

    @functools.cached_property
    def _places(self) -> dict[Key, int]:
        return {key: place for place, key in enumerate(self.levels)}


def groupings(
    terms: Terms, factor_levels: Mapping[str, Levels], levels: Sequence[tuple[Key, ...]]
) -> tuple[Grouping, ...]:
    found = []
    for by, own in zip(terms.groupings, levels, strict=True):
        layouts, blocks = [], []
        for bar in (bar for bar in terms.bars if bar.by == by):
            layouts.append(lay_out(Terms(terms.response, bar.predictors), factor_levels, ()))
            width = len(layouts[-1].names)
            blocks += [1] * width if bar.independent else [width]
        found.append(grouping := Grouping(by, own, tuple(layouts), tuple(blocks)))
        if twice := [name for name, count in Counter(grouping.columns).items() if count > 1]:
            raise InputError(
                f"{in_quotes(twice)} varies by {grouping.name} in two terms. Keep one; a term has "
                f"an intercept unless it starts with 0, as in (0 + x | {grouping.name})."
            )
        if sum(blocks) > MOST_COLUMNS:
            raise InputError(
                f"{sum(blocks)} columns vary by {grouping.name}, and the limit is {MOST_COLUMNS}. "
                f"For a factor f of many levels, write (1 | {grouping.name}:f)."
            )
    return tuple(found)


def label(key: Key) -> Any:
    return key[0] if len(key) == 1 else ":".join(map(str, key))


def cells_of(by: Iterable[str], selected: SelectedRows) -> tuple[NDArray[np.intp], list[Key]]:
    """The levels that occur, and each row's place among them. 3.0 is 3."""
    factors = [categories(name, Column(name), selected, {}) for name in by]
    cells = np.zeros(len(selected), np.int64)
    for labels in factors:
        cells = pd.factorize(cells * len(labels.categories) + labels.codes)[0]
    rows = np.empty(cells.max(initial=-1) + 1, np.intp)
    rows[cells] = np.arange(len(cells))
    values = (labels.categories.take(labels.codes[rows]).tolist() for labels in factors)
    return cells, list(zip(*(map(_whole, column) for column in values), strict=True))


def in_order(by: Sequence[str], keys: Collection[Key], schema: Schema) -> tuple[Key, ...]:
    """As each column's own levels are ordered, and otherwise sorted."""
    orders = [{level: k for k, level in enumerate(schema.levels.get(name, ()))} for name in by]

    def place(key: Key) -> list[Any]:
        pairs = zip(orders, key, strict=True)
        return [(order.get(x, len(order)), isinstance(x, str), x) for order, x in pairs]

    def typed(key: Key) -> Key:
        pairs = zip(by, key, strict=True)
        return tuple(bool(x) if name in schema.booleans and x in (0, 1) else x for name, x in pairs)

    ordered = sorted(keys, key=place)
    return tuple(map(typed, ordered) if schema.booleans.intersection(by) else ordered)


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value
