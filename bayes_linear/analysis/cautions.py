"""Warnings for answers that are right as asked, and that a reader would take for something else."""

import numpy as np
from numpy.typing import NDArray

from bayes_linear.analysis.averages import Answers
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.arrays import Array
from bayes_linear.errors import warn

_SWAY, _FEWEST = 0.05, 400  # a single draw's share of the spread; and the draws that can show it


def too_heavy(values: Array) -> NDArray[np.bool_]:
    """For each line of draws: whether its tail is so heavy that a single draw sways the mean."""
    if values.shape[1] < _FEWEST:
        return np.zeros(len(values), bool)
    with np.errstate(all="ignore"):
        away = np.abs(values - np.median(values[:, :_FEWEST], axis=1, keepdims=True))
        return ~(away.max(axis=1) <= _SWAY * away.sum(axis=1))


def may_be_heavy(fitted: FittedModel) -> bool:
    """A probability is bounded, and a linear mean has the tails of its coefficients."""
    return not (fitted.linear or fitted.probability or fitted.horizon)


def warn_if_heavy(fitted: FittedModel, found: Answers, *, ratios: bool = False) -> None:
    # A ratio of means of either sign has had a warning of its own.
    possible = bool((found.values > 0).all()) if ratios else may_be_heavy(fitted)
    if possible and (heavy := too_heavy(found.values)).any():
        k = int(heavy.argmax())
        warn_of_tail(_label(fitted, found, k), float(np.median(found.values[k])))


def warn_of_tail(what: str, median: float) -> None:
    warn(
        f"The draws of {what} have too heavy a tail for a mean or an sd, which another seed "
        f"would change greatly. Report the interval and the median, which is {median:.3g}. Such a "
        "tail comes of a group with few levels, or of a rate that few rows inform."
    )


def _label(fitted: FittedModel, found: Answers, k: int) -> str:
    index = found.index(fitted.axis)
    pairs = zip(index.names, index[k] if index.nlevels > 1 else [index[k]], strict=True)
    parts = [str(x) if name == "effect" else f"{name} = {x}" for name, x in pairs if name != "rows"]
    what = "the effect of " if "effect" in index.names else "the mean" + " at " * bool(parts)
    return what + ", ".join(parts)
