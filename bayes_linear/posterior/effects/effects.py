"""Mean predictions with some columns set, and how they change with one column."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_linear.arrays import Array
from bayes_linear.display import spelt
from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.scenarios import levels_of, steps_of, values_of
from bayes_linear.posterior.diagnose.far_tail import may_be_heavy, may_be_zero
from bayes_linear.posterior.effects.averages import (
    Answers,
    Over,
    ask_for_contrast,
    averages,
    column_names,
    grid,
    labels_of,
    require_read,
    require_room,
    settings,
    shown,
)
from bayes_linear.posterior.fitted import FittedModel
from bayes_linear.posterior.predict.probes import Probes

COMPARISONS = {"difference": 0.0, "ratio": 1.0, "odds_ratio": 1.0}  # and the value of no effect
PAIRS = ("first", "consecutive", "all")
_MOST_VALUES = 12  # of a column of numbers, for each to get a mean without being asked for


def means(fitted: FittedModel, variables: Any, at: Any, over: Over) -> Answers:
    design, listed = fitted.design, isinstance(variables, Mapping)
    held, varied = settings(design, at)
    chosen = (
        settings(design, {k: np.atleast_1d(x) for k, x in variables.items()})[1] if listed else {}
    )
    for name in () if listed else column_names("means()", variables):
        require_read(design, name, "means()")
        if (
            values := [held.pop(name)]
            if name in held
            else varied.pop(name, None) or _values(fitted, name, _MOST_VALUES)
        ):
            chosen[name] = list(values)
        else:
            raise InputError(
                f"{name} is a number with many values, or the fit no longer holds them. Say which "
                f"are wanted, as in means({{{name!r}: [low, high]}})."
            )
    each, named = grid(fitted, chosen | varied), (*held, *chosen, *varied)
    groups = over.choices(fitted, named)
    found, cells, probes = averages(fitted, over, groups, [{**held, **s} for s in each])
    labels = labels_of(design, each, over, cells) or [("rows", ["all"])]
    draws, distance = _judged(found, probes)
    heavy = may_be_heavy(fitted)
    return Answers(draws, _distinct(labels), named, groups, distance if heavy else None)


def effects(
    fitted: FittedModel,
    variable: str,
    values: Any,
    at: Any,
    over: Over,
    comparison: str,
    pairs: str,
) -> Answers:
    """A slope, or each contrast, in every scenario and cell."""
    design, family = fitted.design, fitted.problem.family
    for name, given, known in (("comparison", comparison, COMPARISONS), ("pairs", pairs, PAIRS)):
        if not isinstance(given, str) or given not in known:
            raise InputError(f"{name} must be one of {in_quotes(known)}, not {given!r}.")
    if isinstance(variable, str) and variable in design.spec.terms.ids:
        raise InputError(f"{variable} names groups. Their effects are in group_effects().")
    require_read(design, variable, "effects()")
    if comparison == "odds_ratio" and not (fitted.probability or family.units == "log odds"):
        raise InputError('Only a probability has odds. Use comparison="ratio".')
    held, varied = settings(design, at)
    each = grid(fitted, varied)
    values = contrasted(fitted, variable) if values is None else _vet(design, variable, values)
    named = (*held, *varied, *[variable] * (values is not None))
    groups = over.choices(fitted, named)
    unbounded: Any = []  # the ratios whose denominators may be 0
    if values is None:
        words = zip(design.latent, groups, strict=True)  # a series jumps only if it has effects
        flat = {one.name for one, word in words if word in ("population", "exclude")}
        if steps := [x for x in _require_slope(design, variable, comparison) if x not in flat]:
            warn(
                f"The slope leaves out any jump in {in_quotes(steps)}. {ask_for_contrast(variable)}"
            )
        scenarios = [{**held, **s} for s in each]
        found, cells, probes = averages(fitted, over, groups, scenarios, slope_in=variable)
        names = [variable]
    elif variable in held or variable in varied:
        raise InputError(f"at= cannot set {variable}, whose values are compared. Use values=.")
    else:
        count = math.comb(len(values), 2) if pairs == "all" else len(values)
        require_room(size := count * len(each) * len(fitted.beta))
        scenarios = [{**held, **s, variable: value} for value in values for s in each]
        found, cells, probes = averages(fitted, over, groups, scenarios, compared=variable)
        require_room(size * len(cells) * found.shape[2])
        if comparison != "difference" and fitted.signed:
            below = [i for i, _ in _pairs(len(values), pairs)]
            own = probes.posterior(found)
            unbounded = may_be_zero(own).reshape(len(values), -1)[below].ravel()
            if own.min() <= 0 <= own.max():
                warn("Some draws of the means are 0 or of either sign, so their ratio says little.")
        found = _contrasts(found.reshape(len(values), -1), comparison, pairs, found.shape[-1])
        texts = spelt([shown(design, variable, value) for value in values], 12)
        names = [f"{variable}: {texts[j]} vs {texts[i]}" for i, j in _pairs(len(values), pairs)]
    labels = [("effect", np.repeat(names, len(each) * len(cells)).tolist())]
    labels += [(name, own * len(names)) for name, own in labels_of(design, each, over, cells)]
    draws, distance = _judged(found, probes)
    distance[unbounded] = np.inf
    heavy = may_be_heavy(fitted) or comparison != "difference"
    return Answers(draws, _distinct(labels), named, groups, distance if heavy else None)


def _judged(found: Array, probes: Probes) -> tuple[Array, Array]:
    """The posterior's draws, (quantity, S), and how far out the probes put a rare one."""
    found = found.reshape(-1, found.shape[-1])
    probes.require_even_spread(found)
    return probes.posterior(found), probes.distances(found).max(axis=1, initial=0)


