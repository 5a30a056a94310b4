"""The textbook model: row by row, in the data's units, for a user to read, edit and sample.

It is the check's second opinion too. So it takes from a problem only what defines the model, which
is the columns, the priors and where they are centred, and calls none of the package's arithmetic.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import bayes_linear.pymc_model.startup  # noqa: F401  (before PyMC)

# isort: split
import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.sparse import dense, for_pytensor
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.priors import ScalePrior
from bayes_linear.model.problem import Problem, is_too_wide, under_joint_prior
from bayes_linear.model.terms.latent import LatentTerm
from bayes_linear.model.terms.predictors import HasBaseline
from bayes_linear.pymc_model.variables import coefficient_variables, latent_name


class Unknowns(NamedTuple):
    """Tensors, as they are reported. A level's effects have the covariance root·rootᵀ.

    A linked term's `links` are its ρ, and each level's a and s; any other's are three constants.
    """

    scales: dict[str, Any]
    beta: Any
    effects: list[Any]
    roots: list[Any]
    links: list[Any]


def plain_model(problem: Problem, design: Design) -> pm.Model:
    block, family = problem.require_rows("to_pymc()").load("to_pymc()"), problem.family
    with pm.Model(coords={"row": np.arange(len(block))}, model=None) as model:
        found = unknowns(model, problem, [design.latent[t.part].labels for t in problem.latent])
        if _shares_columns(problem):
            model.add_coord("column", list(design.names))
        if is_too_wide(problem):
            X = _sparse_constant(block.X)
        else:
            dims = "row", "column" if _shares_columns(problem) else "term"
            X = pm.Data("X", np.array(dense(block.X)), dims=dims)
        offset = pm.Data("offset", np.array(block.offset), dims="row")
        known = {role: pm.Data(role, np.array(x), dims="row") for role, x in block.known.items()}
        parts = []
        for k, term in enumerate(problem.latent):
            name, part = latent_name(problem, k), block.latent[term.part]
            index = pm.Data(f"{name}_index", np.array(part.codes), dims="row")
            dims = "row", f"{name}_level" if term.dense else f"{name}_term"
            parts.append((index, pm.Data(f"{name}_Z", np.array(part.Z), dims=dims)))
        bases = family.basis(block.y, **block.known) if isinstance(family, HasBaseline) else {}
        bases = {
            k: pm.Data(f"basis_{k}", x, dims=("row", "baseline_term")) for k, x in bases.items()
        }
        eta = linear_predictor(problem, found, X, offset, parts, bases)
        distribution, arguments = family.pymc(eta, **found.scales, **known)
        y = block.y.astype(int if family.support.discrete else float)
        distribution("y", **arguments, observed=y, dims="row")
        if np.any(block.weights != 1):
            # The observed variable counts each row once; this adds the rest of its weight.
            each = pm.logp(distribution.dist(**arguments), y)
            pm.Potential("repeats", (block.weights - 1) * each, dims="row")
    return model


def unknowns(model: pm.Model, problem: Problem, levels: Sequence[Sequence[Any]]) -> Unknowns:
    """Add every prior to the model. `levels` has the labels of each latent term's."""
    model.add_coord("term", list(problem.names))
    scales = {name: _scale(name, given) for name, given in problem.family.parameters.items()}
    beta = _uncentred(problem, _coefficients(model, problem, scales))
    found = Unknowns(scales, pm.Deterministic("beta", beta, dims="term"), [], [], [])
    for k, (term, labels) in enumerate(zip(problem.latent, levels, strict=True)):
        name = latent_name(problem, k)
        dims = f"{name}_level", f"{name}_term"
        model.add_coords(dict(zip(dims, (list(map(str, labels)), list(term.columns)), strict=True)))
        found.roots.append(root := _root(name, term))
        pm.Deterministic(f"{name}_sd", pt.sqrt((root**2).sum(axis=1)), dims=dims[1])
        z, links = _chain(name, term) if term.linked else (pm.Normal(f"{name}_z", dims=dims), ())
        found.links.extend(map(pt.as_tensor, links or (1.0, 0.0, 1.0)))
        found.effects.append(pm.Deterministic(f"{name}_effect", z @ root.T, dims=dims))
    return found


