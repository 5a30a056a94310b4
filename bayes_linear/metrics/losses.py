"""Losses, each averaged over the rows."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import ArrayLike

from bayes_linear.docstrings import help_from
from bayes_linear.errors import InputError
from bayes_linear.metrics.labels import read_predictions, read_scores
from bayes_linear.metrics.passages import SCORING


@help_from(SCORING)
def zero_one_loss(
    y: ArrayLike, predicted: ArrayLike, *, threshold: float | None = None, event: Hashable = None
) -> float:
    """The share of rows classed wrongly, as a float. `error_rate` gives it an interval.

    Args:
        $y $predicted $threshold $event

    Example:
        $five_rows
        >>> bl.metrics.zero_one_loss(y, scores, threshold=0.5)
        0.4
    """
    actual, flagged = read_predictions(y, predicted, threshold, event, either=True)
    return float(np.mean(actual != flagged))


@help_from(SCORING)
def square_loss(y: ArrayLike, scores: ArrayLike, *, event: Hashable = None) -> float:
    """The mean of (y − score)², with y as 1 for the event and else 0: the Brier score.

    Args:
        $y
        scores: Each row's probability of the event. A regression's scores may leave [0, 1].
        $event

    Example:
        $five_rows
        >>> round(bl.metrics.square_loss(y, scores), 3)
        0.156
    """
    actual, values = read_scores(y, scores, event)
    return float(np.mean((actual - values) ** 2))


@help_from(SCORING)
def logistic_loss(y: ArrayLike, probabilities: ArrayLike, *, event: Hashable = None) -> float:
    """The mean of −log P(true label), in nats. Nothing is clipped: a wrong certainty gives inf.

    Args:
        $y
        probabilities: Each row's probability of the event.
        $event

    Example:
        $five_rows
        >>> round(bl.metrics.logistic_loss(y, scores), 3)
        0.453
    """
    actual, p = read_scores(y, probabilities, event)
    if p.min() < 0 or p.max() > 1:
        raise InputError(
            f"Probabilities lie between 0 and 1, but these run from {p.min():g} to {p.max():g}. "
            "Convert log odds with scipy.special.expit."
        )
    with np.errstate(divide="ignore"):
        return float(np.mean(np.where(actual, -np.log(p), -np.log1p(-p))))
