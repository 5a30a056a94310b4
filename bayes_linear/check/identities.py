"""Stein's identities: what must hold of draws from a posterior that has no reference.

Let θ be the coefficients, and g the gradient in θ of the log posterior. Let the vector a and the
matrix C be any functions of the scales alone. Integration by parts gives, for each coefficient j,

    E[(C·g)ⱼ] = 0,    E[(aⱼ − θⱼ)·(C·g)ⱼ] = Cⱼⱼ.

The gradient in the logarithm of any scale has the mean 0 too.

For example, if the posterior is N(m, s²), then g = (m − θ)/s². With a = m and C = s² the two say
that E[m − θ] = 0 and E[(m − θ)²] = s². So the first catches draws that are shifted, and the second
draws that are too narrow or too wide. Both hold for any a and C, and have most power when those are
θ's mean and covariance given the scales. Neither can see a mode that the draws missed.

g is worked out here from the draws as they are reported, and owes nothing to a sampler's own
coordinates. Shapes are given with S draws and d coefficients.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.check.comparisons import Unavailable
from bayes_linear.inference.draws import Draws
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.model.likelihood import likelihood_of
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem, Scales
from bayes_linear.model.summaries.qr import inverse
from bayes_linear.model.terms.base import JointTerm

IN_SCALES = "mean gradient in the scales"

# The draws are thinned to fit one of two budgets, which trade power for time and memory. Under a
# joint prior it is in draws × (d³ + 10 × rows × d), and takes a few seconds.
_MOST_WORK = 5e9
# Otherwise it is in draws × the greater of d and a fifth of the rows: 80 MB for an array of g.
_MOST_CELLS = 10**7
# Whatever they cost, each chain keeps so many draws, from which to estimate an ESS.
_FEWEST_IN_CHAIN = 100
# For more coefficients than this C is diagonal, since each draw's would take too long to invert.
_WIDEST = 300

# The sds of the two identities' values, scaled as below, under a normal posterior: those of a
# standard normal and of its square. Heavier tails or a poorer a and C make them larger.
_SD_FOR_MEAN = 1.0
_SD_FOR_VARIANCE = 2**0.5


@dataclass(frozen=True, eq=False)
class Identity:
    """Each row of `values`, (parameter, S), has the mean `expected` if the draws are sound.

    The draws are those of one chain after another. A `least_sd` of 0 says that none is known.
    """

    name: str
    parameters: Sequence[str]
    values: Array
    expected: float = 0.0
    least_sd: float = 0.0


class GivenScales(NamedTuple):
    """The parts of the identities. Each is (d, S), or broadcasts to it."""

    to_mean: Array  # a − θ
    newton_step: Array  # C·g, which is the same if the posterior given the scales is N(a, C)
    sd: Array  # √Cⱼⱼ

    def identities(self, names: Sequence[str]) -> list[Identity]:
        against = "against its posterior given the scales"
        for_mean = -self.newton_step / self.sd
        for_variance = self.to_mean * self.newton_step / self.sd**2
        return [
            Identity(f"mean {against}", names, for_mean, 0, _SD_FOR_MEAN),
            Identity(f"variance {against}", names, for_variance, 1, _SD_FOR_VARIANCE),
        ]


def require_clear_of_bounds(problem: Problem, theta: Array) -> None:
    """Integration by parts needs a density that falls to nothing before any bound."""
    if problem.priors.bounds and problem.priors.bounds.touched(theta):
        raise Unavailable("the draws reach a bound, where the coefficients' identities do not hold")


def thinned(draws: Draws, cost: float) -> Draws:
    """Evenly spaced draws of one chain after another. Each takes the share `cost` of a budget."""
    chains, length = draws.beta.shape[:2]
    longest_step = max(length // _FEWEST_IN_CHAIN, 1)
    step = int(np.clip(np.ceil(chains * length * cost), 1, longest_step))
    places = np.arange(chains * length).reshape(chains, length)
    return draws.at(places[:, ::step].ravel())


def identities(problem: Problem, draws: Draws) -> list[Identity]:
    """Those of a problem with no latent terms."""
    draws = thinned(draws, _cost_of_a_draw(problem))
    theta = problem.centring.to_theta(draws.beta)
    scales = problem.scales(**draws.scales)
    require_clear_of_bounds(problem, theta)

    posterior = LogPosterior(problem)
    scale_scores = {
        name: posterior.likelihood.parameter_score(name, theta, scales)
        + posterior.prior_score(name, scales[name])
        for name in problem.inferred_parameters
    }
    if problem.joint:
        joint_scales = draws.require_joint_scales()
        result = _under_joint_prior(problem, problem.joint, theta, scales, joint_scales)
        of_prior = _scores_of_joint_prior(problem, problem.joint, theta, scales, joint_scales)
        for name, score in of_prior.items():
            scale_scores[name] = scale_scores.get(name, 0) + score
    else:
        result = _one_coefficient_at_a_time(problem, theta, scales)
    if scale_scores:
        values = np.array(list(scale_scores.values()))
        result.append(Identity(IN_SCALES, list(scale_scores), values))
    return result


def _cost_of_a_draw(problem: Problem) -> float:
    rows = likelihood_of(problem).size
    if problem.joint:
        return (min(problem.d, _WIDEST) ** 3 + 10 * rows * problem.d) / _MOST_WORK
    return max(problem.d, rows / 5) / _MOST_CELLS


def _one_coefficient_at_a_time(problem: Problem, theta: Array, scales: Scales) -> list[Identity]:
    """With no covariance to be had, C is diagonal, and a is the mean of the draws."""
    gradient = likelihood_of(problem).gradient(theta, scales)
    gradient -= problem.priors.subgradient(theta)

    # The identities hold at each σ, so a function of σ may weight the draws. This one tames a
    # gradient that grows as 1/σ.
    noise = problem.family.noise_parameter
    weight = np.minimum(scales[noise] / np.median(scales[noise]), 1) if noise else 1.0

    for_mean = weight * (gradient * theta.std(axis=0)).T
    for_variance = 1 + weight * ((gradient * (theta.mean(axis=0) - theta)).T - 1)
    return [
        Identity("mean gradient", problem.names, for_mean, 0, _SD_FOR_MEAN),
        Identity("variance against the gradient", problem.names, for_variance, 1, _SD_FOR_VARIANCE),
    ]


def _under_joint_prior(
    problem: Problem, term: JointTerm, theta: Array, scales: Scales, joint_scales: Scales
) -> list[Identity]:
    """Given its own scales, a prior such as the horseshoe is normal, with the mean 0."""
    prior_precision = np.tile(approximate(problem).precision, (len(theta), 1))
    prior_precision[:, term.span] = term.conditional_sd(joint_scales, scales) ** -2

    of_prior = -problem.priors.subgradient(theta)
    of_prior[:, term.span] = -prior_precision[:, term.span] * theta[:, term.span]
    gradient = likelihood_of(problem).gradient(theta, scales) + of_prior
    given_scales = _by_ridge(problem, theta, scales, prior_precision, gradient)
    return given_scales.identities(problem.names)


def _scores_of_joint_prior(
    problem: Problem, term: JointTerm, theta: Array, scales: Scales, joint_scales: Scales
) -> dict[str, Array]:
    """Its derivative in the logarithm of each scale that was drawn, (S,), by the scale's name."""
    scores: dict[str, Array] = {}
    for name, values in term.scores(theta[:, term.span], joint_scales, scales).items():
        if values.ndim == 2:  # a local scale, of which each slope has one
            labels = [f"{name}[{slope}]" for slope in problem.names[term.span]]
            scores |= dict(zip(labels, values.T, strict=True))
        elif name in problem.inferred_parameters or name in joint_scales:
            scores[name] = values
    return scores


