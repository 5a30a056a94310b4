"""The textbook model: row by row, in the data's units, for a user to read, edit and sample."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_linear.priors import ScalePrior
from bayes_linear.problem.problem import Problem


def plain_model(problem: Problem) -> pm.Model:
    block, family = problem.require_rows("to_pymc()").load("to_pymc()"), problem.family
    coords = {"term": list(problem.names), "row": np.arange(len(block))}
    with pm.Model(coords=coords, model=None) as model:
        rows = SimpleNamespace(
            X=pm.Data("X", np.array(block.X), dims=("row", "term")),
            offset=pm.Data("offset", np.array(block.offset), dims="row"),
        )
        known = {role: pm.Data(role, np.array(x), dims="row") for role, x in block.known.items()}
        scales = {name: _scale(name, given) for name, given in family.parameters.items()}

        names, centred = list(problem.names), problem.centring.centre.any()
        if problem.has_intercept:
            names[0] = "centred_intercept" if centred else "intercept"
        theta = pt.concatenate([t.pymc(model, names[t.span], scales) for t in problem.terms])
        beta = pm.Deterministic("beta", problem.centring.to_beta(theta), dims="term")

        distribution, arguments = family.pymc(problem.eta(rows, beta, xp=pt), **scales, **known)
        y = block.y.astype(float if family.support.kind == "real" else int)
        distribution("y", **arguments, observed=y, dims="row")
        if np.any(block.weights != 1):
            # The observed variable counts each row once; this adds the rest of its weight.
            each = pm.logp(distribution.dist(**arguments), y)
            pm.Potential("repeats", (block.weights - 1) * each, dims="row")
    return model


def _scale(name: str, given: float | ScalePrior) -> Any:
    return given.pymc_class()(name, **given.parameters) if isinstance(given, ScalePrior) else given
