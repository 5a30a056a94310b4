"""What the model believes before it sees the response."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayes_linear.arguments import require_count
from bayes_linear.errors import InputError, listing
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.mixed.level_factors import colour
from bayes_linear.inputs.design.design import Design
from bayes_linear.model.problem import Problem, stated_priors
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict.simulation import simulated
from bayes_linear.posterior.subsets import generator, subsample

if TYPE_CHECKING:
    from xarray import DataTree

MOST_ROWS = 2000


def prior_draws(problem: Problem, size: int, rng: np.random.Generator) -> Draws:
    """One chain of `size` independent draws from the prior, in the data's units."""
    sds = {term.sd_name(j): sd for term in problem.latent for j, sd in term.inferred.items()}
    if flat := [name for name, prior in (stated_priors(problem) | sds).items() if not prior.proper]:
        raise InputError(
            f"The prior of {listing(flat)} is flat, and a flat prior cannot be drawn from. "
            "Give every parameter a proper prior, such as the default."
        )
    scales = {name: prior.draw(rng, size) for name, prior in problem.inferred_parameters.items()}
    parts = [term.draw(rng, size, problem.scales(**scales)) for term in problem.terms]
    theta, increasing = np.hstack(parts), list(problem.priors.increasing)
    theta[:, increasing] = np.sort(theta[:, increasing])  # since they have one prior
    beta = problem.centring.to_beta(theta)
    effects = []
    for term in problem.latent:
        psi, (J, q) = term.draw(rng, size), term.shape
        scales |= dict(zip(term.names, term.report(psi).T, strict=True))
        u = colour(term.precision(psi), rng.standard_normal((size, q, 1, J)))[:, :, 0]
        effects.append((term.uncentring @ term.root(psi) @ u).T)
    scales = {name: values[None] for name, values in scales.items()}
    return Draws(beta[None], scales, effects=tuple(b[:, :, None] for b in effects))


def sample_prior(design: Design, problem: Problem, draws: int, seed: int | None) -> DataTree:
    """The groups `prior`, and `prior_predictive` and `observed_data` on at most `MOST_ROWS`."""
    rng = generator(seed)
    drawn = prior_draws(problem, require_count("draws", draws), rng)
    block = subsample(problem, MOST_ROWS, rng, "sample_prior()")
    tree = simulated(FittedModel(design, problem, drawn), block, rng, "prior_predictive")
    encoders = [design.latent[term.part] for term in problem.latent]
    tree["prior"] = drawn.to_idata(problem.names, {}, encoders)["posterior"]
    return tree
