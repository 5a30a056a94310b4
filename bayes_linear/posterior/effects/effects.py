"""Marginal means, average slopes and contrasts.

A marginal mean is the expected response with some columns set in every row, averaged over the rows
(`averages.py`). The effect of a number is the average of its slope. The effect of anything else is
a contrast of two marginal means m₀ and m₁, taken draw by draw:

    difference    m₁ − m₀
    ratio         m₁ / m₀
    odds_ratio    (m₁/(1 − m₁)) / (m₀/(1 − m₀))
    hazard_ratio  exp(m₁ − m₀), where the means are of the log hazard
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayes_linear.arguments import column_names
from bayes_linear.arrays import Array
from bayes_linear.display import spelt
from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.inputs.design.latent.choices import Choices
from bayes_linear.inputs.design.scenarios import Scenario, levels_of, steps_of, values_of
from bayes_linear.posterior.diagnose.heavy_tails import may_be_heavy, may_be_zero
from bayes_linear.posterior.effects.answers import Answers
from bayes_linear.posterior.effects.averages import Averages, Over, ask_for_contrast, averages
from bayes_linear.posterior.effects.reference_grid import (
    distinct_values,
    grid,
    held_and_varied,
    labels_of,
    require_predictor,
    require_room,
    shown,
)
from bayes_linear.posterior.fitted import FittedModel

# Each with its value of no effect.
COMPARISONS = {"difference": 0.0, "ratio": 1.0, "odds_ratio": 1.0, "hazard_ratio": 1.0}
PAIRS = ("first", "consecutive", "all")
_MOST_VALUES = 12  # of a number, for each to get a mean without being listed. The manual states it
_LABEL_DIGITS = 12  # enough for any value that was typed, and too few to show rounding error


def means(fitted: FittedModel, variables: Any, at: Any, over: Over) -> Answers:
    """The marginal mean at each combination of the values of `variables` and `at`, in each cell."""
    design = fitted.design
    held, varied = held_and_varied(design, at)
    if isinstance(variables, Mapping):
        lists = {name: np.atleast_1d(values) for name, values in variables.items()}
        _, chosen = held_and_varied(design, lists)
    else:
        chosen = {}
        for name in column_names("means()", variables):
            require_predictor(design, name, "means()")
            if name in held:
                chosen[name] = [held.pop(name)]
            elif name in varied:
                chosen[name] = varied.pop(name)
            else:
                chosen[name] = _all_values(fitted, name)

    combinations = grid(fitted, chosen | varied)
    named = (*held, *chosen, *varied)
    groups = over.choices(fitted, named)
    averaged = averages(fitted, over, groups, [{**held, **values} for values in combinations])
    _require_defined(fitted, averaged)
    labels = labels_of(design, combinations, over.by, averaged.cells) or [("rows", ["all"])]
    draws, distance = _draws_and_distance(averaged)
    return Answers(draws, labels, named, groups, distance if may_be_heavy(fitted) else None)


def _require_defined(fitted: FittedModel, averaged: Averages, slope_in: str | None = None) -> None:
    """The draws keep a curve finite in the training rows, and not in others or for new levels."""
    posterior = averaged.perturbations.posterior_part(averaged.values)
    if not fitted.support.parameters or np.isfinite(posterior).all():
        return
    what = f"The curve's slope in {slope_in}" if slope_in else "The curve"
    sentences = [f"{what} is not finite in some rows and draws, so it has no average."]
    if slope_in:
        sentences.append(f"A power below 1 has no slope at 0. {ask_for_contrast(slope_in)}")
    if fitted.problem.grouped:
        sentences.append(
            "A group's effects reach any value, so write a parameter that must be positive as "
            'exp(...), or pass groups="include" for the levels that were seen.'
        )
    raise InputError(" ".join(sentences))


def _all_values(fitted: FittedModel, name: str) -> list[Any]:
    values = distinct_values(fitted, name, _MOST_VALUES)
    if not values:
        raise InputError(
            f"{name} is a number with many values, or the fit no longer holds them. Say which "
            f"are wanted, as in means({{{name!r}: [low, high]}})."
        )
    return list(values)


class _Effects(NamedTuple):
    """Some effects by their `names`, whose values are in the order (effect, scenario, cell, level).

    `unbounded` marks, in that order, the ratios whose denominators may be 0.
    """

    names: list[str]
    averaged: Averages
    unbounded: NDArray[np.bool_] | bool = False


def effects(
    fitted: FittedModel,
    variable: str,
    values: Any,
    at: Any,
    over: Over,
    comparison: str,
    pairs: str,
) -> Answers:
    """The slope in `variable`, or each contrast of its `values`, in every scenario and cell."""
    design = fitted.design
    _require_valid(fitted, variable, comparison, pairs)
    held, varied = held_and_varied(design, at)
    combinations = grid(fitted, varied)
    scenarios: list[Scenario] = [{**held, **combination} for combination in combinations]
    values = _values_to_compare(fitted, variable, values)
    named = (*held, *varied) if values is None else (*held, *varied, variable)
    groups = over.choices(fitted, named)

    if values is None:
        result = _slope(fitted, over, groups, scenarios, variable, comparison)
    elif variable in held or variable in varied:
        raise InputError(f"at= cannot set {variable}, whose values are compared. Use values=.")
    else:
        result = _contrasts(fitted, over, groups, scenarios, variable, values, comparison, pairs)

    cells = result.averaged.cells
    labels = [("effect", np.repeat(result.names, len(scenarios) * len(cells)).tolist())]
    for name, column in labels_of(design, combinations, over.by, cells):
        labels.append((name, column * len(result.names)))
    draws, distance = _draws_and_distance(result.averaged)
    distance = np.where(result.unbounded, np.inf, distance)
    heavy = may_be_heavy(fitted) or comparison != "difference"
    return Answers(draws, labels, named, groups, distance if heavy else None)


def _require_valid(fitted: FittedModel, variable: Any, comparison: Any, pairs: Any) -> None:
    for name, given, known in (("comparison", comparison, COMPARISONS), ("pairs", pairs, PAIRS)):
        if not isinstance(given, str) or given not in known:
            raise InputError(f"{name} must be one of {in_quotes(known)}, not {given!r}.")
    if isinstance(variable, str) and variable in fitted.design.spec.terms.ids:
        raise InputError(f"{variable} names groups. Their effects are in group_effects().")
    require_predictor(fitted.design, variable, "effects()")
    has_odds = fitted.probability or fitted.problem.family.units == "log odds"
    if comparison == "odds_ratio" and not has_odds:
        raise InputError('Only a probability has odds. Use comparison="ratio".')


def _values_to_compare(fitted: FittedModel, variable: str, given: Any) -> Sequence[Any] | None:
    if given is None:
        return contrasted(fitted, variable)
    if np.ndim(given) != 1 or len(given) < 2:
        raise InputError(f"values must list two or more values of {variable}, not {given!r}.")
    return values_of(fitted.design, variable, list(given))


def contrasted(fitted: FittedModel, variable: str) -> Sequence[Any] | None:
    """The values to contrast by default: labels, or 0 and 1. Any other column has a slope."""
    values = distinct_values(fitted, variable, 2)
    return values if levels_of(fitted.design, variable) or values == [0, 1] else None


def _slope(
    fitted: FittedModel,
    over: Over,
    groups: Choices,
    scenarios: list[Scenario],
    variable: str,
    comparison: str,
) -> _Effects:
    design = fitted.design
    stepping, is_smooth = steps_of(design, variable)
    if not is_smooth:
        raise InputError(
            f"{variable} acts only in steps, through {in_quotes(stepping)}, so it has no slope. "
            f"{ask_for_contrast(variable)}"
        )
    if comparison not in ("difference", "hazard_ratio"):
        raise InputError(
            f"A slope has no {comparison.replace('_', ' ')}. {ask_for_contrast(variable)}"
        )
    # A series jumps from one time to the next only if its effects are taken.
    without_effects = {
        encoder.name
        for encoder, choice in zip(design.latent, groups, strict=True)
        if choice in ("population", "exclude")
    }
    jumps = [name for name in stepping if name not in without_effects]
    if jumps:
        warn(f"The slope leaves out any jump in {in_quotes(jumps)}. {ask_for_contrast(variable)}")
    slopes = averages(fitted, over, groups, scenarios, slope_in=variable)
    _require_defined(fitted, slopes, slope_in=variable)
    return _Effects([variable], slopes._replace(values=_compare(0, slopes.values, comparison)))


def _contrasts(
    fitted: FittedModel,
    over: Over,
    groups: Choices,
    scenarios: list[Scenario],
    variable: str,
    values: Sequence[Any],
    comparison: str,
    pairs: str,
) -> _Effects:
    count = math.comb(len(values), 2) if pairs == "all" else len(values)
    draws_for_a_cell = count * len(scenarios) * len(fitted.beta)
    require_room(draws_for_a_cell)
    with_values = [{**scenario, variable: value} for value in values for scenario in scenarios]
    averaged = averages(fitted, over, groups, with_values, compared=variable)
    _require_defined(fitted, averaged)
    _, cells, levels, draws = averaged.values.shape
    require_room(draws_for_a_cell * cells * levels)

    m = averaged.values.reshape(len(values), -1, draws)
    first, second = np.transpose(_pairs(len(values), pairs))
    texts = spelt([shown(fitted.design, variable, value) for value in values], _LABEL_DIGITS)
    names = [f"{variable}: {texts[j]} vs {texts[i]}" for i, j in zip(first, second, strict=True)]
    compared = averaged._replace(values=_compare(m[first], m[second], comparison))
    if comparison == "difference" or not fitted.signed:
        return _Effects(names, compared)

    posterior = averaged.perturbations.posterior_part(m)
    if posterior.min() <= 0 <= posterior.max():
        warn("Some draws of the means are 0 or of either sign, so their ratio says little.")
    return _Effects(names, compared, unbounded=may_be_zero(posterior)[first].ravel())


def _pairs(count: int, pairs: str) -> list[tuple[int, int]]:
    """The places of m₀ and m₁ among `count` values, for each contrast."""
    if pairs == "first":
        return [(0, k) for k in range(1, count)]
    if pairs == "consecutive":
        return list(itertools.pairwise(range(count)))
    return list(itertools.combinations(range(count), 2))


@np.errstate(all="ignore")
def _compare(m0: Array | float, m1: Array, comparison: str) -> Array:
    if comparison == "difference":
        return m1 - m0
    if comparison == "ratio":
        return m1 / m0
    if comparison == "hazard_ratio":
        return np.exp(m1 - m0)
    return (m1 / (1 - m1)) / (m0 / (1 - m0))


def _draws_and_distance(averaged: Averages) -> tuple[Array, Array]:
    """The posterior's draws, (quantity, S), and how far out the perturbations put a rare one.

    It raises if a change in spread that the model lacks would make the answers wrong.
    """
    perturbations = averaged.perturbations
    values = averaged.values.reshape(-1, averaged.values.shape[-1])
    perturbations.require_even_spread(values)
    distance = perturbations.distances(values).max(axis=1, initial=0)
    return perturbations.posterior_part(values), distance


def effects_table(
    fitted: FittedModel, answers: Answers, interval: float, comparison: str, rope: Any
) -> pd.DataFrame:
    """The answers' table, with `prob_positive`, and for a `rope` `prob_in_rope`."""
    table = answers.table(fitted, interval)
    table["prob_positive"] = (answers.values > COMPARISONS[comparison]).mean(axis=1)
    if rope is not None:
        inside = (answers.values >= rope[0]) & (answers.values <= rope[1])
        table["prob_in_rope"] = inside.mean(axis=1)
    return table


def require_rope(rope: Any) -> None:
    """A region of practical equivalence is None, or two numbers in increasing order."""
    if rope is None:
        return
    two_numbers = np.shape(rope) == (2,) and np.asarray(rope).dtype.kind in "iuf"
    if not (two_numbers and rope[0] < rope[1]):
        raise InputError(f"rope takes the two ends of a range, such as (-2, 2), not {rope!r}.")
