"""What must hold of draws that have no reference, as under a joint prior, or of a wide problem.

Integrating by parts, E[∇log p] = 0 and E[(θ − a)·∇log p] = −1 for any a that depends on the
scales alone (Stein's identities). The gradient here is NumPy's, and owes nothing to the sampler's.
With Gaussian noise the two say that θ has the mean and the variance of a ridge regression.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayes_linear.analysis.check.references import Unavailable
from bayes_linear.arrays import Array
from bayes_linear.draws import Draws
from bayes_linear.problem.problem import Problem, Scales
from bayes_linear.problem.qr import inverse
from bayes_linear.problem.terms.base import JointTerm
from bayes_linear.solvers.approximation import approximate
from bayes_linear.solvers.newton import scale_slope, score

_WORK = 5e9  # draws × (d³ + rows × d), which take a few seconds
_CELLS = 10**7  # draws × coefficients, or fifths of rows
_FEWEST = 100  # draws of each chain
_WIDEST = 300  # coefficients whose conditional covariance is inverted, and not taken as diagonal


@dataclass(frozen=True, eq=False)
class Identity:
    """`values`, (parameter, chain, draw), have the mean `expected`, and an sd of at least `sd`."""

    name: str
    parameters: list[str]
    values: Array
    expected: float
    sd: float


def require_clear_of_bounds(problem: Problem, theta: Array) -> None:
    """Integration by parts needs a density that falls to nothing before any bound."""
    if problem.priors.bounds and problem.priors.bounds.touched(theta):
        raise Unavailable("the draws reach a bound, where the coefficients' identities do not hold")


def identities(problem: Problem, term: JointTerm, draws: Draws) -> Iterator[Identity]:
    chains, length, d = draws.beta.shape
    if not draws.joint_scales or any(
        x.shape[:2] != (chains, length) for x in draws.joint_scales.values()
    ):
        raise Unavailable("the draws do not have their prior's own scales. Sample again")
    cost = min(d, _WIDEST) ** 3 + 10 * d * (d if problem.reducible else problem.moments.count)
    step = int(np.clip(np.ceil(chains * length * cost / _WORK), 1, max(length // _FEWEST, 1)))

    def kept(values: Array) -> Array:
        return values[:, ::step].reshape(-1, *values.shape[2:])

    def by_chain(values: Array) -> Array:
        return values.T.reshape(-1, chains, len(theta) // chains)

    theta, priors = problem.centring.to_theta(kept(draws.beta)), problem.priors
    require_clear_of_bounds(problem, theta)
    scales = problem.scales(**{name: kept(values) for name, values in draws.scales.items()})
    joint_scales = {name: kept(values) for name, values in draws.joint_scales.items()}
    prior_slope = priors.subgradient(theta)
    precision = np.tile(approximate(problem).precision, (len(theta), 1))
    scores = {name: scale_slope(problem, name, theta, scales) + 1 for name in problem.inferred}
    precision[:, term.span] = term.conditional_sd(joint_scales, scales) ** -2
    prior_slope[:, term.span] = precision[:, term.span] * theta[:, term.span]
    for name, values in term.scores(theta[:, term.span], joint_scales, scales).items():
        if values.ndim == 2:
            labels = [f"{name}[{slope}]" for slope in problem.names[term.span]]
            scores |= dict(zip(labels, values.T, strict=True))
        elif name in problem.inferred or name in joint_scales:
            scores[name] = scores.get(name, 0) + values

    gradient = score(problem, theta, scales) - prior_slope
    mean, sd, towards = _conditional(problem, precision, scales, gradient)
    names, given = list(problem.names), "against its posterior given the scales"
    yield Identity(f"mean {given}", names, by_chain(-towards / sd), 0, 1)
    yield Identity(
        f"variance {given}", names, by_chain((mean - theta) * towards / sd**2), 1, 2**0.5
    )
    columns = np.column_stack(list(scores.values()))
    yield Identity("mean gradient in the scales", list(scores), by_chain(columns), 0, 0)


def plain_identities(problem: Problem, draws: Draws) -> Iterator[Identity]:
    """With no covariance to be had, each coefficient's gradient is taken as it is."""
    chains, length, d = draws.beta.shape
    cost = d if problem.reducible else max(d, problem.moments.count / 5)
    step = int(np.clip(np.ceil(chains * length * cost / _CELLS), 1, max(length // _FEWEST, 1)))
    theta, priors = problem.centring.to_theta(draws.beta[:, ::step].reshape(-1, d)), problem.priors
    scales = problem.scales(**{name: x[:, ::step].ravel() for name, x in draws.scales.items()})
    require_clear_of_bounds(problem, theta)
    gradient = score(problem, theta, scales) - priors.subgradient(theta)
    names, shape = list(problem.names), (-1, chains, len(theta) // chains)
    # They hold at each σ, so it may weight them. That tames a gradient that grows as 1/σ.
    unit = problem.family.unit
    weight = np.minimum(scales[unit] / np.median(scales[unit]), 1) if unit else 1.0
    mean = weight * (gradient * theta.std(axis=0)).T
    yield Identity("mean gradient", names, mean.reshape(shape), 0, 1)
    gradient *= theta.mean(axis=0) - theta
    variance = 1 + weight * (gradient.T - 1)
    yield Identity("variance against the gradient", names, variance.reshape(shape), 1, 2**0.5)
    if inferred := list(problem.inferred):
        slopes = np.array([scale_slope(problem, name, theta, scales) + 1 for name in inferred])
        yield Identity("mean gradient in the scales", inferred, slopes.reshape(shape), 0, 0)


def _conditional(
    problem: Problem, precision: Array, scales: Scales, gradient: Array
) -> tuple[Array, ...]:
    """For each draw: θ's mean and sds given the scales, and its covariance times the gradient.

    They come from the Gaussian approximation, whose errors cost the identities only power.
    """
    near, location, unit = approximate(problem), problem.priors.location, problem.family.unit
    root = inverse(near.L)
    curvature = root.T @ root - np.diag(near.precision)
    prior_slope = root.T @ (root @ near.theta) - near.precision * location
    sharper = np.broadcast_to((near.scales[unit] / scales[unit]) ** 2 if unit else 1, len(gradient))
    found = np.empty((3, *gradient.shape))
    for k, (own, times) in enumerate(zip(precision, sharper, strict=True)):
        size = (times * np.abs(np.diag(curvature)) + own) ** -0.5
        sides = np.array([times * prior_slope + own * location, gradient[k]]) * size
        if problem.d <= _WIDEST:
            covariance = np.linalg.inv((times * curvature + np.diag(own)) * np.outer(size, size))
            found[:, k] = sides[0] @ covariance, np.sqrt(np.diag(covariance)), sides[1] @ covariance
        else:
            found[:, k] = near.theta / size, np.ones(problem.d), sides[1]
        found[:, k] *= size
    return tuple(found)