def effects_table(
    fitted: FittedModel, found: Answers, interval: float, comparison: str, rope: Any
) -> pd.DataFrame:
    table, values = found.table(fitted, interval), found.values
    table["prob_positive"] = (values > COMPARISONS[comparison]).mean(axis=1)
    if rope is not None:
        table["prob_in_rope"] = ((values >= rope[0]) & (values <= rope[1])).mean(axis=1)
    return table


def require_rope(rope: Any) -> None:
    numbers = np.shape(rope) == (2,) and np.asarray(rope).dtype.kind in "iuf"
    if rope is not None and not (numbers and rope[0] < rope[1]):
        raise InputError(f"rope takes the two ends of a range, such as (-2, 2), not {rope!r}.")


def contrasted(fitted: FittedModel, variable: str) -> Sequence[Any] | None:
    """The values to contrast, or None for a column that has a slope."""
    found = _values(fitted, variable, 2)
    return found if levels_of(fitted.design, variable) or found == [0, 1] else None


def _values(fitted: FittedModel, name: str, most: int) -> Sequence[Any] | None:
    """A column's levels, or its values in the training rows if there are at `most` so many."""
    design, moments = fitted.design, fitted.problem.moments
    if levels := levels_of(design, name):
        return levels
    if name in design.schema.booleans:
        return [0, 1]
    if (j := design.layout.plain.get(name)) is not None and not np.isnan(moments.low[j]):
        return sorted({float(moments.low[j]), float(moments.high[j])})
    seen: set[float] = set()
    for frame in fitted.problem.rows.frames() if fitted.problem.rows else ():
        for part in (frame[name].iloc[:100], frame[name]):
            seen.update(part.unique().tolist())
            if len(seen) > most:
                return None
    return sorted(seen) or None


def _pairs(count: int, pairs: str) -> list[tuple[int, int]]:
    if pairs == "first":
        return [(0, k) for k in range(1, count)]
    each = range(count)
    return list(itertools.combinations(each, 2) if pairs == "all" else itertools.pairwise(each))


def _contrasts(means: Array, comparison: str, pairs: str, size: int) -> Array:
    first, second = np.transpose(_pairs(len(means), pairs))
    with np.errstate(all="ignore"):
        if comparison == "difference":
            return (means[second] - means[first]).reshape(-1, size)
        means = means / (1 - means) if comparison == "odds_ratio" else means
        return (means[second] / means[first]).reshape(-1, size)


def _distinct(labels: list[tuple[str, list[Any]]]) -> list[tuple[str, list[Any]]]:
    """A column may be both set and averaged by, or be named as a part of the index is."""
    found, taken = [], {"chain", "draw", "row", "level"}
    for name, values in labels:
        while name in taken:
            name += "_"
        taken.add(name)
        found.append((name, values))
    return found


def _vet(design: Design, variable: str, values: Any) -> list[Any]:
    if np.ndim(values) != 1 or len(values) < 2:
        raise InputError(f"values must list two or more values of {variable}, not {values!r}.")
    return values_of(design, variable, list(values))


def _require_slope(design: Design, variable: str, comparison: str) -> list[str]:
    """Gives the factors whose jumps the slope leaves out."""
    steps, smooth = steps_of(design, variable)
    if not smooth:
        raise InputError(
            f"{variable} acts only in steps, through {in_quotes(steps)}, so it has no slope. "
            f"{ask_for_contrast(variable)}"
        )
    if comparison != "difference":
        raise InputError(
            f"A slope has no {comparison.replace('_', ' ')}. {ask_for_contrast(variable)}"
        )
    return steps
