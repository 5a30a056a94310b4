"""Error rate, precision and recall, each a share of rows with a credible interval."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError, warn
from bayes_linear.metrics.labels import Flags, read_predictions, read_scores

type Counts = NDArray[np.intp]


@dataclass(frozen=True, repr=False)
class Rate:
    """`count` rows of `total`, and a credible interval for that share in the population."""

    name: str
    count: int
    total: int
    lower: float
    upper: float
    interval: float

    @property
    def value(self) -> float:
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


def error_rate(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    threshold: float | None = None,
    event: Hashable = None,
    interval: float = 0.9,
) -> Rate:
    """The share of rows classed wrongly.

    `predicted` holds labels like those of `y`; or True for the event; or scores, with `threshold`.
    """
    actual, flagged = read_predictions(y, predicted, threshold, event, either=True)
    return rate("error rate", actual != flagged, interval)


def precision(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    threshold: float | None = None,
    event: Hashable = None,
    interval: float = 0.9,
) -> Rate:
    """TP/(TP + FP): the share of rows classed as the event that are. Arguments as `error_rate`."""
    actual, flagged = read_predictions(y, predicted, threshold, event)
    if not flagged.any():
        warn("No row is classed as the event, so precision is NaN. Lower the threshold.")
    return rate("precision", actual[flagged], interval)


def recall(
    y: ArrayLike,
    predicted: ArrayLike,
    *,
    threshold: float | None = None,
    event: Hashable = None,
    interval: float = 0.9,
) -> Rate:
    """TP/(TP + FN): the share of events that are found. Arguments as `error_rate`."""
    actual, flagged = read_predictions(y, predicted, threshold, event)
    if not actual.any():
        warn("No row of y is the event, so recall is NaN. Check event=, or use more rows.")
    return rate("recall", flagged[actual], interval)


def precision_recall_curve(
    y: ArrayLike, scores: ArrayLike, *, event: Hashable = None, interval: float | None = 0.9
) -> pd.DataFrame:
    """Precision and recall with each distinct score as the threshold, in rising order.

    Columns: `threshold`, `precision` and `recall`, the last two with `_lower` and `_upper`; then
    the counts `tp`, `fp`, `fn` and `tn`. Each interval holds for its own threshold alone.
    `interval=None` leaves the intervals out, which are the slow part.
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
