"""What must hold of draws that have no reference, as under a joint prior, or of a wide problem.

Integrating by parts, E[∇log p] = 0 and E[(θ − a)·∇log p] = −1 for any a that depends on the
scales alone (Stein's identities). The gradient here is NumPy's, and owes nothing to the sampler's.
With Gaussian noise the two say that θ has the mean and the variance of a ridge regression.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.check.references import Unavailable
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.newton import scale_slope
from bayes_linear.model.likelihood import likelihood_of
from bayes_linear.model.problem import Problem, Scales
from bayes_linear.model.summaries.qr import inverse

IN_SCALES = "mean gradient in the scales"
_WORK = 5e9  # draws × (d³ + rows × d), which take a few seconds
_CELLS = 10**7  # draws × coefficients, or fifths of rows
_FEWEST = 100  # draws of each chain
_WIDEST = 300  # coefficients whose conditional covariance is inverted, and not taken as diagonal


@dataclass(frozen=True, eq=False)
class Identity:
    """`values`, (parameter, S), have the mean `expected`, and an sd of at least `sd`."""

    name: str
    parameters: Sequence[str]
    values: Array
    expected: float = 0.0
    sd: float = 0.0


def require_clear_of_bounds(problem: Problem, theta: Array) -> None:
    """Integration by parts needs a density that falls to nothing before any bound."""
    if problem.priors.bounds and problem.priors.bounds.touched(theta):
        raise Unavailable("the draws reach a bound, where the coefficients' identities do not hold")


def spaced(draws: Draws, cost: float) -> Draws:
    """Evenly spaced draws of one chain after another. Each has a `cost`, and 1 can be afforded."""
    chains, length = draws.beta.shape[:2]
    step = int(np.clip(np.ceil(chains * length * cost), 1, max(length // _FEWEST, 1)))
    return draws.at(np.arange(chains * length).reshape(chains, -1)[:, ::step].ravel())


def given_scales(names: Sequence[str], towards: Array, away: Array, sd: Array) -> list[Identity]:
    """`towards` is the covariance times the gradient, and `away` a mean less the draws."""
    given = "against its posterior given the scales"
    return [
        Identity(f"mean {given}", names, -towards / sd, 0, 1),
        Identity(f"variance {given}", names, away * towards / sd**2, 1, 2**0.5),
    ]


def identities(problem: Problem, draws: Draws) -> Iterator[Identity]:
    d = problem.d
    if term := problem.joint:
        few = spaced(draws, (min(d, _WIDEST) ** 3 + 10 * d * likelihood_of(problem).size) / _WORK)
    else:
        few = spaced(draws, max(d, likelihood_of(problem).size / 5) / _CELLS)
    theta, scales = problem.centring.to_theta(few.beta), problem.scales(**few.scales)
    require_clear_of_bounds(problem, theta)
    of_rows, of_priors = (
        likelihood_of(problem).gradient(theta, scales),
        problem.priors.subgradient(theta),
    )
    scores = {
        name: scale_slope(problem, name, theta, scales) + 1 for name in problem.inferred_parameters
    }
    if term:
        own, precision = (
            few.require_joint_scales(),
            np.tile(approximate(problem).precision, (len(theta), 1)),
        )
        precision[:, term.span] = term.conditional_sd(own, scales) ** -2
        of_priors[:, term.span] = precision[:, term.span] * theta[:, term.span]
        for name, values in term.scores(theta[:, term.span], own, scales).items():
            if values.ndim == 2:
                labels = [f"{name}[{slope}]" for slope in problem.names[term.span]]
                scores |= dict(zip(labels, values.T, strict=True))
            elif name in problem.inferred_parameters or name in own:
                scores[name] = scores.get(name, 0) + values
        mean, sd, towards = _conditional(problem, precision, scales, of_rows - of_priors)
        yield from given_scales(problem.names, towards.T, (mean - theta).T, sd.T)
    else:
        yield from _by_coefficient(
            problem, theta, scales, np.subtract(of_rows, of_priors, out=of_rows)
        )
    if scores:
        yield Identity(IN_SCALES, list(scores), np.array(list(scores.values())))


def _by_coefficient(
    problem: Problem, theta: Array, scales: Scales, gradient: Array
) -> Iterator[Identity]:
    """With no covariance to be had, each coefficient's gradient is taken as it is."""
    # They hold at each σ, so it may weight them. That tames a gradient that grows as 1/σ.
    unit = problem.family.noise_parameter
    weight = np.minimum(scales[unit] / np.median(scales[unit]), 1) if unit else 1.0
    yield Identity("mean gradient", problem.names, weight * (gradient * theta.std(axis=0)).T, 0, 1)
    gradient *= theta.mean(axis=0) - theta
    variance = 1 + weight * (gradient.T - 1)
    yield Identity("variance against the gradient", problem.names, variance, 1, 2**0.5)


def _conditional(
    problem: Problem, precision: Array, scales: Scales, gradient: Array
) -> tuple[Array, ...]:
    """For each draw: θ's mean and sds given the scales, and its covariance times the gradient.

    They come from the Gaussian approximation, whose errors cost the identities only power.
    """
    near, location, unit = (
        approximate(problem),
        problem.priors.location,
        problem.family.noise_parameter,
    )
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
