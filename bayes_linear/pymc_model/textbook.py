"""The textbook model: row by row, in the data's units, for a user to read, edit and sample.

For a linear regression it is

    sigma             ~ Exponential(sigma_lam)
    centred_intercept ~ Normal(centred_intercept_mu, centred_intercept_sigma)
    slopes            ~ Normal(slopes_mu, slopes_sigma)
    beta              = [centred_intercept − centre·slopes, slopes]
    y                 ~ Normal(offset + X·beta, sigma)

`to_pymc()` returns it, and NUTS samples it. The rows and the priors' numbers are `pm.Data`, so that
the code that PyTensor compiles for one table serves the next.

It is the check's second opinion too. So it takes from a problem only what defines the model, which
is the columns, the priors and where they are centred, and calls none of the package's arithmetic.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bayes_linear.pymc_model.startup import building

# isort: split
import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_linear.inputs.design.rows import Block
from bayes_linear.inputs.design.sparse import for_pytensor, is_sparse
from bayes_linear.model.families.base import has_several_outputs
from bayes_linear.model.problem import Problem, under_joint_prior
from bayes_linear.model.terms.predictors import textbook_bases
from bayes_linear.pymc_model.effects import covariance_root, scale, standardised_effects
from bayes_linear.pymc_model.variables import coefficient_variables, latent_name


class Labels(NamedTuple):
    """Of the design's columns, and of each latent term's levels."""

    columns: Sequence[Any]
    levels: Sequence[Sequence[Any]]

    @staticmethod
    def numbered(problem: Problem) -> "Labels":
        levels = [range(term.shape[0]) for term in problem.latent]
        return Labels(range(len(problem.centring.centre)), levels)


class Unknowns(NamedTuple):
    """Tensors, as they are reported. A level's effects have the covariance root·rootᵀ.

    A linked term's `links` are its ρ, and each level's a and s; any other's are three constants.
    """

    scales: dict[str, Any]
    beta: Any
    effects: list[Any]
    roots: list[Any]
    links: list[Any]


def textbook_model(problem: Problem, rows: Block, labels: Labels) -> pm.Model:
    """The priors, the linear predictor of these rows, and their response as observed."""
    family = problem.family
    with building(), pm.Model(coords={"row": np.arange(len(rows))}, model=None) as model:
        parameters = unknowns(model, problem, labels.levels)
        eta = linear_predictor(problem, parameters, *_row_data(model, problem, rows, labels))
        known = {role: pm.Data(role, np.array(x), dims="row") for role, x in rows.known.items()}
        distribution, arguments = family.pymc(eta, **parameters.scales, **known)
        response = rows.y.astype(int if family.support.discrete else float)
        observed = pm.Data("response", response, dims="row")
        distribution("y", **arguments, observed=observed, dims="row")
        if np.any(rows.weights != 1):
            # The observed variable counts each row once; this adds the rest of its weight.
            weights = pm.Data("weights", np.array(rows.weights), dims="row")
            log_likelihood = pm.logp(distribution.dist(**arguments), observed)
            pm.Potential("repeats", (weights - 1) * log_likelihood, dims="row")
    return model


def unknowns(model: pm.Model, problem: Problem, levels: Sequence[Sequence[Any]]) -> Unknowns:
    """Add every prior to the model. `levels` has the labels of each latent term's."""
    model.add_coord("term", list(problem.names))
    scales = {name: scale(name, given) for name, given in problem.family.parameters.items()}
    theta = _coefficients(model, problem, scales)
    beta = pm.Deterministic("beta", _uncentred(problem, theta), dims="term")

    effects, roots, links = [], [], list[Any]()
    for k, (term, labels) in enumerate(zip(problem.latent, levels, strict=True)):
        name = latent_name(problem, k)
        dims = f"{name}_level", f"{name}_term"
        model.add_coord(dims[0], list(map(str, labels)))
        model.add_coord(dims[1], list(term.columns))
        root = covariance_root(name, term)
        pm.Deterministic(f"{name}_sd", pt.sqrt((root**2).sum(axis=1)), dims=dims[1])
        z, link = standardised_effects(name, term)
        effects.append(pm.Deterministic(f"{name}_effect", z @ root.T, dims=dims))
        roots.append(root)
        links.extend(map(pt.as_tensor, link))
    return Unknowns(scales, beta, effects, roots, links)


def linear_predictor(
    problem: Problem,
    parameters: Unknowns,
    X: Any,
    offset: Any,
    latent_columns: Sequence[tuple[Any, Any]],
    bases: Mapping[int, Any],
) -> Any:
    """η: X·β for each output, with the offset in the first and each latent term's Z·b in its own.

    `latent_columns` has each term's level of every row, and its Z. `bases` has the matrix that a
    baseline's coefficients multiply, for each output that they make.
    """
    outputs = [pt.zeros_like(offset)] * len(problem.family.outputs)
    for predictor in problem.coefficients.predictors:
        beta = parameters.beta
        if _shares_columns(problem):
            zeros = pt.zeros(len(problem.centring.centre))
            beta = zeros[predictor.columns].set(beta[predictor.span])
        outputs[predictor.place] = _times(X, beta)
    for output, basis in bases.items():
        outputs[output] += basis @ parameters.beta[problem.coefficients.baseline.start :]
    outputs[0] += offset
    for term, (level, Z), b in zip(problem.latent, latent_columns, parameters.effects, strict=True):
        for j in range(len(term.columns)):
            outputs[term.output] += Z @ b[:, j] if term.dense else Z[:, j] * b[:, j][level]
    return pt.stack(outputs) if has_several_outputs(problem.family) else outputs[0]


