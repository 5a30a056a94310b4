"""A fit as one netCDF file. README.md here describes the format, which later releases must read."""

import io
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayes_linear.errors import InputError
from bayes_linear.inference.draws import storable
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.tables.files import reading
from bayes_linear.model.problem import Problem, scale_names
from bayes_linear.storage.atomic import replacing
from bayes_linear.storage.design import design_from, design_record
from bayes_linear.storage.interrupts import interrupts_deferred
from bayes_linear.storage.migrations import FORMAT_VERSION, upgrade
from bayes_linear.storage.problem import problem_from, problem_record
from bayes_linear.storage.records import family_from

GROUP = "bayes_linear"

# What h5py, xarray, json and our own constructors raise when the content is not as it was written.
_DAMAGE = (AttributeError, LookupError, OSError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True, eq=False)
class Saved:
    design: Design
    problem: Problem
    idata: xr.DataTree
    sampler: str
    seed: int


def write(path: str | os.PathLike[str], saved: Saved) -> None:
    if GROUP in saved.idata.children:
        raise InputError(f"A saved fit needs the group name {GROUP!r}. Rename yours in idata.")
    if not _agree(saved.problem, saved.idata):
        raise InputError("idata's posterior no longer has the model's terms. Sample again.")
    spellings = {name: storable(name) for name in _labels(saved.problem)}  # the JSON's are exact
    groups = {name: _respelled(group, spellings) for name, group in _groups(saved.idata).items()}
    groups = {name: _with_plain_attributes(group) for name, group in groups.items()}
    for name in (f"/group_{k}" for k in range(len(saved.problem.latent))):
        groups[name] = groups[name].reset_coords()  # `information` is a variable in the file
    groups[f"/{GROUP}"] = _model_group(saved)
    checksums = {
        "/posterior": _variables(saved.problem),
        **{f"/group_{k}": ["effect"] for k in range(len(saved.problem.latent))},
        f"/{GROUP}": groups[f"/{GROUP}"],
    }
    encoding: Any = {
        group: {name: {"fletcher32": True} for name in names} for group, names in checksums.items()
    }
    # In memory, since HDF5 does not recover from a failed write. The buffer is ours: the view that
    # xarray would return crashes Python's garbage collector once a traceback holds it.
    content = io.BytesIO()
    try:
        with interrupts_deferred():
            xr.DataTree.from_dict(groups).to_netcdf(content, engine="h5netcdf", encoding=encoding)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"idata holds something that netCDF cannot store. Remove it and save again: {error}"
        ) from error
    with replacing(path) as temporary:
        temporary.write_bytes(content.getvalue())


def read(path: str | os.PathLike[str]) -> Saved:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load takes the path of a saved fit, not {type(path).__name__}.")
    file = Path(os.path.expanduser(path))
    with reading(file), file.open("rb") as stream:
        try:
            return _saved(_loaded(stream))
        except InputError as error:
            raise InputError(f"Cannot load {file}. {error}") from error
        except _DAMAGE as error:
            raise InputError(
                f"{file} is not a saved fit, or is damaged or cut short ({error}). Name a file "
                "from fit.save or --save, or copy it again."
            ) from error


@interrupts_deferred()
def _loaded(stream: io.BufferedReader) -> dict[str, xr.Dataset]:
    with xr.open_datatree(stream, engine="h5netcdf", phony_dims="access") as tree:
        _require_ours(tree)
        return _groups(tree.load())


def _require_ours(tree: xr.DataTree) -> None:
    if GROUP not in tree.children:
        raise InputError(
            "It is not a saved fit, as it holds no model. If it has draws from elsewhere, open "
            "it with arviz.from_netcdf."
        )
    attrs = tree[GROUP].attrs
    if attrs["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"It is in format {attrs['format_version']}, and this release reads formats up to "
            f"{FORMAT_VERSION}. Upgrade bayes-linear to the newer release that wrote it."
        )


def _model_group(saved: Saved) -> xr.Dataset:
    model, arrays = problem_record(saved.problem)
    model |= {"sampler": saved.sampler, "seed": saved.seed}
    attrs = {
        "format_version": FORMAT_VERSION,
        "written_by": version("bayes-linear"),
        "model": json.dumps(model),
        "design": json.dumps(design_record(saved.design)),
    }
    return xr.Dataset(arrays, attrs=attrs)


def _saved(groups: dict[str, xr.Dataset]) -> Saved:
    ours = groups.pop(f"/{GROUP}")
    model, record = (json.loads(ours.attrs[name]) for name in ("model", "design"))
    upgrade(ours.attrs["format_version"], model, record)
    family = family_from(model["family"])
    design = design_from(record, family.support)
    problem = problem_from(
        model, {str(k): array.values for k, array in ours.items()}, design, family
    )
    spellings = {storable(name): name for name in _labels(problem)}
    idata = xr.DataTree.from_dict({name: _respelled(g, spellings) for name, g in groups.items()})
    if len(design.names) != len(problem.centring.centre) or not _agree(problem, idata):
        raise ValueError("its draws and its model do not agree")
    return Saved(design, problem, idata, str(model["sampler"]), int(model["seed"]))


def _agree(problem: Problem, idata: xr.DataTree) -> bool:
    """Whether the draws are of this model's parameters, in its order."""
    posterior = idata.children.get("posterior")
    return (
        posterior is not None
        and all(name in posterior for name in _variables(problem))
        and all(
            (found := idata.children.get(f"group_{k}")) is not None
            and found["effect"].shape == (*posterior["beta"].shape[:2], *term.shape)
            for k, term in enumerate(problem.latent)
        )
        and posterior["beta"].dims == ("chain", "draw", "term")
        and len(problem.priors.each) == len(problem.coefficients.columns) == problem.d
        and np.array_equal(list(posterior.indexes.get("term", ())), problem.names)
    )


def _variables(problem: Problem) -> list[str]:
    """A scale whose name has the user's text in it is held in `group_scale`."""
    names = (name if name.isidentifier() else "group_scale" for name in scale_names(problem))
    return ["beta", *dict.fromkeys(names)]


def _labels(problem: Problem) -> list[str]:
    columns = (column for term in problem.latent for column in term.columns)
    return [*problem.names, *scale_names(problem), *columns]


def _groups(tree: xr.DataTree) -> dict[str, xr.Dataset]:
    return {node.path: node.to_dataset(inherit=False).drop_encoding() for node in tree.subtree}


def _respelled(group: xr.Dataset, spellings: Mapping[str, str]) -> xr.Dataset:
    dims = [dim for dim in ("term", "scale") if dim in group.indexes]
    return group.assign_coords(
        {d: [spellings.get(x, x) for x in group[d].values.tolist()] for d in dims}
    )


def _with_plain_attributes(group: xr.Dataset) -> xr.Dataset:
    """Samplers leave attributes such as True, None and dicts, which netCDF holds only as text."""
    awkward = {k: x for k, x in group.attrs.items() if x is None or isinstance(x, bool | dict)}
    return group.assign_attrs({k: json.dumps(x, default=str) for k, x in awkward.items()})
