"""Events and counts whose η is the mean μ itself, as a nonlinear curve gives it.

With m trials, which is 1 for a count, and the variance V = μ(1 − μ) or μ of one observation,

    dℓ/dμ = (y − m·μ)/V,    and Fisher's information is m/V.

A μ below 0, or a probability above 1, has the likelihood 0. A μ of exactly 0 or 1, as at a dose of
0, makes one response certain and all others impossible.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.inputs.support import Support
from bayes_linear.model.families.base import Family
from bayes_linear.model.families.counts import Counts
from bayes_linear.model.families.links import LARGEST_LOG

# A variance below this counts as 0. Its inverse can still be squared without overflow.
_LEAST_VARIANCE = 1e-150


@dataclass(frozen=True)
class IdentityLink(Family):
    linked: Family  # the same distribution under its logit or log link

    name = "identity_link"

    def __str__(self) -> str:
        if self.support.counts:
            return "Poisson(mu)"
        return "Binomial(trials, p=mu)" if self.support.counted_by else "Bernoulli(p=mu)"

    @property
    def support(self) -> Support:
        return self.linked.support

    def log_likelihood(self, y: Any, eta: Any, **trials: Any) -> Any:
        if self.support.counts:
            constant = -special.gammaln(y + 1)
        else:
            m = trials.get("trials", 1.0)
            constant = -special.betaln(y + 1, m - y + 1) - np.log1p(m)
        return self.log_likelihood_in_eta(y, eta, **trials) + constant

    def log_likelihood_in_eta(self, y: Any, eta: Any, trials: Any = 1.0) -> Any:
        mu = self.mean(eta)
        rest = -mu if self.support.counts else special.xlog1py(trials - y, -mu)
        return special.xlogy(y, mu) + rest

    def derivatives(self, y: Any, eta: Any, trials: Any = 1.0) -> tuple[Any, Any]:
        variance = self.variance(eta)
        inverse = np.where(variance > _LEAST_VARIANCE, 1 / variance, 0.0)
        return (y - trials * eta) * inverse, trials * inverse

    def mean(self, eta: Any, **_: Any) -> Any:
        """NaN where it is out of range."""
        most = np.inf if self.support.counts else 1.0
        return np.where((eta >= 0) & (eta <= most), eta, np.nan)

    def mean_slope(self, eta: Any, **_: Any) -> Any:
        return np.where(np.isnan(self.mean(eta)), np.nan, 1.0)

    def variance(self, eta: Any, **_: Any) -> Any:
        mu = self.mean(eta)
        return mu if self.support.counts else mu * (1 - mu)

    def draw(self, rng: np.random.Generator, eta: Any, **trials: Any) -> Any:
        drawn = self.linked.draw(rng, self._link(eta), **trials)
        return np.where(np.isnan(self.mean(eta)), np.nan, drawn)

    def quantiles(self, p: list[float], eta: Array) -> Array:
        assert isinstance(self.linked, Counts)  # a probability's interval is not of a response
        quantiles = self.linked.quantiles(p, self._link(eta))
        return np.where(np.isnan(self.mean(eta)).any(axis=1), np.nan, quantiles)

    def pymc(self, eta: Any, **trials: Any) -> tuple[Any, dict[str, Any]]:
        """PyMC's gradient is NaN at a mean of exactly 0 or 1, so those move to the next float."""
        import pymc as pm
        import pytensor.tensor as pt

        mu = pt.where(pt.eq(eta, 0), np.finfo(float).tiny, eta)
        if self.support.counts:
            return pm.Poisson, {"mu": mu}
        p = pt.where(pt.eq(mu, 1), np.nextafter(1.0, 0.0), mu)
        if not trials:
            return pm.Bernoulli, {"p": p}
        return pm.Binomial, {"n": pt.cast(trials["trials"], "int64"), "p": p}

    def _link(self, eta: Any) -> Any:
        """The `linked` family's η. It is finite, and 0 where there is no mean."""
        link = np.log if self.support.counts else special.logit
        return np.nan_to_num(link(self.mean(eta)).clip(-LARGEST_LOG, LARGEST_LOG))
