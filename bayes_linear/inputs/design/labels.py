"""The labels of a response, in the order in which they are modelled.

A binary response has the labels (other, event), which become 0 and 1. Unless the user names the
event, it is 1 or True, or else the later of the two: ("no", "yes"). An ordinal response has its
levels from lowest to highest, which text alone cannot show.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_linear.errors import InputError, in_quotes, warn
from bayes_linear.inputs.support import Support
from bayes_linear.inputs.tables.columns.cells import as_text, fold

MOST_LEVELS = 100  # of a response. More suggest a column of numbers or of ids


def choose_levels(
    name: str, seen: tuple[Any, ...], support: Support, order: tuple[Any, ...] | None
) -> tuple[Any, ...]:
    """The levels of a categorical response. `order` is that of its column, if it declares one."""
    levels = seen
    if support.ordered:
        levels = _in_order(name, seen, support.levels or order)
    if not 2 <= len(levels) <= MOST_LEVELS:
        raise InputError(
            f"The response of this model has from 2 to {MOST_LEVELS} levels, and {name} has "
            f"{len(levels):,}: {in_quotes(levels, 5)}."
        )
    if absent := [level for level in levels if level not in seen]:
        warn(
            f"No row of {name} has the level {in_quotes(absent)}. It is kept, and its probability "
            "rests on the prior. To drop it, leave it out of levels=."
        )
    return levels


def _in_order(name: str, seen: tuple[Any, ...], stated: tuple[Any, ...] | None) -> tuple[Any, ...]:
    """The `stated` levels, each as the data spell it; or, with none stated, the numbers sorted."""
    if stated is None:
        if any(isinstance(level, str) for level in seen):
            raise InputError(
                f"{name} holds text in no declared order: {in_quotes(seen)}. List them from lowest "
                "to highest with levels=, or make the column an ordered categorical."
            )
        return tuple(sorted(seen))
    levels = []
    for level in stated:
        place = _find(level, seen)
        if place is not None:
            level = seen[place]
        elif not isinstance(level, str | int | float):
            level = as_text(level)
        elif (
            isinstance(level, str)
            and not isinstance(seen[0], str)
            and level.lstrip("-").isdecimal()
        ):
            level = int(level)
        levels.append(level)
    if len(set(levels)) < len(levels):
        raise InputError(f"levels= must have each level once, and it has {in_quotes(stated)}.")
    if unlisted := [level for level in seen if level not in levels]:
        raise InputError(
            f"{name} has {in_quotes(unlisted)}, which levels= does not list. Add it in its place, "
            "or remove those rows."
        )
    return tuple(levels)


def choose_labels(name: str, seen: tuple[Any, ...], event: Any) -> tuple[Any, Any]:
    """(other, event) from the values `seen`, which are in order. `other` is None if unknown."""
    if len(seen) > 2 and all(isinstance(value, float | int) and 0 <= value <= 1 for value in seen):
        raise InputError(
            f"The response of a logistic model has two values, but {name} holds proportions: "
            f"{in_quotes(seen, 5)}. If each is of n trials, write "
            f'bl.logistic("round({name} * n) ~ ...", data, trials="n").'
        )
    if len(seen) > 2:
        raise InputError(
            f"The response of a logistic model has two values, but {name} has {in_quotes(seen)}. "
            "Recode it, write a condition such as I(y > 0) ~ x, or use an ordinal or multinomial "
            "model. For counts of successes, name the column of trials with trials=."
        )
    if isinstance(event, np.generic):
        event = event.item()
    if len(seen) == 1:
        seen = _completed(name, seen[0], event)
    if event is not None:
        chosen = _find(event, seen)
        if chosen is None:
            raise InputError(
                f"event={event!r} is not a value of {name}, which has {in_quotes(seen)}."
            )
    else:
        chosen = 0 if _find(1, seen) == 0 else 1
        if set(seen) == {1, 2}:
            raise InputError(
                f"{name} is coded 1 and 2, and either may be the event: surveys often have 1 for "
                "yes, and R's data have 2. Pass event=1 or event=2 to say which you mean."
            )
    return (seen[1 - chosen] if len(seen) == 2 else None), seen[chosen]


def event_by_code(name: str, seen: tuple[Any, ...], codes: Mapping[str, Any], event: Any) -> Any:
    """The event among value labels, which the user may name by its code."""
    if len(seen) != 2 or (event is not None and _find(event, seen) is not None):
        return event
    pair = tuple(codes[label] for label in seen)
    if event is not None:
        place = _find(event, pair)
        return event if place is None else seen[place]
    if pair[1] != 1:
        raise InputError(
            f"{name} is coded {pair[0]!r} for {seen[0]!r} and {pair[1]!r} for {seen[1]!r}, and "
            f"either may be the event. Pass event={seen[0]!r} or event={seen[1]!r}."
        )
    return seen[1]


def _find(event: Any, seen: tuple[Any, ...]) -> int | None:
    """The position of a label, by value and then by spelling: the command line has only text."""
    if not isinstance(event, str | int | float):
        event = as_text(event)
    if event in seen:
        return seen.index(event)
    for place, label in enumerate(seen):
        spellings = [label, int(label) if isinstance(label, bool) else str(label)]
        if fold(as_text(event)) in [fold(as_text(spelling)) for spelling in spellings]:
            return place
    return None


def _completed(name: str, only: Any, event: Any) -> tuple[Any, ...]:
    """The one value that every row has, with its opposite where that can be told."""
    if only in (0, 1, -1):
        pair = (type(only)(min(only, 0)), type(only)(1))
        if event is None or _find(event, pair) is not None:
            return pair
    if event is None:
        raise InputError(
            f"{name} is {only!r} in every row, so it is not clear whether that is the event. "
            "Pass event= with the value to model as 1."
        )
    if _find(event, (only,)) is not None:
        return (only,)
    if not isinstance(event, str if isinstance(only, str) else int | float):
        raise InputError(f"event={event!r} is not like the one value of {name}, {only!r}.")
    return only, event
