"""What a row of a survival model says, and the rules that it must keep.

The user gives a time, or with `upper=` the two ends of one, and a condition for each cause. Once
read, a row has these, of which the last two may be absent:

    y        the time of the event, or the last at which it may have been; or that of censoring
    event    0 if the row is censored, and otherwise its cause, counted from 1
    entry    when the row came under observation
    since    the event lies in (since, y]. It is y itself for an exact time or a censored row
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.inputs.support import ColumnFault, Fault, Support
from bayes_linear.model.families.survival.life_table import LifeTable


def event_roles(causes: Sequence[str]) -> tuple[str, ...]:
    """The role of each cause's condition among a model's inputs."""
    return tuple(f"event of {cause}" for cause in causes) or ("event",)


class Times(Support):
    @classmethod
    def of(cls, causes: Sequence[str]) -> Self:
        roles = event_roles(causes)
        censored_by = (*roles, "entry", "upper")
        return cls(positive=True, censored_by=censored_by, conditions=roles, ended_by="upper")

    def known_faults(self, known: Mapping[str, Array]) -> Iterator[ColumnFault]:
        events_so_far: Any = 0
        for role in (role for role in self.conditions if role in known):
            event = known[role]
            yield role, f"The {role}", (event != 0) & (event != 1), _rule_of_codes(event)
            events_so_far = events_so_far + event
            rule = "That row has the event of another cause too, and a row can end in only one"
            yield role, f"The {role}", events_so_far > 1, rule
        if "entry" in known:
            entry = known["entry"]
            yield "entry", "The entry", ~np.isfinite(entry) | (entry < 0), "It must be 0 or more"

    def faults(self, y: Array, **known: Array) -> Iterator[Fault]:
        entry = known.get("entry", 0)
        after_entry = "A time must be after the row's entry"
        if "upper" not in known:
            yield (
                y <= 0,
                "A time must be above 0; give an event on the first day a part of that day",
            )
            yield y <= entry, after_entry
            return
        upper = known["upper"]
        yield (np.isfinite(y) & (y < 0)) | (upper <= 0), "A time must be above 0"
        censored_on_entering = np.isinf(upper) & (y == entry) & (y > 0)
        yield (np.isfinite(y) & (y < entry)) | (upper <= entry) | censored_on_entering, after_entry
        if self.conditions[0] in known:
            has_event = self._cause(known) > 0
            yield has_event & np.isinf(upper), "The row ends in the event, so it needs an upper end"
            is_interval = np.isfinite(upper) & (upper > y)
            yield ~has_event & is_interval, "The row is censored, so it can have no later upper end"

    def read(
        self, y: Array, rounding: tuple[float, ...] | None = None, **known: Array
    ) -> tuple[Array, dict[str, Array]]:
        kept = {role: known[role] for role in ("entry", "stratum") if role in known}
        if "upper" not in known:
            return y, kept | {"event": self._cause(known)}
        upper = known["upper"]
        is_stated = self.conditions[0] in known
        event = self._cause(known) if is_stated else np.isfinite(upper).astype(float)
        since = np.maximum(y, known.get("entry", 0))
        return np.where(event > 0, upper, since), kept | {"event": event, "since": since}

    def _cause(self, known: Mapping[str, Array]) -> Array:
        return np.sum([k * known[role] for k, role in enumerate(self.conditions, 1)], axis=0)

    def ends(self, y: Array, **known: Array) -> tuple[Array, Array]:
        return known.get("since", y), np.where(known["event"] > 0, y, np.inf)

    def truncation(self, y: Array, **known: Array) -> Array:
        entry = known.get("entry", 0 * y)
        return np.where(entry > 0, entry, -np.inf)

    def limits(self, rng: np.random.Generator, y: Array, weights: Array, **known: Array) -> Array:
        """A row with an event would have been censored later, when the others' times say.

        That is the conditional bootstrap of Davison and Hinkley (1997, §3.5). A row that only
        gives way to its person's next one says nothing of when people are censored.
        """
        censored = known["event"] == 0
        lost = censored & np.isinf(known.get("stop", np.inf))
        table = LifeTable.of(y, weights, event=lost, entry=known.get("entry"))
        # The cumulative hazard H of being censored, which jumps at the table's times.
        H = -np.log(np.maximum(1 - table.hazards[0], 1e-300)).cumsum()
        H_when_censored = H[np.searchsorted(table.times, y)] + rng.exponential(size=len(y))
        after_all = np.nextafter(y.max(initial=0), np.inf)
        later = np.append(table.times, after_all)[np.searchsorted(H, H_when_censored)]
        goes_on = np.isfinite(known.get("stop", np.inf))
        return np.array([np.full(len(y), -np.inf), np.where(censored | goes_on, y, later)])


def _rule_of_codes(event: Array) -> str:
    codes = np.unique(event[event != 0])
    rule = (
        "It must be 1 or true for an event, and 0 or false for a censored time. Say which code is "
        f'the event, as in event="{{column}} == {codes.max(initial=1):g}"'
    )
    if len(codes) < 2 or not (event == 0).any():
        return rule
    first, second = codes[:2]
    causes = f'{{"first": "{{column}} == {first:g}", "second": "{{column}} == {second:g}"}}'
    return f"{rule}; or name competing causes, as in event={causes}"
