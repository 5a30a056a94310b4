"""Choosing a threshold for a required recall, a required precision, or given costs."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtrc

from bayes_linear.docstrings import help_from
from bayes_linear.errors import InputError
from bayes_linear.metrics.labels import Flags, read_scores
from bayes_linear.metrics.passages import SCORING
from bayes_linear.metrics.rates import Counts, Rate, rate, threshold_counts


@help_from(SCORING)
@dataclass(frozen=True, eq=False, repr=False)
class Threshold(float):
    """The float that `choose_threshold` gives. It remembers how it did on those rows.

    Attributes:
        value: The threshold, as a plain float.
        precision: A `Rate`, on the rows that it was chosen on, which flatter it.
        recall: Likewise.

    Example:
        $five_rows
        >>> threshold = bl.metrics.choose_threshold(y, scores, recall=1)
        >>> threshold.precision.value, [score >= threshold for score in scores]
        (0.75, [False, True, True, True, True])
    """

    value: float
    precision: Rate
    recall: Rate

    def __new__(cls, value: float, precision: Rate, recall: Rate) -> Self:
        return super().__new__(cls, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.value, self.precision, self.recall)

    def __str__(self) -> str:
        # Every digit: a threshold is one of the scores, and rounding it up would lose those rows.
        return str(self.value)

    def __repr__(self) -> str:
        return f"threshold {self}, which on these rows gives\n  {self.precision}\n  {self.recall}"


@help_from(SCORING)
def choose_threshold(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    recall: float | None = None,
    precision: float | None = None,
    costs: Mapping[str, float] | None = None,
    probability: float | None = None,
    event: Hashable = None,
) -> Threshold:
    """The threshold that best meets a required `recall`, a required `precision`, or `costs`.

    Pass exactly one of those. Use scores of held-out rows, or those of `Fit.loo_predict`.

    Args:
        $y $scores
        recall: Take the highest threshold with at least this recall.
        precision: Take the threshold of greatest recall among those with at least this precision.
        costs: Take the one of least total cost, as with
            `{"false_positive": 1, "false_negative": 10}`.
        probability: A recall or precision that is only just met here is often missed on new rows.
            With 0.9, it holds in the population for at least 90% of samples. If there are too few
            rows to promise that, the error says how many it takes.
        $event

    Example:
        $five_rows
        >>> float(bl.metrics.choose_threshold(y, scores, recall=0.6))
        0.8
    """
    if sum(requirement is not None for requirement in (recall, precision, costs)) != 1:
        raise InputError("Pass exactly one of recall=, precision= and costs=.")
    for name, share in (("recall", recall), ("precision", precision)):
        if share is not None and not (isinstance(share, Real) and 0 < share <= 1):
            raise InputError(f"{name} must be above 0 and at most 1, not {share!r}.")
    if probability is not None:
        if not (isinstance(probability, Real) and 0 < probability < 1):
            raise InputError(f"probability must lie between 0 and 1, not {probability!r}.")
        if costs is not None:
            raise InputError("probability= goes with recall= or precision=, not with costs=.")
        if 1 in (recall, precision):
            raise InputError("No number of rows can promise a rate of 1. Require less.")

    actual, values = read_scores(y, scores, event)
    thresholds, tp, fp = threshold_counts(actual, values)
    if recall is not None:
        value = thresholds[_for_recall(tp, recall, probability)]
    elif precision is not None:
        value = thresholds[_for_precision(tp, fp, precision, probability)]
    else:
        # The cheapest course may be to class no row as the event.
        thresholds = np.r_[np.nextafter(thresholds[0], np.inf), thresholds]
        value = thresholds[_for_costs(np.r_[0, tp], np.r_[0, fp], costs)]
    flagged = values >= value
    return Threshold(
        float(value), rate("precision", actual[flagged]), rate("recall", flagged[actual])
    )


def _for_recall(tp: Counts, required: float, probability: float | None) -> int:
    events = tp[-1]
    if probability is None:
        return int(np.argmax(tp / events >= required))
    # The population's recall at the k-th highest of n events' scores is Beta(k, n − k + 1),
    # whatever their distribution, and ties only raise it. Its tail is the binomial one tested here.
    passed = _beats(tp, events, required, 1 - probability)
    if not passed.any():
        raise InputError(
            f"Too few rows to promise recall {required:g} with probability {probability:g}: that "
            f"takes at least {_fewest(required, 1 - probability):,} events, and there are "
            f"{events:,}. Add rows, or lower the recall or the probability."
        )
    return int(np.argmax(passed))


def _for_precision(tp: Counts, fp: Counts, required: float, probability: float | None) -> int:
    flagged = tp + fp
    passed = tp / flagged >= required
    if not passed.any():
        raise InputError(
            f"No threshold reaches precision {required:g}; the best is {max(tp / flagged):.4g}. "
            "Require less, or check that high scores stand for the event."
        )
    if probability is not None:
        passed = _certify_precision(tp, flagged, required, probability)
    return int(np.argmax(np.where(passed, tp, -1)))


def _certify_precision(tp: Counts, flagged: Counts, required: float, probability: float) -> Flags:
    """Which thresholds can be promised, all at once, if true precision rises with the threshold.

    Taking the best of many separate tests would reward luck. A walk down the thresholds that stops
    at its first failed test errs no more often than one test does. So that one early false positive
    does not end the search, walks start at k, 2k, 4k, … rows, and share the risk.
    """
    risk = 1 - probability
    walks = max(1, int(math.log2(flagged[-1] / _fewest(required, risk))) + 1)
    fewest = _fewest(required, risk / walks)
    passed = _beats(tp, flagged, required, risk / walks)
    certified = np.zeros_like(passed)
    for start in np.searchsorted(flagged, fewest * 2 ** np.arange(walks)):
        certified[start:] |= np.logical_and.accumulate(passed[start:])
    if not certified.any():
        raise InputError(
            f"Too few rows to promise precision {required:g} with probability {probability:g}: "
            f"that takes the {fewest:,} highest scores all being events, or more rows if some are "
            "not. Add rows, or lower the precision or the probability."
        )
    return certified


def _for_costs(tp: Counts, fp: Counts, costs: Any) -> int:
    if not (
        isinstance(costs, Mapping)
        and set(costs) == {"false_positive", "false_negative"}
        and all(isinstance(cost, Real) and 0 < float(cost) < np.inf for cost in costs.values())
    ):
        raise InputError(
            'costs must be two positive numbers, as in {"false_positive": 1, '
            f'"false_negative": 10}}, not {costs!r}.'
        )
    return int(np.argmin(costs["false_positive"] * fp + costs["false_negative"] * (tp[-1] - tp)))


def _beats(count: Counts, total: Counts, required: float, risk: float) -> Flags:
    """Whether a true rate of only `required` gives so high a count with chance at most `risk`."""
    return bdtrc(count - 1, total, required) <= risk


def _fewest(required: float, risk: float) -> int:
    """The fewest rows that can pass `_beats`, which they do by all being hits."""
    return math.ceil(math.log(risk) / math.log(required))
