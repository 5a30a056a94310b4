"""Counts with mean μ and variance μ + μ²/α."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.model.families.counts import LARGEST, ZEROS, Counts
from bayes_linear.model.families.links import LINKS, expit
from bayes_linear.model.priors import InverseRootExponential, ScalePrior

_LARGE = 1e3  # an α from which differences of gamma functions are taken from Stirling's series


@dataclass(frozen=True)
class NegativeBinomial(Counts):
    """In η it is a binomial likelihood, of y events in y + α trials with log odds η − log α."""

    alpha: Any = None  # a number, a prior, or None for the default

    name = "negative_binomial"
    title = "negative binomial"
    advice = ZEROS
    notes = {"alpha": "The smaller alpha is, the more the counts vary beyond a Poisson model's."}
    default_priors = {"alpha": InverseRootExponential(1)}

    def __str__(self) -> str:
        return "NegativeBinomial(exp(mu), alpha)"

    def refusal(self) -> str | None:
        if not isinstance(self.alpha, ScalePrior) or self.alpha.proper:
            return None
        return (
            "A flat prior on alpha has no posterior, because the likelihood levels off at the "
            "Poisson's as alpha grows. It serves for closed_form(); to sample, use the default."
        )

    def log_likelihood_in_eta(self, y: Any, eta: Any, alpha: Any) -> Any:
        odds = eta - np.log(alpha)
        return -(y + alpha) * np.log1p(np.exp(-np.abs(odds))) - np.maximum(alpha * odds, -y * odds)

    def log_likelihood(self, y: Any, eta: Any, alpha: Any) -> Any:
        return (
            self.log_likelihood_in_eta(y, eta, alpha)
            - special.betaln(alpha, y + 1)
            - np.log(alpha + y)
        )

    def score(self, y: Any, eta: Any, alpha: Any) -> Any:
        return (y - (mean := self.mean(eta))) / (1 + mean / alpha)

    def derivatives(self, y: Any, eta: Any, alpha: Any) -> tuple[Any, Any]:
        p, q = expit(odds := eta - np.log(alpha)), expit(-odds)
        return y * q - alpha * p, (y + alpha) * p * q

    def information(self, y: Any, eta: Any, alpha: Any) -> Any:
        """Fisher's, as in lme4."""
        return alpha * expit(eta - np.log(alpha))

    def third_derivative(self, y: Array, eta: Array, reach: Any, alpha: Any) -> Any:
        return (y + alpha) * LINKS["logit"].third_derivative(y, eta - np.log(alpha), reach)

    def parameter_score(self, name: str, y: Any, eta: Any, alpha: Any) -> Any:
        """Written so that nothing large cancels as α grows and the score goes to 0."""
        total, mean = y + alpha, self.mean(eta)
        series = y / (2 * alpha * total) * (1 + (1 / alpha + 1 / total) / 6)
        plain = special.digamma(total) - special.digamma(alpha) - np.log1p(y / alpha)
        r = (y - mean) / (alpha + mean)
        small = r * r * (r * (1 / 3 - r / 4) - 1 / 2)
        rest = np.where(np.abs(r) < 1e-3, small, np.log(total / (alpha + mean)) - r)
        return alpha * (np.where(alpha > _LARGE, series, plain) + rest)

    def variance(self, eta: Any, alpha: Any) -> Any:
        return (mean := self.mean(eta)) * (1 + mean / alpha)

    def cdf(self, k: Any, mean: Any, alpha: Any) -> Any:
        alpha = np.minimum(alpha, 1e7 * (mean + 1))  # as good as Poisson, and no digits are lost
        return special.betainc(alpha, k + 1, alpha / (alpha + mean))

    def log_zero(self, eta: Any, alpha: Any) -> Any:
        return -alpha * np.log1p(self.mean(eta) / alpha)

    def draw_positive(self, rng: np.random.Generator, eta: Any, alpha: Any) -> Any:
        odds = np.maximum(self.mean(eta) / alpha, 1e-300)
        first = np.expm1(-self.log_until_first(rng, eta, alpha=alpha) / alpha) / odds
        rate = rng.gamma(alpha + 1, 1 / (1 / odds + first))
        return 1.0 + rng.poisson(np.clip(rate * (1 - first), 0, LARGEST))

    def draw(self, rng: np.random.Generator, eta: Any, alpha: Any) -> Any:
        rate = rng.gamma(alpha, self.mean(eta) / alpha)
        return 1.0 * rng.poisson(np.minimum(rate, LARGEST))

    def pymc(self, eta: Any, alpha: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.NegativeBinomial, {"mu": pm.math.exp(eta), "alpha": alpha}
