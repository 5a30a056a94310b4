"""The textbook model: row by row, in the data's units, for a user to read, edit and sample."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_linear.priors import Prior, ScalePrior
from bayes_linear.problem.problem import Problem


def plain_model(problem: Problem) -> pm.Model:
    block = problem.require_rows("to_pymc()").load("to_pymc()")
    coords = {"term": list(problem.terms), "row": np.arange(len(block))}
    with pm.Model(coords=coords, model=None) as model:
        X = pm.Data("X", np.array(block.X), dims=("row", "term"))
        offset = pm.Data("offset", np.array(block.offset), dims="row")
        sigma = _scale("sigma", problem.sigma)
        nu = _scale("nu", problem.noise.shape)

        theta = _coefficients(problem, model, sigma)
        beta = theta[0].inc(-theta @ problem.centre) if problem.centre.any() else theta
        mu = X @ pm.Deterministic("beta", beta, dims="term") + offset

        distribution, parameters = problem.noise.pymc(mu, sigma, nu)
        y = block.y.astype(int) if problem.logistic else np.array(block.y)
        distribution("y", **parameters, observed=y, dims="row")
        if np.any(block.weights != 1):
            # The observed variable counts each row once; this adds the rest of its weight.
            each = pm.logp(distribution.dist(**parameters), y)
            pm.Potential("repeats", (block.weights - 1) * each, dims="row")
    return model


def _scale(name: str, given: float | ScalePrior | None) -> Any:
    return given.pymc_class()(name, **given.parameters) if isinstance(given, ScalePrior) else given


def _coefficients(problem: Problem, model: pm.Model, sigma: Any) -> Any:
    """θ, from one variable for the intercept and one for the slopes of each class of prior."""
    each: Any = problem.priors.each
    first = int(problem.has_intercept)
    parts, order = [], list(range(first))
    if first:
        name = "centred_intercept" if problem.centre.any() else "intercept"
        parts.append(type(each[0]).pymc_variable(name, [each[0]])[None])

    groups: dict[Any, list[int]] = {}
    for j in range(first, problem.d):
        groups.setdefault(type(each[j]), []).append(j)
    for kind, positions in groups.items():
        suffix = f"_{kind.__name__}" if len(groups) > 1 else ""
        name, dim = f"slopes{suffix}", f"slope{suffix}"
        model.add_coord(dim, [problem.terms[j] for j in positions])
        if issubclass(kind, Prior):
            parts.append(kind.pymc_variable(name, [each[j] for j in positions], dims=dim))
        else:
            parts.append(_horseshoe(problem, sigma))
        order += positions
    theta = pt.concatenate(parts)
    return theta if order == sorted(order) else theta[np.argsort(order)]


def _horseshoe(problem: Problem, sigma: Any) -> Any:
    assert problem.priors.horseshoe is not None
    sd = problem.priors.horseshoe.sd(
        local=pm.HalfCauchy("local", 1, dims="slope"),
        tau=pm.HalfCauchy("tau", 1),
        c2=pm.InverseGamma("c2", 2, 2),
        sigma=1 if sigma is None else sigma,
    )
    return pm.Deterministic("slopes", pm.Normal("z", dims="slope") * sd, dims="slope")