def _row_data(model: pm.Model, problem: Problem, rows: Block, labels: Labels) -> tuple[Any, ...]:
    """The last four arguments of `linear_predictor`, as data of the model."""
    if _shares_columns(problem):
        model.add_coord("column", list(labels.columns))
    if is_sparse(rows.X):
        from pytensor import sparse

        X = sparse.as_sparse_variable(for_pytensor(rows.X))
    else:
        across = "column" if _shares_columns(problem) else "term"
        X = pm.Data("X", np.array(rows.X), dims=("row", across))
    offset = pm.Data("offset", np.array(rows.offset), dims="row")

    latent_columns = []
    for k, term in enumerate(problem.latent):
        name, part = latent_name(problem, k), rows.latent[term.part]
        level = pm.Data(f"{name}_index", np.array(part.codes), dims="row")
        across = f"{name}_level" if term.dense else f"{name}_term"
        latent_columns.append((level, pm.Data(f"{name}_Z", np.array(part.Z), dims=("row", across))))

    bases = {
        output: pm.Data(f"basis_{output}", basis, dims=("row", "baseline_term"))
        for output, basis in textbook_bases(problem.family, rows).items()
    }
    return X, offset, latent_columns, bases


def _shares_columns(problem: Problem) -> bool:
    """Whether the coefficients are other than one for each design column."""
    return has_several_outputs(problem.family) or problem.d != len(problem.centring.centre)


def _times(X: Any, beta: Any) -> Any:
    if not hasattr(X.type, "format"):  # which a sparse matrix has
        return X @ beta
    from pytensor import sparse

    return sparse.structured_dot(X, beta[:, None])[:, 0]


def _coefficients(model: pm.Model, problem: Problem, scales: dict[str, Any]) -> Any:
    """θ, which the priors are written on, from a variable for each role and class of prior."""
    variables, places = [], list[int]()
    for variable in coefficient_variables(problem):
        priors = [problem.priors.each[j] for j in variable.places]
        shape = {}
        if variable.dim:
            model.add_coord(variable.dim, [problem.names[j] for j in variable.places])
            shape["dims"] = variable.dim
        increasing = tuple(variable.places) == problem.priors.increasing
        make = _cutpoints if increasing else type(priors[0]).pymc_variable
        variables.append(pt.atleast_1d(make(variable.name, priors, **shape)))
        places += variable.places
    if problem.joint:
        variables.append(problem.joint.pymc(model, problem.names[problem.joint.span], scales))
        places += under_joint_prior(problem)
    theta = pt.concatenate(variables)
    return theta if places == sorted(places) else theta[np.argsort(places)]


def _cutpoints(name: str, priors: list[Any], **shape: Any) -> Any:
    """They have one prior, and increase. With an `initval` PyMC could not copy the model."""
    prior, start = priors[0], np.linspace(-1, 1, len(priors))
    return pm.CustomDist(
        name,
        logp=lambda x: pt.as_tensor(prior.pymc_logp(x)),
        random=lambda rng, size: np.sort(prior.draw(rng, size)),
        support_point=lambda rv, size: rv.zeros_like() + prior.location + start,
        default_transform=pm.distributions.transforms.ordered,
        **shape,
    )


def _uncentred(problem: Problem, theta: Any) -> Any:
    """β, from θ, whose intercepts are the predictions at the centre of the columns.

    Where there are products, θ is of their residuals from the lower-order columns, and `mixing`
    turns that back.
    """
    predictors, baseline = problem.coefficients.predictors, problem.coefficients.baseline
    centre = pm.Data("centre", np.array(problem.centring.centre))
    mixing = problem.centring.mixing
    mixing = None if mixing is None else pm.Data("mixing", np.array(mixing))
    parts, at_centre = [], []  # each predictor's β, and what its slopes add at the centre
    for predictor in predictors:
        columns = _to_the_end(predictor.columns, len(problem.centring.centre))
        beta = theta[_to_the_end(predictor.span, problem.d)]
        if mixing is not None:
            beta = mixing[columns, columns] @ beta
        at_centre.append((centre[columns] * beta).sum())
        if predictor.output.threshold:  # which is compared with the first output
            beta += at_centre[0]
        elif predictor.intercept:
            beta = beta[0].inc(-at_centre[-1])
        parts.append(beta)
    if baseline:
        parts.append(theta[baseline.start :])
    return pt.concatenate(parts)


def _to_the_end(span: slice, size: int) -> slice:
    """The span without its stop if that is the `size`, so that one graph serves any size."""
    return slice(span.start, None) if span.stop == size else span
