"""Values of the d coefficients θ from which to search for every mode of a posterior.

There can be several modes where a prior contradicts the data and something can give way: a heavy
tail, or a scale that can grow. There can also be several where heavy-tailed noise lets a fit follow
one part of the rows and ignore the rest, and where the parameters of a curve can swap roles.

The numbers here are rules of thumb. A start too many costs one search, and one too few may miss a
mode.
"""

from collections.abc import Iterator

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inference.modes.approximation import (
    Approximation,
    approximate,
    gaussians_from_priors,
)
from bayes_linear.inference.modes.newton import expand
from bayes_linear.model.priors import Normal
from bayes_linear.model.problem import Problem, with_priors
from bayes_linear.model.properties import is_nonlinear
from bayes_linear.model.summaries.qr import solve_gram, with_prior

_CONFLICT = 3.0  # a prior's scales, between its location and data that contradict it
_WIDER = 1e3  # times as wide, a prior leaves the coefficient to the data
_SINGLY_TRIED = 3  # coefficients in conflict, the worst, that are each given to their prior alone

_SAMPLED_ROWS = 1000
_TAIL_QUANTILES = 0.1, 0.9  # of the residuals, to which the intercept is moved
_SUBSETS = 100  # of d rows each
_MOST_COEFFICIENTS = 10  # with more, a random subset is hardly ever all of one kind of row
_FOLLOWED_SHARE = 0.3  # of the rows. A subset's fit is judged by this quantile of its errors
_ELSEWHERE = 3.0  # posterior sds from the usual fit, for a subset's to be worth a search
_SUBSETS_TRIED = 3


def between_priors_and_data(problem: Problem) -> Iterator[Array]:
    """Where priors and data disagree: first a start with the data, then some with those priors."""
    gaussian = approximate(problem)
    priors = problem.priors
    conflict = _conflict(problem, gaussian)
    in_conflict = [j for j in np.argsort(-conflict) if conflict[j] > _CONFLICT]
    if not in_conflict:
        return

    widened = [
        Normal(prior.location, _WIDER * prior.scale) if prior.unbounded.proper else prior
        for prior in priors.each
    ]
    yield approximate(with_priors(problem, widened)).theta

    singly = [(j,) for j in in_conflict[:_SINGLY_TRIED]]
    for chosen in map(list, {tuple(in_conflict), *singly}):
        # The Gaussian's mean, given that the chosen coefficients are at their priors' locations.
        z = np.linalg.lstsq(gaussian.L[chosen], (priors.location - gaussian.theta)[chosen])[0]
        yield gaussian.theta + gaussian.L @ z


def _conflict(problem: Problem, gaussian: Approximation) -> Array:
    """How many of its scales each prior is from the posterior, or from the data if that is more."""
    priors = problem.priors
    expansion = gaussian.expansion
    if expansion is None:
        expansion = expand(problem, gaussian.theta, problem.scales(sigma=gaussian.scales["sigma"]))
    # One step of Newton's method, with next to no prior.
    R = with_prior(expansion.R, _WIDER**-2 * gaussian.precision)
    data_alone = expansion.theta + solve_gram(R, expansion.gradient)

    distances = np.abs([gaussian.theta - priors.location, data_alone - priors.location])
    conflict = distances.max(axis=0) / [prior.unbounded.scale for prior in priors.each]
    conflict[problem.coefficients.baseline] = 0  # whose penalty is there to overrule the rows
    return conflict


def at_other_modes_of_curve(problem: Problem) -> list[Array]:
    """Those that draws of a nonlinear curve's priors lead to, but for the heaviest."""
    return [x.theta for x in gaussians_from_priors(problem)[1:]] if is_nonlinear(problem) else []


def through_some_rows(problem: Problem) -> list[Array]:
    """Starts that follow the low residuals, the high ones, or many rows at the others' cost.

    The last are exact fits to random subsets, as in least median of squares (Rousseeuw 1984).
    """
    gaussian = approximate(problem)
    rng = np.random.default_rng(0)
    all_rows = problem.require_rows("Fitting")
    sampled = np.sort(rng.permutation(all_rows.n)[:_SAMPLED_ROWS])
    rows = problem.centred(all_rows.take(sampled).dense())
    residuals = rows.y - problem.eta(rows, gaussian.theta)

    starts = []
    if problem.coefficients.has_intercept:
        for shift in np.quantile(residuals, _TAIL_QUANTILES):
            start = gaussian.theta.copy()
            start[0] += shift
            starts.append(start)
    if problem.d <= _MOST_COEFFICIENTS:
        # Each fit is in whitened coordinates z, whose columns are X·L.
        XL = problem.eta(rows, gaussian.L.T, offset=False)
        subsets = rng.integers(len(rows), size=(_SUBSETS, problem.d))
        z = (np.linalg.pinv(XL[subsets]) @ residuals[subsets, None])[..., 0]
        misfit = np.quantile(np.abs(residuals - z @ XL.T), _FOLLOWED_SHARE, axis=1)
        elsewhere = [k for k in np.argsort(misfit) if np.linalg.norm(z[k]) > _ELSEWHERE]
        starts += [gaussian.theta_at(z[k]) for k in elsewhere[:_SUBSETS_TRIED]]
    return starts