def linear_predictor(
    problem: Problem,
    found: Unknowns,
    X: Any,
    offset: Any,
    parts: Sequence[tuple[Any, Any]],
    bases: Mapping[int, Any],
) -> Any:
    """X·β for each output. The first also has the offset, and each latent term adds its Z·b."""
    each = [pt.zeros_like(offset)] * len(problem.family.outputs)
    for predictor in problem.coefficients.predictors:
        beta = found.beta[predictor.span]
        if _shares_columns(problem):
            beta = pt.zeros(len(problem.centring.centre))[predictor.columns].set(beta)
        each[predictor.place] = _times(X, beta)
    for output, basis in bases.items():
        each[output] = basis @ found.beta[problem.coefficients.baseline.start :]
    each[0] += offset
    for term, (index, Z), effects in zip(problem.latent, parts, found.effects, strict=True):
        for j in range(len(term.columns)):
            each[term.output] += Z @ effects[:, j] if term.dense else Z[:, j] * effects[:, j][index]
    return pt.stack(each) if has_several_outputs(problem.family) else each[0]


def _shares_columns(problem: Problem) -> bool:
    """Whether the coefficients are other than one for each design column."""
    return has_several_outputs(problem.family) or problem.d != len(problem.centring.centre)


def _sparse_constant(X: Any) -> Any:
    from pytensor import sparse

    return sparse.as_sparse_variable(for_pytensor(X))


def _times(X: Any, beta: Any) -> Any:
    if not hasattr(X.type, "format"):
        return X @ beta
    from pytensor import sparse

    return sparse.structured_dot(X, beta[:, None])[:, 0]


def _uncentred(problem: Problem, theta: Any) -> Any:
    """β, from coefficients whose intercepts are the predictions at the centre."""
    centre, mixing, parts = problem.centring.centre, problem.centring.mixing, []
    at_centre = []  # what each predictor's slopes add there
    for predictor in problem.coefficients.predictors:
        columns, beta = predictor.columns, theta[predictor.span]
        beta = beta if mixing is None else mixing[columns, columns] @ beta
        at_centre.append((centre[columns] * beta).sum())
        if predictor.output.threshold:  # which is compared with the first output
            beta += at_centre[0]
        elif predictor.intercept:
            beta = beta[0].inc(-at_centre[-1])
        parts.append(beta)
    return pt.concatenate(
        [*parts, theta[problem.coefficients.baseline.start :]]
        if problem.coefficients.baseline
        else parts
    )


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
    if term := problem.joint:
        parts.append(term.pymc(model, problem.names[term.span], scales))
        order += under_joint_prior(problem)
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


def _root(name: str, term: LatentTerm) -> Any:
    """Of the effects' covariance at zero. The priors are on those at the columns' centre."""
    sd = pt.stack(
        [pt.as_tensor(_scale(f"{name}_tau_{j}", x), dtype=float) for j, x in enumerate(term.sds)]
    )
    sd = (
        pt.concatenate([sd, sd[-1].repeat(shared)])
        if (shared := term.shape[1] - len(term.sds))
        else sd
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


def _chain(name: str, term: LatentTerm) -> tuple[Any, tuple[Any, ...]]:
    """Standardised effects, each of which is N(a·the one before, s); and their ρ, a and s."""
    rho = pm.Uniform(f"{name}_rho", term.least_rho, 1) if term.persistent else pt.ones(())
    a, s = term.pymc_transition(rho, pt)
    z = pm.CustomDist(
        f"{name}_z",
        a,
        s,
        logp=lambda z, a, s: pm.logp(
            pm.Normal.dist(a * pt.concatenate([z[:1], z[:-1]]), s), z
        ).sum(),
        random=_draw_chain,
        support_point=lambda rv, size, a, s: rv.zeros_like(),
        signature="(j),(j)->(j)",
        dims=f"{name}_level",
    )
    return z[:, None], (rho, a, s)


def _draw_chain(a: Any, s: Any, rng: np.random.Generator, size: Any) -> Any:
    z = s * rng.standard_normal((*(size or a.shape[:-1]), a.shape[-1]))
    for j in range(1, z.shape[-1]):
        z[..., j] += a[..., j] * z[..., j - 1]
    return z


def _scale(name: str, given: float | ScalePrior) -> Any:
    return given.pymc_class()(name, **given.parameters) if isinstance(given, ScalePrior) else given
