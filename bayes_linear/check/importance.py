"""A reference for the draws by Pareto-smoothed importance sampling.

The method is that of Vehtari, Simpson, Gelman, Yao and Gabry (2024). Points zₛ are drawn from a
proposal q, and weighted by the posterior p:

    wₛ ∝ p(zₛ | y) / q(zₛ),    Σ wₛ = 1,    E[f] ≈ f̄ = Σ wₛ·f(zₛ),    error² = Σ wₛ²·(f(zₛ) − f̄)².

The largest weights are replaced by those of a Pareto distribution that is fitted to them. Its shape
k says whether the result can be trusted, as does the effective sample size, ESS = 1/Σ wₛ².

z has the coefficients and the logarithms of the inferred scales, whitened by the Gaussian at the
mode, and q is a Student-t in z. No sampler uses that proposal, so a fault in a sampler's own cannot
bias both alike. Nor is there a chain that could fail to mix.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.check.comparisons import Unavailable
from bayes_linear.check.references import PROBABILITIES, Reference
from bayes_linear.inference.importance import pareto_smoothed
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.multistart import mode_shares
from bayes_linear.inference.multimodality import separate_modes
from bayes_linear.model.likelihood import likelihood_of
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem, cached_per_problem

# The paper's limit on k, beyond which the estimate converges too slowly to be of use.
_MOST_K = 0.7
# A rule of thumb for when the formula for the error can itself be trusted.
_LEAST_ESS = 100
# The other modes may hold 0.2% of the mass. That is less than 4,000 draws can tell in a quantile.
_LEAST_SHARE_OF_MODE = 0.998

# The budget, in rows × points, which take about a second.
_EVALUATIONS = 3e7
# Whatever they cost, there are enough points to reach the least ESS from a fair proposal.
_FEWEST_POINTS = 500
# With ten times a default fit's draws, the reference's error adds little to theirs.
_MOST_POINTS = 40_000
# Beyond this even the fewest points cost over thirty times the budget.
_MOST_ROWS = 2_000_000

# The next four are rules of thumb. They change the reference's error, and never what it estimates.
# With so many points for each dimension, pilot rounds can learn the posterior's covariance.
_PLENTY_FOR_EACH_DIMENSION = 200
_PILOT_ROUNDS = 4
_PILOT_DIVISOR = 8  # a pilot round has an eighth of the last round's points
_LEAST_DEGREES_OF_FREEDOM = 5

# How far the logarithm of a scale may be from its mode, which keeps its powers finite.
_FURTHEST_LOG = 40


class NotGaussian(Unavailable):
    """The posterior has a shape on which importance sampling cannot be trusted."""


@dataclass(frozen=True, eq=False)
class _Proposal:
    """z = mean + root·t, where t is a standard multivariate Student-t with `nu` degrees."""

    nu: float
    mean: Array
    root: Array

    def draw(self, rng: np.random.Generator, size: int) -> tuple[Array, Array]:
        """Points, (size, dimensions), and log q at each, up to a constant."""
        dimensions = len(self.mean)
        t = rng.standard_normal((size, dimensions))
        t /= np.sqrt(rng.chisquare(self.nu, (size, 1)) / self.nu)
        log_q = -(self.nu + dimensions) / 2 * np.log1p((t * t).sum(axis=1) / self.nu)
        return self.mean + t @ self.root.T, log_q


class _Sample(NamedTuple):
    z: Array  # (S, dimensions)
    parameters: Array  # the same points as they are reported: β, and then the scales
    weights: Array  # (S,)
    k: float

    @property
    def ess(self) -> float:
        return 1 / float(self.weights @ self.weights)


@cached_per_problem
def by_importance_sampling(problem: Problem) -> Reference:
    rows = likelihood_of(problem).size
    if rows > _MOST_ROWS:
        raise Unavailable(f"importance sampling would take too long on {rows:,} rows")
    _require_one_round_mode(problem)

    size = int(np.clip(_EVALUATIONS / rows, _FEWEST_POINTS, _MOST_POINTS))
    dimensions = problem.d + len(problem.inferred_parameters)
    plenty = size >= _PLENTY_FOR_EACH_DIMENSION * dimensions
    # Heavy tails keep the weights bounded, but in many dimensions they waste most points. So the
    # degrees of freedom grow with the dimensions, and ten times as fast where points are scarce.
    nu = max(_LEAST_DEGREES_OF_FREEDOM, dimensions if plenty else 10 * dimensions)
    proposal = _Proposal(nu, np.zeros(dimensions), np.eye(dimensions))

    rng = np.random.default_rng(0)
    if plenty:
        for _ in range(_PILOT_ROUNDS):
            pilot = _sample(problem, proposal, rng, size // _PILOT_DIVISOR)
            proposal = _adapted(proposal, pilot)
    sample = _sample(problem, proposal, rng, size)
    if not sample.k < _MOST_K or sample.ess < _LEAST_ESS:
        raise NotGaussian(
            "the posterior is too far from Gaussian for importance sampling "
            f"(Pareto k = {sample.k:.2f}, {sample.ess:.0f} effective draws)"
        )
    return _summary(sample.parameters, sample.weights)


def _require_one_round_mode(problem: Problem) -> None:
    """Neither k nor the ESS can tell of mass that the proposal never reaches."""
    noise_is_inferred = problem.family.noise_parameter in problem.inferred_parameters
    if noise_is_inferred and problem.moments.count <= problem.d:
        raise NotGaussian("the terms can fit every row, and importance sampling misses that funnel")
    modes = separate_modes(problem)
    if modes and mode_shares(modes).max() < _LEAST_SHARE_OF_MODE:
        raise NotGaussian("the posterior has several modes, and importance sampling sees one")


def _sample(problem: Problem, proposal: _Proposal, rng: np.random.Generator, size: int) -> _Sample:
    z, log_q = proposal.draw(rng, size)
    parameters, log_p = _posterior_at(problem, z)
    weights, k = _smoothed(log_p - log_q)
    return _Sample(z, parameters, weights, k)


def _posterior_at(problem: Problem, z: Array) -> tuple[Array, Array]:
    """The parameters as they are reported, (S, dimensions), and the log posterior, (S,)."""
    gaussian = approximate(problem)
    names = problem.inferred_parameters
    centres = np.log([gaussian.scales[name] for name in names])
    spreads = [gaussian.spreads[name] for name in names]
    log_scales = centres + np.clip(z[:, problem.d :] * spreads, -_FURTHEST_LOG, _FURTHEST_LOG)

    posterior = LogPosterior(problem)
    theta, scales = posterior.unpack(np.hstack([gaussian.theta_at(z[:, : problem.d]), log_scales]))
    beta = problem.centring.to_beta(theta)
    parameters = np.column_stack([beta, *(scales[name] for name in names)])
    return parameters, posterior.value(theta, scales)


def _smoothed(log_ratios: Array) -> tuple[Array, float]:
    """The weights and k, from log(p/q). A point outside the priors' bounds keeps the weight 0."""
    inside = np.isfinite(log_ratios)
    if inside.sum() < _LEAST_ESS:
        raise Unavailable("importance sampling finds too few points within the bounds")
    log_weights = log_ratios.copy()
    log_weights[inside], k = pareto_smoothed(log_ratios[inside])
    return special.softmax(log_weights), float(k)


