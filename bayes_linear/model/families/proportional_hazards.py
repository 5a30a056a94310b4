"""A hazard of h₀(t)·exp η, whose baseline h₀ is learnt (after Royston and Parmar 2002).

Time is measured as x = (log(t − origin) − centre)/spread, which is 0 at the median event. The
logarithm of the baseline's cumulative hazard H₀ is a linear spline in x, so between two knots the
time is a Weibull's. Its coefficients are the slope at x = 0, and the change of slope, or bend, at
each knot. Its height is the intercept.

Three things are linear in those coefficients, and so are further outputs beside η:

    a = log H₀ at the row's time y,    s = its slope in x there,    b = log H₀ at the row's entry.

Then H(y) = exp(η + a), H(entry) = exp(η + b) and h(y) = H(y)·s·dx/dt, and

    ℓ = event·(η + a + log s + log dx/dt) − H(y) + H(entry).

So a row stays one row, however many knots there are. Each piece between knots has events, whose
log s keeps its slope above 0.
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
from bayes_linear.model.families.links import LARGEST_LOG, exp, log_rate
from bayes_linear.model.families.outputs import Output
from bayes_linear.model.families.survival import HORIZON, NO_EVENT, Survival, pymc_censored
from bayes_linear.model.priors import Normal, Prior

# Rules of thumb for the knots. More pieces follow the baseline more closely, and cost time. A piece
# with few events has a slope that is far from normal, which slows the samplers.
_MOST_PIECES = 24
_EVENTS = 12  # in a piece, as aimed at
_FEWEST_EVENTS = 8
_SMALLEST = 0.005  # share of the events in the first piece, and in the last

_FLATTEST = 1e-5  # a slope below which its logarithm goes straight on, so that a search turns back
_WEIBULL_SD = np.pi / np.sqrt(6)  # of log time, where the slope is 1
_SLOPE_PRIOR = Normal(1, 2.5)  # x is scaled so that a Weibull's slope is about 1
_ROUNDING = 1e-9  # so that a value which should equal another is not taken to be above it

type _Responses = Sequence[tuple[Array, Array, Mapping[str, Array]]]  # y, weights and `known`


@dataclass(frozen=True)
class ProportionalHazards(Survival):
    """The family's η has the outputs (η, a, s), and b too if rows enter late."""

    late: bool = False  # whether rows have an entry
    origin: float = 0.0  # the earliest entry
    centre: float = 0.0
    spread: float = 1.0
    knots: tuple[float, ...] = ()  # in x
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
        return Output(nuisance=True), *[of_baseline] * (3 if self.late else 2)

    # The likelihood.

    def log_likelihood(self, y: Any, eta: Any, event: Any, **given: Any) -> Any:
        log_dt_dx = np.log(self.spread * (y - self.origin))
        return self.log_likelihood_in_eta(y, eta, event, **given) - event * log_dt_dx

    def log_likelihood_in_eta(
        self, y: Any, eta: Any, event: Any, entry: Any = None, **_: Any
    ) -> Any:
        """The sum is formed in place, since samplers spend most of their time here."""
        total = eta[0] + eta[1]
        H = exp(total)
        if self.late:
            H = np.maximum(H - self._at_entry(eta, entry), 0)
        s = eta[2]
        if s.min(initial=1) < _FLATTEST:
            s = np.maximum(s, _FLATTEST)
            total += (eta[2] - s) / _FLATTEST
        total += np.log(s)
        total *= event
        total -= H
        return total

    def score(self, y: Any, eta: Any, event: Any, entry: Any = None, **_: Any) -> Any:
        H_entry = self._at_entry(eta, entry)
        in_a = event - exp(eta[0] + eta[1])
        in_s = event / np.maximum(eta[2], _FLATTEST)
        return np.array([in_a + H_entry, in_a, in_s, H_entry] if self.late else [in_a, in_a, in_s])

    def curvature(self, y: Any, eta: Any, event: Any, entry: Any = None, **_: Any) -> Any:
        weight = self._weights(eta, event, exp(eta[0] + eta[1]))
        if self.late:
            weight[np.ix_([0, 3], [0, 3])] -= self._at_entry(eta, entry)  # in η and b
        return weight

    def derivatives(self, y: Any, eta: Any, event: Any, entry: Any = None, **_: Any) -> Any:
        """To stay positive, the weights put all of a row's H(y) − H(entry) at its time."""
        H = np.abs(exp(eta[0] + eta[1]) - self._at_entry(eta, entry))
        return self.score(y, eta, event, entry), self._weights(eta, event, H)

    def _at_entry(self, eta: Any, entry: Any) -> Any:
        """H(entry), which is 0 for a row that was there from the origin."""
        return exp(eta[0] + eta[3]) * (entry > self.origin) if self.late else 0.0

    def _weights(self, eta: Any, event: Any, H: Any) -> Array:
        weight = np.zeros((len(eta), *eta.shape))
        weight[:2, :2] = H  # in η and a
        weight[2, 2] = event / np.maximum(eta[2], _FLATTEST) ** 2
        return weight

    def escape(self, y: Array, event: Array, **_: Any) -> Array:
        """A censored row is ever likelier as η falls. The baseline's outputs are not searched."""
        of_baseline = np.full((len(self.outputs) - 1, len(y)), np.nan)
        return np.array([event - 1, *of_baseline])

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
        """Where the slope is so flat that the scale of that Weibull would overflow."""
        return eta[2] < np.maximum(_FLATTEST, self.spread * np.abs(eta[0] + eta[1]) / LARGEST_LOG)

    # The baseline.

    def learn(self, responses: _Responses) -> Self:
        """The knots follow the events alone, so splitting a row changes nothing. They then stay."""
        last = float(max(self.last, *(y.max() for y, _, _ in responses)))
        if self.last:
            return replace(self, last=last)
        origin = float(min(np.min(known.get("entry", 0)) for _, _, known in responses))
        y, events = np.hstack([[y, weights * known["event"]] for y, weights, known in responses])
        _require_informative(y, events)
        log_times, places = np.unique(np.log(y[events > 0] - origin), return_inverse=True)
        counts = np.bincount(places, events[events > 0])
        median = float(log_times[np.searchsorted(counts.cumsum(), counts.sum() / 2)])
        spread = 1.0
        if len(log_times) > 1:
            spread = float(np.sqrt(np.cov(log_times, aweights=counts, ddof=0)) / _WEIBULL_SD)
        knots = tuple(((log_times[_knots(counts)] - median) / spread).tolist())
        return replace(self, origin=origin, centre=median, spread=spread, knots=knots, last=last)

    @property
    def coefficients(self) -> dict[str, Prior | None]:
        bends = [f"baseline: bend {k + 1}" for k in range(len(self.knots))]
        return {"baseline: slope": _SLOPE_PRIOR} | dict.fromkeys(bends)

    def basis(self, y: Array, event: Any = None, entry: Any = None) -> dict[int, Array]:
        """The matrices of a, s and b. Rows to predict have no `event`, and a y of no meaning."""
        if event is not None and entry is not None and (entry < self.origin).any():
            raise InputError(
                f"A row enters at {entry.min():g}, and the baseline starts at {self.origin:g}, "
                "the earliest entry that it was learnt from. Build the model with these rows."
            )
        of_a, of_s = self._basis_at(y)
        if not self.late:
            return {1: of_a, 2: of_s}
        of_b, _ = self._basis_at(y if entry is None else entry)
        return {1: of_a, 2: of_s, 3: of_b}

    def _basis_at(self, t: Array) -> tuple[Array, Array]:
        """What the coefficients multiply in log H₀(t), and in its slope: (rows, coefficients)."""
        heights, slopes = self._lines
        x = self._x(t)
        piece = np.searchsorted(self.knots, x)
        of_slope = slopes[piece]
        return heights[piece] + of_slope * x[:, None], of_slope

    @cached_property
    def _lines(self) -> tuple[Array, Array]:
        """On each piece log H₀ is height + slope·x. These give both, as (pieces, coefficients).

        A bend acts on the side of its knot away from x = 0, so log H₀ is 0 there. With knots at −1
        and 2, the three pieces have the slopes (slope − bend 1, slope, slope + bend 2).
        """
        knots = np.array(self.knots)
        after_knot = np.tri(len(knots) + 1, len(knots), -1)
        bends = after_knot - np.where(knots < 0, 1.0, 0.0)
        heights = np.column_stack([np.zeros(len(bends)), -bends * knots])
        slopes = np.column_stack([np.ones(len(bends)), bends])
        return heights, slopes

    def _x(self, t: Any) -> Any:
        """Up to the origin there is no hazard and no x, and this gives 0."""
        since = np.where(t > self.origin, t - self.origin, np.exp(self.centre))
        return (np.log(since) - self.centre) / self.spread

    def _pieces(self, coefficients: Array) -> tuple[Array, Array]:
        """Each piece's height and slope, (pieces, S), from S draws of the coefficients.

        A cumulative hazard cannot fall, so a slope that a prior draws negative is turned over.
        """
        of_heights, of_slopes = self._lines
        slopes = np.abs(of_slopes @ coefficients)
        bends = np.diff(slopes, axis=0, prepend=0)
        return of_heights @ bends, slopes

    def cumulative_hazard(self, t: Any, eta: Any, coefficients: Array, **_: Any) -> Any:
        heights, slopes = self._pieces(coefficients)
        x = self._x(t)
        piece = np.searchsorted(self.knots, x)
        draw = np.arange(coefficients.shape[1])
        log_H0 = heights[piece, draw] + slopes[piece, draw] * x
        return exp(eta[0] + log_H0) * (t > self.origin)

    def time_at(self, H: Any, eta: Any, coefficients: Array, **_: Any) -> Any:
        heights, slopes = self._pieces(coefficients)
        log_H0 = np.log(H) - eta[0]
        at_knots = [heights[k] + slopes[k] * knot for k, knot in enumerate(self.knots)]
        piece = sum(log_H0 > at_knot for at_knot in at_knots)  # the number of knots passed
        draw = np.arange(coefficients.shape[1])
        x = (log_H0 - heights[piece, draw]) / slopes[piece, draw]
        return self.origin + exp(self.centre + self.spread * x)

    def steepness(self, **_: Any) -> float:
        """The steepest slope of exp(−exp η) is 1.5 times a logistic curve's. This rounds it up."""
        return 2.0

    # Defaults, and words.

    def totals(self, y: Array, offset: Array, event: Array, entry: Any = 0.0) -> list[Array]:
        """The events; and those up to the median one, with their exposure at a slope of 1."""

        def H0(t: Any) -> Any:
            return np.where(t > self.origin, np.exp(np.minimum(self._x(t), 0)), 0.0)

        early_events = np.where(self._x(y) <= _ROUNDING, event, 0.0)
        return [event, early_events, (H0(y) - H0(entry)) * np.exp(offset)]

    def prior_location(self, response: ResponseSummary) -> float:
        """About log H at the median event."""
        _, early_events, exposure = response.totals
        return log_rate(early_events, exposure)

    def caution(self, t: float) -> str | None:
        if t <= self.last:
            return None
        return (
            f"{t:g} is beyond the last time seen, {self.last:g}. The baseline goes on there as it "
            "ended, and no row says whether it should. Ask about an earlier time."
        )

    def facts(self, response: ResponseSummary) -> list[str]:
        span = f"from {self.origin:g} to {self.last:g}"
        baseline = f"1 Weibull piece {span}"
        if self.knots:
            baseline = f"{len(self.knots) + 1} Weibull pieces {span}, with a learnt smoothness"
        return [*super().facts(response), f"baseline: {baseline}"]


