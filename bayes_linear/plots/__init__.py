"""Plots for classification. Each returns a Matplotlib figure, and draws on `ax` if given one."""

from bayes_linear.plots.boundary import decision_boundary
from bayes_linear.plots.points import jitter
from bayes_linear.plots.thresholds import precision_recall

__all__ = ["decision_boundary", "jitter", "precision_recall"]
