"""The leading axis of a mean that has several values for a row."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Axis(NamedTuple):
    """It runs through every combination of some named labels, of which the last change fastest.

    They are the levels of a response; or times, causes, or both. A plain mean has none.
    """

    labels: tuple[tuple[str, tuple[Any, ...]], ...] = ()

    @staticmethod
    def of(**labels: tuple[Any, ...]) -> "Axis":
        return Axis(tuple((name, values) for name, values in labels.items() if values))

    @property
    def size(self) -> int:
        """Its length, or 0 if there is no such axis."""
        return math.prod(len(values) for _, values in self.labels) if self.labels else 0

    def within(self, index: pd.Index) -> pd.Index:
        """Each entry of `index` once for every place on the axis."""
        for name, values in self.labels:
            repeated = index.repeat(len(values))
            outer = [repeated.get_level_values(k) for k in range(repeated.nlevels)]
            inner = pd.Index(values)[np.tile(np.arange(len(values)), len(index))]
            names = [given or "row" for given in index.names]
            names.append(f"{name}_" if name in names else name)
            index = pd.MultiIndex.from_arrays([*outer, inner], names=names)
        return index
