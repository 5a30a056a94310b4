"""The distributions of ε in censored models, where y or log y is η + σ·ε.

Let ε have the density f and the survival function S(z) = P(ε > z). A row at z has ℓ = log f(z) if
it was seen there (d = 1), and ℓ = log S(z) if it is only known to be beyond (d = 0).

A row that is known to lie between z₁ and z₂ is one that is beyond z₁, and then fails to pass z₂:

    ℓ = log S(z₁) + log(1 − exp(−V)),    V = log S(z₁) − log S(z₂).

Brackets of a linear model and intervals of time share that second term.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.model.families.links import LINKS, exp, expit, softplus


def log_chance_within(V: Any) -> Any:
    """log(1 − exp(−V)), for V above 0."""
    return np.log(-np.expm1(-V))


def slopes_of_chance_within(V: Any) -> tuple[Any, Any]:
    """Its first two derivatives."""
    odds_against = np.exp(-V) / -np.expm1(-V)
    return odds_against, -odds_against * (1 + odds_against)


class Tail(ABC):
    @abstractmethod
    def log_likelihood(self, d: Any, z: Any) -> Any: ...

    @abstractmethod
    def derivatives(self, d: Any, z: Any) -> tuple[Any, Any]:
        """ℓ′ and −ℓ″."""

    @abstractmethod
    def at_cumulative_hazard(self, H: Any) -> Any:
        """The z at which −log S is H."""

    @abstractmethod
    def generating(self, t: Any) -> Any:
        """The expectation of exp(t·ε), for t above 0."""

    @abstractmethod
    def log_tilted_tail(self, t: Any, z: Any) -> Any:
        """The logarithm of the share of that expectation that comes from ε > z."""

    @abstractmethod
    def pymc_time(self, eta: Any, sigma: Any) -> Any:
        """PyMC's distribution of exp(η + σ·ε)."""


class GumbelTail(Tail):
    """Gumbel's distribution of a minimum: S = exp(−exp z), and f = S·exp z."""

    def log_likelihood(self, d: Any, z: Any) -> Any:
        return d * z - exp(z)

    def derivatives(self, d: Any, z: Any) -> tuple[Any, Any]:
        hazard = exp(z)
        return d - hazard, hazard

    def at_cumulative_hazard(self, H: Any) -> Any:
        return np.log(H)

    def generating(self, t: Any) -> Any:
        return special.gamma(1 + t)

    def log_tilted_tail(self, t: Any, z: Any) -> Any:
        return np.log(special.gammaincc(1 + t, exp(z)))

    def pymc_time(self, eta: Any, sigma: Any) -> Any:
        import pymc as pm

        return pm.Weibull.dist(1 / sigma, pm.math.exp(eta))


class NormalTail(Tail):
    """S = Φ(−z), so a censored row is a probit model's row with no event."""

    def log_likelihood(self, d: Any, z: Any) -> Any:
        log_f = np.asarray(-(z * z + math.log(2 * math.pi)) / 2)
        # Φ is dear, so it is worked out for the censored rows alone.
        return special.log_ndtr(-z, out=log_f, where=np.equal(d, 0))

    def derivatives(self, d: Any, z: Any) -> tuple[Any, Any]:
        score, weight = LINKS["probit"].derivatives(0, z)
        return np.where(d, -z, score), np.where(d, 1.0, weight)

    def at_cumulative_hazard(self, H: Any) -> Any:
        return -special.ndtri_exp(-H)

    def generating(self, t: Any) -> Any:
        return exp(t * t / 2)

    def log_tilted_tail(self, t: Any, z: Any) -> Any:
        return special.log_ndtr(t - z)

    def pymc_time(self, eta: Any, sigma: Any) -> Any:
        import pymc as pm

        return pm.LogNormal.dist(eta, sigma)


class LogisticTail(Tail):
    """S = 1/(1 + exp z), and f = S²·exp z."""

    def log_likelihood(self, d: Any, z: Any) -> Any:
        return d * z - (1 + d) * softplus(z)

    def derivatives(self, d: Any, z: Any) -> tuple[Any, Any]:
        below = expit(z)
        above = expit(-z)
        return d * above - below, (1 + d) * below * above

    def at_cumulative_hazard(self, H: Any) -> Any:
        return H + np.log(-np.expm1(-H))

    def generating(self, t: Any) -> Any:
        return np.where(t < 1, 1 / np.sinc(t), np.inf)

    def log_tilted_tail(self, t: Any, z: Any) -> Any:
        return np.where(t < 1, np.log(special.betainc(np.abs(1 - t), 1 + t, expit(-z))), 0)

    def pymc_time(self, eta: Any, sigma: Any) -> Any:
        import pymc as pm

        return pm.math.exp(pm.Logistic.dist(eta, sigma))
