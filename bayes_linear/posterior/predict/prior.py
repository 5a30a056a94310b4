"""What the model believes before it sees the response: draws of the prior, and data from them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayes_linear.arguments import require_count
from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, listing
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.mixed.level_factors import colour
from bayes_linear.inputs.design.design import Design
from bayes_linear.model.problem import Problem, stated_priors
from bayes_linear.model.terms.latent import LatentTerm
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict.simulation import simulated
from bayes_linear.posterior.subsets import generator, subsample

if TYPE_CHECKING:
    from xarray import DataTree

MOST_ROWS = 2000  # that get simulated responses. It bounds the memory, and the manual states it


def sample_prior(design: Design, problem: Problem, draws: int, seed: int | None) -> DataTree:
    """The groups `prior`, and `prior_predictive` and `observed_data` on at most `MOST_ROWS`."""
    rng = generator(seed)
    prior = prior_draws(problem, require_count("draws", draws), rng)
    block = subsample(problem, MOST_ROWS, rng, "sample_prior()")
    tree = simulated(FittedModel(design, problem, prior), block, rng, "prior_predictive")
    encoders = [design.latent[term.part] for term in problem.latent]
    tree["prior"] = prior.to_idata(problem.names, {}, encoders)["posterior"]
    return tree


def prior_draws(problem: Problem, size: int, rng: np.random.Generator) -> Draws:
    """One chain of `size` independent draws from the prior, in the data's units."""
    _require_proper(problem)
    scales = {name: prior.draw(rng, size) for name, prior in problem.inferred_parameters.items()}

    # The priors are on θ, the coefficients of the centred columns.
    theta = np.hstack([term.draw(rng, size, problem.scales(**scales)) for term in problem.terms])
    cutpoints = list(problem.priors.increasing)
    theta[:, cutpoints] = np.sort(theta[:, cutpoints])  # which is exact, as they share one prior
    beta = problem.centring.to_beta(theta)

    effects = []
    for term in problem.latent:
        psi = term.draw(rng, size)
        scales |= dict(zip(term.names, term.report(psi).T, strict=True))
        effects.append(_draw_effects(term, psi, rng))
    return Draws(
        beta[None],
        {name: values[None] for name, values in scales.items()},
        effects=tuple(b[:, :, None] for b in effects),
    )


def _require_proper(problem: Problem) -> None:
    sds = {term.sd_name(j): sd for term in problem.latent for j, sd in term.inferred.items()}
    flat = [name for name, prior in (stated_priors(problem) | sds).items() if not prior.proper]
    if flat:
        raise InputError(
            f"The prior of {listing(flat)} is flat, and a flat prior cannot be drawn from. "
            "Give every parameter a proper prior, such as the default."
        )


def _draw_effects(term: LatentTerm, psi: Array, rng: np.random.Generator) -> Array:
    """The q effects of each of J levels, (J, q, S), given S draws of the term's scales ψ.

    They are Λ·u, where ΛΛᵀ is their covariance and u is correlated between levels as the term says.
    """
    J, q = term.shape
    normals = rng.standard_normal((len(psi), q, 1, J))
    u = colour(term.precision(psi), normals)[:, :, 0]  # (S, q, J)
    Lambda = term.uncentring @ term.root(psi)
    return (Lambda @ u).T
