"""Shares between 0 and 1: beta regression (Ferrari and Cribari-Neto 2004), with the logit link.

The mean is μ = logistic(η), and with the precision φ the variance is μ(1 − μ)/(1 + φ). The two
shapes are a = μφ and b = (1 − μ)φ, so da/dη = ab/φ = −db/dη. With the digamma function ψ,

    ℓ = log Γ(φ) − log Γ(a) − log Γ(b) + (a − 1)·log y + (b − 1)·log(1 − y),
    dℓ/dη = (ab/φ)·(logit y − ψ(a) + ψ(b)),
    dℓ/d log φ = φ·ψ(φ) + a·(log y − ψ(a)) + b·(log(1 − y) − ψ(b)).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inputs.support import Fault, Support
from bayes_linear.model.families.base import LARGEST_FACTORIAL, Family, ResponseSummary
from bayes_linear.model.families.links import LARGEST_LOG, LOGIT, exp
from bayes_linear.model.families.log_gamma import digamma, log_gamma
from bayes_linear.model.priors import InverseRootExponential

_OF_TRIALS = 'If it counts successes, write bl.logistic("successes ~ ...", data, trials="n")'


class _Shares(Support):
    def faults(self, y: Array, **known: Array) -> Iterator[Fault]:
        yield y > 1, 'A share is below 1. Divide percentages by 100, as in "I(y / 100) ~ ..."'
        yield y < 0, "A share cannot be negative"
        yield (
            (y == 0) | (y == 1),
            f"A beta response is never 0 or 1. {_OF_TRIALS}. For other shares that reach their "
            "ends there is bl.linear with censored=(0, 1), and for zeros bl.gamma with hurdle=",
        )


@dataclass(frozen=True)
class Beta(Family):
    precision: Any = None  # a number, a prior, or None for the default

    name = "beta"
    title = "beta"
    units = "log odds"
    convex = False
    support = _Shares(positive=True)
    parameter_starts = {"precision": 10.0}
    notes = {"precision": "The larger precision is, the closer the shares lie to their mean."}
    default_priors = {"precision": InverseRootExponential(1)}

    def __str__(self) -> str:
        return "Beta(mean=logistic(mu), precision)"

    def log_likelihood(self, y: Any, eta: Any, precision: Any) -> Any:
        a, b = _shapes(eta, precision)
        constant = special.gammaln(precision) - log_gamma(a) - log_gamma(b)
        return constant + (a - 1) * np.log(y) + (b - 1) * np.log1p(-y)

    def score(self, y: Any, eta: Any, precision: Any) -> Any:
        a, b = _shapes(eta, precision)
        return a * b / precision * (special.logit(y) - digamma(a) + digamma(b))

    def information(self, y: Any, eta: Any, precision: Any) -> Any:
        """Fisher's, (ab/φ)²·(ψ′(a) + ψ′(b)). Hurwitz's ζ(2, x) is ψ′(x)."""
        a, b = _shapes(eta, precision)
        return (a * b / precision) ** 2 * (special.zeta(2, a) + special.zeta(2, b))

    def derivatives(self, y: Any, eta: Any, precision: Any) -> tuple[Any, Any]:
        return self.score(y, eta, precision), self.information(y, eta, precision)

    def curvature(self, y: Any, eta: Any, precision: Any) -> Any:
        """The derivative of log(ab/φ) in η is 1 − 2μ, which is −tanh(η/2)."""
        score, information = self.derivatives(y, eta, precision)
        return information + np.tanh(eta / 2) * score

    def parameter_score(self, name: str, y: Any, eta: Any, precision: Any) -> Any:
        return self.scores(y, eta, precision)[1][name]

    def scores(self, y: Any, eta: Any, precision: Any) -> tuple[Any, dict[str, Any]]:
        """The derivatives in η and in log φ, which share ψ(a) and ψ(b)."""
        a, b = _shapes(eta, precision)
        of_a = np.log(y) - digamma(a)
        of_b = np.log1p(-y) - digamma(b)
        in_eta = a * b / precision * (of_a - of_b)
        in_precision = precision * special.digamma(precision) + a * of_a + b * of_b
        return in_eta, {"precision": in_precision}

    def mean(self, eta: Any, **_: Any) -> Any:
        return LOGIT.probability(eta)

    def mean_slope(self, eta: Any, **_: Any) -> Any:
        return LOGIT.slope(eta)

    def variance(self, eta: Any, precision: Any) -> Any:
        return LOGIT.slope(eta) / (1 + precision)

    def draw(self, rng: np.random.Generator, eta: Any, precision: Any) -> Any:
        """A small shape gives draws that round to 0 or 1. They are kept just inside."""
        return rng.beta(*_shapes(eta, precision)).clip(1e-300, 1 - 2**-53)

    def pymc(self, eta: Any, precision: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        a = precision * pm.math.sigmoid(eta)
        b = precision * pm.math.sigmoid(-eta)
        return pm.Beta, {"alpha": a, "beta": b}

    def pymc_rounds(self, y: Any, eta: Any, precision: Any) -> Any:
        return precision > LARGEST_FACTORIAL

    @property
    def infers_dispersion(self) -> bool:
        return not isinstance(self.precision, float)

    def exact_eta(self, y: Array) -> Array:
        return special.logit(y)

    def totals(self, y: Array, offset: Array) -> list[Array]:
        return [offset]

    def prior_location(self, response: ResponseSummary) -> float:
        """The log odds of the mean share, less the mean offset."""
        return float(special.logit(response.mean) - response.totals[0] / response.n)


def _shapes(eta: Any, precision: Any) -> tuple[Any, Any]:
    """a and b, each with all its digits however near μ is to 0 or 1."""
    odds = exp(np.maximum(eta, -LARGEST_LOG))
    b = precision / (1 + odds)
    return b * odds, b
