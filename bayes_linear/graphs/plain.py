"""The textbook model: row by row, in the data's units, for a user to read, edit and sample."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_linear.design.design import Design
from bayes_linear.design.rows import GroupRows
from bayes_linear.design.sparse import dense
from bayes_linear.graphs.variables import coefficient_variables, group_name
from bayes_linear.priors import ScalePrior
from bayes_linear.problem.problem import Problem
from bayes_linear.problem.terms.base import JointTerm
from bayes_linear.problem.terms.group import GroupTerm


class _SparseColumns:
    """A sparse constant, whose columns are chosen before they become part of the graph."""

    def __init__(self, X: Any) -> None:
        self._X = X

    def __getitem__(self, key: Any) -> "_SparseColumns":
        return _SparseColumns(self._X[key])

    def __matmul__(self, b: Any) -> Any:
        from pytensor import sparse
        from scipy.sparse import csr_matrix

        return sparse.structured_dot(sparse.as_sparse_variable(csr_matrix(self._X)), b[:, None])[
            :, 0
        ]


def plain_model(problem: Problem, design: Design) -> pm.Model:
    block, family = problem.require_rows("to_pymc()").load("to_pymc()"), problem.family
    coords = {"term": list(problem.names), "row": np.arange(len(block))}
    shared = not np.array_equal(problem.columns, np.arange(block.X.shape[1]))
    with pm.Model(
        coords=coords | ({"column": list(design.names)} if shared else {}), model=None
    ) as model:
        rows = SimpleNamespace(
            X=_SparseColumns(block.X)
            if problem.too_wide
            else pm.Data(
                "X", np.array(dense(block.X)), dims=("row", "column" if shared else "term")
            ),
            offset=pm.Data("offset", np.array(block.offset), dims="row"),
        )
        known = {role: pm.Data(role, np.array(x), dims="row") for role, x in block.known.items()}
        scales = {name: _scale(name, given) for name, given in family.parameters.items()}

        theta = _coefficients(model, problem, scales)
        beta = pm.Deterministic("beta", problem.centring.to_beta(theta), dims="term")

        effects, rows.groups = [], []
        for k, (term, grouping) in enumerate(zip(problem.groups, design.groupings, strict=True)):
            name = group_name(problem, k)
            effects.append(_effects(model, name, term, list(map(str, grouping.labels))))
            codes = pm.Data(f"{name}_index", np.array(block.groups[k].codes), dims="row")
            Z = pm.Data(f"{name}_Z", np.array(block.groups[k].Z), dims=("row", f"{name}_term"))
            rows.groups.append(GroupRows(codes, Z))

        eta = problem.eta(rows, beta, effects, xp=pt)
        distribution, arguments = family.pymc(eta, **scales, **known)
        y = block.y.astype(float if family.support.kind == "real" else int)
        distribution("y", **arguments, observed=y, dims="row")
        if np.any(block.weights != 1):
            # The observed variable counts each row once; this adds the rest of its weight.
            each = pm.logp(distribution.dist(**arguments), y)
            pm.Potential("repeats", (block.weights - 1) * each, dims="row")
    return model


def _coefficients(model: pm.Model, problem: Problem, scales: dict[str, Any]) -> Any:
    parts, order = [], list[int]()
    for name, dim, places in coefficient_variables(problem):
        priors, shape = [problem.priors.each[j] for j in places], dict[str, Any]()
        if dim:
            model.add_coord(dim, [problem.names[j] for j in places])
            shape["dims"] = dim
        make = (
            _increasing
            if tuple(places) == problem.priors.increasing
            else type(priors[0]).pymc_variable
        )
        parts.append(pt.atleast_1d(make(name, priors, **shape)))
        order += places
    for term in problem.terms:
        if isinstance(term, JointTerm):
            parts.append(term.pymc(model, problem.names[term.span], scales))
            order += range(problem.d)[term.span]
    theta = pt.concatenate(parts)
    return theta if order == sorted(order) else theta[np.argsort(order)]


def _increasing(name: str, priors: list[Any], **shape: Any) -> Any:
    """Cutpoints, which have one prior. With a starting value of its own PyMC could not copy it."""
    prior, start = priors[0], np.linspace(-1, 1, len(priors))
    return pm.CustomDist(
        name,
        logp=lambda x: pt.as_tensor(prior.pymc_logp(x)),
        random=lambda rng, size: np.sort(prior.draw(rng, size)),
        support_point=lambda rv, size: rv.zeros_like() + prior.location + start,
        default_transform=pm.distributions.transforms.ordered,
        **shape,
    )


def _effects(model: pm.Model, name: str, term: GroupTerm, levels: list[str]) -> Any:
    """In the non-centred form, with the priors on the effects at the columns' centre."""
    dims = f"{name}_level", f"{name}_term"
    model.add_coords(dict(zip(dims, (levels, list(term.columns)), strict=True)))
    sd = pt.stack(
        [pt.as_tensor(_scale(f"{name}_tau_{j}", x), dtype=float) for j, x in enumerate(term.sds)]
    )
    root = pt.eye(len(term.columns))
    for span in (span for span in term.spans if len(span) > 1):
        # PyMC's LKJCorr is the Cholesky factor of the correlation matrix.
        transform = pm.distributions.transforms.CholeskyCorrTransform(n=len(span))
        transform.name = "cholesky"  # with an underscore in it, `pm.compute_log_likelihood` fails
        factor = pm.LKJCorr(
            f"{name}_cholesky_{span.start}",
            n=len(span),
            eta=term.lkj(span),
            default_transform=transform,
        )
        own = slice(span.start, span.stop)
        root = root[own, own].set(factor)
    root = term.uncentring @ (sd[:, None] * root)
    pm.Deterministic(f"{name}_sd", pt.sqrt((root**2).sum(axis=1)), dims=dims[1])
    return pm.Deterministic(f"{name}_effect", pm.Normal(f"{name}_z", dims=dims) @ root.T, dims=dims)


def _scale(name: str, given: float | ScalePrior) -> Any:
    return given.pymc_class()(name, **given.parameters) if isinstance(given, ScalePrior) else given
