"""What the draws ought to show, worked out without them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inference.modes.approximation import approximate
from bayes_linear.inference.modes.peaks import peaks, shares
from bayes_linear.inference.modes.posterior import exact_posterior, has_exact_posterior
from bayes_linear.model.likelihood import likelihood_of
from bayes_linear.model.log_posterior import LogPosterior
from bayes_linear.model.problem import Problem, cached_per_problem

PROBABILITIES = (0.1, 0.5, 0.9)
_MOST_K = 0.7
_EVALUATIONS = 3e7  # rows × importance draws to aim for, which take about a second
_FEWEST_DRAWS, _MOST_DRAWS = 500, 40_000
_MOST_ROWS = 2_000_000


class Unavailable(InputError):
    """There is no reference for this model. The message says why."""


class NotGaussian(Unavailable):
    """Importance sampling cannot be trusted."""


@dataclass(frozen=True, eq=False)
class Reference:
    """Arrays with a column for each parameter, in the order of `Draws.parameters`.

    `quantiles` has a row for each of `PROBABILITIES`. The errors are the reference's own Monte
    Carlo errors: of the mean, and of the probability below each quantile.
    """

    name: str
    mean: Array
    sd: Array
    quantiles: Array
    mean_error: Array | float = 0.0
    probability_error: Array | float = 0.0


def has_reference(problem: Problem) -> bool:
    """Whether `approximate` gives the whole posterior's shape."""
    return not (problem.wide or problem.joint)


@cached_per_problem
def reference(problem: Problem) -> Reference:
    return _exact(problem) if has_exact_posterior(problem) else _importance(problem)


def exact_mixture(problem: Problem) -> tuple[Array, Array, Array]:
    """β's exact marginals as a mixture of normals over σ: weights (K,), means and sds (K, d)."""
    posterior = exact_posterior(problem)
    sigma, mass = (part[::8] for part in posterior.grid[:2])
    spectrum = posterior.spectrum
    B = problem.centring.to_beta(spectrum.B.T)
    mean, sd = spectrum.conditional(sigma[:, None])
    return (
        mass / mass.sum(),
        problem.centring.to_beta(spectrum.base) + mean @ B,
        np.sqrt(sd**2 @ B**2),
    )


def _exact(problem: Problem) -> Reference:
    mean, sd, middle = of_mixture(*exact_mixture(problem))
    if problem.inferred_parameters:
        posterior = exact_posterior(problem)
        sigma, mass, _ = posterior.grid
        mean = np.append(mean, mass @ sigma)
        sd = np.append(sd, np.sqrt(mass @ (sigma - mean[-1]) ** 2))
        middle = np.hstack([middle, posterior.sigma_quantile(np.array(PROBABILITIES)[:, None])])
    return Reference("the exact posterior", mean, sd, middle)


def of_mixture(weights: Array, means: Array, sds: Array) -> tuple[Array, Array, Array]:
    """The mean, the sd and the quantiles of each column's mixture of normals."""
    from scipy.optimize.elementwise import find_root

    mean = weights @ means
    sd = np.sqrt(weights @ (sds**2 + (means - mean) ** 2))
    # A mixture's quantile lies between its components' quantiles.
    p = np.array(PROBABILITIES)[:, None]
    each = means + sds * special.ndtri(p)[:, None]
    bracket = each.min(axis=1) - 1e-3 * sd, each.max(axis=1) + 1e-3 * sd

    def gap(x: Array, j: Any, p: Array) -> Array:
        return special.ndtr((x[..., None] - means.T[j]) / sds.T[j]) @ weights - p

    columns = np.arange(len(mean))
    return mean, sd, find_root(gap, bracket, args=(columns, p), tolerances={"fatol": 1e-7}).x


