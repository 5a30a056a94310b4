"""Posterior draws as plain arrays, and their ArviZ form."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError

if TYPE_CHECKING:
    from xarray import Dataset, DataTree

# The dimensions of each part of `Draws.residuals`. The last four are only of a smeared fit.
_RESIDUALS = {
    "tilt": ("coefficient",),
    "evidence": ("coefficient",),
    "value": ("bin",),
    "count": ("bin",),
    "shift": ("chain", "draw"),
    "stretch": ("chain", "draw"),
}
# And of `Draws.correction`.
_CORRECTION = {
    "inverse": ("unknown", "other_unknown"),
    "pull": ("unknown", "other_unknown"),
    "stretch": ("chain", "draw"),
    "freedom": (),
    "clusters": (),
}
_CHECKED = "checked_"  # starts the name of each group that holds `Draws.checked`


@dataclass(frozen=True, eq=False)
class Imputed:
    """By column: the `values` of its gaps in some completed tables, (table, gap); and the
    coefficients of its regression on the other predictors, for predictions."""

    values: dict[str, Array] = field(default_factory=dict)
    regressions: dict[str, Array] = field(default_factory=dict)

    @property
    def count(self) -> int:
        """Of the tables."""
        return max(map(len, self.values.values()), default=0)

    def table(self, k: int) -> dict[str, Array]:
        return {name: values[k] for name, values in self.values.items()}

    def to_dataset(self) -> Dataset:
        """A column's name is the user's text, which no variable's may be, so it is an attribute."""
        import xarray as xr

        variables = {}
        for part, arrays in vars(self).items():
            for k, (name, x) in enumerate(arrays.items()):
                dims = (f"{part}_{k}_row", f"{part}_{k}_column")
                variables[f"{part}_{k}"] = xr.Variable(dims, x, {"column": json.dumps(name)})
        return xr.Dataset(variables)

    @staticmethod
    def from_dataset(dataset: Dataset) -> Imputed:
        imputed = Imputed()
        for key, x in dataset.items():
            vars(imputed)[str(key).partition("_")[0]][json.loads(x.attrs["column"])] = x.values
        return imputed


