"""What the families of times to an event share: right censoring, and late entry.

A row has been followed from its `entry` to its time y, which its `event` says is that of the event
or only of the last sight of it. With the hazard h and its integral H,

    ℓ = event·log h(y) − H(y) + H(entry).
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.inputs.support import ColumnFault, Fault, Support
from bayes_linear.model.families.base import Family, ResponseSummary, of_output

NO_EVENT = "No row has an event, so there is no time to learn of. Check event=."
HORIZON = (
    "Ask for the chance of surviving, with times= in predict() or time= in means() and effects(); "
    "or there with until= for the mean time survived up to then."
)


def hazards(y: Array, event: Any, entry: Array, weights: Array) -> tuple[Array, Array]:
    """The distinct times of the events, and at each the share of the rows at risk that have one.

    The running product of one less those shares is Kaplan and Meier's curve.
    """
    times, places = np.unique(y[event > 0], return_inverse=True)

    def at_or_after(x: Array) -> Array:
        """For each of the times, the weight of the rows whose x is at or after it."""
        times_reached = np.searchsorted(times, x, "right")
        by_times_reached = np.bincount(times_reached, weights, len(times) + 1)
        return np.cumsum(by_times_reached[::-1])[::-1][1:]

    at_risk = at_or_after(y) - at_or_after(entry)
    shares = np.bincount(places, weights[event > 0]) / at_risk
    return times, shares.clip(0, 1)


class _Times(Support):
    def known_faults(self, known: Mapping[str, Array]) -> Iterator[ColumnFault]:
        if "event" in known:
            event = known["event"]
            bad = (event != 0) & (event != 1)
            code = event[bad.argmax()] if len(event) else 0
            rule = (
                "It must be 1 or true for an event, and 0 or false for a censored time. Say which "
                f'code is the event, as in event="{{column}} == {code:g}"'
            )
            yield "event", "The event", bad, rule
        if "entry" in known:
            entry = known["entry"]
            yield "entry", "The entry", ~np.isfinite(entry) | (entry < 0), "It must be 0 or more"

    def faults(self, y: Array, **known: Array) -> Iterator[Fault]:
        yield y <= 0, "A time must be above 0; give an event on the first day a part of that day"
        yield y <= known.get("entry", 0), "A time must be after the row's entry"

    def sides(self, y: Array, **known: Array) -> Array:
        return 1 - known["event"]

    def truncation(self, y: Array, **known: Array) -> Array:
        entry = known.get("entry", 0 * y)
        return np.where(entry > 0, entry, -np.inf)

    def limits(self, rng: np.random.Generator, y: Array, weights: Array, **known: Array) -> Array:
        """A row with an event would have been censored later, when the others' times say.

        That is the conditional bootstrap of Davison and Hinkley (1997, §3.5).
        """
        censored = known["event"] == 0
        # The cumulative hazard H of being censored, which jumps at these times.
        times, shares = hazards(y, censored, known.get("entry", np.zeros_like(y)), weights)
        H = -np.log(np.maximum(1 - shares, 1e-300)).cumsum()
        H_so_far = np.append(0, H)[np.searchsorted(times, y, "right")]
        H_when_censored = H_so_far + rng.exponential(size=len(y))
        after_all = np.nextafter(y.max(initial=0), np.inf)
        later = np.append(times, after_all)[np.searchsorted(H, H_when_censored)]
        return np.array([np.full(len(y), -np.inf), np.where(censored, y, later)])


class Survival(Family):
    """The mean, the variance and a draw are of the time of the event, with no censoring.

    The first of a subclass's `totals` is the number of events.
    """

    support = _Times(positive=True, censored_by=("event", "entry"), condition="event")
    checks = ("survival",)
    origin: float = 0.0  # the time up to which there is no hazard

    @property
    @abstractmethod
    def assumption(self) -> str:
        """What it takes to hold of each predictor at all times."""

    @abstractmethod
    def cumulative_hazard(self, t: Any, eta: Any, **parameters: Any) -> Any:
        """−log P(y > t), where t is a number or has a value for each row and perhaps draw."""

    @abstractmethod
    def time_at(self, H: Any, eta: Any, **parameters: Any) -> Any:
        """The inverse of that."""

    @abstractmethod
    def steepness(self, **parameters: Any) -> float:
        """About how many times faster than a logistic curve survival falls as η changes."""

    def caution(self, t: float) -> str | None:
        """Why the rows say too little about survival up to t, if they do."""
        return None

    def draw(
        self, rng: np.random.Generator, eta: Any, event: Any = None, entry: Any = None, **given: Any
    ) -> Any:
        """H at the event, less H at the entry, is a standard exponential."""
        H = rng.exponential(size=np.shape(of_output(self, eta)))
        if entry is not None:
            H += self.cumulative_hazard(entry, eta, **given)
        return self.time_at(H, eta, **given)

    def vet(self, response: ResponseSummary) -> None:
        if not response.totals[0]:
            raise InputError(NO_EVENT)

    def facts(self, response: ResponseSummary) -> list[str]:
        events = response.totals[0]
        return [f"{events:,.0f} rows end in the event, and {response.n - events:,.0f} are censored"]


def pymc_censored(time: Any, y: Any, event: Any) -> Any:
    """The log density at y for an event, and else the log survival, by PyMC's `time`."""
    import pymc as pm

    return pm.math.where(event, pm.logp(time, y), pm.logccdf(time, y))