def _importance(problem: Problem) -> Reference:
    """Pareto-smoothed importance sampling from a Student-t at the mode.

    It shares no proposal with a sampler, since a fault in one would then bias both alike.
    """
    count = likelihood_of(problem).size
    size = int(np.clip(_EVALUATIONS / count, _FEWEST_DRAWS, _MOST_DRAWS))
    if count > _MOST_ROWS:
        raise Unavailable(f"importance sampling would take too long on {count:,} rows")
    if (
        problem.family.noise_parameter in problem.inferred_parameters
        and problem.moments.count <= problem.d
    ):
        raise NotGaussian("the terms can fit every row, and importance sampling misses that funnel")
    if (found := peaks(problem)) and shares(found).max() < 0.998:
        raise NotGaussian("the posterior has several modes, and importance sampling sees one")
    at, rng = approximate(problem), np.random.default_rng(0)
    d, inferred = problem.d, problem.inferred_parameters
    width, logs = d + len(inferred), np.log([at.scales[name] for name in inferred])

    def evaluate(z: Array) -> tuple[Array, Array]:
        """The parameters, and the log posterior, at whitened points."""
        moved = np.clip(z[:, d:] * [at.spreads[name] for name in inferred], -40, 40)
        theta, scales = LogPosterior(problem).unpack(
            np.hstack([at.theta_at(z[:, :d]), logs + moved])
        )
        values = np.column_stack([problem.centring.to_beta(theta), *(scales[k] for k in inferred)])
        return values, LogPosterior(problem).value(theta, scales)

    # Tails as heavy as a few degrees of freedom would waste most draws in many dimensions.
    plenty = size >= 200 * width
    freedom = max(5, width if plenty else 10 * width)
    mean, root = np.zeros(width), np.eye(width)
    # Where draws are cheap, pilot rounds move the proposal onto the posterior's own moments.
    for last in [False] * (4 if plenty else 0) + [True]:
        t = rng.standard_normal((size if last else size // 8, width))
        t /= np.sqrt(rng.chisquare(freedom, (len(t), 1)) / freedom)
        z = mean + t @ root.T
        values, log_density = evaluate(z)
        proposal = -(freedom + width) / 2 * np.log1p((t * t).sum(axis=1) / freedom)
        weights, k = _smoothed(log_density - proposal)
        if not last:
            trust = 1 / (1 + 2 * width * (weights @ weights))
            mean = mean + trust * (weights @ z - mean)
            covariance = ((z - mean).T * weights) @ (z - mean)
            root = np.linalg.cholesky(trust * covariance + (1 - trust) * root @ root.T)
    if not k < _MOST_K or weights @ weights > 1 / 100:
        raise NotGaussian(
            "the posterior is too far from Gaussian for importance sampling "
            f"(Pareto k = {k:.2f}, {1 / (weights @ weights):.0f} effective draws)"
        )
    return _weighted_summary(values, weights)


def _smoothed(log_ratio: Array) -> tuple[Array, float]:
    from arviz_stats.base import array_stats

    # ArviZ's routine is written for leave-one-out, and takes minus the log ratio.
    log_weights, possible = log_ratio.copy(), np.isfinite(log_ratio)
    if possible.sum() < 100:
        raise Unavailable("importance sampling finds too few points within the bounds")
    with np.errstate(all="ignore"):
        log_weights[possible], k = array_stats.psislw(log_ratio.max() - log_ratio[possible])
    return special.softmax(log_weights), float(k)


def _weighted_summary(values: Array, weights: Array) -> Reference:
    mean = weights @ values
    squares = (values - mean) ** 2
    quantiles = np.quantile(values, PROBABILITIES, axis=0, weights=weights, method="inverted_cdf")
    misses = (values <= quantiles[:, None]) - np.array(PROBABILITIES)[:, None, None]
    return Reference(
        "importance sampling",
        mean,
        np.sqrt(weights @ squares),
        quantiles,
        mean_error=np.sqrt(weights**2 @ squares),
        probability_error=np.sqrt(weights**2 @ misses**2),
    )
