"""The draws of some means or effects, with their labels, as a table or as xarray data."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.inputs.design.latent.choices import Choices
from bayes_linear.posterior.axis import Axis
from bayes_linear.posterior.diagnose.heavy_tails import summarise
from bayes_linear.posterior.fitted import FittedModel

if TYPE_CHECKING:
    from xarray import DataArray

# The levels of an index: each one's name, and its value for every quantity.
type Labels = list[tuple[str, list[Any]]]


@dataclass(frozen=True, eq=False)
class Answers:
    """S draws of some quantities, (quantity, S), and `labels` that say which is which.

    Where the mean has an axis of levels or times, each label stands for a run of those.

    `named` are the columns that the question set, and `groups` says which levels of each latent
    term it is about. `distance` is how far out a rare draw of each quantity is known to lie, as in
    `heavy_tails.py`, or None if their tails are light.
    """

    values: Array
    labels: Labels
    named: tuple[str, ...]
    groups: Choices
    distance: Array | None

    def table(self, fitted: FittedModel, interval: float) -> pd.DataFrame:
        return summarise(self.values, self.index(fitted.axis), interval, self.distance)

    def index(self, axis: Axis) -> pd.Index:
        names = _distinct([name for name, _ in self.labels])
        index = pd.MultiIndex.from_arrays([values for _, values in self.labels], names=names)
        return axis.within(index if len(names) > 1 else index.get_level_values(0))

    def draws(self, fitted: FittedModel) -> "DataArray":
        """(chain, draw, quantity). The last has the index's name, or "row" if that has several."""
        import xarray as xr

        index = self.index(fitted.axis)
        if isinstance(index, pd.MultiIndex):
            dim = "row"
            coords = xr.Coordinates.from_pandas_multiindex(index, dim)
        else:
            dim = str(index.name)
            coords = xr.Coordinates({dim: index.to_numpy()})
        chains, length = fitted.draws.beta.shape[:2]
        coords = coords.assign(chain=np.arange(chains), draw=np.arange(length))
        values = self.values.T.reshape(chains, length, -1)
        return xr.DataArray(values, coords, ("chain", "draw", dim))


def _distinct(names: list[str]) -> list[str]:
    """A column may be both set and averaged by, or have a dimension's name. It then gains a "_"."""
    distinct: list[str] = []
    for name in names:
        while name in distinct or name in ("chain", "draw", "row", "level"):
            name += "_"
        distinct.append(name)
    return distinct
