"""Counts with the mean μ = exp(η) and the variance μ + μ²/α: Poisson, at a gamma-distributed rate.

With p = μ/(μ + α) and q = 1 − p,

    ℓ = y·log p + α·log q + log Γ(y + α) − log Γ(α) − log y!.

In η that is a binomial likelihood, of y events in y + α trials with the log odds η − log α. So
dℓ/dη = y·q − α·p, and −d²ℓ/dη² = (y + α)·p·q.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.model.families.counts import ADVICE_ON_ZEROS, LARGEST, Counts
from bayes_linear.model.families.links import LOGIT, expit
from bayes_linear.model.priors import InverseRootExponential, ScalePrior

# Where a difference would lose more digits than a short series does.
_LARGE_ALPHA = 1e3  # for two digammas
_SMALL_RATIO = 1e-3  # for log(1 + r) − r
_AS_POISSON = 1e7  # α over the mean, beyond which the distribution function is a Poisson's


@dataclass(frozen=True)
class NegativeBinomial(Counts):
    alpha: Any = None  # a number, a prior, or None for the default

    name = "negative_binomial"
    title = "negative binomial"
    advice = ADVICE_ON_ZEROS
    notes = {"alpha": "The smaller alpha is, the more the counts vary beyond a Poisson model's."}
    default_priors = {"alpha": InverseRootExponential(1)}

    def __str__(self) -> str:
        return "NegativeBinomial(exp(mu), alpha)"

    def log_likelihood(self, y: Any, eta: Any, alpha: Any) -> Any:
        """The three gamma functions make 1/((α + y)·B(α, y + 1)), which keeps its digits."""
        in_eta = self.log_likelihood_in_eta(y, eta, alpha)
        return in_eta - special.betaln(alpha, y + 1) - np.log(alpha + y)

    def log_likelihood_in_eta(self, y: Any, eta: Any, alpha: Any) -> Any:
        """y·log p + α·log q, with one exponential for both."""
        log_odds = eta - np.log(alpha)
        shared = np.log1p(np.exp(-np.abs(log_odds)))
        return -(y + alpha) * shared - np.maximum(alpha * log_odds, -y * log_odds)

    def score(self, y: Any, eta: Any, alpha: Any) -> Any:
        mu = self.mean(eta)
        return (y - mu) / (1 + mu / alpha)

    def derivatives(self, y: Any, eta: Any, alpha: Any) -> tuple[Any, Any]:
        log_odds = eta - np.log(alpha)
        p = expit(log_odds)
        q = expit(-log_odds)
        return y * q - alpha * p, (y + alpha) * p * q

    def information(self, y: Any, eta: Any, alpha: Any) -> Any:
        """Fisher's, α·p, as in lme4."""
        return alpha * expit(eta - np.log(alpha))

    def third_derivative(self, y: Array, eta: Array, reach: Any, alpha: Any) -> Any:
        return (y + alpha) * LOGIT.third_derivative(y, eta - np.log(alpha), reach)

    def parameter_score(self, name: str, y: Any, eta: Any, alpha: Any) -> Any:
        """With the digamma function ψ and r = (y − μ)/(α + μ), dℓ/dα is the sum of

            ψ(y + α) − ψ(α) − log(1 + y/α)    and    log(1 + r) − r.

        Both go to 0 as α grows, and are then taken from their series.
        """
        trials = y + alpha
        exact = special.digamma(trials) - special.digamma(alpha) - np.log1p(y / alpha)
        series = y / (2 * alpha * trials) * (1 + (1 / alpha + 1 / trials) / 6)
        of_gammas = np.where(alpha > _LARGE_ALPHA, series, exact)

        mu = self.mean(eta)
        r = (y - mu) / (alpha + mu)
        exact = np.log(trials / (alpha + mu)) - r
        series = r * r * (r * (1 / 3 - r / 4) - 1 / 2)
        of_mean = np.where(np.abs(r) < _SMALL_RATIO, series, exact)
        return alpha * (of_gammas + of_mean)

    def variance(self, eta: Any, alpha: Any) -> Any:
        mu = self.mean(eta)
        return mu * (1 + mu / alpha)

    def cdf(self, k: Any, mean: Any, alpha: Any) -> Any:
        alpha = np.minimum(alpha, _AS_POISSON * (mean + 1))  # so that q does not round to 1
        return special.betainc(alpha, k + 1, alpha / (alpha + mean))

    def log_zero(self, eta: Any, alpha: Any) -> Any:
        return -alpha * np.log1p(self.mean(eta) / alpha)

    def draw(self, rng: np.random.Generator, eta: Any, alpha: Any) -> Any:
        rate = rng.gamma(alpha, self.mean(eta) / alpha)
        return 1.0 * rng.poisson(np.minimum(rate, LARGEST))

    def draw_positive(self, rng: np.random.Generator, eta: Any, alpha: Any) -> Any:
        """The rate is gamma with the scale μ/α, so the log survival to t is −α·log(1 + t·μ/α).
        Given a first event at t, the rate's shape is α + 1, and t is added to its own rate."""
        scale = np.maximum(self.mean(eta) / alpha, 1e-300)
        t = np.expm1(-self.log_survival_to_first(rng, eta, alpha=alpha) / alpha) / scale
        rate = rng.gamma(alpha + 1, 1 / (1 / scale + t))
        return 1.0 + rng.poisson(np.clip(rate * (1 - t), 0, LARGEST))

    def pymc(self, eta: Any, alpha: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.NegativeBinomial, {"mu": pm.math.exp(eta), "alpha": alpha}

    def refusal(self) -> str | None:
        if not isinstance(self.alpha, ScalePrior) or self.alpha.proper:
            return None
        return (
            "A flat prior on alpha has no posterior, because the likelihood levels off at the "
            "Poisson's as alpha grows. It serves for closed_form(); to sample, use the default."
        )
