"""Priors: small frozen values that hold a distribution's NumPy and PyMC forms side by side."""

from bayes_linear.model.priors.base import Distribution, Prior, ScalePrior
from bayes_linear.model.priors.coefficients import Flat, Laplace, Normal, StudentT
from bayes_linear.model.priors.horseshoe import Horseshoe
from bayes_linear.model.priors.independent import IndependentPriors
from bayes_linear.model.priors.scales import (
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    InverseRootExponential,
)
from bayes_linear.model.priors.truncated import Truncated

__all__ = [
    "Distribution",
    "Exponential",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "Horseshoe",
    "IndependentPriors",
    "InverseRootExponential",
    "Laplace",
    "Normal",
    "Prior",
    "ScalePrior",
    "StudentT",
    "Truncated",
]