def _require_informative(y: Array, events: Array) -> None:
    if not events.any():
        raise InputError(NO_EVENT)
    if events.all() and len(y) > 1 and np.ptp(y) == 0:
        raise InputError(
            f"Every response is {y[0]:g} and ends in the event, so nothing tells the rows' "
            "hazards apart. Check the response and event=."
        )


def _knots(counts: Array) -> list[int]:
    """Their places among the distinct times, given the number of events at each.

    They are at quantiles that are evenly spaced on the probit scale, since the tails bend most.
    Their number grows as the fourth root of the events', which keeps the bias below the noise.
    """
    total = counts.sum()
    pieces = int(min(round(2 * total**0.25), total // _EVENTS, _MOST_PIECES))
    if pieces < 2:
        return []
    outermost = -special.ndtri(max(_EVENTS / total, _SMALLEST)) if pieces > 2 else 0.0
    shares = special.ndtr(np.linspace(-outermost, outermost, pieces - 1))
    so_far = counts.cumsum()
    # With all its events at its end, the first piece would have no slope but infinity.
    candidates = np.searchsorted(so_far, shares * total - _ROUNDING).clip(1, len(so_far) - 1)
    places: list[int] = []
    for k in candidates.tolist():
        in_piece = so_far[k] - (so_far[places[-1]] if places else 0)
        if min(in_piece, total - so_far[k]) >= _FEWEST_EVENTS:
            places.append(k)
    return places
