"""The textbook model: row by row, in the data's units, for a user to read, edit and sample.

It is the check's second opinion too. So it takes from a problem only what defines the model, which
is the columns, the priors and where they are centred, and calls none of the package's arithmetic.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_linear.design.design import Design
from bayes_linear.design.sparse import dense
from bayes_linear.graphs.variables import coefficient_variables, group_name
from bayes_linear.priors import ScalePrior
from bayes_linear.problem.problem import Problem
from bayes_linear.problem.terms.base import JointTerm
from bayes_linear.problem.terms.group import GroupTerm


class Unknowns(NamedTuple):
    """Tensors, as they are reported. A term's effects have the covariance root·rootᵀ."""

    scales: dict[str, Any]
    beta: Any
    effects: list[Any]
    roots: list[Any]


def plain_model(problem: Problem, design: Design) -> pm.Model:
    block, family = problem.require_rows("to_pymc()").load("to_pymc()"), problem.family
    with pm.Model(coords={"row": np.arange(len(block))}, model=None) as model:
        found = unknowns(model, problem, [grouping.labels for grouping in design.groupings])
        if _shares_columns(problem):
            model.add_coord("column", list(design.names))
        if problem.too_wide:
            X = _sparse_constant(block.X)
        else:
            dims = "row", "column" if _shares_columns(problem) else "term"
            X = pm.Data("X", np.array(dense(block.X)), dims=dims)
        offset = pm.Data("offset", np.array(block.offset), dims="row")
        known = {role: pm.Data(role, np.array(x), dims="row") for role, x in block.known.items()}
        groups = []
        for k, (codes, Z) in enumerate(block.groups):
            name = group_name(problem, k)
            index = pm.Data(f"{name}_index", np.array(codes), dims="row")
            groups.append((index, pm.Data(f"{name}_Z", np.array(Z), dims=("row", f"{name}_term"))))
        eta = linear_predictor(problem, found, X, offset, groups)
        distribution, arguments = family.pymc(eta, **found.scales, **known)
        y = block.y.astype(float if family.support.kind == "real" else int)
        distribution("y", **arguments, observed=y, dims="row")
        if np.any(block.weights != 1):
            # The observed variable counts each row once; this adds the rest of its weight.
            each = pm.logp(distribution.dist(**arguments), y)
            pm.Potential("repeats", (block.weights - 1) * each, dims="row")
    return model


def unknowns(model: pm.Model, problem: Problem, levels: Sequence[Sequence[Any]]) -> Unknowns:
    """Add every prior to the model. `levels` has the labels of each group-level term's."""
    model.add_coord("term", list(problem.names))
    scales = {name: _scale(name, given) for name, given in problem.family.parameters.items()}
    beta = _uncentred(problem, _coefficients(model, problem, scales))
    found = Unknowns(scales, pm.Deterministic("beta", beta, dims="term"), [], [])
    for k, (term, labels) in enumerate(zip(problem.groups, levels, strict=True)):
        name = group_name(problem, k)
        dims = f"{name}_level", f"{name}_term"
        model.add_coords(dict(zip(dims, (list(map(str, labels)), list(term.columns)), strict=True)))
        found.roots.append(root := _root(name, term))
        pm.Deterministic(f"{name}_sd", pt.sqrt((root**2).sum(axis=1)), dims=dims[1])
        z = pm.Normal(f"{name}_z", dims=dims)
        found.effects.append(pm.Deterministic(f"{name}_effect", z @ root.T, dims=dims))
    return found


def linear_predictor(
    problem: Problem, found: Unknowns, X: Any, offset: Any, groups: Sequence[tuple[Any, Any]]
) -> Any:
    """X·β for each output. The first also has the offset, and Z·b of each row's own levels."""
    each = [pt.zeros_like(offset)] * len(problem.family.outputs)
    for predictor in problem.predictors:
        beta = found.beta[predictor.span]
        if _shares_columns(problem):
            beta = pt.zeros(len(problem.centring.centre))[predictor.columns].set(beta)
        each[predictor.place] = _times(X, beta)
    each[0] += offset
    for term, (index, Z), effects in zip(problem.groups, groups, found.effects, strict=True):
        for j in range(len(term.columns)):
            each[0] += Z[:, j] * effects[:, j][index]
    return pt.stack(each) if problem.family.several else each[0]


def _shares_columns(problem: Problem) -> bool:
    """Whether the coefficients are other than one for each design column."""
    return problem.family.several or problem.d != len(problem.centring.centre)


def _sparse_constant(X: Any) -> Any:
    from pytensor import sparse
    from scipy.sparse import csr_matrix

    return sparse.as_sparse_variable(csr_matrix(X))


def _times(X: Any, beta: Any) -> Any:
    if not hasattr(X.type, "format"):
        return X @ beta
    from pytensor import sparse

    return sparse.structured_dot(X, beta[:, None])[:, 0]


def _uncentred(problem: Problem, theta: Any) -> Any:
    """β, from coefficients whose intercepts are the predictions at the centre."""
    centre, mixing, parts = problem.centring.centre, problem.centring.mixing, []
    at_centre = []  # what each predictor's slopes add there
    for predictor in problem.predictors:
        columns, beta = predictor.columns, theta[predictor.span]
        beta = beta if mixing is None else mixing[columns, columns] @ beta
        at_centre.append((centre[columns] * beta).sum())
        if predictor.output.threshold:  # which is compared with the first output
            beta += at_centre[0]
        elif predictor.intercept:
            beta = beta[0].inc(-at_centre[-1])
        parts.append(beta)
    return pt.concatenate(parts)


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


def _root(name: str, term: GroupTerm) -> Any:
    """Of the effects' covariance at zero. The priors are on those at the columns' centre."""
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
    root = sd[:, None] * root
    if term.centre.any():
        root = root[term.columns.index("Intercept")].inc(-term.centre @ root)
    return root


def _scale(name: str, given: float | ScalePrior) -> Any:
    return given.pymc_class()(name, **given.parameters) if isinstance(given, ScalePrior) else given
