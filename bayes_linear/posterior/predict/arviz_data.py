"""A fit as ArviZ data, with all that ArviZ, or PyMC with the textbook model, may ask for.

ArviZ counts every row once. So where it is given rows, those of a fit with whole weights are
written out, each as often as its weight says. Other weights cannot be written out, and are refused.

PyMC's observed variable has each row once, whatever its weight. A log likelihood or a prediction
from PyMC must therefore never join a weighted fit's data. Such data have the coordinate `row` at
their root, where it holds for every group, and xarray takes no group that has other rows.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.draws import storable
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.problem import Problem
from bayes_linear.posterior.diagnose.sensitivity import log_priors
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict.simulation import by_draw, replicates, require_room
from bayes_linear.posterior.subsets import generator, row_labels, training_rows
from bayes_linear.pymc_model.variables import coefficient_variables, latent_name, latent_variables

if TYPE_CHECKING:
    from xarray import Dataset, DataTree


class _Variable(NamedTuple):
    """Its `values` are (S, ...) for S draws, and `coords` labels the axes after the first."""

    name: str
    coords: dict[str, Any]
    values: Array


def to_arviz(
    fitted: FittedModel, idata: DataTree, log_likelihood: bool, predictive: bool, seed: int | None
) -> DataTree:
    """The posterior of `idata`, with the textbook model's variables and the groups asked for."""
    import xarray as xr

    for name, flag in (("log_likelihood", log_likelihood), ("predictive", predictive)):
        if not isinstance(flag, bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {flag!r}.")
    posterior = idata["posterior"].to_dataset()
    groups = {"posterior": posterior.assign(_dataset(_free_variables(fitted), posterior))}
    if "sample_stats" in idata.children:
        groups["sample_stats"] = idata["sample_stats"].to_dataset()
    groups["log_prior"] = _dataset(_log_prior_variables(fitted), posterior)
    groups["constant_data"] = _constants_of_priors(fitted.problem)

    weighted = _is_weighted(fitted)
    rows_are_at_hand = fitted.problem.rows is not None and not weighted
    if log_likelihood or predictive or rows_are_at_hand:
        groups |= _groups_of_rows(fitted, log_likelihood, predictive, seed)
    if weighted:
        count = groups["observed_data"].sizes["row"] if "observed_data" in groups else 0
        groups["/"] = xr.Dataset(coords={"row": np.arange(count)})
    return xr.DataTree.from_dict(groups).copy(deep=False)


def _is_weighted(fitted: FittedModel) -> bool:
    rows = fitted.problem.rows
    if rows is None:
        return "weights" in fitted.design.spec.inputs
    return any((block.weights != 1).any() for block in rows.blocks())


def _dataset(variables: Iterable[_Variable], posterior: Dataset) -> Dataset:
    """The variables, on the posterior's chains and draws."""
    import xarray as xr

    arrays = {}
    for variable in variables:
        coords = {dim: posterior[dim].values for dim in ("chain", "draw")} | variable.coords
        shape = [len(labels) for labels in coords.values()]
        arrays[variable.name] = xr.DataArray(variable.values.reshape(shape), coords, tuple(coords))
    return xr.Dataset(arrays)


def _log_prior_variables(fitted: FittedModel) -> Iterator[_Variable]:
    for name, values in log_priors(fitted).items():
        coords = {"term": list(fitted.problem.names)} if values.ndim > 1 else {}
        yield _Variable(name, coords, values)


def _constants_of_priors(problem: Problem) -> Dataset:
    """The numbers that the textbook model's priors hold as `pm.Data`, as `pm.sample` records them.

    Without that record PyMC takes them to have changed, and warns that the draws may be stale.
    """
    from bayes_linear.pymc_model.startup import building
    from bayes_linear.pymc_model.textbook import Labels, unknowns

    # isort: split
    import pymc as pm
    import xarray as xr

    with building(), pm.Model(model=None) as model:
        unknowns(model, problem, Labels.numbered(problem).levels)
    constants = {}
    for data in model.data_vars:
        values = data.get_value()
        constants[data.name] = [f"{data.name}_dim_{j}" for j in range(values.ndim)], values
    return xr.Dataset(constants)


def _groups_of_rows(
    fitted: FittedModel, log_likelihood: bool, predictive: bool, seed: int | None
) -> dict[str, Dataset]:
    """`observed_data`, and those of `log_likelihood` and `posterior_predictive` that are wanted.

    The rows are numbered, as PyMC's are. The user's index is the further coordinate `label`.
    """
    import xarray as xr

    block = _written_out(fitted)
    require_room(fitted, len(block) * [log_likelihood, predictive].count(True))
    rng = generator(seed)
    coords = {"row": np.arange(len(block)), "label": ("row", _storable_labels(block.index))}
    block = replace(block, index=pd.RangeIndex(len(block)))
    dtype = np.int64 if block.support.discrete else float

    groups = {"observed_data": xr.Dataset({"y": ("row", block.y.astype(dtype))}, coords)}
    if log_likelihood:
        groups["log_likelihood"] = by_draw(fitted, block, Evaluation.log_likelihood).to_dataset()
    if predictive:
        y = replicates(fitted, block, rng)
        groups["posterior_predictive"] = y.astype(dtype, copy=False).to_dataset()
    return groups


def _written_out(fitted: FittedModel) -> Block:
    """The training rows, each as often as its weight says."""
    block = training_rows(fitted.problem, "to_arviz()").load("to_arviz()")
    if (block.weights == 1).all():
        return block
    if (block.weights % 1).any():
        raise InputError(
            "ArviZ knows no weights, and these are not whole numbers of rows. Use fit.loo() "
            "and fit.sensitivity(), or to_arviz(log_likelihood=False, predictive=False)."
        )
    require_room(fitted, int(block.weights.sum()))
    return block[np.arange(len(block)).repeat(block.weights.astype(np.intp))]


def _storable_labels(index: pd.Index) -> Any:
    """netCDF holds numbers, text and plain dates. Tuples, periods and the like become text."""
    labels = row_labels(index)
    if labels.dtype != object:
        return labels
    return np.array([storable(label) for label in labels], object)


def _free_variables(fitted: FittedModel) -> Iterator[_Variable]:
    """The draws of the textbook model's variables, under the names that `to_pymc` gives them."""
    problem = fitted.problem
    theta = problem.centring.to_theta(fitted.beta)  # the coefficients that the priors are on
    for name, dim, places in coefficient_variables(problem):
        coords = {dim: [problem.names[j] for j in places]} if dim else {}
        yield _Variable(name, coords, theta[:, places])

    joint = problem.joint
    if joint:
        joint_scales = fitted.draws.at(np.arange(len(theta))).require_joint_scales()
        variables = joint.pymc_values(theta[:, joint.span], joint_scales, fitted.scales)
        for name, values in variables.items():
            coords = {"slope": list(problem.names[joint.span])} if values.ndim > 1 else {}
            yield _Variable(name, coords, values)

    for k in range(len(problem.latent)):
        yield from _variables_of_latent_term(fitted, k)


def _variables_of_latent_term(fitted: FittedModel, k: int) -> Iterator[_Variable]:
    """Its effects, and the standardised effects z and the scales that PyMC makes them of."""
    term, psi = fitted.terms[k]
    prefix = latent_name(fitted.problem, k)
    effects = fitted.effects[k].transpose(2, 0, 1)  # (S, level, column)
    axes = [
        (f"{prefix}_level", list(map(str, fitted.design.latent[term.part].labels))),
        (f"{prefix}_term", list(term.columns)),
    ]
    yield _Variable(f"{prefix}_effect", dict(axes), effects)

    tau, cholesky = term.factors(psi)
    z = term.standardised(psi, effects)
    for name, values in latent_variables(
        fitted.problem, k, tau, cholesky, term.rho(psi), z
    ).items():
        coords: dict[str, Any]
        if name == f"{prefix}_z":  # that of a series has no axis of columns
            coords = dict(axes[: values.ndim - 1])
        else:
            coords = {f"{name}_dim_{j}": np.arange(size) for j, size in enumerate(values.shape[1:])}
        yield _Variable(name, coords, values)
