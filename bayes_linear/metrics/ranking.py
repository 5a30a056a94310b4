"""How well scores put the event's rows above the others, whatever the threshold."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_linear.arrays import Array
from bayes_linear.docstrings import help_from
from bayes_linear.errors import InputError
from bayes_linear.metrics.labels import read_scores
from bayes_linear.metrics.passages import SCORING


@help_from(SCORING)
def roc_curve(y: ArrayLike, scores: ArrayLike, *, event: Hashable = None) -> pd.DataFrame:
    """`false_positive_rate` and `true_positive_rate` at each `threshold`, from the highest.

    Args:
        $y $scores $event

    Example:
        $five_rows
        >>> bl.metrics.roc_curve(y, scores)["false_positive_rate"].tolist()
        [0.0, 0.0, 0.0, 0.5, 0.5, 1.0]
    """
    actual, values = read_scores(y, scores, event)
    if actual.all() or not actual.any():
        raise InputError("A ROC curve needs rows of the event and rows of the other label.")
    return weighted_roc(values, actual.astype(float), (~actual).astype(float))


@help_from(SCORING)
def auc(y: ArrayLike, scores: ArrayLike, *, event: Hashable = None) -> float:
    """The area under the ROC curve: the chance that an event scores above another row.

    Ties count half.

    Args:
        $y $scores $event

    Example:
        $five_rows
        >>> round(bl.metrics.auc(y, scores), 3)
        0.833
    """
    return area(roc_curve(y, scores, event=event))


def weighted_roc(scores: Array, events: Array, others: Array) -> pd.DataFrame:
    """Each row stands for so many `events` and so many `others`."""
    thresholds, places = np.unique(scores, return_inverse=True)
    tp, fp = (np.append(0, np.bincount(places, x)[::-1].cumsum()) for x in (events, others))
    with np.errstate(invalid="ignore"):
        rates = {"false_positive_rate": fp / fp[-1], "true_positive_rate": tp / tp[-1]}
    return pd.DataFrame({"threshold": np.append(np.inf, thresholds[::-1]), **rates})


def area(curve: pd.DataFrame) -> float:
    return float(np.trapezoid(curve["true_positive_rate"], curve["false_positive_rate"]))
