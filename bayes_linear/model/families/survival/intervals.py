"""The chance that an event lies within an interval, for a row that has reached its start.

With Vₖ the rise of cause k's cumulative hazard over the interval, and V their sum,

    that chance = (1 − exp(−V))·Vₖ/V.

The last factor is 1 for a single cause. Among several, it takes their hazards to keep their ratios
within an interval, as a life table does.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bayes_linear.model.families.tails import log_chance_within, slopes_of_chance_within


class Interval(NamedTuple):
    """The rises of H over the rows' intervals. They are 1 for a row that has none."""

    V: Any  # of all causes together
    own: Any  # of the row's own cause
    is_own: list[Any]  # for each cause, whether the row has an interval that ends in its event
    is_live: Any  # whether it has one, and a rise of H there that is above the floor

    @staticmethod
    def of(rises: list[Any], is_own: list[Any]) -> Interval:
        least = np.finfo(rises[0].dtype).tiny ** 0.25  # a floor, which turns back a straying search
        has_interval = np.any(is_own, axis=0)
        V = own = np.where(has_interval, np.maximum(sum(rises[1:], rises[0]), least), 1)
        for rise, is_this in zip(rises, is_own, strict=True) if len(rises) > 1 else ():
            own = np.where(is_this, np.maximum(rise, least), own)
        return Interval(V, own, is_own, has_interval & (np.minimum(V, own) > least))

    def log_chance(self) -> Any:
        log_chance = log_chance_within(self.V)
        if len(self.is_own) > 1:
            log_chance += np.log(self.own / self.V)
        return log_chance * np.any(self.is_own, axis=0)

    def slopes(self) -> tuple[list[Any], Any]:
        """Its derivative in each Vₖ, and a function that gives the second one in Vₖ and Vⱼ."""
        live = self.is_live
        first, second = slopes_of_chance_within(self.V)
        if len(self.is_own) == 1:
            return [live * first], lambda k, j: live * second

        def twice(k: int, j: int) -> Any:
            of_own = self.is_own[k] * self.own**-2 if k == j else 0
            return live * (second + self.V**-2 - of_own)

        shared = first - 1 / self.V
        return [live * (shared + is_this / self.own) for is_this in self.is_own], twice
