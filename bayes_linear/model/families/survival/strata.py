"""What strata need of their events, and whose shape those with too few of them take."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bayes_linear.errors import InputError, warn
from bayes_linear.inputs.design.rows import Block

# Each stratum's level costs about one event (Neyman and Scott 1948). With fewer events to a stratum
# than the first number, and as many strata as the second, that shows in the coefficients.
_FEW_EVENTS, _MANY_STRATA = 4, 10


def of_rows(rows: Block) -> NDArray[np.intp]:
    """Each row's stratum, which is 0 in a model with none."""
    return rows.known.get("stratum", np.zeros(len(rows))).astype(np.intp)


def require_events(rows: Block, names: Sequence[str]) -> None:
    stratum = of_rows(rows)
    events = np.bincount(stratum, rows.weights * (rows.known["event"] > 0), len(names))
    for place in np.flatnonzero(events == 0).tolist():
        raise InputError(
            f"The stratum {names[place]}, which starts at row "
            f"{rows.index[(stratum == place).argmax()]}, has no event, so its baseline cannot be "
            "learnt. Merge it with another, or leave its rows out."
        )
    if len(names) >= _MANY_STRATA and events.mean() < _FEW_EVENTS:
        warn(
            f"The {len(names)} strata have only {events.sum():,.0f} events between them, so the "
            "ratios may come out too far from 1. For small groups, such as matched pairs, use a "
            "term like (1 | pair) in place of strata=."
        )


def lenders(rows: Block, cause: int, fewest: int) -> NDArray[np.intp]:
    """By stratum: itself if it has so many events of the cause, or else the one with most."""
    events = np.bincount(of_rows(rows), rows.weights * (rows.known["event"] == cause + 1))
    return np.where(events >= fewest, np.arange(len(events)), events.argmax())
