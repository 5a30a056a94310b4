"""What the draws ought to show, worked out without them; and the case in which that is exact.

Under Gaussian noise with sd σ and normal priors, the coefficients β given σ are exactly normal.
So the posterior of each is a mixture of normals over a grid of values σₖ, with the weights wₖ:

    p(βⱼ | y) = Σₖ wₖ · N(βⱼ | mₖⱼ, sₖⱼ²).

Its mean, sd and quantiles follow with no Monte Carlo error.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inference.conjugate.regression import exact_posterior
from bayes_linear.model.problem import Problem, cached_per_problem

# Of the quantiles that are compared. Those further out have few draws beyond them.
PROBABILITIES = (0.1, 0.5, 0.9)
# The grid of σ is fine enough for σ's own quantiles. A mixture changes smoothly with σ, so it
# takes one node in so many, which saves time in proportion.
_THINNING = 8
# How closely a quantile is found, as a probability. The draws' own error in one is 1e-3 or so.
_PROBABILITY_TOLERANCE = 1e-7
# In sds, by how much a bracket is widened, so that it has a width even for a single normal.
_BRACKET_MARGIN = 1e-3


class Marginals(NamedTuple):
    """Of P parameters: the mean (P,), the sd (P,), and the quantiles at `PROBABILITIES`, (3, P)."""

    mean: Array
    sd: Array
    quantiles: Array


@dataclass(frozen=True, eq=False)
class Reference:
    """The marginals of all parameters, in the order of `Draws.parameters`, and their source's name.

    The errors are the reference's own Monte Carlo errors: of each mean, (P,), and of the
    probability below each quantile, (3, P).
    """

    name: str
    mean: Array
    sd: Array
    quantiles: Array
    mean_error: Array | float = 0.0
    probability_error: Array | float = 0.0


def joined(name: str, parts: Sequence[Marginals]) -> Reference:
    """A reference with no error of its own, for the parameters of one part after another."""
    return Reference(
        name,
        np.hstack([part.mean for part in parts]),
        np.hstack([part.sd for part in parts]),
        np.hstack([part.quantiles for part in parts]),
    )


@cached_per_problem
def exact_reference(problem: Problem) -> Reference:
    parts = [of_mixture(*exact_mixture(problem))]
    if problem.inferred_parameters:
        parts.append(_of_sigma(problem))
    return joined("the exact posterior", parts)


def exact_mixture(problem: Problem) -> tuple[Array, Array, Array]:
    """The weights w, (K,), and the means m and sds s, (K, d), of the formula above."""
    posterior = exact_posterior(problem)
    sigma, mass, _ = posterior.grid
    sigma, mass = sigma[::_THINNING], mass[::_THINNING]
    # Given σ, β = base + c·B, where the elements of c are independent normals.
    spectrum = posterior.spectrum
    base = problem.centring.to_beta(spectrum.base)
    B = problem.centring.to_beta(spectrum.B.T)
    mean_of_c, sd_of_c = spectrum.conditional(sigma[:, None])
    return mass / mass.sum(), base + mean_of_c @ B, np.sqrt(sd_of_c**2 @ B**2)


def _of_sigma(problem: Problem) -> Marginals:
    posterior = exact_posterior(problem)
    sigma, mass, _ = posterior.grid
    mean = mass @ sigma
    sd = np.sqrt(mass @ (sigma - mean) ** 2)
    quantiles = posterior.sigma_quantile(np.array(PROBABILITIES)[:, None])
    return Marginals(np.array([mean]), np.array([sd]), quantiles)


def of_mixture(weights: Array, means: Array, sds: Array) -> Marginals:
    """Of P mixtures of K normals, whose `weights` are (K,), and `means` and `sds` (K, P).

    The quantile at p is the root of Σₖ wₖ·Φ((x − mₖ)/sₖ) − p, where Φ is the normal distribution
    function. It lies between the least and the greatest of the normals' own quantiles.
    """
    from scipy.optimize.elementwise import find_root

    mean = weights @ means
    sd = np.sqrt(weights @ (sds**2 + (means - mean) ** 2))

    p = np.array(PROBABILITIES)[:, None]
    of_components = means + sds * special.ndtri(p)[:, None]  # (3, K, P)
    lowest = of_components.min(axis=1) - _BRACKET_MARGIN * sd
    highest = of_components.max(axis=1) + _BRACKET_MARGIN * sd

    def excess(x: Array, column: Any, p: Array) -> Array:
        return special.ndtr((x[..., None] - means.T[column]) / sds.T[column]) @ weights - p

    roots = find_root(
        excess,
        (lowest, highest),
        args=(np.arange(len(mean)), p),
        tolerances={"fatol": _PROBABILITY_TOLERANCE},
    )
    return Marginals(mean, sd, roots.x)
