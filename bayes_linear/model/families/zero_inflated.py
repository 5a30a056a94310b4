"""Counts, some of which could only have been 0 (Lambert 1992).

With π = logistic(ζ), and f the base count's probability at the log mean η,

    P(0) = π + (1 − π)·f(0),    P(y) = (1 − π)·f(y) for y > 0.

Let w be the chance that a row is one of those extra zeros, given its y: π/P(0) for a zero, and
otherwise 0. With the count's score s and weight W, and v = (s, −1), the derivatives in (η, ζ) are

    ∇ℓ = ((1 − w)·s, w − π),    −∇²ℓ = diag((1 − w)·W, π(1 − π)) − w(1 − w)·v·vᵀ.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import warn
from bayes_linear.inputs.support import COUNT
from bayes_linear.model.families.base import ResponseSummary
from bayes_linear.model.families.links import LOGIT, expit, softplus
from bayes_linear.model.families.zeros import Zeros, matrix


@dataclass(frozen=True)
class ZeroInflated(Zeros):
    name = "zero_inflated"
    in_pymc = "ZeroInflated"
    support = COUNT
    convex = False
    growth = 1.0

    @property
    def title(self) -> str:
        return f"zero-inflated {self.base.title}"

    @property
    def notes(self) -> dict[str, str]:
        return self._notes(
            "That is for rows that could have had any count. The rows zero are coefficients of "
            "the log odds that a row could only be 0."
        )

    def log_likelihood_in_eta(self, y: Any, eta: Any, **parameters: Any) -> Any:
        """At y = 0 a count has no term without η, so the mixture is still right."""
        return _mixed(y, eta[1], self.base.log_likelihood_in_eta(y, eta[0], **parameters))

    def log_likelihood(self, y: Any, eta: Any, **parameters: Any) -> Any:
        return _mixed(y, eta[1], self.base.log_likelihood(y, eta[0], **parameters))

    def score(self, y: Any, eta: Any, **parameters: Any) -> Any:
        w = self._extra(y, eta, parameters)
        s = self.base.score(y, eta[0], **parameters)
        return np.array([(1 - w) * s, w - expit(eta[1])])

    def curvature(self, y: Any, eta: Any, **parameters: Any) -> Any:
        w = self._extra(y, eta, parameters)
        s, W = self.base.derivatives(y, eta[0], **parameters)
        doubt = w * (1 - w)
        return matrix((1 - w) * W - doubt * s * s, doubt * s, LOGIT.slope(eta[1]) - doubt)

    def derivatives(self, y: Any, eta: Any, **parameters: Any) -> tuple[Any, Any]:
        """The weights are Fisher's: the curvature's average over y, in which only 0 has a w."""
        pi = expit(eta[1])
        w0 = self._extra(0, eta, parameters)
        s0 = self.base.score(0, eta[0], **parameters)
        doubt = pi * (1 - w0)  # the average of w(1 − w)
        in_eta = (1 - pi) * self.base.information(0, eta[0], **parameters) - doubt * s0 * s0
        in_zeta = pi * (w0 - pi)
        weight = matrix(np.maximum(in_eta, 0), doubt * s0, np.maximum(in_zeta, 0))
        return self.score(y, eta, **parameters), weight

    def parameter_score(self, name: str, y: Any, eta: Any, **parameters: Any) -> Any:
        of_count = self.base.parameter_score(name, y, eta[0], **parameters)
        return (1 - self._extra(y, eta, parameters)) * of_count

    def _extra(self, y: Any, eta: Any, parameters: dict[str, Any]) -> Any:
        """w."""
        return (y == 0) * expit(eta[1] - self.base.log_zero(eta[0], **parameters))

    def moments(self, eta: Any, **parameters: Any) -> tuple[Any, Any, Any]:
        mean = self.base.mean(eta)
        return mean, mean, self.base.variance(eta, **parameters) + mean**2

    def draw_other(self, rng: np.random.Generator, eta: Any, **parameters: Any) -> Any:
        return self.base.draw(rng, eta, **parameters)

    def escape(self, y: Array) -> Array:
        return np.array([self.base.escape(y), np.where(y == 0, 1.0, -1.0)])

    def pseudo_sd(self, response: ResponseSummary) -> float:
        return self.base.pseudo_sd(response)

    def start(self, response: ResponseSummary) -> Array:
        """Some of the zeros are the count's, so ζ starts lower than their log odds."""
        return super().start(response) - [0, 1]

    def vet(self, response: ResponseSummary) -> None:
        super().vet(response)
        if np.isclose(response.totals[-1], response.n, rtol=1e-12, atol=0):
            warn("No row is 0, so there are no zeros to inflate. Leave out zero_inflation=.")


def _mixed(y: Any, zeta: Any, count: Any) -> Any:
    """ℓ = log([y = 0]·exp ζ + f(y)) − log(1 + exp ζ), from log f(y), which it overwrites."""
    zero = np.flatnonzero(y == 0)
    count[zero] = zeta[zero] + softplus(count[zero] - zeta[zero])
    return count - softplus(zeta)
