"""The stretches of time within which competing causes are taken to keep their ratios."""

import numpy as np
from scipy import special

from bayes_linear.errors import InputError
from bayes_linear.inputs.design.rows import Block
from bayes_linear.model.families.survival.life_table import LifeTable

# A cause's incidence is summed over so many steps of time. Its error is then below 0.001.
_STEPS = 32
# Intervals that overlap may each span so much of the events, on average, where there are several
# causes. Beyond it a change in the causes' ratio within an interval could move a share by 1%.
_WIDEST_INTERVALS = 1 / 3


def steps_of(rows: Block) -> tuple[float, ...]:
    """The times of the events if they are few, and otherwise quantiles that crowd in the tails."""
    times = rows.y[rows.known["event"] > 0]
    distinct = np.unique(times)
    if len(distinct) > _STEPS:
        shares = special.ndtr(np.linspace(-3, 3, _STEPS))
        distinct = np.unique(np.quantile(times, shares, method="inverted_cdf"))
    return tuple(distinct.tolist())


def require_short_intervals(rows: Block, causes: int) -> None:
    """Refuse intervals that each span many of the other rows' events."""
    table = LifeTable.of_rows(rows, causes)
    so_far = table.events.sum(axis=0).cumsum()
    start, end = (np.searchsorted(table.times, t) for t in (rows.known["since"], rows.y))
    spanned = np.where(end - start > 1, so_far[end] - so_far[start], 0)
    if rows.weights @ spanned > _WIDEST_INTERVALS * so_far[-1] ** 2:
        raise InputError(
            "With competing causes the intervals of upper= must be short beside the follow-up, and "
            "these are too wide to show which cause comes early. Fit the first event of any cause."
        )
