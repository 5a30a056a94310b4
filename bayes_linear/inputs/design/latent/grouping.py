"""Which level of a grouping each row has."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayes_linear.inputs.design.cells import cell_numbers
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.formula.expressions import Column
from bayes_linear.inputs.formula.layout import categories
from bayes_linear.inputs.tables.columns.schema import Schema

type Key = tuple[Any, ...]  # a level: a value of each column that the grouping is by


@dataclass(frozen=True, eq=False)
class Grouping:
    """By default it is by no column, and every row has its one level."""

    by: tuple[str, ...] = ()
    levels: tuple[Key, ...] = ((),)

    @property
    def name(self) -> str:
        return ":".join(self.by)

    @functools.cached_property
    def labels(self) -> list[Any]:
        return [label(key) for key in self.levels]

    def codes(self, selected: SelectedRows, *, as_new: bool = False) -> NDArray[np.int64]:
        """Each row's place among the levels, or a negative number."""
        cells, keys = cells_of(self.by, selected)
        known = {} if as_new else self._places
        table = [known[key] if key in known else self._new_code(key) for key in keys or [()]]
        return np.array(table, np.int64)[cells]

    def _new_code(self, key: Key) -> int:
        """It depends on the level alone, so that no row's prediction depends on another row."""
        digest = hashlib.blake2b(repr((self.by, key)).encode(), digest_size=7).digest()
        return -1 - int.from_bytes(digest)

    @functools.cached_property
    def _places(self) -> dict[Key, int]:
        return {key: place for place, key in enumerate(self.levels)}


def label(key: Key) -> Any:
    return key[0] if len(key) == 1 else ":".join(map(str, key))


def cells_of(by: Iterable[str], selected: SelectedRows) -> tuple[NDArray[np.intp], list[Key]]:
    """The levels that occur, and each row's place among them. 3.0 is 3."""
    factors = [categories(name, Column(name), selected, {}) for name in by]
    cells = cell_numbers(len(selected), (labels.codes for labels in factors))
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
