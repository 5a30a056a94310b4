"""Two likelihoods that the package has never seen, written as a user would write them."""

from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import pymc as pm
from scipy import special, stats

import bayes_linear as bl
from bayes_linear.model.families.base import Family
from bayes_linear.model.families.outputs import Output


@dataclass(frozen=True)
class Gamma(Family):
    """Positive responses with mean exp(η)."""

    shape: Any

    default_priors = MappingProxyType({"shape": bl.Exponential(1)})

    def log_likelihood(self, y, eta, shape):
        scaled = np.log(shape * y) - eta
        return shape * scaled - np.exp(scaled) - special.gammaln(shape) - np.log(y)

    def derivatives(self, y, eta, shape):
        return shape * (y * np.exp(-eta) - 1), shape * y * np.exp(-eta)

    def mean(self, eta, shape):
        return np.exp(eta)

    mean_slope = mean

    def variance(self, eta, shape):
        return np.exp(2 * eta) / shape

    def draw(self, rng, eta, shape):
        return rng.gamma(shape, np.exp(eta) / shape)

    def pymc(self, eta, shape):
        return pm.Gamma, {"alpha": shape, "beta": shape * pm.math.exp(-eta)}


@dataclass(frozen=True)
class Spread(Family):
    """Normal, with one output for the mean and one for the logarithm of the sd."""

    outputs = Output(), Output("spread: ", "spread", intercept=False, auxiliary=True)

    def log_likelihood(self, y, eta):
        return stats.norm.logpdf(y, eta[0], np.exp(eta[1]))

    def derivatives(self, y, eta):
        e, precision = y - eta[0], np.exp(-2 * eta[1])
        score = np.array([e * precision, e**2 * precision - 1])
        return score, np.array([[precision, 0 * e], [0 * e, 0 * e + 2]])

    def mean(self, eta):
        return eta[0]

    def mean_slope(self, eta):
        return np.array([np.ones_like(eta[0]), np.zeros_like(eta[1])])

    def variance(self, eta):
        return np.exp(2 * eta[1])

    def draw(self, rng, eta):
        return rng.normal(eta[0], np.exp(eta[1]))

    def pymc(self, eta):
        return pm.Normal, {"mu": eta[0], "sigma": pm.math.exp(eta[1])}
