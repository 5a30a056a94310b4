"""How what the rows say of a term's levels changes with scales other than the term's own.

The rows act on a level's effect as one observation would, with a working variance 1/H. That is a
sum of parts. For the mean of a series of T negative binomial counts, whose own effects have the sd
τ and are integrated out, it is about

    1/H = 1/(T·μ) + 1/(T·α) + τ²/(1ᵀK1).

The data often know such a sum far better than its parts. The posterior then has a long ridge, as
from "all noise" to "all series", or from "groups that differ" to "series that wander". Along it H
changes manyfold, and so do the effect's mean and sd, which a sampler's coordinates must follow.

Say that a part has the share sⱼ of level j's working variance at the approximation's scales, and
is r times as large at others. Then H is multiplied by

    κⱼ = 1/(1 − Σ sⱼ + Σ sⱼ·r),

where the sums are over the parts that change: a `Dispersion`, and an `InnerTerm`. Under Gaussian
noise, with no inner term, s = 1 and κ = (σ₀/σ)². The shares are measured, so a family need say
nothing. Where the formula is only roughly right, that costs steps and never correctness.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.model.evaluation import Evaluation
from bayes_linear.model.families.base import Family, of_output
from bayes_linear.model.terms.latent import LatentTerm
from bayes_linear.model.terms.precision import Precision

_LARGEST_RATIO = 1e50  # r is kept within this of 1, so that no trial step makes κ infinite or NaN


@dataclass(frozen=True, eq=False)
class Dispersion:
    """The part that is due to one of the family's parameters, ψ. It has r = (ψ/ψ₀)^power.

    Noise that is skewed moves the working observation g/H too, in proportion to its variance. So
    g becomes κ·(g + (r − 1)·drift).
    """

    name: str
    value: float  # ψ₀
    power: int
    shares: Array  # (J,)
    drift: Any = 0.0  # (J,), for levels of one effect

    def ratio(self, psi: Array) -> Array:
        """r, (..., 1), at the parameter's values, (...)."""
        return _bounded((psi / self.value) ** self.power)

    def at_ratio(self, r: float) -> dict[str, float]:
        """The parameter, by name, at the value that has this r."""
        return {self.name: self.value * r ** (1 / self.power)}


@dataclass(frozen=True, eq=False)
class InnerTerm:
    """The part that is due to the effects of a term that is nested within these levels."""

    number: int  # among the problem's latent terms
    variance: float  # its `variance_of_mean` at the approximation's scales
    shares: Array  # (J,)

    def ratio(self, prior: Precision) -> Array:
        """r, (..., 1), under the inner term's prior at some sets of scales, (...)."""
        return _bounded(prior.variance_of_mean / self.variance)


def _bounded(r: Array) -> Array:
    return np.clip(r, 1 / _LARGEST_RATIO, _LARGEST_RATIO)[..., None]


def kappa(parts: Sequence[tuple[Array, Array]]) -> Array:
    """κ, (..., J), from each part's shares, (J,), and its r, (..., 1)."""
    unchanging = np.maximum(1 - sum(shares for shares, _ in parts), 0)
    return 1 / sum((shares * r for shares, r in parts), unchanging)


def variance_power(family: Family, parameter: str) -> int:
    """That which goes as a variance: the square of the noise's sd, and the inverse of any other."""
    return 2 if parameter == family.noise_parameter else -1


def dispersion_of(at: Evaluation, term: LatentTerm) -> Dispersion | None:
    """The parameter that has the greatest share, if there is one. `at` has all the rows."""
    family = at.problem.family
    if term.dense or not at.problem.optimised_parameters:
        return None

    def by_level(at: Evaluation) -> Array:
        of_rows = of_output(family, at.information(), term.output, axes=2)
        return np.bincount(at.rows.latent[term.part].codes, of_rows, term.shape[0])

    information = by_level(at)
    candidates = []
    for name in at.problem.optimised_parameters:
        whole = Dispersion(name, at.scales[name], variance_power(family, name), np.ones(1))
        at_twice = by_level(replace(at, scales={**at.scales, **whole.at_ratio(2)}))
        with np.errstate(all="ignore"):  # At r = 2, 1/κ is 1 + s.
            shares = np.nan_to_num(information / at_twice - 1).clip(0, 1)
        candidates.append(replace(whole, shares=shares))
    return max(candidates, key=lambda candidate: candidate.shares.sum())
