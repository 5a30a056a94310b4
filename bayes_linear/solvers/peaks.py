"""The separate peaks of a posterior, which a sampler may never travel between.

There can be several where a prior contradicts the data and something can give way, or where
heavy-tailed noise lets a fit follow one part of the rows and ignore the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import linalg, special

from bayes_linear.arrays import Array
from bayes_linear.design.rows import MemoryRows
from bayes_linear.priors import Normal
from bayes_linear.problem.problem import Problem, Scales, remembered
from bayes_linear.problem.qr import solve_gram, with_prior
from bayes_linear.solvers.approximation import Approximation, approximate, by_newton, reshaped
from bayes_linear.solvers.newton import expand
from bayes_linear.solvers.profile import Profile

_APART = 3.0  # sds: of peaks from each other, and of the data from a prior that they contradict
_TRIED = 3  # single coefficients given to their priors; and fits through a few rows
_ROWS, _SUBSETS = 1000, 100


@dataclass(frozen=True, eq=False)
class Peak:
    """`log_density` is that of θ and the free scales' logarithms."""

    near: Approximation
    free: tuple[str, ...]
    log_density: float

    @property
    def log_mass(self) -> float:
        spreads = [self.near.spreads[name] for name in self.free]
        return self.log_density + np.log(np.abs([*np.diag(self.near.L), *spreads])).sum()

    def distance(self, theta: Array, scales: Scales) -> Array:
        """In sds, for θ of shape (d,) or (S, d)."""
        near = self.near
        squares = (linalg.solve_triangular(near.L, (theta - near.theta).T) ** 2).sum(axis=0)
        for name in self.free:
            squares += (np.log(scales[name] / near.scales[name]) / near.spreads[name]) ** 2
        return np.sqrt(squares)


@remembered
def peaks(problem: Problem) -> list[Peak]:
    """The highest first. It is empty where there is no reason to look for a second."""
    concave = problem.family.convex and all(p.convex for p in problem.priors.each)
    if problem.wide or (concave and not problem.free):
        return []
    starts = list(between_priors_and_data(problem))
    if problem.family.noise and not problem.family.convex and problem.n >= 2 * problem.d:
        problem = _in_memory(problem)
        starts += _through_some_rows(problem)
    found: list[Peak] = []
    reached = [
        _peak_from(problem, start) for start in starts and [approximate(problem).theta, *starts]
    ]
    for peak in sorted(reached, key=lambda peak: -peak.log_density):
        if all(_separation(peak, other) > _APART for other in found):
            found.append(peak)
    return found


def shares(found: list[Peak]) -> Array:
    """About how much of the posterior each peak holds."""
    return special.softmax([peak.log_mass for peak in found])


def _separation(a: Peak, b: Peak) -> float:
    return float(min(x.distance(y.near.theta, y.near.scales) for x, y in ((a, b), (b, a))))


def _peak_from(problem: Problem, theta: Array) -> Peak:
    start = Profile(problem, theta, approximate(problem).scales, jacobian=True)
    near = by_newton(problem, theta, start.scales_alone())
    scales = problem.scales(**{name: near.scales[name] for name in problem.free})
    log_density = problem.log_density(near.theta, scales) + sum(
        np.log(scales[k]) for k in problem.free
    )
    return Peak(reshaped(problem, near), tuple(problem.free), float(log_density))


def between_priors_and_data(problem: Problem) -> Iterator[Array]:
    """Where priors and data disagree: a start with the data, and some with those priors."""
    near, priors = approximate(problem), problem.priors
    here = near.expansion or expand(problem, near.theta, problem.scales(sigma=near.scales["sigma"]))
    data = here.theta + solve_gram(with_prior(here.R, 1e-6 * near.precision), here.gradient)
    reach = np.array([prior.unbounded.scale for prior in priors.each])
    conflict = np.abs([near.theta - priors.location, data - priors.location]).max(axis=0) / reach
    conflict[problem.own] = 0  # a penalty is there to overrule the rows
    if len(strained := [j for j in np.argsort(-conflict) if conflict[j] > _APART]):
        widened = [
            Normal(p.location, 1e3 * p.scale) if p.unbounded.proper else p for p in priors.each
        ]
        yield approximate(problem.with_priors(widened)).theta
        for chosen in {tuple(strained), *((j,) for j in strained[:_TRIED])}:
            # The other coefficients go where they would be, given these.
            lines, start = near.L[list(chosen)], near.theta
            yield (
                start + near.L @ np.linalg.lstsq(lines, (priors.location - start)[list(chosen)])[0]
            )


def _through_some_rows(problem: Problem) -> list[Array]:
    """Starts that follow the low residuals, the high ones, or many rows at the others' cost."""
    near, rng, held = approximate(problem), np.random.default_rng(0), problem.require_rows("")
    rows = problem.centred(held.take(np.sort(rng.permutation(held.n)[:_ROWS])).dense())
    errors, starts = rows.y - problem.eta(rows, near.theta), []
    if problem.has_intercept:
        starts += [near.theta + q * np.eye(problem.d)[0] for q in np.quantile(errors, [0.1, 0.9])]
    if problem.d <= 10:  # with more, a random few rows are hardly ever all of one kind
        U = problem.eta(rows, near.L.T, offset=False)
        subsets = rng.integers(len(rows), size=(_SUBSETS, problem.d))
        z = (np.linalg.pinv(U[subsets]) @ errors[subsets, None])[..., 0]
        misfit = np.quantile(np.abs(errors - z @ U.T), 0.3, axis=1)
        far = [k for k in np.argsort(misfit) if np.linalg.norm(z[k]) > _APART]
        starts += [near.theta_at(z[k]) for k in far[:_TRIED]]
    return starts


def _in_memory(problem: Problem) -> Problem:
    rows = problem.require_rows("Fitting")
    if rows.in_memory:
        return problem
    return replace(problem, rows=MemoryRows(rows.load("Looking for modes"), pd.DataFrame()))
