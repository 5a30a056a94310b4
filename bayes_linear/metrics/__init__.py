"""How well a classifier does, and where to put its threshold.

`y` holds the true labels, and `event` is the one that a high score stands for. A row is classed as
the event when its score is at or above the threshold.
"""

from bayes_linear.metrics.losses import logistic_loss, square_loss, zero_one_loss
from bayes_linear.metrics.ranking import auc, roc_curve
from bayes_linear.metrics.rates import Rate, error_rate, precision, precision_recall_curve, recall
from bayes_linear.metrics.thresholds import Threshold, choose_threshold

__all__ = [
    "Rate",
    "Threshold",
    "auc",
    "choose_threshold",
    "error_rate",
    "logistic_loss",
    "precision",
    "precision_recall_curve",
    "recall",
    "roc_curve",
    "square_loss",
    "zero_one_loss",
]
