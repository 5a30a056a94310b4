"""A hazard of h₀(t)·exp η, whose baseline is learnt (after Royston and Parmar 2002).

log H₀ is a linear spline in log time, so that between two knots the time is a Weibull's. It is
linear in its coefficients, which are one slope and its bend at each knot. So log H₀ and its slope
at a row's time, and log H₀ at its entry, are three more outputs, and a row stays one row. Each
piece has events, whose density keeps its slope above 0.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
from scipy import special

from bayes_linear.arrays import Array
from bayes_linear.errors import InputError
from bayes_linear.model.families.base import ResponseSummary, custom
from bayes_linear.model.families.links import exp, log_rate
from bayes_linear.model.families.outputs import Output
from bayes_linear.model.families.survival import HORIZON, NO_EVENT, Survival, pymc_censored
from bayes_linear.model.priors import Normal, Prior

_MOST_PIECES = 24
_EVENTS, _FEWEST_EVENTS = 12, 8  # in a piece: aimed at, and at least
_SMALLEST = 0.005  # share of the events in the first piece, and in the last
_FLATTEST = 1e-5  # a slope below which its logarithm goes straight on, so that a search turns back
_WEIBULL_SD = np.pi / np.sqrt(6)  # of log time, where the slope is 1


@dataclass(frozen=True)
class ProportionalHazards(Survival):
    """The `knots` are in x = (log(t − origin) − centre)/spread, which is 0 at the median event.

    With the outputs (η, a, s, b), H = exp(η + a) at the row's time and exp(η + b) at its entry, and
    h = H·s·dx/dt.
    """

    late: bool = False  # whether rows have an entry
    origin: float = 0.0  # the earliest entry
    centre: float = 0.0
    spread: float = 1.0
    knots: tuple[float, ...] = ()
    last: float = 0.0  # the latest time seen, or 0 until there is one

    name = "proportional_hazards"
    title = "proportional hazards"
    assumption = "proportional hazards"
    units = "log hazard"

    def __post_init__(self) -> None:
        object.__setattr__(self, "knots", tuple(self.knots))

    def __str__(self) -> str:
        return "Survival(hazard=baseline(t) * exp(mu))"

    @property
    def convex(self) -> bool:
        return not self.late

    @cached_property
    def outputs(self) -> tuple[Output, ...]:
        of_baseline = Output(intercept=False, slopes=False, auxiliary=True)
        return Output(nuisance=True), *[of_baseline] * (2 + self.late)

    # The baseline.

    def learn(self, responses: Sequence[tuple[Array, Array, Mapping[str, Array]]]) -> Self:
        """The knots follow the events alone, so splitting a row changes nothing. They then stay."""
        last = float(max(self.last, *(y.max() for y, *_ in responses)))
        if self.last:
            return replace(self, last=last)
        origin = float(min(np.min(known.get("entry", 0)) for *_, known in responses))
        y, events = np.hstack([[y, w * known["event"]] for y, w, known in responses])
        if not events.any():
            raise InputError(NO_EVENT)
        if events.all() and len(y) > 1 and np.ptp(y) == 0:
            raise InputError(
                f"Every response is {y[0]:g} and ends in the event, so nothing tells the rows' "
                "hazards apart. Check the response and event=."
            )
        logs, places = np.unique(np.log(y[events > 0] - origin), return_inverse=True)
        counts = np.bincount(places, events[events > 0])
        centre = logs[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
        sd = np.sqrt(np.cov(logs, aweights=counts, ddof=0)) if len(logs) > 1 else _WEIBULL_SD
        spread = float(sd / _WEIBULL_SD)
        knots = (logs[_knots(counts)] - centre) / spread
        return type(self)(self.late, origin, float(centre), spread, tuple(knots.tolist()), last)

    @property
    def coefficients(self) -> dict[str, Prior | None]:
        bends = (f"baseline: bend {k + 1}" for k in range(len(self.knots)))
        return {"baseline: slope": Normal(1, 2.5)} | dict.fromkeys(bends)

    def basis(self, y: Array, event: Any = None, entry: Any = None) -> dict[int, Array]:
        """Rows to predict have no `event`, and their y means nothing."""
        if event is not None and entry is not None and (entry < self.origin).any():
            raise InputError(
                f"A row enters at {entry.min():g}, and the baseline starts at {self.origin:g}, "
                "the earliest entry that it was learnt from. Build the model with these rows."
            )
        offsets, slopes = self._lines
        x = self._x(y)
        piece = np.searchsorted(self.knots, x)
        found = {1: offsets[piece] + (rising := slopes[piece]) * x[:, None], 2: rising}
        if self.late:
            piece = np.searchsorted(self.knots, x := self._x(y if entry is None else entry))
            found[3] = offsets[piece] + slopes[piece] * x[:, None]
        return found

    @cached_property
    def _lines(self) -> tuple[Array, Array]:
        """(piece, coefficient): log H₀ is offset + slope·x there. Bends face away from 0."""
        knots, pieces = np.array(self.knots), np.arange(len(self.knots) + 1)[:, None]
        bent = 1.0 * (pieces > pieces[:-1].T) - (knots < 0)
        return np.pad(-bent * knots, ((0, 0), (1, 0))), np.hstack([np.ones_like(pieces), bent])

    def _x(self, t: Any) -> Any:
        """0 up to the origin, where there is no hazard."""
        since = np.where(t > self.origin, t - self.origin, np.exp(self.centre))
        return (np.log(since) - self.centre) / self.spread

    def _pieces(self, coefficients: Array) -> tuple[Array, Array]:
        """Each one's offset and slope, (piece, S). One that a prior draws falling is turned."""
        slopes = np.abs(self._lines[1] @ coefficients)
        bends = np.vstack([slopes[:1], np.diff(slopes, axis=0)])
        return self._lines[0] @ bends, slopes

    def cumulative_hazard(self, t: Any, eta: Any, coefficients: Array, **_: Any) -> Any:
        (offsets, slopes), x = self._pieces(coefficients), self._x(t)
        own = np.searchsorted(self.knots, x), np.arange(coefficients.shape[1])
        return exp(eta[0] + (offsets[own] + slopes[own] * x)) * (t > self.origin)

    def time_at(self, H: Any, eta: Any, coefficients: Array, **_: Any) -> Any:
        (offsets, slopes), log_H0 = self._pieces(coefficients), np.log(H) - eta[0]
        ends = (offsets[k] + slopes[k] * knot for k, knot in enumerate(self.knots))
        own = sum(log_H0 > end for end in ends), np.arange(coefficients.shape[1])
        return self.origin + exp(self.centre + self.spread * (log_H0 - offsets[own]) / slopes[own])

    def steepness(self, **_: Any) -> float:
        return 2.0

    def caution(self, t: float) -> str | None:
        if t <= self.last:
            return None
        return (
            f"{t:g} is beyond the last time seen, {self.last:g}. The baseline goes on there as it "
            "ended, and no row says whether it should. Ask about an earlier time."
        )

    # The likelihood.

    def _cumulative(self, eta: Any, entry: Any) -> tuple[Any, Any]:
        """H at the row's time, and at its entry."""
        early = exp(eta[0] + eta[3]) * (entry > self.origin) if self.late else 0.0
        return exp(eta[0] + eta[1]), early

    def log_likelihood_in_eta(
        self, y: Any, eta: Any, event: Any, entry: Any = None, **_: Any
    ) -> Any:
        total, slope = eta[0] + eta[1], eta[2]
        H = exp(total)
        if self.late:
            H = np.maximum(H - exp(eta[0] + eta[3]) * (entry > self.origin), 0)
        if slope.min(initial=1) < _FLATTEST:
            slope = np.maximum(slope, _FLATTEST)
            total += (eta[2] - slope) / _FLATTEST
        total += np.log(slope)
        total *= event
        total -= H
        return total

    def log_likelihood(self, y: Any, eta: Any, event: Any, **given: Any) -> Any:
        return self.log_likelihood_in_eta(y, eta, event, **given) - event * np.log(
            self.spread * (y - self.origin)
        )

    def score(self, y: Any, eta: Any, event: Any, entry: Any = None, **_: Any) -> Any:
        H, early = self._cumulative(eta, entry)
        each = [event - H + early, event - H, event / np.maximum(eta[2], _FLATTEST), early]
        return np.array(each[: len(eta)])

    def curvature(self, y: Any, eta: Any, event: Any, entry: Any = None, **_: Any) -> Any:
        H, early = self._cumulative(eta, entry)
        weight = self._weights(eta, event, H)
        if self.late:
            weight[::3, ::3] -= early
        return weight

    def derivatives(self, y: Any, eta: Any, event: Any, entry: Any = None, **_: Any) -> Any:
        """The weights put all of a row's cumulative hazard at its time."""
        H, early = self._cumulative(eta, entry)
        return self.score(y, eta, event, entry), self._weights(eta, event, np.abs(H - early))

    def _weights(self, eta: Any, event: Any, H: Any) -> Array:
        weight = np.zeros((len(eta), *eta.shape))
        weight[:2, :2], weight[2, 2] = H, event / np.maximum(eta[2], _FLATTEST) ** 2
        return weight

    def escape(self, y: Array, event: Array, **_: Any) -> Array:
        return np.array([event - 1, *np.full((len(self.outputs) - 1, len(y)), np.nan)])

    def mean(self, eta: Any, **_: Any) -> NoReturn:
        raise InputError(
            f"The mean time depends on times beyond the last one seen, where the flexible baseline "
            f"knows nothing. {HORIZON}"
        )

    mean_slope = variance = mean

    def pymc(self, eta: Any, event: Any, **late: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        def logp(y: Any, log_H: Any, shape: Any, event: Any, early: Any) -> Any:
            """At its own time, a row's hazard and its integral are those of this Weibull."""
            since = y - self.origin
            time = pm.Weibull.dist(shape, since * pm.math.exp(-log_H / shape))
            return pymc_censored(time, since, event) + early

        early = pm.math.exp(eta[0] + eta[3]) * (late["entry"] > self.origin) if late else 0.0
        given = {"log_H": eta[0] + eta[1], "shape": eta[2] / self.spread}
        return custom(logp), given | {"event": event, "early": early}

    def pymc_rounds(self, y: Any, eta: Any, **_: Any) -> Any:
        return eta[2] < np.maximum(_FLATTEST, self.spread * np.abs(eta[0] + eta[1]) / 300)

    # Defaults, and words.

    def totals(self, y: Array, offset: Array, event: Array, entry: Any = 0.0) -> list[Array]:
        """The events; and those up to the median one, with their exposure at a slope of 1."""
        a, b = (np.exp(np.minimum(self._x(t), 0)) * (t > self.origin) for t in (y, entry))
        return [event, event * (self._x(y) <= 1e-9), (a - b) * np.exp(offset)]

    def prior_location(self, response: ResponseSummary) -> float:
        return log_rate(*response.totals[1:])

    def facts(self, response: ResponseSummary) -> list[str]:
        pieces = len(self.knots) + 1
        return [
            *super().facts(response),
            f"baseline: {pieces} Weibull piece{'s' * (pieces > 1)} from {self.origin:g} to "
            f"{self.last:g}{', with a learnt smoothness' * (pieces > 1)}",
        ]


def _knots(counts: Array) -> list[int]:
    """Their places among the distinct times, given the events at each.

    They are at quantiles that are evenly spaced on the probit scale, since the tails bend most.
    Their number grows as the fourth root of the events', which keeps the bias below the noise.
    """
    below, total, found = counts.cumsum(), counts.sum(), list[int]()
    if (pieces := int(min(round(2 * total**0.25), total // _EVENTS, _MOST_PIECES))) < 2:
        return found
    reach = -special.ndtri(max(_EVENTS / total, _SMALLEST)) * (pieces > 2)
    shares = special.ndtr(np.linspace(-reach, reach, pieces - 1))
    # With all its events at its end, the first piece would have no slope but infinity.
    for k in np.searchsorted(below, shares * total - 1e-9).clip(1, len(below) - 1).tolist():
        before = below[found[-1]] if found else 0
        if min(below[k] - before, total - below[k]) >= _FEWEST_EVENTS:
            found.append(k)
    return found
