"""Posterior draws as plain arrays, and their ArviZ form."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError

if TYPE_CHECKING:
    from xarray import DataTree


@dataclass(frozen=True, eq=False)
class Draws:
    """`beta` is (chain, draw, d), in the data's units. The other arrays are (chain, draw).

    `scales` holds the family's inferred parameters. `stats` is what the sampler
    recorded, under ArviZ's names. `latent` has a joint prior's own scales, with any further axis
    last. `doubts` is what was found wrong with the draws while the rows were at hand.
    """

    beta: Array
    scales: dict[str, Array] = field(default_factory=dict)
    stats: dict[str, Any] = field(default_factory=dict)
    latent: dict[str, Array] = field(default_factory=dict)
    doubts: tuple[str, ...] = ()

    def parameters(self, terms: tuple[str, ...]) -> tuple[list[str], Array]:
        """The name of every parameter, and its draws: (parameter, chain, draw)."""
        rows = [*np.moveaxis(self.beta, -1, 0), *self.scales.values()]
        return [*terms, *self.scales], np.array(rows)

    def to_idata(self, terms: tuple[str, ...], attrs: dict[str, Any]) -> DataTree:
        import xarray as xr

        sample = ("chain", "draw")
        coords = {dim: np.arange(size) for dim, size in zip(sample, self.beta.shape, strict=False)}
        variables: dict[str, Any] = {"beta": ((*sample, "term"), self.beta)}
        variables |= {name: (sample, values) for name, values in self.scales.items()}
        attrs = attrs | ({"doubts": "\n".join(self.doubts)} if self.doubts else {})
        groups = {"posterior": xr.Dataset(variables, coords | {"term": list(terms)}, attrs)}
        if self.stats:
            stats = {name: (sample, values) for name, values in self.stats.items()}
            groups["sample_stats"] = xr.Dataset(stats, coords)
        if self.latent:
            latent = {k: ((*sample, f"{k}_dim")[: x.ndim], x) for k, x in self.latent.items()}
            groups["latent"] = xr.Dataset(latent, coords)
        return xr.DataTree.from_dict(groups)

    @staticmethod
    def from_idata(idata: DataTree, terms: tuple[str, ...], inferred: Iterable[str]) -> Draws:
        posterior = idata["posterior"].dataset
        dims, names = posterior["beta"].dims, posterior["term"].values.astype(str)
        if dims != ("chain", "draw", "term") or not np.array_equal(names, terms):
            raise InputError(
                "fit.idata no longer has the model's terms in their order. Sample again, and "
                "select or reorder in a copy: fit.idata.copy()."
            )

        def group(name: str) -> dict[str, Any]:
            variables = idata[name].data_vars if name in idata.children else {}
            return {str(key): values.values for key, values in variables.items()}

        return Draws(
            posterior["beta"].values,
            {name: posterior[name].values for name in inferred if name in posterior},
            group("sample_stats"),
            group("latent"),
            tuple(posterior.attrs.get("doubts", "").splitlines()),
        )