def _by_ridge(
    problem: Problem, theta: Array, scales: Scales, prior_precision: Array, gradient: Array
) -> GivenScales:
    """Take each draw's a and C from a ridge regression. The three arrays are (S, d).

    The Gaussian approximation at the noise σ₀ has the log likelihood −½·θᵀHθ + hᵀθ. At a draw's σ
    that is multiplied by κ = (σ₀/σ)². With the draw's prior precisions P and the priors' means μ,

        C = (κH + P)⁻¹,    a = C·(κh + Pμ).

    That is exact under Gaussian noise. Otherwise its errors cost the identities only power.
    """
    gaussian = approximate(problem)
    mu = problem.priors.location
    root = inverse(gaussian.L)  # of the posterior's precision, from which its priors are taken out
    H = root.T @ root - np.diag(gaussian.precision)
    h = root.T @ (root @ gaussian.theta) - gaussian.precision * mu

    kappa = np.ones(len(theta))
    noise = problem.family.noise_parameter
    if noise:
        kappa *= (gaussian.scales[noise] / scales[noise]) ** 2

    mean, sd, newton_step = np.empty((3, *theta.shape))
    for s, P in enumerate(prior_precision):
        diagonal_sd = (kappa[s] * np.abs(np.diag(H)) + P) ** -0.5
        if problem.d > _WIDEST:
            mean[s] = gaussian.theta
            sd[s] = diagonal_sd
            newton_step[s] = diagonal_sd**2 * gradient[s]
            continue
        # P spans many powers of ten, so the matrix is inverted with its diagonal scaled to 1.
        scaling = np.outer(diagonal_sd, diagonal_sd)
        C = np.linalg.inv((kappa[s] * H + np.diag(P)) * scaling) * scaling
        mean[s] = (kappa[s] * h + P * mu) @ C
        sd[s] = np.sqrt(np.diag(C))
        newton_step[s] = gradient[s] @ C
    return GivenScales((mean - theta).T, newton_step.T, sd.T)
