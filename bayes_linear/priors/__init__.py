"""Priors: small frozen values that hold a distribution's NumPy and PyMC forms side by side."""

from bayes_linear.priors.base import Distribution, Prior, ScalePrior
from bayes_linear.priors.coefficients import Flat, Laplace, Normal, StudentT
from bayes_linear.priors.horseshoe import Horseshoe, ScaledHorseshoe
from bayes_linear.priors.scales import Exponential, Gamma, HalfCauchy, HalfNormal, HalfStudentT
from bayes_linear.priors.terms import TermPriors

__all__ = [
    "Distribution",
    "Exponential",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "Horseshoe",
    "Laplace",
    "Normal",
    "Prior",
    "ScalePrior",
    "ScaledHorseshoe",
    "StudentT",
    "TermPriors",
]