def _adapted(proposal: _Proposal, pilot: _Sample) -> _Proposal:
    """The proposal, moved towards the pilot's weighted mean and covariance.

    The old one counts as two points for each dimension, which keeps the covariance of full rank
    when a few points have all the weight.
    """
    share = pilot.ess / (pilot.ess + 2 * len(proposal.mean))
    mean = proposal.mean + share * (pilot.weights @ pilot.z - proposal.mean)
    deviations = pilot.z - mean
    of_pilot = (deviations.T * pilot.weights) @ deviations
    covariance = share * of_pilot + (1 - share) * proposal.root @ proposal.root.T
    return replace(proposal, mean=mean, root=np.linalg.cholesky(covariance))


def _summary(values: Array, weights: Array) -> Reference:
    """The formulas above, where f is a parameter, or whether it lies below its quantile."""
    mean = weights @ values
    squares = (values - mean) ** 2
    quantiles = np.quantile(values, PROBABILITIES, axis=0, weights=weights, method="inverted_cdf")
    below = values <= quantiles[:, None]  # (3, S, parameters)
    misses = below - np.array(PROBABILITIES)[:, None, None]
    return Reference(
        "importance sampling",
        mean,
        np.sqrt(weights @ squares),
        quantiles,
        mean_error=np.sqrt(weights**2 @ squares),
        probability_error=np.sqrt(weights**2 @ misses**2),
    )
