"""A fit as ArviZ data, with all that ArviZ, or PyMC with the textbook model, may ask for."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.draws import storable
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.posterior.diagnose.sensitivity import log_priors
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict.simulation import by_draw, replicates, require_room
from bayes_linear.posterior.subsets import generator, row_labels, training_rows
from bayes_linear.pymc_model.variables import coefficient_variables, latent_name, latent_variables

if TYPE_CHECKING:
    from xarray import DataTree

type _Values = tuple[str, dict[str, Any], Array]  # a name, its own coordinates, and (S, ...)


def to_arviz(
    fitted: FittedModel, idata: "DataTree", log_likelihood: bool, predictive: bool, seed: int | None
) -> "DataTree":
    import xarray as xr

    for name, flag in (("log_likelihood", log_likelihood), ("predictive", predictive)):
        if not isinstance(flag, bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {flag!r}.")
    posterior = idata["posterior"].to_dataset()
    sample = {dim: posterior[dim].values for dim in ("chain", "draw")}

    def dataset(each: Any) -> xr.Dataset:
        arrays = {}
        for name, own, values in each:
            coords = sample | own
            arrays[name] = xr.DataArray(
                values.reshape([len(x) for x in coords.values()]), coords, tuple(coords)
            )
        return xr.Dataset(arrays)

    terms = {"term": list(fitted.problem.names)}
    priors = ((name, terms if x.ndim > 1 else {}, x) for name, x in log_priors(fitted).items())
    groups = {"posterior": posterior.assign(dataset(_free_variables(fitted)))}
    if "sample_stats" in idata.children:
        groups["sample_stats"] = idata["sample_stats"].to_dataset()
    groups["log_prior"] = dataset(priors)
    weighted = (moments := fitted.problem.moments).weight != moments.count
    if fitted.problem.rows is not None or log_likelihood or predictive:
        block, labels = _written_out(fitted, whole=log_likelihood or predictive)
        weighted |= bool((block.weights != 1).any())
        require_room(fitted, len(block) * (log_likelihood + predictive))
        kind, rng = np.int64 if block.support.discrete else float, generator(seed)
        coords = {"row": np.arange(len(block)), "label": ("row", _storable(labels))}
        groups["observed_data"] = xr.Dataset({"y": ("row", block.y.astype(kind))}, coords)
        if log_likelihood:
            groups["log_likelihood"] = by_draw(
                fitted, block, Evaluation.log_likelihood
            ).to_dataset()
        if predictive:
            y = replicates(fitted, block, rng)
            groups["posterior_predictive"] = y.astype(kind, copy=False).to_dataset()
    if not weighted:
        return xr.DataTree.from_dict(groups).copy(deep=False)
    from bayes_linear.posterior.predict.weighted import WeightedTree

    return WeightedTree.of(groups, moments.count)


def _storable(labels: Any) -> Any:
    """netCDF holds numbers, text and plain dates. Tuples, periods and the like become text."""
    return labels if labels.dtype != object else np.array([storable(x) for x in labels], object)


def _written_out(fitted: FittedModel, *, whole: bool) -> tuple[Block, Any]:
    """The rows, numbered, and their labels. ArviZ knows no weights, so with `whole` they repeat."""
    block = training_rows(fitted.problem, "to_arviz()").load("to_arviz()")
    if whole and (block.weights != 1).any():
        if (block.weights % 1).any():
            raise InputError(
                "ArviZ knows no weights, and these are not whole numbers of rows. Use fit.loo() "
                "and fit.sensitivity(), or to_arviz(log_likelihood=False, predictive=False)."
            )
        require_room(fitted, int(block.weights.sum()))
        block = block[np.arange(len(block)).repeat(block.weights.astype(np.intp))]
    return replace(block, index=pd.RangeIndex(len(block))), row_labels(block.index)


def _free_variables(fitted: FittedModel) -> Iterator[_Values]:
    """Under the names that `to_pymc` gives them."""
    problem = fitted.problem
    theta = problem.centring.to_theta(fitted.beta)
    for name, dim, places in coefficient_variables(problem):
        yield name, {dim: [problem.names[j] for j in places]} if dim else {}, theta[:, places]
    if joint := problem.joint:
        own = fitted.draws.at(np.arange(len(theta))).require_joint_scales()
        for name, values in joint.pymc_values(theta[:, joint.span], own, fitted.scales).items():
            yield (
                name,
                {"slope": list(problem.names[joint.span])} if values.ndim > 1 else {},
                values,
            )
    for k, (term, psi) in enumerate(fitted.terms if problem.latent else ()):
        name, effects = latent_name(problem, k), fitted.effects[k].transpose(2, 0, 1)
        labels = list(map(str, fitted.design.latent[term.part].labels))
        coords = {f"{name}_level": labels, f"{name}_term": list(term.columns)}
        yield f"{name}_effect", coords, effects
        z = term.standardised(psi, effects)
        for label, values in latent_variables(
            problem, k, *term.factors(psi), term.rho(psi), z
        ).items():
            dims = {f"{label}_dim_{j}": np.arange(size) for j, size in enumerate(values.shape[1:])}
            named = dict(list(coords.items())[: len(dims)])
            yield label, named if label == f"{name}_z" else dims, values
