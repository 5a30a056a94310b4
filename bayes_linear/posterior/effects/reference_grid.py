"""The reference grid: the combinations of values at which a question sets some columns.

Each combination is a scenario. `at={"age": 40, "dose": [1, 2]}` holds age and varies dose, and so
makes the two scenarios {age: 40, dose: 1} and {age: 40, dose: 2}.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayes_linear.errors import InputError, in_quotes
from bayes_linear.inputs.design.design import Design
from bayes_linear.inputs.design.latent.grouping import Key
from bayes_linear.inputs.design.scenarios import Scenario, levels_of, values_of
from bayes_linear.posterior.effects.answers import Labels
from bayes_linear.posterior.fitted import UNCHECKED_BYTES, FittedModel
from bayes_linear.runtime.memory import require_memory

_BYTES_FOR_A_DRAW = 32  # of an answer, which is held about four times over on its way
_FIRST_ROWS = 100  # of a column, which mostly show that it has many values without reading the rest


def require_predictor(design: Design, name: Any, purpose: str) -> None:
    """Raise unless `name` is a column that the predictors read, or that names groups."""
    if not isinstance(name, str) or name not in (*design.variables, *design.spec.terms.ids):
        known = in_quotes(design.variables) if design.variables else "none"
        raise InputError(
            f"{purpose} takes a column that the predictors read, and {name!r} is not one. "
            f"This model reads {known}."
        )


def held_and_varied(design: Design, at: Any) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """The columns that the user's `at` holds at one value, and those that it gives a list."""
    if not isinstance(at, Mapping | None):
        raise InputError(f'at takes a dict, such as {{"dose": 2}}, not {at!r}.')
    held, varied = {}, {}
    for name, given in (at or {}).items():
        require_predictor(design, name, "at=")
        if np.ndim(given) == 0:
            held[name] = values_of(design, name, [given])[0]
        elif np.ndim(given) == 1 and len(given):
            varied[name] = values_of(design, name, list(given))
        else:
            raise InputError(f"at= takes a value of {name}, or a list of values, not {given!r}.")
    return held, varied


def distinct_values(fitted: FittedModel, name: str, most: int) -> Sequence[Any] | None:
    """A column's levels; or a number's values in the training rows, if at `most` so many."""
    design = fitted.design
    levels = levels_of(design, name)
    if levels:
        return levels
    if name in design.schema.booleans:
        return [0, 1]

    # A fit without its rows still knows both values of a design column that has at most two.
    moments = fitted.problem.moments
    j = design.layout.plain.get(name)
    if j is not None and not np.isnan(moments.low[j]):
        return sorted({float(moments.low[j]), float(moments.high[j])})

    if not fitted.problem.rows:
        return None
    seen: set[float] = set()
    for frame in fitted.problem.rows.frames():
        for part in (frame[name].iloc[:_FIRST_ROWS], frame[name]):
            seen.update(part.unique().tolist())
            if len(seen) > most:
                return None
    return sorted(seen) or None


def grid(fitted: FittedModel, varied: Mapping[str, Sequence[Any]]) -> list[Scenario]:
    """Every combination of the columns' values. The last column changes fastest."""
    require_room(math.prod(map(len, varied.values())) * len(fitted.beta))
    combinations = itertools.product(*varied.values())
    return [dict(zip(varied, values, strict=True)) for values in combinations]


def require_room(draws: int) -> None:
    """For so many draws of answers in all."""
    needed = _BYTES_FOR_A_DRAW * draws
    if needed > UNCHECKED_BYTES:
        require_memory(needed, "Holding the draws of so many averages", "Ask for fewer at once.")


def labels_of(
    design: Design, scenarios: Sequence[Scenario], by: Sequence[str], cells: Sequence[Key]
) -> Labels:
    """Of every scenario in every cell, where a cell has a value of each column in `by`."""
    pairs = list(itertools.product(scenarios, cells))
    labels = []
    for name in scenarios[0]:
        labels.append((name, [shown(design, name, scenario[name]) for scenario, _ in pairs]))
    for k, name in enumerate(by):
        labels.append((name, [shown(design, name, cell[k]) for _, cell in pairs]))
    return labels


def shown(design: Design, name: str, value: Any) -> Any:
    """A column's value as the user knows it: a date, a boolean or a whole number, if it is one."""
    if name in design.schema.times:
        return design.schema.times[name].value(value)
    if name in design.schema.booleans:
        return bool(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value
