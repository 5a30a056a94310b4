"""Which level of a grouping each row has.

In (1 | school:year), the grouping is by two columns, and a level is a pair such as ("a", 2020).
A row's *code* is the position of its level among those of the training rows. A level that they
lacked has a negative code.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayes_linear.inputs.design.cells import cell_numbers, values_in_cells
from bayes_linear.inputs.design.selection import SelectedRows
from bayes_linear.inputs.design.values import categories
from bayes_linear.inputs.formula.expressions import Column
from bayes_linear.inputs.tables.columns.schema import Schema

type Key = tuple[Any, ...]  # a level: a value of each column that the grouping is by

_HASH_BYTES = 7  # the most that always fit a signed 64-bit code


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
        """Each row's code. With `as_new`, every level is taken as one that was never seen."""
        cells, keys = cells_of(self.by, selected)
        known = {} if as_new else self._positions
        keys = keys or [()]  # with no columns, the one level is the empty key
        cell_codes = [known[key] if key in known else self._new_code(key) for key in keys]
        return np.array(cell_codes, np.int64)[cells]

    def _new_code(self, key: Key) -> int:
        """A hash of the level alone, so that no row's prediction depends on another row."""
        digest = hashlib.blake2b(repr((self.by, key)).encode(), digest_size=_HASH_BYTES).digest()
        return -1 - int.from_bytes(digest)

    @functools.cached_property
    def _positions(self) -> dict[Key, int]:
        return {key: place for place, key in enumerate(self.levels)}


def label(key: Key) -> Any:
    """A level as a table shows it: its one value, or its values joined by colons."""
    return key[0] if len(key) == 1 else ":".join(map(str, key))


def cells_of(by: Iterable[str], selected: SelectedRows) -> tuple[NDArray[np.intp], list[Key]]:
    """Each row's position among the levels that these rows have, and those levels."""
    factors = [categories(name, Column(name), selected, {}) for name in by]
    cells = cell_numbers(len(selected), (factor.codes for factor in factors))
    columns = (map(_whole, values) for values in values_in_cells(cells, factors))
    return cells, list(zip(*columns, strict=True))


def in_order(by: Sequence[str], keys: Collection[Key], schema: Schema) -> tuple[Key, ...]:
    """The levels sorted by their first column, then by the next.

    A column of labels has its own order. Values outside that come after it, numbers before text.
    """
    orders = [{level: k for k, level in enumerate(schema.levels.get(name, ()))} for name in by]

    def rank(key: Key) -> list[Any]:
        pairs = zip(orders, key, strict=True)
        return [(order.get(x, len(order)), isinstance(x, str), x) for order, x in pairs]

    def with_booleans(key: Key) -> Key:
        pairs = zip(by, key, strict=True)
        return tuple(bool(x) if name in schema.booleans and x in (0, 1) else x for name, x in pairs)

    ordered = sorted(keys, key=rank)
    return tuple(map(with_booleans, ordered) if schema.booleans.intersection(by) else ordered)


def _whole(value: Any) -> Any:
    """3 for 3.0, so that a level's name does not depend on its column's type."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
