"""The regularised horseshoe of Piironen and Vehtari (2017): one joint prior on all slopes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linear.arguments import require_number
from bayes_linear.arrays import Array
from bayes_linear.priors.base import Distribution


@dataclass(frozen=True)
class Horseshoe(Distribution):
    """Shrinks most slopes to nearly zero and leaves the few large ones alone.

    `expected_nonzero` is a guess at how many slopes matter; by default, 5 or half of them,
    whichever is fewer. The prior acts on standardised columns, so units do not matter.
    """

    expected_nonzero: float | None = None

    def __post_init__(self) -> None:
        if self.expected_nonzero is not None:
            guess = require_number("expected_nonzero", self.expected_nonzero, positive=True)
            object.__setattr__(self, "expected_nonzero", guess)

    def __str__(self) -> str:
        return "Horseshoe()" if self.expected_nonzero is None else super().__str__()


@dataclass(frozen=True, eq=False)
class ScaledHorseshoe:
    """A horseshoe with its scales set from the data.

    Slope j is N(0, (τ·λ̃ⱼ / column_sd[j])²), where λ̃ⱼ² = c²λⱼ²/(c² + τ²λⱼ²), λⱼ is half-Cauchy(1),
    τ is half-Cauchy(global_scale·σ) and c² is slab²·InvGamma(2, 2). A logistic model has σ = 1
    here; its customary factor of 2 is part of `global_scale`.
    """

    global_scale: Any
    slab: Any
    column_sd: Any  # (slopes,)

    def sd(self, local: Any, tau: Any, c2: Any, sigma: Any) -> Any:
        """The slopes' prior sds, given λ, τ and c² at unit scale; for arrays and tensors alike."""
        spike = self.global_scale * sigma * tau * local
        return (spike**-2 + 1 / (self.slab**2 * c2)) ** -0.5 / self.column_sd

    def draw(self, rng: np.random.Generator, sigma: Array) -> Array:
        """One vector of slopes for each σ: (S,) to (S, slopes)."""
        one, each = (len(sigma), 1), (len(sigma), len(self.column_sd))
        local, tau = np.abs(rng.standard_cauchy(each)), np.abs(rng.standard_cauchy(one))
        c2 = 1 / rng.gamma(2, 1 / 2, one)
        return rng.standard_normal(each) * self.sd(local, tau, c2, sigma[:, None])
