"""Bayesian linear and logistic regression, cross-checked against the closed forms."""

from bayes_linear.errors import FitWarning, InputError

__all__ = ["FitWarning", "InputError"]
