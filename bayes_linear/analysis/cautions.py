"""Warnings for answers that are right as asked, and that a reader would take for something else."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayes_linear.analysis.averages import Answers, Over
from bayes_linear.analysis.fitted import FittedModel
from bayes_linear.analysis.groups import group_names
from bayes_linear.analysis.subsets import thinned
from bayes_linear.arrays import Array
from bayes_linear.design.scenarios import names_level
from bayes_linear.errors import listing, warn

_WIDER = 1.25  # times: the population's interval over that of the levels seen
_DRAWS = 1000  # that are enough to tell
_SWAY, _FEWEST = 0.05, 400  # a single draw's share of the spread; and the draws that can show it


class _Unchosen(str):
    """A default that can be told from the same word passed on purpose."""


SEEN: str = _Unchosen("include")


def warn_if_taken_for_population(
    fitted: FittedModel,
    over: Over,
    found: Answers,
    ask: Callable[[FittedModel, Over], Answers],
) -> None:
    """`found` is what `ask` gives for the levels seen."""
    design, named = fitted.design, {*found.named, *over.by}
    chosen = over.groups is not SEEN or over.rows is not None
    chosen |= any(
        names_level(design, e.grouping, named) or named & {*e.steps} for e in design.latent
    )
    if chosen or not fitted.problem.grouped:
        return
    few = fitted if fitted.linear else thinned(fitted, _DRAWS)
    seen, wide = found.values, ask(few, replace(over, groups="population", rough=True)).values
    with np.errstate(all="ignore"):
        ratio = np.nan_to_num(_width(wide) / (_width(seen) + 1e-12 * np.abs(seen).mean(axis=1)))
    if ratio.max() > _WIDER:
        k, groups = int(ratio.argmax()), listing(group_names(fitted.problem))
        sd = f"{wide[k].std():.3g}"
        if too_heavy(wide[[k]]).item():  # then that of a normal with the same interval says more
            sd = f"at least {_width(wide)[k] / 3.29:.3g}"
        warn(
            f"This answer is for the levels of {groups} that were seen, and not for their "
            f"population: the sd of {_label(fitted, found, k)} is {seen[k].std():.3g} for those "
            f'levels, and {sd} for the population. Pass groups="population" for '
            'that, or groups="include" to keep to the levels seen.'
        )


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


def _width(values: Array) -> Any:
    return np.diff(np.quantile(values, [0.05, 0.95], axis=1), axis=0)[0]


def _label(fitted: FittedModel, found: Answers, k: int) -> str:
    index = found.index(fitted.axis)
    pairs = zip(index.names, index[k] if index.nlevels > 1 else [index[k]], strict=True)
    parts = [str(x) if name == "effect" else f"{name} = {x}" for name, x in pairs if name != "rows"]
    what = "the effect of " if "effect" in index.names else "the mean" + " at " * bool(parts)
    return what + ", ".join(parts)
