"""ArviZ data of a fit with weights, which refuses rows that do not count them."""

from typing import Any

import xarray as xr

from bayes_linear.errors import InputError


class WeightedTree(xr.DataTree):
    """PyMC's `y` has each row once, whatever its weight, and ArviZ would take it at its word."""

    __slots__ = ()

    @staticmethod
    def of(groups: dict[str, xr.Dataset], rows: int) -> xr.DataTree:
        root = {"/": xr.Dataset(attrs={"weighted_rows": rows})}
        return WeightedTree.from_dict(root | groups).copy(deep=False)

    def __setitem__(self, name: str, group: Any) -> None:
        self._require_weights({name: group})
        super().__setitem__(name, group)

    def update(self, other: Any) -> None:
        self._require_weights(other)
        super().update(other)

    def _require_weights(self, groups: Any) -> None:
        rows, observed = self.attrs.get("weighted_rows"), self.children.get("observed_data")
        repeated = observed is not None and observed.sizes.get("row") != rows
        for name in ("log_likelihood", *["posterior_predictive"] * repeated):
            if rows and name in groups and groups[name].sizes.get("row") == rows:
                raise InputError(
                    f"This fit has weights, and the new {name} has each of its {rows:,} rows "
                    f"once, as PyMC's y does. Use the {name} that fit.to_arviz() makes, which "
                    "repeats each row by its weight; or fit.loo() and fit.predictive_check()."
                )