@dataclass(frozen=True, eq=False)
class Draws:
    """`beta` is (chain, draw, d), in the data's units. The other arrays are (chain, draw).

    `scales` holds the family's inferred parameters, then the latent terms' sds and correlations.
    `stats` is what the sampler recorded, under ArviZ's names. `joint_scales` has a joint prior's
    own, with any further axis last. `doubts` is what was found wrong with the draws while the
    rows were at hand.

    Each latent term has `effects`, (J, q, chain, draw), and the `information`, (J, q, q), of
    each level's rows about its centred effects, at the median scales.

    `residuals` is what answers in original units need to know of the rows, by `_RESIDUALS`' names.

    Draws whose spread was corrected have a record of that `correction`, and those of a model with
    missing predictors have what was `imputed`. Neither kind follows a posterior that PyMC states,
    so they keep some that do, to be `checked`: the uncorrected ones, or those of the first table.
    """

    beta: Array
    scales: dict[str, Array] = field(default_factory=dict)
    stats: dict[str, Any] = field(default_factory=dict)
    joint_scales: dict[str, Array] = field(default_factory=dict)
    doubts: tuple[str, ...] = ()
    effects: tuple[Array, ...] = ()
    information: tuple[Array, ...] = ()
    residuals: dict[str, Array] = field(default_factory=dict)
    correction: dict[str, Array] = field(default_factory=dict)
    imputed: Imputed = field(default_factory=Imputed)
    checked: Draws | None = None

    def parameters(self, terms: tuple[str, ...]) -> tuple[list[str], Array]:
        """The name of every parameter, and its draws: (parameter, chain, draw)."""
        rows = [*np.moveaxis(self.beta, -1, 0), *self.scales.values()]
        return [*terms, *self.scales], np.array(rows)

    def at(self, places: Any) -> Draws:
        """The draws at these places in all chains, whose shape takes that of (chain, draw)."""
        shape = self.beta.shape[:2]
        at = np.unravel_index(places, shape)
        return Draws(
            self.beta[at],
            {name: x[at] for name, x in self.scales.items()},
            joint_scales={k: x[at] for k, x in self.joint_scales.items() if x.shape[:2] == shape},
            effects=tuple(b[:, :, *at] for b in self.effects),
            information=self.information,
            residuals={k: x[at] if x.ndim > 1 else x for k, x in self.residuals.items()},
            correction={k: x[at] if k == "stretch" else x for k, x in self.correction.items()},
            imputed=self.imputed,
        )

    def require_joint_scales(self) -> dict[str, Array]:
        if not self.joint_scales:
            raise InputError("The draws do not have their prior's own scales. Sample again.")
        return self.joint_scales

    def to_idata(
        self, terms: tuple[str, ...], attrs: dict[str, Any], encoders: Sequence[Any] = ()
    ) -> DataTree:
        """Each latent term's encoder has a `name`, the `labels` of its levels, and `columns`."""
        import xarray as xr

        sample = ("chain", "draw")
        coords = {dim: np.arange(size) for dim, size in zip(sample, self.beta.shape, strict=False)}
        variables: dict[str, Any] = {"beta": ((*sample, "term"), self.beta)}
        # The names of the groups' scales have the user's text in them, which no variable's may.
        own = {name: x for name, x in self.scales.items() if name.isidentifier()}
        variables |= {name: (sample, values) for name, values in own.items()}
        labels = {"term": list(terms)}
        if others := [name for name in self.scales if name not in own]:
            stacked = np.stack([self.scales[name] for name in others], axis=-1)
            variables["group_scale"], labels["scale"] = ((*sample, "scale"), stacked), others
        attrs = attrs | ({"doubts": "\n".join(self.doubts)} if self.doubts else {})
        groups = {"posterior": xr.Dataset(variables, coords | labels, attrs)}
        if self.stats:
            stats = {name: (sample, values) for name, values in self.stats.items()}
            groups["sample_stats"] = xr.Dataset(stats, coords)
        if self.joint_scales:
            joint = {k: ((*sample, f"{k}_dim")[: x.ndim], x) for k, x in self.joint_scales.items()}
            groups["latent"] = xr.Dataset(joint, coords)
        if self.residuals:
            kept = {name: (_RESIDUALS[name], x) for name, x in self.residuals.items()}
            groups["residuals"] = xr.Dataset(kept, coords)
        if self.correction:
            kept = {name: (_CORRECTION[name], x) for name, x in self.correction.items()}
            groups["correction"] = xr.Dataset(kept, coords)
        if self.imputed.regressions or self.imputed.values:
            groups["imputed"] = self.imputed.to_dataset()
        if self.checked:
            tree = self.checked.to_idata(terms, {}, encoders)
            groups |= {_CHECKED + name: group.to_dataset() for name, group in tree.children.items()}
        for k, (encoder, effects) in enumerate(zip(encoders, self.effects, strict=True)):
            variables = {"effect": ((*sample, "level", "term"), effects.transpose(2, 3, 0, 1))}
            if self.information:
                variables["information"] = (("level", "term", "other_term"), self.information[k])
            labels = {"level": list(map(storable, encoder.labels)), "term": list(encoder.columns)}
            groups[f"group_{k}"] = xr.Dataset(
                variables, coords | labels, {"name": storable(encoder.name)}
            )
        return with_information_as_coordinates(xr.DataTree.from_dict(groups))

    @staticmethod
    def from_idata(
        idata: DataTree,
        terms: tuple[str, ...],
        names_of_scales: Sequence[str],
        shapes: Sequence[tuple[int, int]] = (),
        prefix: str = "",
    ) -> Draws:
        """`shapes` has the levels and columns of each latent term. `prefix` starts each group."""
        posterior = idata[f"{prefix}posterior"].dataset
        dims, names = posterior["beta"].dims, posterior["term"].values.astype(str)
        if dims != ("chain", "draw", "term") or not np.array_equal(names, terms):
            raise InputError(
                "fit.idata no longer has the model's terms in their order. Sample again, and "
                "select or reorder in a copy: fit.idata.copy()."
            )

        def group(name: str) -> dict[str, Any]:
            name = prefix + name
            found = idata[name].to_dataset().reset_coords() if name in idata.children else {}
            return {str(key): values.values for key, values in found.items()}

        scales = {str(name): x.values for name, x in posterior.items()}
        if "group_scale" in scales:
            each = np.moveaxis(scales["group_scale"], -1, 0)
            scales |= dict(zip(posterior["scale"].values.tolist(), each, strict=True))
        grouped = [group(f"group_{k}") for k in range(len(shapes))]
        for found, shape in zip(grouped, shapes, strict=True):
            if np.shape(found.get("effect", ())) != (*posterior["beta"].shape[:2], *shape):
                raise InputError(
                    "fit.idata no longer has the group effects of each of its draws. Sample again, "
                    "and select in a copy: fit.idata.copy()."
                )
        residuals, correction = group("residuals"), group("correction")
        for name, by_draw in (
            ("residuals", residuals.get("shift")),
            ("correction", correction.get("stretch")),
        ):
            if by_draw is not None and by_draw.shape != posterior["beta"].shape[:2]:
                raise InputError(
                    f"fit.idata no longer has the {name} of each of its draws. Sample again, and "
                    "select in a copy: fit.idata.copy()."
                )
        imputed, checked = Imputed(), None
        if f"{prefix}imputed" in idata.children:
            imputed = Imputed.from_dataset(idata["imputed"].to_dataset())
        if f"{prefix}{_CHECKED}posterior" in idata.children:
            checked = Draws.from_idata(idata, terms, names_of_scales, shapes, _CHECKED)
        return Draws(
            posterior["beta"].values,
            {name: scales[name] for name in names_of_scales if name in scales},
            group("sample_stats"),
            group("latent"),
            tuple(posterior.attrs.get("doubts", "").splitlines()),
            tuple(found["effect"].transpose(2, 3, 0, 1) for found in grouped),
            tuple(found["information"] for found in grouped if "information" in found),
            {name: x for name, x in residuals.items() if name in _RESIDUALS},
            {name: x for name, x in correction.items() if name in _CORRECTION},
            imputed,
            checked,
        )


def storable(name: Any) -> str:
    """HDF5 text cannot hold NUL or half a surrogate pair."""
    return str(name).replace("\0", r"\x00").encode(errors="backslashreplace").decode()


def with_information_as_coordinates(idata: DataTree) -> DataTree:
    """ArviZ takes every variable of a group for draws, which a level's `information` is not."""
    for name, group in idata.children.items():
        if name.startswith("group_") and "information" in group.data_vars:
            group.dataset = group.to_dataset().set_coords("information")
    return idata
