"""Error rate, precision and recall, each a share of rows with a credible interval."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv

from bayes_linear.arrays import Array
from bayes_linear.docstrings import help_from
from bayes_linear.errors import InputError, warn
from bayes_linear.metrics.labels import Flags, read_predictions, read_scores
from bayes_linear.metrics.passages import SCORING

type Counts = NDArray[np.intp]


@help_from(SCORING)
@dataclass(frozen=True, repr=False)
class Rate:
    """A share of rows with a credible interval, as `error_rate`, `precision` and `recall` give.

    Attributes:
        name: What it measures.
        count: How many rows count towards it.
        total: Out of how many.
        lower: The lower end of the interval for the share in the population.
        upper: The upper end.
        interval: The probability that lies between them.

    Example:
        $five_rows
        >>> rate = bl.metrics.error_rate(y, scores, threshold=0.5)
        >>> rate.value, rate.count, rate.total
        (0.4, 2, 5)
    """

    name: str
    count: int
    total: int
    lower: float
    upper: float
    interval: float

    @property
    def value(self) -> float:
        """The share itself, which `float(rate)` gives too. It is NaN if `total` is 0."""
        return self.count / self.total if self.total else np.nan

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else repr(self)

    def __repr__(self) -> str:
        return (
            f"{self.name} {self.value:.4g} ({self.count:,} of {self.total:,}; "
            f"{100 * self.interval:g}% interval {self.lower:.4g} to {self.upper:.4g})"
        )


@help_from(SCORING)
def error_rate(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    threshold: float | None = None,
    event: Hashable = None,
    interval: float = 0.9,
) -> Rate:
    """The share of rows classed wrongly, with an interval.

    Args:
        $y $predicted $threshold $event $interval

    Example:
        >>> bl.metrics.error_rate(["a", "a", "b", "b"], ["a", "b", "b", "b"])
        error rate 0.25 (1 of 4; 90% interval 0.04601 to 0.6507)
    """
    actual, flagged = read_predictions(y, predicted, threshold, event, either=True)
    return rate("error rate", actual != flagged, interval)


@help_from(SCORING)
def precision(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    threshold: float | None = None,
    event: Hashable = None,
    interval: float = 0.9,
) -> Rate:
    """Of the rows classed as the event, the share that are: TP/(TP + FP), with an interval.

    Args:
        $y $predicted $threshold $event $interval

    Example:
        $five_rows
        >>> bl.metrics.precision(y, scores, threshold=0.3)
        precision 0.75 (3 of 4; 90% interval 0.3493 to 0.954)
    """
    actual, flagged = read_predictions(y, predicted, threshold, event)
    if not flagged.any():
        warn("No row is classed as the event, so precision is NaN. Lower the threshold.")
    return rate("precision", actual[flagged], interval)


@help_from(SCORING)
def recall(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    threshold: float | None = None,
    event: Hashable = None,
    interval: float = 0.9,
) -> Rate:
    """The share of events that are found, or sensitivity: TP/(TP + FN), with an interval.

    Args:
        $y $predicted $threshold $event $interval

    Example:
        $five_rows
        >>> bl.metrics.recall(y, scores, threshold=0.5)
        recall 0.6667 (2 of 3; 90% interval 0.2355 to 0.9376)
    """
    actual, flagged = read_predictions(y, predicted, threshold, event)
    if not actual.any():
        warn("No row of y is the event, so recall is NaN. Check event=, or use more rows.")
    return rate("recall", flagged[actual], interval)


@help_from(SCORING)
def precision_recall_curve(
    y: ArrayLike, scores: ArrayLike, *, event: Hashable = None, interval: float | None = 0.9
) -> pd.DataFrame:
    """Precision and recall with each distinct score as the threshold, in rising order.

    Columns: `threshold`, `precision` and `recall`, the last two with `_lower` and `_upper`; then
    the counts `tp`, `fp`, `fn` and `tn`.

    Args:
        $y $scores $event
        interval: The probability of each interval, which holds for its own threshold alone. None
            leaves them out, which is faster.

    Example:
        $five_rows
        >>> bl.metrics.precision_recall_curve(y, scores, interval=None).head(2)
           threshold  precision  recall  tp  fp  fn  tn
        0        0.1       0.60     1.0   3   2   0   0
        1        0.4       0.75     1.0   3   1   0   1
    """
    return tabulate(*threshold_counts(*read_scores(y, scores, event)), interval)


def tabulate(thresholds: Array, tp: Counts, fp: Counts, interval: float | None) -> pd.DataFrame:
    """The precision-recall curve at some steps of a `threshold_counts`, which include its last."""
    thresholds, tp, fp = thresholds[::-1], tp[::-1], fp[::-1]
    curve = pd.DataFrame({"threshold": thresholds})
    for name, total in (("precision", tp + fp), ("recall", tp[0])):
        curve[name] = tp / total
        if interval is not None:
            curve[f"{name}_lower"], curve[f"{name}_upper"] = _jeffreys(tp, total, interval)
    return curve.assign(tp=tp, fp=fp, fn=tp[0] - tp, tn=fp[0] - fp)


def threshold_counts(actual: Flags, scores: Array) -> tuple[Array, Counts, Counts]:
    """The distinct scores, falling, with the true and false positives at or above each."""
    if not actual.any():
        raise InputError("No row of y is the event. Check event=, or use more rows.")
    thresholds, position = np.unique(scores, return_inverse=True)
    tp, fp = (
        np.bincount(position[rows], minlength=len(thresholds))[::-1].cumsum()
        for rows in (actual, ~actual)
    )
    return thresholds[::-1], tp, fp


def rate(name: str, hits: Flags, interval: float = 0.9) -> Rate:
    count, total = int(hits.sum()), len(hits)
    lower, upper = _jeffreys(count, total, interval)
    return Rate(name, count, total, float(lower), float(upper), interval)


def _jeffreys(count: Counts | int, total: Counts | int, interval: float) -> tuple[Array, Array]:
    """Equal tails of the posterior under Beta(½, ½), stretched to hold an observed 0 or 1."""
    if not isinstance(interval, Real) or not 0 < interval < 1:
        raise InputError(f"interval must lie between 0 and 1, such as 0.9, not {interval!r}.")
    a, b, tail = count + 0.5, total - count + 0.5, (1 - interval) / 2
    return (
        np.where(count == 0, 0.0, betaincinv(a, b, tail)),
        np.where(count == total, 1.0, betaincinv(a, b, 1 - tail)),
    )
