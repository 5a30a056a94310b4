"""Where to start from, to find every peak of a posterior.

There can be several where a prior contradicts the data and something can give way, or where
heavy-tailed noise lets a fit follow one part of the rows and ignore the rest.
"""

from collections.abc import Iterator

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.newton import expand
from bayes_linear.model.building.defaults import prior_scale
from bayes_linear.model.coordinates import ScaleCoordinates
from bayes_linear.model.priors import Normal
from bayes_linear.model.problem import Problem, with_priors
from bayes_linear.model.summaries.moments import Response
from bayes_linear.model.summaries.qr import solve_gram, with_prior

_APART = 3.0  # sds, of the data from a prior that they contradict
_TRIED = 3  # single coefficients given to their priors; and fits through a few rows
_ROWS, _SUBSETS = 1000, 100


def between_priors_and_data(problem: Problem) -> Iterator[Array]:
    """Where priors and data disagree: a start with the data, and some with those priors."""
    near, priors = approximate(problem), problem.priors
    here = near.expansion or expand(problem, near.theta, problem.scales(sigma=near.scales["sigma"]))
    data = here.theta + solve_gram(with_prior(here.R, 1e-6 * near.precision), here.gradient)
    reach = np.array([prior.unbounded.scale for prior in priors.each])
    conflict = np.abs([near.theta - priors.location, data - priors.location]).max(axis=0) / reach
    conflict[problem.coefficients.baseline] = 0  # a penalty is there to overrule the rows
    if len(strained := [j for j in np.argsort(-conflict) if conflict[j] > _APART]):
        widened = [
            Normal(p.location, 1e3 * p.scale) if p.unbounded.proper else p for p in priors.each
        ]
        yield approximate(with_priors(problem, widened)).theta
        for chosen in {tuple(strained), *((j,) for j in strained[:_TRIED])}:
            # The other coefficients go where they would be, given these.
            lines, start = near.L[list(chosen)], near.theta
            yield (
                start + near.L @ np.linalg.lstsq(lines, (priors.location - start)[list(chosen)])[0]
            )


def through_some_rows(problem: Problem) -> list[Array]:
    """Starts that follow the low residuals, the high ones, or many rows at the others' cost."""
    near, rng, held = approximate(problem), np.random.default_rng(0), problem.require_rows("")
    rows = problem.centred(held.take(np.sort(rng.permutation(held.n)[:_ROWS])).dense())
    errors, starts = rows.y - problem.eta(rows, near.theta), []
    if problem.coefficients.has_intercept:
        starts += [near.theta + q * np.eye(problem.d)[0] for q in np.quantile(errors, [0.1, 0.9])]
    if problem.d <= 10:  # with more, a random few rows are hardly ever all of one kind
        U = problem.eta(rows, near.L.T, offset=False)
        subsets = rng.integers(len(rows), size=(_SUBSETS, problem.d))
        z = (np.linalg.pinv(U[subsets]) @ errors[subsets, None])[..., 0]
        misfit = np.quantile(np.abs(errors - z @ U.T), 0.3, axis=1)
        far = [k for k in np.argsort(misfit) if np.linalg.norm(z[k]) > _APART]
        starts += [near.theta_at(z[k]) for k in far[:_TRIED]]
    return starts


def with_each_scale_blamed(problem: Problem) -> list[tuple[Array, Array]]:
    """θ and φ: with the data, and with the priors and each scale in turn made large."""
    if not (thetas := list(between_priors_and_data(problem.without_latent))):
        return []
    coordinates, priors = ScaleCoordinates(problem, problem.optimised_parameters), problem.priors
    gaps = np.abs(thetas[0] - priors.location) * ~priors.flat
    blame = (
        gaps
        @ np.where(problem.moments.sd > 0, problem.moments.sd, 1.0)[problem.coefficients.columns]
    )
    blame /= prior_scale(problem.family, Response(problem.moments))
    size = problem.moments.sd[-1] / 2 or 1.0
    alone = {
        name: size if name == problem.family.noise_parameter else 10.0
        for name in problem.optimised_parameters
    }
    usual = coordinates.unconstrain(coordinates.start(alone))
    lifts = np.eye(len(usual))[coordinates.positive] * np.log(2 + 2 * blame)
    return [(thetas[0], usual), *((thetas[1], usual + lift) for lift in (*lifts, 0))]
